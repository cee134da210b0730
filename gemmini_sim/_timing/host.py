"""What a host asks of the model besides commands. Each has a function code of its own."""

from enum import IntEnum

HOST_ACCESS = -2
"""The function code by which a miss reaches the event loop: rs1 is its address, rs2 its kind."""
BATCH = -3
"""Many commands, each `gap` cycles after the last: rs1 is their address, and rs2 their number.

`site` is 0, or the address of room for the cycles at which they are accepted.
"""


class Access(IntEnum):
    FETCH = 0
    LOAD = 1
    STORE = 2
    WRITE_BACK = 3
