"""The floating-point unit's architectural state."""

from enum import IntEnum
from typing import Annotated

from gemmini_sim._native import Items, Record

# The bits of fflags.
INEXACT = 1
UNDERFLOW = 2
OVERFLOW = 4
DIVIDE_BY_ZERO = 8
INVALID = 16


class Rounding(IntEnum):
    """The values of frm and of an instruction's rm field."""

    NEAREST_EVEN = 0
    TOWARD_ZERO = 1
    DOWN = 2
    UP = 3
    NEAREST_AWAY = 4
    DYNAMIC = 7


class FloatUnit(Record):
    """A half or a single in `f` is NaN-boxed: the bits above it are ones."""

    f: Annotated[Items[int], 32]
    fflags: int
    frm: int
    result: int
    """What the last instruction with an integer destination gave."""
