"""Remove loops that run once and branches that always go one way."""

from dataclasses import replace

from gemmini_compiler._ir.expressions import ZERO, Const
from gemmini_compiler._ir.statements import Allocate, Block, For, Function, If, Stmt
from gemmini_compiler._ir.traversal import find, rewrite, substitute
from gemmini_sim._config import Config


def simplify(function: Function, config: Config) -> Function:
    """Pragmas must have been lowered: they would vanish with their loops."""
    single = {loop.var: ZERO for loop in find(function.body, For) if loop.var.extent == 1}

    def unwrap(loop: Stmt) -> Block | None:
        once = isinstance(loop, For) and loop.var in single
        return (
            loop.body
            if isinstance(loop, For | Allocate) and (once or isinstance(loop, Allocate))
            else None
        )

    body = substitute(rewrite(function.body, unwrap), single)
    return replace(function, body=rewrite(body, _decide))


def _decide(branch: Stmt) -> Block | None:
    if isinstance(branch, If) and isinstance(branch.condition, Const):
        return branch.body if branch.condition.value else branch.otherwise
    return None
