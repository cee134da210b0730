"""How fast a RISC-V binary runs, from loading to exit, with timing and checking on."""

import time
from pathlib import Path

import pytest

from gemmini_sim import GemminiError, run_elf
from gemmini_sim._binary.toolchain import find_toolchain

HERE = Path(__file__).parent
SUPPORT = HERE.parent / "tests" / "binary" / "support"
YARDSTICK = 0.74e9
"""numpy's int32 MACs a second, on the computer where Spike gave 280 MIPS and 0.22 GMAC/s."""


@pytest.fixture
def fastest_run(benchmark, tmp_path):
    """Build a C file, and give its execution and the least CPU time that a run took."""
    try:
        toolchain = find_toolchain()
    except GemminiError as error:
        pytest.skip(str(error))

    def measure(source, *flags):
        path, seconds = tmp_path / "program.elf", []
        bare_metal = (f"-I{SUPPORT}", "-T", SUPPORT / "link.ld", SUPPORT / "bare.S")
        toolchain.run("-O2", *flags, *bare_metal, HERE / source, "-o", path)

        def run():
            started = time.process_time()
            done = run_elf(path)
            seconds.append(time.process_time() - started)
            return done

        done = benchmark.pedantic(run, rounds=10, warmup_rounds=1)
        assert (done.exit_status, done.report.hazards) == (0, [])
        return done, min(seconds)

    return measure


@pytest.mark.parametrize(
    ("kind", "mips"),
    [("int8_matmul", 100), ("sort", 100), ("float_matmul", 75), ("strided_matmul", 35)],
)
def test_scalar_code(fastest_run, report_rate, kind, mips):
    done, seconds = fastest_run("scalar.c", f"-DKIND={kind}")
    # An instruction stands for a MAC in the ratio.
    name = f"host {kind}, {done.instructions / seconds / 1e6:.0f} MIPS"
    assert report_rate(name, done.instructions, seconds) >= mips * 1e6 / YARDSTICK


def test_loop_matmul_1024(fastest_run, report_rate):
    done, seconds = fastest_run("loop_matmul.c")
    assert done.report.macs == 1024**3
    assert report_rate("binary, LOOP_WS 1024x1024x1024", 1024**3, seconds) >= 2.2e9 / YARDSTICK
