"""The timing model's totals, for a report."""

from gemmini_sim._frozen import Frozen
from gemmini_sim._native import fields_of, view
from gemmini_sim._timing.latencies import LINE_BYTES
from gemmini_sim._timing.state import Rows, State
from gemmini_sim._timing.state.station import Cause, Queue, Unit


class Summary(Frozen):
    cycles: int
    macs: int
    units: dict[str, dict[str, int]]
    """For each unit, its cycles by activity. They add up to `cycles`."""
    traffic: dict[str, int]
    events: dict[str, int]
    """The counts that cost energy, apart from those of idle time and of the host's instructions."""


def _unit_cycles(state: State, unit: Unit, cycles: int) -> dict[str, int]:
    queue = view(Queue, state.queues, unit)
    causes = list(Cause) if unit == Unit.EXECUTE else list(Cause)[: Cause.HOST + 1]
    stalls = {cause: int(queue.stalls[cause]) for cause in causes}
    # A unit with no commands cannot have been delayed by its own full queue, only by the host.
    stalls[Cause.HOST] += stalls.pop(Cause(unit))
    if unit == Unit.EXECUTE:
        # The array may still be flushing when the last result is written.
        stalls[Cause.PIPELINE] -= max(queue.busy_until - cycles, 0)
    spent = {"busy": queue.busy} | {cause.name.lower(): count for cause, count in stalls.items()}
    return spent | {"done": cycles - sum(spent.values())}


def _events(state: State) -> dict[str, int]:
    requests = state.cache.hits + state.cache.misses
    refills = requests - state.gets.admitted - state.puts.admitted
    beats = state.gets.beats + state.puts.beats + refills * (LINE_BYTES >> state.sizes.beat_bits)
    return {
        "macs": state.macs,
        **{name: getattr(state.rows, name) for name in fields_of(Rows)},
        "bus_beats": beats,
        "l2_lines": requests,
        "dram_lines": state.memory.lines_read + state.memory.lines_written,
    }


def summarize(state: State) -> Summary:
    """The totals of a model that has nothing left to do."""
    cycles = max(state.host_cycle, state.idle_at)
    waits = {"queue_full": state.host_queue_stall, "fence": state.host_fence_stall}
    host = {
        "busy": state.host_cycle - sum(waits.values()),
        **waits,
        "done": cycles - state.host_cycle,
    }
    units = {
        unit.name.lower(): _unit_cycles(state, unit, cycles)
        for unit in (Unit.LOAD, Unit.EXECUTE, Unit.STORE)
    }
    cache = state.cache
    traffic = {
        "loaded_bytes": state.gets.payload_bytes,
        "stored_bytes": state.puts.payload_bytes,
        "dram_read_bytes": state.memory.lines_read * LINE_BYTES,
        "dram_written_bytes": state.memory.lines_written * LINE_BYTES,
        "l2_hits": cache.hits,
        "l2_misses": cache.misses,
    }
    return Summary(cycles, state.macs, {"host": host, **units}, traffic, _events(state))
