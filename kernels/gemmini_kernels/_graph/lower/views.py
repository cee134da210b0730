"""Moves. A transpose or a reshape shares its operand's memory where it can."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate
from math import prod
from operator import and_

import gemmini_compiler as gc
from gemmini_compiler._ir import ONE, ZERO, Expr, Load, Pick, flatten
from gemmini_kernels._graph.ir import Index, Shape
from gemmini_kernels._graph.lower.lazy import Lazy, Read, derive, reused

_MOST_PARTS = 8
"""The most arrays that one formula concatenates. Each one nests another `select`."""


def remapped(array: Lazy, shape: Sequence[int], source: Callable[[Index], Index]) -> Lazy:
    """An array of `shape` whose element at `index` is that of `array` at `source(index)`."""
    return derive(shape, lambda read, index: array.at(read, source(index)), [array])


def expanded(array: Lazy, shape: Sequence[int]) -> Lazy:
    return remapped(reused(array), shape, lambda index: index)


def transposed(array: Lazy, axes: Sequence[int]) -> Lazy:
    shape = tuple(array.shape[n] for n in axes)
    if array.load:
        return array.builder.constant(shape, array.dtype, lambda: array.data.transpose(axes))
    result = remapped(array, shape, lambda index: [index[axes.index(n)] for n in range(array.rank)])
    return _as_view(result, array, lambda: tuple(axes.index(n) for n in array.order))


def _as_view(result: Lazy, array: Lazy, order: Callable[[], tuple[int, ...] | None]) -> Lazy:
    """Share `array`'s memory, if possible. `order` gives `result`'s axis order in it, or None."""
    if array.is_shared and array.value is None:
        array.keep()
    result.order = order() or tuple(range(result.rank))
    if order() is not None:
        result.value = array.value
    return result


def reshaped(array: Lazy, sizes: Sequence[int]) -> Lazy:
    shape = tuple(sizes)
    if shape == array.shape:
        return array
    if array.load:
        return array.builder.constant(shape, array.dtype, lambda: array.data.reshape(shape))
    groups = _groups(array.shape, shape)

    def source(index: Index) -> Index:
        found: list[Expr] = [ZERO] * array.rank
        for old, new in groups:
            position = flatten((index[n] for n in new), (shape[n] for n in new))
            for n in reversed(old):
                found[n], position = position % array.shape[n], position // array.shape[n]
        return found

    def order() -> tuple[int, ...] | None:
        stored = [n for n in array.order if array.shape[n] > 1]
        ranked = sorted(groups, key=lambda group: stored.index(group[0][0]))
        if [n for old, _ in ranked for n in old] != stored:
            return None
        ones = (n for n, size in enumerate(shape) if size == 1)
        return (*ones, *(n for _, new in ranked for n in new))

    if order() is None:
        # A copy in the right order is quicker than dividing for each index.
        value = array.store().reshape(shape)
        return Lazy(array.builder, shape, array.dtype, value=value)
    return _as_view(remapped(array, shape, source), array, order)


def _groups(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of old and of new axes that hold the same elements, without sizes of 1."""
    left, right = ([n for n, size in enumerate(shape) if size > 1] for shape in (old, new))
    groups = []
    while left:
        these, those = [left.pop(0)], [right.pop(0)]
        while excess := prod(old[n] for n in these) - prod(new[n] for n in those):
            if excess < 0:
                these.append(left.pop(0))
            else:
                those.append(right.pop(0))
        groups.append((these, those))
    return groups


def inside(index: Index, shape: Sequence[int]) -> Expr:
    tests = ((each >= 0) & (each < size) for each, size in zip(index, shape, strict=True))
    return reduce(and_, tests, ONE)


def padded(array: Lazy, before: Sequence[int], after: Sequence[int], fill: Lazy) -> Lazy:
    def formula(read: Read, index: Index) -> Expr:
        source = [each - count for each, count in zip(index, before, strict=True)]
        return gc.select(inside(source, array.shape), array.at(read, source), fill.at(read, index))

    shape = [sum(sizes) for sizes in zip(before, array.shape, after, strict=True)]
    return derive(shape, formula, [array, fill])


def joined(parts: Sequence[Lazy], axis: int) -> Lazy:
    if len(parts) > _MOST_PARTS:
        runs = [parts[n : n + _MOST_PARTS] for n in range(0, len(parts), _MOST_PARTS)]
        return joined([joined(run, axis).keep() for run in runs], axis)
    *starts, total = 0, *accumulate(each.shape[axis] for each in parts)

    def formula(read: Read, index: Index) -> Expr:
        def element(n: int) -> Expr:
            own = parts[n].at(read, [*index[:axis], index[axis] - starts[n], *index[axis + 1 :]])
            if n + 1 == len(parts):
                return own
            return gc.select(index[axis] < starts[n + 1], own, element(n + 1))

        return element(0)

    shape = parts[0].shape
    return derive((*shape[:axis], total, *shape[axis + 1 :]), formula, parts)


def gathered(table: Lazy, picks: Lazy, axis: int, may_be_negative: bool) -> Lazy:
    size, end, order = table.shape[axis], axis + picks.rank, table.order
    value, picks = table.store(order), reused(picks) if table.rank > 1 else picks

    def formula(read: Read, index: Index) -> Expr:
        pick = picks.at(read, index[axis:end])
        if may_be_negative:
            pick = gc.select(pick < 0, pick.astype("int64") + size, pick.astype("int64"))
        row = Pick(pick, size)
        source = *index[:axis], row, *index[end:]
        # `Tensor[...]` refuses a data-dependent index, which no DMA can follow, but the host can.
        return Load(read(value), tuple(source[n] for n in order))

    shape = (*table.shape[:axis], *picks.shape, *table.shape[axis + 1 :])
    result = derive(shape, formula, [picks], table.dtype, uses=1 + 2 * may_be_negative)
    places = [[n if n < axis else n + picks.rank - 1] for n in range(table.rank)]
    places[axis] = [axis + n for n in picks.order]
    result.order = tuple(place for n in order for place in places[n])
    return result
