"""Nodes, the operations on their elements, and the evaluator that defines what a graph means."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from math import prod
from typing import Any, ClassVar

import numpy as np

from gemmini_compiler._ir import storage
from gemmini_kernels._graph.ir.arithmetic import (
    COMPARISONS,
    FUNCTIONS,
    HALVES,
    TYPES,
    Array,
    converted,
)
from gemmini_sim import GemminiError

Shape = tuple[int, ...]
_SMALL, _MOST_GROWTH = 1 << 16, 16
"""A larger result, of constants that are so much smaller, is left for the program to compute."""


@dataclass(frozen=True, eq=False)
class Label:
    """The part of the user's file that a node comes from. Layers run in the order of `number`."""

    name: str
    kind: str
    number: int = field(default_factory=count().__next__)


_LABEL: ContextVar[Label] = ContextVar("label")
_UNLABELLED = Label("", "")


@contextmanager
def labelled(label: Label) -> Iterator[None]:
    """Give `label` to the nodes that are made within."""
    token = _LABEL.set(label)
    try:
        yield
    finally:
        _LABEL.reset(token)


@dataclass(frozen=True)
class Op:
    """What a node does. The fields of a subclass are its attributes."""

    folds: ClassVar[bool] = True
    """Whether its result on constants is a constant. A product always runs, and is timed."""

    def evaluate(self, node: Node, *arrays: Array) -> Array:
        raise NotImplementedError


@dataclass(eq=False, repr=False)
class Node:
    """A tensor, and the operation that gives it. It is never changed, and has no layout."""

    op: Op
    inputs: tuple[Node, ...]
    shape: Shape
    dtype: str
    label: Label = field(default_factory=lambda: _LABEL.get(_UNLABELLED))

    def __post_init__(self) -> None:
        self.rank, self.count = len(self.shape), prod(self.shape)
        self.is_constant: bool = self.op.folds and all(x.is_constant for x in self.inputs)
        if self.is_constant and self.inputs and not isinstance(self.op, Broadcast):
            own = sum(each.count for each in self.inputs)
            self.is_constant = self.count <= max(_SMALL, _MOST_GROWTH * own)
        for each in () if self.is_constant else (self, *self.inputs):
            check_type(each.dtype)

    @cached_property
    def data(self) -> Array:
        if not self.is_constant:
            raise GemminiError("an operand that must be a constant depends on the model's inputs")
        return evaluate([self], {})[0]

    @cached_property
    def number(self) -> float | None:
        """The value of every element, if they are constant and the same."""
        if isinstance(self.op, Broadcast):
            return self.inputs[0].number
        if not (self.is_constant and self.count) or self.dtype == "bfloat16":
            return None
        first = self.data.flat[0]
        return first.item() if not any(self.data.strides) or (self.data == first).all() else None

    def applies(self, *names: str) -> bool:
        return isinstance(self.op, Apply) and self.op.name in names

    def astype(self, dtype: str) -> Node:
        return self if dtype == self.dtype else elementwise(Cast(), [self], dtype)

    def __add__(self, other: Operand) -> Node:
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> Node:
        return apply("sub", self, other)

    def __mul__(self, other: Operand) -> Node:
        return apply("mul", self, other)

    def __truediv__(self, other: Operand) -> Node:
        return apply("div", self, other)

    def __rtruediv__(self, other: float) -> Node:
        return apply("div", other, self)

    def __neg__(self) -> Node:
        return apply("neg", self)

    def __lt__(self, other: Operand) -> Node:
        return apply("lt", self, other)

    def __le__(self, other: Operand) -> Node:
        return apply("le", self, other)

    def __gt__(self, other: Operand) -> Node:
        return apply("lt", other, self)

    def __ge__(self, other: Operand) -> Node:
        return apply("le", other, self)

    def __and__(self, other: Node) -> Node:
        return apply("bit_and", self, other)

    def __or__(self, other: Node) -> Node:
        return apply("bit_or", self, other)

    def __invert__(self) -> Node:
        return apply("eq", self, False)


Operand = Node | float


def check_type(dtype: str) -> None:
    if dtype not in TYPES:
        raise GemminiError(f"computing with the type {dtype} is not supported")


@dataclass(frozen=True)
class Input(Op):
    name: str
    folds = False


@dataclass(frozen=True)
class Constant(Op):
    load: Callable[[], Array] = field(repr=False)
    """Called only when the elements are needed, so timing a model reads few of its weights."""

    def evaluate(self, node: Node, *arrays: Array) -> Array:
        array = self.load()
        return array.view(np.uint16) if node.dtype == "bfloat16" else array


@dataclass(frozen=True)
class Broadcast(Op):
    def evaluate(self, node: Node, *arrays: Array) -> Array:
        return np.broadcast_to(arrays[0], node.shape)


class Elementwise(Op):
    """Each element depends only on the inputs' elements at its place, broadcast as in numpy."""


@dataclass(frozen=True)
class Apply(Elementwise):
    name: str

    def evaluate(self, node: Node, *arrays: Array) -> Array:
        return np.asarray(FUNCTIONS[self.name](*arrays), storage(node.dtype))


@dataclass(frozen=True)
class Cast(Elementwise):
    def evaluate(self, node: Node, *arrays: Array) -> Array:
        return converted(arrays[0], node.inputs[0].dtype, node.dtype)


class Composite(Op):
    """An operation that is defined by simpler ones."""

    def expand(self, node: Node) -> Node:
        raise NotImplementedError

    def evaluate(self, node: Node, *arrays: Array) -> Array:
        inputs = tuple(placeholder("", each.shape, each.dtype) for each in node.inputs)
        definition = self.expand(replace(node, inputs=inputs))
        return evaluate([definition], dict(zip(inputs, arrays, strict=True)))[0]


def placeholder(name: str, shape: Sequence[int], dtype: str) -> Node:
    return Node(Input(name), (), tuple(shape), dtype)


def deferred(shape: Sequence[int], dtype: str, load: Callable[[], Array]) -> Node:
    return Node(Constant(load), (), tuple(shape), dtype)


def constant(array: Any, dtype: str | None = None) -> Node:
    if dtype == "bfloat16":
        return constant(array, "float32").astype(dtype)
    data = np.asarray(array, dtype)
    return deferred(data.shape, data.dtype.name, lambda: data)


def common_shape(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes) if len(set(shapes)) > 1 else shapes[0]
    except ValueError:
        raise GemminiError(f"shapes {' and '.join(map(str, shapes))} do not broadcast") from None


def unbroadcast(x: Node) -> Node:
    return x.inputs[0] if isinstance(x.op, Broadcast) else x


def broadcast(x: Node, shape: Sequence[int]) -> Node:
    shape = common_shape(x.shape, tuple(shape))
    return x if shape == x.shape else Node(Broadcast(), (unbroadcast(x),), shape, x.dtype)


def elementwise(op: Op, inputs: Sequence[Node], dtype: str) -> Node:
    """A node of `op`. Where all its inputs repeat an element, it is computed once."""
    shape, inputs = common_shape(*(x.shape for x in inputs)), tuple(map(unbroadcast, inputs))
    return broadcast(Node(op, inputs, common_shape(*(x.shape for x in inputs)), dtype), shape)


def apply(name: str, *operands: Operand) -> Node:
    """One of `FUNCTIONS`. A number takes the type of the other operands."""
    first = int(name == "where")
    dtype = next(each.dtype for each in operands[first:] if isinstance(each, Node))
    inputs = [each if isinstance(each, Node) else constant(each, dtype) for each in operands]
    if others := {each.dtype for each in inputs[first:]} - {dtype}:
        raise GemminiError(f"its operands are {dtype} and {others.pop()}; they must be of one type")
    if (dtype in HALVES and not first) or (name, dtype) == ("erf", "float64"):
        raise GemminiError(f"{name} of {dtype} is not supported; convert to float32 first")
    if first and inputs[0].dtype != "bool":
        raise GemminiError(f"its condition is {inputs[0].dtype}, and must be a bool")
    return elementwise(Apply(name), inputs, "bool" if name in COMPARISONS else dtype)


def ordered(roots: Iterable[Node], known: Container[Node] = ()) -> list[Node]:
    """The roots and all that they depend on, each after its inputs, except what is `known`."""
    found: dict[Node, None] = {}
    waiting = [(each, False) for each in roots][::-1]
    while waiting:
        node, is_ready = waiting.pop()
        if is_ready:
            found[node] = None
        elif node not in found and node not in known:
            waiting += [(node, True), *((each, False) for each in reversed(node.inputs))]
    return list(found)


class _Known(dict[Node, Array]):
    """The values so far, and those of constants that have been read before."""

    def __contains__(self, node: object) -> bool:
        return super().__contains__(node) or "data" in vars(node)

    def __missing__(self, node: Node) -> Array:
        return node.data


def visit(
    roots: Iterable[Node], given: Mapping[Node, Array], show: Callable[[Node, Array], object]
) -> None:
    """Compute and show all that `roots` need. A value is dropped after its last use."""
    values = _Known(given)
    nodes = ordered(roots, values)
    users = Counter(each for node in nodes for each in node.inputs)
    for node in nodes:
        with np.errstate(all="ignore"):
            values[node] = np.asarray(node.op.evaluate(node, *(values[x] for x in node.inputs)))
            show(node, values[node])
        users.subtract(node.inputs)
        for each in node, *node.inputs:
            if not users[each]:
                values.pop(each, None)


def evaluate(results: Sequence[Node], given: Mapping[Node, Array]) -> list[Array]:
    found, wanted = _Known(given), set(results)
    visit(results, given, lambda node, array: found.update({node: array} if node in wanted else {}))
    return [found[each] for each in results]
