"""Reduce a block of results at a time, in registers. Each keeps the order of its own terms.

A block of a matrix product loads each factor once for four results.
"""

from dataclasses import replace
from itertools import product
from math import inf, nan, prod

import numpy as np

from gemmini_compiler._codegen import elements
from gemmini_compiler._codegen.lanes import Lanes, operations
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import ELEMENT_BYTES, is_float
from gemmini_compiler._ir.traversal import find, perfect_nest, substitute, uses

_SIDE, _MOST_TERMS = 4, 4
"""A block's side. It has two sides only if a term has few enough operations to fit in registers."""
_UNROLLED = 4
"""The steps of a reduction that share one update of the pointers, and one branch."""
_LEAST_TERMS = 256
"""A shorter nest would not repay the fetching of more code."""


def around(loops: list[x.Var], body: s.Block) -> s.Block:
    for var in reversed(loops):
        body = (s.For(var, x.Const(var.extent), body),)
    return body


def in_registers(loops: list[x.Var], statement: s.Stmt) -> s.Block | None:
    """`statement` is inside `loops`: a reduction's step, or its temporary with what follows it."""
    match statement:
        case s.Allocate(tile, (s.For() as inner, s.Store(adds=x.ZERO) as finish)) if not tile.shape:
            over, (step, *others) = perfect_nest(inner)
            outer, axes = loops, [loop.var for loop in over]
            if others or not isinstance(step, s.Store) or step.buffer is not tile:
                return None
        case s.Store():
            step, finish = (
                statement,
                s.Store(
                    statement.buffer, statement.indices, x.Load(statement.buffer, statement.indices)
                ),
            )
            outer = [var for var in loops if uses(step.indices, var) or not var.reduces]
            axes = loops[len(outer) :]
        case _:
            return None
    is_whole = step.adds == x.less(0, x.affine((var, 1) for var in axes))
    read = {load.buffer for load in find(step.value, x.Load)}
    if not is_whole or outer != loops[: len(outer)] or read & {step.buffer, finish.buffer}:
        return None
    if prod(var.extent for var in (*outer, *axes)) < _LEAST_TERMS or not _is_affine(step):
        return None
    return _blocks(outer, _sides(outer, step), axes, step, finish)


def _is_affine(step: s.Store) -> bool:
    """Whether different iterations of the outer loops are sure to have different results."""
    return all(isinstance(i, x.Var | x.Const) for i in step.indices)


def _sides(outer: list[x.Var], step: s.Store) -> list[x.Var]:
    """The loops to unroll: the innermost, and another if each saves the other loads."""
    long = [var for var in outer if var.extent > 1][::-1]
    if len(operations(elements.expanded(step.value))) > _MOST_TERMS:
        return long[:1]
    loads = [*find(step.value, x.Load)]
    return [var for var in long if not all(uses(each, var) for each in loads)][:2] or long[:1]


def _blocks(
    loops: list[x.Var], sides: list[x.Var], axes: list[x.Var], step: s.Store, finish: s.Store
) -> s.Block:
    def pieces(depth: int, places: dict[x.Var, list[x.Expr]]) -> s.Block:
        if depth == len(loops):
            lanes = [dict(zip(places, each, strict=True)) for each in product(*places.values())]
            return _block(lanes, axes, step, finish)
        var = loops[depth]
        if var not in sides:
            return around([var], pieces(depth + 1, places))
        turns, rest = divmod(var.extent, _SIDE)
        turn, result = x.Var(var.name, turns), list[s.Stmt]()
        if turns:
            whole = [turn * _SIDE + n for n in range(_SIDE)]
            result += around([turn], pieces(depth + 1, places | {var: whole}))
        if rest:
            last: list[x.Expr] = [x.Const(turns * _SIDE + n) for n in range(rest)]
            result += pieces(depth + 1, places | {var: last})
        return tuple(result)

    return pieces(0, {})


def _block(
    lanes: list[dict[x.Var, x.Expr]], axes: list[x.Var], step: s.Store, finish: s.Store
) -> s.Block:
    starts, steps, ends = list[s.Store](), list[s.Store](), list[s.Store]()

    def held(start: float, dtype: str) -> x.Load:
        starts.append(s.Store(elements.Held("total", (), dtype), (), x.as_expr(start, dtype)))
        return x.Load(starts[-1].buffer, ())

    dtype = step.value.dtype
    for lane in lanes:
        term, result = substitute(step.value, lane), x.Load(step.buffer, step.indices)
        if step.op == "max" and is_float(dtype):
            # The instruction for a maximum skips NaN, so a flag remembers one without a branch.
            # A minimum is written as the maximum of negatives, and needs only one negation.
            original = _negated(term)
            term, op, start = (term, "max", -inf) if original is None else (original, "min", inf)
            total, is_number = held(start, dtype), held(1, "int64")
            flag = x.binary("bit_and", is_number, x.Cast(term <= term, "int64"))
            steps += [s.Store(total.buffer, (), x.Limit(op, term, total))]
            steps += [s.Store(is_number.buffer, (), flag)]
            value = x.select(is_number > 0, total if original is None else total * -1.0, nan)
        elif step.op == "max" and ELEMENT_BYTES[dtype] < 8:
            # A branch would keep the next lane's load from starting.
            total, wide = held(np.iinfo(dtype).min, "int64"), x.Cast(term, "int64")
            excess = wide - total
            sign = x.binary("shift_right", excess, x.as_expr(63, "int64"))
            steps.append(s.Store(total.buffer, (), wide - x.binary("bit_and", excess, sign)))
            value = x.Cast(total, dtype)
        else:
            zero = -0.0 if is_float(dtype) else 0
            value = total = held(np.iinfo(dtype).min if step.op == "max" else zero, dtype)
            steps.append(s.Store(total.buffer, (), elements.combined(step.op, total, term)))
        end = replace(finish, value=substitute(finish.value, {result: value}))
        ends.append(substitute(end, lane))
    body = Lanes.of(starts), *_unrolled(axes, steps), Lanes.of(ends)
    for each in starts:
        body = (s.Allocate(each.buffer, body),)
    return body


def _negated(term: x.Expr) -> x.Expr | None:
    match term:
        case x.Binary("*", value, x.Real(-1.0)):
            return value
    return None


def _unrolled(axes: list[x.Var], steps: list[s.Store]) -> s.Block:
    *outer, last = axes
    is_short = len(operations(elements.expanded(steps[0].value))) <= 2 * _MOST_TERMS
    if last.extent % _UNROLLED or not is_short:
        return around(axes, (Lanes.of(steps),))
    turn = x.Var(last.name, last.extent // _UNROLLED)
    places = ({last: turn * _UNROLLED + n} for n in range(_UNROLLED))
    return around(
        [*outer, turn], tuple(Lanes.of([substitute(e, at) for e in steps]) for at in places)
    )
