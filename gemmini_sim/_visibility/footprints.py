"""Each operand's claim, beside the rows that it touches."""

from gemmini_sim._isa import claims
from gemmini_sim._isa.claims import Claim
from gemmini_sim._isa.decode import Op, Operand, Space
from gemmini_sim._isa.extent import load_extent, result_row, rows_read, store_extent
from gemmini_sim._native import compiled, inlined
from gemmini_sim._visibility.rows import Rows, memory_of
from gemmini_sim._visibility.station import Footprint


@inlined
def _place(footprint: Footprint, op: Op, claim: Claim, space: int, row: int, rows: int) -> None:
    footprint.first, footprint.end = claim
    footprint.row, footprint.rows = row, 0 if space == Space.GARBAGE else rows
    if space == Space.ACCUMULATOR:
        footprint.row = op.config.scratchpad_rows + (row & (op.config.accumulator_rows - 1))
    else:
        footprint.row = row & (op.config.scratchpad_rows - 1)


@inlined
def _spanned(rows: int, stride: int) -> int:
    return (rows - 1) * stride + 1 if rows != 0 else 0


@inlined
def place_b_or_d(footprint: Footprint, op: Op, operand: Operand, transposed: bool) -> None:
    claim = claims.claim_of_b_or_d(op, operand)
    _place(footprint, op, claim, operand.space, operand.row, rows_read(operand, transposed))


@inlined
def place_a(footprint: Footprint, op: Op) -> None:
    rows = _spanned(rows_read(op.a, op.execute.transpose_a), op.execute.a_stride)
    _place(footprint, op, claims.claim_of_a(op), op.a.space, op.a.row, rows)


@inlined
def place_c(footprint: Footprint, op: Op) -> None:
    rows = _spanned(rows_read(op.c, False), op.execute.c_stride)
    _place(footprint, op, claims.claim_of_c(op), op.c.space, result_row(op), rows)


@compiled
def place_load(footprint: Footprint, op: Op) -> None:
    local, below = op.local, 0
    if local.space == Space.SCRATCHPAD:
        within_half = local.row & ((op.config.scratchpad_rows >> 1) - 1)
        below = min(op.loads[op.slot].pixel_repeats - 1, within_half)
    row, rows = local.row - below, load_extent(op) + below
    _place(footprint, op, claims.claim_of_load(op), local.space, row, rows)


@compiled
def place_store(footprint: Footprint, op: Op) -> None:
    space, row, rows = op.local.space, op.local.row, store_extent(op)
    if space == Space.GARBAGE:
        # GARBAGE stands for the first row only; the address then wraps to the accumulator's start.
        space, row, rows = Space.ACCUMULATOR.value, 0, rows - 1
    _place(footprint, op, claims.claim_of_store(op), space, row, rows)


@compiled
def shared_row(local: Rows, one: Footprint, other: Footprint) -> int:
    """A row that both runs hold, or -1."""
    origin, size = memory_of(local, one.row)
    if one.rows == 0 or other.rows == 0 or not origin <= other.row < origin + size:
        return -1
    if (other.row - one.row) & (size - 1) < one.rows:
        return other.row
    return one.row if (one.row - other.row) & (size - 1) < other.rows else -1


@compiled
def banks_of(local: Rows, footprint: Footprint) -> int:
    """A bit for each bank that a run of accumulator rows reaches."""
    first, banks = footprint.row - local.scratchpad_rows, 0
    last = first + min(footprint.rows, local.accumulator_rows) - 1
    for bank in range(first >> local.bank_bits, (last >> local.bank_bits) + 1):
        banks |= 1 << (bank & ((local.accumulator_rows >> local.bank_bits) - 1))
    return banks
