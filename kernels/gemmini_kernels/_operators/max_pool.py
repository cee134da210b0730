"""Max pooling of NHWC images."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import isqrt, prod
from typing import Any

from numpy.typing import NDArray

import gemmini_compiler as gc
from gemmini_compiler._driver import to_module
from gemmini_compiler._ir import Module
from gemmini_compiler._language import MOST_POOL_WINDOW, MOST_POOLED_PIXELS, Stage, Tensor
from gemmini_compiler._tuning import Candidate
from gemmini_kernels._operators import tiling as t
from gemmini_kernels._operators.arguments import Shape, image_shape, int8_machine
from gemmini_kernels._operators.problem import DEFAULT_BUDGET, Problem, solve
from gemmini_kernels._operators.tiling import ceil_div
from gemmini_kernels._operators.windows import Pair, Sizes, Window, pooling_window
from gemmini_sim import Config, Machine, Report


def fits_the_store(window: Window) -> bool:
    """Whether a pooling mvout supports this window."""
    square = len(set(window.size)) == len(set(window.stride)) == 1 and window.dilation == (1, 1)
    return square and max(*window.size, *window.stride) <= MOST_POOL_WINDOW


def _cascade(window: Window) -> list[Window]:
    """Split `window` into successive pools that an mvout supports. Empty if that is impossible."""
    if fits_the_store(window):
        return [window]
    (size, _), (stride, _) = window.size, window.stride
    if window != Window((size, size), (stride, stride), window.padding):
        return []
    steps: list[Window] = []
    while max(size, stride) > MOST_POOL_WINDOW:
        for step, side in product(range(MOST_POOL_WINDOW, 0, -1), repeat=2):
            # A stride wider than its window skips pixels, which is safe only if 1x1 pools follow.
            gapless = step <= side or side == size
            divides = stride % step == (size - side) % step == 0
            if side <= size and step * side > 1 and gapless and divides:
                break
        else:
            return []
        steps.append(Window((side, side), (step, step)))
        size, stride = (size - side) // step + 1, stride // step
    first, *others = *steps, Window((size, size), (stride, stride))
    return [replace(first, padding=window.padding), *others]


@dataclass(frozen=True, kw_only=True)
class PoolChoice:
    pixels: int = 0
    """The most pixels in one tile of the image. With 0 the host does the pooling."""
    depth: int = 1
    """The channels of a tile, in blocks of DIM."""
    is_square: bool = False
    """Otherwise it is as wide as can be. Squares load fewer pixels twice where windows overlap."""

    def tile(self, window: Window, result: Pair) -> Pair:
        """The height and width of a tile of the result."""
        size, stride = window.size[0], window.stride[0]

        def places(pixels: int) -> int:
            return (min(pixels, MOST_POOLED_PIXELS) - size) // stride + 1

        side = max(isqrt(self.pixels), size) if self.is_square else self.pixels // size
        width = t.even_share(result[1], places(side))
        return t.even_share(result[0], places(self.pixels // window.reach(1, width))), width


@dataclass(frozen=True)
class MaxPool(Problem[PoolChoice]):
    """Pools with mvouts from the scratchpad, in several rounds if the window is too large for one.

    The host computes any window that cannot be split into such rounds.
    """

    shape: Shape
    window: Window

    name = "max_pool2d"
    choice_type = PoolChoice
    macs = 0

    @property
    def result_shape(self) -> Shape:
        batch, h, w, channels = self.shape
        return batch, *self.window.places((h, w)), channels

    def bound(self, config: Config) -> int:
        batch, *places, channels = self.result_shape
        pixels = prod(min(self.shape[n + 1], places[n] * self.window.size[n]) for n in (0, 1))
        return batch * pixels * channels // config.dram_bus_bytes

    def candidates(self, config: Config) -> list[Candidate[PoolChoice]]:
        found = t.ranked(self._tiles(config) if config.has_max_pool else (), lambda c: c.depth)
        reads = prod(self.result_shape) * prod(self.window.size)
        # With an infinite floor, the host's schedule is tried only if no other compiles.
        return [*found, Candidate(PoolChoice(), reads, float("inf"))]

    def _tiles(self, config: Config) -> Iterator[Candidate[PoolChoice]]:
        windows = _cascade(self.window)
        wide = min(ceil_div(self.shape[3], config.dim), config.dma_max_bytes // config.dim)
        for depth in sorted({1, max(wide, 1)}):
            for pixels in t.halvings(config.scratchpad_rows // 2 // depth, 6):
                if windows and pixels >= max(prod(each.size) for each in windows):
                    for is_square in (False, True)[: 1 + (self.window.size > self.window.stride)]:
                        choice = PoolChoice(pixels=pixels, depth=depth, is_square=is_square)
                        yield Candidate(choice, self._estimate(choice, windows, config))

    def _estimate(self, choice: PoolChoice, windows: list[Window], config: Config) -> float:
        batch, h, w, channels = self.shape
        cycles = 0.0
        for window in windows:
            h, w = window.places((h, w))
            height, width = choice.tile(window, (h, w))
            blocks = ceil_div(channels, choice.depth * config.dim)
            tiles = batch * ceil_div(h, height) * ceil_div(w, width) * blocks
            load = window.reach(0, height) * window.reach(1, width) * t.LINE / config.dram_bus_bytes
            store = height * width * choice.depth * prod(window.size)
            cycles += tiles * max(load, store) + min(load, store)
        return cycles

    def define(self, choice: PoolChoice, config: Config) -> Module:
        windows = _cascade(self.window) if choice.pixels else [self.window]
        images = [gc.placeholder(self.shape, "int8", "image")]
        for n, window in enumerate(windows, 1):
            name = "pooled" if n == len(windows) else f"round{n}"
            images.append(window.maximum(images[-1], name, -128))
        s = gc.create_schedule(images[-1])
        if choice.pixels:
            for window, source, result in zip(windows, images, images[1:], strict=False):
                tile = choice.tile(window, (result.shape[1], result.shape[2]))
                _schedule(s[result], source, tile, choice.depth * config.dim)
        return to_module(s, [images[0], images[-1]], self.name)


def _schedule(stage: Stage, image: Tensor, tile: Pair, channels: int) -> None:
    _, y, x, c, *_ = stage.axes
    yo, xo, y, x = stage.tile(y, x, *tile)
    co, c = stage.split(c, channels)
    stage.reorder(yo, xo, co, y, x, c)
    stage.stage(image, co, buffers=2)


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
