"""The array, the two DMA engines, and the SRAM ports that they share."""

from typing import Annotated

from gemmini_sim._isa.decode import NORM_IDS
from gemmini_sim._native import Items, Record
from gemmini_sim._timing.latencies import LOAD_SCALE_SLOTS, STORE_DISPATCH_DEPTH
from gemmini_sim._timing.resources import POOL_SIZE, SHORT_RING, Pool
from gemmini_sim._timing.state.station import Stream

TAG_RING = 32
MOST_BANKS = 16
ACCUMULATOR_WRITE_PORTS = MOST_BANKS
WRITE_TO_READ_PORT = MOST_BANKS
"""What to add to an accumulator bank's write port to get its read port."""
NO_PORT = 3 * MOST_BANKS
"""Scratchpad banks have the first port numbers. This last port, GARBAGE's, is never taken."""

FIRST_PUT = POOL_SIZE
HOST_REQUEST = 2 * POOL_SIZE
WALKER_REQUEST = HOST_REQUEST + 1
"""Requests are numbered Gets first, then Puts, then the host L1's for its core and its walker."""


class Tag(Record):
    """What the array remembers of a compute until its results come out."""

    slot: int
    """The preload that owns C, or -1."""
    row: int
    due: int
    """The number of the compute during which the results come out."""
    cleared: int


class Array(Record):
    streaming: bool
    is_plain: bool
    """The compute under way was started by `Shortcut.PLAIN_COMPUTE`."""
    unrolling: bool
    """The preload at the head has fed its weights to the transposer, and needs a second compute."""
    deadlocked: bool
    """The hardware would hang here, so the preload at the head starts without its compute."""
    # The compute under way: its commands' slots, its operands, and its steps (cycles of reading).
    compute: int
    preload: int
    a: Stream
    b: Stream
    d: Stream
    rows: int
    steps_per_row: int
    steps: int
    steps_done: int
    started: int
    cursor: int
    # The computes before it.
    computes: int
    last_feed: int
    tags_made: int
    tags_cleared: int
    open_results: int
    results_until: int
    output_stationary: bool
    scratchpad_results_until: int
    """The number of the latest tag whose C is in the scratchpad, from 1."""
    completions_until: int
    flushing_until: int
    tags: Annotated[Items[Tag], TAG_RING]


class Shape(Record):
    """What the Gets of rows that are aligned alike have in common."""

    beats: int
    slot: int
    # How a Get becomes SRAM writes. A segment is the part of it that goes to one local row.
    segments: int
    merge_delay: int
    """The cycles from its last beat until its last segment leaves the beat merger."""


class Request(Record):
    """A Get or a Put."""

    shape: Shape
    address: int
    whole: bool
    """A Put that writes every byte of its beats."""
    sent: int
    log: int
    behind: int
    """The next request that waits for the same L2 set."""


class Channel(Record):
    """One DMA engine's requests on their way to L2."""

    sources: Pool
    sent: int
    admitted: int
    arrives: int
    """When the oldest request that is not yet admitted reaches L2, or NEVER."""
    requests: Annotated[Items[int], POOL_SIZE]
    free_at: int
    payload_bytes: int
    beats: int
    counted_bytes: int
    """As the counters have them: a Get's size for each of its beats, and a Put's size."""
    latency: int
    """The sum of the latencies of its requests."""


class Writes(Record):
    """SRAM writes that a load has yet to find cycles for."""

    slot: int
    count: int
    cycle: int
    """The earliest cycle for the next write."""


class Scaler(Record):
    rows: int
    in_step: bool
    round_open: bool
    """Whether an element of the first slot still waits for its turn."""
    last_product: int
    entered: int
    """When the latest row entered its slot."""
    written: int
    """When the latest row is written, if the array leaves its bank free."""
    emptied: Annotated[Items[int], LOAD_SCALE_SLOTS]
    segments: int
    passed: Annotated[Items[int], SHORT_RING]
    """When each segment left the input register."""


class Loader(Record):
    active: bool
    slot: int
    rows_left: int
    address: int
    offset: int
    """The row that is being requested, and how many of its bytes have been."""
    is_uniform: bool
    shape: Shape
    """With `is_uniform`, that of the load's remaining Gets."""
    started: int
    first_handed: int
    handed: int
    """When the controller handed the load's first row to the DMA, and its latest."""
    rows_taken: int
    takes: Annotated[Items[int], SHORT_RING]
    zeros: Writes
    data: Writes
    # The Get whose rows are being written.
    receiving: int
    last_beat: int
    merged: int
    merger_free_at: int
    scaler: Scaler
    beats_taken: int
    beat_takes: Annotated[Items[int], SHORT_RING]


class Block(Record):
    """One SRAM read of a store, on its way to the DMA."""

    ready: int
    """When it can enter the accumulator's scaler, or from the scratchpad the DMA."""
    accepted: int
    from_accumulator: bool
    address: int
    length: int
    """The bytes to write to DRAM; 0 unless it is the last block of a row."""
    log: int


class Storer(Record):
    active: bool
    slot: int
    rows_left: int
    block: int
    address: int
    """Of the next row. A pooling store's rows come in lines."""
    line_address: int
    left_in_line: int
    started: int
    first_handed: int
    reads: Annotated[Items[int], STORE_DISPATCH_DEPTH + 1]
    """The cycles of the latest SRAM reads, the last first."""
    blocks_read: int
    blocks_accepted: int
    blocked_until: int
    writer_free_at: int
    blocks: Annotated[Items[Block], SHORT_RING]
    puts_made: int
    oldest_put: int
    """The latest Put that, with those after it, fills the buffers on the way to L2."""
    later_beats: int
    """The beats of the Puts after that one."""
    sent_beats: Annotated[Items[int], SHORT_RING]
    admissions: Annotated[Items[int], SHORT_RING]


class Normalizer(Record):
    """When each of its parts can take another row."""

    taken: int
    """When it took the latest."""
    free_at: int
    holder: int
    """The set of statistics that the latest row to be stored went through."""
    statistics: Annotated[Items[int], NORM_IDS]
    sum_lanes: int
    max_lanes: int
    divider: int
    exponent_starts: int
    exponent_set: int
    """The latest division by a sum of exponentials, which later sums can put off."""
    root: int
