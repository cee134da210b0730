"""The state of the values model. The pointers lead to arrays that `Values` owns."""

from typing import Annotated, NamedTuple

from gemmini_sim._ignored import IgnoredSites
from gemmini_sim._isa.decode import NORM_IDS, Space
from gemmini_sim._isa.page_map import PageMap
from gemmini_sim._native import Items, Link, Record, Span, compiled
from gemmini_sim._values.dram import SLACK, Dram
from gemmini_sim._values.tile import MAX_DIM

LINE_PITCH = 256 + SLACK
"""The bytes reserved for one row of a move, enough for any configuration."""


class Memory(Record):
    pointer: int
    pitch: int
    """The bytes from one row to the next. A row has room for at least one whole vector."""
    mask: int
    """The number of rows, less one."""


class Rows(NamedTuple):
    """Evenly spaced rows of a `Memory`. It is a value, so a loop keeps it in registers."""

    pointer: int
    pitch: int
    mask: int
    first: int
    step: int


class Weights(Record):
    """B, laid out for the inner loop. Its rows from `depth` on are zero."""

    pointer: int
    depth: int
    width: int
    """With int8 elements, its columns from this one on are zero too."""


class Destination(Record):
    """Where a result goes."""

    space: int
    row: int
    step: int
    rows: int
    columns: int
    accumulates: bool


class Array(Record):
    """The systolic array."""

    preloaded: bool
    """A preload waits for its compute."""
    c: Destination
    unwritten: Destination
    """The rows of the last C beyond the end of a short A. The next preload may still zero them."""
    weights: Weights
    next_weights: Weights
    streamed: Weights
    """B in OS."""
    inputs: int
    products: int
    """The result in WS."""
    sums: int
    """The running sums in OS."""
    next_sums: int
    sums_written: bool
    transposed: Memory
    output_bits: int
    can_wrap: bool
    """Whether one WS compute can overflow `output_bits`."""


class Wraps(Record):
    """How many results held a wrapped sum, and the compute that wrote the first."""

    count: int
    index: int
    site: int
    funct: int


class Statistics(Record):
    """The normaliser's statistics for one row of a matrix."""

    sum: int
    count: int
    running_max: int
    max: int
    mean: int
    layernorm_scale: int
    """The bits of a float32: the store's scale over the standard deviation."""
    softmax_scale: int


class Normalizer(Record):
    statistics: Annotated[Items[Statistics], NORM_IDS]
    activated: int
    """A pointer to a buffer of one vector."""
    plain: Link
    """The `execute` entry point, which runs every command that does not use the normaliser."""


class State(Record):
    scratchpad: Memory
    accumulator: Memory
    array: Array
    dram_rows: Annotated[Items[int], 2 * MAX_DIM]
    """A pointer to each row of the current move: into a page, or else into `lines`."""
    lines: int
    dram: Dram
    pages: PageMap
    """The current move's, which a host core fills in."""
    delays_stores: bool
    delayed: Dram
    """What has been stored since the last fence, if `delays_stores`."""
    marks_stores: bool
    marks: Dram
    """Ones in the bytes that have been stored to, if `marks_stores`."""
    wraps: Annotated[Items[Wraps], 2]
    """In OS, and in WS."""
    ignored: Span[IgnoredSites]
    normalizer: Normalizer


@compiled
def rows_of(memory: Memory, first: int, step: int) -> Rows:
    return Rows(memory.pointer, memory.pitch, memory.mask, first, step)


@compiled
def local_rows(state: State, space: int, first: int, step: int) -> Rows:
    memory = state.scratchpad if space == Space.SCRATCHPAD else state.accumulator
    return rows_of(memory, first, step)


@compiled
def row_at(rows: Rows, index: int) -> int:
    """A pointer to a row. Row numbers wrap as in hardware, so it is never out of bounds."""
    return rows.pointer + ((rows.first + index * rows.step) & rows.mask) * rows.pitch


@compiled
def is_unbroken(rows: Rows, count: int) -> bool:
    """Whether the first `count` rows are adjacent in memory, with no stride and no wrap."""
    return rows.step == 1 and (rows.first & rows.mask) + count - 1 <= rows.mask
