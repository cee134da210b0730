"""The visibility pass: find DRAM accesses that the hardware leaves unordered, and fence them.

The accelerator never compares DRAM addresses, so each move is pending until a fence. A pending
move conflicts with a later access to the same elements if either writes, unless both are stores.
On return the host reads and writes every argument.
"""

from dataclasses import dataclass, replace

from gemmini_compiler._errors import CompileError
from gemmini_compiler._externs import FENCE, is_fence
from gemmini_compiler._ir.expressions import Buffer, Scope, Var, bounds
from gemmini_compiler._ir.statements import (
    Allocate,
    Block,
    Call,
    For,
    Function,
    Invoke,
    Module,
    Stmt,
    Tile,
)

MODES = ("auto", "manual", "none")


def fence_pragma(tensor: Buffer, loop: Var) -> str:
    """The schedule step that puts a fence after a loop of a tensor's nest."""
    return f's[{tensor.name}].pragma({loop.name}, "epilogue", "{FENCE}")'


@dataclass(frozen=True)
class _Access:
    buffer: Buffer
    box: tuple[tuple[int, int], ...]
    """The first and last index in each dimension, over all iterations."""
    writes: bool
    move: Invoke | None
    """None for the host."""

    def conflicts_with(self, later: "_Access") -> bool:
        if self.buffer is not later.buffer or not (self.writes or later.writes):
            return False
        if self.writes and later.writes and later.move:
            return False
        return all(a <= d and c <= b for (a, b), (c, d) in zip(self.box, later.box, strict=True))

    def __str__(self) -> str:
        region = f"{self.buffer.name}[{', '.join(f'{a}:{b + 1}' for a, b in self.box)}]"
        who = self.move.name if self.move else "host"
        where = self.move.site.where if self.move and self.move.site else "on return"
        return f"{'write' if self.writes else 'read':5}  {who}, {region}, {where}"


class _Race(CompileError):
    def __init__(self, first: _Access, second: _Access) -> None:
        actor = second.move.name if second.move else "host"
        assert first.move is not None
        fix = first.move.site.fence_after if first.move.site else None
        super().__init__(
            f"{actor} {'writes' if second.writes else 'reads'} {first.buffer.name} before the "
            f"accelerator's {'write is visible' if first.writes else 'read is done'}\n"
            f"  {first}\n  {second}" + (f"\n  fix    {fix}" if fix else "")
        )


_Pending = dict[_Access, None]
"""A set in program order."""


def place_fences(module: Module, mode: str) -> Module:
    return Module(tuple(_place(function, mode) for function in module.functions))


def _place(function: Function, mode: str) -> Function:
    """Add the fewest epilogue fences that make `function` safe; if "manual", raise instead.

    A fence goes as late as it can, after the nest before the one that needs it, where it also
    covers everything else that is pending. No nest reads what it writes, so that is enough.
    """
    if mode == "none":
        return function
    body: list[Stmt] = []
    pending: _Pending = {}
    for nest in (*function.body, None):
        try:
            pending = _run((nest,), pending) if nest else _return(function, pending)
        except _Race as race:
            if mode == "manual":
                raise CompileError(str(race)) from None
            body[-1:] = _fenced(body[-1])
            pending = _run((nest,), {}) if nest else {}
        body += [nest] if nest else []
    return replace(function, body=tuple(body))


def _fenced(nest: Stmt) -> Block:
    if isinstance(nest, For):
        return (replace(nest, epilogue=(*nest.epilogue, FENCE)),)
    return nest, Call(FENCE)


def _run(block: Block, pending: _Pending) -> _Pending:
    for statement in block:
        match statement:
            case For(_, _, body, prologue, epilogue):
                pending = _run(body, _run(tuple(map(Call, prologue)), pending))
                pending = _run(tuple(map(Call, epilogue)), pending)
            case Allocate(_, body):
                pending = _run(body, pending)
            case Call(name) if is_fence(name):
                pending = {}
            case Invoke(_, tiles):
                for tile in tiles:
                    if tile.buffer.scope == Scope.DRAM:
                        access = _Access(tile.buffer, _box(tile), tile is tiles[0], statement)
                        _check(pending, access)
                        pending = {**pending, access: None}
    return pending


def _return(function: Function, pending: _Pending) -> _Pending:
    for writes in (False, True):
        for buffer in function.parameters:
            _check(pending, _Access(buffer, tuple((0, n - 1) for n in buffer.shape), writes, None))
    return pending


def _check(pending: _Pending, access: _Access) -> None:
    for earlier in reversed(pending):
        if earlier.conflicts_with(access):
            raise _Race(earlier, access)


def _box(tile: Tile) -> tuple[tuple[int, int], ...]:
    box = []
    steps = zip(tile.origin, tile.rows.step, tile.columns.step, tile.buffer.shape, strict=True)
    for start, down, across, extent in steps:
        low, high = bounds(start)
        for step, count in ((down, tile.rows.count), (across, tile.columns.count)):
            reach = step * (bounds(count)[1] - 1)
            low, high = low + min(reach, 0), high + max(reach, 0)
        box.append((max(low, 0), min(high, extent - 1)))
    return tuple(box)
