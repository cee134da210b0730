"""The operations that compute nothing: constants, allocations, reshapes, slices and padding."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from math import prod
from operator import and_

import numpy as np

import gemmini_compiler as gc
from gemmini_kernels._frontends.mlir import scalars
from gemmini_kernels._frontends.mlir.syntax import DYNAMIC, Literal, Op, Type, checked
from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.program import seeded
from gemmini_sim import GemminiError

_Ranges = list[range]


@dataclass(eq=False)
class Cell:
    """The current contents of a memref, shared with its reshapes. A tensor's cell never changes."""

    data: g.Node


@dataclass(frozen=True)
class Held:
    """An SSA value: all of a cell, or a slice of another memref."""

    whole: Cell | tuple[Held, _Ranges]
    shape: g.Shape
    type: Type

    def read(self) -> g.Node:
        if isinstance(self.whole, Cell):
            return g.reshaped(self.whole.data, self.shape)
        parent, ranges = self.whole
        return g.reshaped(g.sliced(parent.read(), dict(enumerate(ranges))), self.shape)

    def write(self, data: g.Node) -> None:
        if isinstance(self.whole, Cell):
            self.whole.data = data
        else:
            parent, ranges = self.whole
            parent.write(_inserted(data, parent.read(), ranges))

    def has(self, kind: Type) -> bool:
        same = (kind.kind, kind.element) == (self.type.kind, self.type.element)
        return same and kind.admits(self.shape)

    def integer(self) -> int:
        data = self.read()
        if self.shape or data.dtype != "int64" or data.number is None:
            raise GemminiError("a size or an offset must be a constant, or come from a `dim`")
        return int(data.number)


Scope = Mapping[str, Held | None]


def held(data: g.Node, kind: Type) -> Held:
    return Held(Cell(data), data.shape, kind)


def _zeros(shape: g.Shape, dtype: str) -> g.Node:
    return g.broadcast(g.constant(0, dtype), shape)


def _inserted(part: g.Node, whole: g.Node, ranges: _Ranges) -> g.Node:
    """`whole`, with `part` in place of its elements at `ranges`."""
    if (part.count, part.dtype) != (prod(map(len, ranges)), whole.dtype):
        raise GemminiError("what it inserts does not have the slice's shape and type")
    part = g.reshaped(part, [*map(len, ranges)])
    if part.shape == whole.shape:
        return part

    def source(index: g.Index) -> g.Index:
        pairs = zip(index, ranges, strict=True)
        return [gc.minimum(gc.maximum(i - r.start, 0) // r.step, len(r) - 1) for i, r in pairs]

    def mask(axis: int, size: int) -> g.Node:
        marks = g.deferred([size], "bool", lambda: np.isin(np.arange(size), ranges[axis]))
        return g.along(marks, axis, whole.rank)

    masks = [mask(n, size) for n, size in enumerate(whole.shape) if size > len(ranges[n])]
    return g.where(reduce(and_, masks), g.remapped(part, whole.shape, source), whole)


def _only(operands: list[Held]) -> Held:
    if not operands:
        raise GemminiError("it needs an operand")
    return operands[0]


class Storage:
    def __init__(self, symbols: dict[str, Op]) -> None:
        self._symbols = symbols
        self._globals: dict[str, Held] = {}
        self.elided = 0
        """The number of constants whose data the file leaves out."""

    def _literal(self, literal: object) -> Held:
        if not isinstance(literal, Literal):
            raise GemminiError("its value must be a number, `dense` or `dense_resource`")
        shape, dtype, array = literal.type.shape(), literal.type.dtype, literal.load()
        if array is None:
            self.elided += 1
            return held(
                g.deferred(shape, dtype, partial(seeded, shape, dtype, self.elided)), literal.type
            )
        own = shape if array.size > 1 else ()
        return held(
            g.broadcast(g.deferred(own, dtype, lambda: array.reshape(own)), shape), literal.type
        )

    def constant(self, op: Op, operands: list[Held], scope: Scope) -> list[Held]:
        return [self._literal(op.attributes.get("value"))]

    def get_global(self, op: Op, operands: list[Held], scope: Scope) -> list[Held]:
        name = str(op.attributes.get("name"))
        if name not in self._symbols:
            raise GemminiError(f"@{name} is not defined")
        if name not in self._globals:
            value = self._symbols[name].attributes.get("initial_value")
            data = self._literal(value).read() if value else _zeros(op.type.shape(), op.type.dtype)
            if data.dtype != op.type.dtype:
                raise GemminiError(f"@{name} is not a {op.type.text}")
            self._globals[name] = held(data, op.type)
        return [self._globals[name]]

    def allocate(self, op: Op, operands: list[Held], scope: Scope) -> list[Held]:
        """MLIR leaves the contents undefined. They are 0 here, as a missing fill would give."""
        shape = op.type.shape(tuple(each.integer() for each in operands))
        return [held(_zeros(shape, op.type.dtype), op.type)]

    def release(self, op: Op, operands: list[Held], scope: Scope) -> list[Held]:
        return []

    def dim(self, op: Op, operands: list[Held], scope: Scope) -> list[Held]:
        shape, axis = _only(operands).shape, operands[-1].integer()
        if axis not in range(len(shape)):
            raise GemminiError(f"a tensor of shape {shape} has no dimension {axis}")
        return [held(g.constant(shape[axis], "int64"), Type("index", "scalar", "index"))]

    def copy(self, op: Op, operands: list[Held], scope: Scope) -> list[Held]:
        source, target = _only(operands), operands[-1]
        if target.type.kind != "memref" or not source.has(replace(target.type, sizes=target.shape)):
            raise GemminiError("it takes two memrefs of one shape and type")
        target.write(source.read())
        return []

    def reshape(self, op: Op, operands: list[Held], scope: Scope) -> list[Held]:
        """Also casts, and conversions between tensor and memref. Only memrefs share contents."""
        source, kind = _only(operands), op.type
        if op.name.endswith("to_tensor"):
            kind = replace(kind, kind="tensor")
        shape = source.shape
        if not kind.admits(shape):
            # One dynamic size can be inferred from the number of elements.
            static = prod(filter(None, kind.sizes))
            shape = kind.shape((prod(shape) // static,) if None in kind.sizes else ())
        if prod(shape) != prod(source.shape) or kind.dtype != source.type.dtype:
            raise GemminiError(f"a {source.type.text} cannot become a {kind.text}")
        is_shared = kind.kind == source.type.kind == "memref"
        return [Held(source.whole if is_shared else Cell(source.read()), shape, kind)]

    def pad(self, op: Op, operands: list[Held], scope: Scope) -> list[Held]:
        source, dynamic = _only(operands).read(), operands[1:]
        low, high = (_listed(op, key, source.rank, dynamic) for key in ("low", "high"))
        checked(tuple(map(sum, zip(source.shape, low, high, strict=True))), source.dtype)
        *_, last = op.body.ops if op.body and op.body.ops else [op]
        if not op.body or last.name != "tensor.yield" or len(last.operands) != 1:
            raise GemminiError("its body must end in tensor.yield")
        names = {name for each in op.body.ops for name in each.operands}
        known = {name: each.read() for name in names if (each := scope.get(name))}
        if names & op.body.arguments.keys():
            raise GemminiError("it must pad with one value, whatever the index")
        filler = scalars.evaluate(op.body, known, ())[0][last.operands[0]]
        if (filler.shape, filler.dtype) != ((), source.dtype):
            raise GemminiError("it must pad with a scalar of its operand's type")
        return [held(g.padded(source, low, high, filler), op.type)]

    def slice(self, op: Op, operands: list[Held], scope: Scope) -> list[Held]:
        """A memref's slice shares its elements. The result may drop sizes of 1."""
        source = _only(operands)
        ranges = _ranges(op, source.shape, operands[1:])
        shape = [*map(len, ranges)]
        for n, size in enumerate([*op.type.sizes, *[0] * len(shape)]):
            while len(shape) > len(op.type.sizes) and shape[n : n + 1] == [1] != [size]:
                del shape[n]
        view = Held((source, ranges), tuple(shape), op.type)
        return [view if op.type.kind == "memref" else held(view.read(), op.type)]

    def insert(self, op: Op, operands: list[Held], scope: Scope) -> list[Held]:
        part, whole = _only(operands), _only(operands[1:])
        ranges = _ranges(op, whole.shape, operands[2:])
        return [held(_inserted(part.read(), whole.read(), ranges), whole.type)]

    def concat(self, op: Op, operands: list[Held], scope: Scope) -> list[Held]:
        if (axis := scalars.integer(op, "dim")) not in range(len(_only(operands).shape)):
            raise GemminiError(f"its operands have no dimension {axis}")
        return [held(g.joined([each.read() for each in operands], axis), op.type)]

    def extract(self, op: Op, operands: list[Held], scope: Scope) -> list[Held]:
        element = scalars.extract(_only(operands).read(), [each.read() for each in operands[1:]])
        return [held(element, Type(name := operands[0].type.element, "scalar", name))]


def _listed(op: Op, key: str, rank: int, dynamic: list[Held]) -> g.Shape:
    """One number for each axis. Those that are not static are taken from `dynamic`."""
    given = op.attributes.get(f"static_{key}")
    given = given if isinstance(given, list) else []
    numbers = [dynamic.pop(0).integer() if n == DYNAMIC and dynamic else n for n in given]
    if len(numbers) != rank or not all(isinstance(n, int) and n >= 0 for n in numbers):
        raise GemminiError(f"`{key}` needs {rank} constants of at least 0")
    return tuple(numbers)


def _ranges(op: Op, shape: g.Shape, dynamic: list[Held]) -> _Ranges:
    lists = [_listed(op, key, len(shape), dynamic) for key in ("offsets", "sizes", "strides")]
    for whole, start, size, step in zip(shape, *lists, strict=True):
        if min(size, step) < 1 or start + (size - 1) * step >= whole:
            raise GemminiError(f"its slice is empty, or reaches outside the shape {shape}")
    return [range(start, start + n * step, step) for start, n, step in zip(*lists, strict=True)]


OPERATIONS: dict[str, Callable[[Storage, Op, list[Held], Scope], list[Held]]] = {
    "arith.constant": Storage.constant,
    "memref.get_global": Storage.get_global,
    **dict.fromkeys(("tensor.empty", "bufferization.alloc_tensor"), Storage.allocate),
    **dict.fromkeys(("memref.alloc", "memref.alloca"), Storage.allocate),
    "memref.dealloc": Storage.release,
    **dict.fromkeys(("tensor.dim", "memref.dim"), Storage.dim),
    "memref.copy": Storage.copy,
    **{
        f"{dialect}.{name}": Storage.reshape
        for dialect in ("tensor", "memref")
        for name in ("cast", "collapse_shape", "expand_shape", "reshape")
    },
    **{f"bufferization.to_{name}": Storage.reshape for name in ("tensor", "memref", "buffer")},
    "tensor.pad": Storage.pad,
    **dict.fromkeys(("tensor.extract_slice", "memref.subview"), Storage.slice),
    "tensor.insert_slice": Storage.insert,
    "tensor.concat": Storage.concat,
    **dict.fromkeys(("tensor.extract", "memref.load"), Storage.extract),
}
