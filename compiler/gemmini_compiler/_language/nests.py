"""Lower one stage to scalar loops, with explicit copies to and from local memory."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.expressions import Buffer, Expr, Load, Scope, Var
from gemmini_compiler._ir.statements import Allocate, Block, For, Store, Transfer
from gemmini_compiler._ir.traversal import find, substitute
from gemmini_compiler._language.domain import Domain
from gemmini_compiler._language.plan import Plan, Staging
from gemmini_compiler._language.regions import Region, box_of, region_of
from gemmini_compiler._language.repack import repack
from gemmini_compiler._language.sources import Source, inline, sources_of
from gemmini_compiler._passes.fences import fence_pragma
from gemmini_sim._host import Site

_Wrapper = Callable[[Block], Block]
"""Wraps the inner loops in a tile's allocation, or puts a producer's nest with them."""


class Nest:
    def __init__(
        self, plan: Plan, plans: list[Plan], around: Nest | None = None, depth: int = 0
    ) -> None:
        """`around` is the consumer's nest, if this is computed inside its first `depth` loops."""
        self.plan, self.plans = plan, plans
        self.outer_loops: list[Var] = []
        self.renamed: dict[Var, Var] = {}
        if around is not None:
            self.outer_loops = around.outer_loops + around.plan.loops[:depth]
            self.renamed = around.renamed
        self._inlined = [each.tensor for each in plans if each.inlined]
        self._domain = Domain(plan)
        self._wrappers: dict[int, list[_Wrapper]] = defaultdict(list)
        """Keyed by the number of enclosing loops. Each list is outermost first."""
        self._sum: Buffer | None = None
        self._consumer: Block = ()

    def build(self) -> Block:
        return self._assemble(self._innermost())

    def _assemble(self, innermost: Store) -> Block:
        plan = self.plan
        for loop, thing in plan.attachments():
            if loop in plan.consumed:
                raise CompileError(
                    f"{thing} is on loop {loop.name}, which tensorize consumes; "
                    f"put it on a loop outside {plan.consumed[0].name}"
                )
        body: Block = (innermost,)
        for depth in reversed(range(len(plan.loops) + 1)):
            for wrap in reversed(self._wrappers[depth]):
                body = wrap(body)
            if depth:
                body = (self._loop(plan.loops[depth - 1], body),)
        return substitute(body, self._domain.parts) if self._domain.parts else body

    def _loop(self, var: Var, body: Block) -> For:
        plan = self.plan
        prologue, epilogue = (
            tuple(name for loop, where, name in plan.pragmas if loop is var and where == position)
            for position in ("prologue", "epilogue")
        )
        extent = self._domain.trip_count(var)
        tensorize = plan.tensorized[1] if plan.tensorized and plan.tensorized[0] is var else None
        unroll, interleaves = var in plan.unrolled, var is plan.pipelined
        return For(var, extent, body, prologue, epilogue, tensorize, unroll, interleaves)

    def _innermost(self) -> Store:
        plan = self.plan
        # A tensor that is both inlined and staged is inlined later, into the load of its tile.
        value = inline(plan.value, [each for each in self._inlined if each not in plan.reads])
        value = self._compute_producers(value)
        total = next(find(value, x.Reduce), None)
        store = Store(plan.tensor, plan.target, value)
        if total is not None:
            progress = x.less(0, x.affine((loop, 1) for loop in plan.loops if loop.reduces))
            store = replace(store, value=total.value, adds=progress, op=total.op)
            if total.op == "+" or value != total:
                target, starts_filled = self._accumulate(value, total)
                adds = x.ONE if starts_filled else progress
                store = replace(store, buffer=target.buffer, indices=target.indices, adds=adds)
        staged = {
            source.read: self._stage(source, staging)
            for tensor, staging in plan.reads.items()
            for source in sources_of(store.value, tensor)
        }
        site = self._site(plan.loops[0], "its stores")
        if plan.tensorized:
            site = self._site(plan.tensorized[0], plan.tensorized[2])
        store = replace(store, value=substitute(store.value, staged), site=site)
        return substitute(store, self._domain.values)

    def _compute_producers(self, value: Expr) -> Expr:
        """Insert the `compute_at` producers. One whose sums stay local is read from its tile."""
        plan = self.plan
        for producer in self.plans:
            if not (producer.attached and producer.attached[0].tensor is plan.tensor):
                continue
            loop = self.renamed.get(producer.attached[1], producer.attached[1])
            depth = plan.loops.index(loop) + 1
            expanded = inline(value, self._inlined)
            reads = [load for load in find(expanded, Load) if load.buffer is producer.tensor]
            box = box_of(self._domain, reads, depth)
            nest = Nest(producer.within(box, self.renamed), self.plans, self, depth)
            sums = nest.plan.accumulation
            if sums and sums.at is loop:
                value = self._read_sums(nest, expanded, reads, depth)
                continue
            self._check_producer(producer, depth)
            self._wrappers[depth].append(partial(operator.add, nest.build()))
        return value

    def _check_producer(self, producer: Plan, depth: int) -> None:
        plan, name = self.plan, producer.tensor.name
        if producer.uses_accelerator != plan.uses_accelerator:
            raise CompileError(
                f"only one of {name} and {plan.tensor.name} runs on the accelerator, so neither "
                f"can be computed in the other, at loop {plan.loops[depth - 1].name}; "
                f"to load {name} by DMA, inline it and stage it"
            )
        for tensor, staging in plan.reads.items():
            reads = find(inline(Load(tensor, tensor.axes), self._inlined), Load)
            if any(load.buffer is producer.tensor for load in reads) and (
                self._depth(staging) < depth or staging.keep is not None
            ):
                raise CompileError(
                    f"{tensor.name} is staged or kept outside loop {plan.loops[depth - 1].name}, "
                    f"in which {name} is computed"
                )

    def _read_sums(self, producer: Nest, value: Expr, reads: list[Load], depth: int) -> Expr:
        """Make the loops inside `depth` the drain of the producer's accumulator tile."""
        plan = producer.plan
        innermost = producer._innermost()
        assert producer._sum is not None
        total = next(find(plan.value, x.Reduce))
        whole, _ = _with_bias(plan.value, total)
        elements = {}
        for read in reads:
            places = zip(plan.axes, plan.target, read.indices, strict=True)
            local = {axis: index - (target - axis) for axis, target, index in places}
            cell = Load(producer._sum, plan.axes)
            elements[read] = substitute(substitute(plan.value, {whole: cell}), local)

        def wrap(body: Block) -> Block:
            producer._consumer = body
            return producer._assemble(innermost)

        self._wrappers[depth].append(wrap)
        return substitute(value, elements)

    def _depth(self, staging: Staging) -> int:
        loops = self.plan.loops
        return loops.index(staging.at) + 1 if staging.at in loops else 0

    def _stage(self, source: Source, staging: Staging) -> Load:
        depth, name = self._depth(staging), source.access.buffer.name
        enclosing = self.outer_loops + self.plan.loops[:depth]
        if staging.keep is not None and staging.keep not in enclosing:
            raise CompileError(
                f"{name} is staged at loop {staging.at.name}, so it can be kept only through that "
                f"loop or one around it, not {getattr(staging.keep, 'name', staging.keep)}"
            )
        total = self.plan.total
        pools = total is not None and total.op == "max"
        try:
            region = region_of(
                self._domain, source.access, depth, repeats=staging.pixel_repeats, pools=pools
            )
        except CompileError as reason:
            raise CompileError(f"at loop {staging.at.name}, {reason}") from None
        if not region.shape:
            raise CompileError(f"at loop {staging.at.name}, a tile of {name} is a single element")
        tile = Buffer(f"{name}_tile", region.shape, source.read.dtype, Scope.SCRATCHPAD)
        used, filled = Load(tile, region.position), Load(tile, region.local)
        if staging.layout:
            repacked = repack(tile, staging.layout)
            used, filled = repacked.load(region.position), repacked.load(region.local)
        element = inline(source.element(region.original), self._inlined)
        site = self._site(staging.at, staging.source)
        fill = _copy_loops(region, Store(filled.buffer, filled.indices, element, site=site))
        self._wrappers[depth].append(lambda body: _allocate(used.buffer, staging, fill, body, ()))
        return used

    def _accumulate(self, value: Expr, total: x.Reduce) -> tuple[Load, bool]:
        """Give the sums a tile. Returns the current sum, and whether the tile starts filled."""
        plan, tensor, staging = self.plan, self.plan.tensor, self.plan.accumulation
        depth = self._sum_depth()
        shared = staging is not None and depth == 0
        access = Load(tensor, plan.axes)
        region = self._whole() if shared else region_of(self._domain, access, depth)
        scope = Scope.ACCUMULATOR if staging else Scope.DRAM
        self._sum = tile = Buffer(f"{tensor.name}_sum", region.shape, total.dtype, scope)
        site = self._site(staging.at, staging.source) if staging else None

        element = dict(zip(plan.axes, region.original, strict=True))
        # On the host a float sum keeps the order in which it was written.
        whole, start = _with_bias(value, total) if plan.uses_accelerator else (total, None)
        result = substitute(value, {whole: Load(tile, region.local)})
        store = Store(tensor, plan.target, inline(result, self._inlined), site=site)
        drain = _copy_loops(region, substitute(store, element))
        fill: Block = ()
        if start is not None:
            start = substitute(inline(start, self._inlined), element)
            fill = _copy_loops(region, Store(tile, region.local, start, site=site))
        self._wrappers[depth].append(
            lambda body: _allocate(tile, staging, fill, body, self._consumer if shared else drain)
        )
        return Load(tile, region.position), start is not None

    def _sum_depth(self) -> int:
        """The number of loops around the sums' tile."""
        plan, staging = self.plan, self.plan.accumulation
        most = next(n for n, loop in enumerate(plan.loops) if loop.reduces)
        if staging and self._depth(staging) > most:
            raise CompileError(
                f"{plan.tensor.name} accumulates at loop {staging.at.name}, where its sums are not "
                f"yet complete; accumulate outside the reduction loop {plan.loops[most].name}"
            )
        return self._depth(staging) if staging else most

    def _whole(self) -> Region:
        """A tile with a dimension for each axis, as a consumer indexes it."""
        plan = self.plan
        counters = tuple(Var(f"{plan.tensor.name}_{axis.name}", axis.extent) for axis in plan.axes)
        loops = tuple(zip(counters, plan.counts.values(), strict=True))
        shape = tuple(axis.extent for axis in plan.axes)
        return Region(shape, plan.axes, loops, counters, counters)

    def _site(self, loop: Var, source: str) -> Site:
        fix = fence_pragma(self.plan.tensor, self.plan.loops[0])
        return Site(f"in loop {loop.name} ({source})", fix)


def _allocate(
    tile: Buffer, staging: Staging | None, fill: Block, body: Block, drain: Block
) -> Block:
    if staging is None:
        return (Allocate(tile, (*fill, *body, *drain)),)
    before, after = ((Transfer(moves),) if moves else () for moves in (fill, drain))
    body = *before, *body, *after
    copy = Var(f"{tile.name}_copy", staging.buffers) if staging.buffers > 1 else None
    return (Allocate(tile, body, copy, staging.keep, staging.banks, staging.move_columns),)


def _with_bias(value: Expr, total: x.Reduce) -> tuple[Expr, Expr | None]:
    """Find a bias that can initialise the sum: (`total + bias`, bias), or else (`total`, None)."""
    if total.op == "+" and sum(1 for _ in find(value, x.Reduce)) == 1:
        for node in find(value, x.Binary):
            for one, other in ((node.left, node.right), (node.right, node.left)):
                if node.op == "+" and one == total and any(True for _ in find(other, Load)):
                    return node, other
    return total, None


def _copy_loops(region: Region, store: Store) -> Block:
    body: Block = (store,)
    for var, extent in reversed(region.loops):
        body = (For(var, extent, body),)
    return body
