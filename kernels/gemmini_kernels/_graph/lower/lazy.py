"""Arrays that are formulas until something needs them in memory.

A chain of elementwise operations and moves thus becomes one loop on the host, which writes the
layout that its consumer wants.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

import gemmini_compiler as gc
from gemmini_compiler._ir import ZERO, Expr, storage
from gemmini_compiler._language import Tensor
from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.program import Program, Value, carrier
from gemmini_kernels._operators.problem import Problem
from gemmini_kernels._operators.transpose import Transpose

_MOST_TERMS = 48
"""The limit on a formula's size when written out as a tree, which is how the compiler walks it."""
CHEAP = 2
"""A formula of so few terms is quicker to compute again than to store."""
_LEAST_TRANSPOSED = 1024
"""The host transposes fewer elements in the time that the accelerator takes to start."""

Read = Callable[[Value], Tensor]
Formula = Callable[[Read, g.Index], Expr]


class Builder:
    """Adds steps to a program, and starts a layer wherever the label changes."""

    def __init__(self, program: Program, uses_int8_array: bool) -> None:
        self.program = program
        self.label, self.weight = g.Label("input", ""), 0
        """The current node's label, and its claim to name a host loop that it is part of."""
        self.uses_int8_array = uses_int8_array
        self._started: g.Label | None = None

    def enter(self, label: g.Label) -> None:
        if label is not self._started:
            self.program.layer(label.name, label.kind)
            self._started = label

    def constant(self, shape: g.Shape, dtype: str, load: Callable[[], g.Array]) -> Lazy:
        return Lazy(self, shape, carrier(dtype), load=load)

    def operator(
        self,
        problem: Problem[Any],
        operands: Sequence[Value],
        shape: g.Shape,
        dtype: str = "int8",
        order: Sequence[int] = (),
        into: Value | None = None,
    ) -> Lazy:
        """`order` is that of the result's axes in memory, if it is not row-major."""
        self.enter(self.label)
        stored = [shape[n] for n in order] or shape
        value = self.program.operator(problem, operands, stored, dtype, into)
        return Lazy(self, tuple(shape), dtype, value=value, order=tuple(order))


@dataclass(eq=False)
class Lazy:
    """A constant (`load`), an array in memory (`value`), or a `formula` of others."""

    builder: Builder
    shape: g.Shape
    dtype: str
    formula: Formula | None = None
    terms: int = 1
    order: tuple[int, ...] = ()
    """The order of the axes in `value`, outermost first. Until stored, the preferred order."""
    load: Callable[[], g.Array] | None = None
    value: Value | None = None
    is_shared: bool = False
    """Whether several loops use the array. If so, it is stored at its first use."""
    is_spent: bool = False
    """Whether its one reader may write over it."""
    _copies: dict[tuple[int, ...], Value] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.label, self.weight = self.builder.label, self.builder.weight
        self.order = self.order or tuple(range(self.rank))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def count(self) -> int:
        return prod(self.shape)

    @cached_property
    def data(self) -> g.Array:
        assert self.load
        return self.load()

    @property
    def is_inline(self) -> bool:
        return self.formula is not None and not (self.value or self.is_shared)

    @property
    def cost(self) -> int:
        """The terms that reading an element adds to a formula."""
        return self.terms if self.is_inline else 1

    def at(self, read: Read, index: g.Index) -> Expr:
        """The element at `index`, broadcasting over extra leading axes and axes of size 1."""
        own = zip(index[len(index) - self.rank :], self.shape, strict=True)
        index = [each if size > 1 else ZERO for each, size in own]
        if self.load and self.count == 1:
            return literal(self.data, self.dtype)
        if self.formula and self.is_inline:
            return self.formula(read, index)
        return read(self.store(self.order))[tuple(index[n] for n in self.order) or (0,)]

    def _key(self, order: Sequence[int]) -> tuple[int, ...]:
        return tuple(axis for axis in order if self.shape[axis] > 1)

    def is_stored_in(self, order: Sequence[int]) -> bool:
        return self.value is not None and self.would_be_in(order)

    def would_be_in(self, order: Sequence[int]) -> bool:
        return self._key(order) == self._key(self.order)

    def store(self, order: Sequence[int] | None = None, macs: int = 0) -> Value:
        """The array in memory with its axes in `order`, which is row-major unless given."""
        order = tuple(range(self.rank) if order is None else order)
        shape = [self.shape[axis] for axis in order]
        if self.value and self.is_stored_in(order):
            return self.value.reshape(shape)
        if self._key(order) not in self._copies:
            value = self._as_constant(order) if self.load else self._compute(order, macs)
            self._copies[self._key(order)] = value
            if self.value is None and not self.load:
                self.value, self.order = value, order
        return self._copies[self._key(order)].reshape(shape)

    def keep(self) -> Lazy:
        """Store the array now, unless it is a constant, and return it."""
        if not self.load:
            self.store(self.order)
        return self

    def _as_constant(self, order: tuple[int, ...]) -> Value:
        def load() -> g.Array:
            return np.asarray(self.data.transpose(order), storage(self.dtype), order="C")

        shape = [self.shape[axis] for axis in order]
        return self.builder.program.constant(self.label.name or "constant", shape, self.dtype, load)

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
        if self.value and self.builder.uses_int8_array and (swap := self._transposition(order)):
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
        return self.builder.program.host(
            lambda *given: define(dict(zip(found, given, strict=True)).__getitem__), [*found], macs
        )


def literal(array: g.Array, dtype: str) -> Expr:
    """The one element of an array."""
    if dtype in g.HALVES:
        return gc.cast(g.converted(array, dtype, "float32").item(), "float32").astype(dtype)
    return gc.cast(array.astype(dtype).item(), dtype)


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
    like = max(operands, key=lambda each: (not each.load, each.count))
    terms = 1 + uses * sum(each.cost for each in operands)
    order = like.order if like.rank == len(shape) else ()
    result = Lazy(like.builder, tuple(shape), dtype or operands[0].dtype, formula, terms, order)
    named = max(result, *(x for x in operands if x.is_inline), result, key=lambda x: x.weight)
    result.label, result.weight = named.label, named.weight
    return result


def reused(array: Lazy) -> Lazy:
    """`array`, for a consumer that reads each element many times: stored, unless it is cheap."""
    return array.keep() if array.cost > CHEAP else array


def apply(
    function: Callable[..., Expr], *operands: Lazy, dtype: str | None = None, uses: int = 1
) -> Lazy:
    """`function` of the operands' elements, broadcast as in numpy."""
    shape = g.common_shape(*(each.shape for each in operands))
    for each in operands:
        if each.count < prod(shape):
            reused(each)

    def formula(read: Read, index: g.Index) -> Expr:
        return function(*(each.at(read, index) for each in operands))

    return derive(shape, formula, operands, dtype, uses)
