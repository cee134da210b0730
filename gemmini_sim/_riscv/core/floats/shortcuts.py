"""The common case on the host's own doubles.

The host rounds to nearest even and reports no flags. That is enough when the mode is the same, the
inexact flag is already set, and the result is a normal number above the smallest: no other flag
can then be due. Each function gives 0 when the shortcut does not apply.
"""

import numpy as np

from gemmini_sim._native import compiled, float_from_bits
from gemmini_sim._riscv.core.floats.formats import (
    DOUBLE,
    MAGNITUDE,
    SIGN,
    SINGLE,
    bias,
    infinity,
    one,
    smallest_normal,
    to_register,
)
from gemmini_sim._riscv.core.floats.unit import INEXACT, FloatUnit, Rounding

_EXTRA_BITS = DOUBLE - SINGLE
_MIDPOINT = 1 << (_EXTRA_BITS - 1)


@compiled
def _applies(unit: FloatUnit, mode: int) -> bool:
    return mode == Rounding.NEAREST_EVEN and unit.fflags & INEXACT != 0


@compiled
def _to_host(precision: int, value: int) -> np.float64:
    if precision == SINGLE:
        return np.float64(float_from_bits(to_register(precision, value)))
    return np.int64(value).view(np.float64)


@compiled
def _from_host(precision: int, number: np.float64) -> int:
    bits = int(np.float64(number).view(np.int64))
    magnitude = bits & MAGNITUDE
    if precision == SINGLE:
        # Rounding twice can go wrong only when the first lands halfway between two singles.
        if magnitude & (2 * _MIDPOINT - 1) == _MIDPOINT:
            return 0
        rebias = (bias(DOUBLE) - bias(SINGLE)) << (SINGLE - 1)
        magnitude = ((magnitude >> (_EXTRA_BITS - 1)) + 1 >> 1) - rebias
    normal = smallest_normal(precision) < magnitude < infinity(precision)
    return bits & SIGN | magnitude if normal else 0


@compiled
def host_multiply_add(unit: FloatUnit, precision: int, mode: int, a: int, b: int, c: int) -> int:
    # A double holds the product of two singles exactly.
    rounds_once = precision == SINGLE or b == one(precision) or c & MAGNITUDE == 0
    if not (rounds_once and _applies(unit, mode)):
        return 0
    product = _to_host(precision, a) * _to_host(precision, b)
    return _from_host(precision, product + _to_host(precision, c))


@compiled
def host_divide(unit: FloatUnit, precision: int, mode: int, a: int, b: int) -> int:
    if not _applies(unit, mode):
        return 0
    return _from_host(precision, _to_host(precision, a) / _to_host(precision, b))
