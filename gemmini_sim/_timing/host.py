"""The port through which a host core's L1 caches reach L2."""

from enum import IntEnum

from gemmini_sim._isa.encoding import Command
from gemmini_sim._native import Link, Record, call, entry, location

HOST_ACCESS = -2
"""The function code by which a miss reaches the event loop: rs1 is its address, rs2 its kind."""


class Access(IntEnum):
    FETCH = 0
    LOAD = 1
    STORE = 2
    WRITE_BACK = 3


class HostPort(Record):
    timing: Link
    command: Command


@entry
def miss(port: HostPort, address: int, kind: int, cycle: int) -> int:
    """Returns when the line's last beat reaches the L1. Nothing waits for a write-back."""
    port.command.funct = HOST_ACCESS
    port.command.rs1 = address
    port.command.rs2 = kind
    return call(port.timing, location(port.command), cycle, 0)
