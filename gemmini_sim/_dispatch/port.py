"""Commands that come one at a time from a host core, whose clock dispatch follows.

Timing runs a loop only once later commands push it, so a loop's untimed work overlaps best if it
goes on behind the core. One loop at most does so. Until the core calls `catch_up`, it may only set
up the next loop, and use memory outside what `Dispatch.reserve` was told of.
"""

from gemmini_sim._dispatch.commands import set_up_loop, take
from gemmini_sim._dispatch.state import Dispatch, Outcome
from gemmini_sim._dispatch.worker import finish
from gemmini_sim._isa.counter_fields import AWAIT_RESULT
from gemmini_sim._isa.encoding import Command, Funct
from gemmini_sim._isa.loops.state import is_loop_command, starts_loop
from gemmini_sim._native import call, compiled, entry, location


@compiled
def catch_up(dispatch: Dispatch) -> None:
    """Wait until the untimed models have run every command so far."""
    if dispatch.worker.is_busy:
        dispatch.late_outcome = max(dispatch.late_outcome, finish(dispatch.worker))


@entry
def settle(dispatch: Dispatch) -> None:
    """`catch_up`, for Python."""
    catch_up(dispatch)


@compiled
def _take(dispatch: Dispatch, command: Command) -> int:
    worker, funct = dispatch.worker, command.funct
    if worker.is_busy and is_loop_command(funct) and not starts_loop(funct):
        set_up_loop(dispatch, command)
        dispatch.taken += 1
        return Outcome.ACCEPTED.value
    catch_up(dispatch)
    if dispatch.late_outcome != Outcome.ACCEPTED:
        return dispatch.late_outcome
    return take(dispatch, command, worker.is_present and dispatch.reserve.function != 0)


@entry
def issue(dispatch: Dispatch, command: Command, wants_result: int) -> int:
    """Offer one command. Returns an `Outcome`.

    With `wants_result` the host waits for the value of rd, which takes the place of `command.rs1`.
    """
    gap, command.gap = command.gap, 0
    outcome = _take(dispatch, command)
    command.gap = gap
    if outcome > Outcome.HAZARD:
        return outcome
    dispatch.cycle += gap
    if dispatch.timing.function != 0:
        index = dispatch.taken - 1
        dispatch.cycle = call(dispatch.timing, location(command), dispatch.cycle, index)
    if wants_result:
        funct, command.rs1 = command.funct, 0
        if funct == Funct.COUNTER and dispatch.timing.function != 0:
            command.funct = AWAIT_RESULT
            dispatch.cycle = call(dispatch.timing, location(command), dispatch.cycle, 0)
            command.funct = funct
    if dispatch.worker.is_busy and not dispatch.runs_behind:
        outcome = max(outcome, finish(dispatch.worker))
    return outcome
