"""Replace each computing intrinsic by its commands, and the CONFIGs that they need."""

from dataclasses import replace
from itertools import takewhile

from gemmini_compiler._intrinsics import INTRINSICS, works_from_dram
from gemmini_compiler._intrinsics.commands import Expansion
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.expressions import Const, Var
from gemmini_compiler._ir.traversal import find, rewrite
from gemmini_sim import Config
from gemmini_sim._isa import Funct


def expand_intrinsics(function: s.Function, config: Config) -> s.Function:
    # Hardware loops of two nests overlap, so one could overwrite an operand that the other keeps.
    may_reuse = sum(map(works_from_dram, find(function.body, s.Invoke))) == 1
    body = (step for nest in function.body for step in _expand(nest, config, may_reuse))
    return replace(function, body=tuple(body))


def _expand(nest: s.Stmt, config: Config, may_reuse: bool) -> s.Block:
    allocs = {each.buffer: each for each in find(nest, s.Allocate)}
    repetitions = _repetitions(nest)
    setup: list[s.Stmt] = []

    def rule(call: s.Stmt) -> s.Block | None:
        if not (isinstance(call, s.Invoke) and call.name in INTRINSICS):
            return None
        intrinsic = INTRINSICS[call.name]
        commands = Expansion(config, call.site, allocs, repetitions if may_reuse else None)
        intrinsic.emit(commands, call)
        if intrinsic.takes_sums and repetitions is not None:
            # Any other command between two hardware loops would keep them from overlapping.
            setup.extend(takewhile(_is_config, commands.block))
        return tuple(commands.block[len(setup) :])

    body = rewrite((nest,), rule)
    return *setup, *body


def _is_config(statement: s.Stmt) -> bool:
    return isinstance(statement, s.Command) and statement.funct == Funct.CONFIG


def _repetitions(nest: s.Stmt) -> list[Var] | None:
    """A nest's loop variables, if its extents are constant and it holds only one intrinsic."""
    loops = []
    while isinstance(nest, s.For) and isinstance(nest.extent, Const) and len(nest.body) == 1:
        loops += [nest.var] if nest.var.extent > 1 else []
        nest = nest.body[0]
    return loops if isinstance(nest, s.Invoke) else None
