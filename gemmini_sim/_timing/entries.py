"""What the station and the controllers need to know of a decoded command."""

from gemmini_sim._isa import claims
from gemmini_sim._isa.claims import Claim
from gemmini_sim._isa.decode import Kind, Op, Operand, Space
from gemmini_sim._isa.encoding import ACCUMULATE, COLUMNS, IN_ACCUMULATOR, ONE, ROWS, Funct, get
from gemmini_sim._native import compiled, inlined, trailing_zeros
from gemmini_sim._timing.shortcuts import Shortcut, is_on
from gemmini_sim._timing.state import Sizes, State
from gemmini_sim._timing.state.controllers import ACCUMULATOR_WRITE_PORTS, NO_PORT
from gemmini_sim._timing.state.station import Entry, Stream, Unit


@compiled
def unit_of(kind: int) -> int:
    """The queue that a command goes to."""
    if kind <= Kind.COMPUTE or kind == Kind.CONFIG_EXECUTE:
        return Unit.EXECUTE
    return Unit.LOAD if kind == Kind.LOAD or kind == Kind.CONFIG_LOAD else Unit.STORE


@inlined
def _locate(stream: Stream, operand: Operand, sizes: Sizes) -> None:
    stream.rows = operand.rows
    if operand.space == Space.GARBAGE:
        stream.port = NO_PORT
    elif operand.space == Space.SCRATCHPAD:
        stream.port = operand.row >> sizes.scratchpad_bank_bits
    else:
        stream.port = ACCUMULATOR_WRITE_PORTS + (operand.row >> sizes.accumulator_bank_bits)


@compiled
def _count_reads(state: State, stream: Stream, rows: int) -> None:
    if stream.port < ACCUMULATOR_WRITE_PORTS:
        state.rows.scratchpad_reads += rows
    elif stream.port != NO_PORT:
        state.rows.accumulator_reads += rows


@compiled
def _count_writes(state: State, stream: Stream, rows: int, accumulates: bool) -> None:
    if stream.port < ACCUMULATOR_WRITE_PORTS:
        state.rows.scratchpad_writes += rows
    elif stream.port != NO_PORT:
        state.rows.accumulator_writes += rows
        state.rows.accumulator_reads += rows * accumulates


@compiled
def _describe_execute(state: State, entry: Entry, op: Op) -> tuple[Claim, Claim]:
    registers, sizes = op.execute, state.sizes
    entry.weight_stationary = registers.weight_stationary
    entry.transposes_a = registers.transpose_a == registers.weight_stationary
    entry.transposes_b = registers.transpose_b
    entry.is_plain = entry.weight_stationary and not (entry.transposes_a or entry.transposes_b)
    if op.kind == Kind.PRELOAD:
        _locate(entry.second, op.c, sizes)
        _locate(entry.first, op.stationary, sizes)
        entry.accumulates = op.c.accumulates
        if registers.transpose_b and registers.weight_stationary:
            entry.first.rows = op.stationary.columns
        _count_reads(state, entry.first, entry.first.rows)
        _count_writes(state, entry.second, entry.second.rows, entry.accumulates)
        return claims.claim_of_c(op), claims.claim_of_b_or_d(op, op.stationary)
    _locate(entry.first, op.a, sizes)
    _locate(entry.second, op.streamed, sizes)
    entry.first.rows = op.a.columns if registers.transpose_a else op.a.rows
    entry.new_weights = op.funct == Funct.COMPUTE_PRELOADED
    if registers.transpose_b and not registers.weight_stationary:
        entry.second.rows = op.streamed.columns
    _count_reads(state, entry.first, entry.first.rows)
    _count_reads(state, entry.second, entry.second.rows)
    if op.a.space != Space.GARBAGE:
        columns = op.c.columns if registers.weight_stationary else op.streamed.columns
        state.macs += op.a.rows * op.a.columns * min(columns, sizes.dim)
    return claims.claim_of_a(op), claims.claim_of_b_or_d(op, op.streamed)


@inlined
def has_plain_operands(state: State, kind: int, rs1: int, rs2: int) -> bool:
    """`Shortcut.PLAIN_OPERANDS`: C is in the accumulator, or else A is real and D is GARBAGE."""
    op = state.front.op
    if not (
        op.execute.is_untransposed_ws
        and op.execute.c_stride == 1
        and is_on(state, Shortcut.PLAIN_OPERANDS)
    ):
        return False
    if kind == Kind.PRELOAD:
        return get(rs2, IN_ACCUMULATOR) != 0 and ~rs2 & op.config.garbage != 0
    return get(~rs1 & rs2, IN_ACCUMULATOR) != 0


@inlined
def _locate_plain(stream: Stream, word: int, origin: int, size: int, port: int, bits: int) -> Claim:
    """Rows that follow `origin` in a memory of `size` rows, whose first bank has `port`."""
    row, rows = word & (size - 1), get(word, ROWS)
    stream.port, stream.rows = port + (row >> bits), rows
    return Claim(2 * (origin + row), 2 * (origin + min(row + rows, size)))


@inlined
def _locate_garbage(stream: Stream, word: int) -> Claim:
    stream.port, stream.rows = NO_PORT, get(word, ROWS)
    return Claim(-1, -1)


@inlined
def describe_plain(
    state: State, entry: Entry, kind: int, rs1: int, rs2: int
) -> tuple[Claim, Claim]:
    """`describe`, for a command that `has_plain_operands`."""
    op, sizes = state.front.op, state.sizes
    rows, bits = op.config.scratchpad_rows, sizes.scratchpad_bank_bits
    entry.kind = kind
    entry.weight_stationary, entry.transposes_a, entry.transposes_b = True, False, False
    entry.is_plain = True
    if kind == Kind.COMPUTE:
        state.macs += get(rs1, ROWS) * get(rs1, COLUMNS) * min(op.c.columns, sizes.dim)
        state.rows.scratchpad_reads += get(rs1, ROWS)
        a = _locate_plain(entry.first, rs1, 0, rows, 0, bits)
        if op.execute.a_stride != 1:
            spanned = get(rs1, ROWS) * op.execute.a_stride
            a = claims.claim_of_rows(op, Space.SCRATCHPAD.value, rs1 & (rows - 1), spanned)
        return a, _locate_garbage(entry.second, rs2)
    op.c.columns, entry.accumulates = get(rs2, COLUMNS), get(rs2, ACCUMULATE) != 0
    size, c_bits = op.config.accumulator_rows, sizes.accumulator_bank_bits
    c = _locate_plain(entry.second, rs2, rows, size, ACCUMULATOR_WRITE_PORTS, c_bits)
    state.rows.accumulator_writes += get(rs2, ROWS)
    state.rows.accumulator_reads += get(rs2, ROWS) * get(rs2, ACCUMULATE)
    if get(rs1, IN_ACCUMULATOR):
        return c, _locate_garbage(entry.first, rs1)
    state.rows.scratchpad_reads += get(rs1, ROWS)
    return c, _locate_plain(entry.first, rs1, 0, rows, 0, bits)


@compiled
def _describe_pipeline(entry: Entry, sizes: Sizes) -> None:
    """Fill in the timing of a load's pipeline from the beat merger to the SRAM."""
    path = sizes.wide_loads if entry.wide else sizes.narrow_loads
    entry.scaled &= path.pace != 0
    entry.pace, entry.stages = path.pace, path.stages
    entry.write_delay = path.stages + entry.copies - 1
    row_cycles = max(1 << entry.row_bits >> sizes.beat_bits, 1)
    entry.pipeline_cycles = path.depth * row_cycles + entry.copies - 1


@compiled
def _describe_load(entry: Entry, op: Op, sizes: Sizes) -> None:
    slot = op.loads[op.slot]
    entry.accumulates = op.local.accumulates
    entry.wide = op.is_wide
    entry.scaled = slot.scale != ONE
    entry.row_bits = op.config.dim_bits + trailing_zeros(op.element_bytes)
    entry.scaler_copies = 1
    if op.stride == 0 and op.address != 0:
        entry.scaler_copies = entry.rows
        entry.rows = 1
    entry.copies = entry.scaler_copies * (1 if entry.wide else slot.pixel_repeats)
    _describe_pipeline(entry, sizes)


@compiled
def _describe_store(entry: Entry, op: Op) -> None:
    pooling = op.store.pooling
    entry.line_rows = entry.rows
    entry.norm = 2 * op.local.norm_command + op.norm.id
    if op.local.norm_command != 0 or op.funct == Funct.MVOUT_SPAD:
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


@compiled
def describe(state: State, entry: Entry, op: Op) -> tuple[Claim, Claim]:
    """Fill in a vacant entry. Returns its primary and secondary claims."""
    entry.kind, nothing = op.kind, Claim(-1, -1)
    if op.kind <= Kind.COMPUTE:
        return _describe_execute(state, entry, op)
    if op.kind > Kind.STORE:
        return nothing, nothing
    entry.address = op.address
    entry.stride = op.stride
    entry.rows = op.local.rows
    entry.row_bytes = op.local.columns * op.element_bytes
    entry.blocks = op.blocks
    _locate(entry.first, op.local, state.sizes)
    if op.kind == Kind.LOAD:
        _describe_load(entry, op, state.sizes)
        writes = entry.rows * entry.blocks * entry.copies
        _count_writes(state, entry.first, writes, entry.accumulates)
        return claims.claim_of_load(op), nothing
    _describe_store(entry, op)
    _count_reads(state, entry.first, entry.rows * entry.blocks)
    state.has_scratchpad_stores |= op.funct == Funct.MVOUT_SPAD
    return claims.claim_of_store(op), claims.claim_of_destination(op)
