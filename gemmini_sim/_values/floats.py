"""The arithmetic of a configuration with fp32, bf16 or fp16 elements and an fp32 accumulator.

Inside the array every matrix is DIM x DIM float32 values, in rows that are `SUM_PITCH` apart.
"""

from gemmini_sim._isa.decode import Op, Operand, Space
from gemmini_sim._isa.encoding import ONE, Activation
from gemmini_sim._isa.extent import height_of
from gemmini_sim._isa.native_config import Element
from gemmini_sim._native import compiled
from gemmini_sim._values import float_lanes as fp
from gemmini_sim._values import lanes
from gemmini_sim._values.array import Arithmetic, matrix_of
from gemmini_sim._values.lanes import LANES, Lanes
from gemmini_sim._values.moves import Conversions
from gemmini_sim._values.state import Rows, State, Weights, local_rows, row_at
from gemmini_sim._values.tile import SUM_PITCH

_NEGATIVE_ZERO = 1 << 31
"""Adding it changes no value, not even a zero's sign."""
_FRACTION_BITS = 23


@compiled
def _load(pointer: int, element: int) -> Lanes:
    if element == Element.FP32:
        return lanes.load_int32(pointer)
    return fp.load_bf16(pointer) if element == Element.BF16 else fp.load_fp16(pointer)


@compiled
def _store(pointer: int, element: int, vector: Lanes, count: int) -> None:
    """Store the first `count` lanes; the elements after them keep their values."""
    vector = lanes.first_of(count, vector, _load(pointer, element))
    if element == Element.BF16:
        fp.store_bf16(pointer, vector)
    elif element == Element.FP16:
        fp.store_fp16(pointer, vector)
    else:
        lanes.store_int32(pointer, vector)


@compiled
def _accumulate(pointer: int, vector: Lanes, count: int, adds: bool) -> None:
    total = fp.plus(lanes.load_int32(pointer), vector) if adds else vector
    _store(pointer, Element.FP32.value, total, count)


@compiled
def _to_element(op: Op, vector: Lanes) -> Lanes:
    if op.config.element == Element.FP32:
        return fp.quiet(vector)
    return fp.to_bf16(vector) if op.config.element == Element.BF16 else fp.to_fp16(vector)


@compiled
def _moved(op: Op) -> int:
    """The `Element` that the current move has in DRAM."""
    return Element.FP32.value if op.is_wide else op.config.element


@compiled
def _unpack(
    state: State, op: Op, operand: Operand, step: int, transposed: bool, target: int
) -> None:
    size, rows = op.config.element_bytes, height_of(operand)
    matrix = matrix_of(state, operand, step, transposed, size)
    for column in range(0, op.config.dim, LANES):
        for row in range(op.config.dim):
            count = operand.columns - column if row < rows else 0
            vector = _load(row_at(matrix, row) + size * column, op.config.element)
            vector = lanes.first_of(count, vector, lanes.splat(0))
            lanes.store_int32(target + row * SUM_PITCH + 4 * column, vector)


@compiled
def _pack(state: State, op: Op, b: Operand, weights: Weights) -> None:
    weights.depth = op.config.dim
    _unpack(state, op, b, 1, op.execute.transpose_b, weights.pointer)


@compiled
def _widen_bias(state: State, op: Op, d: Operand, sums: int) -> None:
    _unpack(state, op, d, 1, False, sums)


@compiled
def _multiply(state: State, op: Op, b: int, sums: int, rows: int, is_narrow: bool) -> None:
    """Add A times `b` to `sums`, term by term. The padding counts: zero times infinity is NaN."""
    inputs = state.array.inputs
    _unpack(state, op, op.a, op.execute.a_stride, op.execute.transpose_a, inputs)
    for column in range(0, op.config.dim, LANES):
        for term in range(op.config.dim):
            weights = lanes.load_int32(b + term * SUM_PITCH + 4 * column)
            for row in range(rows):
                a = lanes.splat(lanes.load_word(inputs + row * SUM_PITCH + 4 * term))
                at = sums + row * SUM_PITCH + 4 * column
                if is_narrow:
                    total = fp.fused_to_odd(a, weights, lanes.load_int32(at))
                    lanes.store_int32(at, _to_element(op, total))
                else:
                    lanes.store_int32(at, fp.fused(a, weights, lanes.load_int32(at)))


@compiled
def _write(state: State, op: Op, sums: int, scale: int) -> None:
    """Write sums to C. They leave the array in the element's type, whatever their destination."""
    c, size = state.array.c, op.config.element_bytes
    target = local_rows(state, c.space, c.row, c.step)
    for column in range(0, c.columns, LANES):
        for row in range(c.rows):
            vector = lanes.load_int32(sums + row * SUM_PITCH + 4 * column)
            vector = _to_element(op, fp.times(vector, lanes.splat(scale)))
            count = c.columns - column
            if c.space == Space.ACCUMULATOR:
                _accumulate(row_at(target, row) + 4 * column, vector, count, c.accumulates)
            else:
                vector = fp.relu(vector) if op.execute.activation == Activation.RELU else vector
                _store(row_at(target, row) + size * column, op.config.element, vector, count)


@compiled
def _weight_stationary(state: State, op: Op) -> None:
    array, is_narrow = state.array, op.config.element != Element.FP32
    if array.weights.depth == 0:
        lanes.fill_bytes(array.weights.pointer, 0, op.config.dim * SUM_PITCH)
    _widen_bias(state, op, op.streamed, array.products)
    _multiply(state, op, array.weights.pointer, array.products, array.c.rows, is_narrow)
    _write(state, op, array.products, ONE)


@compiled
def _add_products(state: State, op: Op, adds: bool) -> None:
    array = state.array
    if not adds:
        lanes.fill_bytes(array.sums, 0, op.config.dim * SUM_PITCH)
    _pack(state, op, op.streamed, array.streamed)
    _multiply(state, op, array.streamed.pointer, array.sums, op.config.dim, False)


@compiled
def _write_sums(state: State, op: Op) -> None:
    _write(state, op, state.array.sums, ONE - (op.execute.shift << _FRACTION_BITS))


@compiled
def _load_strip(state: State, op: Op, target: Rows, column: int, count: int) -> None:
    size, offset = op.element_bytes, column & (op.config.dim - 1)
    scale = lanes.splat(op.loads[op.slot].scale if op.address != 0 else ONE)
    for row in range(op.local.rows):
        vector = _load(state.dram_rows[row] + size * column, _moved(op))
        if size == 2:
            vector = fp.fused_to_odd(vector, _to_element(op, scale), lanes.splat(_NEGATIVE_ZERO))
            vector = _to_element(op, vector)
        else:
            vector = fp.times(vector, scale)
        if op.local.space == Space.SCRATCHPAD:
            _store(row_at(target, row) + size * offset, op.config.element, vector, count)
        else:
            _accumulate(row_at(target, row) + 4 * offset, vector, count, op.local.accumulates)


@compiled
def _output(state: State, op: Op, row: int, column: int) -> Lanes:
    if op.local.space == Space.SCRATCHPAD or op.is_wide:
        return _load(row + op.element_bytes * column, _moved(op))
    vector = lanes.load_int32(row + 4 * column)
    vector = fp.relu(vector) if op.store.activation == Activation.RELU else vector
    return _to_element(op, fp.times(vector, lanes.splat(op.store.scale)))


@compiled
def _put(op: Op, pointer: int, vector: Lanes, count: int) -> None:
    _store(pointer, _moved(op), vector, count)


@compiled
def _store_strip(state: State, op: Op, source: Rows, rows: int, column: int, count: int) -> None:
    for row in range(rows):
        vector = _output(state, op, row_at(source, row), column & (op.config.dim - 1))
        _put(op, state.dram_rows[row] + op.element_bytes * column, vector, count)


ARITHMETIC = Arithmetic(_pack, _widen_bias, _weight_stationary, _add_products, _write_sums)
CONVERSIONS = Conversions(_load_strip, _store_strip, _output, fp.larger, _put)
