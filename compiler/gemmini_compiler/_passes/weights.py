"""Leave the weights in the array while successive matmuls use the same ones."""

from dataclasses import replace
from functools import partial

from gemmini_compiler._intrinsics import INTRINSICS
from gemmini_compiler._intrinsics.pattern import row_step
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.expressions import (
    ONE,
    ZERO,
    Binary,
    Expr,
    Var,
    affine,
    bounds,
    less,
    linear,
)
from gemmini_compiler._ir.statements import Block, For, Function, Invoke, Stmt
from gemmini_compiler._ir.traversal import find, rewrite, substitute, uses, when
from gemmini_sim import Config
from gemmini_sim._isa import FEWEST_ROWS


def keep_weights(function: Function, config: Config) -> Function:
    """Give a matmul the option `keeps`, which is 1 when the array already holds its weights."""
    transfers = tuple(find(function.body, s.Transfer))
    fills = [call for call in find(transfers, Invoke) if call.name in INTRINSICS]
    marked = rewrite(function.body, partial(_mark, config, fills))
    return replace(function, body=rewrite(marked, _peel))


def _keeping(matmul: Invoke, keeps: Expr) -> Invoke:
    return replace(matmul, options=tuple({**dict(matmul.options), "keeps": keeps}.items()))


def _is_even(count: Expr) -> bool:
    if isinstance(count, Binary) and count.op in ("min", "max"):
        return _is_even(count.left) and _is_even(count.right)
    terms, offset = linear(count)
    factors = (each % 2 == 0 or (term != count and _is_even(term)) for term, each in terms.items())
    return offset % 2 == 0 and all(factors)


def _needs_pauses(matmul: Invoke, config: Config) -> bool:
    """An odd number of rows leaves a single-ported accumulator a write behind, until a pause.

    Loading weights makes one, and so does a compute of fewer rows than the array's least.
    """
    rows = matmul.tiles[0].rows.count
    is_balanced = bounds(rows)[1] <= FEWEST_ROWS or _is_even(rows)
    return config.accumulator_single_ported and not is_balanced


def _mark(config: Config, fills: list[Invoke], loop: Stmt) -> Block | None:
    """`fills` are the computes among a tile's moves, which a pipeline puts between the others."""
    if not isinstance(loop, For):
        return None
    computes = [call for call in find(loop, Invoke) if call.name in INTRINSICS]
    if len(computes) != 1 or computes[0].name != "matmul":
        return None
    (matmul,) = computes
    path = [each for each in find(loop, Stmt) if any(c is matmul for c in find(each, Invoke))]
    around = [each for each in path if isinstance(each, For)]
    # A branch could skip the matmul that loads the weights.
    may_skip = any(isinstance(each, s.If | s.While) for each in path)
    if (
        may_skip
        or (fills and (matmul in fills or any(each.interleaves for each in around)))
        or _needs_pauses(matmul, config)
        or not _is_invariant(matmul.tiles[2], loop, around)
    ):
        return None
    marked = _keeping(matmul, less(0, affine((each.var, 1) for each in around)))
    return rewrite((loop,), lambda statement: (marked,) if statement is matmul else None)


def _is_invariant(weights: s.Tile, loop: For, around: list[For]) -> bool:
    if uses(weights, *(each.var for each in around if each.var.extent > 1)):
        return False
    return not any(
        # A called function may use the array itself.
        isinstance(each, s.Call | s.CallKernel | s.CallPacked)
        or (isinstance(each, s.Allocate) and each.buffer is weights.buffer)
        or (isinstance(each, Invoke) and each.tiles[0].buffer is weights.buffer)
        for each in find(loop, Stmt)
    )


def _peel(loop: Stmt) -> Block | None:
    """Peel the first matmul off its innermost loop, so that the others need not test `keeps`."""
    if not isinstance(loop, For) or loop.interleaves or loop.var.extent == 1:
        return None
    match loop.body:
        case (Invoke() as matmul,) if uses(matmul.index_option("keeps"), loop.var):
            var = Var(loop.var.name, loop.var.extent - 1, loop.var.reduces)
            later = substitute(_keeping(matmul, ONE), {loop.var: var + 1})
            rest = replace(loop, var=var, extent=loop.extent - 1, body=(later,))
            first = substitute(matmul, {loop.var: ZERO})
            # A last tile of one row has no stride, and would need a config_ex of its own.
            if [*map(row_step, first.tiles)] == [*map(row_step, later.tiles)]:
                return first, *when(less(1, loop.extent), (rest,))
    return None
