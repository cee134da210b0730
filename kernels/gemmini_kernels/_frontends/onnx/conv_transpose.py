"""ConvTranspose, as a plain convolution with a set of filters for each phase of the stride.

With stride `s`, pixel `q * s + r` of the result sums pixels `q`, `q - 1`, ... of the input under
taps `r`, `r + s`, ... So the array never multiplies the zeros of a stretched input.
"""

from dataclasses import replace
from math import prod

import numpy as np

from gemmini_compiler._ir import flatten
from gemmini_kernels._frontends.onnx.lazy import Index, Lazy, check_shape
from gemmini_kernels._frontends.onnx.moves import gathered
from gemmini_kernels._frontends.onnx.node import Node, operator
from gemmini_kernels._frontends.onnx.products import Convolution
from gemmini_kernels._frontends.onnx.quantization import Quantized, as_int8
from gemmini_kernels._frontends.onnx.views import (
    channels_first,
    channels_last,
    padded,
    remapped,
    reshaped,
)
from gemmini_kernels._frontends.onnx.windows import Slide
from gemmini_kernels._graph.network import Array
from gemmini_kernels._operators.arguments import Shape
from gemmini_sim import GemminiError

_SMALL, _MOST_GROWTH = 1 << 24, 16


def _crop(node: Node, slide: Slide) -> tuple[list[int], list[int]]:
    """Where the result starts in the whole transposed convolution, and its size."""
    rank, mode = len(slide.image), node.get("auto_pad", "")
    extras = node.get("output_padding") or [0] * rank
    asked = (node.get("output_shape") or [])[-rank:]
    if len(extras) != rank or min(extras) < 0 or len(asked) not in (0, rank):
        raise GemminiError(f"its output_padding or output_shape does not suit {rank} dimensions")
    starts, sizes = [], []
    for n, (size, stride) in enumerate(zip(slide.image, slide.stride, strict=True)):
        whole = (size - 1) * stride + slide.span(n) + extras[n]
        if asked or mode.startswith("SAME"):
            sizes.append(asked[n] if asked else min(size * stride, whole))
            starts.append((max(whole - sizes[n], 0) + (mode != "SAME_UPPER")) // 2)
        else:
            sizes.append(whole - slide.before[n] - slide.after[n])
            starts.append(slide.before[n])
    return starts, sizes


def _places(shape: Shape, slide: Slide, taps: Shape, groups: int) -> Array:
    """Each new weight's place in the flattened old ones, or -1 for a zero.

    The axes are the taps, the channels of a group, and the filters by group, phase and number.
    """
    rank, old = len(taps), np.arange(prod(shape), dtype=np.int32).reshape(groups, -1, *shape[1:])
    pairs = [*zip(taps, slide.stride, strict=True)]
    wide = (*old.shape[:3], *map(prod, pairs))
    if prod(wide) > (most := max(_SMALL, _MOST_GROWTH * old.size)):
        raise GemminiError(f"its strides and dilations spread its weights past {most:,} elements")
    new = np.full(wide, -1, np.int32)
    dilated = [slice(0, slide.span(n), slide.dilation[n]) for n in range(rank)]
    new[tuple([slice(None)] * 3 + dilated)] = old
    new = new.reshape(*old.shape[:3], *np.ravel(pairs))
    tap_axes, phase_axes = range(3, new.ndim, 2), range(4, new.ndim, 2)
    ordered = np.flip(new, tuple(tap_axes)).transpose(*tap_axes, 1, 0, *phase_axes, 2)
    return ordered.reshape(*taps, old.shape[1], -1)


def _picked(array: Lazy, places: Array, zero: Array | int = 0) -> Lazy:
    constant = array.builder.constant
    if array.is_constant:
        return constant(np.where(places < 0, zero, array.data.ravel()[places]), array.dtype)
    flat = padded(reshaped(array, [array.count]), [0], [1], constant(0, array.dtype))
    return gathered(flat, constant(places), 0)


def _filters(w: Lazy, places: Array) -> Lazy:
    """The new weights, which stay quantised if they are constants with a scale for each filter."""
    if not (w.is_constant and (origin := as_int8(w))):
        return _picked(w, places)
    q, by_filter = origin.quantization, (w.shape[1], *[1] * (w.rank - 2))
    if any(each.shape not in ((), by_filter) for each in (q.scale, q.zero)):
        return _picked(w, places)
    scale, zero = (
        w.builder.constant(np.resize(each.data, places.shape[-1])) if each.rank else each
        for each in (q.scale, q.zero)
    )
    integers = _picked(origin.integers, places, zero.data)
    return Quantized(integers, replace(q, scale=scale, zero=zero), w.dtype).real()


@operator("ConvTranspose")
def _conv_transpose(node: Node) -> Lazy:
    x, w, bias, groups = node[0], node[1], node.optional(2), node.get("group", 1)
    slide, own = Slide.of(node, w.shape[2:]), w.shape[1]
    if groups < 1 or w.shape[0] % groups or w.shape[0] != x.shape[1]:
        raise GemminiError(f"weights of {w.shape} and group={groups} do not suit input {x.shape}")
    if bias and bias.shape != (groups * own,):
        raise GemminiError(f"the bias has shape {bias.shape}; it must be {(groups * own,)}")
    (starts, sizes), strides, axes = _crop(node, slide), slide.stride, range(x.rank - 2)
    shape = x.shape[0], *sizes, groups * own
    check_shape(shape, "its result")
    taps, ones = tuple(-(-slide.span(n) // strides[n]) for n in axes), (1,) * len(axes)
    after = tuple(max(-(-(starts[n] + sizes[n]) // strides[n]) - slide.image[n], 0) for n in axes)
    plain = Slide(slide.image, taps, ones, ones, tuple(n - 1 for n in taps), after)
    weights = _filters(w, _places(w.shape, slide, taps, groups))
    numbers = np.tile(np.arange(groups * own).reshape(groups, own), prod(strides)).ravel()
    as_int8(x)  # In a float model, this quantises the input.
    phases = Convolution(plain, groups).compute(
        node, channels_last(x), weights, bias and _picked(bias, numbers)
    )

    def source(index: Index) -> Index:
        image, *pixel, f = index
        phase = ((pixel[n] + starts[n]) % strides[n] for n in axes)
        number = flatten((f // own, *phase, f % own), (groups, *strides, own))
        return [image, *((pixel[n] + starts[n]) // strides[n] for n in axes), number]

    return channels_first(remapped(phases, shape, source))
