"""The group of commands."""

import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from gemmini_cli._call import call
from gemmini_cli._compile import compile_group
from gemmini_cli._conv import conv
from gemmini_cli._disasm import disasm
from gemmini_cli._matmul import matmul
from gemmini_cli._net import net
from gemmini_cli._replay import replay
from gemmini_cli._run import run
from gemmini_cli._status import Status, complain, note
from gemmini_cli._sweep import sweep


@click.group(
    commands=[call, compile_group, conv, disasm, matmul, net, replay, run, sweep],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="gemmini-sim")
def _cli() -> None:
    """Compile kernels for the Gemmini accelerator, and simulate their values, cycles and races.

    Exit status: 0 success, 1 wrong result, 2 bad input, 3 stopped by a race, 130 interrupted.
    """


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command line, by default this process's, and exit with its status."""
    try:
        status = _cli.main(arguments, "gemmini-sim", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = Status.BAD_INPUT
    except click.ClickException as error:
        complain(error.format_message())
        status = Status.BAD_INPUT
    except click.Abort:
        note("interrupted")
        status = Status.INTERRUPTED
    sys.exit(int(status))
