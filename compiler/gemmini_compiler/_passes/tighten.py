"""Strength-reduce a Gemmini function's loops for an in-order core. Its commands stay the same.

A compute may last only a few cycles, and C compilers do badly with 64-bit packed operands: they
reassociate the fields and reload the constants inside the innermost loop. So each operand becomes a
running sum here, whose value is hidden from the C compiler. Operands that differ by a small
constant share a sum, because registers are scarce. A `While` is assumed to run seldom, as a
pipeline's moves do, so no register is spent on hoisting from it.
"""

from dataclasses import dataclass, field, replace

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.iterations import Unknown, points
from gemmini_compiler._ir.traversal import find, substitute, uses, variables, when

IMMEDIATE = 1 << 11
"""`addi` takes an immediate below this."""


class Hoisted(x.Register):
    """A value that is computed ahead of a loop. Its `extent` is not a real bound."""


def is_hidden(statement: s.Assign) -> bool:
    return type(statement.register) is Hoisted


def tighten(body: s.Block) -> s.Block:
    return _hoist(_peel(body, ()), [])


def _peel(block: s.Block, loops: tuple[s.For, ...]) -> s.Block:
    """Split the last iteration off each innermost loop, if only that one has a ragged tile."""
    result: list[s.Stmt] = []
    for each in block:
        if isinstance(each, s.If):
            body, otherwise = _peel(each.body, loops), _peel(each.otherwise, loops)
            result.append(s.If(each.condition, body, otherwise))
        elif not isinstance(each, s.For):
            result.append(each)
        elif all(isinstance(inner, s.Command | s.If) for inner in find(each.body, s.Stmt)):
            result += _peeled(each, loops)
        else:
            result.append(replace(each, body=_peel(each.body, (*loops, each))))
    return tuple(result)


def _peeled(loop: s.For, outer: tuple[s.For, ...]) -> s.Block:
    shorter = replace(loop, extent=loop.extent - 1)
    whole: dict[x.Expr, x.Expr] = {}
    for count in {each for each in find(loop.body, x.Binary) if each.op == "min"}:
        if uses(count, loop.var) and (value := _only_value(count, (*outer, shorter))) is not None:
            whole[count] = value
    if not whole:
        return (loop,)
    shorter = replace(shorter, body=substitute(loop.body, whole))
    last = substitute(loop.body, {loop.var: shorter.extent})
    return *when(x.less(1, loop.extent), (shorter,)), *last


def _only_value(index: x.Expr, loops: tuple[s.For, ...]) -> x.Const | None:
    try:
        values = points(loops, index, {}).of(index)
    except Unknown:
        return None
    return x.Const(int(values[0])) if len(values) and values.min() == values.max() else None


@dataclass
class _Loop:
    var: x.Var
    changes: frozenset[x.Var]
    before: list[s.Stmt] = field(default_factory=list)
    steps: dict[Hoisted, int] = field(default_factory=dict)
    sums: dict[tuple[x.Expr, int], dict[int, Hoisted]] = field(default_factory=dict)
    """The running sums, keyed by (variable part of the start, step) and then by constant part."""


def _hoist(block: s.Block, loops: list[_Loop]) -> s.Block:
    result: list[s.Stmt] = []
    for each in block:
        match each:
            case s.For(var, extent, body):
                assigned = (assign.register for assign in find(body, s.Assign))
                loop, extent = _Loop(var, frozenset((var, *assigned))), _cheap(extent, loops)
                body = _hoist(body, [*loops, loop])
                steps = (s.Assign(total, total + step) for total, step in loop.steps.items())
                result += *loop.before, s.For(var, extent, (*body, *steps))
            case s.If(test, body, otherwise):
                test = _cheap(test, loops)
                result.append(s.If(test, _hoist(body, loops), _hoist(otherwise, loops)))
            case s.While(test, body):
                result.append(s.While(test, _hoist(body, [])))
            case s.Command(funct, rs1, rs2, site):
                result.append(s.Command(funct, _cheap(rs1, loops), _cheap(rs2, loops), site))
            case _:
                result.append(each)
    return tuple(result)


def _cheap(index: x.Expr, loops: list[_Loop]) -> x.Expr:
    """The same value, with as much as possible hoisted out of `loops` or made a running sum."""
    if not loops:
        return index
    loop, (terms, offset) = loops[-1], x.linear(index)
    step = terms.pop(loop.var, 0)
    fixed = {term: weight for term, weight in terms.items() if _is_invariant(term, loop)}
    rest = [(_inside(term, loops), weight) for term, weight in terms.items() if term not in fixed]
    if not fixed and abs(offset) < IMMEDIATE and step in (0, 1):
        return x.affine([*rest, (loop.var, step)], offset)
    return x.affine([*rest, (_running_sum(x.affine(fixed.items()), offset, step, loops), 1)])


def _running_sum(start: x.Expr, offset: int, step: int, loops: list[_Loop]) -> x.Expr:
    loop = loops[-1]
    sums = loop.sums.setdefault((start, step), {})
    for own, total in sums.items():
        if abs(offset - own) < IMMEDIATE:
            if offset != own:
                # Even a step of 0 stops the C compiler from hoisting each addition to a register.
                loop.steps[total] = step
            return total + (offset - own)
    first = _cheap(start + offset, loops[:-1])
    if isinstance(first, x.Var) and not step:
        if isinstance(first, Hoisted):
            sums[offset] = first
        return first
    total = sums[offset] = Hoisted("sum", 1 << 63)
    loop.before.append(s.Assign(total, first))
    if step:
        loop.steps[total] = step
    return total


def _is_invariant(term: x.Expr, loop: _Loop) -> bool:
    """A division by a variable, or a read of a table, stays inside any branch that guards it."""
    if any(True for _ in find(term, x.Bits)):
        return False
    return loop.changes.isdisjoint(variables(term)) and (
        isinstance(term, x.Var)
        or all(isinstance(b.right, x.Const) for b in find(term, x.Binary) if b.op in ("//", "%"))
    )


def _inside(term: x.Expr, loops: list[_Loop]) -> x.Expr:
    if not isinstance(term, x.Binary):
        return term
    a, b = (e if isinstance(e, x.Const) else _cheap(e, loops) for e in (term.left, term.right))
    return x.Binary(term.op, a, b)
