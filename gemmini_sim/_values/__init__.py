"""The values reader: what a program computes, in program order and bit for bit."""

import ctypes
import os
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gemmini_sim._config import Config
from gemmini_sim._errors import GemminiError
from gemmini_sim._isa.encoding import signed
from gemmini_sim._native import Link, dtype_of, link, new
from gemmini_sim._region import Region, runs_of
from gemmini_sim._values import dram, tile
from gemmini_sim._values.dram import Access
from gemmini_sim._values.lanes import LANES
from gemmini_sim._values.reader import execute
from gemmini_sim._values.state import LINE_PITCH, Memory, State

_CACHE_LINE = 64


def memory_limit() -> int:
    """The most bytes of DRAM that can hold data: as many as this computer has."""
    if not hasattr(os, "sysconf"):
        return 1 << 40
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _free(state: State) -> None:
    for memory in (state.dram, state.delayed, state.marks):
        dram.discard(memory)


def _bytes_at(pointer: int, length: int) -> NDArray[np.uint8]:
    return np.frombuffer(memoryview((ctypes.c_char * length).from_address(pointer)), np.uint8)


class Values:
    """The data of one machine.

    With `delays_stores`, a store reaches DRAM at the next fence.
    """

    def __init__(self, config: Config, *, delays_stores: bool = False) -> None:
        self._arrays: list[NDArray[np.uint8]] = []
        self._request = new(dram.Transfer)
        self.state = state = new(State)
        state.delays_stores = state.marks_stores = delays_stores
        for memory in (state.dram, state.delayed, state.marks):
            memory.page_limit = memory_limit() // dram.PAGE_BYTES
        dim, array = config.dim, state.array
        self.scratchpad = self._memory(state.scratchpad, config.scratchpad_rows, dim, np.int8)
        self.accumulator = self._memory(state.accumulator, config.accumulator_rows, dim, np.int32)
        self._memory(array.transposed, dim, dim, np.int8)
        state.lines = self._room(2 * dim * LINE_PITCH).ctypes.data
        array.inputs = self._room(dim * tile.INPUT_PITCH).ctypes.data
        array.products, array.sums, array.next_sums = (
            self._room(dim * tile.SUM_PITCH).ctypes.data for _ in range(3)
        )
        for weights in (array.weights, array.next_weights, array.streamed):
            weights.pointer = self._room(-(-dim // LANES) * tile.PANEL_BYTES).ctypes.data
        # Freeing nothing loads the code now, which a garbage collection must not have to do.
        _free(state)
        weakref.finalize(self, _free, state).atexit = False

    def _room(self, length: int) -> NDArray[np.uint8]:
        """Zeroed bytes that start on a cache line and live as long as this does."""
        try:
            raw = np.zeros(length + _CACHE_LINE, np.uint8)
        except MemoryError:
            raise GemminiError(f"out of memory for {length:,} bytes of local memory") from None
        self._arrays.append(raw)
        return raw[-raw.ctypes.data % _CACHE_LINE :][:length]

    def _memory(self, memory: Memory, rows: int, dim: int, dtype: DTypeLike) -> NDArray[Any]:
        memory.pitch, memory.mask = max(dim, LANES) * np.dtype(dtype).itemsize, rows - 1
        room = self._room(rows * memory.pitch)
        memory.pointer = room.ctypes.data
        room.flags.writeable = False
        return room.view(dtype).reshape(rows, -1)[:, :dim]

    def connect(self, target: Link) -> None:
        link(target, execute, self.state)

    def _transfer(self, kind: Access, region: Region, pointer: int) -> None:
        request = self._request
        request.kind, request.pointer, request.address = kind, pointer, signed(region.address)
        request.rows, request.row_bytes, request.stride = region[1:]
        if not dram.transfer(self.state.dram, request):
            raise GemminiError(f"out of memory for the simulated DRAM at {region.address:#x}")

    def read(self, region: Region) -> NDArray[np.uint8]:
        """A region's bytes, end to end."""
        data = np.empty(region.nbytes, np.uint8)
        self._transfer(Access.READ, region, data.ctypes.data)
        return data

    def write(self, region: Region, data: NDArray[np.uint8]) -> None:
        data = np.ascontiguousarray(data).reshape(region.nbytes)
        self._transfer(Access.WRITE, region, data.ctypes.data)

    def clear(self, region: Region) -> None:
        self._transfer(Access.CLEAR, region, 0)

    def take_stored(self) -> Iterator[Region]:
        """The runs that mvouts have written since the last call, under `state.marks_stores`."""
        slots, layout = self.state.marks.slots, dtype_of(dram.Page)
        if slots.length:
            pages = _bytes_at(slots.address, slots.length * layout.itemsize).view(layout)
            for page in np.sort(pages[pages["data"]["address"] != 0], order="number"):
                marks = _bytes_at(int(page["data"]["address"]), dram.PAGE_BYTES)
                start = (int(page["number"]) << dram.PAGE_BITS) % 2**64
                yield from runs_of(start, np.flatnonzero(marks), 1)
            dram.discard(self.state.marks)
