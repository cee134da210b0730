"""iGELU, layernorm and softmax, on rows that leave an int32 accumulator."""

import math
from typing import Any

from llvmlite import ir

from gemmini_sim._isa.decode import NormRegisters, Op
from gemmini_sim._isa.encoding import Activation, NormCommand, int32
from gemmini_sim._isa.extent import is_image_store, store_extent
from gemmini_sim._native import compiled, emitted_by
from gemmini_sim._values import integers, lanes
from gemmini_sim._values.integers import INT32_MIN
from gemmini_sim._values.lanes import LANES, Lanes, types
from gemmini_sim._values.state import Rows, State, Statistics, row_at, rows_of

_COUNT_MASK = 0xFFFF
_WORD_MASK = 0xFFFF_FFFF
_SOFTMAX_ONE = 127
"""What softmax stores for a probability of 1, at a scale of 1."""


def _emit_scaled_ratio(builder: Any, numerator: Any, denominator: Any, scale: Any) -> Any:
    single = ir.FloatType()
    ratio = builder.fdiv(builder.sitofp(numerator, single), builder.sitofp(denominator, single))
    product = builder.fmul(ratio, builder.bitcast(builder.trunc(scale, types.I32), single))
    return builder.zext(builder.bitcast(product, types.I32), types.I64)


@emitted_by(_emit_scaled_ratio)
def _scaled_ratio(numerator: int, denominator: int, scale: int) -> int:
    """The bits of numerator / denominator * scale, with each step in float32."""
    raise NotImplementedError


@compiled
def _igelu(q: int, constants: NormRegisters) -> int:
    offset = int32(min(int32(abs(q)), int32(-constants.qb)) + constants.qb)
    polynomial = int32(offset * offset + constants.qc)
    return int32(q * int32((-polynomial if q < 0 else polynomial) + constants.qc))


@compiled
def _iexp(q: int, op: Op) -> int:
    constants = op.norm
    if op.config.is_master:
        return _igelu(q, constants)
    halvings = int32(int32(-q) * constants.qln2_inv >> 16)
    if not 0 <= halvings < 32:
        return 0
    offset = int32(q + halvings * constants.qln2 + constants.qb)
    return int32(((offset * offset + constants.qc) & _WORD_MASK) >> halvings)


@compiled
def restart(statistics: Statistics) -> None:
    """Clear the running sum, count and maximum. The finished statistics stay."""
    statistics.sum, statistics.count, statistics.running_max = 0, 0, INT32_MIN


@compiled
def _add_element(statistics: Statistics, op: Op, value: int) -> None:
    command = op.local.norm_command
    statistics.count = (statistics.count + 1) & _COUNT_MASK
    if command == NormCommand.MAX:
        statistics.max = statistics.running_max = max(statistics.running_max, value)
        return
    if command == NormCommand.VARIANCE or command == NormCommand.INV_STDDEV:
        deviation = int32(value - statistics.mean)
        value = deviation * deviation
    elif command == NormCommand.SUM_EXP or command == NormCommand.INV_SUM_EXP:
        value = _iexp(int32(value - statistics.max), op)
    statistics.sum = int32(statistics.sum + value)


@compiled
def _finish_statistic(statistics: Statistics, op: Op) -> None:
    command, total = op.local.norm_command, statistics.sum
    average = abs(total) // max(statistics.count, 1) * (-1 if total < 0 else 1)
    if command == NormCommand.MEAN:
        statistics.mean = average
        restart(statistics)
    elif command == NormCommand.INV_STDDEV:
        deviation = max(int(math.sqrt(average & _WORD_MASK)), 1)
        statistics.layernorm_scale = _scaled_ratio(1, deviation, op.store.scale)
        restart(statistics)
    elif command == NormCommand.INV_SUM_EXP:
        statistics.softmax_scale = _scaled_ratio(_SOFTMAX_ONE, total, op.store.scale)


@compiled
def gather(state: State, op: Op) -> None:
    """Run an mvout that only gathers statistics. Each row finishes them after its last block."""
    statistics, dim = state.normalizer.statistics[op.norm.id], op.config.dim
    source = rows_of(state.accumulator, op.local.row, 1)
    for row in range(store_extent(op) if is_image_store(op) else op.local.rows):
        for column in range(op.local.columns):
            block = row_at(source, row + (column & -dim))
            _add_element(statistics, op, lanes.load_word(block + 4 * (column & (dim - 1))))
        _finish_statistic(statistics, op)


@compiled
def _output(state: State, op: Op, row: int, column: int) -> Lanes:
    statistics, activation = state.normalizer.statistics[op.norm.id], op.store.activation
    activated, scale = state.normalizer.activated, op.store.scale
    for lane in range(LANES):
        value = lanes.load_word(row + 4 * (column + lane))
        if activation == Activation.IGELU:
            value = _igelu(value, op.norm)
        elif activation == Activation.LAYERNORM:
            value, scale = value - statistics.mean, statistics.layernorm_scale
        elif activation == Activation.SOFTMAX:
            value, scale = _iexp(int32(value - statistics.max), op), statistics.softmax_scale
        lanes.store_word(activated + 4 * lane, value)
    return lanes.scaled(lanes.load_int32(activated), scale)


@compiled
def _store_strip(state: State, op: Op, source: Rows, rows: int, column: int, count: int) -> None:
    for row in range(rows):
        vector = _output(state, op, row_at(source, row), column & (op.config.dim - 1))
        lanes.put_int8(state.dram_rows[row] + column, vector, count)


CONVERSIONS = integers.CONVERSIONS._replace(store_strip=_store_strip, output=_output)
