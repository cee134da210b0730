"""A load scaler with shared multipliers: three slots, whose elements take turns round robin.

After reset the arbiter starts one element into the first slot. So it finishes that slot last, and
the scaler drains after every round of its slots. The first time that it reaches a later slot before
a row does, it falls into step for good.
"""

from gemmini_sim._native import compiled, outlined
from gemmini_sim._timing.latencies import LOAD_SCALE_SLOTS, SCALER_QUEUE_DEPTH
from gemmini_sim._timing.resources import SHORT_RING
from gemmini_sim._timing.state import State
from gemmini_sim._timing.state.controllers import Scaler, Shape
from gemmini_sim._timing.state.station import Entry

_AROUND_MULTIPLIER = 2
"""The arbiter's register, and the one that collects a row's products."""


@compiled
def _multiply(scaler: Scaler, slot: int, ready: int, pace: int, latency: int) -> int:
    """When a row that is in its slot from `ready` can leave it."""
    is_late = not scaler.round_open or ready > scaler.last_product + 1
    scaler.in_step |= pace == 1 or (slot != 0 and is_late)
    if scaler.in_step or slot == 0:
        scaler.last_product = max(ready - 1, scaler.last_product + scaler.round_open) + pace
        scaler.round_open = not scaler.in_step
        scaler.last_product -= scaler.round_open
        return scaler.last_product + scaler.round_open + latency
    scaler.round_open = slot != LOAD_SCALE_SLOTS - 1
    scaler.last_product += pace + (not scaler.round_open)
    first_leaves = scaler.last_product + scaler.round_open + latency
    for earlier in range(slot):
        scaler.emptied[earlier] = first_leaves + earlier
    return first_leaves + slot


@outlined
def scale(
    state: State, entry: Entry, shape: Shape, first_beat: int, merged: int
) -> tuple[int, int]:
    """Pass a Get's rows through. Returns when the last leaves the beat merger, and is written.

    `merged` is when the last would leave the merger if nothing held it up.
    """
    scaler, sizes, written = state.loader.scaler, state.sizes, state.loader.data.cycle - 1
    is_queued, repeats = sizes.is_master, entry.copies // entry.scaler_copies
    latency, repeater = sizes.load_scale_latency + _AROUND_MULTIPLIER, sizes.repeater_stages
    leaves = first_beat
    for segment in range(shape.segments):
        # The queue frees a place a cycle after its head has gone.
        displaced = scaler.segments - 1 - SCALER_QUEUE_DEPTH * is_queued
        room = scaler.passed[displaced % SHORT_RING] + is_queued
        leaves = max(leaves + 1, merged - (shape.segments - 1 - segment), room)
        for _ in range(entry.scaler_copies):
            slot = scaler.rows % LOAD_SCALE_SLOTS
            scaler.entered = max(leaves + is_queued, scaler.entered, scaler.emptied[slot]) + 1
            done = _multiply(scaler, slot, scaler.entered + 1, entry.pace, latency)
            scaler.emptied[slot] = max(done, written + 1 - repeater)
            written = scaler.emptied[slot] + repeater + repeats - 1
            scaler.rows += 1
        scaler.passed[scaler.segments % SHORT_RING] = scaler.entered
        scaler.segments += 1
    scaler.written = written
    return leaves, written
