"""The timing model's state. Its size does not depend on the stream's length."""

from typing import Annotated

from gemmini_sim._isa.encoding import Command
from gemmini_sim._native import Items, Record, Span, compiled, inlined
from gemmini_sim._timing.host import Pages
from gemmini_sim._timing.resources import Port, occupy, occupy_some
from gemmini_sim._timing.state import controllers
from gemmini_sim._timing.state.front import Counters, Front
from gemmini_sim._timing.state.memory import Cache, Memory
from gemmini_sim._timing.state.profile import Profile
from gemmini_sim._timing.state.station import Queue, Unit
from gemmini_sim._timing.state.tlb import Tlb

LANDING_LAG = 4096
"""A move has landed by the time that this many later commands have entered the station."""


class LoadPath(Record):
    """The registers and queues from the beat merger to the SRAM."""

    stages: int
    depth: int
    """The rows that they hold."""
    pace: int
    """The cycles that shared multipliers take for a row; 0 if each column has its own."""


class Sizes(Record):
    dim: int
    crossing: int
    array_tags: int
    scratchpad_read: int
    queue_depth: int
    """Of the three queues that cover a scratchpad read's delay: execute's, load's and store's."""
    narrow_loads: LoadPath
    wide_loads: LoadPath
    load_scale_latency: int
    load_lead: int
    """The most cycles from a Get's answer to its last write, if nothing stalls for long."""
    repeater_stages: int
    store_scale_latency: int
    has_normalizer: bool
    is_master: bool
    secondary_requests: int
    """How many can queue in L2 behind others for the same sets."""
    put_beats: int
    """How many beats of Puts can wait in L2 for their answers."""
    scratchpad_bank_bits: int
    accumulator_bank_bits: int
    tlb_groups: int
    beat_bits: int
    largest_request: int
    set_mask: int
    way_bits: int
    dram_latency: int
    refill_cycles: int
    """The cycles that one line takes on the memory port."""
    refill_beat_bits: int
    """log2 of the cycles in which the memory port delivers one bus beat."""


class Logged(Record):
    """One command, and the cycles at which it reached each stage."""

    index: int
    funct: int
    rs1: int
    rs2: int
    entered: int
    issued: int
    started: int
    completed: int
    landed: int
    """When a move landed: when its last request was answered."""


class Rows(Record):
    """The rows of each SRAM that commands have read and written."""

    scratchpad_reads: int
    scratchpad_writes: int
    accumulator_reads: int
    accumulator_writes: int


class Batch(Record):
    """The host's place in the latest `BATCH`."""

    commands: Span[Command]
    accepted: Span[int]
    place: int
    first_index: int


class State(Record):
    now: int
    next_events: Annotated[Items[int], len(Unit)]
    """By unit: the cycle of its next event, times 8, plus the unit."""
    idle_at: int
    """When the accelerator's busy signal falls, going by the completions known so far."""
    unfinished: int
    lone_preload: bool
    has_scratchpad_stores: bool
    macs: int
    rows: Rows
    profile: Span[Profile]
    """Empty unless the run is profiled."""
    host_cycle: int
    host_queue_stall: int
    host_fence_stall: int
    shortcuts_off: int
    """A bit for each `Shortcut` that is switched off."""
    logs_all: bool
    logged: int
    log: Span[Logged]
    """A ring of the latest moves, or of all commands. Its length is a power of two."""
    batch: Batch
    sizes: Sizes
    pages: Pages
    counters: Counters
    front: Front
    array: controllers.Array
    loader: controllers.Loader
    storer: controllers.Storer
    normalizer: controllers.Normalizer
    gets: controllers.Channel
    puts: controllers.Channel
    cache: Cache
    memory: Memory
    queues: Annotated[Items[Queue], 3]
    requests: Annotated[Items[controllers.Request], controllers.WALKER_REQUEST + 1]
    ports: Annotated[Items[Port], controllers.NO_PORT + 1]
    tlb: Tlb


@compiled
def wake(state: State, unit: int, cycle: int) -> None:
    """Give `unit` an event at `cycle`, unless it has an earlier one."""
    state.next_events[unit] = min(state.next_events[unit], cycle << 3 | unit)


@inlined
def _also_reads(port: int, accumulates: bool) -> bool:
    return accumulates and port >= controllers.ACCUMULATOR_WRITE_PORTS


@inlined
def occupy_for_write(state: State, port: int, accumulates: bool, cycle: int, count: int) -> None:
    """Take a bank's write port, and its read port too for an addition to the accumulator."""
    occupy(state.ports[port], cycle, count)
    if _also_reads(port, accumulates):
        occupy(state.ports[port + controllers.WRITE_TO_READ_PORT], cycle, count)


@inlined
def occupy_some_for_write(
    state: State, port: int, accumulates: bool, cycle: int, cycles: int
) -> None:
    """`occupy_for_write`, for the cycles that `occupy_some` takes."""
    occupy_some(state.ports[port], cycle, cycles)
    if _also_reads(port, accumulates):
        occupy_some(state.ports[port + controllers.WRITE_TO_READ_PORT], cycle, cycles)
