"""Numpy structured records, declared as classes so that mypy checks their fields."""

from __future__ import annotations

import typing
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, Generic, Protocol, TypeVar, cast, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

CRASHED = -(2**63) + 0xBAD
"""What an entry point returns if its code raised, which only a bounds check can make it do."""

T = TypeVar("T")
R = TypeVar("R", bound="Record")

u8 = Annotated[int, np.uint8]
i8 = Annotated[int, np.int8]
i32 = Annotated[int, np.int32]


class Record:
    """A layout. A field is a number, a record, a `Span[T]` or `Annotated[Items[T], length]`."""


class Items(Protocol[T]):
    """An array as compiled code sees it."""

    def __getitem__(self, index: int, /) -> T: ...
    def __setitem__(self, index: int, value: T, /) -> None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[T]: ...


class Span(Generic[T]):
    """An array outside the record, so that one compilation serves every size.

    Python fills it with `attach`, or compiled code with `allocate`; `items` reads it.
    """

    address: int
    length: int


class Link(Record):
    """An entry point and its state, which compiled code reaches with `call`."""

    function: int
    state: int


def dtype_of(layout: Any) -> np.dtype[Any]:
    """The numpy type of a record class or of a field's annotation."""
    return cast(np.dtype[Any], _dtype_of(layout))


@cache
def _dtype_of(layout: Any) -> Any:
    origin, arguments = get_origin(layout), get_args(layout)
    if origin is Annotated and get_origin(arguments[0]) is Items:
        return np.dtype((dtype_of(get_args(arguments[0])[0]), (arguments[1],)))
    if origin is Annotated:
        return np.dtype(arguments[1])
    if origin is Span:
        # The empty array takes no room: it carries the item type to `items`.
        item = dtype_of(arguments[0])
        return np.dtype([("address", "i8"), ("length", "i8"), ("item", item, (0,))], align=True)
    if issubclass(layout, Record):
        fields = typing.get_type_hints(layout, include_extras=True)
        return np.dtype([(name, dtype_of(kind)) for name, kind in fields.items()], align=True)
    return np.dtype({int: np.int64, bool: np.bool_, float: np.float64}[layout])


class _Handle:
    """Python's view of a record: fields are attributes, and arrays are numpy arrays."""

    _cell: NDArray[Any]
    _owned: dict[int, object]

    def __init__(self, cell: NDArray[Any], owned: dict[int, object]) -> None:
        self.__dict__.update(_cell=cell, _owned=owned)

    def __getattr__(self, name: str) -> Any:
        if name not in (self._cell.dtype.names or ()):
            raise AttributeError(name)
        field = self._cell[name]
        if field.ndim > 1:
            return field[0]
        if field.dtype.names is None:
            return field.item()
        nested = self.__dict__[name] = _Handle(field, self._owned)
        return nested

    def __setattr__(self, name: str, value: Any) -> None:
        self._cell[name] = value._cell if isinstance(value, _Handle) else value


def new(layout: type[R]) -> R:
    """A record of zeros."""
    return cast(R, _Handle(np.zeros(1, dtype_of(layout)), {}))


def clone(record: R) -> R:
    """A copy of a record. Its spans still point at the same arrays."""
    handle = cast(_Handle, record)
    cell = handle._cell.view(np.uint8).copy().view(handle._cell.dtype)
    return cast(R, _Handle(cell, dict(handle._owned)))


def view(layout: type[R], array: Any, index: int) -> R:
    """One record of an array of them, for Python to read and write in place."""
    if array.dtype != dtype_of(layout):
        raise TypeError(f"not an array of {layout.__name__}")
    return cast(R, _Handle(array[index : index + 1], {}))


def address_of(record: Record | Span[Any]) -> int:
    """Where a record is in this process."""
    fields = vars(record)
    if "_address" not in fields:
        fields["_address"] = fields["_cell"].ctypes.data
    return int(fields["_address"])


def attach(span: Span[Any], array: NDArray[Any]) -> None:
    """Point a span at an array. The outermost record keeps the array alive."""
    handle = cast(_Handle, span)
    if array.dtype != handle._cell.dtype["item"].base or not array.flags.c_contiguous:
        raise TypeError(f"the span needs a contiguous array of {handle._cell.dtype['item'].base}")
    handle._owned[address_of(span)] = array
    span.address, span.length = array.ctypes.data, array.size


def attach_zeros(span: Span[Any], length: int) -> None:
    """`attach` a new array of `length` zeroed items."""
    attach(span, np.zeros(length, cast(_Handle, span)._cell.dtype["item"].base))


class _EntryPoint(Protocol):
    @property
    def address(self) -> int: ...


def link(target: Link, function: _EntryPoint, state: Record) -> None:
    """Point a link at an entry point and the state that is its first argument."""
    cast(_Handle, target)._owned[address_of(target)] = state
    target.function, target.state = function.address, address_of(state)
