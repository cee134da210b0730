"""The cycles that host functions and external calls take on Rocket: see docs/backends.md."""

import math
from collections.abc import Iterable

from gemmini_compiler._codegen import elements
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import INDEX, is_float
from gemmini_compiler._ir.effects import size_of
from gemmini_compiler._ir.traversal import find, uses

# All in cycles, until the next instruction can use the result. docs/host.md has the latencies.
_CALL = 30
_LOOP = 2
_BRANCH = 2
_LOAD = 3
"""With the step of its pointer."""
_STORE = 2
_CONVERT = 3
_ARITHMETIC = {"float32": 4, "bfloat16": 12, "float64": 5}
_DIVIDE = {"float32": 28, "bfloat16": 36, "float64": 57}
_MULTIPLY = 5
_COMPARE = 4
"""Two floats, and a branch on the result."""
_EXTREME = 7
"""A minimum or maximum of floats, with a test of each for NaN."""
_ROUND = 18
_SATURATE = 3 * _COMPARE + _CONVERT
_LINE_BYTES = 64
_MISS = 30
"""Between a line that is in L2 and one that comes from DRAM."""
_EXTERN_ELEMENT = 5


def function_cycles(function: s.Function) -> int:
    """A host function, from its loops. Each choice is taken to go the dearer way."""
    buffers = function.parameters + function.workspace + function.constants
    return _CALL + _misses(buffers) + _block(function.body, None)


def extern_cycles(arguments: tuple[x.Buffer, ...]) -> int:
    """A function whose work is unknown is taken to pass once over its arguments."""
    count = sum(math.prod(each.shape) for each in arguments)
    return _CALL + _misses(arguments) + _EXTERN_ELEMENT * count


def _misses(buffers: Iterable[x.Buffer]) -> int:
    return _MISS * sum(-(-size_of(each) // _LINE_BYTES) for each in buffers)


def _block(block: s.Block, loop: x.Var | None) -> int:
    return sum(_statement(statement, loop) for statement in block)


def _statement(statement: s.Stmt, loop: x.Var | None) -> int:
    match statement:
        case s.For(var, extent, body):
            return min(x.bounds(extent)[1], var.extent) * (_LOOP + _block(body, var))
        case s.If(condition, body, otherwise):
            return (
                _value(condition, loop) + _BRANCH + max(_block(body, loop), _block(otherwise, loop))
            )
        case s.Store():
            value = elements.stored_value(statement)
            check = _COMPARE if elements.may_be_fresh_nan(value) else 0
            return _value((statement.indices, value), loop) + check + _STORE
        case s.Allocate(_, body) | s.Transfer(body) | s.While(_, body):
            return _block(body, loop)
    return 1


def _value(node: object, loop: x.Var | None) -> int:
    """Each distinct operation counts once, unless it can leave the innermost loop."""
    return sum(
        _operation(each) for each in set(find(node, x.Expr)) if loop is None or uses(each, loop)
    )


def _operation(node: x.Expr) -> int:
    match node:
        case x.Load():
            return _LOAD
        case x.Select() | x.Pick():
            return _BRANCH
        case x.Binary("/") | x.Unary("sqrt"):
            return _DIVIDE[node.dtype]
        case x.Unary():
            return _ROUND
        case x.Requantize():
            return _CONVERT + _ARITHMETIC["float32"] + _ROUND + _SATURATE
        case x.Cast(source, dtype) if is_float(source.dtype) and not is_float(dtype):
            return _SATURATE
        case x.Cast(_, dtype) if is_float(dtype):
            return _ARITHMETIC[dtype] if dtype == "bfloat16" else _CONVERT
        case x.Binary("+" | "-" | "*") if is_float(node.dtype):
            return _ARITHMETIC[node.dtype]
        case x.Binary("min" | "max") if is_float(node.dtype):
            return _EXTREME
        case x.Binary(_, left) if is_float(left.dtype):
            return _COMPARE
        case x.Binary("//" | "%" | "*", _, x.Const(factor)) if factor.bit_count() == 1:
            return 1
        case x.Binary("//" | "%" | "*" as op):
            return _MULTIPLY * (2 if node.dtype == INDEX and op == "%" else 1)
        case x.Binary(op):
            return _BRANCH if op in ("min", "max") else 1
    return 0
