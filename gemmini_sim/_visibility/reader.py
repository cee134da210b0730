"""What each command, fence and host access does to the visibility state."""

from gemmini_sim._isa.decode import Kind, Op, Operand, Space
from gemmini_sim._native import Record, entry, inlined, items, kernel, outlined
from gemmini_sim._visibility.dram import Pending, add, find, forget, out_of_memory
from gemmini_sim._visibility.findings import HOST_STORE, Access, Findings, Race, file
from gemmini_sim._visibility.loads import (
    NEVER,
    Loads,
    begin_load,
    drop,
    find_contest,
    finish_all,
    note_wait,
    settle,
)
from gemmini_sim._visibility.rows import (
    Placement,
    Run,
    Stamp,
    cover_operand,
    cover_store,
    first_row,
    low_bits,
    run_of,
    stamp,
    stamp_run,
    wait,
)

FINE, RACE, OUT_OF_MEMORY = 0, 1, -1
"""What the entry points return. RACE is a finding of severity "error"."""


class State(Record):
    loads: Loads
    preloaded: bool
    """A preload awaits its compute."""
    contested: bool
    """The current command has read a cell that two loads raced for."""
    access: Access
    place: Placement
    """The current move's."""
    reads: Pending
    writes: Pending
    findings: Findings


@kernel
def is_near(state: State, address: int, size: int, is_store: bool) -> bool:
    """False if an aligned scalar access by the host can race with nothing, and needs no check."""
    writes, reads, last = state.writes.extent, state.reads.extent, address + size - 1
    return (last >= writes.low and address <= writes.high) or (
        is_store and last >= reads.low and address <= reads.high
    )


@kernel
def _read_cells(state: State, tile: int, rows: int, cells: int) -> None:
    if not state.contested:
        state.contested = find_contest(state.loads, tile, rows, cells, state.findings.current)


@outlined
def _file_contest(state: State, op: Op) -> None:
    state.contested = False
    reader = state.findings.current.reader
    reader.funct, reader.index, reader.site = op.funct, op.index, op.site
    file(state.findings, Race.LOAD_AFTER_LOAD)


@kernel
def _adds(operand: Operand) -> bool:
    return operand.accumulates and operand.space != Space.SCRATCHPAD


@outlined
def _use_piece(state: State, index: int, rows: int, cells: int, writes: bool, adds: bool) -> None:
    """An execute command meets the loads of a rectangle that it reads or writes."""
    loads = state.loads
    local, clock = loads.local, loads.execute_clock
    tile = items(local.tiles)[index]
    if tile.unexecuted & rows != 0:
        tile.unexecuted &= ~rows
        wait(local, clock, Stamp.LOADED, index, rows)
        note_wait(loads, tile, rows, clock.execute, NEVER)
    if tile.contests != 0:
        if writes and not adds:
            settle(loads, tile, rows, cells)
        else:
            _read_cells(state, index, rows, cells)


@kernel
def _use(
    state: State, operand: Operand, transposed: bool, offset: int, stride: int, writes: bool
) -> None:
    """Wait for an operand's rows, and add them to the pieces."""
    if operand.space == Space.GARBAGE:
        return
    local = state.loads.local
    rows, columns = operand.rows, operand.columns
    if transposed:
        rows, columns = columns, rows
    start = local.piece_pool.used + 1
    cover_operand(local, first_row(local, operand), offset, rows, stride, low_bits(columns))
    for number in range(start, local.piece_pool.used + 1):
        piece = items(local.pieces)[number]
        _use_piece(state, piece.tile, piece.rows, piece.cells, writes, _adds(operand))
        if writes:
            wait(local, state.loads.execute_clock, Stamp.STORED, piece.tile, piece.rows)


@inlined
def _use_rows(state: State, index: int, rows: int, operand: Operand, writes: bool) -> None:
    local = state.loads.local
    tile = items(local.tiles)[index]
    if tile.unexecuted & rows | tile.contests != 0:
        _use_piece(state, index, rows, low_bits(operand.columns), writes, _adds(operand))
    if writes:
        wait(local, state.loads.execute_clock, Stamp.STORED, index, rows)


@inlined
def _use_run(state: State, operand: Operand, writes: bool) -> Run:
    run = run_of(state.loads.local, operand)
    _use_rows(state, run.tile, run.rows, operand, writes)
    if run.next_rows != 0:
        _use_rows(state, run.next_tile, run.next_rows, operand, writes)
    return run


@inlined
def _has_cells(operand: Operand) -> bool:
    return operand.space != Space.GARBAGE and operand.columns != 0


@inlined
def _execute_plainly(state: State, op: Op) -> bool:
    """`_execute` for the usual case, which needs no pieces. False means that it did nothing."""
    local, clock = state.loads.local, state.loads.execute_clock
    if not op.execute.is_plain:
        return False
    if op.kind == Kind.PRELOAD:
        if _has_cells(op.stationary):
            stamp_run(local, clock, Stamp.ARRAY_READ, _use_run(state, op.stationary, False))
        return True
    if _has_cells(op.streamed) or not (state.preloaded and _has_cells(op.a) and _has_cells(op.c)):
        return False
    read = _use_run(state, op.a, False)
    stamp_run(local, clock, Stamp.ARRAY_WROTE, _use_run(state, op.c, True))
    stamp_run(local, clock, Stamp.ARRAY_READ, read)
    return True


@outlined
def _execute(state: State, op: Op) -> None:
    """C counts as the compute's, since the preload that names it completes only with that."""
    loads, registers = state.loads, op.execute
    local, clock = loads.local, loads.execute_clock
    local.piece_pool.used = 0
    in_ws = registers.weight_stationary
    if op.kind == Kind.PRELOAD:
        _use(state, op.stationary, in_ws and registers.transpose_b, 0, 1, False)
    else:
        _use(state, op.a, registers.transpose_a, 0, registers.a_stride, False)
        _use(state, op.streamed, not in_ws and registers.transpose_b, 0, 1, False)
    read = local.piece_pool.used
    if op.kind == Kind.COMPUTE and state.preloaded:
        # OS drains the array from its last row, which stays where a stride of 1 would put it.
        offset = 0 if in_ws else (local.dim - 1) * (1 - registers.c_stride)
        _use(state, op.c, False, offset, registers.c_stride, True)
    for number in range(1, local.piece_pool.used + 1):
        piece = items(local.pieces)[number]
        kind = Stamp.ARRAY_READ if number <= read else Stamp.ARRAY_WROTE
        stamp(local, clock, kind, piece.tile, piece.rows)


@kernel
def _describe(access: Access, op: Op) -> None:
    access.funct, access.index, access.site, access.cycle = op.funct, op.index, op.site, -1
    access.address, access.stride = op.address, op.stride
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


@kernel
def _has_bytes(access: Access) -> bool:
    return access.planes > 0 and access.rows > 0 and access.row_bytes > 0


@kernel
def _check(state: State, pending: Pending, access: Access, race: int) -> bool:
    findings = state.findings
    if not find(pending, state.loads, access, race == Race.STORE_AFTER_LOAD, findings.current):
        return False
    file(findings, race)
    return True


@outlined
def _load(state: State, op: Op) -> bool:
    loads, place, slot = state.loads, state.place, op.loads[op.slot]
    in_scratchpad = op.local.space == Space.SCRATCHPAD
    place.row = first_row(loads.local, op.local)
    place.rows, place.columns = op.local.rows, op.local.columns
    place.block_stride = slot.block_stride if op.blocks > 1 else 0
    place.pixel_repeats = slot.pixel_repeats if in_scratchpad else 1
    place.accumulates = _adds(op.local)
    load = begin_load(loads, place, state.access)
    if not _has_bytes(state.access):
        drop(loads, load)
        return False
    add(state.reads, loads, state.access, load)
    return _check(state, state.writes, state.access, Race.LOAD_AFTER_STORE)


@outlined
def _store(state: State, op: Op) -> bool:
    loads = state.loads
    local, clock = loads.local, loads.store_clock
    clock.store += 1
    cover_store(local, op)
    pieces, end = items(local.pieces), local.piece_pool.used + 1
    for number in range(1, end):
        piece = pieces[number]
        wait(local, clock, Stamp.LOADED, piece.tile, piece.rows)
        wait(local, clock, Stamp.ARRAY_WROTE, piece.tile, piece.rows)
        note_wait(loads, items(local.tiles)[piece.tile], piece.rows, NEVER, clock.store)
        _read_cells(state, piece.tile, piece.rows, piece.cells)
    for number in range(1, end):
        stamp(local, clock, Stamp.STORED, pieces[number].tile, pieces[number].rows)
    if state.contested:
        _file_contest(state, op)
    if not _has_bytes(state.access):
        return False
    add(state.writes, loads, state.access, 0)
    return _check(state, state.reads, state.access, Race.STORE_AFTER_LOAD)


@kernel
def _outcome(state: State, raced: bool) -> int:
    loads = state.loads
    failed = out_of_memory(state.reads) | out_of_memory(state.writes)
    failed |= loads.load_pool.failed | loads.writer_pool.failed
    failed |= loads.contest_pool.failed | loads.local.piece_pool.failed
    return OUT_OF_MEMORY if failed else RACE if raced else FINE


@entry
def on_command(state: State, op: Op) -> int:
    """Take the next command or fence."""
    if op.kind == Kind.PRELOAD or op.kind == Kind.COMPUTE:
        loads = state.loads
        loads.execute_clock.execute += 1
        if not _execute_plainly(state, op):
            _execute(state, op)
        state.preloaded = op.kind == Kind.PRELOAD
        if state.contested:
            _file_contest(state, op)
        return OUT_OF_MEMORY if loads.local.piece_pool.failed | loads.contest_pool.failed else FINE
    if op.kind == Kind.LOAD or op.kind == Kind.STORE:
        _describe(state.access, op)
        return _outcome(state, _load(state, op) if op.kind == Kind.LOAD else _store(state, op))
    if op.kind == Kind.FENCE:
        finish_all(state.loads)
        forget(state.reads)
        forget(state.writes)
    return FINE


@entry
def on_host_access(state: State, access: Access) -> int:
    """Check a load or store by the host. Its `funct` is HOST_LOAD or HOST_STORE."""
    if not _has_bytes(access):
        return FINE
    is_store = access.funct == HOST_STORE
    raced = _check(state, state.writes, access, Race.HOST_WRITE if is_store else Race.HOST_READ)
    if is_store and not raced:
        raced = _check(state, state.reads, access, Race.HOST_WRITE)
    return _outcome(state, raced)
