"""Load a network from a file, and run it."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from os import PathLike
from pathlib import Path

from gemmini_compiler._tuning import Progress
from gemmini_kernels._frontends.layer_lists.built_in import BUILT_IN
from gemmini_kernels._frontends.layer_lists.scalesim import read_topology
from gemmini_kernels._graph.network import Array, Network
from gemmini_kernels._graph.options import Options
from gemmini_kernels._operators.problem import DEFAULT_BUDGET
from gemmini_kernels._runner.connected import check_inputs, run_connected
from gemmini_kernels._runner.lists import run_list
from gemmini_kernels._runner.memory import check_memory
from gemmini_kernels._runner.result import NetworkResult
from gemmini_sim import Config, GemminiError
from gemmini_sim._host import HazardMode

_SUFFIXES = {".onnx": "onnx", ".mlir": "mlir", ".csv": "csv", ".tsv": "csv"}
_SNIFFED_BYTES = 1 << 16
_ONNX_START = b"\x08"
"""The tag of a model's first field, its IR version."""


def load_network(
    source: str | PathLike[str], shapes: Mapping[str, Sequence[int]] | None = None
) -> Network:
    """Read an ONNX model, MLIR or a SCALE-Sim topology; or name a built-in list of layers.

    `shapes` gives, by name, the shape of each input that has a dynamic dimension.
    """
    path, given = Path(source), {name: tuple(shape) for name, shape in (shapes or {}).items()}
    built_in = BUILT_IN.get(source.lower()) if isinstance(source, str) else None
    kind = "built-in" if built_in else _SUFFIXES.get(path.suffix.lower()) or _kind_by_content(path)
    if kind in ("onnx", "mlir"):
        # These front ends have optional dependencies, so each is imported only when needed.
        network: Network = import_module(f"gemmini_kernels._frontends.{kind}").read(path, given)
        return network
    if given:
        raise GemminiError(f"{source} is a list of layers, whose shapes are all fixed")
    return built_in() if built_in else read_topology(path)


def _kind_by_content(path: Path) -> str:
    try:
        if path.is_fifo():
            # Reading a pipe here would consume the start of its data.
            return "csv"
        with path.open("rb") as stream:
            head = stream.read(_SNIFFED_BYTES)
    except OSError as error:
        known = "" if path.suffix else f"; the built-in networks are {', '.join(BUILT_IN)}"
        raise GemminiError(f"cannot read {path}: {error.strerror}{known}") from None
    if head.startswith(_ONNX_START):
        return "onnx"
    text = head.replace(b"\0", b"")
    return "mlir" if b"func.func" in text or b"linalg." in text else "csv"


def run_network(
    network: Network,
    config: Config | None = None,
    *,
    values: bool = True,
    budget: int = DEFAULT_BUDGET,
    hazards: HazardMode = "raise",
    inputs: Mapping[str, Array] | None = None,
    progress: Progress | None = None,
    workers: int = 1,
) -> NetworkResult:
    """Tune, compile and simulate a network from `load_network`.

    `inputs` holds arrays by name; one that is missing is seeded and random. With `values=False` no
    data is allocated. `progress` is called with a stage's name and the fraction of it that is done.
    `workers` is the most processes to use; it changes no result.
    """
    if not isinstance(network, Network):
        raise GemminiError(f"run_network takes what load_network gives, not {network!r}")
    if not isinstance(config, Config | None):
        raise GemminiError(f"config is {config!r}; it must be a Config")
    options = Options(
        config=config or Config(), values=values, budget=budget, hazards=hazards, workers=workers
    )
    return run_with(network, options, inputs or {}, progress or (lambda stage, done: None))


def run_with(
    network: Network,
    options: Options,
    inputs: Mapping[str, Array],
    progress: Progress,
    record: Path | None = None,
) -> NetworkResult:
    """A recording covers one machine, so with `record` even a layer list runs as one program."""
    check_inputs(network, inputs)
    if inputs and not options.values:
        raise GemminiError("a run without values reads no input")
    check_memory(network, options, as_one_program=bool(record))
    if network.is_list and not record:
        return run_list(network, options, progress)
    return run_connected(network, options, inputs, progress, record)
