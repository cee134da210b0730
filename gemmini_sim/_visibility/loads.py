"""When a load is sure to have finished, and the cells that two unordered loads both wrote.

Loads finish in any order, so no count describes them. Each keeps the first execute command and the
first store that wait for it, and has finished for whoever's `Clock` has reached either.
"""

from enum import IntEnum
from typing import Annotated

from gemmini_sim._isa.claims import Claim, meet
from gemmini_sim._native import Items, Record, Span, compiled, copy, items, trailing_zeros
from gemmini_sim._visibility.findings import Access, Finding
from gemmini_sim._visibility.pool import Node, Pool, empty, give, take
from gemmini_sim._visibility.rows import Piece, Placement, Rows, Tile, cover_load
from gemmini_sim._visibility.station import Clock, Entry, Station, claim_of, merge

NEVER = 1 << 62
LOADS_PER_TILE = 1 << 14
"""Unfinished loads of different shapes that a tile can have. A load is compared with each."""


class Sort(IntEnum):
    """Of loads to the accumulator. One that adds is also of one of the others."""

    FROM_DRAM = 0
    ZEROS = 1
    ADDING = 2


class Load(Node):
    """A load, or several with one placement that nothing has waited for: they share a fate."""

    references: int
    first_execute: int
    first_store: int
    zeros: int
    """Its number among the zero fills, or NEVER."""
    clock: Clock
    first: int
    end: int
    """Its claim."""
    place: Placement
    access: Access


class Writer(Node):
    """In a tile's list, newest first: a rectangle that a load may still be writing."""

    rows: int
    cells: int
    load: int


class Contest(Node):
    """In a tile's list: a rectangle that two loads raced for. A tile's contests are disjoint."""

    rows: int
    cells: int
    first: Access
    second: Access


class Loads(Record):
    local: Rows
    station: Station
    epoch: int
    zero_fills: int
    is_crowded: bool
    """The latest load went past `LOADS_PER_TILE`."""
    banks: Annotated[Items[int], len(Sort)]
    """A bit for each accumulator bank where a load of each sort may be unfinished."""
    latest_addition: int
    """The number of the latest execute command that added to the accumulator."""
    loads: Span[Load]
    load_pool: Pool
    writers: Span[Writer]
    writer_pool: Pool
    contests: Span[Contest]
    contest_pool: Pool


@compiled
def finish_loads(state: Loads) -> None:
    """A fence. Contests outlive it, since the cells keep whatever landed last."""
    state.epoch += 1
    empty(state.load_pool)
    empty(state.writer_pool)
    state.contest_pool.failed = state.local.piece_pool.failed = False


@compiled
def finished(load: Load, clock: Clock) -> bool:
    """Whether a command with this clock comes after one that noted its wait for the load."""
    is_awaited = load.first_execute <= clock.execute or load.first_store <= clock.store
    return is_awaited or load.zeros <= clock.zeros


@compiled
def note_wait(load: Load, clock: Clock, is_store: bool) -> None:
    """The command with this clock comes after an unfinished load."""
    merge(clock, load.clock)
    if is_store:
        load.first_store = clock.store
    else:
        load.first_execute = clock.execute


@compiled
def same_place(one: Placement, other: Placement) -> bool:
    return (
        one.row == other.row
        and one.rows == other.rows
        and one.columns == other.columns
        and one.block_stride == other.block_stride
        and one.pixel_repeats == other.pixel_repeats
        and one.accumulates == other.accumulates
        and one.is_zeros == other.is_zeros
    )


@compiled
def drop(state: Loads, index: int) -> None:
    """Give up a reference to a load."""
    load = items(state.loads)[index]
    load.references -= 1
    if load.references == 0:
        give(state.load_pool, load, index)


@compiled
def writers_of(state: Loads, tile: Tile) -> int:
    if tile.epoch != state.epoch:
        tile.epoch, tile.writers = state.epoch, 0
    return tile.writers


@compiled
def wait_for_loads(state: Loads, tile: Tile, rows: int, waiter: Entry, is_store: bool) -> bool:
    """Let a queue's latest command wait for the loads to some rows whose claims meet `waiter`'s.

    True means that there are loads to those rows which it does not wait for.
    """
    station, index, unexecuted, is_suspect = state.station, writers_of(state, tile), 0, False
    clock = station.store_clock if is_store else station.execute_clock
    while index != 0:
        writer = items(state.writers)[index]
        load = items(state.loads)[writer.load]
        if writer.rows & rows != 0 and not finished(load, clock):
            claim = Claim(load.first, load.end)
            if meet(claim, claim_of(waiter.primary)) or meet(claim, claim_of(waiter.secondary)):
                note_wait(load, clock, is_store)
            else:
                is_suspect = True
        if not finished(load, station.execute_clock):
            unexecuted |= writer.rows
        index = writer.next
    tile.unexecuted = unexecuted
    return is_suspect


@compiled
def _new_contest(state: Loads, tile: Tile, rows: int, cells: int) -> Contest:
    index = take(state.contest_pool, state.contests)
    contest = items(state.contests)[index]
    contest.rows, contest.cells, contest.next = rows, cells, tile.contests
    if index != 0:
        tile.contests = index
    return contest


@compiled
def settle(state: Loads, tile: Tile, rows: int, cells: int) -> None:
    """Take a rectangle out of a tile's contests."""
    previous, index = 0, tile.contests
    while index != 0:
        contest = items(state.contests)[index]
        following, shared = contest.next, contest.rows & rows
        if shared != 0 and contest.cells & cells != 0:
            other_rows, other_cells = contest.rows & ~rows, contest.cells & ~cells
            if other_cells == 0:
                contest.rows = other_rows
            else:
                contest.rows, contest.cells, width = shared, other_cells, contest.cells
                if other_rows != 0:
                    rest = _new_contest(state, tile, other_rows, width)
                    contest = items(state.contests)[index]
                    copy(rest.first, contest.first)
                    copy(rest.second, contest.second)
        if contest.rows != 0:
            previous = index
        else:
            if previous == 0:
                tile.contests = following
            else:
                items(state.contests)[previous].next = following
            give(state.contest_pool, contest, index)
        index = following


@compiled
def find_contest(state: Loads, tile: int, rows: int, cells: int, finding: Finding) -> bool:
    """Whether two loads raced for a cell of a rectangle. If so, put them in `finding`."""
    index = items(state.local.tiles)[tile].contests
    while index != 0:
        contest = items(state.contests)[index]
        if contest.rows & rows != 0 and contest.cells & cells != 0:
            copy(finding.first, contest.first)
            copy(finding.second, contest.second)
            finding.place = (tile << state.local.dim_bits) + trailing_zeros(contest.rows & rows)
            return True
        index = contest.next
    return False


@compiled
def _unlist(state: Loads, tile: Tile, previous: int, index: int) -> None:
    writer = items(state.writers)[index]
    if previous == 0:
        tile.writers = writer.next
    else:
        items(state.writers)[previous].next = writer.next
    drop(state, writer.load)
    give(state.writer_pool, writer, index)


@compiled
def _withdraw(state: Loads, tile: Tile, load: int) -> None:
    """Take a load off a tile's list."""
    previous, index = 0, tile.writers
    while index != 0:
        writer = items(state.writers)[index]
        following = writer.next
        if writer.load == load:
            _unlist(state, tile, previous, index)
        else:
            previous = index
        index = following


@compiled
def _is_replaced(load: Load, writer: Writer, piece: Piece, claim: Claim) -> bool:
    """Whether all that meets a finished load's rectangle will meet a new load's piece too."""
    is_covered = writer.rows & ~piece.rows == 0 and writer.cells & ~piece.cells == 0
    is_held = claim.first <= load.first and load.end <= claim.end
    return is_covered and is_held and not load.place.accumulates


@compiled
def _commute(one: Placement, other: Placement) -> bool:
    """Whether two loads leave the same in a cell, whichever lands last."""
    return (one.accumulates and other.accumulates) or (one.is_zeros and other.is_zeros)


@compiled
def _contend(state: Loads, piece: Piece, place: Placement, claim: Claim, access: Access) -> int:
    """Race a piece of a new load with the unfinished ones, and forget those that no longer matter.

    Return an unfinished one of the same placement.
    """
    tile, station = items(state.local.tiles)[piece.tile], state.station
    twin = seen = previous = 0
    open_rows, index = piece.rows, tile.writers
    while index != 0:
        writer = items(state.writers)[index]
        load, following = items(state.loads)[writer.load], writer.next
        if not finished(load, station.load_clock):
            seen += 1
            rows, cells = writer.rows & open_rows, writer.cells & piece.cells
            if rows != 0 and cells != 0 and not _commute(place, load.place):
                settle(state, tile, rows, cells)
                contest = _new_contest(state, tile, rows, cells)
                copy(contest.first, load.access)
                copy(contest.second, access)
                if cells == piece.cells:
                    open_rows &= ~rows
            if same_place(load.place, place):
                twin = writer.load
            previous = index
        elif _is_replaced(load, writer, piece, claim) or finished(load, station.floor):
            _unlist(state, tile, previous, index)
        else:
            previous = index
        index = following
    state.is_crowded |= seen > LOADS_PER_TILE
    return twin


@compiled
def _enlist(state: Loads, piece: Piece, load: int) -> None:
    tile = items(state.local.tiles)[piece.tile]
    tile.unexecuted |= piece.rows
    index = take(state.writer_pool, state.writers)
    writer = items(state.writers)[index]
    writer.rows, writer.cells = piece.rows, piece.cells
    writer.load, writer.next, tile.writers = load, tile.writers, index
    items(state.loads)[load].references += 1


@compiled
def begin_load(state: Loads, place: Placement, claim: Claim, access: Access) -> int:
    """Issue a load. Return its index, and with it a reference for the caller to `drop`."""
    local, twin = state.local, 0
    cover_load(local, place)
    pieces, tiles, end = items(local.pieces), items(local.tiles), local.piece_pool.used + 1
    for number in range(1, end):
        piece = pieces[number]
        tile = tiles[piece.tile]
        if tile.contests != 0 and not place.accumulates:
            settle(state, tile, piece.rows, piece.cells)
        if writers_of(state, tile) != 0:
            twin = max(twin, _contend(state, piece, place, claim, access))

    index = twin if twin != 0 else take(state.load_pool, state.loads)
    load = items(state.loads)[index]
    copy(load.access, access)
    copy(load.clock, state.station.load_clock)
    load.zeros = NEVER
    if place.is_zeros:
        state.zero_fills += 1
        load.zeros = load.clock.zeros = state.zero_fills
    if twin != 0:
        load.references += 1
        for number in range(1, end):
            _withdraw(state, tiles[pieces[number].tile], twin)
    else:
        load.references = 1
        copy(load.place, place)
        load.first, load.end = claim
        load.first_execute = load.first_store = NEVER
    for number in range(1, end):
        _enlist(state, pieces[number], index)
    return index
