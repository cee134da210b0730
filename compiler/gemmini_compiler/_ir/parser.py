"""Read a module's text. It has Python's syntax, but it is only ever parsed, never run."""

import ast
import base64
import re
import warnings
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import storage
from gemmini_compiler._ir.effects import size_of
from gemmini_compiler._ir.parser_values import TextError, Values, items, named, new_buffer, plain
from gemmini_compiler._ir.printer import STATEMENTS, VERSION
from gemmini_compiler._ir.wellformed import IllFormed, check_buffer, check_module
from gemmini_compiler._ir.wellformed_bounds import check_bounds
from gemmini_sim._files import read_text
from gemmini_sim._host import Site
from gemmini_sim._isa import Funct

MAX_BYTES = 512 << 20
MAX_CODE_BYTES = 8 << 20
"""The limit on a module's text, not counting its constants' data."""
MAX_DEPTH = 120
"""The limit on nesting, counting statements and expressions together."""
_DATA = re.compile(r'"[A-Za-z0-9+/=]{64,}"')
_SHOWN_COLUMNS = 100


def load_module(path: str | PathLike[str]) -> s.Module:
    """Read a file that holds `str(module)`, and check that the module is well formed."""
    return _parse(read_text(Path(path), MAX_BYTES), str(path))


def parse_module(text: str) -> s.Module:
    """Read `str(module)`, and check that the module is well formed."""
    if not isinstance(text, str):
        raise CompileError(f"parse_module takes text, not {type(text).__name__}; see load_module")
    return _parse(re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")), "module")


def stored_text(module: s.Module) -> str:
    """`str(module)` for a file. Refuses a module whose text exceeds the parser's limits."""
    text = str(module)
    try:
        _syntax_tree(text, "its text")
    except (CompileError, TextError) as error:
        reason = str(error).partition("\n")[0]
        raise CompileError(f"the module could not be read back: {reason}") from None
    return text


def _parse(text: str, source: str) -> s.Module:
    parser = _Parser()
    try:
        module = parser.module(_syntax_tree(text, source))
        check_module(module)
        check_bounds(module)
    except TextError as error:
        node, message = error.node, str(error)
    except IllFormed as error:
        node, message = parser.nodes[id(error.node)], error.reason
    else:
        return module
    line, column = getattr(node, "lineno", 1), getattr(node, "col_offset", 0)
    raise _located(text, source, line, column, message)


def _syntax_tree(text: str, source: str) -> ast.Module:
    code = len(text) - sum(match.end() - match.start() for match in _DATA.finditer(text))
    if len(text) > MAX_BYTES or code > MAX_CODE_BYTES:
        raise CompileError(
            f"{source} is over the limit of {MAX_BYTES:,} bytes, or of {MAX_CODE_BYTES:,} "
            "without its constants"
        )
    too_deep = f"this nests more deeply than the limit of {MAX_DEPTH}"
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except SyntaxError as error:
        line, column = error.lineno or 1, (error.offset or 1) - 1
        raise _located(text, source, line, column, error.msg) from None
    except (RecursionError, MemoryError):
        raise CompileError(f"{source}: {too_deep}") from None
    except ValueError as error:
        raise CompileError(f"{source} is not text: {error}") from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise TextError(max(level, key=lambda node: hasattr(node, "lineno")), too_deep)
    return tree


def _located(text: str, source: str, line: int, column: int, message: str) -> CompileError:
    whole = text.split("\n", line)[:line][-1]
    start = max(column - _SHOWN_COLUMNS // 2, 0) if len(whole) > _SHOWN_COLUMNS else 0
    shown = "".join(c if c.isprintable() else " " for c in whole[start : start + _SHOWN_COLUMNS])
    caret = " " * (column - start) + "^"
    return CompileError(f"{source}:{line}:{column + 1}: {message}\n  {shown}\n  {caret}")


class _Parser:
    def __init__(self) -> None:
        self.nodes: dict[int, ast.AST] = {}
        """The syntax node of each statement and function, by `id`, for locating errors."""
        self._values = Values()
        self._sites: dict[int, Site] = {}

    def module(self, tree: ast.Module) -> s.Module:
        _check_version(tree)
        for node in tree.body[1:]:
            if not isinstance(node, ast.FunctionDef):
                self._global(node)
        functions = [self._function(n) for n in tree.body if isinstance(n, ast.FunctionDef)]
        if not functions:
            raise TextError(tree.body[0], "the module has no function")
        return s.Module(tuple(functions))

    def _global(self, node: ast.stmt) -> None:
        match node:
            case ast.AnnAssign(ast.Name(name), kind, ast.Call(ast.Name("constant"), [data], [])):
                self._values.bind(node, _constant(new_buffer(name, kind), data))
            case ast.Expr(ast.Call(ast.Name("site"), [number, where, *fix], [])) if len(fix) < 2:
                if plain(number, int) in self._sites:
                    raise TextError(number, "this site is already defined")
                self._sites[plain(number, int)] = Site(*(plain(n, str) for n in (where, *fix)))
            case _:
                raise TextError(node, "expected a function, a constant or a site")

    def _function(self, node: ast.FunctionDef) -> s.Function:
        match node.decorator_list:
            case [ast.Name(name)] if name in tuple(s.Target):
                target = s.Target(name)
            case _:
                raise TextError(node, "a function starts with its target: @gemmini or @host")
        with self._values.scope():
            function = s.Function(node.name, self._parameters(node), (), (), target=target)
            body = iter(node.body)
            for first in body:
                if (declared := self._declaration(first, function)) is None:
                    function = replace(function, body=self._block([first, *body]))
                else:
                    function = declared
        self.nodes[id(function)] = node
        return function

    def _parameters(self, node: ast.FunctionDef) -> tuple[x.Buffer, ...]:
        given, buffers = node.args, []
        others = given.posonlyargs, given.vararg, given.kwonlyargs, given.kwarg, given.defaults
        if any(others) or node.returns:
            raise TextError(node, "a function has plain parameters, and returns nothing")
        for argument in given.args:
            if argument.annotation is None:
                raise TextError(argument, f"{argument.arg} needs a type, such as int8[4, 16]")
            buffers.append(new_buffer(argument.arg, argument.annotation))
            self._values.bind(argument, buffers[-1])
        return tuple(buffers)

    def _declaration(self, node: ast.stmt, function: s.Function) -> s.Function | None:
        """`function` with the declaration `node` added, or None if `node` is not a declaration."""
        match node:
            case ast.Expr(ast.Call(ast.Name("constants"), names, [])):
                constants = (self._values.find(name, x.Buffer) for name in names)
                return replace(function, constants=(*function.constants, *constants))
            case ast.AnnAssign(ast.Name(name), ast.Subscript(ast.Name("register"), extent), None):
                self._values.bind(node, x.Register(name, plain(extent, int)))
                return function
            case ast.AnnAssign(
                ast.Name(name),
                kind,
                ast.Call(ast.Name("workspace"), [], ([] | [ast.keyword("offset")]) as offset),
            ):
                self._values.bind(node, buffer := new_buffer(name, kind))
                offsets = (*function.offsets, *(plain(each.value, int) for each in offset))
                return replace(function, workspace=(*function.workspace, buffer), offsets=offsets)
        return None

    def _block(self, nodes: list[ast.stmt]) -> s.Block:
        block: list[s.Stmt] = []
        for node, following in zip(nodes, [*nodes[1:], None], strict=False):
            if isinstance(node, ast.Pass) or (block and _site_number(node)):
                continue
            statement = self._compound(node) or self._simple(node)
            if number := _site_number(following):
                statement = self._with_site(statement, number)
            self.nodes[id(statement)] = node
            block.append(statement)
        return tuple(block)

    def _with_site(self, statement: s.Stmt, number: ast.expr) -> s.Stmt:
        if not hasattr(statement, "site"):
            raise TextError(number, "only a store, a call or a command has a site")
        if (site := self._sites.get(plain(number, int))) is None:
            raise TextError(number, "the module does not define this site")
        return replace(statement, site=site)  # type: ignore[type-var]

    def _compound(self, node: ast.stmt) -> s.Stmt | None:
        values = self._values
        match node:
            case ast.If(test, body, otherwise):
                return s.If(values.expr(test), self._block(body), self._block(otherwise))
            case ast.While(test, body, []):
                return s.While(values.expr(test), self._block(body))
            case ast.For():
                return self._loop(node)
            case ast.With([ast.withitem(ast.Call(ast.Name("transfer"), [], keywords), None)], body):
                return s.Transfer(self._block(body), **values.options(s.Transfer, named(keywords)))
            case ast.With():
                return self._allocation(node)
        return None

    def _loop(self, node: ast.For) -> s.For:
        match node:
            case ast.For(
                ast.Name(name),
                ast.Call(ast.Name("range" | "reduce_range" as kind), [count], keywords),
                body,
                [],
            ):
                given, extent = named(keywords), self._values.expr(count)
            case _:
                raise TextError(node, "a loop is: for NAME in range(COUNT)")
        limit = plain(given.pop("limit"), int) if "limit" in given else x.bounds(extent)[1]
        with self._values.scope():
            self._values.bind(node, var := x.Var(name, limit, kind == "reduce_range"))
            return s.For(var, extent, self._block(body), **self._values.options(s.For, given))

    def _allocation(self, node: ast.With) -> s.Allocate:
        match node.items:
            case [
                ast.withitem(
                    ast.Call(ast.Name(scope), [kind], keywords),
                    ast.Name() | ast.Tuple([ast.Name(), ast.Name()]) as target,
                )
            ] if scope in tuple(x.Scope):
                given, (name, *others) = named(keywords), map(ast.unparse, items(target))
            case _:
                raise TextError(node, f"expected: with {' | '.join(x.Scope)}(TYPE) as NAME")
        if bool(others) != ("copies" in given):
            raise TextError(node, "copies=N goes with a second name, as in: as (tile, copy)")
        copy = x.Var(others[0], plain(given.pop("copies"), int)) if others else None
        with self._values.scope():
            self._values.bind(target, buffer := new_buffer(name, kind, x.Scope(scope)))
            if copy is not None:
                self._values.bind(target, copy)
            options = self._values.options(s.Allocate, given, "copy")
            return s.Allocate(buffer, self._block(node.body), copy, **options)

    def _simple(self, node: ast.stmt) -> s.Stmt:
        values = self._values
        match node:
            case ast.Assign([ast.Name() as name], value):
                return s.Assign(values.find(name, x.Register), values.expr(value))
            case ast.Assign([target], value) | ast.AugAssign(target, ast.Add(), value):
                element, adds = values.element(target), isinstance(node, ast.AugAssign)
                return s.Store(element.buffer, element.indices, values.expr(value), x.Const(+adds))
            case ast.Expr(ast.Call(ast.Attribute(ast.Name("command"), name), [rs1, rs2], [])):
                if name.upper() not in Funct.__members__:
                    raise TextError(node, f"no command is called {name}")
                return s.Command(Funct[name.upper()], values.expr(rs1), values.expr(rs2))
            case ast.Expr(ast.Call(ast.Name(name), arguments, keywords)):
                return self._call(node, name, arguments, named(keywords))
        raise TextError(node, "this is not a statement of the loop IR, or it is out of place")

    def _call(
        self, node: ast.stmt, name: str, arguments: list[ast.expr], given: dict[str, ast.expr]
    ) -> s.Stmt:
        values = self._values
        match name, arguments:
            case "call", [callee] if not given:
                return s.Call(plain(callee, str))
            case "call_kernel", [ast.Name(kernel), *buffers] if not given:
                return s.CallKernel(kernel, tuple(values.find(each, x.Buffer) for each in buffers))
            case "call_dps_packed", [callee, inputs, outputs] if not given:
                groups = (values.typed(each, tuple[x.Buffer, ...]) for each in (inputs, outputs))
                return s.CallPacked(plain(callee, str), *groups)
            case "update", [target, value]:
                element, fields = values.element(target), values.options(s.Store, given)
                return s.Store(element.buffer, element.indices, values.expr(value), **fields)
            case "invoke", [callee, *arguments]:
                name = plain(callee, str)
            case _ if name in STATEMENTS:
                raise TextError(node, _USAGE[name])
        options = tuple((key, values.option(value)) for key, value in given.items())
        return s.Invoke(name, tuple(map(values.tile, arguments)), options)


_USAGE = {
    "call": 'expected call("NAME")',
    "call_kernel": "expected call_kernel(FUNCTION, BUFFER, ...), with a function of the module",
    "call_dps_packed": 'expected call_dps_packed("NAME", [INPUT, ...], [OUTPUT, ...])',
    "constants": "constants(NAME, ...) belongs at the start of a function",
    "invoke": 'expected invoke("NAME", TILE, ...)',
    "site": "site(NUMBER) follows the statement that it is about",
    "update": "expected update(ELEMENT, VALUE, adds=CONDITION)",
}


def _check_version(tree: ast.Module) -> None:
    match tree.body:
        case [ast.Expr(ast.Call(ast.Name("module"), [], [ast.keyword("version", number)])), *_]:
            if (version := plain(number, int)) != VERSION:
                raise TextError(number, f"this release reads version {VERSION}, not {version}")
        case _:
            first = tree.body[0] if tree.body else tree
            raise TextError(first, f"a module starts with module(version={VERSION})")


def _site_number(node: ast.stmt | None) -> ast.expr | None:
    match node:
        case ast.Expr(ast.Call(ast.Name("site"), [number], [])):
            return number
    return None


def _constant(buffer: x.Buffer, node: ast.expr) -> x.Buffer:
    try:
        check_buffer(buffer)
        data = base64.b64decode(plain(node, str), validate=True)
    except CompileError as error:
        raise TextError(node, str(error)) from None
    except ValueError:
        raise TextError(node, f"the data of {buffer.name} is not base64") from None
    if len(data) != size_of(buffer):
        raise TextError(node, f"{buffer.name} takes {size_of(buffer)} bytes, not {len(data)}")
    array = np.frombuffer(data, storage(buffer.dtype).newbyteorder("<"))
    return replace(buffer, data=array.reshape(buffer.shape))
