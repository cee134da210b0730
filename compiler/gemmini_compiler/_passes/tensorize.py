"""Replace each marked loop by its intrinsic, after checking that the two compute the same."""

from dataclasses import replace

from gemmini_compiler._errors import CompileError
from gemmini_compiler._intrinsics import lookup
from gemmini_compiler._ir.statements import Block, For, Function, Stmt
from gemmini_compiler._ir.traversal import rewrite
from gemmini_sim._config import Config


def tensorize(function: Function, config: Config) -> Function:
    def rule(loop: Stmt) -> Block | None:
        if not (isinstance(loop, For) and loop.tensorize):
            return None
        intrinsic = lookup(loop.tensorize)
        try:
            return (intrinsic.match(loop, config),)
        except CompileError as reason:
            raise CompileError(
                f"loop {loop.var.name} is not the intrinsic {loop.tensorize}: {reason}"
            ) from None

    return replace(function, body=rewrite(function.body, rule))
