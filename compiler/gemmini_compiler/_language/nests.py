"""A schedule as scalar loops, with the copies to and from local memory written out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from gemmini_compiler._errors import CompileError, identifier
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.expressions import Buffer, Expr, Load, Scope
from gemmini_compiler._ir.statements import Allocate, Block, For, Function, Store
from gemmini_compiler._ir.traversal import find, substitute
from gemmini_compiler._language.regions import Domain, Region, trip_count
from gemmini_compiler._language.schedule import Plan, Schedule, Staging
from gemmini_compiler._language.tensors import Tensor
from gemmini_compiler._passes.fences import fence_pragma
from gemmini_sim._site import Site


def to_function(schedule: Schedule, arguments: Sequence[Tensor] | None, name: str) -> Function:
    """One nest for each stage. Without `arguments`, the inputs come first and then the outputs."""
    computed = list(schedule._stages)
    read = (load.buffer for tensor in computed for load in find(tensor._value, Load))
    needed = dict.fromkeys([*(b for b in read if b not in computed), *schedule._outputs])
    parameters = tuple(needed if arguments is None else arguments)
    for parameter in parameters:
        if not isinstance(parameter, Tensor) or parameters.count(parameter) > 1:
            raise CompileError(f"the arguments must be different tensors; look at {parameter!r}")
    if missing := [buffer.name for buffer in needed if buffer not in parameters]:
        raise CompileError(f"the arguments lack {', '.join(missing)}")
    body = [step for stage in schedule._stages.values() for step in _Nest(stage._plan).build()]
    workspace = tuple(tensor for tensor in computed if tensor not in parameters)
    return Function(identifier(name), parameters, workspace, tuple(body))


@dataclass(frozen=True)
class _Resident:
    """A local buffer, with what fills it before the inner loops and drains it after them."""

    buffer: Buffer
    copies: int
    before: Block = ()
    after: Block = ()


class _Nest:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._domain = Domain(plan)
        self._residents: dict[int, list[_Resident]] = defaultdict(list)
        """By the number of loops around them."""

    def build(self) -> Block:
        plan = self._plan
        self._check_tensorized_loops()
        body: Block = (self._innermost(),)
        for depth in reversed(range(len(plan.loops) + 1)):
            for resident in reversed(self._residents[depth]):
                body = (*resident.before, *body, *resident.after)
                copy = x.Var("copy", resident.copies) if resident.copies > 1 else None
                body = (Allocate(resident.buffer, body, copy),)
            if depth:
                body = (self._loop(depth - 1, body),)
        return body

    def _check_tensorized_loops(self) -> None:
        consumed = self._plan.consumed
        for loop, thing in self._plan.attachments():
            if loop in consumed:
                raise CompileError(
                    f"{thing} is on loop {loop.name}, which tensorize consumes; "
                    f"put it on a loop outside {consumed[0].name}"
                )

    def _loop(self, depth: int, body: Block) -> For:
        plan, var = self._plan, self._plan.loops[depth]
        prologue, epilogue = (
            tuple(name for loop, where, name in plan.pragmas if loop is var and where == position)
            for position in ("prologue", "epilogue")
        )
        intrinsic = plan.tensorized[1] if plan.tensorized and plan.tensorized[0] is var else None
        extent = trip_count(var, plan.loops[:depth], self._domain.limits)
        return For(var, extent, body, prologue, epilogue, intrinsic)

    def _innermost(self) -> Store:
        plan, values = self._plan, self._domain.values
        tensor, total = plan.tensor, plan.total
        if total is None:
            assert tensor._value is not None
            return substitute(Store(tensor, tensor._axes, tensor._value), values)
        target, starts_filled = self._accumulate(total)
        staged = {
            load: self._stage(load, staging)
            for source, staging in plan.reads.items()
            for load in dict.fromkeys(find(total.value, Load))
            if load.buffer is source
        }
        progress = x.affine((loop, 1) for loop in plan.loops if loop.reduces)
        return Store(
            target.buffer,
            target.indices,
            substitute(substitute(total.value, staged), values),
            adds=x.ONE if starts_filled else x.less(0, progress),
            site=self._site(plan.tensorized[0], plan.tensorized[2]) if plan.tensorized else None,
        )

    def _stage(self, load: Load, staging: Staging) -> Load:
        depth = self._plan.loops.index(staging.at) + 1
        region = self._domain.region(load, depth)
        tile = Buffer(f"{load.buffer.name}_tile", region.shape, load.dtype, Scope.SCRATCHPAD)
        site = self._site(staging.at, staging.source)
        copy = Store(tile, region.local, Load(load.buffer, region.original), site=site)
        self._residents[depth].append(_Resident(tile, staging.copies, _visit(region, copy)))
        return Load(tile, region.position)

    def _accumulate(self, total: x.Reduce) -> tuple[Load, bool]:
        """Give the sums a tile. Returns the current sum, and whether the tile starts filled."""
        plan, tensor, staging = self._plan, self._plan.tensor, self._plan.accumulation
        depth = next(n for n, loop in enumerate(plan.loops) if loop.reduces)
        if staging and plan.loops.index(staging.at) >= depth:
            raise CompileError(
                f"{tensor.name} accumulates at loop {staging.at.name}, where its sums are not yet "
                f"complete; accumulate outside the reduction loop {plan.loops[depth].name}"
            )
        depth = plan.loops.index(staging.at) + 1 if staging else depth
        region = self._domain.region(Load(tensor, tensor._axes), depth)
        scope = Scope.ACCUMULATOR if staging else Scope.DRAM
        tile = Buffer(f"{tensor.name}_sum", region.shape, total.dtype, scope)
        site = self._site(staging.at, staging.source) if staging else None

        assert tensor._value is not None
        element = dict(zip(tensor._axes, region.original, strict=True))
        whole, start = _with_addend(tensor._value, total)
        result = substitute(substitute(tensor._value, {whole: Load(tile, region.local)}), element)
        after = _visit(region, Store(tensor, region.original, result, site=site))
        before: Block = ()
        if start is not None:
            before = _visit(
                region, Store(tile, region.local, substitute(start, element), site=site)
            )
        self._residents[depth].append(
            _Resident(tile, staging.copies if staging else 1, before, after)
        )
        return Load(tile, region.position), start is not None

    def _site(self, loop: x.Var, source: str) -> Site:
        fix = fence_pragma(self._plan.tensor, self._plan.loops[0])
        return Site(f"in loop {loop.name} ({source})", fix)


def _with_addend(value: Expr, total: x.Reduce) -> tuple[Expr, Load | None]:
    """`total + T[...]` and the addend, which the sum can start from; or just `total`."""
    if sum(1 for _ in find(value, x.Reduce)) == 1:
        for node in find(value, x.Binary):
            for one, other in ((node.left, node.right), (node.right, node.left)):
                if node.op == "+" and one == total and isinstance(other, Load):
                    return node, other
    return total, None


def _visit(region: Region, store: Store) -> Block:
    body: Block = (store,)
    for var, extent in reversed(region.loops):
        body = (For(var, extent, body),)
    return body
