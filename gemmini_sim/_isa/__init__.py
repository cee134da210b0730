"""The instruction set: encodings, decoding and the rules that a command must obey."""

from typing import TYPE_CHECKING

from gemmini_sim._isa.encoding import (
    ACCUMULATE,
    BLOCK_STRIDE,
    COLUMNS,
    FULL_WIDTH,
    GARBAGE,
    IN_ACCUMULATOR,
    LOAD_SLOT,
    PIXEL_REPEATS,
    POOL_IMAGE_COLUMNS,
    POOL_LEFT,
    POOL_SIZE,
    POOL_STRIDE,
    POOL_TOP,
    POOLED_COLUMNS,
    POOLED_ROWS,
    ROW,
    ROWS,
    SELECTOR,
    SHRUNK,
    STORE_ACTIVATION,
    STORE_SCALE,
    STORE_STRIDE,
    TILE_COLUMNS,
    TILE_ROWS,
    Activation,
    Command,
    Field,
    Funct,
    Selector,
)
from gemmini_sim._isa.extent import FEWEST_ROWS
from gemmini_sim._isa.loops.fields import CONV
from gemmini_sim._isa.loops.state import SLOTS
from gemmini_sim._lazy import lazy_names

if TYPE_CHECKING:
    from gemmini_sim._isa.disassembler import disassemble
    from gemmini_sim._isa.packer import Packer, load_scale_field
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            f"{__name__}.disassembler": "disassemble",
            f"{__name__}.packer": "Packer load_scale_field",
        },
    )

__all__ = [
    "ACCUMULATE",
    "BLOCK_STRIDE",
    "COLUMNS",
    "CONV",
    "FEWEST_ROWS",
    "FULL_WIDTH",
    "GARBAGE",
    "IN_ACCUMULATOR",
    "LOAD_SLOT",
    "PIXEL_REPEATS",
    "POOLED_COLUMNS",
    "POOLED_ROWS",
    "POOL_IMAGE_COLUMNS",
    "POOL_LEFT",
    "POOL_SIZE",
    "POOL_STRIDE",
    "POOL_TOP",
    "ROW",
    "ROWS",
    "SELECTOR",
    "SHRUNK",
    "SLOTS",
    "STORE_ACTIVATION",
    "STORE_SCALE",
    "STORE_STRIDE",
    "TILE_COLUMNS",
    "TILE_ROWS",
    "Activation",
    "Command",
    "Field",
    "Funct",
    "Packer",
    "Selector",
    "disassemble",
    "load_scale_field",
]
