"""What loads and stores share: how a controller starts a move, and how bytes become requests."""

from gemmini_sim._isa.decode import Kind
from gemmini_sim._native import compiled, inlined, leading_zeros, outlined
from gemmini_sim._timing import station
from gemmini_sim._timing.latencies import DMA_TO_L2
from gemmini_sim._timing.resources import NEVER, POOL_SIZE, give, size, take
from gemmini_sim._timing.state import State, wake
from gemmini_sim._timing.state.controllers import Channel, Request
from gemmini_sim._timing.state.station import Unit


@outlined
def start_move(state: State, unit: int) -> int:
    """Pop CONFIGs and start the next move. Returns its cycle, or NEVER if it must wait."""
    queue = state.queues[unit]
    while True:
        cycle = max(station.arrival(queue, 0), queue.free_at)
        if cycle >= NEVER:
            station.await_command(state, unit, 0)
            return NEVER
        if station.queued(queue, 0).kind <= Kind.STORE:
            break
        station.pop(state, unit, cycle)
    cycle = max(cycle, queue.trackers.earliest)
    if cycle > state.now:
        wake(state, unit, cycle)
        return NEVER
    if size(queue.trackers) < queue.moves:
        station.note_busy(queue, cycle)
    take(queue.trackers)
    station.note_start(state, queue, queue.entries[station.queued(queue, 0).slot], cycle)
    return cycle


@outlined
def finish_move(state: State, unit: int, slot: int, cycle: int) -> None:
    """Complete a move whose last SRAM access is at `cycle`."""
    queue = state.queues[unit]
    station.note_busy(queue, cycle + 1)
    give(queue.trackers, cycle + 2, 0)
    station.complete(state, unit, slot, cycle + 1)
    wake(state, unit, cycle + 2)


@compiled
def next_piece(state: State, address: int, length: int) -> int:
    """How many of `length` bytes one request can carry."""
    largest = state.sizes.largest_request
    return min(length, largest - (address & (largest - 1)))


@inlined
def fit(state: State, request: Request, address: int, length: int) -> None:
    """Make a request the smallest aligned window that holds `length` bytes at `address`."""
    window = 1 << max(64 - leading_zeros(address ^ (address + length - 1)), state.sizes.beat_bits)
    request.address = address & -window
    request.shape.beats = window >> state.sizes.beat_bits
    request.whole = length == window


@inlined
def send(state: State, channel: Channel, number: int, length: int, cycle: int) -> None:
    """Send a request that carries `length` useful bytes."""
    state.requests[number].sent, sent = cycle, channel.sent
    channel.requests[sent % POOL_SIZE] = number
    channel.sent = sent + 1
    channel.payload_bytes += length
    if sent == channel.admitted:
        channel.arrives = cycle + DMA_TO_L2
        wake(state, Unit.ADMIT, max(cycle + DMA_TO_L2, state.cache.admit_free_at))
