"""The local rows that the reservation station holds for each operand.

The station orders two commands of different queues only if their claims meet (overlap). A claim is
one interval, and can miss rows that the command touches: docs/visibility.md lists those.
"""

from typing import NamedTuple

from gemmini_sim._isa.decode import Op, Operand, Space
from gemmini_sim._isa.encoding import Funct
from gemmini_sim._isa.extent import load_extent
from gemmini_sim._native import compiled, inlined


class Claim(NamedTuple):
    """An interval in units of half a row. The accumulator's rows follow the scratchpad's.

    An empty claim on a row meets a claim that holds the row, but not another empty one. It is
    stored as the point in the middle of that row, so that `meet` needs no special case.
    """

    first: int
    end: int


@inlined
def meet(one: Claim, other: Claim) -> bool:
    return (one.first < other.end) & (other.first < one.end)


@inlined
def claim_of_rows(op: Op, space: int, row: int, rows: int) -> Claim:
    if space == Space.GARBAGE:
        return Claim(-1, -1)
    origin, size = 0, op.config.scratchpad_rows
    if space == Space.ACCUMULATOR:
        origin, size = size, op.config.accumulator_rows
    end = row + rows
    if end >= size:
        # The station detects a wrap by one carry bit, and then claims only up to the last row.
        end = size if end & size != 0 else end & (size - 1)
    if end <= row:
        return Claim(2 * (origin + row) + 1, 2 * (origin + row) + 1)
    return Claim(2 * (origin + row), 2 * (origin + end))


@inlined
def claim_of_b_or_d(op: Op, operand: Operand) -> Claim:
    """The station ignores a transposition of B, which makes its columns the stored rows."""
    return claim_of_rows(op, operand.space, operand.row, operand.rows)


@inlined
def claim_of_a(op: Op) -> Claim:
    rows = op.a.columns if op.execute.transpose_a else op.a.rows
    return claim_of_rows(op, op.a.space, op.a.row, rows * op.execute.a_stride)


@inlined
def claim_of_c(op: Op) -> Claim:
    """The preload holds this claim until the result is written."""
    return claim_of_rows(op, op.c.space, op.c.row, op.c.rows * op.execute.c_stride)


@compiled
def claim_of_load(op: Op) -> Claim:
    """Pixel repeats shift the whole interval to lower rows, so it misses the last rows loaded."""
    row, half = op.local.row, op.config.scratchpad_rows >> 1
    if op.local.space == Space.SCRATCHPAD:
        row = max(row - op.loads[op.slot].pixel_repeats + 1, half if row > half else 0)
    return claim_of_rows(op, op.local.space, row, load_extent(op))


@compiled
def claim_of_store(op: Op) -> Claim:
    """A 2-D copy claims what a plain mvout would."""
    local, config = op.local, op.config
    rows = (op.blocks - 1) * config.dim + local.rows
    if op.store.pooling.stride != 0:
        # The end is that of the row's accumulator bank, even for a row of the scratchpad.
        bank_end = (local.row | (1 << config.accumulator_bank_bits) - 1) + 1
        if local.space == Space.ACCUMULATOR:
            rows = bank_end - local.row
        else:
            wraps = bank_end & (config.accumulator_rows - 1) == 0
            rows = config.scratchpad_rows - local.row if wraps else 0
    return claim_of_rows(op, local.space, local.row, rows)


@compiled
def claim_of_destination(op: Op) -> Claim:
    """A store to the scratchpad claims consecutive rows, whatever their distance."""
    if op.funct != Funct.MVOUT_SPAD:
        return Claim(-1, -1)
    row = op.rs1 & (op.config.scratchpad_rows - 1)
    return claim_of_rows(op, Space.SCRATCHPAD.value, row, op.local.rows)
