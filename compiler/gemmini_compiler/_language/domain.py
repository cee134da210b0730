"""The iteration domain of a loop nest after splits and fuses.

A *part* is a loop that was fused into another. Expressions here treat the parts as if they were
still loops; `Domain.parts` gives their values, which the caller substitutes at the end.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.expressions import Expr, Var, affine, linear
from gemmini_compiler._ir.traversal import substitute
from gemmini_compiler._language.plan import Fuse, Plan, Split


@dataclass(frozen=True)
class Limit:
    """A ragged edge: the weighted sum of some variables stays below `end`."""

    weights: dict[Expr, int]
    end: Expr


def trip_count(var: Var, outer: Collection[Var], limits: Sequence[Limit]) -> Expr:
    """The trip count of `var` under `limits`, in terms of the enclosing variables `outer`."""
    count: Expr = x.Const(var.extent)
    for limit in limits:
        if var in limit.weights:
            used = affine(item for item in limit.weights.items() if item[0] in outer)
            count = x.minimum(count, x.ceil_div(limit.end - used, limit.weights[var]))
    return count


def terms_of(index: Expr) -> list[Var]:
    return [term for term in linear(index)[0] if isinstance(term, Var)]


class Domain:
    def __init__(self, plan: Plan) -> None:
        self.loops = plan.loops
        self.consumed = plan.consumed
        self._splits = {each.whole: each for each in plan.relations if isinstance(each, Split)}
        self._fuses = [each for each in plan.relations if isinstance(each, Fuse)]
        self.positions: dict[Var, list[int]] = {loop: [n] for n, loop in enumerate(self.loops)}
        """For each loop or part, the depths of the loops that determine its value."""
        for fuse in reversed(self._fuses):
            places = sorted(n for v in terms_of(self._value(fuse.whole)) for n in self.positions[v])
            self.positions[fuse.outer] = self.positions[fuse.inner] = places

        self.values = {root: self._value(root) for root in plan.roots}
        self.limits: list[Limit] = []
        for axis in (*plan.roots, *(split.inner for split in self._splits.values())):
            self._limit(axis, plan.counts.get(axis, x.Const(axis.extent)))
        widths = [self._limit_fused(fuse) for fuse in self._fuses]
        self.parts: dict[Var, Expr] = {}
        for fuse, width in zip(self._fuses, widths, strict=True):
            whole = self._value(fuse.whole)
            self.parts |= {fuse.outer: whole // width, fuse.inner: whole % width}
        for _ in self._fuses[1:]:
            self.parts = {part: substitute(each, self.parts) for part, each in self.parts.items()}

    def quotients(self) -> tuple[dict[Expr, Expr], dict[Var, Expr]]:
        """For the axes split by some n, two maps: `axis // n` to the outer half; that to its value.

        Folding alone misses this, since the bounds of a ragged inner half may seem to reach n.
        """
        splits = [self._splits[root] for root in self.values if root in self._splits]
        return (
            {x.Binary("//", each.whole, x.Const(each.inner.extent)): each.outer for each in splits},
            {each.outer: self._value(each.outer) for each in splits},
        )

    def outside(self, depth: int) -> list[Var]:
        """The loops and parts whose values the first `depth` loops determine."""
        return [var for var, places in self.positions.items() if places[-1] < depth]

    def straddles(self, var: Var, depth: int) -> bool:
        return self.positions[var][0] < depth <= self.positions[var][-1]

    def trip_count(self, var: Var) -> Expr:
        depth = self.positions[var][0]
        for limit in self.limits:
            for other in limit.weights if var in limit.weights else ():
                assert isinstance(other, Var)
                overlap = any(n in self.positions[other] for n in self.positions[var])
                if other is not var and (overlap or self.straddles(other, depth)):
                    raise CompileError(
                        f"{var.name} and {other.name} share a ragged edge, so they cannot be fused "
                        "together, and neither can lie between loops that the other is fused into"
                    )
        return trip_count(var, self.outside(depth), self.limits)

    def fused_into(self, loop: Var) -> list[Var]:
        """The parts that a loop runs over, outermost first; none if it was never fused."""
        parts = [var for var, places in self.positions.items() if self.loops.index(loop) in places]
        wholes = {var for fuse in self._fuses for var in terms_of(self._value(fuse.whole))}
        order = [var for fuse in self._fuses for var in (fuse.outer, fuse.inner)]
        return [var for var in order if var in parts and var not in wholes]

    def _value(self, axis: Var) -> Expr:
        if (split := self._splits.get(axis)) is None:
            return axis
        return self._value(split.outer) * split.inner.extent + self._value(split.inner)

    def _is_ragged(self, axis: Var) -> bool:
        # An outer half needs no limit of its own: that of the whole axis implies it.
        if (split := self._splits.get(axis)) is None:
            return False
        return axis.extent % split.inner.extent != 0 or self._is_ragged(split.outer)

    def _limit(self, axis: Var, count: Expr) -> None:
        if count != x.Const(axis.extent) or self._is_ragged(axis):
            self.limits.append(Limit(linear(self._value(axis))[0], count))

    def _limit_fused(self, fuse: Fuse) -> Expr:
        """Limit a fused axis to the product of its parts' trip counts. Returns the inner count."""
        width = self.trip_count(fuse.inner)
        self._limit(fuse.whole, self.trip_count(fuse.outer) * width)
        return width
