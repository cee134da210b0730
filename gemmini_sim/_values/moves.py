"""mvin and mvout."""

from gemmini_sim._isa.decode import Op, Space
from gemmini_sim._isa.encoding import ONE, Activation
from gemmini_sim._isa.extent import is_image_store
from gemmini_sim._native import kernel
from gemmini_sim._values.dram import (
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
from gemmini_sim._values.state import Rows, State, local_rows, row_at

_INT32_MIN = -(2**31)


@kernel
def _gather(state: State, op: Op, address: int, length: int) -> int:
    if op.address == 0:
        fill_bytes(state.line, 0, length)
    else:
        access(state.dram, Access.READ, address, state.line, length)
    return state.line


@kernel
def _source(state: State, op: Op, row: int, length: int) -> int:
    """A pointer to one row of a load's data."""
    address = op.address + row * op.stride
    page = find_page(state.dram, address)
    if page != 0 and op.address != 0 and within_page(address, length):
        return page + (address & (PAGE_BYTES - 1))
    return _gather(state, op, address, length)


@kernel
def _load_plain(state: State, op: Op, target: Rows) -> None:
    """The usual load: whole blocks of one vector each, unchanged."""
    columns, block_stride = op.local.columns, op.loads[op.slot].block_stride
    for row in range(op.local.rows):
        source = _source(state, op, row, columns)
        end, local = source + columns, row
        while source < end:
            copy_bytes(row_at(target, local), source, LANES)
            source += LANES
            local += block_stride


@kernel
def _load_converted(state: State, op: Op, target: Rows) -> None:
    slot, columns, adds = op.loads[op.slot], op.local.columns, op.local.accumulates
    dim, dim_bits, size = op.build.dim, op.build.dim_bits, op.element_bytes
    scale, block_stride, step = slot.scale, slot.block_stride, min(dim, LANES)
    to_scratchpad = op.local.space == Space.SCRATCHPAD
    is_scaled = scale != ONE and op.address != 0
    for row in range(op.local.rows):
        source = _source(state, op, row, columns * size)
        column = 0
        while column < columns:
            if size == 4:
                lanes = load_int32(source + 4 * column)
            else:
                lanes = load_int8(source + column)
                if is_scaled:
                    lanes = scaled(lanes, scale)
            local = row_at(target, row + (column >> dim_bits) * block_stride)
            count = min(step, columns - column)
            if to_scratchpad:
                put_int8(local + (column & (dim - 1)), lanes, count)
            else:
                put_int32(local + 4 * (column & (dim - 1)), lanes, count, adds)
            column += step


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
    target = local_rows(state, local.space, local.row, 1)
    to_scratchpad = local.space == Space.SCRATCHPAD
    if to_scratchpad and slot.scale == ONE and op.build.dim == LANES and local.columns % LANES == 0:
        _load_plain(state, op, target)
    else:
        _load_converted(state, op, target)
    if to_scratchpad and slot.pixel_repeats > 1:
        _repeat_pixels(op, target)


@kernel
def _output(op: Op, row: int, column: int) -> Lanes:
    """Sixteen elements of the local row at pointer `row`, as a store of int8 gives them."""
    if op.local.space == Space.SCRATCHPAD:
        return load_int8(row + column)
    floor = 0 if op.store.activation == Activation.RELU else _INT32_MIN
    return scaled(maximum(load_int32(row + 4 * column), splat(floor)), op.store.scale)


@kernel
def _convert_row(op: Op, source: Rows, row: int, target: int) -> None:
    dim, columns = op.build.dim, op.local.columns
    if op.local.space == Space.GARBAGE and row == 0:
        fill_bytes(target, 0, columns * op.element_bytes)
        return
    step, column = min(dim, LANES), 0
    while column < columns:
        local, count = row_at(source, row + (column & -dim)), min(step, columns - column)
        if op.element_bytes == 4:
            put_int32(target + 4 * column, load_int32(local + 4 * column), count, False)
        else:
            put_int8(target + column, _output(op, local, column & (dim - 1)), count)
        column += step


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
def _scatter(state: State, address: int, length: int) -> bool:
    """Store `state.line`."""
    dram = state.delayed if state.delays_stores else state.dram
    if not access(dram, Access.WRITE, address, state.line, length):
        return False
    return not state.marks_stores or access(state.marks, Access.MARK, address, 0, length)


@kernel
def _store_image(state: State, op: Op, source: Rows, length: int) -> bool:
    """A store to 2-D addresses: pooled pixels, or with no pool stride the tile's own."""
    pooling = op.store.pooling
    pools = pooling.stride != 0
    for y in range(pooling.pooled_rows if pools else pooling.tile_rows):
        for x in range(pooling.pooled_columns if pools else pooling.tile_columns):
            if pools:
                _pool_pixel(op, source, y, x, state.line)
            else:
                _convert_row(op, source, y * pooling.tile_columns + x, state.line)
            address = op.address + (y * pooling.image_columns + x) * op.stride
            if not _scatter(state, address, length):
                return False
    return True


@kernel
def store(state: State, op: Op) -> bool:
    """False means that memory has run out."""
    source = local_rows(state, op.local.space, op.local.row, 1)
    length = op.local.columns * op.element_bytes
    if is_image_store(op):
        return _store_image(state, op, source, length)
    for row in range(op.local.rows):
        address = op.address + row * op.stride
        in_place = within_page(address, length) and not state.marks_stores
        page = touch_page(state.dram, address) if in_place else 0
        _convert_row(op, source, row, page + (address & (PAGE_BYTES - 1)) if page else state.line)
        if page == 0 and not _scatter(state, address, length):
            return False
    return True
