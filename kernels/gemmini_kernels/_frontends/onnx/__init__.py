"""The ONNX importer: see docs/importers.md.

`file` reads and checks a model, and `importer` walks its nodes. Each operator is a function from an
`OnnxNode` to nodes of the graph.
"""

from importlib.util import find_spec
from pathlib import Path

from gemmini_kernels._frontends.shapes import Suggest
from gemmini_kernels._graph.ir import Shape
from gemmini_kernels._graph.network import Model
from gemmini_sim import GemminiError


def require_onnx(purpose: str) -> None:
    if find_spec("onnx") is None:
        raise GemminiError(f"{purpose} ONNX needs the onnx extra: pip install 'gemmini-sim[onnx]'")


def read(path: Path, shapes: dict[str, Shape], suggest: Suggest) -> Model:
    """The model in an ONNX file. `shapes` gives those of inputs with dynamic dimensions."""
    require_onnx("reading")
    from gemmini_kernels._frontends.onnx.file import File
    from gemmini_kernels._frontends.onnx.importer import Importer

    try:
        importer = Importer(file := File(Path(path)))
        importer.refuse_unsupported()
        return importer.run(file.input_shapes(shapes, suggest))
    except GemminiError as error:
        raise GemminiError(f"{path}: {error}") from error
