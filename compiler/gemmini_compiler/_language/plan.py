"""What the schedule steps have decided about one tensor."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from gemmini_compiler._ir.expressions import Expr, Load, Reduce, Var
from gemmini_compiler._ir.traversal import find, substitute
from gemmini_compiler._language.tensors import Tensor


@dataclass(frozen=True)
class _Relation:
    whole: Var
    outer: Var
    inner: Var


class Split(_Relation):
    @classmethod
    def of(cls, whole: Var, factor: int) -> Split:
        factor = min(factor, whole.extent)
        outer = Var(f"{whole.name}o", -(-whole.extent // factor), whole.reduces)
        return cls(whole, outer, Var(f"{whole.name}i", factor, whole.reduces))


class Fuse(_Relation):
    @classmethod
    def of(cls, outer: Var, inner: Var) -> Fuse:
        whole = Var(f"{outer.name}_{inner.name}", outer.extent * inner.extent, outer.reduces)
        return cls(whole, outer, inner)


@dataclass(frozen=True)
class Staging:
    """A tile that lives in local memory for one iteration of the loop `at`."""

    at: Var
    buffers: int
    source: str
    """The file and line of the schedule step."""
    keep: Var | None = None
    banks: tuple[int, ...] = ()
    move_columns: int = 0
    pixel_repeats: bool = False
    layout: Callable[..., Any] | None = None


@dataclass
class Plan:
    tensor: Tensor
    axes: tuple[Var, ...]
    target: tuple[Expr, ...]
    value: Expr
    """`tensor[target] = value`, for every value of `axes`."""
    loops: list[Var] = field(default_factory=list)
    """Outermost first."""
    relations: list[Split | Fuse] = field(default_factory=list)
    reads: dict[Tensor, Staging] = field(default_factory=dict)
    accumulation: Staging | None = None
    tensorized: tuple[Var, str, str] | None = None
    """The loop, the intrinsic, and the line that asked for it."""
    pragmas: list[tuple[Var, str, str]] = field(default_factory=list)
    unrolled: list[Var] = field(default_factory=list)
    pipelined: Var | None = None
    inlined: bool = False
    attached: tuple[Plan, Var] | None = None
    """The consumer, and its loop, in which this is computed."""
    counts: dict[Var, Expr] = field(default_factory=dict)
    """The axes whose length is not always their extent."""

    @classmethod
    def of(cls, tensor: Tensor) -> Plan:
        assert tensor.definition is not None
        plan = cls(tensor, tensor.axes, tensor.axes, tensor.definition)
        plan.loops += plan.roots
        return plan

    @property
    def total(self) -> Reduce | None:
        return next(find(self.value, Reduce), None)

    @property
    def roots(self) -> tuple[Var, ...]:
        total = self.total
        return self.axes + (() if total is None else total.axes)

    @property
    def consumed(self) -> list[Var]:
        """The loops that an intrinsic replaces."""
        return self.loops[self.loops.index(self.tensorized[0]) :] if self.tensorized else []

    @property
    def uses_accelerator(self) -> bool:
        return bool(self.tensorized or self.reads or self.accumulation)

    def attachments(self) -> Iterator[tuple[Var, str]]:
        """Each loop that carries a pragma, tile, pipeline or unroll, with a name for messages."""
        for loop, position, name in self.pragmas:
            yield loop, f"the {position} {name}"
        for tensor, read in self.reads.items():
            for loop in (read.at, *(() if read.keep is None else (read.keep,))):
                yield loop, f"the tile of {tensor.name}"
        if self.accumulation:
            yield self.accumulation.at, "the sum's tile"
        if self.pipelined is not None:
            yield self.pipelined, "the pipeline"
        yield from ((loop, "unroll") for loop in self.unrolled)

    def producers(self) -> list[Tensor]:
        """The computed tensors that this stage reads."""
        read = dict.fromkeys(load.buffer for load in find(self.value, Load))
        return [each for each in read if isinstance(each, Tensor) and each.definition is not None]

    def within(self, box: Sequence[tuple[Expr, Expr, int]], renamed: dict[Var, Var]) -> Plan:
        """This plan restricted to `box`, which has (start, length, greatest length) for each axis.

        `renamed` maps the consumer's loops to their copies. This plan's loops are added to it.
        """
        axes = tuple(Var(old.name, most) for old, (_, _, most) in zip(self.axes, box, strict=True))
        renamed.update(zip(self.axes, axes, strict=True))

        def new(var: Var) -> Var:
            return renamed.get(var, var)

        def moved(staging: Staging) -> Staging:
            keep = None if staging.keep is None else new(staging.keep)
            return replace(staging, at=new(staging.at), keep=keep)

        relations: list[Split | Fuse] = []
        for old in self.relations:
            if isinstance(old, Split):
                relations.append(made := Split.of(new(old.whole), old.inner.extent))
                renamed.update({old.outer: made.outer, old.inner: made.inner})
            else:
                relations.append(Fuse.of(new(old.outer), new(old.inner)))
                renamed[old.whole] = relations[-1].whole
        target = tuple(start + axis for (start, _, _), axis in zip(box, axes, strict=True))
        return replace(
            self,
            axes=axes,
            target=target,
            value=substitute(self.value, dict(zip(self.axes, target, strict=True))),
            loops=[*map(new, self.loops)],
            relations=relations,
            reads={tensor: moved(staging) for tensor, staging in self.reads.items()},
            accumulation=self.accumulation and moved(self.accumulation),
            tensorized=self.tensorized and (new(self.tensorized[0]), *self.tensorized[1:]),
            pragmas=[(new(loop), position, name) for loop, position, name in self.pragmas],
            unrolled=[*map(new, self.unrolled)],
            pipelined=None if self.pipelined is None else new(self.pipelined),
            counts={axis: count for axis, (_, count, _) in zip(axes, box, strict=True)},
        )
