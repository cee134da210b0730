"""One simulated Gemmini, with its DRAM and its host."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gemmini_sim._buffer import Buffer, NotCopyableError
from gemmini_sim._config import Config
from gemmini_sim._errors import GemminiError
from gemmini_sim._host.names import layout_of
from gemmini_sim._host.replay import with_expected
from gemmini_sim._host.simulator import HazardMode, Simulated, Simulator, check_fits
from gemmini_sim._isa.encoding import Funct
from gemmini_sim._program import Program, commands_for, counter_request
from gemmini_sim._recording import write_recording
from gemmini_sim._region import Region
from gemmini_sim._report import Costs, Report
from gemmini_sim._site import caller_site

_FIRST_ADDRESS = 0x8100_0000
"""Above where a bare-metal program is linked, so that a recording also runs on an SoC."""
_ALIGNMENT = 64


class Machine(Simulated):
    """An accelerator and its DRAM. Both start as zeros, and keep their state from run to run.

    `hazards` is what a race does: "raise", "warn" (report it), "stale" (report it, and land stores
    only at a fence) or "off". `values` and `timing` switch those parts of the simulation off.
    `record` keeps all that `save_recording` needs, and `trace` all that `save_trace` and
    `save_html` need. `profile`, or a trace, adds a profile to reports. `costs` replaces the table
    of energies and areas. `ignore` lists the kinds of finding to drop. One thread at a time may use
    a machine.
    """

    def __init__(
        self,
        config: Config | None = None,
        *,
        hazards: HazardMode = "raise",
        values: bool = True,
        timing: bool = True,
        record: bool = False,
        trace: bool = False,
        profile: bool = False,
        costs: Costs | None = None,
        ignore: Sequence[str] = (),
    ) -> None:
        simulator = Simulator(
            config,
            hazards=hazards,
            values=values,
            timing=timing,
            record=record,
            trace=trace,
            profile=profile or trace,
            costs=costs,
            ignore=ignore,
        )
        for function in simulator.ignored.functions:
            raise GemminiError(
                f"findings can be ignored by function ({function}) only in `gemmini-sim run`"
            )
        super().__init__(simulator)
        self._free_address = _FIRST_ADDRESS

    def __reduce__(self) -> NoReturn:
        raise NotCopyableError(
            "a Machine cannot be copied or pickled; to repeat a run, make it with record=True, "
            "and use save_recording and replay"
        )

    @property
    def config(self) -> Config:
        return self._simulator.config

    @property
    def scratchpad(self) -> NDArray[Any]:
        """A read-only view of its rows, in program order."""
        return self._simulator.data.scratchpad

    @property
    def accumulator(self) -> NDArray[Any]:
        """A read-only view of its rows, in program order."""
        return self._simulator.data.accumulator

    def buffer(
        self, address: int, shape: int | Sequence[int], dtype: DTypeLike, name: str | None = None
    ) -> Buffer:
        """A view of DRAM at any address. It reserves nothing."""
        layout = layout_of(address, shape, dtype, name)
        self._simulator.script.add_buffer(layout)
        return Buffer(self._simulator, layout)

    def alloc(
        self, shape: int | Sequence[int], dtype: DTypeLike, name: str | None = None
    ) -> Buffer:
        """A new buffer of zeros, on a 64-byte boundary. Findings call it by `name`."""
        layout = layout_of(self._free_address, shape, dtype, name)
        if self._simulator.values is not None:
            check_fits(layout.nbytes)
            self._simulator.values.clear(Region.run(layout.address, layout.nbytes))
        self._free_address += -(-max(layout.nbytes, 1) // _ALIGNMENT) * _ALIGNMENT
        return self.buffer(layout.address, layout.shape, layout.dtype, name)

    def array(self, array: ArrayLike, name: str | None = None) -> Buffer:
        """A new buffer with a copy of `array`, placed straight in DRAM: no cache holds it."""
        try:
            source = np.asarray(array)
        except ValueError as error:
            raise GemminiError(f"that is not an array: {error}") from None
        buffer = self.alloc(source.shape, source.dtype, name)
        if self._simulator.values is not None and buffer.nbytes:
            data = np.ascontiguousarray(source, buffer.dtype).reshape(-1).view(np.uint8)
            self._simulator.place(Region.run(buffer.address, buffer.nbytes), data)
        return buffer

    def run(self, program: Program) -> Report:
        """Issue a program's commands, with no fence after them, and give the report so far."""
        if not isinstance(program, Program):
            raise GemminiError(f"run takes a Program, not {type(program).__name__}")
        self._simulator.submit(commands_for(program, self._simulator))
        return self.report()

    def fence(self) -> None:
        """Wait until the accelerator is idle and its stores have landed."""
        site = self._simulator.site_id(caller_site())
        self._simulator.submit(np.array([[Funct.FENCE, 0, 0, 1, site]], np.int64))

    def report(self) -> Report:
        """Everything since the machine was made."""
        return self._simulator.report()

    def counter_read(self, index: int) -> int:
        """A performance counter, once the commands so far have entered the station."""
        simulator, program = self._simulator, Program()
        if simulator.timing is None:
            raise GemminiError("this machine has timing=False, so its counters do not count")
        program.command(Funct.COUNTER, counter_request(index))
        simulator.submit(commands_for(program, simulator))
        value, simulator.dispatch.cycle = simulator.timing.counter_result(simulator.dispatch.cycle)
        return value

    def save_recording(self, path: str | PathLike[str]) -> None:
        """Write all that the machine has run, for `replay`. It needs `record=True`."""
        write_recording(path, with_expected(self._simulator.recording()))

    def save_trace(self, path: str | PathLike[str]) -> None:
        """Write all that the machine has run, for Perfetto. It needs `trace=True`."""
        from gemmini_sim._trace import write_trace

        write_trace(path, self._simulator.timeline("gemmini-sim"))

    def save_html(self, path: str | PathLike[str]) -> None:
        """Write one self-contained page that shows where the time went. It needs `trace=True`."""
        from gemmini_sim._trace import write_html

        write_html(path, self._simulator.timeline("gemmini-sim"))
