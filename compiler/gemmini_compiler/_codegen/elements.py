"""Compound operations on elements, expanded into the simple ones that back ends emit."""

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import is_float, literal

LARGEST_ON_STACK = 1024
"""In bytes. A larger temporary is static, since a bare-metal stack is small."""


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


def requantized(node: x.Requantize) -> x.Expr:
    scale = x.Real(literal(node.scale, "float32"), "float32")
    product = x.Binary("*", x.Cast(node.value, "float32"), scale, "float32")
    return x.Cast(x.Unary("round", product), node.dtype)
