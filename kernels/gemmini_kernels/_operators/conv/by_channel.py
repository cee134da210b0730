"""The convolution with a scale for each filter: see `ChannelScales`.

The image is NHWC and the result NCHW, so the pixels are the array's right operand, transposed.
Output-stationary takes that at full speed, and is used where the configuration has it.
Weight-stationary spends a compute on turning each block of pixels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import gcd, prod
from typing import Any, Self

from numpy.typing import NDArray

import gemmini_compiler as gc
from gemmini_compiler._driver import to_module
from gemmini_compiler._ir import Expr, Module, Var
from gemmini_compiler._language import Stage, Tensor
from gemmini_kernels._operators import tiling as t
from gemmini_kernels._operators.conv.choices import Conv
from gemmini_kernels._operators.conv.schedule import ConvChoice, pixels_of, split_filters
from gemmini_kernels._operators.tiling import ceil_div
from gemmini_sim import Config

_FEW_COMPUTES = 4
_MOST_FILTER_BLOCKS = 32


@dataclass(frozen=True, kw_only=True)
class ConvByChannel(Conv):
    """In a choice, the forms say what a block of pixels holds, and `compute_rows` is DIM."""

    channels: t.ChannelScales = field(default_factory=t.ChannelScales)

    def for_timing(self) -> Self:
        return replace(super().for_timing(), channels=t.ChannelScales())

    def arrange(self, operands: Sequence[NDArray[Any]], config: Config) -> list[NDArray[Any]]:
        image, weights, *padding = super().arrange(operands, config)
        return [image, weights[..., : self.cout].transpose(_weight_order(config)), *padding]

    def define(self, choice: ConvChoice, config: Config) -> Module:
        dim = config.dim
        channels, filters = self.block(dim)
        inputs, image, pixel = pixels_of(self, config)
        order, sizes = _weight_order(config), (*self.window.size, channels, self.cout)
        weights = gc.placeholder([sizes[n] for n in order], "int8", "weights")
        r, q, c = map(gc.reduce_axis, (*self.window.size, channels), "rqc")
        store_path = self.channels.store_path(self.cout, self.relu)

        def element(n: Var, f: Var, y: Var, x: Var) -> Expr:
            left, right = weights[tuple((r, q, c, f)[n] for n in order)], pixel(n, y, x, f, r, q, c)
            return store_path(gc.sum(left.astype("int32") * right.astype("int32"), [r, q, c]), f)

        out = gc.compute((self.batch, self.cout, *self.convolved), element, "out")
        s = gc.create_schedule(out)
        if image is not inputs[0]:
            s[image].inline()
        _schedule(s[out], image, weights, choice, filters, config)
        return to_module(s, [inputs[0], weights, *inputs[1:], out], self.name)

    def _tiles(self, config: Config) -> Iterator[ConvChoice]:
        dim, (h, w) = config.dim, self.convolved
        channels, filters = self.block(dim)
        blocks = ceil_div(filters, dim)
        forms = ["lines", "flat"]
        is_narrow = 2 * channels <= dim and self.window.dilation[1] == 1 < self.window.size[1]
        if is_narrow and channels == self.cin and not any(self.window.padding[1::2]):
            forms.append("windows")
        counts = sorted({t.even_share(blocks, n) for n in t.halvings(_MOST_FILTER_BLOCKS, 6)})
        # A tile that fills the whole accumulator turns each block of pixels for more filters.
        copies = (2, 1) if config.dataflow == "ws" and blocks > _FEW_COMPUTES else (2,)
        shapes = product(forms, counts, self._groups_in_a_tile(config), copies)
        for form, count, groups, buffers in shapes:
            most = config.accumulator_rows // buffers // dim // count // groups * dim
            for width in sorted({min(w, most), min(w, most, t.move_blocks(config) * dim)} - {0}):
                pitch = width if form == "flat" else ceil_div(width, dim) * dim
                if form == "flat" and width < w:
                    continue
                tallest = min(most // pitch, h)
                for height in {*range(max(tallest - 3, 1), tallest + 1), tallest // 2 or 1}:
                    yield ConvChoice(
                        form=form,
                        height=height,
                        width=width,
                        compute_rows=dim,
                        filters=count,
                        depth=1,
                        groups=groups,
                        sum_buffers=buffers,
                    )

    def _chunk_levels(self, tile: ConvChoice) -> Sequence[tuple[int, int]]:
        """The array holds only consecutive rows, so strided pixels are loaded for each tap."""
        is_strided = tile.form == "lines" and self.window.stride[1] > 1
        return ((0, 1), (1, 1), (2, 2))[2 * is_strided :]

    def _hardware_loops(self, config: Config) -> Iterator[ConvChoice]:
        yield from ()

    def _grid(self, choice: ConvChoice, config: Config) -> t.Grid:
        dim, (h, w) = config.dim, self.convolved
        channels, filters = self.block(dim)
        sizes = product(t.parts(h, choice.height).items(), t.parts(w, choice.width).items())
        blocks = stores = 0.0
        for (rows, down), (columns, across) in sizes:
            runs, length = (1, rows * columns) if choice.form == "flat" else (rows, columns)
            blocks += self.batch * down * across * runs * ceil_div(length, dim)
            stores += self.batch * down * across * runs * t.lines_of(length, gcd(length, h * w))
        kernel_rows, taps = self.window.size
        together = min(dim // channels, taps) if choice.form == "windows" else 1
        depth = kernel_rows * ceil_div(taps, together) * ceil_div(channels, dim)
        tiles = self.batch * ceil_div(h, choice.height) * ceil_div(w, choice.width)
        height = min(choice.filters * dim, filters)
        down, computes = ceil_div(filters, height), ceil_div(filters, dim)
        turns = down if config.dataflow == "ws" else 0
        grid = t.Grid(
            self._image(
                choice, min(choice.height, h), min(choice.width, w), tiles, together, config
            ),
            self._streamed(choice, height * choice.groups, down, together, config),
            array_cycles=int(blocks) * depth * (computes + turns) * dim * choice.groups,
            groups=int(blocks) * depth * down * choice.groups,
            sum_moves=0,
            stored_lines=stores * filters * choice.groups,
            whole_lines=False,
            repeats=ceil_div(self.cout, filters) / choice.groups,
        )
        return t.by_channel(grid, blocks * computes * choice.groups, choice.sum_buffers, config)

    def _streamed(
        self, choice: ConvChoice, height: int, tiles: int, together: int, config: Config
    ) -> t.Operand:
        dim, (channels, filters) = config.dim, self.block(config.dim)
        deep = min(choice.depth * dim, channels)
        (rows, taps), parts = self._taps(choice.weights_at)
        steps = rows * ceil_div(taps, together)
        pieces = steps * ceil_div(deep, config.dma_max_bytes)
        return t.Operand(
            chunk_rows=steps * max(height, dim) * ceil_div(deep, dim),
            chunks=parts * ceil_div(channels, deep),
            tiles=tiles,
            chunk_moves=pieces * ceil_div(height, dim),
            chunk_requests=pieces * height,
            lines=prod(self.window.size) * channels * filters * choice.groups / t.LINE,
        )


def _weight_order(config: Config) -> tuple[int, ...]:
    """The order of (row, tap, channel, filter). OS transposes both operands, or neither."""
    return (0, 1, 2, 3) if config.dataflow != "ws" else (0, 3, 1, 2)


def _schedule(
    stage: Stage, image: Tensor, weights: Tensor, choice: ConvChoice, group: int, config: Config
) -> None:
    dim = config.dim
    n, f, y, x, r, q, c = stage.axes
    yo, xo, y, x = stage.tile(y, x, choice.height, choice.width)
    tiles, (*groups, f) = split_filters(stage, (n, yo, xo, f), choice, group, dim)
    fm, fi = stage.split(f, dim)
    if choice.form == "windows":
        co, c = stage.split(c, c.extent)
        q, taps = stage.split(q, dim // c.extent)
        stage.reorder(*tiles, co, r, q, y, x, fm, fi, taps, c)
        within, k = q, stage.fuse(taps, c)
    else:
        c, k = stage.split(c, dim)
        co, within = stage.split(c, choice.depth)
        stage.reorder(*tiles, co, r, q, within, *groups, y, x, fm, fi, k)
    blocks, pixels = stage.split(stage.fuse(y, x) if choice.form == "flat" else x, dim)
    stage.reorder(fm, fi, pixels)
    # Looking for due moves after every few computes would take the host longer than issuing them.
    places = [blocks, within, fm]
    if fm.extent < _FEW_COMPUTES:
        places = [(*groups, within)[0], within, blocks if choice.form == "flat" else y]
    pipelined = places[choice.pipeline_at]
    t.unroll_computes(stage, *[blocks] * (pipelined not in (blocks, fm)), fm)

    outer, inner = tiles[1], tiles[4 if choice.rows_outer else 2]
    stage.accumulate(tiles[-1], buffers=choice.sum_buffers, move_columns=choice.store_columns)
    chunks = co, r, q
    held, streamed = choice.staging((choice.image, choice.weights), outer, inner, config)
    stage.stage(image, chunks[choice.image_at], **held)
    stage.stage(weights, chunks[choice.weights_at], **streamed)
    if choice.weights != "single":
        stage.pipeline(pipelined)
    stage.tensorize(fi, "matmul" if config.dataflow == "ws" else "matmul_os")
