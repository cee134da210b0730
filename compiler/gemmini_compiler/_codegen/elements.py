"""Compound operations on elements, expanded into the simple ones that back ends emit."""

from dataclasses import dataclass
from typing import Any

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import is_float, literal
from gemmini_compiler._ir.traversal import children, find

LARGEST_ON_STACK = 1024
"""In bytes. A larger temporary is static, since a bare-metal stack is small."""


@dataclass(frozen=True)
class Limit(x.Expr):
    """The "max" or "min" of a float32 and a number. NaN gives the number."""

    op: str
    value: x.Expr
    limit: x.Real
    dtype: str = "float32"


@dataclass(frozen=True)
class Whole(x.Expr):
    """The nearest integer to a float32 that is within its range."""

    value: x.Expr
    dtype: str = "int32"


def stored_value(store: s.Store) -> x.Expr:
    """The value that a store writes, after any reduction with the element's old value."""
    old = x.Load(store.buffer, store.indices)
    combined = x.Binary(store.op, old, store.value, store.value.dtype)
    return x.select(store.adds, combined, store.value)


def may_be_fresh_nan(value: x.Expr) -> bool:
    """Whether this can be a computed NaN, whose bits vary by processor. Stores canonicalise it."""
    if isinstance(value, x.Select):
        return may_be_fresh_nan(value.chosen) or may_be_fresh_nan(value.otherwise)
    return is_float(value.dtype) and not isinstance(value, x.Load | x.Real)


def simpler(node: x.Requantize | x.Nearest) -> x.Expr:
    if isinstance(node, x.Nearest):
        low, high = (x.Real(float(end), "float32") for end in (node.low, node.high))
        return Whole(Limit("min", Limit("max", node.value, low), high))
    scale = node.scale
    factor = scale if isinstance(scale, x.Load) else x.Real(literal(scale, "float32"), "float32")
    product = x.Binary("*", x.Cast(node.value, "float32"), factor, "float32")
    return x.Cast(x.Nearest(product, -128, 127), node.dtype)


def expanded(value: x.Expr) -> x.Expr:
    """The same value in simple operations, and with equal parts as one object."""
    known: dict[x.Expr, x.Expr] = {}

    def visit(node: Any) -> Any:
        if not isinstance(node, x.Expr) or not (parts := children(node)):
            return node
        if isinstance(node, x.Requantize | x.Nearest):
            return visit(simpler(node))
        whole = type(node)(*map(visit, parts))
        # -0.0 equals 0.0, so only a part without that constant can stand for an equal one.
        has_zero = any(each.value == 0 for each in find(whole, x.Real))
        return whole if has_zero else known.setdefault(whole, whole)

    result: x.Expr = visit(value)
    return result
