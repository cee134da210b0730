"""Operations that move elements and compute nothing."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from gemmini_compiler import _ir as loops
from gemmini_compiler._ir import Expr, Var
from gemmini_kernels._graph.ir.arithmetic import Array
from gemmini_kernels._graph.ir.nodes import (
    Broadcast,
    Node,
    Op,
    Shape,
    broadcast,
    constant,
    unbroadcast,
)
from gemmini_sim import GemminiError

Index = Sequence[Expr]
_ON_INDICES: dict[str, Callable[[Any, Any], Any]] = {
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "min": np.minimum,
    "max": np.maximum,
}


@dataclass(frozen=True)
class Transpose(Op):
    axes: Shape

    def evaluate(self, node: Node, *arrays: Array) -> Array:
        return arrays[0].transpose(self.axes)


@dataclass(frozen=True)
class Reshape(Op):
    def evaluate(self, node: Node, *arrays: Array) -> Array:
        return arrays[0].reshape(node.shape)


@dataclass(frozen=True, repr=False)
class Remap(Op):
    """The element at `place` is the input's at `source`."""

    place: tuple[Var, ...]
    source: tuple[Expr, ...]

    def __repr__(self) -> str:
        return f"Remap({', '.join(map(loops.show, self.source))})"

    def indices(self) -> list[Any]:
        """`source`, as arrays that broadcast to the result's shape."""
        grids = np.indices([var.extent for var in self.place], sparse=True)
        known: dict[Expr, Any] = dict(zip(self.place, grids, strict=True))

        def value(index: Expr) -> Any:
            if isinstance(index, Var):
                return known[index]
            if isinstance(index, loops.Binary):
                return _ON_INDICES[index.op](value(index.left), value(index.right))
            terms, offset = loops.linear(index)
            return sum((value(term) * weight for term, weight in terms.items()), offset)

        return [*map(value, self.source)]

    def evaluate(self, node: Node, *arrays: Array) -> Array:
        return np.broadcast_to(arrays[0][tuple(self.indices())], node.shape)


@dataclass(frozen=True)
class Pad(Op):
    """The second input is the one element to pad with."""

    before: Shape
    after: Shape

    def evaluate(self, node: Node, *arrays: Array) -> Array:
        x, fill = arrays
        result = np.full(node.shape, fill, x.dtype)
        result[tuple(slice(n, n + size) for n, size in zip(self.before, x.shape, strict=True))] = x
        return result


@dataclass(frozen=True)
class Concat(Op):
    axis: int

    def evaluate(self, node: Node, *arrays: Array) -> Array:
        return np.concatenate(arrays, self.axis)


@dataclass(frozen=True)
class Gather(Op):
    """As numpy's `take`. An index that is out of range stops the run."""

    axis: int

    def evaluate(self, node: Node, *arrays: Array) -> Array:
        table, picks = arrays
        _check_picks(picks, table.shape[self.axis])
        return np.take(table, picks, self.axis)


def _check_picks(picks: Array, size: int) -> None:
    if not -size <= int(picks.min()) <= int(picks.max()) < size:
        raise GemminiError(f"an index is outside a table of {size} entries")


def _moved(op: Op, x: Node, shape: Sequence[int]) -> Node:
    if isinstance(x.op, Broadcast) and unbroadcast(x).count == 1:
        return broadcast(reshaped(unbroadcast(x), ()), shape)
    return Node(op, (x,), tuple(shape), x.dtype)


def transposed(x: Node, axes: Sequence[int]) -> Node:
    if sorted(axes) != list(range(x.rank)):
        raise GemminiError(f"{list(axes)} is not an order of {x.rank} axes")
    shape = [x.shape[n] for n in axes]
    if isinstance(x.op, Broadcast):
        return broadcast(transposed(with_rank(unbroadcast(x), x.rank), axes), shape)
    if isinstance(x.op, Transpose):
        return transposed(x.inputs[0], [x.op.axes[n] for n in axes])
    return x if list(axes) == sorted(axes) else _moved(Transpose(tuple(axes)), x, shape)


def reshaped(x: Node, sizes: Sequence[int]) -> Node:
    shape = tuple(sizes)
    if prod(shape) != x.count or min(shape, default=1) < 1:
        raise GemminiError(f"an array of shape {x.shape} cannot take the shape {shape}")
    if shape == x.shape:
        return x
    return (
        reshaped(x.inputs[0], shape) if isinstance(x.op, Reshape) else _moved(Reshape(), x, shape)
    )


def with_rank(x: Node, rank: int) -> Node:
    """`x` with leading axes of size 1, as broadcasting sees it."""
    return reshaped(x, (1,) * (rank - x.rank) + x.shape)


def along(vector: Node, axis: int, rank: int) -> Node:
    """`vector`, shaped to broadcast along `axis` of an array of `rank` dimensions."""
    return reshaped(vector, (vector.count, *[1] * (rank - axis % rank - 1)))


def channels_last(x: Node) -> Node:
    return transposed(x, [0, *range(2, x.rank), 1])


def channels_first(x: Node) -> Node:
    return transposed(x, [0, x.rank - 1, *range(1, x.rank - 1)])


def remapped(x: Node, shape: Sequence[int], source: Callable[[Index], Index]) -> Node:
    """An array of `shape` whose element at `index` is that of `x` at `source(index)`."""
    place = tuple(Var(f"i{n}", size) for n, size in enumerate(shape))
    op = Remap(place, tuple(source(place)))
    return x if (tuple(shape), op.source) == (x.shape, place) else _moved(op, x, shape)


def sliced(x: Node, parts: Mapping[int, range]) -> Node:
    """`parts` gives the places to keep, along some of the axes."""
    ranges = [parts.get(n, range(size)) for n, size in enumerate(x.shape)]

    def source(index: Index) -> Index:
        return [i * part.step + part.start for i, part in zip(index, ranges, strict=True)]

    return remapped(x, [*map(len, ranges)], source)


def padded(x: Node, before: Sequence[int], after: Sequence[int], fill: Node | float = 0) -> Node:
    """Pad each axis with `fill`, by `before` and `after` elements. A negative count crops."""
    sides = [*zip(before, x.shape, after, strict=True)]
    x = sliced(x, {n: range(max(-a, 0), size + min(b, 0)) for n, (a, size, b) in enumerate(sides)})
    op = Pad(*(tuple(max(n, 0) for n in side) for side in (before, after)))
    fill = reshaped(fill, ()) if isinstance(fill, Node) else constant(fill, x.dtype)
    if not x.count:
        raise GemminiError("its negative padding leaves no element")
    return Node(op, (x, fill), tuple(map(sum, sides)), x.dtype) if any(op.before + op.after) else x


def joined(parts: Sequence[Node], axis: int) -> Node:
    first = parts[0]
    if len({(x.dtype, x.rank, x.shape[:axis], x.shape[axis + 1 :]) for x in parts}) > 1:
        raise GemminiError(f"shapes {[x.shape for x in parts]} may differ only on axis {axis}")
    shape = *first.shape[:axis], sum(x.shape[axis] for x in parts), *first.shape[axis + 1 :]
    return Node(Concat(axis), tuple(parts), shape, first.dtype) if parts[1:] else first


def gathered(table: Node, picks: Node, axis: int = 0) -> Node:
    size, shape = table.shape[axis], (*table.shape[:axis], *picks.shape, *table.shape[axis + 1 :])
    if "int" not in picks.dtype:
        raise GemminiError(f"its indices are {picks.dtype}, and must be integers")
    if picks.is_constant:
        _check_picks(picks.data, size)
        places = picks.data.ravel().astype(np.int64) % size
        if (np.diff(places) == 1).all():
            return reshaped(sliced(table, {axis: range(places[0], places[-1] + 1)}), shape)
    return Node(Gather(axis), (table, picks), shape, table.dtype)
