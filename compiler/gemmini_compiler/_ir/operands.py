"""A command's rs1 and rs2 as expressions: bit fields, DRAM addresses and local operands."""

import struct

from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.dtypes import ELEMENT_BYTES
from gemmini_compiler._ir.expressions import Expr, Scope
from gemmini_compiler._ir.statements import Allocate, Tile
from gemmini_sim import _isa as isa


def word(*fields: tuple[isa.Field, Expr | int]) -> Expr:
    """Pack bit fields by adding them: unlike an OR, a sum folds with the address arithmetic."""
    values = [(field, x.as_expr(value)) for field, value in fields]
    for field, value in values:
        if isinstance(value, x.Const) and value.value >> field.width:
            raise CompileError(f"{value.value} does not fit in a command's {field.width}-bit field")
    return x.affine((value, 1 << field.low) for field, value in values)


def float_bits(value: float) -> int:
    """The bits of a float32, which is how a command holds a scale."""
    return int.from_bytes(struct.pack("<f", value), "little")


def dram_address(tile: Tile) -> Expr:
    buffer = tile.buffer
    return x.Address(buffer) + x.flatten(tile.origin, buffer.shape) * ELEMENT_BYTES[buffer.dtype]


def element_stride(tile: Tile, span: int) -> int:
    """The stride of one span of a DRAM tile, in elements."""
    return x.bounds(x.flatten(tile.spans[span].step, tile.buffer.shape))[0]


def dram_stride(tile: Tile) -> int:
    """The number of bytes from one row to the next."""
    return element_stride(tile, -2) * ELEMENT_BYTES[tile.buffer.dtype]


def local_address(tile: Tile, alloc: Allocate) -> Expr:
    """The local address of a tile's first element. `alloc` allocates the tile's buffer."""
    layout = alloc.layout
    assert layout is not None
    assert alloc.row is not None
    blocks, top = list(tile.origin), tile.origin[layout.row_dimension]
    blocks[layout.column_dimension] //= layout.block_columns
    down, within = top // layout.block_rows, top % layout.block_rows
    if layout.block_rows >= tile.buffer.shape[layout.row_dimension]:
        down, within = x.ZERO, top
    blocks[layout.row_dimension] = down
    start = x.affine((n * step, 1) for n, step in zip(blocks, layout.strides, strict=True))
    return word(
        (isa.ROW, alloc.row + start + within),
        (isa.IN_ACCUMULATOR, int(tile.buffer.scope == Scope.ACCUMULATOR)),
    )


def local_operand(tile: Tile, alloc: Allocate) -> Expr:
    """A tile's local address, with its columns and rows."""
    size = word((isa.COLUMNS, tile.columns.count), (isa.ROWS, tile.rows.count))
    return local_address(tile, alloc) + size
