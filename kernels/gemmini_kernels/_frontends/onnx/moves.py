"""Operators that move elements and compute nothing."""

from itertools import accumulate
from math import prod

import numpy as np
from onnx import TensorProto, numpy_helper

import gemmini_compiler as gc
from gemmini_compiler._ir import Expr
from gemmini_kernels._frontends.onnx.file import check_shape
from gemmini_kernels._frontends.onnx.node import OnnxNode, axis_of, operator
from gemmini_kernels._graph import ir as g
from gemmini_sim import GemminiError


@operator("Identity", "Dropout", exact=True)
def _identity(node: OnnxNode) -> g.Node:
    if node.get("training_mode", False, 2):
        raise GemminiError("training mode is not supported")
    node.ignore("ratio", "seed")
    return node[0]


@operator("Shape", exact=True)
def _shape(node: OnnxNode) -> g.Node:
    return g.constant(node[0].shape[node.get("start") : node.get("end")], "int64")


@operator("Size", exact=True)
def _size(node: OnnxNode) -> g.Node:
    return g.constant(node[0].count, "int64")


@operator("Transpose", exact=True)
def _transpose(node: OnnxNode) -> g.Node:
    return g.transposed(node[0], node.get("perm", range(node[0].rank)[::-1]))


@operator("Reshape", exact=True)
def _reshape(node: OnnxNode) -> g.Node:
    x, shape = node[0], node.need("shape", 1)
    if not node.get("allowzero"):
        shape = [size or x.shape[n] for n, size in enumerate(shape)]
    if shape.count(-1) == 1:
        shape[shape.index(-1)] = x.count // -prod(shape)
    return g.reshaped(x, shape)


@operator("Flatten", exact=True)
def _flatten(node: OnnxNode) -> g.Node:
    return g.reshaped(node[0], as_matrix(node[0], node.get("axis", 1)))


def as_matrix(array: g.Node, axis: int) -> tuple[int, int]:
    if abs(axis) > array.rank:
        raise GemminiError(f"axis {axis} is outside an array of {array.rank} dimensions")
    return prod(array.shape[:axis]), prod(array.shape[axis:])


@operator("Squeeze", exact=True)
def _squeeze(node: OnnxNode) -> g.Node:
    x = node[0]
    ones = [n for n, size in enumerate(x.shape) if size == 1]
    axes = [axis_of(n, x.rank) for n in node.get("axes", ones, 1)]
    return g.reshaped(x, [size for n, size in enumerate(x.shape) if n not in axes])


@operator("Unsqueeze", exact=True)
def _unsqueeze(node: OnnxNode) -> g.Node:
    shape, axes = list(node[0].shape), np.ravel(node.need("axes", 1)).tolist()
    for axis in sorted(axis_of(n, len(shape) + len(axes)) for n in axes):
        shape.insert(axis, 1)
    return g.reshaped(node[0], shape)


@operator("Expand", exact=True)
def _expand(node: OnnxNode) -> g.Node:
    return g.broadcast(node[0], node.need("shape", 1))


@operator("ConstantOfShape", exact=True)
def _constant_of_shape(node: OnnxNode) -> g.Node:
    check_shape(shape := node.need("shape", 0), "its result", least=0)
    if (value := node.get("value")) and value.data_location == TensorProto.EXTERNAL:
        raise GemminiError("an attribute is in an external file")
    element = numpy_helper.to_array(value).reshape(()) if value else np.float32(0)
    return g.broadcast(g.constant(element), shape)


@operator("Tile", exact=True)
def _tile(node: OnnxNode) -> g.Node:
    sizes = node[0].shape
    shape = [size * n for size, n in zip(sizes, node.need("repeats", 1), strict=True)]
    return g.remapped(node[0], shape, lambda at: [i % n for i, n in zip(at, sizes, strict=True)])


@operator("Slice", exact=True)
def _slice(node: OnnxNode) -> g.Node:
    x, starts, ends = node[0], node.need("starts", 1), node.need("ends", 2)
    axes = [axis_of(n, x.rank) for n in node.get("axes", range(len(starts)), 3)]
    # Going backwards from before the first element, Python gives nothing and ONNX that element.
    starts = [max(start, -x.shape[n]) for start, n in zip(starts, axes, strict=True)]
    slices = map(slice, starts, ends, node.get("steps", [1] * len(starts), 4))
    return g.sliced(x, {n: range(x.shape[n])[part] for n, part in zip(axes, slices, strict=True)})


@operator("Split", exact=True)
def _split(node: OnnxNode) -> list[g.Node]:
    x = node[0]
    axis = axis_of(node.get("axis", 0), x.rank)
    whole = range(x.shape[axis])
    if (count := node.get("num_outputs", node.outputs)) != node.outputs:
        raise GemminiError(f"its num_outputs is {count}, and it has {node.outputs}")
    sizes = node.get("split", None, 1)
    if sizes and (len(sizes) != count or sum(sizes) != len(whole) or min(sizes) < 0):
        raise GemminiError(f"its split, {sizes}, does not make {count} parts of {len(whole)}")
    ends = [0, *accumulate(sizes or [-(-len(whole) // count)] * count)]
    return [g.sliced(x, {axis: whole[ends[n] : ends[n + 1]]}) for n in range(node.outputs)]


@operator("Concat", exact=True)
def _concat(node: OnnxNode) -> g.Node:
    parts = [each for each in node.operands if each.count]
    return g.joined(parts, axis_of(node.need("axis"), parts[0].rank))


@operator("Pad", exact=True)
def _pad(node: OnnxNode) -> g.Node:
    x, pads, mode = node[0], node.need("pads", 1), node.get("mode", "constant")
    axes = [axis_of(n, x.rank) for n in node.get("axes", range(x.rank), 3)]
    before, after = (
        [dict(zip(axes, half, strict=True)).get(n, 0) for n in range(x.rank)]
        for half in (pads[: len(axes)], pads[len(axes) :])
    )
    if mode == "constant":
        return g.padded(x, before, after, node.optional(2) or node.get("value", 0))
    node.ignore("value")
    if min(pads) < 0:
        raise GemminiError(f"negative pads are not supported in mode {mode!r}")

    def source(index: g.Index) -> g.Index:
        places = zip(index, before, x.shape, strict=True)
        return [_pad_source(each, count, size, mode) for each, count, size in places]

    return g.remapped(x, [sum(sizes) for sizes in zip(before, x.shape, after, strict=True)], source)


def _pad_source(index: Expr, before: int, size: int, mode: str) -> Expr:
    """The source index for `index` along an axis that is padded in `mode`."""
    if mode == "wrap":
        return (index + -before % size) % size
    if mode == "reflect" and size > 1:
        period = 2 * size - 2
        phase = (index + -before % period) % period
        index, before = gc.minimum(phase, period - phase), 0
    elif mode not in ("edge", "reflect"):
        raise GemminiError(f"mode {mode!r} is not supported")
    return gc.minimum(gc.maximum(index - before, 0), size - 1)


@operator("Gather", exact=True)
def _gather(node: OnnxNode) -> g.Node:
    return g.gathered(node[0], node[1], axis_of(node.get("axis", 0), node[0].rank))


def _blocks(node: OnnxNode) -> int:
    if node[0].rank != 4 or (size := int(node.need("blocksize"))) < 1:
        raise GemminiError("it needs an input of 4 dimensions, and a blocksize of at least 1")
    return size


@operator("DepthToSpace", exact=True)
def _depth_to_space(node: OnnxNode) -> g.Node:
    b, (n, depth, h, w) = _blocks(node), node[0].shape
    c, rest = divmod(depth, b**2)
    if rest:
        raise GemminiError(f"its {depth} channels do not make blocks of {b} by {b}")
    if node.choice("mode", "DCR", "CRD") == "DCR":
        spread = g.transposed(g.reshaped(node[0], (n, b, b, c, h, w)), (0, 3, 4, 1, 5, 2))
    else:
        spread = g.transposed(g.reshaped(node[0], (n, c, b, b, h, w)), (0, 1, 4, 2, 5, 3))
    return g.reshaped(spread, (n, c, h * b, w * b))


@operator("SpaceToDepth", exact=True)
def _space_to_depth(node: OnnxNode) -> g.Node:
    b, (n, c, h, w) = _blocks(node), node[0].shape
    axes = (0, 3, 5, 1, 2, 4) if node.choice("mode", "DCR", "CRD") == "DCR" else (0, 1, 3, 5, 2, 4)
    stacked = g.transposed(g.reshaped(node[0], (n, c, h // b, b, w // b, b)), axes)
    return g.reshaped(stacked, (n, c * b * b, h // b, w // b))
