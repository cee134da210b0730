"""Convolutions and matrix products on the array, with their zero points and scales."""

from dataclasses import replace

import numpy as np

from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.place.store import SLACK, Epilogue, Sums

_MOST_OFFSET = 1 << 29
_LARGEST_TERM = 128 * 128


def float_product(node: g.Node, element: str) -> g.Node | None:
    """A product of floats whose operands are of the array's own type."""
    op = node.op
    if not isinstance(op, g.Product) or node.dtype != "float32" or not _is_planar(op):
        return None
    a, b = (
        x.inputs[0] if isinstance(x.op, g.Cast) and element != x.dtype else x
        for x in node.inputs[:2]
    )
    if not a.dtype == b.dtype == element != "int8":
        return None
    return Sums(op, (a, b), node.shape, op.filter_axis(node.rank), 0).plus(node.inputs[2])


def _is_planar(op: g.Product) -> bool:
    return not isinstance(op, g.Conv) or op.slide.is_planar


def integer_product(node: g.Node, epilogue: Epilogue | None) -> g.Node | None:
    """A product of 8-bit operands, whose scales and zero points do not vary within a sum."""
    op = node.op
    if not (isinstance(op, g.Product) and _is_planar(op)):
        return None
    left, right = map(g.int8_origin, node.inputs[:2])
    if not (left and right and left[1].is_per_tensor):
        return None
    (a, qa), (b, qb), bias = left, right, node.inputs[2]
    axis, own = op.filter_axis(node.rank), op.weights_axis(b.rank)
    if any(x.count != g.with_rank(x, b.rank).shape[own] for x in (qb.scale, qb.zero)):
        return None
    b, zero = _centred(b, qb.zero)
    scale, zb = (g.along(x, axis, node.rank) if x.rank else x for x in (qb.scale, zero))
    op, a = _with_padding(op, a, qa.zero)
    by_channel = b.is_constant and (isinstance(op, g.Conv) or b.rank == 2)
    sums = Sums(op, (a, b), node.shape, axis, _LARGEST_TERM * op.depth(b), by_channel)
    offset = bias if node.dtype == "int32" else g.constant(0, "int32")
    if epilogue:
        if node.dtype != "int32" and g.is_bias(bias):
            bias = bias if epilogue.unit.number == 1 else bias * epilogue.unit
            epilogue = replace(epilogue, bias=bias + epilogue.bias if epilogue.bias else bias)
        epilogue = replace(epilogue, unit=qa.scale * scale * epilogue.unit)
        if by_channel and zb.number == 0:
            sums, epilogue, offset = _coarsened(sums, op, epilogue, offset)
    # sum((a - za)(b - zb)) = sum(ab) - za sum(b) - zb sum(a) + za zb depth
    correction = _sums_of_a(sums, op) * zb if zb.number != 0 else None
    if qa.zero.number != 0:
        totals = _sums_of_b(sums, op)
        offset -= qa.zero * (totals - zb * op.depth(b) if correction else totals)
    if epilogue:
        return sums.scaled(epilogue, offset, correction)
    return sums.plus(offset) - correction if correction else sums.plus(offset)


def _centred(weights: g.Node, zero: g.Node) -> tuple[g.Node, g.Node]:
    """Weights less their zero points, if the result fits int8, and the zero points that remain."""
    if zero.number == 0 or not (weights.is_constant and zero.is_constant):
        return weights, zero
    data = weights.data - zero.data.clip(-256, 256).astype(np.int16)
    fits = -128 <= data.min() <= data.max() < 128
    return (g.constant(data, "int8"), g.constant(0, "int32")) if fits else (weights, zero)


def _with_padding(op: g.Product, image: g.Node, zero: g.Node) -> tuple[g.Product, g.Node]:
    """The padding is the zero point. The host adds it, if that is not a constant."""
    if not (isinstance(op, g.Conv) and op.slide.is_padded):
        return op, image
    if zero.number is not None and -128 <= zero.number + op.fill < 128:
        return replace(op, fill=int(zero.number) + op.fill), image
    slide, fill = op.slide, (zero + op.fill).astype("int8")
    padded = g.padded(image, (0, 0, *slide.before), (0, 0, *slide.after), fill)
    return replace(op, slide=slide.unpadded(), fill=0), padded


def _ones(*shape: int) -> g.Node:
    return g.broadcast(g.constant(1, "int8"), shape)


def _sums_of_a(sums: Sums, op: g.Product) -> g.Node:
    """For each of the result's sums, the total of the values of the left operand in it."""
    (a, b), uncounted = sums.operands, replace(sums, op=replace(op, counted=False))
    if not isinstance(op, g.Conv):
        operands = a, _ones(op.depth(b), 1)
        return replace(uncounted, operands=operands, shape=(*a.shape[:-1], 1)).stored(None)
    batch, filters, *places = sums.shape
    operands, shape = (a, _ones(op.groups, *b.shape[1:])), (batch, op.groups, *places)
    totals = replace(uncounted, operands=operands, shape=shape).stored(None)
    each = filters // op.groups
    return g.remapped(totals, sums.shape, lambda at: [at[0], at[1] // each, *at[2:]])


def _sums_of_b(sums: Sums, op: g.Product) -> g.Node:
    b = sums.operands[1]
    if isinstance(op, g.Conv):
        return sums.row(g.reduce("add", b.astype("int32"), range(1, b.rank)))
    if b.is_constant:
        return g.reduce("add", b.astype("int32"), [b.rank - 2])
    operands, shape = (_ones(1, op.depth(b)), b), (*b.shape[:-2], 1, b.shape[-1])
    return replace(sums, op=replace(op, counted=False), operands=operands, shape=shape).stored(None)


def _coarsened(
    sums: Sums, op: g.Product, epilogue: Epilogue, whole: g.Node
) -> tuple[Sums, Epilogue, g.Node]:
    """Divide the weights of each filter whose offset would not fit an int32.

    A filter that training left nearly zero has so fine a scale that its bias and the zero point are
    billions of units. Its weights then hardly count, and rounding them moves no result by `SLACK`.
    An int32 bias that may wrap is left to.
    """
    (a, b), parts = sums.operands, (epilogue.unit, whole, epilogue.bias or whole)
    numbers = epilogue.target and epilogue.target.numbers
    if not numbers or not all(map(sums.is_row, parts)) or epilogue.unit.number is not None:
        return sums, epilogue, whole
    unit, added, real = (each.data.astype(np.float64).ravel() for each in parts)
    bias, (step, zero) = np.abs(added * unit + real * bool(epilogue.bias)), numbers
    with np.errstate(all="ignore"):
        needed = np.ceil((bias + abs(zero) * step) / np.abs(unit) / _MOST_OFFSET).clip(1)
    if (needed == 1).all():
        return sums, epilogue, whole
    axis = op.weights_axis(b.rank)
    sizes = np.abs(np.moveaxis(b.data, axis, -1), dtype=np.float32).reshape(-1, len(unit))
    lost = 255 * np.minimum(sizes, needed / 2).sum(0) * np.abs(unit)
    cannot_wrap = np.abs(added) + 255 * sizes.sum(0, np.float64) < 2**31
    divisors = np.where((lost <= SLACK * step) & cannot_wrap, needed, 1)
    coarse = np.rint(b.data / divisors.reshape(-1, *[1] * (b.rank - 1 - axis)))
    return (
        replace(sums, operands=(a, g.constant(coarse, "int8"))),
        replace(epilogue, unit=sums.row(g.constant(unit * divisors, "float32"))),
        sums.row(g.constant(np.rint(added / divisors), "int32")),
    )
