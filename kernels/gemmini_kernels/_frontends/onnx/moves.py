"""Operators that move elements and compute nothing."""

from collections.abc import Sequence
from itertools import accumulate
from math import prod

import numpy as np

import gemmini_compiler as gc
from gemmini_compiler._ir import Expr, Load, Pick
from gemmini_kernels._frontends.onnx.lazy import Index, Lazy, Read, broadcast, derive, reused
from gemmini_kernels._frontends.onnx.node import Node, axis_of, operator
from gemmini_kernels._frontends.onnx.quantization import per_tensor, quantize, uniform
from gemmini_kernels._frontends.onnx.views import padded, remapped, reshaped, transposed
from gemmini_sim import GemminiError

_MOST_PARTS = 8
"""The most arrays that one formula concatenates. Each one nests another `select`."""


@operator("Identity", "Dropout", exact=True)
def _identity(node: Node) -> Lazy:
    if node.get("training_mode", False, 2):
        raise GemminiError("training mode is not supported")
    node.ignore("ratio", "seed")
    return node[0]


@operator("Shape", exact=True)
def _shape(node: Node) -> Lazy:
    return node.builder.constant(node[0].shape[node.get("start") : node.get("end")], "int64")


@operator("Size", exact=True)
def _size(node: Node) -> Lazy:
    return node.builder.constant(node[0].count, "int64")


@operator("Transpose", exact=True)
def _transpose(node: Node) -> Lazy:
    return transposed(node[0], node.get("perm", range(node[0].rank)[::-1]))


@operator("Reshape", exact=True)
def _reshape(node: Node) -> Lazy:
    x, shape = node[0], node.need("shape", 1)
    if not node.get("allowzero"):
        shape = [size or x.shape[n] for n, size in enumerate(shape)]
    if shape.count(-1) == 1:
        shape[shape.index(-1)] = x.count // -prod(shape)
    return reshaped(x, shape)


@operator("Flatten", exact=True)
def _flatten(node: Node) -> Lazy:
    return reshaped(node[0], as_matrix(node[0], node.get("axis", 1)))


def as_matrix(array: Lazy, axis: int) -> tuple[int, int]:
    if abs(axis) > array.rank:
        raise GemminiError(f"axis {axis} is outside an array of {array.rank} dimensions")
    return prod(array.shape[:axis]), prod(array.shape[axis:])


@operator("Squeeze", exact=True)
def _squeeze(node: Node) -> Lazy:
    x = node[0]
    ones = [n for n, size in enumerate(x.shape) if size == 1]
    axes = [axis_of(n, x.rank) for n in node.get("axes", ones, 1)]
    return reshaped(x, [size for n, size in enumerate(x.shape) if n not in axes])


@operator("Unsqueeze", exact=True)
def _unsqueeze(node: Node) -> Lazy:
    shape, axes = list(node[0].shape), np.ravel(node.need("axes", 1)).tolist()
    for axis in sorted(axis_of(n, len(shape) + len(axes)) for n in axes):
        shape.insert(axis, 1)
    return reshaped(node[0], shape)


@operator("Expand", exact=True)
def _expand(node: Node) -> Lazy:
    return remapped(node[0], broadcast(node[0].shape, tuple(node.need("shape", 1))), lambda i: i)


@operator("Tile", exact=True)
def _tile(node: Node) -> Lazy:
    sizes = node[0].shape
    shape = [size * n for size, n in zip(sizes, node.need("repeats", 1), strict=True)]
    return remapped(node[0], shape, lambda at: [i % n for i, n in zip(at, sizes, strict=True)])


def _sliced(array: Lazy, parts: dict[int, range]) -> Lazy:
    ranges = [parts.get(n, range(size)) for n, size in enumerate(array.shape)]

    def source(index: Index) -> Index:
        return [i * part.step + part.start for i, part in zip(index, ranges, strict=True)]

    return remapped(array, [len(part) for part in ranges], source)


@operator("Slice", exact=True)
def _slice(node: Node) -> Lazy:
    x, starts, ends = node[0], node.need("starts", 1), node.need("ends", 2)
    axes = [axis_of(n, x.rank) for n in node.get("axes", range(len(starts)), 3)]
    # Going backwards from before the first element, Python gives nothing and ONNX that element.
    starts = [max(start, -x.shape[n]) for start, n in zip(starts, axes, strict=True)]
    slices = map(slice, starts, ends, node.get("steps", [1] * len(starts), 4))
    return _sliced(x, {n: range(x.shape[n])[part] for n, part in zip(axes, slices, strict=True)})


@operator("Split", exact=True)
def _split(node: Node) -> list[Lazy]:
    x = node[0]
    axis = axis_of(node.get("axis", 0), x.rank)
    whole = range(x.shape[axis])
    if (count := node.get("num_outputs", node.outputs)) != node.outputs:
        raise GemminiError(f"its num_outputs is {count}, and it has {node.outputs}")
    sizes = node.get("split", None, 1)
    if sizes and (len(sizes) != count or sum(sizes) != len(whole) or min(sizes) < 0):
        raise GemminiError(f"its split, {sizes}, does not make {count} parts of {len(whole)}")
    ends = [0, *accumulate(sizes or [-(-len(whole) // count)] * count)]
    return [_sliced(x, {axis: whole[ends[n] : ends[n + 1]]}) for n in range(node.outputs)]


@operator("Concat", exact=True)
def _concat(node: Node) -> Lazy:
    parts = [each for each in node.operands if each.count]
    axis = axis_of(node.need("axis"), parts[0].rank)
    if len({each.shape[:axis] + each.shape[axis + 1 :] for each in parts}) > 1:
        raise GemminiError(f"shapes {[x.shape for x in parts]} may differ only on axis {axis}")
    if node.target:
        return node.target.real(_joined([quantize(each, node.target) for each in parts], axis))
    return _joined(parts, axis)


def _joined(parts: Sequence[Lazy], axis: int) -> Lazy:
    if len(parts) > _MOST_PARTS:
        runs = [parts[n : n + _MOST_PARTS] for n in range(0, len(parts), _MOST_PARTS)]
        return _joined([_joined(run, axis).keep() for run in runs], axis)
    *starts, total = 0, *accumulate(each.shape[axis] for each in parts)

    def formula(read: Read, index: Index) -> Expr:
        def element(n: int) -> Expr:
            own = parts[n].at(read, [*index[:axis], index[axis] - starts[n], *index[axis + 1 :]])
            if n + 1 == len(parts):
                return own
            return gc.select(index[axis] < starts[n + 1], own, element(n + 1))

        return element(0)

    shape = parts[0].shape
    return derive((*shape[:axis], total, *shape[axis + 1 :]), formula, parts)


@operator("Pad", exact=True)
def _pad(node: Node) -> Lazy:
    x, pads, mode = node[0], node.need("pads", 1), node.get("mode", "constant")
    axes = [axis_of(n, x.rank) for n in node.get("axes", range(x.rank), 3)]
    before, after = (
        [dict(zip(axes, half, strict=True)).get(n, 0) for n in range(x.rank)]
        for half in (pads[: len(axes)], pads[len(axes) :])
    )
    if mode == "constant":
        value = node.optional(2) or node.builder.constant(node.get("value", 0), x.dtype)
        fill = reshaped(value, ())
        if (quantized := per_tensor(x)) and x.dtype != "uint8" and uniform(fill) == 0:
            zero = quantized.quantization.zero.astype(quantized.integers.dtype)
            return quantized.moved(lambda integers: padded(integers, before, after, zero))
        return padded(x, before, after, fill)
    node.ignore("value")
    if min(pads) < 0:
        raise GemminiError(f"negative pads are not supported in mode {mode!r}")

    def source(index: Index) -> Index:
        places = zip(index, before, x.shape, strict=True)
        return [_pad_source(each, count, size, mode) for each, count, size in places]

    return remapped(x, [sum(sizes) for sizes in zip(before, x.shape, after, strict=True)], source)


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
def _gather(node: Node) -> Lazy:
    return gathered(node[0], node[1], axis_of(node.get("axis", 0), node[0].rank))


def gathered(table: Lazy, picks: Lazy, axis: int) -> Lazy:
    """Index `table` along `axis`. A computed index that is out of range stops the run."""
    if quantized := per_tensor(table):
        return quantized.moved(lambda integers: gathered(integers, picks, axis))
    size, end = table.shape[axis], axis + picks.rank
    shape = (*table.shape[:axis], *picks.shape, *table.shape[axis + 1 :])
    if "int" not in picks.dtype:
        raise GemminiError(f"its indices are {picks.dtype}, and must be integers")
    if picks.is_constant and not (-size <= picks.data.min() and picks.data.max() < size):
        raise GemminiError(f"an index is outside an axis of size {size}")
    if picks.is_constant and picks.count == 1:
        start = picks.data.item() % size
        return reshaped(_sliced(table, {axis: range(start, start + 1)}), shape)
    order = table.order
    value, picks = table.store(order), reused(picks)

    def formula(read: Read, index: Index) -> Expr:
        pick = picks.at(read, index[axis:end]).astype("int64")
        row = Pick(gc.select(pick < 0, pick + size, pick), size)
        source = *index[:axis], row, *index[end:]
        # `Tensor[...]` refuses a data-dependent index, which no DMA can follow, but the host can.
        return Load(read(value), tuple(source[n] for n in order))

    result = derive(shape, formula, [picks], table.dtype, uses=3)
    places = [[n if n < axis else n + picks.rank - 1] for n in range(table.rank)]
    places[axis] = [*range(axis, end)]
    result.order = tuple(place for n in order for place in places[n])
    return result


def _blocks(node: Node) -> int:
    if node[0].rank != 4 or (size := int(node.need("blocksize"))) < 1:
        raise GemminiError("it needs an input of 4 dimensions, and a blocksize of at least 1")
    return size


@operator("DepthToSpace", exact=True)
def _depth_to_space(node: Node) -> Lazy:
    b, (n, depth, h, w) = _blocks(node), node[0].shape
    c, rest = divmod(depth, b**2)
    if rest:
        raise GemminiError(f"its {depth} channels do not make blocks of {b} by {b}")
    if node.choice("mode", "DCR", "CRD") == "DCR":
        spread = transposed(reshaped(node[0], (n, b, b, c, h, w)), (0, 3, 4, 1, 5, 2))
    else:
        spread = transposed(reshaped(node[0], (n, c, b, b, h, w)), (0, 1, 4, 2, 5, 3))
    return reshaped(spread, (n, c, h * b, w * b))


@operator("SpaceToDepth", exact=True)
def _space_to_depth(node: Node) -> Lazy:
    b, (n, c, h, w) = _blocks(node), node[0].shape
    axes = (0, 3, 5, 1, 2, 4) if node.choice("mode", "DCR", "CRD") == "DCR" else (0, 1, 3, 5, 2, 4)
    stacked = transposed(reshaped(node[0], (n, c, h // b, b, w // b, b)), axes)
    return reshaped(stacked, (n, c * b * b, h // b, w // b))
