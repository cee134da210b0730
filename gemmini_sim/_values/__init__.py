"""The values model: what a program computes, in program order and bit for bit."""

import ctypes
import os
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gemmini_sim._config import Config
from gemmini_sim._errors import GemminiError
from gemmini_sim._hazards import Hazard
from gemmini_sim._isa.encoding import Funct, signed
from gemmini_sim._native import Link, dtype_of, link, new, view
from gemmini_sim._region import Region, runs_of
from gemmini_sim._values import dram, tile
from gemmini_sim._values.dram import Access
from gemmini_sim._values.integers import INT32_MIN
from gemmini_sim._values.lanes import LANES
from gemmini_sim._values.model import execute, execute_floats, execute_normalizing
from gemmini_sim._values.state import LINE_PITCH, Memory, State, Wraps

if TYPE_CHECKING:
    from gemmini_sim._visibility.messages import Names

WRAPS = {
    "os-sum-wraps": (
        "an output-stationary",
        "add shorter chains in the accumulator, or use the weight-stationary dataflow",
    ),
    "ws-sum-wraps": (
        "a weight-stationary",
        "give each compute fewer columns of A, or raise array_output_bits to match the hardware",
    ),
}
"""The warning for each entry of `State.wraps`: its kind, its dataflow and its fix."""
_LARGEST_PRODUCT = 128 * 128
_CACHE_LINE = 64
_DTYPES: dict[str, tuple[DTypeLike, DTypeLike]] = {
    "int8": (np.int8, np.int32),
    "fp32": (np.float32, np.float32),
    "bf16": (np.uint16, np.float32),
}
"""The element types of the scratchpad and the accumulator, by `Config.element`."""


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
    """The data of one machine. With `delays_stores`, a store reaches DRAM at the next fence."""

    def __init__(self, config: Config, *, delays_stores: bool = False) -> None:
        self._arrays: list[NDArray[np.uint8]] = []
        self._request = new(dram.Transfer)
        self.state = state = new(State)
        state.delays_stores = state.marks_stores = delays_stores
        for memory in (state.dram, state.delayed, state.marks):
            memory.page_limit = memory_limit() // dram.PAGE_BYTES
        dim, array = config.dim, state.array
        element, wide = _DTYPES[config.element]
        is_float = config.element != "int8"
        array.output_bits = config.array_output_bits
        array.can_wrap = dim * _LARGEST_PRODUCT + 127 >= 1 << config.array_output_bits - 1
        self._entry = execute_floats if is_float else execute
        if config.has_normalizations:
            self._add_normalizer()
        self.scratchpad = self._memory(state.scratchpad, config.scratchpad_rows, dim, element)
        self.accumulator = self._memory(state.accumulator, config.accumulator_rows, dim, wide)
        self._memory(array.transposed, dim, dim, element)
        state.lines = self._allocate(2 * dim * LINE_PITCH).ctypes.data
        input_pitch = tile.SUM_PITCH if is_float else tile.INPUT_PITCH
        array.inputs = self._allocate(dim * input_pitch).ctypes.data
        array.products, array.sums, array.next_sums = (
            self._allocate(dim * tile.SUM_PITCH).ctypes.data for _ in range(3)
        )
        packed = dim * tile.SUM_PITCH if is_float else -(-dim // LANES) * tile.PANEL_BYTES
        for weights in (array.weights, array.next_weights, array.streamed):
            weights.pointer = self._allocate(packed).ctypes.data
        # Load the finaliser's machine code now: the garbage collector must not start a compilation.
        _free(state)
        weakref.finalize(self, _free, state).atexit = False

    def _add_normalizer(self) -> None:
        normalizer = self.state.normalizer
        normalizer.activated = self._allocate(4 * LANES).ctypes.data
        statistics = np.asarray(normalizer.statistics)
        statistics["max"] = statistics["running_max"] = INT32_MIN
        link(normalizer.plain, execute, self.state)
        self._entry = execute_normalizing

    def _allocate(self, length: int) -> NDArray[np.uint8]:
        """Zeroed bytes that start on a cache line and live as long as this object."""
        try:
            raw = np.zeros(length + _CACHE_LINE, np.uint8)
        except MemoryError:
            raise GemminiError(f"out of memory for {length:,} bytes of local memory") from None
        self._arrays.append(raw)
        return raw[-raw.ctypes.data % _CACHE_LINE :][:length]

    def _memory(self, memory: Memory, rows: int, dim: int, dtype: DTypeLike) -> NDArray[Any]:
        """Allocate `memory`, and return a read-only view of its elements."""
        memory.pitch, memory.mask = max(dim, LANES) * np.dtype(dtype).itemsize, rows - 1
        raw = self._allocate(rows * memory.pitch)
        memory.pointer = raw.ctypes.data
        raw.flags.writeable = False
        return raw.view(dtype).reshape(rows, -1)[:, :dim]

    def connect(self, target: Link) -> None:
        link(target, self._entry, self.state)

    @property
    def wrapped_sums(self) -> int:
        """How many computes have had a sum too large for the array."""
        return int(np.asarray(self.state.wraps)["count"].sum())

    def warnings(self, names: "Names") -> list[Hazard]:
        """A warning for each dataflow in which a sum has wrapped."""
        bits, found = self.state.array.output_bits, []
        for number, (kind, (dataflow, fix)) in enumerate(WRAPS.items()):
            wraps = view(Wraps, self.state.wraps, number)
            if wraps.count == 0:
                continue
            origin = f"{Funct(wraps.funct).name.lower()}, command {wraps.index}"
            if (site := names.site(wraps.site)) is not None:
                origin += f", {site.where}"
            message = (
                f"{dataflow} sum wraps: the array holds {bits} bits, "
                f"{-(1 << bits - 1):,} to {(1 << bits - 1) - 1:,}\n"
                f"  write  {origin}\n  fix    {fix}"
            )
            found.append(Hazard(kind, "warning", message, wraps.count, wraps.index))
        return found

    def _transfer(self, kind: Access, region: Region, pointer: int) -> None:
        request = self._request
        request.kind, request.pointer, request.address = kind, pointer, signed(region.address)
        request.rows, request.row_bytes, request.stride = region[1:]
        if not dram.transfer(self.state.dram, request):
            raise GemminiError(f"out of memory for the simulated DRAM at {region.address:#x}")

    def read(self, region: Region) -> NDArray[np.uint8]:
        """A region's rows, concatenated."""
        data = np.empty(region.nbytes, np.uint8)
        self._transfer(Access.READ, region, data.ctypes.data)
        return data

    def write(self, region: Region, data: NDArray[np.uint8]) -> None:
        data = np.ascontiguousarray(data).reshape(region.nbytes)
        self._transfer(Access.WRITE, region, data.ctypes.data)

    def clear(self, region: Region) -> None:
        self._transfer(Access.CLEAR, region, 0)

    def take_stored(self) -> Iterator[Region]:
        """The byte ranges that mvouts have written since the last call. Needs `marks_stores`."""
        slots, layout = self.state.marks.slots, dtype_of(dram.Page)
        if slots.length:
            pages = _bytes_at(slots.address, slots.length * layout.itemsize).view(layout)
            for page in np.sort(pages[pages["data"]["address"] != 0], order="number"):
                marks = _bytes_at(int(page["data"]["address"]), dram.PAGE_BYTES)
                start = (int(page["number"]) << dram.PAGE_BITS) % 2**64
                yield from runs_of(start, np.flatnonzero(marks), 1)
            dram.discard(self.state.marks)
