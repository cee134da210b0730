"""What indexing a `Buffer` gives."""

from collections.abc import Callable
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from gemmini_sim._errors import GemminiError


class _LostStoreError(GemminiError, ValueError):
    pass


def _on_a_copy(name: str) -> Callable[..., Any]:
    """An in-place operator that gives a new array, which `buffer[0] += 1` then stores."""

    def method(self: NDArray[Any], other: Any) -> Any:
        is_own = self.flags.writeable
        return getattr(np.asarray(self) if is_own else np.array(self), name)(other)

    return method


class Loaded(np.ndarray[Any, Any]):
    """A read-only copy of a buffer's elements: a store to it would never reach the DRAM."""

    def __setitem__(self, index: Any, value: Any) -> None:
        if not self.flags.writeable:
            raise _LostStoreError(
                "indexing a Buffer gives a read-only copy; store with one index, as in "
                "buffer[i, j] = value, or change a .copy() of it"
            )
        super().__setitem__(index, value)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        result = np.asarray(array)
        return result if result.ndim else result[()]

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return np.array(self).__reduce_ex__(protocol)


for _name in "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor".split():  # noqa: SIM905
    setattr(Loaded, f"__i{_name}__", _on_a_copy(f"__i{_name}__"))


def read_only(array: NDArray[Any]) -> Loaded:
    array.flags.writeable = False
    return array.view(Loaded)
