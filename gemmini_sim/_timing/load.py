"""The load controller and the read DMA: rows become Gets, and beats become SRAM writes."""

from gemmini_sim._native import items, kernel, trailing_zeros
from gemmini_sim._timing.latencies import (
    LOAD_SCALE_LATENCY,
    LOAD_SCALE_MULTIPLIERS,
    NARROW_LOAD_DEPTH,
    NARROW_LOAD_STAGES,
    RESPONSE_BUFFER_BEATS,
    ROW_QUEUE_DEPTH,
    WIDE_LOAD_STAGES,
    ZERO_FILL_STAGES,
)
from gemmini_sim._timing.moves import finish_move, next_piece, send, start_move
from gemmini_sim._timing.resources import NEVER, earliest, give, next_free, occupy, taken
from gemmini_sim._timing.state import (
    ACCUMULATOR_READ_PORTS,
    ACCUMULATOR_WRITE_PORTS,
    NO_PORT,
    SHORT_RING,
    Entry,
    Loader,
    Request,
    State,
    Unit,
    wake,
)
from gemmini_sim._timing.station import pop, ticket


@kernel
def _write_rows(state: State, entry: Entry, cycle: int, count: int) -> int:
    """Write `count` rows in the first cycles that the array leaves free; returns the last."""
    if entry.first.port == NO_PORT:
        return cycle + count - 1
    port = state.ports[entry.first.port]
    adds = entry.accumulates and entry.first.port >= ACCUMULATOR_WRITE_PORTS
    while count > 0:
        run = count
        if cycle < port.quiet_from:
            cycle = next_free(port, cycle)
            run = min(count, trailing_zeros(taken(port, cycle)))
        occupy(port, cycle, run)
        if adds:
            read_port = entry.first.port - ACCUMULATOR_WRITE_PORTS + ACCUMULATOR_READ_PORTS
            occupy(state.ports[read_port], cycle, run)
        cycle += run
        count -= run
    return cycle - 1


@kernel
def _fill_zeros(state: State, entry: Entry) -> None:
    loader = state.loader
    per_row = entry.blocks * entry.copies
    first = max(loader.started + ZERO_FILL_STAGES, loader.zero_free_at)
    last = _write_rows(state, entry, first, entry.rows * per_row)
    loader.zero_free_at = last + 1
    pop(state, Unit.LOAD, max(loader.started + 1, last - per_row - 1))
    finish_move(state, Unit.LOAD, loader.slot, last)


@kernel
def _plan_writes(state: State, entry: Entry, request: Request, address: int, length: int) -> None:
    """Count the local rows that a Get touches, and those that must wait for its last byte."""
    build, beat_bits = state.front.op.build, state.sizes.beat_bits
    element_bytes = build.accumulator_bytes if entry.wide else build.element_bytes
    row_bits = build.dim_bits + trailing_zeros(element_bytes)
    column = state.loader.offset & ((1 << row_bits) - 1)
    skipped = address - request.address
    request.useful_beats = ((skipped + length - 1) >> beat_bits) + 1
    request.segments = ((column + length - 1) >> row_bits) + 1
    before_last = ((request.useful_beats - 1) << beat_bits) - skipped
    early = (before_last + column) >> row_bits if before_last >> row_bits > 0 else 0
    request.late_segments = max(request.segments - early, 1)


@kernel
def _request_rows(state: State) -> None:
    """Send the current load's Gets for as long as there is a source id for them."""
    loader, gets = state.loader, state.gets
    entry = state.queues[Unit.LOAD].entries[loader.slot]
    while earliest(gets.sources) < NEVER:
        if loader.offset == 0:
            room = loader.takes[(loader.rows_taken - ROW_QUEUE_DEPTH) % SHORT_RING]
            loader.handed = max(loader.handed + 1, room)
            gets.free_at = max(gets.free_at, loader.handed + 2)
            loader.takes[loader.rows_taken % SHORT_RING] = gets.free_at - 1
            loader.rows_taken += 1
        cycle = max(gets.free_at, earliest(gets.sources))
        gets.free_at = cycle + 1
        address = entry.address + loader.row * entry.stride + loader.offset
        length = next_piece(state, address, entry.row_bytes - loader.offset)
        request = send(state, gets, address, length, cycle)
        request.slot = loader.slot
        _plan_writes(state, entry, request, address, length)
        entry.requests += 1
        loader.offset += length
        if loader.offset == entry.row_bytes:
            loader.offset = 0
            loader.row += 1
            if loader.row == entry.rows:
                entry.requests -= 1
                loader.active = False
                pop(state, Unit.LOAD, max(loader.started + 1, loader.handed))
                wake(state, Unit.LOAD, state.queues[Unit.LOAD].free_at)
                return


@kernel
def step_load(state: State) -> None:
    loader, queue = state.loader, state.queues[Unit.LOAD]
    if loader.active:
        return
    loader.started = start_move(state, Unit.LOAD)
    if loader.started == NEVER:
        return
    loader.slot = ticket(queue, queue.popped).slot
    entry = queue.entries[loader.slot]
    if entry.address == 0:
        _fill_zeros(state, entry)
        wake(state, Unit.LOAD, queue.free_at)
        return
    loader.active = True
    loader.row = 0
    loader.handed = loader.started - 1
    entry.requests = 1
    _request_rows(state)


@kernel
def response_room(loader: Loader, beats: int) -> int:
    """When the DMA has drawn enough out of the buffers for `beats` more to fit in them."""
    displaced = loader.beats_taken + min(beats, RESPONSE_BUFFER_BEATS) - 1 - RESPONSE_BUFFER_BEATS
    return loader.beat_takes[displaced % SHORT_RING]


@kernel
def receive(state: State, number: int, first_beat: int, last_beat: int) -> None:
    """Take in a Get's beats, which reach the DMA between two cycles, and write its rows."""
    loader, request = state.loader, state.requests[number]
    entry = state.queues[Unit.LOAD].entries[request.slot]
    first_beat = max(first_beat, loader.merger_free_at)
    last_beat = max(last_beat, first_beat + request.beats - 1)
    last_useful = last_beat - request.beats + request.useful_beats
    merged = max(last_useful + request.late_segments, first_beat + request.segments)

    stages, depth, pace = NARROW_LOAD_STAGES, NARROW_LOAD_DEPTH, 1
    if entry.wide:
        stages = depth = WIDE_LOAD_STAGES
    elif entry.scaled:
        pace = max(state.sizes.dim // LOAD_SCALE_MULTIPLIERS, 1)
        stages += LOAD_SCALE_LATENCY + pace
    writes = request.segments * entry.copies
    unhindered = merged + stages + (entry.copies - 1) * pace
    last_write = max(unhindered, loader.write_free_at - 1 + writes * pace)
    last_write = _write_rows(state, entry, last_write - writes + 1, writes)
    loader.write_free_at = last_write + 1
    # A full pipeline holds back the merger, the merger the bus, and the bus L2.
    merged = max(merged, last_write - (depth + entry.copies - 1) * pace)
    loader.merger_free_at = max(merged, last_beat + 1)
    for beat in range(request.beats):
        taken_at = last_beat - request.beats + 1 + beat
        loader.beat_takes[(loader.beats_taken + beat) % SHORT_RING] = taken_at
    loader.beats_taken += request.beats

    items(state.log)[entry.log].landed = last_beat
    entry.requests -= 1
    if entry.requests == 0:
        finish_move(state, Unit.LOAD, request.slot, last_write)
    give(state.gets.sources, last_beat + 1, number)
    if loader.active:
        _request_rows(state)
