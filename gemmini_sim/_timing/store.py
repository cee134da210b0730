"""The store controller and the write DMA: SRAM reads become rows, and rows become Puts.

A store completes with its last SRAM read, well before L2 acknowledges its last Put.
"""

from gemmini_sim._native import compiled, items, outlined
from gemmini_sim._timing import latencies
from gemmini_sim._timing.execute import bank_free_at, results_known_until
from gemmini_sim._timing.moves import finish_move, next_piece, send, start_move
from gemmini_sim._timing.resources import NEVER, SHORT_RING, give, next_free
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


@compiled
def _block(storer: Storer, number: int) -> Block:
    return storer.blocks[number % SHORT_RING]


@compiled
def _buffer_room(state: State) -> int:
    """When the buffers on the way to L2 can take another Put."""
    puts = state.puts
    number, beats = puts.sent, 0
    while beats < latencies.PUT_BUFFER_BEATS and number > 0:
        number -= 1
        beats += state.storer.sent_beats[number % SHORT_RING]
    if beats < latencies.PUT_BUFFER_BEATS:
        return 0
    return NEVER if number >= puts.admitted else state.storer.admissions[number % SHORT_RING]


@compiled
def _send_row(state: State, block: Block) -> bool:
    """Send Puts for the block that the write DMA holds; false if it has to wait for L2."""
    storer, puts = state.storer, state.puts
    while block.length > 0:
        cycle = max(puts.free_at, puts.sources.earliest, _buffer_room(state))
        if cycle >= NEVER:
            return False
        length = next_piece(state, block.address, block.length)
        request = send(state, puts, block.address, length, cycle)
        request.log = block.log
        storer.sent_beats[(puts.sent - 1) % SHORT_RING] = request.beats
        block.address += length
        block.length -= length
        puts.free_at = cycle + request.beats
        storer.writer_free_at = puts.free_at - 1
    return True


@compiled
def _write_blocks(state: State) -> None:
    """Hand the write DMA each block that has been read, until it has to wait."""
    storer = state.storer
    while _send_row(state, _block(storer, storer.blocks_accepted - 1)):
        if storer.blocks_accepted == storer.blocks_read:
            return
        block = _block(storer, storer.blocks_accepted)
        ready = block.read + latencies.SCRATCHPAD_READ
        if block.from_accumulator:
            ready = _scaled_at(storer, storer.blocks_accepted) + latencies.ACCUMULATOR_SCALE
        block.accepted = max(ready, storer.writer_free_at)
        storer.blocks_accepted += 1
        storer.writer_free_at = block.accepted + 1
        state.puts.free_at = max(state.puts.free_at, block.accepted + 1)


@compiled
def _scaled_at(storer: Storer, number: int) -> int:
    """When a block enters the accumulator's scaler, which takes a place in the issue queue."""
    room = _block(storer, number - latencies.STORE_ISSUE_DEPTH).accepted
    return max(_block(storer, number).read + latencies.ACCUMULATOR_READ, room)


@compiled
def _read_room(storer: Storer, from_accumulator: bool) -> int:
    """When the pipeline behind the SRAM can take another block."""
    number = storer.blocks_read
    depth = latencies.STORE_ISSUE_DEPTH + latencies.ACCUMULATOR_READ_DEPTH * from_accumulator
    if number - depth >= storer.blocks_accepted:
        return NEVER
    if from_accumulator:
        return _scaled_at(storer, number - latencies.ACCUMULATOR_READ_DEPTH) + 1
    return _block(storer, number - depth).accepted


@compiled
def _read_block(state: State, entry: Entry) -> bool:
    """Make the store's next SRAM read, which has the lowest priority; false if it must wait."""
    storer, port = state.storer, entry.first.port
    from_accumulator = ACCUMULATOR_WRITE_PORTS <= port < NO_PORT
    cycle = max(storer.started, _block(storer, storer.blocks_read - 1).read) + 1
    cycle = max(cycle, _read_room(storer, from_accumulator), storer.blocked_until)
    if cycle >= NEVER:
        return False
    # The array's writes are known while rows are still crossing it; its reads only as they come.
    horizon = state.now
    if from_accumulator:
        horizon = max(horizon, results_known_until(state) - state.sizes.dim)
        port += WRITE_TO_READ_PORT
    elif port != NO_PORT:
        cycle = bank_free_at(state.array, port, cycle)
    cycle = next_free(state.ports[port], cycle)
    if cycle > horizon:
        storer.blocked_until = cycle
        wake(state, Unit.STORE, cycle)
        return False
    block = _block(storer, storer.blocks_read)
    storer.blocks_read += 1
    block.read = cycle
    block.from_accumulator = from_accumulator
    block.length = 0
    storer.block += 1
    if storer.block >= entry.blocks:
        line, row = divmod(storer.row, entry.line_rows)
        block.address = entry.address + line * entry.line_stride + row * entry.stride
        block.length = entry.row_bytes
        block.log = entry.log
        storer.block = 0
        storer.row += 1
    return True


@outlined
def step_store(state: State) -> None:
    storer, queue = state.storer, state.queues[Unit.STORE]
    while True:
        _write_blocks(state)
        if not storer.active:
            storer.started = start_move(state, Unit.STORE)
            if storer.started == NEVER:
                return
            storer.active = True
            storer.slot = queued(queue, 0).slot
            storer.row = 0
        entry = queue.entries[storer.slot]
        if not _read_block(state, entry):
            return
        if storer.row == entry.rows:
            storer.active = False
            last = storer.blocks_read - 1
            handed = _block(storer, last - latencies.STORE_DISPATCH_DEPTH).read + 1
            pop(state, Unit.STORE, max(storer.started + 1, handed))
            finish_move(state, Unit.STORE, storer.slot, _block(storer, last).read)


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


@outlined
def acknowledge(state: State, number: int, cycle: int) -> None:
    """Record that a Put's acknowledgement reaches the DMA at `cycle`."""
    items(state.log)[state.requests[number].log].landed = cycle
    state.puts.latency += cycle - state.requests[number].sent
    state.idle_at = max(state.idle_at, cycle + 1)
    note_busy(state.queues[Unit.STORE], cycle)
    give(state.puts.sources, cycle + 1, number)
    _resume(state)
