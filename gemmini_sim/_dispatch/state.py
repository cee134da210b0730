"""The dispatch's state."""

from enum import IntEnum

from gemmini_sim._dispatch.worker import Shared, Worker
from gemmini_sim._isa.decode import Op
from gemmini_sim._isa.encoding import Command
from gemmini_sim._isa.loops.state import Cursor, Links, Loop, Registers
from gemmini_sim._isa.rules import History
from gemmini_sim._native import Link, Record, Span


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
    guard: Link
    """A host core's `call(guard, location(op))`, which sees each move first and gives an `Outcome`.

    HAZARD is any error finding.
    """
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
    launch_loop: Link
    expand_loop: Link
    matmul_registers: Registers
    conv_registers: Registers
    broken_loop_rule: int
    loop: Loop
    cursor: Cursor
    trial: Op
    """A copy of `op` on which a loop's commands are checked before any of them runs."""

    worker: Worker
    reserve: Link
    """A host core's `call(reserve, first, last, is_store)`, for each run of DRAM that a loop uses.

    True allows the loop to run on the worker.
    """
    runs_behind: bool
    """Whether the core goes on while the worker runs a loop, until it calls `catch_up`."""
    late_outcome: int
    """The worst outcome of the loops that ran behind the core. Only memory can fail them."""

    take_slice: Link
    commands: Span[Command]
    position: Shared
    """The first of `commands` that has not been taken."""
