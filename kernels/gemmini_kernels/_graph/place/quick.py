"""Quantise in six instructions, not eight, what only a rounding operation of the array reads.

Such an operation is itself only within a step, and far more often off by one.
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
            return None
        scale, _ = g.Quantization(*node.inputs[1:]).numbers or (1, 0)
        # By a power of two, ties are common, and the exact form is nearly as quick.
        is_plain = node.is_constant or frexp(scale)[0] == 0.5 or not 1e-20 < scale < 1e20
        return None if is_plain else replace(node, op=g.Quantize(is_quick=True))

    return graph.rewrite(rule)
