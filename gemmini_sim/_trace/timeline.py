"""A run as the Perfetto file and the HTML page show it: named bars on lanes, and findings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from numpy.typing import NDArray

from gemmini_sim._config import Config
from gemmini_sim._hazards import Hazard
from gemmini_sim._isa.disassembler import disassemble
from gemmini_sim._report import Report
from gemmini_sim._report.panels import Layer
from gemmini_sim._trace.recorder import Row
from gemmini_sim._trace.tracer import Trace

_TRACKS = {
    Row.HOST: ("host", "commands"),
    Row.FUNCTIONS: ("host functions", "calls"),
    Row.FENCES: ("fences", "fences"),
    Row.LOAD: ("load", "mvins"),
    Row.EXECUTE: ("execute", "computes"),
    Row.STORE: ("store", "mvouts"),
}
"""Each track's name, and what several of its slices are called."""


class Bar(NamedTuple):
    start: int
    cycles: int
    lane: int
    name: str
    detail: str = ""
    command: int = -1
    """The index of the host command that it came from; for merged commands, the first one's."""
    busy: int = -1
    """For merged commands, the cycles in which one of them was under way."""


@dataclass(frozen=True, kw_only=True)
class Timeline:
    title: str
    config: Config
    report: Report
    layers: Sequence[Layer]
    tracks: Mapping[str, Sequence[Bar]]
    """The bars of a track are in order, and those of one lane do not overlap."""
    marks: Sequence[tuple[int, Hazard]]
    """The cycle of each finding, and the finding."""
    notes: Sequence[str]


def _on_lanes(bars: Iterator[Bar]) -> list[Bar]:
    """Give each bar the first lane that is free at its start."""
    placed: list[Bar] = []
    ends: list[int] = []
    for bar in bars:
        lane = next((lane for lane, end in enumerate(ends) if end <= bar.start), len(ends))
        ends[lane : lane + 1] = [bar.start + bar.cycles]
        placed.append(bar._replace(lane=lane) if lane else bar)
    return placed


def _bars(row: Row, slices: NDArray[Any], functions: Sequence[str]) -> Iterator[Bar]:
    describe, is_merged, covered = cache(disassemble), bool((slices["count"] > 1).any()), 0
    for start, end, busy, count, index, funct, rs1, rs2 in slices.tolist():
        if is_merged:
            # Lanes of merged slices would say nothing about which commands overlap.
            start = max(start, covered)
            end = covered = max(end, covered)
        index = -1 if row == Row.FUNCTIONS else index
        if count > 1:
            yield Bar(start, end - start, 0, _TRACKS[row][1], f"{count:,} merged", index, busy)
        elif row == Row.FUNCTIONS:
            yield Bar(start, end - start, 0, functions[rs1])
        else:
            name, _, operands = describe(funct, rs1, rs2).partition(" ")
            if row == Row.HOST and end - start > 1:
                name += " (queue full)"
            yield Bar(start, end - start, 0, name, operands, index)


def _notes(slices: Mapping[Row, NDArray[Any]], lost: int) -> Iterator[str]:
    for row, track in slices.items():
        if len(merged := track[track["count"] > 1]):
            name, several = _TRACKS[row]
            yield (
                f"{name}: {track['count'].sum():,} {several} are merged into {len(track):,} slices;"
                f" a merged one covers at most {(merged['end'] - merged['start']).max():,} cycles"
            )
    if lost:
        yield f"{lost:,} commands of very large hardware loops are missing from the units' tracks"


def make_timeline(
    trace: Trace,
    config: Config,
    report: Report,
    title: str,
    layers: Sequence[Layer] = (),
    notes: Sequence[str] = (),
) -> Timeline:
    """Lay out a trace. `trace.findings` must match `report.hazards`, in order."""
    in_order = sorted(layers, key=lambda layer: layer.start)
    tracks = {"layers": _on_lanes(Bar(e.start, e.cycles, 0, e.name, e.kind) for e in in_order)}
    for row, (name, _) in _TRACKS.items():
        tracks[name] = _on_lanes(_bars(row, trace.slices[row], trace.functions))
    return Timeline(
        title=title,
        config=config,
        report=report,
        layers=layers,
        tracks={name: bars for name, bars in tracks.items() if bars or name in report.units},
        marks=list(zip(trace.findings, report.hazards, strict=True)),
        notes=[*notes, *_notes(trace.slices, trace.lost)],
    )
