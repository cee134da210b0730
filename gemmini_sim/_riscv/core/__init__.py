"""The host: an RV64GC core with Rocket's timing, which drives a machine through its RoCC port."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, BinaryIO

from gemmini_sim._dispatch import Outcome, issue
from gemmini_sim._errors import GemminiError
from gemmini_sim._hazards import HazardError
from gemmini_sim._host import Simulator
from gemmini_sim._isa.encoding import signed
from gemmini_sim._native import (
    as_numpy,
    attach,
    attach_rows,
    attach_zeros,
    bytes_of,
    entries_in,
    fields_of,
    fill_column,
    link,
    new,
)
from gemmini_sim._riscv.core import floats, state
from gemmini_sim._riscv.core.csrs import FS, MACHINE, MSTATUS, USER, reset_csrs
from gemmini_sim._riscv.core.extensions import Extensions
from gemmini_sim._riscv.core.formats import CUSTOM_OPCODES
from gemmini_sim._riscv.core.spin import SpinDetector
from gemmini_sim._riscv.core.state import FOREVER, NOWHERE, PAGE_BITS, UNPAGED, Cause, Hart, Stop

if TYPE_CHECKING:
    from gemmini_sim._riscv.core.devices import Devices
    from gemmini_sim._riscv.core.dma_tlb import take_frames
    from gemmini_sim._riscv.core.interpreter import run as interpret
    from gemmini_sim._riscv.core.journal import Recorder
    from gemmini_sim._riscv.core.moves import guard, reserve
    from gemmini_sim._riscv.core.tlbs import flush as flush_tlbs
    from gemmini_sim._riscv.core.translator import Translator
    from gemmini_sim._riscv.core.walker import walk_for_dma
else:
    (interpret,) = entries_in(f"{__name__}.interpreter", "run")
    guard, reserve = entries_in(f"{__name__}.moves", "guard", "reserve")
    (take_frames,) = entries_in(f"{__name__}.dma_tlb", "take_frames")
    (flush_tlbs,) = entries_in(f"{__name__}.tlbs", "flush")
    (walk_for_dma,) = entries_in(f"{__name__}.walker", "walk_for_dma")

__all__ = ["FOREVER", "Cause", "Core", "Extensions", "Stop"]

_SLICE_CYCLES = 1 << 19
_HOT_RUNS = 1 << 17
"""Translating a block takes about as long as interpreting it this many times."""
_FIRST_TRANSLATION = 10_000_000
"""Loading LLVM takes about as long as interpreting this many instructions."""
_LOG_BATCH = 4096
_UNSIGNED_ENTRY = struct.Struct(f"{len(fields_of(state.LogEntry))}Q")


def _pages(start: int, end: int) -> tuple[int, int]:
    """The first page that a range of addresses touches, and the one after its last."""
    return start >> PAGE_BITS, -(-min(end, 2**64) >> PAGE_BITS)


class Core:
    """A hart at reset, with nothing mapped. Addresses are unsigned.

    In `user_mode` it starts as a process does, and every trap and system call stops it.
    """

    x: memoryview
    """The integer registers, in place."""
    f: memoryview
    """The bits of the float registers, in place."""
    log: list[tuple[int, ...]] | None = None
    """If set, it gets (index, pc, funct, rs1, rs2, offered, accepted) for each command."""
    _devices: Devices | None = None
    _recorder: Recorder | None = None

    def __init__(
        self, simulator: Simulator, extensions: Extensions | None = None, *, user_mode: bool = False
    ) -> None:
        self._simulator, self.extensions = simulator, extensions or Extensions()
        self.custom_opcode = simulator.config.custom_opcode
        self._hart = hart = new(Hart)
        self.mapped: list[tuple[int, int]] = []
        """The runs of pages that the program can use: the first, and the one after the last."""
        self._batch = attach_zeros(hart.log, _LOG_BATCH)
        self.x, self.f = bytes_of(hart.x).cast("q")[:32], bytes_of(hart.floats.f).cast("q")
        hart.user_mode, hart.privilege = user_mode, USER if user_mode else MACHINE
        hart.watched = hart.reserved = NOWHERE
        hart.timer.fires_at = FOREVER
        hart.extensions = self.extensions.mask
        hart.custom_opcode = CUSTOM_OPCODES[self.custom_opcode]
        # An operating system emulates the misaligned accesses that the hardware traps on.
        hart.splits_misaligned = user_mode or self.extensions.splits_misaligned
        hart.ways, hart.lowest_pc = simulator.config.l1_ways, 2**63 - 1
        hart.data_lfsr = hart.code_lfsr = 1
        hart.divider_slot = hart.dirtied_at = NOWHERE
        hart.cycle, hart.unfenced = simulator.dispatch.cycle, simulator.dispatch.taken != 0
        # An entry of zeros stands for address 0, which can only be looked for in the first.
        hart.pages[0].address = hart.code_pages[0].address = hart.decoded[0].pc = NOWHERE
        hart.translations.threshold = _HOT_RUNS
        self._hot: list[int] = []
        self._translator: Translator | None = None
        self._csrs = reset_csrs(hart.extensions, user_mode=user_mode)
        attach(hart.csrs, self._csrs)
        link(hart.float_unit, floats.execute, hart.floats)
        link(hart.issue, issue, simulator.dispatch)
        link(simulator.dispatch.guard, guard, hart)
        self._reset_paging()
        self._spin = SpinDetector(hart, simulator.data)
        attach(hart.dispatch, simulator.dispatch)
        attach(hart.dram, simulator.data.state.dram)
        if simulator.visibility is not None:
            simulator.visibility.connect_host(hart.check)
            attach(hart.visibility, simulator.visibility.state)
        if simulator.timing is not None:
            simulator.timing.connect_host(hart.l2, hart.data_lines, hart.was_probed)
        # Run for 0 cycles to load the machine code now, so that loading is not timed as simulation.
        interpret(hart, 0, 0)
        self.cycle = hart.cycle

    def _reset_paging(self) -> None:
        hart, simulator = self._hart, self._simulator
        hart.code_tlb.is_for_code = True
        hart.data_tlb.privilege = hart.code_tlb.privilege = USER if hart.user_mode else UNPAGED
        hart.has_pmp_entry = hart.dma_tlb.is_used = hart.user_mode
        hart.dma_tlb.groups = groups = simulator.config.tlb_entries // state.GROUP_PAGES
        # Pseudo-LRU can keep an unused entry for longer than LRU would.
        hart.dma_tlb.lifetime = groups * (groups.bit_length() - 1) // 2 + 1
        attach_zeros(hart.page_map.frames, state.MOST_FRAMES)
        attach(hart.values_pages, simulator.data.state.pages)
        if simulator.timing is not None:
            pages = simulator.timing.pages
            attach(hart.dma_pages, pages)
            pages.is_on = hart.user_mode
            link(pages.walk, walk_for_dma, hart)

    @property
    def pc(self) -> int:
        return self._hart.pc % 2**64

    @pc.setter
    def pc(self, address: int) -> None:
        self._hart.pc = signed(address & ~1)

    @property
    def instructions(self) -> int:
        """How many instructions have retired."""
        return self._hart.instructions

    @property
    def slept(self) -> int:
        """How many cycles have passed in sleeps."""
        return self._hart.slept

    @property
    def trap(self) -> tuple[int, int, int] | None:
        """The cause, pc and value of the latest trap, handled or not, as the CSRs give them."""
        trap = self._hart.trap
        return (trap.cause, trap.pc % 2**64, trap.value % 2**64) if trap.cause else None

    @property
    def stop_pc(self) -> int:
        """The pc of the instruction that stopped the run, whether or not it retired."""
        return self._hart.stepped_pc % 2**64

    @property
    def floats_are_on(self) -> bool:
        return bool(self._csrs[MSTATUS].value & FS)

    @property
    def wild_move(self) -> state.WildMove:
        """After `Stop.WILD_MOVE`, the move that touched unmapped memory."""
        return self._hart.wild_move

    @property
    def unmodelled_write(self) -> tuple[int, int]:
        """After `Stop.UNMODELLED`, the CSR and the value."""
        return self._hart.unmodelled_csr, self._hart.unmodelled_value % 2**64

    @property
    def polled(self) -> int | None:
        """After `Stop.SPIN`, an address that the loop loads, if there is one."""
        return self._spin.polled

    @property
    def outcome(self) -> Outcome:
        """After `Stop.DISPATCH` or `Stop.HAZARD`, the outcome to give `Simulator.failure`."""
        return Outcome(self._hart.outcome)

    def map(self, start: int, end: int) -> None:
        """Let the program use the pages that these addresses touch."""
        if start >= end:
            return
        first, last = _pages(start, end)
        apart = [each for each in self.mapped if each[1] < first or each[0] > last]
        joined = [(first, last), *set(self.mapped).difference(apart)]
        self._set_mapped([*apart, (min(joined)[0], max(high for _, high in joined))])

    def unmap(self, start: int, end: int) -> None:
        """Make the pages that these addresses touch fault. They keep their bytes."""
        if start >= end:
            return
        first, last = _pages(start, end)
        below = [(low, min(high, first)) for low, high in self.mapped if low < first]
        above = [(max(low, last), high) for low, high in self.mapped if high > last]
        self._set_mapped(below + above)
        hart = self._hart
        fill_column(hart.pages, "address", NOWHERE)
        fill_column(hart.code_pages, "address", NOWHERE)
        if first <= hart.highest_pc >> PAGE_BITS and hart.lowest_pc >> PAGE_BITS < last:
            decoded = as_numpy(hart.decoded)["pc"]
            pages = decoded.view("u8") >> PAGE_BITS
            decoded[(first <= pages) & (pages < last)] = NOWHERE
            if self._translator is not None:
                self._translator.disable_all()

    def free_frames(self, start: int, end: int) -> None:
        """Take the frames from some of a process's pages. Only the core's TLBs hear of it."""
        flush_tlbs(self._hart)
        take_frames(self._hart, start, end)

    def _set_mapped(self, ranges: list[tuple[int, int]]) -> None:
        self.mapped = sorted(ranges)
        attach_rows(self._hart.mappings, self.mapped)

    def is_mapped(self, start: int, end: int) -> bool:
        """Whether the program can use all of these addresses."""
        first, last = _pages(start, end)
        return start >= end or any(low <= first and last <= high for low, high in self.mapped)

    def watch(self, address: int) -> None:
        """Stop after each store to the doubleword that holds an address."""
        self._hart.watched = signed(address & ~7)

    def check_for_races(self, address: int, length: int, *, is_store: bool) -> None:
        """Check a system call's memory access for races, as if its instruction had made it."""
        simulator, visibility = self._simulator, self._simulator.visibility
        if visibility is None or not self._hart.unfenced:
            return
        dispatch, site = simulator.dispatch, -self._hart.stepped_pc
        races = visibility.host_access(
            address, 1, length, 0, is_store, dispatch.taken, site, self.cycle
        )
        if races and dispatch.stops_at_hazard:
            raise HazardError(visibility.latest_error(simulator.names))

    def read(self, address: int, length: int) -> bytes:
        """Read memory from outside the program, with no cycles and no checks."""
        return self._simulator.data.read_bytes(address, length)

    def write(self, address: int, data: bytes) -> None:
        """Write memory from outside the program. Cached code changes only after a `fence.i`."""
        self._simulator.data.write_bytes(address, data)

    def sleep_until(self, cycle: int) -> None:
        """Move the clock on to a cycle, with no instruction run."""
        skipped = max(min(cycle, FOREVER) - self.cycle, 0)
        self._hart.slept += skipped
        self.cycle = self._hart.cycle = self.cycle + skipped

    def serve_device(self, stdin: BinaryIO, stdout: BinaryIO) -> None:
        """Act on `Stop.DEVICE`, with the console that the UARTs are connected to."""
        if self._devices is None:
            from gemmini_sim._riscv.core.devices import Devices

            self._devices = Devices(self._hart, stdin, stdout)
        else:
            self._devices.serve()

    def record(self, listener: Callable[[Iterable[tuple[int, ...]]], None]) -> None:
        """From now on, give `listener` each slice's `journal.Event`s, as unsigned tuples."""
        from gemmini_sim._riscv.core.journal import Recorder

        self._recorder = Recorder(self._hart, listener)
        # Translated code is of no use for one instruction at a time.
        self._hart.translations.threshold = 2**31 - 1

    def run(self, until_cycle: int = 2**62) -> Stop:
        """Run one slice, which takes a few hundredths of a second at most.

        After `WATCH`, `ECALL` and `HAZARD` the instruction has retired; otherwise pc is at it.
        """
        hart = self._hart
        end = min(until_cycle, self.cycle + _SLICE_CYCLES, self._spin.next_check())
        run = partial(interpret, hart) if self._recorder is None else self._recorder.run
        hart.heeds_devices = False
        stop = run(end, 0 if self.log is None else _LOG_BATCH)
        self.cycle = hart.cycle
        if self.log is not None:
            entries = bytes_of(self._batch)[: hart.logged * _UNSIGNED_ENTRY.size]
            self.log += _UNSIGNED_ENTRY.iter_unpack(entries)
        # The caller, or the spin detector, may go on to use memory.
        if stop != Stop.SLICE or self._spin.next_check() <= self.cycle + 1:
            self._simulator.worker.catch_up()
        if hart.translations.hot_count:
            self._translate()
        if stop == Stop.OUT_OF_MEMORY:
            raise GemminiError(f"out of memory for the simulated DRAM, at pc {self.pc:#x}")
        if stop == Stop.DISPATCH and self.outcome == Outcome.NEEDS_LOOPS:
            self._simulator.connect_loops()
            return Stop.SLICE
        if stop != Stop.SLICE:
            self._spin.reset()
        elif self._spin.check():
            return Stop.SPIN
        return Stop.LIMIT if stop == Stop.SLICE and self.cycle >= until_cycle else Stop(stop)

    def use_second_core(self) -> None:
        """Let loops run on the simulator's worker, until its `with` block ends."""
        simulator, dispatch = self._simulator, self._simulator.dispatch
        simulator.worker.start()
        if dispatch.worker.is_present and dispatch.reserve.function == 0:
            link(dispatch.reserve, reserve, self._hart)
            # Only the race check keeps the core off a loop's bytes, and "raise" stops at the loop.
            is_checked = simulator.visibility is not None and not dispatch.stops_at_hazard
            can_save = simulator.timing is not None and simulator.timing.can_save
            dispatch.runs_behind = is_checked and can_save

    def _translate(self) -> None:
        translations = self._hart.translations
        self._hot += (translations.hot[index] for index in range(translations.hot_count))
        if self._translator is None:
            if self.instructions < _FIRST_TRANSLATION:
                return
            from gemmini_sim._riscv.core.translator import Translator

            self._translator = Translator(self._hart, self._simulator.timing)
        self._translator.translate(self._hot)
        self._hot.clear()
