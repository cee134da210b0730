"""Run a network for `gemmini-sim net`, and write what was asked for."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from gemmini_cli import _net_table as table
from gemmini_cli._arrays import write_array
from gemmini_cli._configuration import load_config
from gemmini_cli._network_file import NetworkFiles, by_name
from gemmini_cli._outputs import check_outputs
from gemmini_cli._reporting import Reporting
from gemmini_cli._status import Status, complain, note
from gemmini_compiler._tuning import progress_bar
from gemmini_kernels._operators import DEFAULT_BUDGET
from gemmini_kernels._runner import Network, Options, run_with, timeline_of
from gemmini_sim import Config, HazardError
from gemmini_sim._files import open_output
from gemmini_sim._host import local_cores

_STDOUT = Path("-")


def run_net(given: dict[str, Any]) -> Status:
    reporting = Reporting(given["trace"], given["html"], given["profile"], given["costs"])
    record = given["record"]
    _check_combination(given)
    options = Options(
        config=load_config(given["preset"], given["settings"]),
        values=not given["timing_only"],
        budget=DEFAULT_BUDGET if given["budget"] is None else given["budget"],
        hazards=given["hazards"],
        workers=given["workers"] or local_cores(),
        **reporting.settings,
    )
    read = NetworkFiles(given)
    network, model = read.network, read.model
    if given["outputs"] and not model:
        raise click.UsageError(f"{network.name} lists separate layers, with no output")
    if given["outputs"] and model and not read.inputs and model.needs_samples(options.config):
        raise click.UsageError(f"{network.name} is a float model: for outputs, --calibrate it")
    targets = by_name("output", given["outputs"], [*model.outputs] if model else [])
    files = {"--csv": None if given["csv"] == _STDOUT else given["csv"], "--record": record}
    files |= reporting.by_option | {f"output {name!r}": path for name, path in targets.items()}
    check_outputs(files, read.paths)
    if given["only_list"]:
        _show(_listing(network, options.config), given)
        return Status.FINE

    try:
        with progress_bar("starting") as progress:
            result = run_with(network, options, read.inputs, progress, record, given["check"])
    except HazardError as error:
        if given["as_json"]:
            stopped = {"cycles": None, "hazards": [error.hazard.to_dict()]}
            click.echo(json.dumps(_listing(network, options.config) | stopped))
        complain(f"a race stopped the run, and no file was written: {error}")
        return Status.HAZARD
    for name, path in targets.items():
        write_array(path, result.outputs[name])
    _show(result.to_dict(), given, f"\n{result.report}")
    if timeline := timeline_of(result):
        reporting.write(timeline)
    if result.verified is False:
        complain("the result is wrong")
        return Status.WRONG_RESULT
    return Status.FINE


def _check_combination(given: Mapping[str, Any]) -> None:
    of_values = {
        "--input": "inputs",
        "--output": "outputs",
        "--record": "record",
        "--check": "check",
    }
    of_runs = of_values | {
        "--trace": "trace",
        "--html": "html",
        "--profile": "profile",
        "--costs": "costs",
    }
    for flag, key, others in (
        ("--list", "only_list", of_runs),
        ("--timing-only", "timing_only", of_values),
    ):
        for option, other in others.items():
            if given[key] and given[other]:
                raise click.UsageError(f"{option} cannot go with {flag}")
    if given["as_json"] and given["csv"] == _STDOUT:
        raise click.UsageError("--json is printed, so --csv needs a file")
    if given["profile"] and given["csv"] == _STDOUT:
        raise click.UsageError("--profile is printed, so --csv needs a file")


def _listing(network: Network, config: Config) -> dict[str, Any]:
    lowered = network.lowered(config)
    layers = [{"name": x.name, "kind": x.kind, "macs": x.macs} for x in lowered.program.layers]
    return {"name": network.name, "macs": network.macs, "notes": lowered.notes, "layers": layers}


def _show(fields: dict[str, Any], given: Mapping[str, Any], footer: str = "") -> None:
    if given["csv"] == _STDOUT:
        click.echo(table.csv_bytes(fields["layers"]), nl=False)
        for each in fields["notes"]:
            note(f"note: {each}")
        return
    if given["csv"]:
        with open_output(given["csv"]) as stream:
            stream.write(table.csv_bytes(fields["layers"]))
    click.echo(json.dumps(fields) if given["as_json"] else table.layers_text(fields) + footer)
