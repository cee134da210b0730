"""A few address ranges that cover every pending byte. An access outside them needs no search."""

from typing import Annotated

from gemmini_sim._native import Items, Record, compiled
from gemmini_sim._visibility.findings import Access

LOWEST = -(1 << 63)
HIGHEST = (1 << 63) - 1
RANGES = 8
_SMALL = 1 << 30
"""Sums of a few products of two such numbers cannot overflow."""


class Extent(Record):
    """Ranges are inclusive, and addresses compare as signed words."""

    low: int
    high: int
    """The bounds of all the ranges; `low` is above `high` if there are none."""
    count: int
    lows: Annotated[Items[int], RANGES + 1]
    highs: Annotated[Items[int], RANGES + 1]
    """Disjoint and in rising order."""


@compiled
def clear(extent: Extent) -> None:
    extent.low, extent.high, extent.count = HIGHEST, LOWEST, 0


@compiled
def bounds(access: Access) -> tuple[int, int]:
    """A range around the bytes of an access. It is all of memory if they may wrap around."""
    sizes = access.rows | access.row_bytes | access.planes | access.plane_stride
    if sizes < _SMALL and -_SMALL < access.stride < _SMALL:
        reach = (access.rows - 1) * access.stride
        below = max(-reach, 0)
        above = max(reach, 0) + (access.planes - 1) * access.plane_stride + access.row_bytes - 1
        if LOWEST + below <= access.address <= HIGHEST - above:
            return access.address - below, access.address + above
    return LOWEST, HIGHEST


@compiled
def meets(extent: Extent, low: int, high: int) -> bool:
    """Whether a range may hold a pending byte."""
    if high < extent.low or low > extent.high:
        return False
    for index in range(extent.count):
        if low <= extent.highs[index]:
            return high >= extent.lows[index]
    return False


@compiled
def _join_closest(extent: Extent) -> None:
    """Join ranges that overlap, and then the closest two if there are too many."""
    lows, highs = extent.lows, extent.highs
    last, closest, least = 0, 0, HIGHEST
    for index in range(1, extent.count):
        if lows[index] <= highs[last]:
            highs[last] = max(highs[last], highs[index])
            continue
        gap = (lows[index] >> 2) - (highs[last] >> 2)
        if gap < least:
            closest, least = last, gap
        last += 1
        lows[last], highs[last] = lows[index], highs[index]
    if last == RANGES:
        highs[closest] = highs[closest + 1]
        for index in range(closest + 1, last):
            lows[index], highs[index] = lows[index + 1], highs[index + 1]
        last -= 1
    extent.count = last + 1


@compiled
def include(extent: Extent, low: int, high: int) -> None:
    """Extend the ranges to cover `low` to `high`."""
    lows, highs = extent.lows, extent.highs
    place = 0
    while place < extent.count and lows[place] <= low:
        place += 1
    if place > 0 and high <= highs[place - 1]:
        return
    extent.low, extent.high = min(extent.low, low), max(extent.high, high)
    for index in range(extent.count, place, -1):
        lows[index], highs[index] = lows[index - 1], highs[index - 1]
    lows[place], highs[place] = low, high
    extent.count += 1
    _join_closest(extent)
