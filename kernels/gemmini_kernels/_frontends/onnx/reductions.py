"""Reductions, and the normalisations that are made of them."""

from collections.abc import Callable, Sequence
from math import inf, prod

import gemmini_compiler as gc
from gemmini_compiler._ir import Expr
from gemmini_kernels._frontends.onnx import functions as f
from gemmini_kernels._frontends.onnx.lazy import Lazy, apply, reduce, reused
from gemmini_kernels._frontends.onnx.moves import as_matrix
from gemmini_kernels._frontends.onnx.node import Node, axis_of, operator
from gemmini_kernels._frontends.onnx.pools import global_average
from gemmini_kernels._frontends.onnx.quantization import per_tensor
from gemmini_kernels._frontends.onnx.views import along, padded, remapped, reshaped
from gemmini_kernels._frontends.scalars import equal, is_number
from gemmini_sim import GemminiError


def _mean(x: Lazy, axes: Sequence[int]) -> Lazy:
    # The mean of integers fits their type, though their sum may not.
    wide = x.dtype if "float" in x.dtype else "int64"
    total, count = reduce(gc.sum, x.astype(wide), axes), prod(x.shape[n] for n in axes)
    return f.divide(total, x.builder.constant(count, wide)).astype(x.dtype)


def _greatest(x: Lazy, axes: Sequence[int]) -> Lazy:
    if quantized := per_tensor(x):
        return quantized.moved(lambda integers: reduce(gc.max, integers, axes))
    return reduce(gc.max, x, axes)


def least(x: Lazy, axes: Sequence[int]) -> Lazy:
    def reverse(value: Expr) -> Expr:
        """Reverses the ordering of values, with no overflow."""
        return -value if "float" in x.dtype else -value - 1

    return apply(reverse, reduce(gc.max, apply(reverse, x), axes))


_REDUCTIONS: dict[str, Callable[[Lazy, Sequence[int]], Lazy]] = {
    "ReduceL1": lambda x, axes: reduce(gc.sum, f.absolute(x), axes),
    "ReduceL2": lambda x, axes: apply(gc.sqrt, reduce(gc.sum, f.square(x), axes)),
    "ReduceMax": _greatest,
    "ReduceMean": _mean,
    "ReduceMin": least,
    "ReduceSum": lambda x, axes: reduce(gc.sum, x, axes),
    "ReduceSumSquare": lambda x, axes: reduce(gc.sum, f.square(x), axes),
}


def _apply_keepdims(node: Node, result: Lazy, axes: Sequence[int]) -> Lazy:
    if node.get("keepdims", 1):
        return result
    return reshaped(result, [size for n, size in enumerate(result.shape) if n not in axes])


@operator(*_REDUCTIONS)
def _reduce(node: Node) -> Lazy:
    x = node[0]
    every = () if node.get("noop_with_empty_axes") else range(x.rank)
    axes = sorted({axis_of(n, x.rank) for n in node.get("axes", None, 1) or every})
    pooled = global_average(x, axes, node.target) if node.operator == "ReduceMean" else None
    return _apply_keepdims(node, pooled or _REDUCTIONS[node.operator](x, axes), axes)


@operator("GlobalAveragePool")
def _global_average_pool(node: Node) -> Lazy:
    axes = range(2, node[0].rank)
    return global_average(node[0], axes, node.target) or _mean(node[0], axes)


@operator("GlobalMaxPool")
def _global_max_pool(node: Node) -> Lazy:
    return _greatest(node[0], range(2, node[0].rank))


@operator("ArgMax", "ArgMin")
def _position(node: Node) -> Lazy:
    x = reused(node[0])
    axis = axis_of(node.get("axis", 0), x.rank)
    size, sign = x.shape[axis], 1 if node.get("select_last_index") else -1
    ranks = along(node.builder.constant(range(0, sign * size, sign), "int64"), axis, x.rank)
    extreme, worst = (_greatest, -inf) if node.operator == "ArgMax" else (least, inf)

    def candidate(value: Expr, rank: Expr) -> Expr:
        """As in onnxruntime, a NaN wins at index 0, and is skipped at any other."""
        return gc.select(is_number(value) | equal(rank, 0), value, worst)

    candidates = apply(candidate, x, ranks, uses=3) if "float" in x.dtype else x
    best = extreme(candidates, [axis])
    found = apply(lambda n, a, b: gc.select(equal(a, b), n, -size), ranks, x, best, uses=2)
    top = reduce(gc.max, found, [axis])
    place = apply(lambda n: gc.select(n > -size, n * sign, 0), top, uses=2)
    return _apply_keepdims(node, place, [axis])


@operator("Softmax", "LogSoftmax")
def _softmax(node: Node) -> Lazy:
    x = node[0]
    axis = axis_of(node.get("axis", -1 if node.opset >= 13 else 1), x.rank)
    if node.opset < 13:
        x, axis = reshaped(x, as_matrix(x, axis)), 1
    centred = reused(x) - reduce(gc.max, x, [axis])
    powers = f.exp(centred).astype(x.dtype).keep()
    if node.operator == "LogSoftmax":
        # The greatest power is 1, and a sum that held it would lose the small ones.
        small = apply(lambda p: gc.select(p < 1, p, 0), powers, uses=2)
        ones = reduce(gc.sum, apply(gc.floor, powers), [axis])
        logarithm = f.log1p(reduce(gc.sum, small, [axis]) + (ones - 1))
        return reshaped(centred - logarithm.astype(x.dtype), node[0].shape)
    total = reduce(gc.sum, powers, [axis])
    return reshaped(powers * f.reciprocal(total).keep(), node[0].shape)


def _standardized(node: Node, x: Lazy, axes: Sequence[int]) -> Lazy:
    centred = reused(x) - _mean(x, axes).keep()
    variance = _mean(f.square(centred), axes) + node.get("epsilon", 1e-5)
    return centred * f.reciprocal(apply(gc.sqrt, variance))


@operator("LayerNormalization")
def _layer_norm(node: Node) -> Lazy:
    rank, bias = node[0].rank, node.optional(2)
    axes = range(axis_of(node.get("axis", -1), rank), rank)
    scaled = _standardized(node, node[0], axes) * node[1]
    return scaled + bias if bias else scaled


@operator("InstanceNormalization")
def _instance_norm(node: Node) -> Lazy:
    gain, bias = (along(node[n], 1, node[0].rank) for n in (1, 2))
    return _standardized(node, node[0], range(2, node[0].rank)) * gain + bias


@operator("GroupNormalization")
def _group_norm(node: Node) -> Lazy:
    x, groups = node[0], node.need("num_groups")
    if groups < 1 or x.shape[1] % groups:
        raise GemminiError(f"{x.shape[1]} channels do not make {groups} groups")
    split = groups, x.shape[1] // groups
    # Before opset 21, a whole group shares its scale and bias.
    own = split if node.opset >= 21 else (groups, 1)
    gain, bias = (reshaped(node[n], (*own, *[1] * (x.rank - 2))) for n in (1, 2))
    grouped = reshaped(x, (x.shape[0], *split, *x.shape[2:]))
    return reshaped(_standardized(node, grouped, range(2, grouped.rank)) * gain + bias, x.shape)


@operator("LRN")
def _local_response_norm(node: Node) -> Lazy:
    x, size, beta = reused(node[0]), node.need("size"), node.get("beta", 0.75)
    if size < 1:
        raise GemminiError(f"its size is {size}, and must be at least 1")
    reaches = (min(n, x.shape[1] - 1) for n in ((size - 1) // 2, size // 2))
    before, after = ([0, n, *[0] * (x.rank - 2)] for n in reaches)
    squares = padded(f.square(x), before, after, node.builder.constant(0, x.dtype)).keep()
    shape = *x.shape, before[1] + 1 + after[1]
    windows = remapped(squares, shape, lambda at: [at[0], at[1] + at[-1], *at[2:-1]])
    sums = reshaped(reduce(gc.sum, windows, [x.rank]), x.shape)
    base = sums * (node.get("alpha", 1e-4) / size) + node.get("bias", 1)
    if beta == 0.75:
        return x / apply(lambda v: gc.sqrt(v) * gc.sqrt(gc.sqrt(v)), base, uses=2)
    return x / f.power(base, node.builder.constant(beta)).astype(x.dtype)


@operator("BatchNormalization")
def _batch_norm(node: Node) -> Lazy:
    # Before opset 14, further outputs ask for training.
    if node.get("training_mode") or node.outputs > 1:
        raise GemminiError("training mode is not supported")
    node.ignore("momentum")
    x = node[0]
    gain, bias, mean, variance = (along(node[n].astype(x.dtype), 1, x.rank) for n in range(1, 5))
    variance += node.get("epsilon", 1e-5)
    constant = variance.is_constant
    gain /= node.builder.constant(variance.data**0.5) if constant else apply(gc.sqrt, variance)
    return x * gain + (bias - mean * gain)
