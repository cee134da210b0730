"""Integers that stand for real numbers. A uint8 is held as the int8 that is 128 less."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf

import numpy as np

import gemmini_compiler as gc
from gemmini_compiler._ir import Expr
from gemmini_kernels._frontends.onnx.lazy import Builder, Lazy, apply
from gemmini_kernels._frontends.onnx.narrow import carrier
from gemmini_kernels._frontends.scalars import is_number
from gemmini_sim import GemminiError

SLACK = 0.25
"""The most that one approximation may move a result before it is rounded, in steps. Any total
under 1 leaves the rounded result within one step."""
_ROUNDER = 1.5 * 2**23
"""Added to a small float32, it leaves no bits for a fraction: the quickest way to round."""


def uniform(array: Lazy) -> float | None:
    """The value of every element, if they are constant and the same."""
    if array.is_constant and (array.data == array.data.flat[0]).all():
        return float(array.data.flat[0])
    return None


@dataclass(frozen=True, eq=False)
class Quantization:
    """The real value is `(code - zero) * scale`. Both broadcast against the codes."""

    scale: Lazy
    zero: Lazy
    """An int32, on the scale of the codes."""
    dtype: str = "int8"
    """What ONNX calls the quantised tensor."""

    @classmethod
    def unit(cls, builder: Builder, zero: int = 0) -> Quantization:
        return cls(builder.constant(1, "float32"), builder.constant(zero, "int32"))

    @classmethod
    def of(cls, scale: Lazy, zero: Lazy | None, dtype: str) -> Quantization:
        """From ONNX's scale and zero point."""
        if dtype not in ("int8", "uint8", "int16", "uint16", "int32"):
            raise GemminiError(f"quantisation to {dtype} is not supported")
        if scale.is_constant and not (np.isfinite(scale.data).all() and scale.data.all()):
            raise GemminiError("a scale is 0, infinite or not a number")
        zero = zero.astype("int32") if zero else scale.builder.constant(0, "int32")
        return cls(scale.astype("float32"), zero - 128 if dtype == "uint8" else zero, dtype)

    @property
    def is_per_tensor(self) -> bool:
        return self.scale.rank == self.zero.rank == 0

    @property
    def numbers(self) -> tuple[float, int] | None:
        """The scale and the zero of int8 codes, if each is one constant and the scale positive."""
        scale, zero = uniform(self.scale), uniform(self.zero)
        if scale is None or zero is None or scale <= 0 or self.dtype not in ("int8", "uint8"):
            return None
        return scale, int(zero)


@dataclass(frozen=True, eq=False)
class Coded:
    codes: Lazy
    quantization: Quantization
    dtype: str = "float32"
    """Of the real values. An integer type has a scale of 1; a uint8 tensor has a zero of -128."""

    def real(self) -> Lazy:
        """The values, which remember their codes."""
        codes, q = self.codes, self.quantization
        if codes.is_constant and q.scale.is_constant and q.zero.is_constant:
            result = Lazy(codes.builder, codes.shape, self.dtype, load=lambda: self._decode().data)
        else:
            result = self._decode()
        result.origin = self
        return result

    def _decode(self) -> Lazy:
        q, centred = self.quantization, self.codes.astype("int32")
        centred = centred if uniform(q.zero) == 0 else centred - q.zero
        if "float" not in self.dtype:
            return centred.astype(self.dtype)
        return (centred.astype("float32") * q.scale).astype(self.dtype)

    def moved(self, move: Callable[[Lazy], Lazy]) -> Lazy:
        """The real values after a function that only picks among elements."""
        return replace(self, codes=move(self.codes)).real()


def per_tensor(array: Lazy) -> Coded | None:
    """What `array` is the real value of, if a larger code always means a larger value."""
    origin: Coded | None = array.origin
    if origin is None or not origin.quantization.is_per_tensor:
        return None
    scale = origin.quantization.scale
    return None if scale.is_constant and scale.data < 0 else origin


def codes_of(quantized: Lazy) -> Lazy:
    """The codes in one of ONNX's integer tensors."""
    if quantized.dtype != "uint8":
        return quantized
    if quantized.origin:
        origin: Coded = quantized.origin
        return origin.codes
    if quantized.is_constant:
        return quantized.builder.constant((quantized.data ^ np.uint8(128)).view(np.int8))
    return apply(lambda x: (x - 128).astype("int8"), quantized, dtype="int8")


def tensor_of(codes: Lazy, dtype: str) -> Lazy:
    """The reverse of `codes_of`."""
    if dtype != "uint8":
        return codes
    return Coded(codes, Quantization.unit(codes.builder, -128), "uint8").real()


@dataclass(frozen=True)
class Target:
    """What becomes of a node's result: it is clipped to these real bounds, and quantised."""

    quantization: Quantization
    low: float = -inf
    high: float = inf

    def clipped(self, low: float, high: float) -> Target:
        """With a further clip, after this one's."""
        first, last = (min(max(bound, low), high) for bound in (self.low, self.high))
        return replace(self, low=first, high=last)

    def real(self, codes: Lazy) -> Lazy:
        """The result of an operator that has met this target itself."""
        return Coded(codes, self.quantization).real()

    def limits(self) -> tuple[int, int]:
        """The least and the greatest code, for a quantization that has `numbers`."""
        scale, zero = self.quantization.numbers or (1, 0)
        steps = np.round(np.array([self.low, self.high], np.float32) / np.float32(scale))
        low, high = np.clip(steps + zero, -128, 127)
        return int(low), int(high)


@dataclass(frozen=True)
class StorePath:
    """How the accelerator makes codes of sums: add `offset`, ReLU if asked, scale and saturate."""

    scale: float
    offset: int
    relu: bool

    @classmethod
    def to(cls, target: Target, unit: float, constant: float = 0) -> StorePath | None:
        """For the real value `sum * unit + constant`, if that is within `SLACK` of the target."""
        if not target.quantization.numbers:
            return None
        step, zero = target.quantization.numbers
        scale, shift = unit / step, zero + constant / step
        if not 1e-30 < scale < 1e30 or target.limits() not in ((-128, 127), (0, 127)):
            return None
        offset = round(shift / scale)
        if abs(offset * scale - shift) > SLACK or abs(offset) > 1 << 30:
            return None
        return cls(float(np.float32(scale)), offset, target.limits()[0] == 0)


def clip(array: Lazy, low: float, high: float) -> Lazy:
    def clipped(x: Expr) -> Expr:
        x = x if low == -inf else gc.maximum(x, low)
        return x if high == inf else gc.minimum(x, high)

    return array if (low, high) == (-inf, inf) else apply(clipped, array)


def clip_codes(codes: Lazy, target: Target) -> Lazy:
    low, high = target.limits()
    return clip(codes, low if low > -128 else -inf, high if high < 127 else inf)


def _codes(steps: Lazy, q: Quantization) -> Lazy:
    """Rounded half to even, moved by the zero point, and saturated."""
    dtype, zero = "int8" if q.dtype == "uint8" else q.dtype, q.zero.astype("float32")
    if dtype == "int32":
        return (apply(gc.round, steps) + zero).astype(dtype)
    whole = steps + _ROUNDER + (zero - _ROUNDER)
    if carrier(dtype) != dtype:
        whole = clip(whole, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return whole.astype(dtype)


def quantize(array: Lazy, target: Target) -> Lazy:
    """The codes of `array`, computed on the host."""
    q = target.quantization
    if array.origin and q.numbers and array.origin.quantization.numbers == q.numbers:
        return clip_codes(array.origin.codes, target)
    real = clip(array.astype("float32"), target.low, target.high)
    # As in onnxruntime, NaN becomes the least code.
    steps = apply(lambda x: gc.select(is_number(x), x, -inf), _in_steps(real, q.scale), uses=3)
    return _codes(steps, q)


def _in_steps(real: Lazy, scale: Lazy) -> Lazy:
    """`real / scale`, to the bit. A division takes the host seven times as long as a product."""
    if not scale.is_constant:
        return real / scale
    # No quotient of two float32s is so near a tie that a float64's error could cross it.
    inverse = 1 / scale.data.astype(np.float64)
    dtype = "float32" if (inverse == inverse.astype(np.float32)).all() else "float64"
    return (real.astype(dtype) * real.builder.constant(inverse, dtype)).astype("float32")


def requantize(sums: Lazy, unit: Lazy, target: Target) -> Lazy:
    """The codes of `sums * unit`, for a target that has `numbers`."""
    q = target.quantization
    return clip_codes(_codes(sums.astype("float32") * (unit / q.scale), q), target)


def int8_codes(array: Lazy) -> Coded | None:
    """`array` as the accelerator can take it. In a float model, any float is made so."""
    builder = array.builder
    if builder.shapes_only and "float" in array.dtype:
        unit = Quantization.unit(builder)
        if array.is_constant:
            return Coded(builder.constant(np.broadcast_to(np.int8(0), array.shape)), unit)
        if array.origin is None:
            array.origin = Coded(quantize(array, Target(unit)), unit)
            array.origin.codes.label = array.label
    origin: Coded | None = array.origin
    return origin if origin and origin.codes.dtype == "int8" and origin.dtype != "uint8" else None
