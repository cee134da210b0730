"""Choose what runs on the accelerator, and write it in the operations that the accelerator has.

This is the one pass that may change a model's values: a quantised result by at most one step.
"""

from dataclasses import replace

from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.place.pools import average, max_pool
from gemmini_kernels._graph.place.products import float_product, integer_product
from gemmini_kernels._graph.place.store import Epilogue, Target
from gemmini_kernels._graph.place.weighted_sums import requantized, weighted_sum


def place(graph: g.Graph, element: str) -> g.Graph:
    """`element` is the array's type. Each fused operation that stays on the host is expanded."""

    def rule(node: g.Node) -> g.Node | None:
        if isinstance(node.op, g.Quantize):
            return requantized(node.inputs[0], Target.of(node, node.op))
        if isinstance(node.op, g.Quantized):
            return _quantized(node.op.inner(node), Target.of(node, node.op.quantize))
        return _sums(node, None) or max_pool(node) or float_product(node, element) or _plain(node)

    return graph.rewrite(rule)


def _plain(node: g.Node) -> g.Node:
    return node.op.expand(node) if isinstance(node.op, g.Composite) else node


def _sums(node: g.Node, target: Target | None) -> g.Node | None:
    epilogue = Epilogue(g.constant(1, "float32"), None, target)
    if isinstance(node.op, g.Scaled):
        unit, bias = node.inputs[-2:]
        epilogue = replace(epilogue, unit=unit, bias=bias if g.is_bias(bias) else None)
        node = node.op.inner(node)
    elif not isinstance(node.op, g.Product) and not target:
        return None
    elif node.dtype == "int32":
        return integer_product(node, None)
    return integer_product(node, epilogue) or average(node, epilogue)


def _quantized(node: g.Node, target: Target) -> g.Node:
    if isinstance(node.op, g.Concat):
        parts = [requantized(each, target, may_use_array=False) for each in node.inputs]
        return g.joined(parts, node.op.axis)
    if node.applies("add", "sub"):
        (a, b), sign = node.inputs, 1 if node.applies("add") else -1
        return weighted_sum([(a, 1), (b, sign)], target) or target.quantize(node)
    return _sums(node, target) or target.quantize(_plain(node))
