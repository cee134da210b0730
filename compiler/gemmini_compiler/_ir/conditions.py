"""Conditions as inequalities, which index arithmetic can reason about."""

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.expressions import Expr


def conjuncts(condition: Expr, holds: bool = True) -> list[Expr]:
    """The parts of `a & b & ...` or `~(a | b | ...)`. If not `holds`, split the negation."""
    match condition:
        case x.Binary(op, left, right) if op == ("min" if holds else "max"):
            return conjuncts(left, holds) + conjuncts(right, holds)
        case x.Affine(((negated, -1),), 1):
            return conjuncts(negated, not holds)
    return [condition if holds else 1 - condition]


def as_padding(choice: x.Select) -> x.Select:
    """The same value, as `select(inside, element, fill)` if it can be written so.

    `inside` joins comparisons by `&`. Nested selects with the same fill are merged.
    """
    test, element, fill = choice.condition, choice.chosen, choice.otherwise
    if _is_box(test, holds=False) and (isinstance(element, x.Const | x.Real) or not _is_box(test)):
        test, element, fill = 1 - test, fill, element
    if isinstance(element, x.Select) and (inner := as_padding(element)).otherwise == fill:
        test, element = x.minimum(test, inner.condition), inner.chosen
    return x.Select(test, element, fill)


def _is_box(condition: Expr, holds: bool = True) -> bool:
    return all(margin(part) is not None for part in conjuncts(condition, holds))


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
    margins = map(margin, conjuncts(condition, holds))
    return [each for each in margins if each is not None]


def least(index: Expr, known: list[Expr]) -> int:
    """A lower bound of an index, given indices that are at least 0."""
    return max(x.bounds(index - fact)[0] for fact in (x.ZERO, *known))


def all_of(conditions: list[Expr]) -> Expr:
    result: Expr = x.ONE
    for condition in conditions:
        result = x.minimum(result, condition)
    return result
