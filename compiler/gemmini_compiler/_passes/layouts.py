"""Choose each local buffer's layout from the way that intrinsics use it.

A command addresses whole rows, so a tile must start at the first column of a block.
"""

from dataclasses import replace

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir.expressions import Buffer, Const, Expr, Var, bounds, linear
from gemmini_compiler._ir.printer import show
from gemmini_compiler._ir.statements import Allocate, Block, Function, Invoke, Layout, Stmt, Tile
from gemmini_compiler._ir.traversal import find, rewrite
from gemmini_sim._config import Config


def choose_layouts(function: Function, config: Config) -> Function:
    tiles = {tile.buffer: tile for call in find(function.body, Invoke) for tile in call.tiles}

    def rule(statement: Stmt) -> Block | None:
        if isinstance(statement, Allocate) and statement.buffer in tiles:
            return (replace(statement, layout=_layout(tiles[statement.buffer], config.dim)),)
        return None

    return replace(function, body=rewrite(function.body, rule))


def layouts_of(function: Function) -> dict[Buffer, Layout]:
    return {each.buffer: each.layout for each in find(function.body, Allocate) if each.layout}


def _layout(tile: Tile, dim: int) -> Layout:
    down, across = tile.rows.step.index(1), tile.columns.step.index(1)
    rows, columns = bounds(tile.rows.count)[1], bounds(tile.columns.count)[1]
    if not _is_multiple(tile.origin[across], columns):
        raise CompileError(
            f"a tile of {tile.buffer.name} starts at column {show(tile.origin[across])}, "
            f"which is not always a multiple of its width, {columns}"
        )
    if not _is_multiple(tile.origin[down], rows):
        # A window that slides over the rows needs them all in one piece.
        rows = tile.buffer.shape[down]
    sizes = dict(enumerate(tile.buffer.shape))
    blocks = {across: -(-sizes.pop(across) // columns), down: -(-sizes.pop(down) // rows)}
    strides, size = {}, max(rows, dim)
    for dimension, count in (*blocks.items(), *reversed(sizes.items())):
        strides[dimension], size = Const(size), size * count
    return Layout(down, across, rows, columns, tuple(map(strides.get, sorted(strides))), size)  # type: ignore[arg-type]


def _is_multiple(index: Expr, size: int) -> bool:
    terms, offset = linear(index)
    moving = (c for term, c in terms.items() if not (isinstance(term, Var) and term.extent == 1))
    return not any(value % size for value in (offset, *moving))
