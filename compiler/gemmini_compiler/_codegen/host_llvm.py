"""Host functions as LLVM IR, for any 64-bit little-endian processor.

A 16-bit float is a float in a register. Rounding is written inline, so needs no library.
"""

import struct

from gemmini_compiler._codegen import elements, linkage
from gemmini_compiler._codegen.interleave import interleave
from gemmini_compiler._codegen.lanes import Lanes
from gemmini_compiler._codegen.llvm import Emitter
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import HALVES, INDEX, is_float, storage
from gemmini_compiler._ir.effects import size_of

TENSOR = "{ ptr, ptr, i64, ptr }"
_FLOATS = {"bfloat16": "float", "float16": "float", "float32": "float", "float64": "double"}
_FLOAT_OPS = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}
_NAN = "0x7FF8000000000000"
_NAN_BITS = {"float": ("i32", 0x7FC << 20), "double": ("i64", 0x7FF8 << 48)}
_ALL_WHOLE = {"float": 2.0**23, "double": 2.0**52}
"""Every value this large is an integer, so adding this rounds a smaller value to one."""
_FLOAT16 = {
    "to_float16": """(i32 %bits) alwaysinline #0 {
  %size = and i32 %bits, 2147483647
  %high = lshr i32 %size, 13
  %odd = and i32 %high, 1
  %rebased = add i32 %size, -939520001 ; 0xfff - (112 << 23)
  %raised = add i32 %rebased, %odd
  %normal = lshr i32 %raised, 13
  %real = bitcast i32 %size to float
  %aligned = fadd float %real, 0.5 ; whose last bit is the least float16
  %aligned.bits = bitcast float %aligned to i32
  %tiny = and i32 %aligned.bits, 2047
  %is.tiny = icmp ult i32 %size, 947912704 ; 2**-14
  %finite = select i1 %is.tiny, i32 %tiny, i32 %normal
  %overflows = icmp uge i32 %size, 1199566848 ; 65520
  %number = select i1 %overflows, i32 31744, i32 %finite
  %payload = and i32 %high, 32767
  %is.lost = icmp eq i32 %payload, 31744
  %nan = select i1 %is.lost, i32 32256, i32 %payload
  %is.nan = icmp ugt i32 %size, 2139095040
  %magnitude = select i1 %is.nan, i32 %nan, i32 %number
  %top = lshr i32 %bits, 16
  %sign = and i32 %top, 32768
  %word = or i32 %sign, %magnitude
  %half = trunc i32 %word to i16
  ret i16 %half
}""",
    "from_float16": """(i16 %half) alwaysinline #0 {
  %word = sext i16 %half to i32
  %low = and i32 %word, 32767
  %size = shl i32 %low, 13
  %normal = add i32 %size, 939524096 ; 112 << 23
  %special = or i32 %size, 2139095040
  %count = sitofp i32 %low to float
  %scaled = fmul float %count, 0x3E70000000000000 ; 2**-24
  %tiny = bitcast float %scaled to i32
  %is.tiny = icmp ult i32 %low, 1024
  %finite = select i1 %is.tiny, i32 %tiny, i32 %normal
  %is.finite = icmp ult i32 %low, 31744
  %magnitude = select i1 %is.finite, i32 %finite, i32 %special
  %sign = and i32 %word, -2147483648
  %bits = or i32 %sign, %magnitude
  %real = bitcast i32 %bits to float
  ret float %real
}""",
}


def _kind(dtype: str) -> str:
    return _FLOATS.get(dtype) or f"i{8 * storage(dtype).itemsize}"


def _real(value: float) -> str:
    return _NAN if value != value else f"0x{struct.pack('>d', value).hex().upper()}"


class Unit:
    """Collects the text of one LLVM module."""

    def __init__(self, module: s.Module, attributes: str = "", float_register: str = "") -> None:
        """`float_register` is the `asm` constraint for a float. Give it if users compile the IR."""
        self.float_register = float_register
        self._attributes = f'attributes #0 = {{ nounwind "no-builtins" {attributes} }}\n'
        self.names = linkage.Names(module)
        self._parts: dict[str, None] = {}
        self._constants: dict[x.Buffer, str] = {}

    def __str__(self) -> str:
        return "\n".join([*self._parts, self._attributes])

    def add(self, text: str) -> None:
        self._parts[text] = None

    def data(self, hint: str, data: bytes, alignment: int) -> str:
        name, text = f"@{self.names.fresh(hint)}", data.hex("\\")
        self.add(f'{name} = private constant [{len(data)} x i8] c"\\{text}", align {alignment}')
        return name

    def zeros(self, hint: str, size: int) -> str:
        name, array = f"@{self.names.fresh(hint)}", f"[{size} x i8] zeroinitializer"
        self.add(f"{name} = internal global {array}, align {linkage.ALIGNMENT}")
        return name

    def pointers(self, function: s.Function) -> dict[x.Buffer, str]:
        """Pointers to a function's parameters, workspace and constants."""
        for each in function.constants:
            if each not in self._constants:
                data = linkage.constant_bytes(each)
                self._constants[each] = self.data(each.name, data, linkage.ALIGNMENT)
        starts, size = linkage.workspace_layout(function)
        block = self.zeros("workspace", size) if size else ""
        places = {each: f"%p{n}" for n, each in enumerate(function.parameters)}
        places |= {b: f"getelementptr (i8, ptr {block}, i64 {at})" for b, at in starts.items()}
        return places | {each: self._constants[each] for each in function.constants}

    def add_host_function(self, function: s.Function, optimize: bool = True) -> None:
        """Define the function's loops, and an exported wrapper that takes packed arguments."""
        symbol, count = self.names.functions[function.name], len(function.parameters)
        formals = ", ".join(f"ptr noalias %p{n}" for n in range(count))
        attributes = "#0" if optimize else "noinline optnone #0"
        header = f"internal i32 @{symbol}.loops({formals}) {attributes}"
        self.add(_HostEmitter(function, self).definition(header))
        unpack = "".join(
            f"  %at{n} = getelementptr {TENSOR}, ptr %arguments, i64 {n}\n"
            f"  %p{n} = load ptr, ptr %at{n}\n"
            for n in range(count)
        )
        self.add(
            f"define dso_local i32 @{symbol}(ptr %arguments, i32 %count) noinline #0 {{\n"
            f"  %fits = icmp eq i32 %count, {count}\n"
            "  br i1 %fits, label %run, label %refuse\n"
            f"run:\n{unpack}  %status = call i32 @{symbol}.loops({formals})\n  ret i32 %status\n"
            f"refuse:\n  ret i32 {linkage.WRONG_COUNT}\n}}\n"
        )


def host_llvm(module: s.Module) -> str:
    """All of a module's host functions, for no processor in particular."""
    unit = Unit(module)
    for function in linkage.host_functions(module):
        unit.add_host_function(function)
    return str(unit)


class _HostEmitter(Emitter):
    def __init__(self, function: s.Function, unit: Unit) -> None:
        super().__init__()
        self._unit, self.pointers = unit, unit.pointers(function)
        self.block(interleave(function.body) if unit.float_register else function.body)
        self.write("ret i32 0")

    def statement(self, statement: s.Stmt) -> None:
        match statement:
            case s.Allocate(buffer, body):
                size = size_of(buffer)
                is_small = size <= elements.LARGEST_ON_STACK
                place = self.stack(size) if is_small else self._unit.zeros(buffer.name, size)
                self.pointers[buffer] = place
                self.block(body)
            case s.Transfer(body):
                self.block(body)
            case s.Store():
                self._store(statement, elements.stored_value(statement))
            case Lanes(stores):
                for step in statement.steps():
                    for node in step:
                        self.value(node)
                for each in stores:
                    self._store(each, each.value)
            case _:
                raise TypeError(statement)

    def _element(self, buffer: x.Buffer, indices: tuple[x.Expr, ...]) -> str:
        at = self.value(x.flatten(indices, buffer.shape))
        kind = "i16" if buffer.dtype in HALVES else _kind(buffer.dtype)
        return self.let(f"getelementptr inbounds {kind}, ptr {self.pointers[buffer]}, i64 {at}")

    def _store(self, store: s.Store, stored: x.Expr) -> None:
        value, kind = self.value(stored), _kind(store.buffer.dtype)
        if is_float(store.buffer.dtype) and not isinstance(store.buffer, elements.Held):
            # LLVM may replace any NaN by any other, so canonicalise it as an integer.
            real, (kind, nan) = f"{kind} {value}", _NAN_BITS[kind]
            value = self.let(f"bitcast {real} to {kind}")
            if elements.may_be_fresh_nan(stored):
                value = self._pick(f"fcmp uno {real}, 0.0", kind, str(nan), value)
        if store.buffer.dtype == "bfloat16":
            value, kind = self.let(f"trunc i32 {self.let(f'lshr i32 {value}, 16')} to i16"), "i16"
        elif store.buffer.dtype == "float16":
            value, kind = self._call("to_float16", "i16", f"i32 {value}"), "i16"
        self.write(f"store {kind} {value}, ptr {self._element(store.buffer, store.indices)}")

    def _load(self, load: x.Load) -> str:
        pointer = self._element(load.buffer, load.indices)
        if load.dtype == "float16":
            return self._call(
                "from_float16", "float", f"i16 {self.let(f'load i16, ptr {pointer}')}"
            )
        if load.dtype != "bfloat16":
            return self.let(f"load {_kind(load.dtype)}, ptr {pointer}")
        bits = self.let(f"zext i16 {self.let(f'load i16, ptr {pointer}')} to i32")
        return self.let(f"bitcast i32 {self.let(f'shl i32 {bits}, 16')} to float")

    def compute(self, index: x.Expr) -> str:
        match index:
            case x.Real(value):
                return _real(value)
            case x.Load():
                return self._load(index)
            case x.Select():
                return self.choose(index, _kind(index.dtype))
            case x.Pick(source, size):
                return self._checked(self._convert(self.value(source), source.dtype, INDEX), size)
            case _ if elements.is_compound(index):
                return self.value(elements.simpler(index))
            case x.Limit(op, source, limit):
                return self._on_floats(f"{op}num", source, limit)
            case x.MultiplyAdd(left, right, addend):
                return self._on_floats("fma", left, right, addend)
            case x.Reinterpret(source):
                old, new = _kind(source.dtype), _kind(index.dtype)
                return self.let(f"bitcast {old} {self.value(source)} to {new}")
            case elements.Whole(source):
                whole = self._intrinsic("lrint.i64.f32", "i64", "float", self.value(source))
                return self.let(f"trunc i64 {whole} to i32")
            case x.Cast(source, dtype):
                return self._narrow(self._convert(self.value(source), source.dtype, dtype), dtype)
            case x.Unary(op, source):
                result = self._unary(op, _kind(index.dtype), self.value(source))
                return self._narrow(result, index.dtype)
            case x.Binary(op, left, right) if op not in ("//", "%"):
                result = self._binary(op, left.dtype, self.value(left), self.value(right))
                return self._narrow(result, index.dtype)
        return super().compute(index)

    def _on_floats(self, name: str, *operands: x.Expr) -> str:
        kind, bits = _kind(operands[0].dtype), operands[0].dtype[-2:]
        return self._intrinsic(f"{name}.f{bits}", kind, kind, *map(self.value, operands))

    def _checked(self, index: str, size: int) -> str:
        inside, outside = self.labels("inside", "outside")
        self.branch(self.let(f"icmp ult i64 {index}, {size}"), inside, outside)
        self.start(outside)
        self.write(f"ret i32 {linkage.OUTSIDE_TABLE}")
        self.start(inside)
        return index

    def _extreme(self, op: str, kind: str, a: str, b: str) -> str:
        """The minimum or maximum of floats. Equal ones differ at most in the sign of a zero."""
        word = _NAN_BITS[kind][0]
        bits = ", ".join(self.let(f"bitcast {kind} {each} to {word}") for each in (a, b))
        merged = self.let(f"{'or' if op == 'min' else 'and'} {word} {bits}")
        tied = self.let(f"bitcast {word} {merged} to {kind}")
        apart = self.ordered(op, self.let(f"fcmp olt {kind} {a}, {b}"), kind, a, b)
        number = self._pick(f"fcmp oeq {kind} {a}, {b}", kind, tied, apart)
        return self._pick(f"fcmp uno {kind} {a}, {b}", kind, _NAN, number)

    def _binary(self, op: str, dtype: str, a: str, b: str) -> str:
        kind = _kind(dtype)
        if op in _FLOAT_OPS:
            name = _FLOAT_OPS[op] if is_float(dtype) else _FLOAT_OPS[op].removeprefix("f")
            result = self.let(f"{name} {kind} {a}, {b}")
            if name == "fmul" and (register := self._unit.float_register):
                # With -ffp-contract=fast, clang fuses even a product that the IR does not mark.
                return self.let(f'call {kind} asm "", "={register},0"({kind} {result})')
            return result
        if op.startswith("bit_"):
            return self.let(f"{op.removeprefix('bit_')} {kind} {a}, {b}")
        if op.startswith("shift_"):
            name = "shl" if op == "shift_left" else "lshr" if dtype == "uint8" else "ashr"
            count = self.let(f"and {kind} {b}, {int(kind[1:]) - 1}")
            return self.let(f"{name} {kind} {a}, {count}")
        if op in ("min", "max") and is_float(dtype):
            return self._extreme(op, kind, a, b)
        order = "fcmp o" if is_float(dtype) else "icmp u" if dtype == "uint8" else "icmp s"
        below = self.let(f"{order}{'le' if op == '<=' else 'lt'} {kind} {a}, {b}")
        return self.ordered(op, below, kind, a, b)

    def _unary(self, op: str, kind: str, value: str) -> str:
        suffix = "f32" if kind == "float" else "f64"
        if op == "sqrt":
            return self._intrinsic(f"sqrt.{suffix}", kind, kind, value)
        size, whole = self._intrinsic(f"fabs.{suffix}", kind, kind, value), _real(_ALL_WHOLE[kind])
        near = self.let(f"fsub {kind} {self.let(f'fadd {kind} {size}, {whole}')}, {whole}")
        signed = self._intrinsic(f"copysign.{suffix}", kind, kind, near, value)
        rounded = self._pick(f"fcmp olt {kind} {size}, {whole}", kind, signed, value)
        if op == "round":
            return rounded
        lower = self.let(f"fsub {kind} {rounded}, 1.0")
        return self._pick(f"fcmp ogt {kind} {rounded}, {value}", kind, lower, rounded)

    def _convert(self, value: str, source: str, target: str) -> str:
        old, new = _kind(source), _kind(target)
        if old == new:
            return value
        if is_float(source) and not is_float(target):
            name = f"fpto{'u' if target == 'uint8' else 's'}i.sat.{new}"
            return self._intrinsic(f"{name}.{'f32' if old == 'float' else 'f64'}", new, old, value)
        if is_float(source):
            op = "fpext" if new == "double" else "fptrunc"
        elif is_float(target):
            op = "uitofp" if source == "uint8" else "sitofp"
        elif storage(target).itemsize < storage(source).itemsize:
            op = "trunc"
        else:
            op = "zext" if source == "uint8" else "sext"
        return self.let(f"{op} {old} {value} to {new}")

    def _narrow(self, value: str, dtype: str) -> str:
        """Round a float to a 16-bit type, if it has one."""
        if dtype not in HALVES:
            return value
        bits = self.let(f"bitcast float {value} to i32")
        if dtype == "float16":
            half = self._call("to_float16", "i16", f"i32 {bits}")
            return self._call("from_float16", "float", f"i16 {half}")
        odd = self.let(f"and i32 {self.let(f'lshr i32 {bits}, 16')}, 1")
        raised = self.let(f"add i32 {self.let(f'add i32 {bits}, 32767')}, {odd}")
        rounded = self.let(f"bitcast i32 {self.let(f'and i32 {raised}, -65536')} to float")
        return self._pick(f"fcmp uno float {value}, 0.0", "float", _NAN, rounded)

    def _call(self, name: str, result: str, argument: str) -> str:
        self._unit.add(f"define internal {result} @gs.{name}{_FLOAT16[name]}")
        return self.let(f"call {result} @gs.{name}({argument})")

    def _pick(self, test: str, kind: str, chosen: str, otherwise: str) -> str:
        return self.let(f"select i1 {self.let(test)}, {kind} {chosen}, {kind} {otherwise}")

    def _intrinsic(self, name: str, result: str, kind: str, *values: str) -> str:
        self._unit.add(f"declare {result} @llvm.{name}({', '.join([kind] * len(values))})")
        return self.let(f"call {result} @llvm.{name}({', '.join(f'{kind} {v}' for v in values)})")
