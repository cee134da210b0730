"""The trace event format, which Perfetto and chrome://tracing open. A cycle is a microsecond."""

import json
from collections.abc import Iterator
from os import PathLike
from typing import Any

from gemmini_sim._files import open_output
from gemmini_sim._trace.timeline import Bar, Timeline

_VERSION = 1
Event = dict[str, Any]


def _thread(number: int, name: str) -> Iterator[Event]:
    yield {"ph": "M", "tid": number, "name": "thread_name", "args": {"name": name}}
    yield {"ph": "M", "tid": number, "name": "thread_sort_index", "args": {"sort_index": number}}


def _slice(bar: Bar, thread: int) -> Event:
    args: dict[str, Any] = {"detail": bar.detail} if bar.detail else {}
    if bar.command >= 0:
        args["command"] = bar.command
    if bar.busy >= 0:
        args["busy"] = bar.busy
    event = {"ph": "X", "tid": thread, "ts": bar.start, "dur": bar.cycles}
    return event | {"name": bar.name, "args": args}


def _events(timeline: Timeline) -> Iterator[Event]:
    process = f"{timeline.title} (1 us is 1 cycle)"
    yield {"ph": "M", "tid": 0, "name": "process_name", "args": {"name": process}}
    # Perfetto treats a thread with its process's id (1) as the main thread, so these start at 2.
    thread = 2
    if timeline.marks or timeline.notes:
        yield from _thread(thread, "findings and notes")
    instant = {"ph": "i", "s": "t", "tid": thread}
    for note in timeline.notes:
        yield instant | {"ts": 0, "name": note}
    for cycle, hazard in timeline.marks:
        yield instant | {"ts": cycle, "name": hazard.kind, "args": hazard.to_dict()}
    thread += 1
    for name, bars in timeline.tracks.items():
        lanes = 1 + max((bar.lane for bar in bars), default=0)
        for lane in range(lanes):
            yield from _thread(thread + lane, f"{name} (lane {lane + 1})" if lane else name)
        yield from (_slice(bar, thread + bar.lane) for bar in bars)
        thread += lanes


def write_trace(path: str | PathLike[str], timeline: Timeline) -> None:
    about = {"version": _VERSION, "cycles": timeline.report.cycles, "notes": list(timeline.notes)}
    events = [{"pid": 1} | event for event in _events(timeline)]
    text = json.dumps({"otherData": about, "traceEvents": events}, separators=(",", ":"))
    with open_output(path) as stream:
        stream.write(f"{text}\n".encode())
