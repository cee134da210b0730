"""The parts of a statement in a module's text: names, types, expressions, tiles and options."""

import ast
import math
import types
import typing
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from gemmini_compiler._errors import CompileError, identifier
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import ELEMENT_BYTES, INDEX, literal
from gemmini_compiler._ir.printer import option_defaults, required_fields

T = TypeVar("T")
MAX_INTEGER = 1 << 64
_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
}
_field_types = cache(typing.get_type_hints)


class TextError(Exception):
    """An error in the text, at the syntax node `node`."""

    def __init__(self, node: ast.AST, message: str) -> None:
        super().__init__(message)
        self.node = node


def plain(node: ast.expr, kind: type[T]) -> T:
    """The value of an int, float, bool or str literal."""
    value: Any = None
    match node:
        case ast.Constant(constant):
            value = constant
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            value = -number
    if type(value) is int and abs(value) >= MAX_INTEGER:
        raise TextError(node, "this integer does not fit in 64 bits")
    if kind is float and type(value) is int:
        value = float(value)
    if type(value) is not kind or (isinstance(value, float) and not math.isfinite(value)):
        wanted = {"int": "an integer", "str": "a string", "float": "a finite number"}
        raise TextError(node, f"expected {wanted.get(kind.__name__, 'True or False')}")
    return value


def items(node: ast.expr) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.Tuple | ast.List) else [node]


def named(keywords: Sequence[ast.keyword]) -> dict[str, ast.expr]:
    found = {}
    for each in keywords:
        if each.arg is None or each.arg in found:
            raise TextError(each, "each option needs a name of its own")
        found[each.arg] = each.value
    return found


def new_buffer(name: str, node: ast.expr, scope: x.Scope = x.Scope.DRAM) -> x.Buffer:
    match node:
        case ast.Subscript(ast.Name(dtype), sizes) if dtype in ELEMENT_BYTES:
            return x.Buffer(name, tuple(plain(size, int) for size in items(sizes)), dtype, scope)
    raise TextError(node, f"expected a type such as int8[4, 16], of {', '.join(ELEMENT_BYTES)}")


class Values:
    """Parses values, resolving names against those that are in scope."""

    def __init__(self) -> None:
        self._names: dict[str, x.Var | x.Buffer] = {}

    @contextmanager
    def scope(self) -> Iterator[None]:
        known = len(self._names)
        yield
        while len(self._names) > known:
            self._names.popitem()

    def bind(self, node: ast.AST, thing: x.Var | x.Buffer) -> None:
        try:
            if identifier(thing.name) in self._names:
                raise TextError(node, f"{thing.name} is already defined")
        except CompileError as error:
            raise TextError(node, str(error)) from None
        self._names[thing.name] = thing

    def find(self, node: ast.expr, kind: type[T]) -> T:
        what = {"Var": "variable"}.get(kind.__name__, kind.__name__.lower())
        if not isinstance(node, ast.Name):
            raise TextError(node, f"expected the name of a {what}")
        if not isinstance(thing := self._names.get(node.id), kind):
            raise TextError(node, f"no {what} is called {node.id} here")
        return thing

    def expr(self, node: ast.expr) -> x.Expr:
        try:
            return self._expr(node)
        except (CompileError, OverflowError) as error:
            raise TextError(node, str(error)) from None

    def _expr(self, node: ast.expr) -> x.Expr:
        match node:
            case ast.Constant(float()):
                raise TextError(node, "a float needs a type, as in float32(0.5)")
            case ast.Constant():
                return x.Const(plain(node, int))
            case ast.Name():
                return self.find(node, x.Var)
            case ast.UnaryOp(ast.USub(), operand):
                return -self.expr(operand)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _binary(_OPERATORS[type(op)], self.expr(left), self.expr(right))
            case ast.Compare(left, [ast.Lt() | ast.LtE() as op], [right]):
                sign = "<" if isinstance(op, ast.Lt) else "<="
                return _binary(sign, self.expr(left), self.expr(right))
            case ast.Compare():
                raise TextError(node, "a comparison is a < b or a <= b")
            case ast.Subscript():
                return self.element(node)
            case ast.Call(ast.Name(name), arguments, []):
                return self._call(node, name, arguments)
        raise TextError(node, "this is not an expression of the loop IR")

    def _call(self, node: ast.expr, name: str, arguments: list[ast.expr]) -> x.Expr:
        match name, arguments:
            case _, [left, right] if name in ("min", "max", *x.BITWISE):
                return _binary(name, self.expr(left), self.expr(right))
            case "fma", [_, _, _]:
                return x.MultiplyAdd(*map(self.expr, arguments))
            case "select", [test, chosen, otherwise]:
                return x.Select(self.expr(test), self.expr(chosen), self.expr(otherwise))
            case "address", [buffer]:
                return x.Address(self.find(buffer, x.Buffer))
            case "nearest", [value, low, high]:
                return x.Nearest(self.expr(value), plain(low, int), plain(high, int))
            case "bits", [table, position]:
                return x.Bits(self.find(table, x.Buffer), self.expr(position))
            case "requantize", [value, ast.Subscript() as scale]:
                return x.Requantize(self.expr(value), self.element(scale))
            case "requantize", [value, scale]:
                return x.Requantize(self.expr(value), literal(plain(scale, float), "float32"))
            case "pick", [value, size]:
                return x.Pick(self.expr(value), plain(size, int))
            case "index", [value]:
                is_number = _number(value) is not None
                return x.Const(plain(value, int)) if is_number else x.Cast(self.expr(value), INDEX)
            case _, [value] if name in x.UNARY:
                return x.Unary(name, self.expr(value))
            case _, [ast.Constant("inf" | "-inf" | "nan" as word)] if name in ELEMENT_BYTES:
                return x.as_expr(float(str(word)), name)
            case _, [value] if name in ELEMENT_BYTES:
                number = _number(value)
                return x.Cast(self.expr(value), name) if number is None else x.as_expr(number, name)
        raise TextError(node, f"no function {name} takes {len(arguments)} arguments")

    def element(self, node: ast.expr) -> x.Load:
        if not isinstance(node, ast.Subscript):
            raise TextError(node, "expected an element, such as A[i, j]")
        return x.Load(self.find(node.value, x.Buffer), tuple(map(self.expr, items(node.slice))))

    def tile(self, node: ast.expr) -> s.Tile:
        match node:
            case ast.Call(ast.Name("tile"), [start, *spans], []):
                first = self.element(start)
                axes = tuple(self.typed(span, s.Span) for span in spans)
                return s.Tile(first.buffer, first.indices, axes)
            case ast.Subscript(buffer, indices):
                return self._sliced(self.find(buffer, x.Buffer), items(indices))
        raise TextError(node, "expected a tile, such as A[0 :+ 16, 32 :+ 16]")

    def _sliced(self, buffer: x.Buffer, indices: list[ast.expr]) -> s.Tile:
        origin, spans = [], []
        for n, index in enumerate(indices):
            match index:
                case ast.Slice(ast.expr() as start, ast.UnaryOp(ast.UAdd(), count), by):
                    step = [0] * len(indices)
                    step[n] = plain(by, int) if by else 1
                    origin.append(self.expr(start))
                    spans.append(s.Span(tuple(step), self.expr(count)))
                case ast.Slice():
                    raise TextError(index, "a span is start :+ count, or start :+ count : step")
                case _:
                    origin.append(self.expr(index))
        return s.Tile(buffer, tuple(origin), tuple(spans))

    def option(self, node: ast.expr) -> x.Expr | float:
        """An intrinsic's option: a bare float, or an expression."""
        return number if isinstance(number := _number(node), float) else self.expr(node)

    def options(self, kind: type, given: dict[str, ast.expr], *apart: str) -> dict[str, Any]:
        """Parse the optional fields of `kind`. Those in `apart` have a syntax of their own."""
        known = [name for name in option_defaults(kind) if name not in apart]
        for name, node in given.items():
            if name not in known:
                choices = ", ".join(known) or "none"
                raise TextError(node, f"{name} is not among the options: {choices}")
        return {name: self.typed(node, _field_types(kind)[name]) for name, node in given.items()}

    def typed(self, node: ast.expr, kind: Any) -> Any:
        """Parse a value whose type is `kind`, a field's annotation."""
        parts = typing.get_args(kind)
        if isinstance(kind, types.UnionType):
            return self.typed(node, parts[0])
        if typing.get_origin(kind) is tuple:
            kinds = [parts[0]] * len(items(node)) if parts[-1] is ... else parts
            if len(kinds) != len(items(node)):
                raise TextError(node, f"expected {len(kinds)} values")
            return tuple(map(self.typed, items(node), kinds))
        if kind in (int, float, bool, str):
            return plain(node, kind)
        if kind in (x.Var, x.Buffer):
            return self.find(node, kind)
        return self.expr(node) if kind is x.Expr else self._record(node, kind)

    def _record(self, node: ast.expr, kind: type) -> Any:
        required = required_fields(kind)
        match node:
            case ast.Call(ast.Name(kind.__name__), given, keywords) if len(given) == len(required):
                values = map(self.typed, given, map(_field_types(kind).get, required))
                return kind(*values, **self.options(kind, named(keywords)))
        raise TextError(node, f"expected {kind.__name__}({', '.join(required)})")


def _number(node: ast.expr) -> int | float | None:
    match node:
        case ast.Constant(value) | ast.UnaryOp(ast.USub(), ast.Constant(value)):
            return plain(node, float) if isinstance(value, float) else plain(node, int)
    return None


def _binary(op: str, left: x.Expr, right: x.Expr) -> x.Expr:
    """Sums take their normal form. Nothing else is folded, so the text stays as it was written."""
    is_scaled = op == "*" and (isinstance(left, x.Const) or isinstance(right, x.Const))
    if left.dtype == right.dtype == INDEX and not (op in ("+", "-", "/") or is_scaled):
        return x.Binary(op, left, right)
    result = x.binary(op, left, right)
    weights, offset = x.linear(result)
    if max(map(abs, (offset, *weights.values()))) >= MAX_INTEGER:
        raise CompileError("this does not fit in 64 bits")
    return result
