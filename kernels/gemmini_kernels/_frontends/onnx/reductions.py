"""Reductions, and the normalisations that are made of them."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf

import numpy as np

from gemmini_kernels._frontends.onnx.indexing import elements_at
from gemmini_kernels._frontends.onnx.moves import as_matrix
from gemmini_kernels._frontends.onnx.node import OnnxNode, axis_of, operator
from gemmini_kernels._graph import ir as g
from gemmini_sim import GemminiError

_MOST_TOP = 1024
_REDUCTIONS: dict[str, Callable[[g.Node, Sequence[int]], g.Node]] = {
    "ReduceL1": lambda x, axes: g.reduce("add", g.apply("abs", x), axes),
    "ReduceL2": lambda x, axes: _root(g.reduce("add", x * x, axes)),
    "ReduceLogSum": lambda x, axes: g.apply("log", g.reduce("add", x, axes)),
    "ReduceMax": partial(g.reduce, "max"),
    "ReduceMean": g.mean,
    "ReduceMin": partial(g.reduce, "min"),
    "ReduceSum": partial(g.reduce, "add"),
    "ReduceSumSquare": lambda x, axes: g.reduce("add", x * x, axes),
}


def _root(x: g.Node) -> g.Node:
    return g.apply("sqrt", x if "float" in x.dtype else x.astype("float64")).astype(x.dtype)


def _apply_keepdims(node: OnnxNode, result: g.Node, axes: Sequence[int]) -> g.Node:
    if node.get("keepdims", 1):
        return result
    return g.reshaped(result, [size for n, size in enumerate(result.shape) if n not in axes])


@operator(*_REDUCTIONS)
def _reduce(node: OnnxNode) -> g.Node:
    x = node[0]
    every = () if node.get("noop_with_empty_axes") else range(x.rank)
    axes = sorted({axis_of(n, x.rank) for n in node.get("axes", None, 1) or every})
    return _apply_keepdims(node, _REDUCTIONS[node.operator](x, axes), axes)


@operator("GlobalAveragePool")
def _global_average_pool(node: OnnxNode) -> g.Node:
    return g.mean(node[0], range(2, node[0].rank))


@operator("GlobalMaxPool")
def _global_max_pool(node: OnnxNode) -> g.Node:
    return g.reduce("max", node[0], range(2, node[0].rank))


@operator("ArgMax", "ArgMin")
def _position(node: OnnxNode) -> g.Node:
    x = candidates = node[0]
    axis = axis_of(node.get("axis", 0), x.rank)
    size, sign = x.shape[axis], 1 if node.get("select_last_index") else -1
    ranks = g.along(g.deferred([size], "int64", lambda: np.arange(size) * sign), axis, x.rank)
    extreme, worst = ("max", -inf) if node.operator == "ArgMax" else ("min", inf)
    if "float" in x.dtype:
        # As in onnxruntime, a NaN wins at index 0, and is skipped at any other.
        candidates = g.where(g.equal(x, x) | g.equal(ranks, 0), x, worst)
    found = g.where(g.equal(x, g.reduce(extreme, candidates, [axis])), ranks, -size)
    top = g.reduce("max", found, [axis])
    return _apply_keepdims(node, g.where(top > -size, top * sign, 0), [axis])


@operator("TopK")
def _top(node: OnnxNode) -> list[g.Node]:
    """Picks the best that is left, once for each result. Ties go to the lower index."""
    x, count = node[0], int(np.ravel(node.need("k", 1))[0])
    axis = axis_of(node.get("axis", -1), x.rank)
    node.ignore("sorted")
    if not 0 < count <= min(size := x.shape[axis], _MOST_TOP):
        raise GemminiError(f"its k is {count}; it must be from 1 to {min(size, _MOST_TOP)}")
    ranks = g.along(g.deferred([size], "int64", lambda: np.arange(size)), axis, x.rank)
    name = "max" if node.get("largest", 1) else "min"
    # A NaN counts as the greatest.
    keys = g.where(g.equal(x, x), x, inf) if "float" in x.dtype else x
    worst, is_left, places = (
        g.reduce("min" if name == "max" else "max", keys, [axis]),
        g.constant(True),
        [],
    )
    for _ in range(count):
        best = g.reduce(name, g.where(is_left, keys, worst), [axis])
        places.append(g.reduce("min", g.where(is_left & g.equal(keys, best), ranks, size), [axis]))
        is_left &= ~g.equal(ranks, places[-1])
    indices = g.joined(places, axis)
    return [elements_at(x, indices, axis), indices]


@operator("CumSum")
def _running_sum(node: OnnxNode) -> g.Node:
    """Each round adds what lies twice as far back as in the round before."""
    x, axis = node[0], axis_of(int(np.ravel(node.need("axis", 1))[0]), node[0].rank)
    size, is_reversed = x.shape[axis], node.get("reverse")

    def shifted(part: g.Node, count: int) -> g.Node:
        before = [(-count if is_reversed else count) * (n == axis) for n in range(x.rank)]
        return g.padded(part, before, [-each for each in before])

    if node.get("exclusive"):
        x = shifted(x, 1) if size > 1 else g.broadcast(g.constant(0, x.dtype), x.shape)
    for power in range((size - 1).bit_length()):
        x += shifted(x, 1 << power)
    return x


@operator("Softmax", "LogSoftmax")
def _softmax(node: OnnxNode) -> g.Node:
    x = node[0]
    axis = axis_of(node.get("axis", -1 if node.opset >= 13 else 1), x.rank)
    if node.opset < 13 and axis < x.rank - 1:
        x, axis = g.reshaped(x, as_matrix(x, axis)), 1
    if node.operator == "Softmax":
        return g.reshaped(g.softmax(x, axis), node[0].shape)
    centred = x - g.reduce("max", x, [axis])
    powers = g.apply("exp", centred)
    # The greatest power is 1, and a sum that held it would lose the small ones.
    small = g.reduce("add", g.where(powers < 1, powers, 0), [axis])
    ones = g.reduce("add", g.apply("floor", powers), [axis])
    return g.reshaped(centred - g.apply("log1p", small + (ones - 1)), node[0].shape)


def _standardized(node: OnnxNode, x: g.Node, axes: Sequence[int]) -> g.Node:
    return g.normalized(x, axes, node.get("epsilon", 1e-5))


@operator("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def _layer_norm(node: OnnxNode) -> list[g.Node]:
    x, bias, centres = node[0], node.optional(2), node.operator == "LayerNormalization"
    axes, epsilon = range(axis_of(node.get("axis", -1), x.rank), x.rank), node.get("epsilon", 1e-5)
    if node.get("stash_type", 1) != 1:
        raise GemminiError("its stash_type is not float32, which alone is supported")
    scaled, mean = g.normalized(x, axes, epsilon, centres) * node[1], g.mean(x, axes)
    centred = x - mean if centres else x
    factor = 1 / _root(g.mean(centred * centred, axes) + epsilon)
    return [scaled + bias if bias else scaled, *[mean] * centres, factor]


@operator("InstanceNormalization")
def _instance_norm(node: OnnxNode) -> g.Node:
    gain, bias = (g.along(node[n], 1, node[0].rank) for n in (1, 2))
    return _standardized(node, node[0], range(2, node[0].rank)) * gain + bias


@operator("GroupNormalization")
def _group_norm(node: OnnxNode) -> g.Node:
    x, groups = node[0], node.need("num_groups")
    if groups < 1 or x.shape[1] % groups:
        raise GemminiError(f"{x.shape[1]} channels do not make {groups} groups")
    split = groups, x.shape[1] // groups
    # Before opset 21, a whole group shares its scale and bias.
    own = split if node.opset >= 21 else (groups, 1)
    gain, bias = (g.reshaped(node[n], (*own, *[1] * (x.rank - 2))) for n in (1, 2))
    grouped = g.reshaped(x, (x.shape[0], *split, *x.shape[2:]))
    return g.reshaped(_standardized(node, grouped, range(2, grouped.rank)) * gain + bias, x.shape)


@operator("LRN")
def _local_response_norm(node: OnnxNode) -> g.Node:
    x, size, beta = node[0], node.need("size"), node.get("beta", 0.75)
    if size < 1:
        raise GemminiError(f"its size is {size}, and must be at least 1")
    reaches = (min(n, x.shape[1] - 1) for n in ((size - 1) // 2, size // 2))
    before, after = ([0, n, *[0] * (x.rank - 2)] for n in reaches)
    squares = g.padded(x * x, before, after)
    shape = *x.shape, before[1] + 1 + after[1]
    windows = g.remapped(squares, shape, lambda at: [at[0], at[1] + at[-1], *at[2:-1]])
    sums = g.reshaped(g.reduce("add", windows, [x.rank]), x.shape)
    base = sums * (node.get("alpha", 1e-4) / size) + node.get("bias", 1)
    if beta == 0.75:
        return x / ((root := _root(base)) * _root(root))
    return x / g.apply("pow", base, beta)


@operator("BatchNormalization")
def _batch_norm(node: OnnxNode) -> g.Node:
    # Before opset 14, further outputs ask for training.
    if node.get("training_mode") or node.outputs > 1:
        raise GemminiError("training mode is not supported")
    node.ignore("momentum")
    x = node[0]
    gain, bias, mean, variance = (g.along(node[n].astype(x.dtype), 1, x.rank) for n in range(1, 5))
    gain /= _root(variance + node.get("epsilon", 1e-5))
    return x * gain + (bias - mean * gain)
