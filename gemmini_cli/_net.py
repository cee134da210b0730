"""`gemmini-sim net`: its options."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any

import click

from gemmini_cli import _options as options
from gemmini_cli import _workloads as workloads
from gemmini_cli._command import SimulatorCommand
from gemmini_cli._status import Status, note

if TYPE_CHECKING:
    from gemmini_kernels._graph.network import Network

network_options = options.together(
    click.argument("source", metavar="FILE"),
    click.option(
        "--shape",
        "shapes",
        multiple=True,
        metavar="[NAME=]AxBx...",
        help="The shape of an input that has a dynamic dimension. May be repeated.",
    ),
    workloads.budget,
)
"""`source` and `shapes` are what `read_network` takes."""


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


def read_network(source: str, shapes: tuple[str, ...]) -> Network:
    """The reader's warnings go to stderr."""
    from gemmini_kernels import load_network

    network = load_network(source, dict(map(_shape, shapes)))
    for warning in network.warnings:
        note(f"warning: {source}, {warning}")
    return network


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    """With no name, the name is empty."""
    name, _, sizes = text.rpartition("=")
    parts = re.split(r"\s*[xX,\xd7]\s*", sizes.strip("[](), "))
    if not all(re.fullmatch("0*[1-9][0-9]{0,11}", each) for each in parts):
        raise click.UsageError(f"--shape takes sizes such as input=1x3x224x224, not {text!r}")
    return name.strip(), tuple(map(int, parts))
