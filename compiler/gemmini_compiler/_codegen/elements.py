"""Compound operations on elements, expanded into the simple ones that back ends emit."""

from dataclasses import dataclass
from typing import Any

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import is_float, literal
from gemmini_compiler._ir.transcendental import DEFINITIONS
from gemmini_compiler._ir.traversal import children

LARGEST_ON_STACK = 1024
"""In bytes. A larger temporary is static, since a bare-metal stack is small."""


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


def is_compound(node: x.Expr) -> bool:
    is_function = isinstance(node, x.Unary) and node.op in DEFINITIONS
    return is_function or isinstance(node, x.Requantize | x.Nearest)


def simpler(node: x.Expr) -> x.Expr:
    """What a compound operation stands for."""
    if isinstance(node, x.Unary):
        return DEFINITIONS[node.op](node.value)
    if isinstance(node, x.Nearest):
        low, high = (x.Real(float(end), "float32") for end in (node.low, node.high))
        return Whole(x.Limit("min", x.Limit("max", node.value, low), high))
    assert isinstance(node, x.Requantize)
    scale = node.scale
    factor = scale if isinstance(scale, x.Load) else x.Real(literal(scale, "float32"), "float32")
    product = x.Binary("*", x.Cast(node.value, "float32"), factor, "float32")
    return x.Cast(x.Nearest(product, -128, 127), node.dtype)


def expanded(value: x.Expr) -> x.Expr:
    """The same value in simple operations, and with equal parts as one object."""
    known: dict[object, x.Expr] = {}
    visited: dict[int, tuple[x.Expr, x.Expr]] = {}

    def identity(part: Any) -> object:
        if isinstance(part, x.Real):
            return repr(part)  # -0.0 equals 0.0.
        return id(part) if isinstance(part, x.Expr) and children(part) else part

    def expand(node: x.Expr) -> x.Expr:
        if is_compound(node):
            return visit(simpler(node))  # type: ignore[no-any-return]
        parts = [*map(visit, children(node))]
        return known.setdefault((type(node), *map(identity, parts)), type(node)(*parts))

    def visit(node: Any) -> Any:
        if not isinstance(node, x.Expr) or not children(node):
            return node
        if id(node) not in visited:
            visited[id(node)] = node, expand(node)
        return visited[id(node)][1]

    result: x.Expr = visit(value)
    return result


def distinct(node: object) -> list[x.Expr]:
    """The expressions in an expanded value or a tuple of them. One with many users comes once."""
    found: dict[int, object] = {}
    waiting = [node]
    while waiting:
        if id(part := waiting.pop()) not in found:
            found[id(part)] = part
            waiting += children(part)
    return [each for each in found.values() if isinstance(each, x.Expr)]
