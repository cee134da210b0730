"""The options that several commands share."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from gemmini_cli._status import note

if TYPE_CHECKING:
    from gemmini_sim import Config

Function = TypeVar("Function", bound=Callable[..., Any])
INPUT = click.Path(path_type=Path, readable=False)
"""Whoever opens it says what is wrong with it. No output of the command may replace it."""
OUTPUT = click.Path(path_type=Path, readable=False)

as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
record = click.option(
    "--record", type=OUTPUT, metavar="FILE.npz", help="Save the run, for `gemmini-sim replay`."
)


def together(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Several options as one decorator. The help lists them in this order."""
    return lambda command: reduce(lambda inner, each: each(inner), reversed(decorators), command)


trace_files = together(
    click.option("--trace", type=OUTPUT, metavar="FILE.json", help="Save a trace for Perfetto."),
    click.option("--html", type=OUTPUT, metavar="FILE", help="Save a page of where the time goes."),
)
"""What `PictureFiles` takes."""


def hazards(default: str) -> Callable[[Function], Function]:
    return click.option(
        "--hazards",
        type=click.Choice(["raise", "warn", "stale", "off"]),
        default=default,
        show_default=True,
        help="On a race: stop, report it, report it and return the old bytes, or do not check.",
    )


findings = together(
    click.option(
        "--ignore",
        multiple=True,
        metavar="KIND[:FUNCTION]",
        help="Drop findings of a kind, or only those from a binary's function. May be repeated.",
    ),
    click.option("--verbose", is_flag=True, help="Print warnings within a hardware loop in full."),
)


def input_files() -> list[Path]:
    """Those that the running command's options and arguments name."""
    context = click.get_current_context()
    files: list[Path] = []
    for parameter in context.command.params:
        if parameter.type is INPUT or parameter.name in ("preset", "source"):
            given = context.params.get(parameter.name or "") or ()
            files += map(Path, given if isinstance(given, tuple) else [given])
    return files


def configuration(command: Function) -> Function:
    """Add `--config` and `--set`, whose values `load_config` takes."""
    command = click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="KEY=VALUE",
        help="Change one parameter, such as dram_latency=100 or dataflow=ws. May be repeated.",
    )(command)
    return click.option(
        "--config",
        "preset",
        default="default",
        show_default=True,
        metavar="PRESET|FILE",
        help="The build: default, lean, fp32, bf16, a TOML file or a gemmini_params.h.",
    )(command)


def load_config(preset: str, settings: tuple[str, ...]) -> Config:
    """The build that `--config` and `--set` describe. A file's warnings go to stderr."""
    with warnings.catch_warnings(record=True, action="always") as remarks:
        config = _preset_or_file(preset).replace(**dict(map(parse_setting, settings)))
    for remark in remarks or ():
        note(f"warning: {remark.message}")
    return config


def _preset_or_file(name: str) -> Config:
    from gemmini_sim import Config, GemminiError

    try:
        return Config.preset(name)
    except GemminiError as no_preset:
        try:
            return Config.load(name)
        except GemminiError as error:
            if name.isidentifier() and isinstance(error.__cause__, FileNotFoundError):
                raise GemminiError(f"{no_preset}, and no file has that name") from error
            raise


def parse_setting(text: str) -> tuple[str, int | str]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise click.UsageError(f"--set takes KEY=VALUE, not {text!r}")
    try:
        return key, int(value, 16 if value.lower().startswith("0x") else 10)
    except ValueError:
        # `Config` knows what each parameter takes, and says so.
        word = value.strip("\"'").lower()
        return key, {"true": True, "false": False}.get(word, word)
