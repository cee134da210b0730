"""Clipping, choosing, and converting between real numbers and quantised values."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf

import numpy as np

from gemmini_kernels._graph.ir.arithmetic import Array, converted
from gemmini_kernels._graph.ir.nodes import (
    Elementwise,
    Node,
    Operand,
    apply,
    constant,
    elementwise,
)
from gemmini_sim import GemminiError


def equal(a: Node, b: Operand) -> Node:
    return apply("eq", a, b)


def where(test: Node, chosen: Operand, otherwise: Operand) -> Node:
    return apply("where", test, chosen, otherwise)


@dataclass(frozen=True)
class Check(Elementwise):
    """Stops the run if its input holds a false."""

    folds = False

    def evaluate(self, node: Node, *arrays: Array) -> Array:
        if not arrays[0].all():
            raise GemminiError(f"an assertion failed: {node.label.name}")
        return arrays[0]


@dataclass(frozen=True)
class Clip(Elementwise):
    """NaN stays NaN."""

    low: float = -inf
    high: float = inf

    def then(self, other: Clip) -> Clip:
        """The one clip that does both."""
        return Clip(*(min(max(end, other.low), other.high) for end in (self.low, self.high)))

    def evaluate(self, node: Node, *arrays: Array) -> Array:
        x = arrays[0] if self.low == -inf else np.maximum(arrays[0], self.low)
        return np.asarray(x if self.high == inf else np.minimum(x, self.high), node.dtype)


def clip(x: Node, low: float = -inf, high: float = inf) -> Node:
    if "int" in x.dtype:
        low = -inf if low <= np.iinfo(x.dtype).min else int(low)
        high = inf if high >= np.iinfo(x.dtype).max else int(high)
    return x if (low, high) == (-inf, inf) else elementwise(Clip(low, high), [x], x.dtype)


@dataclass(frozen=True)
class Quantize(Elementwise):
    """`round(clip(x) / scale) + zero` in float32, saturated. NaN gives the least value."""

    clip: Clip = Clip()
    is_quick: bool = False
    """Whether it is `round(x * (1 / scale) + zero)`, so that a near tie may differ."""

    def evaluate(self, node: Node, *arrays: Array) -> Array:
        x, scale, zero = arrays
        steps = np.rint(np.clip(x, self.clip.low, self.clip.high) / scale) + zero
        if self.is_quick:
            steps = np.rint((x * (1 / scale).astype(np.float64) + zero).astype(np.float32))
        return converted(np.fmax(steps, -inf), "float64", node.dtype)


@dataclass(frozen=True)
class Dequantize(Elementwise):
    """`(integer - zero) * scale`. A result of an integer type has a scale of 1."""

    def evaluate(self, node: Node, *arrays: Array) -> Array:
        integers, scale, zero = arrays
        centred = integers.astype(np.int32) - zero
        if "int" in node.dtype:
            return centred.astype(node.dtype)
        return converted(np.asarray(centred.astype(np.float32) * scale), "float32", node.dtype)


@dataclass(frozen=True)
class Quantization:
    """A float32 scale and an int32 zero point. Both broadcast against the integers."""

    scale: Node
    zero: Node

    @classmethod
    def of(cls, scale: float | Array = 1, zero: int = 0) -> Quantization:
        return cls(constant(scale, "float32"), constant(zero, "int32"))

    @property
    def is_per_tensor(self) -> bool:
        return self.scale.rank == self.zero.rank == 0

    @property
    def numbers(self) -> tuple[float, int] | None:
        """The scale and zero point, if each is one constant and the scale is positive."""
        scale, zero = self.scale.number, self.zero.number
        return None if scale is None or zero is None or scale <= 0 else (scale, int(zero))

    def quantize(self, x: Node, dtype: str = "int8", op: Quantize | None = None) -> Node:
        return elementwise(op or Quantize(), [x.astype("float32"), self.scale, self.zero], dtype)

    def dequantize(self, integers: Node, dtype: str = "float32") -> Node:
        return Node(Dequantize(), (integers, self.scale, self.zero), integers.shape, dtype)


def origin(x: Node) -> tuple[Node, Quantization] | None:
    """The integers that `x` is the real value of, if any, and their scale and zero point."""
    if not isinstance(x.op, Dequantize):
        return None
    integers, scale, zero = x.inputs
    return integers, Quantization(scale, zero)


def int8_origin(x: Node) -> tuple[Node, Quantization] | None:
    found = origin(x)
    return found if found and found[0].dtype == "int8" and x.dtype != "uint8" else None
