"""Save a calibrated model as a standard quantised one."""

from os import PathLike
from pathlib import Path

from gemmini_kernels._frontends.onnx import require_onnx
from gemmini_kernels._graph.network import Model, Network
from gemmini_sim import Config, GemminiError
from gemmini_sim._files import open_output


def quantized_file(network: Network, config: Config) -> bytes:
    if not (isinstance(network, Model) and network.samples):
        raise GemminiError("only a float model that has calibration data can be saved as quantised")
    require_onnx("writing")
    from gemmini_kernels._frontends.onnx.writer import serialized

    return serialized(network.approximated(config)[0], network.name)


def save_quantized(
    network: Network, path: str | PathLike[str], config: Config | None = None
) -> None:
    """Write a network that was loaded with `calibrate` as QDQ ONNX, as `config` would run it."""
    data, path = quantized_file(network, config or Config()), Path(path)
    own = [*network.files, *filter(None, [getattr(network, "source", None)])]
    if path.exists() and any(path.samefile(each) for each in own if each.exists()):
        raise GemminiError(f"{path} holds the float model; save the quantised one elsewhere")
    with open_output(path) as stream:
        stream.write(data)
