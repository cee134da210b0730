"""The event loop, and the entry points through which the host drives it."""

from enum import IntEnum

from gemmini_sim._isa.counter_fields import AWAIT_RESULT
from gemmini_sim._isa.encoding import Command, Funct
from gemmini_sim._native import compiled, entry, inlined, items, outlined, unaliased
from gemmini_sim._timing import l2
from gemmini_sim._timing.counters import count_until
from gemmini_sim._timing.directory import HIT, line_of, look_up
from gemmini_sim._timing.execute import step_execute
from gemmini_sim._timing.front import host_room_at, step_front, take_from_host
from gemmini_sim._timing.host import BATCH, HOST_ACCESS, Access
from gemmini_sim._timing.latencies import COUNTER_RESPONSE, LINE_BITS, LINE_BYTES
from gemmini_sim._timing.load import step_load
from gemmini_sim._timing.profile import note_fence
from gemmini_sim._timing.resources import NEVER
from gemmini_sim._timing.shortcuts import Shortcut, is_on
from gemmini_sim._timing.state import State, wake
from gemmini_sim._timing.state.front import Front
from gemmini_sim._timing.state.station import Unit
from gemmini_sim._timing.store import step_store
from gemmini_sim._timing.tlb import step_tlb


@inlined
def _next_event(state: State) -> int:
    events = state.next_events
    controllers = min(min(events[0], events[1]), min(events[2], events[3]))
    return min(controllers, min(events[4], events[5]), min(events[6], events[7]))


@inlined
def _take_event(state: State, event: int, unit: int) -> bool:
    """Whether `event` belongs to `unit`. If so, it is cleared."""
    if event & 7 != unit:
        return False
    # `unit` is a constant here, which spares the processor a guess at which loads alias this store.
    state.next_events[unit] = NEVER << 3
    return True


class _Goal(IntEnum):
    ROOM = 0
    """The host's queue can take a command."""
    DISPATCHED = 1
    """Every command has left the front end."""
    IDLE = 2
    HOST_ANSWERED = 3
    BATCH_TAKEN = 4
    """The host has come to the end of its batch, or to a fence."""


@compiled
def _is_dispatched(front: Front) -> bool:
    waiting = front.host.pushed - front.host.popped + front.between.pushed - front.between.popped
    return waiting == 0 and front.unrolled.pushed == front.unrolled.popped


@inlined
def _accept(state: State, command: Command, cycle: int, room: int, index: int) -> int:
    accepted = max(cycle, room)
    state.host_queue_stall += accepted - cycle
    take_from_host(state, command, index, accepted)
    return accepted


@inlined
def _accept_from_batch(state: State) -> bool:
    """Accept commands up to a fence or the batch's end. False if room for one is not known."""
    batch = state.batch
    while batch.place < batch.commands.length:
        place, room = batch.place, host_room_at(state.front)
        command = items(batch.commands)[place]
        if command.funct == Funct.FENCE:
            break
        if room == NEVER:
            return False
        offered = state.host_cycle + command.gap
        state.host_cycle = _accept(state, command, offered, room, batch.first_index + place)
        if batch.accepted.address != 0:
            items(batch.accepted)[place] = state.host_cycle
        batch.place = place + 1
    return True


@outlined
def _run(state: State, goal: int) -> None:
    """Run events until `goal` is reached. Except for IDLE, it must not hold already."""
    unaliased(state)
    while True:
        event = _next_event(state)
        if event >= NEVER << 3:
            # One preload that waits for its compute counts as idle.
            if goal == _Goal.IDLE and state.unfinished <= state.lone_preload:
                return
            # The hardware would hang: everything waits for a preload whose compute cannot issue.
            state.array.deadlocked = True
            wake(state, Unit.EXECUTE, state.now)
            continue
        if state.counters.enabled:
            count_until(state, event >> 3)
        state.now = max(state.now, event >> 3)
        if _take_event(state, event, Unit.FRONT):
            step_front(state)
            if goal == _Goal.BATCH_TAKEN and _accept_from_batch(state):
                return
            if goal == _Goal.ROOM and host_room_at(state.front) < NEVER:
                return
            if goal == _Goal.DISPATCHED and _is_dispatched(state.front):
                return
        elif _take_event(state, event, Unit.EXECUTE):
            step_execute(state)
        elif _take_event(state, event, Unit.RESPOND):
            l2.step_respond(state)
            if goal == _Goal.HOST_ANSWERED and state.cache.host_answered < NEVER:
                return
        elif _take_event(state, event, Unit.ADMIT):
            l2.step_admit(state)
        elif _take_event(state, event, Unit.MEMORY):
            l2.step_memory(state)
        elif _take_event(state, event, Unit.LOAD):
            step_load(state)
        elif _take_event(state, event, Unit.STORE):
            step_store(state)
        elif _take_event(state, event, Unit.TRANSLATE):
            step_tlb(state)


@outlined
def _serve_host(state: State, address: int, kind: int, cycle: int) -> int:
    if kind == Access.WRITE_BACK:
        look_up(state, line_of(address), True)
        return cycle
    is_alone = _next_event(state) >= NEVER << 3 and not state.counters.enabled
    may_skip_loop = is_alone and is_on(state, Shortcut.LONE_HIT)
    if not (may_skip_loop and l2.serve_lone_hit(state, address, cycle)):
        l2.request_for_host(state, address, cycle)
        _run(state, _Goal.HOST_ANSWERED)
    return state.cache.host_answered


@outlined
def _fence(state: State, command: Command, cycle: int) -> int:
    _run(state, _Goal.IDLE)
    if state.profile.length:
        note_fence(state, command.site)
    ends = max(cycle, state.idle_at)
    for unroller in state.front.unrollers:
        ends = max(ends, unroller.empty_at)
    state.host_fence_stall += ends - cycle
    return ends


@outlined
def _take_batch(state: State) -> None:
    batch = state.batch
    while True:
        if not _accept_from_batch(state):
            _run(state, _Goal.BATCH_TAKEN)
        if batch.place == batch.commands.length:
            return
        fence = items(batch.commands)[batch.place]
        state.host_cycle = _fence(state, fence, state.host_cycle + fence.gap)
        if batch.accepted.address != 0:
            items(batch.accepted)[batch.place] = state.host_cycle
        batch.place += 1


@entry
def offer(state: State, command: Command, cycle: int, index: int) -> int:
    """The host offers a command at `cycle`. Returns when it is accepted, or a fence ends.

    `AWAIT_RESULT` waits for the latest COUNTER command instead, and puts its result in `rs1`.
    `HOST_ACCESS` waits for a line, and `BATCH` offers many commands.
    """
    funct = command.funct
    if state.cache.lone_hit_cycles != 0:
        l2.settle(state)
    if funct == HOST_ACCESS:
        return _serve_host(state, command.rs1, command.rs2, cycle)
    if funct == AWAIT_RESULT:
        if not _is_dispatched(state.front):
            _run(state, _Goal.DISPATCHED)
        accepted = max(cycle, state.front.unrolled.last_pop + COUNTER_RESPONSE)
        command.rs1 = state.counters.result
    elif funct == BATCH:
        batch = state.batch
        batch.commands.address, batch.accepted.address = command.rs1, command.site
        batch.commands.length = batch.accepted.length = command.rs2
        batch.place, batch.first_index, state.host_cycle = 0, index, cycle
        _take_batch(state)
        accepted = state.host_cycle
    elif funct == Funct.FENCE:
        accepted = _fence(state, command, cycle)
    else:
        if host_room_at(state.front) == NEVER:
            _run(state, _Goal.ROOM)
        accepted = _accept(state, command, cycle, host_room_at(state.front), index)
    state.host_cycle = accepted
    return accepted


@entry
def touch(state: State, address: int, length: int, writes: int) -> int:
    """Bring the lines of a host access into L2, and count those that it lacked."""
    misses = 0
    for line in range((address % LINE_BYTES + length + LINE_BYTES - 1) >> LINE_BITS):
        if look_up(state, line_of(address + (line << LINE_BITS)), writes != 0) != HIT:
            misses += 1
    return misses
