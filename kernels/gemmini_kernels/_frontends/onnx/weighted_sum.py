"""Quantised additions and changes of scale on the accelerator.

The library's add rounds each operand to an int8 first, and knows no zero points. Here the array
multiplies the operands by integer weights, so the sum is exact and is rounded once.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gemmini_compiler as gc
from gemmini_compiler._driver import to_module
from gemmini_compiler._ir import Expr, Module, Var
from gemmini_kernels._frontends.onnx import quantization
from gemmini_kernels._frontends.onnx.lazy import Lazy
from gemmini_kernels._frontends.onnx.quantization import StorePath, Target, as_int8, quantize
from gemmini_kernels._operators import tiling as t
from gemmini_kernels._operators.add import Add, AddChoice, schedule_sum
from gemmini_sim import Config


@dataclass(frozen=True, kw_only=True)
class WeightedSum(Add):
    """One or two int8 arrays, each times its weight, plus `offset`, through the store path."""

    weights: tuple[int, ...]
    offset: int = 0

    def for_timing(self) -> WeightedSum:
        return replace(self, weights=(1,) * len(self.weights), offset=0, scale=1.0, relu=False)

    def bound(self, config: Config) -> int:
        return super().bound(config) * len(self.weights) // 2

    def arrange(self, operands: Sequence[NDArray[Any]], config: Config) -> list[NDArray[Any]]:
        *arrays, identity = super().arrange(operands, config)
        weights = np.multiply.outer(np.array(self.weights, np.int8), identity)
        return [*arrays, weights, np.full(self.matrix[1], self.offset, np.int32)]

    def define(self, choice: AddChoice, config: Config) -> Module:
        lanes, (rows, columns), count = self._lanes(config.dim), self.matrix, len(self.weights)
        arrays = [gc.placeholder((rows, columns), "int8", name) for name in "AB"[:count]]
        weights = gc.placeholder((count, lanes, columns), "int8", "weights")
        offset = gc.placeholder((columns,), "int32", "offset")
        terms = gc.compute(
            (count, rows, columns),
            lambda which, y, x: gc.select(which < 1, arrays[0][y, x], arrays[-1][y, x]),
            "terms",
        )
        which, k = gc.reduce_axis(count, "which"), gc.reduce_axis(lanes, "k")

        def element(y: Var, x: Var) -> Expr:
            left, right = terms[which, y, x // lanes * lanes + k], weights[which, k, x]
            total = gc.sum(left.astype("int32") * right.astype("int32"), [which, k])
            return t.store_path(total + offset[x], "int8", self.scale, self.relu)

        c = gc.compute((rows, columns), element, "C")
        s = gc.create_schedule(c)
        s[terms].inline()
        schedule_sum(s[c], terms, weights, choice, config.dim)
        return to_module(s, [*arrays, weights, offset, c], self.name)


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
