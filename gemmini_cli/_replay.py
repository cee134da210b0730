"""`gemmini-sim replay`."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gemmini_cli import _options as options
from gemmini_cli._command import SimulatorCommand
from gemmini_cli._configuration import load_config
from gemmini_cli._reporting import Reporting
from gemmini_cli._status import Status, complain

if TYPE_CHECKING:
    from gemmini_sim import Config, Machine
    from gemmini_sim._host import HazardMode

_PRECEDENCE = Status.FINE, Status.WRONG_RESULT, Status.HAZARD, Status.BAD_INPUT


@click.command(cls=SimulatorCommand)
@click.argument("files", nargs=-1, required=True, type=options.INPUT, metavar="FILE.npz...")
@options.configuration
@options.hazards(default="warn")
@options.findings
@options.record
@options.reporting
@options.as_json
def replay(
    files: tuple[Path, ...],
    preset: str,
    settings: tuple[str, ...],
    hazards: HazardMode,
    ignore: tuple[str, ...],
    verbose: bool,
    record: Path | None,
    as_json: bool,
    **reported: Any,
) -> Status:
    """Run recordings, and compare DRAM with the bytes that they expect.

    Each runs on the configuration that it holds, unless --config gives another, and --set changes
    either. A file that fails does not stop the others. With --json, each file gives one object on
    a line of its own.
    """
    from gemmini_cli._outputs import check_outputs
    from gemmini_sim import Machine

    reporting = Reporting(**reported)
    outputs = {"--record": record} | reporting.by_option
    for option, output in outputs.items():
        if output and len(files) > 1:
            raise click.UsageError(f"{option} saves one run, and there are {len(files)} files")
    check_outputs(outputs)
    source = click.get_current_context().get_parameter_source("preset")
    given = None if source == click.core.ParameterSource.DEFAULT else load_config(preset, settings)

    def new_machine(recorded: Config) -> Machine:
        config = given or load_config(recorded, settings)
        return Machine(config, hazards=hazards, ignore=ignore, **reporting.settings)

    worst = Status.FINE
    for path in files:
        status, fields, text = _replay(path, new_machine, record, reporting, verbose)
        if as_json or text:
            click.echo(json.dumps(fields) if as_json else text)
        worst = max(worst, status, key=_PRECEDENCE.index)
    return worst


def _replay(
    path: Path,
    new_machine: Callable[[Config], Machine],
    record: Path | None,
    reporting: Reporting,
    verbose: bool,
) -> tuple[Status, dict[str, Any], str]:
    from gemmini_sim import GemminiError, HazardError, _host

    def refuse(error: GemminiError) -> tuple[Status, dict[str, Any], str]:
        complain(error if str(path) in str(error) else f"{path}: {error}")
        return Status.BAD_INPUT, {"name": path.stem, "error": str(error)}, ""

    try:
        recording = _host.read_recording(path)
    except GemminiError as error:
        return refuse(error)
    machine = new_machine(recording.config)
    simulator = _host.simulator_of(machine)
    try:
        result = _host.replay_on(simulator, recording, path.stem)
        if record:
            again = replace(recording, accepted=result.accepted, config=machine.config)
            _host.write_recording(record, _host.with_expected(again))
    except HazardError as error:
        complain(f"{path}: {error}")
        stopped = {"name": path.stem, "error": str(error), "hazards": [error.hazard.to_dict()]}
        return Status.HAZARD, stopped, ""
    except GemminiError as error:
        return refuse(error)
    finally:
        if reporting.is_traced and machine.report().commands:
            reporting.write(simulator.timeline(path.name))
    fields = {"name": result.name, "mismatched_bytes": result.mismatched_bytes}
    text = f"{result.name}\n{'mismatched':<14}{result.mismatched_bytes:,} bytes\n"
    text += f"{result.report.text(verbose=verbose)}\n"
    status = Status.WRONG_RESULT if result.mismatched_bytes else Status.FINE
    return status, fields | result.report.to_dict(), text
