"""The loop IR as text, in Python's syntax. docs/modules.md gives the format."""

import base64
import json
import keyword
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import numpy as np

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import INDEX, storage
from gemmini_compiler._ir.traversal import find
from gemmini_sim._host import Site

VERSION = 1
STATEMENTS = "call", "call_kernel", "call_dps_packed", "constants", "invoke", "site", "update"
"""The call names that the text reserves. A call of any other name is an intrinsic."""
_COMPARISON, _SUM, _PRODUCT, _ATOM = range(4)
_PRECEDENCE = {
    **dict.fromkeys(("<", "<="), _COMPARISON),
    **dict.fromkeys(("+", "-"), _SUM),
    **dict.fromkeys(("*", "/", "//", "%"), _PRODUCT),
}


def show(expr: x.Expr) -> str:
    return Printer().expr(expr)


def module_text(module: s.Module) -> str:
    """A module's text: its functions, and then their source sites and constants."""
    constants = dict.fromkeys(each for f in module.functions for each in f.constants)
    sites: dict[Site, int] = {}
    printer = Printer(sites)
    data = [f"{printer.declare(each)} = constant({_data(each)})" for each in constants]
    parts = [f"module(version={VERSION})"]
    parts += (f"@{each.target}\n{printer.function(each)}" for each in module.functions)
    places = (", ".join(map(_quote, filter(None, (p.where, p.fence_after)))) for p in sites)
    parts += "\n".join(f"site({n}, {text})" for n, text in enumerate(places, 1)), "\n".join(data)
    return "\n\n".join(filter(None, parts))


class Printer:
    """Prints IR, renaming variables and buffers so that no two in scope share a name."""

    def __init__(self, sites: dict[Site, int] | None = None) -> None:
        """`sites`, if given, receives the number by which the text refers to each site."""
        self._names: dict[x.Var | x.Buffer, str] = {}
        self._taken: set[str] = set()
        self._sites = sites

    def name(self, thing: x.Var | x.Buffer) -> str:
        if thing not in self._names:
            name, count = thing.name, 1
            while name in self._taken or keyword.iskeyword(name):
                count += 1
                name = f"{thing.name}_{count}"
            self._names[thing] = name
            self._taken.add(name)
        return self._names[thing]

    @contextmanager
    def _scope(self) -> Iterator[None]:
        known = len(self._names)
        yield
        while len(self._names) > known:
            self._taken.remove(self._names.popitem()[1])

    def declare(self, buffer: x.Buffer) -> str:
        return f"{self.name(buffer)}: {_type(buffer)}"

    def function(self, function: s.Function) -> str:
        with self._scope():
            head = f"def {function.name}({', '.join(map(self.declare, function.parameters))}):"
            lines = [f"constants({self._list(function.constants)})"] if function.constants else []
            for n, buffer in enumerate(function.workspace):
                offset = f"offset={function.offsets[n]}" if function.offsets else ""
                lines.append(f"{self.declare(buffer)} = workspace({offset})")
            for register in dict.fromkeys(find(function.body, x.Register)):
                lines.append(f"{self.name(register)}: register[{_number(register.extent)}]")
            return "\n".join([head, *(f"  {line}" for line in lines), *self._block(function.body)])

    def expr(self, expr: x.Expr, context: int = _COMPARISON) -> str:
        text, precedence = self._expr(expr)
        return f"({text})" if precedence < context else text

    def _expr(self, expr: x.Expr) -> tuple[str, int]:
        if isinstance(expr, x.Affine):
            return self._affine(expr), _SUM
        if isinstance(expr, x.Binary) and expr.op in _PRECEDENCE:
            level = _PRECEDENCE[expr.op]
            left = self.expr(expr.left, max(level, _SUM))
            return f"{left} {expr.op} {self.expr(expr.right, level + 1)}", level
        return self._atom(expr), _ATOM

    def _atom(self, expr: x.Expr) -> str:
        match expr:
            case x.Const(value, dtype):
                return _number(value) if dtype == INDEX else f"{dtype}({value})"
            case x.Real(real, dtype):
                return f"{dtype}({repr(real) if math.isfinite(real) else _quote(repr(real))})"
            case x.Var():
                return self.name(expr)
            case x.Address(buffer):
                return f"address({self.name(buffer)})"
            case x.Binary(op, left, right):
                return f"{op}({self._list((left, right))})"
            case x.Unary(op, operand):
                return f"{op}({self.expr(operand)})"
            case x.MultiplyAdd(left, right, addend):
                return f"fma({self._list((left, right, addend))})"
            case x.Select(test, chosen, otherwise):
                return f"select({self._list((test, chosen, otherwise))})"
            case x.Cast(x.Const(value, source), dtype) if source == INDEX:
                return f"{dtype}(index({value}))"
            case x.Cast(operand, dtype):
                return f"{dtype}({self.expr(operand)})"
            case x.Pick(operand, size):
                return f"pick({self.expr(operand)}, {size})"
            case x.Requantize(operand, scale):
                factor = self.expr(scale) if isinstance(scale, x.Load) else repr(scale)
                return f"requantize({self.expr(operand)}, {factor})"
            case x.Nearest(operand, low, high):
                return f"nearest({self.expr(operand)}, {low}, {high})"
            case x.Bits(table, position):
                return f"bits({self.name(table)}, {self.expr(position)})"
            case x.Load(buffer, indices):
                return f"{self.name(buffer)}[{self._list(indices) or '()'}]"
            case x.Reduce(operand, axes, op):
                return f"{'sum' if op == '+' else op}({self._list((operand, *axes))})"
        raise TypeError(expr)

    def _affine(self, expr: x.Affine) -> str:
        terms = sorted(expr.terms, key=lambda term: term[1] < 0)
        parts: list[tuple[bool, str]] = []
        for term, weight in terms:
            # A leading minus binds more tightly than a product.
            leads = weight < 0 and not parts and expr.offset <= 0
            text = self.expr(term, _PRODUCT if abs(weight) == 1 and not leads else _ATOM)
            factor = "" if abs(weight) == 1 else f"{_number(abs(weight))}*"
            parts.append((weight < 0, factor + text))
        if expr.offset:
            parts.append((expr.offset < 0, _number(abs(expr.offset))))
        parts.sort(key=lambda part: part[0])
        text = " ".join(f"{'-' if negative else '+'} {part}" for negative, part in parts)
        return text.removeprefix("+ ")

    def _value(self, value: Any) -> str:
        match value:
            case x.Expr():
                return self.expr(value)
            case x.Buffer():
                return self.name(value)
            case s.Tile():
                return self._tile(value)
            case str():
                return _quote(value)
            case tuple():
                return f"[{self._list(value)}]"
            case _ if is_dataclass(value):
                parts = [self._value(getattr(value, name)) for name in required_fields(value)]
                return _call(type(value).__name__, *parts, *self._options(value))
        return repr(value)

    def _list(self, values: Iterable[Any]) -> str:
        return ", ".join(map(self._value, values))

    def _options(self, node: Any, *shown: str) -> list[str]:
        """The optional fields that are set, other than those that the caller shows."""
        return [
            f"{name}={self._value(getattr(node, name))}"
            for name, default in option_defaults(node).items()
            if name not in shown and getattr(node, name) != default
        ]

    def _tile(self, tile: s.Tile) -> str:
        moves = [[n for n, step in enumerate(span.step) if step] for span in tile.spans]
        along = [each[0] for each in moves if len(each) == 1]
        if not along or len(along) < len(moves) or along != sorted(set(along)):
            return _call("tile", self._list((x.Load(tile.buffer, tile.origin), *tile.spans)))
        parts = list(map(self.expr, tile.origin))
        for n, span in zip(along, tile.spans, strict=True):
            parts[n] += f" :+ {self.expr(span.count, _ATOM)}"
            parts[n] += f" : {span.step[n]}" if span.step[n] != 1 else ""
        return f"{self.name(tile.buffer)}[{', '.join(parts)}]"

    def _block(self, block: s.Block) -> list[str]:
        return [f"  {line}" for each in block for line in self._statement(each)] or ["  pass"]

    def _statement(self, statement: s.Stmt) -> list[str]:
        if isinstance(statement, s.If):
            otherwise = ["else:", *self._block(statement.otherwise)] if statement.otherwise else []
            head = f"if {self.expr(statement.condition)}:"
            return [head, *self._block(statement.body), *otherwise]
        if isinstance(statement, s.For | s.While | s.Allocate | s.Transfer):
            with self._scope():
                return [f"{self._head(statement)}:", *self._block(statement.body)]
        line, site = self._simple(statement), getattr(statement, "site", None)
        if site and self._sites is not None:
            site = Site(site.where, site.fence_after)
            line += f"; site({self._sites.setdefault(site, len(self._sites) + 1)})"
        return [line]

    def _head(self, statement: s.Stmt) -> str:
        match statement:
            case s.For(var, extent):
                parts = [self.expr(extent)]
                parts += [f"limit={var.extent}"] if x.bounds(extent)[1] != var.extent else []
                kind = "reduce_range" if var.reduces else "range"
                return f"for {self.name(var)} in {_call(kind, *parts, *self._options(statement))}"
            case s.While(test):
                return f"while {self.expr(test)}"
            case s.Allocate(buffer, _, copy):
                names, parts = self.name(buffer), [_type(buffer)]
                if copy is not None:
                    names = f"({names}, {self.name(copy)})"
                    parts.append(f"copies={copy.extent}")
                options = self._options(statement, "copy")
                return f"with {_call(buffer.scope, *parts, *options)} as {names}"
        return f"with {_call('transfer', *self._options(statement))}"

    def _simple(self, statement: s.Stmt) -> str:
        match statement:
            case s.Assign(register, value):
                return f"{self.name(register)} = {self.expr(value)}"
            case s.Store(buffer, indices, value, adds):
                element = self.expr(x.Load(buffer, indices))
                if self._options(statement, "adds") or adds not in (x.ZERO, x.ONE):
                    return _call("update", element, self.expr(value), *self._options(statement))
                return f"{element} {'=' if adds == x.ZERO else '+='} {self.expr(value)}"
            case s.Invoke(name, tiles, options):
                parts = [self._list(tiles), *(f"{key}={self._value(v)}" for key, v in options)]
                if name in STATEMENTS or keyword.iskeyword(name):
                    return _call("invoke", _quote(name), *parts)
                return _call(name, *parts)
            case s.Call(name):
                return _call("call", _quote(name))
            case s.CallKernel(name, arguments):
                return _call("call_kernel", name, self._list(arguments))
            case s.CallPacked(name, inputs, outputs):
                return _call("call_dps_packed", self._list((name, inputs, outputs)))
            case s.Command(funct, rs1, rs2):
                return _call(f"command.{funct.name.lower()}", self._list((rs1, rs2)))
        raise TypeError(statement)


def required_fields(node: Any) -> list[str]:
    return [field.name for field in fields(node) if field.default is MISSING]


def option_defaults(node: Any) -> dict[str, Any]:
    """The default of each field that the text writes as `name=value`."""
    optional = (field for field in fields(node) if field.default is not MISSING)
    return {field.name: field.default for field in optional if field.name != "site"}


def _call(name: str, *arguments: str) -> str:
    return f"{name}({', '.join(filter(None, arguments))})"


def _type(buffer: x.Buffer) -> str:
    return f"{buffer.dtype}[{', '.join(map(str, buffer.shape)) or '()'}]"


def _quote(text: str) -> str:
    is_plain = text.isascii() and '"' not in text
    return json.dumps(text) if is_plain else ascii(text)


def _data(constant: x.Buffer) -> str:
    array = np.ascontiguousarray(constant.data, storage(constant.dtype).newbyteorder("<"))
    return f'"{base64.b64encode(array.tobytes()).decode()}"'


def _number(value: int) -> str:
    return hex(value) if value >= 1 << 28 else str(value)


s.text_of.register(s.Module, module_text)
s.text_of.register(s.Function, lambda function: Printer().function(function))
