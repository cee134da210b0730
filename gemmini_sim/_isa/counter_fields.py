"""The fields of a COUNTER command, all in rs1, and the events that it can count."""

from enum import IntEnum

from gemmini_sim._isa.encoding import Field, get
from gemmini_sim._native import compiled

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
    """Gemmini's event numbers. Events 1 to 7 are the combinations of busy controllers."""

    LOAD_ACTIVE = 9
    STORE_ACTIVE = 12
    TLB_HITS = 16
    TLB_REQUESTS = 17
    READ_DMA_ACTIVE = 18
    WRITE_DMA_ACTIVE = 21
    EXECUTE_ACTIVE = 24
    EXECUTE_FLUSH = 25
    A_WAIT = 29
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


MODELLED = sum(1 << event for event in (*range(8), *Event))
"""A bit for each event that the timing model counts."""


@compiled
def event_of(rs1: int) -> int:
    """The event that a command configures, or 0, which counts nothing."""
    code, is_external = get(rs1, EVENT), get(rs1, EXTERNAL)
    event = code + is_external * INCREMENTAL_EVENTS
    last = LAST_EVENT if is_external else INCREMENTAL_EVENTS
    return event if get(rs1, CONFIGURE) and code != 0 and event <= last else 0
