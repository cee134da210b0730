"""Rounds an exact result to a value, and sets the exception flags."""

from gemmini_sim._native import compiled, leading_zeros
from gemmini_sim._riscv.core.floats.formats import bias, canonical_nan, infinity
from gemmini_sim._riscv.core.floats.unit import (
    INEXACT,
    INVALID,
    OVERFLOW,
    UNDERFLOW,
    FloatUnit,
    Rounding,
)

WORKING_BITS = 62
"""The widest significand that can be rounded: the increment must not reach the sign bit."""


@compiled
def shift_sticky(bits: int, shift: int) -> int:
    """Shift a non-negative number right, and set its lowest bit if a set bit was lost."""
    shift = min(shift, 63)
    kept = bits >> shift
    return kept | (kept << shift != bits)


@compiled
def round_off(mode: int, sign: int, significand: int, shift: int) -> tuple[int, bool]:
    """Drop `shift` low bits, one or more. Gives the rest, rounded, and whether it is inexact."""
    if shift > WORKING_BITS:
        significand, shift = min(significand, 1), WORKING_BITS
    dropped = (1 << shift) - 1
    if mode == Rounding.NEAREST_EVEN:
        increment = (dropped >> 1) + (significand >> shift & 1)
    elif mode == Rounding.NEAREST_AWAY:
        increment = (dropped >> 1) + 1
    else:
        increment = 0 if _truncates(mode, sign) else dropped
    return (significand + increment) >> shift, significand & dropped != 0


@compiled
def _truncates(mode: int, sign: int) -> bool:
    toward_zero = Rounding.UP if sign < 0 else Rounding.DOWN
    return mode == Rounding.TOWARD_ZERO or mode == toward_zero


@compiled
def pack(
    unit: FloatUnit, precision: int, mode: int, sign: int, significand: int, exponent: int
) -> int:
    """The value for `significand * 2**exponent`. `sign` is `SIGN` or 0.

    A significand whose lowest bit is sticky must be two bits wider than `precision`, or more.
    """
    if significand == 0:
        return sign
    spare = leading_zeros(significand) - (64 - WORKING_BITS)
    significand <<= spare
    biased = exponent - spare + WORKING_BITS - 1 + bias(precision)
    shift = WORKING_BITS - precision
    flags = INEXACT
    if biased < 1:
        # Tininess is judged after rounding, as if the exponent had no lower bound.
        if biased + (round_off(mode, sign, significand, shift)[0] >> precision) < 1:
            flags |= UNDERFLOW
        shift += 1 - biased
        biased = 1
    rounded, inexact = round_off(mode, sign, significand, shift)
    # The leading bit of `rounded` adds 1 to the exponent field, and a carry out of it adds 2.
    if biased - 1 + (rounded >> (precision - 1)) > 2 * bias(precision):
        unit.fflags |= OVERFLOW | INEXACT
        return sign | infinity(precision) - _truncates(mode, sign)
    if inexact:
        unit.fflags |= flags
    return sign | ((biased - 1) << (precision - 1)) + rounded


@compiled
def nan_result(unit: FloatUnit, precision: int, invalid: bool) -> int:
    """The only NaN that an operation gives: payloads do not propagate."""
    if invalid:
        unit.fflags |= INVALID
    return canonical_nan(precision)
