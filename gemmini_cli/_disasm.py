"""`gemmini-sim disasm`."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gemmini_cli import _options as options
from gemmini_cli._command import SimulatorCommand
from gemmini_cli._status import Status, settle_stdout

if TYPE_CHECKING:
    from gemmini_sim._host import Recording


@click.command(cls=SimulatorCommand)
@click.argument("file", type=options.INPUT, metavar="FILE.npz")
@click.option("--cycles", is_flag=True, help="Show when each command was accepted, as @CYCLE.")
def disasm(file: Path, cycles: bool) -> Status:
    """Disassemble a recording, one command a line.

    Each line starts with the index by which findings name the command. Shapes are rows x columns.
    Lines that start with # are the host's reads and writes, and the bytes expected after a fence.
    """
    from gemmini_sim import GemminiError
    from gemmini_sim._host import read_recording

    recording = read_recording(file)
    if cycles and recording.accepted is None:
        raise GemminiError(f"{file} holds no cycles; `replay --record` saves a copy with them")
    try:
        sys.stdout.writelines(f"{line}\n" for line in _listing(recording, cycles))
        sys.stdout.flush()
    except BrokenPipeError:
        # A pager or `head` has closed the pipe, which is not an error.
        settle_stdout()
    return Status.FINE


def _host_lines(recording: Recording) -> dict[int, list[str]]:
    """The lines to print before each command, by its index, in the order of a replay."""
    lines = defaultdict(list)
    for verb, runs, offset in (
        ("expect", recording.expected, 1),
        ("host reads", recording.loads, 0),
        ("host writes", recording.stores, 0),
    ):
        for at, region, _ in runs:
            size = f"{region.nbytes} byte{'s' * (region.nbytes != 1)}"
            lines[at + offset].append(f"# {verb} {size} at {region.address:#x}")
    return lines


def _listing(recording: Recording, cycles: bool) -> Iterator[str]:
    from gemmini_sim._isa import disassemble

    count, host = len(recording.commands), _host_lines(recording)
    accepted = recording.accepted if cycles else None
    index_width = len(str(max(count - 1, 0)))
    cycle_width = 0 if accepted is None else len(str(accepted.max(initial=0))) + 1
    for index, command in enumerate(recording.commands):
        yield from host.get(index, ())
        cycle = "" if accepted is None else f"  {f'@{accepted[index]}':>{cycle_width}}"
        yield f"{index:>{index_width}}{cycle}  {disassemble(*command[:3].tolist())}"
    yield from host.get(count, ())
