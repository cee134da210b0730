"""Quantised values: integers that stand for real numbers. A uint8 `x` is held as int8 `x - 128`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf

import numpy as np

import gemmini_compiler as gc
from gemmini_compiler._ir import Expr, Nearest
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
    """The real value is `(integer - zero) * scale`. Both broadcast against the integers."""

    scale: Lazy
    zero: Lazy
    """The zero point, as an int32. For a uint8 tensor it is 128 less, as the values are."""
    dtype: str = "int8"
    """The quantised tensor's type in the ONNX file."""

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
        """The scale and zero point of an 8-bit type, if each is one constant and the scale > 0."""
        scale, zero = uniform(self.scale), uniform(self.zero)
        if scale is None or zero is None or scale <= 0 or self.dtype not in ("int8", "uint8"):
            return None
        return scale, int(zero)


@dataclass(frozen=True, eq=False)
class Quantized:
    integers: Lazy
    quantization: Quantization
    dtype: str = "float32"
    """The real values' type. An integer type has scale 1; a uint8 tensor has zero point -128."""

    def real(self) -> Lazy:
        """The real values, as an array whose `origin` is this object."""
        x, q = self.integers, self.quantization
        if x.is_constant and q.scale.is_constant and q.zero.is_constant:
            result = Lazy(x.builder, x.shape, self.dtype, load=lambda: self._dequantize().data)
        else:
            result = self._dequantize()
        result.origin = self
        return result

    def _dequantize(self) -> Lazy:
        q, centred = self.quantization, self.integers.astype("int32")
        centred = centred if uniform(q.zero) == 0 else centred - q.zero
        if "float" not in self.dtype:
            return centred.astype(self.dtype)
        return (centred.astype("float32") * q.scale).astype(self.dtype)

    def moved(self, move: Callable[[Lazy], Lazy]) -> Lazy:
        """The real values after `move`, which must only rearrange or select elements."""
        return replace(self, integers=move(self.integers)).real()


def per_tensor(array: Lazy) -> Quantized | None:
    """The origin of `array`, if it has one scale and zero point, and no known negative scale."""
    origin: Quantized | None = array.origin
    if origin is None or not origin.quantization.is_per_tensor:
        return None
    scale = origin.quantization.scale
    return None if scale.is_constant and scale.data < 0 else origin


def integers_of(tensor: Lazy) -> Lazy:
    """The values of one of ONNX's integer tensors, with uint8 shifted to int8."""
    if tensor.dtype != "uint8":
        return tensor
    if tensor.origin:
        origin: Quantized = tensor.origin
        return origin.integers
    if tensor.is_constant:
        return tensor.builder.constant((tensor.data ^ np.uint8(128)).view(np.int8))
    return apply(lambda x: (x - 128).astype("int8"), tensor, dtype="int8")


def tensor_of(integers: Lazy, dtype: str) -> Lazy:
    """The inverse of `integers_of`."""
    if dtype != "uint8":
        return integers
    return Quantized(integers, Quantization.unit(integers.builder, -128), "uint8").real()


@dataclass(frozen=True)
class Target:
    """How a node's result is to be quantised, after clipping it to these real bounds."""

    quantization: Quantization
    low: float = -inf
    high: float = inf

    def clipped(self, low: float, high: float) -> Target:
        """With a further clip, after this one's."""
        first, last = (min(max(bound, low), high) for bound in (self.low, self.high))
        return replace(self, low=first, high=last)

    def real(self, integers: Lazy) -> Lazy:
        """The real values of `integers` that are already clipped and quantised to this target."""
        return Quantized(integers, self.quantization).real()

    def limits(self) -> tuple[int, int]:
        """The least and the greatest quantised value. Needs `quantization.numbers`."""
        scale, zero = self.quantization.numbers or (1, 0)
        steps = np.round(np.array([self.low, self.high], np.float32) / np.float32(scale))
        low, high = np.clip(steps + zero, -128, 127)
        return int(low), int(high)

    def clip(self, integers: Lazy) -> Lazy:
        low, high = self.limits()
        return clip(integers, low if low > -128 else -inf, high if high < 127 else inf)

    def requantize(self, sums: Lazy, unit: Lazy) -> Lazy:
        """The quantised values of `sums * unit`, on the host. Needs `quantization.numbers`."""
        q = self.quantization
        return self.clip(_to_integers(sums.astype("float32") * (unit / q.scale), q))


@dataclass(frozen=True)
class StorePath:
    """How the accelerator quantises sums: add `offset`, ReLU if asked, scale and saturate."""

    scale: float
    offset: int
    relu: bool

    @classmethod
    def to(cls, target: Target, unit: float, constant: float = 0) -> StorePath | None:
        """The path that quantises `sum * unit + constant` to `target` within `SLACK`, if any."""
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


def _to_integers(steps: Lazy, q: Quantization) -> Lazy:
    """`steps` rounded half to even, plus the zero point, and saturated.

    As in onnxruntime, NaN becomes the least quantised value.
    """
    dtype = "int8" if q.dtype == "uint8" else q.dtype
    if dtype != "int32" and (offset := uniform(q.zero)) is not None:
        low, high = (int(end - offset) for end in (np.iinfo(dtype).min, np.iinfo(dtype).max))
        whole = apply(lambda x: Nearest(x, low, high), steps, dtype="int32")
        return (whole + offset if offset else whole).astype(dtype)
    steps = apply(lambda x: gc.select(is_number(x), x, -inf), steps, uses=3)
    zero = q.zero.astype("float32")
    if dtype == "int32":
        return (apply(gc.round, steps) + zero).astype(dtype)
    whole = steps + _ROUNDER + (zero - _ROUNDER)
    if carrier(dtype) != dtype:
        whole = clip(whole, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return whole.astype(dtype)


def quantize(array: Lazy, target: Target) -> Lazy:
    """The quantised values of `array`, computed on the host."""
    q = target.quantization
    if array.origin and q.numbers and array.origin.quantization.numbers == q.numbers:
        return target.clip(array.origin.integers)
    real = clip(array.astype("float32"), target.low, target.high)
    return _to_integers(_in_steps(real, q.scale), q)


def _in_steps(real: Lazy, scale: Lazy) -> Lazy:
    """`real / scale`, to the bit. A division takes the host seven times as long as a product."""
    if not scale.is_constant:
        return real / scale
    # No quotient of two float32s is so near a tie that a float64's error could cross it.
    inverse = 1 / scale.data.astype(np.float64)
    dtype = "float32" if (inverse == inverse.astype(np.float32)).all() else "float64"
    return (real.astype(dtype) * real.builder.constant(inverse, dtype)).astype("float32")


def as_int8(array: Lazy) -> Quantized | None:
    """The int8 origin of `array`, if any. In a float model, a float array is given one."""
    builder = array.builder
    if builder.shapes_only and "float" in array.dtype:
        unit = Quantization.unit(builder)
        if array.is_constant:
            return Quantized(builder.constant(np.broadcast_to(np.int8(0), array.shape)), unit)
        if array.origin is None:
            array.origin = Quantized(quantize(array, Target(unit)), unit)
            array.origin.integers.label = array.label
    found: Quantized | None = array.origin
    return found if found and found.integers.dtype == "int8" and found.dtype != "uint8" else None
