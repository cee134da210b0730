"""A network as importers describe it: values and layers, for no build in particular."""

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
MOST_LAYERS = 100_000


@dataclass(frozen=True, eq=False)
class Memory:
    """The elements that a value and its reshapes share."""

    name: str
    shape: Shape
    dtype: str
    is_constant: bool = False
    load: Callable[[], Array] | None = None
    """Gives a constant's elements. Without it they are seeded random numbers."""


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
            raise GemminiError(f"{self.memory.name} has shape {self.shape}, so not {tuple(shape)}")
        return Value(self.memory, tuple(map(int, shape)))


@dataclass(frozen=True)
class Step:
    work: Problem[Any] | tuple[Tensor, ...]
    """An operator, or the placeholders and then the result of a computation on the host."""
    operands: tuple[Value, ...]
    result: Value


@dataclass
class Layer:
    name: str
    kind: str
    macs: int = 0
    steps: list[Step] = field(default_factory=list)


class Network:
    """Declare values, start a `layer`, add its steps, and go on with the next, in running order.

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
        """About how its file was read. Unlike notes, they are no part of a result."""
        self.files: list[Path] = []
        """Those beside its own that hold its weights."""
        self.input_types: dict[str, str] = {}
        """numpy's name for an input's type in the file, where a wider type holds it."""
        self.table_sizes: dict[str, int] = {}
        """For an input that indexes tables, the fewest entries. Seeded data stays below that."""
        self.why_no_values: str | None = None
        """Set if it is only timed, with made-up weights."""

    def check_compilable(self) -> None:
        if reason := self.why_no_values:
            raise GemminiError(f"{self.name} cannot be compiled: {reason}")

    @property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers)

    def input(self, name: str, shape: Sequence[int], dtype: str = "int8") -> Value:
        """An array that the user gives, or else seeded random numbers."""
        if name in self.inputs:
            raise GemminiError(f"the network has two inputs called {name!r}")
        self.inputs[name] = new_value(name, shape, dtype)
        return self.inputs[name]

    def constant(
        self,
        name: str,
        shape: Sequence[int],
        dtype: str = "int8",
        load: Callable[[], Array] | None = None,
    ) -> Value:
        """`load` is called only by a run with values. Without it, the data is seeded and random."""
        shape = tuple(map(int, shape))
        return Value(Memory(name, shape, dtype, True, load), shape)

    def array(self, name: str, array: Array) -> Value:
        """A constant whose data is at hand."""
        return self.constant(name, np.shape(array), array.dtype.name, lambda: array)

    def output(self, name: str, value: Value) -> None:
        self.outputs[name] = value

    def note(self, text: str) -> None:
        """Something that a reader of the figures must know. Repeats are dropped."""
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
        """Run on the host the `compute` that `function` makes of a placeholder for each operand.

        It may have several stages. The placeholder of a value of shape `()` has shape `(1,)`.
        """
        placeholders = [
            gc.placeholder(each.shape or (1,), each.dtype, f"operand{n}")
            for n, each in enumerate(operands)
        ]
        result = function(*placeholders)
        return self._add((*placeholders, result), operands, result.shape, result.dtype, macs)

    def _add(
        self,
        work: Problem[Any] | tuple[Tensor, ...],
        operands: Sequence[Value],
        shape: Sequence[int],
        dtype: str,
        macs: int,
    ) -> Value:
        layer = self.layers[-1]
        layer.steps.append(Step(work, tuple(operands), new_value(layer.name, shape, dtype)))
        layer.macs += macs
        return layer.steps[-1].result


def new_value(name: str, shape: Sequence[int], dtype: str) -> Value:
    shape = tuple(map(int, shape))
    return Value(Memory(name, shape, dtype), shape)
