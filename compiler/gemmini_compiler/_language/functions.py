"""Lower a whole schedule to a function of scalar loops."""

from collections.abc import Mapping, Sequence

from gemmini_compiler._errors import CompileError, identifier
from gemmini_compiler._ir.expressions import ONE, Buffer, Load, Scope, Var
from gemmini_compiler._ir.statements import Block, For, Function, Stmt, Store
from gemmini_compiler._ir.traversal import find, rewrite, substitute
from gemmini_compiler._language.epilogues import split_epilogue
from gemmini_compiler._language.nests import Nest
from gemmini_compiler._language.normalizing import Normalized
from gemmini_compiler._language.plan import Plan
from gemmini_compiler._language.repack import Repacked
from gemmini_compiler._language.sources import inline
from gemmini_compiler._language.tensors import Tensor
from gemmini_compiler._passes.simplify import decide, unrolled
from gemmini_sim._host import Site


def lower_plans(
    plans: list[Plan],
    outputs: Sequence[Tensor],
    repacked: Mapping[Buffer, Repacked],
    arguments: Sequence[Tensor] | None,
    name: str,
) -> Function:
    """One nest for each stage. Without `arguments`, the inputs come first and then the outputs."""
    normalized = {plan.tensor: found for plan in plans if (found := _on_normalizer(plan))}
    unneeded = {
        each
        for tensor in normalized
        if isinstance(tensor, Normalized)
        for each in tensor.statistics
    }
    computed: set[Buffer] = {plan.tensor for plan in plans}
    read = dict.fromkeys(load.buffer for plan in plans for load in find(plan.value, Load))
    inputs = [each for each in read if each not in computed and each.data is None]
    parameters = _parameters([*inputs, *outputs], arguments)
    for plan in plans:
        _check_placement(plan, plans, parameters)
    hosts = {plan.attached[0].tensor for plan in plans if plan.attached}
    plans = [
        p for plan in plans for p in ([plan] if plan.tensor in hosts else split_epilogue(plan))
    ]
    whole = [p for p in plans if not (p.inlined or p.attached or p.tensor in unneeded)]
    body: Block = tuple(step for p in whole for step in normalized.get(p.tensor) or _nest(p, plans))

    if repacked:
        loads = (load for load in find(body, Load) if load.buffer in repacked)
        body = substitute(body, {e: repacked[e.buffer].load(e.indices) for e in loads})
    written = {store.buffer for store in find(body, Store)} | normalized.keys()
    workspace = tuple(dict.fromkeys(p.tensor for p in plans if p.tensor in written - {*parameters}))
    constants = (
        repacked[each].buffer if each in repacked else each
        for each in read
        if each.data is not None and each.scope == Scope.DRAM
    )
    return Function(identifier(name), parameters, workspace, body, tuple(constants))


def _on_normalizer(plan: Plan) -> Block:
    """The intrinsic for a whole `softmax` or `layernorm`, if the schedule asks for it."""
    tensor = plan.tensor
    if not (isinstance(tensor, Normalized) and plan.tensorized):
        return ()
    axis, kind, source = plan.tensorized
    if (axis, kind) != (plan.loops[0], tensor.kind) or plan.attached or any(plan.attachments()):
        raise CompileError(
            f"{tensor.name} is tensorized as {tensor.kind!r}, from its outermost loop, "
            "and with no other tile, pragma or compute_at"
        )
    return (tensor.invoke(Site(f"in loop {axis.name} ({source})")),)


def _nest(plan: Plan, plans: list[Plan]) -> Block:
    body = Nest(plan, plans).build()
    return body if _has_tiles(plan, plans) else rewrite(body, _unroll_on_host)


def _unroll_on_host(loop: Stmt) -> Block | None:
    """Unroll inside a one-step loop, which keeps the nest in one function and holds the pragmas."""
    if not (isinstance(loop, For) and loop.unroll):
        return None
    copies = rewrite(unrolled(loop), decide)
    return (For(Var(loop.var.name, 1), ONE, copies, loop.prologue, loop.epilogue),)


def _parameters(needed: list[Buffer], arguments: Sequence[Tensor] | None) -> tuple[Buffer, ...]:
    if not isinstance(arguments, Sequence | None):
        raise CompileError(f"the arguments are {arguments!r}; they must be a list of tensors")
    parameters = tuple(dict.fromkeys(needed) if arguments is None else arguments)
    for parameter in parameters:
        if not isinstance(parameter, Tensor) or parameters.count(parameter) > 1:
            raise CompileError(f"the arguments must be different tensors; look at {parameter!r}")
        if parameter.data is not None:
            raise CompileError(f"{parameter.name} is a constant, so it is not an argument")
    if missing := [buffer.name for buffer in needed if buffer not in parameters]:
        raise CompileError(f"the arguments lack {', '.join(missing)}")
    return parameters


def _check_placement(plan: Plan, plans: list[Plan], parameters: tuple[Buffer, ...]) -> None:
    """Refuse an `inline` or a `compute_at` that would leave elements uncomputed when read."""
    name = plan.tensor.name
    if (plan.inlined or plan.attached) and plan.tensor in parameters:
        raise CompileError(f"{name} is an argument, so all of it must be computed on its own")
    if plan.inlined and (plan.attached or plan.tensorized or any(plan.attachments())):
        raise CompileError(f"{name} is inlined, so it has no loops to schedule")
    if plan.pipelined is not None and not _has_tiles(plan, plans):
        raise CompileError(
            f"{name} runs on the host, so the pipeline at loop {plan.pipelined.name} has no moves"
        )
    if plan.attached:
        _check_attachment(plan, *plan.attached, plans)


def _has_tiles(plan: Plan, plans: list[Plan]) -> bool:
    inside = (each for each in plans if each.attached and each.attached[0] is plan)
    return plan.uses_accelerator or any(each.uses_accelerator for each in inside)


def _check_attachment(plan: Plan, consumer: Plan, loop: Var, plans: list[Plan]) -> None:
    name = plan.tensor.name
    inlined = [each.tensor for each in plans if each.inlined]
    if not any(consumer is each for each in plans):
        raise CompileError(f"{name} is computed at loop {loop.name} of another schedule")
    readers = [
        each.tensor
        for each in plans
        if not each.inlined
        and any(load.buffer is plan.tensor for load in find(inline(each.value, inlined), Load))
    ]
    if readers != [consumer.tensor]:
        raise CompileError(
            f"{name} is computed in {consumer.tensor.name}, which must be its only reader; "
            f"it is read by {', '.join(reader.name for reader in readers)}"
        )
    if loop not in consumer.loops or loop in consumer.consumed:
        raise CompileError(
            f"{name} is computed at loop {loop.name} of {consumer.tensor.name}, "
            "which a later split, fuse or tensorize consumes"
        )
