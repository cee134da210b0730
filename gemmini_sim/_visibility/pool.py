"""Growing arrays of records that refer to each other by index.

Index 0 ends a list. It is also what `take` gives when memory runs out, so a caller needs no check
of its own: it writes to a record that no list reaches, and the entry point reports `failed`.
"""

from typing import TypeVar

from gemmini_sim._native import (
    Record,
    Span,
    allocate,
    compiled,
    copy,
    entry,
    items,
    outlined,
    release,
)

FIRST_LENGTH = 64
"""A span starts with this length, in an array that Python owns. Longer ones are `allocate`d."""


class Node(Record):
    next: int


N = TypeVar("N", bound=Node)


class Pool(Record):
    """Which records of a span are in use."""

    used: int
    """The highest index given out."""
    free: int
    failed: bool


@compiled
def discard(address: int, length: int) -> None:
    """Free the array that a growing span pointed at."""
    if length > FIRST_LENGTH:
        release(address)


@entry
def discard_array(address: int, length: int) -> None:
    """`discard`, as an entry point for Python."""
    discard(address, length)


@outlined
def _grow(span: Span[N]) -> bool:
    old, address = items(span), span.address
    if not allocate(span, 2 * len(old)):
        return False
    grown = items(span)
    for index in range(len(old)):
        copy(grown[index], old[index])
    discard(address, len(old))
    return True


@compiled
def take(pool: Pool, span: Span[N]) -> int:
    """The index of an unused record, with stale contents. The span's records may move."""
    index = pool.free
    if index != 0:
        pool.free = items(span)[index].next
        return index
    if pool.used + 1 == span.length and not _grow(span):
        pool.failed = True
        return 0
    pool.used += 1
    return pool.used


@compiled
def give(pool: Pool, node: Node, index: int) -> None:
    """Return `node`, the record at `index`, to its pool."""
    node.next = pool.free
    pool.free = index


@compiled
def empty(pool: Pool) -> None:
    """Return every record at once."""
    pool.used = pool.free = 0
    pool.failed = False
