"""RISC-V binaries as whole processes, by the clock, with timing and checks on.

With `--spike`, Spike runs the same ELFs in turn with us, and the targets are ratios to it.
"""

import json
import subprocess
import sys
import time

import pytest

OURS = sys.executable, "-m", "gemmini_cli", "run"
NORMALISED = "igelu", "layernorm", "softmax"
"""The vendor's tests with these in their names need the normaliser."""


def _run(*command):
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=False)
    return time.perf_counter() - started, done


def _race(spike, elf, *options, rounds=5):
    """The least time of ours and of Spike's, or None for that. Both must end in the same way."""
    ours, theirs = [], []
    _run(*OURS, *options, elf)
    for _ in range(rounds):
        ours.append(_run(*OURS, *options, elf))
        theirs += [_run(*spike, elf)] if spike else []
    assert {done.returncode for _, done in ours} <= {0, 1}, ours[0][1].stderr
    assert options or len({done.returncode for _, done in ours + theirs}) == 1
    return min(each for each, _ in ours), min((each for each, _ in theirs), default=None)


def _compare(figures, name, ours, theirs, target):
    if theirs is not None:
        figures.other(
            name, f"{ours:.2f} s, Spike {theirs:.2f} s: {theirs / ours:.2f} times as fast"
        )
        assert theirs / ours >= target


def _report(elf):
    report = json.loads(_run(*OURS, "--json", elf)[1].stdout)
    assert (report["exit_status"], report["hazards"]) == (0, [])
    return report


@pytest.fixture
def race(benchmark, spike):
    return lambda *arguments, **options: benchmark.pedantic(
        _race, (spike, *arguments), options, rounds=1
    )


@pytest.fixture
def vendor(request, spike):
    folder = request.config.getoption("vendor")
    if folder is None or spike is None:
        pytest.skip("this needs --vendor and --spike")
    return folder


@pytest.mark.parametrize(
    ("kind", "target"),
    [("mix", 3), ("int8_matmul", 1.5), ("row_matmul", 1.5), ("float_matmul", 3), ("sort", 1)],
)
def test_scalar_code(race, figures, build_elf, kind, target):
    elf, name = build_elf("scalar.c", f"-DKIND={kind}"), f"scalar {kind.replace('_', ' ')}"
    instructions = _report(elf)["instructions"]
    assert instructions >= 500e6
    ours, theirs = race(elf)
    figures.speed(f"binary, {name}", instructions, ours, "GIPS")
    _compare(figures, name, ours, theirs, target)


def test_loop_matmul(race, figures, build_elf):
    elf = build_elf("loop_matmul.c")
    assert _report(elf)["macs"] == 1024**3
    ours, theirs = race(elf)
    figures.speed("binary, LOOP_WS 1024x1024x1024", 1024**3, ours)
    _compare(figures, "LOOP_WS 1024x1024x1024", ours, theirs, 15)


def test_the_vendors_tests(benchmark, figures, spike, vendor):
    """One process each."""
    tests = sorted(vendor.glob("bareMetalC/*-baremetal"))
    assert tests

    def race(elf):
        normalises = any(word in elf.name for word in NORMALISED)
        return _race(spike, elf, *["--set=has_normalizations=true"] * normalises)

    times = benchmark.pedantic(lambda: list(map(race, tests)), rounds=1)
    ours, theirs = map(sum, zip(*times, strict=True))
    _compare(figures, f"the vendor's {len(tests)} tests", ours, theirs, 1 / 2.5)


@pytest.mark.parametrize(
    ("path", "target", "rounds"),
    [("matmul1024-baremetal", 15, 5), ("imagenet/resnet50-baremetal", 30, 1)],
)
def test_a_long_program_of_the_vendors(race, figures, vendor, path, target, rounds):
    """The first is tiled_matmul_ws_perf, with 1024 for each dimension."""
    if not (elf := vendor / path).is_file():
        pytest.skip(f"there is no {elf}")
    _compare(figures, f"the vendor's {elf.name}", *race(elf, rounds=rounds), target)
