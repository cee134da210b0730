"""Products, pools and reductions on the host."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod

import gemmini_compiler as gc
from gemmini_compiler._ir import Expr, Reduce, Var, is_float
from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.lower.lazy import Lazy, Read, derive, reused
from gemmini_kernels._graph.lower.views import inside

_MANY_ROWS = 16
_LONG_SUM = 4096
"""A float32 sum of more terms is kept in float64, or its later terms would be lost."""


def _reversed(value: Expr) -> Expr:
    """Reverses the ordering of values, with no overflow."""
    return -value if is_float(value.dtype) else -value - 1


def _sum(term: Expr, axes: Sequence[Var]) -> Expr:
    if term.dtype == "float32" and prod(each.extent for each in axes) > _LONG_SUM:
        return gc.sum(term.astype("float64"), axes).astype("float32")
    return gc.sum(term, axes)


_REDUCTIONS: dict[str, Callable[[Expr, Sequence[Var]], Expr]] = {
    "add": _sum,
    "max": gc.max,
    "min": lambda term, axes: _reversed(gc.max(_reversed(term), axes)),
}


def reduced(node: g.Node, op: g.Reduce, x: Lazy) -> Lazy:
    *others, last = [n for n in x.order if n in op.axes and x.shape[n] > 1] or op.axes
    if others and node.count == 1 and op.name != "add":
        # Several rows at a time keep the host busy.
        rows = replace(node, shape=(*x.shape[:last], 1, *x.shape[last + 1 :]))
        x, op = reduced(rows, g.Reduce(op.name, (last,)), x), g.Reduce(op.name, tuple(others))
    over = {n: gc.reduce_axis(x.shape[n], f"k{n}") for n in x.order if n in op.axes}

    def formula(read: Read, index: g.Index) -> Expr:
        element = x.at(read, [over.get(n, each) for n, each in enumerate(index)])
        return _REDUCTIONS[op.name](element, [*over.values()])

    return derive(node.shape, formula, [x]).keep()


def _taps(slide: g.Slide) -> list[Var]:
    return [gc.reduce_axis(size, f"tap{n}") for n, size in enumerate(slide.size)]


def _pixel(slide: g.Slide, place: g.Index, taps: g.Index) -> list[Expr]:
    """The pixel that a tap reads, which may be outside the image."""
    parts = zip(place, slide.stride, taps, slide.dilation, slide.before, strict=True)
    return [at * stride + tap * dilation - pad for at, stride, tap, dilation, pad in parts]


def pooled(node: g.Node, op: g.Pool, x: Lazy) -> Lazy:
    taps, x = _taps(op.slide), reused(x)
    fill = op.fill if op.name == "add" else g.least_of(x.dtype)

    def formula(read: Read, index: g.Index) -> Expr:
        pixel = _pixel(op.slide, index[2:], taps)
        element = gc.select(inside(pixel, op.slide.image), x.at(read, [*index[:2], *pixel]), fill)
        return _REDUCTIONS[op.name](element, taps)

    return derive(node.shape, formula, [x]).keep()


def multiplied(node: g.Node, op: g.Product, a: Lazy, b: Lazy, bias: Lazy) -> Lazy:
    a, b = reused(a), reused(b)
    k = gc.reduce_axis(b.shape[1 if isinstance(op, g.Conv) else -2])
    taps = _taps(op.slide) if isinstance(op, g.Conv) else []
    if not taps and a.shape[-2] >= _MANY_ROWS and not b.load and b.count > b.shape[-1]:
        # Each factor is then read along its cache lines.
        order = (*range(b.rank - 2), b.rank - 1, b.rank - 2)
        b = Lazy(b.builder, b.shape, b.dtype, value=b.store(order), order=order)

    def term(read: Read, index: g.Index) -> Expr:
        if not isinstance(op, g.Conv):
            *stack, y, x = index
            return a.at(read, [*stack, y, k]) * b.at(read, [*stack, k, x])
        n, f, *place = index
        pixel, first = _pixel(op.slide, place, taps), f // (b.shape[0] // op.groups) * k.extent
        element = a.at(read, [n, first + k, *pixel])
        return gc.select(inside(pixel, op.slide.image), element, op.fill) * b.at(
            read, [f, k, *taps]
        )

    def formula(read: Read, index: g.Index) -> Expr:
        total = Reduce(term(read, index), (k, *taps), "fma" if is_float(a.dtype) else "+")
        return total + bias.at(read, index) if g.is_bias(node.inputs[2]) else total

    result = derive(node.shape, formula, [a, b, bias])
    result.store(macs=g.macs_of(node))
    return result
