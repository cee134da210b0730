"""What a command must keep to.

A command that breaks a rule would assert, hang or corrupt data in hardware. No reader sees one, so
the readers may rely on every limit here. `explain` has the words for each rule.
"""

from enum import IntEnum

from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.decode import LOAD_SLOTS, Kind, Op, Operand, Space
from gemmini_sim._isa.encoding import Activation, Funct, get
from gemmini_sim._isa.extent import (
    is_image_store,
    load_extent,
    memory_rows,
    rows_meet,
    store_extent,
    stored_rows,
)
from gemmini_sim._native import Record, kernel

MAX_GAP = 2**32
"""The longest pause of the host, in cycles. It keeps every clock far from overflow."""


class Rule(IntEnum):
    NONE = 0
    GAP = 1
    FUNCT = 2
    NORMALIZATION = 3
    LOAD_SLOT = 4
    TRANSPOSES = 5
    OPERAND_SPACE = 6
    OPERAND_SHAPE = 7
    LOAD_ROWS = 8
    STORE_ROWS = 9
    MOVE_COLUMNS = 10
    LOAD_GARBAGE = 11
    BLOCK_STRIDE = 12
    SHRUNK_ZEROS = 13
    SHRUNK_REPEATS = 14
    REPEAT_WIDTH = 15
    POOL_WIDE = 16
    POOL_SHAPE = 17
    STORE_AFTER_PRELOAD = 18
    LOAD_BEHIND_PRELOAD = 19


class History(Record):
    """What the rules remember. A preload starts only once another execute command follows it."""

    preload_waits: bool
    blocked_loads: int
    """The load commands that cannot issue until that preload has run."""
    load_station_entries: int


@kernel
def column_limit(op: Op) -> int:
    """The widest that the current move may be."""
    if op.kind == Kind.STORE and (op.element_bytes != op.build.element_bytes or is_image_store(op)):
        return op.build.dim
    wide = op.element_bytes != op.build.element_bytes
    return max(op.build.dim, op.build.dma_max_bytes >> 2 if wide else op.build.dma_max_bytes)


@kernel
def misshapen(operand: Operand, dim: int) -> bool:
    fits = 1 <= operand.rows <= dim and operand.columns <= dim
    return operand.space != Space.GARBAGE and not fits


@kernel
def _check_execute(op: Op, first: Operand, second: Operand) -> int:
    if first.space == Space.ACCUMULATOR:
        return Rule.OPERAND_SPACE
    if op.kind == Kind.COMPUTE and second.space == Space.ACCUMULATOR:
        return Rule.OPERAND_SPACE
    if misshapen(first, op.build.dim) or misshapen(second, op.build.dim):
        return Rule.OPERAND_SHAPE
    return Rule.NONE


@kernel
def _check_load(op: Op) -> int:
    local, slot = op.local, op.loads[op.slot]
    if not 1 <= local.rows <= op.build.dim:
        return Rule.LOAD_ROWS
    if local.space == Space.GARBAGE:
        return Rule.LOAD_GARBAGE
    if not 1 <= local.columns <= column_limit(op):
        return Rule.MOVE_COLUMNS
    if slot.block_stride < local.rows:
        return Rule.BLOCK_STRIDE
    if local.space == Space.SCRATCHPAD:
        if slot.pixel_repeats > 1 and slot.pixel_repeats * local.columns > op.build.dim:
            return Rule.REPEAT_WIDTH
    elif slot.shrunk and op.address == 0:
        return Rule.SHRUNK_ZEROS
    elif slot.shrunk and slot.pixel_repeats > 1:
        return Rule.SHRUNK_REPEATS
    return Rule.NONE


@kernel
def _meets_c(op: Op, extent: int) -> bool:
    """Whether a move touches the rows that the latest preload will write."""
    if op.c.space != op.local.space or op.c.space == Space.GARBAGE:
        return False
    return rows_meet(op, op.c.row, (op.c.rows - 1) * op.execute.c_stride + 1, extent)


@kernel
def _check_store(history: History, op: Op) -> int:
    pooling, is_wide = op.store.pooling, op.element_bytes != op.build.element_bytes
    if is_image_store(op):
        if is_wide and pooling.stride != 0:
            return Rule.POOL_WIDE
        pixels, limit = store_extent(op), memory_rows(op)
        if pooling.size == 0 or not (1 <= pixels <= limit and 1 <= stored_rows(op) <= limit):
            return Rule.POOL_SHAPE
    elif not 1 <= op.local.rows < 2 * op.build.dim:
        return Rule.STORE_ROWS
    if not 1 <= op.local.columns <= column_limit(op):
        return Rule.MOVE_COLUMNS
    is_activated = op.local.space == Space.ACCUMULATOR and not is_wide
    if is_activated and op.store.activation > Activation.RELU:
        return Rule.NORMALIZATION
    if history.preload_waits and _meets_c(op, store_extent(op)):
        return Rule.STORE_AFTER_PRELOAD
    return Rule.NONE


@kernel
def _check_transposes(rs1: int) -> int:
    if get(rs1, e.STRIDES_ONLY) != 0 or get(rs1, e.TRANSPOSE_B) == 0:
        return Rule.NONE
    # There is one transposer. OS needs it for an A that is not transposed, WS for one that is.
    shared = get(rs1, e.TRANSPOSE_A) == get(rs1, e.WEIGHT_STATIONARY)
    return Rule.TRANSPOSES if shared else Rule.NONE


@kernel
def broken_rule(history: History, op: Op) -> int:
    """The rule that the current command breaks. It changes nothing."""
    if op.kind == Kind.PRELOAD:
        return _check_execute(op, op.stationary, op.c)
    if op.kind == Kind.COMPUTE:
        return _check_execute(op, op.a, op.streamed)
    if op.kind == Kind.STORE:
        return _check_store(history, op)
    if op.kind == Kind.LOAD or op.kind == Kind.CONFIG_LOAD:
        if history.blocked_loads >= history.load_station_entries:
            return Rule.LOAD_BEHIND_PRELOAD
        if op.kind == Kind.LOAD:
            return _check_load(op)
        return Rule.LOAD_SLOT if get(op.rs1, e.LOAD_SLOT) >= LOAD_SLOTS else Rule.NONE
    if op.kind == Kind.CONFIG_EXECUTE:
        return _check_transposes(op.rs1)
    if op.kind == Kind.CONFIG_NORM:
        return Rule.NORMALIZATION
    if op.kind == Kind.FENCE and history.blocked_loads != 0:
        return Rule.LOAD_BEHIND_PRELOAD
    if op.kind == Kind.OTHER and op.funct != Funct.FLUSH and op.funct != Funct.CLKGATE_EN:
        return Rule.FUNCT
    return Rule.NONE


@kernel
def _waits_for_preload(op: Op) -> bool:
    source, extent = op.stationary, load_extent(op)
    if source.space == op.local.space and rows_meet(op, source.row, source.rows, extent):
        return True
    return _meets_c(op, extent)


@kernel
def remember(history: History, op: Op) -> None:
    """Add the current command, which has been accepted, to the history."""
    if op.kind == Kind.PRELOAD or op.kind == Kind.COMPUTE or op.kind == Kind.CONFIG_EXECUTE:
        history.preload_waits = op.kind == Kind.PRELOAD
        history.blocked_loads = 0
    elif history.blocked_loads != 0:
        history.blocked_loads += op.kind == Kind.LOAD or op.kind == Kind.CONFIG_LOAD
    elif history.preload_waits and op.kind == Kind.LOAD and _waits_for_preload(op):
        history.blocked_loads = 1
