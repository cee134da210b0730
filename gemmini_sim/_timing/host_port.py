"""The port through which a host core's L1 caches reach L2."""

from gemmini_sim._isa.encoding import Command
from gemmini_sim._native import Link, Record, Span, call, entry, items, location
from gemmini_sim._timing import directory
from gemmini_sim._timing.host import HOST_ACCESS, Access
from gemmini_sim._timing.state import State


class HostPort(Record):
    timing: Link
    state: Span[State]
    command: Command


@entry
def miss(port: HostPort, address: int, kind: int, cycle: int) -> int:
    """Returns when the line's last beat reaches the L1. Nothing waits for a write-back."""
    state = items(port.state)[0]
    cache = state.cache
    # `Shortcut.REPEATED_HIT`, which `l2.settle` ends. The host may not wait for a fetch.
    if cache.lone_hit_cycles != 0 and kind != Access.FETCH and cycle >= cache.host_answered:
        way = directory.find(state, directory.line_of(address))
        if way != directory.ABSENT and kind == Access.WRITE_BACK:
            directory.step_lfsr(cache)
            items(cache.lines)[way] |= directory.DIRTY
            return cycle
        if way != directory.ABSENT:
            cache.repeats += 1
            return cycle + cache.lone_hit_cycles
    port.command.funct = HOST_ACCESS
    port.command.rs1 = address
    port.command.rs2 = kind
    return call(port.timing, location(port.command), cycle, 0)
