"""Transcendental functions from the arithmetic that the compiler has.

All work in float64, and their series are as long as the operand's type needs.
"""

from collections.abc import Sequence
from functools import partial, reduce
from math import factorial, inf, nan, pi, sqrt

import gemmini_compiler as gc
from gemmini_compiler._ir import Expr
from gemmini_kernels._frontends.onnx.lazy import Lazy, apply, reused
from gemmini_kernels._frontends.onnx.narrow import carrier
from gemmini_kernels._frontends.onnx.quantization import clip
from gemmini_kernels._frontends.scalars import absolute as _absolute
from gemmini_kernels._frontends.scalars import equal, quotient
from gemmini_sim import GemminiError

_ROOTS = 10
_NEAR_ZERO = 2.0**-7
"""Below it, a short series replaces a formula that would lose digits to cancellation."""
_ERF_STRETCH = 0.3275911
_ERF_SERIES = 0.0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429
"""Abramowitz and Stegun's formula 7.1.26, whose error is under 1.5e-7."""
_EXPONENT_BITS = 6
"""A higher power of anything but 0, 1 and -1 overflows int64."""


def _horner(value: Expr, coefficients: Sequence[float]) -> Expr:
    """The constant term comes first."""
    highest = gc.cast(coefficients[-1], value.dtype)
    return reduce(lambda total, each: total * value + each, coefficients[-2::-1], highest)


def _polynomial(x: Lazy, coefficients: Sequence[float]) -> Lazy:
    return apply(lambda value: _horner(value, coefficients), x, uses=len(coefficients))


def _near_zero(
    x: Lazy, series: Sequence[float], otherwise: Lazy, below: float = _NEAR_ZERO
) -> Lazy:
    """`x` times a series in `x` where `abs(x) < below`, and `otherwise` elsewhere."""

    def choose(value: Expr, other: Expr) -> Expr:
        near = (value * _horner(value, series)).astype(other.dtype)
        return gc.select(value * value < below**2, near, other)

    return apply(choose, x, otherwise, dtype=otherwise.dtype, uses=len(series) + 3)


def square(x: Lazy) -> Lazy:
    return apply(lambda value: value * value, x, uses=2)


def absolute(x: Lazy) -> Lazy:
    return x if x.dtype.startswith("uint") else apply(_absolute, x, uses=3)


def reciprocal(x: Lazy) -> Lazy:
    return apply(lambda value: 1 / value, x)


def divide(a: Lazy, b: Lazy) -> Lazy:
    """Integers round toward 0."""
    if "float" in a.dtype:
        return a / b
    if b.is_constant and not b.data.all():
        raise GemminiError("it divides an integer by 0")
    return apply(quotient, a, b, uses=24 if a.dtype == "int64" else 1)


def exp(x: Lazy) -> Lazy:
    """A series for a small fraction of `x`, squared repeatedly."""
    # The bound lies past the range of the type, and of its reciprocals.
    bound, squarings, terms = (750, 10, 18) if x.dtype == "float64" else (105, 8, 8)
    small = clip(x, -bound, bound).astype("float64") * 2.0**-squarings
    result = _polynomial(small, [1 / factorial(n) for n in range(terms)])
    for _ in range(squarings):
        result = square(result)
    return result


def log(x: Lazy) -> Lazy:
    """A series for the 1024th root of `x`, which is near 1."""
    x = reused(x)
    root = x.astype("float64")
    for _ in range(_ROOTS):
        root = apply(gc.sqrt, root)
    # An infinite root would give NaN.
    ratio = apply(lambda v: gc.select(v >= inf, 1.0, (v - 1) / (v + 1)), root, uses=3).keep()
    terms = range(18 if x.dtype == "float64" else 3)
    series = _polynomial(square(ratio), [2.0 ** (_ROOTS + 1) / (2 * n + 1) for n in terms])
    result = apply(lambda s, z: gc.select(z * z >= 1, inf, s) * z, series, ratio, uses=3)
    return _log_near_one(x - 1, result) if x.dtype == "float64" else result


def _log_near_one(excess: Lazy, otherwise: Lazy) -> Lazy:
    terms = range(7 if excess.dtype == "float64" else 3)
    return _near_zero(excess, [(-1) ** n / (n + 1) for n in terms], otherwise)


def log1p(x: Lazy) -> Lazy:
    x = reused(x)
    return _log_near_one(x, log(x.astype("float64") + 1))


def sigmoid(x: Lazy) -> Lazy:
    return reciprocal(exp(x * -1) + 1)


def tanh(x: Lazy) -> Lazy:
    x = reused(x)
    series = (1, 0, -1 / 3, 0, 2 / 15) if x.dtype == "float64" else (1, 0, -1 / 3)
    return _near_zero(x, series, sigmoid(x * 2) * 2 - 1)


def erf(x: Lazy) -> Lazy:
    if carrier(x.dtype) != "float32":
        raise GemminiError(f"the error function of {x.dtype} is not supported")
    t = reciprocal(absolute(x).astype("float64") * _ERF_STRETCH + 1)
    rest = _polynomial(t, _ERF_SERIES) * exp(square(x) * -1)
    return apply(lambda r, sign: gc.select(sign < 0, r - 1, 1 - r), rest, x, uses=2)


def relative_erf(x: Lazy) -> Lazy:
    """`erf`, with a Taylor series near 0 to keep the relative error small."""
    x = reused(x)
    return _near_zero(x, [2 / sqrt(pi) * each for each in (1, 0, -1 / 3, 0, 1 / 10)], erf(x), 1 / 8)


def power(x: Lazy, exponent: Lazy) -> Lazy:
    """As C's `pow`, in float64."""
    x, exponent = reused(x.astype("float64")), reused(exponent.astype("float64"))

    def signed(size: Expr, base: Expr, n: Expr) -> Expr:
        is_odd = n - gc.floor(n * 0.5) * 2
        whole = gc.select(equal(is_odd, 1) & (base + 1 / base < 0), -size, size)
        return gc.select((base < 0) & (base > -inf) & ~(n <= gc.floor(n)), nan, whole)

    def times(a: Expr, b: Expr) -> Expr:
        """`a * b`, but 0 if either is 0, even if the other is infinite or NaN."""
        return gc.select(equal(a, 0) | equal(b, 0), 0.0, a * b)

    size = exp(apply(times, log(absolute(x)), exponent, uses=3))
    return apply(signed, size, x, exponent, uses=6)


def whole_power(x: Lazy, exponent: Lazy) -> Lazy:
    """An integer to a whole power, exactly, by squaring."""
    x, exponent = reused(x), reused(exponent.astype("int64"))

    def step(place: int, r: Expr, factor: Expr, n: Expr) -> Expr:
        """`r * factor` if bit `place` of `n` is set. Multiplying shifts that bit into the sign."""
        is_set = n * (-(1 << 63) if place == 0 else 1 << 63 - place) < 0
        return gc.select(is_set, r * factor, r)

    result, factor = x.builder.constant(1, x.dtype), x
    for place in range(_EXPONENT_BITS):
        result = apply(partial(step, place), result, factor, exponent, uses=2)
        factor = square(factor)

    def finish(r: Expr, base: Expr, n: Expr) -> Expr:
        vanishes = (equal(base, 0) & (n > 0)) | ((n < 0) & ((base > 1) | (base < -1)))
        return gc.select(vanishes, 0, r)

    return apply(finish, result, x, exponent, uses=4)
