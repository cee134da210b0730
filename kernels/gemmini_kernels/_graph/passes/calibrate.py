"""Choose each tensor's scale from the values that it takes on samples."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from gemmini_kernels._graph import ir as g
from gemmini_sim import GemminiError

Sample = Mapping[str, g.Array]
_BINS = 1 << 16
_FRACTIONS = 0.93 ** np.arange(24)
"""The parts of the least and of the greatest value that a range may keep."""


class Histogram:
    """Counts float32s by their upper 16 bits, so it needs no range beforehand."""

    def __init__(self) -> None:
        self._counts = np.zeros(_BINS, np.float32)
        self._low = self._high = 0.0
        self._samples = 0

    def add(self, values: g.Array) -> None:
        low, high = float(values.min()), float(values.max())
        if not np.isfinite([low, high]).all():
            raise GemminiError("on the calibration data it gives infinity or NaN")
        self._low, self._high = min(self._low, low), max(self._high, high)
        self._samples += 1
        bits = np.ascontiguousarray(values).view(np.uint32).ravel()
        self._counts += np.bincount(bits >> 16, minlength=_BINS)

    def quantization(self, is_symmetric: bool, clip: g.Clip) -> g.Quantization:
        """The one with the least squared error, from rounding and from clipping together.

        Few samples understate the range, so it is widened as far as the tensor's own `clip` allows.
        """
        bins = np.flatnonzero(self._counts).astype(np.uint32)
        values = (bins << 16 | 0x8000).view(np.float32).clip(self._low, self._high).astype(float)
        counts = self._counts[bins] * (bins & 0x7FFF > 0)
        lows, highs = self._low * _FRACTIONS, self._high * _FRACTIONS
        if is_symmetric:
            highs = np.maximum(highs, -lows)
            lows = -highs
        below = np.maximum(lows[:, None] - values, 0) ** 2 @ counts
        above = np.maximum(values - highs[:, None], 0) ** 2 @ counts
        steps = (highs - lows[:, None]) / (254 if is_symmetric else 255)
        errors = below[:, None] + above + counts.sum() * steps**2 / 12
        errors = np.where(np.eye(len(steps)), errors, np.inf) if is_symmetric else errors
        best = np.unravel_index(errors.argmin(), errors.shape)
        room = 1 + (self._samples > 1) / self._samples
        low, high = float(lows[best[0]]) * room, float(highs[best[1]]) * room
        low, high = max(low, min(clip.low, 0)), min(high, max(clip.high, 0))
        step = max(high, -low) / 127 if is_symmetric else (high - low) / 255
        if step < 1e-30:
            return g.Quantization.of(2.0**-20)
        return g.Quantization.of(step, 0 if is_symmetric else round(-low / step) - 128)


class Channels:
    """The mean and the root mean square of each channel of a product's left operand."""

    def __init__(self, axis: int) -> None:
        self._axis, self._count = axis, 0
        self._sums: g.Array = np.zeros((2, 1))

    def add(self, values: g.Array) -> None:
        rows = np.moveaxis(values, self._axis, 0).reshape(values.shape[self._axis], -1)
        self._sums = self._sums + np.array([rows.sum(1), np.einsum("ij,ij->i", rows, rows)])
        self._count += rows.shape[1]

    @property
    def means(self) -> g.Array:
        return np.asarray(self._sums[0] / self._count)

    @property
    def sizes(self) -> g.Array:
        return np.asarray(np.sqrt(self._sums[1] / self._count))


def observe(
    graph: g.Graph,
    observers: Iterable[tuple[g.Node, Histogram | Channels]],
    samples: Iterable[Sample],
) -> None:
    """Show each observer its node's values on each sample."""
    found: dict[g.Node, list[Histogram | Channels]] = defaultdict(list)
    for node, observer in observers:
        found[node].append(observer)

    def show(node: g.Node, values: g.Array) -> None:
        for each in found.get(node, ()):
            with g.blamed(node.label):
                each.add(values)

    for sample in samples:
        given = {graph.inputs[name]: values for name, values in sample.items()}
        for each in given.items():
            show(*each)
        g.evaluate([*found], given, show)
