"""Arrays that are formulas until something needs them in memory.

A chain of elementwise operators and moves thus becomes one loop on the host, which writes the
layout that its consumer wants.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

import gemmini_compiler as gc
from gemmini_compiler._ir import ZERO, Expr
from gemmini_compiler._language import Tensor
from gemmini_kernels._frontends.onnx.narrow import FLOAT16_USES, HALVES, carrier, converted
from gemmini_kernels._graph.network import Array, Network, Value
from gemmini_kernels._operators.arguments import Shape
from gemmini_kernels._operators.problem import Problem
from gemmini_kernels._operators.transpose import Transpose
from gemmini_sim import GemminiError

MOST_ELEMENTS = 1 << 30
MOST_DIMENSIONS = 16
_MOST_TERMS = 48
"""The limit on a formula's size when written out as a tree, which is how the compiler walks it."""
CHEAP = 2
"""A formula of so few terms is quicker to compute again than to store."""
_LEAST_TRANSPOSED = 1024
"""The host transposes fewer elements in the time that the accelerator takes to start."""
_LONG_SUM = 4096
"""A float32 sum of more terms is kept in float64, or its later terms would be lost."""

Index = Sequence[Expr]
Read = Callable[[Value], Tensor]
Formula = Callable[[Read, Index], Expr]


def check_shape(shape: Sequence[int], what: str, least: int = 1) -> None:
    if len(shape) > MOST_DIMENSIONS:
        raise GemminiError(f"{what} has {len(shape)} dimensions; the limit is {MOST_DIMENSIONS}")
    if min(shape, default=1) < least:
        raise GemminiError(f"{what} has shape {tuple(shape)}, so no elements")
    if prod(max(size, 1) for size in shape) > MOST_ELEMENTS:
        raise GemminiError(
            f"{what} has shape {tuple(shape)}; the limit is {MOST_ELEMENTS:,} elements"
        )


@dataclass(frozen=True, eq=False)
class Label:
    """The node that a step is reported under."""

    name: str
    kind: str


class Builder:
    """Makes arrays for the current node, `label`, and starts a layer at each node's first step."""

    def __init__(self, network: Network, shapes_only: bool) -> None:
        self.network = network
        self.shapes_only = shapes_only
        """Whether this is a float model, timed as if it were quantised."""
        self.label = Label("input", "")
        self.uses_accelerator = False
        self._started: Label | None = None

    def enter(self, label: Label) -> None:
        if label is not self._started:
            self.network.layer(label.name, label.kind)
            self._started = label

    def constant(self, array: Any, dtype: str | None = None) -> Lazy:
        data = np.asarray(array, dtype)
        return Lazy(self, data.shape, data.dtype.name, load=lambda: data)

    def operator(
        self,
        problem: Problem[Any],
        operands: Sequence[Value],
        shape: Shape,
        dtype: str = "int8",
        order: Sequence[int] = (),
    ) -> Lazy:
        """`order` is that of the result's axes in memory, if it is not row-major."""
        check_shape(shape, "the result")
        self.enter(self.label)
        self.uses_accelerator = True
        value = self.network.operator(problem, operands, [shape[n] for n in order] or shape, dtype)
        return Lazy(self, tuple(shape), value.dtype, value=value, order=tuple(order))


@dataclass(eq=False)
class Lazy:
    """A constant (`load`), an array in memory (`value`), or a `formula` of others."""

    builder: Builder
    shape: Shape
    dtype: str
    formula: Formula | None = None
    terms: int = 1
    order: tuple[int, ...] = ()
    """The order of the axes in `value`, outermost first. Until stored, the preferred order."""
    load: Callable[[], Array] | None = None
    value: Value | None = None
    origin: Any = None
    """The `Quantized` that this array is the real value of, if any."""
    is_shared: bool = False
    """Whether several nodes use the array. If so, it is stored at its first use."""
    _copies: dict[tuple[int, ...], Value] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.label = self.builder.label
        self.order = self.order or tuple(range(self.rank))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def count(self) -> int:
        return prod(self.shape)

    @property
    def is_constant(self) -> bool:
        return self.load is not None

    @cached_property
    def data(self) -> Array:
        if self.load is None:
            raise GemminiError("an operand that must be a constant depends on the model's inputs")
        return self.load()

    @property
    def cost(self) -> int:
        """The terms that reading an element adds to a formula."""
        return 1 if self.value or self.load or self.is_shared else self.terms

    def at(self, read: Read, index: Index) -> Expr:
        """The element at `index`, broadcasting over extra leading axes and axes of size 1."""
        own = zip(index[len(index) - self.rank :], self.shape, strict=True)
        index = [each if size > 1 else ZERO for each, size in own]
        if self.is_constant and self.count == 1:
            return gc.cast(self.data.astype(carrier(self.dtype)).item(), carrier(self.dtype))
        if self.formula and not (self.value or self.load or self.is_shared):
            return self.formula(read, index)
        return read(self.store(self.order))[tuple(index[n] for n in self.order) or (0,)]

    def _key(self, order: Sequence[int]) -> tuple[int, ...]:
        return tuple(axis for axis in order if self.shape[axis] > 1)

    def is_stored_in(self, order: Sequence[int]) -> bool:
        return self.value is not None and self._key(order) == self._key(self.order)

    def store(self, order: Sequence[int] | None = None, macs: int = 0) -> Value:
        """The array in memory with its axes in `order`, which is row-major unless given."""
        order = tuple(range(self.rank) if order is None else order)
        shape = [self.shape[axis] for axis in order]
        if self.value and self.is_stored_in(order):
            return self.value.reshape(shape)
        if self._key(order) not in self._copies:
            check_shape(self.shape, "an array")
            value = self._as_constant(order) if self.is_constant else self._compute(order, macs)
            self._copies[self._key(order)] = value
            if self.value is None and not self.is_constant:
                self.value, self.order = value, order
        return self._copies[self._key(order)].reshape(shape)

    def keep(self, macs: int = 0) -> Lazy:
        """Store the array now, unless it is a constant, and return it."""
        if not self.is_constant:
            self.store(self.order, macs)
        return self

    def _as_constant(self, order: tuple[int, ...]) -> Value:
        dtype, shape = carrier(self.dtype), [self.shape[axis] for axis in order]
        return self.builder.network.constant(
            self.label.name, shape, dtype, lambda: self.data.transpose(order).astype(dtype, "C")
        )

    def _transposition(self, order: tuple[int, ...]) -> Transpose | None:
        """The operator that puts the stored array in `order`, if that swaps two runs of axes."""
        if self.dtype != "int8" or self.count < _LEAST_TRANSPOSED:
            return None
        old, new = self._key(self.order), self._key(order)
        start = next(n for n, axis in enumerate(old) if axis != new[n])
        middle = old.index(new[start])
        runs = old[:start], old[start:middle], old[middle:]
        batch, rows, columns = (prod(self.shape[axis] for axis in run) for run in runs)
        is_swap = new == runs[0] + runs[2] + runs[1]
        return Transpose(batch=batch, rows=rows, columns=columns) if is_swap else None

    def _compute(self, order: tuple[int, ...], macs: int) -> Value:
        if self.value and self.builder.uses_accelerator and (swap := self._transposition(order)):
            return self.builder.operator(swap, [self.value], (self.count,)).store()
        formula = self.at if self.value or not self.formula else self.formula
        shape = [self.shape[axis] for axis in order] or [1]

        def define(read: Read) -> Tensor:
            return gc.compute(
                shape, lambda *at: formula(read, [at[order.index(n)] for n in range(self.rank)])
            )

        # A trial definition finds the operands, and stores those that are shared.
        found: dict[Value, Tensor] = {}
        define(lambda v: found.setdefault(v, gc.placeholder(v.shape or (1,), v.dtype)))
        self.builder.enter(self.builder.label if self.value else self.label)
        return self.builder.network.host(
            lambda *given: define(dict(zip(found, given, strict=True)).__getitem__), [*found], macs
        )

    def astype(self, dtype: str) -> Lazy:
        if dtype == self.dtype:
            return self
        if self.is_constant:
            return self.builder.constant(self.data.astype(dtype))
        return self.narrowed(dtype)

    def narrowed(self, dtype: str) -> Lazy:
        """Round or wrap to `dtype`. Unlike `astype`, also do so if that is already the type."""
        held = carrier(dtype)
        if dtype in HALVES and self.builder.shapes_only:
            return apply(lambda x: x.astype(held), self, dtype=dtype)
        uses = FLOAT16_USES if dtype == "float16" else 1
        return apply(lambda x: converted(x, dtype), self, dtype=dtype, uses=uses)

    def _arithmetic(self, function: Callable[[Any, Any], Any], other: Lazy | float) -> Lazy:
        right = other if isinstance(other, Lazy) else self.builder.constant(other, self.dtype)
        if self.is_constant and right.is_constant:
            check_shape(broadcast(self.shape, right.shape), "a constant")
            return self.builder.constant(function(self.data, right.data))
        return apply(function, self, right)

    def __add__(self, other: Lazy | float) -> Lazy:
        return self._arithmetic(operator.add, other)

    def __sub__(self, other: Lazy | float) -> Lazy:
        return self._arithmetic(operator.sub, other)

    def __mul__(self, other: Lazy | float) -> Lazy:
        return self._arithmetic(operator.mul, other)

    def __truediv__(self, other: Lazy | float) -> Lazy:
        return self._arithmetic(operator.truediv, other)


def broadcast(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise GemminiError(f"shapes {' and '.join(map(str, shapes))} do not broadcast") from None


def derive(
    shape: Sequence[int],
    formula: Formula,
    operands: Sequence[Lazy],
    dtype: str | None = None,
    uses: int = 1,
) -> Lazy:
    """An array whose formula reads each operand `uses` times, in the largest one's axis order."""
    for each in sorted(operands, key=lambda each: -each.cost):
        too_long = uses * sum(other.cost for other in operands) > _MOST_TERMS
        if too_long and each.cost > 1:
            each.keep()
    like = max(operands, key=lambda each: (not each.is_constant, each.count))
    terms = 1 + uses * sum(each.cost for each in operands)
    order = like.order if like.rank == len(shape) else ()
    return Lazy(like.builder, tuple(shape), dtype or operands[0].dtype, formula, terms, order)


def reused(array: Lazy) -> Lazy:
    """`array`, for a consumer that reads each element many times: stored, unless it is cheap."""
    return array.keep() if array.cost > CHEAP else array


def apply(
    function: Callable[..., Expr], *operands: Lazy, dtype: str | None = None, uses: int = 1
) -> Lazy:
    """`function` of the operands' elements, broadcast as in numpy."""
    shape = broadcast(*(each.shape for each in operands))
    for each in operands:
        if each.count < prod(shape):
            reused(each)

    def formula(read: Read, index: Index) -> Expr:
        return function(*(each.at(read, index) for each in operands))

    return derive(shape, formula, operands, dtype, uses)


def reduce(reduction: Callable[..., Expr], array: Lazy, axes: Sequence[int]) -> Lazy:
    """`gc.sum` or `gc.max` over `axes`, which remain with size 1."""
    if not axes:
        return array
    over = {n: gc.reduce_axis(array.shape[n], f"k{n}") for n in array.order if n in axes}
    is_long = prod(each.extent for each in over.values()) > _LONG_SUM

    def formula(read: Read, index: Index) -> Expr:
        element = array.at(read, [over.get(n, each) for n, each in enumerate(index)])
        if is_long and reduction is gc.sum and element.dtype == "float32":
            return gc.sum(element.astype("float64"), [*over.values()]).astype("float32")
        return reduction(element, [*over.values()])

    shape = [1 if n in over else size for n, size in enumerate(array.shape)]
    return derive(shape, formula, [array]).keep()
