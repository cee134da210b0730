"""Arithmetic on elements that the front ends share, built from the compiler's operations."""

import gemmini_compiler as gc
from gemmini_compiler._ir import Expr, Operand


def equal(a: Expr, b: Operand) -> Expr:
    return (a <= b) & (a >= b)


def is_number(value: Expr) -> Expr:
    return value <= value


def absolute(value: Expr) -> Expr:
    return gc.select(value <= 0, 0 - value, value)


def quotient(a: Expr, b: Expr) -> Expr:
    """Integer division, rounded toward 0."""

    def estimate(dividend: Expr) -> Expr:
        return (dividend.astype("float64") / b.astype("float64")).astype(a.dtype)

    first = estimate(a)
    if a.dtype != "int64":
        return first
    # A float64 has 53 bits. Dividing the remainder leaves a quotient that is at most 1 too large.
    second = first + estimate(a - first * b)
    rest = a - second * b
    too_large = ((rest < 0) & (a > 0)) | ((rest > 0) & (a < 0))
    return second - gc.select(too_large, gc.select(second < 0, gc.cast(-1, a.dtype), 1), 0)
