"""Machine, Buffer and Program, as a user meets them."""

import weakref

import numpy as np
import pytest

from gemmini_sim import Config, GemminiError, HazardError, Machine, Program
from gemmini_sim._host import simulator_of

ONES = np.ones((16, 16), np.int8)


def unfenced_copy(machine):
    source, target = machine.array(ONES, "A"), machine.alloc((16, 32), np.int8, "C")
    program = Program()
    program.config_ld(source)
    program.config_st(target)
    program.mvin(source, 0)
    program.mvout(target, 0)
    machine.run(program)
    return source, target


def test_raise_stops_the_host_access_and_names_both_lines():
    machine = Machine()
    source, target = unfenced_copy(machine)
    with pytest.raises(
        HazardError, match=r"(?s)mvout.*test_machine.py.*C\[0, 3\].*test_machine.py"
    ):
        target[0, 3]
    with pytest.raises(HazardError) as caught:
        source[2] = 5
    assert caught.value.hazard.kind == "host-write"
    machine.fence()
    assert (source.numpy() == 1).all()
    assert (target[:, :16] == 1).all()


@pytest.mark.parametrize(
    ("mode", "seen", "kinds"),
    [("warn", 1, ["host-read"]), ("stale", 0, ["host-read"]), ("off", 1, [])],
)
def test_the_other_modes(mode, seen, kinds):
    machine = Machine(hazards=mode)
    _, target = unfenced_copy(machine)
    assert (np.asarray(target)[:, :16] == seen).all()
    target[:, 16:] = 7
    machine.fence()
    np.testing.assert_array_equal(target, np.hstack([ONES, 7 * ONES]))
    assert [hazard.kind for hazard in machine.report().hazards] == kinds


@pytest.mark.parametrize(("mode", "seen"), [("raise", 1), ("warn", 1), ("stale", 0)])
def test_a_racing_command_completes_and_under_raise_is_the_last(mode, seen):
    machine, program = Machine(hazards=mode), Program()
    _, target = unfenced_copy(machine)
    program.config_ld(target)
    program.mvin(target, 16)
    program.flush()
    if mode == "raise":
        with pytest.raises(HazardError):
            machine.run(program)
    else:
        machine.run(program)
    assert machine.report().commands == (6 if mode == "raise" else 7)
    assert (machine.scratchpad[16:32] == seen).all()


def test_a_host_access_is_exactly_its_bytes():
    _, target = unfenced_copy(Machine())
    for index in (np.s_[:, 16:], np.s_[::-1, 31:15:-2], np.s_[[0, 5], [16, 31]], np.s_[:0]):
        assert not target[index].any()
    with pytest.raises(HazardError):
        target[[0, 5], [16, 15]]


INDICES = [
    *(np.s_[...], np.s_[1], np.s_[-1, 2, 3], np.s_[..., 1], np.s_[:, 1:3], np.s_[::2, ::3, ::2]),
    *(np.s_[None, 1, ..., None], np.s_[::-1, 2], np.s_[2:2], np.s_[1:2, :, 4:], np.s_[True]),
    *(np.s_[[2, 0, 2]], np.s_[[0, 1], :, [5, 0]], np.arange(72).reshape(3, 4, 6) % 5 == 0),
]


@pytest.mark.parametrize("index", INDICES)
@pytest.mark.parametrize("dtype", ["i1", ">i4", "f8"])
def test_indexing_is_numpys(index, dtype):
    array = np.asfortranarray(np.arange(72).reshape(3, 4, 6).astype(dtype))
    buffer = Machine().array(array)
    assert np.shape(buffer[index]) == np.shape(array[index])
    np.testing.assert_array_equal(buffer[index], array[index])
    buffer[index] = array[index] = -array[index]
    np.testing.assert_array_equal(buffer.numpy(), array)


def test_buffers_are_aligned_zeroed_and_apart():
    machine = Machine()
    machine.buffer(0x8100_0000, 256, np.int8)[:] = 9
    first, second = machine.alloc((3, 7), np.int32), machine.alloc(1, np.int8)
    assert (first.address, first.nbytes, second.address) == (0x8100_0000, 84, 0x8100_0080)
    assert (first.address_of(1), first.address_of(-1, 2)) == (0x8100_001C, 0x8100_0040)
    assert not first.numpy().any()


def test_local_memories_are_read_only():
    machine = Machine(Config(dim=8))
    assert (machine.scratchpad.shape, machine.accumulator.shape) == ((16384, 8), (1024, 8))
    with pytest.raises(ValueError, match="read-only"):
        machine.accumulator[0, 0] = 1


def test_without_values_the_cycles_and_findings_are_the_same():
    reports = []
    for values in (True, False):
        machine = Machine(values=values, hazards="warn")
        unfenced_copy(machine)[0][0] = 1
        machine.fence()
        reports.append(machine.report())
    assert reports[0].cycles == reports[1].cycles > 0
    assert reports[0].hazards == reports[1].hazards != []
    huge = machine.alloc((1 << 20, 1 << 20), np.int32)
    with pytest.raises(GemminiError, match="values=False"):
        huge[0, 0]


def test_the_clock_adds_each_gap_to_the_last_acceptance():
    accepted = np.zeros(3, np.int64)
    simulator_of(Machine()).submit(np.array([[7, 0, 0, gap, 0] for gap in (9, 100, 30)]), accepted)
    assert accepted.tolist() == [0, 100, 130]


def test_a_stream_longer_than_a_slice_runs_whole():
    machine = Machine()
    simulator_of(machine).submit(np.tile(np.array([7, 0, 0, 1, 0]), (100_000, 1)))
    assert machine.report().commands == 100_000


def test_dram_goes_with_the_last_reference_to_its_machine():
    machine = Machine()
    unfenced_copy(machine)
    state, values = simulator_of(machine).data.state, weakref.ref(simulator_of(machine).data)
    assert state.dram.pages == 1
    del machine
    assert (values(), state.dram.pages) == (None, 0)


def test_a_program_prints_as_disassembly():
    program = Program()
    program.config_ex("os", shift=3, a_transpose=True)
    program.config_ld(64, scale=0.1, shrunk=True, slot=2)
    program.config_st(16, activation="relu", pool_size=2)
    program.mvin3(0x1000, Program.acc(4, add=True), 64, 2)
    program.mvin(0, 5)
    program.preload(Program.GARBAGE, Program.acc(0))
    program.compute_accumulated(0, 16, a_rows=3)
    program.mvout(0x2000, Program.acc(0, full=True))
    program.command(8, -1, 2)
    program.fence()
    assert str(program).splitlines() == [
        "config_ex os shift=3 a_transpose",
        "config_ld slot=2 stride=64 block_stride=16 scale=0.1 shrunk",
        "config_st stride=16 activation=relu pool_size=2",
        "mvin3 0x1000 -> acc[4] 2x64 add",
        "mvin zeros -> spad[5] 16x16",
        "preload GARBAGE -> acc[0] 16x16",
        "compute_accumulated spad[0] 3x16, spad[16] 16x16",
        "mvout 0x2000 <- acc[0] 16x16 full",
        "loop_ws ex_accumulate full_c low_d activation=7 b_spad_id=3 a_spad_id=3 b_transpose",
        "fence",
    ]


@pytest.mark.parametrize(
    ("words", "mistake"),
    [
        ("hazards is 'loud'", lambda m, p: Machine(hazards="loud")),
        ("must be a Config", lambda m, p: Machine("default")),
        ("needs values=True", lambda m, p: Machine(values=False, record=True)),
        ("record=True", lambda m, p: m.save_recording("unwritten.npz")),
        ("takes a Program", lambda m, p: m.run([])),
        ("none negative", lambda m, p: m.alloc((2, -1), np.int8)),
        ("no buffer has", lambda m, p: m.alloc(2.5, np.int8)),
        ("no buffer has", lambda m, p: m.alloc(2, "int9")),
        ("at most 2", lambda m, p: m.alloc((1 << 40, 1 << 40), np.int8)),
        ("do not fit", lambda m, p: m.alloc(1 << 47, np.int8)),
        ("not object", lambda m, p: m.array([None])),
        ("not an array", lambda m, p: m.array([[1], [1, 2]])),
        ("outside 64-bit", lambda m, p: m.buffer(2**64 - 1, 2, np.int8)),
        ("bad index", lambda m, p: m.alloc(2, np.int8)[2]),
        ("no element", lambda m, p: m.alloc(2, np.int8).address_of(2)),
        ("too many", lambda m, p: m.alloc(2, np.int8).address_of(0, 0)),
        ("cannot store", lambda m, p: m.alloc(2, np.int8).__setitem__(0, 300)),
        ("rows is 65536", lambda m, p: p.mvin(64, 0, rows=1 << 16)),
        ("local address is -1", lambda m, p: p.mvin(64, -1)),
        ("must be an integer", lambda m, p: p.mvout(1.5, 0)),
        ("stride is 4294967296", lambda m, p: p.config_st(1 << 32)),
        ("pool_size is 4", lambda m, p: p.config_st(1, pool_size=4)),
        ("no 'pool'", lambda m, p: p.config_st(1, pool=2)),
        ("float32", lambda m, p: p.config_ld(1, scale=1e39)),
        ("float32", lambda m, p: p.config_st(1, scale=float("nan"))),
        ("slot is 3", lambda m, p: p.config_ld(1, slot=3)),
        ("dataflow", lambda m, p: p.config_ex("is")),
        ("activation", lambda m, p: p.config_ex(activation="gelu")),
        ("funct is 129", lambda m, p: p.command(129)),
    ],
)
def test_a_mistake_is_named(words, mistake):
    program = Program()
    with pytest.raises(GemminiError, match=words):
        mistake(Machine(), program)
    assert len(program) == 0
