"""The port through which a host core's L1 caches reach L2."""

from gemmini_sim._isa.encoding import Command
from gemmini_sim._native import Link, Record, Span, call, entry, inlined, items, location
from gemmini_sim._timing import directory
from gemmini_sim._timing.host import HOST_ACCESS, Access
from gemmini_sim._timing.state import State


class HostPort(Record):
    timing: Link
    state: Span[State]
    command: Command


@inlined
def _repeat_hit(state: State, address: int, kind: int, cycle: int) -> bool:
    """`Shortcut.REPEATED_HIT`. It only notes the hit, and `l2.settle` does the rest.

    Translated code has its own copy of this, for loads.
    """
    cache = state.cache
    if cache.lone_hit_cycles == 0 or cycle < cache.host_answered:
        return False
    way = directory.find(state, directory.line_of(address))
    if way == directory.ABSENT:
        return False
    if kind == Access.WRITE_BACK:
        directory.step_lfsr(cache)
        items(cache.lines)[way] |= directory.DIRTY
    else:
        cache.repeats += 1
        cache.repeated_address, cache.repeated_at = address, cycle
        cache.host_answered = cycle + cache.lone_hit_cycles
    return True


@entry
def miss(port: HostPort, address: int, kind: int, cycle: int) -> int:
    """Returns when the line's last beat reaches the L1. Nothing waits for a write-back."""
    state = items(port.state)[0]
    if _repeat_hit(state, address, kind, cycle):
        return state.cache.host_answered if kind != Access.WRITE_BACK else cycle
    port.command.funct = HOST_ACCESS
    port.command.rs1 = address
    port.command.rs2 = kind
    return call(port.timing, location(port.command), cycle, 0)
