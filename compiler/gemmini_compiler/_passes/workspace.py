"""Gather all workspace in the entry, and let buffers that are never live together share memory."""

from dataclasses import replace

from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.effects import effects_of, module_effects, size_of
from gemmini_compiler._ir.expressions import Buffer
from gemmini_compiler._ir.traversal import rewrite

ALIGNMENT = 64


def lift_workspace(module: s.Module) -> s.Module:
    """Turn each callee's workspace into trailing parameters. Each call passes fresh buffers."""
    lifted: dict[str, tuple[Buffer, ...]] = {}
    functions = []
    for original in module.functions:
        function = _pass_workspace(original, lifted)
        if original is not module.entry:
            lifted[function.name] = function.workspace
            parameters = function.parameters + function.workspace
            function = replace(function, parameters=parameters, workspace=(), offsets=())
        functions.append(function)
    return s.Module(tuple(functions))


def _pass_workspace(function: s.Function, lifted: dict[str, tuple[Buffer, ...]]) -> s.Function:
    added: list[Buffer] = []

    def rule(call: s.Stmt) -> s.Block | None:
        if not (isinstance(call, s.CallKernel) and lifted[call.name]):
            return None
        fresh = tuple(Buffer(each.name, each.shape, each.dtype) for each in lifted[call.name])
        added.extend(fresh)
        return (replace(call, arguments=call.arguments + fresh),)

    body = rewrite(function.body, rule) if any(lifted.values()) else function.body
    if not added:
        return function
    return replace(function, body=body, workspace=(*function.workspace, *added), offsets=())


def share_workspace(module: s.Module) -> s.Module:
    """Assign offsets to the entry's workspace, unless it has them or sharing saves nothing."""
    entry = module.entry
    if entry.offsets or len(entry.workspace) < 2:
        return module
    offsets: dict[Buffer, int] = {}
    live: list[tuple[int, int, int]] = []
    for buffer, (birth, death) in _lifetimes(module).items():
        live = sorted(each for each in live if each[2] > birth)
        size, start = padded_size(buffer), 0
        for low, high, _ in live:
            if start + size <= low:
                break
            start = high
        offsets[buffer] = start
        live.append((start, start + size, death))
    ends = (start + padded_size(buffer) for buffer, start in offsets.items())
    if max(ends, default=0) == sum(map(padded_size, entry.workspace)):
        return module
    placed = tuple(offsets.get(buffer, 0) for buffer in entry.workspace)
    return s.Module((*module.functions[:-1], replace(entry, offsets=placed)))


def padded_size(buffer: Buffer) -> int:
    return -(-size_of(buffer) // ALIGNMENT) * ALIGNMENT


def _lifetimes(module: s.Module) -> dict[Buffer, tuple[int, int]]:
    """Each buffer's first statement in the entry, and the first that may reuse its memory.

    The buffers are in order of first use. Reuse waits for a statement that reads a result of the
    last user, or of a later statement. That one has to wait anyway, so sharing does not keep
    independent kernels from overlapping.
    """
    callees, entry = module_effects(module), module.entry
    workspace = set(entry.workspace)
    births: dict[Buffer, int] = {}
    deaths: dict[Buffer, int] = {}
    last_use: dict[Buffer, int] = {}
    last_write: dict[Buffer, int] = {}
    for step, statement in enumerate(entry.body):
        effects = effects_of((statement,), callees)
        awaited = max((last_write.get(buffer, -1) for buffer in effects.reads), default=-1)
        for buffer in (*effects.reads, *effects.writes):
            if buffer in workspace:
                births.setdefault(buffer, step)
                deaths.pop(buffer, None)
                last_use[buffer] = step
        for buffer in [each for each, last in last_use.items() if last <= awaited]:
            del last_use[buffer]
            deaths[buffer] = step
        last_write |= dict.fromkeys(effects.writes, step)
    return {b: (birth, deaths.get(b, len(entry.body))) for b, birth in births.items()}
