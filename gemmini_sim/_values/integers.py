"""The arithmetic of a configuration with int8 elements and an int32 accumulator."""

from gemmini_sim._ignored import is_ignored
from gemmini_sim._isa.decode import Op, Operand, Space
from gemmini_sim._isa.encoding import ONE, Activation
from gemmini_sim._isa.extent import height_of
from gemmini_sim._native import compiled, inlined, outlined
from gemmini_sim._values import lanes, tile
from gemmini_sim._values.array import Arithmetic, matrix_of
from gemmini_sim._values.lanes import LANES, Lanes
from gemmini_sim._values.moves import Conversions
from gemmini_sim._values.state import Rows, State, Weights, is_unbroken, local_rows, row_at, rows_of
from gemmini_sim._values.tile import (
    GROUP_ROWS,
    INPUT_PITCH,
    SUM_PITCH,
    multiply_group,
    multiply_two,
)

INT32_MIN = -(2**31)


@compiled
def _padded(matrix: Rows, row: int, column: int, rows: int, columns: int) -> Lanes:
    """Sixteen elements of a matrix that is zero outside `rows` x `columns`."""
    if row >= rows:
        return lanes.splat(0)
    vector = lanes.load_int8(row_at(matrix, row) + column)
    return lanes.first_of(columns - column, vector, lanes.splat(0))


@compiled
def _is_whole_tile(op: Op, operand: Operand, matrix: Rows) -> bool:
    """Whether a matrix is 16x16, in consecutive rows, on DIM 16, so loop counts are constant."""
    is_full = height_of(operand) == LANES and operand.columns == LANES and op.config.dim == LANES
    return is_full and is_unbroken(matrix, LANES)


@inlined
def _pack(state: State, op: Op, b: Operand, weights: Weights) -> None:
    weights.depth, weights.width = height_of(b), b.columns
    if b.space != Space.GARBAGE:
        _pack_rows(state, op, b, weights)


@outlined
def _pack_rows(state: State, op: Op, b: Operand, weights: Weights) -> None:
    rows, columns = b.rows, b.columns
    matrix = matrix_of(state, b, 1, op.execute.transpose_b, 1)
    if _is_whole_tile(op, b, matrix):
        panel, source = weights.pointer, row_at(matrix, 0)
        for pair in range(LANES // 2):
            at = source + 2 * LANES * pair
            even, odd = lanes.load_int8(at), lanes.load_int8(at + LANES)
            lanes.store_pairs(panel + pair * tile.PAIR_BYTES, even, odd)
        return
    for column in range(0, op.config.dim, LANES):
        panel = weights.pointer + column // LANES * tile.PANEL_BYTES
        for pair in range((rows + 1) >> 1):
            even = _padded(matrix, 2 * pair, column, rows, columns)
            odd = _padded(matrix, 2 * pair + 1, column, rows, columns)
            lanes.store_pairs(panel + pair * tile.PAIR_BYTES, even, odd)


@outlined
def _widen_bias(state: State, op: Op, d: Operand, sums: int) -> None:
    matrix, rows, columns = rows_of(state.scratchpad, d.row, 1), height_of(d), d.columns
    for column in range(0, op.config.dim, LANES):
        for row in range(op.config.dim):
            vector = _padded(matrix, row, column, rows, columns)
            lanes.store_int32(sums + row * SUM_PITCH + 4 * column, vector)


@inlined
def _multiply_whole_tile(
    inputs: int, a: int, panel: int, sums: int, pitch: int, adds: bool
) -> None:
    for row in range(LANES):
        lanes.store_int16(inputs + row * INPUT_PITCH, lanes.load_int8(a + row * LANES))
    for row in range(0, LANES, GROUP_ROWS):
        group = inputs + row * INPUT_PITCH
        multiply_group(sums + row * pitch, pitch, group, panel, LANES // 2, adds)


@compiled
def _multiply(
    state: State, op: Op, b: Weights, sums: int, pitch: int, height: int, adds: bool
) -> None:
    """Store or add `height` rows of A times `b` to `sums`, rounded up to whole row groups."""
    rows, columns, inputs = height_of(op.a), op.a.columns, state.array.inputs
    matrix = matrix_of(state, op.a, op.execute.a_stride, op.execute.transpose_a, 1)
    depth, height = min(columns, b.depth), (height + GROUP_ROWS - 1) & -GROUP_ROWS
    if depth == LANES and height == LANES and _is_whole_tile(op, op.a, matrix):
        _multiply_whole_tile(inputs, row_at(matrix, 0), b.pointer, sums, pitch, adds)
        return
    for column in range(0, depth, LANES):
        for row in range(height):
            vector = _padded(matrix, row, column, rows, columns)
            lanes.store_int16(inputs + row * INPUT_PITCH + 2 * column, vector)
    for column in range(0, op.config.dim, LANES):
        panel, pairs = b.pointer + column // LANES * tile.PANEL_BYTES, (depth + 1) >> 1
        for row in range(0, height, GROUP_ROWS):
            group = sums + row * pitch + 4 * column
            multiply_group(group, pitch, inputs + row * INPUT_PITCH, panel, pairs, adds)


@compiled
def _write(state: State, op: Op, sums: int) -> None:
    """Write a result, whose rows are `SUM_PITCH` apart, to C."""
    c = state.array.c
    target, rows, adds = local_rows(state, c.space, c.row, c.step), c.rows, c.accumulates
    floor = 0 if op.execute.activation == Activation.RELU else -128
    for column in range(0, c.columns, LANES):
        source, count = sums + 4 * column, c.columns - column
        if c.space == Space.ACCUMULATOR:
            for row in range(rows):
                vector = lanes.load_int32(source + row * SUM_PITCH)
                lanes.put_int32(row_at(target, row) + 4 * column, vector, count, adds)
        else:
            for row in range(rows):
                vector = lanes.minimum(lanes.load_int32(source + row * SUM_PITCH), lanes.splat(127))
                vector = lanes.maximum(vector, lanes.splat(floor))
                lanes.put_int8(row_at(target, row) + column, vector, count)


@inlined
def _multiply_rows(sums: int, inputs: int, panel: int, rows: int, pairs: int, adds: bool) -> None:
    """Multiply `rows`, rounded up to an even number. A constant `pairs` unrolls the inner loop."""
    row, pitch = 0, 4 * LANES
    while row + 2 < rows:
        multiply_group(sums + row * pitch, pitch, inputs + row * INPUT_PITCH, panel, pairs, adds)
        row += GROUP_ROWS
    if row < rows:
        multiply_two(sums + row * pitch, pitch, inputs + row * INPUT_PITCH, panel, pairs, adds)


@inlined
def _multiply_in_place(state: State, op: Op) -> bool:
    """The usual WS compute on DIM 16, written straight to C. False if this path does not apply."""
    array, a, c, weights = state.array, op.a, state.array.c, state.array.weights
    if op.config.dim != LANES or op.execute.transpose_a or op.execute.a_stride != 1 or c.step != 1:
        return False
    if op.streamed.space != Space.GARBAGE or c.space != Space.ACCUMULATOR or height_of(a) < c.rows:
        return False
    if a.row + LANES - 1 > state.scratchpad.mask or c.row + LANES - 1 > state.accumulator.mask:
        return False
    source = state.scratchpad.pointer + a.row * LANES
    sums = state.accumulator.pointer + c.row * 4 * LANES
    rows, depth, inputs, adds = c.rows, weights.depth, array.inputs, c.accumulates
    if (rows & depth & a.columns & c.columns) == LANES:
        _multiply_whole_tile(inputs, source, weights.pointer, sums, 4 * LANES, adds)
        return True
    # Pairs of full-width rows are written, so cells outside C may only have zero added.
    fits = weights.width <= c.columns if adds else rows % 2 == 0 and c.columns == LANES
    if a.columns < depth or not fits:
        return False
    for row in range(rows):
        lanes.store_int16(inputs + row * INPUT_PITCH, lanes.load_int8(source + row * LANES))
    if rows % 2 != 0:
        lanes.store_int16(inputs + rows * INPUT_PITCH, lanes.splat(0))
    if depth == LANES:
        _multiply_rows(sums, inputs, weights.pointer, rows, LANES // 2, adds)
    else:
        _multiply_rows(sums, inputs, weights.pointer, rows, (depth + 1) >> 1, adds)
    return True


@inlined
def _weight_stationary(state: State, op: Op) -> None:
    if state.array.can_wrap or not _multiply_in_place(state, op):
        _multiply_any_shape(state, op)


@outlined
def _multiply_any_shape(state: State, op: Op) -> None:
    array, weights, d = state.array, state.array.weights, op.streamed
    c, has_bias = array.c, d.space != Space.GARBAGE
    target = rows_of(state.accumulator, c.row, c.step)
    is_full_width = c.space == Space.ACCUMULATOR and 4 * c.columns == target.pitch
    is_direct = is_full_width and not (has_bias or array.can_wrap)
    if is_direct and c.rows % GROUP_ROWS == 0 and is_unbroken(target, c.rows):
        _multiply(state, op, weights, row_at(target, 0), target.pitch, c.rows, c.accumulates)
        return
    if has_bias:
        _widen_bias(state, op, d, array.products)
    _multiply(state, op, weights, array.products, SUM_PITCH, c.rows, has_bias)
    if array.can_wrap:
        _write_narrowed(state, op, array.products, 0)
    else:
        _write(state, op, array.products)


@compiled
def _add_products(state: State, op: Op, adds: bool) -> None:
    array = state.array
    _pack(state, op, op.streamed, array.streamed)
    _multiply(state, op, array.streamed, array.sums, SUM_PITCH, op.config.dim, adds)


@outlined
def _write_narrowed(state: State, op: Op, sums: int, shift: int) -> None:
    """Write a result as it leaves the PEs, which pass on only `Array.output_bits`."""
    array, wraps = state.array, False
    for column in range(0, array.c.columns, LANES):
        for row in range(array.c.rows):
            at = row * SUM_PITCH + 4 * column
            whole = lanes.load_int32(sums + at)
            whole = lanes.first_of(array.c.columns - column, whole, lanes.splat(0))
            vector = lanes.wrapped(whole, array.output_bits)
            wraps |= lanes.differ(vector, whole)
            vector = lanes.shifted(vector, shift) if shift else vector
            lanes.store_int32(array.products + at, vector)
    _write(state, op, array.products)
    dataflow = int(op.execute.weight_stationary)
    if wraps and not is_ignored(state.ignored, dataflow, op.site):
        noted = state.wraps[dataflow]
        if noted.count == 0:
            noted.index, noted.site, noted.funct = op.index, op.site, op.funct
        noted.count += 1


@compiled
def _write_sums(state: State, op: Op) -> None:
    _write_narrowed(state, op, state.array.sums, op.execute.shift)


@compiled
def _load_strip(state: State, op: Op, target: Rows, column: int, count: int) -> None:
    """Load `count` columns of every row, from `column` on. They fit in one vector and one block."""
    sources, rows, scale = state.dram_rows, op.local.rows, op.loads[op.slot].scale
    offset, adds = column & (op.config.dim - 1), op.local.accumulates
    is_scaled = scale != ONE and op.address != 0
    to_scratchpad = op.local.space == Space.SCRATCHPAD
    if op.is_wide:
        for row in range(rows):
            vector = lanes.load_int32(sources[row] + 4 * column)
            lanes.put_int32(row_at(target, row) + 4 * offset, vector, count, adds)
    elif to_scratchpad and not is_scaled and is_unbroken(target, rows):
        first = row_at(target, 0) + offset
        for row in range(rows):
            vector = lanes.load_int8(sources[row] + column)
            lanes.put_int8(first + row * target.pitch, vector, count)
    else:
        for row in range(rows):
            vector = lanes.load_int8(sources[row] + column)
            vector = lanes.scaled(vector, scale) if is_scaled else vector
            if to_scratchpad:
                lanes.put_int8(row_at(target, row) + offset, vector, count)
            else:
                lanes.put_int32(row_at(target, row) + 4 * offset, vector, count, adds)


@compiled
def _floor(op: Op) -> Lanes:
    """The store's activation as a lower bound: 0 for ReLU, otherwise the least int32."""
    return lanes.splat(0 if op.store.activation == Activation.RELU else INT32_MIN)


@compiled
def _output(state: State, op: Op, row: int, column: int) -> Lanes:
    """Sixteen elements of the local row at pointer `row`, as a store of int8 gives them."""
    if op.local.space == Space.SCRATCHPAD:
        return lanes.load_int8(row + column)
    vector = lanes.maximum(lanes.load_int32(row + 4 * column), _floor(op))
    return lanes.scaled(vector, op.store.scale)


@compiled
def _store_strip(state: State, op: Op, source: Rows, rows: int, column: int, count: int) -> None:
    """The reverse of `_load_strip`."""
    targets, offset = state.dram_rows, column & (op.config.dim - 1)
    if op.is_wide:
        for row in range(rows):
            vector = lanes.load_int32(row_at(source, row) + 4 * offset)
            lanes.put_int32(targets[row] + 4 * column, vector, count, False)
    elif op.local.space == Space.SCRATCHPAD:
        for row in range(rows):
            vector = lanes.load_int8(row_at(source, row) + offset)
            lanes.put_int8(targets[row] + column, vector, count)
    else:
        floor, scale = _floor(op), op.store.scale
        for row in range(rows):
            vector = lanes.maximum(lanes.load_int32(row_at(source, row) + 4 * offset), floor)
            lanes.put_int8(targets[row] + column, lanes.scaled(vector, scale), count)


@compiled
def _put(op: Op, pointer: int, vector: Lanes, count: int) -> None:
    lanes.put_int8(pointer, vector, count)


ARITHMETIC = Arithmetic(_pack, _widen_bias, _weight_stationary, _add_products, _write_sums)
CONVERSIONS = Conversions(_load_strip, _store_strip, _output, lanes.maximum, _put)
