"""The local cells that a command touches, as rectangles within tiles of DIM rows."""

from typing import NamedTuple

from gemmini_sim._config import Config
from gemmini_sim._isa.decode import Op, Operand, Space
from gemmini_sim._native import Record, Span, attach_zeros, compiled, inlined, items
from gemmini_sim._visibility.pool import Node, Pool, take


class Tile(Record):
    unexecuted: int
    """A bit for each row with a load that no execute command has waited for."""
    conflicts: int
    writers: int
    epoch: int
    """`conflicts` and `writers` head lists. `writers` is stale unless this is the fence count."""


class Piece(Node):
    """A rectangle within one tile. `rows` has a bit for each row, and `cells` for each column."""

    tile: int
    rows: int
    cells: int


class Placement(Record):
    """The cells that a load writes."""

    row: int
    rows: int
    columns: int
    block_stride: int
    pixel_repeats: int
    banks: int
    """A bit for each bank of the accumulator that it writes."""
    accumulates: bool
    is_zeros: bool


class Rows(Record):
    """Both local memories. The accumulator's rows are numbered after the scratchpad's."""

    dim: int
    dim_bits: int
    all_rows: int
    scratchpad_rows: int
    accumulator_rows: int
    bank_bits: int
    """log2 of the rows in a bank of the accumulator."""
    tiles: Span[Tile]
    pieces: Span[Piece]
    """The results of the latest `cover_` function, from index 1."""
    piece_pool: Pool


def reset_rows(local: Rows, config: Config) -> None:
    """Prepare a zeroed `Rows`."""
    local.dim, local.dim_bits = config.dim, config.dim.bit_length() - 1
    local.all_rows = low_bits(config.dim)
    local.scratchpad_rows, local.accumulator_rows = config.scratchpad_rows, config.accumulator_rows
    local.bank_bits = config.accumulator_bank_rows.bit_length() - 1
    rows = config.scratchpad_rows + config.accumulator_rows
    attach_zeros(local.tiles, rows // config.dim)


@compiled
def low_bits(count: int) -> int:
    """A word with its lowest `count` bits set, for a count from 0 to 64."""
    return (1 << count) - 1 if count < 64 else -1


@compiled
def first_row(local: Rows, operand: Operand) -> int:
    """An operand's first row, in the numbering of `Rows`."""
    return operand.row + (0 if operand.space == Space.SCRATCHPAD else local.scratchpad_rows)


@compiled
def memory_of(local: Rows, row: int) -> tuple[int, int]:
    """The first row and the size of the memory that holds a row."""
    size = local.scratchpad_rows
    return (0, size) if row < size else (size, local.accumulator_rows)


class Run(NamedTuple):
    """At most DIM consecutive rows: those in the tile where they start, and those in the next."""

    tile: int
    rows: int
    next_tile: int
    next_rows: int


@inlined
def run_of(local: Rows, operand: Operand) -> Run:
    """The rows of an execute command's operand, if its stride is 1 and it is not transposed."""
    row, dim = first_row(local, operand), local.dim
    tile, within = row >> local.dim_bits, row & (dim - 1)
    rows = ~(-2 << (operand.rows - 1)) << within & local.all_rows
    if within + operand.rows <= dim:
        return Run(tile, rows, 0, 0)
    origin, size = memory_of(local, row)
    following = origin if row - within + dim == origin + size else row + dim
    return Run(tile, rows, following >> local.dim_bits, (1 << (within + operand.rows - dim)) - 1)


@inlined
def _add_piece(local: Rows, tile: int, rows: int, cells: int) -> None:
    index = take(local.piece_pool, local.pieces)
    piece = items(local.pieces)[index]
    piece.tile, piece.rows, piece.cells = tile, rows, cells


@compiled
def _cover(local: Rows, base: int, offset: int, count: int, cells: int) -> None:
    """Add `count` rows from `base + offset`, wrapped within the memory that holds `base`."""
    origin, size = memory_of(local, base)
    while count > 0 and cells != 0:
        row = origin + ((base - origin + offset) & (size - 1))
        within = row & (local.dim - 1)
        run = min(count, local.dim - within)
        _add_piece(local, row >> local.dim_bits, low_bits(run) << within, cells)
        offset += run
        count -= run


@compiled
def cover_operand(local: Rows, operand: Operand, transpose: bool, offset: int, stride: int) -> None:
    """Add the pieces of an execute operand whose rows are `stride` apart, shifted by `offset`."""
    if operand.space == Space.GARBAGE:
        return
    row, count = first_row(local, operand), operand.columns if transpose else operand.rows
    cells = low_bits(operand.rows if transpose else operand.columns)
    if stride == 1 or cells == 0:
        _cover(local, row, offset, count, cells)
        return
    origin, size = memory_of(local, row)
    tile, rows = -1, 0
    for index in range(count):
        at = origin + ((row - origin + offset + index * stride) & (size - 1))
        # In a tile with conflicts each row is a piece, so a finding names the first row read.
        if tile >= 0 and (at >> local.dim_bits != tile or items(local.tiles)[tile].conflicts != 0):
            _add_piece(local, tile, rows, cells)
            rows = 0
        tile, rows = at >> local.dim_bits, rows | 1 << (at & (local.dim - 1))
    if rows != 0:
        _add_piece(local, tile, rows, cells)


@compiled
def _cover_blocks(
    local: Rows, row: int, offset: int, count: int, columns: int, block_stride: int
) -> None:
    dim = local.dim
    end = local.scratchpad_rows + (0 if row < local.scratchpad_rows else local.accumulator_rows)
    while columns > 0:
        start, cells = row + offset, low_bits(min(columns, dim))
        if count == dim and start & (dim - 1) == 0 and start < end:
            _add_piece(local, start >> local.dim_bits, local.all_rows, cells)
        else:
            _cover(local, row, offset, count, cells)
        offset += block_stride
        columns -= dim


@compiled
def cover_load(local: Rows, place: Placement) -> None:
    """Find the pieces that a load writes."""
    local.piece_pool.used = 0
    _cover_blocks(local, place.row, 0, place.rows, place.columns, place.block_stride)
    half = local.scratchpad_rows >> 1
    for repeat in range(1, place.pixel_repeats):
        cells = (low_bits(place.columns) << (repeat * place.columns)) & local.all_rows
        row, end = place.row, place.row + place.rows
        while row < end:
            # A copy is dropped if it falls below the half of the scratchpad that its row is in.
            floor = row & -half
            start, row = max(row - repeat, floor), min(end, floor + half)
            _cover(local, 0, start, row - repeat - start, cells)


@compiled
def _in_a_window(position: int, windows: int, stride: int, size: int) -> bool:
    return windows > 0 and position - min(position // stride, windows - 1) * stride < size


@compiled
def _cover_pooling(local: Rows, op: Op, row: int) -> None:
    pool = op.store.pooling
    for y in range(pool.tile_rows):
        if not _in_a_window(y + pool.top, pool.pooled_rows, pool.stride, pool.size):
            continue
        run = 0
        for x in range(pool.tile_columns + 1):
            inside = _in_a_window(x + pool.left, pool.pooled_columns, pool.stride, pool.size)
            if inside and x < pool.tile_columns:
                run += 1
            else:
                start = y * pool.tile_columns + x - run
                _cover_blocks(local, row, start, run, op.local.columns, local.dim)
                run = 0


@compiled
def cover_store(local: Rows, op: Op) -> None:
    """Find the pieces that a store reads."""
    local.piece_pool.used = 0
    pool, row, count = op.store.pooling, first_row(local, op.local), op.local.rows
    if pool.stride != 0:
        _cover_pooling(local, op, row)
        return
    if pool.size != 0:
        count = pool.tile_rows * pool.tile_columns
    # GARBAGE stands for the first row only; the address then wraps to the accumulator's start.
    skipped = 1 if op.local.space == Space.GARBAGE else 0
    _cover_blocks(local, row, skipped, count - skipped, op.local.columns, local.dim)
