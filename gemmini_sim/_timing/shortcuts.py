"""The fast paths that must give the cycles of the general code. Tests switch them off."""

from enum import IntEnum

from gemmini_sim._native import inlined
from gemmini_sim._timing.state import State


class Shortcut(IntEnum):
    """Each value is the number of a bit in `State.shortcuts_off`."""

    MERGED_QUEUES = 0
    """Until the first loop or counter command, the front end's five queues are modelled as one."""
    EXECUTE_BURST = 1
    """A loop unit emits execute commands without arbitrating while its other generators wait."""
    EMPTY_QUEUE = 2
    """A command looks for no dependences in a station queue whose commands have all completed."""
    PLAIN_COMPUTE = 3
    """An untransposed WS compute and the next preload start and end without the full decision."""
    QUIET_READS = 4
    """A compute reads all its rows in one step if nothing writes to its banks meanwhile."""
    COUNTED_CONFLICTS = 5
    """Bank conflicts are counted up to 63 cycles at a time if each write must delay a read."""
    RESULT_RUN = 6
    """Results that leave the array on consecutive cycles, or within 63, take their bank at once."""
    QUIET_WRITES = 7
    """A Get writes all its rows in one step if their scratchpad bank is free."""
    PORT_RUN = 8
    """A port keeps its latest consecutive cycles as an interval until they are looked up."""
    QUIET_BEATS = 9
    """L2 reads all of a request's beats in one step if no refill arrives meanwhile."""
    LONE_HIT = 10
    """A host's request that hits in L2 skips the event loop if no event is pending."""
    REPEATED_HIT = 11
    """After such a hit, the host's next ones take just as long, and only look up their lines."""
    PLAIN_OPERANDS = 12
    """An untransposed WS command's claims and banks come straight from its bits."""
    UNIFORM_ROWS = 13
    """If a load's rows are aligned alike, and each is one Get, those after the first copy it."""


@inlined
def is_on(state: State, shortcut: int) -> bool:
    return state.shortcuts_off >> shortcut & 1 == 0
