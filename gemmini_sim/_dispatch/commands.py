"""What happens to one command, apart from its timing."""

from gemmini_sim._dispatch.state import Dispatch, Outcome
from gemmini_sim._isa.decode import Kind, Op, configure, decode
from gemmini_sim._isa.encoding import Command, Funct
from gemmini_sim._isa.extent import stored_rows
from gemmini_sim._isa.loops import state as loop_state
from gemmini_sim._isa.rules import MAX_GAP, Rule, broken_rule, remember
from gemmini_sim._native import call, compiled, inlined, location, outlined
from gemmini_sim._visibility.findings import TOO_MANY_LOADS


@inlined
def work_of(op: Op) -> int:
    """About how many rows a command moves."""
    return op.config.dim + (stored_rows(op) if op.kind == Kind.STORE else 0)


@inlined
def run_untimed(dispatch: Dispatch) -> int:
    """Pass the current command to the visibility and values models. Returns an `Outcome`."""
    op, found = dispatch.op, 0
    if op.kind == Kind.PRELOAD:
        dispatch.preload_rs1, dispatch.preload_rs2 = op.rs1, op.rs2
    if (op.kind == Kind.LOAD or op.kind == Kind.STORE) and dispatch.guard.function != 0:
        found = call(dispatch.guard, location(op), 0, 0)
        if found > Outcome.HAZARD:
            return found
    remember(dispatch.history, op)
    if dispatch.visibility.function != 0:
        checked = call(dispatch.visibility, location(op), 0, 0)
        found |= checked
        if checked < 0:
            is_over_limit = checked == TOO_MANY_LOADS
            return Outcome.TOO_MANY_LOADS.value if is_over_limit else Outcome.OUT_OF_MEMORY.value
    if dispatch.values.function != 0 and call(dispatch.values, location(op), 0, 0) < 0:
        return Outcome.OUT_OF_MEMORY.value
    if op.kind > Kind.STORE:
        configure(op)
    return Outcome.HAZARD.value if found and dispatch.stops_at_hazard else Outcome.ACCEPTED.value


@inlined
def _check_and_run(dispatch: Dispatch) -> int:
    dispatch.broken_rule = broken_rule(dispatch.history, dispatch.op)
    if dispatch.broken_rule != Rule.NONE:
        return Outcome.REFUSED.value
    dispatch.work += work_of(dispatch.op)
    return run_untimed(dispatch)


@compiled
def set_up_loop(dispatch: Dispatch, command: Command) -> None:
    """Write a loop command's operands to its unit's registers."""
    is_conv = loop_state.is_conv_command(command.funct)
    registers = dispatch.conv_registers if is_conv else dispatch.matmul_registers
    loop_state.write_registers(registers, command.funct, command.rs1, command.rs2)


@outlined
def _take_other(dispatch: Dispatch, command: Command, may_post: bool) -> int:
    op, funct = dispatch.op, command.funct
    decode(op, funct, command.rs1, command.rs2)
    if not 0 <= command.gap <= MAX_GAP:
        dispatch.broken_rule = Rule.GAP
        return Outcome.REFUSED.value
    dispatch.broken_rule = Rule.NONE
    is_too_new = loop_state.is_placing_command(funct) and not op.config.is_master
    if loop_state.is_loop_command(funct) and not is_too_new:
        if dispatch.launch_loop.function == 0:
            return Outcome.NEEDS_LOOPS.value
        set_up_loop(dispatch, command)
        if loop_state.starts_loop(funct):
            return call(dispatch.launch_loop, may_post, 0, 0)
    elif funct != Funct.COUNTER:
        outcome = _check_and_run(dispatch)
        dispatch.fences += funct == Funct.FENCE and outcome <= Outcome.HAZARD
        return outcome
    return Outcome.ACCEPTED.value


@inlined
def take(dispatch: Dispatch, command: Command, may_post: bool) -> int:
    """Check one command, and run it in every model but timing. Returns an `Outcome`.

    With `may_post`, a loop may be left running on the worker.
    """
    op, funct = dispatch.op, command.funct
    if dispatch.broken_rule != Rule.NONE and op.kind == Kind.PRELOAD:
        # A refused preload overwrote the last accepted one, which its compute still needs.
        decode(op, Funct.PRELOAD, dispatch.preload_rs1, dispatch.preload_rs2)
    op.index, op.site = dispatch.taken, command.site
    # Preloads and computes are most commands. Each has its own copy of the code, with no branches
    # on its kind.
    if not (Funct.COMPUTE_PRELOADED <= funct <= Funct.PRELOAD and 0 <= command.gap <= MAX_GAP):
        outcome = _take_other(dispatch, command, may_post)
    elif funct == Funct.PRELOAD:
        decode(op, funct, command.rs1, command.rs2)
        outcome = _check_and_run(dispatch)
    else:
        decode(op, funct, command.rs1, command.rs2)
        outcome = _check_and_run(dispatch)
    dispatch.taken += outcome <= Outcome.HAZARD
    return outcome
