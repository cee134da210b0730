"""Even out the channels of the tensors that will share one scale. The model's values stay.

A channel is divided by a factor where it is made, and the weights that read it are multiplied.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.quantize.calibrate import Channels, Sample, observe

_MOST_FACTOR = 2.0
"""How far a quiet channel is raised. On other data it may not be quiet."""


def channel_axis(op: g.Op) -> int:
    return 1 if isinstance(op, g.Conv) else -1


def by_channel(op: g.Op, weights: g.Array) -> g.Array:
    """A view with the axes: group, filter of the group, channel of the group, tap."""
    if isinstance(op, g.Conv):
        return weights.reshape(op.groups, len(weights) // op.groups, weights.shape[1], -1)
    return weights.T[None, :, :, None]


def has_weights(node: g.Node) -> bool:
    if not isinstance(node.op, g.Product) or node.dtype != "float32":
        return False
    a, b, _ = node.inputs
    return b.is_constant and not a.is_constant and (isinstance(node.op, g.Conv) or b.rank == 2)


def _divided(x: g.Node, factors: g.Node, axis: int, shared: set[g.Node]) -> g.Node | None:
    """`x / factors` at no cost, by changing the constants that make `x`."""
    if x.is_constant:
        return x / factors
    if x in shared:
        return None
    if has_weights(x) and isinstance(x.op, g.Product) and x.op.filter_axis(x.rank) % x.rank == axis:
        a, b, bias = x.inputs
        b /= g.along(factors, x.op.weights_axis(b.rank), b.rank)
        return replace(x, inputs=(a, b, bias / factors if g.is_bias(bias) else bias))
    if x.applies("mul") and x.inputs[1].is_constant and x.inputs[1].count > 1:
        return replace(x, inputs=(x.inputs[0], x.inputs[1] / factors))
    is_max = isinstance(x.op, g.Pool) and x.op.name == "max" and axis == 1
    if is_max or x.op == g.Clip(0) or (x.applies("add") and x.inputs[1].is_constant):
        inputs = [_divided(each, factors, axis, shared) for each in x.inputs]
        return replace(x, inputs=tuple(filter(None, inputs))) if all(inputs) else None
    return None


def equalize(graph: g.Graph, samples: Sequence[Sample]) -> g.Graph:
    readers: dict[g.Node, list[g.Node]] = defaultdict(list)
    for node in filter(has_weights, graph.nodes):
        readers[node.inputs[0]].append(node)
    users = graph.users()
    seen = {
        x: Channels(axes.pop() % x.rank)
        for x, own in readers.items()
        if users[x] == len(own) and len(axes := {channel_axis(each.op) for each in own}) == 1
    }
    observe(graph, seen.items(), samples)
    shared: set[g.Node] = set()
    olds, applied = iter(graph.nodes), dict[g.Node, g.Array]()

    def rule(node: g.Node) -> g.Node | None:
        old = next(olds)
        if has_weights(old) and (factors := applied.get(old.inputs[0])) is not None:
            a, b, bias = node.inputs
            weights = b.data.copy()
            view = by_channel(node.op, weights)
            view *= factors.reshape(len(view), 1, -1, 1)
            node = replace(node, inputs=(a, g.constant(weights), bias))
        if old not in seen:
            return node
        factors, axis = _factors(seen[old].sizes, readers[old]), channel_axis(readers[old][0].op)
        found = _divided(
            node, g.along(g.constant(factors), axis, node.rank), axis % node.rank, shared
        )
        applied.update({old: factors} if found else {})
        return found or node

    return graph.rewrite(rule, shared)


def _factors(sizes: g.Array, readers: Sequence[g.Node]) -> g.Array:
    """Those that make each channel as large beside the others as the weights that read it."""
    views = (by_channel(each.op, each.inputs[1].data) for each in readers)
    squares = sum(np.square(each).mean((1, 3)).ravel() for each in views)
    with np.errstate(all="ignore"):
        ratios = np.sqrt(sizes / np.sqrt(squares))
        usual = np.median(ratios[np.isfinite(ratios) & (ratios > 0)]) if ratios.any() else 1
        ratios = np.nan_to_num(ratios / usual, nan=1, posinf=1)
    return np.asarray(ratios.clip(1 / _MOST_FACTOR), np.float32)
