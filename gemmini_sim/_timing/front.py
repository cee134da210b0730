"""The queues between the host and the reservation station."""

from gemmini_sim._isa.decode import Kind, configure, decode
from gemmini_sim._isa.encoding import Command, Funct
from gemmini_sim._isa.loops.state import is_loop_command
from gemmini_sim._native import inlined, items, outlined, unaliased
from gemmini_sim._timing.counters import access
from gemmini_sim._timing.entries import describe, describe_plain, has_plain_operands, unit_of
from gemmini_sim._timing.fifos import head, head_at, push, remove, room_at
from gemmini_sim._timing.latencies import FRONT_QUEUE_DEPTH, FRONT_QUEUES, HOST_QUEUES
from gemmini_sim._timing.profile import note_entry, note_origin
from gemmini_sim._timing.resources import NEVER, SHORT_RING, take
from gemmini_sim._timing.shortcuts import Shortcut, is_on
from gemmini_sim._timing.state import State, wake
from gemmini_sim._timing.state.front import NO_UNIT, Fifo, Front, Queued
from gemmini_sim._timing.state.station import Cause, Unit
from gemmini_sim._timing.station import enter
from gemmini_sim._timing.tlb import flush
from gemmini_sim._timing.unrollers import emit_in_burst, plan_burst, start_burst, step_unrollers


@inlined
def _log(state: State, command: Queued, cycle: int) -> int:
    place = state.logged & (state.log.length - 1)
    state.logged += 1
    logged = items(state.log)[place]
    logged.index = command.index
    logged.funct = command.funct
    logged.rs1 = command.rs1
    logged.rs2 = command.rs2
    logged.entered = cycle
    logged.issued = logged.started = logged.completed = logged.landed = 0
    return place


@inlined
def _vacancy_at(state: State, unit: int, cycle: int) -> int:
    """When a command that is ready at `cycle` can enter the station, or NEVER if not known yet."""
    front, vacant = state.front, state.queues[unit].vacancies.earliest
    if vacant <= cycle:
        if cycle > front.unrolled.last_pop + 1:
            front.held_by = Cause.HOST
        return cycle
    # No execute command can complete before the compute under way ends.
    is_computing = unit == Unit.EXECUTE and state.array.streaming
    if vacant > (state.next_events[Unit.EXECUTE] >> 3 if is_computing else state.now):
        # A completion that is not known yet may still come first.
        front.waits_for |= 1 << unit
        wake(state, Unit.FRONT, vacant)
        return NEVER
    front.held_by = unit
    return vacant


@inlined
def _dispatch_plain(state: State, kind: int, command: Queued, cycle: int) -> int:
    """`_dispatch_any`, for a preload or a compute that `has_plain_operands`."""
    cycle = _vacancy_at(state, Unit.EXECUTE, cycle)
    if cycle == NEVER:
        return NEVER
    queue = state.queues[Unit.EXECUTE]
    slot = take(queue.vacancies)
    entry = queue.entries[slot]
    primary, secondary = describe_plain(state, entry, kind, command.rs1, command.rs2)
    entry.unit = command.unit
    if state.profile.length:
        note_entry(state, entry, command)
    entry.log = _log(state, command, cycle) if state.logs_all else -1
    enter(state, Unit.EXECUTE.value, kind, slot, cycle, primary, secondary)
    return cycle


@outlined
def _dispatch_any(state: State, command: Queued, cycle: int) -> int:
    """Returns when the command leaves the front end, or NEVER if that is not known yet."""
    op = state.front.op
    decode(op, command.funct, command.rs1, command.rs2)
    if op.funct == Funct.COUNTER or op.funct == Funct.FLUSH:
        if cycle > state.now:
            wake(state, Unit.FRONT, cycle)
            return NEVER
        if op.funct == Funct.FLUSH:
            flush(state)
        else:
            access(state, op.rs1)
    if op.kind == Kind.OTHER:
        return cycle
    unit = unit_of(op.kind)
    cycle = _vacancy_at(state, unit, cycle)
    if cycle == NEVER:
        return NEVER
    slot = take(state.queues[unit].vacancies)
    entry = state.queues[unit].entries[slot]
    primary, secondary = describe(state, entry, op)
    entry.unit = command.unit
    if state.profile.length:
        note_entry(state, entry, command)
    is_move = op.kind == Kind.LOAD or op.kind == Kind.STORE
    entry.log = _log(state, command, cycle) if state.logs_all or is_move else -1
    configure(op)
    enter(state, unit, op.kind, slot, cycle, primary, secondary)
    return cycle


@inlined
def _dispatch_head(state: State) -> bool:
    """Move the first queued command into the station; false if its cycle is not known yet."""
    unrolled = state.front.unrolled
    command, cycle = head(unrolled), head_at(unrolled)
    if state.counters.enabled and cycle > state.now:
        # The counters take what is in the station to be there already.
        wake(state, Unit.FRONT, cycle)
        return False
    funct, rs1, rs2 = command.funct, command.rs1, command.rs2
    is_compute = Funct.COMPUTE_PRELOADED <= funct <= Funct.COMPUTE_ACCUMULATED
    if funct == Funct.PRELOAD and has_plain_operands(state, Kind.PRELOAD, rs1, rs2):
        cycle = _dispatch_plain(state, Kind.PRELOAD.value, command, cycle)
    elif is_compute and has_plain_operands(state, Kind.COMPUTE, rs1, rs2):
        cycle = _dispatch_plain(state, Kind.COMPUTE.value, command, cycle)
    else:
        cycle = _dispatch_any(state, command, cycle)
    if cycle == NEVER:
        return False
    state.idle_at = max(state.idle_at, cycle + 1)
    remove(unrolled, cycle)
    return True


@inlined
def _dispatch(state: State) -> None:
    """Move commands into the station, in order, so one full queue there blocks all three."""
    unrolled = state.front.unrolled
    while unrolled.popped < unrolled.pushed and _dispatch_head(state):
        pass


@outlined
def _dispatch_queued(state: State) -> None:
    _dispatch(state)


@outlined
def _burst(state: State) -> bool:
    """Emit execute commands while nothing else in the front end can move. False once it may."""
    unaliased(state)
    front = state.front
    credits = front.unrollers[front.burst_unit].credits[Unit.EXECUTE]
    while front.others_at > state.now:
        cycle = max(front.execute_at, credits.earliest)
        if cycle > state.now:
            front.waits_for = front.others_wait_for | 1 << Unit.EXECUTE
            wake(state, Unit.FRONT, min(cycle, front.others_at))
            return True
        has_more = emit_in_burst(state, cycle)
        _dispatch(state)
        if not has_more or front.unrolled.popped < front.unrolled.pushed:
            return False
        plan_burst(front, front.waits_for_loads)
    return False


@outlined
def _step_with_loops(state: State) -> None:
    unrolled, moved = state.front.unrolled, True
    while moved:
        popped = unrolled.popped
        moved = step_unrollers(state)
        if unrolled.popped < unrolled.pushed:
            _dispatch_queued(state)
        moved |= unrolled.popped > popped
    if is_on(state, Shortcut.EXECUTE_BURST):
        start_burst(state.front)


@inlined
def step_front(state: State) -> None:
    front = state.front
    front.waits_for = 0
    if not front.has_loops:
        _dispatch(state)
    elif front.burst_unit == NO_UNIT or not _burst(state):
        _step_with_loops(state)


@inlined
def host_room_at(front: Front) -> int:
    """When the host can hand over another command."""
    if front.has_loops:
        return room_at(front.host, HOST_QUEUES)
    return room_at(front.unrolled, FRONT_QUEUES)


@outlined
def _separate_queues(state: State) -> None:
    """Send the merged queue's latest commands through the separate queues, to the same cycles.

    Each command waits for the one two ahead of it, so the ring's oldest two serve only as history.
    """
    front, merged = state.front, state.front.unrolled
    first = max(merged.pushed - SHORT_RING + FRONT_QUEUE_DEPTH, 0)
    front.host.pushed = front.host.popped = front.between.pushed = front.between.popped = first
    for number in range(first, merged.pushed):
        command = merged.commands[number % SHORT_RING]
        arrives = command.arrives - FRONT_QUEUES + HOST_QUEUES
        push(front.host, command.funct, command.rs1, command.rs2, command.index, arrives)
    merged.pushed, front.has_loops = first, True
    while step_unrollers(state):
        pass


@inlined
def _push_from_host(
    state: State, fifo: Fifo, queues: int, command: Command, index: int, cycle: int
) -> None:
    if fifo.pushed == fifo.popped:
        state.front.burst_unit = NO_UNIT
        wake(state, Unit.FRONT, cycle)
    push(fifo, command.funct, command.rs1, command.rs2, index, cycle + queues)


@inlined
def take_from_host(state: State, command: Command, index: int, cycle: int) -> None:
    front = state.front
    if state.profile.length:
        note_origin(state, command.site, index)
    if not (front.has_loops or is_loop_command(command.funct) or command.funct == Funct.COUNTER):
        _push_from_host(state, front.unrolled, FRONT_QUEUES, command, index, cycle)
        return
    if not front.has_loops:
        _separate_queues(state)
    _push_from_host(state, front.host, HOST_QUEUES, command, index, cycle)
