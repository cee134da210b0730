"""The translation of arithmetic on integers: `instructions.py` and its stalls, in LLVM IR."""

from collections.abc import Callable

from gemmini_sim._riscv import latencies
from gemmini_sim._riscv.core.instructions import Op
from gemmini_sim._riscv.core.state import Instruction
from gemmini_sim._riscv.core.translator.writer import DIVIDER, Value, Writer

Meaning = Callable[[Writer, Value, Value], Value]


def _plain(name: str) -> Meaning:
    return lambda w, a, b: w.op(name, a, b)


def _shift(name: str, bits: int = 64) -> Meaning:
    def emit(w: Writer, a: Value, b: Value) -> Value:
        if name != "shl":
            a = w.extend(a, bits, "zext" if name == "lshr" else "sext")
        return w.op(name, a, w.op("and", b, bits - 1))

    return emit


def _compare(relation: str) -> Meaning:
    return lambda w, a, b: w.let(f"zext i1 {w.op(f'icmp {relation}', a, b)} to i64")


def _word(meaning: Meaning) -> Meaning:
    return lambda w, a, b: w.extend(meaning(w, a, b), 32)


def _high_product(first: str, second: str) -> Meaning:
    def emit(w: Writer, a: Value, b: Value) -> Value:
        a, b = w.let(f"{first} i64 {a} to i128"), w.let(f"{second} i64 {b} to i128")
        return w.let(f"trunc i128 {w.op('lshr', w.op('mul', a, b, 'i128'), 64, 'i128')} to i64")

    return emit


ALU: dict[int, Meaning] = {
    Op.ADD: _plain("add"),
    Op.SUB: _plain("sub"),
    Op.SLL: _shift("shl"),
    Op.SLT: _compare("slt"),
    Op.SLTU: _compare("ult"),
    Op.XOR: _plain("xor"),
    Op.SRL: _shift("lshr"),
    Op.SRA: _shift("ashr"),
    Op.OR: _plain("or"),
    Op.AND: _plain("and"),
    Op.ADDW: _word(_plain("add")),
    Op.SUBW: _word(_plain("sub")),
    Op.SLLW: _word(_shift("shl", 32)),
    Op.SRLW: _word(_shift("lshr", 32)),
    Op.SRAW: _shift("ashr", 32),
}
PRODUCTS: dict[int, Meaning] = {
    Op.MUL: _plain("mul"),
    Op.MULH: _high_product("sext", "sext"),
    Op.MULHSU: _high_product("sext", "zext"),
    Op.MULHU: _high_product("zext", "zext"),
    Op.MULW: _word(_plain("mul")),
}
DIVISIONS: dict[int, tuple[str, int]] = {
    Op.DIV: ("sdiv", 64),
    Op.DIVU: ("udiv", 64),
    Op.REM: ("srem", 64),
    Op.REMU: ("urem", 64),
    Op.DIVW: ("sdiv", 32),
    Op.DIVUW: ("udiv", 32),
    Op.REMW: ("srem", 32),
    Op.REMUW: ("urem", 32),
}


def compute(w: Writer, this: Instruction) -> None:
    second = w.read(this.rs2) if this.rs2 else this.immediate
    w.write(this.rd, ALU[this.op](w, w.read(this.rs1), second))


def _use_divider(w: Writer, this: Instruction, steps: Value, extra: int, most_steps: int) -> None:
    w.wait(DIVIDER)
    w.occupy(this.rd, steps, extra, most_steps)
    w.occupy(DIVIDER, steps, extra - 1, most_steps)


def multiply(w: Writer, this: Instruction) -> None:
    """The stall is that of `pipeline.multiply_latency`."""
    multiplier, bits = w.read(this.rs2), 32 if this.op == Op.MULW else 64
    w.write(this.rd, PRODUCTS[this.op](w, w.read(this.rs1), multiplier))
    most = bits // latencies.MULTIPLIER_BITS
    if this.op not in (Op.MUL, Op.MULW):
        _use_divider(w, this, 0, most + latencies.MULDIV_STAGES, 0)
        return
    # A byte of this table for each count of leading zero bytes: a branch would be mispredicted.
    fewest, table = 2, 0
    for zeros in range(8):
        table |= min(9 - zeros, most) - fewest << 8 * zeros
    unused = w.leading_zeros(w.op("or", w.extend(multiplier, bits, "zext"), 1))
    more = w.op("and", w.op("lshr", table, w.op("and", unused, 0x38)), 0xFF)
    _use_divider(w, this, more, fewest + latencies.MULDIV_STAGES, most - fewest)


def divide(w: Writer, this: Instruction) -> None:
    """The stall is that of `pipeline.divide_latency`."""
    name, bits = DIVISIONS[this.op]
    is_signed = name.startswith("s")
    a, b = (
        w.extend(w.read(each), bits, "sext" if is_signed else "zext")
        for each in (this.rs1, this.rs2)
    )
    is_defined = w.op("icmp ne", b, 0)
    if is_signed:
        overflows = w.op("and", w.op("icmp eq", a, -1 << bits - 1), w.op("icmp eq", b, -1), "i1")
        is_defined = w.select(overflows, "false", is_defined, "i1")
    with w.unless(is_defined):
        w.go("@step", this.pc, w.cycle())
    if bits == 64:
        w.write(this.rd, w.op(name, a, b))
    else:
        result = w.op(name, w.let(f"trunc i64 {a} to i32"), w.let(f"trunc i64 {b} to i32"), "i32")
        w.write(this.rd, w.let(f"sext i32 {result} to i64"))
    if is_signed:
        a, b = (w.let(f"call i64 @llvm.abs(i64 {each}, i1 false)") for each in (a, b))
    steps = w.intrinsic("smax", w.op("sub", w.leading_zeros(b), w.leading_zeros(a)), 0)
    _use_divider(w, this, steps, 1 + latencies.DIVIDER_SETUP + latencies.MULDIV_STAGES, 63)
