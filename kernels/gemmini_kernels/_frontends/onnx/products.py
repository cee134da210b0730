"""Convolutions and matrix products: int8 on the accelerator, and anything else on the host."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

import gemmini_compiler as gc
from gemmini_compiler._ir import Expr
from gemmini_kernels._frontends.onnx import lazy, views
from gemmini_kernels._frontends.onnx.integer_sums import (
    Store,
    coarseness,
    exact_sums,
    is_row,
    scale_sums,
)
from gemmini_kernels._frontends.onnx.lazy import Index, Lazy, Read, broadcast, derive, reused
from gemmini_kernels._frontends.onnx.node import Node, operator
from gemmini_kernels._frontends.onnx.quantization import Quantized, Target, as_int8, uniform
from gemmini_kernels._frontends.onnx.views import inside, padded, remapped, reshaped, transposed
from gemmini_kernels._frontends.onnx.windows import Slide, as_pair
from gemmini_kernels._operators.arguments import Shape
from gemmini_kernels._operators.conv.by_channel import ConvByChannel
from gemmini_kernels._operators.conv.choices import Conv
from gemmini_kernels._operators.matmul.operator import describe_matmul
from gemmini_kernels._operators.matmul.schedule import Matmul
from gemmini_sim import Config, GemminiError

_FEW_CHANNELS = 4


class _UncountedMatmul(Matmul):
    macs = 0


class _UncountedConv(Conv):
    macs = 0


class _Product(ABC):
    """A product of `a` and weights `b`. In `b` and the result, the last axis is the filters."""

    @abstractmethod
    def depth(self, b: Lazy) -> int:
        """The number of terms in each sum."""

    @abstractmethod
    def run(self, a: Quantized, b: Lazy, store: Store) -> Lazy:
        """Multiply on the accelerator, ignoring zero points except as the padding's value."""

    @abstractmethod
    def sums_of_a(self, a: Quantized, b: Lazy) -> Lazy:
        """For each of the result's sums, the total of the quantised values of `a` in it."""

    @abstractmethod
    def sums_of_b(self, a: Quantized, b: Lazy) -> Lazy: ...

    @abstractmethod
    def on_host(self, a: Lazy, b: Lazy) -> Lazy: ...

    def takes(self, a: Quantized, b: Quantized) -> bool:
        """Whether the accelerator can run it: scales and zero points must not vary within a sum."""
        parts = b.quantization.scale, b.quantization.zero
        by_filter = all(each.count == (1, *each.shape)[-1] for each in parts)
        return a.quantization.is_per_tensor and by_filter

    def takes_scales(self, b: Lazy) -> bool:
        """Whether `run` can store each filter with a scale of its own."""
        return True

    def compute(self, node: Node, a: Lazy, b: Lazy, bias: Lazy | None, gain: float = 1) -> Lazy:
        """`a * b * gain + bias`. Operands of int32 ask for the exact integer sums.

        A bias of int32 is added to those sums before any scale, and wraps with them.
        """
        left, right = as_int8(a), as_int8(b)
        if not (left and right and self.takes(left, right)):
            if left and right and bias and bias.dtype == "int32":
                bias = bias.astype("float32") * _unit(left, right, gain)
            result = self.on_host(a, b)
            result = result if gain == 1 else result * gain
            return result + bias if bias else result
        weights, za, zb = _centred(right), left.quantization.zero, right.quantization.zero
        zb = zb if weights is right.integers else node.builder.constant(0, "int32")
        unit = _unit(left, right, gain)
        by_channel = weights.is_constant and unit.is_constant and self.takes_scales(weights)
        if by_channel and node.target and uniform(unit) is None and uniform(zb) == 0:
            weights, unit, bias = _coarsened(weights, unit, bias, node.target)
        # sum((a - za)(b - zb)) = sum(ab) - za sum(b) - zb sum(a) + za zb depth
        offset = za * zb * self.depth(weights) if uniform(zb) != 0 else zb
        if uniform(za) != 0:
            offset -= za * self.sums_of_b(left, weights)
        correction = self.sums_of_a(left, weights) * zb if uniform(zb) != 0 else None
        run, filters = partial(self.run, left, weights), weights.shape[-1]
        if a.dtype == "int32":
            return exact_sums(run, filters, offset, correction)
        if bias and bias.dtype == "int32":
            offset, bias = offset + bias, None
        more: dict[str, Any] = {"bias": bias, "correction": correction, "by_channel": by_channel}
        return scale_sums(
            run, filters, 128 * self.depth(weights), unit, offset, node.target, **more
        )


def _unit(a: Quantized, b: Quantized, gain: float) -> Lazy:
    """The real value of a sum of 1."""
    return a.quantization.scale * b.quantization.scale * gain


def _centred(b: Quantized) -> Lazy:
    """Weights less their zero points, if the result fits int8. Otherwise the weights unchanged."""
    weights, zero = b.integers, b.quantization.zero
    if uniform(zero) == 0 or not (weights.is_constant and zero.is_constant):
        return weights
    data = weights.data - zero.data.astype(np.int16)
    fits = -128 <= data.min() <= data.max() < 128
    return weights.builder.constant(data, "int8") if fits else weights


def _coarsened(
    weights: Lazy, unit: Lazy, bias: Lazy | None, target: Target
) -> tuple[Lazy, Lazy, Lazy | None]:
    """The weights, unit and bias after `coarseness`. An int32 bias that may wrap is left to."""
    constant, filters = weights.builder.constant, weights.shape[-1]
    if not target.quantization.numbers or (bias and not is_row(bias)):
        return weights, unit, bias
    units, added = unit.data.ravel(), bias.data.astype(np.float64).ravel() if bias else np.zeros(1)
    is_whole = bias is not None and bias.dtype == "int32"
    divisors = coarseness(weights.data, units, added * units if is_whole else added, target)
    if is_whole and (divisors > 1).any():
        reach = 255 * np.abs(weights.data, dtype=np.float64).reshape(-1, filters).sum(0)
        divisors = np.where(np.abs(added) + reach < 2**31, divisors, 1)
        bias = constant(np.rint(added / divisors), "int32")
    if (divisors == 1).all():
        return weights, unit, bias
    coarse = constant(np.rint(weights.data / divisors), "int8")
    return coarse, constant(units * divisors, unit.dtype), bias


def _ones(like: Lazy, shape: Shape) -> Lazy:
    return like.builder.constant(np.broadcast_to(np.int8(1), shape))


class _MatrixProduct(_Product):
    def depth(self, b: Lazy) -> int:
        return b.shape[-2]

    def takes_scales(self, b: Lazy) -> bool:
        return b.rank == 2

    def _by_channel(self, a: Lazy, b: Lazy, store: Store) -> Lazy:
        """The transposed product, b' a', which reads `a` in whichever order it has."""
        *stack, row, last = range(a.rank)
        orders = (*stack, row, last), (last, *stack, row), (*stack, last, row)
        order = next((each for each in orders if a.is_stored_in(each)), orders[0])
        batch = prod(a.shape[:-2]) if order is orders[2] else 1
        problem = Matmul(
            m=b.shape[1],
            n=a.count // b.shape[0] // batch,
            k=b.shape[0],
            batch=batch,
            batched="b",
            transposed="b" * (order is orders[0]),
            channels=store.channels,
            **store.path,
        )
        operands, shape = (b.store((1, 0)), a.store(order)), (*a.shape[:-1], b.shape[1])
        return b.builder.operator(problem, operands, shape, order=orders[1 + (batch > 1)])

    def run(self, a: Quantized, b: Lazy, store: Store) -> Lazy:
        if store.channels:
            return self._by_channel(a.integers, b, store)
        left, stack = a.integers, broadcast(a.integers.shape[:-2], b.shape[:-2])
        left, b = (
            each
            if prod(each.shape[:-2]) in (1, prod(stack))
            else remapped(each, (*stack, *each.shape[-2:]), lambda index: index)
            for each in (left, b)
        )
        swapped = [*range(b.rank - 2), b.rank - 1, b.rank - 2]
        is_swapped = b.is_stored_in(swapped) and not b.is_stored_in(range(b.rank))
        operands = left.store(), b.store(swapped if is_swapped else None)
        plain, shape = describe_matmul(
            operands[0].shape, operands[1].shape, Config(), transposed="b" * is_swapped
        )
        problem = replace(plain, bias_shape=shape[-1:] if store.bias else None, **store.path)
        problem = problem if store.counted else _UncountedMatmul(**vars(problem))
        return b.builder.operator(problem, [*operands, *store.bias], shape, problem.dtype)

    def sums_of_a(self, a: Quantized, b: Lazy) -> Lazy:
        return self.run(a, _ones(b, (self.depth(b), 1)), Store(counted=False))

    def sums_of_b(self, a: Quantized, b: Lazy) -> Lazy:
        if b.is_constant:
            return b.builder.constant(b.data.sum(-2, np.int32, keepdims=True))
        return self.run(replace(a, integers=_ones(b, (1, self.depth(b)))), b, Store(counted=False))

    def on_host(self, a: Lazy, b: Lazy) -> Lazy:
        k, a, b = gc.reduce_axis(self.depth(b)), reused(a), reused(b)

        def formula(read: Read, index: Index) -> Expr:
            *stack, y, x = index
            return gc.sum(a.at(read, [*stack, y, k]) * b.at(read, [*stack, k, x]), k)

        shape = *broadcast(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]
        return derive(shape, formula, [a, b]).keep(prod(shape) * k.extent)


@dataclass(frozen=True)
class Convolution(_Product):
    slide: Slide
    groups: int

    def depth(self, b: Lazy) -> int:
        return prod(b.shape[:-1])

    def takes(self, a: Quantized, b: Quantized) -> bool:
        return self.slide.is_planar and super().takes(a, b)

    def run(self, a: Quantized, b: Lazy, store: Store) -> Lazy:
        image, slide, zero = a.integers, self.slide, a.quantization.zero
        window = slide.window()
        if store.channels and self.groups == 1 and window.is_pointwise:
            pixels = reshaped(image, (image.shape[0], prod(image.shape[1:-1]), image.shape[-1]))
            sums = _MatrixProduct().run(
                replace(a, integers=pixels), reshaped(b, b.shape[-2:]), store
            )
            return reshaped(sums, (*image.shape[:-1], b.shape[-1]))
        # A strided block of pixels can have several taps in a row only if DRAM holds its padding.
        has_few = store.channels and window.stride[1] > 1 and image.shape[-1] <= _FEW_CHANNELS
        if has_few or not zero.is_constant:
            image = padded(image, (0, *slide.before, 0), (0, *slide.after, 0), zero.astype("int8"))
            window = replace(window, padding=(0, 0, 0, 0))
        kind: Callable[..., Conv] = Conv if store.counted else _UncountedConv
        kind = partial(ConvByChannel, channels=store.channels) if store.channels else kind
        problem = kind(
            batch=image.shape[0],
            size=as_pair(image.shape[1:-1]),
            cin=image.shape[-1],
            cout=b.shape[-1],
            window=window,
            groups=self.groups,
            bias=bool(store.bias),
            pad_value=int(zero.data) if any(window.padding) else 0,
            **store.path,
        )
        operands = image.store(), b.store().reshape((*window.size, *b.shape[-2:])), *store.bias
        shape = problem.batch, *slide.places, problem.cout
        order = (0, image.rank - 1, *range(1, image.rank - 1)) if store.channels else ()
        return b.builder.operator(problem, operands, shape, problem.dtype, order)

    def sums_of_a(self, a: Quantized, b: Lazy) -> Lazy:
        sums = self.run(a, _ones(b, (*b.shape[:-1], self.groups)), Store(counted=False))
        shape, filters = (*sums.shape[:-1], b.shape[-1]), b.shape[-1] // self.groups
        return remapped(sums, shape, lambda index: [*index[:-1], index[-1] // filters])

    def sums_of_b(self, a: Quantized, b: Lazy) -> Lazy:
        axes = tuple(range(b.rank - 1))
        if b.is_constant:
            return b.builder.constant(b.data.sum(axes, np.int32))
        return lazy.reduce(gc.sum, b.astype("int32"), axes)

    def on_host(self, a: Lazy, b: Lazy) -> Lazy:
        slide, a, b = self.slide, reused(a), reused(b)
        taps, c = slide.taps(), gc.reduce_axis(b.shape[-2], "c")

        def formula(read: Read, index: Index) -> Expr:
            n, *place, f = index
            pixel, first = slide.source(place, taps), f // (b.shape[-1] // self.groups) * c.extent
            element = gc.select(inside(pixel, slide.image), a.at(read, [n, *pixel, first + c]), 0)
            return gc.sum(element * b.at(read, [*taps, c, f]), [*taps, c])

        shape = a.shape[0], *slide.places, b.shape[-1]
        return derive(shape, formula, [a, b]).keep(prod(shape) * self.depth(b))


@operator("Conv")
def _conv(node: Node) -> Lazy:
    x, w, bias, groups = node[0], node[1], node.optional(2), node.get("group", 1)
    slide = Slide.of(node, w.shape[2:])
    if groups < 1 or w.shape[0] % groups or w.shape[1] * groups != x.shape[1]:
        raise GemminiError(f"weights of {w.shape} and group={groups} do not suit input {x.shape}")
    if bias and bias.shape != w.shape[:1]:
        raise GemminiError(f"the bias has shape {bias.shape}; it must be {w.shape[:1]}")
    as_int8(x)  # In a float model, this quantises the input.
    operands = views.channels_last(x), transposed(w, [*range(2, w.rank), 1, 0])
    return views.channels_first(Convolution(slide, groups).compute(node, *operands, bias))


def _multiply(node: Node, a: Lazy, b: Lazy, bias: Lazy | None = None, gain: float = 1) -> Lazy:
    if min(a.rank, b.rank) < 2 or a.shape[-1] != b.shape[-2]:
        raise GemminiError(f"matrices of shapes {a.shape} and {b.shape} cannot be multiplied")
    if bias and bias.rank and bias.shape[-1] not in (1, b.shape[-1]):
        raise GemminiError(f"a bias of shape {bias.shape} does not suit {b.shape[-1]} columns")
    return _MatrixProduct().compute(node, a, b, bias, gain)


@operator("MatMul")
def _matrix_product(node: Node) -> Lazy:
    """A third input is a bias, which the importer or a fused operator adds."""
    a, b = node[0], node[1]
    left = reshaped(a, (1, a.count)) if a.rank == 1 else a
    right = reshaped(b, (b.count, 1)) if b.rank == 1 else b
    result = _multiply(node, left, right, node.optional(2))
    *stack, m, n = result.shape
    return reshaped(result, (*stack, *[m] * (a.rank > 1), *[n] * (b.rank > 1)))


@operator("Gemm")
def _gemm(node: Node) -> Lazy:
    a, b = (
        transposed(node[n], (1, 0)) if node.get(key) else node[n]
        for n, key in enumerate(("transA", "transB"))
    )
    alpha, beta = node.get("alpha", 1), node.get("beta", 1)
    bias = node.optional(2) if beta else None
    if "float" not in a.dtype and (alpha % 1 or (bias and beta % 1)):
        raise GemminiError(f"a fraction as alpha or beta is not supported on {a.dtype}")
    return _multiply(node, a, b, bias * beta if bias and beta != 1 else bias, alpha)
