"""The reservation station, and the names of the units and of the causes of their stalls."""

from enum import IntEnum
from typing import Annotated

from gemmini_sim._native import Items, Record, i32
from gemmini_sim._timing.intervals import Intervals
from gemmini_sim._timing.resources import POOL_SIZE, Pool

ORDER_RING = 256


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
    TRANSLATE = 7


class Cause(IntEnum):
    """Why a unit is not working. The first three mean that it waits for a command of that queue."""

    LOAD = 0
    EXECUTE = 1
    STORE = 2
    HOST = 3
    BANK_CONFLICT = 4
    WEIGHTS = 5
    PIPELINE = 6


class Stream(Record):
    """An execute operand as the SRAM sees it."""

    port: int
    rows: int


class Entry(Record):
    """A command in the reservation station. Its size is a power of two, for quick indexing."""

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
    unit: i32
    """The loop unit that emitted it, or NO_UNIT."""
    tally: i32
    first_tile: i32
    second_tile: i32
    """For a profile: its own tally, and those that wrote its two operands."""

    # Execute commands.
    first: Stream
    second: Stream
    """For a preload, C."""
    weight_stationary: bool
    transposes_a: bool
    """A goes through the transposer, so it is read one compute early."""
    transposes_b: bool
    is_plain: bool
    """WS, with nothing transposed."""
    new_weights: bool
    accumulates: bool

    # Moves.
    wide: bool
    scaled: bool
    """Whether a load waits for shared multipliers."""
    address: int
    stride: int
    rows: int
    row_bytes: int
    blocks: int
    """SRAM accesses for each row in DRAM."""
    copies: int
    """A load's writes for each block that it fetches: pixel repeats, and rows at a stride of 0."""
    scaler_copies: i32
    """How many of the copies go through the scaler."""
    row_bits: i32
    """log2 of the bytes in DRAM that make one local row of a load."""
    pace: int
    """The cycles that shared multipliers take for a row."""
    write_delay: int
    """The cycles from a block's leaving the beat merger to its last write, if nothing stalls."""
    pipeline_cycles: int
    """How many cycles the beat merger can run ahead of the writes."""
    stages: int
    """From the beat merger to the SRAM."""
    line_rows: i32
    """A pooling store writes runs of this many rows, `line_stride` bytes apart."""
    norm: i32
    """A store's `NormCommand`, times 2, plus its set of statistics."""
    line_stride: int
    requests: int
    """The Gets not yet answered, plus one until the last has been sent."""


class Ticket(Record):
    """A command's place in its queue, which for a CONFIG outlives the entry."""

    slot: int
    kind: int
    issued: int
    popped: int


class Queue(Record):
    """The station's load, execute or store queue, and the controller's queue behind it."""

    size: int
    depth: int
    latency: int
    """The cycles from issue until the controller sees a command."""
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
    stalls: Annotated[Items[int], len(Cause)]
    vacancies: Pool
    moves: int
    trackers: Pool
    """The controller's command trackers. A move holds one from its start to its completion."""
    empty_from: int
    """In a queue of moves, `last_completion` if all have completed, and otherwise NEVER."""
    primaries: Intervals
    """The claims of a move's rows, a preload's C, or a compute's A."""
    secondaries: Intervals
    entries: Annotated[Items[Entry], POOL_SIZE]
    tickets: Annotated[Items[Ticket], ORDER_RING]
