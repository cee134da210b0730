"""Quicker host arithmetic, beside operations that are themselves inexact.

Quantising takes six instructions, not eight, if only a rounding operation of the array reads it:
that is only within a step, and far more often off by one. A reciprocal replaces a division of a
float product's sums, and one in the argument of erf or tanh, which do not magnify an error.
"""

from dataclasses import replace
from math import frexp

from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.passes.views import is_view


def quicken(graph: g.Graph) -> g.Graph:
    exact = set(graph.roots)
    for node in reversed(graph.nodes):
        rounds = isinstance(node.op, g.OnArray) and node.op.scales
        if not rounds and (node in exact or not is_view(node)):
            exact.update(node.inputs)
    olds = iter(graph.nodes)

    def rule(node: g.Node) -> g.Node | None:
        if next(olds) in exact or node.op != g.Quantize() or node.dtype != "int8":
            return _undivided(node)
        scale, _ = g.Quantization(*node.inputs[1:]).numbers or (1, 0)
        # By a power of two, ties are common, and the exact form is nearly as quick.
        is_plain = node.is_constant or frexp(scale)[0] == 0.5 or not 1e-20 < scale < 1e20
        return None if is_plain else replace(node, op=g.Quantize(is_quick=True))

    return graph.rewrite(rule)


def _undivided(node: g.Node) -> g.Node | None:
    if node.applies("erf", "tanh") and (argument := _by_reciprocal(node.inputs[0])):
        return replace(node, inputs=(argument,))
    is_of_sums = node.inputs and isinstance(node.inputs[0].op, g.MatMul)
    return _by_reciprocal(node) if is_of_sums else None


def _by_reciprocal(node: g.Node) -> g.Node | None:
    if not node.applies("div") or node.dtype != "float32":
        return None
    x, by = node.inputs
    return x * (1 / by) if by.count == 1 and 1e-20 < abs(by.number or 0) < 1e20 else None
