"""A graph: its text, its values, and the walk that passes are made of."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from gemmini_kernels._graph.ir.arithmetic import Array
from gemmini_kernels._graph.ir.nodes import Label, Node, evaluate, labelled, ordered
from gemmini_sim import GemminiError

Rule = Callable[[Node], Node | None]
"""Takes a node whose inputs are already rewritten, and returns one to replace it, if any."""


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: Mapping[str, Node]
    outputs: Mapping[str, Node]
    effects: tuple[Node, ...] = ()
    """Nodes that run although no output needs them, such as assertions."""

    @property
    def roots(self) -> list[Node]:
        return [*self.outputs.values(), *self.effects]

    @cached_property
    def nodes(self) -> list[Node]:
        """In the file's order, as far as dependences allow."""
        return ordered(sorted(ordered(self.roots), key=lambda node: node.label.number))

    def users(self) -> Counter[Node]:
        return Counter([*self.roots, *(each for node in self.nodes for each in node.inputs)])

    def evaluate(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        values = evaluate(self.roots, {node: inputs[name] for name, node in self.inputs.items()})
        return dict(zip(self.outputs, values, strict=False))

    def rewrite(self, rule: Rule, shared: set[Node] | None = None) -> Graph:
        """Apply `rule` to each node in turn. `shared` receives the new nodes with several users."""
        users = self.users()
        new: dict[Node, Node] = {}
        for old in self.nodes:
            inputs = tuple(new[each] for each in old.inputs)
            node = old if inputs == old.inputs else replace(old, inputs=inputs)
            with blamed(old.label):
                new[old] = rule(node) or node
            if shared is not None and users[old] > 1:
                shared.add(new[old])
        outputs = {name: new[each] for name, each in self.outputs.items()}
        return Graph(self.inputs, outputs, tuple(new[each] for each in self.effects))

    def __str__(self) -> str:
        names: dict[Node, str] = {}
        lines: list[str] = []
        for node in self.nodes:
            if node.is_constant and not node.rank:
                names[node] = str(node.data)
                continue
            names[node] = f"%{len(lines)}"
            words = [repr(node.op).removesuffix("()"), *(names[each] for each in node.inputs)]
            source = f"  # {node.label.name}" if node.label.name and node.inputs else ""
            lines.append(f"{names[node]}: {node.dtype}{[*node.shape]} = {' '.join(words)}{source}")
        return "\n".join([*lines, *(f"{name} = {names[x]}" for name, x in self.outputs.items())])


@contextmanager
def blamed(label: Label) -> Iterator[None]:
    """As `labelled`, and an error names the label."""
    try:
        with labelled(label):
            yield
    except GemminiError as error:
        raise GemminiError(f"node {label.name!r} ({label.kind}): {error}") from error
