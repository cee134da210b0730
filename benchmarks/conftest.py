"""Every figure is a ratio to yardsticks that are measured in the same run."""

import subprocess
import time
import timeit
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from gemmini_compiler._codegen.toolchain import find_toolchain
from gemmini_sim import GemminiError

HERE = Path(__file__).parent
SUPPORT = HERE.parent / "tests" / "binary" / "support"
YARDSTICK_MACS = 512**3
SPIKE_PATIENCE = 30
"""Seconds. A Spike that cannot serve the program's exit would otherwise run for ever."""

_SPEEDS, _TIMES, _OTHERS = (
    "Speed: times as fast, per MAC, as",
    "Time: as long as so many 512^3 by",
    "Other figures",
)
_sections = {_SPEEDS: [], _TIMES: [], _OTHERS: []}
_yardsticks = {}
"""The most MACs a second that each has reached so far."""


def pytest_addoption(parser):
    parser.addoption("--spike", type=Path, metavar="PATH", help="a Spike that has libgemmini")
    parser.addoption("--vendor", type=Path, metavar="DIR", help="gemmini-rocc-tests' build folder")


def _numpy_rate(dtype):
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 512, 512)).astype(dtype)
    with threadpool_limits(1):
        rounds = timeit.repeat(lambda: a @ b, timer=time.thread_time, number=1, repeat=3)
    return YARDSTICK_MACS / min(rounds)


@pytest.fixture(scope="session")
def build_elf(tmp_path_factory):
    """Build one of the C files here for bare metal."""

    @cache
    def build(source, *flags):
        try:
            toolchain = find_toolchain()
        except GemminiError as error:
            pytest.skip(str(error))
        path = tmp_path_factory.mktemp("elf") / "program"
        bare_metal = (f"-I{SUPPORT}", "-T", SUPPORT / "link.ld", SUPPORT / "bare.S")
        toolchain.run("-O2", *flags, *bare_metal, HERE / source, "-o", path)
        return path

    return build


@pytest.fixture(scope="session")
def spike(request, build_elf):
    """The start of a command line that runs Spike, or None without `--spike`."""
    if (path := request.config.getoption("spike")) is None:
        return None
    # libgemmini installs itself in the lib folder beside Spike's bin.
    library = path.resolve().parents[1] / "lib" / "libgemmini.so"
    command = [path, *[f"--extlib={library}"] * library.is_file(), "--extension=gemmini"]
    try:
        subprocess.run([*command, build_elf("empty.c")], check=True, timeout=SPIKE_PATIENCE)
    except (OSError, subprocess.SubprocessError) as error:
        pytest.exit(f"--spike does not run a Gemmini program: {error}", returncode=2)
    return command


@pytest.fixture(autouse=True)
def _keep_bytecode(monkeypatch):
    """An installed package has its bytecode."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


class Figures:
    """The closing tables. numpy runs again for each row, since a computer's pace drifts."""

    def _rates(self):
        rates = {f"{each} @": _numpy_rate(each) for each in ("int32", "float32")}
        _yardsticks.update({k: max(rate, _yardsticks.get(k, 0)) for k, rate in rates.items()})
        return list(rates.values())

    def speed(self, name, macs, seconds, unit="GMAC/s"):
        """Add a row, and give how many times as fast it is as numpy's int32 `@`."""
        ratios = [macs / seconds / rate for rate in self._rates()]
        _sections[_SPEEDS].append(_row(name, f"{macs / seconds / 1e9:.3g} {unit}", ratios))
        return ratios[0]

    def time(self, name, seconds):
        """Add a row for work that is not counted in MACs."""
        ratios = [seconds * rate / YARDSTICK_MACS for rate in self._rates()]
        _sections[_TIMES].append(_row(name, f"{seconds:.3g} s", ratios))

    def other(self, name, text):
        _sections[_OTHERS].append(f"{name:<44}{text}")


def _row(name, figure, ratios):
    cells = (f"{ratio:.3g}" if ratio < 100 else f"{ratio:.0f}" for ratio in ratios)
    return f"{name:<44}{figure:>15}" + "".join(f"{cell:>11}" for cell in cells)


@pytest.fixture(scope="session")
def figures():
    return Figures()


@pytest.fixture
def fastest(benchmark):
    """Give each action's least time. They take turns, after a round to warm up.

    Without a `timer`, it is the CPU time of all threads.
    """

    def measure(*actions, rounds=10, timer=time.process_time):
        seconds = []

        def one_round():
            seconds.append([timeit.timeit(each, timer=timer, number=1) for each in actions])

        benchmark.pedantic(one_round, rounds=rounds, warmup_rounds=1)
        return np.min(seconds, axis=0).tolist()

    return measure


def pytest_terminal_summary(terminalreporter):
    heads = "".join(f"{name:>11}" for name in _yardsticks)
    for title, lines in _sections.items():
        if lines:
            terminalreporter.line(f"\n{title:<59}{heads * (title != _OTHERS)}", bold=True)
            terminalreporter.line("\n".join(lines))
    if _yardsticks:
        rates = ", ".join(f"{name} {rate / 1e9:.3g}" for name, rate in _yardsticks.items())
        terminalreporter.line(f"\nThe yardsticks at their best, in GMAC/s on one core: {rates}")
