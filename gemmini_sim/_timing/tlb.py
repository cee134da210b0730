"""Gemmini's TLB, which the two DMA engines share, and the filter register of each.

A request for the page in its engine's filter goes straight on. Any other is followed cycle by
cycle, since a Get can overtake one that misses, and evict the very entry that it waits for.
"""

from gemmini_sim._isa.counter_fields import Event
from gemmini_sim._native import call, compiled, inlined, location, outlined
from gemmini_sim._timing import latencies
from gemmini_sim._timing.latencies import PAGE_BITS, SUPERPAGES, TLB_SECTORS
from gemmini_sim._timing.resources import NEVER, POOL_SIZE
from gemmini_sim._timing.state import State, wake
from gemmini_sim._timing.state.controllers import FIRST_PUT, WALKER_REQUEST, Channel
from gemmini_sim._timing.state.station import Unit
from gemmini_sim._timing.state.tlb import Group, Translator

_GROUP_BITS = PAGE_BITS + TLB_SECTORS.bit_length() - 1
_STAGES = 2
_NO_FRAME = -1


@inlined
def put_on_bus(state: State, channel: Channel, number: int, cycle: int) -> None:
    """Queue a request for L2. It left its engine at `cycle`, if nothing has delayed it since."""
    state.requests[number].sent, sent = cycle, channel.sent
    channel.requests[sent % POOL_SIZE] = number
    channel.sent = sent + 1
    if sent == channel.admitted:
        channel.arrives = cycle + latencies.DMA_TO_L2
        wake(state, Unit.ADMIT, max(channel.arrives, state.cache.admit_free_at))


@compiled
def _channel(state: State, is_put: int) -> Channel:
    return state.puts if is_put else state.gets


@compiled
def _page_of(state: State, number: int) -> int:
    return state.requests[number].address >> PAGE_BITS & ((1 << 64 - PAGE_BITS) - 1)


@compiled
def _beats_of(state: State, number: int) -> int:
    return state.requests[number].shape.beats if number >= FIRST_PUT else 1


@compiled
def _forward(state: State, number: int, frame: int, cycle: int) -> None:
    request = state.requests[number]
    request.address = frame << PAGE_BITS | request.address & ((1 << PAGE_BITS) - 1)
    put_on_bus(state, _channel(state, number >= FIRST_PUT), number, cycle)


@compiled
def _count(state: State, event: int, count: int) -> None:
    state.counters.totals[event] += count


@compiled
def _count_untranslated(state: State, translator: Translator, number: int, cycle: int) -> None:
    """With no paging every look-up hits. The filter is too late for the beat that follows one."""
    page, count = translator.latest_page + 1, 0
    if translator.page == 0:
        translator.first_used = cycle + _STAGES
    if page != translator.page:
        translator.page, translator.frame, translator.filled_at = page, page - 1, cycle
        count = min(_beats_of(state, number), _STAGES)
    elif cycle < translator.filled_at + _STAGES:
        count = 1
    _count(state, Event.TLB_HITS, count)
    _count(state, Event.TLB_REQUESTS, count)


@outlined
def translate(state: State, number: int, cycle: int) -> None:
    """Take a request that leaves its engine at `cycle`."""
    is_put = int(number >= FIRST_PUT)
    translator = state.tlb.translators[is_put]
    translator.latest_page = page = _page_of(state, number)
    if translator.pending == 0 and not state.pages.is_on:
        _count_untranslated(state, translator, number, cycle)
        put_on_bus(state, _channel(state, is_put), number, cycle)
    elif translator.pending == 0 and translator.page == page + 1:
        _forward(state, number, translator.frame, cycle)
    else:
        state.requests[number].sent = cycle
        translator.requests[translator.queued % POOL_SIZE] = number
        translator.queued += 1
        translator.pending += _beats_of(state, number)
        wake(state, Unit.TRANSLATE, max(cycle, state.now, state.tlb.stepped + 1))


@inlined
def holds_up_puts(state: State) -> bool:
    return state.tlb.translators[1].pending > _STAGES


@compiled
def find_frame(state: State, page: int, is_use: bool) -> int:
    """A page's frame, or `_NO_FRAME` if the TLB lacks it."""
    for index in range(SUPERPAGES + state.sizes.tlb_groups):
        group = state.tlb.groups[index]
        shift = group.tag_bits - PAGE_BITS
        if group.tag != 0 and group.tag == (page >> shift) + 1:
            group.used = state.now if is_use else group.used
            within = page & ((1 << shift) - 1)
            return (group.frames[0] + within if index < SUPERPAGES else group.frames[within]) - 1
    return _NO_FRAME


@compiled
def _entry_for(state: State, page: int, bits: int, first: int, count: int) -> Group:
    """The entry that has a page's tag, or else the least recently used, emptied."""
    groups, tag = state.tlb.groups, (page >> bits - PAGE_BITS) + 1
    oldest = groups[first]
    for index in range(first, first + count):
        if groups[index].tag == tag and groups[index].tag_bits == bits:
            return groups[index]
        if groups[index].used < oldest.used:
            oldest = groups[index]
    oldest.tag, oldest.tag_bits, oldest.used = tag, bits, state.now
    for sector in range(TLB_SECTORS):
        oldest.frames[sector] = 0
    return oldest


@compiled
def _end_walk(state: State) -> None:
    walk, page = state.tlb.walk, state.tlb.walked_page - 1
    frame = (walk.physical >> PAGE_BITS) + 1
    state.tlb.walked_page = 0
    if walk.page_bits > PAGE_BITS:
        _entry_for(state, page, walk.page_bits, 0, SUPERPAGES).frames[0] = frame
    else:
        group = _entry_for(state, page, _GROUP_BITS, SUPERPAGES, state.sizes.tlb_groups)
        group.frames[page % TLB_SECTORS] = frame


@outlined
def go_on_walking(state: State, cycle: int) -> None:
    """Fetch the walk's next line from L2, or else end it. Its reads of the L1 end at `cycle`."""
    tlb, cache = state.tlb, state.cache
    if tlb.fetched == tlb.walk.misses:
        tlb.walk_ends = cycle
        return
    request = state.requests[WALKER_REQUEST]
    request.address = tlb.walk.missed[tlb.fetched] & -latencies.LINE_BYTES
    request.shape.beats = latencies.LINE_BYTES >> state.sizes.beat_bits
    tlb.fetched, tlb.walk_ends = tlb.fetched + 1, NEVER
    cache.walker_arrives = cycle + latencies.BUS_TO_L2
    cache.host_arrives = min(cache.host_arrives, cache.walker_arrives)
    wake(state, Unit.ADMIT, cache.walker_arrives)


@compiled
def _start_walk(state: State, page: int) -> None:
    tlb, walk = state.tlb, state.tlb.walk
    # A copy of the model has no L1.
    call(state.pages.walk, page << PAGE_BITS, location(walk), state.cache.host_lines.length == 0)
    tlb.walked_page, tlb.fetched = page + 1, 0
    levels = latencies.PAGE_LEVELS - (walk.page_bits - PAGE_BITS) // latencies.LEVEL_BITS
    reads = walk.reads * latencies.WALK_READ + levels - walk.reads
    go_on_walking(state, state.now + latencies.WALK_HANDOVER + reads)


@compiled
def _count_wait(state: State, number: int, cycles: int, is_miss: bool) -> None:
    is_put = number >= FIRST_PUT
    _count(state, Event.WRITE_TLB_WAIT.value if is_put else Event.READ_TLB_WAIT.value, cycles)
    _count(state, Event.TLB_REQUESTS, cycles * is_miss)
    _count(state, Event.TLB_MISS, cycles * is_miss)


@compiled
def _look_up(state: State, translator: Translator, number: int) -> int:
    page, beats = _page_of(state, number), min(_beats_of(state, number), _STAGES)
    frame = find_frame(state, page, True) if state.pages.is_on else page
    if frame != _NO_FRAME:
        _count(state, Event.TLB_HITS, beats)
        _count(state, Event.TLB_REQUESTS, beats)
        translator.page, translator.frame = page + 1, frame
        return frame
    # A Put's beats fill both stages. The page is also asked for while the TLB takes its entry,
    # unless a request for another page has that turn.
    is_first, other = state.tlb.walked_page == 0, translator.first - 1
    is_alone = other < 0 or _page_of(state, other) == page
    _count_wait(state, number, (beats if other < 0 else 1) + (is_first and is_alone), True)
    if is_first:
        _start_walk(state, page)
    return frame


@compiled
def _advance(state: State, is_put: int, has_tlb: bool) -> None:
    """Move one engine's stages on by a cycle."""
    translator, now = state.tlb.translators[is_put], state.now
    second = translator.second
    number, frame = second.request - 1, _NO_FRAME
    filtered_page, filtered_frame = translator.page, translator.frame
    if number >= 0 and second.frame != _NO_FRAME:
        frame = second.frame
    elif number >= 0 and has_tlb:
        frame = _look_up(state, translator, number)
    elif number >= 0:
        _count_wait(state, number, 1, False)
    retries = number >= 0 and (frame == _NO_FRAME or second.is_overtaken)
    if number >= 0 and not retries:
        _forward(state, number, frame, now - _STAGES)
        if is_put and holds_up_puts(state):
            state.puts.free_at = max(state.puts.free_at, now - _STAGES + _beats_of(state, number))
            state.storer.writer_free_at = max(state.storer.writer_free_at, state.puts.free_at - 1)
            wake(state, Unit.STORE, now)
        translator.pending -= _beats_of(state, number)
    second.is_overtaken = is_put != 0 and retries and not second.is_overtaken
    second.request, second.frame = translator.first, _NO_FRAME
    if second.request != 0 and filtered_page == _page_of(state, second.request - 1) + 1:
        second.frame = filtered_frame
    translator.first = number + 1 if retries else 0
    if not retries and translator.taken < translator.queued:
        number = translator.requests[translator.taken % POOL_SIZE]
        if state.requests[number].sent <= now:
            translator.first = number + 1
            translator.taken += 1


@compiled
def _asks(translator: Translator) -> bool:
    return translator.second.request != 0 and translator.second.frame == _NO_FRAME


@outlined
def step_tlb(state: State) -> None:
    tlb, now = state.tlb, state.now
    tlb.stepped, gets, puts = now, tlb.translators[0], tlb.translators[1]
    if tlb.walked_page != 0 and tlb.walk_ends <= now:
        _end_walk(state)
    if _asks(gets) or _asks(puts):
        tlb.put_was_last = _asks(puts) and not (_asks(gets) and tlb.put_was_last)
    for is_put in range(2):
        if tlb.translators[is_put].pending != 0:
            _advance(state, is_put, tlb.put_was_last == is_put)
    if gets.pending + puts.pending != 0 or tlb.walked_page != 0:
        wake(state, Unit.TRANSLATE, now + 1)


@outlined
def flush(state: State) -> None:
    for group in state.tlb.groups:
        group.tag = group.used = 0
    for is_put in range(2):
        translator = state.tlb.translators[is_put]
        translator.page, translator.flushed_at = 0, _channel(state, is_put).sent


@outlined
def recall_filters(state: State) -> None:
    """Bring the filters up to date after a time with neither paging nor counters."""
    for is_put in range(2):
        translator, channel = state.tlb.translators[is_put], _channel(state, is_put)
        if channel.sent > translator.flushed_at:
            number = channel.requests[(channel.sent - 1) % POOL_SIZE]
            translator.latest_page = _page_of(state, number)
            translator.page, translator.frame = translator.latest_page + 1, translator.latest_page
