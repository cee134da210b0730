"""Operators on quantised tensors. Most dequantise, run the float operator, and quantise."""

from dataclasses import replace
from math import inf

import numpy as np
from onnx import TensorProto

from gemmini_kernels._frontends.onnx.file import dtype_of
from gemmini_kernels._frontends.onnx.node import OPERATORS, OnnxNode, axis_of, operator
from gemmini_kernels._graph import ir as g
from gemmini_sim import GemminiError

MICROSOFT = "com.microsoft."
_UNARY = "AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax"


def _along_axis(part: g.Node, over: g.Node, axis: int) -> g.Node:
    """A scale or a zero point, shaped to broadcast along `axis`."""
    if part.count == 1:
        return g.reshaped(part, ())
    if part.shape != (over.shape[axis_of(axis, over.rank)],):
        raise GemminiError(
            f"a scale or zero point has shape {part.shape}; it must be one number, "
            "or one for each place along an axis"
        )
    if part.number is not None:
        return g.constant(part.data[0])
    return g.along(part, axis, over.rank)


def _quantization(
    scale: g.Node, zero: g.Node | None, dtype: str, over: g.Node, axis: int
) -> g.Quantization:
    if dtype not in ("int8", "uint8", "int16", "uint16", "int32"):
        raise GemminiError(f"quantisation to {dtype} is not supported")
    parts = scale.astype("float32"), zero.astype("int32") if zero else g.constant(0, "int32")
    if scale.is_constant and not (np.isfinite(parts[0].data).all() and parts[0].data.all()):
        raise GemminiError("a scale is 0, infinite or not a number")
    return g.Quantization(*(_along_axis(each, over, axis) for each in parts))


def _real(
    x: g.Node, scale: g.Node, zero: g.Node | None, axis: int = 1, dtype: str = "float32"
) -> g.Node:
    x = x.astype("int8") if x.is_constant and x.dtype in ("int4", "uint4") else x
    return _quantization(scale, zero, x.dtype, x, axis).dequantize(x, dtype)


def _dequantized(node: OnnxNode, first: int, axis: int = 1) -> g.Node:
    """The real values of input `first`, whose scale and zero point are the next two inputs."""
    return _real(node[first], node[first + 1], node.optional(first + 2), axis)


@operator("QuantizeLinear", MICROSOFT + "QuantizeLinear", exact=True)
def _quantize(node: OnnxNode) -> g.Node:
    zero, asked = node.optional(2), node.get("output_dtype")
    dtype = zero.dtype if zero else dtype_of(asked or TensorProto.UINT8)
    if asked and dtype_of(asked) != dtype:
        raise GemminiError(f"its output_dtype is {dtype_of(asked)}, and its zero point {dtype}")
    if (precision := node.get("precision")) and dtype_of(precision) != "float32":
        raise GemminiError(f"a precision of {dtype_of(precision)} is not supported")
    node.ignore("saturate")  # It is for float8, which is refused.
    _refuse_blocks(node)
    q = _quantization(node[1], zero, dtype, node[0], node.get("axis", 1))
    return q.quantize(node[0], dtype)


@operator("DequantizeLinear", MICROSOFT + "DequantizeLinear", exact=True)
def _dequantize(node: OnnxNode) -> g.Node:
    _refuse_blocks(node)
    dtype = dtype_of(asked) if (asked := node.get("output_dtype")) else node[1].dtype
    if dtype not in ("float32", *g.HALVES):
        raise GemminiError(f"dequantising to {dtype} is not supported")
    return _real(node[0], node[1], node.optional(2), node.get("axis", 1), dtype)


def _refuse_blocks(node: OnnxNode) -> None:
    if node.get("block_size") and node[1].count > 1:
        raise GemminiError("its block_size asks for quantisation in blocks, which is not supported")


def _dynamic_quantize(node: OnnxNode) -> list[g.Node]:
    """The input as uint8 over its own range, the scale and the zero point."""
    x = node[0]
    low, high = (g.reshaped(g.reduce(name, x, range(x.rank)), ()) for name in ("min", "max"))
    low = g.clip(low, -inf, 0)
    span = g.clip(high, 0) - low
    scale = g.where(span <= 0, 1, span / 255)
    zero = g.apply("round", -low / scale).astype("uint8")
    return [g.Quantization(scale, zero.astype("int32")).quantize(x, "uint8"), scale, zero]


operator("DynamicQuantizeLinear")(_dynamic_quantize)


def _as(name: str, node: OnnxNode, *inputs: g.Node | None) -> g.Node:
    """The result of the plain operator `name`, with the attributes of `node`."""
    result = OPERATORS[name](replace(node, operator=name, inputs=inputs, is_quantized_form=True))
    assert isinstance(result, g.Node)
    return result


def _quantized(node: OnnxNode, result: g.Node, first: int) -> g.Node:
    """Quantise by the scale and zero point that start at input `first`."""
    zero = node.optional(first + 1)
    dtype = (zero or next(each for each in node.inputs if each and "int8" in each.dtype)).dtype
    if node[first].count > 1:
        raise GemminiError("the scale of its result must be one number")
    return _quantization(node[first], zero, dtype, result, 1).quantize(result, dtype)


def _with_whole_bias(name: str, node: OnnxNode, axis: int, bias: g.Node | None) -> g.Node:
    """A product of inputs 0 and 3. The int32 bias is added before any scale, and may wrap."""
    one = g.constant(1, "float32")
    a, b = (_real(node[n], one, node.optional(n + 2), axis, "int32") for n in (0, 3))
    sums = _as(name, replace(node, attributes=node.attributes | {"alpha": 1}), a, b, bias)
    unit = g.reshaped(node[1], ()) * node[4] * node.get("alpha", 1)
    return _real(sums, unit, None)


@operator("QLinearConv")
def _conv(node: OnnxNode) -> g.Node:
    return _quantized(node, _with_whole_bias("Conv", node, 0, node.optional(8)), 6)


@operator(MICROSOFT + "QGemm")
def _gemm(node: OnnxNode) -> g.Node:
    result = _with_whole_bias("Gemm", node, 0 if node.get("transB") else 1, node.optional(6))
    return _quantized(node, result, 7) if node.optional(7) else result


@operator("QLinearMatMul")
def _matmul(node: OnnxNode) -> g.Node:
    a, b = _dequantized(node, 0, -2), _dequantized(node, 3, -1)
    return _quantized(node, _as("MatMul", node, a, b), 6)


@operator("ConvInteger", "MatMulInteger")
def _integer(node: OnnxNode) -> g.Node:
    name, one = node.operator.removesuffix("Integer"), g.constant(1, "float32")
    axes = (1, 0) if name == "Conv" else (-2, -1)
    return _as(
        name, node, *(_real(node[n], one, node.optional(n + 2), axes[n], "int32") for n in (0, 1))
    )


@operator(MICROSOFT + "MatMulIntegerToFloat")
def _matmul_to_float(node: OnnxNode) -> g.Node:
    a, b = (_real(node[n], node[n + 2], node.optional(n + 4), n - 2) for n in (0, 1))
    result = _as("MatMul", node, a, b)
    return result + bias if (bias := node.optional(6)) else result


@operator(MICROSOFT + "DynamicQuantizeMatMul")
def _dynamic_matmul(node: OnnxNode) -> g.Node:
    x, scale, zero = _dynamic_quantize(node)
    result = _as("MatMul", node, _real(x, scale, zero), _dequantized(node, 1, -1))
    return result + bias if (bias := node.optional(4)) else result


def _float_name(node: OnnxNode) -> str:
    return node.operator.removeprefix(MICROSOFT + "QLinear")


@operator(MICROSOFT + "QLinearAdd", MICROSOFT + "QLinearMul")
def _binary(node: OnnxNode) -> g.Node:
    return _quantized(
        node, _as(_float_name(node), node, _dequantized(node, 0), _dequantized(node, 3)), 6
    )


@operator(*(MICROSOFT + "QLinear" + name for name in _UNARY))
def _unary(node: OnnxNode) -> g.Node:
    x, node = _dequantized(node, 0), replace(node, opset=node.get("opset", node.opset))
    if node.operator.endswith("Softmax"):
        node = replace(node, attributes={"axis": -1} | node.attributes)
    if node.get("channels_last"):
        return _quantized(
            node, g.channels_last(_as(_float_name(node), node, g.channels_first(x))), 3
        )
    return _quantized(node, _as(_float_name(node), node, x), 3)


@operator(MICROSOFT + "QLinearConcat")
def _concat(node: OnnxNode) -> g.Node:
    parts = [_dequantized(node, n) for n in range(2, len(node.inputs), 3)]
    return _quantized(node, _as("Concat", node, *parts), 0)


@operator(MICROSOFT + "QLinearWhere")
def _where(node: OnnxNode) -> g.Node:
    return _quantized(node, g.where(node[0], _dequantized(node, 1), _dequantized(node, 4)), 7)
