"""The roofline, as SVG: MACs per cycle against MACs per byte, on logarithmic axes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

from gemmini_sim._report.panels import COLOURS, Layer
from gemmini_sim._trace.timeline import Timeline

_WIDTH, _HEIGHT = 460, 310
_LEFT, _RIGHT, _TOP, _BOTTOM = 54, 444, 12, 266


class _Path(NamedTuple):
    """A path by which bytes reach the array. Each has its own roof."""

    traffic_key: str
    words: str
    bytes_per_cycle: int
    colour: str
    radius: float
    """The radius of its dots. The paths' radii differ, so that both show where they coincide."""


@dataclass(frozen=True)
class _Axis:
    """Maps the values from `low` to `high` logarithmically onto the pixels `first` to `last`."""

    low: float
    high: float
    first: int
    last: int

    def __call__(self, value: float) -> float:
        share = math.log(value / self.low, self.high / self.low)
        return round(self.first + share * (self.last - self.first), 1)

    def ticks(self) -> Iterator[tuple[float, str]]:
        powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)))
        steps = (1, 2, 5) if self.high < 500 * self.low else (1,)
        for power in powers[:: 1 + len(powers) // 8]:
            for value in (step * 10**power for step in steps):
                if self.low <= value <= self.high:
                    yield self(value), f"{value:,g}" if abs(power) < 5 else f"{value:.0e}"


def _grid(x: _Axis, y: _Axis) -> Iterator[str]:
    yield f'<path class="grid" fill="none" d="M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}"/>'
    for at, label in x.ticks():
        yield f'<path class="grid" d="M{at} {_TOP}V{_BOTTOM}"/>'
        yield f'<text x="{at}" y="{_BOTTOM + 16}" text-anchor="middle">{label}</text>'
    for at, label in y.ticks():
        yield f'<path class="grid" d="M{_LEFT} {at}H{_RIGHT}"/>'
        yield f'<text x="{_LEFT - 6}" y="{at + 4}" text-anchor="end">{label}</text>'
    yield (
        f'<text x="{(_LEFT + _RIGHT) // 2}" y="{_HEIGHT - 6}" text-anchor="middle">MACs per byte'
        f'</text><text transform="translate(12 {_BOTTOM // 2}) rotate(-90)" text-anchor="middle">'
        "MACs per cycle</text>"
    )


def _roof(path: _Path, peak: int, x: _Axis, y: _Axis) -> str:
    rate = path.bytes_per_cycle
    foot = max(x.low, y.low / rate)
    line = f"M{x(foot)} {y(foot * rate)}L{x(peak / rate)} {y(peak)}H{_RIGHT}"
    return f'<path d="{line}" fill="none" stroke="{path.colour}" stroke-width="2"/>'


def _place(layer: Layer, path: _Path) -> tuple[float, float]:
    return layer.macs / layer.traffic[path.traffic_key], layer.macs / layer.cycles


def _dot(layer: Layer, path: _Path, x: _Axis, y: _Axis, *, is_whole: bool) -> str:
    intensity, speed = _place(layer, path)
    look = f'r="{path.radius}" opacity=".65"'
    if is_whole:
        look = f'r="{2 * path.radius}" stroke="currentColor"'
    return (
        f'<circle cx="{x(intensity)}" cy="{y(speed)}" fill="{path.colour}" {look}><title>'
        f"{escape(layer.name)}: {speed:,.1f} MACs per cycle, {intensity:,.1f} per byte {path.words}"
        "</title></circle>"
    )


def roofline(timeline: Timeline) -> str:
    """Two roofs, and under each a dot for the run and for each layer that multiplies."""
    config, report, peak = timeline.config, timeline.report, timeline.config.dim**2
    paths = (
        _Path("loaded_bytes", "loaded by the DMA", config.dma_bus_bytes, COLOURS["load"], 4),
        _Path("dram_read_bytes", "read from DRAM", config.dram_bus_bytes, COLOURS["store"], 2.5),
    )
    cycles, macs = report.cycles or 0, report.macs or 0
    whole = Layer(name="the whole run", start=0, cycles=cycles, macs=macs, traffic=report.traffic)
    dots = [
        (layer, path)
        for layer in (*timeline.layers, whole)
        for path in paths
        if layer.macs and layer.cycles and layer.traffic.get(path.traffic_key)
    ]
    if not dots:
        return '<p class="hint">The array multiplied nothing that was loaded.</p>'
    intensities, speeds = zip(*(_place(*dot) for dot in dots), strict=True)
    across = [*intensities, *(peak / path.bytes_per_cycle for path in paths)]
    x = _Axis(min(across) / 4, max(across) * 2, _LEFT, _RIGHT)
    y = _Axis(min(*speeds, peak / 2) / 2, peak * 1.5, _BOTTOM, _TOP)
    shapes = [
        *_grid(x, y),
        *(_roof(path, peak, x, y) for path in paths),
        f'<text x="{_RIGHT - 4}" y="{y(peak) - 8}" text-anchor="end">peak {peak:,}</text>',
        *(_dot(layer, path, x, y, is_whole=layer is whole) for layer, path in dots),
    ]
    keys = "".join(
        f'<span style="color:{path.colour}">&#9679;</span> bytes {path.words}, '
        f"at most {path.bytes_per_cycle} a cycle<br>"
        for path in paths
    )
    sizes = "Large dots are the whole run, and small ones its layers." * bool(timeline.layers)
    return (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="Roofline">'
        f'{"".join(shapes)}</svg><p class="hint">{keys}{sizes}</p>'
    )
