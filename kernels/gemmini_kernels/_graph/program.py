"""A lowered network: layers of steps, each an operator of the library or a loop on the host."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

import gemmini_compiler as gc
from gemmini_compiler._ir import is_float
from gemmini_compiler._language import Tensor
from gemmini_kernels._graph.ir import Array, Shape, converted
from gemmini_kernels._operators.problem import Problem
from gemmini_sim import GemminiError

Work = Problem[Any] | tuple[Tensor, ...]
"""An operator, or the placeholders and then the result of a computation on the host."""
Loader = Callable[[], Array]
MOST_LAYERS = 100_000
_CARRIERS = {"bool": "uint8", "uint16": "int32", "uint32": "int64"}


def carrier(dtype: str) -> str:
    """The compiler's type that holds elements of one of the graph's types."""
    return _CARRIERS.get(dtype, dtype)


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

    @property
    def accelerator_macs(self) -> int:
        return sum(step.work.macs for step in self.steps if isinstance(step.work, Problem))


class Program:
    """Layers in running order. Start each with `layer`, and then add its steps.

    With `is_list`, the layers are independent: each has one step, on inputs and constants of its
    own, and is timed from cold caches.
    """

    def __init__(self, name: str, *, is_list: bool = False) -> None:
        self.name, self.is_list = name, is_list
        self.inputs: dict[str, Value] = {}
        self.outputs: dict[str, Value] = {}
        self.layers: list[Layer] = []

    @property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers)

    def input(self, name: str, shape: Sequence[int], dtype: str = "int8") -> Value:
        self.inputs[name] = new_value(name, shape, dtype)
        return self.inputs[name]

    def constant(
        self, name: str, shape: Sequence[int], dtype: str = "int8", load: Loader | None = None
    ) -> Value:
        """`load` is called only by a run with values. Without it, the data is seeded and random."""
        shape = tuple(map(int, shape))
        return Value(Memory(name, shape, dtype, True, load), shape)

    def output(self, name: str, value: Value) -> None:
        self.outputs[name] = value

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
        into: Value | None = None,
    ) -> Value:
        """Run `problem` on the accelerator, for a result of that shape and type, or `into` one.

        The operands are those that its `arrange` takes, in any shapes of the right sizes, except
        that a convolution's weights are (height, width, channels / groups, filters). Give a
        convolution as a plain `Conv`: the runner applies `as_problem`.
        """
        result = into.reshape(shape) if into else new_value(self.layers[-1].name, shape, dtype)
        return self._add(Step(problem, tuple(operands), result), problem.macs)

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
        value = new_value(self.layers[-1].name, result.shape, result.dtype)
        return self._add(Step((*placeholders, result), tuple(operands), value), macs)

    def _add(self, step: Step, macs: int) -> Value:
        self.layers[-1].steps.append(step)
        self.layers[-1].macs += macs
        return step.result


def new_value(name: str, shape: Sequence[int], dtype: str) -> Value:
    shape = tuple(map(int, shape))
    return Value(Memory(name, shape, dtype), shape)


def seeded(shape: Shape, dtype: str, seed: int) -> Array:
    """Random data: normal floats, or integers of 8 bits."""
    random = np.random.default_rng(seed)
    if is_float(dtype):
        return converted(random.standard_normal(shape, np.float32), "float32", dtype)
    low, count = (0, 2) if dtype == "bool" else (max(np.iinfo(dtype).min, -128), 256)
    return np.asarray(random.integers(low, low + count, shape, np.dtype(dtype)))
