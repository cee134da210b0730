"""The queues between the host and the reservation station."""

from gemmini_sim._isa.decode import Kind, configure, decode
from gemmini_sim._isa.encoding import Command, Funct
from gemmini_sim._loops.state import is_conv_command, is_matmul_command
from gemmini_sim._native import items, kernel
from gemmini_sim._timing.counters import access
from gemmini_sim._timing.entries import describe, unit_of
from gemmini_sim._timing.fifos import head, head_at, push, remove, room_at
from gemmini_sim._timing.latencies import FRONT_QUEUES, HOST_QUEUES
from gemmini_sim._timing.resources import NEVER, earliest, take
from gemmini_sim._timing.state import Cause, Front, Queued, State, Unit, wake
from gemmini_sim._timing.station import enter
from gemmini_sim._timing.unrollers import step_unrollers


@kernel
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


@kernel
def _enter_queue(state: State, unit: int, command: Queued, cycle: int) -> int:
    """Returns when the decoded command enters, or NEVER if that is not known yet."""
    front, op = state.front, state.front.op
    queue = state.queues[unit]
    vacant = earliest(queue.vacancies)
    # No execute command can complete before the pass under way ends.
    in_pass = unit == Unit.EXECUTE and state.array.streaming
    if vacant > max(cycle, state.alarms[Unit.EXECUTE] >> 3 if in_pass else state.now):
        # A completion that is not known yet may still come first.
        front.waits_for |= 1 << unit
        wake(state, Unit.FRONT, vacant)
        return NEVER
    if vacant > cycle:
        cycle = vacant
        front.held_by = unit
    elif cycle > front.unrolled.last_pop + 1:
        front.held_by = Cause.HOST
    slot = take(queue.vacancies)
    entry = queue.entries[slot]
    describe(state, entry, op)
    entry.unit = command.unit
    is_logged = state.logs_all or op.kind == Kind.LOAD or op.kind == Kind.STORE
    entry.log = _log(state, command, cycle) if is_logged else -1
    if op.kind > Kind.STORE:
        configure(op)
    enter(state, unit, slot, cycle)
    return cycle


@kernel
def _dispatch(state: State) -> bool:
    """Move a command into the station. A full queue there holds up the commands of all three."""
    front = state.front
    cycle = head_at(front.unrolled)
    if cycle == NEVER:
        return False
    command, op = head(front.unrolled), front.op
    if front.decoded != front.unrolled.popped + 1:
        front.decoded = front.unrolled.popped + 1
        decode(op, command.funct, command.rs1, command.rs2)
    if op.funct == Funct.COUNTER:
        if cycle > state.now:
            wake(state, Unit.FRONT, cycle)
            return False
        access(state, op.rs1)
    elif op.kind != Kind.OTHER:
        cycle = _enter_queue(state, unit_of(op.kind), command, cycle)
        if cycle == NEVER:
            return False
    state.idle_at = max(state.idle_at, cycle + 1)
    remove(front.unrolled, cycle)
    return True


@kernel
def step_front(state: State) -> None:
    front = state.front
    front.waits_for = 0
    moved = True
    while moved:
        moved = front.has_loops and step_unrollers(state)
        while _dispatch(state):
            moved = front.has_loops


@kernel
def host_room_at(front: Front) -> int:
    """When the host can hand over another command."""
    if front.has_loops:
        return room_at(front.host, HOST_QUEUES)
    return room_at(front.unrolled, FRONT_QUEUES)


@kernel
def take_from_host(state: State, command: Command, index: int, cycle: int) -> None:
    front, funct = state.front, command.funct
    if is_matmul_command(funct) or is_conv_command(funct):
        front.has_loops = True
    fifo = front.host if front.has_loops else front.unrolled
    if fifo.pushed == fifo.popped:
        wake(state, Unit.FRONT, cycle)
    arrives = cycle + (HOST_QUEUES if front.has_loops else FRONT_QUEUES)
    push(fifo, funct, command.rs1, command.rs2, index, arrives)
