"""Arrays in the simulated DRAM."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gemmini_sim._errors import GemminiError
from gemmini_sim._selection import Selection, select

if TYPE_CHECKING:
    from gemmini_sim._machine import Machine

MAX_BUFFER_BYTES = 1 << 48
_MAX_AXES = 32


class _BadIndexError(GemminiError, IndexError):
    pass


class Layout(NamedTuple):
    """A buffer, apart from its machine."""

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    name: str | None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def layout_of(
    address: int, shape: int | Sequence[int], dtype: DTypeLike, name: str | None
) -> Layout:
    """Check what a user gave."""
    try:
        sizes = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
        address, element = operator.index(address), np.dtype(dtype)
    except (TypeError, ValueError) as error:
        raise GemminiError(
            f"no buffer has address {address!r}, shape {shape!r} and dtype {dtype!r}: {error}"
        ) from None
    if element.kind not in "iuf":
        raise GemminiError(f"a buffer holds integers or floats, not {element}")
    if len(sizes) > _MAX_AXES or min(sizes, default=0) < 0:
        raise GemminiError(f"the shape is {sizes}; it has up to {_MAX_AXES} sizes, none negative")
    if math.prod(max(size, 1) for size in sizes) * element.itemsize > MAX_BUFFER_BYTES:
        raise GemminiError(f"the shape is {sizes}; a buffer has at most 2^48 bytes")
    layout = Layout(address, sizes, element if element.isnative else element.newbyteorder(), name)
    if not 0 <= address <= 2**64 - layout.nbytes:
        raise GemminiError(f"{layout.nbytes:,} bytes at {address:#x} are outside 64-bit DRAM")
    return layout


class Buffer:
    """A row-major array in a machine's DRAM, from `Machine.alloc`, `array` or `buffer`.

    Indexing is the host's load or store of exactly those bytes, which is checked for races.
    """

    def __init__(self, machine: Machine, layout: Layout) -> None:
        self._machine = machine
        self._layout = layout

    @property
    def address(self) -> int:
        return self._layout.address

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._layout.dtype

    @property
    def name(self) -> str:
        """What findings call it: the name that it was given, or else one made of its address."""
        return self._layout.name or f"buffer@{self.address:#x}"

    @property
    def nbytes(self) -> int:
        return self._layout.nbytes

    def __repr__(self) -> str:
        return f"<Buffer {self.name}: {self.dtype}{list(self.shape)} at {self.address:#x}>"

    def address_of(self, *index: int) -> int:
        """The address of an element. Indices that are left off the end are 0."""
        if len(index) > len(self.shape):
            raise _BadIndexError(f"{len(index)} indices are too many for {self!r}")
        element = 0
        for size, at in zip(self.shape, index + (0,) * len(self.shape), strict=False):
            if not isinstance(at, int | np.integer) or not -size <= at < size:
                raise _BadIndexError(f"{self!r} has no element {list(index)}")
            element = element * size + int(at) % size
        return self.address + element * self.dtype.itemsize

    def _select(self, index: Any) -> Selection:
        try:
            return select(self.address, self.shape, self.dtype.itemsize, index)
        except (IndexError, TypeError, ValueError) as error:
            raise _BadIndexError(f"bad index for {self!r}: {error}") from None

    def _load(self, index: Any) -> NDArray[Any]:
        shape, regions, order = self._select(index)
        return self._machine._host_load(regions).view(self.dtype)[order].reshape(shape)

    def __getitem__(self, index: Any) -> Any:
        """A copy of some elements."""
        return self._load(index)[()]

    def __setitem__(self, index: Any, value: ArrayLike) -> None:
        shape, regions, order = self._select(index)
        elements = np.empty(shape, self.dtype)
        try:
            elements[...] = value
        except (TypeError, ValueError, OverflowError) as error:
            raise GemminiError(f"cannot store that in {self!r}: {error}") from None
        data = np.empty(sum(region.nbytes for region in regions), np.uint8)
        data.view(self.dtype)[order] = elements.ravel()
        self._machine._host_store(regions, data)

    def numpy(self) -> NDArray[Any]:
        """A copy of all of it."""
        return self._load(...)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a Buffer is in simulated DRAM, so numpy can only copy it")
        return np.asarray(self.numpy(), dtype)
