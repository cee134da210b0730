"""The Pareto plot, as SVG: cycles against PEs, and against SRAM."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from html import escape
from typing import Any

MARK = 'class="gemmini-sweep"'
"""Identifies a file as a sweep's plot, which a later sweep may replace."""
EXTRAPOLATED = "Extrapolated: a parameter is outside the values that were measured on the RTL."
_PANEL, _LEFT, _RIGHT, _TOP, _BOTTOM = 480, 96, 456, 70, 370
_LEGEND, _LINE = 450, 18
_MOST_KEYS, _MOST_TICKS = 30, 8
_FRONT, _OTHER = "#0b62c4", "#8b949e"
_Row = dict[str, Any]
_Scale = Callable[[float], float]


def _scale(values: Sequence[float], first: int, last: int) -> _Scale:
    """A logarithmic scale that fits `values` closely, since they may lie within a few percent."""
    low, high = math.log(min(values)), math.log(max(values))
    margin = (high - low) / 10 or 0.1
    span = high - low + 2 * margin
    return lambda value: round(first + (math.log(value) - low + margin) / span * (last - first), 1)


def _round_numbers(low: int, high: int) -> list[int]:
    """Round tick values, about evenly spaced on a logarithmic axis."""
    digits = max(2, 2 - math.floor(math.log10(high / low - 1))) if high > low else len(str(low))
    spaced = (low * (high / low) ** (n / 4) for n in range(5))
    return sorted({int(float(f"{value:.{digits}g}")) for value in spaced})


def _text(x: float, y: float, words: str, anchor: str = "middle", more: str = "") -> str:
    words = escape(re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", words))
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" {more}>{words}</text>'


def _axes(costs: list[float], cycles: list[int], x: _Scale, y: _Scale) -> Iterator[str]:
    labelled = -math.inf
    for cost in sorted(set(costs)):
        if x(cost) - labelled >= (_RIGHT - _LEFT) / _MOST_TICKS:
            labelled = x(cost)
            yield f'<path d="M{x(cost)} {_TOP}V{_BOTTOM}" stroke="#e3e6ea"/>'
            yield _text(x(cost), _BOTTOM + 18, f"{cost:,.10g}")
    for tick in _round_numbers(min(cycles), max(cycles)):
        yield f'<path d="M{_LEFT} {y(tick)}H{_RIGHT}" stroke="#e3e6ea"/>'
        yield _text(_LEFT - 6, y(tick) + 4, f"{tick:,}", "end")
    yield f'<path d="M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}" fill="none" stroke="{_OTHER}"/>'
    yield _text(_LEFT - 6, _TOP - 10, "cycles", "end")


def _cycles(row: _Row) -> str:
    return f"{row['cycles']:,} cycles{' (extrapolated)' if row['extrapolated'] else ''}"


def _panel(rows: list[_Row], labels: list[str], costs: list[float], name: str) -> Iterator[str]:
    cycles = [max(row["cycles"], 1) for row in rows]
    x, y = _scale(costs, _LEFT, _RIGHT), _scale(cycles, _BOTTOM, _TOP)
    yield from _axes(costs, cycles, x, y)
    yield _text((_LEFT + _RIGHT) / 2, _BOTTOM + 40, name)
    steps: list[tuple[float, int]] = []
    for cost, time in sorted(zip(costs, cycles, strict=True)):
        if not steps or time < steps[-1][1]:
            steps.append((cost, time))
    stairs = "".join(f"H{x(cost)}V{y(time)}" for cost, time in steps)
    start = f"M{x(steps[0][0])} {y(steps[0][1])}"
    yield f'<path d="{start}{stairs}H{_RIGHT}" fill="none" stroke="{_FRONT}" stroke-width="1.5"/>'
    numbered = set()
    for n in sorted(range(len(rows)), key=lambda n: rows[n]["pareto"]):
        row, at = rows[n], (x(costs[n]), y(cycles[n]))
        look = f'r="5" fill="{_FRONT}"' if row["pareto"] else f'r="3.5" fill="{_OTHER}"'
        look += ' fill-opacity="0.25" stroke="#1c2128"' if row["extrapolated"] else ""
        tip = escape(f"{labels[n]}: {_cycles(row)}")
        yield f'<circle cx="{at[0]}" cy="{at[1]}" {look}><title>{tip}</title></circle>'
        if row["pareto"] and (cell := (at[0] // 16, at[1] // 12)) not in numbered:
            numbered.add(cell)
            yield _text(at[0] - 8, at[1] + 14, str(row["point"]), "end", f'fill="{_FRONT}"')


def pareto_plot(title: str, rows: list[_Row], labels: list[str]) -> str:
    """The SVG text for the legal rows of a finished sweep. `labels` has each row's settings."""
    panels = {
        "PEs (dim squared)": [row["pes"] for row in rows],
        "KiB of SRAM (scratchpad and accumulator)": [row["sram_bytes"] / 1024 for row in rows],
    }
    best = [pair for pair in zip(rows, labels, strict=True) if pair[0]["pareto"]]
    keys = [f"{row['point']}: {label}, {_cycles(row)}" for row, label in best]
    keys[_MOST_KEYS:] = [f"and {len(keys) - _MOST_KEYS:,} more"] * (len(keys) > _MOST_KEYS)
    hint = "Blue: no other point is as good in cycles, PEs and SRAM, and better in one."
    shapes = [_text(20, 30, title, "start", 'font-size="16" font-weight="bold"')]
    for n, (name, costs) in enumerate(panels.items() if rows else ()):
        shapes += [f'<g transform="translate({n * _PANEL})">', *_panel(rows, labels, costs, name)]
        shapes.append("</g>")
    keys[:0] = [f"Hollow. {EXTRAPOLATED}"] * any(row["extrapolated"] for row in rows)
    lines = [f"{hint} The axes are logarithmic.", *keys] if rows else ["No point is legal."]
    shapes += [_text(20, _LEGEND + n * _LINE, line, "start") for n, line in enumerate(lines)]
    width, height = 2 * _PANEL, _LEGEND + len(lines) * _LINE
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {MARK} width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#1c2128">\n'
        '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )
