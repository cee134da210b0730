"""Which iterations a split nest runs, and exactly which elements its inner loops touch.

Exactness matters twice. A stored tile must not spill over a ragged edge. And a loaded row that
nothing reads leaves no dependence between its load and the next one, which is a race.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.expressions import Expr, Var, affine, linear
from gemmini_compiler._ir.printer import show
from gemmini_compiler._ir.traversal import substitute, uses
from gemmini_compiler._language.schedule import Plan


@dataclass(frozen=True)
class Limit:
    """A ragged edge: the weighted sum of some loop variables stays below `end`."""

    weights: dict[Expr, int]
    end: int


def trip_count(var: Var, outer: Sequence[Var], limits: Sequence[Limit]) -> Expr:
    """The steps of `var` that the limits leave, once the loops in `outer` have their values."""
    count: Expr = x.Const(var.extent)
    for limit in limits:
        if var in limit.weights:
            used = affine((loop, limit.weights.get(loop, 0)) for loop in outer)
            count = x.minimum(count, x.ceil_div(limit.end - used, limit.weights[var]))
    return count


@dataclass(frozen=True)
class Run:
    """Evenly spaced values along one dimension of a tensor: a dimension of its tile."""

    var: Var
    """Counts along the run, in a loop that copies it."""
    dimension: int
    step: int
    position: Expr
    """Where in the run the nest's own loops are."""
    count: Expr | None = None
    """Its length, if that does not follow from the limits alone."""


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


class Domain:
    """The iterations of one stage's loops."""

    def __init__(self, plan: Plan) -> None:
        self._splits = plan.splits
        self._consumed = plan.consumed
        self.loops = plan.loops
        self.limits: list[Limit] = []
        self.values = {root: self._value(root) for root in plan.roots}
        for axis in (*plan.roots, *(inner for _, inner in plan.splits.values())):
            if self._is_ragged(axis):
                self.limits.append(Limit(linear(self._value(axis))[0], axis.extent))

    def _value(self, axis: Var) -> Expr:
        if axis not in self._splits:
            return axis
        outer, inner = self._splits[axis]
        return self._value(outer) * inner.extent + self._value(inner)

    def _is_ragged(self, axis: Var) -> bool:
        # An outer half needs no limit of its own: that of the whole axis implies it.
        if axis not in self._splits:
            return False
        outer, inner = self._splits[axis]
        return axis.extent % inner.extent != 0 or self._is_ragged(outer)

    def region(self, access: x.Load, depth: int) -> Region:
        """What the loops inside the first `depth` touch through `access`, given in root axes."""
        outer, inner = self.loops[:depth], self.loops[depth:]
        limits = [Limit(dict(limit.weights), limit.end) for limit in self.limits]
        runs: list[Run] = []
        seen: set[Expr] = set()
        for dimension, index in enumerate(access.indices):
            groups = []
            for root, weight in linear(index)[0].items():
                if not isinstance(root, Var) or root in seen:
                    raise CompileError(
                        f"{show(access)} cannot be staged: its indices must be sums of axes times "
                        "constants, with each axis in only one of them"
                    )
                seen.add(root)
                name = f"{access.buffer.name}_{root.name}"
                groups.append(self._runs(root, inner, limits, name, dimension, weight))
            runs += _merge_windows(groups, outer, limits, self._consumed)

        start = substitute(substitute(access.indices, self.values), dict.fromkeys(inner, x.ZERO))
        original = tuple(
            index + affine((run.var, run.step) for run in runs if run.dimension == dimension)
            for dimension, index in enumerate(start)
        )
        # Copy in the order of use, which leaves an intrinsic's rows and columns innermost.
        order = sorted(runs, key=lambda run: max(map(self.loops.index, _variables(run.position))))
        loops: list[tuple[Var, Expr]] = []
        for run in order:
            known = [*outer, *(var for var, _ in loops)]
            loops.append(
                (run.var, trip_count(run.var, known, limits) if run.count is None else run.count)
            )
        return Region(
            shape=tuple(run.var.extent for run in runs),
            position=tuple(run.position for run in runs),
            loops=tuple(loops),
            local=tuple(run.var for run in runs),
            original=original,
        )

    def _runs(
        self,
        root: Var,
        inner: list[Var],
        limits: list[Limit],
        name: str,
        dimension: int,
        weight: int,
    ) -> list[Run]:
        """Group the inner loops of one axis into gapless runs, and enter those in `limits`."""
        steps = linear(self.values[root])[0]
        groups: list[list[Var]] = []
        for loop in reversed(_variables(self.values[root])):
            if loop not in inner:
                continue
            last = groups[-1][-1] if groups else None
            if (
                last is not None
                and steps[loop] == steps[last] * last.extent
                and all((loop in limit.weights) == (last in limit.weights) for limit in limits)
            ):
                groups[-1].append(loop)
            else:
                groups.append([loop])
        runs = []
        for group in reversed(groups):
            first = group[0]
            position = affine((loop, steps[loop] // steps[first]) for loop in reversed(group))
            edges = [limit for limit in limits if first in limit.weights]
            room = (-(-limit.end // limit.weights[first]) for limit in edges)
            var = Var(name, min([x.bounds(position)[1] + 1, *room]))
            for limit in edges:
                limit.weights[var] = limit.weights[first]
            runs.append(Run(var, dimension, weight * steps[first], position))
        return runs


def _variables(index: Expr) -> list[Var]:
    return [term for term in linear(index)[0] if isinstance(term, Var)]


def _merge_windows(
    groups: list[list[Run]], outer: list[Var], limits: list[Limit], consumed: list[Var]
) -> list[Run]:
    """The runs of one dimension, given by axis. A sliding window and its positions become one."""
    runs = [run for group in groups for run in group]
    if len(runs) != 2 or any(len(group) > 1 for group in groups):
        return runs
    fine, coarse = sorted(runs, key=lambda run: abs(run.step))
    ratio, remainder = divmod(coarse.step, fine.step)
    width, places = (trip_count(run.var, outer, limits) for run in (fine, coarse))
    if remainder or not 1 <= ratio <= max(x.bounds(width)[0], 1):
        return runs
    if ratio > 1 and uses(coarse.position, *consumed):
        # An intrinsic reads adjacent rows, so a strided window gets a copy for each offset.
        return runs
    var = Var(fine.var.name, fine.var.extent + ratio * (coarse.var.extent - 1))
    position = fine.position + ratio * coarse.position
    return [Run(var, fine.dimension, fine.step, position, width + ratio * (places - 1))]
