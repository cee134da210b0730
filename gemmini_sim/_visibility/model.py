"""What each command, fence and host access does to the visibility state."""

from gemmini_sim._isa.decode import Kind, Op, Operand, Space, is_usual
from gemmini_sim._isa.extent import is_image_store, result_row
from gemmini_sim._isa.loops.state import Loop
from gemmini_sim._isa.page_map import PageMap
from gemmini_sim._native import Record, compiled, copy, entry, inlined, items, outlined, unaliased
from gemmini_sim._visibility import findings, footprints, unordered
from gemmini_sim._visibility.array import Array, on_compute, on_config, wait_until_drained
from gemmini_sim._visibility.dram import (
    Pending,
    add,
    add_paged,
    find,
    find_paged,
    forget,
    out_of_memory,
)
from gemmini_sim._visibility.findings import Access, Findings, Issued, Race, note_issue
from gemmini_sim._visibility.loads import (
    LOADS_PER_TILE,
    Loads,
    begin_load,
    clear_conflicts,
    drop,
    find_conflict,
    finish_loads,
    wait_for_loads,
)
from gemmini_sim._visibility.loops import Loops, on_launch
from gemmini_sim._visibility.rows import Placement, cover_operand, cover_store, first_row, run_of
from gemmini_sim._visibility.station import (
    Entry,
    Footprint,
    claim_of,
    close_pair,
    enter,
    entry_at,
    exceeds_claim,
    finish_all,
    raise_floor,
    wait_for_executes,
    wait_for_stores,
)


class State(Record):
    loads: Loads
    preloaded: bool
    """A preload awaits its compute."""
    read_conflict: bool
    """The current command has read a cell that two unordered loads wrote."""
    latest_index: int
    array: Array
    command: Issued
    access: Access
    place: Placement
    footprint: Footprint
    """The current move's."""
    pages: PageMap
    """A host core fills this in for the next move or host access alone."""
    reads: Pending
    writes: Pending
    loops: Loops
    second_set: Issued
    """The latest mvout through the second set of statistics, if its last row may still be there."""
    findings: Findings


@compiled
def is_near(state: State, address: int, size: int, is_store: bool) -> bool:
    """False if an aligned scalar access by the host can race with nothing, and needs no check."""
    writes, reads, last = state.writes.extent, state.reads.extent, address + size - 1
    return (last >= writes.low and address <= writes.high) or (
        is_store and last >= reads.low and address <= reads.high
    )


@compiled
def expect_moves(state: State, first: int, last: int, is_store: bool) -> bool:
    """Have `is_near` allow for a loop's moves before they come, so that it can run meanwhile.

    False if the loop might reach `LOADS_PER_TILE`, which must stop the host at once.
    """
    extent = state.writes.extent if is_store else state.reads.extent
    extent.low, extent.high = min(extent.low, first), max(extent.high, last)
    return state.loads.writer_pool.used < LOADS_PER_TILE // 2


@compiled
def _read_cells(state: State, tile: int, rows: int, cells: int) -> None:
    if not state.read_conflict:
        state.read_conflict = find_conflict(state.loads, tile, rows, cells, state.findings.current)


@outlined
def _report_conflict(state: State, op: Op) -> None:
    state.read_conflict = False
    note_issue(state.findings.current.reader, op)
    findings.report(state.findings, Race.LOAD_AFTER_LOAD)


@inlined
def _adds(operand: Operand) -> bool:
    return operand.accumulates and operand.space == Space.ACCUMULATOR


@outlined
def _order_after_loads(state: State, op: Op) -> None:
    """Order an execute command after the loads of its rows. C counts as the compute's operand."""
    unaliased(state)
    unaliased(op)
    loads, registers = state.loads, op.execute
    local, station, in_ws = loads.local, loads.station, registers.weight_stationary
    number = station.executes.count
    local.piece_pool.used = 0
    if op.kind == Kind.PRELOAD:
        cover_operand(local, op.stationary, in_ws and registers.transpose_b, 0, 1)
    else:
        cover_operand(local, op.a, registers.transpose_a, 0, registers.a_stride)
        cover_operand(local, op.streamed, not in_ws and registers.transpose_b, 0, 1)
    read, may_race = local.piece_pool.used, False
    if op.kind == Kind.COMPUTE and state.preloaded:
        cover_operand(local, op.c, False, result_row(op) - op.c.row, registers.c_stride)
    for index in range(1, local.piece_pool.used + 1):
        piece = items(local.pieces)[index]
        tile = items(local.tiles)[piece.tile]
        if tile.unexecuted & piece.rows != 0:
            waiter = entry_at(station.executes, number - (index > read))
            may_race |= wait_for_loads(loads, tile, piece.rows, waiter, False)
        if tile.conflicts != 0:
            if index > read and not _adds(op.c):
                clear_conflicts(loads, tile, piece.rows, piece.cells)
            else:
                _read_cells(state, piece.tile, piece.rows, piece.cells)
    if state.read_conflict:
        _report_conflict(state, op)
    if may_race:
        command = entry_at(station.executes, number).command
        unordered.check_against_loads(loads, state.findings, station.execute_clock, command)


@inlined
def _has_loads(state: State, operand: Operand) -> bool:
    """Whether an operand in consecutive rows needs `_order_after_loads`."""
    if operand.space == Space.GARBAGE:
        return False
    local = state.loads.local
    run = run_of(local, operand)
    tile = items(local.tiles)[run.tile]
    found = tile.unexecuted & run.rows | tile.conflicts
    if run.next_rows != 0:
        tile = items(local.tiles)[run.next_tile]
        found |= tile.unexecuted & run.next_rows | tile.conflicts
    return found != 0


@inlined
def _enter_execute(state: State, op: Op) -> Entry:
    station = state.loads.station
    entered = enter(station.executes, op)
    station.execute_clock.execute = station.executes.count
    entered.is_preload = op.kind == Kind.PRELOAD
    return entered


@inlined
def _finish_entry(state: State, entered: Entry) -> None:
    station = state.loads.station
    copy(entered.clock, station.execute_clock)
    if exceeds_claim(entered.primary) | exceeds_claim(entered.secondary):
        station.executes.last_unclaimed = station.executes.count


@inlined
def _preload(state: State, op: Op) -> None:
    station, registers = state.loads.station, op.execute
    preload = _enter_execute(state, op)
    footprints.place_c(preload.primary, op)
    transposed = registers.weight_stationary and registers.transpose_b
    footprints.place_b_or_d(preload.secondary, op, op.stationary, transposed)
    wait_for_stores(station, station.execute_clock, claim_of(preload.primary))
    if not registers.is_plain or _has_loads(state, op.stationary):
        _order_after_loads(state, op)
    _finish_entry(state, preload)


@inlined
def _compute(state: State, op: Op) -> None:
    loads, registers = state.loads, op.execute
    station, has_result = loads.station, state.preloaded and op.c.space != Space.GARBAGE
    compute = _enter_execute(state, op)
    footprints.place_a(compute.primary, op)
    transposed = not registers.weight_stationary and registers.transpose_b
    footprints.place_b_or_d(compute.secondary, op, op.streamed, transposed)
    has_loads = not registers.is_plain or _has_loads(state, op.a) or _has_loads(state, op.streamed)
    if has_loads or (has_result and _has_loads(state, op.c)):
        _order_after_loads(state, op)
    on_compute(state.array, station, state.findings, op, state.preloaded)
    _finish_entry(state, compute)
    if has_result:
        preload = entry_at(station.executes, station.executes.count - 1)
        clock, c = station.execute_clock, preload.primary
        close_pair(station, preload)
        if station.stores.last_unclaimed > clock.store or exceeds_claim(c):
            unordered.check_against_stores(loads, state.findings, clock, c, preload.command)
        if _adds(op.c):
            unordered.check_adding_result(loads, state.findings, preload)


@compiled
def _describe(access: Access, op: Op) -> None:
    note_issue(access.command, op)
    access.cycle, access.address, access.stride = -1, op.address, op.stride
    access.rows, access.row_bytes = op.accessed_rows, op.local.columns * op.element_bytes
    access.planes, access.plane_stride = 1, 0
    pool = op.store.pooling
    if op.kind == Kind.LOAD:
        if op.address == 0:
            access.planes = 0
    elif is_image_store(op):
        access.plane_stride = pool.image_columns * op.stride
        access.planes = pool.pooled_rows if pool.stride != 0 else pool.tile_rows
        access.rows = pool.pooled_columns if pool.stride != 0 else pool.tile_columns


@compiled
def _has_bytes(access: Access) -> bool:
    return access.planes > 0 and access.rows > 0 and access.row_bytes > 0


@compiled
def _check(state: State, pending: Pending, access: Access, race: int) -> bool:
    chains, finding = race == Race.STORE_AFTER_LOAD, state.findings.current
    if state.pages.count != 0:
        is_found = find_paged(pending, state.loads, access, chains, finding, state.pages)
    else:
        is_found = find(pending, state.loads, access, chains, finding)
    if is_found:
        findings.report(state.findings, race)
    return is_found


@compiled
def _add(state: State, pending: Pending, load: int) -> None:
    if state.pages.count != 0:
        add_paged(pending, state.loads, state.access, load, state.pages)
    else:
        add(pending, state.loads, state.access, load)


@outlined
def report_move(state: State, op: Op, race: int, address: int, frame: int, refusal: int) -> None:
    """Report a finding about the translation of one of a move's addresses."""
    finding = state.findings.current
    _describe(finding.first, op)
    _describe(finding.second, op)
    finding.place, finding.physical, finding.refusal = address, frame, refusal
    finding.is_approximate = False
    findings.report(state.findings, race)


@outlined
def on_table_read(state: State, op: Op, address: int) -> None:
    """Note that a move may read a page-table entry, so that a write to it is a race."""
    access = state.access
    note_issue(access.command, op)
    access.cycle, access.address, access.row_bytes = findings.TABLE_READ, address, 8
    access.rows, access.planes, access.stride, access.plane_stride = 1, 1, 0, 0
    add(state.reads, state.loads, access, 0)


@outlined
def _load(state: State, op: Op) -> None:
    unaliased(state)
    unaliased(op)
    loads, place, slot, footprint = state.loads, state.place, op.loads[op.slot], state.footprint
    station, clock, command = loads.station, loads.station.load_clock, state.access.command
    footprints.place_load(footprint, op)
    raise_floor(station)
    wait_for_stores(station, clock, claim_of(footprint))
    wait_for_executes(station, clock, claim_of(footprint), True)
    if exceeds_claim(footprint) or station.executes.last_unclaimed > clock.written:
        unordered.check_against_executes(loads, state.findings, clock, footprint, command)
    if exceeds_claim(footprint) or station.stores.last_unclaimed > clock.store:
        unordered.check_against_stores(loads, state.findings, clock, footprint, command)
    place.row = first_row(loads.local, op.local)
    place.rows, place.columns = op.local.rows, op.local.columns
    place.block_stride = slot.block_stride if op.blocks > 1 else 0
    place.pixel_repeats = slot.pixel_repeats if op.local.space == Space.SCRATCHPAD else 1
    place.accumulates, place.is_zeros = _adds(op.local), op.address == 0
    if op.local.space == Space.ACCUMULATOR:
        place.banks = footprints.banks_of(loads.local, footprint)
        unordered.check_accumulator_load(loads, state.findings, place, command)
    load = begin_load(loads, place, claim_of(footprint), state.access)
    if _has_bytes(state.access):
        _add(state, state.reads, load)
        _check(state, state.writes, state.access, Race.LOAD_AFTER_STORE)
    else:
        drop(loads, load)


@outlined
def _normalize(state: State, op: Op, command: Issued) -> None:
    stores, earlier = op.local.norm_command == 0, state.second_set
    if op.norm.id != 0:
        copy(earlier, command)
        earlier.funct *= stores
    elif stores and earlier.funct != 0:
        row = op.config.scratchpad_rows + op.local.row
        findings.report_on_chip(state.findings, Race.NORMALIZER_ORDER, earlier, command, row)
        earlier.funct = 0


@outlined
def _store(state: State, op: Op) -> None:
    unaliased(state)
    unaliased(op)
    loads = state.loads
    local, station, clock = loads.local, loads.station, loads.station.store_clock
    store = enter(station.stores, op)
    footprints.place_store(store.primary, op)
    store.secondary.first = store.secondary.end = -1
    raise_floor(station)
    clock.store = station.stores.count
    wait_for_executes(station, clock, claim_of(store.primary), False)
    cover_store(local, op)
    may_race = False
    for index in range(1, local.piece_pool.used + 1):
        piece = items(local.pieces)[index]
        may_race |= wait_for_loads(loads, items(local.tiles)[piece.tile], piece.rows, store, True)
        _read_cells(state, piece.tile, piece.rows, piece.cells)
    if state.read_conflict:
        _report_conflict(state, op)
    if may_race:
        unordered.check_against_loads(loads, state.findings, clock, store.command)
    if op.config.has_normalizations and op.local.space == Space.ACCUMULATOR:
        _normalize(state, op, store.command)
    copy(store.clock, clock)
    if exceeds_claim(store.primary):
        station.stores.last_unclaimed = station.stores.count
    if exceeds_claim(store.primary) or station.executes.last_unclaimed > clock.written:
        unordered.check_against_executes(loads, state.findings, clock, store.primary, store.command)
    if _has_bytes(state.access):
        _add(state, state.writes, 0)
        _check(state, state.reads, state.access, Race.STORE_AFTER_LOAD)


@compiled
def _outcome(state: State, errors: int) -> int:
    """An entry point's result. `errors` is the count of errors before the command."""
    loads = state.loads
    if loads.is_over_limit:
        loads.is_over_limit = False
        return findings.TOO_MANY_LOADS
    failed = out_of_memory(state.reads) | out_of_memory(state.writes)
    failed |= loads.load_pool.failed | loads.writer_pool.failed
    failed |= loads.conflict_pool.failed | loads.local.piece_pool.failed
    if failed:
        return findings.OUT_OF_MEMORY
    return findings.RACE if state.findings.errors != errors else findings.FINE


@inlined
def _on_other(state: State, op: Op) -> int:
    loads, errors = state.loads, state.findings.errors
    if op.kind == Kind.LOAD or op.kind == Kind.STORE:
        _describe(state.access, op)
        if op.kind == Kind.LOAD:
            _load(state, op)
        else:
            _store(state, op)
        state.pages.count = 0
    elif op.kind == Kind.CONFIG_EXECUTE:
        note_issue(state.command, op)
        raise_floor(loads.station)
        on_config(state.array, loads.station, state.findings, state.command)
    elif op.kind == Kind.FENCE:
        finish_all(loads.station, state.preloaded)
        finish_loads(loads)
        wait_until_drained(state.array)
        state.second_set.funct = 0
        forget(state.reads)
        forget(state.writes)
    return _outcome(state, errors)


@inlined
def _on_execute(state: State, op: Op) -> int:
    loads, errors = state.loads, state.findings.errors
    if op.kind == Kind.PRELOAD:
        _preload(state, op)
    else:
        _compute(state, op)
    state.preloaded = op.kind == Kind.PRELOAD
    if loads.local.piece_pool.failed | loads.conflict_pool.failed:
        return findings.OUT_OF_MEMORY
    return findings.RACE if state.findings.errors != errors else findings.FINE


@outlined
def _on_unusual(state: State, op: Op) -> int:
    unaliased(op)
    return _on_other(state, op) if op.kind > Kind.COMPUTE else _on_execute(state, op)


@entry
def on_command(state: State, op: Op) -> int:
    """Check the next command or fence."""
    unaliased(state)
    unaliased(op)
    state.latest_index = op.index
    # Two copies, each specialised to its test.
    if is_usual(op, Kind.PRELOAD):
        return _on_execute(state, op)
    if is_usual(op, Kind.COMPUTE):
        return _on_execute(state, op)
    return _on_unusual(state, op)


@entry
def on_loop(state: State, op: Op, loop: Loop) -> int:
    """Check the command that starts a hardware loop, before the commands that it expands to."""
    loops, errors = state.loops, state.findings.errors
    loops.is_running = loops.command.funct != 0 and loops.command.index == state.latest_index
    state.latest_index = op.index
    note_issue(state.command, op)
    on_launch(loops, state.findings, loop, state.command, op.config.scratchpad_rows)
    return findings.RACE if state.findings.errors != errors else findings.FINE


@entry
def on_host_access(state: State, access: Access) -> int:
    """Check a load or store by the host. Its `funct` is HOST_LOAD or HOST_STORE."""
    if not _has_bytes(access):
        return findings.FINE
    is_store, errors = access.command.funct == findings.HOST_STORE, state.findings.errors
    raced = _check(state, state.writes, access, Race.HOST_WRITE if is_store else Race.HOST_READ)
    if is_store and not raced:
        _check(state, state.reads, access, Race.HOST_WRITE)
    state.pages.count = 0
    return _outcome(state, errors)
