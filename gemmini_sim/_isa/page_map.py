"""Where the pages of one move, or of one access by the host, are in physical memory."""

from gemmini_sim._native import Record, Span, compiled, items

PAGE_BITS = 12
PAGE_BYTES = 1 << PAGE_BITS


class Frame(Record):
    virtual: int
    physical: int


class PageMap(Record):
    count: int
    """0 if the addresses are physical already."""
    frames: Span[Frame]
    """In the order of their use."""
    latest: int


@compiled
def add_frame(pages: PageMap, virtual: int, physical: int) -> None:
    frame = items(pages.frames)[pages.count]
    frame.virtual, frame.physical = virtual & -PAGE_BYTES, physical & -PAGE_BYTES
    pages.count, pages.latest = pages.count + 1, 0


@compiled
def physical_of(pages: PageMap, address: int) -> int:
    for _ in range(pages.count):
        frame = items(pages.frames)[pages.latest]
        if frame.virtual == address & -PAGE_BYTES:
            return frame.physical | address & PAGE_BYTES - 1
        pages.latest = (pages.latest + 1) % pages.count
    return address
