"""The visibility model: it finds the accesses that the hardware leaves unordered.

It knows addresses and shapes, but no data and no time. `station` follows the dependences between
commands, and `loads` derives from them when a load has finished. `dram` holds the bytes moved since
the last fence. `unordered`, `array` and `loops` find the races on the chip.
"""

import math
import weakref
from collections.abc import Hashable
from typing import Any

from gemmini_sim._config import Config
from gemmini_sim._errors import GemminiError
from gemmini_sim._frozen import replace
from gemmini_sim._hazards import Hazard
from gemmini_sim._isa.encoding import signed
from gemmini_sim._native import Link, Span, alias, attach_zeros, link, new, zeros
from gemmini_sim._visibility import findings
from gemmini_sim._visibility.array import reset_array
from gemmini_sim._visibility.dram import reset_pending
from gemmini_sim._visibility.findings import Access, Finding, Race, is_within_loop
from gemmini_sim._visibility.messages import Names, describe, origin, window_of
from gemmini_sim._visibility.model import State, on_command, on_host_access, on_loop
from gemmini_sim._visibility.pool import FIRST_LENGTH, discard_array
from gemmini_sim._visibility.rows import reset_rows
from gemmini_sim._visibility.station import reset_station

__all__ = ["Names", "Visibility"]


def _growing_spans(state: State) -> list[Span[Any]]:
    loads = state.loads
    spans: list[Span[Any]] = [loads.local.pieces, loads.loads, loads.writers, loads.conflicts]
    for pending in (state.reads, state.writes):
        spans += [pending.moves, pending.marks, pending.lines]
    return spans


def _free(spans: list[Span[Any]]) -> None:
    for span in spans:
        discard_array(span.address, span.length)


class Visibility:
    """The findings in one machine's command stream."""

    state: State
    """For a compiled host: the first argument of `model.is_near`."""

    def __init__(self, config: Config) -> None:
        self.state = state = new(State)
        self.has_clock = False
        """Set by a host with a real clock. Findings then say how close their accesses came."""
        self._timed = 0
        self._access = zeros(Access, 1)
        self._access_record = self._access[0]
        reset_rows(state.loads.local, config)
        reset_array(state.array, config)
        reset_station(state.loads.station, config)
        for span in _growing_spans(state):
            attach_zeros(span, FIRST_LENGTH)
        reset_pending(state.reads)
        reset_pending(state.writes)
        # Load its code now: the garbage collector must not start a compilation.
        discard_array(0, 0)
        # A link keeps the state alive, and may outlive this object.
        weakref.finalize(state, _free, _growing_spans(alias(state))).atexit = False

    def connect(self, target: Link) -> None:
        """Link `on_command`, which takes each accepted command and fence.

        `call(target, location(op), 0, 0)` returns FINE, RACE, OUT_OF_MEMORY or TOO_MANY_LOADS.
        """
        link(target, on_command, self.state)

    def connect_loops(self, target: Link) -> None:
        """Link `on_loop`: `call(target, location(op), location(loop), 0)` for a hardware loop."""
        link(target, on_loop, self.state)

    def connect_host(self, target: Link) -> None:
        """Link `on_host_access`: `call(target, location(access), 0, 0)` for a host `Access`."""
        link(target, on_host_access, self.state)

    def host_access(
        self,
        address: int,
        rows: int,
        row_bytes: int,
        stride: int,
        is_store: bool,
        index: int,
        site: int,
        cycle: int,
    ) -> bool:
        """Check a load or store by the host. True means an error finding."""
        funct = findings.HOST_STORE if is_store else findings.HOST_LOAD
        shape = (signed(int(address)), rows, row_bytes, signed(int(stride)), 1, 0)
        self._access[0] = ((funct, 0, 0, index, site), cycle, *shape)
        outcome = on_host_access(self.state, self._access_record)
        if outcome == findings.OUT_OF_MEMORY:
            raise GemminiError("out of memory for the bytes moved since the last fence")
        return outcome == findings.RACE

    def hazards(self, names: Names) -> list[Hazard]:
        """Every finding so far, in the order in which each first happened."""
        folded: dict[Hashable, Hazard] = {}
        for one in self._found():
            origins = origin(one.first, names), origin(one.second, names)
            functs = one.first.command.funct, one.second.command.funct
            key = one.race, one.mixed, origins, None if is_within_loop(one) else functs
            if (earlier := folded.get(key)) is None:
                folded[key] = self._describe(one, names)
            else:
                folded[key] = replace(earlier, count=earlier.count + one.count)
        return list(folded.values())

    def _found(self) -> list[Finding]:
        found = (one for one in self.state.findings.kept if one.count)
        return sorted(found, key=lambda one: one.order)

    @property
    def has_untimed_findings(self) -> bool:
        return self.state.findings.distinct != self._timed

    def time_new_findings(self, names: Names, before: float = math.inf) -> None:
        """Look up the cycles of new findings' moves while they are known; `names` must cache them.

        It stops at the first finding whose command's index is not below `before`.
        """
        for finding in self._found()[self._timed :]:
            if max(finding.second.command.index, finding.reader.index) >= before:
                return
            if finding.race <= Race.LOAD_AFTER_LOAD:
                window_of(finding.first, names)
                window_of(finding.second, names)
            self._timed += 1

    def latest_error(self, names: Names) -> Hazard:
        """The latest error finding, not folded with its repeats. There must have been one."""
        return self._describe(self.state.findings.latest_error, names)

    def _describe(self, finding: Finding, names: Names) -> Hazard:
        rows = self.state.loads.local.scratchpad_rows
        return describe(finding, names, rows, with_margin=self.has_clock)
