"""What a machine with `trace=True` keeps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmini_sim._native import Link, attach, clone, dtype_of, link, new, view
from gemmini_sim._pictures.tap import Row, Slice, Tap, Track, drain_all, file_function, observe
from gemmini_sim._timing import Timing
from gemmini_sim._timing.state import State

TRACK_SLICES = 1 << 15
"""The most slices on a track: few enough that any viewer opens the file at once."""


def _wire(tap: Tap, model: State, slices: NDArray[Any]) -> None:
    attach(tap.model, vars(model)["_cell"])
    for row in Row:
        attach(view(Track, tap.tracks, row).slices, slices[row])


class Tracer:
    """Takes the place of `timing`, which must log every command, at the end of a link."""

    def __init__(self, timing: Timing, target: Link) -> None:
        self._timing, self._tap = timing, new(Tap)
        self._slices = np.zeros((len(Row), TRACK_SLICES), dtype_of(Slice))
        self.functions: dict[str, int] = {}
        """The number by which slices name each host function."""
        _wire(self._tap, timing._state, self._slices)
        timing.connect(self._tap.timing)
        link(target, observe, self._tap)

    def add_function(self, name: str, start: int, end: int) -> None:
        file_function(self._tap, self.functions.setdefault(name, len(self.functions)), start, end)

    def finished(self) -> tuple[dict[Row, NDArray[Any]], int]:
        """Each track once all accepted commands have ended, and how many commands are missing.

        The machine itself does not move.
        """
        tap, slices, model = clone(self._tap), self._slices.copy(), self._timing._finished()[0]
        _wire(tap, model, slices)
        drain_all(tap)
        return {row: slices[row, : view(Track, tap.tracks, row).used] for row in Row}, tap.lost
