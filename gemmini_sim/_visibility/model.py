"""What each command, fence and host access does to the visibility state."""

from gemmini_sim._isa.decode import Kind, Op, Operand, Space
from gemmini_sim._isa.extent import result_row
from gemmini_sim._isa.loops.state import Loop
from gemmini_sim._native import Record, compiled, copy, entry, inlined, items, outlined
from gemmini_sim._visibility.array import Array, on_compute, on_config
from gemmini_sim._visibility.dram import Pending, add, find, forget, out_of_memory
from gemmini_sim._visibility.findings import (
    FINE,
    HOST_STORE,
    OUT_OF_MEMORY,
    RACE,
    TOO_MANY_LOADS,
    Access,
    Findings,
    Issued,
    Race,
    file,
    note_issue,
)
from gemmini_sim._visibility.footprints import (
    banks_of,
    place_a,
    place_b_or_d,
    place_c,
    place_load,
    place_store,
)
from gemmini_sim._visibility.loads import (
    Loads,
    begin_load,
    drop,
    find_contest,
    finish_loads,
    settle,
    wait_for_loads,
)
from gemmini_sim._visibility.loops import Loops, on_launch
from gemmini_sim._visibility.rows import (
    Placement,
    cover_operand,
    cover_store,
    first_row,
    low_bits,
    run_of,
)
from gemmini_sim._visibility.station import (
    Entry,
    Footprint,
    claim_of,
    close_pair,
    enter,
    entry_at,
    finish_all,
    is_exposed,
    raise_floor,
    wait_for_executes,
    wait_for_stores,
)
from gemmini_sim._visibility.unordered import (
    check_accumulator_load,
    check_adding_result,
    check_against_executes,
    check_against_loads,
    check_against_stores,
)


class State(Record):
    loads: Loads
    preloaded: bool
    """A preload awaits its compute."""
    contested: bool
    """The current command has read a cell that two loads raced for."""
    latest_index: int
    array: Array
    command: Issued
    access: Access
    place: Placement
    footprint: Footprint
    """The current move's."""
    reads: Pending
    writes: Pending
    loops: Loops
    findings: Findings


@compiled
def is_near(state: State, address: int, size: int, is_store: bool) -> bool:
    """False if an aligned scalar access by the host can race with nothing, and needs no check."""
    writes, reads, last = state.writes.extent, state.reads.extent, address + size - 1
    return (last >= writes.low and address <= writes.high) or (
        is_store and last >= reads.low and address <= reads.high
    )


@compiled
def _read_cells(state: State, tile: int, rows: int, cells: int) -> None:
    if not state.contested:
        state.contested = find_contest(state.loads, tile, rows, cells, state.findings.current)


@outlined
def _file_contest(state: State, op: Op) -> None:
    state.contested = False
    note_issue(state.findings.current.reader, op)
    file(state.findings, Race.LOAD_AFTER_LOAD)


@inlined
def _adds(operand: Operand) -> bool:
    return operand.accumulates and operand.space == Space.ACCUMULATOR


@compiled
def _cover(state: State, operand: Operand, transposed: bool, offset: int, stride: int) -> None:
    local, rows, columns = state.loads.local, operand.rows, operand.columns
    if transposed:
        rows, columns = columns, rows
    if operand.space != Space.GARBAGE:
        cover_operand(local, first_row(local, operand), offset, rows, stride, low_bits(columns))


@outlined
def _meet_loads(state: State, op: Op) -> None:
    """An execute command meets the loads of its rows. C counts as the compute's, who writes it."""
    loads, registers = state.loads, op.execute
    local, station, in_ws = loads.local, loads.station, registers.weight_stationary
    number = station.executes.count
    local.piece_pool.used = 0
    if op.kind == Kind.PRELOAD:
        _cover(state, op.stationary, in_ws and registers.transpose_b, 0, 1)
    else:
        _cover(state, op.a, registers.transpose_a, 0, registers.a_stride)
        _cover(state, op.streamed, not in_ws and registers.transpose_b, 0, 1)
    read, is_suspect = local.piece_pool.used, False
    if op.kind == Kind.COMPUTE and state.preloaded:
        _cover(state, op.c, False, result_row(op) - op.c.row, registers.c_stride)
    for index in range(1, local.piece_pool.used + 1):
        piece = items(local.pieces)[index]
        tile = items(local.tiles)[piece.tile]
        if tile.unexecuted & piece.rows != 0:
            waiter = entry_at(station.executes, number - (index > read))
            is_suspect |= wait_for_loads(loads, tile, piece.rows, waiter, False)
        if tile.contests != 0:
            if index > read and not _adds(op.c):
                settle(loads, tile, piece.rows, piece.cells)
            else:
                _read_cells(state, piece.tile, piece.rows, piece.cells)
    if state.contested:
        _file_contest(state, op)
    if is_suspect:
        command = entry_at(station.executes, number).command
        check_against_loads(loads, state.findings, station.execute_clock, command)


@inlined
def _has_loads(state: State, operand: Operand) -> bool:
    """Whether `_meet_loads` has work on an operand whose rows are consecutive."""
    if operand.space == Space.GARBAGE:
        return False
    local = state.loads.local
    run = run_of(local, operand)
    tile = items(local.tiles)[run.tile]
    found = tile.unexecuted & run.rows | tile.contests
    if run.next_rows != 0:
        tile = items(local.tiles)[run.next_tile]
        found |= tile.unexecuted & run.next_rows | tile.contests
    return found != 0


@inlined
def _enter_execute(state: State, op: Op) -> Entry:
    station = state.loads.station
    entered = enter(station.executes, op)
    station.execute_clock.execute = station.executes.count
    entered.is_preload = op.kind == Kind.PRELOAD
    return entered


@inlined
def _close(state: State, entered: Entry) -> None:
    station = state.loads.station
    copy(entered.clock, station.execute_clock)
    if is_exposed(entered.primary) | is_exposed(entered.secondary):
        station.executes.exposed = station.executes.count


@inlined
def _preload(state: State, op: Op) -> None:
    station, registers = state.loads.station, op.execute
    preload = _enter_execute(state, op)
    place_c(preload.primary, op)
    transposed = registers.weight_stationary and registers.transpose_b
    place_b_or_d(preload.secondary, op, op.stationary, transposed)
    wait_for_stores(station, station.execute_clock, claim_of(preload.primary))
    if not registers.is_plain or _has_loads(state, op.stationary):
        _meet_loads(state, op)
    _close(state, preload)


@inlined
def _compute(state: State, op: Op) -> None:
    loads, registers = state.loads, op.execute
    station, has_result = loads.station, state.preloaded and op.c.space != Space.GARBAGE
    compute = _enter_execute(state, op)
    place_a(compute.primary, op)
    transposed = not registers.weight_stationary and registers.transpose_b
    place_b_or_d(compute.secondary, op, op.streamed, transposed)
    has_loads = not registers.is_plain or _has_loads(state, op.a) or _has_loads(state, op.streamed)
    if has_loads or (has_result and _has_loads(state, op.c)):
        _meet_loads(state, op)
    on_compute(state.array, station, state.findings, op, state.preloaded)
    _close(state, compute)
    if has_result:
        preload, clock = (
            entry_at(station.executes, station.executes.count - 1),
            station.execute_clock,
        )
        close_pair(station, preload)
        if station.stores.exposed > clock.store or is_exposed(preload.primary):
            check_against_stores(loads, state.findings, clock, preload.primary, preload.command)
        if _adds(op.c):
            check_adding_result(loads, state.findings, preload)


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
    elif pool.stride != 0 or pool.size != 0:
        access.plane_stride = pool.image_columns * op.stride
        access.planes = pool.pooled_rows if pool.stride != 0 else pool.tile_rows
        access.rows = pool.pooled_columns if pool.stride != 0 else pool.tile_columns


@compiled
def _has_bytes(access: Access) -> bool:
    return access.planes > 0 and access.rows > 0 and access.row_bytes > 0


@compiled
def _check(state: State, pending: Pending, access: Access, race: int) -> bool:
    findings = state.findings
    if not find(pending, state.loads, access, race == Race.STORE_AFTER_LOAD, findings.current):
        return False
    file(findings, race)
    return True


@outlined
def _load(state: State, op: Op) -> None:
    loads, place, slot, footprint = state.loads, state.place, op.loads[op.slot], state.footprint
    station, clock, command = loads.station, loads.station.load_clock, state.access.command
    place_load(footprint, op)
    raise_floor(station)
    wait_for_stores(station, clock, claim_of(footprint))
    wait_for_executes(station, clock, claim_of(footprint), True)
    if is_exposed(footprint) or station.executes.exposed > clock.written:
        check_against_executes(loads, state.findings, clock, footprint, command)
    if is_exposed(footprint) or station.stores.exposed > clock.store:
        check_against_stores(loads, state.findings, clock, footprint, command)
    place.row = first_row(loads.local, op.local)
    place.rows, place.columns = op.local.rows, op.local.columns
    place.block_stride = slot.block_stride if op.blocks > 1 else 0
    place.pixel_repeats = slot.pixel_repeats if op.local.space == Space.SCRATCHPAD else 1
    place.accumulates, place.is_zeros = _adds(op.local), op.address == 0
    if op.local.space == Space.ACCUMULATOR:
        place.banks = banks_of(loads.local, footprint)
        check_accumulator_load(loads, state.findings, place, command)
    load = begin_load(loads, place, claim_of(footprint), state.access)
    if _has_bytes(state.access):
        add(state.reads, loads, state.access, load)
        _check(state, state.writes, state.access, Race.LOAD_AFTER_STORE)
    else:
        drop(loads, load)


@outlined
def _store(state: State, op: Op) -> None:
    loads = state.loads
    local, station, clock = loads.local, loads.station, loads.station.store_clock
    store = enter(station.stores, op)
    place_store(store.primary, op)
    store.secondary.first = store.secondary.end = -1
    raise_floor(station)
    clock.store = station.stores.count
    wait_for_executes(station, clock, claim_of(store.primary), False)
    cover_store(local, op)
    is_suspect = False
    for index in range(1, local.piece_pool.used + 1):
        piece = items(local.pieces)[index]
        is_suspect |= wait_for_loads(loads, items(local.tiles)[piece.tile], piece.rows, store, True)
        _read_cells(state, piece.tile, piece.rows, piece.cells)
    if state.contested:
        _file_contest(state, op)
    if is_suspect:
        check_against_loads(loads, state.findings, clock, store.command)
    copy(store.clock, clock)
    if is_exposed(store.primary):
        station.stores.exposed = station.stores.count
    if is_exposed(store.primary) or station.executes.exposed > clock.written:
        check_against_executes(loads, state.findings, clock, store.primary, store.command)
    if _has_bytes(state.access):
        add(state.writes, loads, state.access, 0)
        _check(state, state.reads, state.access, Race.STORE_AFTER_LOAD)


@compiled
def _outcome(state: State, errors: int) -> int:
    """`errors` is how many had been filed before the command."""
    loads = state.loads
    if loads.is_crowded:
        loads.is_crowded = False
        return TOO_MANY_LOADS
    failed = out_of_memory(state.reads) | out_of_memory(state.writes)
    failed |= loads.load_pool.failed | loads.writer_pool.failed
    failed |= loads.contest_pool.failed | loads.local.piece_pool.failed
    return OUT_OF_MEMORY if failed else RACE if state.findings.errors != errors else FINE


@outlined
def _on_other(state: State, op: Op) -> int:
    loads, errors = state.loads, state.findings.errors
    if op.kind == Kind.LOAD or op.kind == Kind.STORE:
        _describe(state.access, op)
        if op.kind == Kind.LOAD:
            _load(state, op)
        else:
            _store(state, op)
    elif op.kind == Kind.CONFIG_EXECUTE:
        note_issue(state.command, op)
        raise_floor(loads.station)
        on_config(state.array, loads.station, state.findings, state.command)
    elif op.kind == Kind.FENCE:
        finish_all(loads.station, state.preloaded)
        finish_loads(loads)
        forget(state.reads)
        forget(state.writes)
    return _outcome(state, errors)


@entry
def on_command(state: State, op: Op) -> int:
    """Take the next command or fence."""
    state.latest_index, loads, errors = op.index, state.loads, state.findings.errors
    if op.kind > Kind.COMPUTE:
        return _on_other(state, op)
    if op.kind == Kind.PRELOAD:
        _preload(state, op)
    else:
        _compute(state, op)
    state.preloaded = op.kind == Kind.PRELOAD
    if loads.local.piece_pool.failed | loads.contest_pool.failed:
        return OUT_OF_MEMORY
    return RACE if state.findings.errors != errors else FINE


@entry
def on_loop(state: State, op: Op, loop: Loop) -> int:
    """Take the command that starts a hardware loop, before those that it expands to."""
    loops, errors = state.loops, state.findings.errors
    loops.is_running = loops.command.funct != 0 and loops.command.index == state.latest_index
    state.latest_index = op.index
    note_issue(state.command, op)
    on_launch(loops, state.findings, loop, state.command, op.config.scratchpad_rows)
    return RACE if state.findings.errors != errors else FINE


@entry
def on_host_access(state: State, access: Access) -> int:
    """Check a load or store by the host. Its `funct` is HOST_LOAD or HOST_STORE."""
    if not _has_bytes(access):
        return FINE
    is_store, errors = access.command.funct == HOST_STORE, state.findings.errors
    raced = _check(state, state.writes, access, Race.HOST_WRITE if is_store else Race.HOST_READ)
    if is_store and not raced:
        _check(state, state.reads, access, Race.HOST_WRITE)
    return _outcome(state, errors)
