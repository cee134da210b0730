"""Attention in integers: products on the array, and softmax by tables or on the normaliser."""

from dataclasses import replace
from math import sqrt

import numpy as np

from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.quantize.calibrate import Extent
from gemmini_kernels._operators.normalize import Normalize

_REACH = 5.6
"""A score this far below its row's greatest has a weight that rounds to 0."""
_MASKED, _ENTRIES = -512, 1024
"""What a mask adds at least, in steps; and so how far a score can be from its row's greatest."""


def row_maxima(node: g.Node, op: g.Attention) -> g.Node:
    """What calibration must see of the scores. A row that is wholly masked counts as 0."""
    top = g.reduce("max", op.scores(node), [node.rank - 1])
    return g.where(top > -1e3, top, 0)


def _whole(x: g.Node, low: int, high: int) -> g.Node:
    return g.apply("round", g.clip(x, low, high)).astype("int32")


def on_host(node: g.Node, op: g.Attention, maxima: Extent, keeps_sums: bool) -> g.Node:
    """Scores are int8, and the mask is added to those. The division waits for the next product."""
    q, k, v, mask = node.inputs
    low, high = (maxima.low, maxima.high) if maxima.samples else (0, 0)
    spare = (high - low) * (maxima.room - 1) / 2
    low, high, last = low - spare - _REACH, high + spare, [node.rank - 1]
    step = (high - low) / 255
    scores = g.Quantization.of(step).quantize(g.matmul(q, k) * op.scale + (-low - 128 * step))
    if g.is_bias(mask):
        offsets = _whole(mask / step, _MASKED, 255).astype("int16")
        # Adding twice is quicker than storing the sum.
        first, second = (scores.astype("int32") + offsets.astype("int32") for _ in range(2))
        distances = g.apply("bit_and", g.reduce("max", first, last) - second, _ENTRIES - 1)
    else:
        top = g.reduce("max", scores, last)
        distances = (top.astype("int32") - scores.astype("int32")).astype("uint8")
    table = 127 * np.exp(-step * np.arange(_ENTRIES if g.is_bias(mask) else 256))
    if not keeps_sums:
        powers = g.gathered(g.constant(table, "float32"), distances)
        unit = g.Quantization.of(1 / 127)
        return g.matmul(unit.dequantize(unit.quantize(powers / g.reduce("add", powers, last))), v)
    unit = g.Quantization.of()
    powers = unit.dequantize(g.gathered(g.constant(table.round(), "int8"), distances))
    ones = unit.dequantize(g.constant(np.ones((scores.shape[-1], 1)), "int8"))
    return g.matmul(powers, v) * (1 / g.matmul(powers, ones, counted=False))


def least_unit(keys: int) -> float:
    """With finer steps of its scores, the normaliser's sum of a row could overflow."""
    return max(sqrt(3 * keys / 2**31), 2.0**-11) * 1.001


def on_normalizer(node: g.Node, op: g.Attention, unit: float) -> g.Node:
    """The mask is the first product's bias. `unit` is the real value of a step of its sums."""
    q, k, v, mask = node.inputs
    bias = _whole(mask / unit, -(1 << 24), 1 << 24) if g.is_bias(mask) else None
    sums = g.matmul(_integers(q), _integers(k), bias)
    problem = Normalize.softmax(sums.shape, "int32", unit)
    weights = g.Node(g.Normalizer(problem), (sums,), sums.shape, "int8")
    return g.matmul(g.Quantization.of(1 / 127).dequantize(weights), v)


def _integers(x: g.Node) -> g.Node:
    """Views of a symmetric dequantisation, as the same views of its integers."""
    if found := g.origin(x):
        return g.Quantization.of().dequantize(found[0], "int32")
    others = (each.astype("int32") for each in x.inputs[1:])
    return replace(x, inputs=(_integers(x.inputs[0]), *others), dtype="int32")
