"""Everything that the timing model remembers. Its size does not depend on the stream's length."""

from enum import IntEnum
from typing import Annotated

from gemmini_sim._isa.decode import Op
from gemmini_sim._loops.state import PHASES, SLOTS, Cursor, Links, Loop, Registers
from gemmini_sim._native import Items, Record, Span, kernel, u8
from gemmini_sim._timing.intervals import Intervals
from gemmini_sim._timing.resources import POOL_SIZE, Pool, Port

MOST_BANKS = 16
ACCUMULATOR_WRITE_PORTS = MOST_BANKS
ACCUMULATOR_READ_PORTS = 2 * MOST_BANKS
NO_PORT = 3 * MOST_BANKS
"""Ports are numbered scratchpad banks first. Nobody takes this last one, which is GARBAGE's."""

CONV_UNIT = 0
MATMUL_UNIT = 1
NO_UNIT = -1
COUNTERS = 8

ORDER_RING = 256
SHORT_RING = 16
REFILL_RING = 2 * POOL_SIZE
FIRST_PUT = POOL_SIZE
HOST_REQUEST = 2 * POOL_SIZE
"""Requests are numbered Gets first, then Puts, then the one that a host's L1 can have."""


class Unit(IntEnum):
    """What can have an event. The first three are also the station's queues.

    Events of one cycle run in this order, which puts the array's reads ahead of a store's.
    """

    LOAD = 0
    EXECUTE = 1
    STORE = 2
    FRONT = 3
    ADMIT = 4
    RESPOND = 5
    MEMORY = 6


class Cause(IntEnum):
    """Why a unit is not working. The first three are a command of that queue."""

    LOAD = 0
    EXECUTE = 1
    STORE = 2
    HOST = 3
    BANK_CONFLICT = 4
    WEIGHTS = 5
    PIPELINE = 6


CAUSES = len(Cause)


class Sizes(Record):
    dim: int
    scratchpad_bank_bits: int
    accumulator_bank_bits: int
    beat_bits: int
    largest_request: int
    set_mask: int
    way_bits: int
    dram_latency: int
    refill_cycles: int
    """What one line takes on the memory port."""
    refill_beat_bits: int
    """log2 of the cycles in which the memory port delivers one bus beat."""


class Rows(Record):
    """An interval of local rows; the accumulator's are numbered far above the scratchpad's."""

    first: int
    end: int


class Stream(Record):
    """An execute operand as the SRAM sees it."""

    port: int
    rows: int


class Entry(Record):
    """A command in the reservation station."""

    primary: Rows
    """A move's rows, a preload's C, or a compute's A."""
    secondary: Rows
    kind: int
    ready: int
    """The earliest issue that the dependences known so far allow."""
    unknown: int
    """Dependences whose completion is not known yet."""
    entered: int
    held_by: int
    """The `Cause` that kept it from entering sooner."""
    waited_for: int
    """The `Cause` that kept it from issuing sooner."""
    completed: int
    waiters: Annotated[Items[int], 3]
    """By queue, a bit for each entry that waits for this one."""
    log: int
    unit: int
    """The loop unit that emitted it, or NO_UNIT."""

    # Execute commands.
    first: Stream
    second: Stream
    """For a preload, C."""
    weight_stationary: bool
    transposes_a: bool
    """A goes through the transposer, which makes it enter one pass early."""
    transposes_b: bool
    new_weights: bool
    accumulates: bool

    # Moves.
    wide: bool
    scaled: bool
    address: int
    stride: int
    rows: int
    row_bytes: int
    blocks: int
    """SRAM accesses for each row in DRAM."""
    copies: int
    """A load's writes for each block that it fetches: pixel repeats, and rows at a stride of 0."""
    scaler_copies: int
    """Those of them that go through the scaler."""
    row_bits: int
    """log2 of the bytes in DRAM that make one local row of a load."""
    pace: int
    """The cycles between a load's writes."""
    write_delay: int
    """From a block's leaving the merger to its last write, if nothing hinders it."""
    pipeline_cycles: int
    """How far the merger can run ahead of the writes."""
    line_rows: int
    """A pooling store writes runs of this many rows, `line_stride` bytes apart."""
    line_stride: int
    requests: int
    """Those not yet answered, and one more until the last has been made."""


class Ticket(Record):
    """A command's place in its queue, which for a CONFIG outlives the entry."""

    slot: int
    kind: int
    issued: int
    popped: int


class Queue(Record):
    """One third of the reservation station, and the controller's queue behind it."""

    size: int
    depth: int
    latency: int
    """From issue to the controller."""
    entered: int
    issued: int
    popped: int
    last_issue: int
    last_completion: int
    starved: bool
    """The controller waits for a command whose issue is not known."""
    free_at: int
    """When the controller can start another command."""
    busy: int
    busy_until: int
    stalls: Annotated[Items[int], CAUSES]
    vacancies: Pool
    moves: int
    trackers: Pool
    """A move holds one from its start to its completion."""
    primaries: Intervals
    secondaries: Intervals
    preloads: int
    """A bit for each slot that holds one."""
    entries: Annotated[Items[Entry], POOL_SIZE]
    tickets: Annotated[Items[Ticket], ORDER_RING]


class Queued(Record):
    """A command ahead of the station."""

    funct: int
    rs1: int
    rs2: int
    index: int
    unit: int
    arrives: int
    left: int


class Fifo(Record):
    pushed: int
    popped: int
    last_pop: int
    commands: Annotated[Items[Queued], SHORT_RING]


class Held(Record):
    """A loop in one of a unit's slots, and the cycles at which things happened to it."""

    index: int
    launched: int
    retired: int
    started: Annotated[Items[int], PHASES]
    finished: Annotated[Items[int], PHASES]
    loop: Loop


class Generator(Record):
    active: bool
    loops_started: int
    free_at: int
    cursor: Cursor


class Unroller(Record):
    launched: int
    retired: int
    empty_at: int
    free_at: int
    latency: int
    registers: Registers
    held: Annotated[Items[Held], SLOTS]
    generators: Annotated[Items[Generator], PHASES]
    credits: Annotated[Items[Pool], 3]
    """By queue: one for each further command that the unit may have outstanding."""


class Counter(Record):
    event: int
    count: int
    snapshot: int


class Counters(Record):
    enabled: bool
    frozen: bool
    result: int
    each: Annotated[Items[Counter], COUNTERS]
    cleared: Annotated[Items[int], 4]
    """The totals of bytes and of latency at the latest reset."""


class Front(Record):
    has_loops: bool
    """Until the first loop command, `unrolled` stands for all five queues."""
    host: Fifo
    between: Fifo
    """From the convolution unit to the matmul unit."""
    unrolled: Fifo
    held_by: int
    """The `Cause` that commands now entering the station were last delayed by."""
    waits_for: int
    """A bit for each queue whose next vacancy the front end needs to hear of."""
    cruising: int
    """The loop unit whose execute generator is all that can move for now, or NO_UNIT."""
    rivals_at: int
    """None of that unit's other generators can emit before this."""
    rivals_wait_for: int
    """A bit for each queue whose next vacancy could bring that forward."""
    product_at: int
    """When the execute generator can emit, given a credit."""
    op: Op
    links: Links
    unrollers: Annotated[Items[Unroller], 2]


class Tag(Record):
    """What the array remembers of a pass until its results come out."""

    slot: int
    """The preload that owns C, or -1."""
    row: int
    due: int
    """The pass during which the results come out."""
    cleared: int


class Array(Record):
    streaming: bool
    unrolling: bool
    """The preload at the head has loaded its transposed weights and has a second pass to come."""
    impatient: bool
    """The hardware would hang here, so go on without what it waits for."""
    # The pass under way. A step is a cycle in which operands are read.
    compute: int
    preload: int
    a: Stream
    b: Stream
    d: Stream
    rows: int
    steps_per_row: int
    steps_done: int
    started: int
    cursor: int
    # The passes before it.
    passes: int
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
    tags: Annotated[Items[Tag], SHORT_RING]


class Request(Record):
    """A Get or a Put."""

    address: int
    beats: int
    whole: bool
    """A Put that writes every byte of its beats."""
    sent: int
    arrives: int
    slot: int
    log: int
    behind: int
    """The next request that waits for the same set."""
    # How a Get becomes SRAM writes.
    segments: int
    merge_delay: int
    """From its last beat to its last segment's leaving the merger."""


class Channel(Record):
    """One DMA engine's requests on their way to L2."""

    sources: Pool
    sent: int
    admitted: int
    arrives: int
    """When the next to be admitted reaches L2, or NEVER."""
    requests: Annotated[Items[int], POOL_SIZE]
    free_at: int
    payload_bytes: int
    latency: int
    """The sum over its requests."""


class Writes(Record):
    """SRAM writes that a load has yet to find cycles for."""

    slot: int
    count: int
    cycle: int
    """The earliest for the next."""


class Loader(Record):
    active: bool
    slot: int
    row: int
    offset: int
    started: int
    handed: int
    """When the controller handed over its latest row."""
    rows_taken: int
    takes: Annotated[Items[int], SHORT_RING]
    zeros: Writes
    data: Writes
    # The Get whose rows are being written.
    receiving: int
    last_beat: int
    merged: int
    merger_free_at: int
    narrow_rows: int
    scaler_round_open: bool
    scaler_in_step: bool
    beats_taken: int
    beat_takes: Annotated[Items[int], SHORT_RING]


class Block(Record):
    """One SRAM read of a store, on its way to the DMA."""

    read: int
    accepted: int
    from_accumulator: bool
    address: int
    length: int
    """The bytes that it sends off; 0 if it is only part of a row."""
    log: int


class Storer(Record):
    active: bool
    slot: int
    row: int
    block: int
    started: int
    blocks_read: int
    blocks_accepted: int
    blocked_until: int
    writer_free_at: int
    blocks: Annotated[Items[Block], SHORT_RING]
    sent_beats: Annotated[Items[int], SHORT_RING]
    admissions: Annotated[Items[int], SHORT_RING]


class Mshr(Record):
    set: int
    line: int
    current: int
    """The request being served, or -1."""
    answered: bool
    releasing: bool
    overwrites: bool
    writes_back: bool
    first_waiting: int
    last_waiting: int
    refill: int
    """When its line starts to arrive, or 0."""
    retires: int
    """The earliest that it can take another request."""


class Cache(Record):
    lines: Span[int]
    """By set and way: 0, or (line number + 1) * 2 + dirty."""
    owners: Span[u8]
    """By set: the MSHR that served it last."""
    host_lines: Span[int]
    """The tags of a host's L1 data cache, in the same form; empty if there is no such host."""
    host_arrives: int
    host_answered: int
    probe_free_at: int
    lfsr: int
    admit_free_at: int
    put_was_last: bool
    refused: bool
    secondary: int
    respond_free_at: int
    write_free_at: int
    idle: int
    ready: int
    """A bit for each MSHR that is idle, or ready to answer, by now; the pools hold the future."""
    last_turn: int
    refilling: int
    refill_ends: int
    retiring: Pool
    hit: Pool
    missed: Pool
    mshrs: Annotated[Items[Mshr], POOL_SIZE]
    hits: int
    misses: int


class Memory(Record):
    request_free_at: int
    release_free_at: int
    writing_from: int
    writing_until: int
    """The latest unbroken run of write-backs."""
    return_free_at: int
    refilling_from: int
    """The start of the latest unbroken run of refills."""
    answer_free_at: int
    evictions: Pool
    acquires: Pool
    """MSHRs that wait to send; the next two wait for an answer."""
    releases: Pool
    permissions: Pool
    refills_made: int
    refills_past: int
    """Those that the data array's accesses have left behind."""
    refills_ended: int
    """Some of those that have ended by now."""
    refills: Annotated[Items[int], REFILL_RING]
    """When each starts to arrive. NEVER follows the last."""
    lines_read: int
    lines_written: int


class Logged(Record):
    """The life of one command."""

    index: int
    funct: int
    rs1: int
    rs2: int
    entered: int
    issued: int
    started: int
    completed: int
    landed: int
    """When a move's last request was answered."""


class State(Record):
    now: int
    alarms: Annotated[Items[int], len(Unit)]
    """By unit: the cycle of its next event, times 8, plus the unit."""
    idle_at: int
    """When `busy` falls, going by the completions known so far."""
    unfinished: int
    lone_preload: bool
    macs: int
    host_cycle: int
    host_queue_stall: int
    host_fence_stall: int
    logs_all: bool
    logged: int
    log: Span[Logged]
    """A ring of the latest moves, or of all commands. Its length is a power of two."""
    sizes: Sizes
    counters: Counters
    front: Front
    array: Array
    loader: Loader
    storer: Storer
    gets: Channel
    puts: Channel
    cache: Cache
    memory: Memory
    queues: Annotated[Items[Queue], 3]
    requests: Annotated[Items[Request], HOST_REQUEST + 1]
    ports: Annotated[Items[Port], NO_PORT + 1]


@kernel
def wake(state: State, unit: int, cycle: int) -> None:
    """Give `unit` an event at `cycle`, unless it has an earlier one."""
    state.alarms[unit] = min(state.alarms[unit], cycle << 3 | unit)
