"""What the integer instructions mean, under the specification's names.

An immediate form shares the operation of its register form, and LUI and AUIPC are ADDs to zero.
"""

from enum import IntEnum

from gemmini_sim._native import compiled, count_ones, leading_zeros, outlined, trailing_zeros
from gemmini_sim._riscv.core import bits, words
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
    # Zba.
    ADD_UW = 15
    SH1ADD = 16
    SH2ADD = 17
    SH3ADD = 18
    SH1ADD_UW = 19
    SH2ADD_UW = 20
    SH3ADD_UW = 21
    SLLI_UW = 22
    # Zbb.
    ANDN = 23
    ORN = 24
    XNOR = 25
    MIN = 26
    MINU = 27
    MAX = 28
    MAXU = 29
    ROL = 30
    ROR = 31
    ROLW = 32
    RORW = 33
    CLZ = 34
    CTZ = 35
    CPOP = 36
    CLZW = 37
    CTZW = 38
    CPOPW = 39
    SEXT_B = 40
    SEXT_H = 41
    ZEXT_H = 42
    ORC_B = 43
    REV8 = 44
    # Zbs.
    BCLR = 45
    BEXT = 46
    BINV = 47
    BSET = 48

    BEQ = 49
    BNE = 50
    BLT = 51
    BGE = 52
    BLTU = 53
    BGEU = 54

    LOAD = 55
    LOAD_UNSIGNED = 56
    STORE = 57
    JAL = 58
    JALR = 59

    MUL = 60
    MULH = 61
    MULHSU = 62
    MULHU = 63
    MULW = 64
    DIV = 65
    DIVU = 66
    REM = 67
    REMU = 68
    DIVW = 69
    DIVUW = 70
    REMW = 71
    REMUW = 72

    LOAD_FP = 73
    STORE_FP = 74
    OP_FP = 75

    ATOMIC = 76
    FENCE = 77
    FENCE_I = 78
    CSR = 79
    PRIVILEGED = 80
    CUSTOM = 81
    ILLEGAL = 82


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
    """The result of an ALU operation, ADD to BSET."""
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
    return add(a, b) if op == Op.ADD else manipulate_bits(op, a, b)


@outlined
def manipulate_bits(op: int, a: int, b: int) -> int:
    """The result of an operation of Zba, Zbb or Zbs, ADD_UW to BSET."""
    if op <= Op.SLLI_UW:
        return _address(op, a, b)
    if op <= Op.RORW:
        return _combine_bits(op, a, b)
    if op <= Op.REV8:
        return _transform_bits(op, a)
    if op == Op.BEXT:
        return a >> (b & 63) & 1
    bit = 1 << (b & 63)
    return a & ~bit if op == Op.BCLR else a ^ bit if op == Op.BINV else a | bit


@compiled
def _address(op: int, a: int, b: int) -> int:
    if Op.SH1ADD <= op <= Op.SH3ADD:
        return add(a << (op - Op.SH1ADD + 1), b)
    index = zero_extend(a, 32)
    if op == Op.SLLI_UW:
        return index << (b & 63)
    return add(index if op == Op.ADD_UW else index << (op - Op.SH1ADD_UW + 1), b)


@compiled
def _combine_bits(op: int, a: int, b: int) -> int:
    if op <= Op.XNOR:
        return a & ~b if op == Op.ANDN else a | ~b if op == Op.ORN else a ^ ~b
    if op == Op.MIN or op == Op.MAX:
        return min(a, b) if op == Op.MIN else max(a, b)
    if op == Op.MINU or op == Op.MAXU:
        return a if is_below(a, b) == (op == Op.MINU) else b
    amount = -(b & 63) if op == Op.ROL or op == Op.ROLW else b & 63
    return bits.rotate_right(a, amount) if op <= Op.ROR else bits.rotate_word_right(a, amount)


@compiled
def _transform_bits(op: int, a: int) -> int:
    """The operations with one operand."""
    if op == Op.CLZ or op == Op.CLZW:
        return leading_zeros(a) if op == Op.CLZ else leading_zeros(zero_extend(a, 32)) - 32
    if op == Op.CTZ or op == Op.CTZW:
        return trailing_zeros(a if op == Op.CTZ else a | 1 << 32)
    if op == Op.CPOP or op == Op.CPOPW:
        return count_ones(a if op == Op.CPOP else zero_extend(a, 32))
    if op == Op.SEXT_B or op == Op.SEXT_H:
        return sign_extend(a, 8 if op == Op.SEXT_B else 16)
    if op == Op.ZEXT_H:
        return zero_extend(a, 16)
    return bits.fill_nonzero_bytes(a) if op == Op.ORC_B else bits.reverse_bytes(a)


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
