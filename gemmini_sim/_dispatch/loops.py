"""A hardware loop: checked as a whole, and then expanded for the untimed models."""

from gemmini_sim._dispatch.commands import run_untimed, work_of
from gemmini_sim._dispatch.state import Dispatch, Outcome
from gemmini_sim._dispatch.worker import post
from gemmini_sim._isa.decode import Kind, Op, configure, decode
from gemmini_sim._isa.encoding import Funct
from gemmini_sim._isa.extent import dram_extent
from gemmini_sim._isa.lint import lint_loop
from gemmini_sim._isa.loops import state as loop_state
from gemmini_sim._isa.loops.rules import LoopRule
from gemmini_sim._isa.loops.state import PHASES, Cursor, Phase
from gemmini_sim._isa.rules import Rule, broken_rule
from gemmini_sim._native import call, compiled, copy, entry, inlined, location

_LEAST_POSTED_ROWS = 1 << 10
"""A loop with less work takes about as long to run as to hand over."""
_HIGHEST = (1 << 63) - 1


@inlined
def _decode_next(op: Op, cursor: Cursor) -> None:
    command = cursor.commands[cursor.taken]
    cursor.taken += 1
    decode(op, command.funct, command.rs1, command.rs2)
    op.accessed_rows -= command.spare_rows


@compiled
def _later_commands(dispatch: Dispatch) -> int:
    """How many commands follow the execute phase's first pair, which has just been taken."""
    cursor, count = dispatch.cursor, 0
    if not loop_state.skips_iterations(dispatch.loop):
        return 2 * (loop_state.iterations(cursor) - 1)
    while loop_state.has_next(dispatch.loops, dispatch.loop, cursor):
        count += cursor.made - cursor.taken
        cursor.taken = cursor.made
    return count


@compiled
def _check_phase(dispatch: Dispatch, phase: int, may_post: bool) -> bool:
    """Check a phase's commands on `trial`, and count their work. Sets `broken_rule`.

    Returns whether the loop may still be posted.
    """
    trial, cursor = dispatch.trial, dispatch.cursor
    first, last = _HIGHEST, 0
    loop_state.begin(cursor, phase)
    while loop_state.has_next(dispatch.loops, dispatch.loop, cursor):
        _decode_next(trial, cursor)
        dispatch.broken_rule = broken_rule(dispatch.history, trial)
        if dispatch.broken_rule != Rule.NONE:
            return False
        dispatch.work += work_of(trial)
        if trial.kind == Kind.COMPUTE:
            # Later preload/compute pairs differ only in their rows, and are no larger.
            dispatch.work += _later_commands(dispatch) * trial.config.dim
            break
        if trial.kind > Kind.STORE:
            configure(trial)
        elif may_post and (
            trial.funct == Funct.MVOUT or (trial.kind == Kind.LOAD and trial.address)
        ):
            end = trial.address + dram_extent(trial)
            may_post = 0 <= trial.address < end
            first, last = min(first, trial.address), max(last, end - 1)
    if may_post and first <= last:
        return call(dispatch.reserve, first, last, phase == Phase.STORE) != 0
    return may_post


@entry
def launch_loop(dispatch: Dispatch, may_post: int) -> int:
    """Take the current command, which starts a loop. Returns an `Outcome`.

    The loop is checked on a copy of the CONFIG registers, so that a refused one has no effect.
    """
    op, loop, work = dispatch.op, dispatch.loop, dispatch.work
    is_conv = op.funct == Funct.LOOP_CONV_WS
    registers = dispatch.conv_registers if is_conv else dispatch.matmul_registers
    loop_state.plan_loop(dispatch.loops, registers, loop, op.funct)
    dispatch.broken_loop_rule = call(dispatch.loops.check, location(loop), location(op), 0)
    if dispatch.broken_loop_rule != LoopRule.NONE:
        return Outcome.REFUSED.value
    copy(dispatch.trial, op)
    posts = may_post != 0
    for phase in range(PHASES):
        posts = _check_phase(dispatch, phase, posts)
        if dispatch.broken_rule != Rule.NONE:
            return Outcome.REFUSED.value
    loop_state.launch(registers, loop)
    if dispatch.history.lint.written.length != 0:
        lint_loop(dispatch.history.lint, op)
    outcome = Outcome.ACCEPTED.value
    if dispatch.loop_visibility.function != 0:
        found = call(dispatch.loop_visibility, location(op), location(loop), 0)
        outcome = Outcome.HAZARD.value if found and dispatch.stops_at_hazard else outcome
    if posts and dispatch.work - work >= _LEAST_POSTED_ROWS:
        post(dispatch.worker, dispatch.expand_loop, 0)
        return outcome
    return max(outcome, call(dispatch.expand_loop, 0, 0, 0))


@compiled
def _run_rest_of_phase(dispatch: Dispatch) -> int:
    op, cursor, outcome = dispatch.op, dispatch.cursor, Outcome.ACCEPTED.value
    while outcome <= Outcome.HAZARD and loop_state.has_next(dispatch.loops, dispatch.loop, cursor):
        _decode_next(op, cursor)
        outcome = max(outcome, run_untimed(dispatch))
    return outcome


@entry
def expand_loop(dispatch: Dispatch) -> int:
    """Run the loop that has been checked in every model but timing. Returns an `Outcome`.

    With both off, later commands' rules need only the loop's CONFIGs and its last compute.
    """
    cursor, outcome = dispatch.cursor, Outcome.ACCEPTED.value
    is_read = dispatch.visibility.function != 0 or dispatch.values.function != 0
    skips = not (
        is_read or dispatch.history.preload_waits or loop_state.skips_iterations(dispatch.loop)
    )
    if skips:
        copy(dispatch.op, dispatch.trial)
    for phase in range(PHASES):
        if outcome <= Outcome.HAZARD and (phase == Phase.EXECUTE or not skips):
            loop_state.begin(cursor, phase)
            if skips and loop_state.has_next(dispatch.loops, dispatch.loop, cursor):
                loop_state.go_to_last_iteration(cursor)
            outcome = max(outcome, _run_rest_of_phase(dispatch))
    return outcome
