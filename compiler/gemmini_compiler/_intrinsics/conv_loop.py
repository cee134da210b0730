"""LOOP_CONV_WS: a tile of an NHWC convolution, in one hardware loop for each piece of its weights.

The call's tiles are the output, the input without its padding, the weights (kernel row, kernel
column, channel, filter) and perhaps the bias. The options `top` and `left` are the first window's
offset in that input; `piece_rows`, `piece_columns` and `piece_channels` are the size of a piece.
"""

from dataclasses import replace
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemmini_compiler._errors import CompileError
from gemmini_compiler._intrinsics import finish, sums
from gemmini_compiler._intrinsics.commands import Expansion
from gemmini_compiler._intrinsics.intrinsic import Intrinsic, constant, most, widened
from gemmini_compiler._intrinsics.pattern import is_transposed, unit_loop
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.dtypes import ELEMENT_BYTES, types_of
from gemmini_compiler._ir.expressions import Expr, Load, Scope, Var
from gemmini_compiler._ir.operands import dram_address
from gemmini_compiler._ir.printer import show
from gemmini_compiler._ir.statements import Assign, For, Invoke, Span, Stmt, Tile
from gemmini_compiler._ir.tiles import tile_of
from gemmini_compiler._ir.traversal import substitute, uses
from gemmini_sim import Config
from gemmini_sim._isa import CONV, Funct

_FORM = (
    "output[n, y, x, f] += input[n, stride*y + dilation*r, stride*x + dilation*s, c] "
    "* weights[r, s, c, f]"
)
_PIECES = "piece_rows", "piece_columns", "piece_channels"
_DIMENSIONS = (
    *("out_row_dim", "out_col_dim", "out_stride"),
    *("in_row_dim", "in_col_dim", "in_stride"),
    *("kernel_dim", "in_channels", "weight_stride"),
)
"""The command's fields for the last three dimensions of the output, the input and the weights."""
_ANY_POINTER = 1
"""With no_bias, a bias pointer other than null makes the sums start from zero."""


class _Axes(NamedTuple):
    images: For
    rows: For
    columns: For
    filters: For
    kernel_rows: For
    kernel_columns: For
    channels: For


def _match(home: Stmt, config: Config) -> Invoke:
    total = sums.whole_sum(home, config)
    narrow, wide = types_of(config)
    if total.result.dtype != narrow:
        raise CompileError(f"the hardware loop stores only {narrow}, not {total.result.dtype}")
    units = {loop.var: x.ZERO for loop in total.loops if loop.var.extent == 1}
    loops = [substitute(loop, units) for loop in total.loops if loop.var not in units]
    result, start = substitute((total.result, total.start), units)
    total = replace(total, loops=loops, result=result, start=start)
    axes, pixel, weight = _roles(total, units, config)
    stride, dilation = _window(pixel, axes)
    image, corner = _clipped(pixel, axes, stride, dilation)
    tiles = [_box(total.result, axes[:4]), image, _box(weight, (*axes[4:], axes.filters))]
    if total.start is not None:
        bias = tile_of(total.start, *axes[:4])
        by_pixel = bias is None or any(any(span.step) for span in bias.spans[:3])
        if bias is None or by_pixel or is_transposed(bias) or bias.buffer.dtype != wide:
            raise CompileError(f"a bias is one {wide} for each filter, not {show(total.start)}")
        tiles.append(bias)
    options = {"stride": stride, "dilation": dilation, "top": corner[0], "left": corner[1]}
    for name, loop in zip(_PIECES, axes[4:], strict=True):
        options[name] = total.pieces.get(loop.var, 1)
    named = tuple((name, x.as_expr(value)) for name, value in options.items())
    call = Invoke("loop_conv_ws", tuple(tiles), named + total.finish, total.term.site)
    _check_fit(call, config)
    return call


def _factor(value: Expr, narrow: str) -> tuple[Load | None, Expr]:
    """Match `select(inside, element, 0)` or a bare element. Gives the element and `inside`."""
    match value:
        case x.Cast(inner, dtype) if dtype in ("int32", "float32") and inner.dtype == narrow:
            return _factor(inner, narrow)
        case x.Select(condition, chosen, x.Const(0) | x.Real(0)):
            load, inner = _factor(chosen, narrow)
            return load, condition & inner
        case Load(buffer, (_, _, _, _)) if buffer.dtype == narrow and buffer.scope == Scope.DRAM:
            return value, x.ONE
    return None, x.ONE


def _loop_of(index: Expr, loops: list[For]) -> For:
    return next((loop for loop in loops if uses(index, loop.var)), unit_loop())


def _roles(total: sums.Sum, units: dict[Var, x.Const], config: Config) -> tuple[_Axes, Load, Load]:
    """The loop for each axis, and the input and weight accesses. `units` are one-step loops."""
    value, (narrow, wide) = total.term.value, types_of(config)
    factors = []
    if isinstance(value, x.Binary) and (value.op, value.dtype) == ("*", wide):
        factors = [_factor(value.left, narrow), _factor(value.right, narrow)]
    for (pixel, inside), (weight, always) in zip(factors, reversed(factors), strict=True):
        if pixel is None or weight is None or always != x.ONE or len(total.result.indices) != 4:
            continue
        image, weight = substitute((pixel, weight), units)
        indices = *total.result.indices, *weight.indices[:3]
        axes = _Axes(*(_loop_of(index, total.loops) for index in indices))
        if _is_convolution(total, axes, image, weight):
            _check_padding(inside, pixel)
            return axes, image, weight
    found = f"its body adds {show(value)} to {show(total.result)}"
    raise CompileError(f"{found}, but the intrinsic does {_FORM}")


def _window(pixel: Load, axes: _Axes) -> tuple[int, int]:
    """The stride and the dilation. An axis with one step constrains neither."""
    down, across = (x.linear(index)[0] for index in pixel.indices[1:3])
    stride = down.get(axes.rows.var) or across.get(axes.columns.var, 1)
    return stride, down.get(axes.kernel_rows.var) or across.get(axes.kernel_columns.var, 1)


def _is_convolution(total: sums.Sum, axes: _Axes, pixel: Load, weight: Load) -> bool:
    variables = [loop.var for loop in axes]
    stride, dilation = _window(pixel, axes)
    n, y, z, f, r, s, c = (var if var.extent > 1 else x.ZERO for var in variables)
    wanted = n, y, z, f, n, stride * y + dilation * r, stride * z + dilation * s, c, r, s, c, f
    found = total.result.indices + pixel.indices + weight.indices
    rest = tuple(index - step for index, step in zip(found, wanted, strict=True))
    return (
        min(stride, dilation) > 0
        and len(set(variables)) == len(variables)
        and all(loop.var in variables for loop in total.loops)
        and not uses((rest, *(loop.extent for loop in axes)), *variables)
    )


def _check_padding(inside: Expr, pixel: Load) -> None:
    """Refuse a condition other than the image's edges, the only place that the hardware pads."""
    if isinstance(inside, x.Binary) and inside.op == "min":
        _check_padding(inside.left, pixel)
        _check_padding(inside.right, pixel)
        return
    sides = zip(pixel.indices[1:3], pixel.buffer.shape[1:3], strict=True)
    margins = [margin for index, size in sides for margin in (index + 1, size - index)]
    if isinstance(inside, x.Binary) and inside.op == "<" and inside.right - inside.left in margins:
        return
    if inside != x.ONE:
        raise CompileError(
            f"the hardware loop pads only outside the rows and columns of {pixel.buffer.name}, "
            f"and {show(inside)} is not one of their edges"
        )


def _dense(access: Load, origin: list[Expr], counts: list[Expr]) -> Tile:
    steps = [tuple(int(m == n) for m in range(4)) for n in range(4)]
    return Tile(access.buffer, tuple(origin), tuple(map(Span, steps, counts)))


def _box(access: Load, loops: tuple[For, ...]) -> Tile:
    origin = substitute(access.indices, {loop.var: x.ZERO for loop in loops})
    return _dense(access, list(origin), [loop.extent for loop in loops])


def _clamp(value: Expr, low: Expr | int, high: Expr | int) -> Expr:
    return x.maximum(x.minimum(value, high), low)


def _clipped(pixel: Load, axes: _Axes, stride: int, dilation: int) -> tuple[Tile, list[Expr]]:
    """The input pixels that the windows cover (at least one), and the first window's offset."""
    origin = list(substitute(pixel.indices, {loop.var: x.ZERO for loop in axes}))
    counts, corner = [loop.extent for loop in (*axes[:3], axes.channels)], []
    for side, kernel in ((1, axes.kernel_rows), (2, axes.kernel_columns)):
        first, size = origin[side], pixel.buffer.shape[side]
        end = first + (counts[side] - 1) * stride + (kernel.extent - 1) * dilation + 1
        origin[side] = _clamp(first, 0, size - 1)
        counts[side] = x.maximum(x.minimum(end, size) - origin[side], 1)
        corner.append(first - origin[side])
    return _dense(pixel, origin, counts), corner


def _shift(call: Invoke, side: int) -> Expr:
    """Where the window of the whole output's first row (1) or column (2) starts in the input."""
    output, image = call.tiles[:2]
    first = image.origin[side] + call.index_option("top" if side == 1 else "left")
    return first - output.origin[side] * constant(call, "stride")


def _downsamples(call: Invoke) -> bool:
    """Whether every other pixel can be left out, as with an unpadded 1 x 1 kernel of stride 2."""
    output, image, weights = (tile.buffer.shape for tile in call.tiles[:3])
    return (constant(call, "stride"), *weights[:2]) == (2, 1, 1) and all(
        _shift(call, side) == x.ZERO and 2 * output[side] - 1 <= image[side] for side in (1, 2)
    )


def _check_fit(call: Invoke, config: Config) -> None:
    images, rows, columns, filters = (most(span.count) for span in call.tiles[0].spans)
    kernel_rows, kernel_columns, channels = (constant(call, name) for name in _PIECES)
    stride, dilation = (constant(call, name) for name in ("stride", "dilation"))
    height = rows * stride + (kernel_rows - 1) * dilation
    width = columns * stride + (kernel_columns - 1) * dilation
    plane = rows * columns if _downsamples(call) else height * width
    blocks = -(-filters // config.dim)
    sums.check_halves(
        config,
        -(-channels // config.dim) * images * plane,
        blocks * kernel_rows * kernel_columns * channels,
        blocks * images * rows * columns,
    )
    output, image, weights = (tile.buffer.shape for tile in call.tiles[:3])
    padding = output[1] * stride + (weights[0] - 1) * dilation - image[1]
    padding += max(most(_shift(call, 1)), 0)
    if min(height, padding) >= 1 << CONV["dpad"].width:
        raise CompileError("a tile may have more than 255 rows of padding below; use fewer rows")
    for tile in call.tiles[:3]:
        elements = most(tile.spans[0].count) * prod(tile.buffer.shape[1:])
        if elements * ELEMENT_BYTES[tile.buffer.dtype] > sums.OFFSET_BYTES:
            raise CompileError(f"a tile of {tile.buffer.name} spans more than the limit of 4 GiB")


def _side(call: Invoke, side: int, tap: Expr, taps: Expr) -> tuple[Expr, Expr, Expr]:
    """For a piece's rows (1) or columns (2): its first real pixel, and the padding on each side."""
    stride, dilation = (constant(call, name) for name in ("stride", "dilation"))
    if _downsamples(call):
        return x.ZERO, x.ZERO, x.ZERO
    outputs, pixels = (tile.spans[side].count for tile in call.tiles[:2])
    first = call.index_option("top" if side == 1 else "left") + tap * dilation
    needed = (outputs - 1) * stride + (taps - 1) * dilation + 1
    before = _clamp(0 - first, 0, needed)
    after = _clamp(first + needed - pixels, 0, needed - before)
    # The hardware loads stride - 1 extra pixels. Marking them as padding avoids reading DRAM.
    return _clamp(first, 0, pixels - 1), before, after + (stride - 1)


def _emit(p: Expansion, call: Invoke) -> None:
    output, _, weights, *_ = call.tiles
    p.config_ex("ws", a_stride=constant(call, "stride") >> _downsamples(call))
    finish.configure_store(p, call, p.operand(output).strides[2])
    sizes = [constant(call, name) for name in _PIECES]
    wholes = [span.count for span in weights.spans[:3]]
    steps = [x.ceil_div(whole, size) for whole, size in zip(wholes, sizes, strict=True)]
    with p.repeat(steps[0]) as r, p.repeat(steps[1]) as s, p.repeat(steps[2]) as c:
        firsts = [step * size for step, size in zip((r, s, c), sizes, strict=True)]
        counts = [x.minimum(n, w - f) for n, w, f in zip(sizes, wholes, firsts, strict=True)]
        is_first = x.less(r + s + c, 1)
        is_last = x.less(steps[0] + steps[1] + steps[2] - 4, r + s + c)
        _emit_piece(p, call, firsts, counts, (is_first, is_last))


def _emit_piece(
    p: Expansion, call: Invoke, firsts: list[Expr], counts: list[Expr], ends: tuple[Expr, Expr]
) -> None:
    output, image, weights, *bias = call.tiles
    images, rows, columns, filters = (span.count for span in output.spans)
    stride, dilation = (constant(call, name) for name in ("stride", "dilation"))
    top, above, below = _side(call, 1, firsts[0], counts[0])
    left, before, after = _side(call, 2, firsts[1], counts[1])
    pixels = x.as_expr(pixels_per_row(call, p.config))
    if pixels != x.ONE:
        # With P pixel repeats the reservation station does not track a load's last P - 1 rows, so
        # a compute must first read a tracked row of that load. P may therefore exceed neither the
        # first load of an image row, nor the pixels that one sweep over the output columns covers.
        width = (columns - 1) * stride + counts[1] + stride - 1
        first_load = x.select(x.less(0, before), before, width - after)
        pixels = x.maximum(x.minimum(pixels, x.minimum(first_load, columns * stride)), 1)
    if leaves_rows_unread(call):
        _fence_new_shape(p, (rows, columns, *counts[:2]))
    dimensions = (size for tile in call.tiles[:3] for size in tile.buffer.shape[1:])
    p.loop_conv_ws(
        input=_address(image, (x.ZERO, top, left, firsts[2])),
        weights=_address(weights, (*firsts, x.ZERO)),
        bias=x.select(ends[0], dram_address(bias[0]) if bias else _ANY_POINTER, 0),
        output=x.select(ends[1], dram_address(output), 0),
        no_bias=int(not bias),
        no_pool=1,
        downsample=int(_downsamples(call)),
        max_pixels_per_row=pixels,
        stride=stride,
        kernel_dilation=dilation,
        **dict(zip(_DIMENSIONS, dimensions, strict=True)),
        krows=counts[0],
        kcols=counts[1],
        kchs=counts[2],
        batches=images,
        orows=rows,
        ocols=columns,
        pochs=filters,
        upad=above,
        dpad=below,
        lpad=before,
        rpad=after,
    )


def pixels_per_row(call: Invoke, config: Config) -> int:
    """The most taps that a loop puts side by side in a row, by pixel repeats."""
    if not config.has_first_layer_optimizations or constant(call, "dilation") > 1:
        return 1
    pixels = min(config.dim // constant(call, "piece_channels"), constant(call, "piece_columns"))
    # The loop after next reloads this half of the scratchpad, and this loop must have left the
    # reservation station by then.
    lines = prod(x.bounds(span.count)[0] for span in call.tiles[0].spans[:2])
    is_long = lines >= config.execute_station_entries
    return pixels if is_long and pixels > 1 else 1


def leaves_rows_unread(call: Invoke) -> bool:
    """Whether a loop may load rows that nothing reads, and that a later load could overtake."""
    if call.name != "loop_conv_ws" or _downsamples(call):
        return False
    return max(constant(call, name) for name in ("stride", "dilation")) > 1


def _fence_new_shape(p: Expansion, sizes: tuple[Expr, ...]) -> None:
    """Fence when the tile's shape changes: it may read rows that the last shape left unread."""
    shape = x.flatten(sizes, [most(size) + 1 for size in sizes])
    if isinstance(shape, x.Const):
        return
    last = x.Register("shape", most(shape) + 1)
    with p.when(x.less(0, last) & (x.less(shape, last) | x.less(last, shape))):
        p.command(Funct.FENCE)
    p.block.append(Assign(last, shape))


def _address(tile: Tile, offsets: tuple[Expr, ...]) -> Expr:
    origin = (start + offset for start, offset in zip(tile.origin, offsets, strict=True))
    return dram_address(replace(tile, origin=tuple(origin)))


def _meaning(views: list[NDArray[Any]], options: dict[str, Any]) -> None:
    output, image, weights, *bias = views
    image, weights = widened(image), widened(weights)
    total = np.zeros(output.shape, image.dtype)
    with np.errstate(all="ignore"):
        for r, s in product(*map(range, weights.shape[:2])):
            window = image
            for side, corner, tap in ((1, "top", r), (2, "left", s)):
                places = np.arange(output.shape[side]) * options["stride"]
                places += options[corner] + tap * options["dilation"]
                is_real = (places >= 0) & (places < image.shape[side])
                window = window.take(places, side, mode="clip")
                window[(slice(None),) * side + (~is_real,)] = 0
            total += window @ weights[r, s]
        finish.store_finished(output, sum(map(widened, bias), total), options)


CONV_LOOP = Intrinsic(_match, _emit, _meaning, takes_sums=True)
