"""The meaning of the compound operations on elements, in the simple ones that back ends write."""

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import is_float, literal

LARGEST_ON_STACK = 1024
"""In bytes. A larger temporary is static, since a bare-metal stack is small."""


def stored_value(store: s.Store) -> x.Expr:
    """What a store leaves in its element."""
    combined = x.Binary(
        store.op, x.Load(store.buffer, store.indices), store.value, store.value.dtype
    )
    return x.select(store.adds, combined, store.value)


def may_be_fresh_nan(value: x.Expr) -> bool:
    """Processors differ in the NaN that they make, so a store replaces it by the canonical one."""
    if isinstance(value, x.Select):
        return may_be_fresh_nan(value.chosen) or may_be_fresh_nan(value.otherwise)
    return is_float(value.dtype) and not isinstance(value, x.Load | x.Real)


def requantized(node: x.Requantize) -> x.Expr:
    scale = x.Real(literal(node.scale, "float32"), "float32")
    product = x.Binary("*", x.Cast(node.value, "float32"), scale, "float32")
    return x.Cast(x.Unary("round", product), node.dtype)
