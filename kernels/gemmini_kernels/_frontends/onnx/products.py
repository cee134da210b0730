"""Convolutions, pools and matrix products."""

from dataclasses import replace
from functools import reduce
from math import prod

import numpy as np

from gemmini_kernels._frontends.onnx.file import check_shape
from gemmini_kernels._frontends.onnx.node import OnnxNode, operator
from gemmini_kernels._graph import ir as g
from gemmini_sim import GemminiError


def slide_of(node: OnnxNode, size: g.Shape) -> g.Slide:
    """From a node's attributes, for its first input."""
    image = node[0].shape[2:]
    rank = len(image)
    stride, dilation = (tuple(node.get(key) or [1] * rank) for key in ("strides", "dilations"))
    pads = tuple(node.get("pads") or [0] * 2 * rank)
    if not rank or {len(size), len(stride), len(dilation), len(pads) / 2} != {rank}:
        raise GemminiError(f"its window does not suit an input of shape {node[0].shape}")
    if min(*size, *stride, *dilation) < 1 or min(pads) < 0:
        raise GemminiError("its sizes, strides and dilations must be >= 1, and its pads >= 0")
    slide = g.Slide(image, size, stride, dilation, pads[:rank], pads[rank:])
    if tuple(node.get("kernel_shape") or size) != size:
        raise GemminiError(f"its kernel_shape is not that of its weights, {size}")
    mode = node.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "")
    if mode == "VALID" and any(pads):
        raise GemminiError("it has pads, and its auto_pad is VALID")
    if mode.startswith("SAME"):
        totals = [_padding(slide, n, -(-image[n] // stride[n])) for n in range(rank)]
        halves = tuple(n // 2 for n in totals), tuple(n - n // 2 for n in totals)
        before, after = halves if mode == "SAME_UPPER" else halves[::-1]
        slide = replace(slide, before=before, after=after)
    check_shape(slide.unpadded().image, "its image")
    return slide


def _padding(slide: g.Slide, n: int, places: int) -> int:
    """The total padding that axis `n` needs for `places` positions of the window."""
    return max((places - 1) * slide.stride[n] + slide.span(n) - slide.image[n], 0)


def bias_of(node: OnnxNode, filters: int) -> g.Node | None:
    if (bias := node.optional(2)) and bias.shape != (filters,):
        raise GemminiError(f"the bias has shape {bias.shape}; it must be {(filters,)}")
    return bias


@operator("Conv")
def _conv(node: OnnxNode) -> g.Node:
    x, w = node[0], node[1]
    slide, bias = slide_of(node, w.shape[2:]), bias_of(node, w.shape[0])
    return g.conv(x, w, slide, node.get("group", 1), bias and g.along(bias, 1, x.rank))


@operator("MatMul")
def _matrix_product(node: OnnxNode) -> g.Node:
    a, b = node[0], node[1]
    left = g.reshaped(a, (1, a.count)) if a.rank == 1 else a
    result = g.matmul(left, g.reshaped(b, (b.count, 1)) if b.rank == 1 else b)
    *stack, m, n = result.shape
    return g.reshaped(result, (*stack, *[m] * (a.rank > 1), *[n] * (b.rank > 1)))


@operator("Gemm")
def _gemm(node: OnnxNode) -> g.Node:
    a, b = (
        g.transposed(node[n], (1, 0)) if node.get(key) else node[n]
        for n, key in enumerate(("transA", "transB"))
    )
    alpha, beta = float(node.get("alpha", 1)), float(node.get("beta", 1))
    bias = node.optional(2) if beta else None
    if "float" not in a.dtype and (alpha % 1 or (bias and beta % 1)):
        raise GemminiError(f"a fraction as alpha or beta is not supported on {a.dtype}")
    bias = bias * beta if bias and beta != 1 else bias
    result = g.matmul(a, b, bias)
    if alpha == 1:
        return result
    return g.matmul(a, b) * alpha + bias if bias else result * alpha


def _pool_slides(node: OnnxNode) -> tuple[g.Slide, g.Slide]:
    """The window as declared, and the same window with the extra padding of `ceil_mode`."""
    slide, after = slide_of(node, tuple(node.need("kernel_shape"))), []
    for n, step in enumerate(slide.stride):
        if max(slide.before[n], slide.after[n]) >= slide.span(n):
            raise GemminiError("its padding is as wide as its window, which then holds no pixel")
        # A last, partial window must start within the image.
        last = min(-(-slide.room(n) // step), (slide.before[n] + slide.image[n] - 1) // step)
        after.append(max(slide.after[n], _padding(slide, n, last + 1) - slide.before[n]))
    whole = replace(slide, after=tuple(after)) if node.get("ceil_mode") else slide
    check_shape((*node[0].shape[:2], *whole.places), "the result")
    return slide, whole


@operator("MaxPool")
def _max_pool(node: OnnxNode) -> g.Node:
    node.ignore("storage_order")  # It is for the indices, which are refused.
    return g.pool("max", node[0], _pool_slides(node)[1])


def _counts(declared: g.Slide, slide: g.Slide, with_padding: bool) -> g.Array:
    """What each window's sum is divided by."""
    lines = []
    for n, places in enumerate(slide.places):
        low, high = (-declared.before[n], declared.after[n]) if with_padding else (0, 0)
        starts = np.arange(places) * slide.stride[n] - slide.before[n]
        edges = low, slide.image[n] + high
        first, end = (-((starts - edge) // slide.dilation[n]) for edge in edges)
        lines.append(np.minimum(end, slide.size[n]) - np.maximum(first, 0))
    if all(np.ptp(line) == 0 for line in lines):
        return np.array(prod(int(line[0]) for line in lines))
    return np.asarray(reduce(np.multiply.outer, lines))


@operator("AveragePool")
def _average_pool(node: OnnxNode) -> g.Node:
    (declared, slide), with_padding = _pool_slides(node), node.get("count_include_pad")
    if with_padding and declared != slide and max(slide.dilation) > 1 and not node.get("pads"):
        raise GemminiError(
            "count_include_pad with ceil_mode and dilations is not supported: "
            "ONNX and onnxruntime divide the last window by different counts"
        )
    # onnxruntime's quantised form also counts what `ceil_mode` adds.
    counts = _counts(slide if node.is_quantized_form else declared, slide, with_padding)
    return g.pool("add", node[0], slide) / g.constant(counts, node[0].dtype)
