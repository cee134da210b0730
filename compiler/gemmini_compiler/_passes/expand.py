"""Replace each computing intrinsic by its commands, after the configuration that they need."""

from dataclasses import replace

from gemmini_compiler._intrinsics import INTRINSICS
from gemmini_compiler._intrinsics.commands import Commands
from gemmini_compiler._ir.statements import Allocate, Block, Function, Invoke, Stmt
from gemmini_compiler._ir.traversal import find, rewrite
from gemmini_sim._config import Config


def expand_intrinsics(function: Function, config: Config) -> Function:
    homes = {each.buffer: each for each in find(function.body, Allocate)}

    def rule(call: Stmt) -> Block | None:
        if not (isinstance(call, Invoke) and call.name in INTRINSICS):
            return None
        commands = Commands(config, homes, call.site)
        INTRINSICS[call.name].emit(commands, call)
        return tuple(commands._block)

    return replace(function, body=rewrite(function.body, rule))
