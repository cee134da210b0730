"""A graph as an ONNX file, in standard operators."""

from collections import Counter
from math import inf, prod
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gemmini_kernels._frontends.onnx.file import MOST_FILE_BYTES
from gemmini_kernels._graph import ir as g
from gemmini_sim import GemminiError

_OPSET, _IR_VERSION = 21, 10
_NAMES = {"eq": "Equal", "lt": "Less", "le": "LessOrEqual"}
_ON_BOOLS = {"bit_and": "And", "bit_or": "Or", "bit_xor": "Xor"}
_REDUCTIONS = {"add": "ReduceSum", "max": "ReduceMax", "min": "ReduceMin"}
_Operand = g.Node | str | g.Array | list[int] | g.Shape


def serialized(graph: g.Graph, name: str) -> bytes:
    if graph.effects:
        raise GemminiError("ONNX cannot hold assertions, or results that nothing uses")
    writer = _Writer(graph)
    for own, node in graph.outputs.items():
        if (held := writer.name(node)) != own:
            writer.nodes.append(helper.make_node("Identity", [held], [own]))
    inputs, outputs = (
        [helper.make_tensor_value_info(own, _code(x.dtype), x.shape) for own, x in each.items()]
        for each in (graph.inputs, graph.outputs)
    )
    if sum(each.ByteSize() for each in writer.constants) > MOST_FILE_BYTES - (64 << 20):
        raise GemminiError("the quantised model is over ONNX's limit of 2 GiB")
    model = helper.make_model(
        helper.make_graph(writer.nodes, name, inputs, outputs, writer.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="gemmini-sim",
    )
    return bytes(model.SerializeToString())


def _code(dtype: str) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _window(slide: g.Slide) -> dict[str, Any]:
    pads = slide.before + slide.after
    return {
        "kernel_shape": slide.size,
        "strides": slide.stride,
        "dilations": slide.dilation,
        "pads": pads,
    }


class _Writer:
    def __init__(self, graph: g.Graph) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._names = {node: name for name, node in graph.inputs.items()}
        self._taken, self._label = {*graph.inputs, *graph.outputs}, ""
        self._counts: Counter[str] = Counter()
        users = graph.users()
        means = [node for node in graph.nodes if _is_mean(node) and users[node.inputs[0]] == 1]
        self._means, inside = set(means), {node.inputs[0] for node in means}
        for node in graph.nodes:
            if not (node.is_constant or node in inside):
                self.name(node)

    def name(self, node: g.Node) -> str:
        if node not in self._names:
            outer, self._label = self._label, node.label.name
            is_data = node.is_constant and not g.int8_origin(node)
            self._names[node] = (
                self._operand(node.data.view(node.dtype)) if is_data else self._node(node)
            )
            self._label = outer
        return self._names[node]

    def _fresh(self, hint: str) -> str:
        name = hint
        while name in self._taken:
            self._counts[hint] += 1
            name = f"{hint}_{self._counts[hint]}"
        self._taken.add(name)
        return name

    def _operand(self, x: _Operand) -> str:
        if isinstance(x, g.Node | str):
            return x if isinstance(x, str) else self.name(x)
        array = x if isinstance(x, np.ndarray | np.generic) else np.array(x, np.int64)
        self.constants.append(
            numpy_helper.from_array(array, self._fresh(f"{self._label}_constant"))
        )
        return str(self.constants[-1].name)

    def _add(self, operator: str, *operands: _Operand, **attributes: Any) -> str:
        inputs, is_main = [*map(self._operand, operands)], "uantize" not in operator
        name = self._fresh(self._label if is_main and self._label else f"{self._label}_{operator}")
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def _node(self, node: g.Node) -> str:
        x, *others = node.inputs
        match node.op:
            case _ if node in self._means:
                return self._sum(x, is_mean=True)
            case g.Pool() | g.Reduce():
                return self._sum(node, is_mean=False)
            case g.Product():
                return self._product(node)
            case g.Quantize() | g.Dequantize():
                return self._quantization(node)
            case g.Softmax(axis):
                return self._add("Softmax", x, axis=axis)
            case g.Normalize(axes, epsilon, True) if axes == tuple(range(axes[0], x.rank)):
                ones = np.ones(x.shape[axes[0] :], x.dtype)
                return self._add("LayerNormalization", x, ones, axis=axes[0], epsilon=epsilon)
            case g.Composite():
                with g.labelled(node.label):
                    return self.name(node.op.expand(node))
            case g.Normalizer():
                raise GemminiError(
                    "ONNX cannot express the normaliser's arithmetic: use a build without it"
                )
            case g.Gather(axis) if others[0].dtype not in ("int32", "int64"):
                return self._add("Gather", x, others[0].astype("int32"), axis=axis)
            case g.Apply(name):
                return self._apply(name, node)
            case g.Clip():
                return self._clipped(x, node.op)
            case g.Cast():
                return self._add("Cast", x, to=_code(node.dtype))
            case g.Transpose(axes):
                return self._add("Transpose", x, perm=axes)
            case g.Pad(before, after):
                return self._add("Pad", x, before + after, *others)
            case g.Concat(axis) | g.Gather(axis):
                return self._add(type(node.op).__name__, x, *others, axis=axis)
            case g.Remap():
                return self._remapped(node, node.op)
        return self._add("Expand" if isinstance(node.op, g.Broadcast) else "Reshape", x, node.shape)

    def _apply(self, name: str, node: g.Node) -> str:
        if name == "log1p":
            return self._add("Log", node.inputs[0] + 1)
        if name in _ON_BOOLS and node.dtype == "bool":
            return self._add(_ON_BOOLS[name], *node.inputs)
        if name in _ON_BOOLS:
            return self._add(f"Bitwise{_ON_BOOLS[name]}", *node.inputs)
        if name.startswith("shift"):
            raise GemminiError(f"ONNX has no shift of signed integers, as {self._label} needs")
        return self._add(_NAMES.get(name, name.title()), *node.inputs)

    def _clipped(self, x: g.Node, op: g.Clip) -> str:
        if op.high == inf and op.low in (0, -inf):
            return self._add("Relu", x) if op.low == 0 else self.name(x)
        ends = ("" if abs(end) == inf else np.array(end, x.dtype) for end in (op.low, op.high))
        return self._add("Clip", x, *ends)

    def _quantization(self, node: g.Node) -> str:
        x, scale, zero = node.inputs
        if isinstance(node.op, g.Dequantize) and node.dtype != "float32":
            real = g.Quantization(scale, zero).dequantize(x) if "float" in node.dtype else None
            return self.name((real or x.astype("int32") - zero).astype(node.dtype))
        shape = g.common_shape(scale.shape, zero.shape)
        axes = [n - len(shape) + x.rank for n, size in enumerate(shape) if size > 1]
        held = node.dtype if isinstance(node.op, g.Quantize) else x.dtype
        if axes[1:] or (zero.is_constant and (zero.astype(held).data != zero.data).any()):
            return self.name((x.astype("int32") - zero).astype("float32") * scale)
        flat = [prod(shape)] if axes else []
        parts = (g.reshaped(g.broadcast(each, shape), flat) for each in (scale, zero.astype(held)))
        source = self._clipped(x, node.op.clip) if isinstance(node.op, g.Quantize) else x
        axis = {"axis": axes[0]} if axes else {}
        return self._add(f"{type(node.op).__name__}Linear", source, *parts, **axis)

    def _product(self, node: g.Node) -> str:
        (a, b, bias), op = node.inputs, node.op
        assert isinstance(op, g.Product)
        filters = node.shape[axis := op.filter_axis(node.rank)]
        is_row = bias.count == filters == g.with_rank(bias, node.rank).shape[axis]
        row = [self._row(bias)] if is_row and g.is_bias(bias) else []
        if isinstance(op, g.Conv):
            if op.fill or "float" not in node.dtype:
                raise GemminiError(f"{self._label} convolves integers, which QDQ cannot express")
            result = self._add("Conv", a, b, *row, group=op.groups, **_window(op.slide))
        elif row and a.rank == b.rank == 2:
            result = self._add("Gemm", a, b, *row)
        else:
            result = self._add("MatMul", a, b)
            result = self._add("Add", result, *row) if row else result
        return self._add("Add", result, bias) if g.is_bias(bias) and not row else result

    def _row(self, bias: g.Node) -> str:
        if not (found := g.origin(bias)):
            return self.name(g.reshaped(bias, [bias.count]))
        parts = found[0], found[1].scale, found[1].zero
        flat, scale, zero = (g.reshaped(x, [x.count]) if x.rank else x for x in parts)
        return self._quantization(g.Quantization(scale, zero).dequantize(flat))

    def _sum(self, node: g.Node, is_mean: bool) -> str:
        (x,), op = node.inputs, node.op
        if isinstance(op, g.Reduce):
            return self._add("ReduceMean" if is_mean else _REDUCTIONS[op.name], x, op.axes)
        assert isinstance(op, g.Pool)
        if op.name == "max":
            return self._add("MaxPool", x, **_window(op.slide))
        if op.fill or "float" not in node.dtype:
            raise GemminiError(f"{self._label} pools integers, which QDQ cannot express")
        mean = self._add("AveragePool", x, count_include_pad=1, **_window(op.slide))
        return mean if is_mean else self._add("Mul", mean, np.array(prod(op.slide.size), x.dtype))

    def _remapped(self, node: g.Node, op: g.Remap) -> str:
        """A slice or a gather along each axis, if the axes do not mix."""
        (x,), indices = node.inputs, [np.asarray(each) for each in op.indices()]
        pairs = enumerate(zip(indices, node.shape, strict=False))
        is_apart = all(i.size == size == (i.shape or (1,) * node.rank)[n] for n, (i, size) in pairs)
        if x.rank != node.rank or not is_apart:
            flat = np.broadcast_to(np.ravel_multi_index(indices, x.shape), node.shape)
            return self._add("Gather", g.reshaped(x, [x.count]), flat.astype(np.int32))
        result = self.name(x)
        for axis, picks in enumerate(map(np.ravel, indices)):
            first, step = int(picks[0]), int(picks[1] - picks[0]) if picks[1:].size else 1
            if step < 1 or (np.diff(picks) != step).any():
                result = self._add("Gather", result, picks, axis=axis)
            elif len(picks) < x.shape[axis]:
                result = self._add("Slice", result, [first], [picks[-1] + 1], [axis], [step])
        return result


def _is_mean(node: g.Node) -> bool:
    if not node.applies("div") or "float" not in node.dtype:
        return False
    total, divisor = node.inputs
    if not isinstance(total.op, g.Pool | g.Reduce) or total.op.name != "add":
        return False
    count = (
        prod(total.op.slide.size)
        if isinstance(total.op, g.Pool)
        else total.inputs[0].count // total.count
    )
    return divisor.number == count and total.shape == node.shape
