"""Translated code's access to a line that is not open."""

from gemmini_sim._native import entry
from gemmini_sim._riscv.core import caches, open_lines, state
from gemmini_sim._riscv.core.memory import enter_page, needs_slow_path
from gemmini_sim._riscv.core.state import PAGE_BYTES, Hart, page_index
from gemmini_sim._riscv.core.walker import READ, WRITE
from gemmini_sim._riscv.core.words import add

_LINE_BYTES = 1 << state.LINE_BITS
LONGEST_BLOCK = state.BLOCK_INSTRUCTIONS * state.LONGEST_INSTRUCTION


@entry
def reach(hart: Hart, address: int, size: int, is_store: int) -> int:
    """Charge any miss, open the line if that is allowed, and give a pointer.

    0 leaves the instruction to the slow path, either untouched or with its miss already charged.
    """
    page, writes = hart.pages[page_index(address)], is_store != 0
    if address & (size - 1) != 0 or enter_page(hart, address, WRITE if writes else READ) != 0:
        return 0
    openness, physical = open_lines.PLAIN, add(address, page.to_physical)
    if needs_slow_path(hart, physical & -PAGE_BYTES, PAGE_BYTES, writes):
        if needs_slow_path(hart, physical, size, writes):
            return 0
        may_open = not needs_slow_path(hart, physical & -_LINE_BYTES, _LINE_BYTES, writes)
        openness = open_lines.LISTED if may_open else open_lines.CLOSED
    way = caches.touch_data(hart, physical, writes)
    if openness != open_lines.CLOSED:
        open_lines.open_line(hart, address, way, writes, openness)
    # The block's own test of the time did not allow for a miss.
    return add(address, page.offset) if hart.cycle + LONGEST_BLOCK < hart.pause_at else 0
