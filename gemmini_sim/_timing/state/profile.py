"""What a profile has counted: a tally for each place that sends commands, and for each conflict."""

from enum import IntEnum
from typing import Annotated

from gemmini_sim._native import Items, Record, Span, i32
from gemmini_sim._timing.state.controllers import NO_PORT

MOST_TALLIES = 1 << 14
"""Tally 0 takes whatever does not fit."""
OWNER_BITS = 14
HOST_RING = 256
"""More than the host can send between a command and the last one that it expands to."""


class Activity(IntEnum):
    OTHER = 0
    LOAD = 1
    COMPUTE = 2
    STORE = 3
    FENCE = 4
    SHARED_BANK = 5
    """Two operands of a compute are in one bank."""
    TAKEN_BANK = 6
    """A write takes the bank that a compute reads."""


class Origin(Record):
    site: int
    call: int
    """Which call of a compiled function it is in, or 0."""


class Tally(Record):
    """The first six fields are its key."""

    site: int
    call: int
    activity: int
    first: int
    second: int
    """For a move, the boundary below its address, and its function code. For a conflict, the
    tallies that wrote the two operands, or the operand and the other write."""
    bank: int
    cycles: int
    """Those of the run that went to it. Each cycle goes to one tally, or to none."""
    late: int
    """The cycles before it in which everything waited for the host."""
    commands: int
    rows: int
    """For computes, the cycles in which a row of A entered the array."""
    work: int
    """The bytes that it moved, or its MACs."""
    weights: int
    """The cycles in which only weights entered the array."""
    low: int
    high: int
    """The DRAM addresses that its moves span."""
    gap: int
    """For a fence, the accelerator's cycles between the computes on its two sides."""
    tile: int
    """For computes, the tally that loaded their latest weights."""


class Profile(Record):
    call: int
    boundaries: Span[int]
    """Where arrays begin and end in DRAM, in rising order."""
    owner_shift: int
    used: int
    last_compute: int
    """The tally of the latest preload or compute, which the next is likely to share."""
    covered: int
    """The cycles before this one have been given out."""
    macs: int
    since_compute: int
    fence: int
    """The tally of a fence since the last compute: 0 for none, and -1 before the first compute."""
    active: Annotated[Items[int], 3]
    latest: Annotated[Items[int], 3]
    """By unit: how many moves are under way, and the tally that it works for."""
    origins: Annotated[Items[Origin], HOST_RING]
    writers: Annotated[Items[i32], NO_PORT + 1]
    owners: Annotated[Items[i32], 1 << OWNER_BITS]
    """The tally that last wrote each bank, and each block of the scratchpad."""
    index: Annotated[Items[i32], 2 * MOST_TALLIES]
    tallies: Annotated[Items[Tally], MOST_TALLIES]
