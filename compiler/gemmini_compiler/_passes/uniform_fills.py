"""Let the array fill an accumulator tile with a constant of one element, in place of the DMA.

The DMA writes one row a cycle, so a fill takes as long as a load. If a nest mostly moves data, the
array has the time: one compute on two constant blocks makes a block of the number.
"""

from dataclasses import replace

import numpy as np

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.expressions import Buffer, Const, Load, Scope, Var
from gemmini_compiler._ir.statements import Allocate, Block, For, Store, Transfer
from gemmini_compiler._ir.tiles import cut
from gemmini_compiler._ir.traversal import find, rewrite, substitute
from gemmini_sim import Config

_LARGEST = 127
_MOST_DEPTH = 2
"""In blocks. A nest that sums over more keeps the array busier than the DMA."""


def fill_by_array(function: s.Function, config: Config) -> s.Function:
    filled = [_filled(nest, config) for nest in function.body]
    constants = (*function.constants, *(each for _, added in filled for each in added))
    return replace(function, body=tuple(nest for nest, _ in filled), constants=constants)


def _filled(nest: s.Stmt, config: Config) -> tuple[s.Stmt, tuple[Buffer, ...]]:
    dim = config.dim
    depth = np.prod([loop.var.extent for loop in find(nest, For) if loop.var.reduces])
    has_room = config.scratchpad_banks > 3 and config.scratchpad_bank_rows >= 2 * dim
    has_room &= config.array_output_bits >= Config.array_output_bits
    sums = [each for each in find(nest, Allocate) if each.buffer.scope == Scope.ACCUMULATOR]
    if len(sums) != 1 or sums[0].copy is None or depth > _MOST_DEPTH * dim or not has_room:
        return nest, ()
    match sums[0].body[0]:
        case Transfer(
            (For(body=(For(body=(Store(value=Load(source)) as store,)) as columns,)) as rows,)
        ):
            is_number = (
                source.data is not None and source.data.size == 1 and source.dtype == "int32"
            )
        case _:
            return nest, ()
    factors = _factors(np.asarray(source.data).item(), dim) if is_number else None
    if factors is None or columns.extent != Const(columns.var.extent) or columns.var.extent % dim:
        return nest, ()
    tile = Buffer("factors_tile", factors.shape, "int8", Scope.SCRATCHPAD)
    fill = Transfer(_products(store, rows, columns, tile, dim))
    changed = replace(sums[0], body=(fill, *sums[0].body[1:]))
    body = rewrite((nest,), lambda each: (changed,) if each is sums[0] else None)
    return Allocate(tile, (_load(factors, tile), *body)), (factors,)


def _factors(number: int, dim: int) -> Buffer | None:
    """Two blocks whose product is `number` everywhere, if it is small enough."""
    depth = min(dim, Config.dim)
    whole, rest = divmod(abs(number), _LARGEST)
    if whole > (depth - 1) * _LARGEST:
        return None
    terms = [rest, *np.clip(whole - _LARGEST * np.arange(dim - 1), 0, _LARGEST)]
    data = np.full((2, dim, dim), _LARGEST, np.int8)
    data[0, :, 0], data[1] = 1, np.sign(number) * np.array(terms)[:, None]
    return Buffer("factors", data.shape, "int8", data=data)


def _load(source: Buffer, tile: Buffer) -> Transfer:
    at = tuple(Var(f"factors_{n}", size) for n, size in enumerate(source.shape))
    body: Block = (Store(tile, at, Load(source, at)),)
    for var in reversed(at):
        body = (For(var, Const(var.extent), body),)
    return Transfer(body)


def _products(store: Store, rows: For, columns: For, tile: Buffer, dim: int) -> Block:
    (down, top, row), (across, left, column) = cut(rows, dim), cut(columns, dim)
    k = Var("k", dim, reduces=True)
    a, b = Load(tile, (x.ZERO, row.var, k)), Load(tile, (x.ONE, k, column.var))
    indices = substitute(store.indices, {rows.var: top + row.var, columns.var: left + column.var})
    value = a.astype("int32") * b.astype("int32")
    term = replace(store, indices=indices, value=value, adds=x.less(0, k))
    block = replace(column, body=(For(k, Const(dim), (term,)),))
    return down(across((replace(row, body=(block,), tensorize="matmul"),)))
