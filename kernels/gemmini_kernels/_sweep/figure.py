"""A sweep's figure, as SVG: time against area, and against energy."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from html import escape
from typing import NamedTuple

from gemmini_kernels._sweep.result import Limits, Row, SweepResult, settings_of
from gemmini_sim._report import scaled_text

_PANEL, _LEFT, _RIGHT, _TOP, _BOTTOM = 480, 96, 456, 70, 370
WIDTH, HEIGHT = 2 * _PANEL, 430
_FRONT, _OTHER, _BEST = "#0b62c4", "#8b949e", "#d1510a"
_Scale = Callable[[float], float]


class Axis(NamedTuple):
    key: str
    name: str
    write: Callable[[float], str]


_AXES = (
    Axis("seconds", "time", lambda value: scaled_text(value, "s")),
    Axis("area_mm2", "area", "{:.4g} mm2".format),
    Axis("energy_joules", "energy", lambda value: scaled_text(value, "J")),
)
_FIRST_AXES = (
    Axis("cycles", "cycles", "{:,.0f}".format),
    Axis("pes", "PEs", "{:,.0f}".format),
    Axis("sram_bytes", "SRAM", lambda value: f"{value / 1024:,.4g} KiB"),
)


def axes_of(result: SweepResult) -> Sequence[Axis]:
    """The three costs of the front. A file of version 1 has others."""
    return _FIRST_AXES if result.points and "seconds" not in result.points[0] else _AXES


def _scale(values: Sequence[float], first: int, last: int) -> tuple[_Scale, list[float]]:
    """A logarithmic scale that fits `values` closely, and round numbers evenly spaced along it."""
    least = min((each for each in values if each > 0), default=1)
    low, high = math.log(least), math.log(max(*values, least))
    margin = (high - low) / 10 or 0.1
    span = high - low + 2 * margin
    digits = min(max(2, 2 - math.floor(math.log10(high - low))), 4) if high > low else 4
    ticks = {float(f"{math.exp(low + (high - low) * n / 3):.{digits}g}") for n in range(4)}

    def place(value: float) -> float:
        return round(
            first + (math.log(max(value, least / 2)) - low + margin) / span * (last - first), 1
        )

    return place, sorted(
        each for each in ticks if abs(2 * place(each) - first - last) <= abs(last - first)
    )


def text(x: float, y: float, words: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" {more}>{_escaped(words)}</text>'


def _escaped(words: str) -> str:
    return escape(re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", words))


def described(result: SweepResult, row: Row) -> str:
    figures = ", ".join(axis.write(row[axis.key]) for axis in axes_of(result))
    return f"{settings_of(result, row)}: {figures}{' (extrapolated)' * bool(row['extrapolated'])}"


def _panel(result: SweepResult, rows: list[Row], across: Axis, limit: float) -> Iterator[str]:
    time = axes_of(result)[0]
    x, x_ticks = _scale([row[across.key] for row in rows], _LEFT, _RIGHT)
    y, y_ticks = _scale([row[time.key] for row in rows], _BOTTOM, _TOP)
    for tick in x_ticks:
        yield f'<path d="M{x(tick)} {_TOP}V{_BOTTOM}" stroke="#e3e6ea"/>'
        yield text(x(tick), _BOTTOM + 18, across.write(tick))
    for tick in y_ticks:
        yield f'<path d="M{_LEFT} {y(tick)}H{_RIGHT}" stroke="#e3e6ea"/>'
        yield text(_LEFT - 6, y(tick) + 4, time.write(tick), "end")
    yield f'<path d="M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}" fill="none" stroke="{_OTHER}"/>'
    yield text(_LEFT - 6, _TOP - 10, time.name, "end")
    yield text((_LEFT + _RIGHT) / 2, _BOTTOM + 40, across.name)
    if limit < math.inf and _LEFT <= x(limit) <= _RIGHT:
        yield f'<path d="M{x(limit)} {_TOP}V{_BOTTOM}" stroke="{_BEST}" stroke-dasharray="4"/>'
    for row in sorted(rows, key=lambda row: (row is result.best, row["pareto"])):
        colour = _BEST if row is result.best else _FRONT if row["pareto"] else _OTHER
        look = f'r="{5 if row["pareto"] else 3.5}" fill="{colour}" stroke="{colour}"'
        look += ' fill-opacity="0.25"' * bool(row["extrapolated"])
        tip = _escaped(described(result, row))
        yield (
            f'<circle cx="{x(row[across.key])}" cy="{y(row[time.key])}" {look} '
            f'data-point="{row["point"]}"><title>{tip}</title></circle>'
        )


def shapes(result: SweepResult, limits: Limits) -> Iterator[str]:
    """The title and the two panels."""
    yield text(20, 30, result.title, "start", 'font-size="16" font-weight="bold"')
    rows = [row for row in result.points if row["status"] == "ok"]
    panels = zip(axes_of(result)[1:], (limits.area, limits.energy), strict=True)
    for n, (across, limit) in enumerate(panels if rows else ()):
        yield f'<g transform="translate({n * _PANEL})">'
        yield from _panel(result, rows, across, limit)
        yield "</g>"
