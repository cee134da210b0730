"""What loads and stores share: how a controller starts a move, and how bytes become requests."""

from gemmini_sim._isa.counter_fields import Event
from gemmini_sim._isa.decode import Kind
from gemmini_sim._native import compiled, inlined, leading_zeros, outlined
from gemmini_sim._timing import profile, station
from gemmini_sim._timing.resources import NEVER, give, size, take
from gemmini_sim._timing.state import State, wake
from gemmini_sim._timing.state.controllers import FIRST_PUT, Channel, Request
from gemmini_sim._timing.tlb import put_on_bus, translate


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
    if state.profile.length:
        profile.note_move_end(state, unit, queue.entries[slot])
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
    channel.payload_bytes += length
    beats = state.requests[number].shape.beats
    channel.beats += beats
    channel.counted_bytes += (beats << state.sizes.beat_bits) * (beats if number < FIRST_PUT else 1)
    if state.pages.is_on | state.counters.enabled:
        translate(state, number, cycle)
    else:
        put_on_bus(state, channel, number, cycle)


@outlined
def count_requests(state: State, wait: int, started: int, first: int, last: int, rows: int) -> None:
    """Count a controller's states for one move. It handed over `rows`, from `first` to `last`.

    `wait` is the first of the controller's three events.
    """
    totals = state.counters.totals
    totals[wait] += first - started
    totals[wait + 1] += max(last - first, 1)
    totals[Event.LOAD_QUEUE_WAIT if wait == Event.LOAD_WAIT else Event.STORE_QUEUE_WAIT] += (
        last + 1 - started - rows
    )
