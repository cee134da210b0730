"""The event loop, and the host's side of it."""

from enum import IntEnum

from gemmini_sim._isa.counter_fields import AWAIT_RESULT
from gemmini_sim._isa.encoding import Command, Funct
from gemmini_sim._native import entry, kernel
from gemmini_sim._timing.counters import count_until
from gemmini_sim._timing.execute import step_execute
from gemmini_sim._timing.front import host_room_at, step_front, take_from_host
from gemmini_sim._timing.host import HOST_ACCESS, Access
from gemmini_sim._timing.l2 import (
    line_of,
    look_up,
    request_for_host,
    step_admit,
    step_memory,
    step_respond,
)
from gemmini_sim._timing.latencies import COUNTER_RESPONSE, LINE_BITS, LINE_BYTES
from gemmini_sim._timing.load import step_load
from gemmini_sim._timing.resources import NEVER
from gemmini_sim._timing.state import Front, State, Unit, wake
from gemmini_sim._timing.store import step_store


@kernel
def _step(state: State) -> bool:
    """Run the earliest event; false if there is none."""
    alarms = state.alarms
    alarm = min(alarms[0], alarms[1], alarms[2], alarms[3], alarms[4], alarms[5], alarms[6])
    if alarm >> 3 >= NEVER:
        return False
    unit = alarm & 7
    if state.counters.enabled:
        count_until(state, alarm >> 3)
    state.now = max(state.now, alarm >> 3)
    alarms[unit] = NEVER << 3
    if unit == Unit.FRONT:
        step_front(state)
    elif unit == Unit.EXECUTE:
        step_execute(state)
    elif unit == Unit.RESPOND:
        step_respond(state)
    elif unit == Unit.ADMIT:
        step_admit(state)
    elif unit == Unit.MEMORY:
        step_memory(state)
    elif unit == Unit.LOAD:
        step_load(state)
    else:
        step_store(state)
    return True


class _Goal(IntEnum):
    ROOM = 0
    """The host's queue can take a command."""
    DISPATCHED = 1
    """Every command has left the front end."""
    IDLE = 2
    HOST_ANSWERED = 3


@kernel
def _is_dispatched(front: Front) -> bool:
    waiting = front.host.pushed - front.host.popped + front.between.pushed - front.between.popped
    return waiting == 0 and front.unrolled.pushed == front.unrolled.popped


@kernel
def _run(state: State, goal: int) -> None:
    while True:
        if goal == _Goal.ROOM and host_room_at(state.front) < NEVER:
            return
        if goal == _Goal.DISPATCHED and _is_dispatched(state.front):
            return
        if goal == _Goal.HOST_ANSWERED and state.cache.host_answered < NEVER:
            return
        if _step(state):
            continue
        # One preload that waits for its compute counts as idle.
        if goal == _Goal.IDLE and state.unfinished <= state.lone_preload:
            return
        # Everything waits for a preload whose compute cannot reach it: the hardware would hang.
        state.array.impatient = True
        wake(state, Unit.EXECUTE, state.now)


@entry
def offer(state: State, command: Command, cycle: int, index: int) -> int:
    """The host offers a command at `cycle`. Returns when it is accepted, or a fence ends.

    `AWAIT_RESULT` waits for the latest COUNTER command instead, and puts its result in `rs1`.
    `HOST_ACCESS` waits for a line.
    """
    funct = command.funct
    goal = _Goal.IDLE if funct == Funct.FENCE else _Goal.ROOM
    if funct == HOST_ACCESS:
        if command.rs2 == Access.WRITE_BACK:
            look_up(state, line_of(command.rs1), True)
            return cycle
        request_for_host(state, command.rs1, cycle)
        goal = _Goal.HOST_ANSWERED
    _run(state, _Goal.DISPATCHED if funct == AWAIT_RESULT else goal)
    if funct == HOST_ACCESS:
        return state.cache.host_answered
    if funct == AWAIT_RESULT:
        accepted = max(cycle, state.front.unrolled.last_pop + COUNTER_RESPONSE)
        command.rs1 = state.counters.result
    elif funct == Funct.FENCE:
        accepted = max(cycle, state.idle_at)
        for unroller in state.front.unrollers:
            accepted = max(accepted, unroller.empty_at)
        state.host_fence_stall += accepted - cycle
    else:
        accepted = max(cycle, host_room_at(state.front))
        state.host_queue_stall += accepted - cycle
        take_from_host(state, command, index, accepted)
    state.host_cycle = accepted
    return accepted


@entry
def touch(state: State, address: int, length: int, writes: int) -> None:
    """Bring the lines of a host access into L2. The time that it takes is in the next gap."""
    for line in range((address % LINE_BYTES + length + LINE_BYTES - 1) >> LINE_BITS):
        look_up(state, line_of(address + (line << LINE_BITS)), writes != 0)
