"""The ONNX importer: see docs/importers.md.

`file` reads and checks a model, and `importer` walks its nodes. Each operator is a function from a
`Node` to `Lazy` arrays, which become steps of the network only when something needs them in memory.
"""

from importlib.util import find_spec
from pathlib import Path

from gemmini_kernels._graph.network import Network
from gemmini_sim import GemminiError


def read(path: Path, shapes: dict[str, tuple[int, ...]]) -> Network:
    """The network in an ONNX file. `shapes` gives those of inputs with dynamic dimensions."""
    if find_spec("onnx") is None:
        raise GemminiError("reading ONNX needs the onnx extra: pip install 'gemmini-sim[onnx]'")
    from gemmini_kernels._frontends.onnx.file import Model
    from gemmini_kernels._frontends.onnx.importer import Importer

    try:
        return Importer(Model(Path(path))).run(shapes)
    except GemminiError as error:
        raise GemminiError(f"{path}: {error}") from error
