"""Commands that the hardware finishes, but that a program probably does not mean."""

import random

import pytest

from gemmini_sim import Config, Machine, Program
from gemmini_sim._host import simulator_of
from gemmini_sim._isa.encoding import ONE
from gemmini_sim._isa.lint import Suspicion
from gemmini_sim._isa.lint_messages import KINDS
from gemmini_sim._recording import read_recording
from tests.conftest import available_recordings

GARBAGE, acc, DRAM = Program.GARBAGE, Program.acc, 1 << 32


def configured(config=None):
    program = Program(config)
    program.config_ex()
    program.config_ld(64)
    program.config_st(64)
    return program


def filled():
    """A program that has written scratchpad rows 0 to 63 and accumulator rows 0 to 15."""
    program = configured()
    program.mvin(0, 0, cols=64)
    program.mvin(0, acc(0))
    program.fence()
    return program


def findings(program, config=None, hazards="raise"):
    return Machine(config, values=False, timing=False, hazards=hazards).run(program).hazards


def pair(p, b=0, c=None, a=16):
    p.preload(b, acc(0) if c is None else c)
    p.compute_preloaded(a)


def os_pair(p):
    p.preload(GARBAGE, acc(0))
    p.compute_preloaded(0, 16)


UNCONFIGURED = [
    ("unconfigured-load", "slot 1", lambda p: (p.config_ld(16), p.mvin2(DRAM, 0))),
    ("unconfigured-store", "config_st", lambda p: p.mvout(DRAM, GARBAGE, rows=1)),
    (
        "unconfigured-execute",
        "config_ex",
        lambda p: (p.config_ex(strides_only=True), p.preload(GARBAGE, acc(0))),
    ),
]
SUSPICIOUS = [
    ("zero-store-scale", "zeros", lambda p: (p.config_st(16, scale=-0.0), p.mvout(DRAM, acc(0)))),
    ("ignored-store-scale", "0.5,", lambda p: p.config_st(16, scale=0.5)),
    ("zero-load-scale", "slot 0", lambda p: (p.config_ld(16, scale=0), p.mvin(DRAM, 0))),
    ("ignored-load-scale", "0.1,", lambda p: (p.config_ld(64, scale=0.1), p.mvin(DRAM, acc(0)))),
    ("ignored-norm-command", "has_normalizations", lambda p: p.mvout(DRAM, acc(0) | 5 << 26)),
    ("unwritten-rows", "scratchpad row 64 ", lambda p: p.mvout(DRAM, 20, cols=48)),
    ("unwritten-rows", "scratchpad row 64 ", lambda p: p.preload(56, acc(0))),
    ("unwritten-rows", "scratchpad row 66 ", lambda p: (p.config_ex(a_stride=5), pair(p))),
    ("unwritten-rows", "accumulator row 16 ", lambda p: p.preload(0, acc(8, add=True))),
    ("unwritten-rows", "accumulator row 32 ", lambda p: p.mvin(DRAM, acc(32, add=True))),
    (
        "unwritten-rows",
        "scratchpad row 64 ",
        lambda p: (p.config_ex(b_transpose=True), p.preload(60, acc(0), bd_cols=5, bd_rows=1)),
    ),
    ("row-wrap", "larger scratchpad?", lambda p: p.mvin(DRAM, 16384)),
    ("row-wrap", "row 1035 is past the last, 1023", lambda p: p.preload(0, acc(1020))),
    ("field-overflow", "shift, 33", lambda p: p.command(0, ONE << 32, 33)),
    ("field-overflow", "block stride", lambda p: p.config_ld(16, block_stride=16400)),
    (
        "overlapping-store",
        "64 bytes with a stride of 16",
        lambda p: (p.config_st(16), p.mvout(DRAM, acc(0, full=True))),
    ),
    ("garbage-store", "first row only", lambda p: p.mvout(DRAM, GARBAGE, rows=2)),
    ("garbage-a", "undefined", lambda p: pair(p, a=GARBAGE)),
    ("unpaired-preload", "no compute", lambda p: (p.preload(0, acc(0)), p.preload(0, acc(16)))),
    ("unpaired-compute", "discarded", lambda p: (pair(p), p.compute_accumulated(0))),
    ("garbage-weights", "become zeros", lambda p: pair(p, b=GARBAGE)),
    (
        "short-block-stride",
        "does not use it",
        lambda p: (p.config_ld(16, block_stride=0), p.mvin(DRAM, 0)),
    ),
    ("zero-c-stride", "16 rows", lambda p: (p.config_ex(c_stride=0), p.preload(0, acc(0)))),
    (
        "os-c-stride",
        "C + 15 - (15 - i) * 2",
        lambda p: (p.config_ex("os", c_stride=2), p.preload(0, acc(32))),
    ),
    (
        "os-sum-continued",
        "restarts",
        lambda p: (p.config_ex("os"), os_pair(p), p.compute_accumulated(0, 16)),
    ),
    (
        "ignored-loop-bits",
        "runs every stage",
        lambda p: (p.mvin(0, 8176), p.loop_ws(i=1, j=1, k=1, skip_a=1)),
    ),
    ("dropped-store", "writes nothing", lambda p: p.mvout_spad(64, acc(0))),
    (
        "broken-softmax",
        "no softmax",
        lambda p: (p.config_st(16, activation="softmax"), p.mvout(DRAM, acc(0))),
    ),
    ("short-a", "6 or 16", lambda p: (p.preload(0, acc(0)), p.compute_preloaded(0, a_rows=6))),
]
CASES = [(Program, *case) for case in UNCONFIGURED] + [(filled, *case) for case in SUSPICIOUS]
SETTINGS = {
    "ignored-store-scale": {"has_store_scale": False},
    "dropped-store": {"hardware_version": "master"},
    "broken-softmax": {"hardware_version": "master", "has_normalizations": True},
}


@pytest.mark.parametrize(("start", "kind", "words", "write"), CASES)
def test_a_warning_names_the_command_and_the_fix(start, kind, words, write):
    write(program := start())
    (warning,) = findings(program, Config(**SETTINGS.get(kind, {})))
    assert (warning.kind, warning.severity) == (kind, "warning")
    assert words in warning.message
    _, place, fix = warning.message.splitlines()
    assert f"command {len(program) - 1} ({str(program).splitlines()[-1]})" in place
    assert "at test_warnings.py:" in place
    assert fix.startswith("  fix ")
    assert not findings(program, Config(**SETTINGS.get(kind, {})), hazards="off")


def test_every_suspicion_has_a_case():
    assert {case[1].upper().replace("-", "_") for case in CASES} == set(Suspicion.__members__)


@pytest.mark.parametrize(
    "write",
    [
        lambda p: (p.config_st(64, scale=0), p.mvout(DRAM, 0)),
        lambda p: (p.config_st(64, scale=0), p.mvout(DRAM, acc(0, full=True))),
        lambda p: (p.config_ld(16, scale=4, shrunk=True), p.mvin(DRAM, acc(0))),
        lambda p: (p.config_ld(16, scale=4), p.mvin(0, acc(0))),
        lambda p: (p.config_st(0), p.mvout(DRAM, 0, rows=1)),
        lambda p: (p.preload(60, acc(0), bd_rows=4), p.compute_preloaded(0)),
        lambda p: (pair(p, c=acc(32)), pair(p, c=acc(32, add=True)), p.mvout(DRAM, acc(32))),
        lambda p: p.mvin(DRAM, 16384 - 16),
        lambda p: (p.config_ex("os"), os_pair(p), os_pair(p)),
    ],
)
def test_a_near_miss_is_quiet(write):
    write(program := filled())
    assert not findings(program)


def test_the_vendor_library_and_compiled_streams_are_quiet():
    families = ("lib", "vendor", "fine", "exo")
    rows = [row for row in available_recordings() if row["name"].startswith(families)]
    assert rows
    for row in rows:
        machine = Machine(values=False, timing=False, hazards="warn")
        simulator_of(machine).submit(read_recording(row["path"]).commands)
        kinds = {each.kind for each in machine.report().hazards}
        assert kinds.isdisjoint(KINDS), row["name"]


def test_repeats_are_counted_and_warnings_come_in_program_order():
    program = filled()
    program.mvin(DRAM, 16384)
    for _ in range(1000):
        program.mvout(2 * DRAM, 100)
    assert [(each.kind, each.count) for each in findings(program)] == [
        ("row-wrap", 1),
        ("unwritten-rows", 1000),
    ]


@pytest.mark.parametrize(("dim", "bank_rows"), [(4, 4), (16, 64), (64, 256)])
def test_unwritten_rows_agree_with_a_set(dim, bank_rows):
    config = Config(dim=dim, scratchpad_bank_rows=bank_rows, accumulator_bank_rows=bank_rows)
    for seed in range(20):
        pick, program, written, reads = random.Random(seed), configured(config), set(), 0
        for _ in range(40):
            base, size = pick.choice([(0, 4 * bank_rows), (acc(0), 2 * bank_rows)])
            first, count = pick.randrange(size), pick.randint(1, dim)
            rows = {base + (first + row) % size for row in range(count)}
            if pick.random() < 0.5:
                program.mvin(0, base + first, rows=count)
                written |= rows
            else:
                program.mvout(DRAM, base + first, rows=count)
                reads += not rows <= written
        counts = {each.kind: each.count for each in findings(program, config, "warn")}
        assert counts.get("unwritten-rows", 0) == reads
