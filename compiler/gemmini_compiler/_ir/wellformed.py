"""The IR verifier: rules on scopes, types, calls and targets that hold between any two passes."""

import keyword
import math
from collections.abc import Iterable, Sequence

import numpy as np

from gemmini_compiler._errors import CompileError, identifier
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import ELEMENT_BYTES, HALVES, INDEX, is_float
from gemmini_compiler._ir.effects import Effects, effects_of
from gemmini_compiler._ir.printer import show

MAX_ELEMENTS = 1 << 40
MAX_DIMENSIONS = 32
MAX_CALL_DEPTH = 16
_MOVES = {"mvin": (False, True), "zero": (False,), "mvout": (True, False), "pool": (True, False)}
"""Whether each tile of a move is in DRAM."""


class IllFormed(CompileError):
    """`node` is the statement or the function that breaks a rule."""

    def __init__(self, function: s.Function, node: object, reason: str) -> None:
        super().__init__(f"in function {function.name}: {reason}")
        self.node, self.reason = node, reason

    def __reduce__(self) -> tuple[type[CompileError], tuple[str]]:
        return CompileError, (str(self),)


def check_module(module: s.Module) -> None:
    """Raise `IllFormed` at the first broken rule. The time is linear in the module's size."""
    if not module.functions:
        raise CompileError("the module has no function")
    checker = _Checker({function.name for function in module.functions})
    for function in module.functions:
        checker.function(function)
    if module.entry.target != s.Target.GEMMINI:
        reason = "the last function is the entry, so its target must be gemmini"
        raise IllFormed(module.entry, module.entry, reason)


def check_buffer(buffer: x.Buffer) -> None:
    shape = buffer.shape
    if len(shape) > MAX_DIMENSIONS or min(shape, default=1) < 1 or math.prod(shape) > MAX_ELEMENTS:
        raise CompileError(
            f"{buffer.name} has shape {shape}; a buffer has from 1 to 2**40 elements, "
            f"in at most {MAX_DIMENSIONS} dimensions"
        )


def is_table_of_scales(table: x.Buffer) -> bool:
    return (
        table.dtype == "float32" and table.data is not None and bool(np.isfinite(table.data).all())
    )


def operands(expr: x.Expr) -> Sequence[x.Expr]:
    match expr:
        case x.Affine(terms):
            return [term for term, _ in terms]
        case x.Binary(_, left, right) | x.Limit(_, left, right):
            return left, right
        case x.Select(test, chosen, otherwise):
            return test, chosen, otherwise
        case x.Requantize(value, x.Load() as scale):
            return value, scale
        case x.Unary(_, value) | x.Cast(value) | x.Pick(value) | x.Requantize(value):
            return (value,)
        case x.Nearest(value) | x.Bits(_, value) | x.Reinterpret(value):
            return (value,)
        case x.MultiplyAdd(left, right, addend):
            return left, right, addend
        case x.Load(_, indices):
            return indices
    return ()


class _Checker:
    def __init__(self, names: set[str]) -> None:
        self._names = names
        self._callees: dict[str, tuple[s.Function, Effects]] = {}
        self._depths: dict[str, int] = {}
        self._scope: set[x.Var | x.Buffer] = set()

    def function(self, function: s.Function) -> None:
        self._function, self._scope = function, set()
        self._on_host = function.target == s.Target.HOST
        try:
            self._signature(function)
        except CompileError as error:
            raise IllFormed(function, function, str(error)) from None
        self._depths[function.name] = 0
        self._block(function.body)
        if len(self._callees) + 1 < len(self._names):
            self._callees[function.name] = function, effects_of(function.body, self._callees)

    def _signature(self, function: s.Function) -> None:
        if keyword.iskeyword(identifier(function.name)) or function.name in self._depths:
            raise CompileError(f"the name {function.name} is taken")
        for buffer in (*function.parameters, *function.workspace, *function.constants):
            self._bind(buffer)
            if buffer.scope != x.Scope.DRAM:
                raise CompileError(f"{buffer.name} must be in DRAM")
        if any(buffer.data is None for buffer in function.constants):
            raise CompileError("only a buffer with data is a constant")
        if function.offsets and len(function.offsets) != len(function.workspace):
            raise CompileError("either all of the workspace has offsets, or none of it")
        for buffer, offset in zip(function.workspace, function.offsets, strict=False):
            if not 0 <= offset <= MAX_ELEMENTS or offset % ELEMENT_BYTES[buffer.dtype]:
                raise CompileError(
                    f"the offset of {buffer.name} is {offset}; it must be a multiple of the size "
                    "of an element, from 0 to 2**40"
                )

    def _bind(self, thing: x.Var | x.Buffer) -> None:
        if thing in self._scope:
            raise CompileError(f"{thing.name} is defined twice")
        if isinstance(thing, x.Buffer):
            check_buffer(thing)
        elif not 1 <= thing.extent <= MAX_ELEMENTS:
            raise CompileError(f"{thing.name} takes {thing.extent} values; from 1 to 2**40 fit")
        self._scope.add(thing)

    def _use(self, thing: x.Var | x.Buffer, *, writes: bool = False) -> None:
        if thing not in self._scope and not isinstance(thing, x.Register):
            raise CompileError(f"{thing.name} is not defined here")
        if writes and isinstance(thing, x.Buffer) and thing.data is not None:
            raise CompileError(f"{thing.name} is a constant, so it cannot be written")

    def _block(self, block: s.Block) -> None:
        for statement in block:
            try:
                bound = self._statement(statement)
            except CompileError as error:
                raise IllFormed(self._function, statement, str(error)) from None
            self._block(getattr(statement, "body", ()))
            self._block(getattr(statement, "otherwise", ()))
            self._scope.difference_update(bound)

    def _statement(self, statement: s.Stmt) -> Sequence[x.Var | x.Buffer]:
        """Check a statement but not its body. Returns the names that it binds for the body."""
        self._may_load = self._on_host or isinstance(statement, s.Store)
        if self._on_host:
            _check_runs_on_host(statement)
        match statement:
            case s.For(var, extent, _, prologue, epilogue):
                self._indices([extent])
                self._externs((*prologue, *epilogue))
                self._bind(var)
                return (var,)
            case s.Allocate():
                return self._allocate(statement)
            case s.If(value) | s.While(value) | s.Assign(_, value):
                self._indices([value])
            case s.Store():
                self._store(statement)
            case s.Invoke():
                self._invoke(statement)
            case s.Command(_, rs1, rs2):
                self._indices([rs1, rs2])
            case s.Call(name):
                self._externs([name])
            case s.CallKernel():
                self._call_kernel(statement)
            case s.CallPacked(name, inputs, outputs):
                self._externs([name])
                self._arguments(name, inputs + outputs, outputs)
        return ()

    def _allocate(self, statement: s.Allocate) -> Sequence[x.Var | x.Buffer]:
        buffer, copy, layout = statement.buffer, statement.copy, statement.layout
        if statement.keep is not None:
            self._use(statement.keep)
        bound: list[x.Var | x.Buffer] = [buffer] if copy is None else [buffer, copy]
        for thing in bound:
            self._bind(thing)
        self._indices([] if statement.row is None else [statement.row])
        if layout:
            self._indices(layout.strides)
            dimensions = range(len(buffer.shape))
            cut = layout.row_dimension in dimensions and layout.column_dimension in dimensions
            sizes = layout.block_rows, layout.block_columns, layout.rows
            if not cut or len(layout.strides) != len(dimensions) or min(sizes) < 1:
                raise CompileError(f"the layout does not suit {buffer.name}'s shape")
        return bound

    def _store(self, store: s.Store) -> None:
        buffer, value = store.buffer, store.value
        self._use(buffer, writes=True)
        self._element(buffer, store.indices)
        self._expr(value)
        self._indices([store.adds])
        if value.dtype != buffer.dtype:
            raise CompileError(f"{buffer.name} holds {buffer.dtype}, not {value.dtype}")
        is_product = isinstance(value, x.Binary) and value.op == "*" and is_float(value.dtype)
        if store.op not in ("+", "max", *["fma"] * is_product):
            raise CompileError(
                f'op is {store.op!r}; it must be "+" or "max", or "fma" of a product'
            )
        if buffer.dtype in HALVES and store.adds != x.ZERO:
            raise CompileError(f"a {buffer.dtype} is only stored and converted")

    def _invoke(self, call: s.Invoke) -> None:
        identifier(call.name)
        if not call.tiles:
            raise CompileError(f"{call.name} needs a tile to write")
        in_dram = tuple(tile.buffer.scope == x.Scope.DRAM for tile in call.tiles)
        if _MOVES.get(call.name, in_dram) != in_dram:
            places = ("a tile in DRAM" if each else "a local tile" for each in _MOVES[call.name])
            raise CompileError(f"{call.name} takes {' and then '.join(places)}")
        if call.name in _MOVES and any(len(tile.spans) < 2 for tile in call.tiles):
            raise CompileError(f"each tile of {call.name} needs a span of rows and one of columns")
        self._use(call.tiles[0].buffer, writes=True)
        for tile in call.tiles:
            self._element(tile.buffer, tile.origin)
            self._indices(span.count for span in tile.spans)
            if any(len(span.step) != len(tile.origin) for span in tile.spans):
                raise CompileError(f"a span of {tile.buffer.name} needs a step for each dimension")
        self._indices(value for _, value in call.options if isinstance(value, x.Expr))

    def _externs(self, names: Iterable[str]) -> None:
        for name in names:
            if identifier(name) in self._names:
                raise CompileError(f"{name} is a function of the module; only call_kernel calls it")

    def _call_kernel(self, call: s.CallKernel) -> None:
        if call.name not in self._callees:
            raise CompileError(
                f"{call.name} must be defined before its caller"
                if call.name in self._names
                else f"call_kernel takes a function of the module, and none is called {call.name}; "
                "call an external function with call_dps_packed"
            )
        callee, effects = self._callees[call.name]
        if len(call.arguments) != len(callee.parameters):
            names = ", ".join(parameter.name for parameter in callee.parameters)
            raise CompileError(f"{call.name} takes {names}, but is given {len(call.arguments)}")
        pairs = list(zip(callee.parameters, call.arguments, strict=True))
        for formal, actual in pairs:
            shapes = formal.shape, (math.prod(formal.shape),)
            if formal.dtype != actual.dtype or actual.shape not in shapes:
                raise CompileError(
                    f"{formal.name} of {call.name} is {formal.dtype} of shape {formal.shape}, "
                    f"but {actual.name} is {actual.dtype} of shape {actual.shape}"
                )
        self._arguments(call.name, call.arguments, [a for f, a in pairs if f in effects.writes])
        caller = self._function.name
        self._depths[caller] = max(self._depths[caller], self._depths[call.name] + 1)
        if self._depths[caller] > MAX_CALL_DEPTH:
            raise CompileError(f"calls nest more deeply than the limit of {MAX_CALL_DEPTH}")

    def _arguments(self, name: str, given: Sequence[x.Buffer], written: Sequence[x.Buffer]) -> None:
        for buffer in given:
            self._use(buffer, writes=buffer in written)
            if buffer.scope != x.Scope.DRAM:
                raise CompileError(f"{buffer.name} is not in DRAM, so {name} cannot take it")
            if buffer in written and given.count(buffer) > 1:
                raise CompileError(f"{name} writes {buffer.name}, so it cannot take it twice")

    def _element(self, buffer: x.Buffer, indices: Sequence[x.Expr]) -> None:
        self._use(buffer)
        self._indices(indices)
        if len(indices) != (rank := len(buffer.shape)):
            raise CompileError(f"{buffer.name} has {rank} dimensions, not {len(indices)}")

    def _indices(self, indices: Iterable[x.Expr]) -> None:
        for index in indices:
            self._expr(index)
            if index.dtype != INDEX:
                raise CompileError(f"{show(index)} is {index.dtype}, where an index is needed")

    def _expr(self, expr: x.Expr) -> None:
        if isinstance(expr, x.Const):
            return
        if self._on_host and isinstance(expr, x.Address | x.Register):
            raise CompileError(f"a host function cannot use {show(expr)}")
        if isinstance(expr, x.Pick) and not self._may_load:
            raise CompileError(f"only a host function can use {show(expr)}")
        if isinstance(expr, x.Var):
            self._use(expr)
        elif isinstance(expr, x.Affine):
            self._indices(operands(expr))
        elif isinstance(expr, x.Load):
            if not self._may_load:
                raise CompileError(f"only a host function can test {show(expr)}")
            self._element(expr.buffer, expr.indices)
        elif isinstance(expr, x.Bits):
            self._use(expr.table)
            self._indices([expr.position])
            if self._on_host or not is_table_of_scales(expr.table):
                raise CompileError(
                    f"{show(expr)} needs a Gemmini function and a constant of scales"
                )
        elif isinstance(expr, x.Address):
            self._use(expr.buffer)
            if expr.buffer.scope != x.Scope.DRAM:
                raise CompileError(f"{expr.buffer.name} is not in DRAM, so it has no address")
        else:
            for operand in operands(expr):
                self._expr(operand)
            if not _is_well_typed(expr):
                types = " and ".join(operand.dtype for operand in operands(expr))
                raise CompileError(f"{show(expr)} cannot take {types}")


def _check_runs_on_host(statement: s.Stmt) -> None:
    match statement:
        case s.For(_, _, _, prologue, epilogue, tensorize):
            allowed = not (prologue or epilogue or tensorize)
        case s.Allocate(buffer):
            allowed = buffer.scope == x.Scope.DRAM and statement.copy is None
        case _:
            allowed = isinstance(statement, s.If | s.Store)
    if not allowed:
        raise CompileError("a host function has only plain loops, branches and stores to DRAM")


def _is_well_typed(expr: x.Expr) -> bool:
    match expr:
        case x.Binary(op, left, right) if op in x.BITWISE:
            return "int" in left.dtype and left.dtype == right.dtype
        case x.MultiplyAdd():
            return {each.dtype for each in operands(expr)} in ({"float32"}, {"float64"})
        case x.Binary(op, left, right):
            suits = is_float(left.dtype) if op == "/" else op not in ("//", "%")
            suits = op != "/" if left.dtype == INDEX else suits
            return suits and left.dtype == right.dtype not in HALVES
        case x.Unary(op, value):
            return value.dtype == "float32" or (value.dtype == "float64" and op != "erf")
        case x.Select(test, chosen, otherwise):
            return test.dtype == INDEX and chosen.dtype == otherwise.dtype
        case x.Pick(value, size):
            return value.dtype != INDEX and not is_float(value.dtype) and 0 < size <= MAX_ELEMENTS
        case x.Cast(value, dtype) if dtype == INDEX:
            return not is_float(value.dtype)
        case x.Requantize(value, scale):
            is_scale = not isinstance(scale, x.Load) or is_table_of_scales(scale.buffer)
            return is_scale and value.dtype in ("int8", "int32")
        case x.Nearest(value, low, high):
            return value.dtype == "float32" and -(1 << 24) <= low <= high <= 1 << 24
    return not isinstance(expr, x.Reduce)
