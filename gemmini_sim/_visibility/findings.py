"""Findings as data: two accesses each, folded and bounded."""

from enum import IntEnum
from typing import Annotated

from gemmini_sim._native import Items, Record, copy, kernel

HOST_LOAD = -1
HOST_STORE = -2
"""What stands for a function code in an access by the host."""


class Race(IntEnum):
    HOST_READ = 0
    HOST_WRITE = 1
    LOAD_AFTER_STORE = 2
    STORE_AFTER_LOAD = 3
    LOAD_AFTER_LOAD = 4


KEPT = 9
"""Findings of one kind. The last also counts those that fold into none of the others."""


class Access(Record):
    """Who touches which bytes of DRAM: `planes` x `rows` runs of `row_bytes`."""

    funct: int
    index: int
    site: int
    cycle: int
    """Of a host access, or -1."""
    address: int
    rows: int
    row_bytes: int
    stride: int
    planes: int
    """More than one only in a pooling mvout. With none, DRAM is not touched."""
    plane_stride: int


class Finding(Record):
    race: int
    count: int
    mixed: bool
    """The count includes accesses from other sites."""
    order: int
    first: Access
    second: Access
    place: int
    """A DRAM byte that both touch; for load-after-load a row, as `Rows` numbers them."""
    reader: Access
    """For load-after-load, the command that read the row. It has no bytes."""


class Findings(Record):
    current: Finding
    """The one to `file` next."""
    latest_error: Finding
    filed: int
    kept: Annotated[Items[Finding], KEPT * len(Race)]


@kernel
def _same_origin(one: Access, other: Access) -> bool:
    return one.site == other.site and one.funct == other.funct


@kernel
def file(findings: Findings, race: int) -> None:
    """Count the current finding with those of the same kind and sites."""
    current = findings.current
    current.race, current.count, current.order = race, 1, findings.filed
    findings.filed += 1
    if race != Race.LOAD_AFTER_LOAD:
        copy(findings.latest_error, current)
    for slot in range(KEPT):
        kept = findings.kept[race * KEPT + slot]
        if kept.count == 0:
            copy(kept, current)
            return
        same = _same_origin(kept.first, current.first) and _same_origin(kept.second, current.second)
        if same or slot == KEPT - 1:
            kept.count += 1
            kept.mixed |= not same
            return
