"""Exactly which elements the inner loops of a nest touch, and the tile that holds them.

A bounding box would not do. A stored tile must not spill over a ragged edge. And if nothing reads a
loaded row, no dependence orders that load before the next load of the row, so the two race.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.expressions import Expr, Var, affine, linear
from gemmini_compiler._ir.printer import show
from gemmini_compiler._ir.traversal import substitute, uses
from gemmini_compiler._language.domain import Domain, Limit, terms_of, trip_count

T = TypeVar("T")


@dataclass(frozen=True)
class _Run:
    """Evenly spaced indices along one dimension of a tensor: one dimension of the tile."""

    var: Var
    """The variable of the loop that copies the run."""
    root: Var
    dimension: int
    step: int
    position: Expr
    """The index into the run, in terms of the nest's own loops."""
    count: Expr | None = None
    """The run's length, if that does not follow from the limits alone."""


@dataclass(frozen=True)
class Region:
    """The elements of one access that an iteration of some loop touches."""

    shape: tuple[int, ...]
    position: tuple[Expr, ...]
    """The access, as indices into a tile of that shape."""
    loops: tuple[tuple[Var, Expr], ...]
    """A nest that visits each element once, as variables and trip counts."""
    local: tuple[Expr, ...]
    original: tuple[Expr, ...]
    """The element that `loops` visit, as indices into the tile and into the tensor."""


def region_of(
    domain: Domain, access: x.Load, depth: int, *, repeats: bool = False, pools: bool = False
) -> Region:
    """The region that the loops below `depth` touch. `access` is indexed by the unsplit axes.

    Pixel `repeats` and a store that `pools` need a contiguous image, including any unread pixels.
    """
    tiled = _TiledAccess(domain, access, depth)
    runs = [
        run
        for dimension in range(len(access.indices))
        for run in tiled.merge_window(tiled.runs(dimension), repeats, pools)
    ]
    original = tuple(
        index + affine((run.var, run.step) for run in runs if run.dimension == dimension)
        for dimension, index in enumerate(tiled.start)
    )
    loops: list[tuple[Var, Expr]] = []
    # Copy in the order of use, which leaves an intrinsic's rows and columns innermost.
    for run in sorted(runs, key=tiled.last_use):
        loops.append((run.var, tiled.length(run, [var for var, _ in loops])))
    local, position = tuple(run.var for run in runs), tuple(run.position for run in runs)
    region = Region(tuple(var.extent for var in local), position, tuple(loops), local, original)
    if repeats:
        region = _repeat_pixels(region, tiled)
    for parts in tiled.fused:
        region = _join_dimensions(region, parts)
    return region


def box_of(domain: Domain, accesses: Sequence[x.Load], depth: int) -> list[tuple[Expr, Expr, int]]:
    """A bounding box of what the inner loops read: each (start, length, greatest length)."""
    box: list[tuple[Expr, Expr, int]] = []
    for dimension, size in enumerate(accesses[0].buffer.shape):
        forms = [linear(access.indices[dimension]) for access in accesses]
        terms, offsets = forms[0][0], [offset for _, offset in forms]
        try:
            index = affine(terms.items(), min(offsets))
            tiled = _TiledAccess(domain, x.Load(accesses[0].buffer, (index,)), depth)
            runs = tiled.runs(0)
        except CompileError:
            runs = None
        if runs is None or any(f != terms for f, _ in forms) or any(r.step < 0 for r in runs):
            box.append((x.ZERO, x.Const(size), size))
            continue
        spread = max(offsets) - min(offsets) + 1
        length = affine(((tiled.length(run, []) - 1, run.step) for run in runs), spread)
        (first,) = tiled.start
        # A tile that lies wholly in the padding still computes one element: no loop is empty.
        start = x.minimum(x.maximum(first, 0), size - 1)
        # Keep a constant length even where padding shifts the start, so trip counts stay constant.
        wanted = length if isinstance(length, x.Const) else first + length - start
        count = x.maximum(x.minimum(wanted, size - start), 1)
        most = min(x.bounds(length)[1], size)
        box.append((start, x.minimum(count, most), most))
    return box


class _TiledAccess:
    """One access, with the nest's loops divided into those outside a tile and those inside."""

    def __init__(self, domain: Domain, access: x.Load, depth: int) -> None:
        self._domain, self._access, self._depth = domain, access, depth
        forms, halves = domain.quotients()
        self._indices, self._values = substitute(access.indices, forms), domain.values | halves
        self._outer = domain.outside(depth)
        self._inner = [var for var in domain.positions if var not in self._outer]
        self._limits = [Limit(dict(limit.weights), limit.end) for limit in domain.limits]
        self._seen: set[Expr] = set()
        self.fused = [parts for loop in domain.consumed if (parts := domain.fused_into(loop))]
        self.consumed = [*domain.consumed, *(part for parts in self.fused for part in parts)]
        self._inner_parts = [part for parts in self.fused for part in parts[1:]]
        indices = substitute(self._indices, self._values)
        self.start = substitute(indices, dict.fromkeys(self._inner, x.ZERO))

    def last_use(self, run: _Run) -> int:
        return max(self._domain.positions[var][-1] for var in terms_of(run.position))

    def length(self, run: _Run, known: list[Var]) -> Expr:
        if run.count is not None:
            return run.count
        return trip_count(run.var, [*self._outer, *known], self._limits)

    def runs(self, dimension: int) -> list[_Run]:
        runs = []
        for term, weight in linear(self._indices[dimension])[0].items():
            moving = (var for var in self._inner if var.extent > 1 or isinstance(term, Var))
            if not uses(substitute(term, self._values), *moving):
                continue
            if not isinstance(term, Var) or term in self._seen:
                raise CompileError(
                    f"{show(self._access)} cannot be staged: its indices must be sums of axes "
                    "times constants, with each axis in only one of them"
                )
            self._seen.add(term)
            runs += [self._run(term, group, dimension, weight) for group in self._groups(term)]
        return runs

    def _groups(self, root: Var) -> list[list[Var]]:
        """The inner loops of one axis, in groups that cover it without gaps, finest loop first."""
        steps = linear(self._values[root])[0]
        groups: list[list[Var]] = []
        for loop in reversed(terms_of(self._values[root])):
            if self._domain.straddles(loop, self._depth):
                raise CompileError(
                    f"a tile of {self._access.buffer.name} would cover only some of the loops that "
                    f"{loop.name} is fused into; place it inside or outside all of them"
                )
            if loop not in self._inner:
                continue
            last = groups[-1][-1] if groups else None
            if (
                last is not None
                and steps[loop] == steps[last] * last.extent
                and (last not in self._inner_parts or loop.extent == 1)
                and all((loop in each.weights) == (last in each.weights) for each in self._limits)
            ):
                groups[-1].append(loop)
            else:
                groups.append([loop])
        return groups[::-1]

    def _run(self, root: Var, group: list[Var], dimension: int, weight: int) -> _Run:
        """The run that a group of loops covers. Adds the run's variable to the group's limits."""
        steps, first = linear(self._values[root])[0], group[0]
        position = affine((loop, steps[loop] // steps[first]) for loop in reversed(group))
        edges = [limit for limit in self._limits if first in limit.weights]
        room = (-(-x.bounds(limit.end)[1] // limit.weights[first]) for limit in edges)
        name = f"{self._access.buffer.name}_{root.name}"
        var = Var(name, min([x.bounds(position)[1] + 1, *room]))
        for limit in edges:
            limit.weights[var] = limit.weights[first]
        return _Run(var, root, dimension, weight * steps[first], position)

    def merge_window(self, runs: list[_Run], repeats: bool, pools: bool) -> list[_Run]:
        """Merge one dimension's two runs, if they are a sliding window and its positions."""
        if len(runs) != 2 or runs[0].root is runs[1].root:
            return runs
        fine, coarse = sorted(runs, key=lambda run: (abs(run.step), not run.root.reduces))
        ratio, remainder = divmod(coarse.step, fine.step)
        width, places = self.length(fine, []), self.length(coarse, [])
        if remainder or ratio < 1:
            return runs
        if all(uses(run.position, *self.consumed) for run in runs):
            merges = repeats
        else:
            gapless = ratio <= max(x.bounds(width)[0], 1)
            merges = pools or (gapless and self._keeps_rows_even(fine, coarse, ratio))
        if not merges:
            return runs
        var = Var(fine.var.name, fine.var.extent + ratio * (coarse.var.extent - 1))
        position = fine.position + ratio * coarse.position
        return [replace(fine, var=var, position=position, count=width + ratio * (places - 1))]

    def _keeps_rows_even(self, fine: _Run, coarse: _Run, ratio: int) -> bool:
        """Whether the rows of an intrinsic's fused loop stay evenly spaced in a merged window."""
        if uses((fine.position, coarse.position), *self._inner_parts):
            return False
        return ratio == 1 or not any(uses(coarse.position, *parts) for parts in self.fused)


def _repeat_pixels(region: Region, tiled: _TiledAccess) -> Region:
    """Give a window's fused taps a dimension of their own: row n holds pixels n, n + 1, ..."""
    for tap in (parts[0] for parts in tiled.fused if len(parts) == 2):
        for n, position in enumerate(region.position):
            if linear(position)[0].get(tap) == 1 and uses(position - tap, *tiled.consumed):
                # The DMA writes each pixel to the rows before its own, so those must exist.
                copy, before = Var(f"{tap.name}_copy", tap.extent), tap.extent - 1
                return Region(
                    shape=_spliced(region.shape, n, region.shape[n] + before, tap.extent),
                    position=_spliced(region.position, n, position - tap + before, tap),
                    loops=(*region.loops, (copy, x.Const(copy.extent))),
                    local=_spliced(region.local, n, region.local[n] - copy + before, copy),
                    original=region.original,
                )
    raise CompileError(
        "pixel_repeats needs an intrinsic whose rows slide a window over the pixels, "
        "and whose columns are the window's taps fused with the channels"
    )


def _spliced(items: tuple[T, ...], n: int, *new: T) -> tuple[T, ...]:
    return (*items[:n], *new, *items[n + 1 :])


def _join_dimensions(region: Region, parts: list[Var]) -> Region:
    """Flatten the dimensions that an intrinsic's fused loop runs over into one."""
    found = (n for part in parts for n, index in enumerate(region.position) if uses(index, part))
    joined = list(dict.fromkeys(found))
    if len(joined) < 2:
        return region
    sizes = [region.shape[n] for n in joined]

    def join(items: tuple[T, ...], whole: T) -> tuple[T, ...]:
        items = _spliced(items, max(joined), whole)
        return tuple(item for n, item in enumerate(items) if n not in joined or n == max(joined))

    position, local = (
        join(indices, x.flatten([indices[n] for n in joined], sizes))
        for indices in (region.position, region.local)
    )
    shape = join(region.shape, math.prod(sizes))
    return replace(region, shape=shape, position=position, local=local)
