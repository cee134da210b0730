"""Operators that read or write at computed indices. One that is out of range stops the run."""

from math import prod

import numpy as np

from gemmini_kernels._frontends.onnx.node import OnnxNode, axis_of, operator
from gemmini_kernels._graph import ir as g
from gemmini_sim import GemminiError


def counting(size: int, axis: int = 0, rank: int = 1) -> g.Node:
    """0, 1, 2 and so on, along an axis."""
    return g.along(g.deferred([size], "int64", lambda: np.arange(size)), axis, rank)


def _checked(indices: g.Node, size: int) -> g.Node:
    """The same places, counted from the start."""
    return g.gathered(counting(size), indices)


def _positions(indices: g.Node, sizes: g.Shape) -> g.Node:
    """The row-major position of each tuple of indices along the last axis."""
    if not indices.rank or indices.shape[-1] != len(sizes):
        raise GemminiError(f"indices of shape {indices.shape} do not suit its data")
    position, last = g.constant(0, "int64"), indices.rank - 1
    for n, size in enumerate(sizes):
        position = position * size + _checked(g.sliced(indices, {last: range(n, n + 1)}), size)
    return g.reshaped(position, indices.shape[:-1])


def elements_at(x: g.Node, indices: g.Node, axis: int) -> g.Node:
    others = [pair for n, pair in enumerate(zip(indices.shape, x.shape, strict=True)) if n != axis]
    if any(own > size for own, size in others):
        raise GemminiError(f"indices of shape {indices.shape} do not suit data of {x.shape}")
    position = g.constant(0, "int64")
    for n, size in enumerate(x.shape):
        own = _checked(indices, size) if n == axis else counting(indices.shape[n], n, x.rank)
        position = position * size + own
    return g.gathered(g.reshaped(x, [x.count]), position)


@operator("GatherElements", exact=True)
def _gather_elements(node: OnnxNode) -> g.Node:
    return elements_at(node[0], node[1], axis_of(node.get("axis", 0), node[0].rank))


@operator("GatherND", exact=True)
def _gather_tuples(node: OnnxNode) -> g.Node:
    x, indices, start = node[0], node[1], node.get("batch_dims", 0)
    end, batches = start + indices.shape[-1], x.shape[:start]
    if not 0 <= start < indices.rank or indices.shape[:start] != batches:
        raise GemminiError(f"indices of shape {indices.shape} do not suit data of {x.shape}")
    rows, position = prod(x.shape[start:end]), _positions(indices, x.shape[start:end])
    first = g.reshaped(counting(prod(batches)), (*batches, *[1] * (position.rank - start)))
    return g.gathered(
        g.reshaped(x, (prod(batches) * rows, *x.shape[end:])), first * rows + position
    )


@operator("ScatterND")
def _scatter(node: OnnxNode) -> g.Node:
    """Each row of the result looks for the updates that name it."""
    x, indices, updates = node[0], node[1], node[2]
    depth, how = indices.shape[-1], node.choice("reduction", "none", "add", "max", "min")
    if updates.shape != indices.shape[:-1] + x.shape[depth:]:
        raise GemminiError(f"updates of shape {updates.shape} do not suit its indices and data")
    rows, count = prod(x.shape[:depth]), indices.count // depth
    targets = g.reshaped(_positions(indices, x.shape[:depth]), (count, 1, 1))
    hits, old = g.equal(targets, counting(rows, 1, 3)), g.reshaped(x, (1, rows, x.count // rows))
    new = g.reshaped(updates, (count, 1, old.shape[-1]))
    if how == "none":
        last = g.reduce("max", g.where(hits, counting(count, 0, 3), -1), [0])
        picked = g.gathered(new, g.reshaped(last, [rows]))
        return g.reshaped(g.where(last < 0, old, g.reshaped(picked, old.shape)), x.shape)
    terms = g.where(hits, new, 0 if how == "add" else old)
    return g.reshaped(g.apply(how, old, g.reduce(how, terms, [0])), x.shape)


@operator("Trilu", exact=True)
def _triangle(node: OnnxNode) -> g.Node:
    x, k = node[0], g.reshaped(node.optional(1) or g.constant(0, "int64"), ())
    diagonals = counting(x.shape[-1], 1, 2) - counting(x.shape[-2], 0, 2)
    return g.where(diagonals >= k if node.get("upper", 1) else diagonals <= k, x, 0)
