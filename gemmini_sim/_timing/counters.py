"""The eight performance counters. docs/simulator.md lists their events.

An event's total grows in two ways: by the cycles for which `signals` finds it high between two
steps of the model, and by what a unit adds when it works ahead.
"""

from gemmini_sim._isa import counter_fields as c
from gemmini_sim._isa.counter_fields import Event
from gemmini_sim._isa.encoding import get
from gemmini_sim._native import compiled, outlined, trailing_zeros
from gemmini_sim._timing.signals import cycles_high
from gemmini_sim._timing.state import State
from gemmini_sim._timing.state.front import Counter
from gemmini_sim._timing.state.station import Unit
from gemmini_sim._timing.tlb import recall_filters

_EXTERNAL_CODES = 8


@outlined
def count_until(state: State, cycle: int) -> None:
    """Count the cycles from `state.now` to `cycle`, before time advances."""
    events = state.counters.events if cycle > state.now else 0
    while events != 0:
        event = trailing_zeros(events)
        events &= events - 1
        state.counters.totals[event] += cycles_high(state, event, state.now, cycle)


@compiled
def _total(state: State, event: int) -> int:
    total = state.counters.totals[event]
    if event == Event.STATION_FULL:
        # The station is ready only in a cycle in which it takes a command.
        for queue in state.queues:
            total -= queue.entered
    if event == Event.EXECUTE_ACTIVE:
        # A compute's first cycle is the one in which the controller chooses it.
        total -= state.array.tags_made
    return total


@compiled
def _kept_by_dma(state: State, event: int) -> int:
    if event == Event.BYTES_READ or event == Event.READ_LATENCY:
        return state.gets.counted_bytes if event == Event.BYTES_READ else state.gets.latency
    return state.puts.counted_bytes if event == Event.BYTES_WRITTEN else state.puts.latency


@outlined
def _value(state: State, counter: Counter, is_external: bool) -> int:
    if not is_external:
        return _total(state, counter.code) - counter.base
    event = c.INCREMENTAL_EVENTS + counter.code % _EXTERNAL_CODES
    if event >= Event.BYTES_READ:
        return _kept_by_dma(state, event) - state.counters.cleared[event - Event.BYTES_READ]
    if event < Event.LOAD_ENTRIES:
        return 0
    unit = Unit.STORE if event == Event.STORE_ENTRIES else Unit.EXECUTE
    queue = state.queues[Unit.LOAD if event == Event.LOAD_ENTRIES else unit]
    entries = 0
    for slot in range(queue.size):
        entries += queue.entries[slot].entered < state.now <= queue.entries[slot].completed
    return entries


@compiled
def _watched(state: State) -> int:
    """A bit for each event to count, which slows the model. External counters need none.

    But a snapshot through an incremental counter takes their codes for events. The vendor's
    library takes it through the first counter, configured or not.
    """
    events, is_needed = 0, not state.counters.each[0].is_external
    for counter in state.counters.each:
        events |= 1 << counter.code & ~1
        is_needed = is_needed or (counter.code != 0 and not counter.is_external)
    return events if is_needed else 0


@outlined
def access(state: State, rs1: int) -> None:
    """Carry out a COUNTER command. It returns the value from before its own effect."""
    counters = state.counters
    chosen = counters.each[get(rs1, c.INDEX)]
    value = chosen.snapshot if counters.frozen else _value(state, chosen, chosen.is_external)
    counters.result = value & 0xFFFF_FFFF
    if get(rs1, c.SNAPSHOT_RESET) or get(rs1, c.SNAPSHOT):
        counters.frozen = get(rs1, c.SNAPSHOT_RESET) == 0
        for counter in counters.each:
            # The hardware takes every counter to be of the kind of the one that is addressed.
            counter.snapshot = _value(state, counter, chosen.is_external)
    if get(rs1, c.CONFIGURE):
        chosen.code, chosen.is_external = get(rs1, c.EVENT), get(rs1, c.EXTERNAL) != 0
        chosen.base, counters.events = _total(state, chosen.code), _watched(state)
        if not (counters.enabled or state.pages.is_on):
            recall_filters(state)
        counters.enabled = counters.events != 0
    if get(rs1, c.RESET):
        counters.frozen = False
        for counter in counters.each:
            counter.base = _total(state, counter.code)
        for index in range(len(counters.cleared)):
            counters.cleared[index] = _kept_by_dma(state, Event.BYTES_READ + index)
