"""Give the host the parts of an epilogue that a move cannot do: a second addend, and a clamp."""

from dataclasses import replace
from functools import reduce
from operator import add

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.expressions import Expr, Load, Var
from gemmini_compiler._ir.traversal import find, substitute
from gemmini_compiler._language.plan import Plan
from gemmini_compiler._language.tensors import Tensor


def split_epilogue(plan: Plan) -> list[Plan]:
    """The plan, with any that the host must run before it and after it."""
    if not (plan.accumulation and plan.total is not None) or plan.attached:
        return [plan]
    value, clamps = _without_clamps(plan.value)
    value, before = _with_one_addend(plan, value)
    after = []
    if clamps:
        axes = tuple(Var(axis.name, axis.extent) for axis in plan.axes)
        clamped: Expr = Load(plan.tensor, axes)
        for op, end in reversed(clamps):
            clamped = x.binary(op, clamped, end)
        after.append(Plan(plan.tensor, axes, axes, clamped, [*axes]))
    return [*before, replace(plan, value=value), *after] if value is not plan.value else [plan]


def _without_clamps(value: Expr) -> tuple[Expr, list[tuple[str, Expr]]]:
    """An int8 without the minima and maxima around it, and those that are left, outermost first."""
    clamps: list[tuple[str, Expr]] = []
    while isinstance(value, x.Binary) and value.op in ("min", "max") and value.dtype == "int8":
        inner, end = sorted((value.left, value.right), key=lambda each: isinstance(each, x.Const))
        if not isinstance(end, x.Const):
            break
        if end.value != (127 if value.op == "min" else -128):
            clamps.append((value.op, end))
        value = inner
    match value:
        case x.Requantize(inner, float(scale)) if scale > 0 and clamps[-1:] == [
            ("max", x.Const(0, "int8"))
        ]:
            is_relu = isinstance(inner, x.Binary) and inner.op == "max"
            return replace(value, value=inner if is_relu else x.maximum(inner, 0)), clamps[:-1]
    return value, clamps


def _terms(value: Expr) -> list[Expr]:
    if isinstance(value, x.Binary) and value.op == "+":
        return _terms(value.left) + _terms(value.right)
    return [value]


def _with_one_addend(plan: Plan, value: Expr) -> tuple[Expr, list[Plan]]:
    """A load that adds would race with the array, so the host adds a bias to a residual first."""
    total = plan.total
    whole = next(each for each in find(value, Expr) if total in _terms(each))
    addends = [each for each in _terms(whole) if each != total]
    if (
        len(addends) < 2
        or whole.dtype != "int32"
        or total is None
        or [*find(tuple(addends), x.Reduce)]
    ):
        return value, []
    axes = tuple(Var(axis.name, axis.extent) for axis in plan.axes)
    definition = substitute(reduce(add, addends), dict(zip(plan.axes, axes, strict=True)))
    start = Tensor(
        f"{plan.tensor.name}_start", plan.tensor.shape, "int32", axes=axes, definition=definition
    )
    return substitute(value, {whole: total + Load(start, plan.axes)}), [Plan.of(start)]
