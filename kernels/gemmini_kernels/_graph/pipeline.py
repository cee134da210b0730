"""From a front end's graph to one that can be lowered."""

from collections.abc import Callable
from functools import partial

from gemmini_kernels._graph.ir import Graph
from gemmini_kernels._graph.passes.fold import fold
from gemmini_kernels._graph.passes.fuse import fuse, fuse_stores
from gemmini_kernels._graph.passes.recognize import recognize
from gemmini_kernels._graph.place import place
from gemmini_kernels._graph.place.quick import quicken

Pass = Callable[[Graph], Graph]
SIMPLIFYING: tuple[Pass, ...] = recognize, fold
"""A float model is quantised after these."""


def placing(element: str) -> tuple[Pass, ...]:
    """The passes for an array of this element type."""
    return fuse, partial(place, element=element), fuse_stores, quicken


def run(graph: Graph, passes: tuple[Pass, ...]) -> Graph:
    for each in passes:
        graph = each(graph)
    return graph
