"""Quantised additions and changes of scale, as a `WeightedSum` where that is within one step."""

from collections.abc import Sequence

import numpy as np

from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.passes.views import behind
from gemmini_kernels._graph.place.store import SLACK, StorePath, Target


def _whole_weights(scales: g.Array) -> tuple[g.Array, float, float]:
    """The int8 weights and unit whose products best match `scales`, and the total error."""
    # Weights under 64 can be doubled at no loss, and large ones give the offset finer steps.
    units = np.abs(scales).max() / np.arange(127, 63, -1)
    weights = np.round(scales / units[:, None])
    units = np.abs(scales).sum() / np.abs(weights).sum(axis=1)
    errors = np.abs(weights * units[:, None] - scales).sum(axis=1)
    best = np.argmin(errors.round(15))
    return weights[best], float(units[best]), float(errors[best])


def weighted_sum(terms: Sequence[tuple[g.Node, int]], target: Target) -> g.Node | None:
    """The sum of arrays, each with a sign, if the accelerator can get it within one step."""
    shape, step = terms[0][0].shape, target.numbers
    origins = [found for x, _ in terms if x.shape == shape and (found := g.int8_origin(x))]
    numbers = [q.numbers for _, q in origins if q.numbers]
    if not step or len(numbers) < len(terms):
        return None
    scales, zeros = np.array(numbers).T
    scales *= [sign for _, sign in terms]
    weights, unit, error = _whole_weights(scales)
    constant = -float(scales @ zeros)
    clipped = StorePath.to(target, unit, constant)
    path = clipped or StorePath.to(target.unclipped, unit, constant)
    if not path or 128 * error / step[0] > 2 * SLACK:
        return None
    op = g.OnArray(g.WeightedSum(tuple(map(int, weights))), (path.scale,), path.relu)
    inputs = *(integers for integers, _ in origins), g.constant(path.offset, "int32")
    result = g.Node(op, inputs, shape, "int8")
    return result if clipped else g.clip(result, *target.limits)


def requantized(x: g.Node, target: Target, may_use_array: bool = True) -> g.Node:
    """Quantise `x`. Where it can, the accelerator rescales int8 values that are in memory."""
    if not (found := g.int8_origin(x)) or not target.numbers:
        return target.quantize(x)
    is_same = found[1].numbers == target.numbers
    viewed = behind(found[0], passes=lambda each: isinstance(each.op, g.Transpose | g.Reshape))
    in_memory = viewed and isinstance(viewed.core.op, g.Input | g.OnArray)
    is_wanted = may_use_array and in_memory and (not is_same or target.limits == (0, 127))
    if is_wanted and (result := weighted_sum([(x, 1)], target)):
        return result
    return g.clip(found[0], *target.limits) if is_same else target.quantize(x)
