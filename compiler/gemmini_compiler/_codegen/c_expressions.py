"""Expressions as C. Integer arithmetic is unsigned, so that it wraps.

Each operation on floats is a RISC-V instruction in an `asm`. Under -ffast-math a compiler would
reorder, contract or drop C's own operators, and no pragma stops both gcc and clang.
"""

import math
from collections.abc import Mapping
from itertools import count

import numpy as np

from gemmini_compiler._codegen import elements, linkage
from gemmini_compiler._codegen.lanes import operations
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.dtypes import HALVES, INDEX, is_float, storage

_FLOATS = {"bfloat16": "float", "float16": "float", "float32": "float", "float64": "double"}
_INLINE = "static inline __attribute__((always_inline))"
_INSTRUCTIONS = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv", "<": "flt", "<=": "fle"}
_SIGNS = {"bit_and": "&", "bit_or": "|", "bit_xor": "^", "shift_left": "<<"}
_COMPARISONS = "flt", "fle", "feq"
_EXACT = *_COMPARISONS, "fmin", "fmax", "fabs", "fsgnj"
"""The instructions that take no rounding mode."""
_LETTERS = {"float": "s", "double": "d", "int32_t": "w", "int64_t": "l"}
_ALL_WHOLE = {"float": "0x1p23f", "double": "0x1p52"}
"""Every value this large is an integer, so adding this rounds a smaller value to one."""
_BITS = "(union { float value; uint32_t bits; }){a}.bits"
_TO_BITS = {
    "bfloat16": f"""{{
  uint32_t u = {_BITS};
  return u << 1 > 0xff000000 ? 0x7fc0 : (u + 0x7fff + (u >> 16 & 1)) >> 16;
}}""",
    "float16": f"""{{
  uint32_t u = {_BITS}, sign = u >> 16 & 0x8000, size = u & 0x7fffffff;
  if (size > 0x7f800000) return sign | (size >> 13 & 0x7fff) | !(size >> 13 & 0x3ff) << 9;
  if (size >= 0x477ff000) return sign | 0x7c00;
  if (size < 0x33000000) return sign;
  int is_normal = size >= 0x38800000, shift = is_normal ? 13 : 126 - (size >> 23);
  size = is_normal ? size - 0x38000000 : (size & 0x7fffff) | 0x800000;
  return sign | (size + (1u << (shift - 1)) - 1 + (size >> shift & 1)) >> shift;
}}""",
}
"""How a float is rounded to each 16-bit type."""
_FROM_BITS = {
    "bfloat16": "{ return (union { uint32_t bits; float value; }){(uint32_t)a << 16}.value; }",
    "float16": """{
  uint32_t size = (a & 0x7fffu) << 13, exponent = size >= 0x0f800000 ? 0x70000000 : 0x38000000;
  for (; size && size < 0x800000; size <<= 1) exponent -= 0x800000;
  size += size ? exponent : 0;
  return (union { uint32_t bits; float value; }){(a & 0x8000u) << 16 | size}.value;
}""",
}
_HIGH_HALF = f"{{ return {_BITS} >> 16; }}"


def element_type(dtype: str) -> str:
    """The C type of an element in memory."""
    return "uint16_t" if dtype in HALVES else _FLOATS.get(dtype, f"{storage(dtype)}_t")


def _value_type(dtype: str) -> str:
    """The C type of a value in a register, where a 16-bit float is a float."""
    return _FLOATS.get(dtype) or element_type(dtype)


def _integer(value: int) -> str:
    value = (value + (1 << 63)) % (1 << 64) - (1 << 63)
    return str(value) if abs(value) < 1 << 31 else f"(int64_t){value % (1 << 64):#x}"


class Expressions:
    """`names` gives variables' and buffers' C names. `helpers` collects the functions needed."""

    def __init__(self, names: Mapping[x.Var | x.Buffer, str]) -> None:
        self._names, self._numbers = names, count(1)
        self.helpers: dict[str, str] = {}
        self.held: dict[int, str] = {}
        """By id, the expressions that are already in variables."""

    def hold(self, node: x.Expr, name: str) -> str:
        """The declaration of a variable, which then stands for `node`."""
        declaration = f"{_value_type(node.dtype)} {name} = {self.text(node)};"
        self.held[id(node)] = name
        return declaration

    def text(self, node: x.Expr) -> str:
        """A C expression, parenthesised so that it can be an operand of any operator."""
        if id(node) in self.held:
            return self.held[id(node)]
        match node:
            case x.Const(value):
                return _integer(value) if value >= 0 else f"({_integer(value)})"
            case x.Real(value, dtype):
                return self._real(value, _value_type(dtype))
            case x.Var():
                return self._names[node]
            case x.Address(buffer):
                return f"(int64_t){self._names[buffer]}"
            case x.Affine():
                return self._affine(node)
            case x.Binary():
                return self._narrow(self._binary(node), node.dtype)
            case x.Select(condition, chosen, otherwise):
                arms = self._in_steps(chosen), self._in_steps(otherwise)
                return f"({self.text(condition)} ? {arms[0]} : {arms[1]})"
            case x.Load(buffer, indices) if buffer.dtype in HALVES:
                return self._from_bits(self.element(buffer, indices), buffer.dtype)
            case x.Load(buffer, indices):
                return self.element(buffer, indices)
            case x.Cast(source, dtype):
                return self._narrow(self._convert(source, dtype), dtype)
            case _ if elements.is_compound(node):
                return self._in_steps(elements.expanded(node))
            case x.MultiplyAdd(left, right, addend):
                values = map(self.text, (left, right, addend))
                return self._float("fmadd", _value_type(node.dtype), *values)
            case x.Reinterpret(source):
                old, new = _value_type(source.dtype), _value_type(node.dtype)
                letter = "w" if node.dtype.endswith("32") else "d"
                mnemonic = f"fmv.{letter}.x" if is_float(node.dtype) else f"fmv.x.{letter}"
                return self._assembly(mnemonic, "", new, old, self.text(source), name=f"as_{new}")
            case x.Unary(op, source):
                kind = _value_type(node.dtype)
                return self._narrow(self._unary(op, kind, self.text(source)), node.dtype)
            case x.Pick(source, size):
                return self._pick(self.text(source), size)
            case x.Limit(op, source, limit):
                kind = _value_type(node.dtype)
                return self._float(f"f{op}", kind, self.text(source), self.text(limit))
            case elements.Whole(source):
                real = self.text(source)
                return self._assembly("fcvt.w.s", ", rne", "int32_t", "float", real, name="whole")
            case x.Bits(table, position):
                return f"(int64_t)((const uint32_t *){self._names[table]})[{self.text(position)}]"
        raise TypeError(node)

    def _in_steps(self, node: x.Expr) -> str:
        """As `text`. A polynomial gets a variable for each step, or its parts would repeat."""
        steps = [each for each in operations(node) if id(each) not in self.held]
        if not any(isinstance(each, x.MultiplyAdd) for each in steps):
            return self.text(node)
        before = dict(self.held)
        lines = [self.hold(each, f"gs_step{next(self._numbers)}") for each in steps]
        result, self.held = self.text(node), before
        return f"({{ {' '.join(lines)} {result}; }})"

    def element(self, buffer: x.Buffer, indices: tuple[x.Expr, ...]) -> str:
        return f"{self._names[buffer]}[{self.text(x.flatten(indices, buffer.shape))}]"

    def stored(self, node: x.Expr) -> str:
        """A value in the form in which it is stored: NaN is canonical, and a half is 16 bits."""
        text, kind = self.text(node), _value_type(node.dtype)
        if elements.may_be_fresh_nan(node, on_riscv=True):
            body = f"{{ return {self._is_number(kind, 'a')} ? a : {self._real(math.nan, kind)}; }}"
            text = self._helper(f"canonical_{kind}", kind, kind, body, text)
        if node.dtype == "bfloat16":
            return self._helper("high_half", "uint16_t", "float", _HIGH_HALF, text)
        return self._to_bits(text, node.dtype) if node.dtype in HALVES else text

    def _pick(self, value: str, size: int) -> str:
        """A checked table index. The enclosing C function returns if it is out of range."""
        at = f"gs_at{next(self._numbers)}"
        test = f"if (GS_SELDOM({at} >= {size})) return {linkage.OUTSIDE_TABLE};"
        return f"({{ uint64_t {at} = {value}; {test} (int64_t){at}; }})"

    def _affine(self, node: x.Affine) -> str:
        parts = [
            self.text(term) + ("" if weight == 1 else f" * {weight % (1 << 64):#x}ul")
            for term, weight in node.terms
        ]
        return f"(int64_t)({node.offset % (1 << 64):#x}ul + {' + '.join(parts)})"

    def _binary(self, node: x.Binary) -> str:
        op, kind = node.op, _value_type(node.left.dtype)
        a, b = self.text(node.left), self.text(node.right)
        if is_float(node.left.dtype):
            return self._float_binary(op, kind, a, b)
        if op in ("min", "max"):
            body = f"{{ return a < b ? {'a : b' if op == 'min' else 'b : a'}; }}"
            return self._helper(f"{op}_{kind}", kind, kind, body, a, b)
        if op in ("<", "<="):
            return f"({a} {op} {b})"
        if op.startswith("shift_"):
            b = f"({b} & {8 * storage(node.dtype).itemsize - 1})"
        if op == "shift_right":
            return f"({kind})(({kind}){a} >> {b})"
        unsigned = "uint64_t" if node.dtype in (INDEX, "int64") else "uint32_t"
        return f"({kind})(({unsigned}){a} {_SIGNS.get(op, op[0])} ({unsigned}){b})"

    def _float_binary(self, op: str, kind: str, a: str, b: str) -> str:
        if op in _INSTRUCTIONS:
            return self._float(_INSTRUCTIONS[op], kind, a, b)
        # fmin and fmax ignore a NaN operand, but the result must be NaN.
        numbers = " & ".join(self._is_number(kind, each) for each in "ab")
        extreme = self._float(f"f{op}", kind, "a", "b")
        body = f"{{\n  return {numbers} ? {extreme} : {self._real(math.nan, kind)};\n}}"
        return self._helper(f"{op}_{kind}", kind, kind, body, a, b)

    def _unary(self, op: str, kind: str, value: str) -> str:
        if op == "sqrt":
            return self._float("fsqrt", kind, value)
        do, whole = self._float, _ALL_WHOLE[kind]
        near = do("fsub", kind, do("fadd", kind, "size", whole), whole)
        result = "near"
        if op == "floor":
            result = f"{do('flt', kind, 'a', 'near')} ? {do('fsub', kind, 'near', '1')} : near"
        body = (
            f"{{\n  {kind} size = {do('fabs', kind, 'a')};\n"
            f"  {kind} near = {do('flt', kind, 'size', whole)}\n"
            f"      ? {do('fsgnj', kind, near, 'a')} : a;\n"
            f"  return {result};\n}}"
        )
        return self._helper(f"{op}_{kind}", kind, kind, body, value)

    def _convert(self, source: x.Expr, dtype: str) -> str:
        old, new, value = _value_type(source.dtype), _value_type(dtype), self.text(source)
        if old == new or not is_float(source.dtype):
            return f"({new}){value}"
        if is_float(dtype):
            mode = ", rne" if new == "float" else ""
            return self._assembly(f"fcvt.{_LETTERS[new]}.{_LETTERS[old]}", mode, new, old, value)
        # fcvt saturates, but it converts NaN to the greatest integer rather than to 0.
        wide = "int64_t" if dtype == "int64" else "int32_t"
        whole = self._assembly(f"fcvt.{_LETTERS[wide]}.{_LETTERS[old]}", ", rtz", wide, old, "a")
        limits, result = np.iinfo(dtype), "n"
        if new != wide:
            result = f"n < {limits.min} ? {limits.min} : n > {limits.max} ? {limits.max} : n"
        result = f"!{self._is_number(old, 'a')} ? 0 : {result}"
        body = f"{{\n  {wide} n = {whole};\n  return {result};\n}}"
        return self._helper(f"{old}_to_{dtype}", new, old, body, value)

    def _real(self, value: float, kind: str) -> str:
        if math.isfinite(value) and value != 0:
            return f"({float(value).hex()}{'f' if kind == 'float' else ''})"
        # -ffast-math assumes no infinity, NaN or signed zero, so build these from their bits.
        size, letter = (4, "w") if kind == "float" else (8, "d")
        bits = np.array(math.nan if math.isnan(value) else value, f"f{size}").view(f"u{size}")
        return self._assembly(f"fmv.{letter}.x", "", kind, "int64_t", f"{int(bits):#x}")

    def _is_number(self, kind: str, name: str) -> str:
        return self._float("feq", kind, name, name)

    def _float(self, name: str, kind: str, *values: str) -> str:
        """One instruction on floats of the C type `kind`."""
        result = "int64_t" if name in _COMPARISONS else kind
        mode = "" if name in _EXACT else ", rne"
        return self._assembly(f"{name}.{_LETTERS[kind]}", mode, result, kind, *values)

    def _assembly(
        self, mnemonic: str, mode: str, result: str, kind: str, *values: str, name: str = ""
    ) -> str:
        target, source = ("f" if each in _ALL_WHOLE else "r" for each in (result, kind))
        places = ", ".join(f"%{n}" for n in range(len(values) + 1))
        inputs = ", ".join(f'"{source}"({letter})' for letter in "abc"[: len(values)])
        text = f'__asm__("{mnemonic} {places}{mode}" : "={target}"(r) : {inputs})'
        body = f"{{\n  {result} r; {text}; return r;\n}}"
        return self._helper(name or mnemonic.replace(".", "_"), result, kind, body, *values)

    def _narrow(self, value: str, dtype: str) -> str:
        return self._from_bits(self._to_bits(value, dtype), dtype) if dtype in HALVES else value

    def _to_bits(self, value: str, dtype: str) -> str:
        return self._helper(f"to_{dtype}", "uint16_t", "float", _TO_BITS[dtype], value)

    def _from_bits(self, bits: str, dtype: str) -> str:
        return self._helper(f"from_{dtype}", "float", "uint16_t", _FROM_BITS[dtype], bits)

    def _helper(self, name: str, result: str, kind: str, body: str, *values: str) -> str:
        formals = ", ".join(f"{kind} {letter}" for letter in "abc"[: len(values)])
        self.helpers[name] = f"{_INLINE} {result} gs_{name}_({formals}) {body}"
        return f"gs_{name}_({', '.join(values)})"
