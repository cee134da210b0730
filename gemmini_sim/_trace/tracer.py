"""The `Trace` of a run, and the `Tracer` that collects it for a machine with `trace=True`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmini_sim._hazards import Hazard, position_of
from gemmini_sim._native import Link, attach, clone, dtype_of, link, new, view
from gemmini_sim._report import Report
from gemmini_sim._timing import Timing
from gemmini_sim._timing.state import State
from gemmini_sim._trace import recorder as recording
from gemmini_sim._trace.recorder import Recorder, Row, Slice, Track

TRACK_SLICES = 1 << 15
"""The most slices on a track: few enough that any viewer opens the file at once."""


@dataclass(frozen=True)
class Trace:
    """A finished run's slices. It can be pickled."""

    cycles: int
    slices: Mapping[Row, NDArray[Any]]
    functions: Sequence[str]
    """The names of host functions. A slice gives its function by index."""
    findings: Sequence[int]
    """The cycle of each of the report's findings."""
    lost: int
    """How many commands were overwritten in the timing model's log before they were recorded."""


def _merged(slices: NDArray[Any], most: int) -> NDArray[Any]:
    """A new array of at most `most` slices. `slices` is overwritten."""
    track = new(Track)
    attach(track.slices, slices)
    track.used = len(slices)
    recording.coarsen(track, most)
    return slices[: track.used].copy()


def _cycle_of(hazard: Hazard, commands: NDArray[Any]) -> int:
    """The cycle of a finding's host access, or else the one at which its command was offered."""
    command, cycle = position_of(hazard)
    if cycle >= 0 or len(commands) == 0:
        return max(cycle, 0)
    place = int(np.searchsorted(commands["index"], command, "right")) - 1
    return int(commands["start"][max(place, 0)])


def chain(traces: Iterable[Trace]) -> Trace:
    """Join the traces of separate machines end to end. Each keeps its own command numbers."""
    parts = {row: [np.zeros(0, dtype_of(Slice))] for row in Row}
    functions: list[str] = []
    findings: list[int] = []
    now = lost = 0
    for trace in traces:
        for row in Row:
            parts[row].append(part := trace.slices[row].copy())
            part["start"] += now
            part["end"] += now
        parts[Row.FUNCTIONS][-1]["rs1"] += len(functions)
        functions += trace.functions
        findings += [now + cycle for cycle in trace.findings]
        now, lost = now + trace.cycles, lost + trace.lost
    joined = {row: np.concatenate(parts[row], dtype=dtype_of(Slice)) for row in Row}
    slices = {row: _merged(joined[row], TRACK_SLICES) for row in Row}
    return Trace(now, slices, functions, findings, lost)


def _wire(recorder: Recorder, model: State, slices: NDArray[Any]) -> None:
    attach(recorder.model, model)
    for row in Row:
        attach(view(Track, recorder.tracks, row).slices, slices[row])


class Tracer:
    """Records what goes from the link `target` to `timing`, which must log every command."""

    def __init__(self, timing: Timing, target: Link) -> None:
        self._timing, self._recorder = timing, new(Recorder)
        self._slices = np.zeros((len(Row), TRACK_SLICES), dtype_of(Slice))
        self._functions: dict[str, int] = {}
        _wire(self._recorder, timing.state, self._slices)
        timing.connect(self._recorder.timing)
        link(target, recording.observe, self._recorder)

    def add_function(self, name: str, start: int, end: int) -> None:
        number = self._functions.setdefault(name, len(self._functions))
        recording.record_function(self._recorder, number, start, end)

    def finished(self, report: Report, share: float = 1) -> Trace:
        """The trace once all accepted commands have ended. The machine does not advance.

        A run that is to be chained with others needs only its `share` of a track's slices.
        """
        recorder, slices = clone(self._recorder), self._slices.copy()
        # `model` owns the log that the recorder points into, so it must outlive `drain_all`.
        model = self._timing.finished()[0]
        _wire(recorder, model, slices)
        recording.drain_all(recorder)
        used = {row: slices[row, : view(Track, recorder.tracks, row).used] for row in Row}
        findings = [_cycle_of(hazard, used[Row.HOST]) for hazard in report.hazards]
        tracks = {row: _merged(used[row], max(int(share * TRACK_SLICES), 1)) for row in Row}
        return Trace(report.cycles or 0, tracks, list(self._functions), findings, recorder.lost)
