"""Scaling int32 sums to a result: in mvout's store path if accurate enough, else on the host."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np

from gemmini_kernels._graph import ir as g

SLACK = 0.25
"""The most that one approximation may move a result before it is rounded, in steps. Any total
under 1 leaves the rounded result within one step."""


@dataclass(frozen=True)
class Target:
    """How a result is to be quantised."""

    quantization: g.Quantization
    op: g.Quantize
    dtype: str = "int8"

    @classmethod
    def of(cls, node: g.Node, op: g.Quantize) -> Target:
        return cls(g.Quantization(*node.inputs[-2:]), op, node.dtype)

    @property
    def numbers(self) -> tuple[float, int] | None:
        return self.quantization.numbers if self.dtype == "int8" else None

    @property
    def unclipped(self) -> Target:
        return replace(self, op=g.Quantize())

    @cached_property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest quantised value. Needs `numbers`."""
        scale, zero = self.numbers or (1, 0)
        with np.errstate(over="ignore"):
            ends = np.array([self.op.clip.low, self.op.clip.high], np.float32) / np.float32(scale)
        low, high = np.clip(ends.round() + zero, -128, 127)
        return int(low), int(high)

    def quantize(self, x: g.Node) -> g.Node:
        return self.quantization.quantize(x, self.dtype, self.op)

    def in_steps(self, steps: g.Node) -> g.Node:
        """Quantise what is already divided by the scale. Needs `numbers`."""
        zero = (self.numbers or (1, 0))[1]
        op = g.Quantize(g.Clip(*(end - zero for end in self.limits)))
        return g.Quantization.of(1, zero).quantize(steps, op=op)


@dataclass(frozen=True)
class StorePath:
    """How the accelerator quantises sums: add `offset`, ReLU if asked, scale and saturate."""

    scale: float
    offset: int
    relu: bool

    @classmethod
    def to(cls, target: Target, unit: float, constant: float = 0) -> StorePath | None:
        """The path that quantises `sum * unit + constant` to `target` within `SLACK`, if any."""
        if not target.numbers:
            return None
        (step, zero), limits = target.numbers, target.limits
        scale, shift = unit / step, zero + constant / step
        if not 1e-30 < scale < 1e30 or limits not in ((-128, 127), (0, 127)):
            return None
        offset = round(shift / scale)
        if abs(offset * scale - shift) > SLACK or abs(offset) > 1 << 30:
            return None
        return cls(float(np.float32(scale)), offset, limits[0] == 0)


@dataclass(frozen=True)
class Epilogue:
    """What follows sums: `sums * unit + bias`, and then perhaps a quantisation."""

    unit: g.Node
    bias: g.Node | None
    target: Target | None


@dataclass(frozen=True)
class Sums:
    """Sums that the array can make of int8 operands, with a filter along `axis` from the end."""

    op: g.Op
    operands: tuple[g.Node, ...]
    shape: g.Shape
    axis: int
    reach: int
    """No sum is larger."""
    by_channel: bool = False
    """Whether each filter can have a scale of its own."""

    def is_vector(self, x: g.Node) -> bool:
        """Whether `x` is the same for all the sums of a filter."""
        return x.count == g.with_rank(x, len(self.shape)).shape[self.axis]

    def is_row(self, x: g.Node) -> bool:
        return x.is_constant and self.is_vector(x)

    def row(self, x: g.Node) -> g.Node:
        whole = g.broadcast(g.reshaped(x, [x.count]), [self.shape[self.axis]])
        return g.along(whole, self.axis, len(self.shape))

    def takes(self, bias: g.Node) -> bool:
        is_tall = prod(self.shape[:-2]) > prod(self.operands[-1].shape[:-2])
        is_matrix = (
            isinstance(self.op, g.MatMul) and not is_tall and bias.shape[-2:] == self.shape[-2:]
        )
        return self.is_vector(bias) or (is_matrix and bias.count == prod(self.shape[-2:]))

    def stored(self, bias: g.Node | None, paths: Sequence[StorePath] = ()) -> g.Node:
        """The accelerator's operation. With no store path, it gives the sums."""
        wide = "int32" if self.operands[0].dtype == "int8" else "float32"
        bias = self.row(bias) if bias and self.is_vector(bias) else bias or g.constant(0, wide)
        scales, relu = tuple(each.scale for each in paths), any(each.relu for each in paths)
        op = g.OnArray(self.op, scales, relu)
        return g.Node(op, (*self.operands, bias), self.shape, "int8" if paths else wide)

    def plus(self, offset: g.Node) -> g.Node:
        if not g.is_bias(offset):
            return self.stored(None)
        return self.stored(offset) if self.takes(offset) else self.stored(None) + offset

    def scaled(
        self, epilogue: Epilogue, offset: g.Node, correction: g.Node | None = None
    ) -> g.Node:
        """The epilogue's result for `sums + offset - correction`."""
        unit, bias, target = epilogue.unit, epilogue.bias, epilogue.target
        if bias and (total := self._with_bias(offset, bias, epilogue)):
            offset, bias = total, None
        if target and not bias and not correction and self.is_row(unit):
            # If the store path cannot clip as asked, it can still scale, and the host clips int8.
            for goal in target, target.unclipped:
                if integers := self._quantized(goal, unit, offset):
                    return integers if goal is target else g.clip(integers, *target.limits)
        sums = self.plus(offset) - correction if correction else self.plus(offset)
        if target and target.numbers:
            real = sums.astype("float32") + bias / unit if bias else sums.astype("float32")
            return target.in_steps(real * (unit / target.quantization.scale))
        real = g.Quantization(unit, g.constant(0, "int32")).dequantize(sums)
        real = real + bias if bias else real
        return target.quantize(real) if target else real

    def _with_bias(self, offset: g.Node, bias: g.Node, epilogue: Epilogue) -> g.Node | None:
        """`offset` plus a real bias in whole units, unless rounding would move that too far."""
        if not all(map(self.is_row, (offset, bias, epilogue.unit))):
            return None
        unit, numbers = epilogue.unit.data.ravel(), epilogue.target and epilogue.target.numbers
        with np.errstate(all="ignore"):
            units = bias.data.astype(np.float64).ravel() / unit
            allowed = SLACK * numbers[0] / np.abs(unit) if numbers else 1e-6 * np.abs(units)
            is_near = (np.abs(units - units.round()) <= allowed).all()
        total = offset.data.ravel() + units.round()
        fits = np.abs(total).max() + self.reach < 2**31
        return self.row(g.constant(total, "int32")) if is_near and fits else None

    def _quantized(self, target: Target, unit: g.Node, offset: g.Node) -> g.Node | None:
        if not (self.by_channel and self.is_row(offset)) and unit.number is None:
            return None
        units = [unit.number] if unit.number else unit.data.ravel().tolist()
        paths = [path for each in units if (path := StorePath.to(target, each))]
        if len(paths) < len(units) or not self.takes(offset):
            return None
        if any(shifts := [each.offset for each in paths]):
            # The file's own sums may wrap, but none may because of the zero point.
            row = offset.data.astype(np.int64).ravel() + shifts if self.is_row(offset) else 2**31
            if np.abs(row).max() + self.reach >= 2**31:
                return None
            offset = self.row(g.constant(row, "int32"))
        return self.stored(offset if g.is_bias(offset) or paths[1:] else None, paths)
