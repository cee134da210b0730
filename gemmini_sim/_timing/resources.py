"""Shared resources: a pool of interchangeable items, and a port with one access a cycle."""

from typing import Annotated, Any

from gemmini_sim._native import (
    Items,
    Record,
    compiled,
    inlined,
    leading_zeros,
    outlined,
    trailing_zeros,
)

NEVER = 1 << 56
"""A cycle that is not known yet."""

POOL_SIZE = 64
SHORT_RING = 16
"""The length of the ring buffers that hold recent history."""
_ITEM_BITS = 7
_PORT_WORDS = 32


class Pool(Record):
    """Numbered items, ordered by the cycle from which each is available."""

    earliest: int
    """When the next item is available, or NEVER."""
    head: int
    tail: int
    keys: Annotated[Items[int], POOL_SIZE]


@outlined
def _insert(pool: Pool, key: int) -> None:
    place = pool.tail
    pool.tail = place + 1
    while place > pool.head and pool.keys[(place - 1) % POOL_SIZE] > key:
        pool.keys[place % POOL_SIZE] = pool.keys[(place - 1) % POOL_SIZE]
        place -= 1
    pool.keys[place % POOL_SIZE] = key


@inlined
def give(pool: Pool, cycle: int, item: int) -> None:
    """Make `item` available from `cycle` on."""
    key, tail = cycle << _ITEM_BITS | item, pool.tail
    if cycle < pool.earliest:
        pool.earliest = cycle
        pool.head = head = pool.head - 1
        pool.keys[head % POOL_SIZE] = key
    elif key >= pool.keys[(tail - 1) % POOL_SIZE]:
        pool.tail = tail + 1
        pool.keys[tail % POOL_SIZE] = key
    else:
        _insert(pool, key)


@compiled
def size(pool: Pool) -> int:
    return pool.tail - pool.head


@compiled
def _note_earliest(pool: Pool) -> None:
    key = pool.keys[pool.head % POOL_SIZE]
    pool.earliest = NEVER if pool.head == pool.tail else key >> _ITEM_BITS


@compiled
def peek(pool: Pool) -> int:
    return pool.keys[pool.head % POOL_SIZE] & ((1 << _ITEM_BITS) - 1)


@compiled
def take(pool: Pool) -> int:
    """Remove the next item."""
    item = peek(pool)
    pool.head += 1
    _note_earliest(pool)
    return item


@compiled
def take_all(pool: Pool, cycle: int) -> int:
    """Remove the items that are available at `cycle`, and return a bit for each."""
    available = 0
    while pool.earliest <= cycle:
        available |= 1 << take(pool)
    return available


@compiled
def withdraw(pool: Pool, item: int) -> None:
    """Remove an item that is somewhere in the pool."""
    pool.tail -= 1
    place = pool.tail
    key = pool.keys[place % POOL_SIZE]
    while key & ((1 << _ITEM_BITS) - 1) != item:
        place -= 1
        key, pool.keys[place % POOL_SIZE] = pool.keys[place % POOL_SIZE], key
    _note_earliest(pool)


def fill(pool: Pool, first: int, count: int) -> None:
    """Initialise a pool with `count` items, available at once. An empty pool needs this too."""
    keys: Any = pool.keys
    keys[:count] = range(first, first + count)
    pool.tail = count
    pool.earliest = 0 if count else NEVER


class _Word(Record):
    number: int
    cycles: int


class Port(Record):
    """The cycles around the present in which an SRAM port is taken, one bit each."""

    quiet_from: int
    run_from: int
    run_until: int
    """The latest consecutive cycles. Their bits are set only at a gap or a look-up."""
    marks_at_once: bool
    """Whether `Shortcut.PORT_RUN` is off."""
    words: Annotated[Items[_Word], _PORT_WORDS]


@compiled
def _word(port: Port, number: int) -> int:
    word = port.words[number % _PORT_WORDS]
    return word.cycles if word.number == number else 0


@inlined
def _set(port: Port, number: int, cycles: int) -> None:
    word = port.words[number % _PORT_WORDS]
    word.cycles = _word(port, number) | cycles
    word.number = number


@inlined
def _mark(port: Port, cycle: int, count: int) -> None:
    """Set the bits of cycles that lie in one word."""
    _set(port, cycle >> 6, ~(-2 << (count - 1)) << (cycle & 63))


@outlined
def _mark_words(port: Port, cycle: int, end: int) -> None:
    while cycle < end:
        run = min(end - cycle, 64 - (cycle & 63))
        _mark(port, cycle, run)
        cycle += run


@outlined
def _mark_run(port: Port) -> None:
    cycle = max(port.run_from, port.quiet_from - (_PORT_WORDS - 1) * 64)
    end = port.run_from = port.run_until
    if cycle < end and cycle >> 6 == (end - 1) >> 6:
        _mark(port, cycle, end - cycle)
    else:
        _mark_words(port, cycle, end)


@compiled
def taken(port: Port, cycle: int) -> int:
    """A bit for each of the 64 cycles from `cycle` on."""
    if cycle >= port.quiet_from:
        return 0
    if port.run_from < port.run_until:
        _mark_run(port)
    number, skip = cycle >> 6, cycle & 63
    low = (_word(port, number) >> skip) & ~(-2 << (63 - skip))
    return low | (_word(port, number + 1) << (63 - skip)) << 1


@inlined
def occupy(port: Port, cycle: int, count: int) -> None:
    """Take `count` consecutive cycles, even those that are already taken."""
    if cycle != port.run_until:
        _mark_run(port)
        port.run_from = cycle
    port.run_until = cycle + count
    port.quiet_from = max(port.quiet_from, cycle + count)
    if port.marks_at_once:
        _mark_run(port)


@inlined
def occupy_some(port: Port, cycle: int, cycles: int) -> None:
    """Take those of the 63 cycles from `cycle` on that have a bit in `cycles`, which is not 0."""
    number, skip = cycle >> 6, cycle & 63
    _set(port, number, cycles << skip)
    later = cycles >> 1 >> (63 - skip)
    if later != 0:
        _set(port, number + 1, later)
    port.quiet_from = max(port.quiet_from, cycle + 64 - leading_zeros(cycles))


@compiled
def next_free(port: Port, cycle: int) -> int:
    """The first cycle from `cycle` on that is not taken."""
    while True:
        wait = trailing_zeros(~taken(port, cycle))
        cycle += wait
        if wait < 64:
            return cycle
