"""Compound operations on elements, expanded into the simple ones that back ends emit."""

from dataclasses import dataclass
from typing import Any

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import HALVES, is_float, literal
from gemmini_compiler._ir.transcendental import DEFINITIONS
from gemmini_compiler._ir.traversal import children

LARGEST_ON_STACK = 1024
"""In bytes. A larger temporary is static, since a bare-metal stack is small."""


@dataclass(frozen=True)
class Whole(x.Expr):
    """The nearest integer to a float32 that is within its range."""

    value: x.Expr
    dtype: str = "int32"


class Held(x.Buffer):
    """One element of a reduction so far, which lives in a register."""


def combined(op: str, old: x.Expr, value: x.Expr) -> x.Expr:
    if op == "fma" and isinstance(value, x.Binary):
        return x.MultiplyAdd(value.left, value.right, old)
    return x.Binary(op, old, value, value.dtype)


def stored_value(store: s.Store) -> x.Expr:
    """The value that a store writes, after any reduction with the element's old value."""
    old = x.Load(store.buffer, store.indices)
    return x.select(store.adds, combined(store.op, old, store.value), store.value)


def may_be_fresh_nan(value: x.Expr, on_riscv: bool = False) -> bool:
    """Whether this can be a computed NaN, whose bits vary by processor. Stores canonicalise it.

    An instruction of RISC-V's that computes a NaN gives the canonical one.
    """
    if isinstance(value, x.Select):
        return any(may_be_fresh_nan(each, on_riscv) for each in (value.chosen, value.otherwise))
    if on_riscv:
        keeps_bits = isinstance(value, x.Unary) and value.op in ("round", "floor")
        return keeps_bits or (
            isinstance(value, x.Cast) and bool({value.dtype, value.value.dtype} & {*HALVES})
        )
    is_copy = isinstance(value, x.Load) and not isinstance(value.buffer, Held)
    return is_float(value.dtype) and not (is_copy or isinstance(value, x.Real))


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
    return expanded_together([value])[0]


def expanded_together(values: list[x.Expr]) -> list[x.Expr]:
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

    return [*map(visit, values)]


def distinct(node: object) -> list[x.Expr]:
    """The expressions in an expanded value or a tuple of them. One with many users comes once."""
    found: dict[int, object] = {}
    waiting = [node]
    while waiting:
        if id(part := waiting.pop()) not in found:
            found[id(part)] = part
            waiting += children(part)
    return [each for each in found.values() if isinstance(each, x.Expr)]
