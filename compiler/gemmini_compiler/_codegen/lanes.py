"""Rearrange a host function's loops for an in-order core. Its results stay the same.

Each operation on floats keeps the next one waiting for four cycles or more. So several elements are
computed together, one operation at a time, and each fills the others' stalls.
"""

from dataclasses import dataclass, replace
from itertools import pairwise, product
from math import prod

from gemmini_compiler._codegen import elements
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import INDEX
from gemmini_compiler._ir.traversal import find, perfect_nest, rewrite_nests, substitute
from gemmini_compiler._ir.wellformed import operands

_LANES = {6: 16, 14: 8}
"""By the most operations in a formula."""
_LEAST_LANES = 4
"""For a long formula, whose intermediate values would otherwise spill."""
_LEAST_ELEMENTS = 32
"""A shorter nest would not repay the fetching of more code."""
_MOST_PIECES = 3


@dataclass(frozen=True)
class Lanes(s.Stmt):
    """Stores of different elements, none of which reads what another writes."""

    stores: tuple[s.Store, ...]

    def steps(self) -> list[list[x.Expr]]:
        """Each store's first operation, then each one's second, and so on."""
        lanes = [operations(store.value) for store in self.stores]
        longest = max(map(len, lanes))
        return [[each[n] for each in lanes if n < len(each)] for n in range(longest)]


def operations(value: x.Expr) -> list[x.Expr]:
    """The operations on elements that always run, each after its operands."""
    found: dict[int, x.Expr] = {}

    def visit(node: x.Expr) -> None:
        if id(node) in found or isinstance(node, x.Const | x.Real | x.Var):
            return
        inner = [node.value] if isinstance(node, elements.Whole) else operands(node)
        for operand in (node.condition,) if isinstance(node, x.Select) else inner:
            visit(operand)
        if node.dtype != INDEX:
            found[id(node)] = node

    visit(value)
    return list(found.values())


def interleave(body: s.Block) -> s.Block:
    return rewrite_nests(body, _nest)


def _nest(outermost: s.For) -> s.Block | None:
    loops, (store, *others) = perfect_nest(outermost)
    if others or not isinstance(store, s.Store) or store.adds != x.ZERO:
        return None
    if any(loop.extent != x.Const(loop.var.extent) for loop in loops):
        return None
    is_in_place = any(load.buffer is store.buffer for load in find(store.value, x.Load))
    if is_in_place or prod(loop.var.extent for loop in loops) < _LEAST_ELEMENTS:
        return None
    return _partitioned([loop.var for loop in loops], 0, store)


def _partitioned(loops: list[x.Var], depth: int, store: s.Store) -> s.Block:
    """Split the loops from `depth` on where a select's test changes, as at an edge of padding."""
    for level, var in enumerate(loops[depth:], depth):
        if 2 < len(edges := _edges(var, store.value)) <= _MOST_PIECES + 1:
            pieces: list[s.Stmt] = []
            for start, end in pairwise(edges):
                part = x.Var(var.name, end - start)
                inner = substitute(store, {var: part + start})
                pieces += _partitioned([part, *loops[level + 1 :]], 1, inner)
            return _around(loops[:level], tuple(pieces))
    return _in_lanes(loops, store)


def _edges(var: x.Var, value: x.Expr) -> list[int]:
    """The start and end of a loop, and each step at which a test of its counter alone changes."""
    edges = {0, var.extent}
    for test in find(value, x.Binary):
        if test.op == "<" and test.left.dtype == INDEX:
            terms, offset = x.linear(test.right - test.left)
            if terms.keys() == {var}:
                step = terms[var]
                edges.add(-offset // step + 1 if step > 0 else -(offset // step))
    return sorted(edge for edge in edges if 0 <= edge <= var.extent)


def _around(loops: list[x.Var], body: s.Block) -> s.Block:
    for var in reversed(loops):
        body = (s.For(var, x.Const(var.extent), body),)
    return body


def _in_lanes(loops: list[x.Var], store: s.Store) -> s.Block:
    """Unroll the innermost loops into lanes, the outermost of them perhaps in part."""
    length, outer = len(operations(elements.expanded(store.value))), list(loops)
    room = next((count for most, count in _LANES.items() if length <= most), _LEAST_LANES)
    whole: list[x.Var] = []
    while outer and outer[-1].extent <= room:
        whole.insert(0, outer.pop())
        room = -(-room // whole[0].extent)
    places = product(*(map(x.Const, range(var.extent)) for var in whole))
    stores = [substitute(store, dict(zip(whole, place, strict=True))) for place in places]
    if not outer or room == 1:
        return _around(outer, (_lanes(stores),))
    var = outer.pop()
    turns, rest = divmod(var.extent, room)
    turn = x.Var(var.name, turns)

    def group(first: x.Expr, count: int) -> Lanes:
        return _lanes([substitute(e, {var: first + n}) for n in range(count) for e in stores])

    last = (group(x.Const(turns * room), rest),) if rest else ()
    return _around(outer, (*_around([turn], (group(turn * room, room),)), *last))


def _lanes(stores: list[s.Store]) -> Lanes:
    return Lanes(tuple(replace(each, value=elements.expanded(each.value)) for each in stores))
