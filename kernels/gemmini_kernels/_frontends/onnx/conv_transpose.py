"""ConvTranspose, as a plain convolution with a set of filters for each phase of the stride.

With stride `s`, pixel `q * s + r` of the result sums pixels `q`, `q - 1`, ... of the input under
taps `r`, `r + s`, ... So the array never multiplies the zeros of a stretched input.
"""

from math import prod

import numpy as np

from gemmini_compiler._ir import flatten
from gemmini_kernels._frontends.onnx.file import check_shape
from gemmini_kernels._frontends.onnx.node import OnnxNode, operator
from gemmini_kernels._frontends.onnx.products import bias_of, slide_of
from gemmini_kernels._graph import ir as g
from gemmini_sim import GemminiError

_SMALL, _MOST_GROWTH = 1 << 24, 16


def _crop(node: OnnxNode, slide: g.Slide) -> tuple[list[int], list[int]]:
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


def _places(shape: g.Shape, slide: g.Slide, taps: g.Shape, groups: int) -> g.Array:
    """Each new weight's place in the flattened old ones, or -1 for a zero.

    The axes are the filters by group, phase and number, the channels of a group, and the taps.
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
    ordered = np.flip(new, tuple(tap_axes)).transpose(0, *phase_axes, 2, 1, *tap_axes)
    return ordered.reshape(-1, old.shape[1], *taps)


def _picked(x: g.Node, places: g.Array, zero: g.Array | int = 0) -> g.Node:
    if x.is_constant:
        return g.constant(np.where(places < 0, zero, x.data.ravel()[places]), x.dtype)
    return g.gathered(g.padded(g.reshaped(x, [x.count]), [0], [1]), g.constant(places))


def _filters(w: g.Node, places: g.Array) -> g.Node:
    """The new weights, which stay quantised if they are constants with a scale for each filter."""
    found, by_filter = g.origin(w), (w.shape[1], *[1] * (w.rank - 2))
    parts = (found[1].scale, found[1].zero) if found else ()
    if not (found and w.is_constant) or any(each.shape not in ((), by_filter) for each in parts):
        return _picked(w, places)
    scale, zero = (
        g.along(g.constant(np.resize(each.data, len(places))), 0, w.rank) if each.rank else each
        for each in parts
    )
    return g.Quantization(scale, zero).dequantize(_picked(found[0], places, zero.data), w.dtype)


@operator("ConvTranspose")
def _conv_transpose(node: OnnxNode) -> g.Node:
    x, w, groups = node[0], node[1], node.get("group", 1)
    slide, own = slide_of(node, w.shape[2:]), w.shape[1]
    if groups < 1 or w.shape[0] % groups or w.shape[0] != x.shape[1]:
        raise GemminiError(f"weights of {w.shape} and group={groups} do not suit input {x.shape}")
    bias = bias_of(node, groups * own)
    (starts, sizes), strides, axes = _crop(node, slide), slide.stride, range(x.rank - 2)
    shape = x.shape[0], groups * own, *sizes
    check_shape(shape, "its result")
    taps, ones = tuple(-(-slide.span(n) // strides[n]) for n in axes), (1,) * len(axes)
    after = tuple(max(-(-(starts[n] + sizes[n]) // strides[n]) - slide.image[n], 0) for n in axes)
    plain = g.Slide(slide.image, taps, ones, ones, tuple(n - 1 for n in taps), after)
    weights = _filters(w, _places(w.shape, slide, taps, groups))
    numbers = np.tile(np.arange(groups * own).reshape(groups, own), prod(strides)).ravel()
    phases = g.conv(x, weights, plain, groups, bias and g.along(_picked(bias, numbers), 1, x.rank))

    def source(index: g.Index) -> g.Index:
        image, f, *pixel = index
        phase = ((pixel[n] + starts[n]) % strides[n] for n in axes)
        number = flatten((f // own, *phase, f % own), (groups, *strides, own))
        return [image, number, *((pixel[n] + starts[n]) // strides[n] for n in axes)]

    return g.remapped(phases, shape, source)
