"""Correctly rounded arithmetic in integers. Sums and products are cases of the multiply-add."""

from gemmini_sim._native import compiled, leading_zeros
from gemmini_sim._riscv.core.floats import formats
from gemmini_sim._riscv.core.floats.formats import DOUBLE, MAGNITUDE, SIGN, is_nan, is_signaling
from gemmini_sim._riscv.core.floats.rounding import WORKING_BITS, nan_result, pack, shift_sticky
from gemmini_sim._riscv.core.floats.unit import DIVIDE_BY_ZERO, FloatUnit, Rounding

# A product is two limbs, `high * 2**_LIMB + low`.
_LIMB = formats.UNPACKED_BITS
_LIMB_MASK = (1 << _LIMB) - 1
_HALF = _LIMB // 2
_HALF_MASK = (1 << _HALF) - 1

_DIGIT_BITS = 63 - DOUBLE
_QUOTIENT_DIGITS = 6
_ROOT_BITS = DOUBLE + 3


@compiled
def _wide_product(a: int, b: int) -> tuple[int, int]:
    a_high, a_low, b_high, b_low = a >> _HALF, a & _HALF_MASK, b >> _HALF, b & _HALF_MASK
    middle = a_high * b_low + a_low * b_high
    low = a_low * b_low + ((middle & _HALF_MASK) << _HALF)
    return a_high * b_high + (middle >> _HALF) + (low >> _LIMB), low & _LIMB_MASK


@compiled
def _wide_shift_sticky(high: int, low: int, shift: int) -> tuple[int, int]:
    if shift >= _LIMB:
        return 0, shift_sticky(high, shift - _LIMB) | (low != 0)
    return high >> shift, high << (_LIMB - shift) & _LIMB_MASK | shift_sticky(low, shift)


@compiled
def _finite_multiply_add(unit: FloatUnit, precision: int, mode: int, a: int, b: int, c: int) -> int:
    a_significand, a_exponent = formats.unpack(precision, a)
    b_significand, b_exponent = formats.unpack(precision, b)
    c_high, c_exponent = formats.unpack(precision, c)
    high, low = _wide_product(a_significand, b_significand)
    sign, exponent = (a ^ b) & SIGN, a_exponent + b_exponent

    # Both terms end in 14 zeros or more, so a shift loses bits only when little can cancel.
    distance = exponent - (c_exponent - _LIMB) if c_high else 0
    c_high, c_low = _wide_shift_sticky(c_high, 0, max(distance, 0))
    if distance < 0:
        high, low = _wide_shift_sticky(high, low, -distance)
        exponent -= distance

    direction = 1 if c & SIGN == sign else -1
    low += direction * c_low
    high += direction * c_high + (low >> _LIMB)
    low &= _LIMB_MASK
    if high < 0:
        sign, high, low = sign ^ SIGN, -high - (low != 0), -low & _LIMB_MASK
    if high | low == 0:
        return _cancelled(mode)
    shift = min(leading_zeros(high) - (64 - WORKING_BITS), _LIMB)
    significand = high << shift | shift_sticky(low, _LIMB - shift)
    return pack(unit, precision, mode, sign, significand, exponent + _LIMB - shift)


@compiled
def _cancelled(mode: int) -> int:
    """The zero that is the sum of opposite terms."""
    return SIGN if mode == Rounding.DOWN else 0


@compiled
def multiply_add(unit: FloatUnit, precision: int, mode: int, a: int, b: int, c: int) -> int:
    """a * b + c, rounded once."""
    inf, sign = formats.infinity(precision), (a ^ b) & SIGN
    smaller, larger = min(a & MAGNITUDE, b & MAGNITUDE), max(a & MAGNITUDE, b & MAGNITUDE)
    zero_times_infinity = smaller == 0 and larger == inf
    if larger > inf or is_nan(precision, c) or zero_times_infinity:
        signals = is_signaling(precision, a) | is_signaling(precision, b)
        signals |= is_signaling(precision, c)
        return nan_result(unit, precision, signals | zero_times_infinity)
    if larger == inf:
        return nan_result(unit, precision, True) if c == (sign ^ SIGN) | inf else sign | inf
    if smaller == 0 or c & MAGNITUDE == inf:
        return _cancelled(mode) if c == sign ^ SIGN else c
    return _finite_multiply_add(unit, precision, mode, a, b, c)


@compiled
def divide(unit: FloatUnit, precision: int, mode: int, a: int, b: int) -> int:
    inf, sign = formats.infinity(precision), (a ^ b) & SIGN
    dividend, divisor = a & MAGNITUDE, b & MAGNITUDE
    if max(dividend, divisor) > inf:
        return nan_result(unit, precision, is_signaling(precision, a) | is_signaling(precision, b))
    if dividend == divisor and (divisor == 0 or divisor == inf):
        return nan_result(unit, precision, True)
    if dividend == inf:
        return sign | inf
    if divisor == inf:
        return sign
    if divisor == 0:
        unit.fflags |= DIVIDE_BY_ZERO
        return sign | inf

    remainder, a_exponent = formats.unpack(precision, a)
    divisor, b_exponent = formats.unpack(precision, b)
    remainder >>= formats.UNPACKED_BITS - DOUBLE
    divisor >>= formats.UNPACKED_BITS - DOUBLE
    quotient = 0
    for _ in range(_QUOTIENT_DIGITS):
        digit = (remainder << _DIGIT_BITS) // divisor
        remainder = (remainder << _DIGIT_BITS) - digit * divisor
        quotient = (quotient << _DIGIT_BITS) + digit
    exponent = a_exponent - b_exponent - _QUOTIENT_DIGITS * _DIGIT_BITS
    return pack(unit, precision, mode, sign, quotient | (remainder != 0), exponent)


@compiled
def square_root(unit: FloatUnit, precision: int, mode: int, a: int) -> int:
    if is_nan(precision, a):
        return nan_result(unit, precision, is_signaling(precision, a))
    if a & MAGNITUDE == 0 or a == formats.infinity(precision):
        return a
    if a < 0:
        return nan_result(unit, precision, True)

    radicand, exponent = formats.unpack(precision, a)
    radicand >>= exponent & 1
    root = remainder = 0
    for _ in range(_ROOT_BITS):
        remainder = remainder << 2 | radicand >> (_LIMB - 2)
        radicand = radicand << 2 & _LIMB_MASK
        trial = root << 2 | 1
        fits = remainder >= trial
        remainder -= trial * fits
        root = root << 1 | fits
    exponent = ((exponent + 1) >> 1) + _HALF - _ROOT_BITS
    return pack(unit, precision, mode, 0, root | (remainder != 0), exponent)
