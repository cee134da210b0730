"""A node as its operator's function sees it, and the registry of those functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from gemmini_kernels._graph import ir as g
from gemmini_sim import GemminiError


@dataclass
class OnnxNode:
    operator: str
    inputs: Sequence[g.Node | None]
    attributes: dict[str, Any]
    opset: int
    outputs: int = 1
    is_quantized_form: bool = False
    """Whether the node in the file is a QLinear or other integer form of `operator`."""
    used: set[str] = field(default_factory=set)
    """Attributes that the operator has read. The importer refuses others, unless default."""

    def __getitem__(self, n: int) -> g.Node:
        if (found := self.optional(n)) is None:
            raise GemminiError(f"its input {n} is missing")
        return found

    def optional(self, n: int) -> g.Node | None:
        return self.inputs[n] if n < len(self.inputs) else None

    @property
    def operands(self) -> list[g.Node]:
        return [self[n] for n in range(len(self.inputs))]

    def get(self, name: str, default: Any = None, input: int | None = None) -> Any:
        """An attribute, or the constant input that took its place in a later opset."""
        self.used.add(name)
        if input is not None and (given := self.optional(input)):
            if not given.is_constant:
                raise GemminiError(
                    f"its {name} must be constant, and depends on the model's inputs"
                )
            return given.data.tolist()
        return self.attributes.get(name, default)

    def choice(self, name: str, *words: str) -> str:
        """An attribute that is one of `words`, by default the first."""
        if (word := self.get(name, words[0])) not in words:
            raise GemminiError(f"its {name}, {word!r}, is not supported")
        return str(word)

    def ignore(self, *names: str) -> None:
        """Accept attributes that cannot change the result."""
        self.used.update(names)

    def need(self, name: str, input: int | None = None) -> Any:
        if (found := self.get(name, None, input)) is None:
            raise GemminiError(f"its {name} is missing")
        return found


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise GemminiError(f"axis {axis} is outside an array of {rank} dimensions")
    return axis % rank


Operator = Callable[[OnnxNode], g.Node | Sequence[g.Node | None]]
"""None stands for an output that is not supported."""
OPERATORS: dict[str, Operator] = {}
EXACT: set[str] = set()
"""Operators that take 16-bit floats as they are. The others compute in float32."""


def operator(*names: str, exact: bool = False) -> Callable[[Operator], Operator]:
    def register(function: Operator) -> Operator:
        OPERATORS.update(dict.fromkeys(names, function))
        EXACT.update(names if exact else ())
        return function

    return register
