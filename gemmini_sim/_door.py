"""The one way into the machine: decode a command, check it, and pass it to each reader."""

from enum import IntEnum

from gemmini_sim._isa.decode import Kind, Op, configure, decode
from gemmini_sim._isa.encoding import Command, Funct
from gemmini_sim._isa.extent import stored_rows
from gemmini_sim._isa.rules import MAX_GAP, History, Rule, broken_rule, remember
from gemmini_sim._native import Link, Record, Span, call, entry, items, kernel, location

_SLICE_ROWS = 1 << 18
"""About how many rows `admit` moves before it returns, so that Python can notice a Ctrl-C."""


class Outcome(IntEnum):
    ACCEPTED = 0
    REFUSED = 1
    """It breaks `Door.broken_rule`, and had no effect."""
    HAZARD = 2
    """It ran, and raised an error finding under `Door.stops_at_hazard`."""
    OUT_OF_MEMORY = 3


class Door(Record):
    op: Op
    history: History
    # A reader that is switched off has no function.
    visibility: Link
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

    commands: Span[Command]
    position: int
    """The first of `commands` that has not been taken."""
    accepted: Span[int]
    """Empty, or room for the cycle of each of `commands`."""


@kernel
def _read_in_program_order(door: Door) -> int:
    """Pass the current command to the readers that know no time."""
    remember(door.history, door.op)
    found = 0
    if door.visibility.function != 0:
        found = call(door.visibility, location(door.op), 0, 0)
    if found < 0 or (door.values.function != 0 and call(door.values, location(door.op), 0, 0) < 0):
        return Outcome.OUT_OF_MEMORY.value
    configure(door.op)
    return Outcome.HAZARD.value if found and door.stops_at_hazard else Outcome.ACCEPTED.value


@kernel
def offer(door: Door, command: Command) -> int:
    """Run one command, `command.gap` cycles after the last. Returns an `Outcome`."""
    op = door.op
    if op.kind == Kind.PRELOAD and door.broken_rule != Rule.NONE:
        # A refused preload took the place of the last real one, which its compute still reads.
        decode(op, Funct.PRELOAD, door.preload_rs1, door.preload_rs2)
    decode(op, command.funct, command.rs1, command.rs2)
    op.index, op.site = door.taken, command.site
    door.broken_rule = (
        broken_rule(door.history, op) if 0 <= command.gap <= MAX_GAP else Rule.GAP.value
    )
    if door.broken_rule != Rule.NONE:
        return Outcome.REFUSED.value
    if op.kind == Kind.PRELOAD:
        door.preload_rs1, door.preload_rs2 = command.rs1, command.rs2
    outcome = _read_in_program_order(door)
    if outcome == Outcome.OUT_OF_MEMORY:
        return outcome
    if door.taken != 0:
        door.cycle += command.gap
    if door.timing.function != 0:
        door.cycle = call(door.timing, location(command), door.cycle, door.taken)
    door.taken += 1
    door.fences += op.kind == Kind.FENCE
    return outcome


@entry
def admit(door: Door) -> int:
    """Offer a slice of `door.commands`, up to the first outcome that is not ACCEPTED."""
    commands, rows = items(door.commands), 0
    while door.position < door.commands.length and rows < _SLICE_ROWS:
        outcome = offer(door, commands[door.position])
        if outcome == Outcome.REFUSED or outcome == Outcome.OUT_OF_MEMORY:
            return outcome
        if door.accepted.length != 0:
            items(door.accepted)[door.position] = door.cycle
        door.position += 1
        if outcome == Outcome.HAZARD:
            return outcome
        rows += door.op.build.dim + (stored_rows(door.op) if door.op.kind == Kind.STORE else 0)
    return Outcome.ACCEPTED.value
