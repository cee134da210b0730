"""A run as one self-contained HTML page."""

import base64
import hashlib
import json
from html import escape
from importlib.resources import files
from os import PathLike
from typing import Any

from gemmini_sim._files import open_output
from gemmini_sim._report import panels
from gemmini_sim._trace.roofline import roofline
from gemmini_sim._trace.timeline import Timeline

_PROFILE_ROWS = 12
_TRACK_COLOURS = {
    "layers": "queue_full",
    "host functions": "host",
    "fences": "fence",
    "execute": "busy",
}
_TIMELINE = """<div class="tools"><button id="in" aria-label="Zoom in">+</button>
<button id="out" aria-label="Zoom out">&minus;</button><button id="all">Whole run</button>
<span id="range" class="hint"></span></div>
<canvas id="timeline" tabindex="0" role="img" aria-label="Timeline"></canvas><div id="tip"></div>
<noscript>The timeline needs JavaScript.</noscript>
<p class="hint">Drag to pan. Double-click, or scroll with Ctrl, to zoom. Where commands are too
short to tell apart, height is the share of cycles in which one is under way. Between its
commands the host runs its own code.</p>"""


def _timeline_data(timeline: Timeline) -> str:
    """JSON that is safe inside a script element. A bar's texts are indices into `texts`."""
    texts: dict[str, int] = {}

    def number(text: str) -> int:
        return texts.setdefault(text, len(texts))

    tracks: list[dict[str, Any]] = [
        {
            "name": name,
            "colour": panels.COLOURS[_TRACK_COLOURS.get(name, name)],
            "bars": [(*bar[:3], number(bar.name), number(bar.detail), *bar[5:]) for bar in bars],
        }
        for name, bars in timeline.tracks.items()
    ]
    marks = [
        {"cycle": cycle, "colour": panels.COLOURS[hazard.severity], "text": str(hazard)}
        for cycle, hazard in timeline.marks
    ]
    data = {"cycles": timeline.report.cycles, "tracks": tracks, "marks": marks, "texts": [*texts]}
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def _section(title: str, body: str) -> str:
    return f"<section><h2>{title}</h2>{body}</section>\n" if body else ""


def _body(timeline: Timeline) -> str:
    report, config = timeline.report, timeline.config
    array = f"{config.dim} &times; {config.dim} array of {config.element}"
    notes = panels.bullets(timeline.notes)
    layers = panels.layer_table(timeline.layers)
    return "".join(
        [
            f'<h1>{escape(timeline.title)}</h1><p class="hint">{array}</p>',
            _section("Summary", panels.summary(report)),
            _section("Findings", panels.findings(report)),
            _section("Profile", panels.profile(report, _PROFILE_ROWS)),
            _section("Timeline", f'{_TIMELINE}<div class="hint">{notes}</div>'),
            '<div class="pair">',
            _section("Where each unit's cycles go", panels.stalls(report)),
            _section("Roofline", roofline(timeline)),
            "</div>",
            _section("Layers", layers and f'<p class="hint">Click one to zoom to it.</p>{layers}'),
        ]
    )


def page_head(title: str, style: str, script: str) -> str:
    """The head of a page that may load nothing, and may run only `script`."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    return f"""<head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{escape(title)}</title><style>{style}</style></head>"""


def write_html(path: str | PathLike[str], timeline: Timeline) -> None:
    assets = files("gemmini_sim._trace")
    style, script = ((assets / name).read_text("utf-8") for name in ("page.css", "timeline.js"))
    page = f"""<!DOCTYPE html>
<html lang="en">{page_head(timeline.title, style, script)}
<body>{_body(timeline)}
<script type="application/json" id="data">{_timeline_data(timeline)}</script>
<script>{script}</script></body></html>
"""
    with open_output(path) as stream:
        # A file's name may not be valid Unicode.
        stream.write(page.encode(errors="replace"))
