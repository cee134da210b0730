"""LOOP_CONV_WS: one tile of a convolution.

Each local tensor is stored in blocks of DIM channels, one row per pixel. The transposed layouts
change which axis is blocked: the batch for the input, and the input channels for the weights.
"""

from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.encoding import GARBAGE, Funct, Selector, operand, put
from gemmini_sim._isa.loops.cursor import advance, dram, emit, nest, widest_move
from gemmini_sim._isa.loops.fields import Conv
from gemmini_sim._isa.loops.state import ALL_PHASES, PIXEL_LEVELS, Cursor, Loop, Phase
from gemmini_sim._isa.native_config import NativeConfig
from gemmini_sim._native import compiled

_SKIP_CYCLES = 2
"""The execute generator passes through its preload and compute states even where it skips."""


@compiled
def _undilated(p: Conv, pixels: int) -> int:
    """A distance in the dilated input, in pixels that are stored."""
    return (pixels + p.input_dilated) >> p.input_dilated


@compiled
def _blocks(config: NativeConfig, count: int) -> int:
    return (count + config.dim - 1) >> config.dim_bits


@compiled
def _plane_rows(loop: Loop) -> int:
    """The scratchpad rows that one block of channels of one input image takes."""
    return (loop.input_rows >> loop.conv.downsample) * (loop.input_columns >> loop.conv.downsample)


@compiled
def size_conv(loop: Loop, config: NativeConfig) -> None:
    p = loop.conv
    p.max_pixels_per_row = max(p.max_pixels_per_row * config.has_first_layer_optimizations, 1)
    loop.skipped, loop.switches = 0, ALL_PHASES if p.output != 0 else 0
    height = p.orows * p.stride + (p.krows - 1) * p.kernel_dilation
    width = p.ocols * p.stride + (p.kcols - 1) * p.kernel_dilation
    loop.real_rows = _undilated(p, height - p.upad - p.dpad)
    loop.real_columns = _undilated(p, width - p.lpad - p.rpad)
    loop.input_rows = loop.real_rows + _undilated(p, p.upad) + _undilated(p, p.dpad)
    loop.input_columns = loop.real_columns + _undilated(p, p.lpad) + _undilated(p, p.rpad)
    images = _blocks(config, p.kchs) * p.batches
    if p.trans_input_3120:
        images = _blocks(config, p.batches) * p.kchs
    filters = _blocks(config, p.pochs) * p.kchs
    if p.trans_weight_0132:
        filters = _blocks(config, p.kchs) * p.pochs
    # The products of 16-bit fields are capped, so that an absurd loop still looks too large.
    cap = 1 << 28
    loop.a_rows = images * min(min(loop.input_rows, cap) * min(loop.input_columns, cap), cap)
    if loop.a_rows < cap:
        loop.a_rows = images * _plane_rows(loop)
    loop.b_rows = filters * min(p.krows * p.kcols, cap)
    loop.c_rows = _blocks(config, p.pochs) * p.batches * min(p.orows * p.ocols, cap)


@compiled
def _input_row(config: NativeConfig, loop: Loop, b: int, y: int, x: int, channel: int) -> int:
    """The scratchpad row of an input pixel. `y` and `x` count from the corner of the padding."""
    p = loop.conv
    image = (channel >> config.dim_bits) * p.batches + b
    if p.trans_input_3120:
        image = (b >> config.dim_bits) * p.kchs + channel
    pixel = (y >> p.downsample) * (loop.input_columns >> p.downsample) + (x >> p.downsample)
    return (loop.a_row + image * _plane_rows(loop) + pixel) & (config.scratchpad_rows - 1)


@compiled
def _weight_row(config: NativeConfig, loop: Loop, y: int, x: int, channel: int, filter: int) -> int:
    p = loop.conv
    if p.trans_weight_0132:
        tap = ((channel >> config.dim_bits) * p.krows + y) * p.kcols + x
        return loop.b_row + tap * p.pochs + filter
    tap = ((filter >> config.dim_bits) * p.krows + y) * p.kcols + x
    return loop.b_row + tap * p.kchs + channel


@compiled
def _output_row(config: NativeConfig, loop: Loop, b: int, y: int, x: int, filter: int) -> int:
    p = loop.conv
    image = (filter >> config.dim_bits) * p.batches + b
    return e.ACC | loop.c_row + (image * p.orows + y) * p.ocols + x


@compiled
def _configure_load(
    cursor: Cursor, slot: int, stride: int, block_stride: int, repeats: int
) -> None:
    rs1 = put(e.SELECTOR, Selector.LOAD) | put(e.LOAD_SLOT, slot) | put(e.LOAD_SCALE, e.ONE)
    rs1 |= put(e.BLOCK_STRIDE, block_stride) | put(e.PIXEL_REPEATS, repeats)
    emit(cursor, Funct.CONFIG, rs1, stride)


@compiled
def _configure_store(config: NativeConfig, p: Conv, cursor: Cursor, pools: bool) -> None:
    rs1 = put(e.SELECTOR, Selector.STORE) | put(e.STORE_ACTIVATION, p.activation)
    if pools:
        rs1 |= put(e.POOL_STRIDE, p.pool_stride) | put(e.POOL_SIZE, p.pool_size)
        rs1 |= put(e.POOL_TOP, p.pupad) | put(e.POOL_LEFT, p.plpad)
        rs1 |= put(e.POOLED_ROWS, p.porows) | put(e.POOLED_COLUMNS, p.pocols)
        rs1 |= put(e.TILE_ROWS, p.orows) | put(e.TILE_COLUMNS, p.ocols)
        rs1 |= put(e.POOL_IMAGE_COLUMNS, p.pool_out_col_dim)
    stride = put(e.STORE_STRIDE, p.out_stride * config.element_bytes)
    emit(cursor, Funct.CONFIG, rs1, stride | put(e.STORE_SCALE, e.KEEP_SCALE))


@compiled
def _nest_outputs(cursor: Cursor, p: Conv, filters: int, columns: int, rows: int) -> None:
    nest(cursor, 0, p.pochs, filters)
    nest(cursor, 0, p.ocols, columns)
    nest(cursor, 0, p.orows, rows)
    nest(cursor, 0, p.batches, 1)


@compiled
def _start_input(config: NativeConfig, loop: Loop, cursor: Cursor) -> None:
    p, widest = loop.conv, widest_move(config, config.element_bytes)
    pixel_bytes = (p.batch_size if p.trans_input_3120 else p.in_stride) * config.element_bytes
    block_stride = (p.kchs if p.trans_input_3120 else p.batches) * _plane_rows(loop)
    _configure_load(cursor, 0, pixel_bytes << p.downsample, block_stride, p.max_pixels_per_row)
    nest(cursor, 0, p.kchs, 1 if p.trans_input_3120 else widest)
    nest(cursor, -_undilated(p, p.lpad), loop.real_columns + _undilated(p, p.rpad), 1)
    nest(cursor, -_undilated(p, p.upad), loop.real_rows + _undilated(p, p.dpad), 1 << p.downsample)
    nest(cursor, 0, p.batches, widest if p.trans_input_3120 else 1)


@compiled
def _load_input(config: NativeConfig, loop: Loop, cursor: Cursor) -> None:
    """Load a run of up to DIM pixels. It stops at an edge of the image; padding is zero-filled."""
    p, columns = loop.conv, cursor.levels[1]
    channel, x, y, b = cursor.levels[0].at, columns.at, cursor.levels[2].at, cursor.levels[3].at
    if x < 0:
        columns.step = min(-x, config.dim)
    elif x < loop.real_columns:
        columns.step = min(loop.real_columns - x, config.dim << p.downsample)
    else:
        columns.step = min(columns.end - x, config.dim)
    first = ((b * p.in_row_dim + y) * p.in_col_dim + x) * p.in_stride + channel
    width = min(p.kchs - channel, cursor.levels[0].step)
    if p.trans_input_3120:
        # The hardware multiplies by the tile's batches here, not by the whole tensor's.
        first = ((channel * p.in_row_dim + y) * p.in_col_dim + x) * p.batches + b
        width = min(p.batches - b, cursor.levels[3].step)
    is_real = 0 <= y < loop.real_rows and 0 <= x < loop.real_columns
    local = _input_row(config, loop, b, y - cursor.levels[2].start, x - columns.start, channel)
    address = dram(p.input, first, config.element_bytes) if is_real else 0
    emit(cursor, Funct.MVIN, address, operand(local, width, columns.step >> p.downsample))


@compiled
def _start_weights(config: NativeConfig, loop: Loop, cursor: Cursor) -> None:
    p, widest = loop.conv, widest_move(config, config.element_bytes)
    stride = p.weight_stride
    if p.dw:
        stride = 1
    elif p.trans_weight_1203:
        stride = p.kernel_dim * p.kernel_dim * p.out_channels
    elif p.trans_weight_0132:
        stride = p.in_channels
    block_stride = p.krows * p.kcols * (p.pochs if p.trans_weight_0132 else p.kchs)
    _configure_load(cursor, 1, stride * config.element_bytes, block_stride, 1)
    nest(cursor, 0, p.kchs, widest if p.trans_weight_0132 else config.dim)
    nest(cursor, 0, p.kcols, 1)
    nest(cursor, 0, p.krows, 1)
    nest(cursor, 0, p.pochs, config.dim if p.trans_weight_0132 else widest)


@compiled
def _load_weights(config: NativeConfig, loop: Loop, cursor: Cursor) -> None:
    p, levels = loop.conv, cursor.levels
    channel, x, y, filter = levels[0].at, levels[1].at, levels[2].at, levels[3].at
    tap = y * p.kernel_dim + x
    first = (tap * p.in_channels + channel) * p.weight_stride + filter
    if p.dw:
        first = tap
    elif p.trans_weight_1203:
        first = (channel * p.kernel_dim * p.kernel_dim + tap) * p.out_channels + filter
    elif p.trans_weight_0132:
        first = (tap * p.out_channels + filter) * p.in_channels + channel
    rows, columns = min(p.kchs - channel, levels[0].step), min(p.pochs - filter, levels[3].step)
    if p.trans_weight_0132:
        rows, columns = columns, rows
    shape = operand(_weight_row(config, loop, y, x, channel, filter), columns, rows)
    emit(cursor, Funct.MVIN2, dram(p.weights, first, config.element_bytes), shape)


@compiled
def _move_outputs(config: NativeConfig, loop: Loop, cursor: Cursor) -> None:
    """Load the bias or store the results, as the phase says."""
    p, levels = loop.conv, cursor.levels
    filter, x, y, b = levels[0].at, levels[1].at, levels[2].at, levels[3].at
    local = _output_row(config, loop, b, y, x, filter)
    columns = min(p.pochs - filter, levels[0].step)
    shape = operand(local, columns, min(p.ocols - x, config.dim))
    if cursor.phase == Phase.BIAS:
        address = 0 if p.no_bias else dram(p.bias, filter, config.accumulator_bytes)
        emit(cursor, Funct.MVIN3, address, shape)
        return
    first = ((b * p.out_row_dim + y) * p.out_col_dim + x) * p.out_stride + filter
    if not p.no_pool:
        first = b * p.pool_out_row_dim * p.pool_out_col_dim * p.out_stride + filter
        shape = operand(local, columns, 0)
    elif p.trans_output_1203:
        first = ((y * p.out_col_dim + x) * p.batch_size + b) * p.out_channels + filter
    emit(cursor, Funct.MVOUT, dram(p.output, first, config.element_bytes), shape)


@compiled
def _start_execute(config: NativeConfig, loop: Loop, cursor: Cursor) -> None:
    p = loop.conv
    if p.trans_input_3120:
        rs1 = put(e.STRIDES_ONLY, 1) | put(e.A_STRIDE, loop.input_rows * loop.input_columns)
        emit(cursor, Funct.CONFIG, rs1, put(e.C_STRIDE, p.orows * p.ocols))
    cursor.new_weights = True
    nest(cursor, 0, p.ocols, 1)
    nest(cursor, 0, p.orows, 1)
    nest(cursor, 0, p.batches, config.dim if p.trans_input_3120 else 1)
    nest(cursor, 0, p.kchs, config.dim)
    nest(cursor, 0, p.kcols, p.max_pixels_per_row)
    nest(cursor, 0, p.krows, 1)
    nest(cursor, 0, p.pochs, config.dim)


@compiled
def _multiply(config: NativeConfig, loop: Loop, cursor: Cursor) -> None:
    p, dim, levels = loop.conv, config.dim, cursor.levels
    x, y, b, channel = levels[0].at, levels[1].at, levels[2].at, levels[3].at
    tap_x, tap_y, filter = levels[4].at, levels[5].at, levels[6].at
    down, across = tap_y * p.kernel_dilation, tap_x * p.kernel_dilation
    levels[0].step = 1
    if p.input_dilated and ((down + y - p.upad) | (across + x - p.lpad)) & 1:
        # This tap falls on one of the zeros between the input's pixels.
        cursor.delay += _SKIP_CYCLES
        return
    rows = min(p.batches - b, dim)
    if not p.trans_input_3120:
        levels[0].step = dim << p.input_dilated
        rows = _undilated(p, min(p.ocols - x, levels[0].step))
    columns = min(p.pochs - filter, dim)
    inner = min(p.kcols - tap_x, p.max_pixels_per_row) * min(p.kchs - channel, dim)
    weights, funct = GARBAGE, Funct.COMPUTE_ACCUMULATED
    if cursor.new_weights:
        if p.wrot180:
            tap_y, tap_x = p.krows - 1 - tap_y, p.kcols - 1 - tap_x
        weights = _weight_row(config, loop, tap_y, tap_x, channel, filter)
        funct = Funct.COMPUTE_PRELOADED
    cursor.new_weights = False
    c = e.ACC_ADD | _output_row(config, loop, b, y, x, filter)
    emit(cursor, Funct.PRELOAD, operand(weights, columns, inner), operand(c, columns, rows))
    down, across = _undilated(p, y * p.stride + down), _undilated(p, x * p.stride + across)
    a = _input_row(config, loop, b, down, across, channel)
    emit(cursor, funct, operand(a, inner, rows), operand(GARBAGE, columns, rows))


@compiled
def start_conv(config: NativeConfig, loop: Loop, cursor: Cursor) -> None:
    p, phase = loop.conv, cursor.phase
    if phase == Phase.EXECUTE:
        _start_execute(config, loop, cursor)
    elif phase == Phase.A and p.input != 0:
        _start_input(config, loop, cursor)
    elif phase == Phase.B and p.weights != 0:
        _start_weights(config, loop, cursor)
    elif phase == Phase.BIAS and p.bias != 0:
        _configure_load(cursor, 2, 0, p.batches * p.orows * p.ocols, 1)
        _nest_outputs(cursor, p, widest_move(config, config.accumulator_bytes), config.dim, 1)
    elif phase != Phase.STORE or p.output == 0:
        cursor.finished = True
    elif p.no_pool:
        _nest_outputs(cursor, p, config.dim, config.dim, 1)
    else:
        _configure_store(config, p, cursor, True)
        _nest_outputs(cursor, p, config.dim, p.ocols, p.orows)


@compiled
def step_conv(config: NativeConfig, loop: Loop, cursor: Cursor) -> None:
    if cursor.phase == Phase.EXECUTE:
        _multiply(config, loop, cursor)
    elif cursor.phase == Phase.A:
        _load_input(config, loop, cursor)
    elif cursor.phase == Phase.B:
        _load_weights(config, loop, cursor)
    else:
        _move_outputs(config, loop, cursor)
    cursor.new_weights |= advance(cursor) >= PIXEL_LEVELS
    if cursor.finished and cursor.phase == Phase.STORE and not loop.conv.no_pool:
        _configure_store(config, loop.conv, cursor, False)
