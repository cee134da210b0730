"""The queues between the host and the reservation station."""

from gemmini_sim._isa.decode import Kind, configure, decode
from gemmini_sim._native import items, kernel
from gemmini_sim._timing.entries import describe, unit_of
from gemmini_sim._timing.latencies import FRONT_QUEUE_DEPTH
from gemmini_sim._timing.resources import NEVER, earliest, take
from gemmini_sim._timing.state import SHORT_RING, Cause, Fifo, Queued, State, Unit, wake
from gemmini_sim._timing.station import enter


@kernel
def room_at(fifo: Fifo, queues: int) -> int:
    """When a chain of two-entry queues can take another command.

    A vacancy moves back through them one queue a cycle.
    """
    displaced = fifo.pushed - queues * FRONT_QUEUE_DEPTH
    if displaced >= fifo.popped:
        return NEVER
    return fifo.commands[displaced % SHORT_RING].left + queues if displaced >= 0 else 0


@kernel
def push(fifo: Fifo, funct: int, rs1: int, rs2: int, index: int, arrives: int) -> None:
    command = fifo.commands[fifo.pushed % SHORT_RING]
    command.funct = funct
    command.rs1 = rs1
    command.rs2 = rs2
    command.index = index
    command.arrives = arrives
    fifo.pushed += 1


@kernel
def head(fifo: Fifo) -> Queued:
    return fifo.commands[fifo.popped % SHORT_RING]


@kernel
def head_at(fifo: Fifo) -> int:
    """When the first command can leave."""
    return NEVER if fifo.popped == fifo.pushed else max(head(fifo).arrives, fifo.last_pop + 1)


@kernel
def remove(fifo: Fifo, cycle: int) -> None:
    head(fifo).left = fifo.last_pop = cycle
    fifo.popped += 1


@kernel
def _pass_on(source: Fifo, target: Fifo) -> bool:
    cycle = max(head_at(source), room_at(target, 1))
    if cycle >= NEVER:
        return False
    command = head(source)
    push(target, command.funct, command.rs1, command.rs2, command.index, cycle + 1)
    remove(source, cycle)
    return True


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
    if op.kind != Kind.OTHER:
        unit = unit_of(op.kind)
        queue = state.queues[unit]
        vacant = earliest(queue.vacancies)
        if vacant > max(cycle, state.now):
            # A completion that is not known yet may still come first.
            front.waits_for = 1 << unit
            wake(state, Unit.FRONT, vacant)
            return False
        if vacant > cycle:
            cycle = vacant
            front.held_by = unit
        elif cycle > front.unrolled.last_pop + 1:
            front.held_by = Cause.HOST
        slot = take(queue.vacancies)
        entry = queue.entries[slot]
        describe(state, entry, op)
        is_logged = state.logs_all or op.kind == Kind.LOAD or op.kind == Kind.STORE
        entry.log = _log(state, command, cycle) if is_logged else -1
        if op.kind > Kind.STORE:
            configure(op)
        enter(state, unit, slot, cycle)
    state.idle_at = max(state.idle_at, cycle + 1)
    remove(front.unrolled, cycle)
    return True


@kernel
def step_front(state: State) -> None:
    front = state.front
    front.waits_for = 0
    moved = True
    while moved:
        moved = front.waits_for == 0 and _dispatch(state)
        moved |= _pass_on(front.between, front.unrolled)
        moved |= _pass_on(front.host, front.between)
