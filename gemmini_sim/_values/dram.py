"""A sparse memory with 64-bit addresses: a hash table of pages. What was never written is zero."""

from enum import IntEnum

from gemmini_sim._native import Record, Span, allocate, compiled, copy, entry, items, release, u8
from gemmini_sim._values.lanes import LANES, copy_bytes, fill_bytes, load_int8, store_int8, where

PAGE_BITS = 14
PAGE_BYTES = 1 << PAGE_BITS
SLACK = 4 * LANES
"""Padding after a page's last byte, for a vector access that starts inside the page."""
_FIRST_SLOTS = 64
_GOLDEN_RATIO = 0x9E37_79B9_7F4A_7C15 - 2**64


class Page(Record):
    number: int
    data: Span[u8]
    """Its address is 0 in a free slot. A page never moves."""


class Dram(Record):
    slots: Span[Page]
    outgrown: Span[Page]
    pages: int
    page_limit: int


@compiled
def _slot(dram: Dram, number: int) -> Page:
    """The slot that holds a page, or the free slot where it would go."""
    slots = items(dram.slots)
    mask = dram.slots.length - 1
    index = ((number * _GOLDEN_RATIO) >> 32) & mask
    while slots[index].number != number and slots[index].data.address != 0:
        index = (index + 1) & mask
    return slots[index]


@compiled
def find_page(dram: Dram, address: int) -> int:
    """A pointer to the start of the page that holds `address`, or 0 if it was never written."""
    return _slot(dram, address >> PAGE_BITS).data.address if dram.pages else 0


@compiled
def _grow(dram: Dram) -> bool:
    dram.outgrown.address, dram.outgrown.length = dram.slots.address, dram.slots.length
    if not allocate(dram.slots, max(2 * dram.slots.length, _FIRST_SLOTS)):
        return False
    for index in range(dram.outgrown.length):
        old = items(dram.outgrown)[index]
        if old.data.address != 0:
            copy(_slot(dram, old.number), old)
    release(dram.outgrown.address)
    return True


@compiled
def _add_page(dram: Dram, number: int) -> int:
    if dram.pages >= dram.page_limit:
        return 0
    if 4 * dram.pages >= dram.slots.length and not _grow(dram):
        return 0
    page = _slot(dram, number)
    if allocate(page.data, PAGE_BYTES + SLACK):
        page.number = number
        dram.pages += 1
    return page.data.address


@compiled
def touch_page(dram: Dram, address: int) -> int:
    """Like `find_page`, but it makes a missing page. 0 means that memory has run out."""
    page = find_page(dram, address)
    return page if page != 0 else _add_page(dram, address >> PAGE_BITS)


@compiled
def within_page(address: int, length: int) -> bool:
    return (address & (PAGE_BYTES - 1)) + length <= PAGE_BYTES


class Access(IntEnum):
    READ = 0
    WRITE = 1
    MARK = 2
    """Write ones."""
    CLEAR = 3
    """Write zeros, which needs no new page."""


@compiled
def access(dram: Dram, kind: int, address: int, pointer: int, length: int) -> bool:
    """Read or write any run of bytes. False means that memory has run out."""
    while length > 0:
        offset = address & (PAGE_BYTES - 1)
        part = min(length, PAGE_BYTES - offset)
        if kind == Access.WRITE or kind == Access.MARK:
            page = touch_page(dram, address)
            if page == 0:
                return False
        else:
            page = find_page(dram, address)
        if kind == Access.WRITE:
            copy_bytes(page + offset, pointer, part)
        elif kind != Access.READ:
            if page != 0:
                fill_bytes(page + offset, 1 if kind == Access.MARK else 0, part)
        elif page != 0:
            copy_bytes(pointer, page + offset, part)
        else:
            fill_bytes(pointer, 0, part)
        address += part
        pointer += part
        length -= part
    return True


@compiled
def merge(dram: Dram, source: Dram, marks: Dram) -> bool:
    """Copy from `source` each byte that is not zero in `marks`."""
    for index in range(marks.slots.length):
        marked = items(marks.slots)[index]
        address = marked.number << PAGE_BITS
        data = find_page(source, address)
        if marked.data.address != 0 and data != 0:
            page = touch_page(dram, address)
            if page == 0:
                return False
            for at in range(0, PAGE_BYTES, LANES):
                mask = load_int8(marked.data.address + at)
                store_int8(page + at, where(mask, load_int8(data + at), load_int8(page + at)))
    return True


@compiled
def empty(dram: Dram) -> None:
    """Free every page, which leaves a memory of zeros."""
    for index in range(dram.slots.length):
        release(items(dram.slots)[index].data.address)
    release(dram.slots.address)
    dram.slots.address = dram.slots.length = dram.pages = 0


class Transfer(Record):
    """An access by the host to strided rows of DRAM. At `pointer`, the rows are contiguous."""

    kind: int
    address: int
    rows: int
    row_bytes: int
    stride: int
    pointer: int
    page: int
    """Afterwards, `find_page` of `address`."""


@entry
def transfer(dram: Dram, request: Transfer) -> bool:
    """`access` for each row of a request. False means that memory has run out."""
    for row in range(request.rows):
        address = request.address + row * request.stride
        pointer = request.pointer + row * request.row_bytes
        if not access(dram, request.kind, address, pointer, request.row_bytes):
            return False
    request.page = find_page(dram, request.address)
    return True


@entry
def discard(dram: Dram) -> None:
    """`empty`, as an entry point for Python."""
    empty(dram)
