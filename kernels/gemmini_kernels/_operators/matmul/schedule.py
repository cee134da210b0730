"""The matmul as a tensor expression, its schedules, and the choices among them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import inf, isqrt
from typing import Self

import gemmini_compiler as gc
from gemmini_compiler._driver import to_module
from gemmini_compiler._ir import ELEMENT_BYTES, Expr, Module, Var, types_of
from gemmini_compiler._language import Stage, Tensor
from gemmini_compiler._tuning import Candidate
from gemmini_kernels._operators import tiling as t
from gemmini_kernels._operators.computes import best_height, group_cycles, ragged_first
from gemmini_kernels._operators.problem import Problem
from gemmini_kernels._operators.tiling import ceil_div
from gemmini_sim import Config


@dataclass(frozen=True, kw_only=True)
class MatmulChoice(t.Details):
    hardware_loop: bool = False
    compute_rows: int
    """The rows of A in one compute."""
    computes: int
    """The computes that share one block of weights. A tile is `computes * compute_rows` high."""
    width: int
    depth: int
    """The width of a tile and the depth of a chunk, in blocks of DIM."""
    rows_outer: bool = True
    a: str = "stream"
    b: str = "stream"

    def variations(self, config: Config) -> Iterator[Self]:
        if not self.hardware_loop:
            yield from super().variations(config)
            return
        yield replace(self, rows_outer=not self.rows_outer)
        yield replace(self, depth=ceil_div(self.depth, 2))
        yield replace(self, computes=ceil_div(self.computes, 2))


@dataclass(frozen=True, kw_only=True)
class Matmul(Problem[MatmulChoice]):
    """C[m, n] = A[m, k] B[k, n] + bias, followed by the mvout's ReLU and scaling."""

    m: int
    n: int
    k: int
    batch: int = 1
    """If above 1, the leading dimension of C and of each operand that `batched` names."""
    batched: str = "ab"
    transposed: str = ""
    """Which of "a" and "b" lie in DRAM with their two dimensions swapped."""
    bias_shape: tuple[int, ...] | None = None
    scale: float = 1.0
    relu: bool = False
    dtype: str = "int8"
    dataflow: str | None = None
    """Either "ws" or "os", if the user has chosen."""
    channels: t.ChannelScales | None = None
    """For each row of C, in place of the bias and the scale."""
    b_pitch: int | None = None
    """The length of B's rows in DRAM, if they are padded."""

    name = "matmul"
    choice_type = MatmulChoice

    @property
    def macs(self) -> int:
        return self.batch * self.m * self.n * self.k

    def for_timing(self) -> Self:
        channels = self.channels and t.ChannelScales()
        return replace(self, scale=1.0, relu=False, channels=channels)

    def bound(self, config: Config) -> int:
        array = self.batch * self.m * ceil_div(self.n, config.dim) * ceil_div(self.k, config.dim)
        sizes = {"a": self.m * self.k, "b": self.k * self.n}
        elements = sum(n * (self.batch if x in self.batched else 1) for x, n in sizes.items())
        return max(array, elements * ELEMENT_BYTES[types_of(config)[0]] // config.dram_bus_bytes)

    def candidates(self, config: Config) -> list[Candidate[MatmulChoice]]:
        found = t.ranked(self._tilings(config), lambda c: (c.compute_rows, c.computes, c.width))
        has_loops = self._intrinsic(config) == "matmul" and not self.channels
        loops = [] if not has_loops else self._hardware_loops(config)
        smallest = MatmulChoice(compute_rows=config.dim, computes=1, width=1, depth=1)
        fallback = replace(smallest, a="single", b="single", sum_buffers=1)
        bound = self.bound(config)
        return [*t.with_hardware_loops(found, loops, bound), Candidate(fallback, 4 * bound, inf)]

    def _tilings(self, config: Config) -> Iterator[Candidate[MatmulChoice]]:
        dim = config.dim
        size = ELEMENT_BYTES[types_of(config)[0]]
        wide = max(config.dma_max_bytes // (dim * size), 1)
        area = config.accumulator_rows // dim // 2
        n, k = ceil_div(self.n, dim), ceil_div(self.k, dim)
        widths = {min(n, width) for width in t.halvings(area, 8) if width >= min(wide // 2, area)}
        widths |= {n} if n <= area else set()
        depths = {min(k, depth) for depth in (1, wide, 2 * wide)} | {t.even_share(k, 4 * wide)}
        for width, depth in product(sorted(widths), sorted(depths)):
            for rows, computes in sorted(self._heights(area // width, dim)):
                tile = MatmulChoice(compute_rows=rows, computes=computes, width=width, depth=depth)
                grid = self._grid(tile, config)
                for (rows_outer, a, b), estimate in grid.residencies(config):
                    choice = replace(tile, rows_outer=rows_outer, a=a, b=b)
                    yield Candidate(choice, estimate, grid.array_cycles * self.batch)

    def _heights(self, most: int, dim: int) -> set[tuple[int, int]]:
        """Pairs of `compute_rows` and `computes` for tiles of at most `most` blocks."""
        heights = set()
        for computes in {*t.halvings(most, 4), *range(max(most - 2, 1), most)}:
            even = t.even_share(self.m, computes * dim)
            computes = ceil_div(even, dim)
            heights.add((min(dim, self.m), computes))
            # A transposed A's rows are scratchpad columns, so it is best split into whole blocks.
            if "a" not in self.transposed:
                heights.add((best_height(even, dim), computes))
        return heights

    def _grid(self, tile: MatmulChoice, config: Config) -> t.Grid:
        dim, size = config.dim, ELEMENT_BYTES[types_of(config)[0]]
        rows = min(tile.compute_rows * tile.computes, self.m)
        columns, deep = min(tile.width * dim, self.n), min(tile.depth * dim, self.k)

        def operand(
            name: str, chunk: tuple[int, int], whole: tuple[int, int], tiles: int
        ) -> t.Operand:
            flip = -1 if name in self.transposed else 1
            (down, across), pitch = chunk[::flip], whole[::flip][1] * size
            pieces = ceil_div(across * size, config.dma_max_bytes)
            return t.Operand(
                chunk_rows=max(down, dim) * ceil_div(across, dim),
                chunks=ceil_div(self.k, deep),
                tiles=tiles,
                chunk_moves=ceil_div(down, dim) * pieces,
                chunk_requests=down * pieces * t.lines_of(ceil_div(across * size, pieces), pitch),
                lines=whole[0] * whole[1] * size / t.LINE,
            )

        heights = t.parts(self.m, rows).items()
        block_cycles = sum(n * group_cycles(each, tile.compute_rows, dim) for each, n in heights)
        out = ELEMENT_BYTES[self.dtype]
        across = ceil_div(self.n, columns)
        weights = ceil_div(self.n, dim) * ceil_div(self.k, dim)
        # The array takes transposed weights by way of a compute of their own.
        turning = dim * ceil_div(self.m, rows) * ("b" in self.transposed and bool(self.channels))
        grid = t.Grid(
            operand("a", (rows, deep), (self.m, self.k), ceil_div(self.m, rows)),
            operand("b", (deep, columns), (self.k, self.b_pitch or self.n), across),
            array_cycles=(block_cycles + turning) * weights,
            groups=ceil_div(self.m, rows) * weights,
            sum_moves=ceil_div(self.m, tile.compute_rows)
            * t.sum_moves(self.n, columns, self.dtype, self.bias_shape is not None, config),
            stored_lines=self.m * across * t.lines_of(columns * out, self.n * out),
            whole_lines=not (columns * out % t.LINE or self.n * out % t.LINE),
            repeats=self.batch,
        )
        return (
            t.by_channel(grid, self.m * self.n / dim**2, tile.sum_buffers, config)
            if self.channels
            else grid
        )

    def _hardware_loops(self, config: Config) -> Iterator[MatmulChoice]:
        """Tiles one or two moves wide, or nearly square, whose chunks fill half the scratchpad."""
        dim = config.dim
        area, room = config.accumulator_rows // dim // 2, config.scratchpad_rows // dim // 2
        m, n, k = (ceil_div(size, dim) for size in (self.m, self.n, self.k))
        wide, square = t.move_blocks(config), area // min(m, max(isqrt(area), 1))
        for width, share in ((wide, t.even_share), (square, min), (2 * wide, t.even_share)):
            width = min(n, area, width)
            if width and room >= (computes := share(m, area // width)) + width:
                depth = share(k, room // (computes + width))
                yield MatmulChoice(
                    hardware_loop=True,
                    compute_rows=dim,
                    computes=computes,
                    width=width,
                    depth=depth,
                )

    def _intrinsic(self, config: Config) -> str:
        # Only output-stationary can transpose both operands.
        both = set(self.transposed) == {"a", "b"} and "ws" not in (config.dataflow, self.dataflow)
        return "matmul_os" if both or "os" in (config.dataflow, self.dataflow) else "matmul"

    def define(self, choice: MatmulChoice, config: Config) -> Module:
        narrow, wide = types_of(config)
        lead = (self.batch,) if self.batch > 1 else ()

        def declare(name: str, shape: tuple[int, int]) -> Tensor:
            shape = shape[::-1] if name in self.transposed else shape
            return gc.placeholder((*(lead * (name in self.batched)), *shape), narrow, name.upper())

        a, given = declare("a", (self.m, self.k)), declare("b", (self.k, self.b_pitch or self.n))
        b, transposed = given, self.transposed
        if "b" in transposed and ("a" in transposed) == (self._intrinsic(config) == "matmul"):
            # The only transposer is in use for A, so the host transposes B.
            shape = (*given.shape[:-2], self.k, self.n)
            b = gc.compute(shape, lambda *i: given[(*i[:-2], i[-1], i[-2])], "B_upright")
            transposed = transposed.replace("b", "")
        bias = [gc.placeholder(self.bias_shape, wide, "bias")] if self.bias_shape else []
        k = gc.reduce_axis(self.k, "k")
        by_channel = self.channels and self.channels.store_path(self.m, self.relu)

        def element(y: Var, x: Var, *which: Var) -> Expr:
            left, right = (
                tensor[(*which[: len(tensor.shape) - 2], *(at[::-1] if name in transposed else at))]
                for name, tensor, at in (("a", a, (y, k)), ("b", b, (k, x)))
            )
            total = gc.sum(left.astype(wide) * right.astype(wide), k)
            if by_channel:
                return by_channel(total, y)
            for addend in bias:
                total += addend[(y, x)[-len(addend.shape) :]]
            return t.store_path(total, self.dtype, self.scale, self.relu)

        batched = (lambda n, y, x: element(y, x, n)) if lead else (lambda y, x: element(y, x))
        c = gc.compute((*lead, self.m, self.n), batched, "C")
        s = gc.create_schedule(c)
        if choice.hardware_loop:
            _with_hardware_loop(s[c], choice, config.dim)
        else:
            _with_computes(s[c], a, b, choice, config, self._intrinsic(config))
        module = to_module(s, [a, given, *bias, c], self.name)
        # Every compute on a transposed A takes DIM cycles, so their order does not matter.
        return module if "a" in transposed else ragged_first(module)


def _with_hardware_loop(stage: Stage, choice: MatmulChoice, dim: int) -> None:
    sizes = choice.computes * dim, choice.width * dim, choice.depth * dim
    (yo, yi), (xo, xi), (ko, ki) = map(stage.split, stage.axes[-3:], sizes)
    outer, inner = (yo, xo) if choice.rows_outer else (xo, yo)
    stage.reorder(outer, inner, ko, yi, xi, ki)
    stage.accumulate(inner)
    stage.tensorize(yi, "loop_ws")


def _with_computes(
    stage: Stage, a: Tensor, b: Tensor, choice: MatmulChoice, config: Config, intrinsic: str
) -> None:
    dim = config.dim
    (y, yi), (x, xi), (k, ki) = map(stage.split, stage.axes[-3:], (choice.compute_rows, dim, dim))
    counts = choice.computes, choice.width, choice.depth
    (yo, ym), (xo, xm), (ko, km) = map(stage.split, (y, x, k), counts)
    outer, inner = (yo, xo) if choice.rows_outer else (xo, yo)
    # With the rows innermost, the array keeps each block of weights for a whole column of A.
    stage.reorder(outer, inner, ko, km, xm, ym, yi, xi, ki)
    stage.accumulate(inner, buffers=choice.sum_buffers, move_columns=choice.store_columns)
    left, right = choice.staging((choice.a, choice.b), outer, inner, config)
    stage.stage(a, ko, **left)
    stage.stage(b, ko, **right)
    if choice.sum_buffers > 1:
        stage.pipeline((xm, km, ym)[choice.pipeline_at])
    t.unroll_computes(stage, ym)
    stage.tensorize(yi, intrinsic)
