"""Find the clips, quantisations and normalisations that a file spells out in arithmetic."""

from dataclasses import replace
from math import inf, isfinite

import numpy as np

from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.passes.normalizations import normalization

_DEEPEST = 16


def recognize(graph: g.Graph) -> g.Graph:
    return graph.rewrite(_rule)


def _rule(node: g.Node) -> g.Node | None:
    if node.is_constant:
        return None
    if isinstance(node.op, g.Product):
        a, b, bias = node.inputs
        return replace(node, inputs=(_centred(a) or a, _centred(b) or b, bias))
    if isinstance(node.op, g.Pool) and node.op.name == "add":
        return replace(node, inputs=(_centred(node.inputs[0]) or node.inputs[0],))
    if isinstance(node.op, g.Cast) and node.dtype in ("int8", "uint8"):
        return _quantization(node)
    if node.applies("max", "min") and (pair := _with_number(node)):
        return g.clip(pair[0], *((pair[1], inf) if node.applies("max") else (-inf, pair[1])))
    if node.applies("where"):
        return _choice(node.shape, *node.inputs)
    if node.applies("mul", "div") and "float" in node.dtype and (found := normalization(node)):
        return found
    if node.applies("mul") and node.dtype == "float32":
        return _dequantization(*node.inputs) or _dequantization(*node.inputs[::-1])
    return None


def _with_number(node: g.Node) -> tuple[g.Node, float] | None:
    """The operands of a commutative operation, if one is a number."""
    for x, other in node.inputs, node.inputs[::-1]:
        number = other.number if other.count == 1 and x.shape == node.shape else None
        if number is not None and number == number and x.dtype != "bool":
            return x, number
    return None


def _has_no_nan(x: g.Node) -> bool:
    for _ in range(_DEEPEST):
        if "float" not in x.dtype:
            return True
        if x.applies("add", "mul") and (pair := _with_number(x)) and 0 < abs(pair[1]) < inf:
            x = pair[0]
        elif isinstance(x.op, g.Dequantize):
            return x.inputs[1].is_constant and bool(np.isfinite(x.inputs[1].data).all())
        elif x.applies("round") or isinstance(x.op, g.Cast | g.Clip):
            x = x.inputs[0]
    return False


def _choice(shape: g.Shape, test: g.Node, a: g.Node, b: g.Node) -> g.Node | None:
    """A choice that is always the same, or is a maximum or minimum with a number."""
    if test.applies("eq") and test.inputs[0].dtype == "bool" and test.inputs[1].number == 0:
        test, a, b = test.inputs[0], b, a
    is_true = test.applies("eq") and len(set(test.inputs)) == 1 and _has_no_nan(test.inputs[0])
    if is_true or test.number is not None:
        return g.broadcast(a if is_true or test.number else b, shape)
    x, bound = (b, a) if a.is_constant else (a, b)
    number = bound.number if bound.count == 1 else None
    if not test.applies("lt", "le") or x not in test.inputs or x.shape != shape or number is None:
        return None
    is_left = test.inputs[0] is x
    if test.inputs[is_left].number != number or (x is a and not _has_no_nan(x)):
        return None
    return g.clip(x, number, inf) if is_left == (x is b) else g.clip(x, -inf, number)


def _is_whole(x: g.Node) -> bool:
    if "int" in x.dtype:
        return x.dtype == "int32" or (x.number is not None and abs(x.number) < 2**31)
    return x.is_constant and bool((np.abs(x.data) <= 256).all() and (x.data % 1 == 0).all())


def _centred(x: g.Node) -> g.Node | None:
    """`x` as a dequantisation with a scale of 1, if it is 8-bit integers less a zero point."""
    x, shape, dtype, zero = g.unbroadcast(x), x.shape, x.dtype, g.constant(0, "int32")
    if dtype not in ("int32", "float32"):
        return None
    x = x.inputs[0] if isinstance(x.op, g.Cast) and x.inputs[0].dtype == "int32" else x
    if x.applies("sub") and x.inputs[1].count < max(x.count, 2) and x.shape == x.inputs[0].shape:
        if not _is_whole(x.inputs[1]):
            return None
        x, zero = x.inputs[0], _narrowest(x.inputs[1]).astype("int32")
    while isinstance(x.op, g.Cast) and x.dtype in ("int16", "int32", "float32"):
        x = x.inputs[0]
    if x.dtype not in ("int8", "uint8"):
        return None
    return g.Quantization(g.constant(1, "float32"), zero).dequantize(g.broadcast(x, shape), dtype)


def _narrowest(x: g.Node) -> g.Node:
    if x.count > 1 and x.number is not None:
        return g.constant(x.number, x.dtype)
    return g.reshaped(x, ()) if x.count == 1 else x


def _dequantization(x: g.Node, scale: g.Node) -> g.Node | None:
    is_smaller = scale.count < x.count or (
        (scale.count == 1 or scale.is_constant) and not x.is_constant
    )
    if not is_smaller or g.common_shape(x.shape, scale.shape) != x.shape:
        return None
    if found := g.origin(_centred(x) or x):
        integers, q = found
        is_plain = q.scale.number == 1
        return replace(q, scale=_narrowest(scale)).dequantize(integers) if is_plain else None
    if isinstance(x.op, g.Cast) and x.inputs[0].dtype == "int32":
        return replace(g.Quantization.of(), scale=_narrowest(scale)).dequantize(x.inputs[0])
    return None


def _quantization(cast: g.Node) -> g.Node | None:
    """Rounding, then whole offsets and clips in any order, and a conversion that cannot wrap."""
    x, zero, ends, limits = cast.inputs[0], 0, g.Clip(), np.iinfo(cast.dtype)
    wraps = "int" in x.dtype
    while not x.applies("round"):
        if isinstance(x.op, g.Clip):
            ends, x = g.Clip(x.op.low + zero, x.op.high + zero).then(ends), x.inputs[0]
        elif x.applies("add") and (pair := _with_number(x)) and pair[1] in range(-256, 257):
            x, zero = pair[0], zero + int(pair[1])
        elif isinstance(x.op, g.Cast) and (x.inputs[0].dtype, x.dtype) == ("float32", "int32"):
            x = x.inputs[0]
        else:
            return None
    fits = limits.min <= ends.low <= ends.high <= limits.max
    is_whole = all(end % 1 == 0 for end in (ends.low, ends.high) if isfinite(end))
    if x.dtype != "float32" or (wraps and not fits) or not is_whole:
        return None
    x, scale = x.inputs[0], 1.0
    if x.applies("div") and x.inputs[0].shape == x.shape and 0 < (x.inputs[1].number or 0) < inf:
        x, scale = x.inputs[0], x.inputs[1].number or 1
    low = (ends.low - zero) * scale if ends.low > limits.min else -inf
    high = (ends.high - zero) * scale if ends.high < limits.max else inf
    return g.Quantization.of(scale, zero).quantize(x, cast.dtype, g.Quantize(g.Clip(low, high)))
