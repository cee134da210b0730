"""On the host, look up each costly function of one 8-bit element in a table of its values."""

from dataclasses import replace
from math import prod

import numpy as np

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import HALVES, INDEX, storage
from gemmini_compiler._ir.interpreter import evaluate
from gemmini_compiler._ir.traversal import find, rewrite, substitute, variables
from gemmini_compiler._ir.wellformed import operands

_ENTRIES = 256
_LEAST_OPERATIONS = 4
_LEAST_USES = 1024
"""Fewer would not repay the table's own cache misses."""


def tabulate(module: s.Module) -> s.Module:
    functions = (_tabulated(f) if f.target == s.Target.HOST else f for f in module.functions)
    return s.Module(tuple(functions))


def _tabulated(function: s.Function) -> s.Function:
    tables: list[x.Buffer] = []

    def rule(store: s.Stmt) -> s.Block | None:
        if not isinstance(store, s.Store):
            return None
        entries = {}
        for part, element in _functions_of_a_byte(store.value).items():
            tables.append(_table(part, element))
            entries[part] = x.Load(tables[-1], (x.Pick(element.astype("uint8"), _ENTRIES),))
        return (replace(store, value=substitute(store.value, entries)),) if entries else None

    body = rewrite(function.body, rule)
    return replace(function, body=body, constants=(*function.constants, *tables))


def _functions_of_a_byte(value: x.Expr) -> dict[x.Expr, x.Load]:
    """The largest parts of `value` that are worth a table, each with the element that it reads."""
    loads = set(find(value, x.Load))
    if not any(load.dtype in ("int8", "uint8") for load in loads) or isinstance(value, x.Load):
        return {}
    element = loads.pop()
    if loads or value.dtype in (INDEX, *HALVES) or variables(_of(value, element, 0)):
        return {k: v for each in operands(value) for k, v in _functions_of_a_byte(each).items()}
    is_common = prod(var.extent for var in variables(element)) >= _LEAST_USES
    steps = {each for each in find(value, x.Expr) if each.dtype != INDEX and operands(each)}
    is_costly = len(steps - {element}) >= _LEAST_OPERATIONS or [*find(value, x.Unary)]
    return {value: element} if is_common and is_costly else {}


def _of(value: x.Expr, element: x.Load, number: int) -> x.Expr:
    return substitute(value, {element: x.Const(number, element.dtype)})


def _table(value: x.Expr, element: x.Load) -> x.Buffer:
    cell = x.Buffer("cell", (), element.dtype)
    formula = substitute(value, {element: x.Load(cell, ())})
    inputs = np.arange(_ENTRIES, dtype=np.uint8).view(element.dtype)
    with np.errstate(all="ignore"):
        values = [evaluate(formula, {cell: np.asarray(each)}) for each in inputs]
    data = np.array(values, storage(value.dtype))
    if data.dtype.kind == "f":
        data[np.isnan(data)] = np.nan
    return x.Buffer("table", data.shape, value.dtype, data=data)
