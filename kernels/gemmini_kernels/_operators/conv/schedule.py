"""The convolution as a tensor expression, and its schedules."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import gemmini_compiler as gc
from gemmini_compiler._driver import to_module
from gemmini_compiler._ir import Expr, Module, Var, types_of
from gemmini_compiler._language import Schedule, Stage, Tensor
from gemmini_kernels._operators import tiling as t
from gemmini_kernels._operators.computes import ragged_first
from gemmini_kernels._operators.conv.shape import ConvShape
from gemmini_sim import Config

SIDE_BY_SIDE = "repeats", "windows"
"""The forms that put several taps in one row of the array."""


@dataclass(frozen=True, kw_only=True)
class ConvChoice(t.Details):
    form: str
    """What the rows of the left operand hold.

    "lines": the pixels of one line of the image, so that every tap reads the same staged pixels.
    "flat": the pixels of several lines, end to end. Each kernel column needs its own staged copy.
    "repeats": as "lines", with several taps side by side in a row, for few channels.
    "windows": as "repeats", but each row is read whole from DRAM, so it cannot include padding.
    "hardware": LOOP_CONV_WS decides.
    """
    height: int
    width: int
    """The height and width of a tile, in pixels of the result after any pooling."""
    compute_rows: int
    filters: int
    depth: int
    """The filters of a tile and the channels of a chunk, in blocks of DIM."""
    groups: int = 1
    """The dense groups in a tile. If there are several, each is one block of filters."""
    rows_outer: bool = True
    image: str = "stream"
    weights: str = "stream"
    image_at: int = 0
    weights_at: int = 1
    """Whether that operand's chunk covers the whole kernel (0), a row of it (1) or one tap (2)."""

    def variations(self, config: Config) -> Iterator[Self]:
        if self.form != "hardware":
            yield from super().variations(config)
            return
        yield replace(self, rows_outer=not self.rows_outer)
        yield replace(self, depth=t.ceil_div(self.depth, 2))
        yield replace(self, height=t.ceil_div(self.height, 2))


def pixels_of(shape: ConvShape, config: Config) -> tuple[list[Tensor], Tensor, Callable[..., Expr]]:
    """The image and any padding; the tensor to stage; and the element at (n, y, x, f, r, q, c)."""
    image = gc.placeholder((shape.batch, *shape.size, shape.cin), types_of(config)[0], "image")
    padding = [gc.placeholder((shape.cin,), "int8", "padding")] if shape.pad_value else []
    padded = shape.window.padded(image, lambda channel: padding[0][channel]) if padding else image
    channels, filters = shape.block(config.dim)

    def pixel(n: Var, y: Var, x: Var, f: Var, r: Var, q: Var, c: Var) -> Expr:
        row, column, inside = shape.window.read(y, x, r, q, shape.size)
        channel = gc.minimum(f // filters * channels, shape.cin - channels) + c
        if padding:
            top, left, *_ = shape.window.padding
            return padded[n, row + top, column + left, channel]
        return gc.select(inside, image[n, row, column, channel], 0)

    return [image, *padding], padded, pixel


def define_conv(shape: ConvShape, choice: ConvChoice, config: Config) -> Module:
    dim, (narrow, wide) = config.dim, types_of(config)
    (image, *padding), padded, pixel = pixels_of(shape, config)
    weights = gc.placeholder(shape.packed_shape(dim), narrow, "weights")
    bias = [gc.placeholder((shape.cout,), wide, "bias")] if shape.bias else []
    channels, filters = shape.block(dim)
    r, q, c = map(gc.reduce_axis, (*shape.window.size, channels), "rqc")

    def element(n: Var, y: Var, x: Var, f: Var) -> Expr:
        left, right = pixel(n, y, x, f, r, q, c), weights[r, q, c, f]
        total = gc.sum(left.astype(wide) * right.astype(wide), [r, q, c])
        for addend in bias:
            total += addend[f]
        return t.store_path(total, shape.dtype, shape.scale, shape.relu)

    out = gc.compute(
        (shape.batch, *shape.convolved, shape.cout), element, "sums" if shape.pool else "out"
    )
    result = shape.pool.maximum(out, "out") if shape.pool else out
    s = gc.create_schedule(result)
    if padding:
        s[padded].inline()
    if choice.form == "hardware":
        _with_hardware_loop(s[out], choice, dim)
    else:
        _with_computes(s, [padded, weights, out, result], choice, filters, config)
    return ragged_first(to_module(s, [image, weights, *bias, *padding, result], "conv2d"))


def _with_hardware_loop(stage: Stage, choice: ConvChoice, dim: int) -> None:
    _, y, x, f, r, q, c = stage.axes
    sizes = choice.height, choice.width, choice.filters * dim, choice.depth * dim
    outer, inner = zip(*map(stage.split, (y, x, f, c), sizes), strict=True)
    tiles = outer[:3] if choice.rows_outer else (outer[2], *outer[:2])
    stage.reorder(*tiles, outer[3], *inner, r, q)
    stage.accumulate(tiles[-1])
    stage.tensorize(inner[0], "loop_conv_ws")


def _tile(stage: Stage, choice: ConvChoice, group: int, dim: int) -> tuple[list[Var], list[Var]]:
    """Tile the result. Returns the loops over tiles, and a tile's own over y, x and filters."""
    n, y, x, f = stage.axes[:4]
    yo, xo, y, x = stage.tile(y, x, choice.height, choice.width)
    tiles, filters = split_filters(stage, (n, yo, xo, f), choice, group, dim)
    stage.reorder(*tiles, y, x, *filters)
    return tiles, [y, x, *filters]


def split_filters(
    stage: Stage, loops: Sequence[Var], choice: ConvChoice, group: int, dim: int
) -> tuple[list[Var], list[Var]]:
    """From n, yo, xo and f: the loops over tiles, and those over one tile's filters."""
    *pixels, f = loops
    groups, f = stage.split(f, group)
    groups, *within = stage.split(groups, choice.groups) if choice.groups > 1 else [groups]
    fo, f = stage.split(f, choice.filters * dim)
    return [groups, *pixels, fo] if choice.rows_outer else [groups, fo, *pixels], [*within, f]


def _with_computes(
    s: Schedule, tensors: list[Tensor], choice: ConvChoice, group: int, config: Config
) -> None:
    dim = config.dim
    image, weights, out, result = tensors
    stage = s[out]
    tiles, (y, x, *groups, f) = _tile(s[result], choice, group, dim)
    if result is not out:
        stage.compute_at(s[result], tiles[-1])
        _, y, x, f = stage.axes[:4]
    r, q, c = stage.axes[-3:]
    fm, fi = stage.split(f, dim)
    if side_by_side := choice.form in SIDE_BY_SIDE:
        co, c = stage.split(c, c.extent)
        q, taps = stage.split(q, dim // c.extent)
        stage.reorder(co, r, q, fm, y, x, fi, taps, c)
        stage.fuse(taps, c)
    else:
        c, ci = stage.split(c, dim)
        co, cm = stage.split(c, choice.depth)
        stage.reorder(co, r, q, cm, *groups, fm, y, x, fi, ci)
    lines = [] if choice.form == "flat" else [y]
    computes, rows = stage.split(x if lines else stage.fuse(y, x), choice.compute_rows)
    t.unroll_computes(stage, *lines, computes)

    outer, inner = tiles[1], tiles[4 if choice.rows_outer else 2]
    stage.accumulate(tiles[-1], buffers=choice.sum_buffers, move_columns=choice.store_columns)
    chunks = co, r, q
    repeats = choice.form == "repeats"
    left, right = choice.staging((choice.image, choice.weights), outer, inner, config)
    stage.stage(image, chunks[choice.image_at], pixel_repeats=repeats, **left)
    stage.stage(weights, chunks[choice.weights_at], **right)
    if choice.weights != "single":
        stage.pipeline((fm, q if side_by_side else cm, (*lines, computes)[0])[choice.pipeline_at])
    stage.tensorize(rows)
