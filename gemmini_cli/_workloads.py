"""The options and the memory check that `matmul` and `conv` share."""

import click

from gemmini_cli import _options as options

_COPIES = 3
"""Copies of each array: the host's, the simulated DRAM's, and one temporary or for checking."""

relu = click.option("--relu", is_flag=True, help="Clamp negative sums to zero.")
full = click.option(
    "--full", is_flag=True, help="Output the raw int32 or float32 sums: no scale, ReLU or pool."
)
no_fence = click.option("--no-fence", is_flag=True, help="Leave out the fences, to show the races.")
budget = click.option(
    "--budget",
    type=click.IntRange(min=0),
    metavar="N",
    help="The most schedules that the tuner simulates for an operator. With 0 it takes the best "
    "by estimate.  [default: 16]",
)
run_options = options.together(
    click.option("-o", "--output", type=options.OUTPUT, metavar="OUT.npy", help="Save the result."),
    click.option("--explain", is_flag=True, help="Describe the schedule, and what limits it."),
    no_fence,
    options.configuration,
    options.hazards(default="raise"),
    options.record,
    options.reporting,
    options.as_json,
)


def check_memory(what: str, size: int) -> None:
    """Refuse a job whose arrays, of `size` bytes in all, would not fit."""
    from gemmini_sim._host import memory_limit

    if _COPIES * size > memory_limit():
        raise click.UsageError(
            f"{what} needs about {_COPIES * size >> 20:,} MiB of memory, "
            f"and this computer can give {memory_limit() >> 20:,}"
        )
