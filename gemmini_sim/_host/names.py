"""The names that findings give to the addresses and commands of a Python script."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gemmini_sim._errors import GemminiError
from gemmini_sim._frozen import Frozen
from gemmini_sim._isa.encoding import signed
from gemmini_sim._site import Site
from gemmini_sim._timing import Timing

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike

_MAX_BUFFER_BYTES = 1 << 48
_MAX_AXES = 32


class Layout(Frozen):
    """Where a buffer is in DRAM, and what it holds."""

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    given_name: str | None

    @property
    def name(self) -> str:
        return self.given_name or f"buffer@{self.address:#x}"

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def layout_of(
    address: int, shape: int | Sequence[int], dtype: DTypeLike, name: str | None
) -> Layout:
    """A layout from a user's arguments, which it checks."""
    import numpy as np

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
    if math.prod(max(size, 1) for size in sizes) * element.itemsize > _MAX_BUFFER_BYTES:
        raise GemminiError(f"the shape is {sizes}; a buffer has at most 2^48 bytes")
    layout = Layout(address, sizes, element if element.isnative else element.newbyteorder(), name)
    if not 0 <= address <= 2**64 - layout.nbytes:
        raise GemminiError(f"{layout.nbytes:,} bytes at {address:#x} are outside 64-bit DRAM")
    return layout


class ScriptNames:
    """The `Names` of a simulator that Python drives: its buffers, and its commands' sites."""

    def __init__(self, timing: Timing | None) -> None:
        self._timing = timing
        self._layouts: dict[Layout, None] = {}
        self._boundaries: list[int] = []
        self._bounded = 0
        self._sites: list[Site] = []
        self._site_ids: dict[Site, int] = {}

    def add_buffer(self, layout: Layout) -> None:
        self._layouts[layout] = None

    def boundaries(self) -> list[int]:
        """The addresses at which buffers begin and end, in rising order."""
        if self._bounded < len(self._layouts):
            ends = (each.address + n for each in self._layouts for n in (0, each.nbytes))
            self._boundaries = sorted({signed(end % 2**64) for end in ends})
            self._bounded = len(self._layouts)
        return self._boundaries

    def site_id(self, site: Site) -> int:
        """The id by which a `Command` names a site. It is never 0."""
        if site not in self._site_ids:
            self._sites.append(site)
            self._site_ids[site] = len(self._sites)
        return self._site_ids[site]

    def buffer_at(self, address: int) -> Layout | None:
        """The latest buffer that holds the address; one with a name comes first."""
        layouts = reversed(self._layouts)
        holders = (each for each in layouts if 0 <= address % 2**64 - each.address < each.nbytes)
        return min(holders, key=lambda each: each.given_name is None, default=None)

    def site(self, id: int) -> Site | None:
        return self._sites[id - 1] if 1 <= id <= len(self._sites) else None

    def transfer_window(self, index: int, rs1: int, rs2: int) -> tuple[int, int] | None:
        return None if self._timing is None else self._timing.transfer_window(index, rs1, rs2)
