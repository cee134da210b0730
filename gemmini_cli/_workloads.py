"""What the commands for operators share: their options, and seeded random operands."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from gemmini_cli import _options as options
from gemmini_cli._status import Status
from gemmini_cli._trace_files import TraceFiles

if TYPE_CHECKING:
    from gemmini_cli._operator import Job

_COPIES = 3
"""Of each array: the host's, the simulated DRAM's, and one in passing or for checking."""

relu = click.option("--relu", is_flag=True, help="Clamp negative sums to zero.")
full = click.option("--full", is_flag=True, help="Give the raw sums: int32 instead of int8.")
budget = click.option(
    "--budget",
    type=click.IntRange(min=0),
    metavar="N",
    help="The most schedules that the tuner simulates; 0 takes the first by estimate.",
)
run_options = options.together(
    click.option("-o", "--output", type=options.OUTPUT, metavar="OUT.npy", help="Save the result."),
    click.option("--explain", is_flag=True, help="Describe the schedule, and what limits it."),
    click.option("--no-fence", is_flag=True, help="Leave the fences out, to show what happens."),
    options.configuration,
    options.hazards(default="raise"),
    options.record,
    options.trace_files,
    options.as_json,
)
"""What `run` takes, besides the job's own options."""


def run(job: Callable[..., Job], given: dict[str, Any]) -> Status:
    from gemmini_cli._operator import run_job

    config = options.load_config(given.pop("preset"), given.pop("settings"))
    names = "hazards", "no_fence", "as_json", "record", "output", "explain"
    shared = {key: given.pop(key) for key in names}
    trace_files = TraceFiles(given.pop("trace"), given.pop("html"))
    return run_job(job(config, **given), trace_files=trace_files, **shared)


def check_memory(what: str, size: int) -> None:
    """Refuse a job whose arrays, of `size` bytes in all, would not fit."""
    from gemmini_sim._host import memory_limit

    if _COPIES * size > memory_limit():
        raise click.UsageError(
            f"{what} needs about {_COPIES * size >> 20:,} MiB of memory, "
            f"and this computer can give {memory_limit() >> 20:,}"
        )
