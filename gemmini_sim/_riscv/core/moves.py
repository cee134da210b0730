"""Stops an mvin or mvout that touches unmapped memory, before the values model runs it."""

from gemmini_sim._isa.decode import Kind, Op
from gemmini_sim._native import call, compiled, entry, items, location
from gemmini_sim._riscv.core import blocks
from gemmini_sim._riscv.core.memory import mapping_end
from gemmini_sim._riscv.core.state import NOWHERE, PAGE_BITS, Hart, Stop, decoded_at, halt
from gemmini_sim._riscv.core.words import add, multiply, shift_right
from gemmini_sim._values.dram import SLACK
from gemmini_sim._visibility.model import expect_moves

_STOPPED = -1
_SAFE_STRIDE = 1 << 32
"""No sum of strides below this overflows."""


@compiled
def _is_in_one_mapping(hart: Hart, first: int, last: int) -> bool:
    return shift_right(last, PAGE_BITS) < mapping_end(hart, first)


@compiled
def _check_row(hart: Hart, op: Op, address: int, size: int) -> bool:
    if not _is_in_one_mapping(hart, address, add(address, size - 1)):
        end = mapping_end(hart, address)
        wild = hart.wild_move
        wild.address = end << PAGE_BITS if end != 0 else address
        wild.index, wild.is_store = op.index, op.kind == Kind.STORE
        return False
    if op.kind == Kind.STORE and address <= hart.highest_pc and address + size > hart.lowest_pc:
        # Instructions that it overwrites must be fetched again, and so be checked for the race.
        for pc in range((address & ~1) - 2, address + size, 2):
            if decoded_at(hart, pc).pc == pc:
                decoded_at(hart, pc).pc = NOWHERE
                blocks.disable(hart, pc, 2)
    return True


@compiled
def _check_rows(hart: Hart, op: Op, first: int, rows: int) -> bool:
    size = op.local.columns * op.element_bytes
    if 0 <= op.stride < _SAFE_STRIDE:
        last = add(first, (rows - 1) * op.stride + size - 1)
        is_data = op.kind == Kind.LOAD or first > hart.highest_pc or last < hart.lowest_pc
        if is_data and _is_in_one_mapping(hart, first, last):
            return True
    for row in range(rows):
        if not _check_row(hart, op, add(first, multiply(row, op.stride)), size):
            return False
    return True


@compiled
def _check_move(hart: Hart, op: Op) -> bool:
    pool, planes, rows = op.store.pooling, 1, op.accessed_rows
    if rows == 0 if op.kind == Kind.LOAD else op.local.norm_command != 0:
        return True
    if op.kind == Kind.LOAD:
        return op.address == 0 or _check_rows(hart, op, op.address, rows)
    if pool.stride != 0:
        planes, rows = pool.pooled_rows, pool.pooled_columns
    elif pool.size != 0:
        planes, rows = pool.tile_rows, pool.tile_columns
    for plane in range(planes):
        if not _check_rows(hart, op, add(op.address, plane * pool.image_columns * op.stride), rows):
            return False
    return True


@entry
def guard(hart: Hart, op: Op) -> int:
    """Pass a command on to the values model, unless it is a move to or from unmapped memory."""
    if (op.kind == Kind.LOAD or op.kind == Kind.STORE) and not _check_move(hart, op):
        halt(hart, Stop.WILD_MOVE)
        return _STOPPED
    return call(hart.values, location(op), 0, 0)


@entry
def reserve(hart: Hart, first: int, last: int, is_store: int) -> bool:
    """Whether a loop's moves between two addresses can run on another thread than the core.

    `guard` must have nothing to do for them, and the core's accesses there must wait for them.
    """
    # The values model rewrites the bytes that share a vector with the end of a row.
    low, high = first - SLACK, add(last, SLACK)
    is_code = is_store != 0 and low <= hart.highest_pc and high >= hart.lowest_pc
    if is_code or high < last or not _is_in_one_mapping(hart, first, last):
        return False
    return hart.check.function == 0 or expect_moves(
        items(hart.visibility)[0], low, high, is_store != 0
    )
