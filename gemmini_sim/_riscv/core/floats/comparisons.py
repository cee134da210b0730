"""Operations that order two values."""

from enum import IntEnum

from gemmini_sim._native import compiled
from gemmini_sim._riscv.core.floats.formats import MAGNITUDE, canonical_nan, is_nan, is_signaling
from gemmini_sim._riscv.core.floats.unit import INVALID, FloatUnit


class Relation(IntEnum):
    """The funct3 of FLE, FLT and FEQ."""

    AT_MOST = 0
    LESS = 1
    EQUAL = 2


@compiled
def _rank(value: int) -> int:
    """An integer in the order of the values, with -0 just below +0."""
    return value ^ MAGNITUDE if value < 0 else value


@compiled
def compare(unit: FloatUnit, precision: int, relation: int, a: int, b: int) -> bool:
    if is_nan(precision, a) | is_nan(precision, b):
        if (relation != Relation.EQUAL) | is_signaling(precision, a) | is_signaling(precision, b):
            unit.fflags |= INVALID
        return False
    if a == b or (a | b) & MAGNITUDE == 0:
        return relation != Relation.LESS
    return relation != Relation.EQUAL and _rank(a) < _rank(b)


@compiled
def extremum(unit: FloatUnit, precision: int, greatest: bool, a: int, b: int) -> int:
    """FMIN or FMAX. A NaN, even a signaling one, loses to a number."""
    if is_signaling(precision, a) | is_signaling(precision, b):
        unit.fflags |= INVALID
    if is_nan(precision, a):
        return canonical_nan(precision) if is_nan(precision, b) else b
    return a if is_nan(precision, b) or (_rank(a) > _rank(b)) == greatest else b
