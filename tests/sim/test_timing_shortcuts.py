"""Each of the timing model's short cuts gives the same cycles as the general code."""

import random
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

from gemmini_sim import Config, Machine, Program
from gemmini_sim._host import simulator_of
from gemmini_sim._host.simulator import Simulator
from gemmini_sim._native import as_numpy, attach, items_of, new
from gemmini_sim._program import commands_for
from gemmini_sim._recording import read_recording
from gemmini_sim._timing import Timing
from gemmini_sim._timing.host import Access
from gemmini_sim._timing.host_port import HostPort, miss
from gemmini_sim._timing.shortcuts import Shortcut
from tests.conftest import BUNDLED_RECORDINGS

DRAM = 0x8100_0000
GAP = 3
"""The column of `Command.gap`."""
LOGGED = 1 << 13
CONFIGS = {
    "default": Config(),
    "small_l2": Config(l2_sets=4, l2_ways=2, l2_mshrs=3),
    "dim_8": Config(dim=8, dma_bus_bytes=8),
    "long_latency": Config(dram_latency=300),
    "short_queues": Config(
        load_station_entries=2, execute_station_entries=4, store_station_entries=2, dram_latency=4
    ),
}
MODES = [
    *[("ws", ())] * 4,
    ("ws", ("a_transpose",)),
    ("ws", ("b_transpose",)),
    ("os", ()),
    ("os", ("a_transpose", "b_transpose")),
]
"""Dataflows, and what `config_ex` transposes with each."""
RECORDINGS = (
    "ex_ws_cols5_samebank",
    "fine_mm_64x64x64_t2.4.4_jit_ij_kji_w44_b22",
    "lib072_conv_n2_d17_c18_o19_k3_s2_p1_pool321_auto",
    "lib072_mm_100x100x100_act_biasrow_auto",
    "lib_mm_17x33x49_auto_os",
    "lib_resadd_64_64",
    "par_ld_same",
    "par_st_wbank",
    "random_03",
    "random_11",
)


class Miss(NamedTuple):
    """A request from the host's L1, `gap` cycles after the step before."""

    address: int
    kind: Access
    gap: int


def untimed_simulator(config):
    return Simulator(config, hazards="off", values=False, timing=False)


def with_gaps(program, config, rng):
    """A program's commands, from a host that now and then pauses."""
    commands = commands_for(program, untimed_simulator(config)).copy()
    commands[:, GAP] = rng.choices([1, 3, 40], [30, 5, 1], k=len(commands))
    return commands


def add_random_commands(program, config, rng, count):
    """Moves and computes on a few tiles of two banks, so that they contend and depend."""
    dim, dataflow = config.dim, "ws"

    def scratchpad():
        return rng.randrange(2) * config.scratchpad_bank_rows + rng.randrange(12) * dim

    def accumulator(*, add=False):
        row = rng.randrange(2) * config.accumulator_bank_rows + rng.randrange(4) * dim
        return Program.acc(row, add=add)

    def size():
        return rng.choice([dim, rng.randint(1, dim)])

    program.config_ex(dataflow)
    program.config_ld(256)
    program.config_st(256)
    kinds = ["mvin", "mvout", "computes", "config_ex", "config_ld", "fence"]
    for kind in rng.choices(kinds, [20, 8, 16, 2, 2, 1], k=count):
        address = DRAM + 16 * rng.randrange(2048)
        if kind == "mvin" and rng.random() < 0.8:
            program.mvin(rng.choice([address] * 9 + [0]), scratchpad(), 4 * size(), size())
        elif kind == "mvin":
            program.mvin(address, accumulator(add=rng.random() < 0.5), size(), size())
        elif kind == "mvout":
            program.mvout(address, rng.choice([scratchpad, accumulator])(), size(), size())
        elif kind == "computes":
            for _ in range(rng.randint(1, 5)):
                c = scratchpad() if rng.random() < 0.05 else accumulator(add=True)
                stationary = rng.choice([scratchpad(), Program.GARBAGE])
                streamed = Program.GARBAGE if dataflow == "ws" else scratchpad()
                program.preload(stationary, c, bd_rows=size(), c_rows=size())
                program.compute_preloaded(scratchpad(), streamed, a_rows=size())
        elif kind == "config_ex":
            dataflow, transposes = rng.choice(MODES)
            program.config_ex(dataflow, **dict.fromkeys(transposes, True))
        elif kind == "config_ld":
            program.config_ld(rng.choice([0, 64, 100]), scale=rng.choice([1, 1, 0.5]))
        else:
            program.fence()


def add_matmul_loops(program, config, rng):
    program.config_ex("ws")
    for slot in range(3):
        program.config_ld(512, slot=slot)
    program.config_st(512)
    for _ in range(3):
        addresses = {name: DRAM + 64 * rng.randrange(4096) for name in "abdc"}
        # A loop skips the phase of an operand whose address is 0.
        addresses |= {name: 0 for name in "dc" if rng.random() < 0.3}
        tiles = {name: rng.randint(1, 4) for name in "ijk"}
        strides = {f"{name}_stride": 512 for name in "abc"} | {"d_stride": 128}
        program.loop_ws(**addresses, **tiles, **strides, pad_i=rng.randrange(config.dim))


def add_convolution_loops(program, rng):
    program.config_ex("ws")
    program.config_st(32)
    for _ in range(2):
        size, channels, filters = rng.randint(3, 6), rng.randint(1, 20), rng.randint(1, 20)
        program.loop_conv_ws(
            **{name: DRAM + 64 * rng.randrange(4096) for name in ("input", "weights", "output")},
            bias=DRAM,
            **dict.fromkeys(("batch_size", "batches", "stride", "kernel_dilation", "no_pool"), 1),
            **dict.fromkeys(("in_row_dim", "in_col_dim", "out_row_dim", "out_col_dim"), size),
            **dict.fromkeys(("orows", "ocols"), size),
            **dict.fromkeys(("in_channels", "kchs", "in_stride"), channels),
            **dict.fromkeys(("out_channels", "pochs", "out_stride", "weight_stride"), filters),
            **dict.fromkeys(("kernel_dim", "krows", "kcols"), 3),
            **dict.fromkeys(("lpad", "rpad", "upad", "dpad"), 1),
        )


def random_stream(config, rng):
    program = Program(config)
    add_random_commands(program, config, rng, 200)
    return [with_gaps(program, config, rng)]


def hardware_loops(config, rng):
    """Loops of both kinds, with the host's own commands before and between them."""
    program = Program(config)
    for _ in range(3):
        add_random_commands(program, config, rng, rng.choice([0, 8, 24]))
        if rng.random() < 0.6:
            add_matmul_loops(program, config, rng)
        else:
            add_convolution_loops(program, rng)
    return [with_gaps(program, config, rng)]


def dependent_moves(config, rng):
    """A store of a slow load's rows, offered at each cycle around the load's completion."""
    load, store = Program(config), Program(config)
    load.config_ld(64, scale=0.5)
    load.mvin(DRAM, 0)
    store.config_st(64)
    store.mvout(DRAM + 4096, 0)
    store.fence()
    load, store = with_gaps(load, config, rng), with_gaps(store, config, rng)
    # The miss makes the model run on, so that it knows the completion when the store arrives.
    return [step for gap in range(100) for step in (load, Miss(DRAM, Access.LOAD, gap), store)]


def host_misses(config, rng):
    """A host's L1 misses, with a few moves among them."""
    program = Program(config)
    program.config_ld(64)
    program.config_st(64)
    steps = [with_gaps(program, config, rng)]
    for _ in range(150):
        address = DRAM + 64 * rng.randrange(16)
        if rng.random() < 0.05:
            program = Program(config)
            rng.choice([program.mvin, program.mvout])(address, 0)
            steps.append(with_gaps(program, config, rng))
        steps.append(Miss(address, rng.choice(list(Access)), rng.choice([0, 2, 200])))
    return steps


GENERATORS = {
    each.__name__: each for each in (random_stream, hardware_loops, dependent_moves, host_misses)
}
SWITCHED_OFF = {each.name.lower(): [each] for each in Shortcut} | {"all": list(Shortcut)}


def cycles_of(steps, config, without):
    """Run arrays of commands, and `Miss`es.

    Returns when each was accepted or answered, the station's log of every command, and the summary.
    """
    simulator, accepted, port = untimed_simulator(config), [], new(HostPort)
    dispatch = simulator.dispatch
    timing = simulator.timing = Timing(config, LOGGED, without=without)
    timing.connect(dispatch.timing)
    timing.connect(port.timing)
    attach(port.state, timing.state)
    for step in steps:
        if isinstance(step, Miss):
            dispatch.cycle = miss(port, step.address, step.kind, dispatch.cycle + step.gap)
            accepted.append(dispatch.cycle)
        else:
            cycles = np.zeros(len(step), np.int64)
            simulator.submit(step, cycles)
            accepted += cycles.tolist()
    log = timing.log()
    assert len(log) < LOGGED
    return accepted, log.tolist(), timing.summary()


@cache
def runs_of(workload):
    """By name, the steps and the configuration of each of a workload's runs."""
    if workload == "recordings":
        return {
            name: ([read_recording(BUNDLED_RECORDINGS / f"{name}.npz").commands], Config())
            for name in RECORDINGS
        }
    return {
        f"{name}, seed {seed}": (GENERATORS[workload](config, random.Random(seed)), config)
        for seed, (name, config) in enumerate([*CONFIGS.items()] * 2)
    }


@cache
def default_cycles(workload, name):
    return cycles_of(*runs_of(workload)[name], without=())


@pytest.mark.parametrize("workload", ["recordings", *GENERATORS])
@pytest.mark.parametrize("without", SWITCHED_OFF.values(), ids=SWITCHED_OFF)
def test_switching_short_cuts_off_changes_no_cycle(without, workload):
    for name, (steps, config) in runs_of(workload).items():
        assert cycles_of(steps, config, without) == default_cycles(workload, name), name


def test_the_first_loop_waits_behind_queued_commands():
    config, rng = Config(), random.Random(0)
    for count in range(40):
        program = Program()
        program.config_ex("ws")
        program.config_ld(64)
        for index in range(count):
            program.mvin(DRAM + 1024 * index, 0, rng.choice([16, 64]))
        program.loop_ws(i=1, j=1, k=1, a=DRAM, a_stride=64)
        steps = [with_gaps(program, config, rng)]
        assert cycles_of(steps, config, ()) == cycles_of(steps, config, [Shortcut.MERGED_QUEUES])


@pytest.mark.parametrize("ways", [2, 8, 32])
def test_a_line_is_found_in_any_way(ways):
    machine = Machine(Config(l2_sets=2, l2_ways=ways), hazards="off", values=False)
    lines = DRAM // 64 + 1 + 2 * np.arange(ways)
    tags = as_numpy(items_of(simulator_of(machine).timing.state.cache.lines))
    tags[ways : 2 * ways] = (lines + 1) * 2
    program = Program()
    program.config_ld(64)
    for line in [*lines.tolist(), DRAM // 64]:
        program.mvin(line * 64, 0, 16, 1)
    traffic = machine.run(program).traffic
    assert (traffic["l2_hits"], traffic["l2_misses"]) == (ways, 1)
