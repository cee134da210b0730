"""The shared L2 cache.

A request is admitted, in order, to the MSHR that owns its set or to an idle one. MSHRs that are
ready take turns, round robin, at the one pipeline that answers requests.
"""

from gemmini_sim._native import compiled, inlined, items, outlined, trailing_zeros
from gemmini_sim._timing import directory, dram, latencies
from gemmini_sim._timing.latencies import LINE_BYTES
from gemmini_sim._timing.load import receive, response_room
from gemmini_sim._timing.resources import NEVER, POOL_SIZE, give, size, take, take_all, withdraw
from gemmini_sim._timing.shortcuts import Shortcut, is_on
from gemmini_sim._timing.state import State, wake
from gemmini_sim._timing.state.controllers import (
    FIRST_PUT,
    HOST_REQUEST,
    WALKER_REQUEST,
    Channel,
    Request,
)
from gemmini_sim._timing.state.memory import Cache, Mshr
from gemmini_sim._timing.state.station import Unit
from gemmini_sim._timing.store import acknowledge, note_admission
from gemmini_sim._timing.tlb import go_on_walking

_NONE = -1
_LFSR_PERIOD = 2**16 - 1


@compiled
def _is_put(number: int) -> bool:
    return FIRST_PUT <= number < HOST_REQUEST


@outlined
def _miss(state: State, index: int, replaced: int, ready: int) -> None:
    cache, mshr = state.cache, state.cache.mshrs[index]
    request = state.requests[mshr.current]
    if replaced != 0 and directory.is_with_host(cache, (replaced >> 1) - 1):
        # L2 is inclusive, so a victim leaves the L1 too.
        ready = directory.probe_host(cache, (replaced >> 1) - 1, True, ready)
    cache.misses += 1
    mshr.overwrites = False
    if _is_put(mshr.current) and request.whole:
        mshr.overwrites = request.shape.beats << state.sizes.beat_bits == LINE_BYTES
    mshr.writes_back = replaced & directory.DIRTY != 0
    dram.start_miss(state, index, replaced != 0, ready)


@compiled
def _assign(mshr: Mshr, number: int, line: int) -> None:
    mshr.current = number
    mshr.line = line
    mshr.refill = mshr.retires = 0
    mshr.answered = False


@inlined
def _start(state: State, index: int, number: int, is_put: bool, cycle: int, repeats: bool) -> None:
    """Start a request on an MSHR. With `repeats`, one for its current line needs no look-up."""
    cache, mshr = state.cache, state.cache.mshrs[index]
    line = directory.line_of(state.requests[number].address)
    repeats = repeats and line == mshr.line
    _assign(mshr, number, line)
    ready = cycle + (1 if repeats else latencies.DIRECTORY_READ)
    replaced = directory.look_up(state, line, is_put) if is_put or not repeats else directory.HIT
    if replaced != directory.HIT:
        _miss(state, index, replaced, ready)
        return
    if directory.is_with_host(cache, line) and number < HOST_REQUEST:
        ready = directory.probe_host(cache, line, is_put, ready)
    cache.hits += 1
    dram.make_ready(state, cache.hit, index, ready)


@outlined
def _restart(state: State, index: int, number: int) -> None:
    """Move an MSHR straight on to another request for its set."""
    _start(state, index, number, _is_put(number), state.cache.mshrs[index].retires, True)


@inlined
def _retire(state: State, index: int) -> None:
    """Give a finished MSHR the next request for its set, or make it idle."""
    cache = state.cache
    mshr = cache.mshrs[index]
    if cache.refused:
        wake(state, Unit.ADMIT, mshr.retires + 1)
    number = mshr.first_waiting
    if number == _NONE:
        mshr.current = _NONE
        give(cache.retiring, mshr.retires + 1, index)
    else:
        mshr.first_waiting = state.requests[number].behind
        cache.secondary -= 1
        _restart(state, index, number)


@compiled
def _pop_admitted(state: State, channel: Channel) -> None:
    """Take a channel's oldest request off it, once L2 has admitted it."""
    channel.admitted += 1
    channel.arrives = NEVER
    if channel.admitted != channel.sent:
        following = state.requests[channel.requests[channel.admitted % POOL_SIZE]]
        channel.arrives = following.sent + latencies.DMA_TO_L2


@compiled
def _claim(cache: Cache, chosen_set: int) -> int:
    """Make the first idle MSHR the owner of a set."""
    index = items(cache.owners)[chosen_set] = trailing_zeros(cache.idle)
    cache.idle &= cache.idle - 1
    cache.mshrs[index].set = chosen_set
    return index


@inlined
def _admit(state: State, number: int, is_put: bool, cycle: int) -> int:
    """Give a request to an MSHR. Returns `cycle`, or a later one at which to try again."""
    cache, request = state.cache, state.requests[number]
    chosen_set = directory.line_of(request.address) & state.sizes.set_mask
    index = items(cache.owners)[chosen_set]
    mshr = cache.mshrs[index]
    owned = mshr.set == chosen_set
    if owned and mshr.current != _NONE:
        if cache.secondary == state.sizes.secondary_requests:
            return NEVER
        cache.secondary += 1
        request.behind = _NONE
        if mshr.first_waiting == _NONE:
            mshr.first_waiting = number
        else:
            state.requests[mshr.last_waiting].behind = number
        mshr.last_waiting = number
        return cycle
    if owned and mshr.retires >= cycle:
        withdraw(cache.retiring, index)
        _restart(state, index, number)
        return cycle
    cache.idle |= take_all(cache.retiring, cycle)
    if cache.idle == 0:
        return cache.retiring.earliest
    index = _claim(cache, chosen_set)
    _start(state, index, number, is_put, cycle, False)
    return cycle


@compiled
def _describe_for_host(state: State, address: int) -> None:
    request = state.requests[HOST_REQUEST]
    request.address = address & -LINE_BYTES
    request.shape.beats = LINE_BYTES >> state.sizes.beat_bits


@compiled
def request_for_host(state: State, address: int, cycle: int) -> None:
    _describe_for_host(state, address)
    cache = state.cache
    cache.core_arrives, cache.host_answered = cycle + latencies.BUS_TO_L2, NEVER
    cache.host_arrives = min(cache.core_arrives, cache.walker_arrives)
    wake(state, Unit.ADMIT, cache.core_arrives)


@compiled
def _next_admission(state: State) -> int:
    arrives = min(state.gets.arrives, state.puts.arrives, state.cache.host_arrives)
    return max(arrives, state.cache.admit_free_at)


@inlined
def _try_to_admit(state: State, number: int, is_put: bool) -> bool:
    cache, now = state.cache, state.now
    beats = state.requests[number].shape.beats if is_put else 0
    has_room = not is_put or cache.put_beats + beats <= state.sizes.put_beats
    retry = _admit(state, number, is_put, now) if has_room else NEVER
    cache.refused = retry > now
    if retry > now:
        wake(state, Unit.ADMIT, retry)
        return False
    cache.put_was_last = is_put
    cache.put_beats += beats
    cache.admit_free_at = now + (beats if is_put else 1)
    return True


@inlined
def _admit_from(state: State, channel: Channel, is_put: bool) -> None:
    if _try_to_admit(state, channel.requests[channel.admitted % POOL_SIZE], is_put):
        if is_put:
            note_admission(state, state.now)
        _pop_admitted(state, channel)
        wake(state, Unit.ADMIT, _next_admission(state))


@outlined
def _admit_from_host(state: State) -> None:
    cache = state.cache
    is_walker = cache.walker_arrives < cache.core_arrives
    if _try_to_admit(state, WALKER_REQUEST if is_walker else HOST_REQUEST, False):
        if is_walker:
            cache.walker_arrives = NEVER
        else:
            cache.core_arrives = NEVER
        cache.host_arrives = min(cache.core_arrives, cache.walker_arrives)
        wake(state, Unit.ADMIT, _next_admission(state))


@inlined
def step_admit(state: State) -> None:
    """Admit a request. The two DMA engines take turns, and a refused request blocks both."""
    cache, cycle = state.cache, _next_admission(state)
    if cycle > state.now:
        wake(state, Unit.ADMIT, cycle)
    elif cache.host_arrives <= cycle:
        _admit_from_host(state)
    elif state.puts.arrives <= cycle and (state.gets.arrives > cycle or not cache.put_was_last):
        _admit_from(state, state.puts, True)
    else:
        _admit_from(state, state.gets, False)


@inlined
def _read_beats(state: State, request: Request, refill: int, cycle: int) -> tuple[int, int]:
    """The cycle of a request's first read of the data array, and the one after its last."""
    bits = state.sizes.refill_beat_bits
    beat = request.address % LINE_BYTES >> state.sizes.beat_bits
    end = beat + request.shape.beats
    is_quiet = (
        refill + (end << bits) <= cycle <= dram.next_refill(state.memory) - request.shape.beats
    )
    if is_quiet and is_on(state, Shortcut.QUIET_BEATS):
        return cycle, cycle + request.shape.beats
    line = (request.address & -LINE_BYTES) >> state.sizes.beat_bits
    cycle = max(cycle, refill + ((beat + 1) << bits))
    first = cycle = dram.data_bank_free_at(state, cycle, line + beat)
    while beat + 1 < end:
        beat += 1
        cycle = max(cycle + 1, refill + ((beat + 1) << bits))
        cycle = dram.data_bank_free_at(state, cycle, line + beat)
    return first, cycle + 1


@inlined
def _write_beats(state: State, request: Request, cycle: int) -> int:
    """Write a Put's beats to the data array. Returns when the pipeline is free again."""
    cache, beat = state.cache, request.address >> state.sizes.beat_bits
    end = beat + request.shape.beats
    while True:
        earliest = max(cycle + latencies.L2_TO_BUS, cache.write_free_at)
        written = dram.data_bank_free_at(state, earliest, beat)
        cache.write_free_at = written + 1
        cycle, beat = max(cycle + 1, written - latencies.L2_TO_BUS), beat + 1
        if beat == end:
            return cycle


@inlined
def _answer(state: State, number: int, refill: int, cycle: int) -> None:
    cache, request = state.cache, state.requests[number]
    to_dma = latencies.L2_TO_DMA
    cycle = max(cycle, response_room(state.loader, 1))
    if number < FIRST_PUT:
        first, end = _read_beats(state, request, refill, cycle)
        cache.respond_free_at = end = max(end, response_room(state.loader, request.shape.beats) + 1)
        receive(state, number, first + to_dma, end - 1 + to_dma)
    elif number < HOST_REQUEST and request.whole:
        # Such a Put reads nothing, and is acknowledged before its beats are written.
        cache.respond_free_at = _write_beats(state, request, cycle)
        cache.put_beats -= request.shape.beats
        acknowledge(state, number, cycle + to_dma)
    else:
        first, end = _read_beats(state, request, refill, cycle)
        cache.respond_free_at = end
        if number == HOST_REQUEST:
            cache.host_answered = end - 1 + latencies.L2_TO_BUS
        elif number == WALKER_REQUEST:
            go_on_walking(state, end - 1 + latencies.L2_TO_BUS + latencies.WALK_REFILL)
        else:
            cache.put_beats -= request.shape.beats
            acknowledge(state, number, first + to_dma)


@compiled
def _next_response(cache: Cache) -> int:
    ready = min(cache.hit.earliest, cache.missed.earliest) if cache.ready == 0 else 0
    return max(ready, cache.respond_free_at)


@compiled
def _note_refill_turn(cache: Cache, cycle: int) -> None:
    """An MSHR that finishes a refill also uses up a round-robin turn."""
    if cache.refill_ends <= cycle:
        cache.last_turn = cache.refilling
        cache.refill_ends = NEVER


@inlined
def _take_turn(state: State, index: int, number: int) -> None:
    """Let an MSHR answer its request."""
    cache, mshr, cycle = state.cache, state.cache.mshrs[index], state.now
    cache.last_turn = index
    mshr.answered = True
    if mshr.refill > 0 and mshr.retires > cycle:
        cache.refilling = index
        cache.refill_ends = mshr.refill + state.sizes.refill_cycles - 1
    mshr.retires = max(mshr.retires, cycle)
    _answer(state, number, mshr.refill, cycle)
    if not mshr.releasing:
        _retire(state, index)


@inlined
def step_respond(state: State) -> None:
    cache, cycle = state.cache, state.now
    if state.loader.data.count > 0:
        # The read DMA cannot write its rows, and blocks the bus for everyone.
        return
    if _next_response(cache) <= cycle:
        cache.ready |= take_all(cache.hit, cycle) | take_all(cache.missed, cycle)
        _note_refill_turn(cache, cycle)
        later = cache.ready & (-2 << cache.last_turn)
        index = trailing_zeros(later if later != 0 else cache.ready)
        cache.ready &= ~(1 << index)
        _take_turn(state, index, cache.mshrs[index].current)
    wake(state, Unit.RESPOND, _next_response(cache))


@compiled
def serve_lone_hit(state: State, address: int, cycle: int) -> bool:
    """`Shortcut.LONE_HIT`. False unless the request hits, and L2 is idle when it arrives."""
    cache, line, arrives = state.cache, directory.line_of(address), cycle + latencies.BUS_TO_L2
    if max(state.now, cache.admit_free_at, cache.respond_free_at) > arrives:
        return False
    cache.idle |= take_all(cache.retiring, arrives)
    if size(cache.retiring) > 0 or directory.find(state, line) == directory.ABSENT:
        return False
    _describe_for_host(state, address)
    index = _claim(cache, line & state.sizes.set_mask)
    _assign(cache.mshrs[index], HOST_REQUEST, line)
    directory.step_lfsr(cache)
    cache.hits += 1
    cache.refused = cache.put_was_last = False
    cache.admit_free_at = arrives + 1
    state.now = arrives + latencies.DIRECTORY_READ
    _note_refill_turn(cache, state.now)
    _take_turn(state, index, HOST_REQUEST)
    is_prompt = cache.respond_free_at == state.now + state.requests[HOST_REQUEST].shape.beats
    is_quiet = dram.next_refill(state.memory) == NEVER and cache.refill_ends == NEVER
    if is_prompt and is_quiet and is_on(state, Shortcut.REPEATED_HIT):
        cache.lone_hit_cycles = cache.host_answered - cycle
    return True


@outlined
def settle(state: State) -> None:
    """End a run of `Shortcut.REPEATED_HIT`s. The host waited for each, so none is in the way."""
    cache = state.cache
    cache.hits += cache.repeats
    for _ in range(cache.repeats % _LFSR_PERIOD):
        directory.step_lfsr(cache)
    cache.lone_hit_cycles = cache.repeats = 0


@compiled
def _deliver_answer(state: State) -> None:
    """Deliver the answers that come from just outside L2, in the gaps between refills."""
    memory = state.memory
    cycle = min(memory.releases.earliest, memory.permissions.earliest)
    if cycle == NEVER:
        return
    cycle = dram.return_gap(state, max(cycle, memory.answer_free_at, state.now))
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
        dram.make_ready(state, state.cache.hit, take(memory.permissions), cycle + 1)
        memory.request_free_at = max(memory.request_free_at, cycle - latencies.LOCAL_ROUND_TRIP + 2)


@inlined
def step_memory(state: State) -> None:
    _deliver_answer(state)
    dram.send_misses(state)
