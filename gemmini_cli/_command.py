"""The click classes that the commands share."""

from collections.abc import Callable
from typing import Any

import click

from gemmini_cli._status import Status, complain, note, settle_stdout


class SimulatorCommand(click.Command):
    """A command that announces the simulator's compilation, and turns errors into status 2."""

    def invoke(self, ctx: click.Context) -> Any:
        from gemmini_sim import GemminiError
        from gemmini_sim._host import on_compile, shared_compilation

        announced: list[str] = []

        def announce(entry: str) -> None:
            if not announced:
                note("compiling the simulator for this computer; later runs start at once")
            announced.append(entry)

        try:
            with on_compile(announce), shared_compilation():
                return super().invoke(ctx)
        except GemminiError as error:
            complain(error)
        except MemoryError:
            complain("this computer does not have enough memory for that")
        except BrokenPipeError:
            raise  # click ends quietly.
        except OSError as error:
            complain(f"the output or a temporary file failed: {error}")
            settle_stdout()
        return Status.BAD_INPUT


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
