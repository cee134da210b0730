"""The parser's output: operations and types as plain data."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import prod
from typing import Any

from numpy.typing import NDArray

from gemmini_compiler._ir import storage
from gemmini_kernels._graph.ir import Shape
from gemmini_sim import GemminiError

MOST_TENSOR_BYTES = 1 << 32
MOST_DIMENSIONS = 16
DYNAMIC = -(1 << 63)
"""In a list of sizes, stands for one that an operand gives."""
_ELEMENTS = {
    **{f"{sign}i{bits}": f"int{bits}" for sign in ("", "s") for bits in (8, 16, 32, 64)},
    "ui8": "uint8",
    "i1": "bool",
    "index": "int64",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
}


@dataclass(frozen=True)
class Type:
    text: str
    kind: str
    """One of "tensor", "memref" and "scalar"; or "other", for all that is not supported."""
    element: str = ""
    sizes: tuple[int | None, ...] = ()
    """None stands for a dynamic size."""
    is_ranked: bool = True

    @property
    def dtype(self) -> str:
        if self.kind == "other" or self.element not in _ELEMENTS:
            raise GemminiError(f"the type {self.text} is not supported")
        return _ELEMENTS[self.element]

    def admits(self, shape: Shape) -> bool:
        pairs = zip(self.sizes, shape, strict=False)
        fits = len(shape) == len(self.sizes) and all(size in (None, own) for size, own in pairs)
        return fits or not self.is_ranked

    def shape(self, dynamic: Shape = ()) -> Shape:
        """The shape, with the dynamic sizes taken from `dynamic`."""
        if len(dynamic) != self.sizes.count(None) or not self.is_ranked:
            raise GemminiError(f"the dynamic sizes of {self.text} are not known")
        given = iter(dynamic)
        shape = tuple(next(given) if size is None else size for size in self.sizes)
        return checked(shape, self.dtype)


def checked(shape: Shape, dtype: str) -> Shape:
    """Return `shape`, or refuse it if it is empty or over a limit."""
    if len(shape) > MOST_DIMENSIONS:
        raise GemminiError(f"a tensor has {len(shape)} dimensions; the limit is {MOST_DIMENSIONS}")
    if min(shape, default=1) < 1:
        raise GemminiError(f"a tensor of shape {shape} has no elements")
    if prod(shape) * storage(dtype).itemsize > MOST_TENSOR_BYTES:
        raise GemminiError(
            f"a tensor of shape {shape} is larger than the limit of {MOST_TENSOR_BYTES >> 30} GiB"
        )
    return shape


@dataclass(frozen=True)
class Literal:
    """A number, or a tensor of them."""

    type: Type
    load: Callable[[], NDArray[Any] | None]
    """Gives every element or, for a splat, just one. None means that they were elided."""


@dataclass
class Block:
    arguments: dict[str, Type] = field(default_factory=dict)
    ops: list[Op] = field(default_factory=list)


@dataclass
class Op:
    name: str
    line: int
    results: list[str] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)
    operand_types: list[Type] = field(default_factory=list)
    """The types of the leading operands, as far as the text gives them."""
    types: list[Type] = field(default_factory=list)
    """The types of the results, as far as the text gives them."""
    attributes: dict[str, Any] = field(default_factory=dict)
    body: Block | None = None

    @property
    def type(self) -> Type:
        if not self.types:
            raise GemminiError("its result has no type")
        return self.types[0]

    def walk(self) -> Iterator[Op]:
        yield self
        for op in self.body.ops if self.body else ():
            yield from op.walk()

    def integers(self, key: str, count: int | None = None) -> Shape:
        """An attribute that lists integers. A splat is repeated `count` times."""
        value = self.attributes.get(key)
        if isinstance(value, Literal) and (array := value.load()) is not None:
            value = array.ravel().tolist() * (count if count and array.size == 1 else 1)
        if not (isinstance(value, list) and all(isinstance(each, int) for each in value)):
            raise GemminiError(f"it needs `{key}`, as a list of constant integers")
        if count not in (None, len(value)):
            raise GemminiError(f"`{key}` has {len(value)} numbers, and needs {count}")
        return tuple(value)
