"""Quantising and dequantising on the host, to the bit."""

from functools import partial
from math import inf

import numpy as np

import gemmini_compiler as gc
from gemmini_compiler._ir import Expr, MultiplyAdd, Nearest
from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.lower.elements import clipped, converted, divided
from gemmini_kernels._graph.lower.lazy import Lazy, apply
from gemmini_kernels._graph.program import carrier

_NEIGHBOURS = np.arange(-8, 9, dtype=np.int32)


def dequantized(node: g.Node, integers: Lazy, scale: Lazy, zero: Lazy) -> Lazy:
    has_scale, has_zero = node.inputs[1].number != 1, node.inputs[2].number != 0

    def element(x: Expr, by: Expr, less: Expr) -> Expr:
        x = x.astype("int32") - less if has_zero else x.astype("int32")
        return converted(x.astype("float32") * by if has_scale else x, node.dtype)

    return apply(element, integers, scale, zero, dtype=carrier(node.dtype))


def quantized(node: g.Node, op: g.Quantize, x: Lazy, scale: Lazy, zero: Lazy) -> Lazy:
    limits, numbers = np.iinfo(node.dtype), g.Quantization(*node.inputs[1:]).numbers
    if not numbers or limits.bits > 16:

        def element(real: Expr, offset: Expr) -> Expr:
            if limits.bits > 16:
                steps = gc.round(real).astype("float64") + offset.astype("float64")
                return gc.select(real <= real, steps, -inf).astype(node.dtype)
            whole = Nearest(real, -(1 << 20), 1 << 20) + offset
            return converted(gc.minimum(gc.maximum(whole, limits.min), limits.max), node.dtype)

        return apply(element, divided(clipped(op.clip, x), scale), zero, dtype=carrier(node.dtype))
    step, offset = numbers
    if op.is_quick:
        inverse, zero_point = (gc.cast(n, "float32") for n in (float(1 / np.float32(step)), offset))
        steps = apply(lambda value: MultiplyAdd(value, inverse, zero_point), x)
        return apply(lambda value: Nearest(value, -128, 127).astype("int8"), steps, dtype="int8")
    with np.errstate(over="ignore"):
        ends = np.rint(np.array([op.clip.low, op.clip.high], np.float32) / np.float32(step))
    low, high = map(int, np.clip(ends, limits.min - offset, limits.max - offset))
    steps = x if step == 1 else _divided(x, step, low, high)
    whole = apply(lambda value: Nearest(value, low, high), steps, dtype="int32")
    held = carrier(node.dtype)
    return apply(lambda n: (n + offset if offset else n).astype(held), whole, dtype=held)


def _divided(x: Lazy, scale: float, low: int, high: int) -> Lazy:
    """What rounds as `x / scale` does, from `low` to `high`. Dividing is seven times slower."""
    with np.errstate(all="ignore"):
        inverse = np.float32(1 / scale)
        # Rounded down, the remainder has the same sign, and an infinity stays one.
        first = inverse if float(inverse) <= 1 / scale else np.nextafter(inverse, np.float32(0))
        rest = np.float32(1 / scale - float(first))
        ties = ((np.arange(low, high) + 0.5) * scale).astype(np.float32)
        near = (ties.view(np.int32)[:, None] + _NEIGHBOURS).view(np.float32)
        found = (near.astype(np.float64) * float(first) + near * rest).astype(np.float32)
        is_exact = np.array_equal(np.rint(found), np.rint(near / np.float32(scale)))
    if not (is_exact and 1e-20 < scale < 1e20):
        return divided(x, x.builder.constant((), "float32", lambda: np.array(scale, np.float32)))
    if not rest:
        return apply(lambda v: v * first, x)
    return apply(partial(_in_two_parts, float(first), float(rest)), x, uses=2)


def _in_two_parts(first: float, rest: float, x: Expr) -> Expr:
    return MultiplyAdd(x, gc.cast(first, "float32"), x * rest)
