"""Everything that the timing model remembers. Its size does not depend on the stream's length."""

from typing import Annotated

from gemmini_sim._native import Items, Record, Span, compiled
from gemmini_sim._timing.resources import Port
from gemmini_sim._timing.state.controllers import (
    HOST_REQUEST,
    NO_PORT,
    Array,
    Channel,
    Loader,
    Request,
    Storer,
)
from gemmini_sim._timing.state.front import (
    Counters,
    Front,
)
from gemmini_sim._timing.state.memory import Cache, Memory
from gemmini_sim._timing.state.station import (
    Queue,
    Unit,
)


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
    shortcuts_off: int
    """A bit for each `Shortcut` that is switched off."""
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


@compiled
def wake(state: State, unit: int, cycle: int) -> None:
    """Give `unit` an event at `cycle`, unless it has an earlier one."""
    state.alarms[unit] = min(state.alarms[unit], cycle << 3 | unit)
