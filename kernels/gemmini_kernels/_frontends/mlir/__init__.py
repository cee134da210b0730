"""MLIR's linalg dialect as a graph.

`parser` reads the text, and `functions` walks the entry function. `linalg` makes a loop nest of
each operation, which is one of the `contractions`, or else elementwise arithmetic and a reduction.
"""

from importlib.util import find_spec
from pathlib import Path

from gemmini_kernels._frontends.shapes import Suggest
from gemmini_kernels._graph.ir import Shape
from gemmini_kernels._graph.network import Model
from gemmini_sim import GemminiError
from gemmini_sim._files import read_text

MOST_BYTES = 512 << 20


def read(path: Path, shapes: dict[str, Shape], suggest: Suggest, entry: str | None) -> Model:
    """The file's entry function. `shapes` gives those of arguments with dynamic dimensions."""
    if find_spec("xdsl") is None:
        raise GemminiError("reading MLIR needs xdsl: pip install 'gemmini-sim[mlir]'")
    from gemmini_kernels._frontends.mlir.functions import translate
    from gemmini_kernels._frontends.mlir.parser import parse

    try:
        return translate(parse(_text(path), str(path)), path, shapes, suggest, entry)
    except RecursionError:
        raise GemminiError(f"{path} has an attribute or a type that nests too deep") from None


def _text(path: Path) -> str:
    if path.is_file():
        try:
            with path.open("rb") as stream:
                magic = stream.read(4)
        except OSError as error:
            raise GemminiError(f"cannot read {path}: {error.strerror}") from error
        if magic == b"ML\xefR":
            raise GemminiError(f"{path} is MLIR bytecode; `mlir-opt` prints it as text")
    return read_text(path, MOST_BYTES)
