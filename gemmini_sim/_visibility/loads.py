"""When a load is sure to have finished, and the cells that two unordered loads both wrote.

Loads finish in any order, so no count describes them. Each keeps the first execute command and the
first store that wait for it, and has finished for whoever's `Clock` has reached either.
"""

from gemmini_sim._native import Record, Span, copy, items, kernel, trailing_zeros
from gemmini_sim._visibility.findings import Access, Finding
from gemmini_sim._visibility.pool import Node, Pool, empty, give, take
from gemmini_sim._visibility.rows import (
    Clock,
    Piece,
    Placement,
    Rows,
    Stamp,
    Tile,
    cover_load,
    stamp,
    wait,
)

NEVER = 1 << 62
LOADS_PER_TILE = 256
"""Unfinished loads of different shapes that a tile remembers. An older one counts as finished."""


class Load(Node):
    """A load, or several with one placement that nothing has waited for: they share a fate."""

    references: int
    first_execute: int
    first_store: int
    stores_before: int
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
    load_clock: Clock
    execute_clock: Clock
    store_clock: Clock
    """Those of the latest command in each queue."""
    probe: Clock
    epoch: int
    forgotten: int
    """How often a load has been counted as finished, for want of room."""
    loads: Span[Load]
    load_pool: Pool
    writers: Span[Writer]
    writer_pool: Pool
    contests: Span[Contest]
    contest_pool: Pool


@kernel
def finish_all(state: Loads) -> None:
    """A fence. Contests outlive it, since the cells keep whatever landed last."""
    state.epoch += 1
    empty(state.load_pool)
    empty(state.writer_pool)
    state.contest_pool.failed = state.local.piece_pool.failed = False


@kernel
def finished(load: Load, clock: Clock) -> bool:
    """Whether a command with this clock comes after one that noted its wait for the load."""
    return load.first_execute <= clock.execute or load.first_store <= clock.store


@kernel
def finished_before_store(state: Loads, index: int) -> bool:
    """Whether a chain leads from a load to the latest store. It overwrites the pieces."""
    load, local = items(state.loads)[index], state.local
    if finished(load, state.store_clock):
        return True
    if not finished(load, state.load_clock):
        return False
    # Later loads may have taken it off its tiles' lists, so that a store could not note its wait.
    state.probe.store = 0
    cover_load(local, load.place)
    for number in range(1, local.piece_pool.used + 1):
        piece = items(local.pieces)[number]
        wait(local, state.probe, Stamp.STORED, piece.tile, piece.rows)
    return state.probe.store > load.stores_before


@kernel
def same_place(one: Placement, other: Placement) -> bool:
    return (
        one.row == other.row
        and one.rows == other.rows
        and one.columns == other.columns
        and one.block_stride == other.block_stride
        and one.pixel_repeats == other.pixel_repeats
        and one.accumulates == other.accumulates
    )


@kernel
def drop(state: Loads, index: int) -> None:
    """Give up a reference to a load."""
    load = items(state.loads)[index]
    load.references -= 1
    if load.references == 0:
        give(state.load_pool, load, index)


@kernel
def _writers(state: Loads, tile: Tile) -> int:
    if tile.epoch != state.epoch:
        tile.epoch, tile.writers = state.epoch, 0
    return tile.writers


@kernel
def note_wait(state: Loads, tile: Tile, rows: int, execute: int, store: int) -> None:
    """Tell the loads of some rows that a command waits for them. One of its numbers is NEVER."""
    index = _writers(state, tile)
    while index != 0:
        writer = items(state.writers)[index]
        if writer.rows & rows != 0:
            load = items(state.loads)[writer.load]
            load.first_execute = min(load.first_execute, execute)
            load.first_store = min(load.first_store, store)
        index = writer.next


@kernel
def _new_contest(state: Loads, tile: Tile, rows: int, cells: int) -> Contest:
    index = take(state.contest_pool, state.contests)
    contest = items(state.contests)[index]
    contest.rows, contest.cells, contest.next = rows, cells, tile.contests
    if index != 0:
        tile.contests = index
    return contest


@kernel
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


@kernel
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


@kernel
def _sweep(state: Loads, tile: Tile, unwanted: int) -> None:
    """Take off a tile's list the loads that every later load comes after, and `unwanted`."""
    previous, index = 0, tile.writers
    while index != 0:
        writer = items(state.writers)[index]
        following = writer.next
        if writer.load == unwanted or finished(items(state.loads)[writer.load], state.load_clock):
            if previous == 0:
                tile.writers = following
            else:
                items(state.writers)[previous].next = following
            drop(state, writer.load)
            give(state.writer_pool, writer, index)
        else:
            previous = index
        index = following


@kernel
def _contend(state: Loads, piece: Piece, place: Placement, access: Access) -> int:
    """Race a piece of a new load with the unfinished ones. Return one of the same placement."""
    tile = items(state.local.tiles)[piece.tile]
    twin = seen = last = 0
    open_rows, index = piece.rows, tile.writers
    while index != 0:
        writer = items(state.writers)[index]
        load = items(state.loads)[writer.load]
        seen += writer.load != last
        last, index = writer.load, writer.next
        rows, cells = writer.rows & open_rows, writer.cells & piece.cells
        if (cells == 0 or writer.rows & piece.rows == 0) and seen <= LOADS_PER_TILE:
            continue
        if rows != 0 and cells != 0 and not (place.accumulates and load.place.accumulates):
            settle(state, tile, rows, cells)
            contest = _new_contest(state, tile, rows, cells)
            copy(contest.first, load.access)
            copy(contest.second, access)
            if cells == piece.cells:
                open_rows &= ~rows
        if same_place(load.place, place):
            twin = last
        elif seen > LOADS_PER_TILE:
            load.first_store = 0
            state.forgotten += 1
    return twin


@kernel
def _enlist(state: Loads, piece: Piece, load: int) -> None:
    local = state.local
    tile = items(local.tiles)[piece.tile]
    stamp(local, state.load_clock, Stamp.LOADED, piece.tile, piece.rows)
    tile.unexecuted |= piece.rows
    index = take(state.writer_pool, state.writers)
    writer = items(state.writers)[index]
    writer.rows, writer.cells = piece.rows, piece.cells
    writer.load, writer.next, tile.writers = load, tile.writers, index
    items(state.loads)[load].references += 1


@kernel
def begin_load(state: Loads, place: Placement, access: Access) -> int:
    """Issue a load. Return its index, and with it a reference for the caller to `drop`."""
    local = state.local
    cover_load(local, place)
    pieces, tiles, end = items(local.pieces), items(local.tiles), local.piece_pool.used + 1
    for number in range(1, end):
        piece = pieces[number]
        wait(local, state.load_clock, Stamp.ARRAY_READ, piece.tile, piece.rows)
        wait(local, state.load_clock, Stamp.ARRAY_WROTE, piece.tile, piece.rows)
        wait(local, state.load_clock, Stamp.STORED, piece.tile, piece.rows)
    twin = 0
    for number in range(1, end):
        piece = pieces[number]
        tile = tiles[piece.tile]
        # Unless this sum has risen, no more loads have finished.
        progress = state.load_clock.execute + state.load_clock.store + state.forgotten
        if _writers(state, tile) != 0 and tile.swept_at != progress:
            _sweep(state, tile, -1)
        tile.swept_at = progress
        if tile.contests != 0 and not place.accumulates:
            settle(state, tile, piece.rows, piece.cells)
        if tile.writers != 0:
            twin = max(twin, _contend(state, piece, place, access))

    index = twin if twin != 0 else take(state.load_pool, state.loads)
    load = items(state.loads)[index]
    copy(load.access, access)
    if twin != 0:
        load.references += 1
        for number in range(1, end):
            _sweep(state, tiles[pieces[number].tile], twin)
    else:
        load.references = 1
        copy(load.place, place)
        load.first_execute = load.first_store = NEVER
        load.stores_before = state.store_clock.store
    for number in range(1, end):
        _enlist(state, pieces[number], index)
    return index
