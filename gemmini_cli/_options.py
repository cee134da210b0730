"""The options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Any], Any]
INPUT = click.Path(path_type=Path, readable=False)
"""An input file, which no output may replace. The code that opens it reports any error."""
OUTPUT = click.Path(path_type=Path, readable=False)

as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
record = click.option(
    "--record", type=OUTPUT, metavar="FILE.npz", help="Record the run for `replay` and `disasm`."
)
workers = click.option(
    "--workers",
    type=click.IntRange(min=1),
    metavar="N",
    help="The most local processes to use. It changes no result.  [default: one for each core]",
)
preset = partial(
    click.option, "--config", "preset", default="default", show_default=True, metavar="PRESET|FILE"
)


def together(*decorators: Decorator) -> Decorator:
    """Several options as one decorator. The help lists them in this order."""
    return lambda command: reduce(lambda inner, each: each(inner), reversed(decorators), command)


def repeated(*names: str, help: str, **settings: Any) -> Decorator:
    """An option that may be given several times, and whose help says so."""
    return click.option(*names, multiple=True, help=f"{help} May be repeated.", **settings)


def hazards(default: str) -> Decorator:
    return click.option(
        "--hazards",
        type=click.Choice(["raise", "warn", "stale", "off"]),
        default=default,
        show_default=True,
        help="What a race does. raise: stop with status 3. warn: report it and go on. stale: as "
        "warn, but a read that lacks a fence gets the old bytes. off: do not check.",
    )


costs = click.option(
    "--costs",
    type=INPUT,
    metavar="FILE.toml",
    help="Your own energies and areas, in place of those that `gemmini-sim costs` prints.",
)
reporting = together(
    click.option("--profile", is_flag=True, help="Say where the cycles went, and what to change."),
    costs,
    click.option("--trace", type=OUTPUT, metavar="FILE.json", help="Save a trace for Perfetto."),
    click.option("--html", type=OUTPUT, metavar="FILE", help="Save the report as an HTML page."),
)
findings = together(
    repeated(
        "--ignore",
        metavar="KIND[:FUNCTION]",
        help="Drop findings of this kind, or only those in this function of a binary.",
    ),
    click.option("--verbose", is_flag=True, help="Print warnings within a hardware loop in full."),
)
configuration = together(
    preset(
        help="The hardware: default, chipyard, lean, fp32, bf16, fp16, a TOML file or a "
        "gemmini_params.h."
    ),
    repeated(
        "--set",
        "settings",
        metavar="KEY=VALUE",
        help="Change one parameter of the configuration, such as dram_latency=100 or dataflow=ws.",
    ),
)


def input_files() -> list[Path]:
    """The input files that the running command's options and arguments name."""
    context = click.get_current_context()
    files: list[Path] = []
    for parameter in context.command.params:
        if parameter.type is INPUT or parameter.name in ("preset", "source", "others"):
            given = context.params.get(parameter.name or "") or ()
            files += map(Path, given if isinstance(given, tuple) else [given])
    return files
