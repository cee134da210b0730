"""Choose each tensor's scale from the values that it takes on samples."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from math import floor, inf, log2
from typing import Protocol

import numpy as np

from gemmini_kernels._graph import ir as g
from gemmini_sim import GemminiError

Sample = Mapping[str, g.Array]
_BINS = 1 << 16
_USUAL_REACH = 16
_FRACTIONS = 0.93 ** np.arange(24)
"""The parts of the least and of the greatest value that a range may keep."""


class Observer(Protocol):
    def add(self, values: g.Array, real: g.Array | None) -> None:
        """`real` marks the values that are not those of padding tokens, if there are any."""


class Extent:
    """The least and the greatest value."""

    def __init__(self) -> None:
        self.low, self.high, self.samples = inf, -inf, 0

    def add(self, values: g.Array, real: g.Array | None) -> None:
        values = values if real is None else values[real]
        low, high = float(values.min()), float(values.max())
        if not np.isfinite([low, high]).all():
            raise GemminiError("on the calibration data it gives infinity or NaN")
        self.low, self.high = min(self.low, low), max(self.high, high)
        self.samples += 1

    @property
    def room(self) -> float:
        """The factor by which few samples are taken to understate a range."""
        return 1 + 1 / self.samples if self.samples > 1 else 1


class Histogram(Extent):
    """Counts float32s by their upper 16 bits, so it needs no range beforehand."""

    def __init__(self) -> None:
        super().__init__()
        self._counts: g.Array = np.zeros((), np.float32)

    def add(self, values: g.Array, real: g.Array | None) -> None:
        super().add(values, real)
        bits = np.ascontiguousarray(values if real is None else values[real]).view(np.uint32)
        self._counts = self._counts + np.bincount(bits.ravel() >> 16, minlength=_BINS).astype("f")

    def quantization(self, is_symmetric: bool, clip: g.Clip) -> g.Quantization:
        """The one with the least squared error, from rounding and from clipping together.

        Nothing outside `clip` needs to be told apart. With no samples, the scale is made up.
        """
        if not self.samples:
            reach = min(abs(end) or inf for end in (clip.low, clip.high, _USUAL_REACH))
            return g.Quantization.of(2.0 ** (floor(log2(max(reach, 1e-20))) - 7))
        least, most = (
            max(min(self.low, 0), min(clip.low, 0)),
            min(max(self.high, 0), max(clip.high, 0)),
        )
        bins = np.flatnonzero(self._counts).astype(np.uint32)
        values = (bins << 16 | 0x8000).view(np.float32).clip(least, most).astype(float)
        counts = self._counts[bins] * (bins & 0x7FFF > 0)
        lows, highs = least * _FRACTIONS, most * _FRACTIONS
        if is_symmetric:
            highs = np.maximum(highs, -lows)
            lows = -highs
        below = np.maximum(lows[:, None] - values, 0) ** 2 @ counts
        above = np.maximum(values - highs[:, None], 0) ** 2 @ counts
        steps = (highs - lows[:, None]) / (254 if is_symmetric else 255)
        errors = below[:, None] + above + counts.sum() * steps**2 / 12
        errors = np.where(np.eye(len(steps)), errors, np.inf) if is_symmetric else errors
        best = np.unravel_index(errors.argmin(), errors.shape)
        low, high = float(lows[best[0]]) * self.room, float(highs[best[1]]) * self.room
        low, high = max(low, min(clip.low, 0)), min(high, max(clip.high, 0))
        step = max(high, -low) / 127 if is_symmetric else (high - low) / 255
        if step < 1e-30:
            return g.Quantization.of(2.0**-20)
        return g.Quantization.of(step, 0 if is_symmetric else round(-low / step) - 128)


class Channels:
    """The mean, the root mean square and the largest size of each channel."""

    def __init__(self, axis: int) -> None:
        self._axis, self._count = axis, 0
        self._sums: g.Array = np.zeros((2, 1))
        self.peaks: g.Array = np.zeros(1)

    def _rows(self, values: g.Array) -> g.Array:
        return np.moveaxis(values, self._axis, 0).reshape(values.shape[self._axis], -1)

    def add(self, values: g.Array, real: g.Array | None) -> None:
        rows = self._rows(values)
        if real is not None and (kept := self._rows(real).all(0)).any():
            rows = rows[:, kept]
        self._sums = self._sums + np.array([rows.sum(1), np.einsum("ij,ij->i", rows, rows)])
        self.peaks = np.maximum(self.peaks, np.maximum(rows.max(1), -rows.min(1)))
        self._count += rows.shape[1]

    @property
    def means(self) -> g.Array:
        return np.asarray(self._sums[0] / self._count)

    @property
    def sizes(self) -> g.Array:
        return np.asarray(np.sqrt(self._sums[1] / self._count))


def with_other_padding(graph: g.Graph, sample: Sample) -> Sample | None:
    """The sample with other tokens where its attention mask is 0. Real tokens' values stay."""
    masks = g.ordered(x.inputs[3] for x in graph.nodes if isinstance(x.op, g.Attention))
    whole = {name: x for name, x in sample.items() if x.dtype.kind in "iub"}
    for name, mask in whole.items():
        if graph.inputs[name] in masks and np.unique(mask).tolist() == [0, 1]:
            tokens = {n: x for n, x in whole.items() if x.shape == mask.shape and x.max() > 1}
            others = {n: np.where(mask, x, np.where(x > 0, x - 1, 1)) for n, x in tokens.items()}
            return {**sample, **others} if others else None
    return None


def values_of(
    graph: g.Graph,
    nodes: Collection[g.Node],
    sample: Sample,
    show: Callable[[g.Node, g.Array, g.Array | None], object],
) -> None:
    """Show each node's values, and which of them are not those of padding tokens."""
    others: dict[g.Node, g.Array] = {}
    if changed := with_other_padding(graph, sample):
        given = {graph.inputs[name]: values for name, values in changed.items()}
        others = dict(zip(nodes, g.evaluate([*nodes], given), strict=True))

    def one(node: g.Node, values: g.Array) -> None:
        if node in nodes:
            real = values == others[node] if others else None
            with g.blamed(node.label):
                show(node, values, real if real is not None and real.any() else None)

    given = {graph.inputs[name]: values for name, values in sample.items()}
    for each in given.items():
        one(*each)
    g.visit(nodes, given, one)


def observe(
    graph: g.Graph, observers: Iterable[tuple[g.Node, Observer]], samples: Iterable[Sample]
) -> None:
    found: dict[g.Node, list[Observer]] = defaultdict(list)
    for node, observer in observers:
        found[node].append(observer)

    def show(node: g.Node, values: g.Array, real: g.Array | None) -> None:
        for observer in found[node]:
            observer.add(values, real)

    for sample in samples:
        values_of(graph, found.keys(), sample, show)
