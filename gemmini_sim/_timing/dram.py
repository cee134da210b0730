"""L2's memory port: one channel out and one back, with a fixed-latency DRAM behind them.

Two kinds of message never reach DRAM and are answered just outside L2: the release of a clean
victim, and the request for permission to overwrite a whole line. Their answers yield to refill data
on the way back, so under a stream of misses they wait for a gap, and hold their MSHRs meanwhile.
"""

from gemmini_sim._native import compiled, inlined
from gemmini_sim._timing.latencies import (
    DIRECTORY_WRITE,
    DRAM_TO_L2,
    LINE_BYTES,
    LOCAL_ROUND_TRIP,
    MSHR_TO_DRAM,
    PERMISSION_QUEUE_DEPTH,
    RELEASE_QUEUE_DEPTH,
    VICTIM_READ,
)
from gemmini_sim._timing.resources import NEVER, Pool, give, peek, size, take
from gemmini_sim._timing.state import State, wake
from gemmini_sim._timing.state.memory import REFILL_RING, Memory
from gemmini_sim._timing.state.station import Unit


@inlined
def make_ready(state: State, pool: Pool, index: int, cycle: int) -> None:
    """An MSHR can answer its request from `cycle` on."""
    give(pool, cycle, index)
    wake(state, Unit.RESPOND, max(cycle, state.cache.respond_free_at))


@compiled
def _read_line(state: State, index: int, cycle: int) -> None:
    memory, sizes, mshr = state.memory, state.sizes, state.cache.mshrs[index]
    memory.lines_read += 1
    arrives = cycle + MSHR_TO_DRAM + sizes.dram_latency + DRAM_TO_L2
    if arrives > memory.return_free_at + 1:
        memory.refilling_from = arrives
    mshr.refill = max(arrives, memory.return_free_at)
    memory.return_free_at = mshr.refill + sizes.refill_cycles
    memory.refills[memory.refills_made % REFILL_RING] = mshr.refill
    memory.refills_made += 1
    memory.refills[memory.refills_made % REFILL_RING] = NEVER
    memory.refills_past = max(memory.refills_past, memory.refills_made + 1 - REFILL_RING)
    last = memory.return_free_at - 1
    mshr.retires = max(mshr.retires, last)
    # Only a request for the start of the line is answered while the rest still arrives.
    from_start = state.requests[mshr.current].address % LINE_BYTES == 0
    make_ready(state, state.cache.missed, index, mshr.refill if from_start else last)


@compiled
def _send_acquires(state: State) -> None:
    """Send the waiting misses in order, in the gaps between write-backs.

    A permission that finds its queue full blocks the rest.
    """
    memory = state.memory
    while memory.acquires.earliest < NEVER:
        cycle = max(memory.acquires.earliest, memory.request_free_at)
        if memory.writing_from <= cycle < memory.writing_until:
            cycle = memory.writing_until
        if cycle > state.now + VICTIM_READ:
            # A write-back that is not known yet would go first.
            wake(state, Unit.MEMORY, cycle - VICTIM_READ)
            return
        index = peek(memory.acquires)
        if state.cache.mshrs[index].overwrites:
            if size(memory.permissions) == PERMISSION_QUEUE_DEPTH:
                return
            give(memory.permissions, cycle + LOCAL_ROUND_TRIP, index)
            wake(state, Unit.MEMORY, cycle + LOCAL_ROUND_TRIP)
        else:
            _read_line(state, index, cycle)
        take(memory.acquires)
        memory.request_free_at = cycle + 1


@compiled
def _send_releases(state: State) -> None:
    """Give up the victims of the waiting misses, which go ahead only then."""
    memory, sizes = state.memory, state.sizes
    while memory.evictions.earliest < NEVER:
        if size(memory.releases) == RELEASE_QUEUE_DEPTH:
            return
        cycle = max(memory.evictions.earliest, memory.release_free_at)
        index = take(memory.evictions)
        mshr = state.cache.mshrs[index]
        memory.release_free_at = cycle + DIRECTORY_WRITE
        if mshr.writes_back:
            memory.lines_written += 1
            memory.release_free_at = cycle + sizes.refill_cycles
            if cycle + VICTIM_READ > memory.writing_until:
                memory.writing_from = cycle + VICTIM_READ
            memory.writing_until = memory.release_free_at + VICTIM_READ
            mshr.retires = memory.writing_until + MSHR_TO_DRAM + sizes.dram_latency + DRAM_TO_L2
            # The acknowledgement comes back among the refills.
            memory.return_free_at += 1
        else:
            mshr.releasing = True
            give(memory.releases, cycle + LOCAL_ROUND_TRIP, index)
            if size(memory.releases) == 1:
                wake(state, Unit.MEMORY, cycle + LOCAL_ROUND_TRIP)
        give(memory.acquires, cycle + 1, index)


@inlined
def send_misses(state: State) -> None:
    memory = state.memory
    if memory.evictions.earliest < NEVER:
        _send_releases(state)
    if memory.acquires.earliest < NEVER:
        _send_acquires(state)


@compiled
def return_gap(state: State, cycle: int) -> int:
    """The first cycle from `cycle`, which is not past, in which no known refill arrives."""
    memory, length = state.memory, state.sizes.refill_cycles
    if cycle + 1 >= memory.refilling_from:
        return max(cycle, memory.return_free_at)
    number = max(memory.refills_ended, memory.refills_made + 1 - REFILL_RING)
    while memory.refills[number % REFILL_RING] + length <= state.now:
        number += 1
    memory.refills_ended = number
    while memory.refills[number % REFILL_RING] <= cycle + 1:
        cycle = max(cycle, memory.refills[number % REFILL_RING] + length)
        number += 1
    return cycle


@compiled
def next_refill(memory: Memory) -> int:
    """When the first refill that may still be in the way of the data array starts, or NEVER."""
    return memory.refills[memory.refills_past % REFILL_RING]


@compiled
def data_bank_free_at(state: State, cycle: int, beat: int) -> int:
    """L2's data is in two banks, of odd and of even beats, and a refill has priority at both."""
    memory, sizes = state.memory, state.sizes
    while cycle >= next_refill(memory):
        since = cycle - next_refill(memory)
        if since >= sizes.refill_cycles:
            memory.refills_past += 1
        elif ((since >> sizes.refill_beat_bits) ^ beat) & 1:
            break
        else:
            cycle += 1
    return cycle
