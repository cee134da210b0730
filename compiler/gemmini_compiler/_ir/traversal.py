"""Walks and rewrites that work on any node, so a new kind of node needs no code here."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.expressions import Expr, Var
from gemmini_compiler._ir.statements import Block, For, Stmt

T = TypeVar("T")
_NODES = (Expr, Stmt, s.Tile, s.Span, s.Layout)
_LEAVES = (Var, x.Const, x.Real)
_NESTED = (For, s.If, s.While, s.Allocate, s.Transfer)
_NO_VARIABLES: frozenset[Var] = frozenset()


def children(node: Any) -> list[Any]:
    if isinstance(node, tuple):
        return list(node)
    if isinstance(node, _LEAVES) or not isinstance(node, _NODES):
        return []
    record: Any = node
    return [getattr(record, name) for name in record.__dataclass_fields__]


def _inner_statements(node: Any) -> Any:
    if isinstance(node, tuple):
        return node
    if isinstance(node, s.If):
        return node.body + node.otherwise
    return node.body if isinstance(node, _NESTED) else ()


def find(node: object, kind: type[T]) -> Iterator[T]:
    """Every node of one kind in a node or a tuple of nodes, outermost first."""
    below = _inner_statements if issubclass(kind, Stmt) else children
    stack = [node]
    while stack:
        node = stack.pop()
        if isinstance(node, kind):
            yield node
        stack += reversed(below(node))


def variables(node: object) -> frozenset[Var]:
    """Every variable in a node or a tuple of nodes, bound there or not."""
    if isinstance(node, Var):
        return frozenset((node,))
    if isinstance(node, tuple):
        return _NO_VARIABLES.union(*map(variables, node))
    if isinstance(node, _LEAVES) or not isinstance(node, _NODES):
        return _NO_VARIABLES
    # Cached on the node: nodes are immutable, and passes query the same ones repeatedly.
    known: frozenset[Var] | None = node.__dict__.get("_variables")
    if known is None:
        known = node.__dict__["_variables"] = variables(tuple(children(node)))
    return known


def uses(node: object, *wanted: Var) -> bool:
    return not variables(node).isdisjoint(wanted)


def substitute(node: T, values: Mapping[Any, Expr]) -> T:
    """A node or a tuple of nodes with some expressions replaced, and indices folded again."""

    def visit(node: Any) -> Any:
        if isinstance(node, tuple):
            return tuple(map(visit, node))
        if not isinstance(node, _NODES):
            return node
        if type(node) in kinds and node in values:
            return values[node]
        if isinstance(node, _LEAVES) or (only_variables and variables(node).isdisjoint(values)):
            return node
        if isinstance(node, x.Affine):
            return x.affine([(visit(term), weight) for term, weight in node.terms], node.offset)
        if isinstance(node, x.Binary):
            return x.binary(node.op, visit(node.left), visit(node.right))
        parts = map(visit, children(node))
        return x.select(*parts) if isinstance(node, x.Select) else type(node)(*parts)

    kinds = {type(key) for key in values}
    only_variables = all(issubclass(kind, Var) for kind in kinds)
    result: T = visit(node)
    return result


def rewrite(block: Block, rule: Callable[[Stmt], Block | None]) -> Block:
    """Replace each statement, innermost first, by what `rule` gives for it. None keeps it."""
    result: list[Stmt] = []
    for statement in block:
        if isinstance(statement, _NESTED):
            body = rewrite(statement.body, rule)
            statement = statement if body is statement.body else replace(statement, body=body)
        if isinstance(statement, s.If) and statement.otherwise:
            statement = replace(statement, otherwise=rewrite(statement.otherwise, rule))
        replacement = rule(statement)
        result += (statement,) if replacement is None else replacement
    same = len(result) == len(block) and all(a is b for a, b in zip(result, block, strict=True))
    return block if same else tuple(result)


def rewrite_nests(block: Block, rule: Callable[[For], Block | None]) -> Block:
    """Replace each loop, outermost first, by what `rule` gives for it. None looks inside it."""
    result: list[Stmt] = []
    for statement in block:
        if isinstance(statement, For) and (replacement := rule(statement)) is not None:
            result += replacement
            continue
        if isinstance(statement, s.If):
            statement = replace(statement, otherwise=rewrite_nests(statement.otherwise, rule))
        if isinstance(statement, _NESTED):
            statement = replace(statement, body=rewrite_nests(statement.body, rule))
        result.append(statement)
    return tuple(result)


def perfect_nest(loop: For) -> tuple[list[For], Block]:
    """The perfectly nested loops from `loop` inward, and the innermost one's body."""
    loops = [loop]
    while len(loop.body) == 1 and isinstance(loop.body[0], For):
        loop = loop.body[0]
        loops.append(loop)
    return loops, loop.body


def when(test: Expr, body: Block, otherwise: Block = ()) -> Block:
    """An `If`, or just the branch taken if `test` is a constant."""
    if isinstance(test, x.Const):
        return body if test.value else otherwise
    return (s.If(test, body, otherwise),) if body or otherwise else ()
