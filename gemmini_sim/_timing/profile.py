"""Gives each cycle to the commands that hold the run up.

A cycle belongs to the compute under way. Without one it belongs to a load under way, or else to a
store, or else to whatever the next command waits for. So a move that overlaps computes is free.
"""

from gemmini_sim._isa.decode import Kind
from gemmini_sim._isa.encoding import IN_ACCUMULATOR, get
from gemmini_sim._native import compiled, items, outlined
from gemmini_sim._timing.state import State
from gemmini_sim._timing.state.controllers import ACCUMULATOR_WRITE_PORTS, NO_PORT
from gemmini_sim._timing.state.front import Queued
from gemmini_sim._timing.state.profile import HOST_RING, MOST_TALLIES, Activity, Profile
from gemmini_sim._timing.state.station import Cause, Entry, Stream, Unit

_MIX = 0x2545_F491_4F6C_DD1D


@outlined
def _tally(
    profile: Profile, site: int, call: int, activity: int, first: int, second: int, bank: int
) -> int:
    """The number of the tally with this key, which is made if it is new."""
    place = (((site * 31 + call) * 31 + first) * 31 + second + (activity << 20)) * _MIX >> 40
    while True:
        place = (place + 1) & (2 * MOST_TALLIES - 1)
        number = profile.index[place]
        if number == 0:
            break
        each = profile.tallies[number]
        is_same = each.first == first and each.second == second and each.bank == bank
        if is_same and each.site == site and each.call == call and each.activity == activity:
            return number
    if profile.used == MOST_TALLIES - 1:
        return 0
    profile.used += 1
    profile.index[place] = profile.used
    new = profile.tallies[profile.used]
    new.site, new.call, new.activity = site, call, activity
    new.first, new.second, new.bank = first, second, bank
    return profile.used


@compiled
def note_origin(state: State, site: int, index: int) -> None:
    profile = items(state.profile)[0]
    origin = profile.origins[index % HOST_RING]
    origin.site, origin.call = site, profile.call


@compiled
def _boundary_below(profile: Profile, address: int) -> int:
    boundaries, low, high = items(profile.boundaries), 0, profile.boundaries.length
    while low < high:
        middle = (low + high) >> 1
        if boundaries[middle] <= address:
            low = middle + 1
        else:
            high = middle
    return boundaries[low - 1] if low > 0 else 0


@compiled
def _block_of(state: State, profile: Profile, row: int) -> int:
    return (row & (state.front.op.config.scratchpad_rows - 1)) >> profile.owner_shift


@compiled
def _owner(state: State, profile: Profile, word: int) -> int:
    return 0 if get(word, IN_ACCUMULATOR) else profile.owners[_block_of(state, profile, word)]


@compiled
def _own(state: State, profile: Profile, entry: Entry, stream: Stream, row: int) -> None:
    if stream.port < ACCUMULATOR_WRITE_PORTS:
        profile.writers[stream.port] = entry.tally
        profile.owners[_block_of(state, profile, row + stream.rows - 1)] = entry.tally
        profile.owners[_block_of(state, profile, row)] = entry.tally


@outlined
def _note_move(state: State, profile: Profile, entry: Entry, site: int, call: int) -> None:
    op, is_load = state.front.op, entry.kind == Kind.LOAD
    activity = Activity.LOAD.value if is_load else Activity.STORE.value
    boundary = _boundary_below(profile, entry.address)
    entry.tally = _tally(profile, site, call, activity, boundary, op.funct, 0)
    tally = profile.tallies[entry.tally]
    tally.commands += 1
    if entry.address != 0 and entry.row_bytes != 0:
        tally.low = min(tally.low, entry.address) if tally.work else entry.address
        end = entry.address + max((entry.rows - 1) * entry.stride, 0) + entry.row_bytes
        tally.high = max(tally.high, end)
        tally.rows += entry.rows
        tally.work += entry.rows * entry.row_bytes
    for block in range(entry.blocks if is_load else 0):
        row = op.local.row + block * op.loads[op.slot].block_stride
        _own(state, profile, entry, entry.first, row)


@outlined
def note_entry(state: State, entry: Entry, command: Queued) -> None:
    """Find the tally of a command that has just been described."""
    profile = items(state.profile)[0]
    origin = profile.origins[command.index % HOST_RING]
    if entry.kind > Kind.STORE:
        entry.tally = profile.latest[Unit.EXECUTE]
    elif entry.kind > Kind.COMPUTE:
        _note_move(state, profile, entry, origin.site, origin.call)
    else:
        last, site, call = profile.tallies[profile.last_compute], origin.site, origin.call
        if last.site != site or last.call != call or profile.last_compute == 0:
            profile.last_compute = _tally(profile, site, call, Activity.COMPUTE.value, 0, 0, 0)
        entry.tally = profile.last_compute
        entry.first_tile = _owner(state, profile, command.rs1)
        if entry.kind == Kind.PRELOAD:
            _own(state, profile, entry, entry.second, command.rs2)
        else:
            entry.second_tile, tally = (
                _owner(state, profile, command.rs2),
                profile.tallies[entry.tally],
            )
            tally.commands += 1
            tally.work += state.macs - profile.macs
            profile.macs = state.macs


@compiled
def _give(profile: Profile, number: int, until: int) -> None:
    if until > profile.covered:
        profile.tallies[number].cycles += until - profile.covered
        profile.since_compute += until - profile.covered
        profile.covered = until


@compiled
def _give_to_moves(state: State, profile: Profile, until: int) -> None:
    for unit in (Unit.LOAD.value, Unit.STORE.value):
        end = until if profile.active[unit] else min(until, state.queues[unit].busy_until)
        _give(profile, profile.latest[unit], end)


@outlined
def note_beginning(state: State, entry: Entry, cycle: int) -> None:
    """Give out the time before a command starts."""
    profile = items(state.profile)[0]
    if entry.kind > Kind.STORE:
        return
    if cycle > profile.covered and (entry.kind <= Kind.COMPUTE or not state.array.streaming):
        _give_to_moves(state, profile, cycle)
        entered = min(entry.entered, cycle)
        if entry.held_by != Cause.HOST:
            _give(profile, profile.latest[entry.held_by], entered)
        elif entered > profile.covered:
            profile.tallies[entry.tally].late += entered - profile.covered
            profile.covered = entered
        # If stores fill their queue, later computes cannot enter and hide the wait for results.
        blocks = entry.kind == Kind.STORE and state.front.waits_for >> Unit.STORE & 1 != 0
        is_own = blocks or entry.waited_for == Cause.HOST
        _give(profile, entry.tally if is_own else profile.latest[entry.waited_for], cycle)
    if entry.kind > Kind.COMPUTE:
        unit = Unit.LOAD.value if entry.kind == Kind.LOAD else Unit.STORE.value
        if profile.active[unit] == 0:
            profile.latest[unit] = entry.tally
        profile.active[unit] += 1


@outlined
def note_move_end(state: State, unit: int, entry: Entry) -> None:
    profile = items(state.profile)[0]
    profile.latest[unit] = entry.tally
    if not state.array.streaming:
        _give_to_moves(state, profile, state.now)
    profile.active[unit] -= 1


@outlined
def _note_conflicts(state: State, profile: Profile, compute: Entry, preload: Entry) -> None:
    array, by = state.array, profile.tallies[profile.latest[Unit.EXECUTE]]
    a, b, d = compute.first_tile, compute.second_tile, preload.first_tile
    if array.steps > array.rows:
        one, other, bank = b, d, array.b.port
        if array.a.port == array.b.port and array.a.port != NO_PORT:
            one, other, bank = a, b, array.a.port
        elif array.a.port == array.d.port and array.a.port != NO_PORT:
            one, other, bank = a, d, array.a.port
        number = _tally(profile, by.site, by.call, Activity.SHARED_BANK.value, one, other, bank)
        _give(profile, number, min(profile.covered + array.steps - array.rows, array.cursor))
    delay = array.cursor - array.started - array.steps
    if delay > 0:
        read, bank = a, array.a.port
        if state.ports[bank].quiet_from <= array.started:
            is_b = state.ports[array.b.port].quiet_from > array.started
            read, bank = (b, array.b.port) if is_b else (d, array.d.port)
        writer = profile.writers[bank]
        number = _tally(profile, by.site, by.call, Activity.TAKEN_BANK.value, read, writer, bank)
        _give(profile, number, min(profile.covered + delay, array.cursor))


@outlined
def note_compute_end(state: State, working: int, loads_weights: bool) -> None:
    """`working` is the cycles in which a row of A entered the array."""
    profile, array, entries = (
        items(state.profile)[0],
        state.array,
        state.queues[Unit.EXECUTE].entries,
    )
    compute = entries[array.preload if array.compute < 0 else array.compute]
    preload = entries[array.compute if array.preload < 0 else array.preload]
    if profile.fence > 0:
        profile.tallies[profile.fence].gap += profile.since_compute
    profile.latest[Unit.EXECUTE] = compute.tally
    if array.cursor - array.started > array.rows:
        _note_conflicts(state, profile, compute, preload)
    _give(profile, compute.tally, array.cursor)
    profile.fence = profile.since_compute = 0
    tally = profile.tallies[compute.tally]
    tally.rows += working
    tally.weights += (array.rows - working) * loads_weights
    if array.d.rows > 0:
        tally.tile = preload.first_tile


@outlined
def note_fence(state: State, site: int) -> None:
    """Give out the time until the accelerator is idle, which it now is."""
    profile = items(state.profile)[0]
    _give_to_moves(state, profile, state.idle_at)
    if state.array.results_until > profile.covered:
        _give(profile, profile.latest[Unit.EXECUTE], min(state.array.results_until, state.idle_at))
    number = _tally(profile, site, profile.call, Activity.FENCE.value, 0, 0, 0)
    profile.tallies[number].commands += 1
    if profile.fence >= 0:
        profile.fence = number
