"""Replace each marked loop by its intrinsic, after checking that the two compute the same."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

from gemmini_compiler._errors import CompileError
from gemmini_compiler._intrinsics import INTRINSICS, Pattern
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.expressions import Expr, Load, Scope
from gemmini_compiler._ir.printer import show
from gemmini_compiler._ir.statements import Block, For, Function, Invoke, Stmt, Store, Tile
from gemmini_compiler._ir.tiles import tile_of
from gemmini_compiler._ir.traversal import perfect_nest, rewrite, substitute, uses
from gemmini_sim._config import Config

_Pairs = list[tuple[Load, Load]]
"""Each access of the pattern, with the program's access that stands in its place."""


def tensorize(function: Function, config: Config) -> Function:
    def rule(loop: Stmt) -> Block | None:
        if not (isinstance(loop, For) and loop.tensorize):
            return None
        try:
            return (_match(loop, loop.tensorize, INTRINSICS[loop.tensorize](config)),)
        except CompileError as reason:
            raise CompileError(
                f"loop {loop.var.name} is not the intrinsic {loop.tensorize}: {reason}"
            ) from None

    return replace(function, body=rewrite(function.body, rule))


def _match(loop: For, name: str, pattern: Pattern) -> Invoke:
    loops, (store, *others) = perfect_nest(loop)
    if len(loops) != len(pattern.axes) or others or not isinstance(store, Store):
        raise CompileError(
            f"it must be a nest of {len(pattern.axes)} loops around one statement, with the sum "
            f"accumulated outside, but its loops are {', '.join(each.var.name for each in loops)}"
        )
    wanted = pattern.statement
    target = Load(wanted.buffer, wanted.indices), Load(store.buffer, store.indices)
    matches = []
    for reads in _unify(wanted.value, store.value):
        pairs = [target, *reads]
        _check_scopes(pairs)
        for order in permutations(loops):
            if tiles := _tiles(pairs, dict(zip(pattern.axes, order, strict=True))):
                matches.append((tiles, order))
    if not matches:
        raise CompileError(
            f"its body adds {show(store.value)} to {show(target[1])}, "
            f"but the intrinsic adds {show(wanted.value)} to {show(target[0])}"
        )
    # A product also matches as its own transpose, whose tiles the DMA could not move.
    tiles, order = max(matches, key=lambda match: sum(map(_is_upright, match[0])))
    _check_extents(pattern, order)
    adds = substitute(store.adds, {each.var: x.ZERO for each in loops})
    return Invoke(name, tiles, (("adds", adds),), store.site)


def _is_upright(tile: Tile) -> bool:
    return tile.rows.step.index(1) < tile.columns.step.index(1)


def _unify(wanted: Expr, found: Expr) -> Iterator[_Pairs]:
    """Every way in which two expressions are the same but for their accesses."""
    if wanted.dtype != found.dtype:
        return
    match wanted, found:
        case Load(), Load():
            yield [(wanted, found)]
        case x.Cast(), x.Cast():
            yield from _unify(wanted.value, found.value)
        case x.Binary(op, left, right), x.Binary() if op == found.op:
            orders = [(found.left, found.right), (found.right, found.left)]
            for first, second in orders[: 2 if op in ("+", "*", "min", "max") else 1]:
                yield from (a + b for a in _unify(left, first) for b in _unify(right, second))
        case _ if wanted == found:
            yield []


def _check_scopes(pairs: _Pairs) -> None:
    for wanted, found in pairs:
        scope = wanted.buffer.scope
        if found.buffer.scope != scope:
            step = "accumulate" if scope == Scope.ACCUMULATOR else "stage"
            raise CompileError(f"{found.buffer.name} is not in the {scope}; {step} it first")


def _tiles(pairs: _Pairs, roles: dict[Expr, For]) -> tuple[Tile, ...] | None:
    """The operands, if each access moves by single steps along just its own two loops."""
    tiles = []
    for wanted, found in pairs:
        rows, columns = (roles[axis] for axis in wanted.indices)
        tile = tile_of(found, rows, columns)
        if tile is None or uses(tile, *(loop.var for loop in roles.values())):
            return None
        steps = [step for step in zip(tile.rows.step, tile.columns.step, strict=True) if any(step)]
        if sorted(steps) != [(0, 1), (1, 0)]:
            return None
        tiles.append(tile)
    return tuple(tiles)


def _check_extents(pattern: Pattern, loops: tuple[For, ...]) -> None:
    for axis, loop in zip(pattern.axes, loops, strict=True):
        if loop.var.extent > axis.extent:
            raise CompileError(
                f"loop {loop.var.name} has {loop.var.extent} steps, and the array takes "
                f"at most {axis.extent}; split it"
            )
