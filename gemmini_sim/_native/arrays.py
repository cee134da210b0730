"""Numpy's view of records. Each function imports numpy, so a binary's run must not need one."""

from __future__ import annotations

import ctypes
from functools import cache
from typing import TYPE_CHECKING, Any, cast

from gemmini_sim._native.records import Items, Record, c_type, fields_of

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


def dtype_of(layout: Any) -> np.dtype[Any]:
    """The numpy type of a record class or of a field's annotation."""
    return cast("np.dtype[Any]", _dtype_of(c_type(layout)))


@cache
def _dtype_of(kind: Any) -> Any:
    import numpy as np

    if issubclass(kind, ctypes.Array):
        return np.dtype((_dtype_of(kind._type_), (kind._length_,)))
    if not issubclass(kind, ctypes.Structure):
        return np.dtype(kind)
    if hasattr(kind, "_item"):
        # The empty array takes no room: it carries the item type to `items`.
        item = dtype_of(kind._item)
        return np.dtype([("address", "i8"), ("length", "i8"), ("item", item, (0,))], align=True)
    fields = fields_of(kind._of)
    return np.dtype([(name, dtype_of(field)) for name, field in fields.items()], align=True)


def as_numpy(data: Items[Any] | Record) -> NDArray[Any]:
    """An array in place, or a record as an array of one."""
    import numpy as np

    source: Any = data
    item: Any = source._type_ if isinstance(source, ctypes.Array) else type(source)
    return np.frombuffer(source, _dtype_of(item))
