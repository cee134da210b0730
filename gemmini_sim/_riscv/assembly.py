"""An instruction of the host as text, spelt as in Spike's logs."""

from gemmini_sim._riscv.core.csrs import csr_name
from gemmini_sim._riscv.core.formats import RA, Opcode
from gemmini_sim._riscv.core.instructions import Atomic, Op
from gemmini_sim._riscv.core.words import field

Text = tuple[str, list[str]]
"""A mnemonic and its operands."""


def _registers(*runs: tuple[str, int, int]) -> list[str]:
    return [f"{prefix}{number}" for prefix, first, end in runs for number in range(first, end)]


_COMMON = ("s", 0, 2), ("a", 0, 8), ("s", 2, 12)
_X = ["zero", "ra", "sp", "gp", "tp", *_registers(("t", 0, 3), *_COMMON, ("t", 3, 7))]
_F = [f"f{name}" for name in _registers(("t", 0, 8), *_COMMON, ("t", 8, 12))]
_PRIVILEGED = {0x000: "ecall", 0x001: "ebreak", 0x102: "sret", 0x105: "wfi", 0x302: "mret"}
_WHOLE_WORDS = {0x13: "nop", 0x8067: "ret", 0x0100_000F: "pause", 0xC000_1073: "unimp"}
_BY_IMMEDIATE = {
    ("addi", 0): "mv",
    ("addiw", 0): "sext.w",
    ("sltiu", 1): "seqz",
    ("xori", -1): "not",
}
_LARGEST_RS2 = {8: 2, 11: 0, 24: 3, 26: 3, 28: 0, 30: 0}
"""By funct5, for the float instructions in which it is not a register."""


def _signed(value: int, bits: int) -> int:
    return value - (value >> bits - 1 << bits)


def _name(op: Op) -> str:
    return op.name.lower().replace("_", ".")


def _relative(offset: int, style: str = "d") -> str:
    return f"pc {'-' if offset < 0 else '+'} {abs(offset):{style}}"


def _immediate(word: int) -> int:
    return _signed(word >> 20, 12)


def _operands(word: int, names: list[str]) -> tuple[str, str, str]:
    return names[field(word, 11, 7)], names[field(word, 19, 15)], names[field(word, 24, 20)]


def _arithmetic(word: int, op: Op) -> Text:
    (rd, rs1, rs2), name, opcode = _operands(word, _X), _name(op), word & 0x7F
    if opcode in (Opcode.LUI, Opcode.AUIPC):
        return Opcode(opcode).name.lower(), [rd, hex(word >> 12)]
    if Op.CLZ <= op <= Op.REV8:
        return name, [rd, rs1]
    if opcode in (Opcode.OP, Opcode.OP_32):
        return name, [rd, rs1, rs2]
    if op != Op.SLLI_UW:
        name = f"{name[:-1]}i{name[-1]}" if name[-1] in "uw" else f"{name}i"
    is_shift = field(word, 13, 12) == 1
    return name, [rd, rs1, str(field(word, 25, 20) if is_shift else _immediate(word))]


def _access(word: int, op: Op) -> Text:
    (rd, rs1, rs2), width = _operands(word, _X), "bhwd"[field(word, 13, 12)]
    if op == Op.ATOMIC:
        name = f"{Atomic(word >> 27).name.lower()}.{width}"
        return name, [rd, f"({rs1})"] if word >> 27 == Atomic.LR else [rd, rs2, f"({rs1})"]
    prefix, offset = "", _immediate(word)
    if op in (Op.LOAD_FP, Op.STORE_FP):
        prefix, (rd, _, rs2) = "f", _operands(word, _F)
    if op in (Op.STORE, Op.STORE_FP):
        return f"{prefix}s{width}", [rs2, f"{offset & ~31 | field(word, 11, 7)}({rs1})"]
    return f"{prefix}l{width}{'u' * (op == Op.LOAD_UNSIGNED)}", [rd, f"{offset}({rs1})"]


def _jump(word: int, op: Op, is_compressed: bool) -> Text:
    (rd, rs1, rs2), sign = _operands(word, _X), -(word >> 31)
    if op == Op.JALR:
        if word >> 20 or field(word, 11, 7) > RA:
            return "jalr", [rd, rs1, str(_immediate(word))]
        return "jr" if rd == "zero" else "jalr", [rs1]
    if op == Op.JAL:
        offset = sign << 20 | word & 0xF_F000 | field(word, 20, 20) << 11 | field(word, 30, 21) << 1
        target = _relative(offset, "d" if is_compressed else "#x")
        return "j" if rd == "zero" else "jal", [target] if rd in ("zero", "ra") else [rd, target]
    offset = field(word, 7, 7) << 11 | field(word, 30, 25) << 5 | field(word, 11, 8) << 1
    if rs2 == "zero" and op < Op.BLTU:
        return f"{_name(op)}z", [rs1, _relative(sign << 12 | offset)]
    return _name(op), [rs1, rs2, _relative(sign << 12 | offset)]


def _float(word: int) -> Text:
    (rd, rs1, rs2), (xd, xs1, _) = _operands(word, _F), _operands(word, _X)
    funct5, funct3, other = word >> 27, field(word, 14, 12), field(word, 21, 20)
    fmt, integer = "sdhq"[field(word, 26, 25)], ("w", "wu", "l", "lu")[other]
    if word & 0x7F != Opcode.OP_FP:
        name = ("fmadd", "fmsub", "fnmsub", "fnmadd")[field(word, 3, 2)]
        return f"{name}.{fmt}", [rd, rs1, rs2, _F[funct5]]
    moved, binary = fmt.replace("s", "w"), [rd, rs1, rs2]
    if field(word, 24, 20) > _LARGEST_RS2.get(funct5, 31):
        return "unknown", []
    match funct5, funct3:
        case 0 | 1 | 2 | 3, _:
            return f"f{('add', 'sub', 'mul', 'div')[funct5]}.{fmt}", binary
        case 4, 0 | 1 | 2:
            return f"fsgnj{('', 'n', 'x')[funct3]}.{fmt}", binary
        case 5, 0 | 1:
            return f"f{('min', 'max')[funct3]}.{fmt}", binary
        case 8, _ if other != field(word, 26, 25):
            return f"fcvt.{fmt}.{'sdhq'[other]}", [rd, rs1]
        case 11, _:
            return f"fsqrt.{fmt}", [rd, rs1]
        case 20, 0 | 1 | 2:
            return f"f{('le', 'lt', 'eq')[funct3]}.{fmt}", [xd, rs1, rs2]
        case 24, _:
            return f"fcvt.{integer}.{fmt}", [xd, rs1]
        case 26, _:
            return f"fcvt.{fmt}.{integer}", [rd, xs1]
        case 28, 0 | 1:
            return f"fclass.{fmt}" if funct3 else f"fmv.x.{moved}", [xd, rs1]
        case 30, 0:
            return f"fmv.{moved}.x", [rd, xs1]
    return "unknown", []


def _system(word: int, op: Op) -> Text:
    (rd, rs1, rs2), funct3 = _operands(word, _X), field(word, 14, 12)
    if op == Op.FENCE:
        sets = ("".join(c for n, c in enumerate("iorw") if word >> top - n & 1) for top in (27, 23))
        return "fence", [",".join(sets).lstrip(",")]
    if op == Op.PRIVILEGED and word >> 25 == 9:
        return "sfence.vma", [rs1, rs2]
    if op == Op.PRIVILEGED:
        return "unknown" if field(word, 19, 7) else _PRIVILEGED.get(word >> 20, "unknown"), []
    csr, name = csr_name(word >> 20), " wsc"[funct3 & 3] + "i" * (funct3 > 4)
    source = str(field(word, 19, 15)) if funct3 > 4 else rs1
    if (name, source) == ("s", "zero"):
        return "csrr", [rd, csr]
    return (f"csr{name}", [csr, source]) if rd == "zero" else (f"csrr{name}", [rd, csr, source])


def _plain(word: int, op: Op, is_compressed: bool) -> Text:
    if op < Op.BEQ or Op.MUL <= op <= Op.REMUW:
        return _arithmetic(word, op)
    if op <= Op.BGEU or op in (Op.JAL, Op.JALR):
        return _jump(word, op, is_compressed)
    if op == Op.OP_FP:
        return _float(word)
    if op <= Op.ATOMIC:
        return _access(word, op)
    if op in (Op.FENCE, Op.CSR, Op.PRIVILEGED):
        return _system(word, op)
    return "fence.i" if op == Op.FENCE_I else "unknown", []


def _alias(word: int, name: str, operands: list[str]) -> Text:
    """The pseudo-instruction, where there is one."""
    if word in _WHOLE_WORDS:
        return _WHOLE_WORDS[word], []
    if name in ("addi", "sltu") and operands[1] == "zero":
        return "li" if name == "addi" else "snez", operands[::2]
    if name == "add.uw" and operands[2] == "zero":
        return "zext.w", operands[:2]
    alias = _BY_IMMEDIATE.get((name, _immediate(word)))
    return (alias, operands[:2]) if alias else (name, operands)


def _compressed(half: int, name: str, operands: list[str]) -> Text:
    quadrant, funct3 = half & 3, half >> 13
    if half in (0x0000, 0x0001, 0x8082):
        return {0x0000: "c.unimp", 0x0001: "c.nop", 0x8082: "ret"}[half], []
    if name == "unknown":
        return name, operands
    if (quadrant, funct3) == (0, 0):
        return "c.addi4spn", operands
    if quadrant != 1 and funct3 & 3:
        return f"c.{name}{'sp' * (quadrant == 2)}", operands
    if name == "addi":
        name = ("addi", "", "li", "addi16sp")[funct3]
    elif name == "add" and not half >> 12 & 1:
        name = "mv"
    return f"c.{name}", operands[::2] if len(operands) == 3 else operands


def disassemble(bits: int, word: int, op: Op) -> str:
    """An instruction, from its `bits` as fetched, their expansion and its decoded operation."""
    is_compressed = bits & 3 != 3
    text = _plain(word, op, is_compressed)
    name, operands = _compressed(bits, *text) if is_compressed else _alias(word, *text)
    return f"{name:<7} {', '.join(operands)}" if operands else name
