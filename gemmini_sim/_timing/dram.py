"""L2's memory port: one channel out and one back, with a fixed-latency DRAM behind them.

Two kinds of message never reach DRAM and are answered just outside L2: the release of a clean
victim, and the request for permission to overwrite a whole line. Their answers yield to refill data
on the way back, so under a stream of misses they wait for a gap, and hold their MSHRs meanwhile.
"""

from gemmini_sim._native import compiled, inlined, outlined
from gemmini_sim._timing import latencies
from gemmini_sim._timing.resources import NEVER, Pool, give, peek, size, take
from gemmini_sim._timing.state import State, wake
from gemmini_sim._timing.state.memory import REFILL_RING, Memory
from gemmini_sim._timing.state.station import Unit

_TO_DRAM_AND_BACK = latencies.MSHR_TO_DRAM + latencies.DRAM_TO_L2


@inlined
def make_ready(state: State, pool: Pool, index: int, cycle: int) -> None:
    """Let an MSHR answer its request from `cycle` on."""
    give(pool, cycle, index)
    wake(state, Unit.RESPOND, max(cycle, state.cache.respond_free_at))


@inlined
def _read_line(state: State, index: int, cycle: int) -> None:
    memory, sizes, mshr = state.memory, state.sizes, state.cache.mshrs[index]
    memory.lines_read += 1
    arrives = cycle + _TO_DRAM_AND_BACK + sizes.dram_latency
    if arrives > memory.return_free_at + 1:
        memory.refilling_from = arrives
    mshr.refill = max(arrives, memory.return_free_at)
    memory.return_free_at = mshr.refill + sizes.refill_cycles
    memory.refills[memory.refills_made % REFILL_RING] = mshr.refill
    first_beat = mshr.line << latencies.LINE_BITS - sizes.beat_bits
    memory.refill_beats[memory.refills_made % REFILL_RING] = first_beat
    memory.refills_made += 1
    memory.refills[memory.refills_made % REFILL_RING] = NEVER
    memory.refills_past = max(memory.refills_past, memory.refills_made + 1 - REFILL_RING)
    last = memory.return_free_at - 1
    mshr.retires = max(mshr.retires, last)
    # Only a request for the start of the line is answered while the rest still arrives.
    from_start = state.requests[mshr.current].address % latencies.LINE_BYTES == 0
    make_ready(state, state.cache.missed, index, mshr.refill if from_start else last)


@inlined
def _acquire(state: State, index: int, ready: int) -> bool:
    """Send a miss in the next gap between write-backs. False if it must wait, and block the rest.

    It waits until that gap is known, or until the queue of requests for permission has room.
    """
    memory = state.memory
    cycle = max(ready, memory.request_free_at)
    if state.cache.mshrs[index].overwrites:
        cycle = max(cycle, memory.permission_free_at)
    if memory.writing_from <= cycle < memory.writing_until:
        cycle = memory.writing_until
    if cycle > state.now + latencies.VICTIM_READ:
        # A write-back that is not known yet would go first.
        wake(state, Unit.MEMORY, cycle - latencies.VICTIM_READ)
        return False
    if state.cache.mshrs[index].overwrites:
        if size(memory.permissions) == latencies.PERMISSION_QUEUE_DEPTH:
            return False
        give(memory.permissions, cycle + latencies.LOCAL_ROUND_TRIP, index)
        wake(state, Unit.MEMORY, cycle + latencies.LOCAL_ROUND_TRIP)
        memory.permission_free_at = cycle + latencies.PERMISSION_TURNS
    else:
        _read_line(state, index, cycle)
    memory.request_free_at = cycle + 1
    return True


@inlined
def _release(state: State, index: int, ready: int) -> int:
    """Release or write back a miss's victim. Returns when the miss can be sent."""
    memory, sizes, mshr = state.memory, state.sizes, state.cache.mshrs[index]
    cycle = max(ready, memory.release_free_at)
    if mshr.writes_back:
        memory.lines_written += 1
        memory.release_free_at = cycle + sizes.refill_cycles
        if cycle + latencies.VICTIM_READ > memory.writing_until:
            memory.writing_from = cycle + latencies.VICTIM_READ
        memory.writing_until = memory.release_free_at + latencies.VICTIM_READ
        mshr.retires = memory.writing_until + _TO_DRAM_AND_BACK + sizes.dram_latency
        # The acknowledgement comes back among the refills.
        memory.return_free_at += 1
    else:
        memory.release_free_at = cycle + latencies.DIRECTORY_WRITE
        mshr.releasing = True
        if memory.releases.earliest == NEVER:
            wake(state, Unit.MEMORY, cycle + latencies.LOCAL_ROUND_TRIP)
        give(memory.releases, cycle + latencies.LOCAL_ROUND_TRIP, index)
    return cycle + 1


@inlined
def _can_release(memory: Memory) -> bool:
    return size(memory.releases) != latencies.RELEASE_QUEUE_DEPTH


@outlined
def _send_waiting(state: State) -> None:
    memory = state.memory
    while memory.evictions.earliest < NEVER and _can_release(memory):
        ready = memory.evictions.earliest
        index = take(memory.evictions)
        give(memory.acquires, _release(state, index, ready), index)
    acquires = memory.acquires
    while acquires.earliest < NEVER and _acquire(state, peek(acquires), acquires.earliest):
        take(acquires)


@inlined
def send_misses(state: State) -> None:
    """Send the waiting misses in order, each after its victim."""
    if min(state.memory.evictions.earliest, state.memory.acquires.earliest) < NEVER:
        _send_waiting(state)


@inlined
def start_miss(state: State, index: int, has_victim: bool, ready: int) -> None:
    """Send a new miss, or make it wait behind the others."""
    memory = state.memory
    is_first = min(memory.evictions.earliest, memory.acquires.earliest) == NEVER
    if not is_first or (has_victim and not _can_release(memory)):
        give(memory.evictions if has_victim else memory.acquires, ready, index)
        _send_waiting(state)
        return
    if has_victim:
        ready = _release(state, index, ready)
    if not _acquire(state, index, ready):
        give(memory.acquires, ready, index)


@compiled
def return_gap(state: State, cycle: int) -> int:
    """The first cycle from `cycle` on with no known refill. `cycle` must not be in the past."""
    memory, length = state.memory, state.sizes.refill_cycles
    if cycle + 1 >= memory.refilling_from:
        # Unlike the search below, this counts the cycles of write-backs' acknowledgements.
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
    """The start of the first refill that may still block the data array, or NEVER."""
    return memory.refills[memory.refills_past % REFILL_RING]


@compiled
def data_bank_free_at(state: State, cycle: int, beat: int) -> int:
    """When the beat at an address can use the data array. Refills go first at each bank."""
    memory, sizes = state.memory, state.sizes
    while cycle >= next_refill(memory):
        since = cycle - next_refill(memory)
        refilled = memory.refill_beats[memory.refills_past % REFILL_RING]
        if since >= sizes.refill_cycles:
            memory.refills_past += 1
        elif (refilled + (since >> sizes.refill_beat_bits) - beat) % latencies.DATA_BANKS != 0:
            break
        else:
            cycle += 1
    return cycle
