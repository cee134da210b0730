"""The convolution's candidate schedules, and the figures that their estimates need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import exp, inf, prod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gemmini_compiler._ir import ELEMENT_BYTES, Module
from gemmini_compiler._tuning import Candidate
from gemmini_kernels._operators import tiling as t
from gemmini_kernels._operators.computes import best_height, group_cycles
from gemmini_kernels._operators.conv.schedule import SIDE_BY_SIDE, ConvChoice, define_conv
from gemmini_kernels._operators.conv.shape import ConvShape
from gemmini_kernels._operators.problem import Problem
from gemmini_kernels._operators.tiling import ceil_div
from gemmini_kernels._operators.windows import Window
from gemmini_sim import Config

_NO_POOL = Window((1, 1))


@dataclass(frozen=True, kw_only=True)
class Conv(ConvShape, Problem[ConvChoice]):
    name = "conv2d"
    choice_type = ConvChoice

    @property
    def macs(self) -> int:
        pixels = self.batch * prod(self.convolved)
        return pixels * prod(self.window.size) * self.cin // self.groups * self.cout

    def for_timing(self) -> Self:
        return replace(self, scale=1.0, relu=False, pad_value=int(self.pad_value != 0))

    def bound(self, config: Config) -> int:
        channels, filters = self.block(config.dim)
        depth = ceil_div(prod(self.window.size) * channels, config.dim)
        width = ceil_div(self.cout, filters) * ceil_div(filters, config.dim)
        # A stride may step over pixels, which are then never read.
        rows, columns = (min(self.size[n], self.convolved[n] * self.window.size[n]) for n in (0, 1))
        weights = prod(self.window.size) * self.cin // self.groups * self.cout
        read = self.batch * rows * columns * self.cin + weights
        return max(self.batch * prod(self.convolved) * depth * width, read // config.dram_bus_bytes)

    def arrange(self, operands: Sequence[NDArray[Any]], config: Config) -> list[NDArray[Any]]:
        image, weights, *bias = operands
        padding = [np.full(self.cin, self.pad_value, np.int8)] if self.pad_value else []
        return [image, self.pack(weights, config.dim), *bias, *padding]

    def define(self, choice: ConvChoice, config: Config) -> Module:
        return define_conv(self, choice, config)

    def candidates(self, config: Config) -> list[Candidate[ConvChoice]]:
        found = t.ranked(
            (each for tile in self._tiles(config) for each in self._chunkings(tile, config)),
            lambda c: (c.form, c.height, c.width, c.filters, c.groups),
        )
        bound = self.bound(config)
        found = t.with_hardware_loops(found, self._hardware_loops(config), bound)
        fallback = ConvChoice(
            form="lines",
            height=1,
            width=1 if self.pool else config.dim,
            compute_rows=config.dim,
            filters=1,
            depth=1,
            image="single",
            weights="single",
            image_at=2,
            weights_at=2,
            sum_buffers=1,
        )
        return [*found, Candidate(fallback, 8 * bound, inf)]

    def _tiles(self, config: Config) -> Iterator[ConvChoice]:
        """Every form and size of tile that makes good use of half the accumulator."""
        dim, pool = config.dim, self.pool or _NO_POOL
        channels, filters = self.block(dim)
        _, h, w, _ = self.result_shape
        room, blocks = config.accumulator_rows // 2, ceil_div(filters, dim)
        wide = t.move_blocks(config)
        forms = ["lines"]
        forms += ["flat"] if not self.pool and w % dim and h > 1 else []
        if 2 * channels <= dim and self.window.dilation[1] == 1 < self.window.size[1]:
            forms += ["repeats"] if config.has_first_layer_optimizations else []
            if channels == self.cin and not any(self.window.padding[1::2]):
                forms.append("windows")
        counts = {min(blocks, n) for n in (1, wide // 2 or 1, wide, 2 * wide, 4 * wide)}
        for form, count, groups in product(forms, sorted(counts), self._groups_in_a_tile(config)):
            most = room // count // groups
            fitting = [
                (n * dim - pool.reach(1, 1)) // pool.stride[1] + 1 for n in (1, 2, 3, 4, 7, 8, 16)
            ]
            widths = {w} if form == "flat" else {t.even_share(w, n) for n in (*fitting, w) if n > 0}
            for width in sorted(widths):
                line = min(pool.reach(1, width), self.convolved[1])
                pitch = line if self.pool or form == "flat" else ceil_div(line, dim) * dim
                tallest = (most // dim * dim // pitch - pool.reach(0, 1)) // pool.stride[0] + 1
                for height in sorted({t.even_share(h, n) for n in t.halvings(max(tallest, 0), 3)}):
                    rows = height * line if form == "flat" else line
                    tile = ConvChoice(
                        form=form,
                        height=height,
                        width=width,
                        compute_rows=best_height(rows, dim, 1 if form == "flat" else height),
                        filters=count,
                        depth=1,
                        groups=groups,
                    )
                    yield tile
                    if form == "flat" and height == h > tallest // 2 and blocks > count:
                        # A small image is loaded half as often if one tile fills the accumulator.
                        yield replace(tile, filters=2 * count, sum_buffers=1)

    def _groups_in_a_tile(self, config: Config) -> list[int]:
        most = min(t.move_blocks(config), self.cin // config.dim)
        return t.halvings(most if self.can_span_groups(config.dim) else 1, 3)

    def _chunk_levels(self, tile: ConvChoice) -> Sequence[tuple[int, int]]:
        return (0, 1 + (tile.sum_buffers == 1)), (1, 1), (2, 2)

    def _chunkings(self, tile: ConvChoice, config: Config) -> Iterator[Candidate[ConvChoice]]:
        blocks = ceil_div(self.block(config.dim)[0], config.dim)
        for depth in sorted({1, min(blocks, t.move_blocks(config))}):
            # A finer chunk reloads pixels more often, so try it only if coarser ones are too big.
            for image_at, weights_at in self._chunk_levels(tile):
                choice = replace(tile, depth=depth, image_at=image_at, weights_at=weights_at)
                grid = self._grid(choice, config)
                found = list(grid.residencies(config))
                for (rows_outer, image, weights), estimate in found:
                    chosen = replace(choice, rows_outer=rows_outer, image=image, weights=weights)
                    yield Candidate(chosen, estimate, grid.array_cycles * grid.repeats)
                if found and (image_at or 2 * grid.left.chunk_rows <= config.scratchpad_bank_rows):
                    break

    def _grid(self, choice: ConvChoice, config: Config) -> t.Grid:
        dim, pool = config.dim, self.pool or _NO_POOL
        channels, filters = self.block(dim)[0], self.block(dim)[1] * choice.groups
        _, h, w, _ = self.result_shape
        heights, widths = (
            [(min(pool.reach(n, size), self.convolved[n]), count) for size, count in cuts.items()]
            for n, cuts in enumerate((t.parts(h, choice.height), t.parts(w, choice.width)))
        )
        block_cycles = sum(
            down * across * group_cycles(rows * columns, choice.compute_rows, dim)
            if choice.form == "flat"
            else down * across * group_cycles(columns, choice.compute_rows, dim, rows)
            for (rows, down), (columns, across) in product(heights, widths)
        )
        kernel_rows, taps = self.window.size
        together = min(dim // channels, taps) if choice.form in SIDE_BY_SIDE else 1
        depth = kernel_rows * ceil_div(taps, together) * ceil_div(channels, dim)
        tiles = self.batch * ceil_div(h, choice.height) * ceil_div(w, choice.width)
        columns, out = min(choice.filters * choice.groups * dim, filters), ELEMENT_BYTES[self.dtype]
        across = ceil_div(filters, columns)
        stores = ceil_div(columns, dim) if self.pool else t.lines_of(columns * out, self.cout * out)
        moves = t.sum_moves(filters, columns, self.dtype, self.bias, config)
        return t.Grid(
            self._image(choice, heights[0][0], widths[0][0], tiles, together, config),
            self._weights(choice, columns, across, config),
            array_cycles=self.batch * block_cycles * depth * ceil_div(filters, dim),
            groups=tiles * depth * ceil_div(filters, dim),
            sum_moves=self.batch * block_cycles / choice.compute_rows * moves,
            stored_lines=self.batch * h * w * across * stores,
            whole_lines=not (self.pool or columns * out % t.LINE or self.cout * out % t.LINE),
            repeats=self.cout / filters if choice.groups > 1 else ceil_div(self.cout, filters),
            pitch_varies=bool(self.pool) and len(widths) > 1,
        )

    def _taps(self, level: int) -> tuple[tuple[int, int], int]:
        """The rows and columns of the kernel that one chunk covers, and the number of chunks."""
        rows, taps = self.window.size
        part = (rows if level < 1 else 1, taps if level < 2 else 1)
        return part, rows * taps // prod(part)

    def _image(
        self, choice: ConvChoice, rows: int, columns: int, tiles: int, together: int, config: Config
    ) -> t.Operand:
        dim, channels = config.dim, self.block(config.dim)[0] * choice.groups
        deep = min(choice.depth * choice.groups * dim, channels)
        part, parts = self._taps(choice.image_at)
        window = replace(self.window, size=part)
        lines = min(window.reach(0, rows), rows * part[0])
        length, copies = min(window.reach(1, columns), columns * part[1]), 1
        if choice.form == "flat":
            length, copies = columns, part[1]
            lines = lines if window.stride[0] == 1 else rows * part[0]
        elif choice.form == "windows":
            length, copies, together = columns, ceil_div(part[1], together), 1
        pixels = copies * lines * length
        pieces = ceil_div(deep, config.dma_max_bytes)
        per_line = ceil_div(length, dim) + (any(self.window.padding) and 1)
        touched = prod(min(self.size[n], self.convolved[n] * self.window.size[n]) for n in (0, 1))
        return t.Operand(
            chunk_rows=(pixels + lines * (together - 1)) * ceil_div(deep, dim),
            chunks=parts * ceil_div(channels, deep),
            tiles=tiles,
            chunk_moves=copies * lines * per_line * pieces,
            chunk_requests=pixels * pieces * max(min(deep, t.LINE) / t.LINE, together / 4),
            lines=self.batch * touched * self._lines_of_a_pixel(channels, touched, config),
        )

    def _lines_of_a_pixel(self, channels: int, pixels: int, config: Config) -> float:
        """Groups that share a line each fetch it from DRAM, unless the image stays in L2."""
        lines = channels / t.LINE
        if channels == self.cin:
            return lines
        kept = exp(-pixels * min(self.cin / t.LINE, 1) / (config.l2_sets * config.l2_ways))
        return kept * lines + (1 - kept) * min(t.lines_of(channels, self.cin), self.cin / t.LINE)

    def _weights(self, choice: ConvChoice, columns: int, tiles: int, config: Config) -> t.Operand:
        dim, (channels, filters) = config.dim, self.block(config.dim)
        deep = min(choice.depth * dim, channels)
        part, parts = self._taps(choice.weights_at)
        pieces = prod(part) * ceil_div(columns, config.dma_max_bytes)
        rows = prod(part) * (deep if choice.form in SIDE_BY_SIDE else max(deep, dim))
        return t.Operand(
            chunk_rows=max(rows, dim) * ceil_div(columns, dim),
            chunks=parts * ceil_div(channels, deep),
            tiles=tiles,
            chunk_moves=pieces * ceil_div(deep, dim),
            chunk_requests=pieces * deep,
            lines=prod(self.window.size) * channels * filters * choice.groups / t.LINE,
        )

    def _hardware_loops(self, config: Config) -> Iterator[ConvChoice]:
        """Tiles that fill half the accumulator, with chunks that fill half the scratchpad."""
        if self.pool or self.groups > 1 or self.pad_value or self.dtype != "int8":
            return
        dim, (h, w) = config.dim, self.convolved
        wide, blocks = t.move_blocks(config), ceil_div(self.cout, dim)
        # LOOP_CONV_WS computes DIM pixels of a line at a time, so a multiple of DIM wastes least.
        for computes, count in product((4, 2, 1), (wide // 2 or 1, wide, 1)):
            width, filters = min(w, computes * dim), min(blocks, count)
            if tallest := config.accumulator_rows // 2 // filters // width:
                height = t.even_share(h, tallest)
                image = self.window.reach(0, height + 1) * self.window.reach(1, width + 1)
                block = image + filters * prod(self.window.size) * dim
                if depth := min(config.scratchpad_rows // 2 // block, ceil_div(self.cin, dim)):
                    yield ConvChoice(
                        form="hardware",
                        height=height,
                        width=width,
                        compute_rows=dim,
                        filters=filters,
                        depth=depth,
                    )
