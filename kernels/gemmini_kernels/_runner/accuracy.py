"""What a float model loses by being approximated for the array."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.quantize import Approximation

_MOST_LAYERS = 5


@dataclass(frozen=True)
class Accuracy:
    outputs: dict[str, dict[str, float | None]]
    """Each output's `cosine` with the float model's, `relative_error` and `largest_error`."""
    layers: list[dict[str, str | float]]
    """The `name` and `added_error` of the layers that lose most."""

    def notes(self) -> list[str]:
        lines = [
            f"against the float model, {name} has {described(each)}"
            for name, each in self.outputs.items()
        ]
        worst = ", ".join(f"{each['name']} ({each['added_error']:.1%})" for each in self.layers)
        return [*lines, f"the layers that add most error are {worst}"] if worst else lines


def compare(ours: g.Array, theirs: g.Array) -> dict[str, float | None]:
    """The relative error is that of the root mean square. What is undefined is None."""
    a, b = (each.astype(np.float64).ravel() for each in (ours, theirs))
    # An infinity or a NaN that both have is no error.
    a, b = np.where(~np.isfinite(b) & ((a == b) | (a != a) & (b != b)), 0, [a, b])
    with np.errstate(all="ignore"):
        norm, is_same = np.linalg.norm, np.array_equal(a, b)
        figures = {
            "cosine": 1.0 if is_same else a @ b / norm(a) / norm(b),
            "relative_error": 0.0 if is_same else norm(a - b) / norm(b),
            "largest_error": np.abs(a - b).max(),
        }
    return {key: float(each) if np.isfinite(each) else None for key, each in figures.items()}


def described(figures: Mapping[str, float | None]) -> str:
    cosine, relative, largest = (np.nan if each is None else each for each in figures.values())
    return f"a cosine of {cosine:.4f} and an error of {relative:.2%}, at most {largest:.3g}"


def accuracy_of(
    found: Approximation, inputs: Mapping[str, g.Array], outputs: Mapping[str, g.Array]
) -> Accuracy:
    """`outputs` are the run's. A layer adds what its squared error has over its operands' worst."""
    given = {node: inputs[name] for name, node in found.exact.inputs.items()}
    wanted = [*found.exact.outputs.values(), *found.twins.values()]
    exact = found.exact_values(wanted, inputs)

    def against(ours: g.Array, node: g.Node) -> dict[str, float | None]:
        theirs, real = exact[node]
        return compare(*(g.converted(x[real], node.dtype, "float64") for x in (ours, theirs)))

    squares: dict[g.Node, float] = defaultdict(float)
    added: dict[str, float] = defaultdict(float)

    def observe(node: g.Node, values: g.Array) -> None:
        squares[node] = before = max((squares[each] for each in node.inputs), default=0)
        if node in found.twins:
            squares[node] = (against(values, found.twins[node])["relative_error"] or 0) ** 2
            added[node.label.name] += max(squares[node] - before, 0)

    g.visit(found.graph.roots, given, observe)
    worst = sorted(filter(added.get, added), key=added.__getitem__, reverse=True)[:_MOST_LAYERS]
    figures = {name: against(outputs[name], x) for name, x in found.exact.outputs.items()}
    return Accuracy(figures, [{"name": name, "added_error": added[name] ** 0.5} for name in worst])
