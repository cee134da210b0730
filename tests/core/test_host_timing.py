"""The host's cycles against Rocket's RTL, which ran these programs as gcc 12 builds them.

`pytest -s` prints the errors.
"""

import csv
import shutil
import subprocess
from pathlib import Path

import pytest

from gemmini_sim import Config, run_elf

HERE = Path(__file__).parent
# In the order of host_loops.c: the RTL's cycles, cold and warm.
LOOPS = {
    "rdcycle to rdcycle": (1, 1),
    "commands back to back": (1169, 257),
    "commands with two fresh constants": (3297, 769),
    "commands in a counted loop": (791, 776),
    "commands from a table": (4808, 1550),
    "fence when idle": (293, 65),
    "config_ld and fence": (545, 353),
    "ALU loop": (3022, 3007),
    "int8 dot product": (11910, 10248),
    "byte copy": (15577, 12295),
    "load a line, 8 KiB": (7091, 647),
    "load a line, 48 KiB": (41853, 11132),
    "store a line, 48 KiB": (48501, 19892),
    "load a line, 48 KiB, after the stores": (44951, 11120),
    "load a line that an mvin has read": (1952, 668),
}
BY_CHANCE = "load a line, 8 KiB", "load a line that an mvin has read"
"""Warm, these miss only on the few lines that random replacement happened to evict."""


def table(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def printed(path, config=None):
    return [int(each) for each in run_elf(path, config).stdout.split()]


def check(name, ours, rtl, tolerance):
    print(f"\n{name:<40}", *(f"{a / b - 1:+6.1%}" for a, b in zip(ours, rtl, strict=True)), end="")
    assert ours == pytest.approx(rtl, rel=tolerance)


@pytest.fixture(scope="module")
def loops(build_elf):
    totals = printed(build_elf((HERE / "host_loops.c").read_text(encoding="utf-8")))
    return {name: totals[2 * index : 2 * index + 2] for index, name in enumerate(LOOPS)}


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_takes_as_long_as_on_the_rtl(loops, name):
    check(name, loops[name], LOOPS[name], 0.2 if name in BY_CHANCE else 0.1)


@pytest.mark.parametrize("row", table(HERE / "host_programs.csv"), ids=lambda row: row["program"])
def test_a_program_takes_as_long_as_on_the_rtl(build_elf, row):
    source = (HERE / "host_programs.c").read_text(encoding="utf-8")
    path = build_elf(source, flags=[f"-DPROGRAM={row['program']}"])
    for preset in "default", "chipyard":
        *ours, checksum = printed(path, Config.preset(preset))
        assert checksum == int(row["checksum"])
        rtl = [int(row[f"{preset}_{run}"]) for run in ("first", "second")]
        check(f"{row['program']}, {preset}", ours, rtl, 0.04)


@pytest.fixture
def reference(shared, tmp_path):
    """What one of the reference data's programs prints."""
    folder, path = shared / "host", tmp_path / "program.elf"
    flags = table(folder / "cycles.csv")[0]["gcc_flags"]

    def run(name):
        words = ["riscv64-unknown-elf-gcc", *flags.replace("PROGRAM", name).split(), "-o", path]
        if not shutil.which(words[0]) or subprocess.run(words, cwd=folder, check=False).returncode:
            pytest.skip("this needs the compiler that built the RTL's programs, with picolibc")
        return printed(path)

    return run


def test_the_reference_programs(shared, reference):
    for row in table(shared / "host" / "cycles.csv"):
        *ours, checksum = reference(row["program"])
        assert checksum == int(row["checksum"])
        check(row["program"], ours, [int(row["rtl_first"]), int(row["rtl_second"])], 0.04)


def test_single_latencies_are_exact(shared, reference):
    rows = table(shared / "host" / "latencies.csv")
    assert reference("latencies")[1::3] == [int(row["rtl_cycles_16_repeats"]) for row in rows]
