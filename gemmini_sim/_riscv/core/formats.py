"""The major opcodes, and the expansion of compressed instructions to their 32-bit forms."""

from enum import IntEnum

from gemmini_sim._native import compiled
from gemmini_sim._riscv.core.words import field, sign_extend


class Opcode(IntEnum):
    LOAD = 0x03
    LOAD_FP = 0x07
    CUSTOM_0 = 0x0B
    MISC_MEM = 0x0F
    OP_IMM = 0x13
    AUIPC = 0x17
    OP_IMM_32 = 0x1B
    STORE = 0x23
    STORE_FP = 0x27
    CUSTOM_1 = 0x2B
    AMO = 0x2F
    OP = 0x33
    LUI = 0x37
    OP_32 = 0x3B
    MADD = 0x43
    OP_FP = 0x53
    OP_V = 0x57
    CUSTOM_2 = 0x5B
    BRANCH = 0x63
    JALR = 0x67
    JAL = 0x6F
    SYSTEM = 0x73
    CUSTOM_3 = 0x7B


CUSTOM_OPCODES = Opcode.CUSTOM_0, Opcode.CUSTOM_1, Opcode.CUSTOM_2, Opcode.CUSTOM_3
RA, SP = 1, 2
EBREAK = 0x0010_0073
WFI = 0x1050_0073
ALTERNATE = 0x20
"""The funct7 of SUB and SRA."""
_RESERVED = 0
_WORD, _DOUBLE = 2, 3
_SLL, _SRL, _AND = 1, 5, 7
_SUB_XOR_OR_AND = (0, 4, 6, 7)


@compiled
def moved(word: int, high: int, low: int, to: int) -> int:
    """Bits `high` down to `low`, with the lowest at bit `to`."""
    return field(word, high, low) << to


@compiled
def _i_type(opcode: int, funct3: int, rd: int, rs1: int, immediate: int) -> int:
    return (immediate & 0xFFF) << 20 | rs1 << 15 | funct3 << 12 | rd << 7 | opcode


@compiled
def _r_type(opcode: int, funct3: int, funct7: int, rd: int, rs1: int, rs2: int) -> int:
    return _i_type(opcode, funct3, rd, rs1, funct7 << 5 | rs2)


@compiled
def _transfer(funct3: int, register: int, base: int, offset: int) -> int:
    """A load or store, from the funct3 that quadrants 0 and 2 share."""
    width, is_float = max(funct3 & 3, _WORD), funct3 & 3 == 1
    if is_float:
        width = _DOUBLE
    if funct3 < 4:
        return _i_type(Opcode.LOAD_FP if is_float else Opcode.LOAD, width, register, base, offset)
    opcode = Opcode.STORE_FP if is_float else Opcode.STORE
    return _r_type(opcode, width, offset >> 5, offset & 31, base, register)


@compiled
def _quadrant_0(half: int, funct3: int) -> int:
    register, base = 8 + field(half, 4, 2), 8 + field(half, 9, 7)
    if funct3 == 0:  # C.ADDI4SPN
        offset = moved(half, 12, 11, 4) | moved(half, 10, 7, 6)
        offset |= moved(half, 6, 6, 2) | moved(half, 5, 5, 3)
        return _i_type(Opcode.OP_IMM, 0, register, SP, offset) if offset else _RESERVED
    if funct3 == 4:
        return _RESERVED
    if funct3 & 3 == _WORD:
        offset = moved(half, 6, 6, 2) | moved(half, 5, 5, 6)
    else:
        offset = moved(half, 6, 5, 6)
    return _transfer(funct3, register, base, offset | moved(half, 12, 10, 3))


@compiled
def _arithmetic(half: int, immediate: int) -> int:
    rd, rs2 = 8 + field(half, 9, 7), 8 + field(half, 4, 2)
    group, which = field(half, 11, 10), field(half, 6, 5)
    if group < 2:  # C.SRLI, C.SRAI
        return _i_type(Opcode.OP_IMM, _SRL, rd, rd, group * ALTERNATE << 5 | immediate & 63)
    if group == 2:  # C.ANDI
        return _i_type(Opcode.OP_IMM, _AND, rd, rd, immediate)
    funct7 = ALTERNATE if which == 0 else 0
    if immediate >= 0:
        return _r_type(Opcode.OP, _SUB_XOR_OR_AND[which], funct7, rd, rd, rs2)
    return _r_type(Opcode.OP_32, 0, funct7, rd, rd, rs2) if which < 2 else _RESERVED


@compiled
def _jump(half: int) -> int:
    """C.J."""
    offset = moved(half, 11, 11, 4) | moved(half, 10, 9, 8) | moved(half, 8, 8, 10)
    offset |= moved(half, 7, 7, 6) | moved(half, 6, 6, 7) | moved(half, 5, 3, 1)
    offset |= moved(half, 2, 2, 5)
    return field(half, 12, 12) * 0x801F_F000 | offset << 20 | Opcode.JAL.value


@compiled
def _branch(half: int, funct3: int) -> int:
    """C.BEQZ and C.BNEZ."""
    sign = field(half, 12, 12)
    low = moved(half, 11, 10, 3) | moved(half, 4, 3, 1) | sign
    high = sign * 0x78 | moved(half, 6, 5, 1) | field(half, 2, 2)
    return _r_type(Opcode.BRANCH, funct3 & 1, high, low, 8 + field(half, 9, 7), 0)


@compiled
def _quadrant_1(half: int, funct3: int) -> int:
    rd = field(half, 11, 7)
    immediate = sign_extend(moved(half, 12, 12, 5) | field(half, 6, 2), 6)
    if funct3 == 0 or funct3 == 2:  # C.ADDI, C.LI
        return _i_type(Opcode.OP_IMM, 0, rd, rd if funct3 == 0 else 0, immediate)
    if funct3 == 1:  # C.ADDIW
        return _i_type(Opcode.OP_IMM_32, 0, rd, rd, immediate) if rd else _RESERVED
    if funct3 == 4:
        return _arithmetic(half, immediate)
    if funct3 > 4:
        return _jump(half) if funct3 == 5 else _branch(half, funct3)
    if immediate == 0:
        return _RESERVED
    if rd != SP:  # C.LUI
        return (immediate & 0xF_FFFF) << 12 | rd << 7 | Opcode.LUI.value
    offset = moved(half, 12, 12, 9) | moved(half, 6, 6, 4) | moved(half, 5, 5, 6)
    offset |= moved(half, 4, 3, 7) | moved(half, 2, 2, 5)
    return _i_type(Opcode.OP_IMM, 0, SP, SP, sign_extend(offset, 10))  # C.ADDI16SP


@compiled
def _quadrant_2(half: int, funct3: int) -> int:
    rd, rs2, top = field(half, 11, 7), field(half, 6, 2), field(half, 12, 12)
    if funct3 == 0:  # C.SLLI
        return _i_type(Opcode.OP_IMM, _SLL, rd, rd, top << 5 | rs2)
    if funct3 == 4:
        if rs2 != 0:  # C.ADD, C.MV
            return _r_type(Opcode.OP, 0, 0, rd, rd if top else 0, rs2)
        if rd != 0:  # C.JALR, C.JR
            return _i_type(Opcode.JALR, 0, RA if top else 0, rd, 0)
        return EBREAK if top else _RESERVED
    # The offset is aligned, so the field's low bits are used to hold the offset's highest bits.
    packed = field(half, 12, 7) if funct3 > 4 else top << 5 | rs2
    free = 3 if funct3 & 3 == _WORD else 7
    if rd == 0 and (funct3 in (_WORD, _DOUBLE)):
        return _RESERVED
    return _transfer(funct3, rs2 if funct3 > 4 else rd, SP, packed & ~free | (packed & free) << 6)


@compiled
def expand(half: int) -> int:
    """The 32-bit instruction that a compressed one stands for, or an illegal one."""
    quadrant, funct3 = half & 3, field(half, 15, 13)
    if quadrant == 0:
        return _quadrant_0(half, funct3)
    return _quadrant_1(half, funct3) if quadrant == 1 else _quadrant_2(half, funct3)


@compiled
def writes_csr(word: int) -> bool:
    """Whether a Zicsr instruction is a CSRRW, or has a source that is not x0 or 0."""
    return field(word, 13, 12) == 1 or field(word, 19, 15) != 0
