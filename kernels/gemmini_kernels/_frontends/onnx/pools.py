"""Pooling: of int8 values on the accelerator, and of anything else on the host."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from math import inf, prod

import numpy as np

import gemmini_compiler as gc
from gemmini_compiler._ir import Expr
from gemmini_kernels._frontends.onnx.integer_sums import Store, scale_sums
from gemmini_kernels._frontends.onnx.lazy import Index, Lazy, Read, check_shape, derive, reused
from gemmini_kernels._frontends.onnx.node import Node, operator
from gemmini_kernels._frontends.onnx.quantization import Quantized, Target, as_int8, per_tensor
from gemmini_kernels._frontends.onnx.views import channels_first, inside, transposed
from gemmini_kernels._frontends.onnx.windows import Slide, as_pair
from gemmini_kernels._graph.network import Array
from gemmini_kernels._operators.average_pool import AveragePool, GlobalAveragePool
from gemmini_kernels._operators.max_pool import MaxPool
from gemmini_sim import GemminiError


def _slides(node: Node) -> tuple[Slide, Slide]:
    """The window as declared, and the same window with the extra padding of `ceil_mode`."""
    slide = Slide.of(node, tuple(node.need("kernel_shape")))
    for n, pads in enumerate(zip(slide.before, slide.after, strict=True)):
        if max(pads) >= slide.span(n):
            raise GemminiError("its padding is as wide as its window, which then holds no pixel")
    whole = slide.rounded_up() if node.get("ceil_mode") else slide
    check_shape((*node[0].shape[:2], *whole.places), "the result")
    return slide, whole


def _on_host(reduction: Callable[..., Expr], x: Lazy, slide: Slide, outside: float) -> Lazy:
    taps, x = slide.taps(), reused(x)

    def formula(read: Read, index: Index) -> Expr:
        pixel = slide.source(index[2:], taps)
        element = x.at(read, [*index[:2], *pixel])
        return reduction(gc.select(inside(pixel, slide.image), element, outside), taps)

    return derive((*x.shape[:2], *slide.places), formula, [x]).keep()


def _nhwc(x: Lazy) -> list[int]:
    return [0, *range(2, x.rank), 1]


@operator("MaxPool", exact=True)
def _max_pool(node: Node) -> Lazy:
    _, slide = _slides(node)
    node.ignore("storage_order")  # It is for the indices, which are refused.

    def pool(x: Lazy) -> Lazy:
        if x.dtype != "int8" or not slide.is_planar:
            return _on_host(gc.max, x, slide, -inf if "float" in x.dtype else np.iinfo(x.dtype).min)
        batch, channels, *_ = x.shape
        problem = MaxPool((batch, *as_pair(slide.image), channels), slide.window())
        shape = batch, *slide.places, channels
        return channels_first(node.builder.operator(problem, [x.store(_nhwc(x))], shape))

    as_int8(node[0])  # In a float model, this quantises the input.
    quantized = per_tensor(node[0])
    return quantized.moved(pool) if quantized else pool(node[0])


def _counts(declared: Slide, slide: Slide, with_padding: bool) -> Array:
    """What each window's sum is divided by."""
    lines = []
    for n, places in enumerate(slide.places):
        low, high = (-declared.before[n], declared.after[n]) if with_padding else (0, 0)
        starts = np.arange(places) * slide.stride[n] - slide.before[n]
        edges = low, slide.image[n] + high
        first, end = (-((starts - edge) // slide.dilation[n]) for edge in edges)
        lines.append(np.minimum(end, slide.size[n]) - np.maximum(first, 0))
    if all(np.ptp(line) == 0 for line in lines):
        return np.array(prod(int(line[0]) for line in lines), np.float32)
    return reduce(np.multiply.outer, lines).astype(np.float32)


def _zero_of(quantized: Quantized | None) -> int | None:
    numbers = quantized and quantized.quantization.is_per_tensor and quantized.quantization.numbers
    return numbers[1] if numbers else None


@operator("AveragePool")
def _average_pool(node: Node) -> Lazy:
    x, builder = node[0], node.builder
    declared, slide = _slides(node)
    with_padding = node.get("count_include_pad")
    if with_padding and declared != slide and max(slide.dilation) > 1 and not node.get("pads"):
        raise GemminiError(
            "count_include_pad with ceil_mode and dilations is not supported: "
            "ONNX and onnxruntime divide the last window by different counts"
        )
    # onnxruntime's quantised form also counts what `ceil_mode` adds.
    counts = _counts(slide if node.is_quantized_form else declared, slide, with_padding)
    quantized = as_int8(x)
    if not quantized or (zero := _zero_of(quantized)) is None or not slide.is_planar:
        return _on_host(gc.sum, x, slide, 0) / builder.constant(counts, x.dtype)
    (batch, channels, *_), image = x.shape, quantized.integers.store(_nhwc(x))
    shape = batch, *slide.places, channels
    plain = AveragePool.of((batch, *as_pair(slide.image), channels), slide.window())
    plain = replace(plain, pad_value=zero if any(plain.window.padding) else 0)

    def run(store: Store) -> Lazy:
        problem = replace(plain, bias=bool(store.bias), **store.path)
        return builder.operator(problem, [image, *store.bias], shape, problem.dtype)

    area = prod(slide.size)
    divisors = builder.constant(counts[..., None] if counts.ndim else counts)
    unit = quantized.quantization.scale / divisors
    offset = builder.constant(-zero * area, "int32")
    return channels_first(scale_sums(run, channels, area, unit, offset, node.target))


def global_average(x: Lazy, axes: Sequence[int], target: Target | None) -> Lazy | None:
    """The mean over all axes but the first and one other, if the accelerator can take it."""
    others = [n for n in range(x.rank) if n not in axes]
    quantized = as_int8(x) if axes and len(others) == 2 and others[0] == 0 else None
    if not quantized or (zero := _zero_of(quantized)) is None:
        return None
    builder, order = x.builder, [0, *axes, others[1]]
    batch, channels, area = x.shape[0], x.shape[others[1]], prod(x.shape[n] for n in axes)
    image, shape = quantized.integers.store(order), (batch, *[1] * len(axes), channels)
    plain = GlobalAveragePool.of((batch, 1, area, channels))

    def run(store: Store) -> Lazy:
        problem = replace(plain, bias_shape=(channels,) if store.bias else None, **store.path)
        return builder.operator(problem, [image, *store.bias], shape, problem.dtype)

    unit, offset = quantized.quantization.scale / area, builder.constant(-zero * area, "int32")
    result = scale_sums(run, channels, area, unit, offset, target)
    return transposed(result, [order.index(n) for n in range(x.rank)])
