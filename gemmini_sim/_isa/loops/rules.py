"""The rules for a hardware loop, beyond those for the commands that it expands to.

The hardware checks none of this: it hangs, or computes something else.
"""

from enum import IntEnum

from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.decode import LoadSlot, Op
from gemmini_sim._isa.loops.fields import Matmul
from gemmini_sim._isa.loops.state import ALL_PHASES, SLOTS, Loop
from gemmini_sim._native import compiled

MOST_CONV_ROWS = 1 << 26
"""A limit, since Ctrl-C is noticed only between commands. The memories bound a matmul loop."""


class LoopRule(IntEnum):
    NONE = 0
    EMPTY = 1
    PADDING = 2
    HALF_ID = 3
    ACCUMULATOR = 4
    SCRATCHPAD = 5
    DATAFLOW = 6
    TRANSPOSES = 7
    STRIDES = 8
    BLOCK_STRIDE = 9
    SHRUNK = 10
    PIXELS = 11
    POOLING = 12
    TRAINING = 13
    WORK = 14
    ALL_SKIPPED = 15
    PLACEMENT = 16


@compiled
def _misplaces_blocks(slot: LoadSlot, address: int, tiles: int, op: Op) -> bool:
    has_blocks = tiles > 1 and op.config.dma_max_bytes > op.config.dim * op.config.element_bytes
    return address != 0 and has_blocks and slot.block_stride != op.config.dim


@compiled
def _check_matmul_registers(p: Matmul, op: Op) -> int:
    a, b, d = op.loads[0], op.loads[1], op.loads[2]
    a_tiles = p.j if p.is_resadd else p.i if p.a_transpose else p.k
    if (
        _misplaces_blocks(a, p.a, a_tiles, op)
        or _misplaces_blocks(b, p.b, p.k if p.b_transpose else p.j, op)
        or _misplaces_blocks(d, p.d, p.j * p.low_d, op)
    ):
        return LoopRule.BLOCK_STRIDE
    if op.config.element_bytes != op.config.accumulator_bytes:
        if p.d != 0 and d.shrunk != (p.low_d != 0):
            return LoopRule.SHRUNK
        if p.is_resadd and ((p.a != 0 and not a.shrunk) or (p.b != 0 and not b.shrunk)):
            return LoopRule.SHRUNK
    if not (p.is_resadd or p.skip_execute) and (
        op.execute.a_stride != 1 or op.execute.c_stride != 1
    ):
        return LoopRule.STRIDES
    return LoopRule.NONE


@compiled
def _check_matmul_shape(p: Matmul, dim: int) -> int:
    if min(p.i, p.j, p.k + p.is_resadd) == 0:
        return LoopRule.EMPTY
    if max(p.pad_i, p.pad_j, 0 if p.is_resadd else p.pad_k) >= dim:
        return LoopRule.PADDING
    return LoopRule.HALF_ID if max(p.a_spad_id, p.b_spad_id) > SLOTS else LoopRule.NONE


@compiled
def _check_conv_shape(loop: Loop, dim: int) -> int:
    p = loop.conv
    if min(p.batches, p.orows, p.ocols, p.pochs, p.krows, p.kcols, p.kchs, p.stride) == 0:
        return LoopRule.EMPTY
    if min(loop.real_rows, loop.real_columns) < 0:
        return LoopRule.PADDING
    if p.max_pixels_per_row > 1 and min(p.max_pixels_per_row, p.kcols) * p.kchs > dim:
        return LoopRule.PIXELS
    if p.output != 0 and not p.no_pool:
        window = max(p.pool_size, p.pool_stride, p.pupad, p.plpad) >> e.POOL_SIZE.width
        tile = max(p.orows, p.ocols, p.porows, p.pocols, p.pool_out_col_dim) >> e.TILE_ROWS.width
        if window != 0 or tile != 0 or p.pool_size == 0:
            return LoopRule.POOLING
    return LoopRule.HALF_ID if max(p.a_spad_id, p.b_spad_id) > SLOTS else LoopRule.NONE


@compiled
def _conv_rows(loop: Loop, dim: int) -> int:
    """The rows that a convolution, which fits the memories, multiplies and pools."""
    p = loop.conv
    taps = p.krows * p.kcols * ((p.kchs + dim - 1) // dim)
    pooled = p.porows * p.pocols if p.output != 0 and not p.no_pool else 0
    return loop.c_rows * taps + loop.c_rows // (p.orows * p.ocols) * pooled


@compiled
def accumulator_room(loop: Loop, rows: int) -> int:
    """A loop has half of the accumulator, unless it is scratchpad-only and stays in the first."""
    stays = not loop.is_conv and loop.matmul.spad_only != 0 and loop.matmul.inc_acc_addr == 0
    return rows if stays and loop.bias_row + loop.c_row + loop.stored_row == 0 else rows // SLOTS


@compiled
def _is_misplaced(loop: Loop, rows: int) -> bool:
    a_end, b_end = loop.a_row + loop.a_rows, loop.b_row + loop.b_rows
    if max(a_end, b_end, loop.a_read_row + loop.a_rows, loop.b_read_row + loop.b_rows) > rows:
        return True
    loads_both = loop.matmul.a != 0 and loop.matmul.b != 0
    overlap = max(loop.a_row, loop.b_row) < min(a_end, b_end)
    return min(loop.b_row, loop.b_read_row) < 0 or (loads_both and overlap)


@compiled
def broken_loop_rule(loop: Loop, op: Op) -> int:
    """The rule that a loop breaks, given the CONFIG registers in `op`."""
    m, c, config, execute = loop.matmul, loop.conv, op.config, op.execute
    rule = (
        _check_conv_shape(loop, config.dim) if loop.is_conv else _check_matmul_shape(m, config.dim)
    )
    if rule != LoopRule.NONE:
        return rule
    if loop.is_conv and not config.has_training_convs:
        layouts = (
            c.trans_output_1203 | c.trans_weight_1203 | c.trans_weight_0132 | c.trans_input_3120
        )
        if layouts | c.wrot180 | c.input_dilated:
            return LoopRule.TRAINING
    if loop.skipped == ALL_PHASES:
        return LoopRule.ALL_SKIPPED
    if loop.c_rows > accumulator_room(loop, config.accumulator_rows):
        return LoopRule.ACCUMULATOR
    if loop.is_placed:
        if _is_misplaced(loop, config.scratchpad_rows):
            return LoopRule.PLACEMENT
    elif loop.a_rows + loop.b_rows > config.scratchpad_rows // SLOTS:
        return LoopRule.SCRATCHPAD
    if loop.is_conv and _conv_rows(loop, config.dim) > MOST_CONV_ROWS:
        return LoopRule.WORK
    if loop.is_conv or not (m.is_resadd or m.skip_execute):
        if not execute.weight_stationary:
            return LoopRule.DATAFLOW
        a = c.trans_input_3120 if loop.is_conv else m.a_transpose
        b = c.trans_weight_0132 if loop.is_conv else m.b_transpose
        if execute.transpose_a != (a != 0) or execute.transpose_b != (b != 0):
            return LoopRule.TRANSPOSES
    return LoopRule.NONE if loop.is_conv else _check_matmul_registers(m, op)
