"""Softmax, layernorm and RMS norm, however their arithmetic is spelled out."""

from dataclasses import replace

import numpy as np

from gemmini_kernels._graph import ir as g


def normalization(node: g.Node) -> g.Node | None:
    """The one operation that a product or a quotient ends, if any."""
    for x, other in (node.inputs, node.inputs[::-1])[: 1 + node.applies("mul")]:
        divisor = other if node.applies("div") else _reciprocal(other)
        if (
            divisor
            and x.shape == node.shape
            and (found := _softmax(x, divisor) or _norm(x, divisor))
        ):
            return found
    return None


def _reciprocal(x: g.Node) -> g.Node | None:
    if x.applies("pow") and x.inputs[1].number == -0.5:
        return g.apply("sqrt", x.inputs[0])
    return x.inputs[1] if x.applies("div") and x.inputs[0].number == 1 else None


def _reduced(x: g.Node, name: str) -> tuple[g.Node, g.Shape] | None:
    return (x.inputs[0], x.op.axes) if isinstance(x.op, g.Reduce) and x.op.name == name else None


def _averaged(x: g.Node) -> tuple[g.Node, g.Shape] | None:
    found = _reduced(x.inputs[0], "add") if x.applies("mul", "div") else None
    if not found or x.shape != x.inputs[0].shape or not (number := x.inputs[1].number):
        return None
    count = 1 / number if x.applies("mul") else number
    return found if np.isclose(count, found[0].count // x.count, 1e-6) else None


def _softmax(powers: g.Node, total: g.Node) -> g.Node | None:
    found = _reduced(total, "add")
    if not (found and found[0] is powers and powers.applies("exp") and len(found[1]) == 1):
        return None
    x = powers.inputs[0]
    if x.applies("sub") and _reduced(x.inputs[1], "max") == (x.inputs[0], found[1]):
        x = x.inputs[0]
    return replace(g.softmax(x, found[1][0]), label=powers.label)


def _centred(x: g.Node, axes: g.Shape) -> g.Node | None:
    return (
        x.inputs[0] if x.applies("sub") and _averaged(x.inputs[1]) == (x.inputs[0], axes) else None
    )


def _norm(x: g.Node, deviation: g.Node) -> g.Node | None:
    if not (deviation.applies("sqrt") and deviation.inputs[0].applies("add")):
        return None
    variance, small = sorted(deviation.inputs[0].inputs, key=lambda each: each.is_constant)
    if (
        small.number is None
        or not (found := _averaged(variance))
        or deviation.shape != variance.shape
    ):
        return None
    squares, axes = found
    is_power = squares.applies("pow") and squares.inputs[1].number == 2
    if not (is_power or (squares.applies("mul") and len(set(squares.inputs)) == 1)):
        return None
    if (source := _centred(x, axes)) and source is _centred(squares.inputs[0], axes):
        return _named(g.normalized(source, axes, small.number), "LayerNorm")
    is_rms = x is squares.inputs[0]
    return _named(g.normalized(x, axes, small.number, centres=False), "RMSNorm") if is_rms else None


def _named(node: g.Node, kind: str) -> g.Node:
    return replace(node, label=replace(node.label, kind=kind))
