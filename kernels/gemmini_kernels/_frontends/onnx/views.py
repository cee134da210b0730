"""Transposes, reshapes and padding. Where possible, an array stays quantised or constant."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from math import prod
from operator import and_

import gemmini_compiler as gc
from gemmini_compiler._ir import ONE, ZERO, Expr, flatten
from gemmini_kernels._frontends.onnx.lazy import Index, Lazy, Read, derive
from gemmini_kernels._frontends.onnx.quantization import Quantized, per_tensor
from gemmini_kernels._operators.arguments import Shape
from gemmini_sim import GemminiError


def remapped(array: Lazy, shape: Sequence[int], source: Callable[[Index], Index]) -> Lazy:
    """An array of `shape` whose element at `index` is that of `array` at `source(index)`."""
    if quantized := per_tensor(array):
        return quantized.moved(lambda integers: remapped(integers, shape, source))
    return derive(shape, lambda read, index: array.at(read, source(index)), [array])


def transposed(array: Lazy, axes: Sequence[int]) -> Lazy:
    axes = list(axes)
    if sorted(axes) != list(range(array.rank)):
        raise GemminiError(f"{axes} is not an order of {array.rank} axes")

    def permuted(part: Lazy) -> Lazy:
        padded = (1,) * (len(axes) - part.rank) + part.shape
        return transposed(reshaped(part, padded), axes) if part.rank else part

    if origin := array.origin:
        q = origin.quantization
        q = replace(q, scale=permuted(q.scale), zero=permuted(q.zero))
        return Quantized(transposed(origin.integers, axes), q, origin.dtype).real()
    shape = tuple(array.shape[n] for n in axes)
    if array.is_constant:
        return Lazy(array.builder, shape, array.dtype, load=lambda: array.data.transpose(axes))
    result = remapped(array, shape, lambda index: [index[axes.index(n)] for n in range(array.rank)])
    return _as_view(result, array, lambda: tuple(axes.index(n) for n in array.order))


def _as_view(result: Lazy, array: Lazy, order: Callable[[], tuple[int, ...] | None]) -> Lazy:
    """Share `array`'s memory, if possible. `order` gives `result`'s axis order in it, or None."""
    if array.is_shared and array.value is None:
        array.keep()
    result.label, result.order = array.label, order() or tuple(range(result.rank))
    if order() is not None:
        result.value = array.value
    return result


def channels_last(array: Lazy) -> Lazy:
    return transposed(array, [0, *range(2, array.rank), 1])


def channels_first(array: Lazy) -> Lazy:
    return transposed(array, [0, array.rank - 1, *range(1, array.rank - 1)])


def reshaped(array: Lazy, sizes: Sequence[int]) -> Lazy:
    shape = tuple(sizes)
    if prod(shape) != array.count or min(shape, default=1) < 1:
        raise GemminiError(f"an array of shape {array.shape} cannot take the shape {shape}")
    if shape == array.shape:
        return array
    if quantized := per_tensor(array):
        return quantized.moved(lambda integers: reshaped(integers, shape))
    if array.is_constant:
        return Lazy(array.builder, shape, array.dtype, load=lambda: array.data.reshape(shape))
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

    return _as_view(remapped(array, shape, source), array, order)


def along(vector: Lazy, axis: int, rank: int) -> Lazy:
    """`vector`, shaped to broadcast along `axis` of an array of `rank` dimensions."""
    return reshaped(vector, (vector.count, *[1] * (rank - axis - 1)))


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
    """Pad each axis with `fill`, by `before` and `after` elements. A negative count crops."""
    if not any((*before, *after)):
        return array

    def formula(read: Read, index: Index) -> Expr:
        source = [each - count for each, count in zip(index, before, strict=True)]
        return gc.select(inside(source, array.shape), array.at(read, source), fill.at(read, index))

    shape = [sum(sizes) for sizes in zip(before, array.shape, after, strict=True)]
    return derive(shape, formula, [array, fill])
