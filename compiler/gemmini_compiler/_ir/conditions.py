"""Conditions as inequalities, which index arithmetic can reason about."""

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.expressions import Expr


def conjuncts(condition: Expr) -> list[Expr]:
    """The parts of `a & b & ...`."""
    if isinstance(condition, x.Binary) and condition.op == "min":
        return conjuncts(condition.left) + conjuncts(condition.right)
    return [condition]


def margin(condition: Expr) -> Expr | None:
    """For one comparison of indices, an index that is at least 0 exactly when it holds."""
    match condition:
        case x.Binary("<", left, right) if left.dtype == x.ZERO.dtype:
            return right - left - 1
        case x.Affine(((negated, -1),), 1) if (inner := margin(negated)) is not None:
            return -1 - inner
    return None


def facts(condition: Expr, holds: bool = True) -> list[Expr]:
    """Indices that are at least 0 wherever the condition holds, or wherever it does not."""
    match condition:
        case x.Binary(op, left, right) if op == ("min" if holds else "max"):
            return facts(left, holds) + facts(right, holds)
        case x.Affine(((negated, -1),), 1):
            return facts(negated, not holds)
    found = margin(condition)
    return [] if found is None else [found if holds else -1 - found]


def least(index: Expr, known: list[Expr]) -> int:
    """A lower bound of an index, given indices that are at least 0."""
    return max(x.bounds(index - fact)[0] for fact in (x.ZERO, *known))


def all_of(conditions: list[Expr]) -> Expr:
    result: Expr = x.ONE
    for condition in conditions:
        result = x.minimum(result, condition)
    return result
