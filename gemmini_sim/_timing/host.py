"""What passes between a host and the model besides commands."""

from enum import IntEnum
from typing import Annotated

from gemmini_sim._native import Items, Link, Record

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


class Walk(Record):
    """The outcome of a page-table walk for the accelerator."""

    page_bits: int
    """log2 of the bytes in the page: 12, 21 or 30."""
    physical: int
    """The address of the page's first byte."""
    reads: int
    """How many entries were read through the L1, because the walker's own cache lacks them."""
    misses: int
    missed: Annotated[Items[int], 3]
    """The addresses of those that the L1 lacked too."""


class Pages(Record):
    """A host's page tables, as the accelerator's TLB uses them."""

    is_on: bool
    """Whether the addresses of moves are virtual."""
    walk: Link
    """`call(walk, address, location(outcome), is_trial)` fills in a `Walk`, and takes no time.

    Unless `is_trial`, it leaves the entries in the walker's cache and in the L1.
    """
