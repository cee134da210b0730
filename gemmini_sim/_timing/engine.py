"""The event loop, and the host's side of it."""

from gemmini_sim._isa.encoding import Command, Funct
from gemmini_sim._native import entry, kernel
from gemmini_sim._timing.execute import step_execute
from gemmini_sim._timing.front import push, room_at, step_front
from gemmini_sim._timing.l2 import line_of, look_up, step_admit, step_memory, step_respond
from gemmini_sim._timing.latencies import HOST_QUEUES, LINE_BITS, LINE_BYTES
from gemmini_sim._timing.load import step_load
from gemmini_sim._timing.resources import NEVER
from gemmini_sim._timing.state import State, Unit, wake
from gemmini_sim._timing.store import step_store


@kernel
def _step(state: State) -> bool:
    """Run the earliest event; false if there is none."""
    alarms = state.alarms
    alarm = min(alarms[0], alarms[1], alarms[2], alarms[3], alarms[4], alarms[5], alarms[6])
    if alarm >> 3 >= NEVER:
        return False
    unit = alarm & 7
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


@kernel
def _run(state: State, until_idle: bool) -> None:
    """Run until nothing is left to do, or only until the host's queue has room."""
    while until_idle or room_at(state.front.host, HOST_QUEUES) == NEVER:
        if _step(state):
            continue
        # One preload that waits for its compute counts as idle.
        if until_idle and state.unfinished <= state.lone_preload:
            return
        # Everything waits for a preload whose compute cannot reach it: the hardware would hang.
        state.array.impatient = True
        wake(state, Unit.EXECUTE, state.now)


@entry
def offer(state: State, command: Command, cycle: int, index: int) -> int:
    """The host offers a command at `cycle`. Returns when it is accepted, or a fence ends."""
    is_fence = command.funct == Funct.FENCE
    _run(state, is_fence)
    if is_fence:
        accepted = max(cycle, state.idle_at)
        state.host_fence_stall += accepted - cycle
    else:
        host = state.front.host
        accepted = max(cycle, room_at(host, HOST_QUEUES))
        state.host_queue_stall += accepted - cycle
        if host.pushed == host.popped:
            wake(state, Unit.FRONT, accepted)
        push(host, command.funct, command.rs1, command.rs2, index, accepted + HOST_QUEUES)
    state.host_cycle = accepted
    return accepted


@entry
def touch(state: State, address: int, length: int, writes: int) -> None:
    """Bring the lines of a host access into L2. The time that it takes is in the next gap."""
    for line in range((address % LINE_BYTES + length + LINE_BYTES - 1) >> LINE_BITS):
        look_up(state, line_of(address + (line << LINE_BITS)), writes != 0)
