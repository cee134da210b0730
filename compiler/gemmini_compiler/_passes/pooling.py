"""Turn the maximum over a window of a local image into pooling mvouts."""

import math
from dataclasses import replace

from gemmini_compiler._errors import CompileError
from gemmini_compiler._intrinsics.conversions import is_zero, store_options
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir import traversal
from gemmini_compiler._ir.conditions import as_padding, conjuncts, facts
from gemmini_compiler._ir.expressions import Buffer, Expr, Load, Scope, linear
from gemmini_compiler._ir.operands import element_stride
from gemmini_compiler._ir.printer import show
from gemmini_compiler._ir.statements import Block, For, Options, Span, Store, Tile
from gemmini_compiler._ir.tiles import cut, tile_of
from gemmini_compiler._ir.traversal import find, perfect_nest, substitute, uses
from gemmini_compiler._passes.layouts import check_column
from gemmini_sim import Config

MOST_POOL_WINDOW = 3
"""config_st has two bits each for the window's size, its stride and each pad."""
MOST_POOLED_PIXELS = 255
"""config_st has eight bits for each count of pixels."""
_ONLY_PIXELS = "it takes the maximum over y and x only, for each channel"


def select_pooling(function: s.Function, config: Config) -> s.Function:
    layouts: dict[Buffer, s.Layout] = {}

    def pool(loop: For) -> Block | None:
        loops, (store, *others) = perfect_nest(loop)
        if others or not isinstance(store, Store) or store.op != "max":
            return None
        cell = next((e for e in find(store.value, Load) if e.buffer.scope != Scope.DRAM), None)
        if cell is None:
            return None
        try:
            body, layouts[cell.buffer] = _pool(loops, store, cell, config)
        except CompileError as reason:
            raise CompileError(
                f"loop {loop.var.name} of {store.buffer.name} is not a pooling store: {reason}"
            ) from None
        return body

    def lay_out(alloc: s.Stmt) -> Block | None:
        if isinstance(alloc, s.Allocate) and alloc.buffer in layouts:
            return (replace(alloc, layout=layouts[alloc.buffer]),)
        return None

    body = traversal.rewrite_nests(function.body, pool)
    return replace(function, body=traversal.rewrite(body, lay_out))


class _Axis:
    """The image's y or x axis, along which a tile's index is `stride * output + tap + offset`."""

    def __init__(self, index: Expr, size: int, loops: list[For], edges: list[Expr]) -> None:
        steps = linear(index)[0]
        taps = [loop for loop in loops if loop.var.reduces and loop.var in steps]
        outputs = [loop for loop in loops if not loop.var.reduces and loop.var in steps]
        if len(taps) != 1 or steps[taps[0].var] != 1 or not outputs:
            raise CompileError(
                f"{show(index)} is not a window that slides; the tile must lie outside the loops "
                "over y, x, the channels and the window, which cannot be fused"
            )
        self.tap, self.output = taps[0], outputs[-1]
        self.stride = steps[self.output.var]
        self.offset = index - self.tap.var - self.stride * self.output.var
        self.pixels: Expr = x.Const(size)
        """How many of the tile's pixels lie in the image."""
        own = self.tap.var, self.output.var
        for edge in [edge for edge in edges if uses(edge, *own)]:
            edges.remove(edge)
            if not uses(edge + index, *own):
                self.pixels = x.minimum(self.pixels, edge + index + 1)
            elif uses(edge - index, *own) or x.bounds(edge - index)[0] < 0:
                raise CompileError(f"its padding is not at the edge of {show(index)}")
        reach = self.offset + self.stride * (self.output.extent - 1) + self.tap.extent
        self.is_whole = not uses(reach, *(loop.var for loop in loops if loop.var.extent > 1))
        """Whether one store covers the tile along this axis."""
        # This matches the tile that `box_of` gives a producer.
        if self.is_whole and not isinstance(self.output.extent, x.Const):
            units = {loop.var: x.ZERO for loop in loops}
            self.pixels = x.minimum(self.pixels, substitute(reach, units))


def _pool(loops: list[For], store: Store, cell: Load, config: Config) -> tuple[Block, s.Layout]:
    buffer = cell.buffer
    value, edges = _unpadded(store.value)
    if value.dtype != "int8" or len(buffer.shape) < 3:
        raise CompileError("it takes an int8 image whose last dimensions are y, x and channels")
    options = store_options(value, cell, store.buffer, config)
    *_, y_index, x_index, channel = cell.indices
    down = _Axis(y_index, buffer.shape[-3], loops, edges)
    across = _Axis(x_index, buffer.shape[-2], loops, edges)
    channels = [loop for loop in loops if linear(channel)[0].get(loop.var) == 1]
    if edges or not channels:
        raise CompileError(_ONLY_PIXELS)
    rest = _remaining(loops, [down.output, across.output, channels[-1], down.tap, across.tap])
    _check_window(down, across, buffer)
    body = _stores(store, cell, options, down, across, channels[-1], config.dim)
    for loop in reversed(rest):
        body = (replace(loop, body=body),)
    return body, _layout(buffer, across.pixels, config.dim)


def _unpadded(value: Expr) -> tuple[Expr, list[Expr]]:
    """A pixel's value without its padding, and indices that are at least 0 inside the image."""
    if not isinstance(value, x.Select):
        return value, []
    padding = as_padding(value)
    edges = facts(padding.condition)
    if not is_zero(padding.otherwise) or len(edges) < len(conjuncts(padding.condition)):
        raise CompileError("the hardware pads only with 0, at the image's edges")
    return padding.chosen, edges


def _remaining(loops: list[For], taken: list[For]) -> list[For]:
    """The loops that remain around the stores once those in `taken` are consumed."""
    rest = [loop for loop in loops if loop not in taken]
    if any(loop.var.reduces for loop in rest):
        raise CompileError(_ONLY_PIXELS)
    if uses(tuple(each.extent for each in rest), *(loop.var for loop in taken)):
        raise CompileError("the loops over its pixels and channels must be innermost")
    first = min(map(loops.index, taken))
    for loop in loops[first:]:
        if loop.prologue or loop.epilogue or loop.interleaves:
            raise CompileError(
                f"loop {loop.var.name} carries a pragma or the pipeline, and the store consumes "
                f"it; use a loop outside {loops[first].var.name}"
            )
    return rest


def _stores(
    store: Store, cell: Load, options: Options, down: _Axis, across: _Axis, lanes: For, dim: int
) -> Block:
    """One store for each block of the channels that `lanes` runs over."""
    *others, _, _, channel = cell.indices
    by_channels, left, channels = cut(lanes, dim)
    target = substitute(Load(store.buffer, store.indices), {lanes.var: left + channels.var})
    dram = _destination(target, down.output, across.output, channels)
    # With the image too wide for the command's field, each pooled row is a store of its own.
    line, pixel = element_stride(dram, 0), element_stride(dram, 1)
    whole = line % pixel == 0 and line // pixel <= MOST_POOLED_PIXELS
    by_rows, top, rows = cut(down.output, MOST_POOLED_PIXELS if whole else 1)
    target = substitute(target, {down.output.var: top + rows.var})
    dram = _destination(target, rows, across.output, channels)

    y, column = down.offset + down.stride * top, substitute(channel, {lanes.var: left})
    check_column(cell.buffer, column, dim)
    start = x.maximum(y, 0), x.maximum(across.offset, 0)
    bottom = x.minimum(down.pixels, y + down.stride * (rows.extent - 1) + down.tap.extent)
    units = [tuple(int(n == d) for n in range(-len(cell.indices), 0)) for d in (-3, -2, -1)]
    counts = bottom - start[0], across.pixels - start[1], channels.extent
    local = Tile(cell.buffer, (*others, *start, column), tuple(map(Span, units, counts)))
    window = ("size", down.tap.extent), ("stride", x.Const(down.stride))
    pads = ("top", start[0] - y), ("left", start[1] - across.offset)
    pool = s.Invoke("pool", (dram, local), options + window + pads, store.site)
    return by_rows(by_channels((pool,)))


def _check_window(down: _Axis, across: _Axis, buffer: Buffer) -> None:
    size = down.tap.extent
    if not isinstance(size, x.Const) or (size, down.stride) != (across.tap.extent, across.stride):
        raise CompileError("its window and its stride must be the same in y and x, and unsplit")
    if max(size.value, down.stride) > MOST_POOL_WINDOW:
        raise CompileError(f"its window and its stride can be at most {MOST_POOL_WINDOW}")
    if max(buffer.shape[-3:-1]) > MOST_POOLED_PIXELS:
        raise CompileError(f"a tile can be at most {MOST_POOLED_PIXELS} pixels high and wide")
    # The command has one field for both the tile's width and the stride between its lines.
    if not across.is_whole:
        raise CompileError("one store must cover the tile's width; split x only outside the tile")


def _destination(element: Load, rows: For, columns: For, channels: For) -> Tile:
    tile = tile_of(element, rows, columns, channels)
    if tile and element_stride(tile, 2) == 1 and all(element_stride(tile, n) > 0 for n in (0, 1)):
        return tile
    raise CompileError("its channels must be adjacent in DRAM, and its pixels evenly spaced")


def _layout(buffer: Buffer, width: Expr, dim: int) -> s.Layout:
    """Each block of channels is one dense image, `width` pixels wide."""
    *others, height, most, channels = buffer.shape
    plane = max(height * most, dim)
    rows = plane * -(-channels // dim)
    outer = (x.Const(rows * math.prod(others[n + 1 :])) for n in range(len(others)))
    strides = (*outer, width, x.ZERO, x.Const(plane))
    return s.Layout(len(others) + 1, len(others) + 2, most, dim, strides, rows * math.prod(others))
