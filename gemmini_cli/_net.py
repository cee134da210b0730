"""`gemmini-sim net`: its options."""

from __future__ import annotations

import os
from typing import Any

import click

from gemmini_cli import _options as options
from gemmini_cli._command import SimulatorCommand
from gemmini_cli._network_file import network_options
from gemmini_cli._status import Status


class _NetCommand(SimulatorCommand):
    def invoke(self, ctx: click.Context) -> Any:
        # Each core has a process, so BLAS threads would only spin. numpy reads this as it loads.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        return super().invoke(ctx)


@click.command(cls=_NetCommand)
@network_options
@click.option("--list", "only_list", is_flag=True, help="Only list the layers and their MACs.")
@click.option("--timing-only", is_flag=True, help="Compute no values, and allocate no data.")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="[NAME=]X.npy",
    help="An input's data; without a name, the next one's.  [default: seeded and random]",
)
@click.option(
    "-o", "--output", "outputs", multiple=True, metavar="[NAME=]Y.npy", help="Save an output."
)
@click.option(
    "--csv",
    is_flag=False,
    flag_value="-",
    type=options.OUTPUT,
    metavar="[FILE]",
    help="Save the table as CSV; with no file, print that in its place.",
)
@click.option(
    "--workers",
    type=click.IntRange(min=1),
    metavar="N",
    help="The most processes to use.  [default: one a core]",
)
@options.configuration
@options.hazards(default="raise")
@options.record
@options.trace_files
@options.as_json
def net(**given: Any) -> Status:
    """Compile and simulate a network, and show what each layer costs.

    FILE is an ONNX model, MLIR linalg or a SCALE-Sim topology, or one of the built-in lists:
    resnet50, mobilenetv2 and bert-base.
    """
    from gemmini_cli._net_run import run_net

    return run_net(given)
