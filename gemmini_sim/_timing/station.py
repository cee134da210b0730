"""The reservation station: dependences on local rows, in-order issue, and completion.

Issue and completion are not events. Each cycle is worked out as soon as all that it depends on is
known, which is usually before it comes, and the controller concerned is woken for it.
"""

from gemmini_sim._isa.decode import Kind
from gemmini_sim._native import items, kernel, trailing_zeros
from gemmini_sim._timing.intervals import hold, meeting
from gemmini_sim._timing.resources import NEVER, give
from gemmini_sim._timing.state import ORDER_RING, Entry, Queue, State, Ticket, Unit, wake


@kernel
def _wait_for(state: State, older_unit: int, slots: int, unit: int, slot: int) -> None:
    """Make an entry wait for some of another queue's. A vacant one's completion is long past."""
    entry = state.queues[unit].entries[slot]
    while slots != 0:
        older = state.queues[older_unit].entries[trailing_zeros(slots)]
        slots &= slots - 1
        if older.completed == NEVER:
            older.waiters[unit] |= 1 << slot
            entry.unknown += 1
        elif older.completed >= entry.ready:
            entry.ready = older.completed + 1
            entry.waited_for = older_unit


@kernel
def _find_dependences(state: State, entry: Entry, unit: int, slot: int) -> None:
    """Loads conflict with everything else; a store and an execute command only over a C."""
    loads, stores = state.queues[Unit.LOAD], state.queues[Unit.STORE]
    executes = state.queues[Unit.EXECUTE]
    first, end = entry.primary.first, entry.primary.end
    if unit != Unit.LOAD:
        slots = meeting(loads.primaries, loads.size, first, end)
        slots |= meeting(loads.primaries, loads.size, entry.secondary.first, entry.secondary.end)
        if slots != 0:
            _wait_for(state, Unit.LOAD, slots, unit, slot)
    if unit != Unit.STORE and entry.kind != Kind.COMPUTE:
        slots = meeting(stores.primaries, stores.size, first, end)
        if slots != 0:
            _wait_for(state, Unit.STORE, slots, unit, slot)
    if unit != Unit.EXECUTE:
        slots = meeting(executes.primaries, executes.size, first, end)
        if unit == Unit.LOAD:
            slots |= meeting(executes.secondaries, executes.size, first, end)
        else:
            slots &= executes.preloads
        _wait_for(state, Unit.EXECUTE, slots, unit, slot)


@kernel
def _vacate(state: State, unit: int, slot: int, cycle: int) -> None:
    queue = state.queues[unit]
    entry = queue.entries[slot]
    entry.completed = cycle
    if entry.log >= 0:
        items(state.log)[entry.log].completed = cycle
    state.unfinished -= 1
    state.idle_at = max(state.idle_at, cycle + 1)
    queue.last_completion = max(queue.last_completion, cycle + 1)
    give(queue.vacancies, cycle + 1, slot)
    if entry.unit >= 0:
        give(state.front.unrollers[entry.unit].credits[unit], cycle + 1, 0)
    if state.front.waits_for >> unit & 1:
        wake(state, Unit.FRONT, cycle + 1)


@kernel
def ticket(queue: Queue, number: int) -> Ticket:
    return queue.tickets[number % ORDER_RING]


@kernel
def _issue(state: State, unit: int) -> None:
    """Work out the issue of every command of a queue for which it can now be known."""
    queue = state.queues[unit]
    while queue.issued < queue.entered and queue.issued < queue.popped + queue.depth:
        issuing = ticket(queue, queue.issued)
        entry = queue.entries[issuing.slot]
        if entry.unknown > 0:
            return
        room = ticket(queue, queue.issued - queue.depth).popped + queue.latency
        cycle = max(entry.ready, queue.last_issue + 1, room)
        queue.last_issue = issuing.issued = cycle
        queue.issued += 1
        if entry.log >= 0:
            items(state.log)[entry.log].issued = cycle
        if unit != Unit.EXECUTE and entry.kind > Kind.CONFIG_EXECUTE:
            _vacate(state, unit, issuing.slot, cycle)
        if queue.starved:
            queue.starved = False
            wake(state, unit, max(cycle + queue.latency, queue.free_at))


@kernel
def enter(state: State, unit: int, slot: int, cycle: int) -> None:
    """Admit the command that `slot` describes."""
    queue = state.queues[unit]
    entry = queue.entries[slot]
    entry.ready = cycle + 1
    entry.completed = NEVER
    entry.entered = cycle
    entry.held_by = entry.waited_for = state.front.held_by
    hold(queue.primaries, slot, entry.primary.first, entry.primary.end)
    hold(queue.secondaries, slot, entry.secondary.first, entry.secondary.end)
    queue.preloads = queue.preloads & ~(1 << slot) | (entry.kind == Kind.PRELOAD) << slot
    if entry.kind <= Kind.STORE:
        _find_dependences(state, entry, unit, slot)
    if unit == Unit.EXECUTE and entry.kind != Kind.CONFIG_EXECUTE:
        state.lone_preload = entry.kind == Kind.PRELOAD
    entering = ticket(queue, queue.entered)
    entering.slot = slot
    entering.kind = entry.kind
    queue.entered += 1
    state.unfinished += 1
    _issue(state, unit)


@kernel
def complete(state: State, unit: int, slot: int, cycle: int) -> None:
    """Record that a command will complete at `cycle`, and tell those that wait for it."""
    entry = state.queues[unit].entries[slot]
    _vacate(state, unit, slot, cycle)
    if entry.waiters[0] | entry.waiters[1] | entry.waiters[2] != 0:
        _tell_waiters(state, entry, unit, cycle)


@kernel
def _tell_waiters(state: State, entry: Entry, unit: int, cycle: int) -> None:
    for other in range(3):
        waiters = entry.waiters[other]
        if waiters == 0:
            continue
        entry.waiters[other] = 0
        while waiters != 0:
            waiter = state.queues[other].entries[trailing_zeros(waiters)]
            waiters &= waiters - 1
            waiter.unknown -= 1
            if cycle >= waiter.ready:
                waiter.ready = cycle + 1
                waiter.waited_for = unit
        _issue(state, other)


@kernel
def arrival(queue: Queue, place: int) -> int:
    """When the controller first sees the command `place` behind the head of its queue."""
    if queue.popped + place >= queue.issued:
        return NEVER
    return ticket(queue, queue.popped + place).issued + queue.latency


@kernel
def await_command(state: State, unit: int, place: int) -> None:
    """Wake a controller when it can see that command."""
    queue = state.queues[unit]
    queue.starved = arrival(queue, place) == NEVER
    wake(state, unit, max(arrival(queue, place), queue.free_at))


@kernel
def pop(state: State, unit: int, cycle: int) -> None:
    """Take the head off a controller's queue."""
    queue = state.queues[unit]
    ticket(queue, queue.popped).popped = cycle
    queue.popped += 1
    queue.free_at = cycle + 1
    if queue.issued < queue.entered:
        _issue(state, unit)


@kernel
def note_start(state: State, queue: Queue, entry: Entry, cycle: int) -> None:
    """Charge the time that a unit stood idle before a command to what held that command up."""
    if cycle > queue.busy_until:
        absent = min(max(entry.entered, queue.busy_until), cycle)
        queue.stalls[entry.held_by] += absent - queue.busy_until
        queue.stalls[entry.waited_for] += cycle - absent
        queue.busy_until = cycle
    if entry.log >= 0:
        items(state.log)[entry.log].started = cycle


@kernel
def note_busy(queue: Queue, until: int) -> None:
    if until > queue.busy_until:
        queue.busy += until - queue.busy_until
        queue.busy_until = until
