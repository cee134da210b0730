"""Function codes and bit fields: the one place that knows where anything is in a command."""

from enum import IntEnum
from typing import NamedTuple

from gemmini_sim._native import Record, compiled


class Funct(IntEnum):
    """A command's funct7. FENCE is the host's instruction, which travels in the same stream."""

    CONFIG = 0
    MVIN2 = 1
    MVIN = 2
    MVOUT = 3
    COMPUTE_PRELOADED = 4
    COMPUTE_ACCUMULATED = 5
    PRELOAD = 6
    FLUSH = 7
    LOOP_WS = 8
    LOOP_WS_BOUNDS = 9
    LOOP_WS_ADDRESSES_AB = 10
    LOOP_WS_ADDRESSES_DC = 11
    LOOP_WS_STRIDES_AB = 12
    LOOP_WS_STRIDES_DC = 13
    MVIN3 = 14
    LOOP_CONV_WS = 15
    LOOP_CONV_WS_CONFIG_1 = 16
    LOOP_CONV_WS_CONFIG_2 = 17
    LOOP_CONV_WS_CONFIG_3 = 18
    LOOP_CONV_WS_CONFIG_4 = 19
    LOOP_CONV_WS_CONFIG_5 = 20
    LOOP_CONV_WS_CONFIG_6 = 21
    CLKGATE_EN = 22
    MVOUT_SPAD = 23
    LOOP_WS_SPAD_AB = 24
    LOOP_WS_SPAD_C = 25
    COUNTER = 126
    FENCE = 128


class Command(Record):
    """A command as the host issues it. An array of them is an int64 array of five columns."""

    funct: int
    rs1: int
    rs2: int
    gap: int
    """Cycles from when the previous command was accepted until the host offers this one."""
    site: int
    """Where it came from, for findings: an id from `Simulator.site_id`, or 0."""


class Selector(IntEnum):
    """What a CONFIG configures."""

    EXECUTE = 0
    LOAD = 1
    STORE = 2
    NORM = 3


class Activation(IntEnum):
    NONE = 0
    RELU = 1
    LAYERNORM = 2
    IGELU = 3
    SOFTMAX = 4


class NormCommand(IntEnum):
    """What an mvout does with accumulator rows. All but RESET only gather statistics."""

    RESET = 0
    SUM = 1
    MEAN = 2
    VARIANCE = 3
    INV_STDDEV = 4
    MAX = 5
    SUM_EXP = 6
    INV_SUM_EXP = 7


class Field(NamedTuple):
    """A run of bits in rs1 or rs2."""

    low: int
    width: int


@compiled
def get(word: int, field: Field) -> int:
    """A field's value."""
    return (word >> field.low) & ((1 << field.width) - 1)


@compiled
def put(field: Field, value: int) -> int:
    """A word that holds `value`, cut to the field's width, and zeros elsewhere."""
    return (value & ((1 << field.width) - 1)) << field.low


GARBAGE = 0xFFFF_FFFF
"""The local address of no memory: it reads as a zero matrix, and a write to it is discarded."""
ONE = 0x3F80_0000
"""The float32 1.0."""
KEEP_SCALE = 0xFFFF_FFFF
"""The store scale that leaves the current one in place."""

# An operand: rs2 of a move, and both words of an execute command.
LOCAL_ADDRESS = Field(0, 32)
ROW = Field(0, 26)
NORM_COMMAND = Field(26, 3)
FULL_WIDTH = Field(29, 1)
ACCUMULATE = Field(30, 1)
IN_ACCUMULATOR = Field(31, 1)
COLUMNS = Field(32, 16)
ROWS = Field(48, 16)
# The local address of accumulator row 0, and the same for a write that adds to the row.
ACC = put(IN_ACCUMULATOR, 1)
ACC_ADD = ACC | put(ACCUMULATE, 1)

# MVOUT_SPAD: rs1 is a local address, and the rows from one destination row to the next.
ROW_DISTANCE = Field(32, 32)

MASTER_LOOP_BITS = Field(3, 7)
"""The flags in rs2 of LOOP_WS that v0.7.2 lacks."""

SELECTOR = Field(0, 2)

# CONFIG execute: rs1, then rs2.
WEIGHT_STATIONARY = Field(2, 1)
EXECUTE_ACTIVATION = Field(3, 2)
STRIDES_ONLY = Field(7, 1)
TRANSPOSE_A = Field(8, 1)
TRANSPOSE_B = Field(9, 1)
A_STRIDE = Field(16, 16)
EXECUTE_SCALE = Field(32, 32)
SHIFT = Field(0, 32)
C_STRIDE = Field(48, 16)

# CONFIG load: rs1. All of rs2 is the DRAM stride.
SHRUNK = Field(2, 1)
LOAD_SLOT = Field(3, 2)
PIXEL_REPEATS = Field(8, 8)
BLOCK_STRIDE = Field(16, 16)
LOAD_SCALE = Field(32, 32)

# CONFIG store: rs1, then rs2.
STORE_ACTIVATION = Field(2, 2)
POOL_STRIDE = Field(4, 2)
POOL_SIZE = Field(6, 2)
POOL_TOP = Field(8, 2)
POOL_LEFT = Field(10, 2)
POOL_IMAGE_COLUMNS = Field(24, 8)
POOLED_ROWS = Field(32, 8)
POOLED_COLUMNS = Field(40, 8)
TILE_ROWS = Field(48, 8)
TILE_COLUMNS = Field(56, 8)
STORE_STRIDE = Field(0, 32)
STORE_SCALE = Field(32, 32)

# CONFIG norm: rs1, then rs2. The constants are signed.
NORM_ID = Field(8, 8)
NORM_ACTIVATION_HIGH = Field(16, 1)
NORM_ID_ONLY = Field(17, 1)
NORM_CONSTANT_IS_INVERSE = Field(18, 1)
NORM_CONSTANT = Field(32, 32)
NORM_QB = Field(0, 32)
NORM_QC = Field(32, 32)


@compiled
def operand(address: int, columns: int, rows: int) -> int:
    """The word for `rows` x `columns` elements at a local address."""
    return put(LOCAL_ADDRESS, address) | put(COLUMNS, columns) | put(ROWS, rows)


@compiled
def int32(value: int) -> int:
    """The int32 with the same low 32 bits."""
    return ((value & 0xFFFF_FFFF) ^ 0x8000_0000) - 0x8000_0000


@compiled
def widen_fp16(half: int) -> int:
    """The bits of the float32 that equals the fp16 in the low 16 bits."""
    sign, exponent, fraction = (half & 0x8000) << 16, half >> 10 & 31, half & 0x3FF
    if exponent == 31:
        return sign | 0xFF << 23 | fraction << 13
    if exponent != 0:
        return sign | (exponent + 112) << 23 | fraction << 13
    for top in range(9, -1, -1):
        if fraction >> top != 0:
            return sign | (top + 103) << 23 | (fraction << (23 - top) & 0x7F_FFFF)
    return sign


def signed(word: int) -> int:
    """The int64 with the same low 64 bits, which is how compiled code takes a word."""
    return (word + 2**63) % 2**64 - 2**63
