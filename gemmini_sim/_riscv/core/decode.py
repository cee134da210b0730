"""From an instruction's bits to an `Instruction`."""

from gemmini_sim._native import compiled
from gemmini_sim._riscv import latencies
from gemmini_sim._riscv.core.extensions import ZBA, ZBB, ZBS, ZFH, ZFHMIN, bit_of
from gemmini_sim._riscv.core.formats import ALTERNATE, Opcode, expand, moved
from gemmini_sim._riscv.core.instructions import Atomic, Op
from gemmini_sim._riscv.core.state import DISCARD, F0, Hart, Instruction, decoded_at, slot_of
from gemmini_sim._riscv.core.words import add, field, sign_extend


def _by_funct3(names: str) -> tuple[int, ...]:
    return tuple(Op["ILLEGAL" if name == "-" else name].value for name in names.split())


_ADD_UW, _ROTATE = 0x04, 0x30
_FUNCT7S = 0x00, 0x01, _ADD_UW, 0x05, 0x10, 0x14, ALTERNATE, 0x24, _ROTATE, 0x34
"""Those that have any operation. Each has a row in the next two tables."""
_OP = _by_funct3("""
    ADD     SLL     SLT        SLTU   XOR        SRL    OR         AND
    MUL     MULH    MULHSU     MULHU  DIV        DIVU   REM        REMU
    -       -       -          -      -          -      -          -
    -       -       -          -      MIN        MINU   MAX        MAXU
    -       -       SH1ADD     -      SH2ADD     -      SH3ADD     -
    -       BSET    -          -      -          -      -          -
    SUB     -       -          -      XNOR       SRA    ORN        ANDN
    -       BCLR    -          -      -          BEXT   -          -
    -       ROL     -          -      -          ROR    -          -
    -       BINV    -          -      -          -      -          -
""")
_OP_32 = _by_funct3("""
    ADDW    SLLW    -          -      -          SRLW   -          -
    MULW    -       -          -      DIVW       DIVUW  REMW       REMUW
    ADD_UW  -       -          -      ZEXT_H     -      -          -
    -       -       -          -      -          -      -          -
    -       -       SH1ADD_UW  -      SH2ADD_UW  -      SH3ADD_UW  -
    -       -       -          -      -          -      -          -
    SUBW    -       -          -      -          SRAW   -          -
    -       -       -          -      -          -      -          -
    -       ROLW    -          -      -          RORW   -          -
    -       -       -          -      -          -      -          -
""")
# These two take the place of a rotation to the left by an immediate, and are indexed by its amount.
_UNARY = _by_funct3("CLZ CTZ CPOP - SEXT_B SEXT_H - -")
_UNARY_32 = _by_funct3("CLZW CTZW CPOPW - - - - -")
_ORC_B, _REV8 = 0x287, 0x6B8
_BRANCH = _by_funct3("BEQ BNE - - BLT BGE BLTU BGEU")
_LOAD = _by_funct3("LOAD LOAD LOAD LOAD LOAD_UNSIGNED LOAD_UNSIGNED LOAD_UNSIGNED -")
_STORE = _by_funct3("STORE STORE STORE STORE - - - -")
_LOAD_FP = _by_funct3("- LOAD_FP LOAD_FP LOAD_FP - - - -")
_STORE_FP = _by_funct3("- STORE_FP STORE_FP STORE_FP - - - -")
_AMO = _by_funct3("- - ATOMIC ATOMIC - - - -")
_JALR = _by_funct3("JALR - - - - - - -")
_MISC_MEM = _by_funct3("FENCE FENCE_I - - - - - -")
_SYSTEM = _by_funct3("PRIVILEGED CSR CSR CSR - CSR CSR CSR")
_ILLEGAL = Op.ILLEGAL.value
_M, _A, _F, _D, _C = map(bit_of, "mafdc")
_BY_FORMAT = _F, _D, ZFH, -1
"""What a float instruction needs, by its fmt. No hart has all that the last one does."""
_HALF = 2

# Values of OP-FP's funct5.
_FMUL, _FDIV, _FSQRT, _FCVT_FLOAT, _FCOMPARE = 0x02, 0x03, 0x0B, 0x08, 0x14
_FCVT_TO_INTEGER, _FCVT_FROM_INTEGER, _FMV_TO_INTEGER, _FMV_FROM_INTEGER = 0x18, 0x1A, 0x1C, 0x1E


@compiled
def _register_op(funct3: int, funct7: int, is_word: bool) -> int:
    for row in range(len(_FUNCT7S)):
        if _FUNCT7S[row] == funct7:
            return _OP_32[8 * row + funct3] if is_word else _OP[8 * row + funct3]
    return _ILLEGAL


@compiled
def _immediate_op(funct3: int, immediate: int, is_word: bool) -> int:
    if funct3 & 3 != 1:
        return _register_op(funct3, 0, is_word)
    # A shift, whose amount takes the lowest bit of funct7 unless it shifts a word.
    funct7, amount = immediate >> 5 & ~1, immediate & 63
    if funct3 == 1 and funct7 == _ROTATE:
        return _ILLEGAL if amount > 7 else _UNARY_32[amount] if is_word else _UNARY[amount]
    if funct3 == 1 and funct7 == _ADD_UW and is_word:
        return Op.SLLI_UW.value
    if funct3 == 5 and immediate in (_ORC_B, _REV8) and not is_word:
        return Op.ORC_B.value if immediate == _ORC_B else Op.REV8.value
    return _ILLEGAL if amount > 31 and is_word else _register_op(funct3, funct7, is_word)


@compiled
def _decode_memory(out: Instruction, word: int, opcode: int, funct3: int) -> int:
    out.size = 1 << (funct3 & 3)
    out.latency = latencies.LOAD if out.size >= 4 else latencies.NARROW_LOAD
    if opcode == Opcode.AMO:
        out.immediate = atomic = field(word, 31, 27)
        is_unknown = atomic > Atomic.SC and atomic & 3 != 0
        is_reserved = is_unknown or (atomic == Atomic.LR and out.rs2 != 0)
        return _ILLEGAL if is_reserved else _AMO[funct3]
    if opcode == Opcode.STORE or opcode == Opcode.STORE_FP:
        out.immediate, out.rd = out.immediate & ~31 | field(word, 11, 7), DISCARD
        if opcode == Opcode.STORE:
            return _STORE[funct3]
        out.rs2 += F0
        return _STORE_FP[funct3]
    out.rs2 = 0
    if opcode == Opcode.LOAD:
        return _LOAD[funct3]
    out.rd, out.latency = F0 + field(word, 11, 7), latencies.FLOAT_LOAD
    return _LOAD_FP[funct3]


@compiled
def _decode_float(out: Instruction, word: int, opcode: int) -> int:
    """Decode only what the scoreboard needs: the float unit decodes for itself."""
    funct5, is_double = field(word, 31, 27), field(word, 25, 25)
    out.latency = latencies.FLOAT_MULTIPLY_ADD[is_double]
    out.immediate = latencies.FLOAT_MULTIPLY_ADD_STAGES[is_double]
    if opcode != Opcode.OP_FP:
        out.rs3, funct5 = F0 + funct5, _FMUL
    elif funct5 in (_FDIV, _FSQRT):
        is_half = field(word, 26, 25) == _HALF
        out.latency = latencies.HALF_DIVIDE if is_half else latencies.FLOAT_DIVIDE[is_double]
        out.immediate = 0
    elif funct5 > _FMUL:
        out.latency, out.immediate = latencies.FLOAT_MOVE, latencies.FLOAT_MOVE_STAGES
    if funct5 != _FCVT_FROM_INTEGER and funct5 != _FMV_FROM_INTEGER:
        out.rs1 += F0
    out.rs2 = out.rs2 + F0 if funct5 < _FCVT_FLOAT or funct5 == _FCOMPARE else 0
    if funct5 != _FCOMPARE and funct5 != _FCVT_TO_INTEGER and funct5 != _FMV_TO_INTEGER:
        out.rd = F0 + field(word, 11, 7)
    else:
        out.latency, out.immediate = latencies.FLOAT_TO_INTEGER, 0
    return Op.OP_FP.value


@compiled
def _decode_relative(out: Instruction, word: int, opcode: int, funct3: int) -> int:
    """Branches, JAL, LUI and AUIPC. A pc-relative immediate is stored with the pc added."""
    sign = sign_extend(word, 32) >> 31
    if opcode == Opcode.BRANCH:
        offset = sign << 12 | moved(word, 7, 7, 11) | moved(word, 30, 25, 5) | moved(word, 11, 8, 1)
        out.immediate, out.rd = add(out.pc, offset), DISCARD
        return _BRANCH[funct3]
    out.rs1 = out.rs2 = 0
    if opcode == Opcode.JAL:
        offset = sign << 20 | word & 0xF_F000 | moved(word, 20, 20, 11) | moved(word, 30, 21, 1)
        out.immediate = add(out.pc, offset)
        return Op.JAL.value
    out.immediate = add(out.pc if opcode == Opcode.AUIPC else 0, sign_extend(word & ~0xFFF, 32))
    return Op.ADD.value


@compiled
def _decode_operation(out: Instruction, word: int, custom_opcode: int) -> int:
    opcode, funct3, funct7 = word & 0x7F, field(word, 14, 12), field(word, 31, 25)
    if opcode == Opcode.OP or opcode == Opcode.OP_32:
        out.immediate = 0
        op = _register_op(funct3, funct7, opcode == Opcode.OP_32)
        return _ILLEGAL if op == Op.ZEXT_H and out.rs2 != 0 else op
    if opcode in (Opcode.LOAD, Opcode.LOAD_FP, Opcode.STORE, Opcode.STORE_FP, Opcode.AMO):
        return _decode_memory(out, word, opcode, funct3)
    if opcode in (Opcode.BRANCH, Opcode.JAL, Opcode.LUI, Opcode.AUIPC):
        return _decode_relative(out, word, opcode, funct3)
    if Opcode.MADD <= opcode <= Opcode.OP_FP:
        return _decode_float(out, word, opcode)
    if opcode == custom_opcode:
        return Op.CUSTOM.value
    out.rs2 = 0
    if opcode == Opcode.OP_IMM or opcode == Opcode.OP_IMM_32:
        return _immediate_op(funct3, field(word, 31, 20), opcode == Opcode.OP_IMM_32)
    if opcode == Opcode.JALR:
        return _JALR[funct3]
    if opcode == Opcode.SYSTEM:
        out.immediate, out.latency = word, latencies.CSR_READ
        if funct3 > 4:
            out.rs1 = 0
        return _SYSTEM[funct3]
    return _MISC_MEM[funct3] if opcode == Opcode.MISC_MEM else _ILLEGAL


@compiled
def _float_extensions_needed(word: int) -> int:
    funct5, needed = field(word, 31, 27), _BY_FORMAT[field(word, 26, 25)]
    if word & 0x7F != Opcode.OP_FP:
        return needed
    if funct5 == _FCVT_FLOAT:
        needed |= _BY_FORMAT[field(word, 21, 20)]
    is_move = funct5 in (_FMV_TO_INTEGER, _FMV_FROM_INTEGER) and field(word, 14, 12) == 0
    # Zfhmin moves halves and changes their format, and no more.
    return needed & ~ZFH | ZFHMIN if needed & ZFH and (is_move or funct5 == _FCVT_FLOAT) else needed


@compiled
def _extensions_needed(out: Instruction, word: int) -> int:
    needed = _C if out.length == 2 else 0
    if Op.MUL <= out.op <= Op.REMUW:
        return needed | _M
    if out.op == Op.OP_FP:
        return _float_extensions_needed(word)
    if out.op == Op.LOAD_FP or out.op == Op.STORE_FP:
        return needed | (_D if out.size == 8 else _F if out.size == 4 else ZFHMIN)
    if Op.ADD_UW <= out.op <= Op.BSET:
        return ZBA if out.op <= Op.SLLI_UW else ZBB if out.op <= Op.REV8 else ZBS
    return _A if out.op == Op.ATOMIC else needed


@compiled
def decode(hart: Hart, bits: int) -> None:
    """Decode the 16 or 32 bits at the hart's pc into their slot."""
    pc, out = hart.pc, decoded_at(hart, hart.pc)
    is_compressed = bits & 3 != 3
    word = expand(bits) if is_compressed else bits
    out.pc, out.bits, out.length = pc, bits, 2 if is_compressed else 4
    out.next_slot = slot_of(pc + out.length)
    out.rd = field(word, 11, 7) or DISCARD
    out.rs1, out.rs2, out.rs3 = field(word, 19, 15), field(word, 24, 20), 0
    out.immediate, out.latency = sign_extend(word >> 20, 12), 1
    out.op = _decode_operation(out, word, hart.custom_opcode)
    if out.rd == DISCARD:
        out.latency = 0
    if _extensions_needed(out, word) & ~hart.extensions != 0:
        out.op = _ILLEGAL
