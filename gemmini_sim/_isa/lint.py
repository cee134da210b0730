"""Finds commands that the hardware completes, but that are probably mistakes.

`lint_messages` has the warning for each `Suspicion`.
"""

from enum import IntEnum
from typing import Annotated

from gemmini_sim._ignored import IgnoredSites, is_ignored
from gemmini_sim._isa import encoding as e
from gemmini_sim._isa import extent
from gemmini_sim._isa.decode import NORM_IDS, Kind, Op, Operand, Space, load_scale_of
from gemmini_sim._isa.encoding import Activation, Funct, get
from gemmini_sim._isa.native_config import Element
from gemmini_sim._native import (
    Items,
    Record,
    Span,
    compiled,
    inlined,
    items,
    outlined,
    trailing_zeros,
)

_MAGNITUDE = 0x7FFF_FFFF
"""The bits of a float32 but for its sign."""


class Suspicion(IntEnum):
    UNCONFIGURED_LOAD = 0
    UNCONFIGURED_STORE = 1
    UNCONFIGURED_EXECUTE = 2
    ZERO_STORE_SCALE = 3
    ZERO_LOAD_SCALE = 4
    IGNORED_LOAD_SCALE = 5
    IGNORED_NORM_COMMAND = 6
    UNWRITTEN_ROWS = 7
    ROW_WRAP = 8
    FIELD_OVERFLOW = 9
    OVERLAPPING_STORE = 10
    GARBAGE_STORE = 11
    GARBAGE_A = 12
    UNPAIRED_PRELOAD = 13
    UNPAIRED_COMPUTE = 14
    SHORT_BLOCK_STRIDE = 15
    ZERO_C_STRIDE = 16
    OS_C_STRIDE = 17
    OS_SUM_CONTINUED = 18
    SHORT_A = 19
    IGNORED_STORE_SCALE = 20
    GARBAGE_WEIGHTS = 21
    IGNORED_LOOP_BITS = 22
    DROPPED_STORE = 23
    BROKEN_SOFTMAX = 24


class Occurrence(Record):
    """How often a suspicion arose, and the first command that raised it."""

    count: int
    index: int
    site: int
    funct: int
    rs1: int
    rs2: int
    first: int
    second: int
    """Two numbers for the message; their meaning depends on the suspicion."""


class Lint(Record):
    written: Span[int]
    """A bit for each scratchpad row, then each accumulator row. Empty if lint is off."""
    sum_written: bool
    """Whether the latest OS compute wrote its sum out."""
    scratchpad_rows: int
    accumulator_rows: int
    ignored: Span[IgnoredSites]
    occurrences: Annotated[Items[Occurrence], len(Suspicion)]


@compiled
def _note(lint: Lint, op: Op, suspicion: int, first: int, second: int) -> None:
    if is_ignored(lint.ignored, suspicion, op.site):
        return
    occurrence = lint.occurrences[suspicion]
    if occurrence.count == 0:
        occurrence.index, occurrence.site = op.index, op.site
        occurrence.funct, occurrence.rs1, occurrence.rs2 = op.funct, op.rs1, op.rs2
        occurrence.first, occurrence.second = first, second
    occurrence.count += 1


@compiled
def _access_rows(
    lint: Lint, op: Op, space: int, row: int, rows: int, step: int, reads: bool, writes: bool
) -> None:
    """Warn of a wrap or a read of unwritten rows, and mark written ones. `row` is not wrapped."""
    written, base, size = items(lint.written), 0, lint.scratchpad_rows
    if space == Space.ACCUMULATOR:
        base, size = size, lint.accumulator_rows
    if row + (rows - 1) * step >= size:
        _note(lint, op, Suspicion.ROW_WRAP, space, row + (rows - 1) * step)
    while rows > 0:
        row &= size - 1
        word, shift = (base + row) >> 6, (base + row) & 63
        run = min(rows, 64 - shift, size - row) if step == 1 else 1
        bits = ~(-2 << (run - 1)) << shift
        missing = bits & ~written[word]
        if reads and missing != 0:
            _note(lint, op, Suspicion.UNWRITTEN_ROWS, space, row + trailing_zeros(missing) - shift)
            reads = False
        if writes:
            written[word] |= bits
        row += run * step
        rows -= run


@inlined
def _is_written(lint: Lint, space: int, row: int, rows: int, step: int) -> bool:
    """The fast path: whether the rows and their gaps are written. It may miss that they are."""
    size, place, span = lint.scratchpad_rows, row, (rows - 1) * step + 1
    if space == Space.ACCUMULATOR:
        size, place = lint.accumulator_rows, row + size
    if row + span > size:
        return False
    written, shift = items(lint.written), place & 63
    run = min(trailing_zeros(~written[place >> 6] >> shift), 64 - shift)
    if run >= span or run != 64 - shift:
        return run >= span
    return run + trailing_zeros(~written[(place >> 6) + 1]) >= span


@compiled
def _read(lint: Lint, op: Op, operand: Operand, word: int, step: int, transposed: bool) -> None:
    row, rows = get(word, e.ROW), extent.rows_read(operand, transposed)
    if rows != 0 and not _is_written(lint, operand.space, row, rows, step):
        _access_rows(lint, op, operand.space, row, rows, step, True, False)


@compiled
def _lint_preload(lint: Lint, op: Op, follows_preload: bool) -> None:
    execute, c = op.execute, op.c
    if not execute.configured:
        _note(lint, op, Suspicion.UNCONFIGURED_EXECUTE, 0, 0)
    if follows_preload:
        _note(lint, op, Suspicion.UNPAIRED_PRELOAD, 0, 0)
    _read(lint, op, op.stationary, op.rs1, 1, execute.weight_stationary and execute.transpose_b)
    row, step = get(op.rs2, e.ROW), execute.c_stride
    if step != 1 and c.space != Space.GARBAGE:
        if step == 0 and c.rows > 1:
            _note(lint, op, Suspicion.ZERO_C_STRIDE, c.rows, 0)
        elif not execute.weight_stationary:
            _note(lint, op, Suspicion.OS_C_STRIDE, step, op.config.dim - 1)
        if not execute.weight_stationary:
            size = lint.scratchpad_rows if c.space == Space.SCRATCHPAD else lint.accumulator_rows
            row = (row + (op.config.dim - 1) * (1 - step)) & (size - 1)
    if c.space != Space.GARBAGE and not _is_written(lint, c.space, row, c.rows, step):
        adds = c.accumulates and c.space == Space.ACCUMULATOR
        _access_rows(lint, op, c.space, row, c.rows, step, adds, True)


@compiled
def _lint_compute(lint: Lint, op: Op, follows_preload: bool) -> None:
    execute, a, streamed = op.execute, op.a, op.streamed
    has_result = follows_preload and op.c.space != Space.GARBAGE
    continues = not execute.weight_stationary and op.funct == Funct.COMPUTE_ACCUMULATED
    if not follows_preload and not continues:
        _note(lint, op, Suspicion.UNPAIRED_COMPUTE, 0, 0)
    swaps_weights = (
        follows_preload and execute.weight_stationary and op.funct == Funct.COMPUTE_PRELOADED
    )
    if swaps_weights and op.stationary.space == Space.GARBAGE:
        _note(lint, op, Suspicion.GARBAGE_WEIGHTS, 0, 0)
    if continues and lint.sum_written:
        _note(lint, op, Suspicion.OS_SUM_CONTINUED, 0, 0)
    lint.sum_written = has_result and not execute.weight_stationary
    if a.space == Space.GARBAGE:
        if has_result if execute.weight_stationary else streamed.space != Space.GARBAGE:
            _note(lint, op, Suspicion.GARBAGE_A, 0, 0)
    elif has_result and extent.compute_cycles(op) < op.c.rows:
        _note(lint, op, Suspicion.SHORT_A, extent.compute_cycles(op), op.c.rows)
    _read(lint, op, a, op.rs1, execute.a_stride, execute.transpose_a)
    _read(lint, op, streamed, op.rs2, 1, execute.transpose_b and not execute.weight_stationary)


@compiled
def _lint_load(lint: Lint, op: Op) -> None:
    slot = op.loads[op.slot]
    if not slot.configured:
        _note(lint, op, Suspicion.UNCONFIGURED_LOAD, op.slot, 0)
    if slot.scale != e.ONE and op.address != 0:
        if op.is_wide and op.config.element == Element.INT8:
            _note(lint, op, Suspicion.IGNORED_LOAD_SCALE, op.slot, slot.scale)
        elif slot.scale & _MAGNITUDE == 0:
            _note(lint, op, Suspicion.ZERO_LOAD_SCALE, op.slot, 0)
    if slot.block_stride < op.local.rows:
        _note(lint, op, Suspicion.SHORT_BLOCK_STRIDE, slot.block_stride, op.local.rows)


@compiled
def _lint_store(lint: Lint, op: Op) -> None:
    local, row_bytes = op.local, op.local.columns * op.element_bytes
    writes_dram = op.accessed_rows != 0 or (extent.is_image_store(op) and local.norm_command == 0)
    if op.funct == Funct.MVOUT_SPAD:
        _note(lint, op, Suspicion.DROPPED_STORE, 0, 0)
    if not op.store.configured:
        _note(lint, op, Suspicion.UNCONFIGURED_STORE, 0, 0)
    elif writes_dram and op.stride < row_bytes and extent.stored_rows(op) > 1:
        _note(lint, op, Suspicion.OVERLAPPING_STORE, row_bytes, op.stride)
    if local.space == Space.GARBAGE and local.rows > 1:
        _note(lint, op, Suspicion.GARBAGE_STORE, 0, 0)
    if local.space == Space.ACCUMULATOR and writes_dram:
        if not op.is_wide and op.store.scale & _MAGNITUDE == 0:
            _note(lint, op, Suspicion.ZERO_STORE_SCALE, 0, 0)
        if not op.is_wide and op.store.activation == Activation.SOFTMAX and op.config.is_master:
            _note(lint, op, Suspicion.BROKEN_SOFTMAX, 0, 0)
        if get(op.rs2, e.NORM_COMMAND) != 0:
            _note(lint, op, Suspicion.IGNORED_NORM_COMMAND, 0, 0)


@compiled
def _lint_move(lint: Lint, op: Op) -> None:
    local, is_load = op.local, op.kind == Kind.LOAD
    rows, stride, reads = local.rows, op.config.dim, True
    if is_load:
        _lint_load(lint, op)
        # A loop's load past the ragged end of B is not the program's mistake.
        rows, stride = op.accessed_rows, op.loads[op.slot].block_stride
        reads = local.accumulates and local.space == Space.ACCUMULATOR
    else:
        _lint_store(lint, op)
        rows = extent.store_extent(op) if extent.is_image_store(op) else rows
    for block in range(op.blocks if local.space != Space.GARBAGE else 0):
        row = get(op.rs2, e.ROW) + block * stride
        _access_rows(lint, op, local.space, row, rows, 1, reads, is_load)


@compiled
def _lint_config(lint: Lint, op: Op, follows_preload: bool) -> None:
    value, limit = 0, 1
    if op.kind == Kind.CONFIG_EXECUTE:
        if follows_preload:
            _note(lint, op, Suspicion.UNPAIRED_PRELOAD, 0, 0)
        if get(op.rs1, e.STRIDES_ONLY) == 0:
            value, limit = get(op.rs2, e.SHIFT), 32
    elif op.kind == Kind.CONFIG_LOAD:
        value, limit = get(op.rs1, e.BLOCK_STRIDE), extent.block_stride_limit(op)
        scale = load_scale_of(op.config, op.rs1)
        if not op.config.has_load_scale and scale not in (0, e.ONE):
            _note(lint, op, Suspicion.IGNORED_LOAD_SCALE, get(op.rs1, e.LOAD_SLOT), scale)
    elif op.kind == Kind.CONFIG_STORE:
        scale = get(op.rs2, e.STORE_SCALE)
        if not op.config.has_store_scale and scale not in (0, e.ONE, e.KEEP_SCALE):
            _note(lint, op, Suspicion.IGNORED_STORE_SCALE, 0, scale)
    elif op.kind == Kind.CONFIG_NORM:
        value, limit = get(op.rs1, e.NORM_ID), NORM_IDS
    if value >= limit:
        _note(lint, op, Suspicion.FIELD_OVERFLOW, value, limit)


@inlined
def _holds_data(lint: Lint, operand: Operand, word: int) -> bool:
    return _is_written(lint, operand.space, get(word, e.ROW), operand.rows, 1)


@inlined
def _is_routine(lint: Lint, op: Op, preload_waits: bool) -> bool:
    """The fast path: whether a preload or compute has no warning and writes no new row."""
    if not op.execute.is_plain or lint.sum_written:
        return False
    if op.kind == Kind.PRELOAD:
        if preload_waits or op.c.space == Space.GARBAGE or not _holds_data(lint, op.c, op.rs2):
            return False
        return op.stationary.space == Space.GARBAGE or _holds_data(lint, op.stationary, op.rs1)
    if op.kind != Kind.COMPUTE or not preload_waits or op.streamed.space != Space.GARBAGE:
        return False
    if op.funct == Funct.COMPUTE_PRELOADED and op.stationary.space == Space.GARBAGE:
        return False
    return (
        op.a.space != Space.GARBAGE and op.a.rows >= op.c.rows and _holds_data(lint, op.a, op.rs1)
    )


@inlined
def lint_command(lint: Lint, op: Op, preload_waits: bool) -> None:
    """Lint an accepted command. `preload_waits` means that the last execute one was a preload."""
    if not _is_routine(lint, op, preload_waits):
        _examine(lint, op, preload_waits)


@compiled
def lint_loop(lint: Lint, op: Op) -> None:
    """Lint the command that starts a hardware loop."""
    if op.funct == Funct.LOOP_WS and not op.config.is_master and get(op.rs2, e.MASTER_LOOP_BITS):
        _note(lint, op, Suspicion.IGNORED_LOOP_BITS, 0, 0)


@outlined
def _examine(lint: Lint, op: Op, preload_waits: bool) -> None:
    if op.kind == Kind.PRELOAD:
        _lint_preload(lint, op, preload_waits)
    elif op.kind == Kind.COMPUTE:
        _lint_compute(lint, op, preload_waits)
    elif op.kind == Kind.LOAD or op.kind == Kind.STORE:
        _lint_move(lint, op)
    else:
        _lint_config(lint, op, preload_waits)
