"""`gemmini-sim call`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gemmini_cli import _options as options
from gemmini_cli._command import SimulatorCommand
from gemmini_cli._reporting import Reporting
from gemmini_cli._status import Status, complain, note

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gemmini_compiler._driver import Executable
    from gemmini_compiler._ir import Buffer


@click.command(cls=SimulatorCommand)
@click.argument("bundle", type=options.INPUT)
@options.repeated(
    "-i",
    "--input",
    "inputs",
    metavar="NAME=FILE.npy",
    help="The contents of the argument NAME. With no --input, inputs are seeded random numbers.",
)
@options.repeated(
    "-o", "--output", "outputs", metavar="NAME=FILE.npy", help="Save the output argument NAME."
)
@options.hazards(default="raise")
@options.findings
@options.reporting
@options.as_json
def call(
    bundle: Path,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    hazards: Any,
    ignore: tuple[str, ...],
    verbose: bool,
    as_json: bool,
    **reported: Any,
) -> Status:
    """Simulate a bundle that `compile` wrote.

    It runs on the configuration that it was compiled for. A bundle holds code, so run only one that
    you trust.
    """
    from gemmini_cli._arrays import write_array
    from gemmini_cli._outputs import check_outputs
    from gemmini_compiler._driver import read_bundle
    from gemmini_sim import HazardError, Machine
    from gemmini_sim._host import simulator_of

    kernel = read_bundle(bundle)
    results = _files(outputs, kernel, kernel.effects.writes, "an output")
    reporting = Reporting(**reported)
    named = {f"the output of argument {n + 1}": path for n, path in results.items()}
    sources = [Path(each.partition("=")[2]) for each in inputs]
    check_outputs({**named, **reporting.by_option}, sources)
    machine = Machine(kernel.config, hazards=hazards, ignore=ignore, **reporting.settings)
    status = Status.FINE
    try:
        arrays = kernel.run_on(machine, _inputs(inputs, kernel))
    except HazardError:
        complain("a race stopped the run")
        status = Status.HAZARD
    else:
        for n, path in results.items():
            write_array(path, arrays[n])
    report = machine.report()
    click.echo(json.dumps(report.to_dict()) if as_json else report.text(verbose=verbose))
    if reporting.is_traced:
        reporting.write(simulator_of(machine).timeline(bundle.name))
    return status


def _files(
    texts: tuple[str, ...], kernel: Executable, allowed: Mapping[Buffer, None], what: str
) -> dict[int, Path]:
    """Each NAME=FILE's path, by argument position. Arguments with one name are filled in order."""
    choices = {n: b.name for n, b in enumerate(kernel.parameters) if b in allowed}
    files: dict[int, Path] = {}
    for text in texts:
        name, _, path = text.partition("=")
        place = next((n for n in choices if choices[n] == name and n not in files), None)
        if place is None or not path:
            names = ", ".join(choices.values())
            raise click.UsageError(f"{what} is {text!r}; give NAME=FILE.npy once each for {names}")
        files[place] = Path(path)
    return files


def _inputs(texts: tuple[str, ...], kernel: Executable) -> dict[int, NDArray[Any]]:
    from gemmini_cli._arrays import read_array
    from gemmini_compiler._driver import seeded_inputs
    from gemmini_compiler._ir import storage

    if not texts:
        note("there is no --input, so the inputs are seeded random numbers")
        return seeded_inputs(kernel)
    effects, arrays = kernel.effects, {}
    files = _files(texts, kernel, dict.fromkeys(kernel.parameters), "an input")
    for n, each in enumerate(kernel.parameters):
        if n in files:
            arrays[n] = read_array(files[n], storage(each.dtype).name)
        elif each in effects.reads and each not in effects.writes:
            raise click.UsageError(f"an input is missing: give --input {each.name}=FILE.npy")
    return arrays
