"""The local rows that a command spans, gaps included. The station may see fewer: see `claims`."""

from gemmini_sim._isa.decode import Kind, Op, Operand, Space
from gemmini_sim._native import compiled, inlined

FEWEST_ROWS = 4
"""The array runs at least this many rows of a WS compute, however short A is."""
_LARGEST_STRIDE = 1 << 32


@compiled
def memory_rows(op: Op) -> int:
    """The rows in the local memory that the current move addresses."""
    config = op.config
    return config.scratchpad_rows if op.local.space == Space.SCRATCHPAD else config.accumulator_rows


@compiled
def load_extent(op: Op) -> int:
    return (op.blocks - 1) * op.loads[op.slot].block_stride + op.local.rows


@compiled
def is_image_store(op: Op) -> bool:
    """Whether a store takes its shape from the pooling registers, and ignores its own rows."""
    return op.store.pooling.stride != 0 or op.store.pooling.size != 0


@compiled
def store_extent(op: Op) -> int:
    if is_image_store(op):
        return op.store.pooling.tile_rows * op.store.pooling.tile_columns
    return (op.blocks - 1) * op.config.dim + op.local.rows


@compiled
def stored_rows(op: Op) -> int:
    """The rows of DRAM that a store writes."""
    pooling = op.store.pooling
    if pooling.stride != 0:
        return pooling.pooled_rows * pooling.pooled_columns
    return store_extent(op) if pooling.size != 0 else op.local.rows


@compiled
def dram_extent(op: Op) -> int:
    """The bytes from a move's address to the end of its last row; 0 if its stride is absurd."""
    pooling, rows = op.store.pooling, op.local.rows
    if op.kind == Kind.STORE and pooling.stride != 0:
        rows = (pooling.pooled_rows - 1) * pooling.image_columns + pooling.pooled_columns
    elif op.kind == Kind.STORE and pooling.size != 0:
        rows = (pooling.tile_rows - 1) * pooling.image_columns + pooling.tile_columns
    if not 0 <= op.stride < _LARGEST_STRIDE:
        return 0
    return (rows - 1) * op.stride + op.local.columns * op.element_bytes


@compiled
def rows_meet(op: Op, row: int, rows: int, extent: int) -> bool:
    """Whether `rows` rows from `row` overlap the move's first `extent` rows. Both may wrap."""
    mask = memory_rows(op) - 1
    return (row - op.local.row) & mask < extent or (op.local.row - row) & mask < rows


@inlined
def result_row(op: Op) -> int:
    """Where row 0 of the latest preload's C goes, before it is wrapped into its memory."""
    if op.execute.weight_stationary:
        return op.c.row
    # OS results leave the array last row first, so the stride counts from that end.
    return op.c.row + (op.config.dim - 1) * (1 - op.execute.c_stride)


@inlined
def height_of(operand: Operand) -> int:
    return 0 if operand.space == Space.GARBAGE else operand.rows


@inlined
def compute_cycles(op: Op) -> int:
    """The fewest cycles that a compute feeds the array. Overlapping a preload of data takes DIM."""
    if not op.execute.is_untransposed_ws:
        return op.config.dim
    return max(height_of(op.a), height_of(op.streamed), FEWEST_ROWS)


@compiled
def meets_c(op: Op, extent: int) -> bool:
    """Whether a move touches the rows that the latest preload will write."""
    if op.c.space != op.local.space or op.c.space == Space.GARBAGE:
        return False
    return rows_meet(op, result_row(op), (op.c.rows - 1) * op.execute.c_stride + 1, extent)


@compiled
def rows_read(operand: Operand, transposed: bool) -> int:
    """How many local rows hold an operand. Its `rows` and `columns` are after transposition."""
    if operand.space == Space.GARBAGE or operand.columns == 0:
        return 0
    return operand.columns if transposed else operand.rows


@compiled
def block_stride_limit(op: Op) -> int:
    """The hardware keeps a block stride modulo this number."""
    return max(op.config.scratchpad_rows, op.config.accumulator_rows)
