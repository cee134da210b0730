"""One preload and compute: a product of at most DIM x DIM x DIM, in either dataflow."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmini_compiler._errors import CompileError
from gemmini_compiler._intrinsics.commands import Expansion
from gemmini_compiler._intrinsics.intrinsic import Intrinsic, most, widened
from gemmini_compiler._intrinsics.pattern import Pattern, is_transposed, match_nest, row_step
from gemmini_compiler._ir.dtypes import types_of
from gemmini_compiler._ir.expressions import Buffer, Load, Scope, Var
from gemmini_compiler._ir.operands import word
from gemmini_compiler._ir.statements import Invoke, Stmt, Tile
from gemmini_sim import Config
from gemmini_sim import _isa as isa


def product_pattern(config: Config, size: int, operands: Scope, result: Scope) -> Pattern:
    narrow, wide = types_of(config)
    i, j, k = Var("i", size), Var("j", size), Var("k", size, reduces=True)
    a = Load(Buffer("a", (size, size), narrow, operands), (i, k))
    b = Load(Buffer("b", (size, size), narrow, operands), (k, j))
    c = Load(Buffer("c", (size, size), wide, result), (i, j))
    return Pattern((i, j, k), c, a.astype(wide) * b.astype(wide), (a, b), owner="the array")


def check_transposes(a: Tile, b: Tile, stationary_weights: bool) -> None:
    """There is one transposer. Output-stationary needs it for an A that is not transposed."""
    if is_transposed(b) and is_transposed(a) == stationary_weights:
        first, second = a.buffer.name, b.buffer.name
        raise CompileError(
            f"{first} and {second} are both transposed, which only output-stationary allows"
            if stationary_weights
            else f"{second} is transposed and {first} is not, which only weight-stationary allows"
        )


def _match(stationary_weights: bool, loop: Stmt, config: Config) -> Invoke:
    if config.dataflow == "ws" and not stationary_weights:
        raise CompileError("this configuration has only the weight-stationary dataflow")
    stationary_weights &= config.dataflow != "os"
    pattern = product_pattern(config, config.dim, Scope.SCRATCHPAD, Scope.ACCUMULATOR)
    found = match_nest(pattern, loop)
    c, a, b = found.tiles
    check_transposes(a, b, stationary_weights)
    row_step(a)  # Called for its check.
    # An output-stationary result with a stride lands outside the rows that the reservation
    # station tracks for it.
    for tile in (b,) if stationary_weights else (b, c):
        if row_step(tile) > 1:
            raise CompileError(
                f"the rows of {tile.buffer.name} are {row_step(tile)} apart; only the left "
                "operand's and a weight-stationary result's may have a stride"
            )
    if row_step(c) % 2 == 0 and config.accumulator_single_ported and most(c.rows.count) > 1:
        raise CompileError(
            f"the rows of {c.buffer.name} are {row_step(c)} apart, which a single-ported "
            "accumulator cannot keep up with; the distance must be odd"
        )
    name = "matmul" if stationary_weights else "matmul_os"
    return Invoke(name, found.tiles, (("adds", found.adds),), found.site)


def _emit(p: Expansion, call: Invoke) -> None:
    stationary_weights = call.name == "matmul"
    c, a, b = map(p.operand, call.tiles)
    p.config_ex(
        "ws" if stationary_weights else "os",
        a_stride=row_step(call.tiles[1]),
        c_stride=row_step(call.tiles[0]),
        a_transpose=is_transposed(call.tiles[1]),
        b_transpose=is_transposed(call.tiles[2]),
    )
    (rows, columns), depth, dim = c.shape, a.shape[1], p.config.dim
    result = c.address + word((isa.ACCUMULATE, call.index_option("adds")))
    if not stationary_weights:
        # Send every product to the accumulator: a longer sum could overflow the PEs' registers.
        p.preload(p.GARBAGE, result, dim, dim, columns, rows)
        p.compute_preloaded(a.address, b.address, depth, rows, columns, depth)
        return
    keeps = call.index_option("keeps")  # Whether the array already holds these weights.
    with p.when(keeps):
        p.preload(p.GARBAGE, result, dim, dim, columns, rows)
        p.compute_accumulated(a.address, p.GARBAGE, depth, rows)
    with p.when(~keeps):
        p.preload(b.address, result, columns, depth, columns, rows)
        p.compute_preloaded(a.address, p.GARBAGE, depth, rows)


def _meaning(views: list[NDArray[Any]], options: dict[str, Any]) -> None:
    c, a, b = views
    with np.errstate(all="ignore"):
        product = widened(a) @ widened(b)
        c[...] = c + product if options.get("adds") else product


PRODUCTS = {
    "matmul": Intrinsic(partial(_match, True), _emit, _meaning),
    "matmul_os": Intrinsic(partial(_match, False), _emit, _meaning),
}
