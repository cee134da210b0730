"""The signals that the counters watch, read off the model's state.

Several are taken from a queue's head without its valid bit, so they hold their latest value while
their unit is idle.
"""

from gemmini_sim._isa.counter_fields import Event
from gemmini_sim._isa.decode import Kind
from gemmini_sim._native import compiled, outlined
from gemmini_sim._timing import latencies
from gemmini_sim._timing.execute import operands_written_at
from gemmini_sim._timing.resources import NEVER, POOL_SIZE, size
from gemmini_sim._timing.state import State
from gemmini_sim._timing.state.controllers import NO_PORT, Channel
from gemmini_sim._timing.state.front import MATMUL_UNIT
from gemmini_sim._timing.state.station import Unit
from gemmini_sim._timing.station import arrival, queued
from gemmini_sim._timing.tlb import find_frame

_BUSY_UNITS = (0, 0b001, 0b100, 0b010, 0b101, 0b011, 0b110, 0b111)
"""For events 0 to 7, a bit for each `Unit` that is busy."""
_OPERANDS = 3


@compiled
def _during(condition: bool) -> tuple[int, int]:
    return 0, NEVER if condition else 0


@compiled
def _busy_until(state: State, unit: int) -> int:
    queue = state.queues[unit]
    started = arrival(queue, 0) <= state.now or size(queue.trackers) < queue.moves
    if unit == Unit.EXECUTE:
        started = started or state.array.open_results > 0
    return NEVER if started else queue.last_completion


@compiled
def _only_busy(state: State, units: int) -> tuple[int, int]:
    start, until = 0, NEVER
    for unit in range(3):
        if units >> unit & 1:
            until = min(until, _busy_until(state, unit))
        else:
            start = max(start, _busy_until(state, unit))
    return start, until


@compiled
def _bus_is_full(state: State, channel: Channel, is_put: bool) -> tuple[int, int]:
    beats = 0
    for number in range(channel.admitted, channel.sent):
        request = state.requests[channel.requests[number % POOL_SIZE]]
        beats += request.shape.beats if is_put else 1
        if beats > latencies.BUS_BUFFER_BEATS:
            return request.sent + 2, NEVER
    return 0, 0


@compiled
def _translation(state: State, event: int) -> tuple[int, int]:
    """The misses that idle engines present. The TLB counts those of real requests."""
    gets, puts = state.tlb.translators[0], state.tlb.translators[1]
    if event == Event.TLB_MISS:
        is_idle = state.pages.is_on and gets.pending + puts.pending == 0
        return _during(is_idle and find_frame(state, gets.latest_page, False) < 0)
    translator = gets if event == Event.READ_TLB_WAIT else puts
    if translator.pending == 0 and translator.page == 0:
        return 0, NEVER
    return 0, translator.first_used


@compiled
def _hazard(state: State, place: int) -> tuple[int, int]:
    """While the preload at `place`, or the command after it, reads a result that is in flight."""
    queue = state.queues[Unit.EXECUTE]
    preload, following = queued(queue, place), queued(queue, place + 1)
    if arrival(queue, place + 1) == NEVER or preload.kind != Kind.PRELOAD:
        return 0, 0
    return arrival(queue, place + 1), operands_written_at(state, preload.slot, following.slot)


@compiled
def _operand(state: State, event: int) -> tuple[int, int]:
    """The array waits for an operand in every cycle in which it takes none and could."""
    array, which = state.array, (event - Event.SCRATCHPAD_WAIT) % _OPERANDS
    stream = array.a if which == 0 else array.b if which == 1 else array.d
    has_started = array.computes > 0 or array.streaming
    if event >= Event.GARBAGE:
        return _during(has_started and stream.port == NO_PORT)
    # GARBAGE counts as an address in the accumulator.
    names_garbage = stream.port == NO_PORT and (which == 1 or (which == 2 and array.preload >= 0))
    if not has_started or names_garbage != (event >= Event.ACCUMULATOR_WAIT):
        return 0, 0
    if array.streaming:
        return array.cursor - array.steps_done + array.steps, NEVER
    return 0, NEVER


@compiled
def _execute(state: State, event: int) -> tuple[int, int]:
    array = state.array
    if event == Event.EXECUTE_ACTIVE:
        return _during(array.streaming)
    if event == Event.EXECUTE_FLUSH:
        return 0, array.flushing_until
    if event == Event.CONTROL_QUEUE_FULL:
        return 0, array.started if array.streaming else 0
    if event == Event.PRELOAD_HAZARD or event == Event.OVERLAP_HAZARD:
        return _hazard(state, event - Event.PRELOAD_HAZARD)
    return _operand(state, event)


@compiled
def _high(state: State, event: int) -> tuple[int, int]:
    """From when and until when a signal is high, if no unit has an event meanwhile."""
    if event < len(_BUSY_UNITS):
        return _only_busy(state, _BUSY_UNITS[event])
    if Event.EXECUTE_ACTIVE <= event < Event.GARBAGE + _OPERANDS:
        return _execute(state, event)
    if event == Event.POOLING:
        return _during(state.front.op.store.pooling.stride != 0)
    if event in (Event.TLB_MISS, Event.READ_TLB_WAIT, Event.WRITE_TLB_WAIT):
        return _translation(state, event)
    if event == Event.READ_DMA_ACTIVE:
        return 0, NEVER if state.loader.active else state.gets.free_at
    if event == Event.READ_BUS_WAIT:
        return _bus_is_full(state, state.gets, False)
    if event == Event.WRITE_BUS_WAIT:
        return _bus_is_full(state, state.puts, True)
    if event == Event.STATION_ACTIVE:
        until = NEVER if state.unfinished > state.lone_preload else 0
        for queue in state.queues:
            until = max(until, queue.last_completion)
        return 0, until
    if event == Event.LOOP_MATMUL_ACTIVE:
        unroller = state.front.unrollers[MATMUL_UNIT]
        return 0, NEVER if unroller.retired < unroller.launched else unroller.empty_at
    return _during(event == Event.STATION_FULL)


@outlined
def cycles_high(state: State, event: int, start: int, end: int) -> int:
    """For how many cycles of [start, end) a signal is high. No unit has an event in between."""
    rises, falls = _high(state, event)
    return max(min(falls, end) - max(rises, start), 0)
