"""The shared L2 cache and the DRAM behind it.

A request is admitted, in order, to the MSHR that owns its set or to an idle one. MSHRs then take
turns, in the order in which they become ready, at the one pipeline that answers requests.
"""

from gemmini_sim._native import items, kernel
from gemmini_sim._timing.latencies import (
    BUS_TO_DMA,
    DIRECTORY_READ,
    DRAM_TO_L2,
    L2_TO_BUS,
    LINE_BITS,
    LINE_BYTES,
    MSHR_TO_DRAM,
    PERMISSION_ROUND_TRIP,
    SECONDARY_REQUESTS,
)
from gemmini_sim._timing.load import receive, response_room
from gemmini_sim._timing.resources import NEVER, POOL_SIZE, earliest, give, take, withdraw
from gemmini_sim._timing.state import FIRST_PUT, REFILL_RING, Cache, Channel, State, Unit, wake
from gemmini_sim._timing.store import acknowledge, note_admission

_NONE = -1
_DIRTY = 1
HIT = -1


@kernel
def line_of(address: int) -> int:
    return (address >> LINE_BITS) & ((1 << (64 - LINE_BITS)) - 1)


@kernel
def look_up(state: State, line: int, writes: bool) -> int:
    """Bring a line into the directory. Returns HIT, or what it replaced (0 for an empty way).

    The victim comes from a 16-bit LFSR that steps at every look-up and ignores empty ways, so a
    footprint far smaller than the cache already loses lines.
    """
    cache, way_bits = state.cache, state.sizes.way_bits
    lfsr = cache.lfsr
    cache.lfsr = (
        lfsr << 1 | ((lfsr >> 15) ^ (lfsr >> 13) ^ (lfsr >> 12) ^ (lfsr >> 10)) & 1
    ) & 0xFFFF
    lines, tag = items(cache.lines), (line + 1) << 1
    first = (line & state.sizes.set_mask) << way_bits
    for way in range(first, first + (1 << way_bits)):
        if lines[way] & ~_DIRTY == tag:
            lines[way] |= writes
            return HIT
    victim = first + ((cache.lfsr & 0x3FF) >> (10 - way_bits))
    replaced = lines[victim]
    lines[victim] = tag | writes
    return replaced


@kernel
def _start(state: State, index: int, cycle: int, repeats: bool) -> None:
    """An MSHR takes up its current request; one for the line that it holds needs no look-up."""
    cache, sizes = state.cache, state.sizes
    mshr = cache.mshrs[index]
    request, is_put = state.requests[mshr.current], mshr.current >= FIRST_PUT
    line = line_of(request.address)
    repeats = repeats and line == mshr.line
    mshr.line = line
    mshr.refill = mshr.retires = 0
    ready = cycle + (1 if repeats else DIRECTORY_READ)
    replaced = HIT
    if is_put or not repeats:
        replaced = look_up(state, line, is_put)
    if replaced == HIT:
        cache.hits += 1
        give(cache.hit, ready, index)
        wake(state, Unit.RESPOND, max(ready, cache.respond_free_at))
        return
    cache.misses += 1
    if replaced != 0:
        ready += 1
    if replaced & _DIRTY:
        cache.lines_written += 1
        cache.write_back_free_at = max(ready, cache.write_back_free_at) + sizes.refill_cycles
        mshr.retires = cache.write_back_free_at + sizes.dram_latency + MSHR_TO_DRAM + DRAM_TO_L2
    if is_put and request.whole and request.beats << sizes.beat_bits == LINE_BYTES:
        ready += PERMISSION_ROUND_TRIP
        give(cache.hit, ready, index)
    else:
        cache.lines_read += 1
        arrives = ready + MSHR_TO_DRAM + sizes.dram_latency + DRAM_TO_L2
        mshr.refill = max(arrives, cache.dram_free_at)
        cache.dram_free_at = mshr.refill + sizes.refill_cycles
        cache.refills[cache.refills_made % REFILL_RING] = mshr.refill
        cache.refills_made += 1
        mshr.retires = max(mshr.retires, cache.dram_free_at - 1)
        # Only a request for the start of the line is answered while the rest still arrives.
        ready = mshr.refill if request.address % LINE_BYTES == 0 else cache.dram_free_at - 1
        give(cache.missed, ready, index)
    wake(state, Unit.RESPOND, max(ready, cache.respond_free_at))


@kernel
def _next_arrival(state: State, channel: Channel) -> int:
    if channel.admitted == channel.sent:
        return NEVER
    return state.requests[channel.requests[channel.admitted % POOL_SIZE]].arrives


@kernel
def _admit(state: State, number: int, cycle: int) -> int:
    """Give a request to an MSHR. Returns `cycle`, or a later one at which to try again."""
    cache, request = state.cache, state.requests[number]
    request.behind = _NONE
    chosen_set = line_of(request.address) & state.sizes.set_mask
    index = items(cache.owners)[chosen_set]
    mshr = cache.mshrs[index]
    owned = mshr.set == chosen_set
    if owned and mshr.current != _NONE:
        if cache.secondary == SECONDARY_REQUESTS:
            return NEVER
        cache.secondary += 1
        state.requests[mshr.last].behind = number
        mshr.last = number
        return cycle
    start = cycle
    owned = owned and mshr.retires >= cycle
    if owned:
        withdraw(cache.idle, index)
        start = mshr.retires
    else:
        if earliest(cache.idle) > cycle:
            return earliest(cache.idle)
        index = take(cache.idle)
        items(cache.owners)[chosen_set] = index
        mshr = cache.mshrs[index]
        mshr.set = chosen_set
    mshr.current = mshr.last = number
    _start(state, index, start, owned)
    return cycle


@kernel
def step_admit(state: State) -> None:
    """The two DMA engines share the bus into L2 by turns, and a refused request blocks both."""
    cache = state.cache
    while True:
        get_at, put_at = _next_arrival(state, state.gets), _next_arrival(state, state.puts)
        cycle = max(min(get_at, put_at), cache.admit_free_at)
        if cycle > state.now:
            wake(state, Unit.ADMIT, cycle)
            return
        is_put = put_at <= cycle and (get_at > cycle or not cache.put_was_last)
        channel = state.puts if is_put else state.gets
        number = channel.requests[channel.admitted % POOL_SIZE]
        retry = _admit(state, number, state.now)
        cache.refused = retry > state.now
        if cache.refused:
            wake(state, Unit.ADMIT, retry)
            return
        cache.put_was_last = is_put
        cache.admit_free_at = state.now + (state.requests[number].beats if is_put else 1)
        if is_put:
            note_admission(state, state.now)
        channel.admitted += 1


@kernel
def _bank_free_at(state: State, cycle: int, beat: int) -> int:
    """The data array has two banks, for odd and even beats, and a refill has priority at both."""
    cache, sizes = state.cache, state.sizes
    while cache.refills_past < cache.refills_made:
        since = cycle - cache.refills[cache.refills_past % REFILL_RING]
        if since < 0:
            break
        if since >= sizes.refill_cycles:
            cache.refills_past += 1
        elif ((since >> sizes.refill_beat_bits) ^ beat) & 1:
            break
        else:
            cycle += 1
    return cycle


@kernel
def _answer(state: State, number: int, refill: int, cycle: int) -> None:
    cache, sizes, request = state.cache, state.sizes, state.requests[number]
    to_dma = L2_TO_BUS + BUS_TO_DMA
    is_put = number >= FIRST_PUT
    first = cycle = max(cycle, response_room(state.loader, 1))
    if is_put and request.whole:
        cycle += request.beats
    else:
        first_beat = request.address % LINE_BYTES >> sizes.beat_bits
        for beat in range(first_beat, first_beat + request.beats):
            cycle = max(cycle, refill + ((beat + 1) << sizes.refill_beat_bits))
            cycle = _bank_free_at(state, cycle, beat)
            if beat == first_beat:
                first = cycle
            cycle += 1
    if is_put:
        cache.respond_free_at = cycle
        acknowledge(state, number, first + to_dma)
    else:
        cache.respond_free_at = max(cycle, response_room(state.loader, request.beats) + 1)
        receive(state, number, first + to_dma, cache.respond_free_at - 1 + to_dma)


@kernel
def _next_response(cache: Cache) -> int:
    return max(min(earliest(cache.hit), earliest(cache.missed)), cache.respond_free_at)


@kernel
def step_respond(state: State) -> None:
    cache = state.cache
    cycle = _next_response(cache)
    if cycle <= state.now:
        index = take(cache.missed if earliest(cache.missed) <= earliest(cache.hit) else cache.hit)
        mshr = cache.mshrs[index]
        number = mshr.current
        mshr.current = state.requests[number].behind
        mshr.retires = max(mshr.retires, cycle)
        _answer(state, number, mshr.refill, cycle)
        if mshr.current == _NONE:
            give(cache.idle, mshr.retires + 1, index)
            retry = mshr.retires + 1
        else:
            cache.secondary -= 1
            retry = mshr.retires + 1
            _start(state, index, mshr.retires, True)
        if cache.refused:
            wake(state, Unit.ADMIT, retry)
    wake(state, Unit.RESPOND, _next_response(cache))
