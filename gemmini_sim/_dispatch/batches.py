"""Commands that come as an array. Timing follows the other models through it."""

from gemmini_sim._dispatch.commands import take
from gemmini_sim._dispatch.state import Dispatch, Outcome
from gemmini_sim._dispatch.worker import post, read, wait, withdraw, write
from gemmini_sim._isa.encoding import Command
from gemmini_sim._native import (
    Link,
    Record,
    Span,
    call,
    compiled,
    copy,
    entry,
    items,
    location,
    outlined,
)
from gemmini_sim._timing.host import BATCH

SLICE_ROWS = 1 << 18
"""About how many rows `admit` moves before it returns, so that Python can notice a Ctrl-C."""
_POSTED_ROWS = 1 << 21
"""The same with a worker. A longer slice makes the wait for its first commands count for less."""
_LEAD_ROWS = 1 << 12
"""This much is taken before the worker is woken, for timing to work on meanwhile."""
_LEAST_FOLLOWED = 32
_NAP_MICROSECONDS = 50
"""If timing is fewer commands behind than the first of these, it sleeps for the second."""


class Follower(Record):
    """Timing's place in the array. It shares no cache line with what the worker writes."""

    dispatch: Span[Dispatch]
    timing: Link
    is_traced: bool
    """The link then leads to the trace's recorder, which must see each command."""
    batch: Command
    commands: Span[Command]
    accepted: Span[int]
    """Empty, or room for the cycle at which each of `commands` is accepted."""
    position: int
    first_index: int
    """The index in the stream of the array's first command."""
    cycle: int


@entry
def take_slice(dispatch: Dispatch, rows: int) -> int:
    """`take` commands up to the first outcome that is not ACCEPTED, or until `rows` have moved."""
    commands, position = items(dispatch.commands), dispatch.position.value
    outcome, dispatch.work = Outcome.ACCEPTED.value, 0
    while outcome == Outcome.ACCEPTED and position < len(commands) and dispatch.work < rows:
        outcome = take(dispatch, commands[position], False)
        position += outcome <= Outcome.HAZARD
        write(dispatch.position, position)
    return outcome


@compiled
def _time_singly(follower: Follower, end: int) -> None:
    commands, cycle = items(follower.commands), follower.cycle
    for position in range(follower.position, end):
        command = commands[position]
        cycle += command.gap
        if follower.timing.function != 0:
            cycle = call(follower.timing, location(command), cycle, follower.first_index + position)
        if follower.accepted.length != 0:
            items(follower.accepted)[position] = cycle
    follower.cycle = cycle


@outlined
def _time_until(follower: Follower, end: int) -> None:
    """Offer timing the commands before `end`, each `gap` cycles after the last."""
    first, batch = follower.position, follower.batch
    if first == end:
        return
    command, index = items(follower.commands)[first], follower.first_index + first
    if index == 0:
        follower.cycle -= command.gap
    if follower.is_traced or follower.timing.function == 0:
        _time_singly(follower, end)
    else:
        batch.funct, batch.rs1, batch.rs2 = BATCH, location(command), end - first
        batch.site = follower.accepted.address + 8 * first if follower.accepted.length else 0
        follower.cycle = call(follower.timing, location(batch), follower.cycle, index)
    follower.position = end


@compiled
def _follow_worker(follower: Follower, dispatch: Dispatch) -> int:
    """Time commands as the worker takes them, until its slice ends. Returns the slice's outcome."""
    _time_until(follower, read(dispatch.position))
    while not withdraw(dispatch.worker):
        while read(dispatch.position) - follower.position >= _LEAST_FOLLOWED:
            _time_until(follower, read(dispatch.position))
        if wait(dispatch.worker, _NAP_MICROSECONDS):
            return dispatch.worker.result
        _time_until(follower, read(dispatch.position))
    return Outcome.ACCEPTED.value


@entry
def admit(follower: Follower) -> int:
    """Run a slice of `commands` in every model, up to the first outcome that is not ACCEPTED."""
    dispatch = items(follower.dispatch)[0]
    copy(follower.timing, dispatch.timing)
    follower.commands.address = dispatch.commands.address
    follower.commands.length = dispatch.commands.length
    follower.position, follower.cycle = dispatch.position.value, dispatch.cycle
    follower.first_index = dispatch.taken - follower.position
    has_worker = dispatch.worker.is_present
    # Alone, timing runs after the whole slice, so that its code stays in cache.
    outcome = call(dispatch.take_slice, _LEAD_ROWS if has_worker else SLICE_ROWS, 0, 0)
    has_more = outcome == Outcome.ACCEPTED and dispatch.position.value < dispatch.commands.length
    if has_worker and has_more:
        post(dispatch.worker, dispatch.take_slice, _POSTED_ROWS)
        outcome = _follow_worker(follower, dispatch)
    _time_until(follower, dispatch.position.value)
    dispatch.cycle = follower.cycle
    return outcome
