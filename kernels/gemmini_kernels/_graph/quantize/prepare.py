"""Put a float graph in the form that is quantised. Values change only in their last bits."""

from dataclasses import replace
from math import inf

import numpy as np

from gemmini_compiler._ir import linear
from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.passes.views import behind
from gemmini_kernels._graph.quantize.equalize import has_weights

_MASKED = -1e4
"""A score this low counts as masked out."""


def is_float_product(node: g.Node) -> bool:
    op, operands = node.op, node.inputs[:2]
    if not isinstance(op, g.Product) or (isinstance(op, g.Conv) and not op.slide.is_planar):
        return False
    is_needed = not all(x.is_constant for x in operands) and not all(map(g.int8_origin, operands))
    return "float" in node.dtype and is_needed


def prepare(graph: g.Graph) -> g.Graph:
    return _into_weights(_in_float32(graph).rewrite(_sliced_product))


def _in_float32(graph: g.Graph) -> g.Graph:
    def rule(node: g.Node) -> g.Node | None:
        if not node.inputs or node.is_constant:
            return None
        inputs = tuple(x.astype("float32") if "float" in x.dtype else x for x in node.inputs)
        if isinstance(node.op, g.Cast) and "float" in node.dtype:
            return inputs[0].astype("float32")
        return replace(
            node, inputs=inputs, dtype="float32" if "float" in node.dtype else node.dtype
        )

    wide = graph.rewrite(rule)
    outputs = {name: x.astype(graph.outputs[name].dtype) for name, x in wide.outputs.items()}
    return replace(wide, outputs=outputs)


def _into_weights(graph: g.Graph) -> g.Graph:
    """Fold what scales or shifts each filter's results, such as a batch norm, into the product."""
    shared: set[g.Node] = set()

    def is_by_filter(x: g.Node, product: g.Node, op: g.Product) -> bool:
        size = g.with_rank(x, product.rank).shape[op.filter_axis(product.rank)]
        return x.is_constant and x.count == size

    def rule(node: g.Node) -> g.Node | None:
        if is_float_product(node) and isinstance(node.op, g.Product):
            a, b, bias = node.inputs
            # Any other bias, such as attention's mask, would stretch the result's range.
            plain = replace(node, inputs=(a, b, g.constant(0, "float32")))
            return None if is_by_filter(bias, node, node.op) else plain + bias
        if not isinstance(node.op, g.Apply) or not node.applies("add", "sub", "mul", "div"):
            return None
        swaps = node.applies("add", "mul") and node.inputs[0].is_constant
        x, by = node.inputs[:: -1 if swaps else 1]
        viewed = behind(x, shared) if x.shape == node.shape and by.is_constant else None
        if not (viewed and is_float_product(core := viewed.core) and core.inputs[1].is_constant):
            return None
        assert isinstance(core.op, g.Product)
        if not (row := viewed.operand(by)) or not is_by_filter(row, core, core.op):
            return None
        a, b, bias = core.inputs
        if node.applies("mul", "div"):
            b = g.apply(node.op.name, b, g.along(row, core.op.weights_axis(b.rank), b.rank))
        if g.is_bias(bias) or node.applies("add", "sub"):
            bias = g.apply(node.op.name, bias, row)
        return viewed.around(replace(core, inputs=(a, b, bias)))

    return graph.rewrite(rule, shared)


def _sliced_product(node: g.Node) -> g.Node | None:
    """A slice of a product's columns, such as a fused QKV's queries, as a product of its own."""
    if not isinstance(op := node.op, g.Remap) or op.source[:-1] != op.place[:-1] or not op.place:
        return None
    whole, (terms, start) = node.inputs[0], linear(op.source[-1])
    core = whole.inputs[0] if isinstance(whole.op, g.Reshape) else whole
    is_slice = terms == {op.place[-1]: 1} and whole.shape[:-1] == node.shape[:-1]
    if not (
        is_slice
        and core.op == g.MatMul()
        and has_weights(core)
        and core.shape[-1] == whole.shape[-1]
    ):
        return None
    (a, b, bias), columns = core.inputs, range(start, start + node.shape[-1])
    with g.labelled(core.label):
        bias = (
            g.sliced(bias, {bias.rank - 1: columns}) if bias.shape[-1:] == core.shape[-1:] else bias
        )
        return g.reshaped(g.matmul(a, g.sliced(b, {1: columns}), bias), node.shape)


def _unscaled(x: g.Node, shared: set[g.Node]) -> tuple[g.Node, float]:
    """`x` without a positive factor that it may end in, behind views; and that factor."""
    viewed = behind(x, shared)
    if not viewed or not (core := viewed.core).applies("mul", "div"):
        return x, 1
    number = core.inputs[1].number if core.inputs[0].shape == core.shape else None
    if not number or not 0 < number < inf:
        return x, 1
    return viewed.around(core.inputs[0]), number if core.applies("mul") else 1 / number


def with_attention(graph: g.Graph) -> g.Graph:
    """Join each softmax with the two products around it."""
    shared: set[g.Node] = set()

    def rule(node: g.Node) -> g.Node | None:
        if node.op != g.MatMul() or not is_float_product(node) or g.is_bias(node.inputs[2]):
            return None
        weights, v, _ = node.inputs
        if weights.applies("where") and weights.inputs[1].number == 0 and weights not in shared:
            # Quantised weights are never NaN, which torch's export tests for.
            test, _, inner = weights.inputs
            tested = test.inputs[0] if test.applies("eq") and test.inputs[1].number == 0 else test
            weights = inner if tested is not test and tested.inputs == (inner, inner) else weights
        if weights.op != g.Softmax(weights.rank - 1) or v.is_constant:
            return None
        x, masks, scale = weights.inputs[0], list[g.Node](), 1.0
        while x not in shared and x.op != g.MatMul():
            x, factor = _unscaled(x, shared)
            scale *= factor
            if factor == 1 and not (found := _unmasked(x)):
                return None
            if factor == 1 and found:
                x, masks = found[0], [*masks, found[1] * scale]
        if x in shared or any(each.is_constant for each in x.inputs[:2]) or x.rank != node.rank:
            return None
        (q, first), (k, second) = (_unscaled(each, shared) for each in x.inputs[:2])
        masks = [each for each in (*masks, x.inputs[2] * scale) if each.number != 0]
        mask = sum(masks[1:], masks[0]) if masks else g.constant(0, "float32")
        op = g.Attention(scale * first * second)
        return g.Node(op, (q, k, v, mask), node.shape, node.dtype, x.label)

    return graph.rewrite(rule, shared)


def _unmasked(x: g.Node) -> tuple[g.Node, g.Node] | None:
    """Scores, and what is added to them."""
    if x.applies("where"):
        test, *arms = x.inputs
        for n, (scores, fill) in enumerate((arms, arms[::-1])):
            if scores.shape == x.shape and (fill.number or 0) <= _MASKED:
                return scores, g.where(~test if n else test, 0, g.constant(-np.inf, "float32"))
    if not x.applies("add"):
        return None
    scores, mask = sorted(x.inputs, key=lambda each: (each.is_constant, -each.count))
    return (scores, mask) if scores.shape == x.shape else None


def with_plain_norms(graph: g.Graph) -> g.Graph:
    """Fold the gain and bias of each layernorm into the products that read it."""

    def rule(node: g.Node) -> g.Node | None:
        found = (
            affine_of_norm(node.inputs[0]) if node.op == g.MatMul() and has_weights(node) else None
        )
        if not found:
            return None
        (plain, gain, shift), (_, b, bias) = found, node.inputs
        weights = b * g.along(gain, 0, 2)
        added = g.deferred(b.shape[1:], "float32", lambda: shift.data @ b.data)
        return replace(node, inputs=(plain, weights, added + bias))

    return graph.rewrite(rule)


def affine_of_norm(x: g.Node) -> tuple[g.Node, g.Node, g.Node] | None:
    """If `x` is `norm * gain + bias` along the last axis: the norm, and the two as vectors."""
    rows = []
    for name, neutral in ("add", 0), ("mul", 1):
        row = g.constant(neutral, "float32")
        if x.applies(name):
            x, row = sorted(x.inputs, key=lambda each: each.is_constant)
        if not row.is_constant or row.count != (1, *row.shape)[-1]:
            return None
        rows.append(g.broadcast(g.reshaped(row, [row.count]), x.shape[-1:]))
    is_norm = isinstance(x.op, g.Normalize) and (x.op.axes, x.op.centres) == ((x.rank - 1,), True)
    return (x, rows[1], rows[0]) if is_norm else None
