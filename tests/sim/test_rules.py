"""Commands that the hardware would not survive are refused, and leave no trace."""

import pickle
import random

import numpy as np
import pytest

from gemmini_sim import CommandError, Config, Machine, Program
from gemmini_sim._host import simulator_of
from gemmini_sim._isa.disassembler import disassemble
from gemmini_sim._isa.encoding import signed
from gemmini_sim._isa.rules import Rule

GARBAGE, acc, DRAM = Program.GARBAGE, Program.acc, 1 << 32
POOL = {"pool_stride": 1, "pool_size": 2, "porows": 2, "pocols": 2, "orows": 3, "ocols": 3}

# In each case the last command is the one refused.
CASES = [
    (Rule.FUNCT, "MVOUT_SPAD", lambda p: p.command(23)),
    (Rule.FUNCT, "hardware_version", lambda p: p.loop_ws_spad_ab(0, 64)),
    (Rule.FUNCT, "no command has function code 127", lambda p: p.command(127)),
    (Rule.NORMALIZATION, "CONFIG norm needs", lambda p: p.command(0, 3, 1)),
    (Rule.NORMALIZATION, "IGELU", lambda p: (p.command(0, 2 | 3 << 2), p.mvout(DRAM, acc(0)))),
    (Rule.NORMALIZATION, "config_im2col from an old gemmini.h", lambda p: p.command(0, 3)),
    (Rule.LOAD_SLOT, "slots are 0, 1 and 2", lambda p: p.command(0, 1 | 3 << 3)),
    (Rule.TRANSPOSES, "transposer", lambda p: p.config_ex(a_transpose=True, b_transpose=True)),
    (Rule.TRANSPOSES, "transposer", lambda p: p.config_ex("os", b_transpose=True)),
    (Rule.OPERAND_SPACE, "in the scratchpad", lambda p: p.preload(acc(0), acc(16))),
    (Rule.OPERAND_SPACE, "in the scratchpad", lambda p: p.compute_preloaded(acc(0))),
    (Rule.OPERAND_SPACE, "in the scratchpad", lambda p: p.compute_accumulated(0, acc(0))),
    (Rule.OPERAND_SHAPE, "built for DIM 32?", lambda p: p.preload(0, acc(0), c_cols=32)),
    (Rule.OPERAND_SHAPE, "0 rows", lambda p: p.compute_preloaded(0, a_rows=0)),
    (Rule.LOAD_ROWS, "17 rows on a DIM 16", lambda p: p.mvin(DRAM, 0, rows=17)),
    (Rule.LOAD_ROWS, "0 rows", lambda p: p.mvin(DRAM, 0, rows=0)),
    (Rule.STORE_ROWS, "0 rows", lambda p: p.mvout(DRAM, 0, rows=0)),
    (Rule.STORE_ROWS, "built for DIM 32?", lambda p: p.mvout(DRAM, 0, rows=32)),
    (Rule.MOVE_COLUMNS, "0 columns", lambda p: p.mvin(DRAM, 0, cols=0)),
    (Rule.MOVE_COLUMNS, "64 bytes a row", lambda p: p.mvin(DRAM, 0, cols=65)),
    (Rule.MOVE_COLUMNS, "1 to 64 columns", lambda p: p.mvout(DRAM, 0, cols=80)),
    (Rule.MOVE_COLUMNS, "shrunk", lambda p: p.mvin(0, acc(0), cols=32)),
    (Rule.MOVE_COLUMNS, "int32 has 1 to 16", lambda p: p.mvout(DRAM, acc(0, full=True), cols=17)),
    (Rule.MOVE_COLUMNS, "pooling", lambda p: (p.config_st(64, **POOL), p.mvout(DRAM, 0, cols=17))),
    (Rule.LOAD_GARBAGE, "GARBAGE", lambda p: p.mvin(DRAM, GARBAGE)),
    (Rule.BLOCK_STRIDE, "of 0", lambda p: (p.config_ld(16, block_stride=0), p.mvin(DRAM, 0, 17))),
    (Rule.SPLIT_ELEMENT, "align", lambda p: (p.config_ld(64), p.mvin(DRAM + 2, acc(0, add=True)))),
    (
        Rule.LOAD_OVER_RESULT,
        "before the preload",
        lambda p: (p.preload(0, acc(0)), p.mvin(DRAM, acc(8))),
    ),
    (
        Rule.ADDS_TOO_SOON,
        "two cycles earlier",
        lambda p: (
            p.config_ex(),
            p.preload(0, acc(0)),
            p.compute_preloaded(0),
            p.preload(0, acc(15, add=True)),
        ),
    ),
    (
        Rule.STATE_LOST,
        "other dataflow",
        lambda p: (
            p.config_ex("os"),
            p.preload(0, 16),
            p.compute_preloaded(0),
            p.config_ex("ws"),
            p.preload(GARBAGE, acc(0)),
            p.compute_accumulated(0),
        ),
    ),
    (
        Rule.SUM_LEFT,
        "hangs",
        lambda p: (
            p.config_ex("os"),
            p.preload(0, GARBAGE),
            p.compute_preloaded(0),
            p.config_ex("ws"),
            p.preload(0, acc(0)),
        ),
    ),
    (Rule.SHRUNK_ZEROS, "zero fill", lambda p: (p.config_ld(0, shrunk=True), p.mvin(0, acc(0)))),
    (
        Rule.ACCUMULATOR_REPEATS,
        "pixel repeats",
        lambda p: (p.config_ld(4, shrunk=True, pixel_repeats=2), p.mvin(DRAM, acc(0), cols=4)),
    ),
    (Rule.REPEAT_WIDTH, "2 times", lambda p: (p.config_ld(9, pixel_repeats=2), p.mvin(DRAM, 0, 9))),
    (Rule.POOL_WIDE, "int8", lambda p: (p.config_st(1, **POOL), p.mvout(DRAM, acc(0, full=True)))),
    (Rule.POOL_SHAPE, "0x0 tile", lambda p: (p.config_st(1, pool_size=2), p.mvout(DRAM, 0))),
    (
        Rule.POOL_SHAPE,
        "1024 pixels",
        lambda p: (p.config_st(1, **POOL | {"porows": 255, "pocols": 9}), p.mvout(DRAM, acc(0))),
    ),
    (Rule.STORE_AFTER_PRELOAD, "hangs", lambda p: (p.preload(0, acc(8)), p.mvout(DRAM, acc(0)))),
    (
        Rule.STORE_AFTER_PRELOAD,
        "hangs",
        lambda p: (p.preload(0, acc(1020)), p.fence(), p.mvout(DRAM, acc(0))),
    ),
    (Rule.LOAD_BEHIND_PRELOAD, "hangs", lambda p: (p.preload(0, 32), p.mvin(DRAM, 8), p.fence())),
    (
        Rule.LOAD_BEHIND_PRELOAD,
        "hangs",
        lambda p: (p.preload(0, acc(0)), [p.mvin(DRAM, 16 * n) for n in range(9)]),
    ),
    (
        Rule.COMPUTE_BEHIND_LOAD,
        "move the mvins before it",
        lambda p: (
            p.preload(0, acc(0)),
            p.mvin(DRAM, 0),
            p.mvin(DRAM, 64),
            p.compute_preloaded(70),
        ),
    ),
    (
        Rule.BLOCK_STRIDE,
        "cuts to 0",
        lambda p: (p.config_ld(16, block_stride=16384), p.mvin(DRAM, 0, 17)),
    ),
]
WS_ONLY, OS_ONLY = ({"dataflow": name, "has_d_operand": False} for name in ("ws", "os"))
FULL = acc(0, full=True)
MASTER = {"hardware_version": "master"}
CONFIG_CASES = [
    (MASTER, Rule.SCRATCHPAD_STORE, "the accumulator", lambda p: p.mvout_spad(acc(0), acc(16))),
    (
        MASTER,
        Rule.STORE_AFTER_PRELOAD,
        "preload",
        lambda p: (p.preload(0, acc(0)), p.mvout_spad(8, acc(16))),
    ),
    ({"scratchpad_read_delay": 1}, Rule.EARLY_ROW, "hangs", lambda p: p.mvout(DRAM, 0)),
    (WS_ONLY, Rule.DATAFLOW, "only WS", lambda p: (p.config_ex("os"), p.preload(GARBAGE, acc(0)))),
    (OS_ONLY, Rule.DATAFLOW, "only OS", lambda p: (p.config_ex("ws"), p.compute_preloaded(0))),
    (WS_ONLY, Rule.D_OPERAND, "has_d_op", lambda p: (p.preload(0, 32), p.compute_preloaded(0, 16))),
    (OS_ONLY, Rule.D_OPERAND, "has_d_operand", lambda p: (p.config_ex("os"), p.preload(0, 32))),
    (
        WS_ONLY,
        Rule.TRANSPOSES,
        "transposer",
        lambda p: p.config_ex("os", a_transpose=True, b_transpose=True),
    ),
    (
        {"has_scratchpad_results": False},
        Rule.SCRATCHPAD_RESULT,
        "has_scratchpad_results",
        lambda p: p.preload(0, 16),
    ),
    (
        {"has_full_width_reads": False},
        Rule.FULL_WIDTH_READ,
        "has_full_width_reads",
        lambda p: p.mvout(DRAM, FULL),
    ),
    (
        {"has_normalizations": True},
        Rule.ACTIVATION,
        "0 to 4",
        lambda p: (p.command(0, 2 | 1 << 2), p.command(0, 3 | 1 << 16), p.mvout(DRAM, acc(0))),
    ),
    (
        {"has_first_layer_optimizations": False},
        Rule.PIXEL_REPEATS,
        "HAS_FIRST_LAYER",
        lambda p: (p.config_ld(3, pixel_repeats=2), p.mvin(DRAM, 16, 3)),
    ),
    (
        {"has_max_pool": False},
        Rule.POOLING,
        "has_max_pool",
        lambda p: (p.config_st(64, **POOL), p.mvout(DRAM, 0)),
    ),
    (
        {"has_nonlinear_activations": False},
        Rule.NONLINEAR_ACTIVATION,
        "has_nonlinear_activations",
        lambda p: (p.config_st(64, activation="relu"), p.mvout(DRAM, acc(0))),
    ),
    *(({}, *case) for case in CASES),
]


@pytest.mark.parametrize(("settings", "rule", "words", "write"), CONFIG_CASES)
def test_a_broken_rule_is_explained(settings, rule, words, write):
    machine, program = Machine(Config(**settings)), Program()
    write(program)
    with pytest.raises(CommandError) as caught:
        machine.run(program)
    error = pickle.loads(pickle.dumps(caught.value))
    assert simulator_of(machine).dispatch.broken_rule == rule
    assert error.index == machine.report().commands == len(program) - 1
    assert error.disassembly == str(program).splitlines()[-1]
    assert words in str(error)
    assert "at test_rules.py:" in str(error)


def test_every_rule_has_a_case():
    assert {case[1] for case in CONFIG_CASES} == set(Rule) - {Rule.NONE, Rule.GAP}


@pytest.mark.parametrize(
    ("element", "dim", "narrow", "wide_load"),
    [
        ("int8", 4, 64, 16),
        ("int8", 64, 64, 64),
        ("fp32", 4, 16, 16),
        ("fp32", 32, 32, 32),
        ("bf16", 8, 32, 16),
    ],
)
def test_the_widest_move_follows_the_element_type(element, dim, narrow, wide_load):
    config = Config(element=element, dim=dim, dataflow="ws")
    machine = Machine(config, values=False, hazards="off")
    for move, local, limit in [
        (Program.mvin, 0, narrow),
        (Program.mvin, acc(0), wide_load),
        (Program.mvout, acc(0), narrow),
        (Program.mvout, FULL, dim),
    ]:
        program = Program(config)
        move(program, DRAM, local, cols=limit)
        move(program, DRAM, local, cols=limit + 1)
        with pytest.raises(CommandError, match=f"has 1 to {limit} columns") as caught:
            machine.run(program)
        assert f"x{limit + 1}" in caught.value.disassembly


def test_a_dataflow_that_is_chosen_and_never_used_is_accepted():
    program = Program()
    program.config_ex("os")
    program.mvin(DRAM, 0)
    program.config_ex("ws")
    program.preload(0, acc(0))
    assert Machine(Config.preset("lean")).run(program).commands == 4


@pytest.mark.parametrize("gap", [-1, 2**62])
def test_an_impossible_gap_is_refused(gap):
    with pytest.raises(CommandError, match="cycles after the one before"):
        simulator_of(Machine()).submit(np.array([[7, 0, 0, gap, 0]]))


def test_a_refused_command_leaves_no_trace():
    def run(refused):
        machine, first, second = Machine(), Program(), Program()
        twos, result = machine.array(np.full((16, 16), 2, np.int8)), machine.alloc((16, 16), "i4")
        first.config_ex()
        first.config_ld(twos)
        first.config_st(result)
        first.mvin(twos, 0)
        first.preload(0, acc(0))
        machine.run(first)
        for write in refused:
            write(bad := Program())
            with pytest.raises(CommandError):
                machine.run(bad)
        second.compute_preloaded(0)
        second.mvout(result, acc(0, full=True))
        second.fence()
        report = machine.run(second)
        assert (result.numpy() == 64).all()
        return report.to_dict() | {"sim_seconds": 0}

    refused = [
        lambda p: p.preload(acc(0), acc(64)),
        lambda p: p.mvout(DRAM, acc(0)),
        lambda p: p.mvin(0, 0, rows=17),
        lambda p: p.config_ex("os", b_transpose=True),
    ]
    assert run(refused) == run([])


def random_command(pick, dim):
    def operand():
        address = pick.choice([0, 0, acc(0), acc(0, add=True), acc(0, full=True)])
        address = pick.choice([address + pick.randrange(4 * dim)] * 4 + [GARBAGE])
        return address | pick.randint(1, dim) << 32 | pick.randint(1, dim) << 48

    funct = pick.choice([0, 1, 2, 3, 3, 4, 5, 6, 6, 7, 14, 128])
    words = [operand() if 4 <= funct <= 6 else DRAM + pick.randrange(4096), operand()]
    if funct == 0:
        selector = pick.randrange(3)
        words = [selector | pick.choice([0, 4]) | dim << 16, pick.choice([0, 1, 64, 2**48])]
        words[0] |= pick.getrandbits(64) & 0x0707_0707_0700_0FF0 if pick.random() < 0.2 else 0
    while pick.random() < 0.3:
        words[pick.randrange(2)] ^= pick.choice([1 << pick.randrange(64), pick.getrandbits(64)])
    return [funct, *map(signed, words), pick.randrange(3), 0]


@pytest.mark.parametrize("seed", range(15))
def test_random_commands_run_or_are_refused(seed):
    pick, dim = random.Random(seed), 4 << seed % 5
    machine, taken = Machine(Config(dim=dim), hazards=pick.choice(["warn", "stale"])), 0
    for _ in range(1000):
        command, text = random_command(pick, dim), None
        try:
            simulator_of(machine).submit(np.array([command]))
            taken += 1
        except CommandError as error:
            text = error.disassembly
        assert text in (None, disassemble(*command[:3]))
    assert machine.report().commands == taken > 300
