"""mvin and mvout."""

from gemmini_sim._isa.decode import Kind, Op, Space
from gemmini_sim._isa.encoding import ONE, Activation
from gemmini_sim._isa.extent import is_image_store
from gemmini_sim._native import kernel
from gemmini_sim._values.dram import (
    PAGE_BITS,
    PAGE_BYTES,
    Access,
    access,
    find_page,
    touch_page,
    within_page,
)
from gemmini_sim._values.lanes import (
    LANES,
    Lanes,
    copy_bytes,
    fill_bytes,
    load_int8,
    load_int32,
    maximum,
    put_int8,
    put_int32,
    scaled,
    splat,
)
from gemmini_sim._values.state import LINE_PITCH, Rows, State, is_unbroken, local_rows, row_at

_INT32_MIN = -(2**31)


@kernel
def _locate_rows(state: State, op: Op, length: int) -> bool:
    """Point `dram_rows` at each row that lies in one page, and the others at their lines.

    True means that there are no others.
    """
    address, stride, pointers = op.address, op.stride, state.dram_rows
    number, page, all_in_place = ~(address >> PAGE_BITS), 0, True
    for row in range(op.local.rows):
        if address >> PAGE_BITS != number:
            number = address >> PAGE_BITS
            is_load = op.kind == Kind.LOAD
            page = find_page(state.dram, address) if is_load else touch_page(state.dram, address)
        if page != 0 and within_page(address, length):
            pointers[row] = page + (address & (PAGE_BYTES - 1))
        else:
            pointers[row], all_in_place = state.lines + row * LINE_PITCH, False
        address += stride
    return all_in_place


@kernel
def _gather(state: State, op: Op) -> None:
    """Make `dram_rows` lead to a load's data."""
    length = op.local.columns * op.element_bytes
    if op.address == 0:
        fill_bytes(state.lines, 0, length)
        for row in range(op.local.rows):
            state.dram_rows[row] = state.lines
    elif not _locate_rows(state, op, length):
        for row in range(op.local.rows):
            line = state.lines + row * LINE_PITCH
            if state.dram_rows[row] == line:
                access(state.dram, Access.READ, op.address + row * op.stride, line, length)


@kernel
def _load_strip(state: State, op: Op, target: Rows, column: int, count: int) -> None:
    """Load `count` columns of every row, from `column` on. They fit in one vector and one block."""
    sources, rows, scale = state.dram_rows, op.local.rows, op.loads[op.slot].scale
    offset, adds = column & (op.build.dim - 1), op.local.accumulates
    is_scaled = scale != ONE and op.address != 0
    to_scratchpad = op.local.space == Space.SCRATCHPAD
    if op.element_bytes == 4:
        for row in range(rows):
            lanes = load_int32(sources[row] + 4 * column)
            put_int32(row_at(target, row) + 4 * offset, lanes, count, adds)
    elif to_scratchpad and count == LANES and not is_scaled and is_unbroken(target, rows):
        first = row_at(target, 0) + offset
        for row in range(rows):
            copy_bytes(first + row * target.pitch, sources[row] + column, LANES)
    else:
        for row in range(rows):
            lanes = load_int8(sources[row] + column)
            lanes = scaled(lanes, scale) if is_scaled else lanes
            if to_scratchpad:
                put_int8(row_at(target, row) + offset, lanes, count)
            else:
                put_int32(row_at(target, row) + 4 * offset, lanes, count, adds)


@kernel
def _repeat_pixels(op: Op, target: Rows) -> None:
    """Copy each loaded row into the rows before it, further right each time."""
    columns, half_mask = op.local.columns, target.mask >> 1
    for row in range(op.local.rows):
        rows_below = (target.first + row) & half_mask
        for repeat in range(1, min(op.loads[op.slot].pixel_repeats, rows_below + 1)):
            copy = row_at(target, row - repeat) + repeat * columns
            copy_bytes(copy, row_at(target, row), columns)


@kernel
def load(state: State, op: Op) -> None:
    slot, local = op.loads[op.slot], op.local
    _gather(state, op)
    column, step = 0, min(op.build.dim, LANES)
    while column < local.columns:
        first = local.row + (column >> op.build.dim_bits) * slot.block_stride
        target = local_rows(state, local.space, first, 1)
        _load_strip(state, op, target, column, min(step, local.columns - column))
        column += step
    if local.space == Space.SCRATCHPAD and slot.pixel_repeats > 1:
        _repeat_pixels(op, local_rows(state, local.space, local.row, 1))


@kernel
def _floor(op: Op) -> Lanes:
    """The store's activation, as the least value that passes it."""
    return splat(0 if op.store.activation == Activation.RELU else _INT32_MIN)


@kernel
def _output(op: Op, row: int, column: int) -> Lanes:
    """Sixteen elements of the local row at pointer `row`, as a store of int8 gives them."""
    if op.local.space == Space.SCRATCHPAD:
        return load_int8(row + column)
    return scaled(maximum(load_int32(row + 4 * column), _floor(op)), op.store.scale)


@kernel
def _store_strip(state: State, op: Op, source: Rows, rows: int, column: int, count: int) -> None:
    """The reverse of `_load_strip`."""
    targets, offset = state.dram_rows, column & (op.build.dim - 1)
    if op.element_bytes == 4:
        for row in range(rows):
            lanes = load_int32(row_at(source, row) + 4 * offset)
            put_int32(targets[row] + 4 * column, lanes, count, False)
    elif op.local.space == Space.SCRATCHPAD:
        for row in range(rows):
            put_int8(targets[row] + column, load_int8(row_at(source, row) + offset), count)
    else:
        floor, scale = _floor(op), op.store.scale
        for row in range(rows):
            lanes = maximum(load_int32(row_at(source, row) + 4 * offset), floor)
            put_int8(targets[row] + column, scaled(lanes, scale), count)


@kernel
def _convert(state: State, op: Op, first: int, rows: int) -> None:
    """Write a store's rows, from its `first`, to where `dram_rows` lead."""
    local, dim = op.local, op.build.dim
    column, step = 0, min(dim, LANES)
    while column < local.columns:
        source = local_rows(state, local.space, local.row + first + (column & -dim), 1)
        _store_strip(state, op, source, rows, column, min(step, local.columns - column))
        column += step
    if local.space == Space.GARBAGE and first == 0:
        fill_bytes(state.dram_rows[0], 0, local.columns * op.element_bytes)


@kernel
def _pool_pixel(op: Op, source: Rows, pooled_y: int, pooled_x: int, target: int) -> None:
    pooling = op.store.pooling
    top, left = pooled_y * pooling.stride - pooling.top, pooled_x * pooling.stride - pooling.left
    for column in range(0, op.local.columns, LANES):
        best = splat(-128)
        for y in range(top, top + pooling.size):
            for x in range(left, left + pooling.size):
                if 0 <= y < pooling.tile_rows and 0 <= x < pooling.tile_columns:
                    row = row_at(source, y * pooling.tile_columns + x)
                    best = maximum(best, _output(op, row, column))
                else:
                    best = maximum(best, splat(0))
        put_int8(target + column, best, op.local.columns - column)


@kernel
def _scatter(state: State, address: int, line: int, length: int) -> bool:
    dram = state.delayed if state.delays_stores else state.dram
    if not access(dram, Access.WRITE, address, line, length):
        return False
    return not state.marks_stores or access(state.marks, Access.MARK, address, 0, length)


@kernel
def _store_image(state: State, op: Op, length: int) -> bool:
    """A store to 2-D addresses: pooled pixels, or with no pool stride the tile's own."""
    pooling, source = op.store.pooling, local_rows(state, op.local.space, op.local.row, 1)
    pools, state.dram_rows[0] = pooling.stride != 0, state.lines
    for y in range(pooling.pooled_rows if pools else pooling.tile_rows):
        for x in range(pooling.pooled_columns if pools else pooling.tile_columns):
            if pools:
                _pool_pixel(op, source, y, x, state.lines)
            else:
                _convert(state, op, y * pooling.tile_columns + x, 1)
            address = op.address + (y * pooling.image_columns + x) * op.stride
            if not _scatter(state, address, state.lines, length):
                return False
    return True


@kernel
def store(state: State, op: Op) -> bool:
    """False means that memory has run out."""
    rows, length = op.local.rows, op.local.columns * op.element_bytes
    if is_image_store(op):
        return _store_image(state, op, length)
    # Rows that overlap must land one after another, so they go through their lines.
    in_place = op.stride >= length and not state.marks_stores and _locate_rows(state, op, length)
    if not in_place:
        for row in range(rows):
            state.dram_rows[row] = state.lines + row * LINE_PITCH
    _convert(state, op, 0, rows)
    for row in range(0 if in_place else rows):
        if not _scatter(state, op.address + row * op.stride, state.dram_rows[row], length):
            return False
    return True
