"""A graph with rounded products, beside the exact one that it comes from."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.quantize.calibrate import Sample, values_of
from gemmini_kernels._graph.quantize.plan import factors_of, keeps_values


@dataclass(frozen=True)
class Approximation:
    exact: g.Graph
    graph: g.Graph
    twins: dict[g.Node, g.Node]
    """For each rounded result in `graph`, the node of `exact` that it stands for."""

    def exact_values(
        self, nodes: Iterable[g.Node], sample: Sample
    ) -> dict[g.Node, tuple[g.Array, g.Array]]:
        """Each node's values, and which of them count: all but those of padding tokens."""
        found = {x: (x.data, np.ones(x.shape, bool)) for x in nodes if x.is_constant}

        def keep(node: g.Node, values: g.Array, real: g.Array | None) -> None:
            found[node] = values, np.broadcast_to(True, values.shape) if real is None else real

        values_of(self.exact, set(nodes) - found.keys(), sample, keep)
        return found

    def error(self, samples: Sequence[Sample]) -> float:
        """The worst relative error of an output."""
        errors = [0.0]
        for sample in samples:
            exact = self.exact_values(self.exact.outputs.values(), sample)
            for name, ours in self.graph.evaluate(sample).items():
                values, real = exact[self.exact.outputs[name]]
                a, b = ours[real].astype(float), values[real].astype(float)
                errors.append(float(np.linalg.norm(a - b) / (np.linalg.norm(b) + 1e-30)))
        return max(errors)


class Rounding(ABC):
    """Rounds `results` for all their readers, and each other factor for the products alone."""

    def __init__(self, graph: g.Graph, results: dict[g.Node, g.Label]) -> None:
        self.graph, self.results = graph, results
        self.new: dict[g.Node, g.Node] = {}
        self._twins: dict[g.Node, g.Node] = {}
        self._factors: dict[g.Node, g.Node] = {}

    @abstractmethod
    def rounded(self, new: g.Node, old: g.Node) -> g.Node: ...

    @abstractmethod
    def multiplied(self, new: g.Node, old: g.Node) -> g.Node:
        """What replaces a product, whose computed factors are already rounded."""

    def _factor(self, old: g.Node) -> g.Node:
        new = self.new[old]
        if old.is_constant or old in self.results:
            return new
        if old not in self._factors and keeps_values(old):
            inputs = self._factor(old.inputs[0]), *new.inputs[1:]
            self._factors[old] = replace(new, inputs=inputs)
        elif old not in self._factors:
            is_input = isinstance(old.op, g.Input)
            with g.labelled(g.Label(old.label.name, "Quantize", 0) if is_input else old.label):
                self._factors[old] = self.rounded(new, old)
            self._twins[self._factors[old]] = old
        return self._factors[old]

    def run(self) -> Approximation:
        olds = iter(self.graph.nodes)

        def rule(node: g.Node) -> g.Node:
            old = next(olds)
            if factors := factors_of(old):
                inputs = *map(self._factor, factors), *node.inputs[len(factors) :]
                node = self.multiplied(replace(node, inputs=inputs), old)
            if old in self.results:
                with g.labelled(self.results[old]):
                    node = self.rounded(node, old)
            if factors or old in self.results:
                self._twins[node] = old
            self.new[old] = node
            return node

        return Approximation(self.graph, self.graph.rewrite(rule), self._twins)
