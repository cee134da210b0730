"""The inner loop of the matrix product."""

from functools import partial
from typing import Any

from gemmini_sim._native import emitted_by
from gemmini_sim._values import lanes
from gemmini_sim._values.lanes import LANES, types

MAX_DIM = 64
GROUP_ROWS = 4
"""The rows of sums held in registers at once. They take eight of AVX2's sixteen registers."""
INPUT_PITCH = 2 * MAX_DIM
"""The bytes in a row of A, widened to int16."""
SUM_PITCH = 4 * MAX_DIM
PAIR_BYTES = 4 * LANES
"""The bytes in sixteen columns of two rows of B, interleaved as int16."""
PANEL_BYTES = PAIR_BYTES * MAX_DIM // 2
"""The bytes in a panel: sixteen columns of every row of B."""


def _pairs_of(element: Any) -> Any:
    from llvmlite import ir

    return ir.VectorType(element, 2 * LANES)


def _emit_dot_pairs(builder: Any, first: Any, second: Any) -> Any:
    # LLVM selects pmaddwd for exactly this shape: multiply whole vectors, and only then shuffle.
    wide = _pairs_of(types.I32)
    products = builder.mul(builder.sext(first, wide), builder.sext(second, wide))
    orders = (list(range(start, 2 * LANES, 2)) for start in (0, 1))
    even, odd = (lanes.emit_shuffle(builder, products, products, order) for order in orders)
    return builder.add(even, odd)


def _emit_multiply(count: int, builder: Any, *arguments: Any) -> None:
    from numba.core import cgutils

    sums, pitch, inputs, panel, pairs, adds = arguments
    halves = _pairs_of(types.I16)
    rows = [builder.add(sums, builder.mul(types.I64(row), pitch)) for row in range(count)]
    totals = [cgutils.alloca_once_value(builder, types.WORDS(None)) for _ in rows]
    with builder.if_then(adds):
        for row, total in zip(rows, totals, strict=True):
            builder.store(lanes.emit_load(builder, row, types.WORDS), total)
    with cgutils.for_range(builder, pairs) as loop:
        offset = builder.mul(loop.index, types.I64(PAIR_BYTES))
        weights = lanes.emit_load(builder, builder.add(panel, offset), halves)
        column = builder.add(inputs, builder.mul(loop.index, types.I64(4)))
        for row, total in enumerate(totals):
            pair = lanes.emit_load(
                builder, builder.add(column, types.I64(row * INPUT_PITCH)), types.I32
            )
            repeated = builder.bitcast(lanes.emit_splat(builder, pair), halves)
            product = _emit_dot_pairs(builder, repeated, weights)
            builder.store(builder.add(builder.load(total), product), total)
    for row, total in zip(rows, totals, strict=True):
        lanes.emit_store(builder, row, builder.load(total))


@emitted_by(partial(_emit_multiply, GROUP_ROWS))
def multiply_group(sums: int, pitch: int, inputs: int, panel: int, pairs: int, adds: bool) -> None:
    """Store or add four rows of A times a panel of B, `2 * pairs` deep, to `sums`."""
    raise NotImplementedError


@emitted_by(partial(_emit_multiply, 2))
def multiply_two(sums: int, pitch: int, inputs: int, panel: int, pairs: int, adds: bool) -> None:
    """`multiply_group`, for two rows."""
    raise NotImplementedError
