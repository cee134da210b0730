"""Pools of int8 values on the accelerator."""

from dataclasses import replace
from math import prod

from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.place.store import Epilogue, Sums


def max_pool(node: g.Node) -> g.Node | None:
    op = node.op
    if isinstance(op, g.Pool) and (op.name, node.dtype) == ("max", "int8") and op.slide.is_planar:
        return replace(node, op=g.OnArray(op), inputs=(*node.inputs, g.constant(0, "int32")))
    return None


def average(node: g.Node, epilogue: Epilogue) -> g.Node | None:
    """Scaled sums of windows, or of all that is not the first axis or one other."""
    op, found = node.op, g.int8_origin(node.inputs[0])
    if not (found and found[1].is_per_tensor and found[1].numbers):
        return None
    x, zero = found[0], found[1].numbers[1]
    if isinstance(op, g.Pool) and op.slide.is_planar and -128 <= zero + op.fill < 128:
        axis, area = 1, prod(op.slide.size)
        op = replace(op, fill=zero + op.fill if op.slide.is_padded else 0)
    elif isinstance(op, g.Reduce) and len(op.axes) == x.rank - 2 and 0 not in op.axes:
        (axis,), area = set(range(1, x.rank)) - set(op.axes), x.count // node.count
    else:
        return None
    sums = Sums(op, (x,), node.shape, axis - x.rank, 128 * area)
    epilogue = replace(epilogue, unit=found[1].scale * epilogue.unit)
    return sums.scaled(epilogue, g.constant(-zero * area, "int32"))
