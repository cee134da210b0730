"""The sum of quantised arrays that have scales and zero points of their own.

`add` rounds each operand to an int8 first, and knows no zero points. Here the array multiplies the
operands by integer weights, so the sum is exact and is rounded once.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gemmini_compiler as gc
from gemmini_compiler._driver import to_module
from gemmini_compiler._ir import Expr, Load, Module, Var, find, substitute
from gemmini_kernels._operators import tiling as t
from gemmini_kernels._operators.add import Add, AddChoice, schedule_sum
from gemmini_sim import Config


@dataclass(frozen=True, kw_only=True)
class WeightedSum(Add):
    """One or two int8 arrays, each times its weight, plus `offset`, through the store path."""

    weights: tuple[int, ...]
    offset: int = 0
    in_place: bool = False
    """Whether the result replaces the first array, which is then no operand. L2 has less to do."""

    is_memory_bound = True

    def for_timing(self) -> WeightedSum:
        return replace(self, weights=(1,) * len(self.weights), offset=0, scale=1.0, relu=False)

    def bound(self, config: Config) -> int:
        return super().bound(config) * len(self.weights) // 2

    def arrange(self, operands: Sequence[NDArray[Any]], config: Config) -> list[NDArray[Any]]:
        *arrays, identity = super().arrange(operands, config)
        weights = np.multiply.outer(np.array(self.weights, np.int8), identity)
        return [*arrays, weights]

    def define(self, choice: AddChoice, config: Config) -> Module:
        lanes, (rows, columns), count = self._lanes(config.dim), self.matrix, len(self.weights)
        arrays = [gc.placeholder((rows, columns), "int8", name) for name in "AB"[:count]]
        weights = gc.placeholder((count, lanes, columns), "int8", "weights")
        offset = gc.constant(np.array([self.offset], np.int32), "offset")
        terms = gc.compute(
            (count, rows, columns),
            lambda which, y, x: gc.select(which < 1, arrays[0][y, x], arrays[-1][y, x]),
            "terms",
        )
        which, k = gc.reduce_axis(count, "which"), gc.reduce_axis(lanes, "k")

        def element(y: Var, x: Var) -> Expr:
            left, right = terms[which, y, x // lanes * lanes + k], weights[which, k, x]
            total = gc.sum(left.astype("int32") * right.astype("int32"), [which, k])
            return t.store_path(total + offset[0], "int8", self.scale, self.relu)

        c = gc.compute((rows, columns), element, "C")
        s = gc.create_schedule(c)
        s[terms].inline()
        schedule_sum(s[c], terms, weights, choice, config.dim)
        entry = to_module(s, [*arrays, weights, c], self.name).entry
        if self.in_place:
            loads = (each for each in find(entry.body, Load) if each.buffer is arrays[0])
            body = substitute(entry.body, {each: Load(c, each.indices) for each in loads})
            entry = replace(entry, parameters=entry.parameters[1:], body=body)
        return Module((entry,))
