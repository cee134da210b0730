"""The shared L2 cache.

A request is admitted, in order, to the MSHR that owns its set or to an idle one. MSHRs that are
ready take turns, round robin, at the one pipeline that answers requests.
"""

from gemmini_sim._native import items, kernel, trailing_zeros
from gemmini_sim._timing.dram import data_bank_free_at, make_ready, return_gap, send_misses
from gemmini_sim._timing.latencies import (
    BUS_TO_DMA,
    BUS_TO_L2,
    DIRECTORY_READ,
    HOST_PROBE,
    HOST_WAYS,
    L2_TO_BUS,
    LINE_BITS,
    LINE_BYTES,
    LOCAL_ROUND_TRIP,
    SECONDARY_REQUESTS,
)
from gemmini_sim._timing.load import receive, response_room
from gemmini_sim._timing.resources import NEVER, POOL_SIZE, give, take, take_all, withdraw
from gemmini_sim._timing.state import FIRST_PUT, HOST_REQUEST, Cache, Channel, State, Unit, wake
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
def _is_put(number: int) -> bool:
    return FIRST_PUT <= number < HOST_REQUEST


@kernel
def _probe_host(cache: Cache, line: int, takes_it: bool, cycle: int) -> int:
    """Have the host's L1 give up a line, or just its changes to it. Returns when it has."""
    lines = items(cache.host_lines)
    first = line * HOST_WAYS & (cache.host_lines.length - 1)
    for way in range(first, first + HOST_WAYS):
        if lines[way] >> 1 == line + 1 and (takes_it or lines[way] & _DIRTY):
            lines[way] = 0 if takes_it else lines[way] & ~_DIRTY
            cache.probe_free_at = max(cycle, cache.probe_free_at) + HOST_PROBE
            return cache.probe_free_at
    return cycle


@kernel
def _start(state: State, index: int, cycle: int, repeats: bool) -> None:
    """An MSHR takes up its current request; one for the line that it holds needs no look-up."""
    cache, sizes = state.cache, state.sizes
    mshr = cache.mshrs[index]
    request, is_put = state.requests[mshr.current], _is_put(mshr.current)
    line = line_of(request.address)
    repeats = repeats and line == mshr.line
    mshr.line = line
    ready = cycle + (1 if repeats else DIRECTORY_READ)
    mshr.refill = mshr.retires = 0
    mshr.answered = False
    replaced = HIT
    if is_put or not repeats:
        replaced = look_up(state, line, is_put)
    if cache.host_lines.length != 0 and replaced != 0:
        # L2 is inclusive, so a victim leaves the L1 too.
        if replaced != HIT:
            ready = _probe_host(cache, (replaced >> 1) - 1, True, ready)
        elif mshr.current != HOST_REQUEST:
            ready = _probe_host(cache, line, is_put, ready)
    if replaced == HIT:
        cache.hits += 1
        make_ready(state, index, ready)
        return
    cache.misses += 1
    mshr.overwrites = is_put and request.whole and request.beats << sizes.beat_bits == LINE_BYTES
    mshr.writes_back = replaced & _DIRTY != 0
    give(state.memory.acquires if replaced == 0 else state.memory.evictions, ready, index)
    send_misses(state)


@kernel
def _retire(state: State, index: int) -> None:
    """An MSHR has nothing left to wait for: it takes the next request for its set, or idles."""
    cache = state.cache
    mshr = cache.mshrs[index]
    if cache.refused:
        wake(state, Unit.ADMIT, mshr.retires + 1)
    mshr.current = mshr.first_waiting
    if mshr.current == _NONE:
        give(cache.retiring, mshr.retires + 1, index)
    else:
        mshr.first_waiting = state.requests[mshr.current].behind
        cache.secondary -= 1
        _start(state, index, mshr.retires, True)


@kernel
def _move_up(state: State, channel: Channel) -> None:
    """A channel's first request has been admitted."""
    channel.admitted += 1
    following = state.requests[channel.requests[channel.admitted % POOL_SIZE]]
    channel.arrives = NEVER if channel.admitted == channel.sent else following.arrives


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
        if mshr.first_waiting == _NONE:
            mshr.first_waiting = number
        else:
            state.requests[mshr.last_waiting].behind = number
        mshr.last_waiting = number
        return cycle
    start = cycle
    owned = owned and mshr.retires >= cycle
    if owned:
        withdraw(cache.retiring, index)
        start = mshr.retires
    else:
        cache.idle |= take_all(cache.retiring, cycle)
        if cache.idle == 0:
            return cache.retiring.earliest
        index = trailing_zeros(cache.idle)
        cache.idle &= cache.idle - 1
        items(cache.owners)[chosen_set] = index
        mshr = cache.mshrs[index]
        mshr.set = chosen_set
    mshr.current = number
    _start(state, index, start, owned)
    return cycle


@kernel
def request_for_host(state: State, address: int, cycle: int) -> None:
    request, cache = state.requests[HOST_REQUEST], state.cache
    request.address = address & -LINE_BYTES
    request.beats = LINE_BYTES >> state.sizes.beat_bits
    cache.host_arrives = cycle + BUS_TO_L2
    cache.host_answered = NEVER
    wake(state, Unit.ADMIT, cache.host_arrives)


@kernel
def step_admit(state: State) -> None:
    """The two DMA engines share the bus into L2 by turns, and a refused request blocks both."""
    cache = state.cache
    while True:
        get_at, put_at = state.gets.arrives, state.puts.arrives
        cycle = max(min(get_at, put_at, cache.host_arrives), cache.admit_free_at)
        if cycle > state.now:
            wake(state, Unit.ADMIT, cycle)
            return
        is_put = put_at <= cycle and (get_at > cycle or not cache.put_was_last)
        channel = state.puts if is_put else state.gets
        number = channel.requests[channel.admitted % POOL_SIZE]
        if cache.host_arrives <= cycle:
            number, is_put = HOST_REQUEST, False
        retry = _admit(state, number, state.now)
        cache.refused = retry > state.now
        if cache.refused:
            wake(state, Unit.ADMIT, retry)
            return
        cache.put_was_last = is_put
        cache.admit_free_at = state.now + (state.requests[number].beats if is_put else 1)
        if is_put:
            note_admission(state, state.now)
        if number == HOST_REQUEST:
            cache.host_arrives = NEVER
        else:
            _move_up(state, channel)


@kernel
def _answer(state: State, number: int, refill: int, cycle: int) -> None:
    cache, sizes, request = state.cache, state.sizes, state.requests[number]
    to_dma = L2_TO_BUS + BUS_TO_DMA
    is_put = _is_put(number)
    first = cycle = max(cycle, response_room(state.loader, 1))
    first_beat = request.address % LINE_BYTES >> sizes.beat_bits
    if is_put and request.whole:
        # It reads nothing, and is acknowledged before its beats are written.
        for beat in range(first_beat, first_beat + request.beats):
            written = data_bank_free_at(state, max(cycle + L2_TO_BUS, cache.write_free_at), beat)
            cache.write_free_at = written + 1
            cycle = max(cycle + 1, written - L2_TO_BUS)
    else:
        for beat in range(first_beat, first_beat + request.beats):
            cycle = max(cycle, refill + ((beat + 1) << sizes.refill_beat_bits))
            cycle = data_bank_free_at(state, cycle, beat)
            if beat == first_beat:
                first = cycle
            cycle += 1
    if is_put:
        cache.respond_free_at = cycle
        acknowledge(state, number, first + to_dma)
    elif number == HOST_REQUEST:
        cache.respond_free_at = cycle
        cache.host_answered = cycle - 1 + L2_TO_BUS
    else:
        cache.respond_free_at = max(cycle, response_room(state.loader, request.beats) + 1)
        receive(state, number, first + to_dma, cache.respond_free_at - 1 + to_dma)


@kernel
def _next_response(cache: Cache) -> int:
    ready = min(cache.hit.earliest, cache.missed.earliest) if cache.ready == 0 else 0
    return max(ready, cache.respond_free_at)


@kernel
def step_respond(state: State) -> None:
    cache, cycle = state.cache, state.now
    if state.loader.data.count > 0:
        # The read DMA cannot write its rows, and blocks the bus for everyone.
        return
    if _next_response(cache) <= cycle:
        cache.ready |= take_all(cache.hit, cycle) | take_all(cache.missed, cycle)
        # Finishing a refill takes a turn too.
        if cache.refill_ends <= cycle:
            cache.last_turn = cache.refilling
            cache.refill_ends = NEVER
        later = cache.ready & (-2 << cache.last_turn)
        index = cache.last_turn = trailing_zeros(later if later != 0 else cache.ready)
        cache.ready &= ~(1 << index)
        mshr = cache.mshrs[index]
        mshr.answered = True
        if mshr.refill > 0 and mshr.retires > cycle:
            cache.refilling = index
            cache.refill_ends = mshr.refill + state.sizes.refill_cycles - 1
        mshr.retires = max(mshr.retires, cycle)
        _answer(state, mshr.current, mshr.refill, cycle)
        if not mshr.releasing:
            _retire(state, index)
    wake(state, Unit.RESPOND, _next_response(cache))


@kernel
def _deliver_answer(state: State) -> None:
    """Deliver the answers that come from just outside L2, in the gaps between refills."""
    memory = state.memory
    cycle = min(memory.releases.earliest, memory.permissions.earliest)
    if cycle == NEVER:
        return
    cycle = return_gap(state, max(cycle, memory.answer_free_at, state.now))
    if cycle > state.now:
        wake(state, Unit.MEMORY, cycle)
        return
    memory.answer_free_at = cycle + 1
    wake(state, Unit.MEMORY, cycle + 1)
    if memory.releases.earliest <= cycle:
        index = take(memory.releases)
        mshr = state.cache.mshrs[index]
        mshr.releasing = False
        mshr.retires = max(mshr.retires, cycle + 1)
        memory.release_free_at = max(memory.release_free_at, cycle + 1)
        if mshr.answered:
            _retire(state, index)
    else:
        make_ready(state, take(memory.permissions), cycle + 1)
        memory.request_free_at = max(memory.request_free_at, cycle - LOCAL_ROUND_TRIP + 2)


@kernel
def step_memory(state: State) -> None:
    _deliver_answer(state)
    send_misses(state)
