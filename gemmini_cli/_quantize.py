"""`gemmini-sim quantize`."""

from typing import Any

import click

from gemmini_cli import _options as options
from gemmini_cli._command import SimulatorCommand
from gemmini_cli._configuration import load_config
from gemmini_cli._network_file import NetworkFiles, file_options
from gemmini_cli._status import Status, note


@click.command(cls=SimulatorCommand)
@file_options
@click.option(
    "-o", "--output", type=options.OUTPUT, required=True, metavar="FILE.onnx", help="The new model."
)
@options.configuration
def quantize(**given: Any) -> Status:
    """Quantise a float model as `net --calibrate` does, and save it as QDQ ONNX."""
    from gemmini_cli._outputs import check_outputs
    from gemmini_kernels import save_quantized

    if not given["samples"]:
        raise click.UsageError("quantising needs samples of the input: give --calibrate X.npy")
    config, read = load_config(given["preset"], given["settings"]), NetworkFiles(given)
    check_outputs({"--output": given["output"]}, read.paths)
    save_quantized(read.network, given["output"], config)
    note(f"wrote {given['output']}")
    return Status.FINE
