"""From an instruction's bits to an `Instruction`."""

from gemmini_sim._native import compiled
from gemmini_sim._riscv import latencies
from gemmini_sim._riscv.core.extensions import bit_of
from gemmini_sim._riscv.core.formats import ALTERNATE, Opcode, expand, moved
from gemmini_sim._riscv.core.instructions import Atomic, Op
from gemmini_sim._riscv.core.state import DISCARD, F0, Hart, Instruction, decoded_at, slot_of
from gemmini_sim._riscv.core.words import add, field, sign_extend


def _by_funct3(names: str) -> tuple[int, ...]:
    return tuple(Op["ILLEGAL" if name == "-" else name].value for name in names.split())


_OP = _by_funct3("ADD SLL SLT SLTU XOR SRL OR AND")
_OP_32 = _by_funct3("ADDW SLLW - - - SRLW - -")
_ALTERNATE_OP = _by_funct3("SUB - - - - SRA - -")
_ALTERNATE_OP_32 = _by_funct3("SUBW - - - - SRAW - -")
_MULDIV = _by_funct3("MUL MULH MULHSU MULHU DIV DIVU REM REMU")
_MULDIV_32 = _by_funct3("MULW - - - DIVW DIVUW REMW REMUW")
_BRANCH = _by_funct3("BEQ BNE - - BLT BGE BLTU BGEU")
_LOAD = _by_funct3("LOAD LOAD LOAD LOAD LOAD_UNSIGNED LOAD_UNSIGNED LOAD_UNSIGNED -")
_STORE = _by_funct3("STORE STORE STORE STORE - - - -")
_LOAD_FP = _by_funct3("- - LOAD_FP LOAD_FP - - - -")
_STORE_FP = _by_funct3("- - STORE_FP STORE_FP - - - -")
_AMO = _by_funct3("- - ATOMIC ATOMIC - - - -")
_JALR = _by_funct3("JALR - - - - - - -")
_MISC_MEM = _by_funct3("FENCE FENCE_I - - - - - -")
_SYSTEM = _by_funct3("PRIVILEGED CSR CSR CSR - CSR CSR CSR")
_ILLEGAL = Op.ILLEGAL.value
_M, _A, _F, _D, _C = map(bit_of, "mafdc")

# Values of OP-FP's funct5.
_FMUL, _FDIV, _FSQRT, _FCVT_FLOAT, _FCOMPARE = 0x02, 0x03, 0x0B, 0x08, 0x14
_FCVT_TO_INTEGER, _FCVT_FROM_INTEGER, _FMV_TO_INTEGER, _FMV_FROM_INTEGER = 0x18, 0x1A, 0x1C, 0x1E


@compiled
def _register_op(funct3: int, funct7: int, is_word: bool) -> int:
    if funct7 == 0:
        return _OP_32[funct3] if is_word else _OP[funct3]
    if funct7 == ALTERNATE:
        return _ALTERNATE_OP_32[funct3] if is_word else _ALTERNATE_OP[funct3]
    if funct7 == 1:
        return _MULDIV_32[funct3] if is_word else _MULDIV[funct3]
    return _ILLEGAL


@compiled
def _immediate_op(funct3: int, funct7: int, is_word: bool) -> int:
    if funct3 & 3 != 1:
        return _register_op(funct3, 0, is_word)
    # A shift, whose amount takes the lowest bit of funct7 unless it shifts a word.
    if funct7 & 1 and is_word:
        return _ILLEGAL
    return _register_op(funct3, funct7 & ~1, is_word)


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
    if opcode != Opcode.OP_FP:
        out.rs3, funct5 = F0 + funct5, _FMUL
    elif funct5 in (_FDIV, _FSQRT):
        out.latency = latencies.FLOAT_DIVIDE[is_double]
    elif funct5 > _FMUL:
        out.latency = latencies.FLOAT_MOVE
    if funct5 != _FCVT_FROM_INTEGER and funct5 != _FMV_FROM_INTEGER:
        out.rs1 += F0
    out.rs2 = out.rs2 + F0 if funct5 < _FCVT_FLOAT or funct5 == _FCOMPARE else 0
    if funct5 != _FCOMPARE and funct5 != _FCVT_TO_INTEGER and funct5 != _FMV_TO_INTEGER:
        out.rd = F0 + field(word, 11, 7)
    return Op.OP_FP.value


@compiled
def _decode_relative(out: Instruction, word: int, opcode: int, funct3: int) -> int:
    """Branches, JAL, LUI and AUIPC. A pc-relative immediate is stored with the pc added."""
    sign = sign_extend(word, 32) >> 31
    if opcode == Opcode.BRANCH:
        offset = sign << 12 | moved(word, 7, 7, 11) | moved(word, 30, 25, 5) | moved(word, 11, 8, 1)
        out.immediate = add(out.pc, offset)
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
        return _register_op(funct3, funct7, opcode == Opcode.OP_32)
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
        return _immediate_op(funct3, funct7, opcode == Opcode.OP_IMM_32)
    if opcode == Opcode.JALR:
        return _JALR[funct3]
    if opcode == Opcode.SYSTEM:
        out.immediate, out.latency = word, latencies.CSR_READ
        if funct3 > 4:
            out.rs1 = 0
        return _SYSTEM[funct3]
    return _MISC_MEM[funct3] if opcode == Opcode.MISC_MEM else _ILLEGAL


@compiled
def _extensions_needed(out: Instruction, word: int) -> int:
    needed = _C if out.length == 2 else 0
    if Op.MUL <= out.op <= Op.REMUW:
        return needed | _M
    if out.op == Op.OP_FP:
        narrows = word & 0x7F == Opcode.OP_FP and field(word, 31, 27) == _FCVT_FLOAT
        return _D if narrows or field(word, 25, 25) != 0 else _F
    if out.op == Op.LOAD_FP or out.op == Op.STORE_FP:
        return needed | (_D if out.size == 8 else _F)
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
    if _extensions_needed(out, word) & ~hart.extensions != 0:
        out.op = _ILLEGAL
