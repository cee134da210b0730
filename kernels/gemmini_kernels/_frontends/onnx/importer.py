"""The walk over a model's nodes: what is folded, what is translated, and what is refused."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import onnx

from gemmini_kernels._frontends.onnx import (  # noqa: F401 - these register their operators
    conv_transpose,
    einsum,
    elementwise,
    quantized,
    reductions,
    resize,
    transformers,
)
from gemmini_kernels._frontends.onnx.boundary import boundary_scales
from gemmini_kernels._frontends.onnx.file import File, check_shape, dtype_of, name_of, operator_of
from gemmini_kernels._frontends.onnx.folding import ConstantFolder, can_fold, is_undefined_on_nan
from gemmini_kernels._frontends.onnx.node import EXACT, OPERATORS, OnnxNode
from gemmini_kernels._frontends.onnx.schemas import attributes_of, is_default
from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.network import Model
from gemmini_sim import GemminiError

_KEEP_QUANTIZED = "Identity", "Reshape", "Transpose"
"""Not folded on a dequantised constant, since that would turn int8 weights into floats."""


class Importer:
    def __init__(self, model: File) -> None:
        self._model = model
        self._tensors: dict[str, g.Node] = {}
        self._folder = ConstantFolder(model.opset)
        self._used = {*model.outputs, *(name for node in model.nodes for name in node.input)} - {""}

    def run(self, shapes: dict[str, g.Shape]) -> Model:
        model, inputs, outputs, input_types = self._model, {}, {}, {}
        for each in model.inputs:
            name, dtype = each.name, dtype_of(each.type.tensor_type.elem_type)
            with _blame(g.Label(name, "Input")):
                inputs[name] = g.placeholder(name, shapes[name], _at_boundary(dtype))
                self._tensors[name] = inputs[name].astype(dtype)
            if dtype in g.HALVES:
                input_types[name] = dtype
        for name, tensor in model.initializers.items():
            with g.labelled(g.Label(name, "Constant")):
                self._tensors[name] = self._constant(tensor)
        for node in model.nodes:
            with _blame(g.Label(name_of(node), node.op_type)):
                self._translate(node)
        for name in model.outputs:
            with _blame((result := self._tensors[name]).label):
                g.check_type(result.dtype)
                check_shape(result.shape, "its result")
                outputs[name] = result.astype(_at_boundary(result.dtype))
        return Model(
            name=model.path.name,
            graph=g.Graph(inputs, outputs),
            source=model.path,
            tensors=self._tensors,
            files=sorted(model.data_files),
            input_types=input_types,
            scales=boundary_scales(model, self._tensors),
        )

    def refuse_unsupported(self) -> None:
        known = {"", *self._model.initializers}
        for node in self._model.nodes:
            if known.issuperset(node.input) or operator_of(node) in ("Shape", "Size"):
                known.update(node.output)
        lines = [
            f"\n  {name_of(node)}: {operator_of(node)}"
            for node in self._model.nodes
            if operator_of(node) not in OPERATORS
            and operator_of(node) != "Constant"
            and not (can_fold(node) and known.issuperset(node.input))
        ]
        if lines:
            count = "1 node has" if len(lines) == 1 else f"{len(lines)} nodes have"
            raise GemminiError(f"{count} an operator that is not supported:{''.join(lines)}")

    def _constant(self, tensor: onnx.TensorProto) -> g.Node:
        result = g.deferred(*self._model.constant(tensor))
        self._folder.allow_for(result)
        return result

    def _node(self, proto: onnx.NodeProto) -> OnnxNode:
        inputs = [self._tensors.get(name) for name in proto.input]
        name, opset = operator_of(proto), self._model.opset
        outputs = len(proto.output) if name == "Split" else len([*filter(None, proto.output)])
        return OnnxNode(name, inputs, attributes_of(proto, opset), opset, outputs)

    def _translate(self, proto: onnx.NodeProto) -> None:
        node = self._node(proto)
        if node.operator == "Constant":
            self._define(proto.output, [self._literal(node)])
        elif self._folds(proto, node):
            inputs = {name: self._tensors[name] for name in proto.input if name}
            folded = [*map(g.constant, self._folder.fold(proto, inputs))]
            self._define([name for name in proto.output if name], folded)
        elif node.operator not in OPERATORS:
            raise GemminiError("it is supported only on constants")
        else:
            results = _results(node)
            _refuse_unused_attributes(node)
            for each in filter(None, results):
                check_shape(each.shape, "its result", least=0 if each.is_constant else 1)
            self._define(proto.output, results)

    def _literal(self, node: OnnxNode) -> g.Node:
        ((name, value),) = node.attributes.items()
        if name == "value":
            return self._constant(value)
        if not name.startswith(("value_int", "value_float")):
            raise GemminiError(f"{name} is not supported")
        return g.constant(value, "int64" if "int" in name else "float32")

    def _folds(self, proto: onnx.NodeProto, node: OnnxNode) -> bool:
        if node.operator in _KEEP_QUANTIZED and g.origin(node[0]):
            return False
        constant = all(each is None or each.is_constant for each in node.inputs)
        return can_fold(proto) and constant and not is_undefined_on_nan(node)

    def _define(self, names: Sequence[str], results: Sequence[g.Node | None]) -> None:
        for n, name in enumerate(names):
            if n < len(results) and name and (result := results[n]):
                self._tensors[name] = result
            elif name in self._used:
                raise GemminiError(f"its output {n}, {name!r}, is not supported")


def _at_boundary(dtype: str) -> str:
    return "float32" if dtype in g.HALVES else dtype


def _results(node: OnnxNode) -> list[g.Node | None]:
    """An operator on 16-bit floats computes in float32, and its results are rounded."""
    halves = [x for x in node.inputs if x and x.dtype in g.HALVES and node.operator not in EXACT]
    inputs = [_widened(x) if x and x in halves else x for x in node.inputs]
    result = OPERATORS[node.operator](replace(node, inputs=inputs))
    results: list[g.Node | None] = [result] if isinstance(result, g.Node) else [*result]
    if halves and node[0].dtype != "float32":
        return [x.astype(halves[0].dtype) if x and x.dtype == "float32" else x for x in results]
    return results


def _widened(x: g.Node) -> g.Node:
    """A dequantised tensor keeps its quantised values."""
    return replace(x, dtype="float32") if g.origin(x) else x.astype("float32")


def _refuse_unused_attributes(node: OnnxNode) -> None:
    for name, value in node.attributes.items():
        if name not in node.used and not is_default(node.operator, node.opset, name, value):
            raise GemminiError(f"its attribute {name}={value!r:.40} is not supported")


@contextmanager
def _blame(label: g.Label) -> Iterator[None]:
    try:
        with g.blamed(label), np.errstate(all="ignore"):
            yield
    except GemminiError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        # An attribute or an input can be of any type, length and value in a damaged file.
        raise GemminiError(
            f"node {label.name!r} ({label.kind}) has inputs or attributes that are not valid: "
            f"{error}"
        ) from error
