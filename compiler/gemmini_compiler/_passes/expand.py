"""Replace each computing intrinsic by its commands, after the configuration that they need."""

from dataclasses import replace

from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.operands import local_operand, word
from gemmini_compiler._ir.statements import Block, Command, Invoke
from gemmini_compiler._ir.traversal import find, rewrite, when
from gemmini_sim._config import Config
from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.encoding import Funct, Selector


def expand_intrinsics(function: s.Function, config: Config) -> s.Function:
    homes = {each.buffer: each for each in find(function.body, s.Allocate)}
    garbage = word((e.LOCAL_ADDRESS, e.GARBAGE), (e.COLUMNS, config.dim), (e.ROWS, config.dim))

    def rule(call: s.Stmt) -> Block | None:
        if not (isinstance(call, Invoke) and call.name == "matmul"):
            return None
        rs1 = word(
            (e.SELECTOR, Selector.EXECUTE),
            (e.WEIGHT_STATIONARY, 1),
            (e.A_STRIDE, 1),
            (e.EXECUTE_SCALE, e.ONE),
        )
        c, a, b = (local_operand(tile, homes[tile.buffer]) for tile in call.tiles)
        c += word((e.ACCUMULATE, call.index_option("adds")))
        kept, fresh = (
            (Command(Funct.PRELOAD, weights, c, call.site), Command(f, a, garbage, call.site))
            for weights, f in ((garbage, Funct.COMPUTE_ACCUMULATED), (b, Funct.COMPUTE_PRELOADED))
        )
        setup = Command(Funct.CONFIG, rs1, word((e.C_STRIDE, 1)), call.site)
        return setup, *when(call.index_option("keeps"), kept, fresh)

    return replace(function, body=rewrite(function.body, rule))
