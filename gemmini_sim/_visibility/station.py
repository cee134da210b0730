"""Which execute commands and stores are sure to have ended before a command issues.

Both queues work in order, so a vector clock describes all that precedes a command. The command
merges the clocks of earlier commands whose claims meet its own, and of those so far ahead that
they must have left the reservation station to make room for it.
"""

from typing import Annotated

from gemmini_sim._config import Config
from gemmini_sim._isa.claims import Claim, meet
from gemmini_sim._isa.decode import Op
from gemmini_sim._native import Items, Record, compiled, copy, inlined
from gemmini_sim._visibility.findings import Issued, note_issue

RING = 128
OVERTAKERS = 8
"""A compute leaves the station before its preload. At most this many can overtake one preload."""


class Clock(Record):
    """How far each queue is known to have got. Commands are numbered from 1 in each queue."""

    execute: int
    """The execute commands up to here have read their operands; in `execute_clock`, have issued."""
    written: int
    """The results of the preloads up to here are written."""
    store: int
    zeros: int
    """The zero fills up to here have landed. Unlike other loads, they land in order."""


class Footprint(Record):
    """An operand's claim, and a run of rows, which may wrap, that covers all that it touches."""

    first: int
    end: int
    row: int
    rows: int


class Entry(Record):
    clock: Clock
    """What has ended once this command has."""
    primary: Footprint
    """A preload's C, a compute's A, or a store's rows."""
    secondary: Footprint
    is_preload: bool
    command: Issued


class Queue(Record):
    count: int
    window: int
    """Only the latest `window` commands can still be in the station."""
    last_unclaimed: int
    """The latest command that touches a row which it does not claim."""
    entries: Annotated[Items[Entry], RING]


class Station(Record):
    executes: Queue
    stores: Queue
    load_clock: Clock
    execute_clock: Clock
    store_clock: Clock
    """The three clocks are those of the latest command in each queue."""
    floor: Clock
    """What has ended for every later command, as of the latest move."""


def reset_station(station: Station, config: Config) -> None:
    """Prepare a zeroed `Station`."""
    station.executes.window = config.execute_station_entries + OVERTAKERS
    station.stores.window = config.store_station_entries


@inlined
def merge(clock: Clock, other: Clock) -> None:
    """Advance `clock` to `other`."""
    clock.execute = max(clock.execute, other.execute)
    clock.written = max(clock.written, other.written)
    clock.store = max(clock.store, other.store)
    clock.zeros = max(clock.zeros, other.zeros)


@inlined
def claim_of(footprint: Footprint) -> Claim:
    return Claim(footprint.first, footprint.end)


@inlined
def exceeds_claim(footprint: Footprint) -> bool:
    """Whether an operand may touch a row that it does not claim."""
    ends_later = 2 * (footprint.row + footprint.rows) > footprint.end
    return footprint.rows != 0 and (ends_later or 2 * footprint.row < footprint.first)


@inlined
def entry_at(queue: Queue, number: int) -> Entry:
    return queue.entries[number & (RING - 1)]


@inlined
def enter(queue: Queue, op: Op) -> Entry:
    """The next entry of a queue, for the caller to fill in."""
    queue.count += 1
    entry = entry_at(queue, queue.count)
    note_issue(entry.command, op)
    return entry


@compiled
def raise_floor(station: Station) -> None:
    """Update `floor` from the commands that have left the station, and advance each queue to it."""
    floor, executes, stores = station.floor, station.executes, station.stores
    if executes.count > executes.window:
        merge(floor, entry_at(executes, executes.count - executes.window).clock)
        floor.written = max(floor.written, executes.count - executes.window)
    if stores.count > stores.window:
        merge(floor, entry_at(stores, stores.count - stores.window).clock)
    merge(station.load_clock, floor)
    merge(station.execute_clock, floor)
    merge(station.store_clock, floor)


@compiled
def finish_all(station: Station, preload_waits: bool) -> None:
    """A fence. It does not wait for a preload that has no compute yet."""
    floor = station.floor
    floor.execute = floor.written = station.executes.count - preload_waits
    floor.store = station.stores.count
    raise_floor(station)


@inlined
def wait_for_stores(station: Station, clock: Clock, claim: Claim) -> None:
    number = station.stores.count
    while number > clock.store:
        entry = entry_at(station.stores, number)
        if meet(claim, claim_of(entry.primary)):
            merge(clock, entry.clock)
        number -= 1


@compiled
def wait_for_executes(station: Station, clock: Clock, claim: Claim, is_load: bool) -> None:
    """A load waits for every operand, and a store only for C."""
    number = station.executes.count
    while number > clock.written:
        entry = entry_at(station.executes, number)
        meets_primary = meet(claim, claim_of(entry.primary))
        if is_load:
            waits = meets_primary | meet(claim, claim_of(entry.secondary))
        else:
            waits = meets_primary & entry.is_preload
        if waits:
            merge(clock, entry.clock)
        number -= 1


@inlined
def close_pair(station: Station, preload: Entry) -> None:
    """A preload with a real C ends only after the latest compute, when the result is written."""
    copy(preload.clock, station.execute_clock)
    preload.clock.written = station.executes.count
