"""Cycles, mechanism by mechanism. Each expected figure was measured on the RTL."""

import numpy as np
import pytest

from gemmini_sim import Config, HazardError, Machine, Program
from gemmini_sim._host import simulator_of
from gemmini_sim._program import commands_for

BANK = 4096
DRAM = 0x9000_0000


def phases(*builders, config=None):
    """The cycles of each builder's commands and the fence after them, on one machine."""
    machine = Machine(config, hazards="off", values=False)
    ends = [0]
    for build in builders:
        program = Program(config)
        build(program)
        program.fence()
        # A later phase starts a cycle after the fence before it.
        ends.append(machine.run(program).cycles + 1)
    return [int(cycles) - 1 for cycles in np.diff(ends)]


def pairs(count, *, b=BANK, d=Program.GARBAGE, rows=16, new_every=1):
    def build(program):
        for index in range(count):
            fresh = index % new_every == 0
            program.preload(b if fresh else Program.GARBAGE, Program.acc(0, add=True), c_rows=rows)
            compute = program.compute_preloaded if fresh else program.compute_accumulated
            compute(0, d, a_rows=rows)

    return build


def loads(count, cols, rows=16, stride=64):
    def build(program):
        for index in range(count):
            program.mvin(DRAM + index * rows * stride, index % 64 * 64, cols, rows)

    return build


def cycles_each(builder, setup, **options):
    """The cost of one more repetition in a long run."""
    short, long = (phases(setup, builder(count, **options))[1] for count in (32, 64))
    return (long - short) / 32


def test_a_lone_config_takes_seven_cycles():
    assert phases(lambda program: program.config_ld(16)) == [7]


@pytest.mark.parametrize(("cols", "cold", "warm"), [(16, 98, 43), (64, 191, 91)])
def test_one_load(cols, cold, warm):
    def first(program):
        program.config_ld(cols)
        loads(1, cols)(program)

    measured = phases(first, loads(1, cols))
    assert measured == [pytest.approx(cold, abs=1), pytest.approx(warm, abs=1)]


@pytest.mark.parametrize(("latency", "per_line"), [(8, 8), (32, 8), (100, 11.4)])
def test_a_cold_stream_is_bound_by_the_memory_port_or_the_mshrs(latency, per_line):
    config = Config(dram_latency=latency)
    cycles = phases(lambda program: program.config_ld(64), loads(32, 64), config=config)[1]
    assert (cycles - latency) / 512 == pytest.approx(per_line, rel=0.02)


@pytest.mark.parametrize(("dataflow", "overhead"), [("ws", 64), ("os", 80)])
def test_pairs_follow_sixteen_cycles_apart(dataflow, overhead):
    b, d = (BANK, Program.GARBAGE) if dataflow == "ws" else (Program.GARBAGE, BANK)
    for count in (1, 2, 50):
        cycles = phases(lambda program: program.config_ex(dataflow), pairs(count, b=b, d=d))[1]
        assert cycles == pytest.approx(16 * count + overhead, abs=1)


@pytest.mark.parametrize(
    ("options", "cycles"),
    [
        ({"b": 16}, 32),
        ({"b": 16, "d": 32}, 48),
        ({"rows": 1}, 16),
        ({"rows": 1, "new_every": 1000}, 7.4),
        ({"rows": 12, "new_every": 1000}, 12),
    ],
)
def test_what_a_pair_costs(options, cycles):
    measured = cycles_each(pairs, lambda program: program.config_ex("ws"), **options)
    assert measured == pytest.approx(cycles, abs=0.5)


def test_transposed_weights_take_a_second_pass():
    assert cycles_each(pairs, lambda program: program.config_ex("ws", b_transpose=True)) == 32


def test_a_store_overlaps_only_with_additions_to_the_other_bank():
    def run(row):
        def build(program):
            for index in range(24):
                pairs(8)(program)
                program.mvout(DRAM + index * 1024, Program.acc(row), 64)

        return phases(lambda program: (program.config_ex("ws"), program.config_st(64)), build)[1]

    assert run(512) < 24 * 8 * 16 + 200 < 5000 < run(64)


def test_l2_loses_lines_long_before_it_is_full():
    machine = Machine(hazards="off", values=False)
    program = Program()
    program.config_ld(64)
    loads(256, 64)(program)
    first = machine.run(program).traffic["l2_misses"]
    second = machine.run(program).traffic["l2_misses"] - first
    assert first == 4096
    assert second / first == pytest.approx(0.22, abs=0.03)


def test_a_report_does_not_disturb_the_run():
    def total(peeks):
        machine = Machine(hazards="off", values=False)
        for part in range(4):
            program = Program()
            program.config_ld(64)
            program.mvin(DRAM + part * 1024, 0, 64)
            simulator_of(machine).submit(commands_for(program, simulator_of(machine)))
            if peeks:
                machine.report()
        return machine.report().cycles

    assert total(peeks=True) == total(peeks=False)


def test_a_finding_says_when_the_write_lands():
    machine = Machine()
    c = machine.alloc((16, 16), np.int8, "C")
    program = Program()
    program.config_st(c)
    program.mvout(c, 0)
    cycles = machine.run(program).cycles
    with pytest.raises(HazardError, match=f"lands at cycle {cycles - 1}"):
        c.numpy()
