"""Lay out a placed graph and lower it to a program's steps.

One walk does both. Each operator asks for its operands in the order that it reads. A host loop
writes that order at no cost, and an array that is already stored in another is transposed.
"""

from collections import defaultdict

from gemmini_compiler._ir import substitute
from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.lower import sums, views
from gemmini_kernels._graph.lower.array import on_array, on_normalizer
from gemmini_kernels._graph.lower.elements import converted, elementwise
from gemmini_kernels._graph.lower.lazy import CHEAP, Builder, Lazy, apply, derive
from gemmini_kernels._graph.lower.quantization import dequantized, quantized
from gemmini_kernels._graph.program import Program, carrier

_COSTLY = "exp", "log", "log1p", "tanh", "erf", "sigmoid", "pow", "sin", "cos"


def lower(graph: g.Graph, program: Program, copies_outputs: bool = False) -> None:
    """With `copies_outputs`, no output shares memory with an input, a constant or another."""
    is_int8 = any(isinstance(x.op, g.OnArray) and "int" in x.dtype for x in graph.nodes)
    builder, shared = Builder(program, is_int8), _shared(graph)
    arrays: dict[g.Node, Lazy] = {}
    users = graph.users()
    for name, node in graph.inputs.items():
        value = program.input(name, node.shape, carrier(node.dtype))
        arrays[node] = Lazy(builder, node.shape, value.dtype, value=value)
    for node in graph.nodes:
        builder.label, builder.weight = node.label, _weight(node)
        if node not in arrays:
            with g.blamed(node.label):
                arrays[node] = _lowered(node, [arrays[x] for x in node.inputs], builder)
        arrays[node].is_shared |= node in shared and arrays[node].cost > CHEAP
        arrays[node].is_spent = isinstance(node.op, g.OnArray) and users[node] == 1
        if node in graph.effects:
            arrays[node].keep()
    taken = {each.memory for each in program.inputs.values()}
    for name, node in graph.outputs.items():
        builder.label, builder.weight = g.Label(name, "Output"), 0
        with g.blamed(node.label):
            g.check_type(node.dtype)
            value = arrays[node].store()
        if copies_outputs and (value.memory.is_constant or value.memory in taken):
            value = derive(node.shape, arrays[node].at, [arrays[node]]).store()
        taken.add(value.memory)
        program.output(name, value.reshape(node.shape))


def _weight(node: g.Node) -> int:
    """A host loop of several nodes is named for the heaviest."""
    if isinstance(node.op, g.Product | g.Pool | g.Reduce | g.Check):
        return 4
    if isinstance(node.op, g.Apply | g.Clip):
        return 2 + node.applies(*_COSTLY)
    return int(isinstance(node.op, g.Elementwise) and not isinstance(node.op, g.Cast))


def _shared(graph: g.Graph) -> set[g.Node]:
    """The nodes that several loops read. Dequantising is quicker than storing its result."""
    readers: dict[g.Node, set[object]] = defaultdict(set)
    for number, root in enumerate(graph.roots):
        readers[root].add(number)
    shared = set()
    for node in reversed(graph.nodes):
        if len(readers[node]) > 1 and not isinstance(node.op, g.Dequantize):
            shared.add(node)
        own: set[object] = {node} if node in shared else readers[node]
        for n, each in enumerate(node.inputs):
            is_in_step = isinstance(node.op, g.Elementwise) and each.shape == node.shape
            readers[each] |= own if is_in_step else {(node, n)}
    return shared


def _lowered(node: g.Node, inputs: list[Lazy], builder: Builder) -> Lazy:
    if isinstance(node.op, g.Broadcast):
        result = views.expanded(inputs[0], node.shape)
        result.load = (lambda: node.data) if node.is_constant else None
        return result
    if node.is_constant:
        return builder.constant(node.shape, node.dtype, lambda: node.data)
    match op := node.op:
        case g.OnArray():
            return on_array(node, op, inputs)
        case g.Normalizer():
            return on_normalizer(node, op, *inputs)
        case g.Quantize():
            return quantized(node, op, *inputs)
        case g.Dequantize():
            return dequantized(node, *inputs)
        case g.Elementwise():
            return elementwise(node, inputs)
        case g.Product() | g.Pool() | g.Reduce():
            result = _summed(node, inputs)
            wraps = result.dtype != node.dtype != "bool"
            return apply(lambda x: converted(x, node.dtype), result) if wraps else result
    return _moved(node, *inputs)


def _summed(node: g.Node, inputs: list[Lazy]) -> Lazy:
    if isinstance(node.op, g.Product):
        return sums.multiplied(node, node.op, *inputs)
    if isinstance(node.op, g.Pool):
        return sums.pooled(node, node.op, *inputs)
    assert isinstance(node.op, g.Reduce)
    return sums.reduced(node, node.op, *inputs)


def _moved(node: g.Node, x: Lazy, *others: Lazy) -> Lazy:
    match node.op:
        case g.Transpose(axes):
            return views.transposed(x, axes)
        case g.Remap(place, source):
            return views.remapped(
                x, node.shape, lambda at: substitute(source, dict(zip(place, at, strict=True)))
            )
        case g.Pad(before, after):
            return views.padded(x, before, after, *others)
        case g.Concat(axis):
            return views.joined([x, *others], axis)
        case g.Gather(axis):
            return views.gathered(x, others[0], axis, _may_be_negative(node.inputs[1]))
    assert isinstance(node.op, g.Reshape), node.op
    return views.reshaped(x, node.shape)


def _may_be_negative(x: g.Node) -> bool:
    x = x.inputs[0] if isinstance(x.op, g.Cast) and x.inputs[0].dtype == "uint8" else x
    is_masked = x.applies("bit_and") and (x.inputs[1].number or 0) > 0
    return not (is_masked or x.dtype.startswith("u") or (x.is_constant and x.data.min() >= 0))
