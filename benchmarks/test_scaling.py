"""Ten times the commands: at most eleven times the time, and no more memory.

As a script, this runs one stream and prints its peak memory, which only a new process can tell.
"""

import resource
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from gemmini_sim import Machine, Program
from gemmini_sim._host import simulator_of
from gemmini_sim._program import commands_for

PASSES = 20
TILES = 2048
MOST_GROWTH = 4 << 20
"""Bytes: about what visibility's bounded queues hold, and under three for each command."""


def _stream(passes, fences):
    """Each pass multiplies the same tiles of A by B, so the operands do not grow with it."""
    machine, program = Machine(), Program()
    a, b = (
        machine.array(np.ones((TILES, 16, 16), np.int8)),
        machine.array(np.eye(16, dtype=np.int8)),
    )
    c = machine.alloc(a.shape, np.int8)
    program.config_ex()
    program.config_ld(a)
    program.config_st(c)
    program.mvin(b, 1024)
    for tile in range(TILES):
        row = 16 * tile % 1024
        program.mvin(a.address + 256 * tile, row)
        program.preload(1024, Program.acc(row))
        program.compute_preloaded(row)
        program.mvout(c.address + 256 * tile, Program.acc(row))
        if fences and tile % 64 == 63:
            program.fence()
    commands = commands_for(program, simulator_of(machine))

    def run():
        for _ in range(passes):
            simulator_of(machine).submit(commands)

    return run


def _peak_bytes(passes, fences):
    return int(subprocess.check_output([sys.executable, __file__, str(passes), str(int(fences))]))


def _own_peak_bytes():
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, getrusage's figure starts from the parent's.
    with Path("/proc/self/status").open() as status:
        return next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))


@pytest.mark.parametrize("fences", [True, False], ids=["fences", "no fence"])
def test_ten_times_the_commands(fastest, figures, fences):
    def run_all(machines):
        for run in machines.pop():
            run()

    # Ten short runs against one long one: a least time would otherwise favour the short.
    rounds = 3
    short = [[_stream(PASSES, fences) for _ in range(10)] for _ in range(rounds + 1)]
    long = [[_stream(10 * PASSES, fences)] for _ in range(rounds + 1)]
    ten, one = fastest(partial(run_all, short), partial(run_all, long), rounds=rounds)
    before, after = (_peak_bytes(passes, fences) for passes in (PASSES, 10 * PASSES))
    figures.other(
        f"0.16 to 1.6 million commands, {'with fences' if fences else 'no fence'}",
        f"{10 * one / ten:.1f} times the time; peak {before / 1e6:.1f} to {after / 1e6:.1f} MB",
    )
    assert 10 * one / ten <= 11
    assert after - before <= MOST_GROWTH


if __name__ == "__main__":
    _stream(*map(int, sys.argv[1:]))()
    print(_own_peak_bytes())
