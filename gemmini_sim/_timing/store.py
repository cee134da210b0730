"""The store controller and the write DMA: SRAM reads become rows, and rows become Puts.

A store completes with its last SRAM read, well before its bytes land.
"""

from gemmini_sim._native import compiled, items, outlined
from gemmini_sim._timing.execute import bank_free_at, results_known_until
from gemmini_sim._timing.latencies import (
    ACCUMULATOR_READ,
    ACCUMULATOR_READ_DEPTH,
    ACCUMULATOR_SCALE,
    PUT_BUFFER_BEATS,
    SCRATCHPAD_READ,
    STORE_DISPATCH_DEPTH,
    STORE_ISSUE_DEPTH,
)
from gemmini_sim._timing.moves import finish_move, next_piece, send, start_move
from gemmini_sim._timing.resources import NEVER, SHORT_RING, give, next_free
from gemmini_sim._timing.state import State, wake
from gemmini_sim._timing.state.controllers import (
    ACCUMULATOR_READ_PORTS,
    ACCUMULATOR_WRITE_PORTS,
    NO_PORT,
    Block,
    Storer,
)
from gemmini_sim._timing.state.station import Entry, Unit
from gemmini_sim._timing.station import note_busy, pop, ticket


@compiled
def _block(storer: Storer, number: int) -> Block:
    return storer.blocks[number % SHORT_RING]


@compiled
def _buffer_room(state: State) -> int:
    """When the buffers on the way to L2 can take another Put."""
    puts = state.puts
    number, beats = puts.sent, 0
    while beats < PUT_BUFFER_BEATS and number > 0:
        number -= 1
        beats += state.storer.sent_beats[number % SHORT_RING]
    if beats < PUT_BUFFER_BEATS:
        return 0
    return NEVER if number >= puts.admitted else state.storer.admissions[number % SHORT_RING]


@compiled
def _send_row(state: State, block: Block) -> bool:
    """Put the bytes that the writer holds; false if it has to wait for L2."""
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
    """Hand the writer every block that has been read, for as long as it can go on."""
    storer = state.storer
    while _send_row(state, _block(storer, storer.blocks_accepted - 1)):
        if storer.blocks_accepted == storer.blocks_read:
            return
        block = _block(storer, storer.blocks_accepted)
        ready = block.read + SCRATCHPAD_READ
        if block.from_accumulator:
            ready = _scaled_at(storer, storer.blocks_accepted) + ACCUMULATOR_SCALE
        block.accepted = max(ready, storer.writer_free_at)
        storer.blocks_accepted += 1
        storer.writer_free_at = block.accepted + 1
        state.puts.free_at = max(state.puts.free_at, block.accepted + 1)


@compiled
def _scaled_at(storer: Storer, number: int) -> int:
    """When a block enters the accumulator's scaler, which takes a place in the issue queue."""
    room = _block(storer, number - STORE_ISSUE_DEPTH).accepted
    return max(_block(storer, number).read + ACCUMULATOR_READ, room)


@compiled
def _read_room(storer: Storer, from_accumulator: bool) -> int:
    """When the pipeline behind the SRAM can take another block."""
    number = storer.blocks_read
    depth = STORE_ISSUE_DEPTH + (ACCUMULATOR_READ_DEPTH if from_accumulator else 0)
    if number - depth >= storer.blocks_accepted:
        return NEVER
    if from_accumulator:
        return _scaled_at(storer, number - ACCUMULATOR_READ_DEPTH) + 1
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
    # The array's writes are known a crossing of the array ahead; its reads only as they come.
    horizon = state.now
    if from_accumulator:
        horizon = max(horizon, results_known_until(state) - state.sizes.dim)
        port += ACCUMULATOR_READ_PORTS - ACCUMULATOR_WRITE_PORTS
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
            storer.slot = ticket(queue, queue.popped).slot
            storer.row = 0
        entry = queue.entries[storer.slot]
        if not _read_block(state, entry):
            return
        if storer.row == entry.rows:
            storer.active = False
            handed = _block(storer, storer.blocks_read - 1 - STORE_DISPATCH_DEPTH).read + 1
            pop(state, Unit.STORE, max(storer.started + 1, handed))
            finish_move(state, Unit.STORE, storer.slot, _block(storer, storer.blocks_read - 1).read)


@compiled
def _resume(state: State) -> None:
    storer = state.storer
    if _block(storer, storer.blocks_accepted - 1).length > 0:
        wake(state, Unit.STORE, state.now)


@compiled
def note_admission(state: State, cycle: int) -> None:
    """L2 takes the oldest Put."""
    state.storer.admissions[state.puts.admitted % SHORT_RING] = cycle
    _resume(state)


@outlined
def acknowledge(state: State, number: int, cycle: int) -> None:
    """A Put's acknowledgement reaches the DMA."""
    items(state.log)[state.requests[number].log].landed = cycle
    state.puts.latency += cycle - state.requests[number].sent
    state.idle_at = max(state.idle_at, cycle + 1)
    note_busy(state.queues[Unit.STORE], cycle)
    give(state.puts.sources, cycle + 1, number)
    _resume(state)
