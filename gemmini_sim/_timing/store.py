"""The store controller and the write DMA: SRAM reads become rows, and rows become Puts.

A store completes with its last SRAM read, well before L2 acknowledges its last Put.
"""

from gemmini_sim._isa.counter_fields import Event
from gemmini_sim._native import compiled, inlined, items, outlined
from gemmini_sim._timing import latencies
from gemmini_sim._timing.execute import bank_free_at, results_known_until
from gemmini_sim._timing.moves import count_requests, finish_move, fit, next_piece, send, start_move
from gemmini_sim._timing.normalizer import normalize
from gemmini_sim._timing.resources import NEVER, SHORT_RING, give, next_free, take
from gemmini_sim._timing.state import State, wake
from gemmini_sim._timing.state.controllers import (
    ACCUMULATOR_WRITE_PORTS,
    NO_PORT,
    WRITE_TO_READ_PORT,
    Block,
    Storer,
)
from gemmini_sim._timing.state.station import Entry, Unit
from gemmini_sim._timing.station import note_busy, pop, queued
from gemmini_sim._timing.tlb import holds_up_puts


@compiled
def _block(storer: Storer, number: int) -> Block:
    return storer.blocks[number % SHORT_RING]


@inlined
def _buffer_room(state: State) -> int:
    """When the buffers on the way to L2 can take another Put."""
    number = state.storer.oldest_put
    return NEVER if number >= state.puts.admitted else state.storer.admissions[number % SHORT_RING]


@inlined
def _fill_buffers(storer: Storer, number: int, beats: int) -> None:
    """Add the latest Put to the buffers on the way to L2."""
    storer.sent_beats[number % SHORT_RING] = beats
    oldest, later = storer.oldest_put, storer.later_beats + beats
    while later >= latencies.PUT_BUFFER_BEATS:
        oldest += 1
        later -= storer.sent_beats[oldest % SHORT_RING]
    storer.oldest_put, storer.later_beats = oldest, later


@inlined
def _send_row(state: State, block: Block) -> bool:
    """Send Puts for the block that the write DMA holds; false if it has to wait for L2."""
    storer, puts = state.storer, state.puts
    while not holds_up_puts(state):
        if block.length == 0:
            return True
        cycle = max(puts.free_at, puts.sources.earliest, _buffer_room(state))
        if cycle >= NEVER:
            return False
        address, number = block.address, storer.puts_made
        storer.puts_made = number + 1
        length = next_piece(state, address, block.length)
        block.address = address + length
        block.length -= length
        source = take(puts.sources)
        request = state.requests[source]
        fit(state, request, address, length)
        beats, request.log = request.shape.beats, block.log
        if state.counters.enabled:
            state.counters.totals[Event.WRITE_DMA_ACTIVE] += cycle + beats - puts.free_at
        send(state, puts, source, length, cycle)
        _fill_buffers(storer, number, beats)
        puts.free_at = cycle + beats
        storer.writer_free_at = cycle + beats - 1
    return False


@inlined
def _write_blocks(state: State) -> bool:
    """Hand the write DMA each block that has been read; false if it has to wait for L2."""
    storer = state.storer
    block = _block(storer, storer.blocks_accepted - 1)
    while _send_row(state, block):
        number = storer.blocks_accepted
        if number == storer.blocks_read:
            return True
        block = _block(storer, number)
        ready = block.ready
        if block.from_accumulator:
            ready = _scaled_at(state, number) + state.sizes.store_scale_latency
        block.accepted = accepted = max(ready, storer.writer_free_at)
        storer.blocks_accepted = number + 1
        storer.writer_free_at = accepted + 1
        state.puts.free_at = max(state.puts.free_at, accepted + 1)
    return False


@inlined
def _scaler_depth(state: State) -> int:
    """A block in the accumulator's scaler also takes a place in the issue queue."""
    return min(state.sizes.queue_depth, state.sizes.store_scale_latency)


@compiled
def _scaled_at(state: State, number: int) -> int:
    """When a block enters the accumulator's scaler."""
    room = _block(state.storer, number - _scaler_depth(state)).accepted
    return max(_block(state.storer, number).ready, room)


@compiled
def _read_room(state: State, from_accumulator: bool) -> int:
    """When the pipeline behind the SRAM can take another block."""
    storer, number = state.storer, state.storer.blocks_read
    if not from_accumulator:
        number -= state.sizes.queue_depth
        return NEVER if number >= storer.blocks_accepted else _block(storer, number).accepted
    number -= 1 if state.sizes.has_normalizer else latencies.ACCUMULATOR_READ_DEPTH
    if number - _scaler_depth(state) >= storer.blocks_accepted:
        return NEVER
    return state.normalizer.taken if state.sizes.has_normalizer else _scaled_at(state, number) + 1


@outlined
def _left_normalizer_at(state: State) -> int:
    number = state.storer.blocks_read - 1
    return _scaled_at(state, number) if _block(state.storer, number).from_accumulator else 0


@compiled
def _next_row(storer: Storer, entry: Entry) -> None:
    storer.block = 0
    storer.rows_left -= 1
    storer.left_in_line -= 1
    storer.address += entry.stride
    if storer.left_in_line == 0:
        storer.address = storer.line_address = storer.line_address + entry.line_stride
        storer.left_in_line = entry.line_rows


@inlined
def _read_block(state: State, entry: Entry) -> bool:
    """Make the store's next SRAM read, which has the lowest priority; false if it must wait."""
    storer, port = state.storer, entry.first.port
    from_accumulator = ACCUMULATOR_WRITE_PORTS <= port < NO_PORT
    cycle = _read_room(state, from_accumulator)
    if cycle >= NEVER:
        return False
    earliest = max(storer.started, storer.reads[0]) + 1
    cycle = max(cycle, earliest, storer.blocked_until)
    # The array's writes are known while rows are still crossing it; its reads only as they come.
    horizon = state.now
    if from_accumulator:
        horizon = max(horizon, results_known_until(state) - state.sizes.dim)
        port += WRITE_TO_READ_PORT
    elif port != NO_PORT:
        cycle = bank_free_at(state.array, port, cycle)
    if cycle < state.ports[port].quiet_from:
        cycle = next_free(state.ports[port], cycle)
    if cycle > horizon:
        storer.blocked_until = cycle
        wake(state, Unit.STORE, cycle)
        return False
    storer.reads[2], storer.reads[1], storer.reads[0] = storer.reads[1], storer.reads[0], cycle
    storer.block += 1
    is_last = storer.block >= entry.blocks
    ready = cycle + max(state.sizes.scratchpad_read, latencies.STORE_QUEUES)
    if from_accumulator:
        ready = cycle + latencies.ACCUMULATOR_READ
        if state.sizes.has_normalizer:
            ready = normalize(state, entry.norm, is_last, cycle + 1, _left_normalizer_at(state))
    if ready != NEVER:
        block = _block(storer, storer.blocks_read)
        storer.blocks_read += 1
        block.ready, block.from_accumulator = ready, from_accumulator
        block.address, block.length = storer.address, entry.row_bytes * is_last
        block.log = entry.log
    if is_last:
        _next_row(storer, entry)
    return True


@outlined
def _start_store(state: State) -> bool:
    storer, queue = state.storer, state.queues[Unit.STORE]
    storer.started = start_move(state, Unit.STORE)
    storer.active = storer.started != NEVER
    if storer.active:
        storer.slot = queued(queue, 0).slot
        entry = queue.entries[storer.slot]
        storer.address = storer.line_address = entry.address
        storer.rows_left, storer.left_in_line = entry.rows, entry.line_rows
        storer.first_handed = max(storer.started, storer.reads[1] + 1)
    return storer.active


@outlined
def _finish_store(state: State) -> None:
    storer = state.storer
    storer.active = False
    handed = storer.reads[latencies.STORE_DISPATCH_DEPTH] + 1
    if state.counters.enabled:
        entry = state.queues[Unit.STORE].entries[storer.slot]
        blocks = entry.rows * entry.blocks
        last = max(handed, storer.first_handed + blocks - 1)
        count_requests(state, Event.STORE_WAIT, storer.started, storer.first_handed, last, blocks)
    pop(state, Unit.STORE, max(storer.started + 1, handed))
    finish_move(state, Unit.STORE, storer.slot, storer.reads[0])


@outlined
def step_store(state: State) -> None:
    storer, can_send = state.storer, True
    while True:
        can_send = can_send and _write_blocks(state)
        if not (storer.active or _start_store(state)):
            return
        if not _read_block(state, state.queues[Unit.STORE].entries[storer.slot]):
            return
        if storer.rows_left == 0:
            _finish_store(state)


@compiled
def _resume(state: State) -> None:
    storer = state.storer
    if _block(storer, storer.blocks_accepted - 1).length > 0:
        wake(state, Unit.STORE, state.now)


@compiled
def note_admission(state: State, cycle: int) -> None:
    """Record that L2 has admitted the oldest Put."""
    state.storer.admissions[state.puts.admitted % SHORT_RING] = cycle
    _resume(state)


@inlined
def acknowledge(state: State, number: int, cycle: int) -> None:
    """Record that a Put's acknowledgement reaches the DMA at `cycle`."""
    items(state.log)[state.requests[number].log].landed = cycle
    state.puts.latency += cycle - state.requests[number].sent
    state.idle_at = max(state.idle_at, cycle + 1)
    note_busy(state.queues[Unit.STORE], cycle)
    give(state.puts.sources, cycle + 1, number)
    _resume(state)
