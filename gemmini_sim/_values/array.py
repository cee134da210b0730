"""preload and compute, in both dataflows."""

from gemmini_sim._isa.decode import Op, Operand, Space
from gemmini_sim._isa.encoding import Activation, Funct
from gemmini_sim._isa.extent import load_extent, rows_meet
from gemmini_sim._native import kernel
from gemmini_sim._values.lanes import (
    LANES,
    Lanes,
    copy_bytes,
    fill_bytes,
    first_of,
    load_int8,
    load_int32,
    maximum,
    minimum,
    put_int8,
    put_int32,
    shifted,
    splat,
    store_int16,
    store_int32,
    store_pairs,
    wrapped,
)
from gemmini_sim._values.state import (
    Array,
    Destination,
    Rows,
    State,
    Weights,
    is_unbroken,
    local_rows,
    row_at,
    rows_of,
)
from gemmini_sim._values.tile import (
    GROUP_ROWS,
    INPUT_PITCH,
    PAIR_BYTES,
    PANEL_BYTES,
    SUM_PITCH,
    multiply_group,
)

_SUM_BITS = 20
"""The width of a processing element's own sum."""
_FEWEST_ROWS = 4
"""The array runs at least this many rows of a WS compute, however short A is."""


@kernel
def _height(operand: Operand) -> int:
    return 0 if operand.space == Space.GARBAGE else operand.rows


@kernel
def _transpose(state: State, operand: Operand, stored: Rows) -> Rows:
    matrix = rows_of(state.array.transposed, 0, 1)
    for column in range(operand.columns if _height(operand) else 0):
        source = row_at(stored, column)
        for row in range(operand.rows):
            copy_bytes(row_at(matrix, row) + column, source + row, 1)
    return matrix


@kernel
def _matrix(state: State, operand: Operand, step: int, transposed: bool) -> Rows:
    """The rows of an operand. A transposed one lasts until the next is asked for."""
    stored = rows_of(state.scratchpad, operand.row, step)
    return _transpose(state, operand, stored) if transposed else stored


@kernel
def _padded(matrix: Rows, row: int, column: int, rows: int, columns: int) -> Lanes:
    """Sixteen elements of a matrix that is zero outside `rows` x `columns`."""
    if row >= rows:
        return splat(0)
    return first_of(columns - column, load_int8(row_at(matrix, row) + column), splat(0))


@kernel
def _is_whole_tile(op: Op, operand: Operand, matrix: Rows) -> bool:
    """Whether a matrix is 16x16, in consecutive rows, on DIM 16: the case with constant loops."""
    is_full = _height(operand) == LANES and operand.columns == LANES and op.build.dim == LANES
    return is_full and is_unbroken(matrix, LANES)


@kernel
def _pack(state: State, op: Op, b: Operand, weights: Weights) -> None:
    rows, columns = _height(b), b.columns
    matrix = _matrix(state, b, 1, op.execute.transpose_b)
    weights.depth = rows
    if _is_whole_tile(op, b, matrix):
        panel, source = weights.pointer, row_at(matrix, 0)
        for pair in range(LANES // 2):
            at = source + 2 * LANES * pair
            store_pairs(panel + pair * PAIR_BYTES, load_int8(at), load_int8(at + LANES))
        return
    for column in range(0, op.build.dim, LANES):
        panel = weights.pointer + column // LANES * PANEL_BYTES
        for pair in range((rows + 1) >> 1):
            even = _padded(matrix, 2 * pair, column, rows, columns)
            odd = _padded(matrix, 2 * pair + 1, column, rows, columns)
            store_pairs(panel + pair * PAIR_BYTES, even, odd)


@kernel
def _widen_bias(state: State, op: Op, d: Operand, sums: int) -> None:
    matrix, rows, columns = rows_of(state.scratchpad, d.row, 1), _height(d), d.columns
    for column in range(0, op.build.dim, LANES):
        for row in range(op.build.dim):
            lanes = _padded(matrix, row, column, rows, columns)
            store_int32(sums + row * SUM_PITCH + 4 * column, lanes)


@kernel
def _multiply_whole_tile(
    inputs: int, a: int, panel: int, sums: int, pitch: int, adds: bool
) -> None:
    for row in range(LANES):
        store_int16(inputs + row * INPUT_PITCH, load_int8(a + row * LANES))
    for row in range(0, LANES, GROUP_ROWS):
        group = inputs + row * INPUT_PITCH
        multiply_group(sums + row * pitch, pitch, group, panel, LANES // 2, adds)


@kernel
def _multiply(
    state: State, op: Op, b: Weights, sums: int, pitch: int, height: int, adds: bool
) -> None:
    """The first `height` rows of A times `b`, into or onto whole groups of rows of `sums`."""
    rows, columns, inputs = _height(op.a), op.a.columns, state.array.inputs
    matrix = _matrix(state, op.a, op.execute.a_stride, op.execute.transpose_a)
    depth, height = min(columns, b.depth), (height + GROUP_ROWS - 1) & -GROUP_ROWS
    if depth == LANES and height == LANES and _is_whole_tile(op, op.a, matrix):
        _multiply_whole_tile(inputs, row_at(matrix, 0), b.pointer, sums, pitch, adds)
        return
    for column in range(0, depth, LANES):
        for row in range(height):
            lanes = _padded(matrix, row, column, rows, columns)
            store_int16(inputs + row * INPUT_PITCH + 2 * column, lanes)
    for column in range(0, op.build.dim, LANES):
        panel, pairs = b.pointer + column // LANES * PANEL_BYTES, (depth + 1) >> 1
        for row in range(0, height, GROUP_ROWS):
            group = sums + row * pitch + 4 * column
            multiply_group(group, pitch, inputs + row * INPUT_PITCH, panel, pairs, adds)


@kernel
def _write(state: State, op: Op, c: Destination, sums: int) -> None:
    """Write a result, whose rows are `SUM_PITCH` apart."""
    target, rows, adds = local_rows(state, c.space, c.row, c.step), c.rows, c.accumulates
    floor = 0 if op.execute.activation == Activation.RELU else -128
    for column in range(0, c.columns, LANES):
        source, count = sums + 4 * column, c.columns - column
        if c.space == Space.ACCUMULATOR:
            for row in range(rows):
                lanes = load_int32(source + row * SUM_PITCH)
                put_int32(row_at(target, row) + 4 * column, lanes, count, adds)
        else:
            for row in range(rows):
                lanes = minimum(load_int32(source + row * SUM_PITCH), splat(127))
                put_int8(row_at(target, row) + column, maximum(lanes, splat(floor)), count)


@kernel
def _write_zeros(state: State, c: Destination) -> None:
    if not c.accumulates:
        target = local_rows(state, c.space, c.row, c.step)
        length = c.columns if c.space == Space.SCRATCHPAD else 4 * c.columns
        for row in range(c.rows):
            fill_bytes(row_at(target, row), 0, length)


@kernel
def _aim(c: Destination, op: Op) -> None:
    """Take C from the latest preload."""
    c.space, c.rows, c.columns = op.c.space, _height(op.c), op.c.columns
    c.accumulates = op.c.accumulates and op.c.space == Space.ACCUMULATOR
    c.row, c.step = op.c.row, op.execute.c_stride
    if not op.execute.weight_stationary:
        # OS results leave the array last row first, so the stride counts from that end.
        c.row += (op.build.dim - 1) * (1 - c.step)


@kernel
def preload(state: State, op: Op) -> None:
    array = state.array
    if array.preloaded:
        _write_zeros(state, array.c)
    if array.unwritten.rows != 0 and op.stationary.space != Space.GARBAGE:
        _write_zeros(state, array.unwritten)
    array.unwritten.rows = 0
    array.preloaded = True
    _aim(array.c, op)
    if op.execute.weight_stationary:
        _pack(state, op, op.stationary, array.next_weights)
    else:
        _widen_bias(state, op, op.stationary, array.next_sums)


@kernel
def _shorten(array: Array, rows: int) -> None:
    """Cut C to `rows` rows, and remember the rest."""
    c, rest = array.c, array.unwritten
    rest.space, rest.columns, rest.accumulates = c.space, c.columns, c.accumulates
    rest.row, rest.step, rest.rows = c.row + rows * c.step, c.step, c.rows - rows
    c.rows = rows


@kernel
def _compute_weight_stationary(state: State, op: Op) -> None:
    array, weights, d = state.array, state.array.weights, op.streamed
    if op.funct == Funct.COMPUTE_PRELOADED:
        weights.pointer, array.next_weights.pointer = array.next_weights.pointer, weights.pointer
        weights.depth = array.next_weights.depth if array.preloaded else 0
    if not array.preloaded or array.c.rows == 0:
        return
    rows = max(_height(op.a), _height(d), _FEWEST_ROWS)
    if rows < array.c.rows and not (op.execute.transpose_a or op.execute.transpose_b):
        _shorten(array, rows)
    c, has_bias = array.c, d.space != Space.GARBAGE
    target = rows_of(state.accumulator, c.row, c.step)
    is_full_width = c.space == Space.ACCUMULATOR and 4 * c.columns == target.pitch
    if is_full_width and not has_bias and c.rows % GROUP_ROWS == 0 and is_unbroken(target, c.rows):
        _multiply(state, op, weights, row_at(target, 0), target.pitch, c.rows, c.accumulates)
        return
    if has_bias:
        _widen_bias(state, op, d, array.products)
    _multiply(state, op, weights, array.products, SUM_PITCH, c.rows, has_bias)
    _write(state, op, c, array.products)


@kernel
def _compute_output_stationary(state: State, op: Op) -> None:
    array, shift = state.array, op.execute.shift
    if op.funct == Funct.COMPUTE_PRELOADED:
        array.sums, array.next_sums = array.next_sums, array.sums
    adds = array.preloaded or op.funct == Funct.COMPUTE_ACCUMULATED
    _pack(state, op, op.streamed, array.streamed)
    _multiply(state, op, array.streamed, array.sums, SUM_PITCH, op.build.dim, adds)
    array.sums_written = array.preloaded and array.c.rows != 0
    if array.sums_written:
        for column in range(0, array.c.columns, LANES):
            for row in range(array.c.rows):
                at = row * SUM_PITCH + 4 * column
                lanes = wrapped(load_int32(array.sums + at), _SUM_BITS)
                store_int32(array.products + at, shifted(lanes, shift) if shift else lanes)
        _write(state, op, array.c, array.products)


@kernel
def compute(state: State, op: Op) -> None:
    state.array.unwritten.rows = 0
    if op.execute.weight_stationary:
        _compute_weight_stationary(state, op)
    else:
        _compute_output_stationary(state, op)
    state.array.preloaded = False


@kernel
def drain(array: Array, op: Op) -> None:
    """A fence or an execute CONFIG lets the array run empty."""
    array.unwritten.rows = 0
    if array.sums_written:
        array.sums_written = False
        fill_bytes(array.sums, 0, op.build.dim * SUM_PITCH)


@kernel
def yield_to_load(array: Array, op: Op) -> None:
    """A load comes after the compute before it, so that compute's rows can no longer change."""
    rest = array.unwritten
    if rest.rows != 0 and rest.space == op.local.space:
        extent = (rest.rows - 1) * rest.step + 1
        if rows_meet(op, rest.row, extent, load_extent(op)):
            rest.rows = 0
