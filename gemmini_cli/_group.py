"""The group of commands."""

from collections.abc import Sequence
from importlib import import_module

import click

from gemmini_cli._status import Status, complain, note

_COMMANDS = (
    "call",
    "compile",
    "config",
    "conv",
    "costs",
    "disasm",
    "matmul",
    "net",
    "quantize",
    "replay",
    "run",
    "sweep",
)


class _Commands(click.Group):
    """Imports a command's module only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # For a name that is unknown, click suggests one of those that have been added.
        for name in [cmd_name] if cmd_name in _COMMANDS else _COMMANDS:
            module = import_module(f"gemmini_cli._{name}")
            self.add_command(getattr(module, "compile_group" if name == "compile" else name))
        return super().get_command(ctx, cmd_name)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="gemmini-sim")
def cli() -> None:
    """Compile kernels for the Gemmini accelerator, and simulate their values, cycles and races.

    Exit status: 0 success, 1 wrong result, 2 bad input, 3 stopped by a race, 130 interrupted.
    """


def invoke(arguments: Sequence[str] | None, command: click.Command = cli) -> int:
    """Run a command line through click, and return its status."""
    try:
        status = command.main(arguments, "gemmini-sim", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = Status.BAD_INPUT
    except click.ClickException as error:
        complain(error.format_message())
        status = Status.BAD_INPUT
    except click.Abort:
        note("interrupted")
        status = Status.INTERRUPTED
    return int(status)


def ending(error: BaseException) -> int:
    """The status for an error, as if it had come from within a command. Others are raised."""

    def fail() -> None:
        raise error

    return invoke([], click.Command(None, callback=fail))
