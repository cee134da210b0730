"""`gemmini-sim sweep`: the options."""

from typing import Any

import click

from gemmini_cli import _options as options
from gemmini_cli._command import OperatorOrFile, SimulatorCommand
from gemmini_cli._conv import conv_options
from gemmini_cli._matmul import matmul_options
from gemmini_cli._network_file import network_options
from gemmini_cli._status import Status

_shown = options.together(
    click.option(
        "--max-area",
        type=float,
        metavar="MM2",
        help="Choose the fastest point within this area, and do not simulate larger ones.",
    ),
    click.option(
        "--max-energy", type=float, metavar="JOULES", help="Choose it within this energy."
    ),
    options.repeated(
        "--plot",
        "--html",
        "plots",
        type=options.OUTPUT,
        metavar="FILE",
        help="Save the picture, as a page (.html) or a figure (.svg). A sweep saves both beside "
        "its CSV by default.",
    ),
    options.as_json,
)
_shared = options.together(
    options.preset(help="The base configuration: a preset, a TOML file or a gemmini_params.h."),
    options.repeated(
        "--set",
        "settings",
        metavar="KEY=VALUE,...",
        help="The values to try for one parameter. The sweep runs every combination.",
    ),
    click.option(
        "-o",
        "--output",
        "--csv",
        type=options.OUTPUT,
        default="sweep.csv",
        show_default=True,
        metavar="FILE.csv",
        help="Save a row for each point. If the file holds part of this sweep, run only the rest.",
    ),
    options.repeated(
        "--save",
        type=options.OUTPUT,
        metavar="FILE",
        help="Save the best configuration, as TOML, a header (.h) or Chisel (.scala).",
    ),
    options.costs,
    click.option("--restart", is_flag=True, help="Overwrite the CSV and plot; do not resume."),
    options.workers,
    click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at ADDRESS."),
    _shown,
)


@click.group(
    "sweep", cls=OperatorOrFile, fallback=lambda _: "net", subcommand_metavar="WORKLOAD ..."
)
def sweep() -> None:
    """Tune and time workloads on a grid of configurations, and choose the best.

    It writes a CSV of the points, and a page with their time, energy and area.

    \b
    gemmini-sim sweep matmul 512 512 512 --set dim=8,16,32 --set dram_latency=32,100
    gemmini-sim sweep resnet50 mobilenetv2 --set dim=16,32 --set l2_kib=256,512 --max-area 2

    For the options, see `gemmini-sim sweep net --help`.
    """


def _add(kind: str, own_options: options.Decorator) -> None:
    def command(**given: Any) -> Status:
        from gemmini_cli._sweep_run import run

        return run(kind, given)

    optional = " The word `net` may be left out, and several networks may be named." * (
        kind == "net"
    )
    sweep.command(
        kind,
        cls=SimulatorCommand,
        help=f"Sweep the workload that `gemmini-sim {kind}` runs.{optional}",
        context_settings={"ignore_unknown_options": kind == "matmul"},
    )(own_options(_shared(command)))


_add("matmul", matmul_options)
_add("conv", conv_options)
_add(
    "net",
    options.together(network_options, click.argument("others", nargs=-1, metavar="[FILE]...")),
)


@sweep.command(cls=SimulatorCommand)
@click.argument("file", type=options.INPUT, metavar="FILE.csv")
@_shown
def show(**given: Any) -> Status:
    """Show a sweep's file, from this release or an earlier one, without running anything."""
    from gemmini_cli._sweep_run import show

    return show(**given)
