"""The eight performance counters, fed by the model's own state.

No cycles are counted until a program configures a counter for them.
docs/simulator.md lists the events.
"""

from gemmini_sim._isa import counter_fields as c
from gemmini_sim._isa.counter_fields import Event, event_of
from gemmini_sim._isa.encoding import get
from gemmini_sim._native import compiled, inlined, outlined
from gemmini_sim._timing.resources import NEVER, size
from gemmini_sim._timing.state import State
from gemmini_sim._timing.state.front import COUNTERS, MATMUL_UNIT, Counter
from gemmini_sim._timing.state.station import Cause, Unit
from gemmini_sim._timing.station import arrival

_BUSY_UNITS = (0, 0b001, 0b100, 0b010, 0b101, 0b011, 0b110, 0b111)
"""For events 0 to 7, a bit for each `Unit` that is busy."""
_TOTALS = Event.TLB_HITS, Event.TLB_REQUESTS, Event.A_WAIT
_SIGNALS = sum(1 << event for event in range(1, c.INCREMENTAL_EVENTS) if event not in _TOTALS)
"""A bit for each event that counts the cycles in which a signal is high."""


@inlined
def _busy_until(state: State, unit: int) -> int:
    queue = state.queues[unit]
    started = arrival(queue, 0) <= state.now or size(queue.trackers) < queue.moves
    if unit == Unit.EXECUTE:
        started = started or state.array.open_results > 0
    return NEVER if started else queue.last_completion


@compiled
def _cycles_with(state: State, event: int, busy: tuple[int, int, int], start: int, end: int) -> int:
    """For how many cycles of [start, end) a signal is high. No unit has an event in between.

    `busy` is each controller's `_busy_until`.
    """
    until = 0
    if event < len(_BUSY_UNITS):
        until = NEVER
        for unit in range(3):
            if _BUSY_UNITS[event] >> unit & 1:
                until = min(until, busy[unit])
            else:
                start = max(start, busy[unit])
    elif event == Event.LOAD_ACTIVE:
        until = NEVER if state.loader.active else state.queues[Unit.LOAD].free_at
    elif event == Event.STORE_ACTIVE:
        until = NEVER if state.storer.active else state.queues[Unit.STORE].free_at
    elif event == Event.READ_DMA_ACTIVE:
        until = NEVER if state.loader.active else state.gets.free_at
    elif event == Event.WRITE_DMA_ACTIVE:
        until = state.puts.free_at
    elif event == Event.EXECUTE_ACTIVE:
        until = NEVER if state.array.streaming else 0
    elif event == Event.EXECUTE_FLUSH:
        until = state.array.flushing_until
    elif event == Event.STATION_FULL:
        until = NEVER if state.front.unrolled.popped < state.front.unrolled.pushed else 0
    elif event == Event.STATION_ACTIVE:
        until = NEVER if state.unfinished > state.lone_preload else 0
        for unit in range(3):
            until = max(until, state.queues[unit].last_completion)
    elif event == Event.LOOP_MATMUL_ACTIVE:
        unroller = state.front.unrollers[MATMUL_UNIT]
        until = NEVER if unroller.retired < unroller.launched else unroller.empty_at
    return max(min(until, end) - start, 0)


@outlined
def count_until(state: State, cycle: int) -> None:
    """Count the cycles from `state.now` to `cycle`, before time advances."""
    if cycle <= state.now:
        return
    busy = (
        _busy_until(state, Unit.LOAD.value),
        _busy_until(state, Unit.EXECUTE.value),
        _busy_until(state, Unit.STORE.value),
    )
    for counter in state.counters.each:
        if _SIGNALS >> counter.event & 1:
            counter.count += _cycles_with(state, counter.event, busy, state.now, cycle)


@outlined
def _total(state: State, event: int) -> int:
    """The running total of an event that the model keeps even without counters, or else 0."""
    if event == Event.TLB_HITS or event == Event.TLB_REQUESTS:
        return state.gets.admitted + state.puts.admitted
    if event == Event.A_WAIT:
        return state.queues[Unit.EXECUTE].stalls[Cause.BANK_CONFLICT]
    if event == Event.BYTES_READ or event == Event.READ_LATENCY:
        return state.gets.payload_bytes if event == Event.BYTES_READ else state.gets.latency
    if event == Event.BYTES_WRITTEN or event == Event.WRITE_LATENCY:
        return state.puts.payload_bytes if event == Event.BYTES_WRITTEN else state.puts.latency
    return 0


@outlined
def _value(state: State, counter: Counter) -> int:
    event = counter.event
    if Event.LOAD_ENTRIES <= event <= Event.EXECUTE_ENTRIES:
        unit = Unit.STORE if event == Event.STORE_ENTRIES else Unit.EXECUTE
        queue = state.queues[Unit.LOAD if event == Event.LOAD_ENTRIES else unit]
        entries = 0
        for slot in range(queue.size):
            entries += queue.entries[slot].entered < state.now <= queue.entries[slot].completed
        return entries
    # The hardware keeps the external counts in the units, where only a reset clears them.
    if event > c.INCREMENTAL_EVENTS:
        return _total(state, event) - state.counters.cleared[event - Event.BYTES_READ & 3]
    return counter.count + _total(state, event)


@outlined
def access(state: State, rs1: int) -> None:
    """Carry out a COUNTER command. It returns the value from before its own effect."""
    counters = state.counters
    chosen = counters.each[get(rs1, c.INDEX)]
    value = chosen.snapshot if counters.frozen else _value(state, chosen)
    counters.result = value & 0xFFFF_FFFF
    if get(rs1, c.SNAPSHOT_RESET) or get(rs1, c.SNAPSHOT):
        counters.frozen = get(rs1, c.SNAPSHOT_RESET) == 0
        for counter in counters.each:
            counter.snapshot = _value(state, counter)
    if get(rs1, c.CONFIGURE):
        chosen.event = event_of(rs1)
        chosen.count = -_total(state, chosen.event)
        counters.enabled = False
        for counter in counters.each:
            counters.enabled |= _SIGNALS >> counter.event & 1 != 0
    if get(rs1, c.RESET):
        counters.frozen = False
        for index in range(COUNTERS):
            counters.each[index].count = -_total(state, counters.each[index].event)
        for index in range(len(counters.cleared)):
            counters.cleared[index] = _total(state, Event.BYTES_READ + index)
