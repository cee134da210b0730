"""L2, and the port from it to DRAM."""

from typing import Annotated

from gemmini_sim._native import Items, Record, Span, u8
from gemmini_sim._timing.resources import POOL_SIZE, Pool

REFILL_RING = 2 * POOL_SIZE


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
    """The earliest cycle at which it can take another request."""


class Cache(Record):
    lines: Span[int]
    """By set and way: 0, or (line number + 1) * 2 + dirty."""
    owners: Span[u8]
    """By set: the MSHR that served it last."""
    host_lines: Span[int]
    """The tags of a host's L1 data cache, in the same form; empty if there is no such host."""
    host_probed: Span[int]
    """One word, which is set when one of those tags is changed."""
    core_arrives: int
    walker_arrives: int
    host_arrives: int
    """The earlier of those two, or NEVER."""
    host_answered: int
    lone_hit_cycles: int
    """While only the host uses L2, and only hits: how long each hit takes. Otherwise 0."""
    repeats: int
    """How many such hits have yet to be accounted for."""
    probe_free_at: int
    lfsr: int
    admit_free_at: int
    put_was_last: bool
    refused: bool
    secondary: int
    put_beats: int
    respond_free_at: int
    write_free_at: int
    idle: int
    ready: int
    """A bit for each MSHR that is idle, or ready to answer, now. The pools hold those to come."""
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
    permission_free_at: int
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
    """These two pools hold MSHRs that wait to send; the next two, those that await an answer."""
    releases: Pool
    permissions: Pool
    refills_made: int
    refills_past: int
    """How many refills ended before the data array's latest access."""
    refills_ended: int
    """A lower bound on how many refills have ended by now."""
    refills: Annotated[Items[int], REFILL_RING]
    """When each refill starts to arrive. NEVER follows the last."""
    refill_beats: Annotated[Items[int], REFILL_RING]
    """The address of each, in beats of the bus."""
    lines_read: int
    lines_written: int
