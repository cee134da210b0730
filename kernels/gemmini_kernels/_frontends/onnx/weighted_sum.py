"""Quantised additions and changes of scale, as a `WeightedSum` where that is within one step."""

from collections.abc import Sequence
from dataclasses import asdict
from math import prod

import numpy as np
from numpy.typing import NDArray

from gemmini_kernels._frontends.onnx import quantization
from gemmini_kernels._frontends.onnx.lazy import Lazy
from gemmini_kernels._frontends.onnx.quantization import StorePath, Target, as_int8, quantize
from gemmini_kernels._operators.weighted_sum import WeightedSum


def _whole_weights(scales: NDArray[np.float64]) -> tuple[NDArray[np.float64], float, float]:
    """The int8 weights and unit whose products best match `scales`, and the total error."""
    # Weights under 64 can be doubled at no loss, and large ones give the offset finer steps.
    units = np.abs(scales).max() / np.arange(127, 63, -1)
    weights = np.round(scales / units[:, None])
    units = np.abs(scales).sum() / np.abs(weights).sum(axis=1)
    errors = np.abs(weights * units[:, None] - scales).sum(axis=1)
    best = np.argmin(errors.round(15))
    return weights[best], float(units[best]), float(errors[best])


def weighted_sum(terms: Sequence[tuple[Lazy, int]], target: Target) -> Lazy | None:
    """The sum of arrays, each with a sign, if the accelerator can get it within one step."""
    shape, step = terms[0][0].shape, target.quantization.numbers
    if not step or any(array.shape != shape for array, _ in terms):
        return None
    quantized = [each for array, _ in terms if (each := as_int8(array))]
    numbers = [found for each in quantized if (found := each.quantization.numbers)]
    if len(numbers) < len(terms):
        return None
    scales, zeros = np.array(numbers).T
    scales *= [sign for _, sign in terms]
    weights, unit, error = _whole_weights(scales)
    constant = -float(scales @ zeros)
    unclipped = StorePath.to(Target(target.quantization), unit, constant)
    store = StorePath.to(target, unit, constant)
    if not (path := store or unclipped) or 128 * error / step[0] > 2 * quantization.SLACK:
        return None
    whole, flat = tuple(map(int, weights)), (prod(shape),)
    problem = WeightedSum(shape=flat, weights=whole, **asdict(path))
    operands = [each.integers for each in quantized]
    like = max(operands, key=lambda each: each.value is not None)
    order = like.order
    stored = [each.store(order) for each in operands]
    result = like.builder.operator(problem, stored, shape, order=order)
    return target.real(result if store else target.clip(result))


def to_target(array: Lazy, target: Target) -> Lazy:
    """Quantise `array` to `target`. Where it can, the accelerator rescales stored int8 values."""
    if origin := array.origin:
        if origin.quantization is target.quantization:
            integers: Lazy = origin.integers
            return integers
        same = origin.quantization.numbers == target.quantization.numbers
        needed = not same or target.limits() == (0, 127)
        if needed and origin.integers.value and (found := weighted_sum([(array, 1)], target)):
            return to_target(found, target)
    return quantize(array, target)
