"""Rewrites that keep every value.

Afterwards, quantised values are signed, and are moved as integers. A uint8 `x` that is still needed
is a dequantisation of the int8 `x - 128`.
"""

from dataclasses import replace
from math import inf

import numpy as np

from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.passes.views import behind

_MOVES = g.Transpose, g.Reshape, g.Remap, g.Gather, g.Broadcast


def fold(graph: g.Graph) -> g.Graph:
    shared: set[g.Node] = set()
    graph = graph.rewrite(lambda node: _signed(node) or _on_integers(node) or _merged(node))
    return graph.rewrite(lambda node: _with_bias(node, shared) or _with_padding(node), shared)


def _signed(node: g.Node) -> g.Node | None:
    if not isinstance(node.op, g.Quantize | g.Dequantize):
        return None
    x, scale, zero = node.inputs
    if isinstance(node.op, g.Quantize) and node.dtype == "uint8":
        signed = replace(node, inputs=(x, scale, zero - 128), dtype="int8")
        return g.Quantization.of(1, -128).dequantize(_merged(signed) or signed, "uint8")
    if x.dtype != "uint8":
        return None
    found = g.origin(x)
    shifted = found[0] if found else g.apply("bit_xor", x, 128).astype("int8")
    return replace(node, inputs=(shifted, scale, zero - 128))


def _on_integers(node: g.Node) -> g.Node | None:
    """Move or select the integers, and dequantise afterwards."""
    op = node.op
    if not node.inputs or not (found := g.origin(node.inputs[0])):
        return None
    (integers, q), others = found, node.inputs[1:]
    if isinstance(op, g.Transpose):
        parts = (q.scale, q.zero)
        q = g.Quantization(*(_transposed(x, op.axes) if x.rank else x for x in parts))
    elif isinstance(op, g.Reshape) and (kept := _reshaped(q, integers.shape, node.shape)):
        q = kept
    elif not q.is_per_tensor:
        return None
    elif isinstance(op, g.Pool | g.Reduce):
        if op.name == "add" or (q.scale.number or 0) < 0 or integers.dtype == "int32":
            return None
    elif isinstance(op, g.Pad) and others[0].number == 0 and _fits(q.zero, integers.dtype):
        others = (q.zero.astype(integers.dtype),)
    elif isinstance(op, g.Concat) and all(_is_alike(each, found) for each in others):
        others = tuple(each.inputs[0] for each in others)
    elif not isinstance(op, _MOVES):
        return None
    moved = replace(node, inputs=(integers, *others), dtype=integers.dtype)
    return q.dequantize(_merged(moved) or moved, node.dtype)


def _transposed(part: g.Node, axes: g.Shape) -> g.Node:
    return g.transposed(g.with_rank(part, len(axes)), axes)


def _reshaped(q: g.Quantization, old: g.Shape, new: g.Shape) -> g.Quantization | None:
    """Scales along the first axis or the last, if the reshape keeps that axis."""
    parts = []
    for part in q.scale, q.zero:
        shape = g.with_rank(part, len(old)).shape
        ends = [n for n in (0, -1) if part.rank and new and part.count == shape[n] == new[n]]
        if part.rank and not ends:
            return None
        parts.append(g.along(part, ends[0], len(new)) if ends else part)
    return g.Quantization(*parts)


def _fits(zero: g.Node, dtype: str) -> bool:
    return zero.number is not None and np.iinfo(dtype).min <= zero.number <= np.iinfo(dtype).max


def _is_alike(x: g.Node, other: tuple[g.Node, g.Quantization]) -> bool:
    found = g.origin(x)
    if not found or found[0].dtype != other[0].dtype:
        return False
    return found[1].numbers == other[1].numbers is not None


def _merged(node: g.Node) -> g.Node | None:
    """One operation in place of two."""
    op, x = node.op, (node.inputs or [node])[0]
    if isinstance(op, g.Transpose) and isinstance(x.op, g.Transpose):
        return g.transposed(x, op.axes)
    if isinstance(op, g.Reshape) and isinstance(x.op, g.Reshape):
        return g.reshaped(x, node.shape)
    if isinstance(op, g.Cast) and isinstance(x.op, g.Cast) and x.dtype == "float32":
        return x.inputs[0] if x.inputs[0].dtype == node.dtype in g.HALVES else None
    if isinstance(op, g.Clip) and isinstance(x.op, g.Clip):
        return replace(x, op=x.op.then(op))
    if isinstance(op, g.Clip) and isinstance(x.op, g.Quantize):
        if not (numbers := g.Quantization(*x.inputs[1:]).numbers):
            return None
        real = g.Clip(*((end - numbers[1]) * numbers[0] for end in (op.low, op.high)))
        return replace(x, op=g.Quantize(x.op.clip.then(real)))
    if isinstance(op, g.Quantize) and isinstance(x.op, g.Clip):
        inputs = x.inputs[0], *node.inputs[1:]
        return replace(node, op=g.Quantize(x.op.then(op.clip)), inputs=inputs, label=x.label)
    if isinstance(op, g.Quantize) and (op.clip.low, op.clip.high) == (-inf, inf):
        is_same = node.dtype != "int32" and _is_alike(x, (node, g.Quantization(*node.inputs[1:])))
        return x.inputs[0] if is_same and x.shape == node.shape else None
    return None


def _with_bias(node: g.Node, shared: set[g.Node]) -> g.Node | None:
    """An addition to a product, as its bias. Two float tensors of one size stay a residual sum."""
    for x, term in (node.inputs, node.inputs[::-1]) if node.applies("add") else ():
        is_smaller = term.count < x.count or term.is_constant or "int" in node.dtype
        viewed = behind(x, shared) if x.shape == node.shape and is_smaller else None
        if viewed and isinstance(viewed.core.op, g.Product) and (bias := viewed.operand(term)):
            a, b, old = viewed.core.inputs
            if "int" in node.dtype or not g.is_bias(old):
                bias = old + bias if g.is_bias(old) else bias
                return viewed.around(replace(viewed.core, inputs=(a, b, bias)))
    return None


def _with_padding(node: g.Node) -> g.Node | None:
    """Constant padding of an image, as that of the window which slides over it."""
    op = node.op
    if not isinstance(op, g.Conv | g.Pool) or op.slide.is_padded:
        return None
    image, q = g.origin(node.inputs[0]) or (node.inputs[0], None)
    axes = image.op.axes if isinstance(image.op, g.Transpose) else tuple(range(image.rank))
    pad = image.inputs[0] if isinstance(image.op, g.Transpose) else image
    if not isinstance(pad.op, g.Pad) or (fill := pad.inputs[1].number) is None:
        return None
    before, after = (tuple(side[n] for n in axes) for side in (pad.op.before, pad.op.after))
    if any(before[:2] + after[:2]) or (q and (q.zero.number is None or not q.is_per_tensor)):
        return None
    if isinstance(op, g.Pool) and op.name == "max":
        spans = map(op.slide.span, range(image.rank - 2))
        is_narrow = all(
            max(ends) < span for *ends, span in zip(before[2:], after[2:], spans, strict=True)
        )
        if q or fill != g.least_of(node.dtype) or not is_narrow:
            return None
    elif (fill := fill - ((q and q.zero.number) or 0)) and "int" not in node.dtype:
        return None
    else:
        op = replace(op, fill=int(fill))
    inner = g.transposed(pad.inputs[0], axes)
    slide = replace(op.slide, image=inner.shape[2:], before=before[2:], after=after[2:])
    inputs = q.dequantize(inner, node.dtype) if q else inner, *node.inputs[1:]
    return replace(node, op=replace(op, slide=slide), inputs=inputs)
