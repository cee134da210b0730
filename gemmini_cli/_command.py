"""The click classes that the commands share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click

from gemmini_cli._simulating import simulating


class SimulatorCommand(click.Command):
    """A command that announces the simulator's compilation, and turns errors into status 2."""

    def invoke(self, ctx: click.Context) -> Any:
        return simulating(partial(super().invoke, ctx), runs_binary=self.name == "run")


class OperatorOrFile(click.Group):
    """A group whose subcommand may follow options, or be left out for `fallback` to choose."""

    def __init__(self, *args: Any, fallback: Callable[[list[str]], str], **settings: Any) -> None:
        super().__init__(*args, **settings)
        self._fallback = fallback

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for n, word in enumerate(args):
            if word in self.commands and (n == 0 or args[n - 1] not in ("-o", "--output")):
                return super().parse_args(ctx, [word, *args[:n], *args[n + 1 :]])
        asks_for_help = not args or args[0] in ctx.help_option_names
        return super().parse_args(ctx, args if asks_for_help else [self._fallback(args), *args])
