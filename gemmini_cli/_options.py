"""The options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from gemmini_sim import Config

Function = TypeVar("Function", bound=Callable[..., Any])
FILE = click.Path(path_type=Path, readable=False)
"""Whoever opens it says what is wrong with it."""

as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
record = click.option(
    "--record", type=FILE, metavar="FILE.npz", help="Save the run, for `gemmini-sim replay`."
)


def hazards(default: str) -> Callable[[Function], Function]:
    return click.option(
        "--hazards",
        type=click.Choice(["raise", "warn", "stale", "off"]),
        default=default,
        show_default=True,
        help="On a race: stop, report it, report it and return the old bytes, or do not check.",
    )


def configuration(command: Function) -> Function:
    """Add `--config` and `--set`, whose values `load_config` takes."""
    command = click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="KEY=VALUE",
        help="Change one parameter, such as dram_latency=100. May be repeated.",
    )(command)
    return click.option(
        "--config",
        "preset",
        default="default",
        show_default=True,
        metavar="PRESET",
        help="The build of Gemmini to simulate.",
    )(command)


def load_config(preset: str, settings: tuple[str, ...]) -> Config:
    from gemmini_sim import Config

    return Config.preset(preset).replace(**dict(map(_setting, settings)))


def _setting(text: str) -> tuple[str, int | str]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise click.UsageError(f"--set takes KEY=VALUE, not {text!r}")
    try:
        return key, int(value, 16 if value.lower().startswith("0x") else 10)
    except ValueError:
        # `Config` knows what each parameter takes, and says so.
        return key, value
