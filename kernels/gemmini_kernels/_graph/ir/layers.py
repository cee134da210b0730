"""The layers of a transformer that are neither products nor elementwise."""

from collections.abc import Sequence
from dataclasses import dataclass

from gemmini_kernels._graph.ir.nodes import Composite, Node, Shape, apply
from gemmini_kernels._graph.ir.sums import is_bias, matmul, mean, reduce


@dataclass(frozen=True)
class Softmax(Composite):
    axis: int

    def expand(self, node: Node) -> Node:
        (x,) = node.inputs
        powers = apply("exp", x - reduce("max", x, [self.axis]))
        return powers * (1 / reduce("add", powers, [self.axis]))


@dataclass(frozen=True)
class Normalize(Composite):
    """Layernorm without its gain and bias; or, unless it `centres`, RMS norm."""

    axes: Shape
    epsilon: float
    centres: bool = True

    def expand(self, node: Node) -> Node:
        (x,) = node.inputs
        centre = mean(x, self.axes)
        # Subtracting twice is quicker than storing the difference.
        first, second = (x - centre if self.centres else x for _ in range(2))
        return second * (1 / apply("sqrt", mean(first * first, self.axes) + self.epsilon))


@dataclass(frozen=True)
class Attention(Composite):
    """`softmax(q @ k * scale + mask) @ v`, from the inputs q, k, v and mask."""

    scale: float
    folds = False

    def scores(self, node: Node) -> Node:
        q, k, _, mask = node.inputs
        return matmul(q, k) * self.scale + mask if is_bias(mask) else matmul(q, k) * self.scale

    def expand(self, node: Node) -> Node:
        return matmul(softmax(self.scores(node), node.rank - 1), node.inputs[2])


def softmax(x: Node, axis: int) -> Node:
    return Node(Softmax(axis % x.rank), (x,), x.shape, x.dtype)


def normalized(x: Node, axes: Sequence[int], epsilon: float, centres: bool = True) -> Node:
    return Node(Normalize(tuple(sorted(axes)), epsilon, centres), (x,), x.shape, x.dtype)
