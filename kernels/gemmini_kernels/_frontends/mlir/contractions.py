"""Int8 matmuls and convolutions on the accelerator, recognised by their accesses, not by name."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

import gemmini_compiler as gc
from gemmini_compiler import _ir as ir
from gemmini_compiler._ir import ELEMENT_BYTES, Binary, Cast, Const, Expr, Var, is_float
from gemmini_kernels._frontends.mlir import tensors as t
from gemmini_kernels._frontends.mlir.nests import Access, Nest, multiplies
from gemmini_kernels._frontends.mlir.tensors import Data, Read
from gemmini_kernels._graph.network import Network, Value
from gemmini_kernels._operators.conv.choices import Conv
from gemmini_kernels._operators.matmul.schedule import Matmul
from gemmini_kernels._operators.windows import Window

_EXACT_DEPTH = 1 << 17
"""Fewer int8 products than this cannot overflow the accumulator."""


@dataclass(frozen=True)
class _Factor:
    access: Access
    zero_point: Data | None = None

    @property
    def loops(self) -> set[Var]:
        return set(ir.find(self.access.at, Var))


@dataclass(frozen=True)
class _Slide:
    """An index that is `stride * place + dilation * tap`."""

    index: Expr
    place: Var
    tap: Var
    stride: int
    dilation: int


@dataclass(frozen=True)
class Contraction:
    nest: Nest
    a: _Factor
    b: _Factor
    slides: list[_Slide]
    batch: list[Var]
    """The loops that both factors and the result have. In a convolution, these are the groups."""
    rows: list[Var]
    columns: list[Var]
    depth: list[Var]


def recognise(nest: Nest) -> Contraction | None:
    """The nest as a matmul or a convolution, if the accelerator gives exactly its result."""
    term, loads = nest.sample()
    depth = prod(loop.extent for loop in nest.loops if loop.reduces)
    if not (multiplies(nest) and isinstance(term, Binary)) or is_float(term.dtype):
        return None
    a, b = _factor(term.left, loads), _factor(term.right, loads)
    if not (a and b) or (term.dtype == "int64" and depth >= _EXACT_DEPTH):
        return None
    return _classify_loops(nest, a, b) or _classify_loops(nest, b, a)


def _unextended(value: Expr) -> Expr:
    """`value` without any sign extensions around it."""
    while isinstance(value, Cast) and value.dtype.startswith("int"):
        inner = value.value.dtype
        if not inner.startswith("int") or ELEMENT_BYTES.get(inner, 8) > ELEMENT_BYTES[value.dtype]:
            break
        value = value.value
    return value


def _factor(value: Expr, loads: dict[Expr, Access]) -> _Factor | None:
    zero_point: Data | None = None
    if isinstance(value, Binary) and value.op == "-":
        offset, value = _unextended(value.right), value.left
        if isinstance(offset, Const):
            zero_point = t.Splat((), offset.dtype, np.array(offset.value, offset.dtype))
        elif offset in loads and not loads[offset].at:
            zero_point = loads[offset].data
        else:
            return None
    access = loads.get(_unextended(value))
    if access is None or access.data.dtype != "int8":
        return None
    return _Factor(access, None if zero_point and t.is_zero(zero_point) else zero_point)


def _slide(index: Expr) -> _Slide | None:
    terms, offset = ir.linear(index)
    loops = sorted((term for term in terms if isinstance(term, Var)), key=lambda v: v.reduces)
    if offset or len(terms) != 2 or [loop.reduces for loop in loops] != [False, True]:
        return None
    steps = [terms[loop] for loop in loops]
    return _Slide(index, loops[0], loops[1], *steps) if min(steps) > 0 else None


def _classify_loops(nest: Nest, a: _Factor, b: _Factor) -> Contraction | None:
    slides = [slide for index in a.access.at if (slide := _slide(index))]
    sliding = [loop for each in slides for loop in (each.place, each.tap)]
    out = [index for index in nest.out.at if isinstance(index, Var) and index not in sliding]
    batch = [loop for loop in out if loop in a.loops & b.loops]
    rows = [loop for loop in out if loop in a.loops - b.loops]
    columns = [loop for loop in out if loop in b.loops - a.loops]
    depth = [i for i in a.access.at if isinstance(i, Var) and i.reduces and i not in sliding]
    wanted: list[tuple[Sequence[Expr], list[Expr]]] = [
        (nest.loops, [*batch, *rows, *columns, *depth, *sliding]),
        (a.access.at, [*batch, *rows, *depth, *(each.index for each in slides)]),
        (b.access.at, [*batch, *columns, *depth, *(each.tap for each in slides)]),
        (nest.out.at, [*batch, *rows, *columns, *(each.place for each in slides)]),
    ]
    if len(slides) > 2 or any(len(x) != len(y) or set(x) != set(y) for x, y in wanted):
        return None
    if any(len(set(x)) != len(x) for x, _ in wanted):
        return None
    return Contraction(nest, a, b, slides, batch, rows, columns, depth)


def _size(loops: Sequence[Var]) -> int:
    return prod(loop.extent for loop in loops)


def _ordered(access: Access, order: Sequence[Expr]) -> Data:
    return t.transposed(access.data, [access.at.index(index) for index in order])


def run(network: Network, work: Contraction) -> Data:
    """Add the accelerator's step, and a host step for zero points or whatever else remains."""
    out = work.nest.out
    sums, order, has_start = (_convolve if work.slides else _multiply)(network, work)
    raw = t.transposed(sums, [order.index(index) for index in out.at])
    is_whole = (raw.shape, raw.dtype) == (out.shape, out.data.dtype)
    if is_whole and has_start and not (work.a.zero_point or work.b.zero_point):
        return raw
    # (a - za)(b - zb) is ab - za b - zb a + za zb.
    corrections = [
        (own.zero_point, _totals(network, work, other))
        for own, other in ((work.a, work.b), (work.b, work.a))
        if own.zero_point
    ]
    depth = np.array(work.nest.steps // prod(out.shape)).astype(out.data.dtype).item()

    def element(read: Read, at: Sequence[Expr]) -> Expr:
        def get(data: Data) -> Expr:
            return read(data, at[: len(data.shape)]).astype(out.data.dtype)

        total = get(raw) if has_start else get(raw) + get(out.data)
        for zero_point, totals in corrections:
            total -= get(zero_point) * get(totals)
        if len(corrections) == 2:
            total += get(corrections[0][0]) * get(corrections[1][0]) * depth
        return total

    return t.on_host(network, out.shape, element)


def _totals(network: Network, work: Contraction, factor: _Factor) -> Data:
    """For each element of the result, the sum of the elements of `factor` that contribute."""
    out, access = work.nest.out, factor.access
    axes = [n for n, index in enumerate(out.at) if index in factor.loops]
    kept, shape = [out.at[n] for n in axes], tuple(out.shape[n] for n in axes)
    summed = [loop for loop in work.nest.loops if loop.reduces]
    dtype = out.data.dtype

    def element(read: Read, at: Sequence[Expr]) -> Expr:
        place = ir.substitute(access.at, dict(zip(kept, at, strict=True)))
        return gc.sum(read(access.data, place).astype(dtype), summed)

    is_plain = all(isinstance(index, Var) for index in access.at)
    if is_plain and (load := t.loader(_ordered(access, [*kept, *summed]))):
        totals = network.constant(
            "sums", shape, dtype, lambda: load().reshape(*shape, -1).sum(-1, dtype)
        )
    else:
        totals = t.on_host(network, shape, element)
    return t.spread(totals, axes, out.shape)


def _bias_row(network: Network, out: Access, columns: Sequence[Var]) -> list[Value]:
    """The result's old elements as one row, if they are the same in every row and not all 0."""
    data, shape = out.data, tuple(loop.extent for loop in columns)
    if t.is_zero(data) or data.dtype != "int32":
        return []
    if isinstance(data, t.Splat):
        return [t.in_memory(network, t.spread(data, (), shape))]
    if isinstance(data, t.Spread) and all(out.at[axis] in columns for axis in data.axes):
        axes = [columns.index(out.at[axis]) for axis in data.axes]
        return [t.in_memory(network, t.spread(data.source, axes, shape))]
    return []


def _multiply(network: Network, work: Contraction) -> tuple[Value, Sequence[Expr], bool]:
    """The sums, the loop along each dimension, and whether they include the old elements."""
    batch, rows, columns, depth = work.batch, work.rows, work.columns, work.depth
    out, order = work.nest.out, [*batch, *rows, *columns]
    operands, transposed = [], ""
    for name, factor, first, second in (("a", work.a, rows, depth), ("b", work.b, depth, columns)):
        data = _ordered(factor.access, [*batch, *first, *second])
        swapped = _ordered(factor.access, [*batch, *second, *first])
        if isinstance(swapped, Value) and not (isinstance(data, Value) or t.loader(data)):
            data, transposed = swapped, transposed + name
        operands.append(t.in_memory(network, data))
    count, m, n, k = map(_size, (batch, rows, columns, depth))
    bias = _bias_row(network, out, columns)
    bias_shape: tuple[int, ...] | None = (n,) if bias else None
    whole = _ordered(out, order)
    if isinstance(whole, Value) and whole.dtype == "int32" and count == 1 and not bias:
        bias, bias_shape = [whole], (m, n)
    problem = Matmul(
        m=m, n=n, k=k, batch=count, transposed=transposed, bias_shape=bias_shape, dtype="int32"
    )
    sums = network.operator(problem, operands + bias, [loop.extent for loop in order], "int32")
    return sums, order, bool(bias) or t.is_zero(out.data)


def _convolve(network: Network, work: Contraction) -> tuple[Value, Sequence[Expr], bool]:
    """As `_multiply`. An image larger than the windows cover gives extra sums, to be cropped."""
    slides, out, filters = work.slides, work.nest.out, [*work.batch, *work.columns]
    pixel = [each.index for each in slides]
    image = _ordered(work.a.access, [*work.rows, *pixel, *work.batch, *work.depth])
    weights = _ordered(work.b.access, [*(s.tap for s in slides), *work.depth, *filters])
    sides = slice(len(work.rows), len(work.rows) + len(slides))
    image, padding, pad_value = _unpadded(image, sides)

    def pair(values: Sequence[int]) -> tuple[int, int]:
        return (1, *values)[-2], values[-1]

    window = Window(
        pair([each.tap.extent for each in slides]),
        pair([each.stride for each in slides]),
        padding,
        pair([each.dilation for each in slides]),
    )
    bias = _bias_row(network, out, filters)
    conv = Conv(
        batch=_size(work.rows),
        size=pair(image.shape[sides]),
        cin=_size([*work.batch, *work.depth]),
        cout=_size(filters),
        window=window,
        groups=_size(work.batch),
        bias=bool(bias),
        pad_value=pad_value,
        dtype="int32",
    )
    kernel = t.in_memory(network, weights).reshape((*window.size, _size(work.depth), conv.cout))
    shape = [loop.extent for loop in (*work.rows, *filters)]
    shape[sides.start : sides.start] = conv.convolved[-len(slides) :]
    sums = network.operator(conv, [t.in_memory(network, image), kernel, *bias], shape, "int32")
    order = [*work.rows, *(each.place for each in slides), *filters]
    return sums, order, bool(bias) or t.is_zero(out.data)


def _unpadded(image: Data, sides: slice) -> tuple[Data, tuple[int, int, int, int], int]:
    """The image without the padding that the convolution can add, that padding, and its value."""
    if isinstance(image, t.Padded):
        more = [outer - inner for outer, inner in zip(image.shape, image.source.shape, strict=True)]
        if sum(more) == sum(more[sides]) > 0:
            (top, left), (down, across) = ((0, *each[sides])[-2:] for each in (image.low, more))
            return image.source, (top, left, down - top, across - left), image.filler.element.item()
    return image, (0, 0, 0, 0), 0
