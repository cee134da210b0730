"""Records each command's cycles for a trace, on the link from the dispatch to the timing model.

A track has a fixed size. When it fills, neighbouring slices merge, so a run of any length fits.
"""

from enum import IntEnum
from typing import Annotated

from gemmini_sim._isa.counter_fields import AWAIT_RESULT
from gemmini_sim._isa.encoding import Command, Funct
from gemmini_sim._native import (
    Items,
    Link,
    Record,
    Span,
    call,
    compiled,
    copy,
    entry,
    items,
    location,
)
from gemmini_sim._timing.state import LANDING_LAG, Logged, State


class Row(IntEnum):
    HOST = 0
    FUNCTIONS = 1
    FENCES = 2
    LOAD = 3
    EXECUTE = 4
    STORE = 5


class Slice(Record):
    """One command, or several that were merged. `index` to `rs2` describe the first."""

    start: int
    end: int
    busy: int
    """The cycles that it covers and no earlier slice does."""
    count: int
    index: int
    funct: int
    rs1: int
    rs2: int


class Track(Record):
    slices: Span[Slice]
    """In the order of their starts."""
    used: int
    grain: int
    """The most cycles that a merged slice covers. 0 until the track first fills."""
    covered: int
    """The latest end so far."""


class Recorder(Record):
    timing: Link
    model: Span[State]
    tracks: Annotated[Items[Track], len(Row)]
    next: Slice
    """The slice being recorded."""
    drained: int
    """How many of the model's logged commands have been recorded."""
    lost: int
    """How many were overwritten in the model's log before they could be recorded."""


@compiled
def _append(track: Track, new: Slice) -> None:
    slices = items(track.slices)
    if track.used > 0 and track.grain > 0:
        last = slices[track.used - 1]
        if max(last.end, new.end) - last.start <= track.grain:
            last.end = max(last.end, new.end)
            last.busy += new.busy
            last.count += new.count
            return
    copy(slices[track.used], new)
    track.used += 1


@compiled
def _coarsen(track: Track, most: int) -> None:
    while track.used > most:
        count, track.used = track.used, 1
        track.grain = max(2 * track.grain, 1)
        for place in range(1, count):
            _append(track, items(track.slices)[place])


@compiled
def _record(recorder: Recorder, row: int, start: int, end: int) -> None:
    track, new = recorder.tracks[row], recorder.next
    new.start, new.end, new.count = start, end, 1
    new.busy = max(end - max(start, track.covered), 0)
    track.covered = max(track.covered, end)
    if track.used == track.slices.length:
        _coarsen(track, track.used * 3 // 4)
    _append(track, new)


@compiled
def _record_logged(recorder: Recorder, logged: Logged, dim: int) -> None:
    new, funct = recorder.next, logged.funct
    new.index, new.funct, new.rs1, new.rs2 = logged.index, funct, logged.rs1, logged.rs2
    row, end = Row.EXECUTE.value, max(logged.completed, logged.landed, logged.started + 1)
    if funct == Funct.MVIN or funct == Funct.MVIN2 or funct == Funct.MVIN3:
        row = Row.LOAD.value
    elif funct == Funct.MVOUT or funct == Funct.MVOUT_SPAD:
        row = Row.STORE.value
    elif funct == Funct.PRELOAD:
        # A preload completes with its compute's result, but holds the array for only DIM cycles.
        end = min(end, logged.started + dim)
    _record(recorder, row, logged.started, end)


@compiled
def _drain(recorder: Recorder, lag: int) -> None:
    model = items(recorder.model)[0]
    size = model.log.length
    if model.logged - recorder.drained > size:
        recorder.lost += model.logged - size - recorder.drained
        recorder.drained = model.logged - size
    while recorder.drained < model.logged - lag:
        logged = items(model.log)[recorder.drained & (size - 1)]
        if lag > 0 and logged.completed == 0 and model.logged - recorder.drained < size // 2:
            return
        # A move's CONFIG, and a preload that is streamed beside a compute, have no start.
        if logged.started != 0:
            _record_logged(recorder, logged, model.sizes.dim)
        recorder.drained += 1


@entry
def observe(recorder: Recorder, command: Command, cycle: int, index: int) -> int:
    """Call the timing model's `offer`, and record the result."""
    accepted = call(recorder.timing, location(command), cycle, index)
    new, funct = recorder.next, command.funct
    new.index, new.funct, new.rs1, new.rs2 = index, funct, command.rs1, command.rs2
    if funct == Funct.FENCE:
        _record(recorder, Row.FENCES.value, cycle, accepted)
    elif funct != AWAIT_RESULT:
        _record(recorder, Row.HOST.value, cycle, accepted + 1)
    _drain(recorder, LANDING_LAG)
    return accepted


@entry
def record_function(recorder: Recorder, name: int, start: int, end: int) -> None:
    """Record a host function. `name` is its index in `Trace.functions`, and is kept in `rs1`."""
    recorder.next.rs1 = name
    _record(recorder, Row.FUNCTIONS.value, start, end)


@entry
def coarsen(track: Track, most: int) -> None:
    """Merge slices until at most `most` are left. `most` must be at least 1."""
    _coarsen(track, most)


@entry
def drain_all(recorder: Recorder) -> None:
    """Record the rest of the log of a model that has finished."""
    _drain(recorder, 0)
