"""Refuse a module with a provable out-of-bounds access, trip count or division.

Interval analysis clears most accesses. For the rest the iterations are enumerated, which gives a
counterexample. In a very long nest only the first and last iteration of each loop is tried.
"""

import math

import numpy as np

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import iterations
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.iterations import Context, negation
from gemmini_compiler._ir.printer import show
from gemmini_compiler._ir.traversal import find
from gemmini_compiler._ir.wellformed import IllFormed, operands


def check_bounds(module: s.Module) -> None:
    """The module must have passed `check_module`."""
    for function in module.functions:
        _block(function.body, (), function)


def _block(block: s.Block, context: Context, function: s.Function) -> None:
    for statement in block:
        try:
            _statement(statement, context)
        except CompileError as error:
            raise IllFormed(function, statement, str(error)) from None
        match statement:
            case s.For(body=body):
                _block(body, (*context, statement), function)
            case s.If(test, body, otherwise):
                _block(body, (*context, test), function)
                _block(otherwise, (*context, negation(test)), function)
            case s.While(body=body) | s.Allocate(body=body) | s.Transfer(body):
                _block(body, context, function)


def _statement(statement: s.Stmt, context: Context) -> None:
    match statement:
        case s.For(var, extent):
            _expr(extent, context)
            _within(extent, 1, var.extent, context, f"the number of steps of loop {var.name}")
        case s.Store(buffer, indices, value, adds):
            for expr in (x.Load(buffer, indices), value, adds):
                _expr(expr, context)
        case s.If(test):
            _expr(test, context)
        case s.Invoke(_, tiles, options):
            for tile in tiles:
                _tile(tile, context)
            for bits in find(options, x.Bits):
                last = math.prod(bits.table.shape) - 1
                _within(bits.position, 0, last, context, f"a position in {bits.table.name}")


def _expr(expr: x.Expr, context: Context) -> None:
    if isinstance(expr, x.Select):
        _expr(expr.condition, context)
        _expr(expr.chosen, (*context, expr.condition))
        _expr(expr.otherwise, (*context, negation(expr.condition)))
        return
    for operand in operands(expr):
        _expr(operand, context)
    if isinstance(expr, x.Load):
        for index, extent in zip(expr.indices, expr.buffer.shape, strict=True):
            _within(index, 0, extent - 1, context, f"an index of {expr.buffer.name}")
    elif isinstance(expr, x.Binary) and expr.op in ("//", "%"):
        _within(expr.left, 0, math.inf, context, "a dividend")
        _within(expr.right, 1, math.inf, context, "a divisor")


def _tile(tile: s.Tile, context: Context) -> None:
    (start, strides), size = iterations.flattened(tile), math.prod(tile.buffer.shape)
    counts = [span.count for span in tile.spans]
    context += tuple(x.Binary("<", x.ZERO, count) for count in counts)
    for extreme in (min, max):
        reaches = [extreme(stride, 0) for stride in strides]
        end = x.affine([(start, 1), *zip(counts, reaches, strict=True)], -sum(reaches))
        _within(end, 0, size - 1, context, f"a position in {tile.buffer.name}")


def _within(index: x.Expr, least: int, most: float, context: Context, what: str) -> None:
    low, high = x.bounds(index)
    if least <= low and high <= most:
        return
    try:
        found = iterations.points(context, index, {}, sample_above=iterations.MAX_POINTS)
        values = found.of(index)
    except iterations.Unknown:
        if isinstance(index, x.Const) or any(True for _ in find(index, x.Load)):
            raise CompileError(f"{what}, {show(index)}, may be from {low} to {high}") from None
        return
    for n in np.flatnonzero((values < least) | (values > most))[:1]:
        where = ", ".join(f"{var.name} = {steps[n]}" for var, steps in found.values.items())
        allowed = f"from {least} to {most}" if most < math.inf else f"at least {least}"
        raise CompileError(
            f"{what} must be {allowed}, but "
            + (f"{show(index)} is {values[n]} when {where}" if where else f"it is {values[n]}")
        )
