"""Decodes a command's funct, rs1 and rs2 into an `Op`.

`decode` changes only the description of the current command, so one that breaks a rule can be
refused with no side effect. `configure` then applies an accepted CONFIG.
"""

from enum import IntEnum
from typing import Annotated

from gemmini_sim._config import Config
from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.encoding import Funct, Selector, get
from gemmini_sim._isa.native_config import Dataflow, Element, NativeConfig, native_config
from gemmini_sim._native import Items, Record, compiled, inlined, view

LOAD_SLOTS = 3
NORM_IDS = 2


class Kind(IntEnum):
    PRELOAD = 0
    COMPUTE = 1
    LOAD = 2
    STORE = 3
    CONFIG_EXECUTE = 4
    CONFIG_LOAD = 5
    CONFIG_STORE = 6
    CONFIG_NORM = 7
    FENCE = 8
    OTHER = 9
    """A command that touches no data and never enters the reservation station."""


class Space(IntEnum):
    GARBAGE = 0
    SCRATCHPAD = 1
    ACCUMULATOR = 2


class Operand(Record):
    space: int
    row: int
    """The first row, wrapped into its memory as the hardware does."""
    rows: int
    columns: int
    accumulates: bool
    """Valid only for a move and for C."""
    full_width: bool
    """Valid only for a move."""
    norm_command: int
    """Valid only for a move. It is 0 outside the accumulator, or with no normaliser."""


class LoadSlot(Record):
    configured: bool
    shrunk: bool
    pixel_repeats: int
    block_stride: int
    scale: int
    """The bits of a float32, like every scale."""
    stride: int


class Pooling(Record):
    stride: int
    size: int
    top: int
    left: int
    image_columns: int
    """The width of the whole pooled image in DRAM."""
    pooled_rows: int
    pooled_columns: int
    tile_rows: int
    tile_columns: int


class StoreRegisters(Record):
    configured: bool
    activation: int
    scale: int
    stride: int
    pooling: Pooling


class NormRegisters(Record):
    id: int
    """Which set of statistics is in use, below `NORM_IDS`."""
    qb: int
    qc: int
    qln2: int
    qln2_inv: int


class ExecuteRegisters(Record):
    configured: bool
    weight_stationary: bool
    transpose_a: bool
    transpose_b: bool
    activation: int
    shift: int
    a_stride: int
    c_stride: int
    is_untransposed_ws: bool
    """WS with no transposes: a compute then takes fewer cycles if it has fewer rows."""
    is_plain: bool
    """Configured for WS, with no transposes and strides of 1: the models have a fast path."""


class Op(Record):
    """The current command, decoded, with the CONFIG registers that are in force for it."""

    kind: int
    funct: int
    rs1: int
    rs2: int
    index: int
    """The host command's position in the stream. A loop's expansion shares the loop's index."""
    site: int

    # A move.
    local: Operand
    address: int
    """In DRAM. A load from 0 is a zero fill."""
    stride: int
    element_bytes: int
    """In DRAM."""
    is_wide: bool
    """Whether DRAM holds the accumulator's type. With fp32 elements the sizes are equal."""
    blocks: int
    """The move's width in blocks of DIM columns."""
    accessed_rows: int
    """The rows that count as DRAM accesses.

    It leaves out a loop's read past the end of B, and is 0 if a store writes no DRAM.
    """
    slot: int

    # The latest preload, which its compute can still read.
    stationary: Operand
    """B in WS, D in OS."""
    c: Operand

    # A compute.
    a: Operand
    streamed: Operand
    """D in WS, B in OS."""

    loads: Annotated[Items[LoadSlot], LOAD_SLOTS]
    store: StoreRegisters
    norm: NormRegisters
    execute: ExecuteRegisters
    config: NativeConfig


def reset(op: Op, config: Config) -> None:
    """Prepare a zeroed `Op`. Registers that have no reset value in hardware get a neutral one."""
    op.config = native_config(config)
    op.store.scale = 0 if op.config.is_master and config.has_store_scale else e.ONE
    op.execute.a_stride = op.execute.c_stride = 1
    op.execute.weight_stationary = op.execute.is_untransposed_ws = config.dataflow == "ws"
    for index in range(LOAD_SLOTS):
        slot = view(LoadSlot, op.loads, index)
        slot.pixel_repeats, slot.block_stride, slot.scale = 1, config.dim, e.ONE


@inlined
def _decode_operand(operand: Operand, word: int, config: NativeConfig) -> None:
    if get(word, e.IN_ACCUMULATOR) == 0:
        operand.space = Space.SCRATCHPAD
        operand.row = word & (config.scratchpad_rows - 1)
    else:
        operand.space = Space.GARBAGE if ~word & config.garbage == 0 else Space.ACCUMULATOR
        operand.row = word & (config.accumulator_rows - 1)
    operand.rows = get(word, e.ROWS)
    operand.columns = get(word, e.COLUMNS)


@inlined
def is_store(funct: int) -> bool:
    return funct == Funct.MVOUT or funct == Funct.MVOUT_SPAD


@compiled
def _decode_move(op: Op) -> None:
    config, local, word = op.config, op.local, op.rs2
    _decode_operand(local, word, config)
    local.accumulates = get(word, e.ACCUMULATE) != 0
    local.full_width = get(word, e.FULL_WIDTH) != 0
    is_normalized = config.has_normalizations and local.space == Space.ACCUMULATOR
    local.norm_command = get(word, e.NORM_COMMAND) if is_normalized else 0
    op.address = op.rs1
    op.blocks = (local.columns + config.dim - 1) >> config.dim_bits
    op.accessed_rows = local.rows
    if is_store(op.funct):
        op.kind = Kind.STORE
        op.stride = op.store.stride
        wide = local.full_width
        if local.norm_command != 0 or op.funct == Funct.MVOUT_SPAD:
            op.accessed_rows = 0
    else:
        op.kind = Kind.LOAD
        op.slot = 0 if op.funct == Funct.MVIN else 1 if op.funct == Funct.MVIN2 else 2
        op.stride = op.loads[op.slot].stride
        wide = not op.loads[op.slot].shrunk
    op.is_wide = wide and local.space != Space.SCRATCHPAD
    op.element_bytes = config.accumulator_bytes if op.is_wide else config.element_bytes


@inlined
def decode(op: Op, funct: int, rs1: int, rs2: int) -> None:
    """Make a command the current one."""
    op.funct = funct
    op.rs1 = rs1
    op.rs2 = rs2
    if funct == Funct.PRELOAD:
        op.kind = Kind.PRELOAD
        _decode_operand(op.stationary, rs1, op.config)
        _decode_operand(op.c, rs2, op.config)
        op.c.accumulates = get(rs2, e.ACCUMULATE) != 0
    elif funct == Funct.COMPUTE_PRELOADED or funct == Funct.COMPUTE_ACCUMULATED:
        op.kind = Kind.COMPUTE
        _decode_operand(op.a, rs1, op.config)
        _decode_operand(op.streamed, rs2, op.config)
    elif Funct.MVIN2 <= funct <= Funct.MVOUT or funct == Funct.MVIN3:
        _decode_move(op)
    elif funct == Funct.CONFIG:
        op.kind = Kind.CONFIG_EXECUTE + get(rs1, e.SELECTOR) - Selector.EXECUTE
    elif funct == Funct.MVOUT_SPAD and op.config.is_master:
        _decode_move(op)
    else:
        op.kind = Kind.FENCE if funct == Funct.FENCE else Kind.OTHER


@inlined
def is_usual(op: Op, kind: int) -> bool:
    """Whether a command is a preload, or else a compute, of a plain product into the accumulator.

    Most commands are. A model inlines its general code under this test, where much of it folds.
    """
    execute = op.execute
    if op.kind != kind or op.c.space != Space.ACCUMULATOR:
        return False
    if kind == Kind.COMPUTE and (
        op.a.space != Space.SCRATCHPAD or op.streamed.space != Space.GARBAGE
    ):
        return False
    is_untransposed = execute.weight_stationary and not (execute.transpose_a or execute.transpose_b)
    return is_untransposed and execute.a_stride == 1 and execute.c_stride == 1


@compiled
def selects_weight_stationary(config: NativeConfig, rs1: int) -> bool:
    """The dataflow after an execute CONFIG. Hardware with only one ignores the bit."""
    if config.dataflow == Dataflow.BOTH:
        return get(rs1, e.WEIGHT_STATIONARY) != 0
    return config.dataflow == Dataflow.WS


@compiled
def _configure_execute(
    registers: ExecuteRegisters, config: NativeConfig, rs1: int, rs2: int
) -> None:
    registers.a_stride = get(rs1, e.A_STRIDE)
    registers.c_stride = get(rs2, e.C_STRIDE)
    if get(rs1, e.STRIDES_ONLY) == 0:
        registers.configured = True
        registers.weight_stationary = selects_weight_stationary(config, rs1)
        registers.transpose_a = get(rs1, e.TRANSPOSE_A) != 0
        registers.transpose_b = get(rs1, e.TRANSPOSE_B) != 0
        registers.activation = get(rs1, e.EXECUTE_ACTIVATION)
        registers.shift = get(rs2, e.SHIFT) & 31
    is_untransposed = not (registers.transpose_a or registers.transpose_b)
    is_dense = registers.a_stride == 1 and registers.c_stride == 1
    registers.is_untransposed_ws = registers.weight_stationary and is_untransposed
    registers.is_plain = registers.configured and registers.is_untransposed_ws and is_dense


@compiled
def load_scale_of(config: NativeConfig, rs1: int) -> int:
    """The scale in a load CONFIG, as a float32. With fp16 elements the field holds an fp16."""
    scale = get(rs1, e.LOAD_SCALE)
    return e.widen_fp16(scale) if config.element == Element.FP16 else scale


@compiled
def _configure_load(slot: LoadSlot, config: NativeConfig, rs1: int, rs2: int) -> None:
    slot.configured = True
    slot.shrunk = get(rs1, e.SHRUNK) != 0
    slot.pixel_repeats = max(get(rs1, e.PIXEL_REPEATS), 1)
    slot.block_stride = get(rs1, e.BLOCK_STRIDE)
    slot.scale = load_scale_of(config, rs1) if config.has_load_scale else e.ONE
    slot.stride = rs2


@compiled
def _configure_store(registers: StoreRegisters, config: NativeConfig, rs1: int, rs2: int) -> None:
    registers.configured = True
    registers.activation = get(rs1, e.STORE_ACTIVATION)
    registers.stride = get(rs2, e.STORE_STRIDE)
    if get(rs2, e.STORE_SCALE) != e.KEEP_SCALE and config.has_store_scale:
        registers.scale = get(rs2, e.STORE_SCALE)
    pooling = registers.pooling
    pooling.stride = get(rs1, e.POOL_STRIDE)
    pooling.size = get(rs1, e.POOL_SIZE)
    pooling.top = get(rs1, e.POOL_TOP)
    pooling.left = get(rs1, e.POOL_LEFT)
    pooling.image_columns = get(rs1, e.POOL_IMAGE_COLUMNS)
    pooling.pooled_rows = get(rs1, e.POOLED_ROWS)
    pooling.pooled_columns = get(rs1, e.POOLED_COLUMNS)
    pooling.tile_rows = get(rs1, e.TILE_ROWS)
    pooling.tile_columns = get(rs1, e.TILE_COLUMNS)


@compiled
def _configure_norm(registers: NormRegisters, store: StoreRegisters, rs1: int, rs2: int) -> None:
    registers.id = get(rs1, e.NORM_ID) & (NORM_IDS - 1)
    if get(rs1, e.NORM_ID_ONLY) == 0:
        store.activation = store.activation & 3 | get(rs1, e.NORM_ACTIVATION_HIGH) << 2
        registers.qb = e.int32(get(rs2, e.NORM_QB))
        registers.qc = e.int32(get(rs2, e.NORM_QC))
        if get(rs1, e.NORM_CONSTANT_IS_INVERSE) != 0:
            registers.qln2_inv = e.int32(get(rs1, e.NORM_CONSTANT))
        else:
            registers.qln2 = e.int32(get(rs1, e.NORM_CONSTANT))


@compiled
def configure(op: Op) -> None:
    """If the current command is a CONFIG, write its registers."""
    if op.kind == Kind.CONFIG_EXECUTE:
        _configure_execute(op.execute, op.config, op.rs1, op.rs2)
    elif op.kind == Kind.CONFIG_LOAD:
        _configure_load(op.loads[get(op.rs1, e.LOAD_SLOT)], op.config, op.rs1, op.rs2)
    elif op.kind == Kind.CONFIG_STORE:
        _configure_store(op.store, op.config, op.rs1, op.rs2)
    elif op.kind == Kind.CONFIG_NORM:
        _configure_norm(op.norm, op.store, op.rs1, op.rs2)
