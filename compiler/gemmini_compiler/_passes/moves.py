"""Turn the loops that copy to and from local buffers into the widest moves that the DMA takes."""

from dataclasses import replace

import numpy as np

from gemmini_compiler._errors import CompileError
from gemmini_compiler._intrinsics.conversions import (
    is_zero,
    load_options,
    store_options,
    varying_scale,
)
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.conditions import all_of, as_padding, conjuncts, margin
from gemmini_compiler._ir.dtypes import ELEMENT_BYTES, storage, types_of
from gemmini_compiler._ir.expressions import Buffer, Expr, Load, Var, linear
from gemmini_compiler._ir.operands import element_stride
from gemmini_compiler._ir.printer import show
from gemmini_compiler._ir.statements import Block, For, Store, Tile
from gemmini_compiler._ir.tiles import cut, tile_of
from gemmini_compiler._ir.traversal import find, perfect_nest, rewrite_nests, substitute, uses, when
from gemmini_compiler._passes.layouts import check_column, is_multiple
from gemmini_sim import Config

_Fills = dict[Expr | Buffer, Buffer]
"""Constants that the DMA loads in place of what it cannot repeat along a row: a padding value other
than 0, or each element of another constant."""


def select_moves(function: s.Function, config: Config) -> s.Function:
    allocs = {each.buffer: each for each in find(function.body, s.Allocate) if each.layout}
    fills: _Fills = {}

    def rule(loop: For) -> Block | None:
        loops, (store, *others) = perfect_nest(loop)
        if others or not isinstance(store, Store) or store.adds != x.ZERO:
            return None
        if any(each.prologue or each.epilogue for each in loops[1:]):
            return None
        for access in (Load(store.buffer, store.indices), *find(store.value, Load)):
            if access.buffer in allocs:
                try:
                    return _Copy(loops, store, allocs[access.buffer], fills, config).moves()
                except CompileError as reason:
                    where = store.site.where if store.site else f"in loop {loop.var.name}"
                    raise CompileError(f"{where}, {reason}") from None
        return None

    body = rewrite_nests(function.body, rule)
    return replace(function, body=body, constants=(*function.constants, *fills.values()))


class _Irregular(CompileError):
    """The elements' addresses do not fit the pattern of a single move."""


class _Copy:
    def __init__(
        self, loops: list[For], store: Store, alloc: s.Allocate, fills: _Fills, config: Config
    ) -> None:
        assert alloc.layout is not None
        self._loops, self._store, self._config = list(loops), store, config
        self._buffer, self._fills = alloc.buffer, fills
        self._outermost = loops[0]
        self._layout, self._most_columns = alloc.layout, alloc.move_columns
        self._is_load = store.buffer is alloc.buffer
        self._is_chunked = alloc.layout.block_rows < alloc.buffer.shape[alloc.layout.row_dimension]
        self._repeats: tuple[For, ...] = ()

    def moves(self) -> Block:
        layout = self._layout
        self._take_repeats()
        columns = self._take(layout.column_dimension)
        rows = self._take(layout.row_dimension)
        indices = self._local(self._store).indices
        column, row = indices[layout.column_dimension], indices[layout.row_dimension]
        origin = {loop.var: x.ZERO for loop in (rows, columns, *self._repeats)}
        check_column(self._buffer, substitute(column, origin), layout.block_columns)
        height = min(layout.block_rows, self._config.dim)
        if self._is_chunked and not is_multiple(substitute(row, origin), layout.block_rows):
            height = 1
        scale = varying_scale(self._store.value)
        if scale is not None and uses(scale, columns.var):
            raise CompileError(
                f"{show(scale)} varies along a row of {self._buffer.name}, but a store has one "
                "scale; give each scale rows of its own"
            )
        try:
            body = self._pieces(rows, height, columns, self._width())
        except _Irregular:
            body = self._pieces(rows, height, columns, layout.block_columns)
        for loop in reversed(self._loops):
            body = (replace(loop, body=body, prologue=(), epilogue=()),)
        first = self._outermost
        return *map(s.Call, first.prologue), *body, *map(s.Call, first.epilogue)

    def _local(self, store: Store) -> Load:
        if self._is_load:
            return Load(self._buffer, store.indices)
        return next(load for load in find(store.value, Load) if load.buffer is self._buffer)

    @property
    def _in_dram(self) -> list[Load]:
        store = self._store
        return [*find(store.value, Load)] if self._is_load else [Load(store.buffer, store.indices)]

    def _take_repeats(self) -> None:
        """Remove the loop of pixel repeats, which copies an element to earlier rows."""
        down = linear(self._local(self._store).indices[self._layout.row_dimension])[0]
        for loop in self._loops if self._is_load else ():
            if down.get(loop.var) == -1 and not uses(self._store.value, loop.var):
                self._repeats = (loop,)
        self._loops = [loop for loop in self._loops if loop not in self._repeats]

    def _take(self, dimension: int) -> For:
        """Remove the loop along a dimension, fused with the outer loops that continue it."""
        steps = linear(self._local(self._store).indices[dimension])[0]
        along = [loop for loop in self._loops if steps.get(loop.var, 0) > 0]
        along.sort(key=lambda loop: (steps[loop.var], -loop.var.extent))
        if not along or steps[along[0].var] != 1:
            return For(Var("unit", 1), x.ONE, ())
        taken = along[0]
        self._loops.remove(taken)
        for outer in along[1:]:
            if not self._continues(outer, taken):
                break
            var = Var(taken.var.name, outer.var.extent * taken.var.extent)
            self._store = substitute(self._store, {outer.var: x.ZERO, taken.var: var})
            taken = For(var, outer.extent * taken.extent, ())
            self._loops.remove(outer)
        return taken

    def _continues(self, outer: For, inner: For) -> bool:
        """Whether one step of `outer` spans exactly all of `inner`, in the tile and in DRAM."""
        tests = tuple(each.condition for each in find(self._store.value, x.Select))
        extents = tuple(loop.extent for loop in self._loops)
        if not isinstance(inner.extent, x.Const) or uses((tests, extents), outer.var, inner.var):
            return False
        scale = varying_scale(self._store.value)
        accesses = self._local(self._store), *self._in_dram, *(() if scale is None else (scale,))
        tiles = (tile_of(_flat(access), outer, inner) for access in accesses)
        count = inner.extent.value
        return all(t and element_stride(t, 0) == element_stride(t, 1) * count for t in tiles)

    def _width(self) -> int:
        config, layout = self._config, self._layout
        narrow, _ = types_of(config)
        size = max((ELEMENT_BYTES[each.dtype] for each in self._in_dram), default=4)
        if not self._in_dram and self._buffer.dtype == narrow:
            size = ELEMENT_BYTES[narrow]
        # An mvout's blocks are always DIM rows apart, and a full-width mvout is a single block.
        apart = layout.strides[layout.column_dimension] == x.Const(config.dim)
        storable = apart and self._store.buffer.dtype == narrow
        if layout.block_columns < config.dim or not (self._is_load or storable):
            return layout.block_columns
        columns = min(config.dma_max_bytes // size, self._most_columns or config.dma_max_bytes)
        return max(columns // config.dim, 1) * config.dim

    def _pieces(self, rows: For, height: int, columns: For, width: int) -> Block:
        if uses(tuple(loop.extent for loop in self._loops), rows.var, columns.var):
            raise self._irregular()
        # Finding the padding once for all rows costs the host far less than doing so in each move.
        at_once = isinstance(self._store.value, x.Select) and not self._is_chunked
        down, top, row = cut(rows, rows.var.extent if at_once else height)
        across, left, column = cut(columns, width)
        store = substitute(self._store, {rows.var: top + row.var, columns.var: left + column.var})
        body = self._load(store, row, column) if self._is_load else self._drain(store, row, column)
        return down(across(body))

    def _drain(self, store: Store, row: For, column: For) -> Block:
        value, scale = store.value, varying_scale(store.value)
        if row.var.extent > 1 and uses(scale, row.var):
            down, top, single = cut(row, 1)
            return down(self._drain(substitute(store, {row.var: top + single.var}), single, column))
        local = self._local(store)
        value = value if scale is None else replace(value, scale=1.0)  # type: ignore[type-var]
        options = store_options(value, local, store.buffer, self._config)
        if scale is not None:
            position = substitute(x.flatten(scale.indices, scale.buffer.shape), {row.var: x.ZERO})
            options = ("scale_bits", x.Bits(scale.buffer, position)), *options[1:]
        target = self._dram_tile(Load(store.buffer, store.indices), row, column)
        source = self._local_tile(local, row, column)
        return (s.Invoke("mvout", (target, source), options, store.site),)

    def _load(self, store: Store, row: For, column: For) -> Block:
        if isinstance(store.value, x.Select):
            return self._load_padded(store, as_padding(store.value), row, column)
        if row.var.extent > self._config.dim:
            down, top, piece = cut(row, self._config.dim)
            return down(self._load(substitute(store, {row.var: top + piece.var}), piece, column))
        target = self._local_tile(self._local(store), row, column)
        if is_zero(store.value):
            return (s.Invoke("zero", (target,), (), store.site),)
        value = store.value
        if isinstance(value, x.Const | x.Real):
            value = Load(self._fill(value), (column.var,))
        element, options = load_options(value, self._buffer, self._config)
        if element.buffer.data is not None and column.var.extent > 1:
            element = element if uses(element, column.var) else self._spread(element, column)
        source = self._dram_tile(element, row, column)
        return (s.Invoke("mvin", (target, source), options, store.site),)

    def _fill(self, value: x.Const | x.Real) -> Buffer:
        if value not in self._fills:
            widest = max(self._config.dma_max_bytes, self._config.dim)
            data = np.full(widest, value.value, storage(value.dtype))
            self._fills[value] = Buffer("padding", data.shape, value.dtype, data=data)
        return self._fills[value]

    def _spread(self, element: Load, column: For) -> Load:
        """The same element of a constant, in a copy that has it all along a move's row."""
        source, size = element.buffer, ELEMENT_BYTES[element.dtype]
        if source not in self._fills:
            widest = max(self._config.dma_max_bytes // size, self._config.dim)
            data = np.repeat(np.asarray(source.data)[..., None], widest, -1)
            self._fills[source] = Buffer(f"{source.name}_rows", data.shape, source.dtype, data=data)
        return Load(self._fills[source], (*element.indices, column.var))

    def _load_padded(self, store: Store, choice: x.Select, row: For, column: For) -> Block:
        """Load the rows where the select's condition holds, and the padding before and after."""
        parts = conjuncts(choice.condition)
        first, end = self._rows_where(parts, row, column)

        def span(value: Expr, start: Expr, stop: Expr) -> Block:
            if (wanted := x.less(start, stop)) == x.ZERO:
                return ()
            var = Var(row.var.name, min(x.bounds(stop - start)[1], row.var.extent))
            piece = substitute(replace(store, value=value), {row.var: start + var})
            return when(wanted, self._load(piece, For(var, stop - start, ()), column))

        inside = (
            *span(choice.otherwise, x.ZERO, first),
            *span(choice.chosen, first, end),
            *span(choice.otherwise, end, row.extent),
        )
        test = all_of([part for part in parts if not uses(part, row.var, column.var)])
        if test == x.ONE:
            return inside
        return when(test, inside, self._load(replace(store, value=choice.otherwise), row, column))

    def _rows_where(self, parts: list[Expr], row: For, column: For) -> tuple[Expr, Expr]:
        """The range of rows that satisfy all the conditions which vary within one move."""
        first: Expr = x.ZERO
        end = row.extent
        for part in (part for part in parts if uses(part, row.var, column.var)):
            room = margin(part)
            if room is None:
                raise CompileError(
                    f"the DMA cannot fill {self._buffer.name} under {show(part)}: one side of a "
                    "select must be a box, whose edges are comparisons of indices"
                )
            step = linear(room)[0].get(row.var, 0)
            if uses(room := room - step * row.var, row.var, column.var):
                raise CompileError(
                    f"the DMA fills whole rows of {self._buffer.name}, but {show(part)} divides a "
                    "row; a window that is fused with the channels needs pixel_repeats=True"
                )
            if step > 0:
                first = x.maximum(first, x.ceil_div(x.maximum(-room, 0), step))
            else:
                end = x.minimum(end, x.maximum(room - step, 0) // -step)
        first = x.minimum(first, row.extent)
        return first, x.maximum(end, first)

    def _local_tile(self, local: Load, row: For, column: For) -> Tile:
        tile = tile_of(local, *self._repeats, row, column)
        if tile is None:
            raise self._irregular()
        columns = x.bounds(column.extent)[1]
        if self._repeats and columns * self._repeats[0].var.extent > self._config.dim:
            raise CompileError(f"the repeated pixels of {self._buffer.name} do not fit in one row")
        return tile

    def _dram_tile(self, element: Load, row: For, column: For) -> Tile:
        tile = tile_of(element, row, column) or tile_of(_flat(element), row, column)
        if tile is None or element_stride(tile, -2) < 0:
            raise self._irregular()
        if element_stride(tile, -1) != 1 and column.var.extent > 1:
            raise self._irregular()
        return tile

    def _irregular(self) -> CompileError:
        return _Irregular(
            f"the DMA cannot move {show(self._store.value)} to {self._store.buffer.name}: a local "
            "row's elements must be adjacent in DRAM, and the rows evenly spaced, in rising order"
        )


def _flat(access: Load) -> Load:
    """The same element, with its whole row-major position in the last index."""
    if not access.indices:
        return access
    position = x.flatten(access.indices, access.buffer.shape)
    return Load(access.buffer, (*(x.ZERO for _ in access.indices[1:]), position))
