"""The requests that a host core's L1 caches make of L2."""

from enum import IntEnum

HOST_ACCESS = -2
"""The function code by which a miss reaches the event loop: rs1 is its address, rs2 its kind."""


class Access(IntEnum):
    FETCH = 0
    LOAD = 1
    STORE = 2
    WRITE_BACK = 3
