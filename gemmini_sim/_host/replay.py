"""Running recordings."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gemmini_sim._config import Config
from gemmini_sim._host.simulator import HazardMode, Simulator
from gemmini_sim._isa.encoding import Funct
from gemmini_sim._recording import Recording, Run, read_recording
from gemmini_sim._report import Report


@dataclass(frozen=True, eq=False)
class Replay:
    """The outcome of `replay`."""

    name: str
    """The file's name, without its suffix."""
    mismatched_bytes: int
    """How many of the bytes that the recording expects came out differently."""
    report: Report
    accepted: NDArray[np.int64]
    """The simulated cycle at which each command was accepted, or each fence ended."""


def _play(
    simulator: Simulator, recording: Recording, pauses: list[int], accepted: NDArray[np.int64]
) -> Iterator[int]:
    """Run a recording, and yield each of `pauses` in order once that command is done."""
    # At one position the pause comes first, then the host's loads, then its stores.
    events: list[tuple[int, Run | None]] = [(at + 1, None) for at in pauses]
    events += [(run.at, run) for run in (*recording.loads, *recording.stores)]
    done = 0
    for at, run in sorted(events, key=lambda event: event[0]):
        if at > done:
            simulator.submit(recording.commands[done:at], accepted[done:at])
            done = at
        if run is None:
            yield at - 1
        elif len(run.data):
            simulator.check_access([run.region], is_store=True, site=0)
            simulator.data.write(run.region, run.data)
        else:
            simulator.check_access([run.region], is_store=False, site=0)
    simulator.submit(recording.commands[done:], accepted[done:])


def with_expected(recording: Recording) -> Recording:
    """Add to each fence the bytes stored since the previous one, with their race-free values."""
    simulator = Simulator(recording.config, hazards="off", timing=False)
    simulator.data.state.marks_stores = True
    fences = np.flatnonzero(recording.commands[:, 0] == Funct.FENCE).tolist()
    expected = [
        Run(at, region, simulator.data.read(region))
        for at in _play(simulator, recording, fences, np.zeros(len(recording.commands), np.int64))
        for region in simulator.data.take_stored()
    ]
    return replace(recording, expected=expected)


def replay(
    path: str | PathLike[str], config: Config | None = None, *, hazards: HazardMode = "warn"
) -> Replay:
    """Run a recording on a new machine, and compare DRAM with what it expects.

    The machine has the recording's own configuration, unless `config` is given.
    """
    recording = read_recording(path)
    simulator = Simulator(recording.config if config is None else config, hazards=hazards)
    return replay_on(simulator, recording, Path(path).stem)


def replay_on(simulator: Simulator, recording: Recording, name: str) -> Replay:
    expected: dict[int, list[Run]] = {}
    for run in recording.expected:
        expected.setdefault(run.at, []).append(run)
    accepted = np.zeros(len(recording.commands), np.int64)
    mismatched = sum(
        int(np.count_nonzero(simulator.data.read(run.region) != run.data))
        for at in _play(simulator, recording, list(expected), accepted)
        for run in expected[at]
    )
    return Replay(name, mismatched, simulator.report(), accepted)
