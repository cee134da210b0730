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

from gemmini_cli._arrays import check_writable, write_array
from gemmini_cli._status import Status, complain, note
from gemmini_compiler._backends.kernel import Kernel
from gemmini_sim import Config, GemminiError, HazardError, Machine
from gemmini_sim._machine import HazardMode

_LONG_RUN_MACS = 10**11


@dataclass(frozen=True, kw_only=True)
class Job:
    title: str
    macs: int
    """Those that the operator needs, whatever the array does."""
    operands: Sequence[NDArray[Any]]
    """The kernel's arguments, but for the last, which is the result."""
    compile: Callable[[Config, str], Kernel]
    """Takes the mode for fences."""
    run: Callable[[Kernel, Machine], NDArray[Any]]
    reference: Callable[[], NDArray[Any]]


def run_job(
    job: Job,
    config: Config,
    *,
    hazards: HazardMode,
    no_fence: bool,
    as_json: bool,
    record: Path | None,
    output: Path | None,
) -> Status:
    for path in filter(None, (output, record)):
        check_writable(path)
    if output and record and output.resolve() == record.resolve():
        raise GemminiError(f"the result and the recording cannot both go to {output}")
    started = time.perf_counter()
    kernel = job.compile(config, "none" if no_fence else "auto")
    compile_seconds = time.perf_counter() - started

    machine = Machine(config, hazards=hazards, record=record is not None)
    if job.macs >= _LONG_RUN_MACS:
        note(f"simulating {job.macs:,} MACs, which will take a while")
    try:
        result = job.run(kernel, machine)
    except HazardError:
        status, outcome = Status.HAZARD, "none: a race stopped the run"
    else:
        wrong = np.count_nonzero(result != job.reference())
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
        own = {"macs": job.macs, "verified": not status, "compile_seconds": compile_seconds}
        click.echo(json.dumps(report.to_dict() | own))
    else:
        click.echo(f"{job.title}\n{'result':<14}{outcome}")
        click.echo(f"{'compiled in':<14}{compile_seconds:.3f} s\n{report}")
    if status:
        errors = ", ".join(each.kind for each in report.hazards if each.severity == "error")
        problem = "a race stopped the run" if status == Status.HAZARD else "the result is wrong"
        unwritten = f"; {output} was not written" if output and status == Status.HAZARD else ""
        complain(problem + (f" ({errors})" if errors else "") + unwritten)
    return status
