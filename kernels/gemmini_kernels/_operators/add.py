"""The residual add.

Both operands go through the array, multiplied by an identity matrix. An accumulating mvin of one
onto the other would be less work, but the hardware does not order two loads, and DRAM bandwidth is
the limit either way.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

import gemmini_compiler as gc
from gemmini_compiler._driver import to_module
from gemmini_compiler._ir import Expr, Module, Var
from gemmini_compiler._language import Stage, Tensor
from gemmini_compiler._tuning import Candidate
from gemmini_kernels._operators import tiling as t
from gemmini_kernels._operators.arguments import Shape, as_scale, int8_machine, shape_of
from gemmini_kernels._operators.problem import DEFAULT_BUDGET, Problem, solve
from gemmini_kernels._operators.tiling import ceil_div
from gemmini_sim import Config, GemminiError, Machine, Report


def add(
    a: NDArray[Any],
    b: NDArray[Any],
    *,
    a_scale: float = 1.0,
    b_scale: float = 1.0,
    scale: float = 1.0,
    relu: bool = False,
    machine: Machine | None = None,
    budget: int = DEFAULT_BUDGET,
) -> tuple[NDArray[Any], Report]:
    """The sum of two int8 arrays of one shape.

    Each operand is first scaled to int8. The sum goes through ReLU if asked, and is then scaled.
    """
    shape, other = shape_of("A", a, "int8"), shape_of("B", b, "int8")
    if shape != other:
        raise GemminiError(f"A has shape {shape} and B has shape {other}; they must be the same")
    problem = Add(
        shape=shape,
        a_scale=as_scale(a_scale, "a_scale"),
        b_scale=as_scale(b_scale, "b_scale"),
        scale=as_scale(scale),
        relu=bool(relu),
    )
    result, report = solve(problem, [a, b], int8_machine(machine, "add"), budget)
    return result.reshape(shape), report


@dataclass(frozen=True, kw_only=True)
class AddChoice:
    computes: int
    width: int
    """The height and width of a tile, in blocks of DIM."""
    buffers: int = 2
    together: bool = False
    """Whether both terms of a tile are loaded as one chunk."""


@dataclass(frozen=True, kw_only=True)
class Add(Problem[AddChoice]):
    shape: Shape
    a_scale: float = 1.0
    b_scale: float = 1.0
    scale: float = 1.0
    relu: bool = False

    name = "add"
    choice_type = AddChoice
    macs = 0
    is_memory_bound: ClassVar[bool] = False
    """Otherwise the loads' multipliers set the pace."""

    @property
    def matrix(self) -> tuple[int, int]:
        """Each array's shape in the kernel. A row is one cache line, if that divides the size."""
        count = prod(self.shape)
        width = next(n for n in (t.LINE, t.LINE // 2, *range(16, 0, -1)) if count % n == 0)
        return count // width, width

    def _lanes(self, dim: int) -> int:
        """The columns of one compute: the largest divisor of the row length up to DIM."""
        return next(n for n in range(dim, 0, -1) if self.matrix[1] % n == 0)

    def for_timing(self) -> Add:
        return replace(self, scale=1.0, relu=False)

    def bound(self, config: Config) -> int:
        return 2 * prod(self.shape) // min(config.dram_bus_bytes, config.dim)

    def arrange(self, operands: Sequence[NDArray[Any]], config: Config) -> list[NDArray[Any]]:
        lanes = self._lanes(config.dim)
        return [*operands, np.tile(np.eye(lanes, dtype=np.int8), self.matrix[1] // lanes)]

    def candidates(self, config: Config) -> list[Candidate[AddChoice]]:
        dim, (rows, columns) = config.dim, self.matrix
        blocks = min(config.accumulator_rows // 2, config.scratchpad_rows // 6) // dim
        width = min(t.move_blocks(config), max(columns // dim, 1), max(blocks, 1))
        width = width if self._lanes(dim) == dim else 1
        heights = (min(n, ceil_div(rows, dim)) for n in t.halvings(blocks // width, 4))
        choices = [
            AddChoice(computes=n, width=width, together=self.is_memory_bound)
            for n in dict.fromkeys(heights)
        ]
        fallback = AddChoice(computes=1, width=1, buffers=1)
        return [Candidate(choice, self.bound(config)) for choice in (*choices, fallback)]

    def define(self, choice: AddChoice, config: Config) -> Module:
        lanes, (rows, columns) = self._lanes(config.dim), self.matrix
        a, b = (gc.placeholder((rows, columns), "int8", name) for name in "AB")
        identity = gc.placeholder((lanes, columns), "int8", "identity")

        def term(which: Var, y: Var, x: Var) -> Expr:
            first = gc.requantize(a[y, x], self.a_scale)
            second = gc.requantize(b[y, x], self.b_scale)
            return gc.select(which < 1, first, second)

        terms = gc.compute((2, rows, columns), term, "terms")
        which, k = gc.reduce_axis(2, "which"), gc.reduce_axis(lanes, "k")

        def element(y: Var, x: Var) -> Expr:
            left, right = terms[which, y, x // lanes * lanes + k], identity[k, x]
            total = gc.sum(left.astype("int32") * right.astype("int32"), [which, k])
            return t.store_path(total, "int8", self.scale, self.relu)

        c = gc.compute((rows, columns), element, "C")
        s = gc.create_schedule(c)
        s[terms].inline()
        schedule_sum(s[c], terms, identity, choice, config.dim)
        return to_module(s, [a, b, identity, c], self.name)


def schedule_sum(
    stage: Stage, terms: Tensor, identity: Tensor, choice: AddChoice, dim: int
) -> None:
    y, x, which, k = stage.axes
    (y, yi), (x, xi) = stage.split(y, dim), stage.split(x, k.extent)
    (yo, ym), (xo, xm) = stage.split(y, choice.computes), stage.split(x, choice.width)
    blocks = (ym, xm) if choice.together else (xm, ym)
    stage.reorder(yo, xo, which, *blocks, yi, xi, k)
    stage.accumulate(xo, buffers=choice.buffers)
    stage.stage(terms, xo if choice.together else which, buffers=choice.buffers)
    stage.stage(identity, xo, keep=yo if choice.buffers > 1 else None)
    if choice.buffers > 1:
        stage.pipeline(xm)
    t.unroll_computes(stage, blocks[1])
    stage.tensorize(yi)
