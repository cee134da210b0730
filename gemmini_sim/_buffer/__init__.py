"""Arrays in the simulated DRAM."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gemmini_sim._buffer.loaded import read_only
from gemmini_sim._buffer.selection import Selection, select
from gemmini_sim._errors import GemminiError
from gemmini_sim._host.names import Layout
from gemmini_sim._host.simulator import Simulated, Simulator

_OF_LAYOUT: set[object] = {np.shape, np.ndim, np.size, np.empty_like, np.zeros_like, np.ones_like}
"""numpy functions that read no element, and so are no access by the host."""


class NotCopyableError(GemminiError, TypeError):
    pass


class _BadIndexError(GemminiError, IndexError):
    pass


class Buffer(Simulated, NDArrayOperatorsMixin):
    """A row-major array in a machine's DRAM, from `Machine.alloc`, `array` or `buffer`.

    Indexing is the host's load or store of exactly those bytes, which is checked for races.
    Operators and numpy's functions load the whole buffer, under the same check.
    """

    __hash__ = object.__hash__

    def __init__(self, simulator: Simulator, layout: Layout) -> None:
        super().__init__(simulator)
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
        """Its name in findings: the one that it was given, or else one made from its address."""
        return self._layout.name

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
        return self._simulator.load(regions).view(self.dtype)[order].reshape(shape)

    def __getitem__(self, index: Any) -> Any:
        """A read-only copy of some elements."""
        return read_only(self._load(index))[()]

    def __setitem__(self, index: Any, value: ArrayLike) -> None:
        shape, regions, order = self._select(index)
        elements = np.empty(shape, self.dtype)
        try:
            elements[...] = value
        except (TypeError, ValueError, OverflowError) as error:
            raise GemminiError(f"cannot store that in {self!r}: {error}") from None
        data = np.empty(sum(region.nbytes for region in regions), np.uint8)
        data.view(self.dtype)[order] = elements.ravel()
        self._simulator.store(regions, data)

    def numpy(self) -> NDArray[Any]:
        """Load the whole buffer into a new array."""
        return self._load(...)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a Buffer is in simulated DRAM, so numpy can only copy it")
        return np.asarray(self.numpy(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """A buffer that is an output, as in `buffer += 1`, is stored whole."""
        targets = inputs[:1] if method == "at" else options.pop("out", ())
        is_partial = method == "at" or "where" in options
        arrays = [
            (each.numpy() if is_partial else np.empty(each.shape, each.dtype))
            if isinstance(each, Buffer)
            else each
            for each in targets
        ]
        options = {name: _loaded(value) for name, value in options.items()}
        if method == "at":
            ufunc.at(arrays[0], *_loaded(inputs[1:]))
            result = None
        else:
            options |= {"out": tuple(arrays)} if arrays else {}
            result = getattr(ufunc, method)(*_loaded(inputs), **options)
        given = {}
        for target, array in zip(targets, arrays, strict=True):
            if isinstance(target, Buffer):
                target[...], given[id(array)] = array, target
        if isinstance(result, tuple):
            return tuple(given.get(id(each), each) for each in result)
        return given.get(id(result), result)

    def __array_function__(
        self, function: Callable[..., Any], types: object, arguments: Any, options: dict[str, Any]
    ) -> Any:
        """Load first, since some functions, such as `array_equal`, swallow a `HazardError`."""
        if function in _OF_LAYOUT and arguments and arguments[0] is self:
            blank = np.broadcast_to(np.zeros((), self.dtype), self.shape)
            return function(blank, *arguments[1:], **options)
        return function(*_loaded(arguments), **{k: _loaded(v) for k, v in options.items()})

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"{self!r} has no axes, and so no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[n] for n in range(len(self)))

    def __contains__(self, value: object) -> bool:
        return value in self.numpy()

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.numpy())

    def __float__(self) -> float:
        return float(self.numpy())

    def __reduce__(self) -> NoReturn:
        raise NotCopyableError(
            f"{self!r} is a place in a machine's DRAM, so it cannot be copied or pickled; "
            "buffer.numpy() copies its elements"
        )


def _loaded(value: Any) -> Any:
    """An argument with its buffers copied, read-only so that no store is lost."""
    if isinstance(value, Buffer):
        return np.asarray(read_only(value.numpy()))
    if isinstance(value, list | tuple | deque):
        return (tuple if isinstance(value, tuple) else list)(map(_loaded, value))
    return value
