"""LOOP_WS: C = A * B + D over I x J x K tiles, or the residual add C = A + B over I x J."""

from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.decode import NORM_IDS
from gemmini_sim._isa.encoding import GARBAGE, Activation, Funct, Selector, operand, put
from gemmini_sim._isa.loops.cursor import advance, dram, emit, nest, widest_move
from gemmini_sim._isa.loops.fields import Matmul
from gemmini_sim._isa.loops.state import ALL_PHASES, BATCH, Cursor, Generated, Loop, Phase
from gemmini_sim._isa.native_config import NativeConfig
from gemmini_sim._native import compiled

# Two `NormCommand`s for each of a row's three stages: for its earlier mvouts, and for its last.
_LAYERNORM = (1, 2, 3, 4, 0, 0)
_SOFTMAX = (5, 5, 6, 7, 0, 0)


@compiled
def _skip_phases(loop: Loop) -> None:
    """A load or a store that is skipped becomes one with no address."""
    p = loop.matmul
    loop.skipped = p.skip_d << Phase.BIAS | p.skip_a << Phase.A | p.skip_b << Phase.B
    loop.skipped |= p.skip_execute << Phase.EXECUTE | p.skip_store << Phase.STORE
    if p.spad_only:
        loop.switches &= 1 << Phase.BIAS
        loop.switches |= p.inc_acc_addr << Phase.EXECUTE | p.inc_acc_addr << Phase.STORE
    loop.switches &= ~loop.skipped
    p.a, p.b, p.d = 0 if p.skip_a else p.a, 0 if p.skip_b else p.b, 0 if p.skip_d else p.d
    p.c = 0 if p.skip_store or p.spad_only else p.c


@compiled
def size_matmul(loop: Loop, config: NativeConfig) -> None:
    p = loop.matmul
    loop.skipped, loop.switches = 0, ALL_PHASES if p.c != 0 else 0
    if config.is_master:
        _skip_phases(loop)
    else:
        p.skip_execute = p.spad_only = 0
    loop.c_rows = p.i * p.j * config.dim
    loop.a_rows = 0 if p.is_resadd else p.i * p.k * config.dim
    loop.b_rows = 0 if p.is_resadd else p.k * p.j * config.dim


@compiled
def _set_tile(command: Generated, i: int, j: int, k: int) -> None:
    command.i = i
    command.j = j
    command.k = k


@compiled
def _extent(first: int, tiles: int, total: int, pad: int, dim: int) -> int:
    """The elements in up to `tiles` tiles from `first`, of `total` whose last is short by `pad`."""
    return min(tiles * dim, (total - first) * dim - pad)


@compiled
def _normalizes(p: Matmul) -> bool:
    by_rows = p.activation == Activation.LAYERNORM or p.activation == Activation.SOFTMAX
    return by_rows and not p.spad_only


@compiled
def _element_bytes(config: NativeConfig, p: Matmul, phase: int) -> int:
    wide = (phase == Phase.BIAS and not p.low_d) or (phase == Phase.STORE and p.full_c != 0)
    return config.accumulator_bytes if wide else config.element_bytes


@compiled
def start_matmul(config: NativeConfig, loop: Loop, cursor: Cursor) -> None:
    p, phase = loop.matmul, cursor.phase
    tiles = widest_move(config, _element_bytes(config, p, phase)) >> config.dim_bits
    if phase == Phase.EXECUTE:
        cursor.finished = p.is_resadd != 0 or p.skip_execute != 0
        nest(cursor, 0, p.i, 1)
        nest(cursor, 0, p.j, 1)
        nest(cursor, 0, p.k, 1)
    elif phase == Phase.A:
        cursor.finished = p.a == 0
        nest(cursor, 0, p.i, tiles if p.a_transpose else 1)
        nest(cursor, 0, p.j if p.is_resadd else p.k, 1 if p.a_transpose else tiles)
    elif phase == Phase.B:
        cursor.finished = p.b == 0
        nest(cursor, 0, p.j, 1 if p.b_transpose else tiles)
        nest(cursor, 0, p.i if p.is_resadd else p.k, tiles if p.b_transpose else 1)
    elif phase == Phase.STORE and p.spad_only:
        cursor.finished = p.skip_store != 0
        nest(cursor, 0, p.i, 1)
        nest(cursor, 0, p.j, 1)
    else:
        cursor.finished = (p.d if phase == Phase.BIAS else p.c) == 0
        if phase == Phase.STORE and p.full_c:
            tiles = 1
        if phase == Phase.STORE and _normalizes(p):
            nest(cursor, 0, p.j, tiles)
            nest(cursor, 0, NORM_IDS, 1)
            nest(cursor, 0, 3, 1)
            nest(cursor, 0, p.i * config.dim - p.pad_i, NORM_IDS)
        else:
            nest(cursor, 0, p.i, 1)
            nest(cursor, 0, p.j, tiles)


@compiled
def _load_operand(config: NativeConfig, loop: Loop, cursor: Cursor) -> None:
    """Load A or B. The inner level is I or J and the outer one K; either may index DRAM rows."""
    p, dim, is_a = loop.matmul, config.dim, cursor.phase == Phase.A
    row, column = cursor.levels[0], cursor.levels[1]
    row_pad = p.pad_i if is_a else p.pad_j
    column_pad = p.pad_k
    local = loop.a_row if is_a else loop.b_row
    if p.is_resadd:
        column_pad = p.pad_j if is_a else p.pad_i
        local = loop.c_row | (e.ACC if is_a else e.ACC_ADD)
    if p.a_transpose != 0 if is_a else p.b_transpose == 0:
        row, column, row_pad, column_pad = column, row, column_pad, row_pad
    first = (row.at * (p.a_stride if is_a else p.b_stride) + column.at) * dim
    rows = _extent(row.at, 1, row.end, row_pad, dim)
    command = emit(
        cursor,
        Funct.MVIN if is_a else Funct.MVIN2,
        dram(p.a if is_a else p.b, first, config.element_bytes),
        operand(
            local + (row.at * column.end + column.at) * dim,
            _extent(column.at, column.step, column.end, column_pad, dim),
            # The hardware never shortens a load of B.
            rows if is_a else dim,
        ),
    )
    command.spare_rows = 0 if is_a else dim - rows
    _set_tile(command, cursor.levels[0].at, cursor.levels[0].at, cursor.levels[1].at)


@compiled
def _move_result(config: NativeConfig, loop: Loop, cursor: Cursor) -> None:
    """Load D or store C, as the phase says."""
    p, dim, is_store = loop.matmul, config.dim, cursor.phase == Phase.STORE
    i, j, tiles = cursor.levels[0].at, cursor.levels[1].at, cursor.levels[1].step
    offset = (i * p.j + j) * dim
    local = e.ACC | (loop.stored_row if is_store else loop.bias_row) + offset
    first = (i * (p.c_stride if is_store else p.d_stride) + j) * dim
    funct = Funct.MVOUT if is_store else Funct.MVIN3
    address = dram(p.c if is_store else p.d, first, _element_bytes(config, p, cursor.phase))
    if is_store and p.spad_only:
        funct, row = Funct.MVOUT_SPAD, (p.c_spad_addr + offset) & (config.scratchpad_rows - 1)
        address = row | put(e.ROW_DISTANCE, 1)
    command = emit(
        cursor,
        funct,
        address,
        operand(
            local | put(e.FULL_WIDTH, p.full_c if is_store else 0),
            _extent(j, tiles, p.j, p.pad_j, dim),
            _extent(i, 1, p.i, p.pad_i, dim),
        ),
    )
    _set_tile(command, i, min(j + tiles, p.j) - 1, p.k - 1)


@compiled
def _normalize_row(config: NativeConfig, loop: Loop, cursor: Cursor) -> None:
    """Rows go through the normaliser in pairs, one to each set of statistics, in three stages."""
    p, dim = loop.matmul, config.dim
    j, tiles = cursor.levels[0].at, cursor.levels[0].step
    statistics, stage, pairs = cursor.levels[1].at, cursor.levels[2].at, cursor.levels[3]
    row = pairs.at + statistics
    if row >= pairs.end:
        return
    if j == 0:
        rs1 = put(e.SELECTOR, Selector.NORM) | put(e.NORM_ID_ONLY, 1) | put(e.NORM_ID, statistics)
        _set_tile(emit(cursor, Funct.CONFIG, rs1, 0), p.i, p.j, p.k)
    choice = 2 * stage + (j + tiles >= p.j)
    norm = _LAYERNORM[choice] if p.activation == Activation.LAYERNORM else _SOFTMAX[choice]
    local = loop.stored_row + ((row >> config.dim_bits) * p.j + j) * dim + (row & (dim - 1))
    flags = e.ACC | put(e.FULL_WIDTH, p.full_c) | put(e.NORM_COMMAND, norm)
    address = dram(p.c, row * p.c_stride + j * dim, config.element_bytes)
    shape = operand(flags | local, _extent(j, tiles, p.j, p.pad_j, dim), 1)
    _set_tile(emit(cursor, Funct.MVOUT, address, shape), p.i, p.j, p.k)


@compiled
def _multiply(config: NativeConfig, loop: Loop, cursor: Cursor) -> None:
    """Emit the preload/compute pairs of one block of weights, as many as fit in the batch."""
    p, dim = loop.matmul, config.dim
    first, j, k = cursor.levels[0].at, cursor.levels[1].at, cursor.levels[2].at
    columns, inner = _extent(j, 1, p.j, p.pad_j, dim), _extent(k, 1, p.k, p.pad_k, dim)
    a, a_step = (k * p.i, 1) if p.a_transpose else (k, p.k)
    b = loop.b_read_row + (j * p.k + k if p.b_transpose else k * p.j + j) * dim
    c = e.ACC_ADD if k > 0 or p.ex_accumulate else e.ACC
    end = min(p.i, first + (BATCH - cursor.made) // 2)
    for i in range(first, end):
        rows = _extent(i, 1, p.i, p.pad_i, dim)
        weights = operand(b if i == 0 else GARBAGE, columns, inner)
        results = operand(c | loop.c_row + (i * p.j + j) * dim, columns, rows)
        _set_tile(emit(cursor, Funct.PRELOAD, weights, results), i, j, k)
        funct = Funct.COMPUTE_PRELOADED if i == 0 else Funct.COMPUTE_ACCUMULATED
        inputs = operand(loop.a_read_row + (a + i * a_step) * dim, inner, rows)
        _set_tile(emit(cursor, funct, inputs, operand(GARBAGE, dim, dim)), i, j, k)
    cursor.levels[0].at = end - 1


@compiled
def step_matmul(config: NativeConfig, loop: Loop, cursor: Cursor) -> None:
    if cursor.phase == Phase.EXECUTE:
        _multiply(config, loop, cursor)
    elif cursor.phase == Phase.A or cursor.phase == Phase.B:
        _load_operand(config, loop, cursor)
    elif cursor.phase == Phase.STORE and _normalizes(loop.matmul):
        _normalize_row(config, loop, cursor)
    else:
        _move_result(config, loop, cursor)
    advance(cursor)
