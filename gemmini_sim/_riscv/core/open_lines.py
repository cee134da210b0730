"""The lines that translated code may load or store at once, as bits in the table of pages.

A line is open only while an access to it would hit in L1, race with nothing and stop nothing.
Whatever may end one of these closes it. The interpreter never reads the bits.
"""

from gemmini_sim._native import compiled, outlined
from gemmini_sim._riscv.core.state import LINE_BITS, PAGE_BITS, Hart, RecentPage, page_index

LINES_PER_PAGE = 1 << (PAGE_BITS - LINE_BITS)
CLOSED, LISTED, PLAIN = range(3)
"""How open a page is. No load from a PLAIN one can race, so L1 alone decides its lines."""


@compiled
def _bit(address: int) -> int:
    return 1 << (address >> LINE_BITS & (LINES_PER_PAGE - 1))


@compiled
def open_line(hart: Hart, address: int, way: int, is_store: bool, openness: int) -> None:
    """The line's page must be in `Hart.pages`. It becomes at least as open as `openness`.

    A line is open under one virtual address at a time, which `way` of the cache remembers.
    """
    index, listed = page_index(address), hart.translations
    page = hart.pages[index]
    if (hart.data_owners[way] ^ address) >> LINE_BITS != 0:
        close_line(hart, hart.data_owners[way])
        hart.data_owners[way] = address
    page.loadable |= _bit(address)
    if is_store:
        page.storable |= _bit(address)
    if page.openness == CLOSED:
        listed.open_pages[listed.open_count] = index
        listed.open_count += 1
    page.openness = max(page.openness, openness)


@compiled
def close_page(page: RecentPage) -> None:
    page.loadable = page.storable = 0
    page.openness = min(page.openness, LISTED)


@compiled
def close_line(hart: Hart, address: int) -> None:
    """If another page has taken the entry, this closes one of its lines, which is harmless."""
    page = hart.pages[page_index(address)]
    page.loadable &= ~_bit(address)
    page.storable &= ~_bit(address)


@outlined
def close_all(hart: Hart) -> None:
    listed = hart.translations
    for number in range(listed.open_count):
        page = hart.pages[listed.open_pages[number]]
        page.loadable = page.storable = 0
        page.openness = CLOSED
    listed.open_count = hart.was_probed[0] = 0
