"""The scales of a model's quantised inputs and outputs, which only the nodes beside them state."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx

from gemmini_kernels._frontends.onnx.file import File
from gemmini_kernels._graph import ir as g

_MOVES = "Flatten", "Identity", "MaxPool", "Reshape", "Squeeze", "Transpose", "Unsqueeze"
_RESULT_SCALE = {"QuantizeLinear": 1, "QLinearConcat": 0, "QLinearConv": 6, "QGemm": 7}
"""The input that holds it. In the other QLinear operators, it is the last scale."""


def boundary_scales(model: File, tensors: Mapping[str, g.Node]) -> dict[str, tuple[float, int]]:
    """The scale and zero point of each input or output that has exactly one."""
    read: dict[str, set[tuple[float, int] | None]] = {}
    made: dict[str, tuple[float, int] | None] = {}
    for node in reversed(model.nodes):
        if node.op_type in _MOVES:
            read.setdefault(node.input[0], set()).update(read.get(node.output[0], ()))
        elif node.op_type == "DequantizeLinear" or _is_quantized_form(node):
            for n, name in enumerate(node.input):
                read.setdefault(name, set()).add(_pair(node.input[n + 1 :], tensors))
    for node in model.nodes:
        if node.op_type in _MOVES:
            made[node.output[0]] = made.get(node.input[0])
        elif node.op_type == "QuantizeLinear" or _is_quantized_form(node):
            scales = (n for n, name in enumerate(node.input) if _is_float(tensors.get(name)))
            first = _RESULT_SCALE.get(node.op_type, max(scales, default=0))
            made[node.output[0]] = _pair(node.input[first:], tensors)
    found = {name: made.get(name) for name in model.outputs}
    for name in (each.name for each in model.inputs if not _is_float(tensors[each.name])):
        found[name] = read[name].pop() if len(read.get(name, ())) == 1 else None
    return {name: pair for name, pair in found.items() if pair}


def _is_quantized_form(node: onnx.NodeProto) -> bool:
    return node.op_type.startswith(("QLinear", "QGemm"))


def _is_float(tensor: g.Node | None) -> bool:
    return tensor is not None and "float" in tensor.dtype


def _pair(names: Sequence[str], tensors: Mapping[str, g.Node]) -> tuple[float, int] | None:
    """The first two of `names` as a scale and a zero point, if each is one constant number."""
    parts = [tensors.get(name) for name in names[:2] if name]
    arrays = [each.data for each in parts if each and each.is_constant]
    if not parts or len(arrays) < len(parts) or not _is_float(parts[0]):
        return None
    if any(len(np.unique(each)) != 1 for each in arrays):
        return None
    return float(arrays[0].flat[0]), int(arrays[1].flat[0]) if arrays[1:] else 0
