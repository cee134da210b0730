"""A Buffer among numpy's operators and functions, and what belongs to one machine."""

import copy
import operator
import pickle

import numpy as np
import pytest

from gemmini_sim import Config, GemminiError, HazardError, Machine, Program

ARRAY = np.arange(1, 13, dtype=np.int8).reshape(3, 4)


def unfenced():
    """A machine, and a buffer to which an mvout is still writing ARRAY."""
    machine, program = Machine(), Program()
    source, target = machine.array(ARRAY), machine.alloc(ARRAY.shape, np.int8, "C")
    program.config_ld(source)
    program.config_st(target)
    program.mvin(source, 0)
    program.mvout(target, 0)
    machine.run(program)
    return machine, target


READS = {
    "==": lambda x: x == 1,
    "!=": lambda x: x != ARRAY,
    "== itself": lambda x: x == x,
    "reflected ==": lambda x: operator.eq(ARRAY, x),
    "<": lambda x: x < 5,
    "reflected -": lambda x: 1 - x,
    "@": lambda x: x @ ARRAY.T,
    "unary": lambda x: abs(-x),
    "divmod": lambda x: divmod(x, 5),
    "in": lambda x: 7 in x,
    "iteration": list,
    "reversed": lambda x: list(reversed(x)),
    "array_equal": lambda x: np.array_equal(x, ARRAY),
    "array_equiv": lambda x: np.array_equiv(ARRAY, a2=x),
    "sum": lambda x: np.sum(x, axis=0),
    "reduce": np.maximum.reduce,
    "concatenate": lambda x: np.concatenate([x, ARRAY]),
}


@pytest.mark.parametrize("name", READS)
def test_a_read_is_checked_and_is_numpys(name):
    machine, buffer = unfenced()
    with pytest.raises(HazardError, match=r"test_buffer_protocols\.py"):
        READS[name](buffer)
    machine.fence()
    np.testing.assert_array_equal(READS[name](buffer), READS[name](ARRAY), strict=True)


def test_its_layout_is_no_read():
    _, buffer = unfenced()
    assert (len(buffer), np.shape(buffer), np.ndim(buffer), np.size(buffer)) == (3, (3, 4), 2, 12)
    assert {buffer: 1}[buffer] == 1


def test_truth_and_numbers():
    machine = Machine()
    assert not machine.array([0])
    assert (int(machine.array(3)), float(machine.array(0.5))) == (3, 0.5)
    with pytest.raises(ValueError, match="ambiguous"):
        bool(machine.array(ARRAY))


def add_to_a_row(x):
    x[1] += 2


STORES = {
    "+=": lambda x: operator.iadd(x, 1),
    "a row +=": add_to_a_row,
    "out": lambda x: np.add(ARRAY, 3, out=x),
    "where": lambda x: np.negative(ARRAY, out=x, where=ARRAY > 6),
    "at": lambda x: np.add.at(x, ([0, 0], [1, 1]), 5),
}


@pytest.mark.parametrize("name", STORES)
def test_a_store_is_checked_and_arrives(name):
    (machine, buffer), expected = unfenced(), ARRAY.copy()
    with pytest.raises(HazardError):
        STORES[name](buffer)
    machine.fence()
    assert (STORES[name](buffer) is buffer) == (STORES[name](expected) is expected)
    np.testing.assert_array_equal(buffer.numpy(), expected)


@pytest.mark.parametrize(
    "store",
    [
        lambda x: operator.setitem(x[0], 0, 7),
        lambda x: operator.setitem(x[:].T[1:], 0, 7),
        lambda x: operator.setitem(x[[0, 1]], 0, 7),
        lambda x: operator.setitem(next(iter(x)), 0, 7),
        lambda x: add_to_a_row(x[0]),
        lambda x: x[0].fill(7),
        lambda x: np.add(1, 1, out=x[0]),
        lambda x: np.copyto(x, 7),
        lambda x: np.put(x, 0, 7),
        lambda x: np.fill_diagonal(x, 7),
    ],
)
def test_a_store_that_would_be_lost_is_an_error(store):
    with pytest.raises(ValueError, match="read-only"):
        store(Machine().array(ARRAY))


def test_what_is_made_of_a_load_is_an_ordinary_array():
    row = Machine().array(ARRAY)[0]
    assert repr(row) == repr(ARRAY[0])
    assert (type(row + 1), type(row.sum())) == (np.ndarray, type(ARRAY.sum()))
    for own in row.copy(), row.astype(int), pickle.loads(pickle.dumps(row)):
        own[0] = 9
        assert own.tolist() == [9, 2, 3, 4]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_a_machine_and_its_buffers_refuse_to_be_copied(duplicate):
    machine = Machine()
    for each in machine, machine.array(ARRAY):
        with pytest.raises(GemminiError, match="cannot be copied or pickled"):
            duplicate(each)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_of_a_program_is_its_own(duplicate):
    machine, program = Machine(), Program()
    program.config_ld(4)
    program.mvin(machine.array(ARRAY), 0)
    other = duplicate(program)
    other.fence()
    assert (len(program), machine.run(other).commands) == (2, 3)


@pytest.mark.parametrize("dim", [8, 32])
@pytest.mark.parametrize(
    "command",
    [
        lambda p, big: p.mvin(big, 0),
        lambda p, big: p.mvout(big.address, 0, cols=4),
        lambda p, big: p.preload(0, Program.acc(0), 4, 4),
        lambda p, big: p.compute_preloaded(0),
    ],
)
def test_sizes_of_another_dim_are_refused(dim, command):
    machine, program = Machine(Config(dim=dim)), Program()
    command(program, machine.alloc((32, 32), np.int8))
    with pytest.raises(GemminiError, match=rf"DIM 16.*DIM is {dim}.*Program\(machine.config\)"):
        machine.run(program)
    assert machine.report().commands == 0


def test_sizes_that_do_not_depend_on_dim_run_on_any():
    machine, program = Machine(Config(dim=32)), Program()
    wide = np.arange(32 * 64).reshape(32, 64).astype(np.int8)
    program.config_ld(64)
    program.mvin(machine.array(wide), 0, 64, 32)
    program.config_ld(4)
    program.mvin(machine.array(ARRAY), 64)
    machine.run(program)
    np.testing.assert_array_equal(machine.scratchpad[:64], np.vstack(np.hsplit(wide, 2)))
    np.testing.assert_array_equal(machine.scratchpad[64:67, :4], ARRAY)


@pytest.mark.parametrize(
    "command",
    [
        lambda p, buffer: p.mvin2(buffer, 0),
        lambda p, buffer: p.mvout(buffer, 0),
        lambda p, buffer: p.loop_ws(a=buffer),
        lambda p, buffer: p.loop_conv_ws(weights=buffer),
    ],
)
def test_a_buffer_of_another_machine_is_refused(command):
    program = Program()
    command(program, Machine().array(ARRAY, "theirs"))
    with pytest.raises(GemminiError, match="theirs, which is a Buffer of another machine"):
        Machine().run(program)
