"""One simulated Gemmini, with its DRAM and its host."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, NoReturn, get_args

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gemmini_sim._buffer import Buffer, Layout, NotCopyableError, layout_of
from gemmini_sim._caller import caller_site
from gemmini_sim._config import Config
from gemmini_sim._dispatch import Dispatch, Outcome, admit
from gemmini_sim._errors import CommandError, GemminiError
from gemmini_sim._hazards import Hazard, HazardError
from gemmini_sim._ignored import Ignored
from gemmini_sim._isa.decode import reset
from gemmini_sim._isa.disassemble import disassemble
from gemmini_sim._isa.encoding import Command, Funct
from gemmini_sim._isa.explain import explain
from gemmini_sim._isa.lint_messages import KINDS as WARNING_KINDS
from gemmini_sim._isa.lint_messages import warnings_of
from gemmini_sim._isa.loops.explain import explain_loop
from gemmini_sim._isa.loops.rules import LoopRule
from gemmini_sim._isa.loops.state import starts_loop
from gemmini_sim._isa.rules import MAX_GAP, Rule, prepare
from gemmini_sim._native import attach, dtype_of, new
from gemmini_sim._program import Program
from gemmini_sim._recording import Recording, Run, runs_in, write_recording
from gemmini_sim._region import Region
from gemmini_sim._report import Report, make_report, until_host_ends
from gemmini_sim._riscv.log import TRACE
from gemmini_sim._site import Site
from gemmini_sim._timing import Timing
from gemmini_sim._values import WRAPS, Values, memory_limit
from gemmini_sim._visibility import Names, Visibility
from gemmini_sim._visibility.loads import LOADS_PER_TILE
from gemmini_sim._visibility.messages import KINDS as RACE_KINDS

if TYPE_CHECKING:
    from gemmini_sim._trace.timeline import Layer, Timeline
    from gemmini_sim._trace.tracer import Trace, Tracer

HazardMode = Literal["raise", "warn", "stale", "off"]

_FIRST_ADDRESS = 0x8100_0000
"""Above where a bare-metal program is linked, so that a recording also runs on an SoC."""
_ALIGNMENT = 64
_NO_CYCLES = np.zeros(0, np.int64)


@dataclass
class _Tape:
    """What a machine that records has been given."""

    commands: list[NDArray[np.int64]] = field(default_factory=list)
    accepted: list[NDArray[np.int64]] = field(default_factory=list)
    stores: list[Run] = field(default_factory=list)
    loads: list[Run] = field(default_factory=list)
    host_cycles: int = 0
    """Spent in host functions since the last command: part of the next one's gap."""

    def add(self, commands: NDArray[np.int64], accepted: NDArray[np.int64]) -> None:
        self.commands.append(commands.copy())
        self.accepted.append(accepted.copy())
        if self.host_cycles and len(commands):
            first = self.commands[-1].reshape(-1).view(dtype_of(Command))[0]
            first["gap"], self.host_cycles = min(first["gap"] + self.host_cycles, MAX_GAP), 0


class _Names:
    """What a finding needs to describe its accesses."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine

    def buffer_at(self, address: int) -> Buffer | None:
        """The latest buffer that holds the address; one with a name comes first."""
        layouts = reversed(self._machine._layouts)
        holders = (each for each in layouts if 0 <= address % 2**64 - each.address < each.nbytes)
        layout = min(holders, key=lambda each: each.name is None, default=None)
        return None if layout is None else Buffer(self._machine, layout)

    def site(self, id: int) -> Site | None:
        sites = self._machine._sites
        return sites[id - 1] if 1 <= id <= len(sites) else None

    def transfer_window(self, index: int, rs1: int, rs2: int) -> tuple[int, int] | None:
        timing = self._machine._timing
        return None if timing is None else timing.transfer_window(index, rs1, rs2)


class Machine:
    """An accelerator and its DRAM. Both start as zeros, and keep their state from run to run.

    `hazards` is what a race does: "raise", "warn" (report it), "stale" (report it, and land stores
    only at a fence) or "off". `values` and `timing` switch those parts of the simulation off.
    `record` keeps all that `save_recording` needs, and `trace` all that `save_trace` and
    `save_html` need. `ignore` lists the kinds of finding to drop. One thread at a time may use a
    machine.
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
        ignore: Sequence[str] = (),
    ) -> None:
        if not isinstance(config, Config | None):
            raise GemminiError(f"config is {config!r}; it must be a Config")
        if hazards not in (modes := get_args(HazardMode)):
            raise GemminiError(f"hazards is {hazards!r}; it must be one of {', '.join(modes)}")
        if record and not values:
            raise GemminiError("a recording holds data, so record=True needs values=True")
        if trace and not timing:
            raise GemminiError("a trace holds cycles, so trace=True needs timing=True")
        self._config = config = config or Config()
        self._identity = os.urandom(16)
        """By which a `Program` remembers whose buffers it names."""
        self._values = Values(config, delays_stores=hazards == "stale") if values else None
        self._visibility = Visibility(config) if hazards != "off" else None
        self._timing: Timing | None = None
        self._tracer: Tracer | None = None
        self._tape = _Tape() if record else None
        self._layouts: dict[Layout, None] = {}
        self._sites: list[Site] = []
        self._site_ids: dict[Site, int] = {}
        self._free_address = _FIRST_ADDRESS
        self._seconds = 0.0
        self._host_cycles = 0
        self._binary_names: Names | None = None

        self._dispatch = dispatch = new(Dispatch)
        reset(dispatch.op, config)
        prepare(dispatch.history, config, warns=hazards != "off")
        dispatch.stops_at_hazard = hazards == "raise"
        for reader, target in (
            (self._values, dispatch.values),
            (self._visibility, dispatch.visibility),
        ):
            if reader is not None:
                reader.connect(target)
        for function in self._ignore([ignore] if isinstance(ignore, str) else ignore).functions:
            raise GemminiError(
                f"findings can be ignored by function ({function}) only in `gemmini-sim run`"
            )
        if timing:
            self._add_timing(TRACE if trace else 0, traces=trace)
        # With no commands this only loads the code, which must not count as simulation.
        admit(dispatch)

    def __reduce__(self) -> NoReturn:
        raise NotCopyableError(
            "a Machine cannot be copied or pickled; to repeat a run, make it with record=True, "
            "and use save_recording and replay"
        )

    @property
    def config(self) -> Config:
        return self._config

    @property
    def scratchpad(self) -> NDArray[Any]:
        """A read-only view of its rows, in program order."""
        return self._data.scratchpad

    @property
    def accumulator(self) -> NDArray[Any]:
        """A read-only view of its rows, in program order."""
        return self._data.accumulator

    @property
    def _names(self) -> Names:
        return self._binary_names or _Names(self)

    def _ignore(self, rules: Sequence[str]) -> Ignored:
        """Drop the findings that rules name. Those with a function wait to be told where it is."""
        visibility, values = self._visibility, self._values
        tables = [
            (None if visibility is None else visibility.state.findings.ignored, RACE_KINDS),
            (self._dispatch.history.lint.ignored, WARNING_KINDS),
            (None if values is None else values.state.ignored, list(WRAPS)),
        ]
        return Ignored(rules, tables)

    def _add_timing(self, logged: int, *, traces: bool) -> Timing:
        """Switch timing on before the first command, keeping the cycles of the latest `logged`."""
        self._timing = Timing(self._config, logged)
        self._timing.connect(self._dispatch.timing)
        if traces:
            from gemmini_sim._trace.tracer import Tracer

            self._tracer = Tracer(self._timing, self._dispatch.timing)
        return self._timing

    @property
    def _data(self) -> Values:
        if self._values is None:
            raise GemminiError("this machine has values=False, so it holds no data to read")
        return self._values

    def buffer(
        self, address: int, shape: int | Sequence[int], dtype: DTypeLike, name: str | None = None
    ) -> Buffer:
        """A view of DRAM at any address. It reserves nothing."""
        layout = layout_of(address, shape, dtype, name)
        self._layouts[layout] = None
        return Buffer(self, layout)

    def alloc(
        self, shape: int | Sequence[int], dtype: DTypeLike, name: str | None = None
    ) -> Buffer:
        """A new buffer of zeros, on a 64-byte boundary. Findings call it by `name`."""
        layout = layout_of(self._free_address, shape, dtype, name)
        if self._values is not None:
            _check_fits(layout.nbytes)
            self._values.clear(Region.run(layout.address, layout.nbytes))
        self._free_address += -(-max(layout.nbytes, 1) // _ALIGNMENT) * _ALIGNMENT
        return self.buffer(*layout)

    def array(self, array: ArrayLike, name: str | None = None) -> Buffer:
        """A new buffer with a copy of `array`, placed straight in DRAM: no cache holds it."""
        try:
            source = np.asarray(array)
        except ValueError as error:
            raise GemminiError(f"that is not an array: {error}") from None
        buffer = self.alloc(source.shape, source.dtype, name)
        if self._values is not None and buffer.nbytes:
            data = np.ascontiguousarray(source, buffer.dtype).reshape(-1).view(np.uint8)
            region = Region.run(buffer.address, buffer.nbytes)
            self._values.write(region, data)
            if self._tape is not None:
                self._tape.stores.append(Run(0, region, data.copy()))
        return buffer

    def run(self, program: Program) -> Report:
        """Issue a program's commands, with no fence after them, and give the report so far."""
        if not isinstance(program, Program):
            raise GemminiError(f"run takes a Program, not {type(program).__name__}")
        program._check_for(self)
        self._submit(program._encoded(self._site, self._config.dim))
        return self.report()

    def fence(self) -> None:
        """Wait until the accelerator is idle and its stores have landed."""
        self._submit(np.array([[Funct.FENCE, 0, 0, 1, self._site(caller_site())]], np.int64))

    def report(self) -> Report:
        """Everything since the machine was made."""
        return self._report(self._seconds, self._dispatch.cycle if self._host_cycles else None)

    def _report(self, seconds: float, host_cycle: int | None = None) -> Report:
        """`host_cycle` is the clock of a host core, which runs on after its last command."""
        summary = None if self._timing is None else self._timing.summary()
        if summary is not None and host_cycle is not None:
            summary = until_host_ends(summary, host_cycle)
        return make_report(
            self._config,
            summary,
            commands=self._dispatch.taken,
            fences=self._dispatch.fences,
            hazards=self._findings(),
            sim_seconds=seconds,
            host_function_cycles=self._host_cycles,
        )

    def _findings(self) -> list[Hazard]:
        if self._visibility is None:
            return []
        names = self._names
        findings = self._visibility.hazards(names) + warnings_of(self._dispatch.history, names)
        return findings + ([] if self._values is None else self._values.warnings(names))

    def counter_read(self, index: int) -> int:
        """A performance counter, once the commands so far have entered the station."""
        if self._timing is None:
            raise GemminiError("this machine has timing=False, so its counters do not count")
        program = Program()
        program._counter(index)
        self._submit(program._encoded(self._site))
        value, self._dispatch.cycle = self._timing.counter_result(self._dispatch.cycle)
        return value

    def save_recording(self, path: str | PathLike[str]) -> None:
        """Write all that the machine has run, for `replay`. It needs `record=True`."""
        from gemmini_sim._replay import with_expected

        if (tape := self._tape) is None:
            raise GemminiError("this machine keeps no recording; make it with record=True")
        commands = np.concatenate([np.zeros((0, 5), np.int64), *tape.commands])
        accepted = None if self._timing is None else np.concatenate([_NO_CYCLES, *tape.accepted])
        recording = Recording(commands, tape.stores, tape.loads, [], accepted)
        write_recording(path, with_expected(recording, self._config))

    def save_trace(self, path: str | PathLike[str]) -> None:
        """Write all that the machine has run, for Perfetto. It needs `trace=True`."""
        from gemmini_sim._trace.chrome import write_trace

        write_trace(path, self._timeline("gemmini-sim"))

    def save_html(self, path: str | PathLike[str]) -> None:
        """Write one self-contained page that shows where the time went. It needs `trace=True`."""
        from gemmini_sim._trace.page import write_html

        write_html(path, self._timeline("gemmini-sim"))

    def _timeline(
        self,
        title: str,
        *,
        report: Report | None = None,
        layers: Sequence[Layer] = (),
        notes: Sequence[str] = (),
    ) -> Timeline:
        from gemmini_sim._trace.timeline import make_timeline

        report = report or self.report()
        return make_timeline(self._trace(report), self._config, report, title, layers, notes)

    def _trace(self, report: Report, share: float = 1) -> Trace:
        """For `tracer.chain`, where several machines make one picture."""
        if self._tracer is None:
            raise GemminiError("this machine keeps no trace; make it with trace=True")
        return self._tracer.finished(report, share)

    def _site(self, site: Site) -> int:
        """The id by which a `Command` names a site. It is never 0."""
        if site not in self._site_ids:
            self._sites.append(site)
            self._site_ids[site] = len(self._sites)
        return self._site_ids[site]

    def _submit(
        self, commands: NDArray[np.int64], accepted: NDArray[np.int64] = _NO_CYCLES
    ) -> None:
        """Run rows of `Command`. `accepted`, if given, receives the cycle of each."""
        count = len(commands)
        if commands.dtype != np.int64 or commands.shape != (count, 5):
            raise TypeError(f"commands are int64 [N, 5], not {commands.dtype} {commands.shape}")
        if self._tape is not None and len(accepted) == 0:
            accepted = np.zeros(count, np.int64)
        if len(accepted) not in (0, count):
            raise TypeError(f"{count} commands need as many cycles, not {len(accepted)}")
        dispatch, outcome = self._dispatch, int(Outcome.ACCEPTED)
        attach(dispatch.commands, np.ascontiguousarray(commands).view(dtype_of(Command)))
        attach(dispatch.accepted, accepted)
        dispatch.position = 0
        started = time.perf_counter()
        try:
            while outcome == Outcome.ACCEPTED and dispatch.position < count:
                outcome = admit(dispatch)
                if outcome == Outcome.NEEDS_LOOPS:
                    started += self._connect_loops()
                    outcome = Outcome.ACCEPTED
        finally:
            self._seconds += time.perf_counter() - started
            if self._tape is not None:
                self._tape.add(commands[: dispatch.position], accepted[: dispatch.position])
        if outcome != Outcome.ACCEPTED:
            raise self._failure(outcome)

    def _connect_loops(self) -> float:
        """Load the loop units' code. Returns the seconds that took, which are not simulation."""
        from gemmini_sim._isa.loops.entries import connect

        started = time.perf_counter()
        if self._timing is not None:
            connect(self._timing.loop_links, self._config)
        if self._visibility is not None:
            self._visibility.connect_loops(self._dispatch.loop_visibility)
        connect(self._dispatch.loops, self._config)
        return time.perf_counter() - started

    def _failure(self, outcome: int) -> GemminiError:
        """The error for the command at which the door stopped."""
        dispatch, op, names = self._dispatch, self._dispatch.op, self._names
        if outcome == Outcome.HAZARD and self._visibility is not None:
            return HazardError(self._visibility.latest_error(names))
        text = disassemble(op.funct, op.rs1, op.rs2)
        if outcome == Outcome.OUT_OF_MEMORY:
            return GemminiError(f"out of memory part way through command {op.index} ({text})")
        if outcome == Outcome.TOO_MANY_LOADS:
            return GemminiError(
                f"command {op.index} ({text}) follows {LOADS_PER_TILE:,} unread loads of different "
                "shapes to its rows, which is the race check's limit; put a fence among them"
            )
        site = names.site(op.site)
        if not starts_loop(op.funct) or dispatch.broken_rule == Rule.GAP:
            rule, cause = explain(Rule(dispatch.broken_rule), op)
        elif dispatch.broken_loop_rule != LoopRule.NONE:
            rule, cause = explain_loop(LoopRule(dispatch.broken_loop_rule), dispatch.loop, op)
        else:
            rule, cause = explain(Rule(dispatch.broken_rule), dispatch.trial)
            part = disassemble(dispatch.trial.funct, dispatch.trial.rs1, dispatch.trial.rs2)
            cause = f"the loop expands to `{part}`; {cause}"
        return CommandError(op.index, text, rule, cause, site.where if site else "")

    def _check_host_access(self, regions: list[Region], *, is_store: bool, site: int) -> None:
        """Show a host access to visibility, which may raise, and then to timing."""
        index, cycle = self._dispatch.taken, self._dispatch.cycle
        if index == 0:
            return
        if self._visibility is not None:
            for region in regions:
                races = self._visibility.host_access(*region, is_store, index, site, cycle)
                if races and self._dispatch.stops_at_hazard:
                    raise HazardError(self._visibility.latest_error(self._names))
        if self._timing is not None:
            for region in regions:
                for address in region.row_addresses:
                    self._timing.host_access(address, region.row_bytes, is_store, cycle)

    def _host_works(self, name: str, cycles: int) -> None:
        """Let the host spend time in a function, while the accelerator carries on."""
        if self._tracer is not None and cycles:
            self._tracer.add_function(name, self._dispatch.cycle, self._dispatch.cycle + cycles)
        self._host_cycles += cycles
        self._dispatch.cycle += cycles
        if self._tape is not None:
            self._tape.host_cycles += cycles

    def _miss_cycles(self, after: int) -> int:
        """What a line from DRAM would cost the host, so many cycles after its last command."""
        return 0 if self._timing is None else self._timing.miss_cycles(self._dispatch.cycle + after)

    def _host_load(self, regions: list[Region], site: int = 0) -> NDArray[np.uint8]:
        """The regions' bytes, end to end."""
        values = self._data
        _check_fits(sum(region.nbytes for region in regions))
        if self._tape is not None:
            # Even one that is about to raise, so that a replay shows the same finding.
            for region in regions:
                self._tape.loads += runs_in(self._dispatch.taken, region)
        self._check_host_access(regions, is_store=False, site=site or self._site(caller_site()))
        parts: list[NDArray[Any]] = [values.read(region) for region in regions]
        return parts[0] if len(parts) == 1 else np.concatenate([np.zeros(0, np.uint8), *parts])

    def _host_store(self, regions: list[Region], data: NDArray[np.uint8], site: int = 0) -> None:
        """Store `data`, which the caller gives up, across the regions."""
        self._check_host_access(regions, is_store=True, site=site or self._site(caller_site()))
        for region in regions:
            part, data = data[: region.nbytes], data[region.nbytes :]
            if self._values is not None:
                self._values.write(region, part)
            if self._tape is not None:
                self._tape.stores += runs_in(self._dispatch.taken, region, part)


def _check_fits(size: int) -> None:
    if size > memory_limit():
        raise GemminiError(
            f"{size:,} bytes do not fit in this computer's memory; values=False needs none"
        )
