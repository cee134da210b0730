"""Expressions as C. Sums are unsigned, so that they wrap."""

import math
from collections.abc import Mapping

from gemmini_compiler._backends import elements
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.dtypes import INDEX, is_float, storage

_FLOATS = {"bfloat16": "float", "float32": "float", "float64": "double"}
_INLINE = "static inline __attribute__((always_inline))"
_NARROW = """{
  union { float value; uint32_t bits; } u = {a};
  u.bits = a != a ? 0x7fc00000 : (u.bits + 0x7fff + (u.bits >> 16 & 1)) & 0xffff0000;
  return u.value;
}"""
_WIDEN = "{ return (union { uint32_t bits; float value; }){(uint32_t)a << 16}.value; }"
_HIGH_HALF = "{ return (union { float value; uint32_t bits; }){a}.bits >> 16; }"


def element_type(dtype: str) -> str:
    """How an element lies in memory."""
    return _FLOATS[dtype] if dtype.startswith("float") else f"{storage(dtype)}_t"


def _value_type(dtype: str) -> str:
    """A bfloat16 is a float while it is in a register."""
    return _FLOATS.get(dtype) or element_type(dtype)


def _integer(value: int) -> str:
    value = (value + (1 << 63)) % (1 << 64) - (1 << 63)
    return str(value) if abs(value) < 1 << 31 else f"(int64_t){value % (1 << 64):#x}"


def _real(value: float, dtype: str) -> str:
    suffix = "" if dtype == "float64" else "f"
    if math.isnan(value):
        return f'__builtin_nan{suffix}("")'
    if math.isinf(value):
        return f"({'-' if value < 0 else ''}__builtin_inf{suffix}())"
    return f"({float(value).hex()}{suffix})"


class Expressions:
    """`names` spells variables and buffers. `helpers` collects the functions that the text uses."""

    def __init__(self, names: Mapping[x.Var | x.Buffer, str]) -> None:
        self._names = names
        self.helpers: dict[str, str] = {}

    def text(self, node: x.Expr) -> str:
        """It can stand as an operand of any operator."""
        match node:
            case x.Const(value):
                return _integer(value) if value >= 0 else f"({_integer(value)})"
            case x.Real(value, dtype):
                return _real(value, dtype)
            case x.Var():
                return self._names[node]
            case x.Address(buffer):
                return f"(int64_t){self._names[buffer]}"
            case x.Affine():
                return self._affine(node)
            case x.Binary():
                return self._narrow(self._binary(node), node.dtype)
            case x.Select(condition, chosen, otherwise):
                return f"({self.text(condition)} ? {self.text(chosen)} : {self.text(otherwise)})"
            case x.Load(buffer, indices) if buffer.dtype == "bfloat16":
                element = self.element(buffer, indices)
                return self._helper("widen", "float", "uint16_t", _WIDEN, element)
            case x.Load(buffer, indices):
                return self.element(buffer, indices)
            case x.Cast(source, dtype):
                return self._narrow(self._convert(source, dtype), dtype)
            case x.Unary(op, source):
                kind = _value_type(node.dtype)
                return self._narrow(self._unary(op, kind, self.text(source)), node.dtype)
            case x.Requantize():
                return self.text(elements.requantized(node))
        raise TypeError(node)

    def element(self, buffer: x.Buffer, indices: tuple[x.Expr, ...]) -> str:
        return f"{self._names[buffer]}[{self.text(x.flatten(indices, buffer.shape))}]"

    def stored(self, node: x.Expr) -> str:
        """A value as it goes into memory."""
        text, kind = self.text(node), _value_type(node.dtype)
        if elements.may_be_fresh_nan(node):
            body = f"{{ return a != a ? {_real(math.nan, node.dtype)} : a; }}"
            text = self._helper(f"canonical_{kind}", kind, kind, body, text)
        if node.dtype == "bfloat16":
            return self._helper("high_half", "uint16_t", "float", _HIGH_HALF, text)
        return text

    def _affine(self, node: x.Affine) -> str:
        parts = [
            self.text(term) + ("" if weight == 1 else f" * {weight % (1 << 64):#x}ul")
            for term, weight in node.terms
        ]
        return f"(int64_t)({node.offset % (1 << 64):#x}ul + {' + '.join(parts)})"

    def _binary(self, node: x.Binary) -> str:
        op, kind = node.op, _value_type(node.left.dtype)
        a, b = self.text(node.left), self.text(node.right)
        if op in ("min", "max"):
            body = f"{{ return a < b ? {'a : b' if op == 'min' else 'b : a'}; }}"
            return self._helper(f"{op}_{kind}", kind, kind, body, a, b)
        if op in ("<", "<=") or is_float(node.dtype):
            return f"({a} {op} {b})"
        unsigned = "uint64_t" if node.dtype in (INDEX, "int64") else "uint32_t"
        return f"({kind})(({unsigned}){a} {op[0]} ({unsigned}){b})"

    def _unary(self, op: str, kind: str, value: str) -> str:
        f, size, whole = ("f", "s", "0x1p23f") if kind == "float" else ("", "d", "0x1p52")
        if op == "sqrt":
            # The built-in one would call the maths library to set errno.
            body = f'{{ __asm__("fsqrt.{size} %0, %0" : "+f"(a)); return a; }}'
            return self._helper(f"sqrt_{kind}", kind, kind, body, value)
        body = (
            f"{{\n  {kind} size = __builtin_fabs{f}(a);\n"
            f"  {kind} near = size < {whole} ? "
            f"__builtin_copysign{f}(size + {whole} - {whole}, a) : a;\n"
            f"  return {'near' if op == 'round' else 'near > a ? near - 1 : near'};\n}}"
        )
        return self._helper(f"{op}_{kind}", kind, kind, body, value)

    def _convert(self, source: x.Expr, dtype: str) -> str:
        old, new, value = _value_type(source.dtype), _value_type(dtype), self.text(source)
        if is_float(dtype) or not is_float(source.dtype):
            return f"({new}){value}"
        limit = new.removesuffix("_t").upper()
        low = "0" if dtype == "uint8" else f"{limit}_MIN"
        body = (
            f"{{\n  return a >= ({old}){limit}_MAX ? {limit}_MAX : a > ({old}){low} ? ({new})a"
            f" : a == a ? {low} : 0;\n}}"
        )
        return self._helper(f"{old}_to_{dtype}", new, old, body, value)

    def _narrow(self, value: str, dtype: str) -> str:
        is_brain_float = dtype == "bfloat16"
        return self._helper("narrow", "float", "float", _NARROW, value) if is_brain_float else value

    def _helper(self, name: str, result: str, kind: str, body: str, *values: str) -> str:
        formals = ", ".join(f"{kind} {letter}" for letter in "ab"[: len(values)])
        self.helpers[name] = f"{_INLINE} {result} gs_{name}_({formals}) {body}"
        return f"gs_{name}_({', '.join(values)})"
