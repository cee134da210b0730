"""The fields of a COUNTER command, all in rs1, and the events that it can count."""

from enum import IntEnum

from gemmini_sim._isa.encoding import Field

RESET = Field(0, 1)
SNAPSHOT_RESET = Field(1, 1)
SNAPSHOT = Field(2, 1)
CONFIGURE = Field(3, 1)
INDEX = Field(4, 3)
EVENT = Field(12, 6)
EXTERNAL = Field(31, 1)

INCREMENTAL_EVENTS = 44
"""Gemmini's library numbers the external events after these."""
LAST_EVENT = 51

AWAIT_RESULT = -1
"""The function code by which dispatch asks the timing model for a counter's value."""


class Event(IntEnum):
    """Gemmini's event numbers. Events 1 to 7 are the combinations of busy controllers.

    Events 38 to 40 belong to an im2col unit that is never switched on, and 44 is not connected.
    """

    LOAD_WAIT = 8
    LOAD_ACTIVE = 9
    LOAD_QUEUE_WAIT = 10
    STORE_WAIT = 11
    STORE_ACTIVE = 12
    POOLING = 13
    STORE_QUEUE_WAIT = 14
    TLB_MISS = 15
    TLB_HITS = 16
    TLB_REQUESTS = 17
    READ_DMA_ACTIVE = 18
    READ_TLB_WAIT = 19
    READ_BUS_WAIT = 20
    WRITE_DMA_ACTIVE = 21
    WRITE_TLB_WAIT = 22
    WRITE_BUS_WAIT = 23
    EXECUTE_ACTIVE = 24
    EXECUTE_FLUSH = 25
    CONTROL_QUEUE_FULL = 26
    PRELOAD_HAZARD = 27
    OVERLAP_HAZARD = 28
    SCRATCHPAD_WAIT = 29
    ACCUMULATOR_WAIT = 32
    GARBAGE = 35
    """This and the two before it are for A, and each is followed by those for B and D."""
    STATION_FULL = 41
    STATION_ACTIVE = 42
    LOOP_MATMUL_ACTIVE = 43
    LOAD_ENTRIES = 45
    STORE_ENTRIES = 46
    EXECUTE_ENTRIES = 47
    BYTES_READ = 48
    BYTES_WRITTEN = 49
    READ_LATENCY = 50
    WRITE_LATENCY = 51
