"""One representation for binary16, binary32 and binary64.

A format is named by its `precision`, the bits in its significand. A *value* of any is an int64
with the sign in bit 63 and the exponent and fraction in the low bits, where the format has them.
So `value < 0` is the sign, and magnitudes compare as integers.
"""

from gemmini_sim._native import compiled, leading_zeros

HALF = 11
SINGLE = 24
DOUBLE = 53

SIGN = -(1 << 63)
MAGNITUDE = (1 << 63) - 1

UNPACKED_BITS = 60
"""The width of an unpacked significand. Two of them add up within an int64."""


@compiled
def width(precision: int) -> int:
    return 32 if precision == SINGLE else 64 if precision == DOUBLE else 16


@compiled
def bias(precision: int) -> int:
    return 127 if precision == SINGLE else 1023 if precision == DOUBLE else 15


@compiled
def one(precision: int) -> int:
    return bias(precision) << (precision - 1)


@compiled
def infinity(precision: int) -> int:
    return 0xFF << 23 if precision == SINGLE else 0x7FF << 52 if precision == DOUBLE else 0x1F << 10


@compiled
def smallest_normal(precision: int) -> int:
    return 1 << (precision - 1)


@compiled
def canonical_nan(precision: int) -> int:
    return infinity(precision) | 1 << (precision - 2)


@compiled
def is_nan(precision: int, value: int) -> bool:
    return value & MAGNITUDE > infinity(precision)


@compiled
def is_signaling(precision: int, value: int) -> bool:
    return infinity(precision) < value & MAGNITUDE < canonical_nan(precision)


@compiled
def from_register(precision: int, bits: int) -> int:
    """The value in a register. A narrow one that is not NaN-boxed reads as the canonical NaN."""
    if precision == DOUBLE:
        return bits
    size = width(precision)
    if bits >> size != -1:
        return canonical_nan(precision)
    return bits << (64 - size) & SIGN | bits & ((1 << (size - 1)) - 1)


@compiled
def boxed(size: int, bits: int) -> int:
    """A register that holds the low `size` bits."""
    return bits if size == 64 else bits | -1 << size


@compiled
def to_register(precision: int, value: int) -> int:
    size = width(precision)
    return boxed(size, (value & SIGN) >> (64 - size) | value)


@compiled
def unpack(precision: int, value: int) -> tuple[int, int]:
    """A finite magnitude as `significand * 2**exponent`, with the top unpacked bit set unless 0."""
    magnitude = value & MAGNITUDE
    biased = max(magnitude >> (precision - 1), 1)
    significand = magnitude - ((biased - 1) << (precision - 1))
    shift = leading_zeros(significand) - (64 - UNPACKED_BITS)
    return significand << shift, biased - bias(precision) - (precision - 1) - shift


@compiled
def classify(precision: int, value: int) -> int:
    """FCLASS: bits 0 to 7 run from -inf to +inf, then come signaling and quiet NaNs."""
    if is_nan(precision, value):
        return 1 << 8 if is_signaling(precision, value) else 1 << 9
    magnitude = value & MAGNITUDE
    rank = (
        (magnitude > 0)
        + (magnitude >= smallest_normal(precision))
        + (magnitude == infinity(precision))
    )
    return 1 << (3 - rank if value < 0 else 4 + rank)
