"""What the integer instructions mean, under the specification's names.

An immediate form shares the operation of its register form, and LUI and AUIPC are ADDs to zero.
"""

from enum import IntEnum

from gemmini_sim._native import compiled
from gemmini_sim._riscv.core import words
from gemmini_sim._riscv.core.words import add, is_below, sign_extend, subtract, zero_extend


class Op(IntEnum):
    """The order matters: the interpreter tells the groups apart by their last members."""

    ADD = 0
    SUB = 1
    SLL = 2
    SLT = 3
    SLTU = 4
    XOR = 5
    SRL = 6
    SRA = 7
    OR = 8
    AND = 9
    ADDW = 10
    SUBW = 11
    SLLW = 12
    SRLW = 13
    SRAW = 14

    BEQ = 15
    BNE = 16
    BLT = 17
    BGE = 18
    BLTU = 19
    BGEU = 20

    LOAD = 21
    LOAD_UNSIGNED = 22
    STORE = 23
    JAL = 24
    JALR = 25

    MUL = 26
    MULH = 27
    MULHSU = 28
    MULHU = 29
    MULW = 30
    DIV = 31
    DIVU = 32
    REM = 33
    REMU = 34
    DIVW = 35
    DIVUW = 36
    REMW = 37
    REMUW = 38

    LOAD_FP = 39
    STORE_FP = 40
    OP_FP = 41

    ATOMIC = 42
    FENCE = 43
    FENCE_I = 44
    CSR = 45
    PRIVILEGED = 46
    CUSTOM = 47
    ILLEGAL = 48


class Atomic(IntEnum):
    """The A extension, by funct5."""

    AMOADD = 0
    AMOSWAP = 1
    LR = 2
    SC = 3
    AMOXOR = 4
    AMOOR = 8
    AMOAND = 12
    AMOMIN = 16
    AMOMAX = 20
    AMOMINU = 24
    AMOMAXU = 28


@compiled
def compute(op: int, a: int, b: int) -> int:
    """The result of an ALU operation, ADD to SRAW."""
    if op == Op.SUB:
        return subtract(a, b)
    if op == Op.SLL:
        return a << (b & 63)
    if op == Op.SLT:
        return int(a < b)
    if op == Op.SLTU:
        return int(is_below(a, b))
    if op == Op.XOR:
        return a ^ b
    if op == Op.SRL:
        return words.shift_right(a, b & 63)
    if op == Op.SRA:
        return a >> (b & 63)
    if op == Op.OR:
        return a | b
    if op == Op.AND:
        return a & b
    if op == Op.ADDW:
        return sign_extend(add(a, b), 32)
    if op == Op.SUBW:
        return sign_extend(subtract(a, b), 32)
    if op == Op.SLLW:
        return sign_extend(a << (b & 31), 32)
    if op == Op.SRLW:
        return sign_extend(zero_extend(a, 32) >> (b & 31), 32)
    if op == Op.SRAW:
        return sign_extend(a, 32) >> (b & 31)
    return add(a, b)


@compiled
def is_taken(op: int, a: int, b: int) -> bool:
    """The condition of a branch, BEQ to BGEU."""
    if op <= Op.BNE:
        return (a == b) == (op == Op.BEQ)
    if op <= Op.BGE:
        return (a < b) == (op == Op.BLT)
    return is_below(a, b) == (op == Op.BLTU)


@compiled
def product(op: int, a: int, b: int) -> int:
    """The result of a multiplication, MUL to MULW."""
    if op == Op.MUL:
        return words.multiply(a, b)
    if op == Op.MULW:
        return sign_extend(words.multiply(a, b), 32)
    high = words.unsigned_high_product(a, b)
    if op != Op.MULHU and a < 0:
        high = subtract(high, b)
    if op == Op.MULH and b < 0:
        high = subtract(high, a)
    return high


@compiled
def _divide(op: int, a: int, b: int) -> int:
    if b == 0:
        return -1 if op <= Op.DIVU else a
    if op == Op.DIV:
        return subtract(0, a) if b == -1 else words.quotient(a, b)
    if op == Op.REM:
        return 0 if b == -1 else words.remainder(a, b)
    return words.unsigned_quotient(a, b) if op == Op.DIVU else words.unsigned_remainder(a, b)


@compiled
def division_operand(op: int, value: int) -> int:
    """A register as a division reads it."""
    if op < Op.DIVW:
        return value
    return zero_extend(value, 32) if op == Op.DIVUW or op == Op.REMUW else sign_extend(value, 32)


@compiled
def division(op: int, a: int, b: int) -> int:
    """The result of DIV to REMUW, given two `division_operand`s."""
    if op < Op.DIVW:
        return _divide(op, a, b)
    return sign_extend(_divide(op - Op.DIVW + Op.DIV, a, b), 32)


@compiled
def combine(atomic: int, old: int, operand: int) -> int:
    """What an AMO stores. Words come sign-extended, which keeps their unsigned order too."""
    if atomic == Atomic.AMOADD:
        return add(old, operand)
    if atomic == Atomic.AMOXOR:
        return old ^ operand
    if atomic == Atomic.AMOOR:
        return old | operand
    if atomic == Atomic.AMOAND:
        return old & operand
    if atomic == Atomic.AMOMIN:
        return min(old, operand)
    if atomic == Atomic.AMOMAX:
        return max(old, operand)
    if atomic == Atomic.AMOMINU:
        return old if is_below(old, operand) else operand
    if atomic == Atomic.AMOMAXU:
        return operand if is_below(old, operand) else old
    return operand
