"""One program on one machine, from loading to its exit."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, BinaryIO

from gemmini_sim._config import Config
from gemmini_sim._errors import GemminiError
from gemmini_sim._host import HazardMode, Simulator
from gemmini_sim._region import Region
from gemmini_sim._report import Costs, Report
from gemmini_sim._riscv.core import FOREVER, Core, Extensions, Stop
from gemmini_sim._riscv.elf import Image, read_image
from gemmini_sim._riscv.files import Files
from gemmini_sim._riscv.host import BadRequest, Console, Exit, Memory
from gemmini_sim._riscv.htif import RAM, Htif
from gemmini_sim._riscv.margins import Margins
from gemmini_sim._riscv.names import BinaryNames

if TYPE_CHECKING:
    from gemmini_sim._riscv.linux import Process
    from gemmini_sim._riscv.log import CommandLog
    from gemmini_sim._riscv.sampler import Sampler

__all__ = ["Console", "Extensions", "Runner", "read_image"]

_MOST_WARNINGS = 40
_ROWS_FOR_A_THREAD = 1 << 15
"""A program whose loops move fewer rows than this in every slice stays on one core."""


class Runner:
    """A loaded program. It runs as a Linux process unless it is linked for bare metal.

    `user_mode` makes it a process in any case. `ram` is the memory of bare metal, and its total
    size limits a process's heap.
    """

    def __init__(
        self,
        image: Image,
        config: Config | None,
        console: Console,
        *,
        hazards: HazardMode,
        args: Sequence[str] = (),
        mounts: Sequence[str | os.PathLike[str]] = (),
        extensions: Extensions | None = None,
        ram: Sequence[range] | None = None,
        user_mode: bool = False,
        log: BinaryIO | None = None,
        trace: bool = False,
        profile: bool = False,
        costs: Costs | None = None,
        ignore: Sequence[str] = (),
    ) -> None:
        is_in_ram = any(image.entry in region for region in ram or [RAM])
        self.user_mode = user_mode or (image.tohost is None and not is_in_ram)
        self._image, self._console, self._args = image, console, args
        self._warnings: set[str] = set()
        self._seconds = 0.0
        self.simulator = simulator = Simulator(
            config,
            hazards=hazards,
            trace=trace,
            profile=profile,
            costs=costs,
            ignore=ignore,
            logs=True,
        )
        timing, ignored = simulator.timing, simulator.ignored
        assert timing is not None
        simulator.names = self._names = BinaryNames(image, timing)
        for function in ignored.functions:
            ignored.place(function, self._names.sites_in(function))
        self.core = core = Core(simulator, extensions, user_mode=self.user_mode)
        self._margins = Margins(simulator)
        self._sampler: Sampler | None = None
        if simulator.profiler is not None:
            from gemmini_sim._riscv.sampler import Sampler

            simulator.profiler.set_boundaries(self._names.boundaries())
            self._sampler = Sampler(simulator, core, self._names)
        self._log: CommandLog | None = None
        if log is not None:
            from gemmini_sim._riscv.log import CommandLog

            self._log = CommandLog(log, timing)
            core.log = self._log.commands
        memory = Memory(
            core, lambda address, length: simulator.data.clear(Region.run(address, length))
        )
        argv = [os.fsencode(word) for word in (str(image.path), *args)]
        self._files = files = Files(memory, console, mounts, self._warn)
        self._host: Process | Htif
        if self.user_mode:
            from gemmini_sim._riscv.linux import Process

            self._host = Process(image, core, files, argv, sum(map(len, ram)) if ram else None)
        else:
            self._host = Htif(image, core, files, console, argv, ram)
        if not self.user_mode and image.tohost is None:
            self._warn(f"{image.path} has no symbol `tohost`, so it can neither print nor exit")

    def log_instructions(self, stream: BinaryIO, *, instructions: bool, commits: bool) -> None:
        """Write Spike's log from now on: what `-l` shows, what `--log-commits` shows, or both."""
        from gemmini_sim._riscv.spike_log import SpikeLog

        labels = self._image.symbols.labels()
        self.core.record(SpikeLog(stream, labels, instructions=instructions, commits=commits).write)

    def statistics(self) -> str:
        """What `pk -s` prints at exit."""
        from gemmini_sim._riscv.core.interrupts import CYCLES_PER_TICK

        cycles, instructions = self.core.cycle, self.core.instructions
        whole, hundredths = divmod(100 * cycles // instructions, 100)
        return (
            f"{cycles // CYCLES_PER_TICK} ticks\n{cycles} cycles\n"
            f"{instructions} instructions\n{whole}.{hundredths:02} CPI\n"
        )

    def where(self) -> str:
        """The source location of the current pc."""
        return self._names.where(self.core.pc)

    def report(self) -> Report:
        if self._sampler is not None:
            self._sampler.hand_in()
        report = self.simulator.report_at(self.core.cycle, self._seconds, self.core.instructions)
        return self.simulator.profiled(report)

    def run(
        self, max_cycles: int | None = None, *, is_interrupted: Callable[[], bool] = lambda: False
    ) -> int:
        """Run to the program's exit, and give its status."""
        started = time.perf_counter()
        try:
            with self.simulator.worker:
                while not is_interrupted():
                    self._advance(min(int(max_cycles or FOREVER), FOREVER))
            raise KeyboardInterrupt
        except Exit as end:
            if end.status:
                self._explain_failure()
            if isinstance(self._host, Htif) and self._host.has_unread_arguments:
                import shlex

                self._warn(f"the program never asked for its arguments: {shlex.join(self._args)}")
            return end.status
        finally:
            self._margins.end_slice()
            self._seconds += time.perf_counter() - started
            self._files.close_all()
            if self._log is not None:
                self._log.finish()

    def _advance(self, limit: int) -> None:
        core, dispatch = self.core, self.simulator.dispatch
        if core.cycle >= limit:
            raise GemminiError(
                f"the program is still running after {limit:,} cycles, {self.where()}"
            )
        # A slice is short enough that the timing model still has the moves of each new finding.
        stop = core.run(limit if self._sampler is None else min(limit, self._sampler.due))
        if self._sampler is not None and core.cycle >= self._sampler.due:
            self._sampler.sample()
        self._margins.end_slice()
        if dispatch.late_outcome:
            raise self.simulator.failure(dispatch.late_outcome)
        if dispatch.launch_loop.function and dispatch.work >= _ROWS_FOR_A_THREAD:
            core.use_second_core()
        if self._log is not None:
            self._log.keep_up()
        if stop in (Stop.SLICE, Stop.LIMIT):
            return
        if stop == Stop.DEVICE:
            core.serve_device(self._console.stdin, self._console.stdout)
            return
        if stop in (Stop.HAZARD, Stop.DISPATCH):
            raise self.simulator.failure(core.outcome)
        if stop not in (Stop.WATCH, Stop.ECALL):
            from gemmini_sim._riscv.traps import describe_stop

            raise GemminiError(describe_stop(stop, core, self._names))
        try:
            self._host.serve()
        except BadRequest as error:
            raise GemminiError(f"{error} {self._names.where(core.stop_pc)}") from None

    def _explain_failure(self) -> None:
        """Report the latest trap, since a handler that only exits would hide the cause."""
        from gemmini_sim._riscv.traps import ENVIRONMENT_CALLS, describe_stop

        trap = self.core.trap
        if trap is not None and trap[0] > 0 and trap[0] not in ENVIRONMENT_CALLS:
            cause = describe_stop(Stop.TRAP, self.core, self._names)
            self._warn(f"the program failed after a trap: {cause}")

    def _warn(self, text: str) -> None:
        if text not in self._warnings and len(self._warnings) < _MOST_WARNINGS:
            self._warnings.add(text)
            if len(self._warnings) == _MOST_WARNINGS:
                text += "; later warnings about the program are left out"
            self._console.stderr.write(f"warning: {text}\n".encode(errors="replace"))
            self._console.stderr.flush()
