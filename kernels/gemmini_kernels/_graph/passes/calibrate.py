"""Choose each tensor's scale from the values that it takes on samples."""

from collections.abc import Collection, Iterable, Mapping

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

    def add(self, values: g.Array) -> None:
        low, high = float(values.min()), float(values.max())
        if not np.isfinite([low, high]).all():
            raise GemminiError("on the calibration data it gives infinity or NaN")
        self._low, self._high = min(self._low, low), max(self._high, high)
        bits = np.ascontiguousarray(values).view(np.uint32).ravel()
        self._counts += np.bincount(bits >> 16, minlength=_BINS)

    def quantization(self, is_symmetric: bool) -> g.Quantization:
        """The one with the least squared error, from rounding and from clipping together."""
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
        if (step := float(steps[best])) < 1e-30:
            return g.Quantization.of(2.0**-20)
        return g.Quantization.of(
            step, 0 if is_symmetric else round(-float(lows[best[0]]) / step) - 128
        )


def histograms(
    graph: g.Graph, nodes: Collection[g.Node], samples: Iterable[Sample]
) -> dict[g.Node, Histogram]:
    found = {node: Histogram() for node in nodes}

    def observe(node: g.Node, values: g.Array) -> None:
        if node in found:
            with g.blamed(node.label):
                found[node].add(values)

    for sample in samples:
        given = {graph.inputs[name]: values for name, values in sample.items()}
        for each in given.items():
            observe(*each)
        g.evaluate(graph.roots, given, observe)
    return found
