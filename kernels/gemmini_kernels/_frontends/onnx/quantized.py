"""Operators on quantised tensors. Most dequantise, run the float operator, and quantise."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

import numpy as np
from onnx import TensorProto

import gemmini_compiler as gc
from gemmini_kernels._frontends.onnx import quantization as quant
from gemmini_kernels._frontends.onnx.file import dtype_of
from gemmini_kernels._frontends.onnx.lazy import Lazy, apply, reduce, reused
from gemmini_kernels._frontends.onnx.narrow import HALVES
from gemmini_kernels._frontends.onnx.node import OPERATORS, Node, axis_of, operator
from gemmini_kernels._frontends.onnx.quantization import Quantization, Quantized, Target, clip
from gemmini_kernels._frontends.onnx.reductions import least
from gemmini_kernels._frontends.onnx.views import channels_first, channels_last, reshaped
from gemmini_kernels._frontends.onnx.weighted_sum import to_target
from gemmini_sim import GemminiError

MICROSOFT = "com.microsoft."
QUANTIZE = "QuantizeLinear", MICROSOFT + "QuantizeLinear"
DEQUANTIZE = "DequantizeLinear", MICROSOFT + "DequantizeLinear"
_UNARY = "AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax"


def _along_axis(part: Lazy, over: Lazy | None, axis: int) -> Lazy:
    """A scale or a zero point, shaped to broadcast along `axis`."""
    if part.count == 1:
        return reused(reshaped(part, ()))
    if over is None or part.shape != (over.shape[axis_of(axis, over.rank)],):
        raise GemminiError(
            f"a scale or zero point has shape {part.shape}; it must be one number, "
            "or one for each place along an axis"
        )
    if quant.uniform(part) is not None:
        return part.builder.constant(part.data[0])
    return reshaped(part, (part.count, *[1] * (over.rank - 1 - axis % over.rank)))


def _quantization(
    scale: Lazy, zero: Lazy | None, dtype: str, over: Lazy | None = None, axis: int = 1
) -> Quantization:
    zero = zero and _along_axis(zero, over, axis)
    return Quantization.of(_along_axis(scale, over, axis), zero, dtype)


def _real(x: Lazy, scale: Lazy, zero: Lazy | None, axis: int = 1, dtype: str = "float32") -> Lazy:
    if x.is_constant and x.dtype in ("int4", "uint4"):
        x = x.astype("int8")
    integers = quant.integers_of(x)
    return Quantized(integers, _quantization(scale, zero, x.dtype, x, axis), dtype).real()


def _dequantized(node: Node, first: int, axis: int = 1) -> Lazy:
    """The real values of input `first`, whose scale and zero point are the next two inputs."""
    return _real(node[first], node[first + 1], node.optional(first + 2), axis)


def target_of(node: Node) -> Target:
    """A QuantizeLinear's target. The node's first input is needed only for per-axis scales."""
    zero, asked = node.optional(2), node.get("output_dtype")
    dtype = zero.dtype if zero else dtype_of(asked or TensorProto.UINT8)
    if asked and dtype_of(asked) != dtype:
        raise GemminiError(f"its output_dtype is {dtype_of(asked)}, and its zero point {dtype}")
    if (precision := node.get("precision")) and dtype_of(precision) != "float32":
        raise GemminiError(f"a precision of {dtype_of(precision)} is not supported")
    node.ignore("saturate")  # It is for float8, which is refused.
    _refuse_blocks(node)
    return Target(_quantization(node[1], zero, dtype, node.optional(0), node.get("axis", 1)))


def output_of(result: Lazy, target: Target) -> Lazy:
    """The tensor that QuantizeLinear makes of `result`."""
    return quant.tensor_of(to_target(result, target), target.quantization.dtype)


@operator(*QUANTIZE, exact=True)
def _quantize(node: Node) -> Lazy:
    return output_of(node[0], target_of(node))


@operator(*DEQUANTIZE, exact=True)
def _dequantize(node: Node) -> Lazy:
    _refuse_blocks(node)
    dtype = dtype_of(asked) if (asked := node.get("output_dtype")) else node[1].dtype
    if dtype not in ("float32", *HALVES):
        raise GemminiError(f"dequantising to {dtype} is not supported")
    return _real(node[0], node[1], node.optional(2), node.get("axis", 1), dtype)


def _refuse_blocks(node: Node) -> None:
    if node.get("block_size") and node[1].count > 1:
        raise GemminiError("its block_size asks for quantisation in blocks, which is not supported")


def _dynamic(x: Lazy) -> tuple[Quantized, Lazy]:
    """`x` quantised to uint8 over its own range, and the zero point."""
    axes, x = range(x.rank), reused(x)
    low = reshaped(clip(least(x, axes), -inf, 0), ())
    span = reshaped(clip(reduce(gc.max, x, axes), 0, inf), ()) - low
    scale = apply(lambda width: gc.select(width <= 0, 1, width / 255), span, uses=2).keep()
    zero = apply(gc.round, low * -1 / scale).astype("uint8").keep()
    quantization = Quantization.of(scale, zero, "uint8")
    return Quantized(quant.quantize(x, Target(quantization)), quantization), zero


@operator("DynamicQuantizeLinear")
def _dynamic_quantize(node: Node) -> list[Lazy]:
    quantized, zero = _dynamic(node[0])
    return [quant.tensor_of(quantized.integers, "uint8"), quantized.quantization.scale, zero]


def _lower(node: Node, name: str, inputs: Sequence[Lazy | None], output: int | None = None) -> Lazy:
    """Run the float operator `name`. `output` is the input that holds the result's scale."""
    if output is not None:
        zero = node.optional(output + 1)
        dtype = (zero or next(each for each in node.inputs if each and "int8" in each.dtype)).dtype
        node = replace(node, target=Target(_quantization(node[output], zero, dtype)))
    result = OPERATORS[name](replace(node, operator=name, inputs=inputs, is_quantized_form=True))
    assert isinstance(result, Lazy)
    return output_of(result, node.target) if node.target and output is not None else result


@operator("QLinearConv")
def _conv(node: Node) -> Lazy:
    inputs = _dequantized(node, 0), _dequantized(node, 3, 0), node.optional(8)
    return _lower(node, "Conv", inputs, 6)


@operator("QLinearMatMul")
def _matmul(node: Node) -> Lazy:
    return _lower(node, "MatMul", [_dequantized(node, 0, -2), _dequantized(node, 3, -1)], 6)


@operator(MICROSOFT + "QGemm")
def _gemm(node: Node) -> Lazy:
    b = _dequantized(node, 3, 0 if node.get("transB") else 1)
    inputs = _dequantized(node, 0), b, node.optional(6)
    return _lower(node, "Gemm", inputs, 7 if node.optional(7) else None)


@operator("ConvInteger", "MatMulInteger")
def _integer(node: Node) -> Lazy:
    name, one = node.operator.removesuffix("Integer"), node.builder.constant(np.float32(1))
    axes = (1, 0) if name == "Conv" else (-2, -1)
    inputs = [_real(node[n], one, node.optional(n + 2), axes[n], "int32") for n in (0, 1)]
    return _lower(node, name, inputs)


@operator(MICROSOFT + "MatMulIntegerToFloat", exact=True)
def _matmul_to_float(node: Node) -> Lazy:
    a, b = (_real(node[n], node[n + 2], node.optional(n + 4), n - 2) for n in (0, 1))
    bias = node.optional(6)
    result = _lower(node, "MatMul", [a, b, bias and bias.astype("float32")])
    return result if node.target else result.astype(node[2].dtype)


@operator(MICROSOFT + "DynamicQuantizeMatMul")
def _dynamic_matmul(node: Node) -> Lazy:
    inputs = _dynamic(node[0])[0].real(), _dequantized(node, 1, -1), node.optional(4)
    return _lower(node, "MatMul", inputs)


def _float_name(node: Node) -> str:
    return node.operator.removeprefix(MICROSOFT + "QLinear")


@operator(MICROSOFT + "QLinearAdd", MICROSOFT + "QLinearMul")
def _binary(node: Node) -> Lazy:
    return _lower(node, _float_name(node), [_dequantized(node, 0), _dequantized(node, 3)], 6)


@operator(*(MICROSOFT + "QLinear" + name for name in _UNARY))
def _unary(node: Node) -> Lazy:
    x, node = _dequantized(node, 0), replace(node, opset=node.get("opset", node.opset))
    if node.operator.endswith("Softmax"):
        node = replace(node, attributes={"axis": -1} | node.attributes)
    if node.get("channels_last"):
        return channels_last(_lower(node, _float_name(node), [channels_first(x)], 3))
    return _lower(node, _float_name(node), [x], 3)


@operator(MICROSOFT + "QLinearConcat")
def _concat(node: Node) -> Lazy:
    parts = [_dequantized(node, n) for n in range(2, len(node.inputs), 3)]
    return _lower(node, "Concat", parts, 0)


@operator(MICROSOFT + "QLinearWhere")
def _where(node: Node) -> Lazy:
    return _lower(node, "Where", [node[0], _dequantized(node, 1), _dequantized(node, 4)], 7)
