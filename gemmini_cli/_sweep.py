"""`gemmini-sim sweep`: the options."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from gemmini_cli import _options as options
from gemmini_cli._command import OperatorOrFile, SimulatorCommand
from gemmini_cli._conv import conv_options
from gemmini_cli._matmul import matmul_options
from gemmini_cli._network_file import network_options
from gemmini_cli._status import Status

_shared = options.together(
    click.option(
        "--config",
        "preset",
        default="default",
        show_default=True,
        metavar="PRESET|FILE",
        help="The build that the points vary.",
    ),
    click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="KEY=VALUE,...",
        help="The values of one parameter. Every combination is a point.",
    ),
    click.option(
        "-o",
        "--output",
        "--csv",
        type=options.OUTPUT,
        default="sweep.csv",
        show_default=True,
        metavar="FILE.csv",
        help="The rows. If it holds part of this sweep, the rest is added.",
    ),
    click.option(
        "--plot",
        type=options.OUTPUT,
        metavar="FILE.svg",
        help="The Pareto plot.  [default: beside the rows]",
    ),
    click.option("--restart", is_flag=True, help="Replace the files, whatever they hold."),
    click.option(
        "--workers",
        type=click.IntRange(min=1),
        metavar="N",
        help="The most local processes.  [default: one for each core]",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead."),
    options.as_json,
)


@click.group(
    "sweep", cls=OperatorOrFile, fallback=lambda _: "net", subcommand_metavar="WORKLOAD ..."
)
def sweep() -> None:
    """Time a workload on a grid of builds, tuned for each, into a CSV and a Pareto plot.

    \b
    gemmini-sim sweep matmul 512 512 512 --set dim=8,16,32 --set dram_latency=32,100
    gemmini-sim sweep resnet50 --set dim=16,32 --scheduler ADDRESS

    For the options, see `gemmini-sim sweep net --help`.
    """


def _add(kind: str, own_options: Callable[[Any], Any]) -> None:
    def command(**given: Any) -> Status:
        from dataclasses import fields

        from gemmini_cli._sweep_run import Request, run

        request = Request(**{f.name: given.pop(f.name) for f in fields(Request)})
        return run(kind, given, request)

    optional = " The word `net` may be left out." * (kind == "net")
    sweep.command(
        kind,
        cls=SimulatorCommand,
        help=f"Sweep what `gemmini-sim {kind}` takes.{optional}",
        context_settings={"ignore_unknown_options": kind == "matmul"},
    )(own_options(_shared(command)))


_add("matmul", matmul_options)
_add("conv", conv_options)
_add("net", network_options)
