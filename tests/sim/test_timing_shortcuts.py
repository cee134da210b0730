"""The timing model's short cuts give the cycles of the long way round."""

import random

import numpy as np
import pytest

from gemmini_sim import Config, Machine, Program
from gemmini_sim._host import simulator_of
from gemmini_sim._isa.encoding import Command
from gemmini_sim._native import new
from gemmini_sim._timing.engine import offer
from gemmini_sim._timing.host import HOST_ACCESS, Access

DRAM = 0x8100_0000


def host_misses(config, seed, *, counts):
    """When each of a host's misses is answered, with a few moves among them."""
    rng, machine = random.Random(seed), Machine(config, hazards="off", values=False)
    program, miss, answers = Program(), new(Command), []
    program.config_ld(64)
    program.config_st(64)
    program.fence()
    machine.run(program)
    state = simulator_of(machine).timing.state
    # Counters have to see every event, so they keep a miss in the event loop.
    state.counters.enabled = counts
    for _ in range(300):
        address = DRAM + 64 * rng.randrange(40)
        if rng.random() < 0.05:
            program = Program()
            rng.choice([program.mvin, program.mvout])(address, 0, 16, 16)
            machine.run(program)
        miss.funct, miss.rs1, miss.rs2 = HOST_ACCESS, address, rng.choice(list(Access))
        simulator_of(machine).dispatch.cycle = offer(
            state, miss, simulator_of(machine).dispatch.cycle + rng.choice([0, 2, 200]), 0
        )
        answers.append(simulator_of(machine).dispatch.cycle)
    return answers, simulator_of(machine).timing.summary()


@pytest.mark.parametrize("config", [Config(), Config(l2_sets=4, l2_mshrs=1)])
def test_a_lone_hit_takes_as_long_as_in_the_event_loop(config):
    for seed in range(4):
        answers, summary = host_misses(config, seed, counts=False)
        assert (answers, summary) == host_misses(config, seed, counts=True)
        assert min(summary.traffic["l2_hits"], summary.traffic["l2_misses"]) > 20


@pytest.mark.parametrize("ways", [2, 8, 32])
def test_a_line_is_found_in_any_way(ways):
    machine = Machine(Config(l2_sets=2, l2_ways=ways), hazards="off", values=False)
    lines = DRAM // 64 + 1 + 2 * np.arange(ways)
    simulator_of(machine).timing._arrays[0][ways : 2 * ways] = (lines + 1) * 2
    program = Program()
    program.config_ld(64)
    for line in [*lines.tolist(), DRAM // 64]:
        program.mvin(line * 64, 0, 16, 1)
    traffic = machine.run(program).traffic
    assert (traffic["l2_hits"], traffic["l2_misses"]) == (ways, 1)
