"""Choose each local buffer's layout from the way that intrinsics use it.

A command addresses whole rows, so a tile must start at the first column of a block.
"""

from dataclasses import replace

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir.expressions import Buffer, Const, Expr, Scope, Var, bounds, linear
from gemmini_compiler._ir.printer import show
from gemmini_compiler._ir.statements import Allocate, Block, Function, Invoke, Layout, Stmt, Tile
from gemmini_compiler._ir.traversal import find, rewrite
from gemmini_sim import Config


def choose_layouts(function: Function, config: Config) -> Function:
    calls = (call for call in find(function.body, Invoke) if call.name != "pool")
    tiles = {tile.buffer: tile for call in calls for tile in call.tiles}

    def rule(alloc: Stmt) -> Block | None:
        if not isinstance(alloc, Allocate) or alloc.buffer.scope == Scope.DRAM:
            return None
        tile = tiles.get(alloc.buffer)
        if alloc.layout:
            if tile:
                _check_agreement(tile, alloc.layout, config.dim)
            return None
        layout = _for_tile(tile, config.dim) if tile else _plain(alloc.buffer, config.dim)
        return (replace(alloc, layout=layout),)

    return replace(function, body=rewrite(function.body, rule))


def check_column(buffer: Buffer, column: Expr, width: int) -> None:
    if not is_multiple(column, width):
        raise CompileError(
            f"a tile of {buffer.name} starts at column {show(column)}, "
            f"which is not always a multiple of its width, {width}"
        )


def is_multiple(index: Expr, size: int) -> bool:
    terms, offset = linear(index)
    moving = (c for term, c in terms.items() if not (isinstance(term, Var) and term.extent == 1))
    return not any(value % size for value in (offset, *moving))


def _dimensions(tile: Tile) -> list[tuple[int, int]]:
    """The buffer's dimension and the largest count, for the local rows and then the columns."""
    spans = (tile.rows, tile.columns)
    if not all(any(span.step) for span in spans):
        raise CompileError(f"{tile.buffer.name} needs a dimension of rows and one of columns")
    return sorted((span.step.index(max(span.step)), bounds(span.count)[1]) for span in spans)


def _for_tile(tile: Tile, dim: int) -> Layout:
    (down, rows), (across, columns) = _dimensions(tile)
    columns = min(columns, dim)
    check_column(tile.buffer, tile.origin[across], columns)
    # A multi-block mvout needs its blocks DIM rows apart. All else is best with contiguous rows.
    chunked = (
        tile.buffer.scope == Scope.ACCUMULATOR
        and rows <= dim
        and max(tile.rows.step) == 1
        and is_multiple(tile.origin[down], rows)
    )
    return _layout(tile.buffer, down, across, rows if chunked else None, columns, dim)


def _plain(buffer: Buffer, dim: int) -> Layout:
    """The layout of a buffer that no intrinsic but a move touches."""
    if len(buffer.shape) < 2:
        raise CompileError(f"{buffer.name} needs a dimension of rows and one of columns")
    return _layout(buffer, len(buffer.shape) - 2, len(buffer.shape) - 1, None, dim, dim)


def _layout(
    buffer: Buffer, down: int, across: int, chunk: int | None, columns: int, dim: int
) -> Layout:
    sizes = dict(enumerate(buffer.shape))
    rows = chunk or sizes[down]
    blocks = {across: -(-sizes.pop(across) // columns), down: -(-sizes.pop(down) // rows)}
    strides, size = {}, max(rows, dim)
    for dimension, count in (*blocks.items(), *reversed(sizes.items())):
        strides[dimension], size = Const(size), size * count
    return Layout(down, across, rows, columns, tuple(strides[n] for n in sorted(strides)), size)


def _check_agreement(tile: Tile, layout: Layout, dim: int) -> None:
    (down, _), (across, _) = _dimensions(tile)
    if (down, across) != (layout.row_dimension, layout.column_dimension):
        raise CompileError(
            f"{tile.buffer.name} is pooled, so an intrinsic's rows must run along its image's "
            "width and its columns along the channels"
        )
    check_column(tile.buffer, tile.origin[across], layout.block_columns)
