"""Max, average and global average pooling of NHWC images."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gemmini_compiler as gc
from gemmini_compiler._driver import to_module
from gemmini_compiler._ir.expressions import Expr, Var
from gemmini_compiler._ir.statements import Module
from gemmini_compiler._passes.pooling import _MOST_PIXELS, _MOST_WINDOW
from gemmini_compiler._tuner import Candidate
from gemmini_kernels import _tiling as t
from gemmini_kernels._arguments import Shape, image_shape, int8_machine
from gemmini_kernels._conv_choices import Conv
from gemmini_kernels._matmul_schedule import Matmul
from gemmini_kernels._problem import DEFAULT_BUDGET, Problem, solve
from gemmini_kernels._tiling import ceil_div
from gemmini_kernels._windows import Window
from gemmini_sim import Config, GemminiError, Machine, Report

Sizes = int | Sequence[int]


def max_pool2d(
    image: NDArray[Any],
    size: Sizes,
    *,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    machine: Machine | None = None,
    budget: int = DEFAULT_BUDGET,
) -> tuple[NDArray[Any], Report]:
    """The greatest pixel in each window of an int8 NHWC image. The padding never wins.

    `stride` is `size` unless given.
    """
    problem = MaxPool(image_shape(image), pooling_window(size, stride, padding))
    return solve(problem, [image], int8_machine(machine, "max_pool2d"), budget)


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


def pooling_window(size: Sizes, stride: Sizes | None, padding: Sizes) -> Window:
    """From users' arguments."""
    window = Window.of(size, size if stride is None else stride, padding)
    if any(pad >= side for pad, side in zip(window.padding, window.size * 2, strict=True)):
        raise GemminiError(
            f"a pool of size {size} has padding {padding}; it must be less than the size, "
            "or a window would hold no pixel"
        )
    return window


def fits_the_store(window: Window) -> bool:
    """Whether a pooling store takes this window."""
    square = len(set(window.size)) == len(set(window.stride)) == 1 and window.dilation == (1, 1)
    return square and max(*window.size, *window.stride) <= _MOST_WINDOW


@dataclass(frozen=True, kw_only=True)
class PoolChoice:
    height: int = 0
    width: int = 0
    """Of a tile, in pixels of the result."""
    depth: int = 0
    """Of a tile, in blocks of DIM. With 0 the host pools."""


@dataclass(frozen=True)
class MaxPool(Problem[PoolChoice]):
    """By pooling stores from the scratchpad, or on the host if they cannot take the window."""

    shape: Shape
    window: Window

    name = "max_pool2d"
    choice_type = PoolChoice

    @property
    def macs(self) -> int:
        return 0

    @property
    def result_shape(self) -> Shape:
        batch, h, w, channels = self.shape
        return batch, *self.window.places((h, w)), channels

    def bound(self, config: Config) -> int:
        batch, *places, channels = self.result_shape
        pixels = prod(min(self.shape[n + 1], places[n] * self.window.size[n]) for n in (0, 1))
        return batch * pixels * channels // config.dram_bus_bytes

    def candidates(self, config: Config) -> list[Candidate[PoolChoice]]:
        reads = prod(self.result_shape) * prod(self.window.size)
        found = t.ranked(self._tiles(config), lambda choice: choice.depth)
        # A floor that every trial is under: the host is for when nothing else compiles.
        return [*found, Candidate(PoolChoice(), reads, float("inf"))]

    def _tiles(self, config: Config) -> Iterator[Candidate[PoolChoice]]:
        if not fits_the_store(self.window):
            return
        dim, reach = config.dim, self.window.reach
        size, stride = self.window.size[0], self.window.stride[0]
        _, h, w, channels = self.result_shape

        def places(pixels: int) -> int:
            return max((min(pixels, _MOST_PIXELS) - size) // stride + 1, 0)

        wide = max(config.dma_max_bytes // dim, 1)
        for depth in sorted({1, min(ceil_div(channels, dim), wide)}):
            for room in t.halvings(config.scratchpad_rows // 2 // depth, 6):
                if not places(room // size):
                    continue
                width = t.even_share(w, places(room // size))
                height = t.even_share(h, places(room // reach(1, width)))
                tiles = ceil_div(h, height) * ceil_div(w, width) * ceil_div(channels, depth * dim)
                load = reach(0, height) * reach(1, width) * t.LINE / config.dram_bus_bytes
                store = height * width * depth * size * size
                estimate = self.shape[0] * tiles * max(load, store) + min(load, store)
                yield Candidate(PoolChoice(height=height, width=width, depth=depth), estimate)

    def define(self, choice: PoolChoice, config: Config) -> Module:
        image = gc.placeholder(self.shape, "int8", "image")
        r, q = map(gc.reduce_axis, self.window.size, "rq")

        def element(n: Var, y: Var, x: Var, c: Var) -> Expr:
            row, column, inside = self.window.read(y, x, r, q, (self.shape[1], self.shape[2]))
            return gc.max(gc.select(inside, image[n, row, column, c], -128), [r, q])

        out = gc.compute(self.result_shape, element, "pooled")
        s = gc.create_schedule(out)
        if choice.depth:
            _, y, x, c, *_ = s[out].axes
            yo, xo, y, x = s[out].tile(y, x, choice.height, choice.width)
            co, c = s[out].split(c, choice.depth * config.dim)
            s[out].reorder(yo, xo, co, y, x, c)
            s[out].stage(image, co, buffers=2)
        return to_module(s, [image, out], self.name)


@dataclass(frozen=True, kw_only=True)
class AveragePool(Conv):
    """A depthwise convolution with ones. Its only operand is the image."""

    name = "average_pool2d"

    @classmethod
    def of(cls, shape: Shape, window: Window, scale: float = 1.0) -> AveragePool:
        """`scale` multiplies the mean."""
        batch, h, w, c = shape
        scale /= prod(window.size)
        return cls(batch=batch, size=(h, w), cin=c, cout=c, groups=c, window=window, scale=scale)

    @property
    def macs(self) -> int:
        return 0

    def arrange(self, operands: Sequence[NDArray[Any]], config: Config) -> list[NDArray[Any]]:
        ones = np.ones((*self.window.size, 1, self.cout), np.int8)
        return super().arrange([operands[0], ones, *operands[1:]], config)


@dataclass(frozen=True, kw_only=True)
class GlobalAveragePool(Matmul):
    """A row of ones times the matrix of pixels. Its only operand is the image."""

    name = "global_average_pool2d"

    @classmethod
    def of(cls, shape: Shape, scale: float = 1.0) -> GlobalAveragePool:
        """`scale` multiplies the mean."""
        batch, h, w, channels = shape
        return cls(m=1, n=channels, k=h * w, batch=batch, batched="b", scale=scale / (h * w))

    @property
    def macs(self) -> int:
        return 0

    def arrange(self, operands: Sequence[NDArray[Any]], config: Config) -> list[NDArray[Any]]:
        return super().arrange([np.ones((1, self.k), np.int8), *operands], config)
