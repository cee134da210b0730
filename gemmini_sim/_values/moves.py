"""mvin and mvout, apart from the conversion of elements."""

from collections.abc import Callable
from typing import NamedTuple

from gemmini_sim._isa import page_map
from gemmini_sim._isa.decode import Kind, Op, Space
from gemmini_sim._isa.extent import is_image_store
from gemmini_sim._isa.page_map import physical_of
from gemmini_sim._native import compiled, outlined, unaliased
from gemmini_sim._values import dram
from gemmini_sim._values.dram import PAGE_BITS, PAGE_BYTES, Access, Dram
from gemmini_sim._values.lanes import LANES, Lanes, copy_bytes, fill_bytes, splat
from gemmini_sim._values.state import LINE_PITCH, Rows, State, local_rows, row_at


class Conversions(NamedTuple):
    """The routines that move one element type. A strip of columns fits one vector and one block."""

    load_strip: Callable[[State, Op, Rows, int, int], None]
    store_strip: Callable[[State, Op, Rows, int, int, int], None]
    output: Callable[[State, Op, int, int], Lanes]
    """Sixteen elements of a local row, from a column on, as they enter a pooling window."""
    larger: Callable[[Lanes, Lanes], Lanes]
    put: Callable[[Op, int, Lanes, int], None]
    """Store the first `count` elements of a vector from `output`."""


@compiled
def _access(state: State, memory: Dram, kind: int, address: int, line: int, length: int) -> bool:
    """`dram.access` for a row at a virtual address."""
    head = length
    if state.pages.count != 0:
        head = min(length, page_map.PAGE_BYTES - (address & page_map.PAGE_BYTES - 1))
    if not dram.access(memory, kind, physical_of(state.pages, address), line, head):
        return False
    rest = physical_of(state.pages, address + head) if head < length else 0
    return dram.access(memory, kind, rest, line + head, length - head)


@compiled
def _locate_rows(state: State, op: Op, length: int) -> bool:
    """Point `dram_rows` at each row's bytes in DRAM, and return whether every row could be.

    A row that straddles two pages, is translated, or whose page is missing, gets its buffer in
    `lines` instead.
    """
    address, stride, pointers = op.address, op.stride, state.dram_rows
    number, page, all_in_place = ~(address >> PAGE_BITS), 0, True
    for row in range(op.local.rows):
        if address >> PAGE_BITS != number and state.pages.count == 0:
            number = address >> PAGE_BITS
            if op.kind == Kind.LOAD:
                page = dram.find_page(state.dram, address)
            else:
                page = dram.touch_page(state.dram, address)
        if page != 0 and dram.within_page(address, length):
            pointers[row] = page + (address & (PAGE_BYTES - 1))
        else:
            pointers[row], all_in_place = state.lines + row * LINE_PITCH, False
        address += stride
    return all_in_place


@compiled
def _gather(state: State, op: Op) -> None:
    """Point `dram_rows` at a load's data, copying the rows that cannot be read in place."""
    length = op.local.columns * op.element_bytes
    if op.address == 0:
        fill_bytes(state.lines, 0, length)
        for row in range(op.local.rows):
            state.dram_rows[row] = state.lines
    elif not _locate_rows(state, op, length):
        for row in range(op.local.rows):
            line = state.lines + row * LINE_PITCH
            if state.dram_rows[row] == line:
                _access(state, state.dram, Access.READ, op.address + row * op.stride, line, length)


@compiled
def _repeat_pixels(op: Op, target: Rows) -> None:
    """Copy each loaded row into the rows before it, further right each time."""
    length, half_mask = op.local.columns * op.element_bytes, target.mask >> 1
    for row in range(op.local.rows):
        rows_below = (target.first + row) & half_mask
        for repeat in range(1, min(op.loads[op.slot].pixel_repeats, rows_below + 1)):
            copy = row_at(target, row - repeat) + repeat * length
            copy_bytes(copy, row_at(target, row), length)


@outlined
def load(state: State, op: Op, conversions: Conversions) -> None:
    unaliased(op)
    slot, local = op.loads[op.slot], op.local
    _gather(state, op)
    column, step = 0, min(op.config.dim, LANES)
    while column < local.columns:
        first = local.row + (column >> op.config.dim_bits) * slot.block_stride
        target = local_rows(state, local.space, first, 1)
        conversions.load_strip(state, op, target, column, min(step, local.columns - column))
        column += step
    if local.space == Space.SCRATCHPAD and slot.pixel_repeats > 1:
        _repeat_pixels(op, local_rows(state, local.space, local.row, 1))


@compiled
def _convert(state: State, op: Op, conversions: Conversions, first: int, rows: int) -> None:
    """Convert `rows` rows of a store, from row `first`, and write them through `dram_rows`."""
    local, dim = op.local, op.config.dim
    column, step = 0, min(dim, LANES)
    while column < local.columns:
        source = local_rows(state, local.space, local.row + first + (column & -dim), 1)
        conversions.store_strip(state, op, source, rows, column, min(step, local.columns - column))
        column += step
    if local.space == Space.GARBAGE and first == 0:
        fill_bytes(state.dram_rows[0], 0, local.columns * op.element_bytes)


@compiled
def _pool_pixel(
    state: State, op: Op, conversions: Conversions, pooled_y: int, pooled_x: int
) -> None:
    """Write one pooled pixel to the first buffer in `lines`."""
    pooling, source = op.store.pooling, local_rows(state, op.local.space, op.local.row, 1)
    top, left = pooled_y * pooling.stride - pooling.top, pooled_x * pooling.stride - pooling.left
    for column in range(0, op.local.columns, LANES):
        best = splat(0)
        for y in range(top, top + pooling.size):
            for x in range(left, left + pooling.size):
                lanes = splat(0)
                if 0 <= y < pooling.tile_rows and 0 <= x < pooling.tile_columns:
                    row = row_at(source, y * pooling.tile_columns + x)
                    lanes = conversions.output(state, op, row, column)
                best = lanes if y == top and x == left else conversions.larger(lanes, best)
        target = state.lines + column * op.element_bytes
        conversions.put(op, target, best, op.local.columns - column)


@compiled
def _scatter(state: State, address: int, line: int, length: int) -> bool:
    memory = state.delayed if state.delays_stores else state.dram
    if not _access(state, memory, Access.WRITE, address, line, length):
        return False
    return not state.marks_stores or _access(state, state.marks, Access.MARK, address, 0, length)


@compiled
def _store_image(state: State, op: Op, conversions: Conversions, length: int) -> bool:
    """A pooling store, or with a pool stride of 0 a 2-D copy of the tile."""
    pooling = op.store.pooling
    pools, state.dram_rows[0] = pooling.stride != 0, state.lines
    for y in range(pooling.pooled_rows if pools else pooling.tile_rows):
        for x in range(pooling.pooled_columns if pools else pooling.tile_columns):
            if pools:
                _pool_pixel(state, op, conversions, y, x)
            else:
                _convert(state, op, conversions, y * pooling.tile_columns + x, 1)
            address = op.address + (y * pooling.image_columns + x) * op.stride
            if not _scatter(state, address, state.lines, length):
                return False
    return True


@outlined
def store(state: State, op: Op, conversions: Conversions) -> bool:
    """False means that memory has run out."""
    unaliased(op)
    rows, length = op.local.rows, op.local.columns * op.element_bytes
    if is_image_store(op):
        return _store_image(state, op, conversions, length)
    # Rows that overlap in DRAM must be written in order, so they are staged in `lines`.
    in_place = op.stride >= length and not state.marks_stores and _locate_rows(state, op, length)
    if not in_place:
        for row in range(rows):
            state.dram_rows[row] = state.lines + row * LINE_PITCH
    _convert(state, op, conversions, 0, rows)
    for row in range(0 if in_place else rows):
        if not _scatter(state, op.address + row * op.stride, state.dram_rows[row], length):
            return False
    return True
