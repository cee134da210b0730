"""LOOP_WS: a tile of a matrix product, from DRAM to DRAM, in one hardware loop for each piece of K.

The call's tiles are C, A, B and perhaps the bias D. The option `depth` is the size of a piece.
"""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmini_compiler._errors import CompileError
from gemmini_compiler._intrinsics import finish, sums
from gemmini_compiler._intrinsics.commands import Expansion
from gemmini_compiler._intrinsics.intrinsic import Intrinsic, constant, most, widened
from gemmini_compiler._intrinsics.pattern import ANY_SIZE, is_single, is_transposed, match
from gemmini_compiler._intrinsics.product import check_transposes, product_pattern
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.dtypes import ELEMENT_BYTES, types_of
from gemmini_compiler._ir.expressions import Expr, Scope, Var
from gemmini_compiler._ir.operands import dram_address, element_stride
from gemmini_compiler._ir.statements import Invoke, Stmt, Tile
from gemmini_compiler._ir.tiles import tile_of
from gemmini_compiler._ir.traversal import uses
from gemmini_sim import Config
from gemmini_sim._isa import SLOTS


def _match(home: Stmt, config: Config) -> Invoke:
    total = sums.whole_sum(home, config)
    pattern = product_pattern(config, ANY_SIZE, Scope.DRAM, Scope.DRAM)
    found = match(pattern, total.loops, total.term)
    (_, a, b), (i, j, k) = found.tiles, found.loops
    check_transposes(a, b, stationary_weights=True)
    c = tile_of(total.result, i, j)
    assert c is not None
    tiles = [c, a, b]
    if total.start is not None:
        d = tile_of(total.start, i, j)
        if d is None or is_transposed(d) or d.buffer.dtype not in types_of(config):
            name, wide = total.start.buffer.name, types_of(config)[1]
            raise CompileError(f"a bias is a row or a matrix of {wide}, and {name} is neither")
        tiles.append(d)
    for tile in tiles:
        _check_dense(tile, may_transpose=tile is a or tile is b)
    depth = total.pieces.get(k.var, 1)
    rows, columns, inner = (-(-size // config.dim) for size in (i.var.extent, j.var.extent, depth))
    blocks = rows * inner, inner * columns, rows * columns
    sums.check_halves(config, *(n * config.dim for n in blocks))
    options = ("depth", x.Const(depth)), *total.finish
    return Invoke("loop_ws", tuple(tiles), options, total.term.site)


def _row_stride(tile: Tile) -> int:
    """The elements from one row in DRAM to the next."""
    return element_stride(tile, int(is_transposed(tile)))


def _check_dense(tile: Tile, may_transpose: bool) -> None:
    columns_adjacent = element_stride(tile, 0) == 1 or is_single(tile.rows)
    if (is_transposed(tile) and not (may_transpose and columns_adjacent)) or _row_stride(tile) < 0:
        raise CompileError(
            f"the DMA cannot move {tile.buffer.name}: its columns must be adjacent in DRAM, "
            "and its rows evenly spaced, in rising order"
        )
    reach = sum(element_stride(tile, n) * most(tile.spans[n].count) for n in (0, 1))
    if reach * ELEMENT_BYTES[tile.buffer.dtype] > sums.OFFSET_BYTES:
        raise CompileError(f"a tile of {tile.buffer.name} spans more than the limit of 4 GiB")


def _configure(p: Expansion, call: Invoke) -> None:
    _, a, b, *_ = call.tiles
    strides = [_row_stride(tile) * ELEMENT_BYTES[tile.buffer.dtype] for tile in call.tiles]
    p.config_ex("ws", a_transpose=is_transposed(a), b_transpose=is_transposed(b))
    finish.configure_store(p, call, strides[0])
    for slot, tile in enumerate(call.tiles[1:]):
        shrunk = slot == 2 and tile.buffer.dtype != types_of(p.config)[1]
        p.config_ld(strides[slot + 1], shrunk=shrunk, slot=slot)


def _operand(p: Expansion, tile: Tile, along: int, first: Expr, piece: Expr) -> tuple[Expr, Expr]:
    """The DRAM pointer and `spad_id` of A or B. The span `along` runs along K.

    If the operand has at most two pieces in all, each keeps a scratchpad half and is loaded once.
    """
    offset = first * (element_stride(tile, along) * ELEMENT_BYTES[tile.buffer.dtype])
    address = dram_address(tile) + offset
    if p.repetitions is None:
        return address, x.ZERO
    own = [var for var in p.repetitions if uses(tile, var)]
    others = x.affine((var, 1) for var in p.repetitions if var not in own)
    own += [piece] if isinstance(piece, Var) else []
    if prod(var.extent for var in own) > SLOTS or others == x.ZERO:
        return address, x.ZERO
    return x.select(x.less(0, others), 0, address), 1 + x.affine((var, 1) for var in own)


def _emit(p: Expansion, call: Invoke) -> None:
    _configure(p, call)
    c, a, b, *bias = call.tiles
    dim, depth, whole = p.config.dim, constant(call, "depth"), a.columns.count
    narrow, wide = types_of(p.config)
    fields: dict[str, Expr | int] = {}
    with p.repeat(x.ceil_div(whole, depth)) as piece:
        first = piece * depth
        sizes = c.rows.count, c.columns.count, x.minimum(depth, whole - first)
        for axis, size in zip("ijk", sizes, strict=True):
            blocks = x.ceil_div(size, dim)
            fields |= {axis: blocks, f"pad_{axis}": blocks * dim - size}
        for name, tile, along in (("a", a, 1), ("b", b, 0)):
            fields[name], fields[f"{name}_spad_id"] = _operand(p, tile, along, first, piece)
            fields[f"{name}_transpose"] = int(is_transposed(tile))
        for name, tile in zip("cabd", call.tiles, strict=False):
            fields[f"{name}_stride"] = _row_stride(tile)
        for d in bias:
            fields["d"] = x.select(x.less(0, piece), 0, dram_address(d))
            fields["low_d"] = int(d.buffer.dtype != wide)
        p.loop_ws(
            c=x.select(x.less(first + depth, whole), 0, dram_address(c)),
            full_c=int(c.buffer.dtype != narrow),
            ex_accumulate=1 if bias else x.less(0, piece),
            **fields,
        )


def _meaning(views: list[NDArray[Any]], options: dict[str, Any]) -> None:
    c, a, b, *bias = views
    with np.errstate(all="ignore"):
        finish.store_finished(c, sum(map(widened, bias), widened(a) @ widened(b)), options)


MATMUL_LOOP = Intrinsic(_match, _emit, _meaning, takes_sums=True)
