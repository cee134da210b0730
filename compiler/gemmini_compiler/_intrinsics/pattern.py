"""Match a loop nest against an intrinsic's pattern: the same statement, with loops in any order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations, product

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.expressions import Expr, Load, Scope, Var
from gemmini_compiler._ir.operands import element_stride
from gemmini_compiler._ir.printer import show
from gemmini_compiler._ir.statements import For, Span, Stmt, Store, Tile
from gemmini_compiler._ir.tiles import tile_of
from gemmini_compiler._ir.traversal import perfect_nest, substitute, uses
from gemmini_sim._host import Site

ANY_SIZE = 1 << 62
"""The extent of a pattern's axis that has no limit."""
_COMMUTATIVE = "+", "*", "min", "max"
_Pairs = list[tuple[Load, Load]]
"""Each access of the pattern, with the program's access that it matches."""


@dataclass(frozen=True)
class Pattern:
    """`target = value` in loops at most as long as `axes`, summed over those that reduce.

    Each buffer stands for a tile in its scope, and each index is one axis.
    """

    axes: tuple[Var, ...]
    target: Load
    value: Expr
    reads: tuple[Load, ...]
    """The accesses in `value`, in the order of the call's tiles."""
    owner: str = "the intrinsic"


@dataclass(frozen=True)
class Match:
    tiles: tuple[Tile, ...]
    """The target's and then each read's, with a span for each of the pattern's indices."""
    loops: tuple[For, ...]
    """One for each of the pattern's axes."""
    adds: Expr
    """Whether the result is combined with what the target holds."""
    site: Site | None


def single_statement(nest: Stmt) -> tuple[list[For], Store]:
    loops, body = perfect_nest(nest) if isinstance(nest, For) else ([], (nest,))
    if len(body) != 1 or not isinstance(body[0], Store):
        raise CompileError(
            "it must be a nest of loops around one statement, with the sum accumulated outside, "
            f"but its loops are {', '.join(each.var.name for each in loops)}"
        )
    return loops, body[0]


def unit_loop() -> For:
    """A one-step loop, for an axis that the nest has no loop for."""
    return For(Var("unit", 1), x.ONE, ())


def match_nest(pattern: Pattern, nest: Stmt) -> Match:
    return match(pattern, *single_statement(nest))


def match(pattern: Pattern, loops: list[For], store: Store) -> Match:
    """The best match of `store` in `loops`. If there is none, a `CompileError` says why."""
    long = [loop for loop in loops if loop.var.extent > 1]
    if len(long) > len(pattern.axes):
        raise CompileError(
            f"it must be a nest of {len(pattern.axes)} loops or fewer, "
            f"but its loops are {', '.join(loop.var.name for loop in loops)}"
        )
    loops = loops + [unit_loop() for _ in pattern.axes[len(loops) :]]
    target = Load(store.buffer, store.indices)
    found: list[tuple[tuple[int, ...], Match]] = []
    for reads in unify(pattern.value, store.value) if store.op == "+" else ():
        accesses = dict(reads)
        if len(accesses) == len(set(reads)) and target.dtype == pattern.target.dtype:
            pairs = [(pattern.target, target), *((each, accesses[each]) for each in pattern.reads)]
            _check_scopes(pairs)
            found += _assignments(pattern, pairs, loops, store)
    if not found:
        op = None if store.adds == x.ZERO else store.op
        wanted = _describe(pattern.target, pattern.value, "+" if _reduces(pattern) else None)
        raise CompileError(
            f"its body {_describe(target, store.value, op)}, but the intrinsic {wanted}"
        )
    best = max(found, key=lambda each: each[0])[1]
    for axis, loop in zip(pattern.axes, best.loops, strict=True):
        if loop.var.extent > axis.extent:
            raise CompileError(
                f"loop {loop.var.name} has {loop.var.extent} steps, and {pattern.owner} takes "
                f"at most {axis.extent}; split it"
            )
    return best


def _reduces(pattern: Pattern) -> bool:
    return any(axis.reduces for axis in pattern.axes)


def _describe(target: Load, value: Expr, op: str | None) -> str:
    verb = {None: "puts {} in {}", "+": "adds {} to {}", "max": "keeps the greatest {} in {}"}[op]
    return verb.format(show(value), f"{show(target)} ({target.dtype})")


def unify(wanted: Expr, found: Expr) -> Iterator[_Pairs]:
    """Every way in which two expressions are the same but for their accesses."""
    if wanted.dtype != found.dtype or type(wanted) is not type(found):
        return
    match wanted, found:
        case Load(), Load():
            yield [(wanted, found)]
        case (x.Cast() | x.Unary() | x.Requantize(), x.Cast() | x.Unary() | x.Requantize()):
            if replace(wanted, value=found.value) == found:
                yield from unify(wanted.value, found.value)
        case x.Binary(op, left, right), x.Binary() if op == found.op:
            yield from _unify_all((left, right), (found.left, found.right))
            if op in _COMMUTATIVE:
                yield from _unify_all((left, right), (found.right, found.left))
        case x.Select(), x.Select():
            parts = ((e.condition, e.chosen, e.otherwise) for e in (wanted, found))
            yield from _unify_all(*parts)
        case _ if wanted == found:
            yield []


def _unify_all(wanted: Sequence[Expr], found: Sequence[Expr]) -> Iterator[_Pairs]:
    for ways in product(*map(unify, wanted, found)):
        yield [pair for way in ways for pair in way]


def _check_scopes(pairs: _Pairs) -> None:
    for wanted, found in pairs:
        scope, name = wanted.buffer.scope, found.buffer.name
        if found.buffer.scope == scope:
            continue
        if scope == Scope.DRAM:
            raise CompileError(f"{name} is in the {found.buffer.scope}, but it must stay in DRAM")
        step = "accumulate" if scope == Scope.ACCUMULATOR else "stage"
        raise CompileError(f"{name} is not in the {scope}; {step} it first")


def _assignments(
    pattern: Pattern, pairs: _Pairs, loops: list[For], store: Store
) -> Iterator[tuple[tuple[int, ...], Match]]:
    """Each valid assignment of loops to the pattern's axes, with a score. Higher is better."""
    covered = [tile for _, access in pairs if (tile := tile_of(access, *loops))]
    if len(covered) < len(pairs):
        return
    long = {n for n, loop in enumerate(loops) if loop.var.extent > 1}
    first = substitute(store.adds, {loop.var: x.ZERO for loop in loops})
    for order in permutations(range(len(loops)), len(pattern.axes)):
        roles: dict[Expr, int] = dict(zip(pattern.axes, order, strict=True))
        own = [[roles[axis] for axis in wanted.indices] for wanted, _ in pairs]
        moved = (
            any(tile.spans[n].step)
            for tile, mine in zip(covered, own, strict=True)
            for n in long.difference(mine)
        )
        if not long.issubset(order) or any(moved):
            continue
        tiles = tuple(
            replace(tile, spans=tuple(tile.spans[n] for n in mine))
            for tile, mine in zip(covered, own, strict=True)
        )
        chosen = tuple(loops[n] for n in order)
        if all(map(_is_array, tiles)) and _combines_alike(pattern, chosen, store.adds):
            moving = sum(any(span.step) for tile in tiles for span in tile.spans)
            tiles = tuple(map(_with_steps, tiles))
            fits = all(a.extent >= b.var.extent for a, b in zip(pattern.axes, chosen, strict=True))
            # A product also matches as its own transpose, which the array could not write.
            upright = [not is_transposed(tile) for tile in tiles]
            steps = [span.step for span in tiles[0].spans]
            in_order = steps == sorted(steps, reverse=True)
            score = upright[0], moving, in_order, sum(upright), fits
            yield score, Match(tiles, chosen, first, store.site)


def _combines_alike(pattern: Pattern, loops: tuple[For, ...], adds: Expr) -> bool:
    """Whether every term after an element's first is combined with it, and only those."""
    if not _reduces(pattern):
        return adds == x.ZERO
    return all(
        substitute(adds, {loop.var: x.ONE}) == x.ONE if axis.reduces else not uses(adds, loop.var)
        for axis, loop in zip(pattern.axes, loops, strict=True)
        if loop.var.extent > 1
    )


def is_single(span: Span) -> bool:
    return x.bounds(span.count)[1] <= 1


def _is_array(tile: Tile) -> bool:
    """Whether each span of a local tile rises along a dimension of its own."""
    if tile.buffer.scope == Scope.DRAM:
        return True
    steps = [span.step for span in tile.spans if any(span.step) or not is_single(span)]
    moving = [n for step in steps for n, size in enumerate(step) if size]
    return all(max(step) > 0 for step in steps) and len(moving) == len(set(moving)) == len(steps)


def _with_steps(tile: Tile) -> Tile:
    """Give each one-element span of a local tile a dimension, since layouts are chosen by them."""
    if tile.buffer.scope == Scope.DRAM:
        return tile
    spans, dimensions = list(tile.spans), range(len(tile.origin))
    for place in (1, 0):
        if any(spans[place].step):
            continue
        other = dimension_of(spans[1 - place])
        free = [n for n in dimensions if n != other]
        # The columns are the last dimension if they can be, and the rows one before them.
        chosen = max(free, default=None)
        if place == 0 and other is not None and tile.buffer.shape[other] > 1 and free:
            chosen = max((n for n in free if n < other), default=chosen)
        spans[place] = replace(spans[place], step=tuple(int(n == chosen) for n in dimensions))
    return replace(tile, spans=tuple(spans))


def dimension_of(span: Span) -> int | None:
    return next((n for n, size in enumerate(span.step) if size), None)


def is_transposed(tile: Tile) -> bool:
    """Whether a tile's columns run along something other than its memory's contiguous dimension."""
    if tile.buffer.scope == Scope.DRAM:
        return not is_single(tile.columns) and element_stride(tile, -1) != 1
    down, across = dimension_of(tile.rows), dimension_of(tile.columns)
    return down is not None and down > (-1 if across is None else across)


def row_step(tile: Tile) -> int:
    """The stride between a local tile's stored rows. Refuses a tile with a stride within a row."""
    down, across = tile.spans[::-1] if is_transposed(tile) else tile.spans
    if max(across.step) > 1 and not is_single(across):
        raise CompileError(
            f"it takes one in {max(across.step)} elements of a row of {tile.buffer.name}, "
            "and a command takes adjacent ones"
        )
    return 1 if is_single(down) else max(down.step)
