"""The messages of findings."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, Protocol

from gemmini_sim._hazards import LONG_AGO, Hazard
from gemmini_sim._isa.disassembler import disassemble
from gemmini_sim._isa.encoding import Funct
from gemmini_sim._isa.page_map import PAGE_BYTES
from gemmini_sim._site import Site
from gemmini_sim._visibility import findings
from gemmini_sim._visibility.extent import bounds
from gemmini_sim._visibility.findings import Access, Finding, Issued, Race, Refusal, is_within_loop

if TYPE_CHECKING:
    import numpy as np

_WORD = 1 << 64
_Text = tuple[str, list[tuple[str, str]]]
"""A headline, and the labelled lines under it."""


class Array(Protocol):
    """A C-contiguous array in DRAM."""

    @property
    def name(self) -> str | None: ...
    @property
    def address(self) -> int: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def nbytes(self) -> int: ...


class CodeSite(Site, kw_only=True):
    """An instruction of a binary. One source line may compile to many of them."""

    lines: tuple[str, ...]
    """Each inlined call that leads to it, outermost first, and then its own line or PC."""
    function: str = ""
    line: str = ""
    """For a profile: the innermost function and line that are not in a header."""


class Names(Protocol):
    """Translates addresses, site ids and command indices into the user's terms."""

    def buffer_at(self, address: int, /) -> Array | None:
        """The array that holds a byte."""

    def site(self, site: int, /) -> Site | None:
        """The site with an id."""

    def transfer_window(self, index: int, rs1: int, rs2: int, /) -> tuple[int, int] | None:
        """The first and last cycle of a move that is command `index`, or part of its loop."""


_MISSED = "the two missed each other"
_UNKNOWN_MARGIN = "not known: too many other commands have run since"
_HEADLINES = {
    Race.HOST_READ: "host reads {} before the accelerator's write is visible",
    Race.HOST_WRITE: "host writes {} while the accelerator may still be {verb} it",
    Race.LOAD_AFTER_STORE: "mvin reads {} before an earlier mvout's write is visible",
    Race.STORE_AFTER_LOAD: "mvout overwrites {} while an earlier mvin may still be reading it",
    Race.LOAD_AFTER_LOAD: "two mvins write {} in no fixed order, and the result is read",
}
_ON_CHIP = {
    Race.UNCLAIMED_ROWS: (
        "two commands use {} in no fixed order: it is outside what one claims in the station",
        "{fence}",
    ),
    Race.SHARED_ADDER: (
        "two commands may add in different accumulator banks at once, and the banks share an adder",
        "{fence}, or let both add in one bank",
    ),
    Race.ZERO_FILL_BESIDE_LOAD: (
        "a zero fill and an mvin may write different accumulator banks at once, "
        "which sends the zeros to the wrong rows",
        "{fence}, or load the zeros from DRAM",
    ),
    Race.SCRATCHPAD_RESULT: (
        "the array reads {} before its own earlier result there is written",
        "{fence}",
    ),
    Race.RESULT_OVER_OPERAND: (
        "a result may overwrite {} before its own compute has read that row",
        "let C start at the operand's first row, or lie clear of it",
    ),
    Race.CONFIG_AFTER_COMPUTE: (
        "config_ex follows a compute_preloaded of at most 5 rows, which may keep the old weights",
        "{fence}",
    ),
    Race.OS_SUM_DRAINED: (
        "an OS sum with only A transposed is corrupted if it pauses while an earlier result drains",
        "put a fence straight after the first command, before the next sum starts",
    ),
    Race.ACCUMULATOR_PORT: (
        "the array adds to {} while a single-ported accumulator still has rows to write, "
        "which overflows its write queue",
        "give the computes an even number of rows and an odd C stride, or new weights each",
    ),
    Race.NORMALIZER_ORDER: (
        "{} may overtake an earlier row in the normaliser, whose first set of statistics has "
        "priority, so that each lands at the other's address",
        "{fence}, or store both with one stat_id",
    ),
    Race.LOOP_OVERLAP: (
        "a stage of a hardware loop may reach {} while an earlier stage still uses that row",
        "{fence}, or give the two loops different halves",
    ),
}
"""A headline and a fix."""
_REFUSALS = {
    Refusal.INVALID: ("has no valid page-table entry", "map the page"),
    Refusal.PRIVILEGE: ("is not a user's, and Gemmini always asks as user mode", "set its U bit"),
    Refusal.PERMISSION: ("does not allow the {verb}", "set its R bit to read, and W to write"),
    Refusal.UNMARKED: ("is not marked as accessed or dirty", "set its A bit, and D to write"),
    Refusal.TOO_WIDE: ("lies beyond the bus's 32 address bits", "use an address in memory"),
}
"""What is wrong with a page, and the fix."""
KINDS = [race.name.lower().replace("_", "-") for race in Race]


def _name(array: Array) -> str:
    return array.name or f"buffer@{array.address:#x}"


def _slices(array: Array, access: Access) -> str | None:
    """The index expression for the bytes of an access, if they are a box within the array."""
    if not array.shape:
        return None
    import numpy as np

    rows = access.rows if access.stride else 1
    offset, size = access.address % _WORD - array.address, np.dtype(array.dtype).itemsize
    if max(abs(offset), abs(access.stride), rows) > array.nbytes:
        return None
    planes = np.arange(access.planes)[:, None] * access.plane_stride
    starts = np.unique(offset + planes + np.arange(rows) * access.stride)
    if (
        starts[0] < 0
        or starts[-1] + access.row_bytes > array.nbytes
        or access.row_bytes % size
        or (starts % size).any()
        or (np.diff(starts) < access.row_bytes).any()
    ):
        return None
    firsts = np.unravel_index(starts // size, array.shape)
    lasts = np.unravel_index((starts + access.row_bytes - 1) // size, array.shape)
    box, carried = [], False
    for first, last, length in zip(firsts, lasts, array.shape, strict=True):
        box.append(range(length) if carried else range(first.min(), last.max() + 1))
        carried = carried or bool((first != last).any())
    if math.prod(map(len, box)) * size != len(starts) * access.row_bytes:
        return None
    return ", ".join(f"{r.start}:{r.stop}" if len(r) > 1 else str(r.start) for r in box)


def _bytes(access: Access, names: Names, shared: int | None) -> str:
    if access.address == 0 and access.planes == 0:
        return "zero fill"
    if access.cycle == findings.TABLE_READ:
        return f"the page-table entry at {access.address:#x}"
    start = access.address % _WORD
    array = names.buffer_at(start if shared is None else shared)
    if array is not None and (slices := _slices(array, access)) is not None:
        return f"{_name(array)}[{slices}]"
    origin = f"{start:#x}"
    if array is not None and 0 <= start - array.address < array.nbytes:
        origin = f"byte {start - array.address} of {_name(array)}"
    run = f"{access.row_bytes} byte{'s' * (access.row_bytes != 1)}"
    if (rows := access.rows * access.planes) == 1:
        return f"{run} at {origin}"
    return f"{rows} rows of {run} from {origin} with stride {access.stride}"


def _where(command: Issued, names: Names, *parts: str) -> str:
    site = names.site(command.site)
    return ", ".join(filter(None, [*parts, site.where if site else ""]))


def _is_host(command: Issued) -> bool:
    return command.funct in (findings.HOST_LOAD, findings.HOST_STORE)


def _line(command: Issued, what: str, names: Names) -> str:
    """Who made an access, to what, and from where."""
    if _is_host(command):
        return _where(command, names, "host", what)
    mnemonic = Funct(command.funct).name.lower()
    return _where(command, names, mnemonic, f"command {command.index}", what)


def _verb(command: Issued) -> str:
    return "write" if command.funct in (Funct.MVOUT, findings.HOST_STORE) else "read"


def _is_write(access: Access) -> bool:
    return _verb(access.command) == "write" and access.cycle != findings.TABLE_READ


def window_of(access: Access, names: Names) -> tuple[int, int] | None:
    """The first and last cycle of an access, if they are known."""
    if not _is_host(command := access.command):
        return names.transfer_window(command.index, command.rs1, command.rs2)
    return (access.cycle, access.cycle) if access.cycle >= 0 else None


def _cycles(finding: Finding, names: Names) -> str:
    """When the second access began and the first ended, as far as that is known."""
    first, second, text = finding.first, finding.second, ""
    if (window := window_of(second, names)) and window[0] != LONG_AGO:
        text += f", at cycle {window[0]}"
    if window := window_of(first, names):
        ends = "the write lands" if _is_write(first) else "the earlier read ends"
        if finding.race == Race.LOAD_AFTER_LOAD:
            ends = "the earlier write lands"
        text += f"; {ends} {'before' if window[0] == LONG_AGO else 'at'} cycle {window[1]}"
    return text


def _margin(first: Access, second: Access, names: Names) -> str:
    """By how many cycles the two accesses missed or overlapped each other in this run."""
    earlier, later = window_of(first, names), window_of(second, names)
    if earlier is None or later is None or later[0] == LONG_AGO:
        return _UNKNOWN_MARGIN
    margin, is_bound = later[0] - earlier[1], earlier[0] == LONG_AGO
    cycles = f"{abs(margin):,} cycle{'s' * (abs(margin) != 1)}"
    if margin > 0:
        return f"{_MISSED} by {'more than ' * is_bound}{cycles} in this run"
    if is_bound:
        return _UNKNOWN_MARGIN
    return f"the two overlapped in this run: the second began {cycles} before the first ended"


def origin(access: Access, names: Names) -> Hashable:
    """A key that is equal for all the accesses from one place in the source."""
    site = names.site(access.command.site)
    return site.lines if isinstance(site, CodeSite) else access.command.site


def _first_differing_line(first: CodeSite, second: CodeSite) -> str:
    """`first`'s line in the innermost function that holds both: the user's, not a library's."""
    pairs = zip(first.lines, second.lines, strict=False)
    return next((line for line, other in pairs if line != other), first.lines[-1])


def _fix(finding: Finding, names: Names) -> str:
    first, second = finding.first.command, finding.second.command
    if first.index == second.index and not (_is_host(first) or _is_host(second)):
        return "no fence fits inside one hardware loop: issue the two separately, with one between"
    site, later = names.site(first.site), names.site(second.site)
    if isinstance(site, CodeSite) and isinstance(later, CodeSite):
        line = _first_differing_line(site, later)
        return f"put a `fence` (gemmini_fence() in C) after {line}, before the second access"
    if site is not None and site.fence_after:
        return site.fence_after
    if _is_host(second):
        return f"put a fence after command {first.index}, before the host's {_verb(second)}"
    return f"put a fence between commands {first.index} and {second.index}"


def _row_name(row: int, scratchpad_rows: int) -> str:
    if row < scratchpad_rows:
        return f"scratchpad row {row}"
    return f"accumulator row {row - scratchpad_rows}"


def _describe_on_chip(finding: Finding, names: Names, row: str) -> _Text:
    lines = []
    for label, command in (("first", finding.first.command), ("second", finding.second.command)):
        text = disassemble(command.funct, command.rs1, command.rs2)
        lines.append((label, _where(command, names, f"command {command.index} ({text})")))
    race = Race(finding.race)
    headline, fix = _ON_CHIP[race]
    if race == Race.LOOP_OVERLAP and finding.place < 0:
        headline = "a resadd loop and a matmul loop run at once, and share one resadd flag"
    fence = _fix(finding, names)
    lines.append(("fix", fence if is_within_loop(finding) else fix.format(fence=fence)))
    return headline.format(row), lines


def _subject(finding: Finding, names: Names) -> str:
    """The array that a finding is about. A program's symbols may be virtual or physical."""
    places = [finding.place, finding.physical]
    low, high = bounds(finding.first)
    places += [finding.first.address] * (not low <= finding.place <= high)
    found = (names.buffer_at(place % _WORD) for place in places)
    array = next((each for each in found if each is not None), None)
    return f"address {finding.place % _WORD:#x}" if array is None else _name(array)


def _describe_translation(finding: Finding, names: Names) -> _Text:
    move, place = finding.second, finding.place % _WORD
    array, verb = names.buffer_at(place), _verb(move.command)
    subject = f"address {place:#x}" if array is None else _name(array)
    lines = [(verb, _line(move.command, _bytes(move, names, place), names))]
    mnemonic, page = "mvout" if verb == "write" else "mvin", f"{place & -PAGE_BYTES:#x}"
    goes_on = f"the move goes on, with the frame at {finding.physical:#x}"
    if finding.race == Race.PAGE_FAULT:
        problem, fix = _REFUSALS[Refusal(finding.refusal)]
        lines += [("page", f"{page} {problem.format(verb=verb)}; {goes_on}"), ("fix", fix)]
        return f"{mnemonic} faults on {subject}, and the hardware does not stop", lines
    what = "has been unmapped" if finding.physical < 0 else "has had its page-table entry changed"
    fix = "send a FLUSH (gemmini_flush(0) in C) after the change: sfence.vma does not reach Gemmini"
    lines += [("page", f"{page} {what} since Gemmini translated it"), ("fix", fix)]
    return f"{mnemonic} may use a stale translation of {subject}", lines


def _describe_moves(finding: Finding, names: Names, row: str, with_margin: bool) -> _Text:
    race, first, second = Race(finding.race), finding.first, finding.second
    subject, shared = row, None
    if race != Race.LOAD_AFTER_LOAD:
        subject, shared = _subject(finding, names), finding.place % _WORD
    # With paging, the first access may have had another address for the shared byte.
    low, high = bounds(first)
    own = shared if low <= finding.place <= high else None
    earlier = _line(first.command, _bytes(first, names, own), names)
    later = _line(second.command, _bytes(second, names, shared), names) + _cycles(finding, names)
    if race == Race.LOAD_AFTER_LOAD:
        lines = [("write", earlier), ("write", later), ("read", _line(finding.reader, "", names))]
    else:
        lines = [("write" if _is_write(first) else "read", earlier), (_verb(second.command), later)]
    # Without this line, cycles that happen to be in order would suggest that nothing is wrong.
    margin = _margin(first, second, names)
    if with_margin or margin.startswith(_MISSED):
        lines.append(("timing", margin))
    lines.append(("fix", _fix(finding, names)))
    if finding.is_approximate:
        lines.append(("note", "the first move is long past: the one shown may be its neighbour"))
    verb = "writing" if _is_write(first) else "reading"
    return _HEADLINES[race].format(subject, verb=verb), lines


def describe(
    finding: Finding, names: Names, scratchpad_rows: int, *, with_margin: bool = False
) -> Hazard:
    """A finding in the user's terms."""
    row, second = _row_name(finding.place, scratchpad_rows), finding.second
    if finding.race > Race.LOAD_AFTER_LOAD:
        headline, lines = _describe_on_chip(finding, names, row)
    elif finding.race in (Race.STALE_TRANSLATION, Race.PAGE_FAULT):
        headline, lines = _describe_translation(finding, names)
    else:
        headline, lines = _describe_moves(finding, names, row, with_margin)
    if finding.mixed:
        lines.append(("note", "the count includes findings of this kind at other places"))
    if is_within_loop(finding):
        headline += ", within one hardware loop"
    return Hazard(
        kind=KINDS[finding.race],
        severity="error" if findings.is_error(finding) else "warning",
        message="\n".join([headline, *(f"  {label:<6} {text}" for label, text in lines)]),
        count=finding.count,
        _command=second.command.index,
        _cycle=second.cycle if _is_host(second.command) else -1,
        _brief=is_within_loop(finding),
    )
