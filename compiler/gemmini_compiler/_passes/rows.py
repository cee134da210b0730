"""Give the local buffers of each nest rows of their own.

Where there is room each buffer gets its own banks, and its places alternate among them. A bank has
one port, so this keeps the operands, and the loads for the next tile, out of each other's way.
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
from gemmini_compiler._passes.residence import Residence, residence_of
from gemmini_compiler._passes.unclaimed import boundary_of
from gemmini_sim import Config


@dataclass(frozen=True, eq=False)
class _Request:
    home: Allocate
    rows: int
    places: int
    place: Expr
    """Which of them the current tile is in."""
    loop: str
    boundary: int | None = None
    """No place should lie across a multiple of this."""

    def is_cut(self, start: int, places: int) -> bool:
        """Whether one of some places in a row, from `start`, lies across a boundary."""
        if self.boundary is None:
            return False
        first = start + self.boundary - start % self.boundary
        boundaries = range(first, start + places * self.rows, self.boundary)
        return any((row - start) % self.rows for row in boundaries)

    @property
    def total(self) -> int:
        return self.rows * self.places

    def __str__(self) -> str:
        places = f"{self.places} x " if self.places > 1 else ""
        return f"{self.home.buffer.name} at loop {self.loop} takes {places}{self.rows}"


def assign_rows(function: s.Function, config: Config) -> s.Function:
    memories = {
        Scope.SCRATCHPAD: (config.scratchpad_banks, config.scratchpad_bank_rows),
        Scope.ACCUMULATOR: (config.accumulator_banks, config.accumulator_bank_rows),
    }
    placed: dict[object, Allocate] = {}
    for nest in function.body:
        requests = [
            replace(request, boundary=boundary_of(request.home, config))
            for request in _requests((nest,), ())
        ]
        for scope, (banks, bank_rows) in memories.items():
            mine = [request for request in requests if request.home.buffer.scope == scope]
            for request, row in _place(mine, scope, banks, bank_rows).items():
                placed[request.home.buffer] = replace(request.home, row=row)

    def rule(home: s.Stmt) -> Block | None:
        if isinstance(home, Allocate) and home.buffer in placed:
            return (replace(placed[home.buffer], body=home.body),)
        return None

    return replace(function, body=rewrite(function.body, rule))


def _requests(block: Block, loops: tuple[For, ...]) -> Iterator[_Request]:
    for statement in block:
        if isinstance(statement, For):
            yield from _requests(statement.body, (*loops, statement))
        elif isinstance(statement, Allocate):
            if statement.layout and statement.row is None:
                yield _request(
                    statement, statement.layout.rows, residence_of(statement, loops), loops
                )
            yield from _requests(statement.body, loops)


def _request(home: Allocate, rows: int, stay: Residence, loops: tuple[For, ...]) -> _Request:
    if not stay.rotating:
        home = replace(home, copy=None)
    indices = [*(() if home.copy is None else (home.copy,)), *(loop.var for loop in stay.distinct)]
    extents = [index.extent for index in indices]
    name = loops[-1].var.name if loops else "none"
    return _Request(home, rows, math.prod(extents), flatten(indices, extents), name)


def _place(
    requests: list[_Request], scope: Scope, banks: int, bank_rows: int
) -> dict[_Request, Expr]:
    need, capacity = sum(request.total for request in requests), banks * bank_rows
    if need > capacity:
        raise CompileError(
            f"the tiles need {need} {scope} rows, and there are {capacity}: "
            + "; ".join(map(str, requests))
        )
    memory = _Memory(scope, banks, bank_rows)
    rows = {each: memory.claim(each, each.home.banks) for each in requests if each.home.banks}
    rest = [request for request in requests if request not in rows]
    free = memory.empty_banks()
    shares = [-(-request.total // bank_rows) for request in rest]
    if sum(shares) > len(free) or any(b - a > 1 for a, b in pairwise(free)):
        rest.sort(key=lambda request: request.boundary is None)
        return rows | {request: memory.pack(request, range(banks)) for request in rest}
    for _ in range(len(free) - sum(shares)):
        if wanting := [n for n, request in enumerate(rest) if shares[n] < request.places]:
            shares[min(wanting, key=shares.__getitem__)] += 1
    for request, share in zip(rest, shares, strict=True):
        rows[request], free = memory.claim(request, tuple(free[:share])), free[share:]
    return rows


class _Memory:
    def __init__(self, scope: Scope, banks: int, bank_rows: int) -> None:
        self._scope, self._banks, self._bank_rows = scope, banks, bank_rows
        self._taken: list[range] = []

    def empty_banks(self) -> list[int]:
        size = self._bank_rows
        return [n for n in range(self._banks) if self._is_free(n * size, size)]

    def claim(self, request: _Request, banks: tuple[int, ...]) -> Expr:
        """Alternate among the banks, or if the places are too large for that, run across them."""
        size, steps = self._bank_rows, {b - a for a, b in pairwise(banks)}
        if max(banks) >= self._banks or len(steps) > 1 or 0 in steps:
            raise CompileError(
                f"{request.home.buffer.name} asks for banks {list(banks)}; they must be different "
                f"and evenly spaced, and the {self._scope} has banks 0 to {self._banks - 1}"
            )
        step, count = next(iter(steps), 1), len(banks)
        places = -(-request.places // count)
        rows = request.rows * places
        for offset in sorted({0, *(taken.stop % size for taken in self._taken)}):
            starts = [bank * size + offset for bank in banks[: request.places]]
            if offset + rows <= size and all(
                self._is_free(start, rows) and not request.is_cut(start, places) for start in starts
            ):
                self._taken += (range(start, start + rows) for start in starts)
                turn = request.place % count if count > 1 else ZERO
                return starts[0] + turn * step * size + request.place // count * request.rows
        return self.pack(request, range(banks[0], banks[0] + (count if step == 1 else 1)))

    def pack(self, request: _Request, banks: range) -> Expr:
        first, end = banks.start * self._bank_rows, banks.stop * self._bank_rows
        starts = {first, *(taken.stop for taken in self._taken)}
        if boundary := request.boundary:
            # The least move up that makes a place start on the next boundary.
            starts |= {start + -start % boundary % request.rows for start in starts}
            starts |= {start + -start % boundary for start in starts}
        for start in sorted(starts, key=lambda row: (request.is_cut(row, request.places), row)):
            if first <= start <= end - request.total and self._is_free(start, request.total):
                self._taken.append(range(start, start + request.total))
                return start + request.place * request.rows
        used = sum(max(min(taken.stop, end) - max(taken.start, first), 0) for taken in self._taken)
        raise CompileError(
            f"{request} rows, which do not fit in {self._scope} banks {list(banks)}: "
            f"those have {end - first} rows, and other tiles take {used}"
        )

    def _is_free(self, start: int, rows: int) -> bool:
        return all(start + rows <= taken.start or taken.stop <= start for taken in self._taken)
