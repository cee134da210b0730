"""Average and global average pooling of NHWC images."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gemmini_kernels._operators.arguments import Shape, image_shape, int8_machine
from gemmini_kernels._operators.conv.choices import Conv
from gemmini_kernels._operators.matmul.schedule import Matmul
from gemmini_kernels._operators.problem import DEFAULT_BUDGET, solve
from gemmini_kernels._operators.windows import Sizes, Window, pooling_window
from gemmini_sim import Config, Machine, Report


def average_pool2d(
    image: NDArray[Any],
    size: Sizes,
    *,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    machine: Machine | None = None,
    budget: int = DEFAULT_BUDGET,
) -> tuple[NDArray[Any], Report]:
    """The rounded mean of each window of an int8 NHWC image. The padding counts, as zeros.

    `stride` is `size` unless given.
    """
    problem = AveragePool.of(image_shape(image), pooling_window(size, stride, padding))
    return solve(problem, [image], int8_machine(machine, "average_pool2d"), budget)


def global_average_pool2d(
    image: NDArray[Any], *, machine: Machine | None = None, budget: int = DEFAULT_BUDGET
) -> tuple[NDArray[Any], Report]:
    """The rounded mean of each channel of an int8 NHWC image, as (batch, channels)."""
    problem = GlobalAveragePool.of(image_shape(image))
    result, report = solve(problem, [image], int8_machine(machine, "global_average_pool2d"), budget)
    return result.reshape(len(image), -1), report


@dataclass(frozen=True, kw_only=True)
class AveragePool(Conv):
    """A depthwise convolution whose weights are all 1. Its only operand is the image."""

    name = "average_pool2d"
    macs = 0

    @classmethod
    def of(cls, shape: Shape, window: Window, scale: float = 1.0) -> Self:
        """`scale` multiplies the mean."""
        batch, h, w, c = shape
        scale /= prod(window.size)
        return cls(batch=batch, size=(h, w), cin=c, cout=c, groups=c, window=window, scale=scale)

    def arrange(self, operands: Sequence[NDArray[Any]], config: Config) -> list[NDArray[Any]]:
        ones = np.ones((*self.window.size, 1, self.cout), np.int8)
        return super().arrange([operands[0], ones, *operands[1:]], config)

    def position(self, operand: int) -> int:
        return operand + (operand > 0)


@dataclass(frozen=True, kw_only=True)
class GlobalAveragePool(Matmul):
    """A row of ones times the matrix of pixels. Its only operand is the image."""

    name = "global_average_pool2d"
    macs = 0

    @classmethod
    def of(cls, shape: Shape, scale: float = 1.0) -> Self:
        """`scale` multiplies the mean."""
        batch, h, w, channels = shape
        return cls(m=1, n=channels, k=h * w, batch=batch, batched="b", scale=scale / (h * w))

    def arrange(self, operands: Sequence[NDArray[Any]], config: Config) -> list[NDArray[Any]]:
        return super().arrange([np.ones((1, self.k), np.int8), *operands], config)

    def position(self, operand: int) -> int:
        return operand + 1
