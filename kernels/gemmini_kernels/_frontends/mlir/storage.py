"""The operations that compute nothing: constants, allocations, reshapes, casts and padding."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import prod

from gemmini_kernels._frontends.mlir.syntax import Literal, Op, Type, checked
from gemmini_kernels._frontends.mlir.tensors import Data, Padded, Splat, Spread, in_memory, zeros
from gemmini_kernels._graph.network import Network, Value
from gemmini_kernels._operators.arguments import Shape
from gemmini_sim import GemminiError

_DYNAMIC = -(1 << 63)
"""In the generic form, stands for a size that an operand gives."""


@dataclass(eq=False)
class Cell:
    """The current contents of a memref, shared with its reshapes. A tensor's cell never changes."""

    data: Data


@dataclass(frozen=True)
class Held:
    """An SSA value."""

    cell: Cell
    shape: Shape
    type: Type

    def read(self, network: Network) -> Data:
        data = self.cell.data
        if data.shape == self.shape:
            return data
        if isinstance(data, Splat):
            return replace(data, shape=self.shape)
        return in_memory(network, data).reshape(self.shape)

    def has(self, kind: Type) -> bool:
        same = (kind.kind, kind.element) == (self.type.kind, self.type.element)
        return same and kind.admits(self.shape)

    def integer(self) -> int:
        data = self.cell.data
        if not (isinstance(data, Splat) and not self.shape and data.dtype == "int64"):
            raise GemminiError("a size must be a constant, or the result of a `dim`")
        return int(data.element.item())


Scope = Mapping[str, Held | None]


def _new(data: Data, kind: Type) -> list[Held]:
    return [Held(Cell(data), data.shape, kind)]


def _only(operands: list[Held]) -> Held:
    if not operands:
        raise GemminiError("it needs an operand")
    return operands[0]


class Storage:
    def __init__(self, network: Network, symbols: dict[str, Op]) -> None:
        self._network, self._symbols = network, symbols
        self._globals: dict[str, Held] = {}

    def _literal(self, literal: object, name: str) -> tuple[Data, Type]:
        if not isinstance(literal, Literal):
            raise GemminiError("its value must be a number, `dense` or `dense_resource`")
        shape, dtype, array = literal.type.shape(), literal.type.dtype, literal.load()
        if array is None:
            self._network.why_no_values = "the file leaves out the data of some constants"
            self._network.note(f"{self._network.why_no_values}, which are random")
            return self._network.constant(name, shape, dtype), literal.type
        if array.size == 1:
            return Splat(shape, dtype, array), literal.type
        value = self._network.constant(name, shape, dtype, lambda: array.reshape(shape))
        return value, literal.type

    def constant(self, op: Op, operands: list[Held], scope: Scope) -> list[Held]:
        return _new(*self._literal(op.attributes.get("value"), "constant"))

    def get_global(self, op: Op, operands: list[Held], scope: Scope) -> list[Held]:
        name = str(op.attributes.get("name"))
        if name not in self._symbols:
            raise GemminiError(f"@{name} is not defined")
        if name not in self._globals:
            value = self._symbols[name].attributes.get("initial_value")
            data = self._literal(value, name)[0] if value else zeros(op.type.shape(), op.type.dtype)
            if data.dtype != op.type.dtype:
                raise GemminiError(f"@{name} is not a {op.type.text}")
            (self._globals[name],) = _new(data, op.type)
        return [self._globals[name]]

    def allocate(self, op: Op, operands: list[Held], scope: Scope) -> list[Held]:
        """MLIR leaves the contents undefined. They are 0 here, as a missing fill would give."""
        shape = op.type.shape(tuple(each.integer() for each in operands))
        return _new(zeros(shape, op.type.dtype), op.type)

    def release(self, op: Op, operands: list[Held], scope: Scope) -> list[Held]:
        return []

    def dim(self, op: Op, operands: list[Held], scope: Scope) -> list[Held]:
        shape, axis = _only(operands).shape, operands[-1].integer()
        if axis not in range(len(shape)):
            raise GemminiError(f"a tensor of shape {shape} has no dimension {axis}")
        size = Splat((), "int64", zeros((), "int64").element + shape[axis])
        return _new(size, Type("index", "scalar", "index"))

    def copy(self, op: Op, operands: list[Held], scope: Scope) -> list[Held]:
        source, target = _only(operands), operands[-1]
        if target.type.kind != "memref" or not source.has(replace(target.type, sizes=target.shape)):
            raise GemminiError("it takes two memrefs of one shape and type")
        target.cell.data = source.read(self._network)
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
        return [Held(source.cell if is_shared else Cell(source.cell.data), shape, kind)]

    def pad(self, op: Op, operands: list[Held], scope: Scope) -> list[Held]:
        source = _only(operands).read(self._network)
        dynamic = operands[1:]
        low, high = (
            _amounts(op, key, len(source.shape), dynamic, scope)
            for key in ("static_low", "static_high")
        )
        shape = checked(tuple(map(sum, zip(source.shape, low, high, strict=True))), source.dtype)
        filler = self._filler(op, scope)
        if not (isinstance(filler, Splat) and filler.dtype == source.dtype):
            raise GemminiError("it must pad with a constant of its operand's type")
        if shape == source.shape:
            return _new(source, op.type)
        if not isinstance(source, Value | Spread):
            source = in_memory(self._network, source)
        return _new(Padded(shape, source.dtype, source, low, filler), op.type)

    def _filler(self, op: Op, scope: Scope) -> Data | None:
        *inner, last = op.body.ops if op.body and op.body.ops else [op]
        if last.name != "tensor.yield" or len(last.operands) != 1:
            return None
        for each in inner:
            if each.name == "arith.constant" and each.results == last.operands:
                return self.constant(each, [], scope)[0].cell.data
        held = scope.get(last.operands[0])
        return held.cell.data if held else None


def _amounts(op: Op, key: str, rank: int, dynamic: list[Held], scope: Scope) -> Shape:
    """The padding on one side. The generic form takes what is not static from `dynamic`."""
    given = op.attributes.get(key)
    amounts = []
    for each in given if isinstance(given, list) else ():
        held = scope.get(each) if isinstance(each, str) else None
        held = dynamic.pop(0) if each == _DYNAMIC and dynamic else held
        amounts.append(held.integer() if held else each)
    if len(amounts) != rank or not all(isinstance(n, int) and n >= 0 for n in amounts):
        raise GemminiError(f"`{key.removeprefix('static_')}` needs {rank} constants of at least 0")
    return tuple(amounts)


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
}
