"""The graph's operations on elements, in the compiler's. A bool is a uint8 of 0 or 1."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from math import factorial, inf, nan, pi

import numpy as np

import gemmini_compiler as gc
from gemmini_compiler._ir import (
    ELEMENT_BYTES,
    Const,
    Expr,
    MultiplyAdd,
    Operand,
    Pick,
    Select,
    binary,
    is_float,
)
from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.lower.lazy import Lazy, apply, reused
from gemmini_kernels._graph.program import carrier

_TRUE, _FALSE = Const(1, "uint8"), Const(0, "uint8")
_PI = pi, 1.2246467991473532e-16
"""The float64 nearest to it, and the rest."""
_LARGEST_ANGLE = 2.0**44
_EXPONENT_BITS = 6
"""A higher power of anything but 0, 1 and -1 overflows int64."""


def _truth(condition: Expr) -> Expr:
    return gc.select(condition, _TRUE, _FALSE)


def _holds(truth: Expr) -> Expr:
    is_test = isinstance(truth, Select) and (truth.chosen, truth.otherwise) == (_TRUE, _FALSE)
    return truth.condition if isinstance(truth, Select) and is_test else truth > 0


def _equal(a: Expr, b: Operand) -> Expr:
    return (a <= b) & (a >= b)


def _absolute(value: Expr) -> Expr:
    return value if value.dtype == "uint8" else gc.select(value <= 0, 0 - value, value)


def _quotient(a: Expr, b: Expr) -> Expr:
    """Integers round toward 0."""

    def estimate(dividend: Expr) -> Expr:
        return (dividend.astype("float64") / b.astype("float64")).astype(a.dtype)

    if a.dtype != "int64":
        return a / b if is_float(a.dtype) else estimate(a)
    # A float64 has 53 bits. Dividing the remainder leaves a quotient that is at most 1 too large.
    second = (first := estimate(a)) + estimate(a - first * b)
    rest = a - second * b
    too_large = ((rest < 0) & (a > 0)) | ((rest > 0) & (a < 0))
    return second - gc.select(too_large, gc.select(second < 0, gc.cast(-1, a.dtype), 1), 0)


def _log1p(x: Expr) -> Expr:
    """The logarithm of the rounded `1 + x`, and the first-order term for what rounding lost."""
    whole = x + 1
    return gc.log(whole) + gc.select((whole > 0) & (x < 1), (x - (whole - 1)) / whole, 0)


def _real_power(x: Expr, exponent: Expr) -> Expr:
    """As C's `pow`."""
    base, n = x.astype("float64"), exponent.astype("float64")
    size = gc.exp(gc.select(_equal(n, 0) | _equal(base * base, 1), 0, gc.log(_absolute(base)) * n))
    is_odd = _equal(n - gc.floor(n * 0.5) * 2, 1)
    sign = gc.select(is_odd & (base + 1 / base < 0), gc.cast(-1, "float64"), 1)
    has_no_root = (base < 0) & (base > -inf) & ~(n <= gc.floor(n))
    return (size * gc.select(has_no_root, nan, sign)).astype(x.dtype)


def _whole_power(x: Lazy, exponent: Lazy) -> Lazy:
    """An integer to a whole power, exactly, by squaring."""

    def step(place: int, r: Expr, factor: Expr, n: Expr) -> Expr:
        return gc.select(binary("bit_and", n, 1 << place) > 0, r * factor, r)

    def finish(r: Expr, base: Expr, n: Expr) -> Expr:
        vanishes = (_equal(base, 0) & (n > 0)) | ((n < 0) & ~_equal(_absolute(base), 1))
        return gc.select(vanishes, 0, r)

    result, factor, exponent = apply(lambda v: gc.cast(1, v.dtype), x), reused(x), reused(exponent)
    for place in range(_EXPONENT_BITS):
        result = apply(partial(step, place), result, factor, exponent, uses=2)
        factor = apply(lambda v: v * v, factor, uses=2)
    return apply(finish, result, x, exponent, uses=6)


def divided(x: Lazy, divisor: Lazy) -> Lazy:
    """A float32 quotient, by a product. None is so near a tie that a float64's error crosses it."""
    if divisor.load:
        inverse = x.builder.constant(divisor.shape, "float64", lambda: _inverse(divisor.data))
    else:
        inverse = apply(lambda v: 1 / v.astype("float64"), divisor, dtype="float64").keep()
    return apply(lambda a, b: (a.astype("float64") * b).astype("float32"), x, inverse)


def _inverse(array: g.Array) -> g.Array:
    with np.errstate(divide="ignore"):
        return np.asarray(1 / array.astype(np.float64))


def _sine(x: Lazy, turn: float) -> Lazy:
    """`sin(x + turn * pi)`. Beyond `_LARGEST_ANGLE` the remainder is not known, so it gives NaN."""

    def remainder(angle: Expr, n: Expr) -> Expr:
        rest, sign = angle.astype("float64"), (gc.floor(n * 0.5) * 2 - n) * 2 + 1
        for part in _PI:
            rest = MultiplyAdd(n - turn, gc.cast(-part, "float64"), rest)
        return gc.select(n * n < _LARGEST_ANGLE**2, rest * sign, nan)

    def series(r: Expr) -> Expr:
        terms = ((-1) ** n / factorial(2 * n + 1) for n in range(10, -1, -1))
        total = reduce(lambda high, c: high * (r * r) + c, terms, gc.cast(0, "float64"))
        return (total * r).astype(x.dtype)

    halves = apply(lambda v: gc.round(v.astype("float64") / pi + turn), reused(x), dtype="float64")
    rest = apply(remainder, x, halves.keep(), dtype="float64", uses=7).keep()
    return apply(series, rest, dtype=x.dtype, uses=23)


_FUNCTIONS: dict[str, tuple[Callable[..., Expr], int]] = {
    # With how often each reads an operand.
    **{name: (getattr(operator, name), 1) for name in ("add", "sub", "mul", "neg")},
    **{name: (getattr(gc, name), 1) for name in ("sqrt", "floor", "round")},
    **{name: (getattr(gc, name), 1) for name in ("exp", "log", "tanh", "erf")},
    **{name: (partial(binary, name), 1) for name in ("bit_and", "bit_or", "bit_xor")},
    **{name: (partial(binary, name), 1) for name in ("shift_left", "shift_right")},
    "max": (gc.maximum, 1),
    "min": (gc.minimum, 1),
    "div": (_quotient, 1),
    "abs": (_absolute, 3),
    "sigmoid": (lambda x: 1 / (gc.exp(-x) + 1), 1),
    "log1p": (_log1p, 6),
    "pow": (_real_power, 12),
    "eq": (lambda a, b: _truth(_equal(a, b)), 2),
    "lt": (lambda a, b: _truth(a < b), 1),
    "le": (lambda a, b: _truth(a <= b), 1),
    "where": (lambda test, a, b: gc.select(_holds(test), a, b), 1),
}


def converted(value: Expr, dtype: str) -> Expr:
    """`value` as a `dtype`, in that type's carrier."""
    if dtype == "bool":
        wide = value.astype("float32") if value.dtype in g.HALVES else value
        return _truth(~_equal(wide, 0))
    if (held := carrier(dtype)) == dtype:
        return value.astype(dtype)
    most = (1 << 4 * ELEMENT_BYTES[held]) - 1
    if is_float(value.dtype):
        return gc.minimum(gc.maximum(value.astype(held), 0), most)
    return binary("bit_and", value.astype(held), most)


def _clipped(op: g.Clip, x: Expr) -> Expr:
    x = x if op.low == -inf else gc.maximum(x, op.low)
    return x if op.high == inf else gc.minimum(x, op.high)


def clipped(op: g.Clip, x: Lazy) -> Lazy:
    return x if op == g.Clip() else apply(partial(_clipped, op), x)


def elementwise(node: g.Node, operands: list[Lazy]) -> Lazy:
    op, dtype = node.op, carrier(node.dtype)
    if isinstance(op, g.Clip):
        return clipped(op, operands[0])
    if isinstance(op, g.Check):
        return apply(lambda x: Pick(1 - x, 1).astype("uint8"), *operands)
    if not isinstance(op, g.Apply):
        uses = 2 if node.dtype == "bool" else 1
        return apply(lambda x: converted(x, node.dtype), *operands, dtype=dtype, uses=uses)
    if op.name in ("sin", "cos"):
        return _sine(operands[0], 0.5 * (op.name == "cos"))
    if (op.name, dtype) == ("div", "float32") and operands[1].count < node.count:
        return divided(*operands)
    function, uses = _FUNCTIONS[op.name]
    if op.name == "pow" and not is_float(dtype):
        result = _whole_power(*operands)
    else:
        uses = 24 if (op.name, dtype) == ("div", "int64") else uses
        result = apply(function, *operands, dtype=dtype, uses=uses)
    wraps = dtype != node.dtype != "bool"
    return apply(lambda x: converted(x, node.dtype), result) if wraps else result
