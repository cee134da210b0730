"""An ONNX file: its nodes in running order, its inputs and its constants, all within limits."""

from collections import Counter
from collections.abc import Callable, Sequence
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from gemmini_kernels._frontends.shapes import Suggest
from gemmini_kernels._graph.ir import Array, Shape
from gemmini_sim import GemminiError
from gemmini_sim._files import read_bytes

MOST_FILE_BYTES = 2**31 - 1
"""Protobuf's own limit. Its parser also refuses messages nested more than 100 deep."""
MOST_NODES = 100_000
MOST_ELEMENTS = 1 << 30
MOST_DIMENSIONS = 16
OLDEST_OPSET = 7
"""Earlier opsets have other rules for broadcasting."""
NEWEST_OPSET = 29
"""A later opset may change what an operator means."""
_BITS = {"int4": 4, "uint4": 4, "float4_e2m1fn": 4, "int2": 2, "uint2": 2}


def check_shape(shape: Sequence[int], what: str, least: int = 1) -> None:
    if len(shape) > MOST_DIMENSIONS:
        raise GemminiError(f"{what} has {len(shape)} dimensions; the limit is {MOST_DIMENSIONS}")
    if min(shape, default=1) < least:
        raise GemminiError(f"{what} has shape {tuple(shape)}, so no elements")
    if prod(max(size, 1) for size in shape) > MOST_ELEMENTS:
        raise GemminiError(
            f"{what} has shape {tuple(shape)}; the limit is {MOST_ELEMENTS:,} elements"
        )


def dtype_of(code: int, what: str = "a tensor") -> str:
    """numpy's name for one of ONNX's element types."""
    if code == onnx.TensorProto.STRING:
        raise GemminiError(f"{what} has the type string, which is not supported")
    if code not in helper.get_all_tensor_dtypes():
        raise GemminiError(f"element type {code} is not a type of number")
    return helper.tensor_dtype_to_np_dtype(code).name


def name_of(node: onnx.NodeProto) -> str:
    return str(node.name or next(filter(None, node.output), node.op_type))


def operator_of(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


class File:
    def __init__(self, path: Path) -> None:
        self.path = path
        proto = _parse(path)
        self.graph = proto.graph
        if (count := len(self.graph.node)) > MOST_NODES:
            raise GemminiError(f"it has {count:,} nodes; the limit is {MOST_NODES:,}")
        if self.graph.sparse_initializer:
            raise GemminiError("it has sparse initializers, which are not supported")
        versions = [each.version for each in proto.opset_import if each.domain in ("", "ai.onnx")]
        self.opset = max(versions, default=13)
        _check_opset(self.opset)
        self.data_files: set[Path] = set()
        self.initializers = {each.name: each for each in self.graph.initializer}
        self.inputs = [each for each in self.graph.input if each.name not in self.initializers]
        for each in self.inputs:
            if (kind := each.type.WhichOneof("value")) != "tensor_type":
                raise GemminiError(f"the input {each.name!r} is not a tensor, but of {kind}")
            dtype_of(each.type.tensor_type.elem_type, f"the input {each.name!r}")
        for name, tensor in self.initializers.items():
            dtype_of(tensor.data_type, f"the constant {name!r}")
        self.outputs = [each.name for each in self.graph.output]
        self.nodes = self._needed_nodes()

    def _needed_nodes(self) -> list[onnx.NodeProto]:
        """The nodes that the outputs depend on, in the file's order where dependences allow."""
        nodes = self.graph.node
        given = "", *self.initializers, *(each.name for each in self.inputs)
        producers: dict[str, int | None] = dict.fromkeys(given)
        for n, node in enumerate(nodes):
            for name in filter(None, node.output):
                if name in producers:
                    raise GemminiError(f"the tensor {name!r} is defined twice")
                producers[name] = n

        def sources(names: Sequence[str]) -> set[int]:
            if missing := [name for name in names if name not in producers]:
                raise GemminiError(f"the tensor {missing[0]!r} is used, but nothing defines it")
            return {n for name in names if (n := producers[name]) is not None}

        needs: dict[int, set[int]] = {}
        waiting = sources(self.outputs)
        while waiting:
            if (n := waiting.pop()) not in needs:
                needs[n] = sources(nodes[n].input)
                waiting |= needs[n]
        try:
            return [nodes[n] for n in _in_order(needs)]
        except CycleError as error:
            name = name_of(nodes[error.args[1][0]])
            raise GemminiError(f"node {name!r} depends on its own result") from None

    def input_shapes(self, given: dict[str, Shape], suggest: Suggest) -> dict[str, Shape]:
        """Each input's shape. In `given`, "" is a sole input; a named dimension is needed once."""
        declared = {each.name: _dimensions(each) for each in self.inputs}
        if "" in given and len(declared) == 1:
            given = dict.fromkeys(declared, given[""])
        given = suggest(declared, given) | given
        stated: set[tuple[int | str, int]] = set()
        for name, shape in given.items():
            if name not in declared:
                names = ", ".join(map(repr, declared))
                raise GemminiError(f"--shape names {name!r}, and the inputs are {names}")
            if (dimensions := declared[name]) is not None:
                pairs = list(zip(dimensions, shape, strict=False))
                fixed = all(own == size for own, size in pairs if isinstance(own, int))
                if len(dimensions) != len(shape) or not fixed:
                    raise GemminiError(
                        f"--shape gives {name!r} {_shown(shape)}, and it is {_shown(dimensions)}"
                    )
                stated |= {(own, size) for own, size in pairs if own != "?"}
        # A name that was given two sizes says nothing about the other inputs.
        counts = Counter(own for own, _ in stated)
        sizes = {own: size for own, size in stated if counts[own] == 1}
        known = {
            name: given.get(name, None if own is None else [sizes.get(n, n) for n in own])
            for name, own in declared.items()
        }
        return _static(known)

    def constant(self, tensor: onnx.TensorProto) -> tuple[Shape, str, Callable[[], Array]]:
        """The tensor's shape and type, and a function that loads its elements."""
        shape, dtype = tuple(tensor.dims), dtype_of(tensor.data_type)
        what = f"the constant {tensor.name!r}"
        check_shape(shape, what, least=0)
        element = helper.tensor_dtype_to_np_dtype(tensor.data_type)
        size = -(-prod(shape) * _BITS.get(dtype, 8 * element.itemsize) // 8)
        external = tensor.data_location == onnx.TensorProto.EXTERNAL
        place = self._external(tensor, size, what) if external else None
        if not external and not _has_size(tensor, size):
            raise GemminiError(f"{what} has shape {shape}, and its data is of another size")

        def load() -> Array:
            try:
                if place is None:
                    return numpy_helper.to_array(tensor)
                data = np.fromfile(place[0], np.uint8, size, offset=place[1]).tobytes()
                whole = onnx.TensorProto(dims=shape, data_type=tensor.data_type, raw_data=data)
                return numpy_helper.to_array(whole)
            except (OSError, ValueError) as error:
                raise GemminiError(f"{what} cannot be read: {error}") from None

        return shape, dtype, load

    def _external(self, tensor: onnx.TensorProto, size: int, what: str) -> tuple[Path, int]:
        """The file and the offset of a constant's data."""
        entries = {each.key: each.value for each in tensor.external_data}
        location = entries.get("location", "")
        try:
            file = (self.path.parent / location).resolve()
            # A model hub's cache links both the model and its data into one other folder.
            linked = file.parent == self.path.resolve().parent
            if not (linked or file.is_relative_to(self.path.parent.resolve())):
                raise GemminiError(f"{what} is in {location!r}, outside the model's folder")
            if not file.is_file():
                raise GemminiError(f"{what} is in {location!r}, which is not beside the model")
            offset, length = int(entries.get("offset", 0)), int(entries.get("length", size))
            if length != size or not 0 <= offset <= file.stat().st_size - size:
                raise GemminiError(f"{location!r} does not hold the {size:,} bytes of {what}")
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise GemminiError(f"{what} in {location!r} cannot be read: {error}") from None
        self.data_files.add(file)
        return file, offset


def _parse(path: Path) -> onnx.ModelProto:
    try:
        if path.stat().st_size > MOST_FILE_BYTES:
            raise GemminiError("it is over the limit of 2 GiB; save its weights as external data")
        data = read_bytes(path, MOST_FILE_BYTES)
        if data.startswith(b"version https://git-lfs"):
            raise GemminiError("it is a Git LFS pointer; fetch the model with git lfs pull")
        proto: onnx.ModelProto = onnx.ModelProto.FromString(data)
    except OSError as error:
        raise GemminiError(f"cannot read it: {error.strerror}") from None
    except (DecodeError, UnicodeDecodeError):
        raise GemminiError(
            "it is not an ONNX model, or is damaged, cut short or nested too deep"
        ) from None
    if not proto.graph.output or not proto.opset_import:
        raise GemminiError("it is not an ONNX model, or is cut short: it has no outputs or opset")
    graph = proto.graph
    names = [each.name for part in (graph.input, graph.output, graph.initializer) for each in part]
    for node in graph.node:
        names += [node.name, node.op_type, node.domain, *node.input, *node.output]
    if not all(isinstance(name, str) for name in names):
        raise GemminiError("it is damaged: a name is not UTF-8")
    return proto


def _check_opset(opset: int) -> None:
    newest = min(NEWEST_OPSET, onnx.defs.onnx_opset_version())
    if not OLDEST_OPSET <= opset <= newest:
        remedy = "upgrade onnx, or " if newest < opset <= NEWEST_OPSET else ""
        wanted = f"{newest} or earlier" if opset > newest else f"{OLDEST_OPSET} or later"
        raise GemminiError(
            f"its opset is {opset}; {remedy}convert it to {wanted} with onnx.version_converter"
        )


def _in_order(needs: dict[int, set[int]]) -> list[int]:
    sorter = TopologicalSorter(needs)
    sorter.prepare()
    ready: list[int] = []
    order: list[int] = []
    while sorter.is_active():
        for n in sorter.get_ready():
            heappush(ready, n)
        order.append(heappop(ready))
        sorter.done(order[-1])
    return order


def _has_size(tensor: onnx.TensorProto, size: int) -> bool:
    if tensor.HasField("raw_data"):
        return len(tensor.raw_data) == size
    entries = len(getattr(tensor, helper.tensor_dtype_to_field(tensor.data_type)))
    return entries == (size if dtype_of(tensor.data_type) in _BITS else prod(tensor.dims))


def _dimensions(value: onnx.ValueInfoProto) -> list[int | str] | None:
    """The declared sizes, with a name or "?" for a dynamic one. None if the rank is unknown."""
    if not value.type.tensor_type.HasField("shape"):
        return None
    dimensions = value.type.tensor_type.shape.dim
    return [each.dim_value if each.dim_value > 0 else each.dim_param or "?" for each in dimensions]


def _shown(shape: Sequence[int | str]) -> str:
    return "[" + ", ".join(map(str, shape)) + "]"


def _static(shapes: dict[str, Any]) -> dict[str, Shape]:
    problems, options = [], []
    for name, shape in shapes.items():
        if shape is None or not all(isinstance(size, int) for size in shape):
            problems.append(f"{name!r} is {_shown(shape) if shape else 'of any shape'}")
            sizes = (size if isinstance(size, int) else 1 for size in shape or "??")
            options.append(f"--shape {name}={'x'.join(map(str, sizes))}")
    if problems:
        raise GemminiError(
            f"the input {' and '.join(problems)}; give each dynamic dimension a size, "
            f"as in {' '.join(options)}"
        )
    for name, shape in shapes.items():
        check_shape(shape, f"the input {name!r}")
    return {name: tuple(shape) for name, shape in shapes.items()}
