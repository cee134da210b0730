"""Findings as records of two accesses each, in a table of fixed size where repeats are folded."""

from enum import IntEnum
from typing import Annotated

from gemmini_sim._ignored import IgnoredSites, is_ignored
from gemmini_sim._isa.decode import Op
from gemmini_sim._native import Items, Record, Span, compiled, copy, inlined, outlined

HOST_LOAD = -1
HOST_STORE = -2
"""These two take the place of a function code in an access by the host."""
FINE, RACE, OUT_OF_MEMORY, TOO_MANY_LOADS = 0, 1, -1, -2
"""What the entry points return. RACE is a finding of severity "error"."""


class Race(IntEnum):
    """The kinds of finding. Those after LOAD_AFTER_LOAD are between two commands on the chip."""

    HOST_READ = 0
    HOST_WRITE = 1
    LOAD_AFTER_STORE = 2
    STORE_AFTER_LOAD = 3
    STALE_TRANSLATION = 4
    PAGE_FAULT = 5
    LOAD_AFTER_LOAD = 6
    UNCLAIMED_ROWS = 7
    SHARED_ADDER = 8
    SCRATCHPAD_RESULT = 9
    RESULT_OVER_OPERAND = 10
    CONFIG_AFTER_COMPUTE = 11
    OS_SUM_DRAINED = 12
    LOOP_OVERLAP = 13
    ZERO_FILL_BESIDE_LOAD = 14
    ACCUMULATOR_PORT = 15
    NORMALIZER_ORDER = 16


class Refusal(IntEnum):
    """Why an address may not be used."""

    NONE = 0
    INVALID = 1
    PRIVILEGE = 2
    PERMISSION = 3
    UNMARKED = 4
    """The entry's A bit is clear, or its D bit for a write."""
    TOO_WIDE = 5


TABLE_READ = -2
"""The `Access.cycle` of a move's read of a page-table entry."""
KEPT = 9
"""The findings kept of each kind. The last also counts all that match none of the others."""


class Issued(Record):
    """A command, and where it came from. The commands of one hardware loop share one index."""

    funct: int
    rs1: int
    rs2: int
    index: int
    site: int


class Access(Record):
    """An access to DRAM by a command or the host: `planes` x `rows` runs of `row_bytes`."""

    command: Issued
    cycle: int
    """The cycle of a host access, or -1."""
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
    is_approximate: bool
    """The first access was folded with those of nearby bytes, and `first` may be any of them."""
    order: int
    first: Access
    second: Access
    place: int
    """A DRAM byte that both touch; on the chip a row, as `Rows` numbers them, or -1."""
    physical: int
    """Where that byte is, if `place` is virtual. For one move's finding, the frame that it used."""
    refusal: int
    reader: Issued
    """For load-after-load, the command that read the row."""


class Findings(Record):
    current: Finding
    """The finding being filled in, for `report`."""
    latest_error: Finding
    reported: int
    distinct: int
    """How many of `kept` are in use."""
    errors: int
    ignored: Span[IgnoredSites]
    kept: Annotated[Items[Finding], 2 * KEPT * len(Race)]
    """Findings within one hardware loop have slots of their own."""


@inlined
def note_issue(command: Issued, op: Op) -> None:
    command.funct, command.rs1, command.rs2 = op.funct, op.rs1, op.rs2
    command.index, command.site = op.index, op.site


@compiled
def is_within_loop(finding: Finding) -> bool:
    """Whether it is a race on the chip between two commands of one hardware loop."""
    is_one = finding.first.command.index == finding.second.command.index
    return is_one and finding.race >= Race.LOAD_AFTER_LOAD


@compiled
def is_error(finding: Finding) -> bool:
    return finding.race != Race.LOAD_AFTER_LOAD and not is_within_loop(finding)


@compiled
def _same_origin(one: Access, other: Access) -> bool:
    return one.command.site == other.command.site and one.command.funct == other.command.funct


@outlined
def report(findings: Findings, race: int) -> None:
    """Record the current finding, or count it with an earlier one of the same kind and sites."""
    current, ignored = findings.current, findings.ignored
    first, second = current.first.command.site, current.second.command.site
    if is_ignored(ignored, race, first) or is_ignored(ignored, race, second):
        return
    current.race, current.count, current.order = race, 1, findings.reported
    current.is_approximate &= race < Race.LOAD_AFTER_LOAD
    findings.reported += 1
    if is_error(current):
        findings.errors += 1
        copy(findings.latest_error, current)
    for slot in range(KEPT):
        kept = findings.kept[(2 * race + is_within_loop(current)) * KEPT + slot]
        if kept.count == 0:
            copy(kept, current)
            findings.distinct += 1
            return
        same = _same_origin(kept.first, current.first) and _same_origin(kept.second, current.second)
        if same or slot == KEPT - 1:
            kept.count += 1
            kept.mixed |= not same
            return


@outlined
def report_on_chip(findings: Findings, race: int, first: Issued, second: Issued, row: int) -> None:
    """Report a race on the chip."""
    copy(findings.current.first.command, first)
    copy(findings.current.second.command, second)
    findings.current.place = row
    report(findings, race)
