"""The HTML panels that the page and a notebook share.

Their styles are inline and their text takes the colour of its surroundings, so they neither change
a notebook's page nor clash with its theme. Whatever text they are given is escaped.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape

from gemmini_sim._report.figures import ACTIVITIES, Figures, table_rows
from gemmini_sim._report.profile import advice_lines, tables
from gemmini_sim._report.units import size_text

COLOURS = {
    "busy": "#2f9e6e",
    "load": "#3b86d6",
    "execute": "#8bc9a5",
    "store": "#e0962b",
    "host": "#9a72d0",
    "bank_conflict": "#a9683f",
    "weights": "#35b5c4",
    "pipeline": "#c9b93c",
    "queue_full": "#8795a8",
    "fence": "#d9679f",
    "done": "#8883",
    "error": "#e5484d",
    "warning": "#d99a00",
}
"""Each colour is legible on white and on black."""
_CELL = "padding:.2em 1.2em .2em 0;background:none;vertical-align:top"
_TABLE = "border-collapse:collapse;font:inherit;color:inherit;margin:0;table-layout:auto"
_RULE = "border-bottom:1px solid #8884"


@dataclass(frozen=True, kw_only=True)
class Layer:
    """A named stretch of a run."""

    name: str
    start: int
    """In the machine's cycles."""
    cycles: int
    macs: int = 0
    utilization: float = 0.0
    kind: str = ""
    bound: str = ""
    """A word or two on what bounds it."""
    traffic: Mapping[str, int] = field(default_factory=dict)
    """Its share of `Report.traffic`."""


def _labelled(rows: Iterable[tuple[str, str]], width: str = "auto") -> str:
    """A table with a label and its HTML on each row."""
    body = "".join(
        f'<tr style="background:none"><th style="{_CELL};text-align:left;font-weight:400;'
        f'opacity:.7;white-space:nowrap;width:6.5em">{escape(label)}</th>'
        f'<td style="{_CELL};padding-right:0;text-align:left">{markup}</td></tr>'
        for label, markup in rows
    )
    return f'<table style="{_TABLE};width:{width}">{body}</table>'


def summary(report: Figures) -> str:
    rows = table_rows(report)
    return _labelled((label, escape(text)) for label, text in rows if label not in report.units)


def _unit(spent: Mapping[str, int], cycles: int) -> str:
    order = sorted(spent, key=lambda name: (name != "busy", name == "done", -spent[name]))
    pieces = keys = ""
    for name in (name for name in order if spent[name] > 0):
        colour, words = COLOURS[name], f"{spent[name] / cycles:.1%} {ACTIVITIES[name]}"
        pieces += (
            f'<div title="{words}: {spent[name]:,} cycles" '
            f'style="flex:{spent[name]} 0 0;background:{colour}"></div>'
        )
        if spent[name] * 2000 > cycles:
            keys += (
                '<span style="white-space:nowrap;margin-right:1em">'
                f'<span style="color:{colour}">&#9632;</span> {words}</span> '
            )
    return (
        '<div style="display:flex;height:1.1em;margin-top:.2em;border-radius:3px;overflow:hidden">'
        f'{pieces}</div><div style="font-size:.85em;margin:.2em 0 .5em">{keys}</div>'
    )


def stalls(report: Figures) -> str:
    """For each unit, a bar that divides its cycles by activity."""
    if not (cycles := report.cycles):
        return ""
    return _labelled(((unit, _unit(spent, cycles)) for unit, spent in report.units.items()), "100%")


def findings(report: Figures) -> str:
    return "".join(
        f'<pre style="border-left:4px solid {COLOURS[hazard.severity]};background:#8881;'
        "color:inherit;margin:.6em 0;padding:.5em .8em;font-size:.85em;white-space:pre-wrap;"
        f'overflow-wrap:anywhere">{escape(str(hazard))}</pre>'
        for hazard in report.hazards
    )


def _layer_cells(layer: Layer, total: int) -> list[str]:
    sizes = (layer.traffic.get(key, 0) for key in ("loaded_bytes", "stored_bytes"))
    return [
        layer.name,
        layer.kind,
        layer.bound,
        f"{layer.cycles:,}",
        f"{layer.cycles / total:.1%}",
        f"{layer.macs:,}",
        f"{layer.utilization:.1%}",
        *map(size_text, sizes),
    ]


def _cell(tag: str, style: str, text: str) -> str:
    return f'<{tag} style="{style}">{escape(text)}</{tag}>'


def _layer_row(tag: str, cells: Sequence[str], attributes: str) -> str:
    name, words = "left;min-width:9em;overflow-wrap:anywhere", "left;white-space:nowrap"
    aligns = [name, words, words, *["right;white-space:nowrap"] * (len(cells) - 3)]
    row = "".join(
        _cell(tag, f"{_CELL};{_RULE};text-align:{align}", text)
        for text, align in zip(cells, aligns, strict=True)
    )
    return f"<tr {attributes}>{row}</tr>"


def layer_table(layers: Sequence[Layer]) -> str:
    """A table of layers, with a bar behind each row in proportion to the layer's cycles."""
    if not layers:
        return ""
    titles = "layer", "kind", "bound by", "cycles", "share", "MACs", "utilisation", "in", "out"
    total, longest = (max(of(layer.cycles for layer in layers), 1) for of in (sum, max))
    rows = "".join(
        _layer_row(
            "td",
            _layer_cells(layer, total),
            f'data-start="{layer.start}" data-cycles="{layer.cycles}" style="background:'
            f'linear-gradient(90deg,#3b86d622 {layer.cycles / longest:.1%},#0000 0)"',
        )
        for layer in layers
    )
    return (
        f'<div style="overflow-x:auto"><table style="{_TABLE};width:100%;font-size:.9em;'
        f'font-variant-numeric:tabular-nums"><thead>{_layer_row("th", titles, "")}</thead>'
        f"<tbody>{rows}</tbody></table></div>"
    )


def bullets(notes: Sequence[str]) -> str:
    items = "".join(f"<li>{escape(note)}</li>" for note in notes)
    return items and f'<ul style="margin:.3em 0;padding-left:1.2em">{items}</ul>'


def profile(report: Figures, most_rows: int) -> str:
    """The advice, and then the largest rows of each of the profile's tables."""
    if report.profile is None:
        return ""

    def row(tag: str, cells: Sequence[str]) -> str:
        style = f"{_CELL};{_RULE};overflow-wrap:break-word;text-align:"
        aligned = (
            (text, "right;white-space:nowrap" if n < 2 else "left") for n, text in enumerate(cells)
        )
        return f"<tr>{''.join(_cell(tag, style + align, text) for text, align in aligned)}</tr>"

    return bullets(advice_lines(report.profile)) + "".join(
        f'<div style="overflow-x:auto;margin-top:.8em"><table style="{_TABLE};font-size:.9em">'
        f'<caption style="text-align:left;opacity:.7">{title}</caption>{row("th", headings)}'
        f"{''.join(row('td', each) for each in rows)}</table></div>"
        for title, headings, rows in tables(report.profile, most_rows)
    )


def notebook_card(report: Figures, layers: Sequence[Layer] = (), notes: Sequence[str] = ()) -> str:
    """The HTML for a `_repr_html_` method."""
    parts = [summary(report), bullets(notes), stalls(report), findings(report)]
    parts += profile(report, 8), layer_table(layers)
    body = "".join(f'<div style="margin:.6em 0">{part}</div>' for part in parts if part)
    return f'<div style="max-width:60em;line-height:1.4">{body}</div>'
