"""Compile an operator, simulate it, compare it with numpy, and print the outcome."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from gemmini_cli._arrays import write_array
from gemmini_cli._configuration import load_config
from gemmini_cli._outputs import check_outputs
from gemmini_cli._reporting import Reporting
from gemmini_cli._status import Status, complain, note
from gemmini_compiler._driver import Executable
from gemmini_kernels import _operators as operators
from gemmini_sim import Config, HazardError, Machine
from gemmini_sim._host import HazardMode, simulator_of

_LONG_RUN_MACS = 10**11


@dataclass(frozen=True, kw_only=True)
class Job:
    title: str
    problem: operators.Problem[Any]
    config: Config
    budget: int | None
    operands: Sequence[NDArray[Any]]
    reference: Callable[[], NDArray[Any]]

    def compile(self, fences: str = "auto") -> operators.Compiled[Any]:
        budget = operators.DEFAULT_BUDGET if self.budget is None else self.budget
        return operators.compile_problem(self.problem, self.config, budget, fences)

    def arguments(self, kernel: Executable) -> list[NDArray[Any]]:
        """The operands and then numpy's result, as the kernel's parameters hold them."""
        arrays = *self.problem.arrange(self.operands, self.config), self.reference()
        parameters = kernel.parameters
        return [array.reshape(each.shape) for array, each in zip(arrays, parameters, strict=True)]


def run_job(
    make_job: Callable[..., Job],
    *,
    preset: str,
    settings: tuple[str, ...],
    hazards: HazardMode,
    no_fence: bool,
    as_json: bool,
    record: Path | None,
    output: Path | None,
    explain: bool,
    trace: Path | None,
    html: Path | None,
    profile: bool,
    costs: Path | None,
    **job_options: Any,
) -> Status:
    job = make_job(load_config(preset, settings), **job_options)
    reporting = Reporting(trace, html, profile, costs)
    check_outputs({"--output": output, "--record": record} | reporting.by_option)
    started = time.perf_counter()
    compiled = job.compile("none" if no_fence else "auto")
    compile_seconds = time.perf_counter() - started

    machine = Machine(job.config, hazards=hazards, record=record is not None, **reporting.settings)
    if job.problem.macs >= _LONG_RUN_MACS:
        note(f"simulating {job.problem.macs:,} MACs, which will take a while")
    try:
        result = operators.run(job.problem, compiled.kernel, machine, job.operands)
    except HazardError:
        status, outcome = Status.HAZARD, "none: a race stopped the run"
    else:
        expected = job.reference()
        result = result.reshape(expected.shape)
        wrong = np.count_nonzero(result != expected)
        status = Status.WRONG_RESULT if wrong else Status.FINE
        outcome = (
            f"WRONG: {wrong:,} of {result.size:,} elements differ from numpy"
            if wrong
            else "verified against numpy"
        )
        if output:
            write_array(output, result)
    if record:
        machine.save_recording(record)

    report = machine.report()
    if as_json:
        own = {"macs": job.problem.macs, "verified": not status, "compile_seconds": compile_seconds}
        click.echo(json.dumps(report.to_dict() | own))
    else:
        click.echo(f"{job.title}\n{'result':<14}{outcome}")
        click.echo(f"{'compiled in':<14}{compile_seconds:.3f} s\n{report}")
    if explain:
        words = operators.explain_schedule(job.problem, compiled.tuned, job.config, report)
        click.echo(words if as_json else f"\n{words}", err=as_json)
    if reporting.is_traced:
        reporting.write(simulator_of(machine).timeline(job.title))
    if status:
        errors = ", ".join(each.kind for each in report.hazards if each.severity == "error")
        problem = "a race stopped the run" if status == Status.HAZARD else "the result is wrong"
        unwritten = f"; {output} was not written" if output and status == Status.HAZARD else ""
        complain(problem + (f" ({errors})" if errors else "") + unwritten)
    return status
