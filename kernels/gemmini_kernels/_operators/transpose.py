"""Transposing int8 matrices, as a product with the identity: the array takes A either way round."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gemmini_compiler as gc
from gemmini_compiler._driver import to_module
from gemmini_compiler._ir import Expr, Module, Var
from gemmini_compiler._tuning import Candidate
from gemmini_kernels._operators import tiling as t
from gemmini_kernels._operators.problem import Problem
from gemmini_kernels._operators.tiling import ceil_div
from gemmini_sim import Config


@dataclass(frozen=True, kw_only=True)
class TransposeChoice:
    computes: int
    width: int
    """The height and width of a tile of the result, in blocks of DIM."""
    rows_outer: bool = True
    buffers: int = 2


@dataclass(frozen=True, kw_only=True)
class Transpose(Problem[TransposeChoice]):
    """A stack of `batch` matrices of `rows` x `columns`, each to `columns` x `rows`."""

    batch: int = 1
    rows: int
    columns: int

    name = "transpose"
    choice_type = TransposeChoice
    macs = 0

    def bound(self, config: Config) -> int:
        return self.batch * self.rows * self.columns // config.dim

    def arrange(self, operands: Sequence[NDArray[Any]], config: Config) -> list[NDArray[Any]]:
        return [*operands, np.eye(config.dim, dtype=np.int8)]

    def candidates(self, config: Config) -> list[Candidate[TransposeChoice]]:
        dim, wide = config.dim, t.move_blocks(config)
        blocks = min(config.accumulator_rows // 2, config.scratchpad_rows // 4) // dim
        widths = dict.fromkeys(min(n, ceil_div(self.rows, dim)) for n in (wide, 2 * wide))
        choices = [
            TransposeChoice(computes=height, width=width, rows_outer=rows_outer)
            for width in widths
            for height in t.halvings(min(blocks // width, ceil_div(self.columns, dim)), 2)
            for rows_outer in (True, False)
        ]
        fallback = TransposeChoice(computes=1, width=1, buffers=1)
        return [Candidate(choice, self.bound(config)) for choice in (*choices, fallback)]

    def define(self, choice: TransposeChoice, config: Config) -> Module:
        dim, lanes = config.dim, min(config.dim, self.rows)
        source = gc.placeholder((self.batch, self.rows, self.columns), "int8", "source")
        identity = gc.placeholder((dim, dim), "int8", "identity")
        padded = gc.compute(
            (self.batch, ceil_div(self.rows, lanes) * lanes, self.columns),
            lambda n, y, x: gc.select(y < self.rows, source[n, y, x], 0),
            "padded",
        )
        identities = gc.compute(
            (lanes, self.rows), lambda k, x: identity[k, x % lanes], "identities"
        )
        k = gc.reduce_axis(lanes, "k")

        def element(n: Var, y: Var, x: Var) -> Expr:
            left, right = padded[n, x // lanes * lanes + k, y], identities[k, x]
            return gc.requantize(gc.sum(left.astype("int32") * right.astype("int32"), k))

        result = gc.compute((self.batch, self.columns, self.rows), element, "transposed")
        s = gc.create_schedule(result)
        s[padded].inline()
        s[identities].inline()
        stage = s[result]
        n, y, x, _ = stage.axes
        (y, yi), (x, xi) = stage.split(y, dim), stage.split(x, lanes)
        (yo, ym), (xo, xm) = stage.split(y, choice.computes), stage.split(x, choice.width)
        outer, inner = (yo, xo) if choice.rows_outer else (xo, yo)
        stage.reorder(outer, inner, xm, ym, yi, xi, k)
        stage.accumulate(inner, buffers=choice.buffers)
        stage.stage(padded, inner, buffers=choice.buffers)
        fits = choice.buffers > 1 and padded.shape[1] <= config.scratchpad_rows // 4
        stage.stage(identities, inner, keep=n if fits else None)
        if choice.buffers > 1 and outer.extent * inner.extent * n.extent > 1:
            stage.pipeline(xm)
        t.unroll_computes(stage, ym)
        stage.tensorize(yi)
        return to_module(s, [source, identity, result], self.name)
