"""Rearrange a host function's loops for an in-order core. Its results stay the same.

Each operation on floats keeps the next one waiting for four cycles or more, so several elements are
computed together.
"""

from itertools import pairwise, product
from math import prod

from gemmini_compiler._codegen import elements
from gemmini_compiler._codegen.lanes import Lanes, operations
from gemmini_compiler._codegen.reductions import around, in_registers
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import ELEMENT_BYTES, INDEX
from gemmini_compiler._ir.traversal import find, perfect_nest, rewrite_nests, substitute
from gemmini_sim._riscv.latencies import LINE_BYTES

_LANES = {6: 16, 14: 8}
"""By the most operations in a formula."""
_FOR_SINGLES, _FOR_DOUBLES = 4, 6
"""For a long formula: just enough to fill a multiply-add's wait, since more would spill."""
_LEAST_ELEMENTS = 32
"""A shorter nest would not repay the fetching of more code."""
_MOST_PIECES = 3


def interleave(body: s.Block) -> s.Block:
    return rewrite_nests(body, _nest)


def _nest(outermost: s.For) -> s.Block | None:
    loops, (store, *others) = perfect_nest(outermost)
    if others or any(loop.extent != x.Const(loop.var.extent) for loop in find(outermost, s.For)):
        return None
    if not isinstance(store, s.Store) or store.adds != x.ZERO:
        return in_registers([loop.var for loop in loops], store)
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
            return around(loops[:level], tuple(pieces))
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


def _in_lanes(loops: list[x.Var], store: s.Store) -> s.Block:
    """Unroll the innermost loops into lanes, the outermost of them perhaps in part."""
    steps, outer = operations(elements.expanded(store.value)), list(loops)
    is_wide = any(isinstance(each, x.MultiplyAdd) and each.dtype == "float64" for each in steps)
    least = _FOR_DOUBLES if is_wide else _FOR_SINGLES
    room = next((count for most, count in _LANES.items() if len(steps) <= most), least)
    whole: list[x.Var] = []
    while outer and outer[-1].extent <= room:
        whole.insert(0, outer.pop())
        room = -(-room // whole[0].extent)
    places = product(*(map(x.Const, range(var.extent)) for var in whole))
    stores = [substitute(store, dict(zip(whole, place, strict=True))) for place in places]
    if not outer or room == 1:
        return around(outer, (Lanes.of(stores),))
    var = outer.pop()
    turns, rest = divmod(var.extent, room)
    turn = x.Var(var.name, turns)

    def group(first: x.Expr, count: int) -> Lanes:
        return Lanes.of([substitute(e, {var: first + n}) for n in range(count) for e in stores])

    inner = [] if whole else _along_lines(outer, var, store)
    last = around(inner, (group(x.Const(turns * room), rest),)) if rest else ()
    body = *around([turn, *inner], (group(turn * room, room),)), *last
    return around([each for each in outer if each not in inner], body)


def _along_lines(outer: list[x.Var], var: x.Var, store: s.Store) -> list[x.Var]:
    """In a transposition, the loop that reads on along the lines that the lanes have fetched."""
    for load in find(store.value, x.Load):
        steps = x.linear(x.flatten(load.indices, load.buffer.shape))[0]
        if abs(steps.get(var, 0)) * ELEMENT_BYTES[load.dtype] >= LINE_BYTES:
            return [each for each in outer if steps.get(each) == 1 and each.extent > 1][-1:]
    return []
