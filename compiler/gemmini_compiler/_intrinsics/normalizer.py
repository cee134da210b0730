"""iGELU, layernorm and softmax, from a matrix of int8 or int32 in DRAM to one of int8.

The rows pass through the accumulator a few at a time, since only a store from there reaches the
normaliser.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemmini_compiler._errors import CompileError
from gemmini_compiler._intrinsics import finish, pattern
from gemmini_compiler._intrinsics.commands import Expansion, Operand
from gemmini_compiler._intrinsics.intrinsic import Intrinsic, constant, most
from gemmini_compiler._intrinsics.pattern import ANY_SIZE, Pattern
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.expressions import Buffer, Expr, Load, Var
from gemmini_compiler._ir.operands import element_stride
from gemmini_compiler._ir.printer import show
from gemmini_compiler._ir.statements import Invoke, Options, Stmt, Store
from gemmini_compiler._ir.traversal import find
from gemmini_sim import Config

_NORM_COMMANDS = {
    "layernorm": (("sum", "mean"), ("variance", "inv_stddev")),
    "softmax": (("max", "max"), ("sum_exp", "inv_sum_exp")),
}
"""For each sweep that gathers a statistic: the command for a row's earlier pieces, and its last."""
_CONSTANTS = {"layernorm": (), "softmax": ("qb", "qc", "qln2", "qln2_inv")}
_MOST_COLUMNS = 0xFFFF
"""The normaliser counts a row's elements in 16 bits."""


def _match_igelu(loop: Stmt, config: Config) -> Invoke:
    loops, store = pattern.single_statement(loop)
    source, *others = dict.fromkeys(find(store.value, Load)) or [None]
    options: Options = ()
    if source is not None and not others and source.dtype in ("int8", "int32"):
        options = finish.igelu_options(store.value, source.astype("int32"), config)
    if source is None or not options:
        raise CompileError(f"its body stores {show(store.value)}, not requantize(igelu(...))")
    axes = Var("i", ANY_SIZE), Var("j", ANY_SIZE)
    target, read = (Load(Buffer("m", (ANY_SIZE,) * 2, t), axes) for t in ("int8", source.dtype))
    copy = Store(store.buffer, store.indices, source, store.adds)
    tiles = pattern.match(Pattern(axes, target, read, (read,)), loops, copy).tiles
    for tile in tiles:
        if pattern.is_transposed(tile) or element_stride(tile, 0) < 0:
            raise CompileError(f"the columns of {tile.buffer.name} are not adjacent in DRAM")
    return Invoke("igelu", tiles, options, store.site)


def _refuse(kind: str, loop: Stmt, config: Config) -> Invoke:
    raise CompileError(f"only a tensor from the function {kind} is, from its outermost loop")


class _Band(NamedTuple):
    """The block of the matrix that is in the accumulator at once. `copies` is 2 if two fit."""

    rows: int
    columns: int
    copies: int
    store_columns: int


def _band(call: Invoke, config: Config) -> _Band:
    dim, capacity = config.dim, config.accumulator_rows
    columns = most(call.tiles[0].columns.count)
    blocks = -(-columns // dim)
    if call.name == "igelu":
        blocks = min(blocks, max(capacity // 2 // dim, 1))
    elif blocks > capacity or columns > _MOST_COLUMNS:
        raise CompileError(
            f"a row of {call.name} has {columns} elements, "
            f"and the normaliser takes {min(capacity * dim, _MOST_COLUMNS)}"
        )
    rows = min(dim, capacity // blocks)
    # The blocks of one store are always DIM rows apart.
    width = max(config.dma_max_bytes, dim) if rows == dim else dim
    return _Band(rows, blocks * dim, min(capacity // (rows * blocks), 2), width)


def _emit(p: Expansion, call: Invoke) -> None:
    finish.check_normalizer(p.config)
    result, source = map(p.operand, call.tiles)
    band, is_narrow = _band(call, p.config), call.tiles[1].buffer.dtype == "int8"
    p.config_ld(source.strides[0], shrunk=is_narrow, block_stride=band.rows)
    if call.name == "igelu":
        finish.configure_store(p, call, result.strides[0])
    else:
        p.config_st(result.strides[0], activation=call.name, scale=dict(call.options)["scale"])
        p.config_norm(**{key: constant(call, key) for key in _CONSTANTS[call.name]})
    counts = [x.ceil_div(n, size) for n, size in zip(source.shape, band, strict=False)]
    with p.repeat(counts[0]) as down, p.repeat(counts[1]) as across:
        copy = (down * most(counts[1]) + across) % band.copies
        first = copy * (p.config.accumulator_rows // 2)
        corner = down * band.rows, across * band.columns
        src, dst = (_part(each, corner, band) for each in (source, result))
        width = max(p.config.dma_max_bytes, p.config.dim) if is_narrow else p.config.dim
        with p.repeat(x.ceil_div(src.shape[1], width)) as piece:
            local = p.acc(first + piece * (width // p.config.dim * band.rows))
            columns = x.minimum(width, src.shape[1] - piece * width)
            p.mvin(src.address + piece * width * src.strides[1], local, columns, src.shape[0])
        _store_band(p, call.name, dst, first, band)


def _part(whole: Operand, corner: tuple[Expr, Expr], band: _Band) -> Operand:
    address = whole.address + x.affine(zip(corner, whole.strides, strict=True))
    axes = zip(whole.shape, corner, band, strict=False)
    return Operand(address, tuple(x.minimum(size, n - at) for n, at, size in axes), whole.strides)


def _store_band(p: Expansion, kind: str, dst: Operand, first: Expr, band: _Band) -> None:
    width = band.store_columns
    pieces = x.ceil_div(dst.shape[1], width)

    def store(row: Expr, rows: Expr, piece: Expr, norm: str | None) -> None:
        local = p.acc(first + row + piece * (width // p.config.dim * band.rows), norm=norm)
        columns = x.minimum(width, dst.shape[1] - piece * width)
        p.mvout(dst.address + row * dst.strides[0] + piece * width, local, columns, rows)

    if kind == "igelu":
        with p.repeat(pieces) as piece:
            store(x.ZERO, dst.shape[0], piece, None)
        return
    with p.repeat(dst.shape[0]) as row:
        for earlier, last in (*_NORM_COMMANDS[kind], (None, None)):
            with p.repeat(pieces - 1) as piece:
                store(row, x.ONE, piece, earlier)
            store(row, x.ONE, pieces - 1, last)


def _igelu(views: list[NDArray[Any]], options: dict[str, Any]) -> None:
    finish.store_finished(views[0], views[1].astype(np.int32), options)


def _mean(rows: NDArray[np.int32]) -> NDArray[np.int32]:
    """Each row's mean, rounded toward zero. The sum wraps at 32 bits."""
    total = rows.sum(axis=1, dtype=np.int32, keepdims=True).astype(np.int64)
    return np.array(np.sign(total) * (np.abs(total) // rows.shape[1]), np.int32)


def _layernorm(views: list[NDArray[Any]], options: dict[str, Any]) -> None:
    centred = views[1].astype(np.int32)
    centred -= _mean(centred)
    deviation = np.maximum(np.floor(np.sqrt(_mean(centred * centred).view(np.uint32))), 1)
    scale = np.float32(1) / deviation.astype(np.float32) * np.float32(options["scale"])
    finish.store_finished(views[0], centred, {"scale": scale})


def _softmax(views: list[NDArray[Any]], options: dict[str, Any]) -> None:
    qb, qc, qln2, qln2_inv = (options[key] for key in _CONSTANTS["softmax"])
    q = views[1].astype(np.int32)
    q -= q.max(axis=1, keepdims=True)
    halvings = ((-q).astype(np.int64) * qln2_inv >> 16).astype(np.int32)
    polynomial = (np.square(q + halvings * qln2 + qb) + qc).view(np.uint32)
    powers = (polynomial >> np.minimum(halvings.view(np.uint32), 31)).view(np.int32)
    powers[(halvings < 0) | (halvings > 31)] = 0
    total = powers.sum(axis=1, dtype=np.int32, keepdims=True).astype(np.float32)
    with np.errstate(all="ignore"):
        scale = np.float32(127) / total * np.float32(options["scale"])
        finish.store_finished(views[0], powers, {"scale": scale})


NORMALIZATIONS = {
    "igelu": Intrinsic(_match_igelu, _emit, _igelu),
    "layernorm": Intrinsic(partial(_refuse, "layernorm"), _emit, _layernorm),
    "softmax": Intrinsic(partial(_refuse, "softmax"), _emit, _softmax),
}
