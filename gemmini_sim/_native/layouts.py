"""C structures, declared as classes so that mypy checks their fields."""

import ctypes
from collections.abc import Iterator
from functools import cache
from types import GenericAlias
from typing import TYPE_CHECKING, Annotated, Any, Generic, Protocol, TypeVar, cast, get_type_hints

if TYPE_CHECKING:
    import numpy as np

CRASHED = -(2**63) + 0xBAD
"""What an entry point returns if its code raised, which only a bounds check can make it do."""

_NUMBERS = {int: ctypes.c_int64, bool: ctypes.c_bool, float: ctypes.c_double}

T = TypeVar("T")

u8 = Annotated[int, ctypes.c_uint8]
i8 = Annotated[int, ctypes.c_int8]
i32 = Annotated[int, ctypes.c_int32]


class Record:
    """A layout. A field is a number, a record, a `Span[T]` or `Annotated[Items[T], length]`."""


class Items(Protocol[T]):
    """An array. An item that is a record is read and written in place."""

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


if not TYPE_CHECKING:
    # typing's own subscripts take milliseconds in all, at each start.
    Items.__class_getitem__ = Span.__class_getitem__ = classmethod(GenericAlias)


class Link(Record):
    """An entry point and its state, which compiled code reaches with `call`."""

    function: int
    state: int


def fields_of(layout: type[Record]) -> dict[str, Any]:
    """A record's annotations, in order."""
    fields: dict[str, Any] = {}
    for base in layout.__mro__[-3::-1]:
        fields |= base.__annotations__
    has_text = str in map(type, fields.values())
    return get_type_hints(layout, include_extras=True) if has_text else fields


def c_type(layout: Any) -> Any:
    """The ctypes type of a record class or of a field's annotation."""
    return _c_type(layout)


@cache
def _c_type(layout: Any) -> Any:
    if isinstance(layout, type):
        if layout in _NUMBERS:
            return _NUMBERS[layout]
        fields = [(name, c_type(kind)) for name, kind in fields_of(layout).items()]
        return type(layout.__name__, (ctypes.Structure,), {"_fields_": fields, "_of": layout})
    if layout.__origin__ is Span:
        fields = [("address", ctypes.c_int64), ("length", ctypes.c_int64)]
        members = {"_fields_": fields, "_of": layout, "_item": layout.__args__[0]}
        return type("Span", (ctypes.Structure,), members)
    (detail,) = layout.__metadata__
    return detail if layout.__origin__ is int else c_type(layout.__origin__.__args__[0]) * detail


def size_of(layout: Any) -> int:
    return ctypes.sizeof(c_type(layout))


def offset_of(layout: type[Record], *path: str) -> int:
    """Where a field is in a record, in bytes. A longer path leads into nested records."""
    offset = 0
    for name in path:
        offset += getattr(c_type(layout), name).offset
        layout = fields_of(layout)[name]
    return offset


def dtype_of(layout: Any) -> "np.dtype[Any]":
    """The numpy type of a record class or of a field's annotation. It imports numpy."""
    return cast("np.dtype[Any]", numpy_type(c_type(layout)))


@cache
def numpy_type(kind: Any) -> Any:
    """`dtype_of`, given the ctypes type."""
    import numpy as np

    if issubclass(kind, ctypes.Array):
        return np.dtype((numpy_type(kind._type_), (kind._length_,)))
    if not issubclass(kind, ctypes.Structure):
        return np.dtype(kind)
    if hasattr(kind, "_item"):
        # The empty array takes no room: it carries the item type to `items`.
        item = dtype_of(kind._item)
        return np.dtype([("address", "i8"), ("length", "i8"), ("item", item, (0,))], align=True)
    fields = fields_of(kind._of)
    return np.dtype([(name, dtype_of(field)) for name, field in fields.items()], align=True)
