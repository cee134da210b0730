"""Unroll the loops that are marked or that run once, and remove constant and empty branches."""

from dataclasses import replace

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.expressions import ZERO, Const, bounds, less
from gemmini_compiler._ir.statements import Block, For
from gemmini_compiler._ir.traversal import find, rewrite, substitute, when
from gemmini_sim import Config

_MOST_UNROLLED = 10_000
"""The most statements from one loop. Far fewer already overflow the host's instruction cache."""


def simplify(function: s.Function, config: Config) -> s.Function:
    """Pragmas must have been lowered: they would vanish with their loops."""
    single = {loop.var: ZERO for loop in find(function.body, For) if loop.var.extent == 1}

    def unwrap(loop: s.Stmt) -> Block | None:
        if not isinstance(loop, For):
            return None
        return loop.body if loop.var in single else unrolled(loop) if loop.unroll else None

    body = substitute(rewrite(function.body, unwrap), single)
    return replace(function, body=rewrite(body, decide))


def unrolled(loop: For) -> Block:
    steps = bounds(loop.extent)[1]
    if (size := steps * sum(1 for _ in find(loop.body, s.Stmt))) > _MOST_UNROLLED:
        raise CompileError(
            f"unrolling loop {loop.var.name} gives {size} statements; the most is {_MOST_UNROLLED}"
        )
    copies = (
        when(less(n, loop.extent), substitute(loop.body, {loop.var: Const(n)}))
        for n in range(steps)
    )
    return tuple(statement for copy in copies for statement in copy)


def decide(branch: s.Stmt) -> Block | None:
    if isinstance(branch, s.If) and (isinstance(branch.condition, Const) or not branch.body):
        return when(branch.condition, branch.body, branch.otherwise)
    return None
