"""What the station and the controllers need to know of a decoded command."""

from gemmini_sim._isa import claims
from gemmini_sim._isa.decode import Kind, Op, Operand, Space
from gemmini_sim._isa.encoding import ONE, Funct
from gemmini_sim._native import compiled, inlined, trailing_zeros
from gemmini_sim._timing import latencies
from gemmini_sim._timing.state import Sizes, State
from gemmini_sim._timing.state.controllers import ACCUMULATOR_WRITE_PORTS, NO_PORT
from gemmini_sim._timing.state.station import Entry, Rows, Stream, Unit


@compiled
def unit_of(kind: int) -> int:
    """The queue that a move or a CONFIG goes to."""
    if kind == Kind.CONFIG_EXECUTE:
        return Unit.EXECUTE
    return Unit.LOAD if kind == Kind.LOAD or kind == Kind.CONFIG_LOAD else Unit.STORE


@inlined
def _locate(
    rows: Rows, stream: Stream, operand: Operand, claim: claims.Claim, sizes: Sizes
) -> None:
    rows.first, rows.end = claim
    stream.rows = operand.rows
    if operand.space == Space.GARBAGE:
        stream.port = NO_PORT
    elif operand.space == Space.SCRATCHPAD:
        stream.port = operand.row >> sizes.scratchpad_bank_bits
    else:
        stream.port = ACCUMULATOR_WRITE_PORTS + (operand.row >> sizes.accumulator_bank_bits)


@inlined
def describe_execute(state: State, entry: Entry, op: Op) -> None:
    """Fill in a vacant entry for a preload or a compute."""
    entry.kind = op.kind
    registers, sizes = op.execute, state.sizes
    entry.weight_stationary = registers.weight_stationary
    entry.transposes_a = registers.transpose_a == registers.weight_stationary
    entry.transposes_b = registers.transpose_b
    if op.kind == Kind.PRELOAD:
        _locate(entry.primary, entry.second, op.c, claims.claim_of_c(op), sizes)
        claim = claims.claim_of_b_or_d(op, op.stationary)
        _locate(entry.secondary, entry.first, op.stationary, claim, sizes)
        entry.accumulates = op.c.accumulates
        if registers.transpose_b and registers.weight_stationary:
            entry.first.rows = op.stationary.columns
        return
    _locate(entry.primary, entry.first, op.a, claims.claim_of_a(op), sizes)
    claim = claims.claim_of_b_or_d(op, op.streamed)
    _locate(entry.secondary, entry.second, op.streamed, claim, sizes)
    entry.first.rows = op.a.columns if registers.transpose_a else op.a.rows
    entry.new_weights = op.funct == Funct.COMPUTE_PRELOADED
    if registers.transpose_b and not registers.weight_stationary:
        entry.second.rows = op.streamed.columns
    if op.a.space != Space.GARBAGE:
        columns = op.c.columns if registers.weight_stationary else op.streamed.columns
        state.macs += op.a.rows * op.a.columns * min(columns, sizes.dim)


@compiled
def _describe_pipeline(entry: Entry, sizes: Sizes) -> None:
    """Fill in the timing of a load's pipeline from the beat merger to the SRAM."""
    stages, depth, pace = latencies.NARROW_LOAD_STAGES, latencies.NARROW_LOAD_DEPTH, 1
    if entry.wide:
        stages = depth = latencies.WIDE_LOAD_STAGES
    elif entry.scaled:
        pace = max(sizes.dim // latencies.LOAD_SCALE_MULTIPLIERS, 1)
        stages += latencies.LOAD_SCALE_LATENCY + pace
    entry.pace = pace
    entry.write_delay = stages + (entry.copies - 1) * pace
    entry.pipeline_cycles = (depth + entry.copies - 1) * pace


@compiled
def _describe_load(entry: Entry, op: Op, sizes: Sizes) -> None:
    slot = op.loads[op.slot]
    _locate(entry.primary, entry.first, op.local, claims.claim_of_load(op), sizes)
    entry.accumulates = op.local.accumulates
    entry.wide = op.is_wide
    entry.scaled = slot.scale != ONE and not entry.wide
    entry.row_bits = op.config.dim_bits + trailing_zeros(op.element_bytes)
    entry.scaler_copies = 1
    if op.stride == 0 and op.address != 0:
        entry.scaler_copies = entry.rows
        entry.rows = 1
    entry.copies = entry.scaler_copies * (1 if entry.wide else slot.pixel_repeats)
    _describe_pipeline(entry, sizes)


@compiled
def _describe_store(entry: Entry, op: Op, sizes: Sizes) -> None:
    pooling = op.store.pooling
    entry.line_rows = entry.rows
    if op.local.norm_command != 0:
        entry.row_bytes = 0
    if pooling.stride != 0:
        entry.blocks = pooling.size * pooling.size
        entry.line_rows = pooling.pooled_columns
        entry.rows = pooling.pooled_rows * pooling.pooled_columns
    elif pooling.size != 0:
        entry.line_rows = pooling.tile_columns
        entry.rows = pooling.tile_rows * pooling.tile_columns
    entry.line_stride = pooling.image_columns * op.stride
    entry.rows = max(entry.rows, 1)
    entry.line_rows = max(entry.line_rows, 1)
    _locate(entry.primary, entry.first, op.local, claims.claim_of_store(op), sizes)


@compiled
def describe(state: State, entry: Entry, op: Op) -> None:
    """Fill in a vacant entry for a move or a CONFIG."""
    entry.kind = op.kind
    entry.primary.first = entry.primary.end = entry.secondary.first = entry.secondary.end = -1
    if op.kind > Kind.STORE:
        return
    entry.address = op.address
    entry.stride = op.stride
    entry.rows = op.local.rows
    entry.row_bytes = op.local.columns * op.element_bytes
    entry.blocks = op.blocks
    if op.kind == Kind.LOAD:
        _describe_load(entry, op, state.sizes)
    else:
        _describe_store(entry, op, state.sizes)
