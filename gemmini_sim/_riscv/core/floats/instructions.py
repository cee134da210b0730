"""Decoding of F, D and Zfh instructions."""

from enum import IntEnum

from gemmini_sim._native import compiled, entry
from gemmini_sim._riscv.core.floats import conversions, formats
from gemmini_sim._riscv.core.floats.arithmetic import divide, multiply_add, square_root
from gemmini_sim._riscv.core.floats.comparisons import Relation, compare, extremum
from gemmini_sim._riscv.core.floats.conversions import LONG, UNSIGNED
from gemmini_sim._riscv.core.floats.formats import (
    DOUBLE,
    HALF,
    MAGNITUDE,
    SIGN,
    SINGLE,
    from_register,
)
from gemmini_sim._riscv.core.floats.shortcuts import native_divide, native_multiply_add
from gemmini_sim._riscv.core.floats.unit import FloatUnit, Rounding
from gemmini_sim._riscv.core.words import sign_extend


class Effect(IntEnum):
    """What an instruction did. An illegal one changes nothing."""

    ILLEGAL = 0
    FLOAT = 1
    """It wrote f[rd]."""
    INTEGER = 2
    """It left the value for x[rd] in `result`."""


class Operation(IntEnum):
    """funct5 under the OP-FP opcode."""

    ADD = 0
    SUBTRACT = 1
    MULTIPLY = 2
    DIVIDE = 3
    INJECT_SIGN = 4
    EXTREMUM = 5
    CHANGE_FORMAT = 8
    SQUARE_ROOT = 11
    COMPARE = 20
    TO_INTEGER = 24
    FROM_INTEGER = 26
    MOVE_OUT_OR_CLASSIFY = 28
    MOVE_IN = 30


_PRECISIONS = SINGLE, DOUBLE, HALF
"""By an instruction's fmt."""
_OP_FP = 0x53
# The four fused opcodes are this one with any of the two negations.
_FUSED = 0x43
NEGATE_ADDEND = 4
NEGATE_PRODUCT = 8


@compiled
def _write_float(unit: FloatUnit, instruction: int, precision: int, value: int) -> Effect:
    unit.f[instruction >> 7 & 31] = formats.to_register(precision, value)
    return Effect.FLOAT


@compiled
def _write_integer(unit: FloatUnit, result: int) -> Effect:
    unit.result = result
    return Effect.INTEGER


@compiled
def _terms(
    unit: FloatUnit, instruction: int, precision: int, a: int, b: int
) -> tuple[int, int, int]:
    """A sum, a difference, a product or a fused operation as the terms of a multiply-add."""
    operation = rs3 = instruction >> 27 & 31
    if instruction & 0x7F != _OP_FP:
        c = from_register(precision, unit.f[rs3])
        a ^= SIGN if instruction & NEGATE_PRODUCT else 0
        return a, b, c ^ SIGN if instruction & NEGATE_ADDEND else c
    if operation == Operation.MULTIPLY:
        # Only the zero of the product's own sign leaves it unchanged in every mode.
        return a, b, (a ^ b) & SIGN
    return a, formats.one(precision), b ^ SIGN if operation == Operation.SUBTRACT else b


@compiled
def _execute_rounded(
    unit: FloatUnit, instruction: int, precision: int, a: int, b: int, integer_operand: int
) -> Effect:
    """The instructions whose funct3 is a rounding mode."""
    operation, rs2, mode = instruction >> 27 & 31, instruction >> 20 & 31, instruction >> 12 & 7
    if mode == Rounding.DYNAMIC:
        mode = unit.frm & 7
    if mode > Rounding.NEAREST_AWAY:
        return Effect.ILLEGAL

    if instruction & 0x7F != _OP_FP or operation <= Operation.MULTIPLY:
        a, b, c = _terms(unit, instruction, precision, a, b)
        value = 0 if precision == HALF else native_multiply_add(unit, precision, mode, a, b, c)
        value = value or multiply_add(unit, precision, mode, a, b, c)
    elif operation == Operation.DIVIDE:
        value = 0 if precision == HALF else native_divide(unit, precision, mode, a, b)
        value = value or divide(unit, precision, mode, a, b)
    elif operation == Operation.SQUARE_ROOT and rs2 == 0:
        value = square_root(unit, precision, mode, a)
    elif operation == Operation.CHANGE_FORMAT and rs2 <= 2 and _PRECISIONS[rs2] != precision:
        source = _PRECISIONS[rs2]
        a = from_register(source, unit.f[instruction >> 15 & 31])
        value = conversions.change_format(unit, precision, mode, source, a)
    elif operation == Operation.FROM_INTEGER and rs2 <= LONG | UNSIGNED:
        value = conversions.from_integer(unit, precision, mode, rs2, integer_operand)
    elif operation == Operation.TO_INTEGER and rs2 <= LONG | UNSIGNED:
        return _write_integer(unit, conversions.to_integer(unit, precision, mode, rs2, a))
    else:
        return Effect.ILLEGAL
    return _write_float(unit, instruction, precision, value)


@entry
def execute(unit: FloatUnit, instruction: int, integer_operand: int) -> Effect:
    """Run one instruction. `integer_operand` is x[rs1]. Flags accumulate in `fflags`."""
    opcode, fmt = instruction & 0x7F, instruction >> 25 & 3
    fused = opcode & ~(NEGATE_ADDEND | NEGATE_PRODUCT) == _FUSED
    if fmt > 2 or not (fused or opcode == _OP_FP):
        return Effect.ILLEGAL
    precision = _PRECISIONS[fmt]
    operation, rs2, funct3 = instruction >> 27 & 31, instruction >> 20 & 31, instruction >> 12 & 7
    bits = unit.f[instruction >> 15 & 31]
    a, b = from_register(precision, bits), from_register(precision, unit.f[rs2])

    # A reserved encoding of one of these is refused along with the unknown operations.
    if not fused:
        if operation == Operation.INJECT_SIGN and funct3 <= 2:
            sign = b if funct3 == 0 else ~b if funct3 == 1 else a ^ b
            return _write_float(unit, instruction, precision, sign & SIGN | a & MAGNITUDE)
        if operation == Operation.EXTREMUM and funct3 <= 1:
            value = extremum(unit, precision, funct3 == 1, a, b)
            return _write_float(unit, instruction, precision, value)
        if operation == Operation.COMPARE and funct3 <= Relation.EQUAL:
            return _write_integer(unit, int(compare(unit, precision, funct3, a, b)))
        if operation == Operation.MOVE_OUT_OR_CLASSIFY and rs2 == 0 and funct3 <= 1:
            moved = sign_extend(bits, formats.width(precision))
            return _write_integer(unit, formats.classify(precision, a) if funct3 else moved)
        if operation == Operation.MOVE_IN and rs2 == 0 and funct3 == 0:
            unit.f[instruction >> 7 & 31] = formats.boxed(formats.width(precision), integer_operand)
            return Effect.FLOAT
    return _execute_rounded(unit, instruction, precision, a, b, integer_operand)
