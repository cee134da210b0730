"""The address map: a process's pages, or the physical memory of bare metal."""

from gemmini_sim._native import compiled, items
from gemmini_sim._riscv.core.state import PAGE_BITS, Hart
from gemmini_sim._riscv.core.words import shift_right


@compiled
def mapping_end(hart: Hart, address: int) -> int:
    """The page after the mapping that holds an address, or 0 if none does."""
    mappings, page = items(hart.mappings), shift_right(address, PAGE_BITS)
    low, high = 0, hart.mappings.length
    while low < high:
        middle = (low + high) >> 1
        if mappings[middle].end_page <= page:
            low = middle + 1
        else:
            high = middle
    is_inside = low < hart.mappings.length and mappings[low].first_page <= page
    return mappings[low].end_page if is_inside else 0
