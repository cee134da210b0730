"""The translation of float instructions to the native ones of the computer that simulates.

Those round to nearest even and report no flags, so each translation comes with a test that its
result is right and that no new flag is due. When the test fails, and for an instruction with no
translation, the float unit does the work.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from gemmini_sim._native import offset_of
from gemmini_sim._riscv.core.floats import Effect
from gemmini_sim._riscv.core.floats.conversions import LONG, UNSIGNED
from gemmini_sim._riscv.core.floats.instructions import NEGATE_ADDEND, NEGATE_PRODUCT, Operation
from gemmini_sim._riscv.core.floats.unit import INEXACT, Rounding
from gemmini_sim._riscv.core.formats import Opcode
from gemmini_sim._riscv.core.state import F0, Hart, Instruction
from gemmini_sim._riscv.core.translator import replays
from gemmini_sim._riscv.core.translator.writer import Value, Writer, place_of


class _Format(NamedTuple):
    type: str
    bits: int
    precision: int


_FORMATS = _SINGLE, _DOUBLE = _Format("float", 32, 24), _Format("double", 64, 53)
_ARITHMETIC = "fadd", "fsub", "fmul", "fdiv"
_RELATIONS = "ole", "olt", "oeq"
_TO_WHOLE = "rint", "trunc", "floor", "ceil", "round"
"""By rounding mode."""


def _unit(field: str) -> int:
    return offset_of(Hart, "floats", field)


class Floats:
    """Translates the float instructions of one block.

    `is_exact_so_far` says that the program's inexact flag is clear. A result is then tested for
    being exact, which would otherwise be wasted work.
    """

    def __init__(self, w: Writer, is_exact_so_far: bool) -> None:
        self._w, self._is_exact_so_far = w, is_exact_so_far
        self._tests: list[tuple[Value, Callable[[], Value] | None]] = []
        """What must hold, each with what emits a slower test that will do instead."""

    def compute(self, this: Instruction) -> None:
        w, self._tests = self._w, []
        latency = replays.float_latency(w, this)
        result, operand = self._result(this), w.read(this.rs1) if this.rs1 < F0 else 0
        is_usual = "false" if result is None else self._all(test for test, _ in self._tests)
        sources = [(result or 0, w.label)]
        with w.unless(is_usual) as rest:
            if result is not None and any(other for _, other in self._tests):
                tests = [
                    self._either(test, other()) if other else test for test, other in self._tests
                ]
                is_right, by_unit = self._all(tests), w.name()
                sources.append((result, w.label))
                w.do(f"br i1 {is_right}, label %{rest}, label %{by_unit}")
                w.begin(by_unit)
            computed = self._call_unit(this, operand)
            sources.append((computed, w.label))
            w.do(f"br label %{rest}")
        w.write(this.rd, value := w.phi(sources))
        if this.bits >> 25 & 3 == 0 and this.rd >= F0:
            w.boxed.add(value)
        replays.issue_float(w, this, latency)

    def _call_unit(self, this: Instruction, operand: Value) -> str:
        w, word = self._w, this.bits & 0xFFFF_FFFF
        unit = w.at(offset_of(Hart, "floats"))
        effect = w.let(f"call i64 @float_unit(ptr {unit}, i64 {word}, i64 {operand})")
        with w.unless(w.op("icmp ne", effect, Effect.ILLEGAL.value)):
            w.go("@step", this.pc, w.cycle())
        return w.load(place_of(this.rd) if this.rd >= F0 else _unit("result"))

    def _result(self, this: Instruction) -> Value | None:
        """The bits for rd, which are right if all of `_tests` hold."""
        w, word = self._w, this.bits & 0xFFFF_FFFF
        width, operation, rs2, funct3 = word >> 25 & 3, word >> 27, word >> 20 & 31, word >> 12 & 7
        if width >= len(_FORMATS):
            return None
        self._format = form = _FORMATS[width]
        if word & 0x7F != Opcode.OP_FP:
            return self._multiply_add(this) if self._rounds_to_nearest(funct3) else None
        match operation:
            case Operation.INJECT_SIGN if funct3 <= 2:
                return self._inject_sign(this, funct3)
            case Operation.EXTREMUM if funct3 <= 1:
                a, b = self._number(this.rs1), self._number(this.rs2)
                self._require(self._op("fcmp one", a, b))
                is_first = self._op("fcmp ogt" if funct3 else "fcmp olt", a, b)
                return w.select(is_first, w.read(this.rs1), w.read(this.rs2))
            case Operation.COMPARE if funct3 <= 2:
                a, b = self._number(this.rs1), self._number(this.rs2)
                self._require(self._op("fcmp ord", a, b))
                return w.let(f"zext i1 {self._op(f'fcmp {_RELATIONS[funct3]}', a, b)} to i64")
            case Operation.MOVE_OUT_OR_CLASSIFY if rs2 == funct3 == 0:
                return w.extend(w.read(this.rs1), form.bits)
            case Operation.MOVE_IN if rs2 == funct3 == 0:
                return w.op("or", w.read(this.rs1), self._box)
            case Operation.TO_INTEGER if rs2 <= LONG | UNSIGNED and self._rounds_to_nearest(
                Rounding.NEAREST_EVEN if funct3 < len(_TO_WHOLE) else funct3
            ):
                return self._to_integer(this, rs2, funct3 % Rounding.DYNAMIC)
            case Operation.FROM_INTEGER if rs2 <= LONG | UNSIGNED:
                return self._from_integer(this, rs2) if self._rounds_to_nearest(funct3) else None
            case Operation.CHANGE_FORMAT if rs2 == 1 - width:
                return self._change_format(this) if self._rounds_to_nearest(funct3) else None
            case Operation.SQUARE_ROOT if rs2 == 0 and self._rounds_to_nearest(funct3):
                root = w.intrinsic("sqrt", a := self._number(this.rs1), kind=form.type)
                return self._rounded(root, lambda: self._is_zero(a))
            case _ if operation <= Operation.DIVIDE and self._rounds_to_nearest(funct3):
                return self._arithmetic(this, operation)
        return None

    @property
    def _box(self) -> int:
        return -1 << 32 if self._format is _SINGLE else 0

    def _op(self, name: str, first: Value, second: Value) -> str:
        return self._w.op(name, first, second, self._format.type)

    def _require(self, test: Value, other: Callable[[], Value] | None = None) -> None:
        self._tests.append((test, other))

    def _all(self, tests: Iterable[Value]) -> Value:
        result: Value = "true"
        for test in tests:
            result = self._both(result, test)
        return result

    def _both(self, first: Value, second: Value) -> Value:
        return second if first == "true" else self._w.op("and", first, second, "i1")

    def _either(self, first: Value, second: Value) -> str:
        return self._w.op("or", first, second, "i1")

    def _is_zero(self, number: str) -> str:
        return self._op("fcmp oeq", number, "0.0")

    def _number(self, register: int, form: _Format | None = None) -> str:
        w, form, bits = self._w, form or self._format, self._w.read(register)
        if form is _SINGLE:
            if bits not in w.boxed:
                self._require(w.op("icmp uge", bits, -1 << 32))
            bits = w.let(f"trunc i64 {bits} to i32")
        return w.let(f"bitcast i{form.bits} {bits} to {form.type}")

    def _bits(self, number: str) -> str:
        form = self._format
        return self._w.let(f"bitcast {form.type} {number} to i{form.bits}")

    def _register(self, number: str) -> str:
        w, bits = self._w, self._bits(number)
        return w.op("or", w.let(f"zext i32 {bits} to i64"), self._box) if self._box else bits

    def _rounds_to_nearest(self, mode: int) -> bool:
        if mode == Rounding.DYNAMIC:
            self._require(self._w.op("icmp eq", self._w.load(_unit("frm")), 0))
        return mode in (Rounding.NEAREST_EVEN, Rounding.DYNAMIC)

    def _is_finite_from(self, number: str, lowest: int) -> str:
        """Whether a number is finite, with a biased exponent of `lowest` or more."""
        w, (_, bits, precision) = self._w, self._format
        kind, highest = f"i{bits}", (1 << bits - precision) - 1
        above = w.op("sub", w.op("shl", self._bits(number), 1, kind), lowest << precision, kind)
        return w.op("icmp ult", above, highest - lowest << precision, kind)

    def _may_be_inexact(self, is_exact: Callable[[], Value] | None) -> None:
        w = self._w
        is_flagged = w.op("icmp ne", w.op("and", w.load(_unit("fflags")), INEXACT), 0)
        self._require(is_flagged, is_exact if self._is_exact_so_far else None)

    def _rounded(
        self,
        number: str,
        cannot_underflow: Callable[[], Value],
        is_exact: Callable[[], Value] | None = None,
    ) -> str:
        """The register for a result that may have raised any flag."""
        self._require(
            self._is_finite_from(number, 2),
            lambda: self._both(cannot_underflow(), self._is_finite_from(number, 0)),
        )
        self._may_be_inexact(is_exact)
        return self._register(number)

    def _has_zero(self, a: str, b: str) -> str:
        return self._either(self._is_zero(a), self._is_zero(b))

    def _is_exact_sum(self, a: str, b: str, total: str) -> Value:
        """Taking the larger term from the sum is always exact, and so shows any error."""
        gives_a, gives_b = self._op("fsub", total, b), self._op("fsub", total, a)
        return self._both(self._op("fcmp oeq", gives_a, a), self._op("fcmp oeq", gives_b, b))

    def _is_exact_product(self, a: str, b: str, product: str) -> str:
        """A multiply-add gives a product's error, unless the error is too small to hold."""
        negated = self._negated(product)
        error = self._w.intrinsic("fma", a, b, negated, kind=self._format.type)
        is_large = self._is_finite_from(product, 2 * self._format.precision)
        return self._either(self._has_zero(a, b), self._both(is_large, self._is_zero(error)))

    def _negated(self, number: str) -> str:
        return self._w.let(f"fneg {self._format.type} {number}")

    def _arithmetic(self, this: Instruction, operation: int) -> str:
        a, b = self._number(this.rs1), self._number(this.rs2)
        result = self._op(_ARITHMETIC[operation], a, b)
        if operation == Operation.DIVIDE:
            return self._rounded(result, lambda: self._is_zero(a))
        if operation == Operation.MULTIPLY:
            return self._rounded(
                result, lambda: self._has_zero(a, b), lambda: self._is_exact_product(a, b, result)
            )
        # A sum that is too small to be normal is exact.
        self._require(self._is_finite_from(result, 0))
        addend = self._negated(b) if operation == Operation.SUBTRACT else b
        self._may_be_inexact(lambda: self._is_exact_sum(a, addend, result))
        return self._register(result)

    def _multiply_add(self, this: Instruction) -> str:
        a, b, c = map(self._number, (this.rs1, this.rs2, this.rs3))
        a = self._negated(a) if this.bits & NEGATE_PRODUCT else a
        c = self._negated(c) if this.bits & NEGATE_ADDEND else c
        result = self._w.intrinsic("fma", a, b, c, kind=self._format.type)

        def is_exact() -> Value:
            product = self._op("fmul", a, b)
            return self._both(
                self._is_exact_product(a, b, product), self._is_exact_sum(product, c, result)
            )

        return self._rounded(result, lambda: self._has_zero(a, b), is_exact)

    def _inject_sign(self, this: Instruction, funct3: int) -> str:
        w, (a, b) = self._w, map(self._w.read, (this.rs1, this.rs2))
        for register in (this.rs1, this.rs2):
            self._number(register)
        change = b if funct3 == 2 else w.op("xor", w.op("xor", a, b), -funct3)
        sign = 1 << 31 if self._format is _SINGLE else -1 << 63
        return w.op("xor", a, w.op("and", change, sign))

    def _change_format(self, this: Instruction) -> str:
        w = self._w
        if self._format is _DOUBLE:
            wide = w.let(f"fpext float {self._number(this.rs1, _SINGLE)} to double")
            self._require(self._op("fcmp ord", wide, wide))
            return self._register(wide)
        narrow = w.let(f"fptrunc double {(wide := self._number(this.rs1, _DOUBLE))} to float")
        return self._rounded(
            narrow,
            lambda: w.op("fcmp oeq", wide, "0.0", "double"),
            lambda: w.op("fcmp oeq", wide, w.let(f"fpext float {narrow} to double"), "double"),
        )

    def _from_integer(self, this: Instruction, kind: int) -> str:
        w, form, bits = self._w, self._format, 64 if kind & LONG else 32
        whole = w.extend(w.read(this.rs1), bits, "zext" if kind & UNSIGNED else "sext")
        if kind == LONG | UNSIGNED:
            self._require(w.op("icmp sge", whole, 0))
        if bits > form.precision:
            limit = 1 << form.precision
            self._may_be_inexact(lambda: w.op("icmp ule", w.op("add", whole, limit), 2 * limit))
        return self._register(w.let(f"sitofp i64 {whole} to {form.type}"))

    def _to_integer(self, this: Instruction, kind: int, mode: int) -> Value:
        w, form, bits = self._w, self._format, 64 if kind & LONG else 32
        whole = w.intrinsic(_TO_WHOLE[mode], number := self._number(this.rs1), kind=form.type)
        end = min(1 << bits - (not kind & UNSIGNED), 1 << 63)
        self._require(self._op("fcmp oge", whole, f"{0 if kind & UNSIGNED else -end}.0"))
        self._require(self._op("fcmp olt", whole, f"{end}.0"))
        self._may_be_inexact(lambda: self._op("fcmp oeq", whole, number))
        return w.extend(w.let(f"fptosi {form.type} {whole} to i64"), bits)
