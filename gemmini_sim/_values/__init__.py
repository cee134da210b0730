"""The values model: what a program computes, in program order and bit for bit."""

from __future__ import annotations

import ctypes
import os
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from gemmini_sim._config import ACCUMULATOR_BYTES, ELEMENT_BYTES, Config
from gemmini_sim._errors import GemminiError
from gemmini_sim._hazards import Hazard
from gemmini_sim._isa.encoding import Funct, signed
from gemmini_sim._native import (
    Items,
    Link,
    address_of,
    as_numpy,
    bytes_of,
    entries_in,
    items_of,
    link,
    new,
    u8,
    view,
    zeros,
)
from gemmini_sim._region import Region, runs_of
from gemmini_sim._values import dram, tile
from gemmini_sim._values.dram import Access
from gemmini_sim._values.lanes import LANES
from gemmini_sim._values.state import LINE_PITCH, Memory, State, Wraps

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from gemmini_sim._values.model import execute, execute_floats, execute_normalizing
    from gemmini_sim._visibility.messages import Names
else:
    execute, execute_floats, execute_normalizing = entries_in(
        "gemmini_sim._values.model", "execute", "execute_floats", "execute_normalizing"
    )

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
_DTYPES = {"int8": "int8", "fp32": "float32", "bf16": "uint16", "fp16": "float16"}
"""numpy's type for each `Config.element`."""


def memory_limit() -> int:
    """The most bytes of DRAM that can hold data: as many as this computer has."""
    if not hasattr(os, "sysconf"):
        return 1 << 40
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _free(state: State) -> None:
    for memory in (state.dram, state.delayed, state.marks):
        dram.discard(memory)


class Values:
    """The data of one machine. With `delays_stores`, a store reaches DRAM at the next fence."""

    def __init__(self, config: Config, *, delays_stores: bool = False) -> None:
        self._arrays: dict[int, Items[int]] = {}
        self._pages: dict[int, memoryview] = {}
        """Pages that small accesses have met, by number, to spare system calls a native call."""
        self._request = new(dram.Transfer)
        self.state = state = new(State)
        state.delays_stores = state.marks_stores = delays_stores
        for memory in (state.dram, state.delayed, state.marks):
            memory.page_limit = memory_limit() // dram.PAGE_BYTES
        dim, array = config.dim, state.array
        self._config, element = config, ELEMENT_BYTES[config.element]
        is_float = config.element != "int8"
        array.output_bits = config.array_output_bits
        array.can_wrap = dim * _LARGEST_PRODUCT + 127 >= 1 << config.array_output_bits - 1
        self._entry = execute_floats if is_float else execute
        if config.has_normalizations:
            self._add_normalizer()
        self._memory(state.scratchpad, config.scratchpad_rows, dim, element)
        self._memory(state.accumulator, config.accumulator_rows, dim, ACCUMULATOR_BYTES)
        self._memory(array.transposed, dim, dim, element)
        state.lines = self._allocate(2 * dim * LINE_PITCH)
        input_pitch = tile.SUM_PITCH if is_float else tile.INPUT_PITCH
        array.inputs = self._allocate(dim * input_pitch)
        array.products, array.sums, array.next_sums = (
            self._allocate(dim * tile.SUM_PITCH) for _ in range(3)
        )
        packed = dim * tile.SUM_PITCH if is_float else -(-dim // LANES) * tile.PANEL_BYTES
        for weights in (array.weights, array.next_weights, array.streamed):
            weights.pointer = self._allocate(packed)
        # Load the finaliser's machine code now: the garbage collector must not start a compilation.
        _free(state)
        weakref.finalize(self, _free, state).atexit = False

    def _add_normalizer(self) -> None:
        normalizer = self.state.normalizer
        normalizer.activated = self._allocate(4 * LANES)
        for statistics in normalizer.statistics:
            statistics.max = statistics.running_max = -(2**31)
        link(normalizer.plain, execute, self.state)
        self._entry = execute_normalizing

    def _allocate(self, length: int) -> int:
        """The address of zeroed bytes that start on a cache line, and last while this does."""
        try:
            raw = zeros(u8, length)
        except MemoryError:
            raise GemminiError(f"out of memory for {length:,} bytes of local memory") from None
        self._arrays[address_of(raw)] = raw
        return address_of(raw)

    def _memory(self, memory: Memory, rows: int, dim: int, element_bytes: int) -> None:
        memory.pitch, memory.mask = max(dim, LANES) * element_bytes, rows - 1
        memory.pointer = self._allocate(rows * memory.pitch)

    def _elements(self, memory: Memory, dtype: str) -> NDArray[Any]:
        raw = as_numpy(self._arrays[memory.pointer])
        raw.flags.writeable = False
        return raw.view(dtype).reshape(memory.mask + 1, -1)[:, : self._config.dim]

    @property
    def scratchpad(self) -> NDArray[Any]:
        """A read-only view of its elements."""
        return self._elements(self.state.scratchpad, _DTYPES[self._config.element])

    @property
    def accumulator(self) -> NDArray[Any]:
        """A read-only view of its elements."""
        dtype = "int32" if self._config.element == "int8" else "float32"
        return self._elements(self.state.accumulator, dtype)

    def connect(self, target: Link) -> None:
        link(target, self._entry, self.state)

    @property
    def wrapped_sums(self) -> int:
        """How many computes have had a sum too large for the array."""
        return sum(wraps.count for wraps in self.state.wraps)

    def warnings(self, names: Names) -> list[Hazard]:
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
        import numpy as np

        data = np.empty(region.nbytes, np.uint8)
        self._transfer(Access.READ, region, data.ctypes.data)
        return data

    def write(self, region: Region, data: NDArray[np.uint8]) -> None:
        import numpy as np

        data = np.ascontiguousarray(data).reshape(region.nbytes)
        self._transfer(Access.WRITE, region, data.ctypes.data)

    def read_bytes(self, address: int, length: int) -> bytes:
        """`read` for consecutive bytes, without numpy."""
        if (place := self._place(address, length)) is not None:
            return place.tobytes()
        data = bytearray(length)
        if length:
            self._move(
                Access.READ, address, length, ctypes.addressof(ctypes.c_char.from_buffer(data))
            )
        return bytes(data)

    def write_bytes(self, address: int, data: bytes) -> None:
        """`write` for consecutive bytes, without numpy."""
        data = bytes(data)
        if (place := self._place(address, len(data))) is not None:
            place[:] = data
        else:
            pointer = ctypes.c_size_t.from_buffer(ctypes.c_char_p(data)).value
            self._move(Access.WRITE, address, len(data), pointer)

    def _place(self, address: int, length: int) -> memoryview | None:
        page, start = self._pages.get(address >> dram.PAGE_BITS), address % dram.PAGE_BYTES
        return None if page is None or start + length > len(page) else page[start : start + length]

    def _move(self, kind: Access, address: int, length: int, pointer: int) -> None:
        self._transfer(kind, Region.run(address, length), pointer)
        if page := self._request.page:
            memory = (ctypes.c_uint8 * dram.PAGE_BYTES).from_address(page)
            self._pages[address >> dram.PAGE_BITS] = bytes_of(memory)

    def clear(self, region: Region) -> None:
        self._transfer(Access.CLEAR, region, 0)

    def take_stored(self) -> Iterator[Region]:
        """The byte ranges that mvouts have written since the last call. Needs `marks_stores`."""
        pages = [page for page in items_of(self.state.marks.slots) if page.data.address]
        for page in sorted(pages, key=lambda page: page.number):
            marks = as_numpy(items_of(page.data))[: dram.PAGE_BYTES]
            yield from runs_of((page.number << dram.PAGE_BITS) % 2**64, marks.nonzero()[0], 1)
        dram.discard(self.state.marks)
