"""Lower prologue and epilogue pragmas to ordinary calls, so that no back end sees a pragma."""

from dataclasses import replace

from gemmini_compiler._externs import FENCE, find_extern
from gemmini_compiler._ir.statements import Block, Call, For, Function, Pragma, Stmt
from gemmini_compiler._ir.traversal import rewrite
from gemmini_sim import Config
from gemmini_sim._host import Site


def lower_pragmas(function: Function, config: Config) -> Function:
    return replace(function, body=rewrite(function.body, _lower))


def _lower(loop: Stmt) -> Block | None:
    if not isinstance(loop, For):
        return None
    for name in {*loop.prologue, *loop.epilogue} - {FENCE}:
        find_extern(name)
    return (
        *(_call(name, f"before loop {loop.var.name}") for name in loop.prologue),
        replace(loop, prologue=(), epilogue=()),
        *(_call(name, f"after loop {loop.var.name}") for name in loop.epilogue),
    )


def _call(name: str, where: str) -> Call:
    return Call(str(name), Site(f"{where} ({name.line})" if isinstance(name, Pragma) else where))
