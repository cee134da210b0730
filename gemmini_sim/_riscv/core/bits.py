"""The operations of Zba, Zbb and Zbs that take more than a line."""

from gemmini_sim._native import compiled
from gemmini_sim._riscv.core.words import add, multiply, shift_right, sign_extend, zero_extend

_LOW_SEVEN_BITS, _LOWEST_BITS = 0x7F7F_7F7F_7F7F_7F7F, 0x0101_0101_0101_0101


@compiled
def rotate_right(value: int, amount: int) -> int:
    return shift_right(value, amount & 63) | value << (-amount & 63)


@compiled
def rotate_word_right(value: int, amount: int) -> int:
    return sign_extend(shift_right(value << 32 | zero_extend(value, 32), amount & 31), 32)


@compiled
def fill_nonzero_bytes(value: int) -> int:
    """ORC.B."""
    # A byte's top bit is set by a carry from the other seven, or by itself.
    tops = add(value & _LOW_SEVEN_BITS, _LOW_SEVEN_BITS) | value
    return multiply(tops >> 7 & _LOWEST_BITS, 0xFF)


@compiled
def reverse_bytes(value: int) -> int:
    result = 0
    for shift in range(0, 64, 8):
        result = result << 8 | value >> shift & 0xFF
    return result
