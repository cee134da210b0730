"""The reference semantics of the loop IR at every level. It is slow, and serves to test passes."""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gemmini_compiler._errors import CompileError
from gemmini_compiler._externs import FENCE, find_extern
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import INDEX, is_float, storage
from gemmini_compiler._ir.effects import module_effects, size_of
from gemmini_compiler._ir.moves import MOVES
from gemmini_compiler._ir.transcendental import DEFINITIONS
from gemmini_compiler._ir.traversal import children
from gemmini_sim import GemminiError
from gemmini_sim._host import simulator_of
from gemmini_sim._isa import Funct

if TYPE_CHECKING:
    from gemmini_sim import Machine

_UNDEFINED = 0xA5
"""Fills each new buffer. It is not 0, so that an uninitialised read changes the result."""
_Scope = dict[x.Var | x.Buffer, Any]
"""Each variable's value, and each buffer's array or, if there is a machine, its buffer there."""
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "min": lambda left, right: min(left, right, key=lambda each: _rank(each, nan=-1)),
    "max": lambda left, right: max(left, right, key=lambda each: _rank(each, nan=1)),
    "<": lambda left, right: int(left < right),
    "<=": lambda left, right: int(left <= right),
    "bit_and": operator.and_,
    "bit_or": operator.or_,
    "bit_xor": operator.xor,
    "shift_left": lambda left, right: left << (right & (8 * right.itemsize - 1)),
    "shift_right": lambda left, right: left >> (right & (8 * right.itemsize - 1)),
}
_OVERFLOW = 2**1024 - 2**970
_Meanings = Callable[[str], Callable[..., None]]
_UNARY = {"sqrt": np.sqrt, "round": np.rint, "floor": np.floor}


def interpret(
    module: s.Module, arguments: Sequence[Any], meaning: _Meanings, machine: Machine | None = None
) -> None:
    """Run a module on C-contiguous arrays; or, if it has commands, on a machine's buffers.

    `meaning` gives the function that defines an intrinsic, by its name.
    """
    with np.errstate(all="ignore"):
        _Interpreter(module, meaning, machine).function(module.entry, arguments)


class _Interpreter:
    def __init__(self, module: s.Module, meaning: _Meanings, machine: Machine | None) -> None:
        self._callees, self._meaning, self._machine = module_effects(module), meaning, machine
        self._executions: Counter[x.Var] = Counter()

    def function(self, function: s.Function, arguments: Sequence[Any]) -> None:
        machine = self._machine if function.target == s.Target.GEMMINI else None
        scope: _Scope = dict(zip(function.parameters, arguments, strict=True))
        if machine is None:
            scope = {each: scope[each].reshape(each.shape) for each in function.parameters}
        for each in function.constants:
            scope[each] = machine.array(np.asarray(each.data)) if machine else each.data
        places = list(zip(function.workspace, function.offsets, strict=False))
        size = max((offset + size_of(each) for each, offset in places), default=0)
        shared = _new(x.Buffer("workspace", (size,), "uint8"), machine)
        scope |= {each: _new(each, machine) for each in function.workspace if not places}
        scope |= {each: _part(shared, offset, each, machine) for each, offset in places}
        self._block(function.body, scope)

    def _block(self, block: s.Block, scope: _Scope) -> None:
        for statement in block:
            self._statement(statement, scope)

    def _statement(self, statement: s.Stmt, scope: _Scope) -> None:
        match statement:
            case s.Store(buffer, indices, value, adds, _, op):
                place, new = _place(buffer, indices, scope), evaluate(value, scope)
                if evaluate(adds, scope) and op == "fma":
                    assert isinstance(value, x.Binary)
                    old = x.Load(buffer, indices)
                    new = evaluate(x.MultiplyAdd(value.left, value.right, old), scope)
                elif evaluate(adds, scope):
                    new = _BINARY[op](scope[buffer][place], new)
                scope[buffer][place] = new
            case s.For(var, extent, body, prologue, epilogue):
                self._block(tuple(map(s.Call, prologue)), scope)
                for step in range(evaluate(extent, scope)):
                    scope[var] = step
                    self._block(body, scope)
                self._block(tuple(map(s.Call, epilogue)), scope)
            case s.If(test, body, otherwise):
                self._block(body if evaluate(test, scope) else otherwise, scope)
            case s.While(test, body):
                while evaluate(test, scope):
                    self._block(body, scope)
            case s.Assign(register, value):
                scope[register] = evaluate(value, scope)
            case s.Allocate(buffer, body, copy):
                if copy is not None:
                    scope[copy] = self._executions[copy] % copy.extent
                    self._executions[copy] += 1
                scope[buffer] = _new(buffer, None)
                self._block(body, scope)
            case s.Transfer(body):
                self._block(body, scope)
            case s.Invoke(name, tiles, options):
                values = {k: evaluate(v, scope) if isinstance(v, x.Expr) else v for k, v in options}
                run = MOVES.get(name) or self._meaning(name)
                run([_view(tile, scope) for tile in tiles], values)
            case s.Command(funct, rs1, rs2):
                self._command(funct, evaluate(rs1, scope), evaluate(rs2, scope))
            case _:
                self._call(statement, scope)

    def _command(self, funct: int, rs1: int, rs2: int) -> None:
        if self._machine is None:
            if funct == Funct.FENCE:
                return
            raise CompileError("a module with commands needs a machine")
        row = [funct, rs1 % 2**64, rs2 % 2**64, 1, 0]
        simulator_of(self._machine).submit(np.array([row], np.uint64).view(np.int64))

    def _call(self, call: s.Stmt, scope: _Scope) -> None:
        match call:
            case s.Call(name) if name != FENCE:
                _python_function(name)()
            case s.Call() if self._machine:
                self._machine.fence()
            case s.CallPacked(name, inputs, outputs):
                given = [scope[each] for each in inputs + outputs]
                written = range(len(inputs), len(given))
                self._on_host(lambda arrays: _python_function(name)(*arrays), given, written)
            case s.CallKernel(name, arguments):
                (callee, effects), given = self._callees[name], [scope[a] for a in arguments]
                if callee.target == s.Target.GEMMINI:
                    self.function(callee, given)
                    return
                results = [n for n, each in enumerate(callee.parameters) if each in effects.writes]
                self._on_host(lambda arrays: self.function(callee, arrays), given, results)

    def _on_host(
        self, run: Callable[[list[Any]], object], given: list[Any], written: Sequence[int]
    ) -> None:
        arrays = [each.numpy() for each in given] if self._machine else given
        run(arrays)
        for n in written:
            given[n][...] = arrays[n]


def evaluate(expr: x.Expr, scope: _Scope) -> Any:
    """An index as an int, and an element as a numpy scalar."""
    match expr:
        case x.Var():
            return scope.get(expr, 0)
        case x.Const(value, dtype) | x.Real(value, dtype):
            return value if dtype == INDEX else storage(dtype).type(value)
        case x.Affine(terms, offset):
            return offset + sum(evaluate(term, scope) * weight for term, weight in terms)
        case x.Load(buffer, indices):
            return scope[buffer][_place(buffer, indices, scope)]
        case x.Binary(op, left, right):
            return _BINARY[op](evaluate(left, scope), evaluate(right, scope))
        case x.Cast(operand, dtype):
            return _cast(evaluate(operand, scope), operand.dtype, dtype)
        case x.Select(test, chosen, otherwise):
            return evaluate(chosen if evaluate(test, scope) else otherwise, scope)
        case x.Unary(op, operand) if op in DEFINITIONS:
            number = x.Real(float(evaluate(operand, scope)), operand.dtype)
            return evaluate(_folded(DEFINITIONS[op](number), {}), scope)
        case x.Unary(op, operand):
            return _UNARY[op](evaluate(operand, scope))
        case x.MultiplyAdd(left, right, addend):
            return _multiply_add(*(evaluate(each, scope) for each in (left, right, addend)))
        case x.Reinterpret(operand):
            return evaluate(operand, scope).view(expr.dtype)
        case x.Limit(op, operand, limit):
            choose = np.fmin if op == "min" else np.fmax
            return choose(evaluate(operand, scope), evaluate(limit, scope))
        case x.Pick(operand, size):
            if not 0 <= (index := int(evaluate(operand, scope))) < size:
                raise GemminiError(f"the index {index} is outside a table of {size} entries")
            return index
        case x.Requantize(operand, scale):
            factor = evaluate(scale, scope) if isinstance(scale, x.Load) else np.float32(scale)
            return _cast(np.rint(np.float32(evaluate(operand, scope)) * factor), "float32", "int8")
        case x.Nearest(operand, low, high):
            return np.int32(np.rint(np.fmin(np.fmax(evaluate(operand, scope), low), high)))
        case x.Bits(table, position):
            return int(np.asarray(table.data).flat[evaluate(position, scope)].view(np.uint32))
        case x.Address(buffer):
            return scope[buffer].address
    raise TypeError(expr)


def _folded(part: Any, known: dict[int, x.Expr]) -> Any:
    """An expression of constants as one constant. A part with several users is evaluated once."""
    if not isinstance(part, x.Expr) or not (inner := children(part)):
        return part
    if id(part) not in known:
        value = evaluate(type(part)(*(_folded(each, known) for each in inner)), {})
        known[id(part)] = x.as_expr(value, part.dtype)
    return known[id(part)]


def _multiply_add(a: Any, b: Any, c: Any) -> Any:
    if not (np.isfinite(a) and np.isfinite(b) and a and b):
        return a * b + c
    if not np.isfinite(c):
        return c
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    near = float(exact) if abs(exact) < _OVERFLOW else math.inf if exact > 0 else -math.inf
    if a.dtype == np.float32 and near != exact and not np.float64(near).view(np.int64) & 1:
        # An odd last bit keeps a second rounding from seeing a tie.
        near = math.nextafter(near, math.inf if exact > near else -math.inf)
    return a.dtype.type(near)


def _rank(value: Any, nan: int) -> tuple[int, Any, float]:
    """A sort key that puts -0 below +0, and NaN at the end that the sign of `nan` gives."""
    return (nan, 0, 0) if value != value else (0, value, math.copysign(1, value))


def _cast(value: Any, source: str, dtype: str) -> Any:
    if dtype == INDEX:
        return int(value)
    if source == "bfloat16":
        value = np.uint32(int(value) << 16).view(np.float32)
    if dtype == "bfloat16":
        bits = int(np.float32(value).view(np.uint32))
        is_nan = np.isnan(value)
        return np.uint16(bits >> 16 | 0x40 if is_nan else (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
    if dtype == "float16":
        with np.errstate(over="ignore"):
            return np.float16(np.nan if np.isnan(value) else np.float32(value))
    if is_float(source) and not is_float(dtype):
        limits = np.iinfo(dtype)
        value = 0 if np.isnan(value) else int(min(max(float(value), limits.min), limits.max))
    return np.asarray(value).astype(dtype)[()]


def _place(buffer: x.Buffer, indices: Sequence[x.Expr], scope: _Scope) -> tuple[int, ...]:
    place = tuple(evaluate(index, scope) for index in indices)
    if not all(0 <= n < extent for n, extent in zip(place, buffer.shape, strict=True)):
        raise CompileError(f"{place} is outside {buffer.name}, whose shape is {buffer.shape}")
    return place


def _view(tile: s.Tile, scope: _Scope) -> NDArray[Any]:
    """A writable view of a tile. numpy raises an error if the tile is out of bounds."""
    array = scope[tile.buffer]
    shape = [max(evaluate(span.count, scope), 0) for span in tile.spans]
    steps = [[evaluate(index, scope) for index in tile.origin], *(span.step for span in tile.spans)]
    start, *strides = (sum(map(operator.mul, step, array.strides)) for step in steps)
    return np.ndarray(shape, array.dtype, array, start if all(shape) else 0, strides)


def _new(buffer: x.Buffer, machine: Machine | None) -> Any:
    array = np.full(size_of(buffer), _UNDEFINED, np.uint8)
    array = array.view(storage(buffer.dtype)).reshape(buffer.shape)
    return machine.array(array, buffer.name) if machine else array


def _part(block: Any, offset: int, buffer: x.Buffer, machine: Machine | None) -> Any:
    if machine:
        return machine.buffer(block.address + offset, buffer.shape, storage(buffer.dtype))
    return np.ndarray(buffer.shape, storage(buffer.dtype), block, offset)


def _python_function(name: str) -> Callable[..., object]:
    if (function := find_extern(name).function) is None:
        raise CompileError(f"the interpreter needs {name} in Python")
    return function
