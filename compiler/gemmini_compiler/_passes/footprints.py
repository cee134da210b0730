"""Accesses to DRAM, and whether two of them share a byte."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gemmini_compiler._ir.dtypes import ELEMENT_BYTES
from gemmini_compiler._ir.effects import size_of
from gemmini_compiler._ir.expressions import Buffer, Var, bounds
from gemmini_compiler._ir.iterations import Context, Unknown, element_runs
from gemmini_compiler._ir.statements import Tile
from gemmini_sim._host import Site

_Runs = tuple[NDArray[np.int64], NDArray[np.int64]]
"""The sorted starts of some byte intervals, and the running maximum of their ends."""


@dataclass(frozen=True)
class Place:
    """Where a buffer lies. Buffers can overlap only if they have the same `block`."""

    buffer: Buffer
    block: object
    offset: int = 0

    def overlaps(self, other: "Place") -> bool:
        apart = self.offset - other.offset
        return self.block is other.block and -size_of(self.buffer) < apart < size_of(other.buffer)


@dataclass(eq=False)
class Access:
    """The bytes that one move touches over the loops in `context`. With no tile, a host access."""

    place: Place
    writes: bool
    actor: str = "host"
    site: Site | None = None
    tile: Tile | None = None
    context: Context = ()
    fixed: Mapping[Var, int] = field(default_factory=dict)
    ordered_from: float = math.inf
    """For a load, the position in the trace from which every store waits for it."""

    def overlaps(self, other: "Access") -> bool:
        """Exact, unless the addresses are only known when the program runs, or are too many."""
        if not self.place.overlaps(other.place):
            return False
        if self.place.buffer is other.place.buffer and other.tile is None and not self.fixed:
            return True
        # Two nests that overlap usually do so in a first or last iteration, and those are few.
        is_long = not (self.fixed and other.fixed)
        return (is_long and _meet(self.corners, other.corners)) or _meet(self.runs, other.runs)

    @cached_property
    def corners(self) -> _Runs:
        return self._runs(sample_above=0)

    @cached_property
    def runs(self) -> _Runs:
        return self._runs(sample_above=math.inf)

    def _runs(self, sample_above: float) -> _Runs:
        buffer = self.place.buffer
        starts, ends = np.array([0]), np.array([math.prod(buffer.shape)])
        if self.tile is not None:
            with suppress(Unknown):
                starts, ends = element_runs(self.tile, self.context, self.fixed, sample_above)
        order, size, offset = np.argsort(starts), ELEMENT_BYTES[buffer.dtype], self.place.offset
        return starts[order] * size + offset, np.maximum.accumulate(ends[order]) * size + offset

    def __str__(self) -> str:
        buffer = self.place.buffer
        box = _box(self.tile) if self.tile else [(0, extent) for extent in buffer.shape]
        region = f"{buffer.name}[{', '.join(f'{start}:{end}' for start, end in box)}]"
        where = f", {self.site.where}" if self.site else ""
        return f"{'write' if self.writes else 'read':5}  {self.actor}, {region}{where}"


def _meet(one: _Runs, other: _Runs) -> bool:
    (starts, ends), (other_starts, other_ends) = one, other
    begun = np.searchsorted(starts, other_ends)
    return bool((ends[begun[begun > 0] - 1] > other_starts[begun > 0]).any())


def _box(tile: Tile) -> list[tuple[int, int]]:
    """The range of each index, over all iterations."""
    box = []
    for n, (start, extent) in enumerate(zip(tile.origin, tile.buffer.shape, strict=True)):
        low, high = bounds(start)
        for span in tile.spans:
            reach = span.step[n] * (bounds(span.count)[1] - 1)
            low, high = low + min(reach, 0), high + max(reach, 0)
        box.append((max(low, 0), min(high + 1, extent)))
    return box
