"""`gemmini-sim replay`."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gemmini_cli import _options as options
from gemmini_cli._command import SimulatorCommand
from gemmini_cli._pictures import PictureFiles
from gemmini_cli._status import Status, complain

if TYPE_CHECKING:
    from gemmini_sim import Config
    from gemmini_sim._machine import HazardMode

_PRECEDENCE = Status.FINE, Status.WRONG_RESULT, Status.HAZARD, Status.BAD_INPUT


@click.command(cls=SimulatorCommand)
@click.argument("files", nargs=-1, required=True, type=options.FILE, metavar="FILE.npz...")
@options.configuration
@options.hazards(default="warn")
@options.record
@options.pictures
@options.as_json
def replay(
    files: tuple[Path, ...],
    preset: str,
    settings: tuple[str, ...],
    hazards: HazardMode,
    record: Path | None,
    trace: Path | None,
    html: Path | None,
    as_json: bool,
) -> Status:
    """Run recordings, and compare DRAM with the bytes that they expect.

    With --json, each file gives one object on a line of its own.
    """
    from gemmini_cli._arrays import check_outputs

    pictures = PictureFiles(trace, html)
    outputs = {"--record": record} | pictures.by_option
    for option, output in outputs.items():
        if output and len(files) > 1:
            raise click.UsageError(f"{option} saves one run, and there are {len(files)} files")
    # A recording may be renewed in place, but not replaced by its picture.
    check_outputs(outputs)
    check_outputs(pictures.by_option, files)
    config = options.load_config(preset, settings)
    worst = Status.FINE
    for path in files:
        status, fields, text = _replay(path, config, hazards, record, pictures)
        if as_json or text:
            click.echo(json.dumps(fields) if as_json else text)
        worst = max(worst, status, key=_PRECEDENCE.index)
    return worst


def _replay(
    path: Path, config: Config, hazards: HazardMode, record: Path | None, pictures: PictureFiles
) -> tuple[Status, dict[str, Any], str]:
    from gemmini_sim import GemminiError, HazardError, Machine
    from gemmini_sim._recording import read_recording, write_recording
    from gemmini_sim._replay import replay_on, with_expected

    machine = Machine(config, hazards=hazards, trace=bool(pictures))
    try:
        result = replay_on(machine, read_recording(path), path.stem)
        if record:
            again = replace(read_recording(path), accepted=result.accepted)
            write_recording(record, with_expected(again, config))
    except HazardError as error:
        complain(f"{path}: {error}")
        stopped = {"name": path.stem, "error": str(error), "hazards": [error.hazard.to_dict()]}
        return Status.HAZARD, stopped, ""
    except GemminiError as error:
        complain(error if str(path) in str(error) else f"{path}: {error}")
        return Status.BAD_INPUT, {"name": path.stem, "error": str(error)}, ""
    finally:
        if pictures and machine.report().commands:
            pictures.write(machine._picture(path.name))
    fields = {"name": result.name, "mismatched_bytes": result.mismatched_bytes}
    text = f"{result.name}\n{'mismatched':<14}{result.mismatched_bytes:,} bytes\n{result.report}\n"
    status = Status.WRONG_RESULT if result.mismatched_bytes else Status.FINE
    return status, fields | result.report.to_dict(), text
