"""preload and compute, in both dataflows, apart from the arithmetic."""

from collections.abc import Callable
from typing import NamedTuple

from gemmini_sim._isa.decode import Op, Operand, Space
from gemmini_sim._isa.encoding import Funct
from gemmini_sim._isa.extent import compute_cycles, height_of, load_extent, result_row, rows_meet
from gemmini_sim._native import compiled, inlined, outlined
from gemmini_sim._values.lanes import copy_bytes, fill_bytes
from gemmini_sim._values.state import (
    Array,
    Destination,
    Rows,
    State,
    Weights,
    local_rows,
    row_at,
    rows_of,
)
from gemmini_sim._values.tile import SUM_PITCH


class Arithmetic(NamedTuple):
    """The routines for one element type. An entry point compiles only the set that it is given."""

    pack: Callable[[State, Op, Operand, Weights], None]
    """Read B from the scratchpad, in the layout of the inner loop."""
    widen_bias: Callable[[State, Op, Operand, int], None]
    """Read D from the scratchpad, widened to the type of the sums."""
    weight_stationary: Callable[[State, Op], None]
    """Write A * weights + D to C."""
    add_products: Callable[[State, Op, bool], None]
    """Set the OS sums to A * B, or add A * B to them."""
    write_sums: Callable[[State, Op], None]


@outlined
def _transpose(state: State, operand: Operand, stored: Rows, size: int) -> Rows:
    matrix = rows_of(state.array.transposed, 0, 1)
    for column in range(operand.columns if height_of(operand) else 0):
        source = row_at(stored, column)
        for row in range(operand.rows):
            copy_bytes(row_at(matrix, row) + column * size, source + row * size, size)
    return matrix


@compiled
def matrix_of(state: State, operand: Operand, step: int, transposed: bool, size: int) -> Rows:
    """An operand's rows. A transposed one is a copy, which the next transposition overwrites."""
    stored = rows_of(state.scratchpad, operand.row, step)
    return _transpose(state, operand, stored, size) if transposed else stored


@outlined
def _write_zeros(state: State, op: Op, c: Destination) -> None:
    if not c.accumulates:
        target = local_rows(state, c.space, c.row, c.step)
        length = c.columns * (op.config.element_bytes if c.space == Space.SCRATCHPAD else 4)
        for row in range(c.rows):
            fill_bytes(row_at(target, row), 0, length)


@inlined
def _set_destination(c: Destination, op: Op) -> None:
    """Take C from the latest preload."""
    c.space, c.rows, c.columns = op.c.space, height_of(op.c), op.c.columns
    c.accumulates = op.c.accumulates and op.c.space == Space.ACCUMULATOR
    c.row, c.step = result_row(op), op.execute.c_stride
    if c.step == 0 and not op.execute.weight_stationary:
        # OS writes the first row last.
        c.rows = min(c.rows, 1)


@inlined
def preload(state: State, op: Op, arithmetic: Arithmetic) -> None:
    array = state.array
    if array.preloaded:
        _write_zeros(state, op, array.c)
    if array.unwritten.rows != 0 and op.stationary.space != Space.GARBAGE:
        _write_zeros(state, op, array.unwritten)
    array.unwritten.rows = 0
    array.preloaded = True
    _set_destination(array.c, op)
    if op.execute.weight_stationary:
        arithmetic.pack(state, op, op.stationary, array.next_weights)
    else:
        arithmetic.widen_bias(state, op, op.stationary, array.next_sums)


@compiled
def _shorten(array: Array, rows: int) -> None:
    """Cut C to `rows` rows, and remember the rest."""
    c, rest = array.c, array.unwritten
    rest.space, rest.columns, rest.accumulates = c.space, c.columns, c.accumulates
    rest.row, rest.step, rest.rows = c.row + rows * c.step, c.step, c.rows - rows
    c.rows = rows


@inlined
def _compute_weight_stationary(state: State, op: Op, arithmetic: Arithmetic) -> None:
    array, weights = state.array, state.array.weights
    if op.funct == Funct.COMPUTE_PRELOADED:
        weights.pointer, array.next_weights.pointer = array.next_weights.pointer, weights.pointer
        weights.depth = array.next_weights.depth if array.preloaded else 0
        weights.width = array.next_weights.width
    if not array.preloaded or array.c.rows == 0:
        return
    if compute_cycles(op) < array.c.rows:
        _shorten(array, compute_cycles(op))
    arithmetic.weight_stationary(state, op)


@outlined
def _compute_output_stationary(state: State, op: Op, arithmetic: Arithmetic) -> None:
    array = state.array
    if op.funct == Funct.COMPUTE_PRELOADED:
        array.sums, array.next_sums = array.next_sums, array.sums
    adds = array.preloaded or op.funct == Funct.COMPUTE_ACCUMULATED
    arithmetic.add_products(state, op, adds)
    array.sums_written = array.preloaded and array.c.rows != 0
    if array.sums_written:
        arithmetic.write_sums(state, op)


@inlined
def compute(state: State, op: Op, arithmetic: Arithmetic) -> None:
    state.array.unwritten.rows = 0
    if op.execute.weight_stationary:
        _compute_weight_stationary(state, op, arithmetic)
    else:
        _compute_output_stationary(state, op, arithmetic)
    state.array.preloaded = False


@compiled
def drain(array: Array, op: Op) -> None:
    """A fence or `config_ex` drains the array. OS sums that were written out become zero."""
    array.unwritten.rows = 0
    if array.sums_written:
        array.sums_written = False
        fill_bytes(array.sums, 0, op.config.dim * SUM_PITCH)


@compiled
def before_load(array: Array, op: Op) -> None:
    """A load to the `unwritten` rows comes after their compute, so no preload may zero them."""
    rest = array.unwritten
    if rest.rows != 0 and rest.space == op.local.space:
        extent = (rest.rows - 1) * rest.step + 1
        if rows_meet(op, rest.row, extent, load_extent(op)):
            rest.rows = 0
