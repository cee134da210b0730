"""The operations that passes make: fused ones, and those of the accelerator."""

from dataclasses import dataclass, replace

import numpy as np

from gemmini_kernels._graph.ir.arithmetic import Array, converted
from gemmini_kernels._graph.ir.elements import Quantize
from gemmini_kernels._graph.ir.nodes import Composite, Node, Op
from gemmini_kernels._graph.ir.sums import Pool, Product, Slide, is_bias
from gemmini_kernels._operators.normalize import Normalize


@dataclass(frozen=True)
class Fused(Composite):
    """`op`, whose result is a `dtype`, and then an epilogue that takes the last two inputs."""

    op: Op
    dtype: str
    folds = False

    def inner(self, node: Node) -> Node:
        return replace(node, op=self.op, inputs=node.inputs[:-2], dtype=self.dtype)


@dataclass(frozen=True)
class Scaled(Fused):
    """Sums, as floats, times a unit and plus a bias."""

    def expand(self, node: Node) -> Node:
        unit, bias = node.inputs[-2:]
        real = self.inner(node).astype(node.dtype) * unit
        return real + bias if is_bias(bias) else real


@dataclass(frozen=True)
class Quantized(Fused):
    quantize: Quantize

    def expand(self, node: Node) -> Node:
        return replace(node, op=self.quantize, inputs=(self.inner(node), *node.inputs[-2:]))


@dataclass(frozen=True)
class WeightedSum(Op):
    weights: tuple[int, ...]

    def evaluate(self, node: Node, *arrays: Array) -> Array:
        return np.asarray(sum(x * n for x, n in zip(arrays, self.weights, strict=True)))


@dataclass(frozen=True)
class OnArray(Op):
    """`op` in the accumulator's type, plus the last input, and then the store path."""

    op: Op
    scales: tuple[float, ...] = ()
    """For an int8 result: one, or one for each filter."""
    relu: bool = False
    pool: Slide | None = None
    """The window of a max pool that follows a convolution."""
    folds = False

    def evaluate(self, node: Node, *arrays: Array) -> Array:
        *operands, bias = arrays
        narrow, wide = node.inputs[0].dtype, node.inputs[-1].dtype
        operands = [converted(each, narrow, wide) for each in operands]
        if isinstance(self.op, Product):
            sums = self.op.evaluate(node, *operands, bias)
        else:
            sums = self.op.evaluate(node, *operands) + bias
        sums = np.maximum(sums, 0) if self.relu else sums
        if self.scales:
            scales = np.array(self.scales, np.float32).reshape(
                bias.shape if self.scales[1:] else ()
            )
            sums, wide = np.rint(sums.astype(np.float32) * scales), "float32"
        result = converted(sums, wide, node.dtype)
        return Pool("max", self.pool).evaluate(node, result) if self.pool else result


@dataclass(frozen=True)
class Normalizer(Op):
    """A store through the normaliser, of rows along the last axis."""

    problem: Normalize
    folds = False

    def evaluate(self, node: Node, *arrays: Array) -> Array:
        return replace(self.problem, shape=arrays[0].shape).evaluate(arrays[0])
