"""FCVT: between two formats, and between a format and integers."""

from gemmini_sim._native import compiled
from gemmini_sim._riscv.core.floats import formats
from gemmini_sim._riscv.core.floats.formats import MAGNITUDE, SIGN, infinity, is_nan, unpack
from gemmini_sim._riscv.core.floats.rounding import WORKING_BITS, nan_result, pack, round_off
from gemmini_sim._riscv.core.floats.unit import INEXACT, INVALID, FloatUnit
from gemmini_sim._riscv.core.words import sign_extend

# An integer type is named by FCVT's rs2 field, which is made of these bits.
UNSIGNED = 1
LONG = 2

_WORD_MASK = (1 << 32) - 1


@compiled
def change_format(unit: FloatUnit, precision: int, mode: int, source: int, value: int) -> int:
    """`value`, whose precision is `source`, in the format of `precision`."""
    if is_nan(source, value):
        return nan_result(unit, precision, formats.is_signaling(source, value))
    if value & MAGNITUDE == infinity(source):
        return value & SIGN | infinity(precision)
    significand, exponent = unpack(source, value)
    return pack(unit, precision, mode, value & SIGN, significand, exponent)


@compiled
def from_integer(unit: FloatUnit, precision: int, mode: int, kind: int, bits: int) -> int:
    if not kind & LONG:
        bits = bits & _WORD_MASK if kind & UNSIGNED else sign_extend(bits, 32)
    sign = 0 if kind & UNSIGNED else bits & SIGN
    # The magnitude may take all 64 bits.
    magnitude, exponent = -bits if sign else bits, 0
    if magnitude >> WORKING_BITS:
        magnitude, exponent = magnitude >> 2 & (1 << WORKING_BITS) - 1 | (magnitude & 3 != 0), 2
    return pack(unit, precision, mode, sign, magnitude, exponent)


@compiled
def to_integer(unit: FloatUnit, precision: int, mode: int, kind: int, value: int) -> int:
    """The value for rd. An input out of range saturates, and a NaN gives the upper limit."""
    negative = value < 0 and not is_nan(precision, value)
    if kind & UNSIGNED:
        limit = 0 if negative else -1 if kind & LONG else _WORD_MASK
    else:
        limit = (MAGNITUDE if kind & LONG else _WORD_MASK >> 1) + negative

    significand, exponent = unpack(precision, value)
    if exponent < 0:
        magnitude, inexact = round_off(mode, value, significand, -exponent)
    else:
        magnitude, inexact = significand << min(exponent, 63), False
    # Flipping the top bit makes the comparison an unsigned one.
    is_huge = exponent > 64 - formats.UNPACKED_BITS or value & MAGNITUDE >= infinity(precision)
    if is_huge or magnitude ^ SIGN > limit ^ SIGN:
        unit.fflags |= INVALID
        magnitude = limit
    elif inexact:
        unit.fflags |= INEXACT
    bits = -magnitude if negative else magnitude
    return bits if kind & LONG else sign_extend(bits, 32)
