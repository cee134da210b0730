"""Approximate a float model's products in the array's type."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.quantize import attention
from gemmini_kernels._graph.quantize.approximation import Approximation, Rounding
from gemmini_kernels._graph.quantize.calibrate import (
    Channels,
    Extent,
    Histogram,
    Observer,
    Sample,
    observe,
)
from gemmini_kernels._graph.quantize.equalize import channel_axis, equalize, has_weights
from gemmini_kernels._graph.quantize.normalizer import ResidualNorm, igelu
from gemmini_kernels._graph.quantize.plan import (
    activations,
    factors_of,
    rounded_results,
    source_of,
    steep_part,
)
from gemmini_kernels._graph.quantize.prepare import (
    is_float_product,
    prepare,
    with_attention,
    with_plain_norms,
)
from gemmini_kernels._graph.quantize.weights import with_constants, with_made_up_constants

_MOST_ADDED_ERROR = 0.25
"""What the normaliser may add to an output's relative error, in root mean square."""
_TRIAL_SAMPLES = 2


@dataclass(frozen=True)
class Recipe:
    """What the array can do."""

    keeps_sums: bool
    """Whether a store can give the sums at full width."""
    normalizer: tuple[str, ...] = ()
    """Some of "softmax", "layernorm" and "igelu", those that save most first."""
    longest_row: int = 0


def float_products(graph: g.Graph) -> list[g.Node]:
    """Those that the array could run if their operands were of its type."""
    return [node for node in graph.nodes if is_float_product(node)]


def narrow(graph: g.Graph, element: str, keeps_sums: bool) -> Approximation:
    """For an array of 16-bit floats."""
    graph = prepare(graph)
    return _Narrowing(graph, {} if keeps_sums else rounded_results(graph, False), element).run()


def quantize(graph: g.Graph, samples: Sequence[Sample], recipe: Recipe) -> Approximation:
    """With no samples the values are made up. Each use of the normaliser must prove itself."""
    graph = prepare(with_attention(graph))
    if not (samples and recipe.normalizer):
        return _Quantizing(graph, samples, recipe).run()
    best = _Quantizing(graph, samples, replace(recipe, normalizer=())).run()
    most, kept = best.error(samples[:_TRIAL_SAMPLES]) ** 2 + _MOST_ADDED_ERROR**2, list[str]()
    for kind in recipe.normalizer:
        trial = _Quantizing(graph, samples, replace(recipe, normalizer=(*kept, kind))).run()
        if trial.error(samples[:_TRIAL_SAMPLES]) ** 2 <= most:
            best, kept = trial, [*kept, kind]
    return best


class _Narrowing(Rounding):
    def __init__(self, graph: g.Graph, results: dict[g.Node, g.Label], element: str) -> None:
        super().__init__(graph, results)
        self._element = element

    def _narrowed(self, x: g.Node) -> g.Node:
        return x.astype(self._element).astype("float32")

    def rounded(self, new: g.Node, old: g.Node) -> g.Node:
        return self._narrowed(new) if old in self.results else new

    def multiplied(self, new: g.Node, old: g.Node) -> g.Node:
        a, b, bias = new.inputs
        return replace(new, inputs=(self._narrowed(a), self._narrowed(b), bias))


class _Quantizing(Rounding):
    """Each tensor that is not weights gets one scale."""

    def __init__(self, graph: g.Graph, samples: Sequence[Sample], recipe: Recipe) -> None:
        uses_norms = "layernorm" in recipe.normalizer and ResidualNorm.of(graph, recipe.longest_row)
        graph = with_plain_norms(graph) if uses_norms else graph
        graph = equalize(graph, samples) if samples else graph
        has_norms = any(isinstance(x.op, g.Normalize) for x in graph.nodes)
        super().__init__(
            graph, rounded_results(graph, recipe.keeps_sums and bool(samples or has_norms))
        )
        self._recipe, self._is_calibrated = recipe, bool(samples)
        self._norms = ResidualNorm.of(graph, recipe.longest_row) if uses_norms else {}
        self.results |= {x: x.label for n, each in self._norms.items() for x in (n, each.earlier)}
        factors = {source_of(x) for node in graph.nodes for x in factors_of(node)}
        tensors = {x for x in factors | self.results.keys() if not x.is_constant}
        self._activations = activations(graph, tensors, self.results)
        self._channels = {x: Channels(channel_axis(x.op)) for x in graph.nodes if has_weights(x)}
        self._maxima = {x: Extent() for x in graph.nodes if isinstance(x.op, g.Attention)}
        seen = {x: Histogram() for x in tensors}
        observe(graph, [*seen.items(), *self._observers()], samples)
        self._chosen = self._choose(seen)
        self._units = self._coarsen_scores() if "softmax" in recipe.normalizer else {}

    def _observers(self) -> list[tuple[g.Node, Observer]]:
        found: list[tuple[g.Node, Observer]] = [(x.inputs[0], c) for x, c in self._channels.items()]
        for node, extent in self._maxima.items():
            assert isinstance(node.op, g.Attention)
            found.append((attention.row_maxima(node, node.op), extent))
        return found + [pair for node, each in self._norms.items() for pair in each.observers(node)]

    def _choose(self, seen: dict[g.Node, Histogram]) -> dict[g.Node, g.Quantization]:
        # A zero point would need sums of the other operand, which only a constant gives for free.
        computed = (factors_of(x) for x in self.graph.nodes if not has_weights(x))
        symmetric = {source_of(x) for factors in computed for x in factors}
        symmetric |= {x for x in self.results if isinstance(x.op, g.Normalize)}
        clips = {x: x.op if isinstance(x.op, g.Clip) else g.Clip() for x in seen}
        self._igelus: dict[g.Node, g.Normalizer] = {}
        for last, first in self._activations.items():
            if seen[first].samples:
                steep = steep_part(last, first, seen[first].low, seen[first].high)
                clips[first] = clips[first].then(steep)
            steps = (seen[x].quantization(True, clips[x]).scale.data.item() for x in (first, last))
            if "igelu" in self._recipe.normalizer and (op := igelu(last, first, *steps)):
                self._igelus[last], symmetric = op, symmetric | {first, last}
        return {x: each.quantization(x in symmetric, clips[x]) for x, each in seen.items()}

    def _coarsen_scores(self) -> dict[g.Node, float]:
        """The real value of a step of each attention's sums, coarsened for the normaliser."""
        pairs = {x: [*map(source_of, x.inputs[:2])] for x in self._maxima}

        def unit(node: g.Node) -> float:
            assert isinstance(node.op, g.Attention)
            first, second = (self._chosen[x].scale.data.item() for x in pairs[node])
            return float(first * second * node.op.scale)

        for node, (q, k) in pairs.items():
            factor = max(attention.least_unit(node.inputs[1].shape[-1]) / unit(node), 1) ** 0.5
            for x in {q, k} - self._igelus.keys():
                self._chosen[x] = g.Quantization.of(self._chosen[x].scale.data * factor)
        keys = {x: x.inputs[1].shape[-1] for x in pairs}
        fits = (x for x in pairs if keys[x] <= self._recipe.longest_row and unit(x) <= 0.5)
        return {x: unit(x) for x in fits if unit(x) * 1.0005 >= attention.least_unit(keys[x])}

    def rounded(self, new: g.Node, old: g.Node) -> g.Node:
        q = self._chosen[old]
        if norm := self._norms.get(old):
            product, earlier = self.new[norm.product], self.new[norm.earlier]
            return q.dequantize(norm.integers(product, earlier, q.scale.data.item()))
        if old in self._igelus:
            integers = self.new[self._activations[old]].inputs[0]
            return q.dequantize(g.Node(self._igelus[old], (integers,), old.shape, "int8"))
        return q.dequantize(q.quantize(new))

    def multiplied(self, new: g.Node, old: g.Node) -> g.Node:
        if isinstance(new.op, g.Attention):
            if old in self._units:
                return attention.on_normalizer(new, new.op, self._units[old])
            return attention.on_host(new, new.op, self._maxima[old], self._recipe.keeps_sums)
        if self._is_calibrated:
            return with_constants(new, self._channels.get(old))
        return with_made_up_constants(new)
