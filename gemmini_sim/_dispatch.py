"""Decodes and checks each command once, for the three models: values, timing and visibility."""

from enum import IntEnum

from gemmini_sim._isa.counter_fields import AWAIT_RESULT, MODELLED, event_of
from gemmini_sim._isa.decode import Kind, Op, configure, decode
from gemmini_sim._isa.encoding import Command, Funct
from gemmini_sim._isa.extent import stored_rows
from gemmini_sim._isa.loops import state as loop_state
from gemmini_sim._isa.loops.rules import LoopRule
from gemmini_sim._isa.loops.state import PHASES, Cursor, Links, Loop, Registers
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
    """The command ran and raised an error finding, and `Dispatch.stops_at_hazard` is set."""
    REFUSED = 2
    """The command had no effect. `Dispatch.broken_rule` or `broken_loop_rule` says why."""
    NEEDS_LOOPS = 3
    """The first loop command has come: connect `Dispatch.loops`, and offer the command again."""
    OUT_OF_MEMORY = 4
    TOO_MANY_LOADS = 5


class Dispatch(Record):
    op: Op
    history: History
    # The link of a model that is switched off has function 0.
    visibility: Link
    loop_visibility: Link
    values: Link
    timing: Link
    stops_at_hazard: bool

    taken: int
    """The commands accepted so far, fences included, and so the index of the next."""
    fences: int
    cycle: int
    """When the latest command was accepted, or the latest fence ended."""
    broken_rule: int
    preload_rs1: int
    preload_rs2: int
    work: int
    """Rows moved since Python last had control."""

    loops: Links
    matmul_registers: Registers
    conv_registers: Registers
    broken_loop_rule: int
    loop: Loop
    cursor: Cursor
    trial: Op
    """A copy of `op` on which a loop's commands are checked before any of them runs."""

    commands: Span[Command]
    position: int
    """The first of `commands` that has not been taken."""
    accepted: Span[int]
    """Empty, or room for the cycle at which each of `commands` is accepted."""


@inlined
def _run_untimed(dispatch: Dispatch) -> int:
    """Pass the current command to the visibility and values models. Returns an `Outcome`."""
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
    """Check a loop on a copy of the CONFIG registers, so that a refused loop has no effect."""
    dispatch.broken_loop_rule = call(
        dispatch.loops.check, location(dispatch.loop), location(dispatch.op), 0
    )
    if dispatch.broken_loop_rule != LoopRule.NONE:
        return False
    copy(dispatch.trial, dispatch.op)
    for phase in range(PHASES):
        loop_state.begin(dispatch.cursor, phase)
        while loop_state.has_next(dispatch.loops, dispatch.loop, dispatch.cursor):
            _decode_next(dispatch.trial, dispatch.cursor)
            dispatch.broken_rule = broken_rule(dispatch.history, dispatch.trial)
            if dispatch.broken_rule != Rule.NONE:
                return False
            configure(dispatch.trial)
            if dispatch.trial.kind == Kind.COMPUTE:
                # Later preload/compute pairs differ only in their rows, and are no larger.
                break
    return True


@outlined
def _run_loop_command(dispatch: Dispatch, command: Command) -> int:
    registers = (
        dispatch.conv_registers
        if loop_state.is_conv_command(command.funct)
        else dispatch.matmul_registers
    )
    if dispatch.loops.plan.function == 0:
        return Outcome.NEEDS_LOOPS.value
    loop_state.write_registers(registers, command.funct, command.rs1, command.rs2)
    outcome = Outcome.ACCEPTED.value
    if loop_state.starts_loop(command.funct):
        loop_state.plan_loop(dispatch.loops, registers, dispatch.loop, command.funct)
        if not _loop_is_legal(dispatch):
            return Outcome.REFUSED.value
        loop_state.launch(registers, dispatch.loop)
        if dispatch.loop_visibility.function != 0:
            found = call(
                dispatch.loop_visibility, location(dispatch.op), location(dispatch.loop), 0
            )
            outcome = Outcome.HAZARD.value if found and dispatch.stops_at_hazard else outcome
        for phase in range(PHASES):
            loop_state.begin(dispatch.cursor, phase)
            while outcome <= Outcome.HAZARD and loop_state.has_next(
                dispatch.loops, dispatch.loop, dispatch.cursor
            ):
                _decode_next(dispatch.op, dispatch.cursor)
                outcome = max(outcome, _run_untimed(dispatch))
    return outcome


@compiled
def _take(dispatch: Dispatch, command: Command) -> int:
    """Check one command, and run it in every model but timing. Returns an `Outcome`."""
    op, funct = dispatch.op, command.funct
    if op.kind == Kind.PRELOAD and dispatch.broken_rule != Rule.NONE:
        # A refused preload overwrote the last accepted one, which its compute still needs.
        decode(op, Funct.PRELOAD, dispatch.preload_rs1, dispatch.preload_rs2)
    decode(op, funct, command.rs1, command.rs2)
    op.index, op.site = dispatch.taken, command.site
    dispatch.broken_rule = Rule.NONE if 0 <= command.gap <= MAX_GAP else Rule.GAP
    outcome = Outcome.ACCEPTED.value
    if dispatch.broken_rule != Rule.NONE:
        outcome = Outcome.REFUSED.value
    elif loop_state.is_matmul_command(funct) or loop_state.is_conv_command(funct):
        outcome = _run_loop_command(dispatch, command)
    elif funct == Funct.COUNTER:
        if MODELLED >> event_of(command.rs1) & 1 == 0:
            dispatch.broken_rule, outcome = Rule.COUNTER_EVENT, Outcome.REFUSED.value
    else:
        dispatch.broken_rule = broken_rule(dispatch.history, op)
        is_legal = dispatch.broken_rule == Rule.NONE
        outcome = _run_untimed(dispatch) if is_legal else Outcome.REFUSED.value
    if outcome <= Outcome.HAZARD:
        dispatch.taken += 1
        dispatch.fences += funct == Funct.FENCE
    return outcome


@compiled
def _time(dispatch: Dispatch, command: Command, index: int) -> None:
    """Offer an accepted command to the timing model, `command.gap` cycles after the last."""
    if index != 0:
        dispatch.cycle += command.gap
    if dispatch.timing.function != 0:
        dispatch.cycle = call(dispatch.timing, location(command), dispatch.cycle, index)


@entry
def admit(dispatch: Dispatch) -> int:
    """Offer a slice of `dispatch.commands`, up to the first outcome that is not ACCEPTED."""
    commands, dispatch.work = items(dispatch.commands), 0
    first, before, outcome = dispatch.position, dispatch.taken, Outcome.ACCEPTED.value
    while (
        outcome == Outcome.ACCEPTED
        and dispatch.position < dispatch.commands.length
        and dispatch.work < _SLICE_ROWS
    ):
        outcome = _take(dispatch, commands[dispatch.position])
        dispatch.position += outcome <= Outcome.HAZARD
    # The other models need no cycles, so timing runs afterwards, and its code stays in cache.
    for position in range(first, dispatch.position):
        _time(dispatch, commands[position], before + position - first)
        if dispatch.accepted.length != 0:
            items(dispatch.accepted)[position] = dispatch.cycle
    return outcome


@entry
def issue(dispatch: Dispatch, command: Command, wants_result: int) -> int:
    """Offer one command from a host core, whose clock dispatch follows. Returns an `Outcome`.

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
