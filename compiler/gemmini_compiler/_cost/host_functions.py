"""The cycles that host functions and external calls take on Rocket: see docs/backends.md."""

import math
from collections.abc import Iterable

from gemmini_compiler._codegen import elements
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import HALVES, INDEX, is_float
from gemmini_compiler._ir.effects import size_of
from gemmini_compiler._ir.traversal import find, uses
from gemmini_sim._riscv import latencies

_LOAD = latencies.LOAD + latencies.ALU
_STORE = 2 * latencies.ALU
"""A load or a store includes the step of its pointer."""
_SATURATE = 3 * latencies.FLOAT_COMPARE + latencies.FLOAT_MOVE


def _by_type(single: int, double: int) -> dict[str, int]:
    halves = {"bfloat16": latencies.BFLOAT16_ROUND, "float16": latencies.FLOAT16_ROUND}
    return {"float32": single, "float64": double} | {n: single + t for n, t in halves.items()}


_ARITHMETIC = _by_type(*latencies.FLOAT_MULTIPLY_ADD)
_DIVIDE = _by_type(*latencies.FLOAT_DIVIDE)


def function_cycles(function: s.Function) -> int:
    """The cycles of a host function, assuming that each branch goes the slower way."""
    buffers = function.parameters + function.workspace + function.constants
    return latencies.HOST_FUNCTION_CALL + _misses(buffers) + _block(function.body, None)


def extern_cycles(arguments: tuple[x.Buffer, ...]) -> int:
    """The cycles of an external function, assumed to visit each element of its arguments once."""
    count = sum(math.prod(each.shape) for each in arguments)
    return latencies.HOST_FUNCTION_CALL + _misses(arguments) + latencies.EXTERN_ELEMENT * count


def _misses(buffers: Iterable[x.Buffer]) -> int:
    lines = sum(-(-size_of(each) // latencies.LINE_BYTES) for each in buffers)
    return latencies.TYPICAL_MISS * lines


def _block(block: s.Block, loop: x.Var | None) -> int:
    return sum(_statement(statement, loop) for statement in block)


def _statement(statement: s.Stmt, loop: x.Var | None) -> int:
    match statement:
        case s.For(var, extent, body):
            return min(x.bounds(extent)[1], var.extent) * (latencies.LOOP + _block(body, var))
        case s.If(condition, body, otherwise):
            slower = max(_block(body, loop), _block(otherwise, loop))
            return _value(condition, loop) + latencies.DATA_BRANCH + slower
        case s.Store():
            value = elements.stored_value(statement)
            check = latencies.FLOAT_COMPARE if elements.may_be_fresh_nan(value) else 0
            return _value((statement.indices, value), loop) + check + _STORE
        case s.Allocate(_, body) | s.Transfer(body) | s.While(_, body):
            return _block(body, loop)
    return 1


def _value(node: object, loop: x.Var | None) -> int:
    """Each distinct operation counts once, unless it is invariant in the innermost loop."""
    return sum(_operation(e) for e in set(find(node, x.Expr)) if loop is None or uses(e, loop))


def _operation(node: x.Expr) -> int:
    match node:
        case x.Load():
            return _LOAD
        case x.Select() | x.Pick():
            return latencies.DATA_BRANCH
        case x.Binary("/") | x.Unary("sqrt"):
            return _DIVIDE[node.dtype]
        case x.Unary():
            return latencies.FLOAT_ROUND
        case x.Requantize():
            return latencies.FLOAT_MOVE + _ARITHMETIC["float32"] + latencies.FLOAT_ROUND + _SATURATE
        case x.Cast(source, dtype) if is_float(source.dtype) and not is_float(dtype):
            return _SATURATE
        case x.Cast(_, dtype) if is_float(dtype):
            return _ARITHMETIC[dtype] if dtype in HALVES else latencies.FLOAT_MOVE
        case x.Binary("+" | "-" | "*") if is_float(node.dtype):
            return _ARITHMETIC[node.dtype]
        case x.Binary("min" | "max") if is_float(node.dtype):
            return latencies.FLOAT_MIN_OR_MAX
        case x.Binary(_, left) if is_float(left.dtype):
            return latencies.FLOAT_COMPARE
        case x.Binary("//" | "%" | "*", _, x.Const(factor)) if factor.bit_count() == 1:
            return 1
        case x.Binary("//" | "%" | "*" as op):
            return latencies.MULTIPLY * (2 if node.dtype == INDEX and op == "%" else 1)
        case x.Binary(op):
            return latencies.DATA_BRANCH if op in ("min", "max") else 1
    return 0
