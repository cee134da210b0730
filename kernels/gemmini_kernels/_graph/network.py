"""A network as front ends describe it: values and layers, independent of any configuration."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gemmini_compiler as gc
from gemmini_compiler._language import Tensor
from gemmini_kernels._operators.arguments import Shape
from gemmini_kernels._operators.problem import Problem
from gemmini_sim import GemminiError

Array = NDArray[Any]
Work = Problem[Any] | tuple[Tensor, ...]
"""An operator, or the placeholders and then the result of a computation on the host."""
Loader = Callable[[], Array]
MOST_LAYERS = 100_000


@dataclass(frozen=True, eq=False)
class Memory:
    """The elements that a value and its reshapes share."""

    name: str
    shape: Shape
    dtype: str
    is_constant: bool = False
    load: Loader | None = None
    """Returns a constant's elements. If None, they are seeded random numbers."""


@dataclass(frozen=True)
class Value:
    """A dense row-major array. Its shape may be `()`."""

    memory: Memory
    shape: Shape

    @property
    def dtype(self) -> str:
        return self.memory.dtype

    def reshape(self, shape: Sequence[int]) -> Value:
        """The same elements, at no cost."""
        if prod(shape) != prod(self.shape):
            name = self.memory.name
            raise GemminiError(f"cannot reshape {name} from {self.shape} to {tuple(shape)}")
        return Value(self.memory, tuple(map(int, shape)))


@dataclass(frozen=True)
class Step:
    work: Work
    operands: tuple[Value, ...]
    result: Value


@dataclass
class Layer:
    name: str
    kind: str
    macs: int = 0
    steps: list[Step] = field(default_factory=list)


class Network:
    """Layers in running order. A front end starts each with `layer`, and then adds its steps.

    With `is_list`, the layers are independent: each has one step, on inputs and constants of its
    own, and is timed from cold caches.
    """

    def __init__(self, name: str, *, is_list: bool = False) -> None:
        self.name, self.is_list = name, is_list
        self.inputs: dict[str, Value] = {}
        self.outputs: dict[str, Value] = {}
        self.layers: list[Layer] = []
        self.notes: list[str] = []
        self.warnings: list[str] = []
        """Warnings from reading the file. Unlike notes, they do not appear in a result."""
        self.files: list[Path] = []
        """The external files that hold the network's weights."""
        self.input_types: dict[str, str] = {}
        """For each input that is stored in a wider type, numpy's name for its type in the file."""
        self.scales: dict[str, tuple[float, int]] = {}
        """The scale and zero point of each quantised input and output."""
        self.table_sizes: dict[str, int] = {}
        """For each input that indexes tables, the least table size. Seeded data is below it."""
        self.why_no_values: str | None = None
        """If the network can only be timed, with made-up weights, the reason."""

    def check_compilable(self) -> None:
        if reason := self.why_no_values:
            raise GemminiError(f"{self.name} cannot be compiled: {reason}")

    @property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers)

    def input(self, name: str, shape: Sequence[int], dtype: str = "int8") -> Value:
        """Declare an input. If the user gives no data for it, it gets seeded random numbers."""
        if name in self.inputs:
            raise GemminiError(f"the network has two inputs called {name!r}")
        self.inputs[name] = new_value(name, shape, dtype)
        return self.inputs[name]

    def constant(
        self, name: str, shape: Sequence[int], dtype: str = "int8", load: Loader | None = None
    ) -> Value:
        """`load` is called only by a run with values. Without it, the data is seeded and random."""
        shape = tuple(map(int, shape))
        return Value(Memory(name, shape, dtype, True, load), shape)

    def array(self, name: str, array: Array) -> Value:
        """A constant with the contents of `array`."""
        return self.constant(name, np.shape(array), array.dtype.name, lambda: array)

    def output(self, name: str, value: Value) -> None:
        self.outputs[name] = value

    def note(self, text: str) -> None:
        """Add a caveat to print with the results. Duplicates are dropped."""
        if text not in self.notes:
            self.notes.append(text)

    def layer(self, name: str, kind: str) -> Layer:
        """Start a row of the report. The steps that follow belong to it, and add to its MACs."""
        if len(self.layers) == MOST_LAYERS:
            raise GemminiError(f"{self.name} has more than the limit of {MOST_LAYERS:,} layers")
        self.layers.append(Layer(name, kind))
        return self.layers[-1]

    def operator(
        self,
        problem: Problem[Any],
        operands: Sequence[Value],
        shape: Sequence[int],
        dtype: str = "int8",
    ) -> Value:
        """Run `problem` on the accelerator, for a result of that shape and type.

        The operands are those that its `arrange` takes, in any shapes of the right sizes, except
        that a convolution's weights are (height, width, channels / groups, filters). Give a
        convolution as a plain `Conv`: the runner applies `as_problem`.
        """
        return self._add(problem, operands, shape, dtype, problem.macs)

    def host(
        self, function: Callable[..., Tensor], operands: Sequence[Value], macs: int = 0
    ) -> Value:
        """Add a host step. `function` takes a placeholder for each operand, and returns a tensor.

        That may have several stages. The placeholder of a value of shape `()` has shape `(1,)`.
        """
        placeholders = [
            gc.placeholder(each.shape or (1,), each.dtype, f"operand{n}")
            for n, each in enumerate(operands)
        ]
        result = function(*placeholders)
        return self._add((*placeholders, result), operands, result.shape, result.dtype, macs)

    def _add(
        self, work: Work, operands: Sequence[Value], shape: Sequence[int], dtype: str, macs: int
    ) -> Value:
        layer = self.layers[-1]
        layer.steps.append(Step(work, tuple(operands), new_value(layer.name, shape, dtype)))
        layer.macs += macs
        return layer.steps[-1].result


def new_value(name: str, shape: Sequence[int], dtype: str) -> Value:
    shape = tuple(map(int, shape))
    return Value(Memory(name, shape, dtype), shape)
