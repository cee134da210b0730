"""What lies between the host and the station: queues, loop units and counters."""

from typing import Annotated

from gemmini_sim._isa.counter_fields import EVENT
from gemmini_sim._isa.decode import Op
from gemmini_sim._isa.loops.state import PHASES, SLOTS, Cursor, Links, Loop, Registers
from gemmini_sim._native import Items, Record
from gemmini_sim._timing.resources import SHORT_RING, Pool

CONV_UNIT = 0
MATMUL_UNIT = 1
NO_UNIT = -1
COUNTERS = 8


class Queued(Record):
    """A command ahead of the station."""

    funct: int
    rs1: int
    rs2: int
    index: int
    unit: int
    arrives: int
    left: int
    padding: int
    """Makes the size a power of two."""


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
    code: int
    is_external: bool
    base: int
    """The total of the event `code` when the counter was last cleared."""
    snapshot: int


class Counters(Record):
    enabled: bool
    """Whether any counter has been given an event. Only then are all totals kept."""
    frozen: bool
    events: int
    """A bit for each counter's code."""
    result: int
    each: Annotated[Items[Counter], COUNTERS]
    cleared: Annotated[Items[int], 4]
    """The byte and latency totals at the latest reset."""
    totals: Annotated[Items[int], 1 << EVENT.width]


class Front(Record):
    has_loops: bool
    """Until the first loop or counter command, `unrolled` stands for all five queues."""
    host: Fifo
    between: Fifo
    """From the convolution unit to the matmul unit."""
    unrolled: Fifo
    held_by: int
    """The `Cause` that last delayed the commands now entering the station."""
    waits_for: int
    """A bit for each station queue whose next vacancy must wake the front end."""
    burst_unit: int
    """The loop unit in which only the execute generator can emit for now, or NO_UNIT."""
    others_at: int
    """None of that unit's other generators can emit before this."""
    others_wait_for: int
    """A bit for each queue whose next vacancy could bring `others_at` forward."""
    waits_for_loads: bool
    """Whether the burst's loop has loads left to emit, on which its computes may have to wait."""
    execute_at: int
    """When the execute generator can emit, if it has a credit."""
    op: Op
    links: Links
    unrollers: Annotated[Items[Unroller], 2]
