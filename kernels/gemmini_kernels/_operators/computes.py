"""The computes that share one block of weights: their sizes, their order and their cycles.

The last of them takes DIM cycles however few rows it has, because the next weights are preloaded
alongside it. So a ragged compute, one with the leftover rows, goes first and costs only its rows.
"""

from dataclasses import replace

from gemmini_compiler._ir import Block, For, Module, Stmt, less, rewrite, select, substitute, uses
from gemmini_kernels._operators.tiling import even_share

_LEAST_REPEATED_CYCLES = 8
"""For each of many short computes: the mesh holds few at once, and issuing one takes as long."""
_LEAST_CYCLES = 4
"""For one short compute among longer ones."""


def group_cycles(rows: int, height: int, dim: int, lines: int = 1) -> int:
    """The cycles for `lines` runs of `rows` rows on one block of weights, `height` to a compute."""
    whole, ragged = divmod(rows, height) if rows > height else (1, 0)
    each = max(min(height, rows), min(_LEAST_REPEATED_CYCLES, dim))
    return (whole * each + (ragged and max(ragged, min(_LEAST_CYCLES, dim)))) * lines + dim - each


def best_height(rows: int, dim: int, lines: int = 1) -> int:
    """The rows per compute that take the fewest cycles. Ties go to the most even split."""
    heights = range(even_share(rows, dim), min(rows, dim) + 1)
    return min(heights, key=lambda height: group_cycles(rows, height, dim, lines))


def ragged_first(module: Module) -> Module:
    """Reverse each loop over computes whose last iteration may be short."""
    return Module(tuple(replace(f, body=rewrite(f.body, _backwards)) for f in module.functions))


def _backwards(loop: Stmt) -> Block | None:
    match loop:
        case For(var, extent, (For(tensorize="matmul") as rows,)) if uses(rows.extent, var):
            last = extent - 1
            # In this form, the compiler can see that every later compute has constant rows.
            count = select(less(var, 1), substitute(rows.extent, {var: last}), rows.var.extent)
            body = substitute(rows.body, {var: last - var})
            return (replace(loop, body=(replace(rows, extent=count, body=body),)),)
    return None
