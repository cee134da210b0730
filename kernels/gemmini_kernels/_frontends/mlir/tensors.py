"""What an MLIR value holds. Fills, transposes, broadcasts and padding cost nothing until needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import and_
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gemmini_compiler as gc
from gemmini_compiler._ir import ZERO, Expr, Load, find, storage
from gemmini_compiler._language import Tensor
from gemmini_kernels._frontends.mlir.scalars import number
from gemmini_kernels._graph.network import Network, Value
from gemmini_kernels._operators.arguments import Shape


@dataclass(frozen=True, eq=False)
class Splat:
    shape: Shape
    dtype: str
    element: NDArray[Any]


@dataclass(frozen=True)
class Spread:
    """A transpose or a broadcast. Dimension n of `source` runs along dimension `axes[n]`."""

    shape: Shape
    dtype: str
    source: Value
    axes: Shape


@dataclass(frozen=True)
class Padded:
    shape: Shape
    dtype: str
    source: Value | Spread
    low: Shape
    filler: Splat


Data = Value | Splat | Spread | Padded
Read = Callable[[Data, Sequence[Expr]], Expr]


def zeros(shape: Shape, dtype: str) -> Splat:
    return Splat(shape, dtype, np.zeros(1, storage(dtype)))


def is_zero(data: Data) -> bool:
    return isinstance(data, Splat) and not data.element.any()


def spread(data: Data, axes: Sequence[int], shape: Shape) -> Data:
    """The tensor of `shape` in which dimension n of `data` runs along dimension `axes[n]`."""
    match data:
        case Splat():
            return Splat(shape, data.dtype, data.element)
        case Spread():
            return spread(data.source, [axes[n] for n in data.axes], shape)
        case Padded():
            low, inner = [0] * len(shape), list(shape)
            for n, axis in enumerate(axes):
                low[axis], inner[axis] = data.low[n], data.source.shape[n]
            source = spread(data.source, axes, tuple(inner))
            assert isinstance(source, Value | Spread)
            return Padded(shape, data.dtype, source, tuple(low), data.filler)
    if [axis for axis in axes if shape[axis] > 1] == [n for n, s in enumerate(shape) if s > 1]:
        return data.reshape(shape)
    return Spread(shape, data.dtype, data, tuple(axes))


def transposed(data: Data, order: Sequence[int]) -> Data:
    """As numpy's: dimension n of the result is dimension `order[n]` of `data`."""
    return spread(data, np.argsort(order).tolist(), tuple(data.shape[n] for n in order))


def loader(data: Data) -> Callable[[], NDArray[Any]] | None:
    """A function that loads the elements, if they are known before the network runs."""
    match data:
        case Splat():
            return lambda: np.full(data.shape, data.element.flat[0])
        case Spread() if source := loader(data.source):
            sizes = [size if n in data.axes else 1 for n, size in enumerate(data.shape)]
            order = np.argsort(data.axes)
            return lambda: np.ascontiguousarray(
                np.broadcast_to(source().transpose(order).reshape(sizes), data.shape)
            )
        case Value() if load := data.memory.load:
            return lambda: load().reshape(data.shape)
    return None


def in_memory(network: Network, data: Data) -> Value:
    """The same elements as a dense array. The host may have to make it, in the current layer."""
    if isinstance(data, Value):
        return data
    if load := loader(data):
        return network.constant("constant", data.shape, data.dtype, load)
    return copied(network, data)


def copied(network: Network, data: Data) -> Value:
    return on_host(network, data.shape, lambda read, at: read(data, at))


def on_host(
    network: Network, shape: Shape, element: Callable[[Read, Sequence[Expr]], Expr], macs: int = 0
) -> Value:
    """Add a host step that computes each element. Its operands are those that `element` uses."""

    def define(tensors: dict[Value, Tensor]) -> Tensor:
        read = partial(_element, tensors=tensors)
        return gc.compute(shape or (1,), lambda *at: element(read, at[: len(shape)]), "result")

    tried: dict[Value, Tensor] = {}
    loaded = {load.buffer for load in find(define(tried).definition, Load)}
    used = [value for value, tensor in tried.items() if tensor in loaded]
    result = network.host(lambda *given: define(dict(zip(used, given, strict=True))), used, macs)
    return result.reshape(shape)


def _element(data: Data, at: Sequence[Expr], tensors: dict[Value, Tensor]) -> Expr:
    match data:
        case Splat():
            return number(data.element, data.dtype)
        case Spread():
            return _element(data.source, [at[axis] for axis in data.axes], tensors)
        case Padded():
            inner = [index - low for index, low in zip(at, data.low, strict=True)]
            inside = [(i >= 0) & (i < n) for i, n in zip(inner, data.source.shape, strict=True)]
            chosen, filler = (_element(each, inner, tensors) for each in (data.source, data.filler))
            return gc.select(reduce(and_, inside), chosen, filler)
    if data not in tensors:
        tensors[data] = gc.placeholder(data.shape or (1,), data.dtype)
    return tensors[data][tuple(at) or (ZERO,)]
