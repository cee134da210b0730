"""The reservation station: dependences on local rows, in-order issue, and completion.

Issue and completion are not events. The cycle of each is worked out as soon as all that it depends
on is known, usually ahead of time, and the controller concerned is woken for that cycle.
"""

from gemmini_sim._isa.claims import Claim
from gemmini_sim._isa.decode import Kind
from gemmini_sim._native import compiled, inlined, items, outlined, trailing_zeros
from gemmini_sim._timing.intervals import hold, meeting
from gemmini_sim._timing.profile import note_beginning
from gemmini_sim._timing.resources import NEVER, give, size
from gemmini_sim._timing.shortcuts import Shortcut, is_on
from gemmini_sim._timing.state import State, wake
from gemmini_sim._timing.state.station import ORDER_RING, Entry, Queue, Ticket, Unit


@outlined
def _wait_for(state: State, older_unit: int, slots: int, unit: int, slot: int) -> None:
    """Make an entry wait for `slots` of another queue. A vacant slot completed long ago."""
    entry = state.queues[unit].entries[slot]
    while slots != 0:
        older = state.queues[older_unit].entries[trailing_zeros(slots)]
        slots &= slots - 1
        if older.completed == NEVER:
            entry.unknown += ~older.waiters[unit] >> slot & 1
            older.waiters[unit] |= 1 << slot
        elif older.completed >= entry.ready:
            entry.ready = older.completed + 1
            entry.waited_for = older_unit


@inlined
def _overlapping(queue: Queue, claim: Claim) -> int:
    """A bit for each entry whose primary claim meets `claim`."""
    return meeting(queue.primaries, queue.size, claim.first, claim.end)


@compiled
def _preloads_among(queue: Queue, slots: int) -> int:
    preloads = 0
    while slots != 0:
        slot = trailing_zeros(slots)
        slots &= slots - 1
        preloads |= (queue.entries[slot].kind == Kind.PRELOAD) << slot
    return preloads


@inlined
def _find_dependences(
    state: State, kind: int, unit: int, slot: int, primary: Claim, secondary: Claim
) -> None:
    """Loads conflict with all else; stores and execute commands only over a preload's C."""
    loads, stores = state.queues[Unit.LOAD], state.queues[Unit.STORE]
    executes, entry = state.queues[Unit.EXECUTE], state.queues[unit].entries[slot]
    if unit != Unit.LOAD and loads.empty_from > entry.ready:
        slots = _overlapping(loads, primary)
        if secondary.end > 0:
            slots |= _overlapping(loads, secondary)
        if slots != 0:
            _wait_for(state, Unit.LOAD, slots, unit, slot)
    if unit != Unit.STORE and kind != Kind.COMPUTE and stores.empty_from > entry.ready:
        slots = _overlapping(stores, primary)
        if slots != 0:
            _wait_for(state, Unit.STORE, slots, unit, slot)
    if unit != Unit.EXECUTE:
        slots = _overlapping(executes, primary)
        if unit == Unit.LOAD:
            slots |= meeting(executes.secondaries, executes.size, primary.first, primary.end)
        else:
            slots = _preloads_among(executes, slots)
        if slots != 0:
            _wait_for(state, Unit.EXECUTE, slots, unit, slot)


@outlined
def _order_around_stores(
    state: State, kind: int, unit: int, slot: int, primary: Claim, secondary: Claim
) -> None:
    """Master's further dependences: of a store on the one before, and on scratchpad stores."""
    stores, executes = state.queues[Unit.STORE], state.queues[Unit.EXECUTE]
    if unit == Unit.STORE:
        latest = _ticket(stores, stores.entered - 1)
        if latest.kind == Kind.STORE and latest.slot != slot:
            _wait_for(state, unit, 1 << latest.slot, unit, slot)
        if secondary.end > 0:
            slots = meeting(executes.secondaries, executes.size, secondary.first, secondary.end)
            slots |= _overlapping(executes, secondary)
            _wait_for(state, Unit.EXECUTE, slots, unit, slot)
    elif kind <= Kind.STORE:
        slots = meeting(stores.secondaries, stores.size, primary.first, primary.end)
        slots |= meeting(stores.secondaries, stores.size, secondary.first, secondary.end)
        _wait_for(state, Unit.STORE, slots, unit, slot)


@inlined
def _vacate(state: State, unit: int, slot: int, cycle: int) -> None:
    queue = state.queues[unit]
    entry = queue.entries[slot]
    entry.completed = cycle
    if entry.log >= 0:
        items(state.log)[entry.log].completed = cycle
    state.unfinished -= 1
    if cycle >= queue.last_completion:
        queue.last_completion = cycle + 1
        state.idle_at = max(state.idle_at, cycle + 1)
    give(queue.vacancies, cycle + 1, slot)
    is_empty = unit != Unit.EXECUTE and size(queue.vacancies) == queue.size
    if is_empty and is_on(state, Shortcut.EMPTY_QUEUE):
        queue.empty_from = queue.last_completion
    if entry.unit >= 0:
        give(state.front.unrollers[entry.unit].credits[unit], cycle + 1, 0)
    if state.front.waits_for >> unit & 1:
        wake(state, Unit.FRONT, cycle + 1)
        if unit != Unit.EXECUTE:
            state.front.others_at = min(state.front.others_at, cycle + 1)


@compiled
def _ticket(queue: Queue, number: int) -> Ticket:
    return queue.tickets[number % ORDER_RING]


@compiled
def queued(queue: Queue, place: int) -> Ticket:
    """The command `place` behind the head of the controller's queue."""
    return _ticket(queue, queue.popped + place)


@inlined
def _issue(state: State, unit: int) -> bool:
    """Work out the issue of a queue's next command; false if it cannot be known yet."""
    queue = state.queues[unit]
    number = queue.issued
    if number >= queue.popped + queue.depth or number == queue.entered:
        return False
    issuing = _ticket(queue, number)
    entry = queue.entries[issuing.slot]
    if entry.unknown > 0:
        return False
    room = _ticket(queue, number - queue.depth).popped + queue.latency
    cycle = max(entry.ready, queue.last_issue + 1, room)
    queue.last_issue = issuing.issued = cycle
    queue.issued = number + 1
    if entry.log >= 0:
        items(state.log)[entry.log].issued = cycle
    if unit != Unit.EXECUTE and entry.kind > Kind.CONFIG_EXECUTE:
        _vacate(state, unit, issuing.slot, cycle)
    if queue.starved:
        queue.starved = False
        wake(state, unit, max(cycle + queue.latency, queue.free_at))
    return True


@inlined
def enter(
    state: State, unit: int, kind: int, slot: int, cycle: int, primary: Claim, secondary: Claim
) -> None:
    """Admit the command that `slot` describes."""
    queue = state.queues[unit]
    entry = queue.entries[slot]
    entry.ready = cycle + 1
    entry.completed = NEVER
    entry.entered = cycle
    entry.held_by = entry.waited_for = state.front.held_by
    if kind <= Kind.STORE:
        _find_dependences(state, kind, unit, slot, primary, secondary)
    if state.has_scratchpad_stores or (unit == Unit.STORE and state.sizes.is_master):
        _order_around_stores(state, kind, unit, slot, primary, secondary)
    hold(queue.primaries, slot, primary.first, primary.end)
    hold(queue.secondaries, slot, secondary.first, secondary.end)
    if unit != Unit.EXECUTE:
        queue.empty_from = NEVER
    if kind <= Kind.COMPUTE:
        state.lone_preload = kind == Kind.PRELOAD
    entering = _ticket(queue, queue.entered)
    entering.slot = slot
    entering.kind = kind
    queue.entered += 1
    state.unfinished += 1
    _issue(state, unit)


@inlined
def complete(state: State, unit: int, slot: int, cycle: int) -> None:
    """Record that a command will complete at `cycle`, and tell the entries that wait for it."""
    entry = state.queues[unit].entries[slot]
    _vacate(state, unit, slot, cycle)
    if entry.waiters[0] | entry.waiters[1] | entry.waiters[2] != 0:
        _tell_waiters(state, entry, unit, cycle)


@outlined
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
        while _issue(state, other):
            pass


@compiled
def arrival(queue: Queue, place: int) -> int:
    """When the controller first sees the command `place` behind the head of its queue."""
    if queue.popped + place >= queue.issued:
        return NEVER
    return queued(queue, place).issued + queue.latency


@compiled
def await_command(state: State, unit: int, place: int) -> None:
    """Wake a controller when it can see the command `place` behind the head of its queue."""
    queue = state.queues[unit]
    queue.starved = arrival(queue, place) == NEVER
    wake(state, unit, max(arrival(queue, place), queue.free_at))


@inlined
def pop(state: State, unit: int, cycle: int) -> None:
    """Take the head off a controller's queue."""
    queue = state.queues[unit]
    queued(queue, 0).popped = cycle
    queue.popped += 1
    queue.free_at = cycle + 1
    _issue(state, unit)


@compiled
def note_start(state: State, queue: Queue, entry: Entry, cycle: int) -> None:
    """Charge a unit's idle time before a command starts to whatever delayed that command."""
    if state.profile.length:
        note_beginning(state, entry, cycle)
    if cycle > queue.busy_until:
        absent = min(max(entry.entered, queue.busy_until), cycle)
        queue.stalls[entry.held_by] += absent - queue.busy_until
        queue.stalls[entry.waited_for] += cycle - absent
        queue.busy_until = cycle
    if entry.log >= 0:
        items(state.log)[entry.log].started = cycle


@compiled
def note_busy(queue: Queue, until: int) -> None:
    if until > queue.busy_until:
        queue.busy += until - queue.busy_until
        queue.busy_until = until
