"""Each operator's exact result, computed by numpy. Nothing here uses the compiler."""

from collections.abc import Iterator
from itertools import product
from math import isqrt, prod, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmini_kernels._operators.windows import Window

Array = NDArray[Any]

_PANEL = 1024
"""The side of the blocks converted to float32, in which this many int8 products sum exactly."""


def requantize(sums: Array, scale: Any, relu: bool = False) -> NDArray[np.int8]:
    """The accumulator's store path: ReLU, a float32 product, round half to even, saturate."""
    with np.errstate(over="ignore"):
        scaled = (np.maximum(sums, 0) if relu else sums).astype(np.float32) * np.float32(scale)
    return np.asarray(np.clip(np.rint(scaled), -128, 127), np.int8)


def matmul(
    a: Array,
    b: Array,
    *,
    bias: Array | None = None,
    scale: float = 1.0,
    relu: bool = False,
    dtype: str = "int8",
) -> Array:
    """The int8 product. BLAS on float32 panels is exact, and faster than numpy's integer `@`."""
    result = np.empty((len(a), b.shape[1]), dtype)
    panels = [[slice(n, n + _PANEL) for n in range(0, size, _PANEL)] for size in result.shape]
    for rows, columns in product(*panels):
        # The sums wrap at 32 bits, as the accumulator does.
        sums = np.zeros(result[rows, columns].shape, np.int32)
        for k in range(0, len(b), _PANEL):
            left, right = a[rows, k : k + _PANEL], b[k : k + _PANEL, columns]
            sums += (left.astype(np.float32) @ right.astype(np.float32)).astype(np.int32)
        if bias is not None:
            sums += np.broadcast_to(bias, result.shape)[rows, columns]
        result[rows, columns] = sums if dtype == "int32" else requantize(sums, scale, relu)
    return result


def float_matmul(
    a: Array,
    b: Array,
    dim: int,
    *,
    bias: Array | None = None,
    scale: float = 1.0,
    relu: bool = False,
    dtype: str = "float32",
    output_stationary: bool = False,
) -> Array:
    """Multiply finite float32, float16 or bfloat16 (as uint16) matrices, in the array's order."""
    element = "bfloat16" if a.dtype == np.uint16 else a.dtype.name
    left, right = (
        (each.astype(np.uint32) << 16).view(np.float32) if element == "bfloat16" else each
        for each in (a, b)
    )
    sums = np.zeros((len(a), b.shape[1]), np.float32) + (0 if bias is None else bias)
    for first in range(0, len(b), dim):
        part = np.zeros(sums.shape)
        for k in range(first, min(first + dim, len(b))):
            terms = np.outer(left[:, k].astype(np.float64), right[k])
            part = _rounded(_sum_to_odd(part, terms), "float32" if output_stationary else element)
        sums += _rounded(part, element).astype(np.float32)
    sums = (np.maximum(sums, 0) if relu else sums) * np.float32(scale)
    if dtype != "bfloat16":
        return np.asarray(sums, dtype)
    return (_rounded(sums, dtype).astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)


def _sum_to_odd(a: Array, b: Array) -> Array:
    """`a + b` rounded to odd, so that a second rounding equals rounding the exact sum once."""
    total = a + b
    error = (a - (total - (total - a))) + (b - (total - a))
    even = (error != 0) & (total.view(np.int64) & 1 == 0)
    return np.where(even, np.nextafter(total, np.copysign(np.inf, error)), total)


def _rounded(values: Array, dtype: str) -> Array:
    """The nearest values that a `dtype` holds."""
    if dtype != "bfloat16":
        return values.astype(dtype).astype(np.float64)
    unit = np.ldexp(1.0, np.maximum(np.frexp(values)[1], -125) - 8)
    return np.asarray(np.rint(values / unit) * unit)


def _taps(image: Array, window: Window, outside: int) -> Iterator[tuple[int, int, Array]]:
    """Each tap's row and column, and the input pixel that it reads for each pixel of the result."""
    top, left, bottom, right = window.padding
    padded = np.pad(image, [(0, 0), (top, bottom), (left, right), (0, 0)], constant_values=outside)
    span = [(size - 1) * step + 1 for size, step in zip(window.size, window.dilation, strict=True)]
    views = np.lib.stride_tricks.sliding_window_view(padded, span, (1, 2))
    views = views[:, :: window.stride[0], :: window.stride[1]]
    for r, q in np.ndindex(window.size):
        yield r, q, views[..., r * window.dilation[0], q * window.dilation[1]]


def conv2d(
    image: Array,
    weights: Array,
    window: Window,
    *,
    bias: Array | None = None,
    pad_value: int = 0,
    scale: float = 1.0,
    relu: bool = False,
    pool: Window | None = None,
    dtype: str = "int8",
) -> Array:
    """The number of groups follows from the shapes."""
    channels, filters = weights.shape[2:]
    groups = image.shape[3] // channels
    total: Any = 0 if bias is None else bias
    exact = np.float32 if channels <= _PANEL else np.float64
    for r, q, pixels in _taps(image, window, pad_value):
        left = pixels.reshape(-1, groups, channels).transpose(1, 0, 2).astype(exact)
        right = weights[r, q].reshape(channels, groups, -1).transpose(1, 0, 2).astype(exact)
        part = (left @ right).astype(np.int32 if channels <= _PANEL else np.int64)
        total = total + part.transpose(1, 0, 2).reshape(*pixels.shape[:3], filters)
    sums: Array = total.astype(np.int32)
    result = sums if dtype == "int32" else requantize(sums, scale, relu)
    return max_pool2d(result, pool) if pool else result


def max_pool2d(image: Array, window: Window) -> Array:
    return np.asarray(np.max([pixels for *_, pixels in _taps(image, window, -128)], 0))


def average_pool2d(image: Array, window: Window) -> Array:
    sums: Any = np.sum([pixels for *_, pixels in _taps(image, window, 0)], 0, np.int32)
    return requantize(sums, 1 / prod(window.size))


def global_average_pool2d(image: Array) -> Array:
    return requantize(np.asarray(image.sum((1, 2), np.int32)), 1 / prod(image.shape[1:3]))


def add(
    a: Array,
    b: Array,
    *,
    a_scale: float = 1.0,
    b_scale: float = 1.0,
    scale: float = 1.0,
    relu: bool = False,
) -> Array:
    return requantize(requantize(a, a_scale).astype(np.int32) + requantize(b, b_scale), scale, relu)


def igelu(x: Array, *, input_scale: float, output_scale: float) -> Array:
    knee, one = int(1.769 * sqrt(2) / input_scale), int(2 / (0.2888 * input_scale**2))
    q = x.astype(np.int64)
    erf = np.where(q < 0, -1, 1) * (one - np.maximum(knee - np.abs(q), 0) ** 2)
    return requantize((-q * (erf + one)).astype(np.int32), input_scale / output_scale / (-2 * one))


def layernorm(x: Array, *, output_scale: float) -> Array:
    """For rows whose sums of squares fit 31 bits."""
    count = x.shape[-1]
    centred = x - np.trunc(x.sum(-1, np.int64, keepdims=True) / count).astype(np.int64)
    deviation = np.vectorize(isqrt)((centred**2).sum(-1, keepdims=True) // count).clip(1)
    factor = np.float32(1) / deviation.astype(np.float32) * np.float32(1 / output_scale)
    return requantize(centred, factor)


def softmax(x: Array, *, input_scale: float) -> Array:
    """For rows whose sums of exponentials fit 31 bits."""
    ln2, shift = int(0.693147 / input_scale), int(1.353 / input_scale)
    below = x.max(-1, keepdims=True).astype(np.int64) - x
    halvings = below * (65536 // ln2) >> 16
    polynomial = (halvings * ln2 - below + shift) ** 2 + int(0.344 / (0.3585 * input_scale**2))
    powers = np.where(halvings < 32, polynomial % 2**32 >> halvings.clip(0, 32), 0)
    return requantize(powers, np.float32(127) / powers.sum(-1, keepdims=True).astype(np.float32))
