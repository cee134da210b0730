"""When a load is sure to have finished, and the cells that two unordered loads both wrote.

Loads finish in any order, so no counter describes them. Each records the first execute command and
the first store that wait for it, and has finished for any `Clock` that has reached either.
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
"""The most unfinished loads of different shapes in one tile. A new load is compared with each."""


class LoadKind(IntEnum):
    """Kinds of load to the accumulator. An ADDING load is also one of the other two."""

    FROM_DRAM = 0
    ZEROS = 1
    ADDING = 2


class Load(Node):
    """A load. Unfinished loads with the same placement share one record."""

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
    """A rectangle that a load may still be writing. A tile lists these newest first."""

    rows: int
    cells: int
    load: int


class Conflict(Node):
    """A rectangle that two unordered loads both wrote. Those in a tile's list are disjoint."""

    rows: int
    cells: int
    first: Access
    second: Access


class Loads(Record):
    local: Rows
    station: Station
    epoch: int
    zero_fills: int
    is_over_limit: bool
    """The latest load went past `LOADS_PER_TILE`."""
    banks: Annotated[Items[int], len(LoadKind)]
    """For each `LoadKind`, a bit for each accumulator bank where such a load may be unfinished."""
    latest_addition: int
    """The number of the latest execute command that added to the accumulator."""
    loads: Span[Load]
    load_pool: Pool
    writers: Span[Writer]
    writer_pool: Pool
    conflicts: Span[Conflict]
    conflict_pool: Pool


@compiled
def finish_loads(state: Loads) -> None:
    """A fence. Conflicts outlive it, since the cells keep whichever load landed last."""
    state.epoch += 1
    empty(state.load_pool)
    empty(state.writer_pool)
    state.conflict_pool.failed = state.local.piece_pool.failed = False


@compiled
def finished(load: Load, clock: Clock) -> bool:
    """Whether a load is sure to have finished before the command with this clock."""
    is_awaited = load.first_execute <= clock.execute or load.first_store <= clock.store
    return is_awaited or load.zeros <= clock.zeros


@compiled
def note_wait(load: Load, clock: Clock, is_store: bool) -> None:
    """Record that the command with this clock waits for an unfinished load."""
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
    """Make a queue's latest command wait for each load to `rows` whose claim meets `waiter`'s.

    Returns whether any unfinished load to those rows is left that it does not wait for.
    """
    station, index, unexecuted, may_race = state.station, writers_of(state, tile), 0, False
    clock = station.store_clock if is_store else station.execute_clock
    while index != 0:
        writer = items(state.writers)[index]
        load = items(state.loads)[writer.load]
        if writer.rows & rows != 0 and not finished(load, clock):
            claim = Claim(load.first, load.end)
            if meet(claim, claim_of(waiter.primary)) or meet(claim, claim_of(waiter.secondary)):
                note_wait(load, clock, is_store)
            else:
                may_race = True
        if not finished(load, station.execute_clock):
            unexecuted |= writer.rows
        index = writer.next
    tile.unexecuted = unexecuted
    return may_race


@compiled
def _new_conflict(state: Loads, tile: Tile, rows: int, cells: int) -> Conflict:
    index = take(state.conflict_pool, state.conflicts)
    conflict = items(state.conflicts)[index]
    conflict.rows, conflict.cells, conflict.next = rows, cells, tile.conflicts
    if index != 0:
        tile.conflicts = index
    return conflict


@compiled
def clear_conflicts(state: Loads, tile: Tile, rows: int, cells: int) -> None:
    """Remove a rectangle from a tile's conflicts."""
    previous, index = 0, tile.conflicts
    while index != 0:
        conflict = items(state.conflicts)[index]
        following, shared = conflict.next, conflict.rows & rows
        if shared != 0 and conflict.cells & cells != 0:
            other_rows, other_cells = conflict.rows & ~rows, conflict.cells & ~cells
            if other_cells == 0:
                conflict.rows = other_rows
            else:
                conflict.rows, conflict.cells, width = shared, other_cells, conflict.cells
                if other_rows != 0:
                    rest = _new_conflict(state, tile, other_rows, width)
                    conflict = items(state.conflicts)[index]
                    copy(rest.first, conflict.first)
                    copy(rest.second, conflict.second)
        if conflict.rows != 0:
            previous = index
        else:
            if previous == 0:
                tile.conflicts = following
            else:
                items(state.conflicts)[previous].next = following
            give(state.conflict_pool, conflict, index)
        index = following


@compiled
def find_conflict(state: Loads, tile: int, rows: int, cells: int, finding: Finding) -> bool:
    """Whether two loads raced for a cell of a rectangle. If so, put them in `finding`."""
    index = items(state.local.tiles)[tile].conflicts
    while index != 0:
        conflict = items(state.conflicts)[index]
        if conflict.rows & rows != 0 and conflict.cells & cells != 0:
            copy(finding.first, conflict.first)
            copy(finding.second, conflict.second)
            finding.place = (tile << state.local.dim_bits) + trailing_zeros(conflict.rows & rows)
            return True
        index = conflict.next
    return False


@compiled
def _remove_writer(state: Loads, tile: Tile, previous: int, index: int) -> None:
    writer = items(state.writers)[index]
    if previous == 0:
        tile.writers = writer.next
    else:
        items(state.writers)[previous].next = writer.next
    drop(state, writer.load)
    give(state.writer_pool, writer, index)


@compiled
def _remove_load(state: Loads, tile: Tile, load: int) -> None:
    """Take a load off a tile's list."""
    previous, index = 0, tile.writers
    while index != 0:
        writer = items(state.writers)[index]
        following = writer.next
        if writer.load == load:
            _remove_writer(state, tile, previous, index)
        else:
            previous = index
        index = following


@compiled
def _is_replaced(load: Load, writer: Writer, piece: Piece, claim: Claim) -> bool:
    """Whether a new load's piece and claim cover a finished load's, which can then be forgotten."""
    is_covered = writer.rows & ~piece.rows == 0 and writer.cells & ~piece.cells == 0
    is_held = claim.first <= load.first and load.end <= claim.end
    return is_covered and is_held and not load.place.accumulates


@compiled
def _commute(one: Placement, other: Placement) -> bool:
    """Whether two loads leave the same value in a cell, whichever lands last."""
    return (one.accumulates and other.accumulates) or (one.is_zeros and other.is_zeros)


@compiled
def _find_races(state: Loads, piece: Piece, place: Placement, claim: Claim, access: Access) -> int:
    """Record a new load's conflicts in one piece, and forget the loads that no longer matter.

    Returns the index of an unfinished load with the same placement, or 0.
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
                clear_conflicts(state, tile, rows, cells)
                conflict = _new_conflict(state, tile, rows, cells)
                copy(conflict.first, load.access)
                copy(conflict.second, access)
                if cells == piece.cells:
                    open_rows &= ~rows
            if same_place(load.place, place):
                twin = writer.load
            previous = index
        elif _is_replaced(load, writer, piece, claim) or finished(load, station.floor):
            _remove_writer(state, tile, previous, index)
        else:
            previous = index
        index = following
    state.is_over_limit |= seen > LOADS_PER_TILE
    return twin


@compiled
def _add_writer(state: Loads, piece: Piece, load: int) -> None:
    tile = items(state.local.tiles)[piece.tile]
    tile.unexecuted |= piece.rows
    index = take(state.writer_pool, state.writers)
    writer = items(state.writers)[index]
    writer.rows, writer.cells = piece.rows, piece.cells
    writer.load, writer.next, tile.writers = load, tile.writers, index
    items(state.loads)[load].references += 1


@compiled
def begin_load(state: Loads, place: Placement, claim: Claim, access: Access) -> int:
    """Issue a load, and return its index. The caller holds a reference, and must `drop` it."""
    local, twin = state.local, 0
    cover_load(local, place)
    pieces, tiles, end = items(local.pieces), items(local.tiles), local.piece_pool.used + 1
    for number in range(1, end):
        piece = pieces[number]
        tile = tiles[piece.tile]
        if tile.conflicts != 0 and not place.accumulates:
            clear_conflicts(state, tile, piece.rows, piece.cells)
        if writers_of(state, tile) != 0:
            twin = max(twin, _find_races(state, piece, place, claim, access))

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
            _remove_load(state, tiles[pieces[number].tile], twin)
    else:
        load.references = 1
        copy(load.place, place)
        load.first, load.end = claim
        load.first_execute = load.first_store = NEVER
    for number in range(1, end):
        _add_writer(state, pieces[number], index)
    return index
