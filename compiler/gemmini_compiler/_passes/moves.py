"""Turn the loops that copy to and from local buffers into the widest moves that the DMA takes."""

from dataclasses import replace

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.expressions import Expr, Load, Scope, Var
from gemmini_compiler._ir.printer import show
from gemmini_compiler._ir.statements import Block, For, Function, Invoke, Layout, Stmt, Store, Tile
from gemmini_compiler._ir.tiles import tile_of
from gemmini_compiler._ir.traversal import find, perfect_nest, rewrite
from gemmini_compiler._passes.layouts import layouts_of
from gemmini_sim._config import Config

_Options = tuple[tuple[str, Expr | float], ...]


def select_moves(function: Function, config: Config) -> Function:
    layouts = layouts_of(function)

    def rule(loop: Stmt) -> Block | None:
        if not isinstance(loop, For):
            return None
        loops, (store, *others) = perfect_nest(loop)
        if len(loops) != 2 or others or not isinstance(store, Store):
            return None
        for access in (Load(store.buffer, store.indices), *find(store.value, Load)):
            if access.buffer in layouts:
                return _moves(loops, store, access, layouts[access.buffer], config)
        return None

    return replace(function, body=rewrite(function.body, rule))


def _moves(loops: list[For], store: Store, local: Load, layout: Layout, config: Config) -> Block:
    inward = store.buffer is local.buffer
    if inward:
        assert isinstance(store.value, Load)
        remote = store.value
    else:
        remote = Load(store.buffer, store.indices)
    options = () if inward else _store_options(store, local)

    by_variable: dict[Expr, For] = {loop.var: loop for loop in loops}
    rows = by_variable[local.indices[layout.row_dimension]]
    columns = by_variable[local.indices[layout.column_dimension]]
    near, far = tile_of(local, rows, columns), tile_of(remote, rows, columns)
    if near is None or far is None or not _has_contiguous_rows(far, columns.var):
        raise CompileError(
            f"the DMA cannot move {show(remote)}: the intrinsic's columns ({columns.var.name}) "
            "must be adjacent in DRAM, and its rows evenly spaced, in rising order"
        )

    height = min(layout.block_rows, config.dim)
    width = layout.block_columns
    # An int32 move is one block wide, and a store's blocks are always DIM rows apart.
    if (
        remote.dtype == "int8"
        and width == config.dim
        and (inward or layout.block_rows <= config.dim)
    ):
        width = max(config.dma_max_bytes, width)
    down, across = _counter(rows, height), _counter(columns, width)
    near, far = (_piece(tile, down, height, across, width) for tile in (near, far))
    name, tiles = ("mvin", (near, far)) if inward else ("mvout", (far, near))
    body: Block = (Invoke(name, tiles, options, store.site),)
    for counter, loop, size in ((across, columns, width), (down, rows, height)):
        if isinstance(counter, Var):
            body = (For(counter, x.ceil_div(loop.extent, size), body),)
    return body


def _has_contiguous_rows(tile: Tile, column: Var) -> bool:
    down, across = (x.flatten(s, tile.buffer.shape) for s in (tile.rows.step, tile.columns.step))
    return (across == x.ONE or column.extent == 1) and x.bounds(down)[0] >= 0


def _counter(loop: For, size: int) -> Expr:
    count = -(-loop.var.extent // size)
    return Var(loop.var.name, count) if count > 1 else x.ZERO


def _piece(tile: Tile, down: Expr, height: int, across: Expr, width: int) -> Tile:
    top, left = down * height, across * width
    steps = zip(tile.origin, tile.rows.step, tile.columns.step, strict=True)
    return replace(
        tile,
        origin=tuple(start + top * r + left * c for start, r, c in steps),
        spans=(
            replace(tile.rows, count=x.minimum(height, tile.rows.count - top)),
            replace(tile.columns, count=x.minimum(width, tile.columns.count - left)),
        ),
    )


def _store_options(store: Store, local: Load) -> _Options:
    """The settings with which the store path computes `store.value` from an accumulator cell."""
    value, zero = store.value, x.Const(0, local.dtype)
    if value == local:
        return ()
    if isinstance(value, x.Requantize) and local.buffer.scope == Scope.ACCUMULATOR:
        if value.value == local:
            return (("scale", value.scale),)
        if value.value in (x.binary("max", local, zero), x.binary("max", zero, local)):
            return ("scale", value.scale), ("relu", x.ONE)
    raise CompileError(
        f"the accelerator cannot store {show(value)} to {store.buffer.name}: it stores a sum, "
        "requantize(sum, scale) or requantize(maximum(sum, 0), scale), "
        "where the sum may have one int32 tensor added to it"
    )
