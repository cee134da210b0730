"""From a numpy index to exactly the bytes of DRAM that it names."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemmini_sim._region import Region, runs_of


class Selection(NamedTuple):
    shape: tuple[int, ...]
    regions: list[Region]
    """Disjoint, and in ascending order."""
    order: NDArray[np.intp] | slice
    """For each element of the result, its position among the regions' elements."""


def _ranges(shape: tuple[int, ...], index: tuple[Any, ...]) -> list[range] | None:
    """The range that an index selects on each axis; None if it has arrays or negative steps."""
    parts = [part for part in index if part is not None]
    at = next((at for at, part in enumerate(parts) if part is Ellipsis), len(parts))
    after = parts[at + 1 :]
    parts = [*parts[:at], *[slice(None)] * (len(shape) - at - len(after)), *after]
    if not all(isinstance(p, slice | int | np.integer) and not isinstance(p, bool) for p in parts):
        return None
    taken = [range(size)[part] for size, part in zip(shape, parts, strict=True)]
    ranges = [each if isinstance(each, range) else range(each, each + 1) for each in taken]
    return ranges if all(each.step > 0 for each in ranges) else None


def _regions(address: int, ranges: list[range], strides: list[int], size: int) -> list[Region]:
    axes = [(size, 1)]  # counts and byte strides, innermost first
    for taken, stride in reversed(list(zip(ranges, strides, strict=True))):
        address += taken.start * stride
        count, step = axes[-1]
        if taken.step * stride == count * step:
            axes[-1] = (count * len(taken), step)
        elif len(taken) > 1:
            axes.append((len(taken), taken.step * stride))
    row_bytes = axes[0][0]
    rows, stride = axes[1] if len(axes) > 1 else (1, row_bytes)
    outer = (range(0, count * step, step) for count, step in reversed(axes[2:]))
    return [Region(address + sum(at), rows, row_bytes, stride) for at in itertools.product(*outer)]


def select(address: int, shape: tuple[int, ...], size: int, index: Any) -> Selection:
    """Apply `index` to a row-major array of `size`-byte elements. A bad one fails as in numpy."""
    result = np.broadcast_to(np.False_, shape)[index].shape
    if 0 in result:
        return Selection(result, [], slice(None))
    steps = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    ranges = _ranges(shape, index if isinstance(index, tuple) else (index,))
    if ranges is not None:
        regions = _regions(address, ranges, [step * size for step in steps], size)
        return Selection(result, regions, slice(None))
    elements = np.zeros(result, np.intp)
    for axis, step in zip(np.indices(shape, sparse=True), steps, strict=True):
        elements += np.broadcast_to(axis, shape)[index] * step
    distinct, order = np.unique(elements.ravel(), return_inverse=True)
    return Selection(result, runs_of(address, distinct, size), order)
