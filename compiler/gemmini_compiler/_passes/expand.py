"""Replace each computing intrinsic by its commands, after the configuration that they need."""

from dataclasses import replace
from itertools import takewhile

from gemmini_compiler._intrinsics import INTRINSICS, works_from_dram
from gemmini_compiler._intrinsics.commands import Expansion
from gemmini_compiler._ir.expressions import Const, Var
from gemmini_compiler._ir.statements import (
    Allocate,
    Block,
    Command,
    For,
    Function,
    Invoke,
    Stmt,
)
from gemmini_compiler._ir.traversal import find, rewrite
from gemmini_sim import Config
from gemmini_sim._isa import Funct


def expand_intrinsics(function: Function, config: Config) -> Function:
    # Loops of two nests overlap, and one could load a half in which the other keeps an operand.
    may_reuse = sum(map(works_from_dram, find(function.body, Invoke))) == 1
    body = (step for nest in function.body for step in _expand(nest, config, may_reuse))
    return replace(function, body=tuple(body))


def _expand(nest: Stmt, config: Config, may_reuse: bool) -> Block:
    homes = {each.buffer: each for each in find(nest, Allocate)}
    repetitions = _repetitions(nest)
    setup: list[Stmt] = []

    def rule(call: Stmt) -> Block | None:
        if not (isinstance(call, Invoke) and call.name in INTRINSICS):
            return None
        intrinsic = INTRINSICS[call.name]
        commands = Expansion(config, call.site, homes, repetitions if may_reuse else None)
        intrinsic.emit(commands, call)
        if intrinsic.takes_sums and repetitions is not None:
            # Any other command between two hardware loops would keep them from overlapping.
            setup.extend(takewhile(_configures, commands.block))
        return tuple(commands.block[len(setup) :])

    body = rewrite((nest,), rule)
    return *setup, *body


def _configures(statement: Stmt) -> bool:
    return isinstance(statement, Command) and statement.funct == Funct.CONFIG


def _repetitions(nest: Stmt) -> list[Var] | None:
    """The loops of a nest, if they are of fixed length and hold nothing but one intrinsic."""
    loops = []
    while isinstance(nest, For) and isinstance(nest.extent, Const) and len(nest.body) == 1:
        loops += [nest.var] if nest.var.extent > 1 else []
        nest = nest.body[0]
    return loops if isinstance(nest, Invoke) else None
