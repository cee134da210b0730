"""The interface through which a host submits commands, accesses memory and follows progress."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal, get_args

from gemmini_sim._config import Config
from gemmini_sim._dispatch import Dispatch, Outcome
from gemmini_sim._errors import CommandError, GemminiError
from gemmini_sim._frozen import replace
from gemmini_sim._hazards import Hazard, HazardError
from gemmini_sim._host.names import ScriptNames
from gemmini_sim._host.worker_thread import WorkerThread
from gemmini_sim._ignored import Ignored
from gemmini_sim._isa.decode import reset
from gemmini_sim._isa.disassembler import disassemble
from gemmini_sim._isa.encoding import Command
from gemmini_sim._isa.lint_messages import KINDS as WARNING_KINDS
from gemmini_sim._isa.lint_messages import warnings_of
from gemmini_sim._isa.loops.rules import LoopRule
from gemmini_sim._isa.loops.state import starts_loop
from gemmini_sim._isa.rules import Rule, prepare
from gemmini_sim._native import alias, attach, dtype_of, link, new
from gemmini_sim._region import Region
from gemmini_sim._report import Costs, Report, checked_costs, make_report, with_host
from gemmini_sim._site import Site, caller_site
from gemmini_sim._timing import Timing
from gemmini_sim._timing.latencies import LINE_BYTES
from gemmini_sim._values import WRAPS, Values, memory_limit
from gemmini_sim._visibility import Names, Visibility
from gemmini_sim._visibility.loads import LOADS_PER_TILE
from gemmini_sim._visibility.messages import KINDS as RACE_KINDS

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from gemmini_sim._dispatch.batches import Follower
    from gemmini_sim._host.tape import Tape
    from gemmini_sim._profile import Profiler
    from gemmini_sim._recording import Recording
    from gemmini_sim._trace import Timeline, Trace, Tracer

HazardMode = Literal["raise", "warn", "stale", "off"]

LOGGED_COMMANDS = 1 << 17
"""How many commands, a loop's own included, the timing model logs for a trace or a binary."""
_LONG_BATCH = 2048
"""Fewer commands than this, unless they are loops, do not repay starting a thread."""


class Simulator:
    """The dispatch and its three models. A model that is switched off is None.

    The options are those of `Machine`. With `logs`, timing logs commands even without a trace.
    """

    def __init__(
        self,
        config: Config | None,
        *,
        hazards: HazardMode,
        values: bool = True,
        timing: bool = True,
        record: bool = False,
        trace: bool = False,
        profile: bool = False,
        costs: Costs | None = None,
        ignore: Sequence[str] = (),
        logs: bool = False,
    ) -> None:
        if not isinstance(config, Config | None):
            raise GemminiError(f"config is {config!r}; it must be a Config")
        if hazards not in (modes := get_args(HazardMode)):
            raise GemminiError(f"hazards is {hazards!r}; it must be one of {', '.join(modes)}")
        if record and not values:
            raise GemminiError("a recording holds data, so record=True needs values=True")
        if trace and not timing:
            raise GemminiError("a trace holds cycles, so trace=True needs timing=True")
        if profile and not timing:
            raise GemminiError("a profile holds cycles, so profile=True needs timing=True")
        self.config = config = config or Config()
        self.costs = checked_costs(costs)
        self.identity = os.urandom(16)
        """Lets a `Program` remember whose buffers it names, even if it is copied."""
        self.values = Values(config, delays_stores=hazards == "stale") if values else None
        self.visibility = Visibility(config) if hazards != "off" else None
        logged, saves = LOGGED_COMMANDS * (trace or logs), logs and not trace
        self.timing = Timing(config, logged, saves=saves) if timing else None
        self.script = ScriptNames(self.timing)
        self.names: Names = self.script
        """Findings are described with these. A host that runs a binary replaces them."""
        self.on_progress: Callable[[int], object] | None = None
        """Called with the host's cycle after each batch of commands."""
        self.profiler: Profiler | None = None
        if profile and self.timing is not None:
            from gemmini_sim._profile import Profiler

            self.profiler = Profiler(self.timing, config)
        self._tracer: Tracer | None = None
        self._tape: Tape | None = None
        if record:
            from gemmini_sim._host.tape import Tape

            self._tape = Tape()
        self._seconds = 0.0
        self._host_cycles = self._work_misses = 0
        self.host_misses = 0
        """The lines that the host has had to fetch from DRAM. Before any command, all are cold."""

        self.dispatch = dispatch = new(Dispatch)
        reset(dispatch.op, config)
        prepare(dispatch.history, config, warns=hazards != "off")
        dispatch.stops_at_hazard = hazards == "raise"
        self.ignored = self._ignored([ignore] if isinstance(ignore, str) else ignore)
        for name in "values", "visibility", "timing":
            if (model := getattr(self, name)) is not None:
                model.connect(getattr(dispatch, name))
        if trace and self.timing is not None:
            from gemmini_sim._trace import Tracer

            self._tracer = Tracer(self.timing, dispatch.timing)
        self.worker = WorkerThread(dispatch)
        """A host that submits many batches can keep the thread between them, in a `with` block."""

    def _ignored(self, rules: Sequence[str]) -> Ignored:
        """A rule that names a function has no effect until `Ignored.place` is given its sites."""
        visibility, values = self.visibility, self.values
        tables = [
            (None if visibility is None else visibility.state.findings.ignored, RACE_KINDS),
            (self.dispatch.history.lint.ignored, WARNING_KINDS),
            (None if values is None else values.state.ignored, list(WRAPS)),
        ]
        return Ignored(rules, tables)

    @property
    def data(self) -> Values:
        """The values model, which must be on."""
        if self.values is None:
            raise GemminiError("this machine has values=False, so it holds no data to read")
        return self.values

    def site_id(self, site: Site) -> int:
        return self.script.site_id(site)

    def submit(
        self, commands: NDArray[np.int64], accepted: NDArray[np.int64] | None = None
    ) -> None:
        """Run rows of `Command`. `accepted`, if given, receives the cycle that accepted each."""
        import numpy as np

        count = len(commands)
        if commands.dtype != np.int64 or commands.shape != (count, 5):
            raise TypeError(f"commands are int64 [N, 5], not {commands.dtype} {commands.shape}")
        if accepted is None or len(accepted) == 0:
            accepted = np.zeros(0 if self._tape is None else count, np.int64)
        if len(accepted) not in (0, count):
            raise TypeError(f"{count} commands need as many cycles, not {len(accepted)}")
        if self.profiler is not None:
            self.profiler.set_boundaries(self.script.boundaries())
        dispatch, follower = self.dispatch, self._follower
        attach(dispatch.commands, np.ascontiguousarray(commands).view(dtype_of(Command)))
        attach(follower.accepted, accepted)
        dispatch.position.value = dispatch.work = 0
        try:
            outcome = self._admit(count)
        finally:
            if self._tape is not None:
                taken = dispatch.position.value
                self._tape.add(commands[:taken], accepted[:taken])
        if outcome != Outcome.ACCEPTED:
            raise self.failure(outcome)
        if self.on_progress is not None:
            self.on_progress(dispatch.cycle)

    @cached_property
    def _follower(self) -> Follower:
        """Loads the code for batches, which a binary never needs."""
        from gemmini_sim._dispatch.batches import Follower, admit, take_slice

        follower = new(Follower)
        follower.is_traced = self._tracer is not None
        attach(follower.dispatch, self.dispatch)
        link(self.dispatch.take_slice, take_slice, alias(self.dispatch))
        # With no commands this only loads the code, which must not count as simulation.
        admit(follower)
        return follower

    def _admit(self, count: int) -> int:
        """Run the attached commands, up to the first outcome that is not ACCEPTED."""
        from gemmini_sim._dispatch.batches import SLICE_ROWS, admit

        dispatch, outcome = self.dispatch, int(Outcome.ACCEPTED)
        can_overlap = self.timing is not None and (self.values or self.visibility) is not None
        started = time.perf_counter()
        try:
            with self.worker:
                while outcome == Outcome.ACCEPTED and dispatch.position.value < count:
                    if can_overlap and (count >= _LONG_BATCH or dispatch.work >= SLICE_ROWS):
                        started += self.worker.start()
                    outcome = admit(self._follower)
                    if outcome == Outcome.NEEDS_LOOPS:
                        started += self.connect_loops()
                        outcome = Outcome.ACCEPTED
        finally:
            self._seconds += time.perf_counter() - started
        return outcome

    def connect_loops(self) -> float:
        """Load the loop units' code, and return the seconds that took, for reports to leave out."""
        from gemmini_sim._dispatch.loops import expand_loop, launch_loop
        from gemmini_sim._isa.loops.entries import connect

        started, dispatch = time.perf_counter(), self.dispatch
        if self.timing is not None:
            connect(self.timing.loop_links, self.config)
        if self.visibility is not None:
            self.visibility.connect_loops(dispatch.loop_visibility)
        connect(dispatch.loops, self.config)
        link(dispatch.expand_loop, expand_loop, alias(dispatch))
        link(dispatch.launch_loop, launch_loop, alias(dispatch))
        return time.perf_counter() - started

    def failure(self, outcome: int) -> GemminiError:
        """The error for the command at which the dispatch stopped."""
        from gemmini_sim._isa.explain import explain
        from gemmini_sim._isa.loops.explain import explain_loop

        dispatch, op, names = self.dispatch, self.dispatch.op, self.names
        if outcome == Outcome.HAZARD and self.visibility is not None:
            return HazardError(self.visibility.latest_error(names))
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

    def place(self, region: Region, data: NDArray[np.uint8]) -> None:
        """Put bytes in DRAM as if they had always been there: no cache holds them."""
        self.data.write(region, data)
        if self._tape is not None:
            self._tape.place(region, data)

    def check_access(self, regions: list[Region], *, is_store: bool, site: int) -> None:
        """Check a host access for races, which may raise, and bring its lines into L2."""
        index, cycle = self.dispatch.taken, self.dispatch.cycle
        if index == 0:
            self.host_misses += sum(-(-region.nbytes // LINE_BYTES) for region in regions)
            return
        if self.visibility is not None:
            for region in regions:
                races = self.visibility.host_access(*region, is_store, index, site, cycle)
                if races and self.dispatch.stops_at_hazard:
                    raise HazardError(self.visibility.latest_error(self.names))
        if self.timing is not None:
            for region in regions:
                for address in region.row_addresses:
                    self.host_misses += self.timing.host_access(address, region.row_bytes, is_store)

    def work(self, name: str, cycles: int, site: Site | None = None, misses: int = 0) -> None:
        """Let the host spend time in a function, while the accelerator carries on.

        `misses` is how many lines the function reads from DRAM.
        """
        if self.profiler is not None:
            self.profiler.add_function(site or Site(f"in {name}"), cycles)
        self._work_misses += misses
        if self._tracer is not None and cycles:
            self._tracer.add_function(name, self.dispatch.cycle, self.dispatch.cycle + cycles)
        self._host_cycles += cycles
        self.dispatch.cycle += cycles
        if self._tape is not None:
            self._tape.host_cycles += cycles

    def miss_cycles(self, after: int, refill: int) -> int:
        """The stall for a miss `after` cycles past the last command: L2's time, and `refill`."""
        if self.timing is None:
            return 0
        return self.timing.miss_cycles(self.dispatch.cycle + after) + refill

    def load(self, regions: list[Region], site: int = 0) -> NDArray[np.uint8]:
        """A host load of the regions' bytes, end to end."""
        import numpy as np

        values = self.data
        check_fits(sum(region.nbytes for region in regions))
        if self._tape is not None:
            # Recorded before the check, so that a replay shows the same finding.
            for region in regions:
                self._tape.load(self.dispatch.taken, region)
        self.check_access(regions, is_store=False, site=site or self.site_id(caller_site()))
        parts: list[NDArray[np.uint8]] = [values.read(region) for region in regions]
        return parts[0] if len(parts) == 1 else np.concatenate([np.zeros(0, np.uint8), *parts])

    def store(self, regions: list[Region], data: NDArray[np.uint8], site: int = 0) -> None:
        """A host store of `data` across the regions. A recording keeps the array."""
        self.check_access(regions, is_store=True, site=site or self.site_id(caller_site()))
        for region in regions:
            part, data = data[: region.nbytes], data[region.nbytes :]
            if self.values is not None:
                self.values.write(region, part)
            if self._tape is not None:
                self._tape.store(self.dispatch.taken, region, part)

    def report(self) -> Report:
        return self.profiled(self.totals())

    def totals(self) -> Report:
        """The report without a profile."""
        return self.report_at(self.dispatch.cycle if self._host_cycles else None, self._seconds)

    def profiled(self, report: Report) -> Report:
        if self.profiler is None:
            return report
        return replace(report, profile=self.profiler.finished(self.names, report.cycles or 0))

    def report_at(
        self, host_cycle: int | None, seconds: float, instructions: int | None = None
    ) -> Report:
        """The totals of a host that ran on to `host_cycle` after its last command."""
        self.worker.catch_up()
        summary = None if self.timing is None else self.timing.summary()
        if summary is not None:
            summary = with_host(summary, host_cycle, instructions, self._work_misses)
        return make_report(
            self.config,
            self.costs,
            summary,
            commands=self.dispatch.taken,
            fences=self.dispatch.fences,
            hazards=self._findings(),
            sim_seconds=seconds,
            host_function_cycles=self._host_cycles,
        )

    def _findings(self) -> list[Hazard]:
        if self.visibility is None:
            return []
        names = self.names
        findings = self.visibility.hazards(names) + warnings_of(self.dispatch.history, names)
        return findings + ([] if self.values is None else self.values.warnings(names))

    def recording(self) -> Recording:
        """All that has run, without the bytes that a replay should expect."""
        if (tape := self._tape) is None:
            raise GemminiError("this machine keeps no recording; make it with record=True")
        return tape.recording(self.config, is_timed=self.timing is not None)

    def trace(self, report: Report, share: float = 1) -> Trace:
        """See `Tracer.finished`."""
        if self._tracer is None:
            raise GemminiError("this machine keeps no trace; make it with trace=True")
        return self._tracer.finished(report, share)

    def timeline(
        self, title: str, report: Report | None = None, notes: Sequence[str] = ()
    ) -> Timeline:
        from gemmini_sim._trace import make_timeline

        report = report or self.report()
        return make_timeline(self.trace(report), self.config, report, title, notes=notes)


class Simulated:
    """A public object that belongs to a simulator, which only `simulator_of` reveals."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator


def simulator_of(owner: Simulated) -> Simulator:
    """The simulator behind a `Machine` or a `Buffer`."""
    return owner._simulator  # noqa: SLF001


def check_fits(size: int) -> None:
    if size > memory_limit():
        raise GemminiError(
            f"{size:,} bytes do not fit in this computer's memory; values=False needs none"
        )
