"""Enumerate a loop nest's iterations as arrays, where interval analysis is too coarse."""

import math
import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.statements import For, Tile
from gemmini_compiler._ir.traversal import variables

MAX_POINTS = 1 << 21
Context = tuple[For | x.Expr, ...]
"""The loops around a statement, and the conditions that hold there, outermost first."""
_Array = NDArray[np.int64]
_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "*": operator.mul,
    "//": lambda a, b: a // np.maximum(b, 1),
    "%": lambda a, b: a % np.maximum(b, 1),
    "min": np.minimum,
    "max": np.maximum,
    "<": lambda a, b: (a < b) * 1,
    "<=": lambda a, b: (a <= b) * 1,
}


class Unknown(Exception):
    """The answer depends on data or on a register, or there are too many iterations to list."""


def evaluate_index(index: x.Expr, values: Mapping[x.Var, Any]) -> Any:
    """An index expression's value, where each variable is a number or an array."""
    match index:
        case x.Const(value):
            return value
        case x.Var() if index in values:
            return values[index]
        case x.Affine(terms, offset):
            return sum((evaluate_index(term, values) * weight for term, weight in terms), offset)
        case x.Binary(op, left, right) if op in _OPERATIONS:
            return _OPERATIONS[op](evaluate_index(left, values), evaluate_index(right, values))
        case x.Select(test, chosen, otherwise):
            return np.where(*(evaluate_index(each, values) for each in (test, chosen, otherwise)))
    raise Unknown


@dataclass
class Points:
    """A set of `count` iterations. `values` has each loop variable's value in each iteration."""

    count: int
    values: dict[x.Var, _Array]
    fixed: Mapping[x.Var, int]
    """The variables that have one value in all the iterations."""

    def of(self, index: x.Expr) -> _Array:
        try:
            values = evaluate_index(index, {**self.fixed, **self.values})
            return np.broadcast_to(np.asarray(values, np.int64), self.count)
        except OverflowError:
            raise Unknown from None

    def _take(self, chosen: NDArray[np.intp]) -> None:
        self.count = len(chosen)
        self.values = {var: value[chosen] for var, value in self.values.items()}

    def enter(self, loop: For, only_ends: bool) -> None:
        extents = np.maximum(self.of(loop.extent), 0)
        counts = np.minimum(extents, 2) if only_ends else extents
        if counts.sum(dtype=float) > MAX_POINTS:
            raise Unknown
        parents = np.repeat(np.arange(self.count), counts)
        steps = np.arange(len(parents)) - (np.cumsum(counts) - counts)[parents]
        self._take(parents)
        self.values[loop.var] = steps * (extents[parents] - 1) if only_ends else steps

    def keep(self, condition: x.Expr) -> None:
        """Drop the points that fail a condition. A data-dependent condition drops none."""
        if isinstance(condition, x.Binary) and condition.op == "min":
            self.keep(condition.left)
            self.keep(condition.right)
            return
        with suppress(Unknown):
            self._take(np.flatnonzero(self.of(condition)))


def negation(test: x.Expr) -> x.Expr:
    return x.Select(test, x.ZERO, x.ONE)


def points(
    context: Context, wanted: object, fixed: Mapping[x.Var, int], sample_above: float = math.inf
) -> Points:
    """The iterations of those loops that matter to the expressions in `wanted`.

    A nest of more than `sample_above` iterations gives just the first and last of each loop.
    """
    needed, known = set(variables(wanted)), -1
    while len(needed) > known:
        known = len(needed)
        for step in reversed(context):
            if isinstance(step, For):
                needed |= variables(step.extent) if step.var in needed else set()
            elif not needed.isdisjoint(variables(step)):
                needed |= variables(step)
    needed -= fixed.keys()
    only_ends = math.prod(var.extent for var in needed) > sample_above
    found = Points(1, {}, fixed)
    for step in context:
        if not isinstance(step, For):
            found.keep(step)
        elif step.var in needed:
            found.enter(step, only_ends)
    return found


def flattened(tile: Tile) -> tuple[x.Expr, list[int]]:
    """The row-major position of a tile's first element, and each span's stride in elements."""
    shape = tile.buffer.shape
    weights = [math.prod(shape[n + 1 :]) for n in range(len(shape))]
    strides = [sum(map(operator.mul, span.step, weights)) for span in tile.spans]
    return x.affine(zip(tile.origin, weights, strict=True)), strides


def element_runs(
    tile: Tile, context: Context, fixed: Mapping[x.Var, int], sample_above: float
) -> tuple[_Array, _Array]:
    """The row-major start and end of each contiguous run of elements that a tile covers."""
    (start, strides), length = flattened(tile), x.as_expr(1)
    for n, (span, stride) in enumerate(zip(tile.spans, strides, strict=True)):
        if stride == 1 and n == len(tile.spans) - 1:
            length = span.count
        else:
            place = x.Var("place", MAX_POINTS)
            context += (For(place, span.count, ()),) if stride else (x.less(0, span.count),)
            start += place * stride
    found = points(context, (start, length), fixed, sample_above)
    starts, lengths = found.of(start), found.of(length)
    return starts[lengths > 0], (starts + lengths)[lengths > 0]
