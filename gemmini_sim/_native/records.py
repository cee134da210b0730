"""Records and arrays as Python sees them: ctypes objects, so that it need not import numpy."""

from __future__ import annotations

import ctypes
import mmap
import struct
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from gemmini_sim._native.layouts import Items, Link, Record, Span, c_type, dtype_of, numpy_type

if TYPE_CHECKING:
    from numpy.typing import NDArray

_CACHE_LINE = 64
_LAZY_BYTES = 1 << 19
"""Memory of this size comes straight from the system, so that untouched pages cost nothing."""

T = TypeVar("T")
R = TypeVar("R", bound=Record)


def _zeroed(kind: Any) -> Any:
    """A ctypes object that starts on a cache line."""
    size = ctypes.sizeof(kind)
    memory: bytearray | mmap.mmap
    try:
        if size >= _LAZY_BYTES:
            memory = mmap.mmap(-1, size + _CACHE_LINE, access=mmap.ACCESS_COPY)
        else:
            memory = bytearray(size + _CACHE_LINE)
    except OSError:
        raise MemoryError from None
    return _placed(kind, memory)


def _placed(kind: Any, memory: bytearray | mmap.mmap) -> Any:
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    placed = kind.from_buffer(memory, -start % _CACHE_LINE)
    placed._memory = memory
    return placed


def new(layout: type[R]) -> R:
    """A record of zeros."""
    return cast(R, _zeroed(c_type(layout)))


def zeros(item: Any, length: int) -> Items[Any]:
    """An array of zeroed items, which starts on a cache line."""
    return cast(Items[Any], _zeroed(c_type(item) * length))


def expect_filled(array: Items[Any]) -> None:
    """Ask for huge pages behind a large array that will be written from end to end."""
    memory = vars(array)["_memory"]
    if isinstance(memory, mmap.mmap) and sys.platform == "linux":
        with suppress(OSError):  # A kernel may be built without them.
            memory.madvise(mmap.MADV_HUGEPAGE)


def _owned(part: Any) -> dict[int, object]:
    """What the outermost record keeps alive, by the offset of the span or link that needs it."""
    whole = _whole(part)
    return cast(dict[int, object], vars(whole).setdefault("_owned", {}))


def _whole(part: Any) -> Any:
    while part._b_base_ is not None:
        part = part._b_base_
    return part


def _keep(part: Any, needed: object) -> None:
    _owned(part)[ctypes.addressof(part) - ctypes.addressof(_whole(part))] = needed


def clone(original: T) -> T:
    """A copy of a record or an array. Its spans still point at the same arrays."""
    source: Any = original
    duplicate = _zeroed(type(source))
    ctypes.memmove(ctypes.addressof(duplicate), ctypes.addressof(source), ctypes.sizeof(source))
    shift = ctypes.addressof(source) - ctypes.addressof(_whole(source))
    _owned(duplicate).update({offset - shift: each for offset, each in _owned(source).items()})
    return cast(T, duplicate)


def alias(record: R) -> R:
    """The same bytes as a record from `new`, which a finaliser of that record may hold."""
    return cast(R, _placed(type(record), vars(record)["_memory"]))


def view(layout: type[R], array: Any, index: int) -> R:
    """One record of an array of them, which may be numpy's, to read and write in place."""
    _check_items(array, layout)
    if isinstance(array, ctypes.Array):
        return cast(R, array[index])
    return cast(R, c_type(layout).from_buffer(array[index : index + 1].view("u1")))


def as_numpy(data: Items[Any] | Record) -> NDArray[Any]:
    """An array in place, or a record as an array of one. It imports numpy."""
    import numpy as np

    source: Any = data
    item: Any = source._type_ if isinstance(source, ctypes.Array) else type(source)
    return np.frombuffer(source, numpy_type(item))


def address_of(data: Record | Span[Any] | Items[Any]) -> int:
    """Where a record or an array is in this process."""
    return ctypes.addressof(cast(Any, data))


def bytes_of(data: Record | Items[Any]) -> memoryview:
    """The bytes of a record or an array, in place."""
    return memoryview(cast(Any, data)).cast("B")


def column(array: Items[Any], name: str) -> memoryview:
    """One field of every record in an array, in place."""
    source: Any = array
    code = dict(source._type_._fields_)[name]._type_
    size, start = struct.calcsize(code), getattr(source._type_, name).offset
    words: memoryview = bytes_of(array).cast(code)
    return words[start // size :: ctypes.sizeof(source._type_) // size]


def fill_column(array: Items[Any], name: str, value: int) -> None:
    """Set one field of every record in an array."""
    target: Any = column(array, name)
    target[:] = memoryview(struct.pack(target.format, value) * len(target)).cast(target.format)


def _check_items(array: Any, item: Any) -> None:
    if isinstance(array, ctypes.Array):
        is_right = array._type_ is c_type(item)
    else:
        is_right = array.dtype == dtype_of(item) and array.flags.c_contiguous
    if not is_right:
        raise TypeError(f"not a contiguous array of {c_type(item).__name__}")


def attach(span: Span[Any], array: Any) -> None:
    """Point a span at an array, which may be numpy's, or at one record.

    The outermost record keeps the array alive.
    """
    item = cast(Any, span)._item
    if type(array) is c_type(item):
        span.address, span.length = address_of(array), 1
    else:
        _check_items(array, item)
        is_own = isinstance(array, ctypes.Array)
        span.address = address_of(array) if is_own else array.ctypes.data
        span.length = len(array) if is_own else array.size
    _keep(span, array)


def attach_zeros(span: Span[T], length: int) -> Items[T]:
    """`attach` a new array of `length` zeroed items, and return it."""
    attach(span, array := zeros(cast(Any, span)._item, length))
    return array


def attach_rows(span: Span[Any], rows: Sequence[tuple[int, ...]]) -> None:
    """`attach` a new array of records, each given as the values of its fields."""
    array = attach_zeros(span, len(rows))
    for index, row in enumerate(rows):
        array[index] = row


def items_of(span: Span[T]) -> Items[T]:
    """`items`, for Python. The array is valid until the span changes."""
    kind = c_type(cast(Any, span)._item) * span.length
    return cast(Items[T], kind.from_address(span.address) if span.length else kind())


class _EntryPoint(Protocol):
    @property
    def address(self) -> int: ...


def link(target: Link, function: _EntryPoint, state: Record) -> None:
    """Point a link at an entry point and the state that is its first argument."""
    _keep(target, state)
    target.function, target.state = function.address, address_of(state)
