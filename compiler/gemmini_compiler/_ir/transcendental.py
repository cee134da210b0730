"""exp, log, tanh and erf as straight-line arithmetic, so that every back end gives the same bits.

Each is within 3 ulp. No formula branches on its operand's range, so several can be interleaved.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, reduce

import numpy as np

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.expressions import Expr, Limit, MultiplyAdd, Operand, Reinterpret

_FRACTION_BITS = {"float32": 23, "float64": 52}
_BIAS = {"float32": 127, "float64": 1023}
_LN2_HIGH = 0.693359375
"""It has so few bits that its product with any exponent is exact."""
_LN2_LOW = -2.1219444005469058e-4
_ERF_IS_ONE = 3.92
_ERF_DEGREE = 16


def _fma(a: Expr, b: Operand, c: Operand) -> Expr:
    return MultiplyAdd(a, x.as_expr(b, a.dtype), x.as_expr(c, a.dtype))


def _horner(value: Expr, coefficients: Sequence[Operand]) -> Expr:
    """The constant term comes first."""
    highest = x.as_expr(coefficients[-1], value.dtype)
    return reduce(lambda total, each: _fma(total, value, each), coefficients[-2::-1], highest)


def _within(value: Expr, bound: float) -> Expr:
    low, high = x.as_expr(-bound, value.dtype), x.as_expr(bound, value.dtype)
    return Limit("min", Limit("max", value, low), high)


def _unless_nan(value: Expr, number: float) -> Expr:
    """A coefficient that brings back the NaN that `_within` drops."""
    return x.select(value <= value, x.Real(number, value.dtype), math.nan)


def _split(value: Expr, times: int) -> tuple[Expr, Expr]:
    """`2**n` and `r`, where `value` is `n * times * ln(2) + r` and `r` is as small as can be."""
    bits = _FRACTION_BITS[value.dtype]
    # Adding this rounds to a whole number, and leaves its biased exponent in the lowest bits.
    rounder = 1.5 * 2**bits + _BIAS[value.dtype]
    raised = _fma(value, 1 / math.log(2) / times, rounder)
    n = raised - rounder
    rest = _fma(n, -_LN2_LOW * times, _fma(n, -_LN2_HIGH * times, value))
    return Reinterpret(x.binary("shift_left", Reinterpret(raised), bits)), rest


def _exp(value: Expr) -> Expr:
    bound, terms = (105.0, 10) if value.dtype == "float32" else (750.0, 18)
    # Half of the exponent is in range even where the result overflows or is subnormal.
    root, rest = _split(_within(value, bound), 2)
    tail = _horner(rest, [1 / math.factorial(n) for n in range(1, terms)])
    return _fma(tail, rest, _unless_nan(value, 1.0)) * root * root


def _tanh(value: Expr) -> Expr:
    """`e / (e + 2)`, where `e = exp(2x) - 1` is computed without cancellation."""
    bound, terms = (10.0, 8) if value.dtype == "float32" else (20.0, 14)
    power, rest = _split(_within(value, bound) * 2, 1)
    tail = _horner(rest, [1 / math.factorial(n) for n in range(2, terms)])
    excess = _fma(_fma(rest * rest, tail, rest), power, power - _unless_nan(value, 1.0))
    return excess / (excess + 2)


def _log(value: Expr) -> Expr:
    """The series of `2 atanh((m - 1) / (m + 1))`, for a mantissa `m` between √½ and √2."""
    wide, terms = value.astype("float64"), 5 if value.dtype == "float32" else 11
    is_tiny = wide < 2.0**-1000
    bits = Reinterpret(wide * x.select(is_tiny, x.Real(2.0**100, "float64"), 1.0))
    n = x.binary("shift_right", bits - int(np.float64(math.sqrt(0.5)).view(np.int64)), 52)
    mantissa = Reinterpret(bits - x.binary("shift_left", n, 52))
    ratio = (mantissa - 1) / (mantissa + 1)
    exponent = n.astype("float64") - x.select(is_tiny, x.Real(100.0, "float64"), 0.0)
    below = x.select(wide >= 0, x.Real(-math.inf, "float64"), math.nan)
    special = x.select(wide > 0, x.select(wide < math.inf, 0.0, wide), below)
    series = _horner(ratio * ratio, [2 / (2 * k + 1) for k in range(terms)])
    return _fma(ratio, series, _fma(exponent, math.log(2), special)).astype(value.dtype)


@cache
def _erf_series() -> list[float]:
    """`erf(x) / x`, as a polynomial in a `t` that runs from -1 to 1 with `x * x`."""
    ts = np.cos(np.linspace(0, math.pi, 400)[:-1])
    places = _ERF_IS_ONE * np.sqrt((ts + 1) / 2)
    ratios = np.vectorize(math.erf)(places) / places
    series = np.polynomial.chebyshev.chebfit(ts, ratios, _ERF_DEGREE, w=1 / ratios)
    # The last digits depend on the computer's library.
    return [*map(float, np.polynomial.chebyshev.cheb2poly(series.round(11)))]


def _erf(value: Expr) -> Expr:
    wide = _within(value, _ERF_IS_ONE).astype("float64")
    series = _horner(_fma(wide * wide, 2 / _ERF_IS_ONE**2, -1), _erf_series())
    return (series * wide).astype("float32") * _unless_nan(value, 1.0)


DEFINITIONS: dict[str, Callable[[Expr], Expr]] = {
    "exp": _exp,
    "log": _log,
    "tanh": _tanh,
    "erf": _erf,
}
