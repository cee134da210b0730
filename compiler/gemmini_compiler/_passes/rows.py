"""Give the local buffers of each nest rows of their own.

Where there is room each buffer gets its own banks, and its copies alternate among them. A bank has
one port, so this keeps the operands, and the loads for the next tile, out of each other's way.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir.expressions import ZERO, Buffer, Expr, Scope, Var, flatten
from gemmini_compiler._ir.statements import Allocate, Block, For, Function, Stmt
from gemmini_compiler._ir.traversal import rewrite
from gemmini_sim._config import Config


@dataclass(frozen=True)
class _Request:
    buffer: Buffer
    rows: int
    copies: int
    loops: tuple[Var, ...]

    @property
    def total(self) -> int:
        return self.rows * self.copies

    def row(self, first: int, banks: int, bank_rows: int) -> Expr:
        """The first row of the current copy, given `banks` whole banks that start at `first`."""
        loops = [loop for loop in self.loops if loop.extent > 1]
        turn = flatten(loops, [loop.extent for loop in loops]) % self.copies if loops else ZERO
        if banks > 1 and self.rows * -(-self.copies // banks) <= bank_rows:
            return first + turn % banks * bank_rows + turn // banks * self.rows
        return first + turn * self.rows

    def __str__(self) -> str:
        copies = f"{self.copies} x " if self.copies > 1 else ""
        return f"{self.buffer.name} at loop {self.loops[-1].name} takes {copies}{self.rows}"


def assign_rows(function: Function, config: Config) -> Function:
    memories = {
        Scope.SCRATCHPAD: (config.scratchpad_banks, config.scratchpad_bank_rows),
        Scope.ACCUMULATOR: (config.accumulator_banks, config.accumulator_bank_rows),
    }
    rows: dict[Buffer, Expr] = {}
    for nest in function.body:
        requests = list(_requests((nest,), ()))
        for scope, (banks, bank_rows) in memories.items():
            if mine := [request for request in requests if request.buffer.scope == scope]:
                rows |= _place(mine, scope, banks, bank_rows)

    def rule(statement: Stmt) -> Block | None:
        if isinstance(statement, Allocate) and statement.buffer in rows:
            return (replace(statement, row=rows[statement.buffer]),)
        return None

    return replace(function, body=rewrite(function.body, rule))


def _requests(block: Block, loops: tuple[Var, ...]) -> Iterator[_Request]:
    for statement in block:
        if isinstance(statement, For):
            yield from _requests(statement.body, (*loops, statement.var))
        elif isinstance(statement, Allocate):
            if layout := statement.layout:
                copies = 1 if statement.copy is None else statement.copy.extent
                yield _Request(statement.buffer, layout.rows, copies, loops)
            yield from _requests(statement.body, loops)


def _place(
    requests: list[_Request], scope: Scope, banks: int, bank_rows: int
) -> dict[Buffer, Expr]:
    need, capacity = sum(request.total for request in requests), banks * bank_rows
    if need > capacity:
        raise CompileError(
            f"the tiles need {need} {scope} rows, and there are {capacity}: "
            + "; ".join(map(str, requests))
        )
    shares = [-(-request.total // bank_rows) for request in requests]
    packed = sum(shares) > banks
    for _ in range(banks - sum(shares)):
        wanting = [n for n, request in enumerate(requests) if shares[n] < request.copies]
        if wanting:
            shares[min(wanting, key=shares.__getitem__)] += 1
    rows, first = {}, 0
    for request, share in zip(requests, shares, strict=True):
        rows[request.buffer] = request.row(first, 0 if packed else share, bank_rows)
        first += request.total if packed else share * bank_rows
    return rows
