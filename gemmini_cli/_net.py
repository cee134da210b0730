"""`gemmini-sim net`: its options."""

import os
from typing import Any

import click

from gemmini_cli import _options as options
from gemmini_cli._command import SimulatorCommand
from gemmini_cli._network_file import input_option, network_options
from gemmini_cli._status import Status


class _NetCommand(SimulatorCommand):
    def invoke(self, ctx: click.Context) -> Any:
        # Each core has a process, so BLAS threads would only spin. numpy reads this as it loads.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        return super().invoke(ctx)


@click.command(cls=_NetCommand)
@network_options
@click.option("--list", "only_list", is_flag=True, help="Only list the layers and their MACs.")
@click.option("--timing-only", is_flag=True, help="Only count cycles, and allocate no data.")
@input_option
@options.repeated(
    "-o", "--output", "outputs", metavar="[NAME=]Y.npy", help="Save output NAME, or the next one."
)
@click.option(
    "--csv",
    is_flag=False,
    flag_value="-",
    type=options.OUTPUT,
    metavar="[FILE]",
    help="Save the table of layers as CSV. With no FILE, print the CSV instead of the table.",
)
@click.option("--check", is_flag=True, help="Compare each layer's values with onnxruntime's.")
@options.workers
@options.configuration
@options.hazards(default="raise")
@options.record
@options.reporting
@options.as_json
def net(**given: Any) -> Status:
    """Compile and simulate a network, and show what each layer costs.

    FILE is an ONNX model, MLIR linalg or a SCALE-Sim topology, or a built-in list of layers:
    resnet50, mobilenetv2 or bert-base.
    """
    from gemmini_cli._net_run import run_net

    return run_net(given)
