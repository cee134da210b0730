"""Which tensors of a float graph are rounded for the array."""

from collections import defaultdict

import numpy as np

from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.passes.views import is_view
from gemmini_kernels._graph.quantize.prepare import is_float_product

_LARGEST_FUNCTION = 32


def factors_of(node: g.Node) -> tuple[g.Node, ...]:
    """The operands that the array would multiply, if they were of its type."""
    if isinstance(node.op, g.Attention):
        return node.inputs[:3]
    return node.inputs[:2] if is_float_product(node) else ()


def keeps_values(node: g.Node) -> bool:
    is_max = isinstance(node.op, g.Pool) and node.op.name == "max"
    return is_view(node) or is_max or (isinstance(node.op, g.Pad) and node.inputs[1].number == 0)


def source_of(x: g.Node) -> g.Node:
    """The node that computes the values which `x` moves or selects."""
    while keeps_values(x):
        x = x.inputs[0]
    return x


def rounded_results(graph: g.Graph, keeps_sums: bool) -> dict[g.Node, g.Label]:
    """The results that stores round, of products and of their sums, each with its layer.

    With `keeps_sums`, one stays exact if a norm reads it, or if no product does.
    """
    users: dict[g.Node, list[g.Node | None]] = defaultdict(list)
    for root in graph.roots:
        users[root].append(None)
    multiplied, normalized = set[g.Node](), set[g.Node]()
    for node in reversed(graph.nodes):
        for each in node.inputs:
            users[each].append(node)
        if node in multiplied or factors_of(node):
            multiplied.update(node.inputs)
        if isinstance(node.op, g.Normalize) or (node in normalized and not factors_of(node)):
            normalized.update(node.inputs)
    found: dict[g.Node, g.Label] = {}
    for node in graph.nodes:
        terms = node.inputs if node.applies("add", "sub") else ()
        is_sum = terms and all(x.shape == node.shape and source_of(x) in found for x in terms)
        is_exact = keeps_sums and (node in normalized or node not in multiplied)
        if (is_sum or factors_of(node)) and not is_exact:
            last = step = node
            while len(users[step]) == 1 and (user := users[step][0]):
                if not (is_view(user) or isinstance(user.op, g.Clip)):
                    break
                last, step = last if is_view(user) else user, user
            found[last] = node.label
    return found


def activations(
    graph: g.Graph, tensors: set[g.Node], results: dict[g.Node, g.Label]
) -> dict[g.Node, g.Node]:
    """Each of `tensors` that is a function of one rounded result's elements, and its only reader.

    That finds GELU, SiLU and their kin, however they are spelled.
    """
    users, found = graph.users(), {}
    for last in tensors - results.keys():
        region, leaves, waiting = set[g.Node](), set[g.Node](), [last]
        while waiting and len(region) < _LARGEST_FUNCTION:
            node = waiting.pop()
            if (
                node in results
                or not isinstance(node.op, g.Apply | g.Clip)
                or node.shape != last.shape
            ):
                leaves.add(node)
            elif node not in region:
                region.add(node)
                waiting += (x for x in node.inputs if x.count > 1 or not x.is_constant)
        inside = [each for node in region for each in node.inputs]
        is_closed = all(users[x] == inside.count(x) for x in (region | leaves) - {last})
        if region and not waiting and len(leaves) == 1 and leaves <= results.keys() and is_closed:
            found[last] = leaves.pop()
    return found


def tabulated(function: g.Node, argument: g.Node, values: g.Array) -> g.Array:
    return g.evaluate([function], {argument: values.astype(np.float32)})[0].ravel()


def steep_part(function: g.Node, argument: g.Node, low: float, high: float) -> g.Clip:
    """The part of a range outside which a function changes by much less than a step."""
    places = np.linspace(low, high, 1024)
    values = tabulated(function, argument, places)
    least = np.ptp(values) / 2048
    first, last = (int((np.abs(x - x[0]) > least).argmax()) for x in (values, values[::-1]))
    return g.Clip(
        places[first - 1] if first > 1 else -np.inf, places[-last] if last > 1 else np.inf
    )
