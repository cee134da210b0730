"""The two loop units: which of a loop's phases emits a command, and when.

A unit holds two loops. Each phase has one generator, which goes on to the second loop as soon as it
has finished the first. A unit never has more commands outstanding than the station has room for, so
no queue blocks another, as it can for the host. Any other command waits until the unit is empty.
"""

from gemmini_sim._isa.counter_fields import Event
from gemmini_sim._isa.loops import state as loops
from gemmini_sim._isa.loops.state import PHASES, SLOTS, Generated, Phase
from gemmini_sim._native import compiled, inlined, outlined
from gemmini_sim._timing.fifos import head, head_at, push, remove, room_at
from gemmini_sim._timing.latencies import CONV_GENERATOR_STAGES, LOOP_RETIREMENT
from gemmini_sim._timing.resources import NEVER, take
from gemmini_sim._timing.state import State, wake
from gemmini_sim._timing.state.front import (
    CONV_UNIT,
    MATMUL_UNIT,
    NO_UNIT,
    Fifo,
    Front,
    Held,
    Unroller,
)
from gemmini_sim._timing.state.station import Unit

_PRIORITY = (Phase.STORE.value, Phase.EXECUTE.value, Phase.BIAS.value, Phase.B.value, Phase.A.value)


@compiled
def _held(unroller: Unroller, number: int) -> Held:
    return unroller.held[number % SLOTS]


@outlined
def _start_generators(state: State, unroller: Unroller) -> None:
    for phase in range(PHASES):
        generator = unroller.generators[phase]
        while not generator.active and generator.loops_started < unroller.launched:
            held = _held(unroller, generator.loops_started)
            if held.loop.skipped >> phase & 1:
                generator.loops_started += 1
                continue
            cycle = max(held.launched, generator.free_at)
            is_resadd = not held.loop.is_conv and held.loop.matmul.is_resadd != 0
            if phase == Phase.EXECUTE or (phase == Phase.STORE and not is_resadd):
                for earlier in range(phase):
                    cycle = max(cycle, held.started[earlier] + 1)
            if cycle >= NEVER:
                break
            generator.loops_started += 1
            held.started[phase] = cycle
            loops.begin(generator.cursor, phase)
            generator.active = loops.has_next(state.front.links, held.loop, generator.cursor)
            generator.free_at = cycle + 1 + unroller.latency
            if not generator.active:
                held.finished[phase] = generator.free_at = cycle + 2
    while unroller.retired < unroller.launched:
        held, cycle = _held(unroller, unroller.retired), unroller.empty_at + 1
        for phase in range(PHASES):
            cycle = max(cycle, held.finished[phase] + LOOP_RETIREMENT)
        if cycle >= NEVER:
            return
        unroller.retired += 1
        held.retired = unroller.empty_at = cycle


@compiled
def _next(unroller: Unroller, phase: int) -> Generated:
    cursor = unroller.generators[phase].cursor
    return cursor.commands[cursor.taken]


@compiled
def _loads_finished(held: Held) -> int:
    return max(held.finished[Phase.BIAS], held.finished[Phase.A], held.finished[Phase.B])


@compiled
def _conv_gate(unroller: Unroller, phase: int, number: int) -> int:
    """A convolution's phases do not overlap, and its loads wait for those of the loop before."""
    held = _held(unroller, number)
    if phase == Phase.STORE:
        return held.finished[Phase.EXECUTE] + unroller.latency
    if phase == Phase.EXECUTE:
        return _loads_finished(held) + unroller.latency
    if number > unroller.retired:
        return _loads_finished(_held(unroller, number - 1)) + 1 + unroller.latency
    return 0


@compiled
def _execute_gate(unroller: Unroller, held: Held) -> int:
    """A preload and compute wait until the loads of their tiles, and all of D, are emitted."""
    if _loads_finished(held) < NEVER:
        return _loads_finished(held)
    tile, a, b = _next(unroller, Phase.EXECUTE), _next(unroller, Phase.A), _next(unroller, Phase.B)
    # To find the row of B, the hardware looks at A's counter.
    a_k = a.k if unroller.generators[Phase.A].active else 0
    a_at, b_at = held.finished[Phase.A], held.finished[Phase.B]
    if a_at == NEVER and (a.k > tile.k or (a.k == tile.k and a.i > tile.i)):
        a_at = 0
    if b_at == NEVER and (b.k > tile.k or (a_k == tile.k and b.j > tile.j)):
        b_at = 0
    return max(a_at, b_at, held.finished[Phase.BIAS])


@compiled
def _store_gate(unroller: Unroller, held: Held) -> int:
    """A store waits until the last addition to its tiles has been emitted."""
    tile = _next(unroller, Phase.STORE)
    if held.loop.matmul.is_resadd:
        b = _next(unroller, Phase.B)
        if held.finished[Phase.B] == NEVER and held.started[Phase.B] < NEVER:
            return 0 if b.k > tile.i or (b.k == tile.i and b.j > tile.j) else NEVER
        return max(held.finished[Phase.A], held.finished[Phase.B])
    if held.finished[Phase.EXECUTE] < NEVER:
        return held.finished[Phase.EXECUTE]
    pair = _next(unroller, Phase.EXECUTE)
    passed = pair.j > tile.j or (pair.j == tile.j and pair.i > tile.i)
    return 0 if pair.k == tile.k and passed else NEVER


@compiled
def _operand_turn(unroller: Unroller) -> int:
    """Whether A or B loads next: the older loop first, and within a loop they keep level in K."""
    a, b = unroller.generators[Phase.A], unroller.generators[Phase.B]
    if not (a.active and b.active):
        return Phase.A if a.active else Phase.B
    if a.loops_started != b.loops_started:
        return Phase.A if a.loops_started < b.loops_started else Phase.B
    if _held(unroller, a.loops_started - 1).loop.matmul.is_resadd:
        return Phase.A
    tile = _next(unroller, Phase.B)
    return Phase.B if _next(unroller, Phase.A).k > tile.k or tile.k + tile.j == 0 else Phase.A


@inlined
def _gate(unroller: Unroller, phase: int) -> int:
    """When the other phases allow a phase's next command to be emitted, or NEVER if not known."""
    number = unroller.generators[phase].loops_started - 1
    held = _held(unroller, number)
    if held.loop.is_conv:
        return _conv_gate(unroller, phase, number)
    if phase == Phase.EXECUTE:
        return _execute_gate(unroller, held)
    if phase == Phase.STORE:
        return _store_gate(unroller, held)
    return 0 if phase == Phase.BIAS or phase == _operand_turn(unroller) else NEVER


@compiled
def _queue_of(phase: int) -> int:
    return max(phase - Phase.EXECUTE + Unit.EXECUTE, Unit.LOAD.value)


@inlined
def _send(state: State, number: int, phase: int, target: Fifo, cycle: int) -> bool:
    """Emit a phase's next command; false if it was the loop's last of that phase."""
    unroller = state.front.unrollers[number]
    generator, command = unroller.generators[phase], _next(unroller, phase)
    held = _held(unroller, generator.loops_started - 1)
    take(unroller.credits[_queue_of(phase)])
    push(target, command.funct, command.rs1, command.rs2, held.index, cycle + 1).unit = number
    unroller.free_at = generator.free_at = cycle + 1
    generator.cursor.taken += 1
    if loops.has_next(state.front.links, held.loop, generator.cursor):
        generator.free_at += _next(unroller, phase).delay
        return True
    generator.active = False
    held.finished[phase] = cycle + 1
    _start_generators(state, unroller)
    return False


@outlined
def _emit(state: State, number: int, target: Fifo) -> bool:
    front, unroller = state.front, state.front.unrollers[number]
    soonest = max(unroller.free_at, room_at(target, 1))
    if soonest >= NEVER:
        return False
    chosen, cycle, others_at, starved = 0, NEVER, NEVER, 0
    for phase in _PRIORITY:
        generator = unroller.generators[phase]
        if not generator.active:
            continue
        ready = max(soonest, generator.free_at)
        credit = unroller.credits[_queue_of(phase)].earliest
        if credit > ready:
            starved |= 1 << _queue_of(phase)
            ready = credit
        if ready < others_at:
            ready = max(ready, _gate(unroller, phase))
            if ready < cycle:
                chosen, cycle = phase, ready
            if phase != Phase.EXECUTE:
                others_at = min(others_at, ready)
    if cycle > state.now:
        front.others_at, front.others_wait_for = others_at, starved
        front.waits_for |= starved
        wake(state, Unit.FRONT, cycle)
        return False
    _send(state, number, chosen, target, cycle)
    return True


@compiled
def _count_as_busy(state: State, number: int, source: Fifo, cycle: int) -> None:
    """The matmul unit is busy while it has no loop, too, if any command waits in its queue."""
    unroller = state.front.unrollers[number]
    if state.counters.enabled and number == MATMUL_UNIT and unroller.retired == unroller.launched:
        since = max(head_at(source), unroller.empty_at)
        state.counters.totals[Event.LOOP_MATMUL_ACTIVE] += max(cycle + 1 - since, 0)


@compiled
def _pass_through(state: State, number: int, source: Fifo, target: Fifo) -> bool:
    unroller = state.front.unrollers[number]
    cycle = max(head_at(source), room_at(target, 1), unroller.empty_at)
    if cycle >= NEVER:
        return False
    command = head(source)
    passed = push(target, command.funct, command.rs1, command.rs2, command.index, cycle + 1)
    passed.unit = command.unit
    _count_as_busy(state, number, source, cycle)
    remove(source, cycle)
    return True


@outlined
def _take_setup(state: State, number: int, source: Fifo) -> bool:
    unroller = state.front.unrollers[number]
    if unroller.launched - unroller.retired == SLOTS:
        return False
    command, held = head(source), _held(unroller, unroller.launched)
    cycle = max(head_at(source), held.retired)
    _count_as_busy(state, number, source, cycle)
    loops.write_registers(unroller.registers, command.funct, command.rs1, command.rs2)
    if loops.starts_loop(command.funct):
        loops.plan_loop(state.front.links, unroller.registers, held.loop, command.funct)
        loops.launch(unroller.registers, held.loop)
        held.index = command.index
        held.launched = cycle + 1
        for phase in range(PHASES):
            is_skipped = held.loop.skipped >> phase & 1
            held.started[phase] = held.finished[phase] = cycle if is_skipped else NEVER
        unroller.latency = CONV_GENERATOR_STAGES if held.loop.is_conv else 0
        unroller.launched += 1
        _start_generators(state, unroller)
    state.idle_at = max(state.idle_at, cycle + 1)
    remove(source, cycle)
    return True


@inlined
def _step(state: State, number: int, source: Fifo, target: Fifo) -> bool:
    """Move one command into, out of or through a loop unit; false if none can go yet."""
    unroller = state.front.unrollers[number]
    is_empty = unroller.retired == unroller.launched
    if source.popped < source.pushed:
        funct = head(source).funct
        if loops.is_conv_command(funct) if number == CONV_UNIT else loops.is_matmul_command(funct):
            if _take_setup(state, number, source):
                return True
        elif is_empty:
            return _pass_through(state, number, source, target)
    return not is_empty and _emit(state, number, target)


@compiled
def step_unrollers(state: State) -> bool:
    """False if neither unit can do anything yet."""
    front = state.front
    moved = _step(state, CONV_UNIT, front.host, front.between)
    return _step(state, MATMUL_UNIT, front.between, front.unrolled) or moved


@compiled
def _target(front: Front, number: int) -> Fifo:
    return front.between if number == CONV_UNIT else front.unrolled


@inlined
def plan_burst(front: Front, may_wait: bool) -> None:
    """Work out when the burst's next execute command, and a store that follows it, can go.

    Without `may_wait`, its gate is the one that the command before it has passed.
    """
    unroller = front.unrollers[front.burst_unit]
    soonest = max(unroller.free_at, room_at(_target(front, front.burst_unit), 1))
    front.execute_at = max(soonest, unroller.generators[Phase.EXECUTE].free_at)
    if may_wait:
        front.execute_at = max(front.execute_at, _gate(unroller, Phase.EXECUTE))
    # Only a matmul's stores follow the computes' progress, and only in the last step of K.
    stores = unroller.generators[Phase.STORE]
    if stores.active and _next(unroller, Phase.STORE).k == _next(unroller, Phase.EXECUTE).k:
        credit = unroller.credits[Unit.STORE].earliest
        front.others_at = min(front.others_at, max(credit, _gate(unroller, Phase.STORE)))
        front.others_wait_for |= 1 << Unit.STORE


@compiled
def start_burst(front: Front) -> None:
    """Start a burst if a unit has execute commands to emit and nothing is queued ahead of them."""
    conv, matmul = front.unrollers[CONV_UNIT], front.unrollers[MATMUL_UNIT]
    number = CONV_UNIT if conv.retired < conv.launched else MATMUL_UNIT
    is_clear = front.unrolled.popped == front.unrolled.pushed
    if number == CONV_UNIT:
        is_clear &= matmul.retired == matmul.launched
    front.burst_unit = NO_UNIT
    if is_clear and front.unrollers[number].generators[Phase.EXECUTE].active:
        unroller, front.burst_unit = front.unrollers[number], number
        held = _held(unroller, unroller.generators[Phase.EXECUTE].loops_started - 1)
        front.waits_for_loads = _loads_finished(held) == NEVER
        plan_burst(front, True)


@inlined
def emit_in_burst(state: State, cycle: int) -> bool:
    """Send the burst's next execute command towards the station; false after a loop's last."""
    front, number = state.front, state.front.burst_unit
    has_more = _send(state, number, Phase.EXECUTE, _target(front, number), cycle)
    if number == CONV_UNIT:
        _pass_through(state, MATMUL_UNIT, front.between, front.unrolled)
    return has_more
