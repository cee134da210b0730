"""Allocate scratchpad and accumulator rows to the local buffers of each nest.

A buffer has a slot for each tile that is resident at once. If there is room it gets its own banks,
and its slots alternate among them. A bank has one port, so this keeps the operands and the next
tile's loads from conflicting.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.expressions import ZERO, Expr, Scope, flatten
from gemmini_compiler._ir.statements import Allocate, Block, For
from gemmini_compiler._ir.traversal import rewrite
from gemmini_compiler._passes.residence import residence_of
from gemmini_compiler._passes.unclaimed import boundary_of
from gemmini_sim import Config


@dataclass(frozen=True, eq=False)
class _Request:
    alloc: Allocate
    rows: int
    slots: int
    slot: Expr
    """The index of the current tile's slot."""
    loop: str
    boundary: int | None
    """No slot should straddle a multiple of this row."""

    def straddles(self, start: int, slots: int) -> bool:
        """Whether any of `slots` consecutive slots from row `start` straddles a boundary."""
        if self.boundary is None:
            return False
        first = start + self.boundary - start % self.boundary
        boundaries = range(first, start + slots * self.rows, self.boundary)
        return any((row - start) % self.rows for row in boundaries)

    @property
    def total(self) -> int:
        return self.rows * self.slots

    def __str__(self) -> str:
        slots = f"{self.slots} x " if self.slots > 1 else ""
        return f"{self.alloc.buffer.name} at loop {self.loop} takes {slots}{self.rows}"


def assign_rows(function: s.Function, config: Config) -> s.Function:
    memories = {
        Scope.SCRATCHPAD: (config.scratchpad_banks, config.scratchpad_bank_rows),
        Scope.ACCUMULATOR: (config.accumulator_banks, config.accumulator_bank_rows),
    }
    placed: dict[object, Allocate] = {}
    for nest in function.body:
        requests = list(_requests((nest,), (), config))
        for scope, (banks, bank_rows) in memories.items():
            mine = [request for request in requests if request.alloc.buffer.scope == scope]
            for request, row in _assign(mine, scope, banks, bank_rows).items():
                placed[request.alloc.buffer] = replace(request.alloc, row=row)

    def rule(alloc: s.Stmt) -> Block | None:
        if isinstance(alloc, Allocate) and alloc.buffer in placed:
            return (replace(placed[alloc.buffer], body=alloc.body),)
        return None

    return replace(function, body=rewrite(function.body, rule))


def _requests(block: Block, loops: tuple[For, ...], config: Config) -> Iterator[_Request]:
    for statement in block:
        if isinstance(statement, For):
            yield from _requests(statement.body, (*loops, statement), config)
        elif isinstance(statement, Allocate):
            if statement.layout and statement.row is None:
                yield _request(statement, statement.layout.rows, loops, config)
            yield from _requests(statement.body, loops, config)


def _request(alloc: Allocate, rows: int, loops: tuple[For, ...], config: Config) -> _Request:
    residence = residence_of(alloc, loops)
    if not residence.rotating:
        alloc = replace(alloc, copy=None)
    indices = [] if alloc.copy is None else [alloc.copy]
    indices += (loop.var for loop in residence.distinct)
    extents = [index.extent for index in indices]
    name, boundary = loops[-1].var.name if loops else "none", boundary_of(alloc, config)
    return _Request(alloc, rows, math.prod(extents), flatten(indices, extents), name, boundary)


def _assign(
    requests: list[_Request], scope: Scope, banks: int, bank_rows: int
) -> dict[_Request, Expr]:
    need, capacity = sum(request.total for request in requests), banks * bank_rows
    if need > capacity:
        raise CompileError(
            f"the tiles need {need} {scope} rows, and there are {capacity}: "
            + "; ".join(map(str, requests))
        )
    memory = _Memory(scope, banks, bank_rows)
    rows = {each: memory.claim(each, each.alloc.banks) for each in requests if each.alloc.banks}
    rest = [request for request in requests if request not in rows]
    free = [n for n in range(banks) if memory.is_free(n * bank_rows, bank_rows)]
    shares = [-(-request.total // bank_rows) for request in rest]
    if sum(shares) > len(free) or any(b - a > 1 for a, b in pairwise(free)):
        rest.sort(key=lambda request: request.boundary is None)
        return rows | {request: memory.pack(request, range(banks)) for request in rest}
    for _ in range(len(free) - sum(shares)):
        if wanting := [n for n, request in enumerate(rest) if shares[n] < request.slots]:
            shares[min(wanting, key=shares.__getitem__)] += 1
    for request, share in zip(rest, shares, strict=True):
        rows[request], free = memory.claim(request, tuple(free[:share])), free[share:]
    return rows


class _Memory:
    def __init__(self, scope: Scope, banks: int, bank_rows: int) -> None:
        self._scope, self._banks, self._bank_rows = scope, banks, bank_rows
        self._taken: list[range] = []

    def claim(self, request: _Request, banks: tuple[int, ...]) -> Expr:
        """Alternate the slots among `banks`, or pack them end to end if they do not fit so."""
        size, steps = self._bank_rows, {b - a for a, b in pairwise(banks)}
        if max(banks) >= self._banks or len(steps) > 1 or 0 in steps:
            raise CompileError(
                f"{request.alloc.buffer.name} asks for banks {list(banks)}; they must be different "
                f"and evenly spaced, and the {self._scope} has banks 0 to {self._banks - 1}"
            )
        step, count = next(iter(steps), 1), len(banks)
        slots = -(-request.slots // count)
        rows = request.rows * slots
        for offset in sorted({0, *(taken.stop % size for taken in self._taken)}):
            starts = [bank * size + offset for bank in banks[: request.slots]]
            if offset + rows <= size and all(
                self.is_free(start, rows) and not request.straddles(start, slots)
                for start in starts
            ):
                self._taken += (range(start, start + rows) for start in starts)
                turn = request.slot % count if count > 1 else ZERO
                return starts[0] + turn * step * size + request.slot // count * request.rows
        return self.pack(request, range(banks[0], banks[0] + (count if step == 1 else 1)))

    def pack(self, request: _Request, banks: range) -> Expr:
        first, end = banks.start * self._bank_rows, banks.stop * self._bank_rows
        starts = {first, *(taken.stop for taken in self._taken)}
        if boundary := request.boundary:
            # Also try each start, raised just enough that a slot begins on the next boundary.
            starts |= {start + -start % boundary % request.rows for start in starts}
            starts |= {start + -start % boundary for start in starts}
        for start in sorted(starts, key=lambda row: (request.straddles(row, request.slots), row)):
            if first <= start <= end - request.total and self.is_free(start, request.total):
                self._taken.append(range(start, start + request.total))
                return start + request.slot * request.rows
        used = sum(max(min(taken.stop, end) - max(taken.start, first), 0) for taken in self._taken)
        raise CompileError(
            f"{request} rows, which do not fit in {self._scope} banks {list(banks)}: "
            f"those have {end - first} rows, and other tiles take {used}"
        )

    def is_free(self, start: int, rows: int) -> bool:
        return all(start + rows <= taken.start or taken.stop <= start for taken in self._taken)
