"""Products, pools and reductions. An image's axes are batch, channels, and then its sides."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import inf, prod
from typing import Any

import numpy as np

from gemmini_kernels._graph.ir.arithmetic import Array
from gemmini_kernels._graph.ir.nodes import Node, Op, Shape, common_shape, constant, unbroadcast
from gemmini_sim import GemminiError

_COMBINE: dict[str, Any] = {"add": np.add, "max": np.maximum, "min": np.minimum}


@dataclass(frozen=True)
class Slide:
    """A window that slides over an image of any number of dimensions."""

    image: Shape
    size: Shape
    stride: Shape
    dilation: Shape
    before: Shape
    after: Shape

    def span(self, n: int) -> int:
        return (self.size[n] - 1) * self.dilation[n] + 1

    def room(self, n: int) -> int:
        """How far the window can move along axis `n`."""
        return self.before[n] + self.image[n] + self.after[n] - self.span(n)

    @property
    def places(self) -> Shape:
        places = tuple(self.room(n) // step + 1 for n, step in enumerate(self.stride))
        if min(places) < 1:
            raise GemminiError(f"a window of {self.size} does not fit in an image of {self.image}")
        return places

    @property
    def is_planar(self) -> bool:
        return len(self.image) <= 2

    @property
    def is_padded(self) -> bool:
        return any(self.before + self.after)

    def unpadded(self) -> Slide:
        """The same window, over an image that already holds the padding."""
        image = tuple(map(sum, zip(self.before, self.image, self.after, strict=True)))
        return replace(self, image=image, before=(0,) * len(image), after=(0,) * len(image))

    def under_taps(self, image: Array, fill: float) -> Iterator[tuple[Shape, Array]]:
        """Each tap, and the pixel under it at each place."""
        sides = zip((0, 0, *self.before), (0, 0, *self.after), strict=True)
        image = np.pad(image, [*sides], constant_values=fill) if self.is_padded else image
        for tap in np.ndindex(self.size):
            axes = zip(tap, self.dilation, self.places, self.stride, strict=True)
            yield tap, image[:, :, *(slice(t * d, t * d + n * s, s) for t, d, n, s in axes)]


@dataclass(frozen=True)
class Product(Op):
    """Sums of products of the first two inputs, plus the third, which broadcasts."""

    counted: bool = field(default=True, kw_only=True, repr=False)
    """Whether its MACs are the model's, and not a way to add or scale on the array."""
    folds = False

    def filter_axis(self, rank: int) -> int:
        """The axis of the filters in the result, counted from the end."""
        return -1

    def weights_axis(self, rank: int) -> int:
        return rank - 1

    def depth(self, weights: Node) -> int:
        """The number of terms in each sum."""
        return weights.shape[-2]

    def sums(self, a: Array, b: Array) -> Array:
        raise NotImplementedError

    def evaluate(self, node: Node, *arrays: Array) -> Array:
        a, b, bias = arrays
        most = (max(-float(x.min()), float(x.max())) for x in (a, b) if x.dtype.kind != "f")
        if a.dtype.kind != "f" and prod(most) * self.depth(node.inputs[1]) < 2**53:
            # numpy multiplies floats far faster, and here exactly.
            sums = self.sums(a.astype(np.float64), b.astype(np.float64))
            return np.asarray(sums.astype(np.int64).astype(a.dtype) + bias)
        return np.asarray(self.sums(a, b) + bias)


@dataclass(frozen=True)
class MatMul(Product):
    """As numpy's, of two stacks of matrices."""

    def sums(self, a: Array, b: Array) -> Array:
        return a @ b


@dataclass(frozen=True)
class Conv(Product):
    """The weights' axes are filters, the channels of a group, and then the window's sides."""

    slide: Slide
    groups: int = 1
    fill: int = 0
    """The value of the padding."""

    def filter_axis(self, rank: int) -> int:
        return 1 - rank

    def weights_axis(self, rank: int) -> int:
        return 0

    def depth(self, weights: Node) -> int:
        return prod(weights.shape[1:])

    def sums(self, a: Array, b: Array) -> Array:
        batch, channels, total = len(a), b.shape[1], np.zeros((), a.dtype)
        multiply = np.multiply if channels == 1 else np.matmul
        for tap, pixels in self.slide.under_taps(a, self.fill):
            at: tuple[Any, ...] = ..., *tap
            weights = b[at].copy().reshape(self.groups, -1, channels)
            total = total + multiply(weights, pixels.reshape(batch, self.groups, channels, -1))
        return total.reshape(batch, len(b), *self.slide.places)


@dataclass(frozen=True)
class Pool(Op):
    """The "max" of the pixels in each window, or their sum, "add", with padding of `fill`."""

    name: str
    slide: Slide
    fill: int = 0
    folds = False

    def evaluate(self, node: Node, *arrays: Array) -> Array:
        fill = self.fill if self.name == "add" else least_of(arrays[0].dtype.name)
        (_, total), *others = self.slide.under_taps(arrays[0], fill)
        for _, pixels in others:
            total = _COMBINE[self.name](total, pixels)
        return total


@dataclass(frozen=True)
class Reduce(Op):
    """By "add", "max" or "min". The axes remain, with size 1."""

    name: str
    axes: Shape

    def evaluate(self, node: Node, *arrays: Array) -> Array:
        (x,) = arrays
        wide = np.float64 if x.dtype.kind == "f" and self.name == "add" else x.dtype
        return np.asarray(_COMBINE[self.name].reduce(x, self.axes, wide, keepdims=True), x.dtype)


def least_of(dtype: str) -> float:
    return -inf if "float" in dtype else np.iinfo(dtype).min


def is_bias(bias: Node) -> bool:
    """Whether a product's third input is more than the scalar 0 that stands for none."""
    return bool(bias.rank) or bias.number != 0


def _product(op: Product, a: Node, b: Node, bias: Node | None, shape: Shape) -> Node:
    bias = unbroadcast(bias) if bias else constant(0, a.dtype)
    if others := {b.dtype, bias.dtype} - {a.dtype}:
        raise GemminiError(
            f"its operands are {a.dtype} and {others.pop()}; they must be of one type"
        )
    if common_shape(bias.shape, shape) != shape:
        raise GemminiError(f"a bias of shape {bias.shape} does not suit a result of {shape}")
    return Node(op, (a, b, bias), shape, a.dtype)


def matmul(a: Node, b: Node, bias: Node | None = None, counted: bool = True) -> Node:
    if min(a.rank, b.rank) < 2 or a.shape[-1] != b.shape[-2]:
        raise GemminiError(f"matrices of shapes {a.shape} and {b.shape} cannot be multiplied")
    stack = common_shape(a.shape[:-2], b.shape[:-2])
    return _product(MatMul(counted=counted), a, b, bias, (*stack, a.shape[-2], b.shape[-1]))


def conv(x: Node, w: Node, slide: Slide, groups: int = 1, bias: Node | None = None) -> Node:
    if groups < 1 or w.shape[0] % groups or w.shape[1] * groups != x.shape[1]:
        raise GemminiError(f"weights of {w.shape} and group={groups} do not suit input {x.shape}")
    return _product(Conv(slide, groups), x, w, bias, (x.shape[0], w.shape[0], *slide.places))


def pool(name: str, x: Node, slide: Slide) -> Node:
    return Node(Pool(name, slide), (x,), (*x.shape[:2], *slide.places), x.dtype)


def reduce(name: str, x: Node, axes: Sequence[int]) -> Node:
    shape = tuple(1 if n in axes else size for n, size in enumerate(x.shape))
    return Node(Reduce(name, tuple(sorted(axes))), (x,), shape, x.dtype) if axes else x


def mean(x: Node, axes: Sequence[int]) -> Node:
    # The mean of integers fits their type, though their sum may not.
    wide = x.astype(x.dtype if "float" in x.dtype else "int64")
    return (reduce("add", wide, axes) / prod(x.shape[n] for n in axes)).astype(x.dtype)


def macs_of(node: Node) -> int:
    op = node.op
    return node.count * op.depth(node.inputs[1]) if isinstance(op, Product) and op.counted else 0
