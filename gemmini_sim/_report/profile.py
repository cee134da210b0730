"""A profile: where a run's cycles went, and what to change."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from gemmini_sim._report.units import size_text

_MOST_SHOWN = 8
_MOST_ADVICE = 5
_LEAST_SHARE = 0.01
Table = tuple[str, Sequence[str], list[list[str]]]
"""A title, the columns' headings, and rows."""


@dataclass(frozen=True, kw_only=True)
class Place:
    """The cycles that one line spends on one activity. What does not apply is empty."""

    cycles: int
    activity: str
    """host, load, compute, store or bank conflict."""
    tile: str = ""
    loop: str = ""
    function: str = ""
    line: str = ""

    @property
    def where(self) -> str:
        inside = ", ".join(filter(None, [self.function, self.loop and f"loop {self.loop}"]))
        if inside:
            preposition = "" if inside.startswith(("after ", "before ")) else "in "
            return f"{preposition}{inside}" + (self.line and f" ({self.line})")
        return self.line and f"at {self.line}"


@dataclass(frozen=True, kw_only=True)
class Tensor:
    name: str
    size_bytes: int
    loaded_bytes: int
    stored_bytes: int


@dataclass(frozen=True, kw_only=True)
class Advice:
    cycles: int
    """About how many a fix could save. Two pieces of advice may count the same cycles."""
    kind: str
    text: str


@dataclass(frozen=True, kw_only=True)
class Profile:
    """Each list has its largest first. The places' cycles add up to `cycles`."""

    cycles: int
    advice: Sequence[Advice]
    places: Sequence[Place]
    tensors: Sequence[Tensor]

    @property
    def functions(self) -> dict[str, int]:
        """The cycles of each function of a binary, or of each call in a module."""
        totals: dict[str, int] = {}
        for place in (each for each in self.places if each.function):
            totals[place.function] = totals.get(place.function, 0) + place.cycles
        return dict(sorted(totals.items(), key=lambda item: -item[1]))

    def to_dict(self) -> dict[str, Any]:
        """The profile as `--json` prints it."""
        lists = {
            name: [*map(asdict, getattr(self, name))] for name in ("advice", "places", "tensors")
        }
        return {"cycles": self.cycles, **lists, "functions": self.functions}

    def __str__(self) -> str:
        return "\n\n".join(["\n".join(advice_lines(self)), *map(_table_text, tables(self))])


def make_profile(
    cycles: int, advice: Iterable[Advice], places: Iterable[Place], tensors: Iterable[Tensor]
) -> Profile:
    totals: dict[Place, int] = {}
    for place in places:
        key = replace(place, cycles=0)
        totals[key] = totals.get(key, 0) + place.cycles
    merged = (replace(place, cycles=total) for place, total in totals.items() if total)
    return Profile(
        cycles=cycles,
        advice=sorted((each for each in advice if each.cycles > 0), key=lambda each: -each.cycles),
        places=sorted(merged, key=lambda each: -each.cycles),
        tensors=sorted(tensors, key=lambda each: -each.loaded_bytes - each.stored_bytes),
    )


def join_profiles(named: Sequence[tuple[str, Profile]]) -> Profile:
    """The profile of separate runs, each of which counts as a function with that name."""
    return make_profile(
        sum(each.cycles for _, each in named),
        (replace(x, text=f"in {name}, {x.text}") for name, each in named for x in each.advice),
        (replace(x, function=name) for name, each in named for x in each.places),
        (replace(x, name=f"{x.name} of {name}") for name, each in named for x in each.tensors),
    )


def advice_lines(profile: Profile) -> list[str]:
    total = max(profile.cycles, 1)
    worthwhile = [each for each in profile.advice if each.cycles >= _LEAST_SHARE * total]
    lines = [
        f"{_printable(each.text)} ({each.cycles / total:.0%} of cycles)" for each in worthwhile
    ]
    return lines[:_MOST_ADVICE] or [f"no single change would save {_LEAST_SHARE:.0%} of the cycles"]


def tables(profile: Profile, most: int = _MOST_SHOWN) -> Iterator[Table]:
    """The largest `most` rows of each list."""

    def share(cycles: int) -> list[str]:
        return [f"{cycles:,}", f"{cycles / max(profile.cycles, 1):.1%}"]

    def moved(count: int, size: int) -> str:
        return f"{size_text(count)} ({count / max(size, 1):.3g}x)" if count else "-"

    functions = [[*share(cycles), name] for name, cycles in profile.functions.items()]
    places = [[*share(x.cycles), x.activity, x.tile, x.where] for x in profile.places]
    tensors = [
        [
            size_text(x.size_bytes),
            *(moved(n, x.size_bytes) for n in (x.loaded_bytes, x.stored_bytes)),
            x.name,
        ]
        for x in profile.tensors
    ]
    for title, headings, rows in (
        ("functions", ["cycles", "share", "function"], functions),
        ("places", ["cycles", "share", "activity", "tile", "where"], places),
        ("tensors", ["size", "loaded", "stored", "tensor"], tensors),
    ):
        if rows:
            yield (
                title if len(rows) <= most else f"{most} of {len(rows):,} {title}",
                headings,
                rows[:most],
            )


def _table_text(table: Table) -> str:
    title, headings, rows = table
    lines = [headings, *([_printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    cells = (
        [
            cell.rjust(w) if n < 2 else cell.ljust(w)
            for n, (cell, w) in enumerate(zip(line, widths, strict=True))
        ]
        for line in lines
    )
    return "\n".join([title, *(f"  {'  '.join(line)}".rstrip() for line in cells)])


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else "?" for each in text)
