"""The timing model: when each command is accepted, issued and completed.

It sees addresses and shapes, never data. Each `Unit` keeps the cycle of its next event, and at an
event works as far ahead as is already decided. So the cost is per compute and per memory request,
not per cycle. docs/timing.md describes the mechanisms.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from gemmini_sim._config import Config
from gemmini_sim._hazards import LONG_AGO
from gemmini_sim._isa.counter_fields import AWAIT_RESULT
from gemmini_sim._isa.decode import reset
from gemmini_sim._isa.encoding import Command, Funct
from gemmini_sim._isa.loops.state import Links
from gemmini_sim._native import (
    Items,
    Link,
    as_numpy,
    attach,
    attach_zeros,
    bytes_of,
    clone,
    column,
    entries_in,
    expect_filled,
    fill_column,
    link,
    new,
    size_of,
    view,
    zeros,
)
from gemmini_sim._timing.directory import TAG_LANES
from gemmini_sim._timing.host import HOST_ACCESS, Access, Pages
from gemmini_sim._timing.host_port import HostPort, miss
from gemmini_sim._timing.latencies import ISSUE_TO_EXECUTE, TRANSPOSE_UNROLLER_DEPTH
from gemmini_sim._timing.resources import NEVER, Pool, fill
from gemmini_sim._timing.shortcuts import Shortcut
from gemmini_sim._timing.sizes import log2, set_sizes
from gemmini_sim._timing.state import LANDING_LAG, Logged, State
from gemmini_sim._timing.state.controllers import FIRST_PUT
from gemmini_sim._timing.state.front import CONV_UNIT, MATMUL_UNIT, NO_UNIT, Unroller
from gemmini_sim._timing.state.profile import OWNER_BITS, Profile
from gemmini_sim._timing.state.station import Cause, Queue, Unit
from gemmini_sim._timing.summary import Summary, summarize

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gemmini_sim._timing.engine import offer, touch
else:
    offer, touch = entries_in(f"{__name__}.engine", "offer", "touch")

__all__ = ["Summary", "Timing"]

_RECENT_MOVES = 1024
_MOST_SAVED_LINES = 1 << 17
"""With more lines in L2 than this, saving the state takes longer than a loop."""
_UNUSED_LINE = -1 << 62


def _reset(state: State, config: Config) -> None:
    set_sizes(state.sizes, config)
    reset(state.front.op, config)
    state.front.held_by = Cause.HOST
    for unit in Unit:
        state.next_events[unit] = NEVER << 3
    for unit in (Unit.LOAD, Unit.EXECUTE, Unit.STORE):
        queue, name = view(Queue, state.queues, unit), unit.name.lower()
        queue.size = getattr(config, f"{name}_station_entries")
        queue.depth = getattr(config, f"{name}_queue_entries")
        queue.latency = 1
        queue.starved = True
        if unit == Unit.EXECUTE:
            queue.depth += TRANSPOSE_UNROLLER_DEPTH
            queue.latency = ISSUE_TO_EXECUTE
        fill(queue.vacancies, 0, queue.size)
        queue.moves = config.dma_requests_in_flight // config.dim + 1
        fill(queue.trackers, 0, queue.moves)
        for number in (CONV_UNIT, MATMUL_UNIT):
            credits = view(Unroller, state.front.unrollers, number).credits
            fill(view(Pool, credits, unit), 0, queue.size)
    fill(state.gets.sources, 0, config.dma_requests_in_flight)
    fill(state.puts.sources, FIRST_PUT, config.dma_requests_in_flight)
    state.storer.oldest_put = -1
    cache, memory = state.cache, state.memory
    fill(cache.retiring, 0, config.l2_mshrs)
    for pool in (cache.hit, cache.missed):
        fill(pool, 0, 0)
    for pool in (memory.evictions, memory.acquires, memory.releases, memory.permissions):
        fill(pool, 0, 0)
    memory.refills[0] = NEVER
    state.gets.arrives = state.puts.arrives = NEVER
    cache.host_arrives = cache.core_arrives = cache.walker_arrives = NEVER
    for fifo in (state.front.host, state.front.between, state.front.unrolled):
        fill_column(fifo.commands, "left", -NEVER)
    state.front.burst_unit = NO_UNIT
    for name in ("set", "current", "first_waiting"):
        fill_column(cache.mshrs, name, -1)
    cache.lfsr = 1


def _switch_off(state: State, shortcuts: Collection[Shortcut]) -> None:
    state.shortcuts_off = sum({1 << shortcut for shortcut in shortcuts})
    state.front.has_loops = Shortcut.MERGED_QUEUES in shortcuts
    fill_column(state.queues, "empty_from", NEVER * (Shortcut.EMPTY_QUEUE in shortcuts))
    fill_column(state.ports, "marks_at_once", Shortcut.PORT_RUN in shortcuts)


class Timing:
    """A timing model at reset, with cold caches.

    `trace` is how many of the latest commands to keep the cycles of; otherwise only moves are kept.
    With `saves`, the log has room for as many again, which `as_saved` needs.
    `without` lists short cuts to switch off, for tests.
    """

    def __init__(
        self,
        config: Config,
        trace: int = 0,
        *,
        saves: bool = False,
        without: Collection[Shortcut] = (),
    ) -> None:
        self.state = state = new(State)
        lines = attach_zeros(state.cache.lines, config.l2_sets * config.l2_ways + TAG_LANES)
        self._parts = self._saved = state, lines, attach_zeros(state.cache.owners, config.l2_sets)
        self._kept = 2 << log2(max(trace, _RECENT_MOVES) - 1)
        self._log = attach_zeros(state.log, self._kept << saves)
        expect_filled(self._log)
        self.can_save = saves and len(lines) <= _MOST_SAVED_LINES
        _reset(state, config)
        state.logs_all = trace > 0
        _switch_off(state, without)

    def save(self) -> None:
        """Keep the present state for `as_saved`, until `trace` more commands have been logged."""
        if self._saved is self._parts:
            state, lines, owners = self._parts
            self._saved = clone(state), clone(lines), clone(owners)
        pairs: Iterable[tuple[Any, Any]] = zip(self._saved, self._parts, strict=True)
        for target, source in pairs:
            bytes_of(target)[:] = bytes_of(source)

    @contextmanager
    def as_saved(self) -> Iterator[None]:
        """Within the block, the log and the totals are those at the latest `save`, if any."""
        present, self._parts = self._parts, self._saved
        try:
            yield
        finally:
            self._parts = present

    def _copy(self, log: Items[Logged]) -> State:
        """A copy of the model that writes to `log`, and leaves the L1 and the profile alone."""
        original, lines, owners = self._parts
        state = clone(original)
        attach(state.cache.lines, clone(lines))
        attach(state.cache.owners, clone(owners))
        attach(state.log, log)
        state.cache.host_lines.length = state.profile.length = 0
        return state

    def connect(self, target: Link) -> None:
        """Let compiled code offer commands: `call(target, command, cycle, index)`."""
        link(target, offer, self.state)

    def connect_host(self, target: Link, lines: Items[int], probed: Items[int]) -> None:
        """Let a host core reach L2: `call(target, address, Access, cycle)`.

        `lines` is its L1 data cache's tags, by set and way: 0, or (line number + 1) * 2 + dirty.
        The model cleans or invalidates a line there when the DMA accesses it or L2 evicts it, and
        then sets the word `probed`.
        """
        port = new(HostPort)
        self.connect(port.timing)
        attach(port.state, self.state)
        attach(self.state.cache.host_lines, lines)
        attach(self.state.cache.host_probed, probed)
        link(target, miss, port)

    @property
    def pages(self) -> Pages:
        """Where a host links its walker, and says whether paging is on."""
        return self.state.pages

    @property
    def loop_links(self) -> Links:
        """The links to the loop generators, which must be connected before a loop is offered."""
        return self.state.front.links

    def host_access(self, address: int, length: int, is_store: bool) -> int:
        """Bring the lines of a host load or store into L2. Returns how many were not there."""
        return touch(self.state, address, length, is_store)

    def counter_result(self, cycle: int) -> tuple[int, int]:
        """What the latest COUNTER command returns, and when a host waiting from `cycle` has it."""
        request = new(Command)
        request.funct = AWAIT_RESULT
        arrives = offer(self.state, request, cycle, 0)
        return request.rs1, arrives

    def start_profile(self) -> Profile:
        """Count every command from now on, in a new record."""
        profile, config = new(Profile), self.state.front.op.config
        profile.owner_shift = max(config.dim_bits, log2(config.scratchpad_rows) - OWNER_BITS)
        profile.fence = -1
        attach(self.state.profile, profile)
        return profile

    def finished_profile(self, profile: Profile) -> Profile:
        """A copy of it, once all accepted commands have ended. The model does not advance."""
        self._drained(zeros(Logged, len(self._log)), finished := clone(profile))
        return finished

    def _drained(self, log: Items[Logged], profile: Profile | None = None) -> State:
        """`_copy`, run until all accepted commands have ended."""
        state, fence = self._copy(log), new(Command)
        if profile is not None:
            attach(state.profile, profile)
        fence.funct = Funct.FENCE
        host_cycle, fence_stall = state.host_cycle, state.host_fence_stall
        offer(state, fence, host_cycle, 0)
        state.host_cycle, state.host_fence_stall = host_cycle, fence_stall
        return state

    def _drained_with_log(self) -> tuple[State, Items[Logged]]:
        log = zeros(Logged, len(self._log))
        expect_filled(log)
        target, source = bytes_of(log), bytes_of(self._log)
        for part in self._latest(self._parts[0]):
            start, stop, _ = (size_of(Logged) * each for each in part.indices(len(log)))
            target[start:stop] = source[start:stop]
        return self._drained(log), log

    def finished(self) -> tuple[State, NDArray[Any]]:
        """A copy of the model, and its log, run until all accepted commands have ended."""
        import numpy as np

        state, records = self._drained_with_log()
        log = as_numpy(records)
        rows = log.view(np.int64).reshape(len(log), -1)
        latest = np.concatenate([rows[part] for part in self._latest(state)])
        return state, latest.reshape(-1).view(log.dtype)

    def _latest(self, state: State) -> tuple[slice, slice]:
        """Where the commands that are kept lie in the log, oldest first."""
        count = min(state.logged, self._kept)
        first = (state.logged - count) % len(self._log)
        return slice(first, first + count), slice(max(first + count - len(self._log), 0))

    def miss_cycles(self, cycle: int) -> int:
        """How long L2 would take to answer a miss at `cycle`. The model does not advance."""
        state, fetch = self._copy(zeros(Logged, len(self._log))), new(Command)
        fetch.funct, fetch.rs1, fetch.rs2 = HOST_ACCESS, _UNUSED_LINE, Access.FETCH
        return offer(state, fetch, cycle, 0) - cycle

    def summary(self) -> Summary:
        """The totals once all accepted commands have ended. The model does not advance."""
        return summarize(self._drained(zeros(Logged, len(self._log))))

    def log(self) -> NDArray[Any]:
        """The latest commands (`Logged`), in the order in which they entered the station."""
        return self.finished()[1]

    def transfer_window(self, index: int, rs1: int, rs2: int) -> tuple[int, int] | None:
        """When a move of host command `index` started, and when its last request was answered.

        If the log no longer holds it, the start is LONG_AGO and the end is an upper bound.
        """
        state, log = self._drained_with_log()
        moves = []
        for part in self._latest(state):
            indices = enumerate(column(log, "index")[part], part.start or 0)
            commands = (log[place] for place, each in indices if each == index)
            moves += [each for each in commands if (each.rs1, each.rs2) == (rs1, rs2)]
        if moves:
            # A zero fill makes no requests, so it ends when it completes.
            end = max(each.landed for each in moves) or max(each.completed for each in moves)
            return min(each.started for each in moves), end
        oldest = state.logged - self._kept
        if oldest > 0 and log[oldest % len(log)].index >= index:
            return LONG_AGO, log[(oldest + min(LANDING_LAG, self._kept - 1)) % len(log)].entered
        return None
