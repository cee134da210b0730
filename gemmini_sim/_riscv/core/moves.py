"""Translates an mvin's or mvout's pages, and stops one that touches unmapped memory.

It comes before the visibility and values models, and gives each a `PageMap`.
"""

from gemmini_sim._dispatch import Outcome
from gemmini_sim._isa.decode import Kind, Op
from gemmini_sim._isa.encoding import Funct
from gemmini_sim._isa.page_map import add_frame
from gemmini_sim._native import compiled, copy, entry, items, outlined
from gemmini_sim._riscv.core import blocks, dma_tlb, walker
from gemmini_sim._riscv.core.csrs import MIP
from gemmini_sim._riscv.core.interrupts import ACCELERATOR
from gemmini_sim._riscv.core.mappings import mapping_end
from gemmini_sim._riscv.core.state import (
    GROUP_BITS,
    NOWHERE,
    PAGE_BITS,
    PAGE_BYTES,
    Hart,
    Stop,
    decoded_at,
    halt,
)
from gemmini_sim._riscv.core.words import add, multiply, shift_right, zero_extend
from gemmini_sim._values.dram import SLACK
from gemmini_sim._visibility.findings import Race, Refusal
from gemmini_sim._visibility.model import expect_moves, on_table_read, report_move

_SAFE_STRIDE = 1 << 32
"""No sum of strides below this overflows."""
_BUS_BITS = 32
"""The width of a physical address in the stock SoC."""


@compiled
def _is_in_one_mapping(hart: Hart, first: int, last: int) -> bool:
    return shift_right(last, PAGE_BITS) < mapping_end(hart, first)


@compiled
def _forget_code(hart: Hart, address: int, size: int) -> None:
    """Overwritten instructions must be fetched again, and so be checked for the race."""
    if address <= hart.highest_pc and address + size > hart.lowest_pc:
        for pc in range((address & ~1) - 2, address + size, 2):
            if decoded_at(hart, pc).pc == pc:
                decoded_at(hart, pc).pc = NOWHERE
                blocks.disable(hart, pc, 2)


@compiled
def _report(hart: Hart, op: Op, race: int, address: int, outcome: int) -> None:
    """Report a move's first finding of a kind."""
    if hart.check.function != 0 and hart.move_findings >> race & 1 == 0:
        hart.move_findings |= 1 << race
        frame = NOWHERE if hart.user_mode else outcome & -PAGE_BYTES
        report_move(items(hart.visibility)[0], op, race, address, frame, outcome & PAGE_BYTES - 1)


@compiled
def _use_page(hart: Hart, op: Op, address: int) -> bool:
    """Add a page to the move's map. False if it is wild."""
    tlb, outcome = hart.dma_tlb, address & -PAGE_BYTES
    if tlb.is_used:
        outcome = dma_tlb.translate(hart, address, int(op.kind == Kind.STORE))
        if tlb.entry_place != NOWHERE and hart.check.function != 0:
            on_table_read(items(hart.visibility)[0], op, tlb.entry_place)
    is_faulty = outcome & PAGE_BYTES - 1 != Refusal.NONE
    if (hart.user_mode or not (is_faulty or tlb.is_stale)) and mapping_end(hart, outcome) == 0:
        is_address = not hart.user_mode and outcome >> walker.ADDRESS_BITS == 0
        if not is_address or mapping_end(hart, zero_extend(outcome, _BUS_BITS)) == 0:
            wild = hart.wild_move
            wild.address = address if hart.user_mode else outcome | address & PAGE_BYTES - 1
            wild.index, wild.is_store = op.index, op.kind == Kind.STORE
            return False
        outcome, is_faulty = zero_extend(outcome, _BUS_BITS) | Refusal.TOO_WIDE.value, True
        items(hart.csrs)[MIP].value |= ACCELERATOR
    if tlb.is_stale:
        _report(hart, op, Race.STALE_TRANSLATION.value, address, outcome)
    elif is_faulty:
        _report(hart, op, Race.PAGE_FAULT.value, address, outcome)
    if not hart.user_mode:
        add_frame(hart.page_map, address, outcome)
        hart.moves_pages |= (address ^ outcome) >> PAGE_BITS != 0
    return True


@outlined
def _use_rows(hart: Hart, op: Op, first: int, start: int, rows: int) -> bool:
    size, page = op.local.columns * op.element_bytes, NOWHERE
    for row in range(start, rows):
        address = add(first, multiply(row, op.stride))
        if address & -PAGE_BYTES != page and not _use_page(hart, op, address):
            return False
        page = add(address, size - 1) & -PAGE_BYTES
        if address & -PAGE_BYTES != page and not _use_page(hart, op, page):
            return False
        if op.kind == Kind.STORE:
            _forget_code(hart, address, size)
    return True


@compiled
def _check_rows(hart: Hart, op: Op, first: int, rows: int) -> bool:
    tlb, start = hart.dma_tlb, 0
    if 0 <= op.stride < _SAFE_STRIDE and (hart.user_mode or not tlb.is_used):
        last = add(first, (rows - 1) * op.stride + op.local.columns * op.element_bytes - 1)
        is_data = op.kind == Kind.LOAD or first > hart.highest_pc or last < hart.lowest_pc
        if is_data and _is_in_one_mapping(hart, first, last):
            if not tlb.is_used:
                return True
            if tlb.groups == 1 and not tlb.has_lost_frames and op.stride != 0:
                # Only the last group of pages stays in the TLB, and one row displaces the others.
                start = max((last & -1 << GROUP_BITS) - PAGE_BYTES - first, 0) // op.stride
    return _use_rows(hart, op, first, start, rows)


@compiled
def _check_move(hart: Hart, op: Op) -> bool:
    pool, planes, rows = op.store.pooling, 1, op.accessed_rows
    if rows == 0 if op.kind == Kind.LOAD else op.local.norm_command != 0:
        return True
    if op.kind == Kind.LOAD:
        return op.address == 0 or _check_rows(hart, op, op.address, rows)
    if op.funct != Funct.MVOUT:
        return True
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
    """`Dispatch.guard`."""
    pages, is_checked = hart.page_map, hart.check.function != 0
    errors = items(hart.visibility)[0].findings.errors if is_checked else 0
    pages.count = hart.move_findings = 0
    hart.moves_pages = False
    if not _check_move(hart, op):
        halt(hart, Stop.WILD_MOVE)
        return Outcome.REFUSED.value
    pages.count *= hart.moves_pages
    copy(items(hart.values_pages)[0], pages)
    if not is_checked:
        return Outcome.ACCEPTED.value
    visibility = items(hart.visibility)[0]
    copy(visibility.pages, pages)
    return Outcome.HAZARD.value if visibility.findings.errors != errors else Outcome.ACCEPTED.value


@entry
def reserve(hart: Hart, first: int, last: int, is_store: int) -> bool:
    """Whether a loop's moves between two addresses can run on another thread than the core.

    `guard` must need nothing of the core's, and the core's accesses there must wait for them.
    """
    # The values model rewrites the bytes that share a vector with the end of a row.
    low, high = first - SLACK, add(last, SLACK)
    is_code = is_store != 0 and low <= hart.highest_pc and high >= hart.lowest_pc
    has_tables = hart.dma_tlb.is_used and not hart.user_mode
    if is_code or has_tables or high < last or not _is_in_one_mapping(hart, first, last):
        return False
    return hart.check.function == 0 or expect_moves(
        items(hart.visibility)[0], low, high, is_store != 0
    )
