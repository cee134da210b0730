"""A fast path for the common case, using the native doubles of the computer that simulates.

Those round to nearest even and report no flags. That is enough when the mode is the same, the
inexact flag is already set, and the result is a normal number above the smallest: no other flag
can then be due. Each function gives 0 when the fast path does not apply.
"""

from gemmini_sim._native import (
    Double,
    bits_of_double,
    compiled,
    double_from_bits,
    emitted_by,
    float_from_bits,
    to_double,
)
from gemmini_sim._riscv.core.floats import formats
from gemmini_sim._riscv.core.floats.formats import DOUBLE, MAGNITUDE, SIGN, SINGLE
from gemmini_sim._riscv.core.floats.unit import INEXACT, FloatUnit, Rounding

_EXTRA_BITS = DOUBLE - SINGLE
_MIDPOINT = 1 << (_EXTRA_BITS - 1)


@emitted_by(lambda builder, *terms: builder.fma(*terms))
def _fused(a: Double, b: Double, c: Double) -> Double:
    """`a * b + c`, rounded once. A processor that cannot do so calls the C library."""
    raise NotImplementedError


@compiled
def _applies(unit: FloatUnit, mode: int) -> bool:
    return mode == Rounding.NEAREST_EVEN and unit.fflags & INEXACT != 0


@compiled
def _to_native(precision: int, value: int) -> float:
    if precision == SINGLE:
        return to_double(float_from_bits(formats.to_register(precision, value)))
    return double_from_bits(value)


@compiled
def _from_native(precision: int, number: float) -> int:
    bits = bits_of_double(number)
    magnitude = bits & MAGNITUDE
    if precision == SINGLE:
        # Rounding twice can go wrong only when the first lands halfway between two singles.
        if magnitude & (2 * _MIDPOINT - 1) == _MIDPOINT:
            return 0
        rebias = (formats.bias(DOUBLE) - formats.bias(SINGLE)) << (SINGLE - 1)
        magnitude = ((magnitude >> (_EXTRA_BITS - 1)) + 1 >> 1) - rebias
    normal = formats.smallest_normal(precision) < magnitude < formats.infinity(precision)
    return bits & SIGN | magnitude if normal else 0


@compiled
def native_multiply_add(unit: FloatUnit, precision: int, mode: int, a: int, b: int, c: int) -> int:
    if not _applies(unit, mode):
        return 0
    first, second = _to_native(precision, a), _to_native(precision, b)
    # A double holds the product of two singles exactly.
    if precision == SINGLE or b == formats.one(precision) or c & MAGNITUDE == 0:
        return _from_native(precision, first * second + _to_native(precision, c))
    return _from_native(precision, _fused(first, second, _to_native(precision, c)))


@compiled
def native_divide(unit: FloatUnit, precision: int, mode: int, a: int, b: int) -> int:
    if not _applies(unit, mode):
        return 0
    return _from_native(precision, _to_native(precision, a) / _to_native(precision, b))
