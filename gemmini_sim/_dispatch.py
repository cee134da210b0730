"""The one way into the machine: decode a command, check it, and pass it to each reader."""

from enum import IntEnum

from gemmini_sim._isa.counter_fields import AWAIT_RESULT, MODELLED, event_of
from gemmini_sim._isa.decode import Kind, Op, configure, decode
from gemmini_sim._isa.encoding import Command, Funct
from gemmini_sim._isa.extent import stored_rows
from gemmini_sim._isa.loops.rules import LoopRule
from gemmini_sim._isa.loops.state import (
    PHASES,
    Cursor,
    Links,
    Loop,
    Registers,
    begin,
    has_next,
    is_conv_command,
    is_matmul_command,
    launch,
    plan_loop,
    starts_loop,
    write_registers,
)
from gemmini_sim._isa.rules import MAX_GAP, History, Rule, broken_rule, remember
from gemmini_sim._native import (
    Link,
    Record,
    Span,
    call,
    compiled,
    copy,
    entry,
    inlined,
    items,
    location,
    outlined,
)
from gemmini_sim._visibility.findings import TOO_MANY_LOADS

_SLICE_ROWS = 1 << 18
"""About how many rows `admit` moves before it returns, so that Python can notice a Ctrl-C."""


class Outcome(IntEnum):
    ACCEPTED = 0
    HAZARD = 1
    """It ran, and raised an error finding under `Door.stops_at_hazard`."""
    REFUSED = 2
    """It breaks `Door.broken_rule` or `Door.broken_loop_rule`, and had no effect."""
    NEEDS_LOOPS = 3
    """It is the first loop command: connect `Door.loops`, and offer it again."""
    OUT_OF_MEMORY = 4
    TOO_MANY_LOADS = 5


class Dispatch(Record):
    op: Op
    history: History
    # A reader that is switched off has no function.
    visibility: Link
    loop_visibility: Link
    values: Link
    timing: Link
    stops_at_hazard: bool

    taken: int
    """The commands so far, fences included: the index of the next."""
    fences: int
    cycle: int
    """When the latest command was accepted, or the latest fence ended."""
    broken_rule: int
    preload_rs1: int
    preload_rs2: int
    work: int
    """Rows moved in this slice."""

    loops: Links
    matmul_registers: Registers
    conv_registers: Registers
    broken_loop_rule: int
    loop: Loop
    cursor: Cursor
    trial: Op
    """The latest of a loop's commands to be checked."""

    commands: Span[Command]
    position: int
    """The first of `commands` that has not been taken."""
    accepted: Span[int]
    """Empty, or room for the cycle of each of `commands`."""


@inlined
def _read_in_program_order(dispatch: Dispatch) -> int:
    """Pass the current command to the readers that know no time."""
    op, found = dispatch.op, 0
    remember(dispatch.history, op)
    if op.kind == Kind.PRELOAD:
        dispatch.preload_rs1, dispatch.preload_rs2 = op.rs1, op.rs2
    if dispatch.visibility.function != 0:
        found = call(dispatch.visibility, location(op), 0, 0)
    if found == TOO_MANY_LOADS:
        return Outcome.TOO_MANY_LOADS.value
    if found < 0 or (
        dispatch.values.function != 0 and call(dispatch.values, location(op), 0, 0) < 0
    ):
        return Outcome.OUT_OF_MEMORY.value
    dispatch.work += op.config.dim
    if op.kind == Kind.STORE:
        dispatch.work += stored_rows(op)
    elif op.kind > Kind.STORE:
        configure(op)
    return Outcome.HAZARD.value if found and dispatch.stops_at_hazard else Outcome.ACCEPTED.value


@compiled
def _decode_next(op: Op, cursor: Cursor) -> None:
    command = cursor.commands[cursor.taken]
    cursor.taken += 1
    decode(op, command.funct, command.rs1, command.rs2)
    op.accessed_rows -= command.spare_rows


@compiled
def _loop_is_legal(dispatch: Dispatch) -> bool:
    """Try a loop out on a copy of the registers, so that one that is refused has no effect."""
    dispatch.broken_loop_rule = call(
        dispatch.loops.judge, location(dispatch.loop), location(dispatch.op), 0
    )
    if dispatch.broken_loop_rule != LoopRule.NONE:
        return False
    copy(dispatch.trial, dispatch.op)
    for phase in range(PHASES):
        begin(dispatch.cursor, phase)
        while has_next(dispatch.loops, dispatch.loop, dispatch.cursor):
            _decode_next(dispatch.trial, dispatch.cursor)
            dispatch.broken_rule = broken_rule(dispatch.history, dispatch.trial)
            if dispatch.broken_rule != Rule.NONE:
                return False
            configure(dispatch.trial)
            if dispatch.trial.kind == Kind.COMPUTE:
                # The other pairs differ only in their rows, and in being smaller.
                break
    return True


@outlined
def _run_loop_command(dispatch: Dispatch, command: Command) -> int:
    registers = (
        dispatch.conv_registers if is_conv_command(command.funct) else dispatch.matmul_registers
    )
    if dispatch.loops.plan.function == 0:
        return Outcome.NEEDS_LOOPS.value
    write_registers(registers, command.funct, command.rs1, command.rs2)
    outcome = Outcome.ACCEPTED.value
    if starts_loop(command.funct):
        plan_loop(dispatch.loops, registers, dispatch.loop, command.funct)
        if not _loop_is_legal(dispatch):
            return Outcome.REFUSED.value
        launch(registers, dispatch.loop)
        if dispatch.loop_visibility.function != 0:
            found = call(
                dispatch.loop_visibility, location(dispatch.op), location(dispatch.loop), 0
            )
            outcome = Outcome.HAZARD.value if found and dispatch.stops_at_hazard else outcome
        for phase in range(PHASES):
            begin(dispatch.cursor, phase)
            while outcome <= Outcome.HAZARD and has_next(
                dispatch.loops, dispatch.loop, dispatch.cursor
            ):
                _decode_next(dispatch.op, dispatch.cursor)
                outcome = max(outcome, _read_in_program_order(dispatch))
    return outcome


@compiled
def _take(dispatch: Dispatch, command: Command) -> int:
    """Check one command, and run it in all but time. Returns an `Outcome`."""
    op, funct = dispatch.op, command.funct
    if op.kind == Kind.PRELOAD and dispatch.broken_rule != Rule.NONE:
        # A refused preload took the place of the last real one, which its compute still reads.
        decode(op, Funct.PRELOAD, dispatch.preload_rs1, dispatch.preload_rs2)
    decode(op, funct, command.rs1, command.rs2)
    op.index, op.site = dispatch.taken, command.site
    dispatch.broken_rule = Rule.NONE if 0 <= command.gap <= MAX_GAP else Rule.GAP
    outcome = Outcome.ACCEPTED.value
    if dispatch.broken_rule != Rule.NONE:
        outcome = Outcome.REFUSED.value
    elif is_matmul_command(funct) or is_conv_command(funct):
        outcome = _run_loop_command(dispatch, command)
    elif funct == Funct.COUNTER:
        if MODELLED >> event_of(command.rs1) & 1 == 0:
            dispatch.broken_rule, outcome = Rule.COUNTER_EVENT, Outcome.REFUSED.value
    else:
        dispatch.broken_rule = broken_rule(dispatch.history, op)
        is_legal = dispatch.broken_rule == Rule.NONE
        outcome = _read_in_program_order(dispatch) if is_legal else Outcome.REFUSED.value
    if outcome <= Outcome.HAZARD:
        dispatch.taken += 1
        dispatch.fences += funct == Funct.FENCE
    return outcome


@compiled
def _time(dispatch: Dispatch, command: Command, index: int) -> None:
    """Offer timing a command that was taken, `command.gap` cycles after the last."""
    if index != 0:
        dispatch.cycle += command.gap
    if dispatch.timing.function != 0:
        dispatch.cycle = call(dispatch.timing, location(command), dispatch.cycle, index)


@entry
def admit(dispatch: Dispatch) -> int:
    """Offer a slice of `door.commands`, up to the first outcome that is not ACCEPTED."""
    commands, dispatch.work = items(dispatch.commands), 0
    first, before, outcome = dispatch.position, dispatch.taken, Outcome.ACCEPTED.value
    while (
        outcome == Outcome.ACCEPTED
        and dispatch.position < dispatch.commands.length
        and dispatch.work < _SLICE_ROWS
    ):
        outcome = _take(dispatch, commands[dispatch.position])
        dispatch.position += outcome <= Outcome.HAZARD
    # The other readers never ask for a cycle. Run apart, each keeps its code in the caches.
    for position in range(first, dispatch.position):
        _time(dispatch, commands[position], before + position - first)
        if dispatch.accepted.length != 0:
            items(dispatch.accepted)[position] = dispatch.cycle
    return outcome


@entry
def issue(dispatch: Dispatch, command: Command, wants_result: int) -> int:
    """Offer one command of a host core, whose clock the door's then is. Returns an `Outcome`.

    With `wants_result` the host waits for the value of rd, which takes the place of `command.rs1`.
    """
    gap, command.gap = command.gap, 0
    dispatch.cycle += gap
    outcome = _take(dispatch, command)
    if outcome <= Outcome.HAZARD:
        _time(dispatch, command, dispatch.taken - 1)
    command.gap = gap
    if outcome > Outcome.HAZARD:
        dispatch.cycle -= gap
    elif wants_result:
        funct, command.rs1 = command.funct, 0
        if funct == Funct.COUNTER and dispatch.timing.function != 0:
            command.funct = AWAIT_RESULT
            dispatch.cycle = call(dispatch.timing, location(command), dispatch.cycle, 0)
            command.funct = funct
    return outcome
