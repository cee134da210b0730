"""The load controller and the read DMA: rows become Gets, and beats become SRAM writes."""

from gemmini_sim._isa.counter_fields import Event
from gemmini_sim._native import compiled, copy, inlined, items, outlined, trailing_zeros
from gemmini_sim._timing import latencies
from gemmini_sim._timing.execute import results_known_at, results_known_until
from gemmini_sim._timing.moves import count_requests, finish_move, fit, next_piece, send, start_move
from gemmini_sim._timing.resources import (
    NEVER,
    SHORT_RING,
    give,
    next_free,
    occupy,
    occupy_some,
    take,
    taken,
)
from gemmini_sim._timing.scaler import scale
from gemmini_sim._timing.shortcuts import Shortcut, is_on
from gemmini_sim._timing.state import State, occupy_for_write, wake
from gemmini_sim._timing.state.controllers import (
    ACCUMULATOR_WRITE_PORTS,
    NO_PORT,
    Loader,
    Request,
    Writes,
)
from gemmini_sim._timing.state.station import Entry, Unit
from gemmini_sim._timing.station import pop, queued


@outlined
def _write_rows(state: State, writes: Writes) -> bool:
    """Write rows in the first cycles that the array leaves free; false if some have to wait.

    The array can hold an accumulator bank for thousands of cycles, but its writes are known only a
    little ahead, so a load's writes are placed no further ahead than that. A small array is crossed
    sooner than the load's own pipeline, which must not wait for an array that has nothing to do.
    """
    entry = state.queues[Unit.LOAD].entries[writes.slot]
    number, cycle, horizon = entry.first.port, writes.cycle, NEVER
    if number == NO_PORT:
        writes.cycle += writes.count
        writes.count = 0
        return True
    if number >= ACCUMULATOR_WRITE_PORTS:
        horizon = results_known_until(state)
        executes = state.queues[Unit.EXECUTE]
        if executes.issued == executes.popped:
            horizon = max(horizon, state.now + state.sizes.load_lead)
    port = state.ports[number]
    while writes.count > 0:
        run = writes.count
        if cycle < port.quiet_from:
            cycle = next_free(port, cycle)
            run = min(run, trailing_zeros(taken(port, cycle)))
        if cycle >= horizon:
            writes.cycle = cycle
            wake(state, Unit.LOAD, results_known_at(state, cycle))
            return False
        run = min(run, horizon - cycle)
        occupy_for_write(state, number, entry.accumulates, cycle, run)
        cycle += run
        writes.count -= run
    writes.cycle = cycle
    return True


@outlined
def _hand_over(state: State, cycle: int) -> None:
    """The controller gives the DMA the last row of its load, and is free for the next."""
    loader = state.loader
    loader.active = False
    if state.counters.enabled:
        rows = state.queues[Unit.LOAD].entries[loader.slot].rows
        last = max(cycle, loader.first_handed + rows - 1)
        count_requests(state, Event.LOAD_WAIT, loader.started, loader.first_handed, last, rows)
    pop(state, Unit.LOAD, max(loader.started + 1, cycle))
    wake(state, Unit.LOAD, state.queues[Unit.LOAD].free_at)


@compiled
def _fill_zeros(state: State) -> None:
    loader, queue = state.loader, state.queues[Unit.LOAD]
    if _write_rows(state, loader.zeros):
        entry, last = queue.entries[loader.slot], loader.zeros.cycle - 1
        _hand_over(state, last - entry.blocks * entry.copies - 1)
        finish_move(state, Unit.LOAD, loader.slot, last)


@compiled
def _plan_writes(state: State, entry: Entry, request: Request, address: int, length: int) -> None:
    """Count the local rows that a Get touches, and those that must wait for its last byte."""
    row_bits, beat_bits, shape = entry.row_bits, state.sizes.beat_bits, request.shape
    column = state.loader.offset & ((1 << row_bits) - 1)
    skipped = address - request.address
    last_useful = (skipped + length - 1) >> beat_bits
    shape.segments = ((column + length - 1) >> row_bits) + 1
    before_last = (last_useful << beat_bits) - skipped
    early = (before_last + column) >> row_bits if before_last >> row_bits > 0 else 0
    shape.merge_delay = last_useful + 1 - shape.beats + max(shape.segments - early, 1)


@outlined
def _plan_get(state: State, entry: Entry, request: Request) -> int:
    """Describe the Get for the next bytes of the current row. Returns how many it carries."""
    loader = state.loader
    address = loader.address + loader.offset
    length = next_piece(state, address, entry.row_bytes - loader.offset)
    fit(state, request, address, length)
    request.shape.slot = loader.slot
    _plan_writes(state, entry, request, address, length)
    window = request.shape.beats << state.sizes.beat_bits
    if length == entry.row_bytes and entry.stride & (window - 1) == 0:
        loader.is_uniform = is_on(state, Shortcut.UNIFORM_ROWS)
        copy(loader.shape, request.shape)
    loader.offset = loader.offset + length if loader.offset + length < entry.row_bytes else 0
    return length


@inlined
def _request(state: State, number: int, free_at: int) -> None:
    """Send the current load's next Get, with a source id that is free from `free_at`."""
    loader, gets, request = state.loader, state.gets, state.requests[number]
    entry, cycle = state.queues[Unit.LOAD].entries[loader.slot], gets.free_at
    if loader.offset == 0:
        row = loader.rows_taken
        room = loader.takes[(row - state.sizes.queue_depth) % SHORT_RING]
        loader.handed = handed = max(loader.handed + 1, room)
        cycle = max(cycle, handed + 2)
        loader.rows_taken = row + 1
        loader.takes[row % SHORT_RING] = cycle - 1
    cycle = max(cycle, free_at)
    gets.free_at, length = cycle + 1, entry.row_bytes
    if loader.is_uniform:
        request.address = loader.address & -(loader.shape.beats << state.sizes.beat_bits)
        copy(request.shape, loader.shape)
    else:
        length = _plan_get(state, entry, request)
    send(state, gets, number, length, cycle)
    entry.requests += 1
    if loader.offset == 0:
        loader.address += entry.stride
        loader.rows_left -= 1
        if loader.rows_left == 0:
            entry.requests -= 1
            _hand_over(state, loader.handed)


@outlined
def _request_rows(state: State) -> None:
    """Send the current load's Gets until it has none left, or there is no source id."""
    sources = state.gets.sources
    while state.loader.active and sources.earliest < NEVER:
        free_at = sources.earliest
        _request(state, take(sources), free_at)


@compiled
def response_room(loader: Loader, beats: int) -> int:
    """When the response buffers have drained enough to take `beats` more."""
    displaced = loader.beats_taken - 1 - max(latencies.RESPONSE_BUFFER_BEATS - beats, 0)
    return loader.beat_takes[displaced % SHORT_RING]


@inlined
def _finish_get(state: State, number: int, last_beat: int, merged: int) -> None:
    """Retire a Get whose rows have all been written."""
    loader, request = state.loader, state.requests[number]
    entry, last_write = state.queues[Unit.LOAD].entries[request.shape.slot], loader.data.cycle - 1
    # Back-pressure: a full pipeline stalls the merger, which stalls the bus and so L2.
    if not entry.scaled or last_write > loader.scaler.written:
        merged = max(merged, last_write - entry.pipeline_cycles * max(entry.pace * entry.scaled, 1))
    # The merger loses a cycle if its last row leaves just as a final, unused beat comes in.
    loader.merger_free_at = last_beat + 2 if merged == last_beat else max(merged, last_beat + 1)
    place, taken_at = loader.beats_taken, last_beat + 1 - request.shape.beats
    loader.beats_taken = end = (place + request.shape.beats) % SHORT_RING
    while place != end:
        loader.beat_takes[place] = taken_at
        place, taken_at = (place + 1) % SHORT_RING, taken_at + 1

    state.gets.latency += last_beat - request.sent
    items(state.log)[entry.log].landed = last_beat
    entry.requests -= 1
    if entry.requests == 0:
        finish_move(state, Unit.LOAD, request.shape.slot, last_write)
    if loader.active and loader.zeros.count == 0:
        # The load under way has taken every other source id.
        _request(state, number, last_beat + 1)
    else:
        give(state.gets.sources, last_beat + 1, number)


@outlined
def _finish_receiving(state: State) -> None:
    loader = state.loader
    if _write_rows(state, loader.data):
        _finish_get(state, loader.receiving, loader.last_beat, loader.merged)


@inlined
def receive(state: State, number: int, first_beat: int, last_beat: int) -> None:
    """Take in a Get's beats, which reach the DMA between two cycles, and write its rows."""
    loader, request = state.loader, state.requests[number]
    entry = state.queues[Unit.LOAD].entries[request.shape.slot]
    first_beat = max(first_beat, loader.merger_free_at)
    last_beat = max(last_beat, first_beat + request.shape.beats - 1)
    merged = max(last_beat + request.shape.merge_delay, first_beat + request.shape.segments)
    writes = request.shape.segments * entry.copies
    resumes = max(loader.data.cycle - 1, first_beat + entry.stages)
    last_write = max(merged + entry.write_delay, resumes + writes)
    if entry.scaled:
        merged, last_write = scale(state, entry, request.shape, first_beat, merged)
    elif not (entry.wide or loader.scaler.in_step):
        loader.scaler.round_open = False
        loader.scaler.rows += request.shape.segments * entry.scaler_copies
    first_write, port = last_write - writes + 1, state.ports[entry.first.port]
    is_quiet = entry.first.port < ACCUMULATOR_WRITE_PORTS and first_write >= port.quiet_from
    if is_quiet and is_on(state, Shortcut.QUIET_WRITES):
        if writes < 64:
            occupy_some(port, first_write, ~(-1 << writes))
        else:
            occupy(port, first_write, writes)
        loader.data.cycle = last_write + 1
        _finish_get(state, number, last_beat, merged)
        return
    loader.data.slot = request.shape.slot
    loader.data.cycle = first_write
    loader.data.count = writes
    loader.receiving = number
    loader.last_beat = last_beat
    loader.merged = merged
    _finish_receiving(state)


@outlined
def step_load(state: State) -> None:
    loader, queue = state.loader, state.queues[Unit.LOAD]
    if loader.data.count > 0:
        _finish_receiving(state)
        wake(state, Unit.RESPOND, state.now)
    if not loader.active:
        loader.started = start_move(state, Unit.LOAD)
        if loader.started == NEVER:
            return
        loader.active = True
        loader.slot = queued(queue, 0).slot
        entry = queue.entries[loader.slot]
        if entry.address == 0:
            loader.zeros.slot, loader.first_handed = loader.slot, loader.started
            first_write = loader.started + 1 + state.sizes.repeater_stages
            loader.zeros.cycle = max(first_write, loader.zeros.cycle)
            loader.zeros.count = entry.rows * entry.blocks * entry.copies
        else:
            loader.rows_left, loader.address, loader.is_uniform = entry.rows, entry.address, False
            room = loader.takes[(loader.rows_taken - state.sizes.queue_depth) % SHORT_RING]
            loader.handed, loader.first_handed = loader.started - 1, max(loader.started, room)
            entry.requests = 1
            _request_rows(state)
    if loader.zeros.count > 0:
        _fill_zeros(state)
