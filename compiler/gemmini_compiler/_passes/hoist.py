"""Move the nests that Gemmini does not run into host functions."""

from collections.abc import Collection
from dataclasses import replace
from itertools import count

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.effects import effects_of
from gemmini_compiler._ir.traversal import find, rewrite, substitute
from gemmini_sim._host import Site

_SCALAR = s.For, s.If, s.Allocate, s.Transfer, s.Store


def hoist_host_work(module: s.Module, host: Collection[str] = ()) -> s.Module:
    """Replace each scalar nest that has no local tile by a call of a new host function.

    `host` names the functions and computed tensors that move to the host whatever their schedule.
    """
    taken = {function.name for function in module.functions}
    stores = (store for each in module.functions for store in find(each.body, s.Store))
    if host and (unknown := set(host) - taken - {store.buffer.name for store in stores}):
        raise CompileError(
            f"host names {min(unknown)!r}, which is neither a function nor a computed tensor"
        )
    functions: list[s.Function] = []
    for function in module.functions:
        if function.target == s.Target.HOST:
            functions.append(function)
            continue
        body: list[s.Stmt] = []
        for nest in function.body:
            if not _is_for_host(nest, function.name in host, host):
                body.append(nest)
                continue
            before, nest, after = _without_pragmas(nest)
            callee = _host_function(_in_dram(nest), function, taken)
            site = Site(f"in host function {callee.name}")
            body += *before, s.CallKernel(callee.name, callee.parameters, site), *after
            functions.append(callee)
        functions.append(replace(function, body=tuple(body)))
    return s.Module(tuple(functions))


def _is_for_host(nest: s.Stmt, is_named: bool, host: Collection[str]) -> bool:
    statements = list(find(nest, s.Stmt))
    written = {each.buffer.name for each in statements if isinstance(each, s.Store)}
    if not written or not all(isinstance(each, _SCALAR) for each in statements):
        return False
    return is_named or not written.isdisjoint(host) or not any(map(_needs_gemmini, statements))


def _needs_gemmini(statement: s.Stmt) -> bool:
    if isinstance(statement, s.Allocate):
        return statement.buffer.scope != x.Scope.DRAM
    return isinstance(statement, s.For) and statement.tensorize is not None


def _without_pragmas(nest: s.Stmt) -> tuple[s.Block, s.Stmt, s.Block]:
    """The calls before a nest, the nest, and the calls after it."""
    before: s.Block = ()
    after: s.Block = ()
    if isinstance(nest, s.For):
        before, after = (tuple(map(s.Call, names)) for names in (nest.prologue, nest.epilogue))
        nest = replace(nest, prologue=(), epilogue=())
    for loop in find(nest, s.For):
        for name in loop.prologue + loop.epilogue:
            raise CompileError(
                f"loop {loop.var.name} runs on the host, where only the outermost loop can carry "
                f"a pragma such as {name}"
            )
    return before, nest, after


def _in_dram(nest: s.Stmt) -> s.Block:
    """The same loops, with each local tile as a temporary array."""
    tiles = (each.buffer for each in find(nest, s.Allocate))
    moved = {tile: x.Buffer(tile.name, tile.shape, tile.dtype) for tile in tiles}

    def rule(statement: s.Stmt) -> s.Block | None:
        match statement:
            case s.For(var, extent, body):
                return (s.For(var, extent, body),)
            case s.Transfer(body):
                return body
            case s.Allocate(buffer, body):
                return (s.Allocate(moved[buffer], body),)
            case s.Store(buffer, _, value):
                loads = (load for load in find(value, x.Load) if load.buffer in moved)
                value = substitute(value, {a: x.Load(moved[a.buffer], a.indices) for a in loads})
                return (replace(statement, buffer=moved.get(buffer, buffer), value=value),)
        return None

    return rewrite((nest,), rule)


def _host_function(body: s.Block, caller: s.Function, taken: set[str]) -> s.Function:
    """A function of the buffers that `body` only reads, then those it writes. Updates `taken`."""
    effects = effects_of(body, {})
    inputs = [buffer for buffer in effects.reads if buffer not in effects.writes]
    stem = "_".join([caller.name, *(buffer.name for buffer in effects.writes)])
    name = next(n for k in count(1) if (n := stem if k == 1 else f"{stem}_{k}") not in taken)
    taken.add(name)
    parameters = (*(buffer for buffer in inputs if buffer.data is None), *effects.writes)
    constants = tuple(buffer for buffer in inputs if buffer.data is not None)
    return s.Function(name, parameters, (), body, constants, s.Target.HOST)
