"""Transcendental functions from the arithmetic that the compiler has. All work in float64."""

from collections.abc import Sequence
from functools import reduce
from math import factorial, inf

import gemmini_compiler as gc
from gemmini_compiler._ir.expressions import Expr
from gemmini_kernels._onnx.lazy import Lazy, apply
from gemmini_kernels._onnx.quantization import clip

_SQUARINGS = 8
_ROOTS = 10
_ERF_STRETCH = 0.3275911
_ERF_SERIES = 0.0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429
"""Abramowitz and Stegun's formula 7.1.26, whose error is under 1.5e-7."""


def _polynomial(x: Lazy, coefficients: Sequence[float]) -> Lazy:
    """The constant term comes first."""

    def horner(value: Expr) -> Expr:
        highest = gc.cast(coefficients[-1], value.dtype)
        return reduce(lambda total, each: total * value + each, coefficients[-2::-1], highest)

    return apply(horner, x, uses=len(coefficients))


def square(x: Lazy) -> Lazy:
    return apply(lambda value: value * value, x, uses=2)


def absolute(x: Lazy) -> Lazy:
    return apply(lambda value: gc.maximum(value, -value), x, uses=2)


def reciprocal(x: Lazy) -> Lazy:
    return apply(lambda value: 1 / value, x)


def exp(x: Lazy) -> Lazy:
    """A series for a 256th of `x`, squared eight times. The bounds lie past float32's range."""
    small = clip(x, -105, 90).astype("float64") * 2.0**-_SQUARINGS
    result = _polynomial(small, [1 / factorial(n) for n in range(8)])
    for _ in range(_SQUARINGS):
        result = square(result)
    return result


def log(x: Lazy) -> Lazy:
    """A series for the 1024th root of `x`, which is near 1."""
    root = x.astype("float64")
    for _ in range(_ROOTS):
        root = apply(gc.sqrt, root)
    ratio = apply(lambda value: (value - 1) / (value + 1), root, uses=2).keep()
    series = _polynomial(ratio, [n % 2 * 2.0 ** (_ROOTS + 1) / max(n, 1) for n in range(6)])
    return apply(lambda total, z: gc.select(z <= -1, -inf, total), series, ratio)


def sigmoid(x: Lazy) -> Lazy:
    return reciprocal(exp(x * -1) + 1)


def tanh(x: Lazy) -> Lazy:
    return sigmoid(x * 2) * 2 - 1


def erf(x: Lazy) -> Lazy:
    t = reciprocal(absolute(x).astype("float64") * _ERF_STRETCH + 1)
    rest = _polynomial(t, _ERF_SERIES) * exp(square(x) * -1)
    return apply(lambda r, sign: gc.select(sign < 0, r - 1, 1 - r), rest, x, uses=2)
