"""Seeing past the transposes and reshapes between an operation and its epilogue."""

from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from gemmini_kernels._graph import ir as g


def is_view(node: g.Node) -> bool:
    is_fixed = isinstance(node.op, g.Gather) and node.inputs[1].is_constant
    return is_fixed or isinstance(node.op, g.Transpose | g.Reshape | g.Remap)


@dataclass(frozen=True)
class Viewed:
    core: g.Node
    views: list[g.Node]
    """From the last one back to the one that reads `core`."""

    def operand(self, operand: g.Node) -> g.Node | None:
        """`operand` broadcasts against the last view. Returns the same for `core`, if it can."""
        if operand.count == 1:
            return g.reshaped(operand, ())
        for view in self.views:
            operand, source = g.with_rank(operand, view.rank), view.inputs[0]
            if isinstance(view.op, g.Transpose):
                operand = g.transposed(operand, np.argsort(view.op.axes).tolist())
                continue
            if not isinstance(view.op, g.Reshape) or operand.count not in operand.shape:
                return None
            own = _extent(view.shape, operand.shape.index(operand.count))
            axes = [n for n in range(source.rank) if _extent(source.shape, n) == own]
            if not axes:
                return None
            operand = g.along(operand, axes[0], source.rank)
        return operand

    def around(self, core: g.Node) -> g.Node:
        """The same views of another core."""
        for view in reversed(self.views):
            core = replace(view, inputs=(core, *view.inputs[1:]), dtype=core.dtype)
        return core


def _extent(shape: g.Shape, axis: int) -> tuple[int, int]:
    return shape[axis], prod(shape[axis + 1 :])


def behind(
    node: g.Node, shared: Container[g.Node] = (), passes: Callable[[g.Node], bool] = is_view
) -> Viewed | None:
    """What `node` is a view of, unless something on the way has another user."""
    views = []
    while passes(node) and node not in shared:
        views.append(node)
        node = node.inputs[0]
    return None if node in shared else Viewed(node, views)
