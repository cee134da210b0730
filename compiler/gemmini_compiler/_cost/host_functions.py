"""The cycles that host functions and external calls take on Rocket: see docs/backends.md."""

import math
from itertools import pairwise
from typing import TypeGuard

from gemmini_compiler._codegen import elements
from gemmini_compiler._codegen.interleave import interleave
from gemmini_compiler._codegen.lanes import Lanes
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import ELEMENT_BYTES, HALVES, INDEX, is_float
from gemmini_compiler._ir.effects import size_of
from gemmini_compiler._ir.traversal import find, uses, variables
from gemmini_sim import Config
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


def function_cycles(function: s.Function, config: Config) -> int:
    """A host function's cycles if L2 has its arguments. Each branch goes the slower way."""
    own = sum(
        _lines(each) * visited(function, each) for each in function.workspace + function.constants
    )
    given = sum(_lines(each) * visited(function, each) for each in function.parameters)
    stored = {each.buffer for each in find(function.body, s.Store)}
    dirty = sum(
        _lines(each) * visited(function, each)
        for each in function.parameters + function.workspace
        if each in stored
    )
    misses = round(
        latencies.MISS_TO_L2 * (given + own)
        + latencies.DIRTY_VICTIM * dirty
        + dram_cycles(config) * own
    )
    return latencies.HOST_FUNCTION_CALL + misses + _block(interleave(function.body), None)


def dram_cycles(config: Config) -> int:
    """What a miss costs more if L2 lacks the line too."""
    return config.dram_latency + latencies.LINE_BYTES // config.dram_bus_bytes


def extern_cycles(arguments: tuple[x.Buffer, ...]) -> int:
    """The same for an external function, assumed to visit each element of its arguments once."""
    work = latencies.EXTERN_ELEMENT * sum(math.prod(each.shape) for each in arguments)
    return latencies.HOST_FUNCTION_CALL + latencies.MISS_TO_L2 * sum(map(_lines, arguments)) + work


def _lines(buffer: x.Buffer) -> int:
    return -(-size_of(buffer) // latencies.LINE_BYTES)


def visited(function: s.Function, buffer: x.Buffer) -> float:
    """The share of a buffer's lines that the function touches, as in a look-up or a slice."""
    stores = (each for each in find(function.body, s.Store) if each.buffer is buffer)
    loads = (each for each in find(function.body, x.Load) if each.buffer is buffer)
    lines = 0.0
    for indices in {*(each.indices for each in stores), *(each.indices for each in loads)}:
        terms, _ = x.linear(x.flatten(indices, buffer.shape))
        steps = (abs(step) for term, step in terms.items() if not [*find(term, x.Pick)])
        pitch = min(steps, default=latencies.LINE_BYTES) * ELEMENT_BYTES[buffer.dtype]
        places = math.prod(var.extent for var in variables(indices))
        lines += max(places * min(pitch / latencies.LINE_BYTES, 1), 1)
    return min(lines / _lines(buffer), 1)


def _block(block: s.Block, loop: x.Var | None) -> int:
    return sum(_statement(statement, loop) for statement in block)


def _statement(statement: s.Stmt, loop: x.Var | None) -> int:
    match statement:
        case s.For(var, extent, body):
            return min(x.bounds(extent)[1], var.extent) * (latencies.LOOP + _block(body, var))
        case s.If(condition, body, otherwise):
            slower = max(_block(body, loop), _block(otherwise, loop))
            return _value(elements.expanded(condition), loop) + latencies.DATA_BRANCH + slower
        case s.Store():
            value = elements.expanded(elements.stored_value(statement))
            check = (
                latencies.FLOAT_COMPARE if elements.may_be_fresh_nan(value, on_riscv=True) else 0
            )
            return _value((statement.indices, value), loop) + check + _STORE
        case Lanes(stores):
            steps = sum(_step(each, loop) for each in statement.steps()) + _clashes(statement)
            checks = sum(elements.may_be_fresh_nan(each.value, on_riscv=True) for each in stores)
            writes = sum(not isinstance(each.buffer, elements.Held) for each in stores)
            return steps + writes + checks * latencies.FLOAT_COMPARE + _addresses(stores, loop)
        case s.Allocate(_, body) | s.Transfer(body) | s.While(_, body):
            return _block(body, loop)
    return 1


def _value(node: object, loop: x.Var | None) -> int:
    """Each distinct operation counts once, unless it is invariant in the innermost loop."""
    parts = elements.distinct(node)
    return sum(_operation(each) for each in parts if loop is None or uses(each, loop))


def _step(nodes: list[x.Expr], loop: x.Var | None) -> int:
    """One operation of each lane. The first result is needed again once all have issued."""
    nodes = [each for each in nodes if loop is None or uses(each, loop)]
    arms = (_value((e.condition, e.chosen, e.otherwise), loop) for e in nodes if _is_select(e))
    return max(sum(map(_issue, nodes)), *map(_operation, nodes), 0) + sum(arms)


def _clashes(lanes: Lanes) -> int:
    """After a step on doubles, a shorter one meets a result at the write port, and is replayed."""
    is_slow = [
        isinstance(first, x.Binary | x.MultiplyAdd) and first.dtype == "float64"
        for first, *_ in lanes.steps()
    ]
    return latencies.REPLAY * sum(this and not following for this, following in pairwise(is_slow))


def _is_select(node: x.Expr) -> TypeGuard[x.Select]:
    return isinstance(node, x.Select)


def _addresses(stores: tuple[s.Store, ...], loop: x.Var | None) -> int:
    """Lanes share a pointer into each buffer, unless an index divides or is data."""
    parts = elements.distinct(tuple(each.value for each in stores))
    accesses = [each for each in parts if isinstance(each, x.Load)]
    accesses += (x.Load(each.buffer, each.indices) for each in stores)
    indices = tuple(each.indices for each in accesses)
    divisions = {each for each in find(indices, x.Binary) if each.dtype == INDEX}
    entries = 2 * latencies.ALU * len(set(find(indices, x.Pick)))
    pointers = len({each.buffer for each in accesses if each.indices})
    return pointers + entries + _value(tuple(divisions), loop)


def _issue(node: x.Expr) -> int:
    """The cycles for which an operation holds up others that do not need its result."""
    match node:
        case x.Limit() | elements.Whole() | x.MultiplyAdd() | x.Reinterpret():
            return 1
        case x.Load() | x.Cast(_, "float32" | "float64") if node.dtype not in HALVES:
            return 1
        case x.Binary("+" | "-" | "*") if is_float(node.dtype):
            return 1
        case x.Cast(x.Binary("<" | "<=")):
            return 1
    return _operation(node)


def _operation(node: x.Expr) -> int:
    match node:
        case x.Load(buffer):
            return 0 if isinstance(buffer, elements.Held) else _LOAD
        case x.Select() | x.Pick():
            return latencies.DATA_BRANCH
        case x.Binary("/") | x.Unary("sqrt"):
            return _DIVIDE[node.dtype]
        case x.Unary():
            return latencies.FLOAT_ROUND
        case x.MultiplyAdd():
            return _ARITHMETIC[node.dtype]
        case x.Limit() | x.Reinterpret():
            return latencies.FLOAT_MOVE
        case elements.Whole():
            return latencies.FLOAT_TO_INTEGER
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
            return latencies.MIN_OR_MAX if op in ("min", "max") else 1
    return 0
