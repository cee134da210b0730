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


def _address(shift: int, bits: int) -> Meaning:
    return lambda w, a, b: w.op("add", w.op("shl", w.extend(a, bits, "zext"), shift), b)


def _inverted(name: str) -> Meaning:
    return lambda w, a, b: w.op(name, a, w.op("xor", b, -1))


def _extremum(name: str) -> Meaning:
    return lambda w, a, b: w.intrinsic(name, a, b)


def _rotation(name: str, bits: int) -> Meaning:
    def emit(w: Writer, a: Value, b: Value) -> Value:
        if bits == 64:
            return w.intrinsic(name, a, a, b)
        a, b = w.let(f"trunc i64 {a} to i32"), w.let(f"trunc i64 {b} to i32")
        return w.let(f"sext i32 {w.intrinsic(name, a, a, b, kind='i32')} to i64")

    return emit


def _trailing_zeros(w: Writer, a: Value) -> Value:
    return w.let(f"call i64 @llvm.cttz(i64 {a}, i1 false)")


def _fill_nonzero_bytes(w: Writer, a: Value, _: Value) -> Value:
    lanes = w.let(f"bitcast i64 {a} to <8 x i8>")
    is_set = w.op("icmp ne", lanes, "zeroinitializer", "<8 x i8>")
    return w.let(f"bitcast <8 x i8> {w.let(f'sext <8 x i1> {is_set} to <8 x i8>')} to i64")


def _with_bit(meaning: Meaning) -> Meaning:
    return lambda w, a, b: meaning(w, a, _shift("shl")(w, 1, b))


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
    Op.ADD_UW: _address(0, 32),
    Op.SH1ADD: _address(1, 64),
    Op.SH2ADD: _address(2, 64),
    Op.SH3ADD: _address(3, 64),
    Op.SH1ADD_UW: _address(1, 32),
    Op.SH2ADD_UW: _address(2, 32),
    Op.SH3ADD_UW: _address(3, 32),
    Op.SLLI_UW: lambda w, a, b: _shift("shl")(w, w.extend(a, 32, "zext"), b),
    Op.ANDN: _inverted("and"),
    Op.ORN: _inverted("or"),
    Op.XNOR: _inverted("xor"),
    Op.MIN: _extremum("smin"),
    Op.MINU: _extremum("umin"),
    Op.MAX: _extremum("smax"),
    Op.MAXU: _extremum("umax"),
    Op.ROL: _rotation("fshl", 64),
    Op.ROR: _rotation("fshr", 64),
    Op.ROLW: _rotation("fshl", 32),
    Op.RORW: _rotation("fshr", 32),
    Op.CLZ: lambda w, a, _: w.leading_zeros(a),
    Op.CTZ: lambda w, a, _: _trailing_zeros(w, a),
    Op.CPOP: lambda w, a, _: w.intrinsic("ctpop", a),
    Op.CLZW: lambda w, a, _: w.op("sub", w.leading_zeros(w.extend(a, 32, "zext")), 32),
    Op.CTZW: lambda w, a, _: _trailing_zeros(w, w.op("or", a, 1 << 32)),
    Op.CPOPW: lambda w, a, _: w.intrinsic("ctpop", w.extend(a, 32, "zext")),
    Op.SEXT_B: lambda w, a, _: w.extend(a, 8),
    Op.SEXT_H: lambda w, a, _: w.extend(a, 16),
    Op.ZEXT_H: lambda w, a, _: w.extend(a, 16, "zext"),
    Op.ORC_B: _fill_nonzero_bytes,
    Op.REV8: lambda w, a, _: w.intrinsic("bswap", a),
    Op.BCLR: _with_bit(_inverted("and")),
    Op.BEXT: lambda w, a, b: w.op("and", _shift("lshr")(w, a, b), 1),
    Op.BINV: _with_bit(_plain("xor")),
    Op.BSET: _with_bit(_plain("or")),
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
    w.occupy(DIVIDER, steps, extra, most_steps)
    w.divider_rd = this.rd


def multiply(w: Writer, this: Instruction) -> None:
    """The stall is that of `pipeline.multiply_latency`."""
    multiplier, bits = w.read(this.rs1), 32 if this.op == Op.MULW else 64
    w.write(this.rd, PRODUCTS[this.op](w, multiplier, w.read(this.rs2)))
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
    negations: Value = 0
    if is_signed:
        sign = a if name == "srem" else w.op("xor", a, b)
        negations = w.op("add", w.op("lshr", w.op("or", a, b), 63), w.op("lshr", sign, 63))
        a, b = (w.let(f"call i64 @llvm.abs(i64 {each}, i1 false)") for each in (a, b))
    shift = w.op("and", w.op("sub", w.leading_zeros(b), w.leading_zeros(w.op("or", a, 1))), 63)
    steps = w.op("add", w.intrinsic("umin", shift, 62), negations)
    _use_divider(w, this, steps, 1 + latencies.DIVIDER_SETUP + latencies.MULDIV_STAGES, 64)
