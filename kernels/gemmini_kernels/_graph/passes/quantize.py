"""Approximate a float model's products in the array's type.

For int8, weights get a symmetric scale for each filter. Any other tensor gets one scale.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.passes.calibrate import Channels, Histogram, Sample, observe
from gemmini_kernels._graph.passes.equalize import by_channel, channel_axis, equalize, has_weights
from gemmini_kernels._graph.passes.views import behind, is_view
from gemmini_sim import GemminiError

_UNCALIBRATED_STEP = 2.0**-20
"""So small that no clip falls within the range, as after calibration."""
_MOST_OFFSET = 1 << 28
_FINEST = 2.0**-12


@dataclass(frozen=True)
class Approximation:
    exact: g.Graph
    graph: g.Graph
    twins: dict[g.Node, g.Node]
    """For each rounded result in `graph`, the node of `exact` that it stands for."""


def float_products(graph: g.Graph) -> list[g.Node]:
    """Those that the array could run if their operands were of its type."""
    return [node for node in graph.nodes if _is_float_product(node)]


def _is_float_product(node: g.Node) -> bool:
    op, operands = node.op, node.inputs[:2]
    if not isinstance(op, g.Product) or (isinstance(op, g.Conv) and not op.slide.is_planar):
        return False
    is_needed = not all(x.is_constant for x in operands) and not all(map(g.int8_origin, operands))
    return "float" in node.dtype and is_needed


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
        if _is_float_product(node) and isinstance(node.op, g.Product):
            a, b, bias = node.inputs
            # Any other bias, such as attention's mask, would stretch the result's range.
            plain = replace(node, inputs=(a, b, g.constant(0, "float32")))
            return None if is_by_filter(bias, node, node.op) else plain + bias
        if not isinstance(node.op, g.Apply) or not node.applies("add", "sub", "mul", "div"):
            return None
        swaps = node.applies("add", "mul") and node.inputs[0].is_constant
        x, by = node.inputs[:: -1 if swaps else 1]
        viewed = behind(x, shared) if x.shape == node.shape and by.is_constant else None
        if not (viewed and _is_float_product(core := viewed.core) and core.inputs[1].is_constant):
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


def _keeps_values(node: g.Node) -> bool:
    is_max = isinstance(node.op, g.Pool) and node.op.name == "max"
    return is_view(node) or is_max or (isinstance(node.op, g.Pad) and node.inputs[1].number == 0)


def _source(x: g.Node) -> g.Node:
    """The node that computes the values which `x` moves or selects."""
    while _keeps_values(x):
        x = x.inputs[0]
    return x


def _rounded_results(graph: g.Graph, keeps_sums: bool) -> dict[g.Node, g.Label]:
    """The results that the accelerator's stores round: of products and of their sums, by layer."""
    users: dict[g.Node, list[g.Node | None]] = defaultdict(list)
    for root in graph.roots:
        users[root].append(None)
    feeding: set[g.Node] = set()
    for node in reversed(graph.nodes):
        for each in node.inputs:
            users[each].append(node)
        if node in feeding or _is_float_product(node):
            feeding.update(node.inputs)
    found: dict[g.Node, g.Label] = {}
    for node in graph.nodes:
        terms = node.inputs if node.applies("add", "sub") else ()
        is_sum = terms and all(x.shape == node.shape and _source(x) in found for x in terms)
        if (is_sum or _is_float_product(node)) and (node in feeding or not keeps_sums):
            last = step = node
            while len(users[step]) == 1 and (user := users[step][0]):
                if not (is_view(user) or isinstance(user.op, g.Clip)):
                    break
                last, step = last if is_view(user) else user, user
            found[last] = node.label
    return found


def _approximated(
    graph: g.Graph,
    results: dict[g.Node, g.Label],
    rounded: Callable[[g.Node, g.Node], g.Node],
    product: Callable[[g.Node, g.Node], g.Node],
) -> Approximation:
    """`rounded` and `product` take a new node, and the old one that it comes from."""
    twins: dict[g.Node, g.Node] = {}
    operands: dict[g.Node, g.Node] = {}
    olds = iter(graph.nodes)

    def operand(new: g.Node, old: g.Node) -> g.Node:
        if old.is_constant or old in results or g.int8_origin(old):
            return new
        if old not in operands and _keeps_values(old):
            inputs = operand(new.inputs[0], old.inputs[0]), *new.inputs[1:]
            operands[old] = replace(new, inputs=inputs)
        elif old not in operands:
            is_input = isinstance(old.op, g.Input)
            with g.labelled(g.Label(old.label.name, "Quantize", 0) if is_input else old.label):
                operands[old] = rounded(new, old)
            twins[operands[old]] = old
        return operands[old]

    def rule(node: g.Node) -> g.Node:
        old = next(olds)
        if _is_float_product(old):
            a, b = map(operand, node.inputs[:2], old.inputs)
            node = product(replace(node, inputs=(a, b, node.inputs[2])), old)
        if old in results:
            with g.labelled(results[old]):
                node = rounded(node, old)
        if old in results or _is_float_product(old):
            twins[node] = old
        return node

    return Approximation(graph, graph.rewrite(rule), twins)


def narrow(graph: g.Graph, element: str, keeps_sums: bool) -> Approximation:
    """For an array of 16-bit floats. `keeps_sums` says whether a store can give float32."""

    def narrowed(x: g.Node) -> g.Node:
        return x.astype(element).astype("float32")

    def product(node: g.Node, _: g.Node) -> g.Node:
        a, b, bias = node.inputs
        return replace(node, inputs=(narrowed(a), narrowed(b), bias))

    graph = _into_weights(_in_float32(graph))
    results = {} if keeps_sums else _rounded_results(graph, keeps_sums=False)
    return _approximated(
        graph, results, lambda x, old: narrowed(x) if old in results else x, product
    )


def quantize(graph: g.Graph, samples: Sequence[Sample] | None, keeps_sums: bool) -> Approximation:
    """With no samples the values are made up, and no weight is read.

    With `keeps_sums`, a result that no product needs is scaled from int32, and never rounded.
    """
    graph = _into_weights(_in_float32(graph))
    graph = equalize(graph, samples) if samples else graph
    results = _rounded_results(graph, keeps_sums and samples is not None)
    products = float_products(graph)
    tensors = results.keys() | {_source(x) for node in products for x in node.inputs[:2]}
    # A zero point would need sums of the other operand, which only a constant gives for free.
    pairs = (node.inputs[:2] for node in products if not node.inputs[1].is_constant)
    symmetric = {_source(x) for pair in pairs for x in pair}
    channels = {x: Channels(channel_axis(x.op)) for x in products if has_weights(x)}
    if samples is None:
        chosen = dict.fromkeys(tensors, g.Quantization.of(_UNCALIBRATED_STEP))
    else:
        seen = {x: Histogram() for x in tensors if not x.is_constant}
        observe(graph, [*seen.items(), *((x.inputs[0], c) for x, c in channels.items())], samples)
        chosen = {
            x: each.quantization(x in symmetric, x.op if isinstance(x.op, g.Clip) else g.Clip())
            for x, each in seen.items()
        }

    def rounded(x: g.Node, old: g.Node) -> g.Node:
        return chosen[old].dequantize(chosen[old].quantize(x))

    def product(node: g.Node, old: g.Node) -> g.Node:
        return _made_up(node) if samples is None else _with_constants(node, channels.get(old))

    return _approximated(graph, results, rounded, product)


def _made_up(node: g.Node) -> g.Node:
    zero, unit, bias = g.constant(0, "int8"), g.Quantization.of(), node.inputs[2]
    a, b = (
        unit.dequantize(g.broadcast(zero, x.shape)) if x.is_constant else x for x in node.inputs[:2]
    )
    return replace(node, inputs=(a, b, g.constant([0], "float32") if g.is_bias(bias) else bias))


def _with_constants(node: g.Node, channels: Channels | None) -> g.Node:
    """The product, with its constant operands quantised."""
    (a, b, bias), op = node.inputs, node.op
    assert isinstance(op, g.Product)
    if not all(np.isfinite(x.data).all() for x in node.inputs if x.is_constant):
        raise GemminiError("its weights hold infinity or NaN")
    found = g.origin(_source(a))
    if not (channels and found and (step := found[1].scale.number)):
        a, b = (_symmetric(x, np.abs(x.data).max() / 127) if x.is_constant else x for x in (a, b))
        return replace(node, inputs=(a, b, bias))
    exact, added = by_channel(op, b.data), bias.data.ravel()
    scales = np.abs(exact).max((2, 3)).ravel() / 127
    # A filter that is nearly zero needs no fine scale, and its offset would not fit an int32.
    scales = np.maximum(scales, (scales.max() or 1) * _FINEST)
    scales = np.maximum(scales, np.abs(added) / step / _MOST_OFFSET).astype(np.float32)
    b = _symmetric(b, scales.reshape(-1, *[1] * (b.rank - 1 - op.weights_axis(b.rank))))
    # The bias takes back the mean error that rounding the weights makes.
    errors = (by_channel(op, b.data) - exact).sum(3)
    added = added - (errors @ channels.means.reshape(len(errors), -1, 1)).ravel()
    units = scales * np.float32(step)
    bias = g.Quantization.of(units).dequantize(g.constant(np.rint(added / units), "int32"))
    return replace(node, inputs=(a, b, g.along(bias, op.filter_axis(node.rank), node.rank)))


def _symmetric(x: g.Node, scales: g.Array) -> g.Node:
    q = g.Quantization.of(np.where(scales > 0, scales, 1))
    return q.dequantize(g.constant(q.quantize(x).data))
