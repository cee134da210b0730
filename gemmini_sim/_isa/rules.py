"""What a command must keep to.

A command that breaks a rule would assert, hang or corrupt data in hardware. No reader sees one, so
the readers may rely on every limit here. `explain` has the words for each rule.
"""

from enum import IntEnum

import numpy as np

from gemmini_sim._config import Config
from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.decode import LOAD_SLOTS, Kind, Op, Operand, Space, selects_weight_stationary
from gemmini_sim._isa.encoding import Activation, Funct, get
from gemmini_sim._isa.extent import (
    block_stride_limit,
    is_image_store,
    load_extent,
    meets_c,
    memory_rows,
    rows_meet,
    rows_read,
    store_extent,
    stored_rows,
)
from gemmini_sim._isa.watch import Watch, watch_command
from gemmini_sim._native import Record, Span, attach, dtype_of, inlined, items, kernel, outlined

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
    COMPUTE_BEHIND_LOAD = 20
    ACTIVATION = 21
    DATAFLOW = 22
    D_OPERAND = 23
    SCRATCHPAD_RESULT = 24
    FULL_WIDTH_READ = 25


class BlockedLoad(Record):
    """The scratchpad rows of a load command that is waiting for a preload."""

    row: int
    rows: int


class History(Record):
    """What the rules remember. A preload starts only once another execute command follows it."""

    preload_waits: bool
    blocked_loads: int
    """The load commands that cannot issue until that preload has run."""
    blocked: Span[BlockedLoad]
    load_station_entries: int
    lacks_dataflow: bool
    """Whether the latest execute CONFIG asked for a dataflow that the build does not have."""
    watch: Watch


def prepare(history: History, config: Config, *, warns: bool = True) -> None:
    """Set up a zeroed `History`. Without `warns` it looks for nothing suspicious."""
    history.load_station_entries = config.load_station_entries
    attach(history.blocked, np.zeros(config.load_station_entries, dtype_of(BlockedLoad)))
    watch = history.watch
    watch.scratchpad_rows, watch.accumulator_rows = config.scratchpad_rows, config.accumulator_rows
    if warns:
        rows = config.scratchpad_rows + config.accumulator_rows
        attach(watch.written, np.zeros(-(-rows // 64), np.int64))


@kernel
def column_limit(op: Op) -> int:
    """The widest that the current move may be."""
    if op.kind == Kind.STORE and (op.is_wide or is_image_store(op)):
        return op.build.dim
    # Half of 1, 2 or 4 is its logarithm.
    return max(op.build.dim, op.build.dma_max_bytes >> (op.element_bytes >> 1))


@kernel
def misshapen(operand: Operand, dim: int) -> bool:
    fits = 1 <= operand.rows <= dim and operand.columns <= dim
    return operand.space != Space.GARBAGE and not fits


@kernel
def _meets_blocked_load(history: History, op: Op, row: int, rows: int) -> bool:
    mask = op.build.scratchpad_rows - 1
    for index in range(min(history.blocked_loads, history.blocked.length)):
        load = items(history.blocked)[index]
        meet = (row - load.row) & mask < load.rows or (load.row - row) & mask < rows
        if meet and rows > 0 and load.rows > 0:
            return True
    return False


@outlined
def _waits_for_blocked_load(history: History, op: Op) -> bool:
    """Whether a compute reads rows of a load that is waiting for that compute's own preload."""
    a_rows = rows_read(op.a, op.execute.transpose_a) * op.execute.a_stride
    if _meets_blocked_load(history, op, op.a.row, a_rows):
        return True
    return _meets_blocked_load(history, op, op.streamed.row, rows_read(op.streamed, False))


@inlined
def _check_execute(history: History, op: Op, first: Operand, second: Operand) -> int:
    build, is_compute = op.build, op.kind == Kind.COMPUTE
    if history.lacks_dataflow:
        return Rule.DATAFLOW
    if first.space == Space.ACCUMULATOR or (is_compute and second.space == Space.ACCUMULATOR):
        return Rule.OPERAND_SPACE
    if misshapen(first, build.dim) or misshapen(second, build.dim):
        return Rule.OPERAND_SHAPE
    # D comes with the compute in WS, and with the preload in OS.
    names_d = is_compute == op.execute.weight_stationary
    d_space = second.space if is_compute else first.space
    if not build.has_d_operand and names_d and d_space != Space.GARBAGE:
        return Rule.D_OPERAND
    if not build.has_scratchpad_results and not is_compute and second.space == Space.SCRATCHPAD:
        return Rule.SCRATCHPAD_RESULT
    if history.blocked_loads != 0 and is_compute and _waits_for_blocked_load(history, op):
        return Rule.COMPUTE_BEHIND_LOAD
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
    if slot.block_stride & (block_stride_limit(op) - 1) < local.rows:
        return Rule.BLOCK_STRIDE
    if local.space == Space.SCRATCHPAD:
        if slot.pixel_repeats > 1 and slot.pixel_repeats * local.columns > op.build.dim:
            return Rule.REPEAT_WIDTH
    elif slot.shrunk and op.address == 0:
        return Rule.SHRUNK_ZEROS
    elif slot.shrunk and slot.pixel_repeats > 1:
        return Rule.SHRUNK_REPEATS
    return Rule.NONE


@outlined
def _check_store(history: History, op: Op) -> int:
    pooling, is_wide = op.store.pooling, op.is_wide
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
    if op.local.space == Space.ACCUMULATOR:
        if is_wide and not op.build.has_full_width_reads:
            return Rule.FULL_WIDTH_READ
        if not is_wide and op.store.activation > Activation.RELU:
            if not op.build.has_normalizations:
                return Rule.NORMALIZATION
            if op.store.activation > Activation.SOFTMAX:
                return Rule.ACTIVATION
    if history.preload_waits and meets_c(op, store_extent(op)):
        return Rule.STORE_AFTER_PRELOAD
    return Rule.NONE


@outlined
def _check_transposes(op: Op) -> int:
    rs1 = op.rs1
    if get(rs1, e.STRIDES_ONLY) != 0 or get(rs1, e.TRANSPOSE_B) == 0:
        return Rule.NONE
    # There is one transposer. OS needs it for an A that is not transposed, WS for one that is.
    shared = (get(rs1, e.TRANSPOSE_A) != 0) == selects_weight_stationary(op.build, rs1)
    return Rule.TRANSPOSES if shared else Rule.NONE


@inlined
def broken_rule(history: History, op: Op) -> int:
    """The rule that the current command breaks. It changes nothing."""
    if op.kind == Kind.PRELOAD:
        return _check_execute(history, op, op.stationary, op.c)
    if op.kind == Kind.COMPUTE:
        return _check_execute(history, op, op.a, op.streamed)
    if op.kind == Kind.STORE:
        return _check_store(history, op)
    if op.kind == Kind.LOAD or op.kind == Kind.CONFIG_LOAD:
        if history.blocked_loads >= history.load_station_entries:
            return Rule.LOAD_BEHIND_PRELOAD
        if op.kind == Kind.LOAD:
            return _check_load(op)
        return Rule.LOAD_SLOT if get(op.rs1, e.LOAD_SLOT) >= LOAD_SLOTS else Rule.NONE
    if op.kind == Kind.CONFIG_EXECUTE:
        return _check_transposes(op)
    if op.kind == Kind.CONFIG_NORM and not op.build.has_normalizations:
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
    return meets_c(op, extent)


@outlined
def _is_blocked(history: History, op: Op) -> bool:
    """Load commands issue in order, so one that waits for the preload holds up all the later."""
    if history.blocked_loads != 0:
        return op.kind == Kind.LOAD or op.kind == Kind.CONFIG_LOAD
    return op.kind == Kind.LOAD and _waits_for_preload(op)


@outlined
def _block(history: History, op: Op) -> None:
    if history.blocked_loads < history.blocked.length:
        load = items(history.blocked)[history.blocked_loads]
        fills_scratchpad = op.kind == Kind.LOAD and op.local.space == Space.SCRATCHPAD
        load.row, load.rows = op.local.row, load_extent(op) if fills_scratchpad else 0
    history.blocked_loads += 1


@inlined
def remember(history: History, op: Op) -> None:
    """Add the current command, which has been accepted, to the history."""
    if history.watch.written.length != 0:
        watch_command(history.watch, op, history.preload_waits)
    if op.kind == Kind.PRELOAD or op.kind == Kind.COMPUTE or op.kind == Kind.CONFIG_EXECUTE:
        history.preload_waits = op.kind == Kind.PRELOAD
        history.blocked_loads = 0
        if op.kind == Kind.CONFIG_EXECUTE and get(op.rs1, e.STRIDES_ONLY) == 0:
            asked = get(op.rs1, e.WEIGHT_STATIONARY) != 0
            history.lacks_dataflow = asked != selects_weight_stationary(op.build, op.rs1)
    elif history.preload_waits and _is_blocked(history, op):
        _block(history, op)
