"""Run random streams in a process of their own, so that a crash or a hang names its seed.

`python -m tests.limits.run_streams COMPILED.npz FIRST END` is that process.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gemmini_sim import GemminiError, Machine
from gemmini_sim._errors import CommandError
from gemmini_sim._hazards import HazardError
from gemmini_sim._host import simulator_of
from gemmini_sim._native import on_compile
from tests.limits.streams import make_stream

ROOT = Path(__file__).parents[2]
HANG_SECONDS = 20
"""Of CPU time, for one stream. A usual one takes a few milliseconds."""
_COMPILE_SECONDS = 600
_MOST_FAILURES = 10


class Ending(NamedTuple):
    family: str
    offered: int
    taken: int


def _submit(machine, commands):
    """Go on after a refused command, and after a race."""
    while len(commands):
        try:
            return simulator_of(machine).submit(commands)
        except (CommandError, HazardError) as error:
            str(error)
            commands = commands[
                simulator_of(machine).dispatch.position.value + isinstance(error, CommandError) :
            ]
    return None


def run_stream(stream):
    """How many of its commands the machine took."""
    machine, done = Machine(stream.config, **stream.options), 0
    for at, event, region in stream.host:
        _submit(machine, stream.commands[done:at])
        done = at
        with suppress(GemminiError):
            if event == "load":
                simulator_of(machine).load([region], site=1)
            elif event == "store":
                data = np.random.default_rng(at).integers(0, 256, region.nbytes, np.uint8)
                simulator_of(machine).store([region], data, site=1)
            elif event == "counter":
                machine.counter_read(at % 8)
            else:
                machine.report()
    _submit(machine, stream.commands[done:])
    taken = simulator_of(machine).dispatch.taken
    with suppress(CommandError):
        machine.fence()
    report = machine.report()
    assert str(report)
    assert report.to_dict()
    if report.profile:
        cycles = [place.cycles for place in report.profile.places]
        assert sum(cycles) == report.cycles
        assert min(cycles, default=1) > 0
    if stream.options["trace"]:
        simulator_of(machine).trace(report)
    return taken


def _allow(seconds):
    # The signal's default action ends the process, even inside compiled code.
    signal.setitimer(signal.ITIMER_PROF, seconds)


def _work(compiled_file, first, end):
    files = sorted((ROOT / "tests" / "data" / "recordings").glob("*.npz"))
    recorded = [np.load(file)["commands"] for file in files]
    compiled = list(np.load(compiled_file).items())
    with on_compile(lambda _name: _allow(_COMPILE_SECONDS)):
        for seed in range(int(first), int(end)):
            _allow(HANG_SECONDS)
            stream = make_stream(seed, recorded, compiled)
            print(stream.family, len(stream.commands), run_stream(stream), flush=True)


def run_streams(compiled_file, seeds):
    """The endings of the streams that ended well, and what became of the others, by seed."""
    folders = os.pathsep.join(str(ROOT / folder) for folder in (".", "compiler", "kernels"))
    # With MALLOC_PERTURB_, glibc overwrites freed memory, so that a use of it shows.
    checks = {"NUMBA_BOUNDSCHECK": "1", "MALLOC_PERTURB_": "165", "PYTHONPATH": folders}
    endings, failures, first = [], {}, seeds.start
    while first < seeds.stop and len(failures) < _MOST_FAILURES:
        arguments = map(str, (compiled_file, first, seeds.stop))
        command = [sys.executable, "-m", "tests.limits.run_streams", *arguments]
        result = subprocess.run(command, env=os.environ | checks, capture_output=True, text=True)
        lines = [line.split() for line in result.stdout.splitlines()]
        endings += [Ending(family, int(offered), int(taken)) for family, offered, taken in lines]
        first += len(lines)
        if result.returncode:
            hangs = result.returncode == -signal.SIGPROF
            failures[first] = "a hang" if hangs else f"status {result.returncode}\n{result.stderr}"
            first += 1
    return endings, failures


if __name__ == "__main__":
    _work(*sys.argv[1:])
