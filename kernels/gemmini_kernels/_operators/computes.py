"""The passes of the array over one block of weights: their sizes, their order and their cycles.

The last pass takes DIM cycles whatever its rows, as the next weights enter beside it. So a ragged
pass goes first, where it costs only its rows.
"""

from dataclasses import replace

from gemmini_compiler._ir import Block, For, Module, Stmt, less, rewrite, select, substitute, uses

_SHORTEST_IN_A_RUN = 8
"""Cycles. The mesh holds few passes at once, and the host needs about as long to issue one."""
_SHORTEST = 4
"""Cycles, for one pass among longer ones."""


def group_cycles(rows: int, height: int, dim: int, lines: int = 1) -> int:
    """The passes of `lines` runs of `rows` rows, `height` at a time, over one block of weights."""
    whole, ragged = divmod(rows, height) if rows > height else (1, 0)
    each = max(min(height, rows), min(_SHORTEST_IN_A_RUN, dim))
    return (whole * each + (ragged and max(ragged, min(_SHORTEST, dim)))) * lines + dim - each


def best_height(rows: int, dim: int, lines: int = 1) -> int:
    """The rows of a pass that takes the fewest cycles, and of those the most even."""
    passes = -(-rows // dim)
    heights = range(-(-rows // passes), min(rows, dim) + 1)
    return min(heights, key=lambda height: group_cycles(rows, height, dim, lines))


def ragged_first(module: Module) -> Module:
    """Run backwards each loop over passes of which the last may be short."""
    return Module(tuple(replace(f, body=rewrite(f.body, _backwards)) for f in module.functions))


def _backwards(loop: Stmt) -> Block | None:
    match loop:
        case For(var, extent, (For(tensorize="matmul") as rows,)) if uses(rows.extent, var):
            last = extent - 1
            # Said so, the rows of all but the first pass are plainly a constant.
            count = select(less(var, 1), substitute(rows.extent, {var: last}), rows.var.extent)
            body = substitute(rows.body, {var: last - var})
            return (replace(loop, body=(replace(rows, extent=count, body=body),)),)
    return None
