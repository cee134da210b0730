"""A sweep's picture: an HTML page, or its figure alone as SVG."""

from collections.abc import Iterable, Iterator
from html import escape
from importlib.resources import files
from pathlib import Path

from gemmini_kernels._sweep import figure
from gemmini_kernels._sweep.grid import spelled
from gemmini_kernels._sweep.result import Limits, Row, SweepResult
from gemmini_sim import GemminiError
from gemmini_sim._files import open_output
from gemmini_sim._report import ESTIMATES
from gemmini_sim._trace import page_head

MARK = 'class="gemmini-sweep"'
"""Identifies a file as a sweep's plot, which a later sweep may replace."""
_MOST_KEYS, _LINE = 30, 18
_STYLE = (
    "body{font:15px/1.4 system-ui,sans-serif;color:#1c2128;background:#fff;max-width:60em;"
    "margin:1em auto;padding:0 1em}svg{width:100%;height:auto}circle,tbody tr{cursor:pointer}"
    "circle.chosen{stroke:#000;stroke-width:3}tr.chosen{background:#0b62c422}"
    "table{border-collapse:collapse;font-size:.9em}td,th{padding:.2em .6em;text-align:right;"
    "border-bottom:1px solid #8884;white-space:nowrap}td:last-child,th:last-child{text-align:left}"
    "#detail{position:sticky;top:0;background:#f3f5f7;padding:.6em 1em;white-space:pre-wrap;"
    "min-height:4.2em}"
)


def check_plot(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm", ".svg", ""):
        raise GemminiError(f"the plot is HTML or SVG, so it cannot be called {path}")


def write_plot(path: Path, result: SweepResult, limits: Limits) -> None:
    is_page = path.suffix.lower().startswith(".htm")
    with open_output(path) as stream:
        stream.write((_page if is_page else _drawing)(result, limits).encode(errors="replace"))


def caveats(result: SweepResult, rows: Iterable[Row]) -> Iterator[str]:
    timed = [row for row in rows if row["status"] == "ok"]
    if any("seconds" in row for row in timed):
        yield f"Energy and area are estimates {ESTIMATES}."
    if any(row["extrapolated"] for row in timed):
        yield "Extrapolated: a parameter is outside the values that were measured on the RTL."
    if any(_is_untuned(result, row) for row in timed):
        yield "Untuned: only the fastest points were tuned, which might save these several percent."


def _is_untuned(result: SweepResult, row: Row) -> bool:
    return bool(result.best and row.get("budget", 0) < result.best.get("budget", 0))


def cells_of(result: SweepResult, rows: Iterable[Row]) -> Iterator[list[str]]:
    """A table's headings, and then its rows. The last cell has remarks."""
    axes = [axis for axis in figure.axes_of(result) if axis.key != "cycles"]
    yield [*result.parameters, "cycles", "utilisation", *(axis.name for axis in axes), ""]
    for row in rows:
        figures = ["-" if row.get(x.key) is None else x.write(row[x.key]) for x in axes]
        counts, remarks = ["-", "-"], [row["reason"] or "over the area, so not simulated"]
        if row["status"] == "ok":
            counts = [f"{row['cycles']:,}", f"{row.get('utilization') or 0:.1%}"]
            remarks = ["best"] * (row is result.best) + ["Pareto-optimal"] * bool(row["pareto"])
            remarks += ["untuned"] * _is_untuned(result, row)
            remarks += [f"extrapolated {x}" for x in row.get("extrapolated_parameters", "").split()]
        yield [
            *(spelled(row[key]) for key in result.parameters),
            *counts,
            *figures,
            ", ".join(remarks),
        ]


def _legend(result: SweepResult) -> list[str]:
    if not any(row["status"] == "ok" for row in result.points):
        return ["No point was simulated."]
    costs = "{}, {} and {}".format(*(axis.name for axis in figure.axes_of(result)))
    return [
        f"Blue: no other point is as good in {costs}, and better in one. The axes are logarithmic.",
        "Orange: the fastest point within the limits. Hollow: extrapolated.",
        *caveats(result, result.points),
    ]


def _svg(shapes: Iterable[str], height: int) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {MARK} width="{figure.WIDTH}" height="{height}" '
        f'viewBox="0 0 {figure.WIDTH} {height}" font-family="sans-serif" font-size="12" '
        'fill="#1c2128">\n<rect width="100%" height="100%" fill="#fff"/>\n'
        + "\n".join(shapes)
        + "\n</svg>\n"
    )


def _drawing(result: SweepResult, limits: Limits) -> str:
    keys = [figure.described(result, row) for row in result.points if row["pareto"]]
    keys[_MOST_KEYS:] = [f"and {len(keys) - _MOST_KEYS:,} more"] * (len(keys) > _MOST_KEYS)
    lines = [*_legend(result), *keys]
    texts = (figure.text(20, figure.HEIGHT + _LINE * n, x, "start") for n, x in enumerate(lines, 1))
    return _svg([*figure.shapes(result, limits), *texts], figure.HEIGHT + _LINE * (len(lines) + 1))


def _detail(result: SweepResult, row: Row) -> str:
    if row["status"] != "ok":
        return ""
    lines = [f"Point {row['point']}, {figure.described(result, row)}"]
    for name in ("energy", "area"):
        parts = row.get(f"{name}_by_component", {})
        if total := sum(each or 0 for each in parts.values()):
            shares = (f"{(each or 0) / total:.0%} {key}" for key, each in parts.items())
            lines.append(f"{name}: {', '.join(shares)}")
    lines += (f"{each['name']}: {each['cycles']:,} cycles" for each in row.get("workloads", ()))
    return "\n".join(lines)


def _page(result: SweepResult, limits: Limits) -> str:
    headings, *lines = cells_of(result, result.points)

    def cells(tag: str, texts: list[str]) -> str:
        return "".join(f"<{tag}>{escape(each)}</{tag}>" for each in texts)

    rows = "\n".join(
        f'<tr tabindex="0" data-point="{row["point"]}" '
        f'data-detail="{escape(_detail(result, row) or line[-1])}">{cells("td", line)}</tr>'
        for row, line in zip(result.points, lines, strict=True)
    )
    script = files("gemmini_kernels._sweep").joinpath("page.js").read_text("utf-8")
    return f"""<!DOCTYPE html>
<html lang="en" {MARK}>{page_head(result.title, _STYLE, script)}<body>
{_svg(figure.shapes(result, limits), figure.HEIGHT)}
<div id="detail" aria-live="polite">Point at a dot or a row, or tap it, to see its settings.</div>
<p>{"<br>".join(map(escape, _legend(result)))}</p>
<div style="overflow-x:auto"><table><thead><tr>{cells("th", headings)}</tr></thead>
<tbody>{rows}</tbody></table></div>
<script>{script}</script></body></html>
"""
