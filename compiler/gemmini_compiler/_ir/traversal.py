"""Walks and rewrites that work on any node, so a new kind of node needs no code here."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from gemmini_compiler._ir.expressions import Affine, Binary, Const, Expr, Var, affine, binary
from gemmini_compiler._ir.statements import Allocate, Block, For, If, Stmt, Tile

T = TypeVar("T")
_NODES = (Expr, Stmt, Tile)


def _field_names(node: Any) -> Iterable[str]:
    return () if isinstance(node, Var | Const) else node.__dataclass_fields__


def find(node: object, kind: type[T]) -> Iterator[T]:
    """Every node of one kind in a node or a tuple of nodes, outermost first."""
    if isinstance(node, kind):
        yield node
    if isinstance(node, tuple):
        for child in node:
            yield from find(child, kind)
    elif isinstance(node, Stmt if issubclass(kind, Stmt) else _NODES):
        for name in _field_names(node):
            yield from find(getattr(node, name), kind)


def uses(node: object, *variables: Var) -> bool:
    return any(var in variables for var in find(node, Var))


def substitute(node: T, values: Mapping[Any, Expr]) -> T:
    """A node or a tuple of nodes with some expressions replaced, and indices folded again."""

    def visit(node: Any) -> Any:
        if isinstance(node, tuple):
            return tuple(map(visit, node))
        if not isinstance(node, _NODES):
            return node
        if type(node) in kinds and node in values:
            return values[node]
        if isinstance(node, Affine):
            return affine(visit(node.terms), node.offset)
        if isinstance(node, Binary):
            return binary(node.op, visit(node.left), visit(node.right))
        parts = {name: visit(getattr(node, name)) for name in _field_names(node)}
        return type(node)(**parts) if parts else node

    kinds = {type(key) for key in values}
    result: T = visit(node)
    return result


def rewrite(block: Block, rule: Callable[[Stmt], Block | None]) -> Block:
    """Replace each statement, innermost first, by what `rule` gives for it. None keeps it."""
    result: list[Stmt] = []
    for statement in block:
        if isinstance(statement, For | Allocate | If):
            statement = replace(statement, body=rewrite(statement.body, rule))
        if isinstance(statement, If):
            statement = replace(statement, otherwise=rewrite(statement.otherwise, rule))
        replacement = rule(statement)
        result += (statement,) if replacement is None else replacement
    return tuple(result)


def perfect_nest(loop: For) -> tuple[list[For], Block]:
    """The loops that hold nothing but each other, from `loop` inward, and the last one's body."""
    loops = [loop]
    while len(loop.body) == 1 and isinstance(loop.body[0], For):
        loop = loop.body[0]
        loops.append(loop)
    return loops, loop.body
