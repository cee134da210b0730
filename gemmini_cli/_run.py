"""`gemmini-sim run`."""

from typing import Any

import click

from gemmini_cli import _options as options
from gemmini_cli._command import SimulatorCommand
from gemmini_cli._run_program import run_program
from gemmini_cli._spike import HELP


class _RunCommand(SimulatorCommand):
    """Leaves short options to the program: click would find `-h` inside `-shape`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, ["--help"] if args[:1] == ["-h"] else args)


@click.command(
    cls=_RunCommand,
    epilog=HELP,
    context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]},
)
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[pk] PROGRAM [ARGUMENT]...")
@options.configuration
@options.hazards(default="warn")
@options.findings
@click.option("--max-cycles", type=click.IntRange(1), metavar="N", help="Fail after N cycles.")
@click.option("--report", type=options.OUTPUT, metavar="FILE", help="Save the report as JSON.")
@click.option(
    "--log",
    type=options.OUTPUT,
    metavar="FILE",
    help="Log each command and its cycles; with -l or --log-commits, the instructions instead.",
)
@click.option(
    "--mount",
    multiple=True,
    metavar="DIR",
    help="Let the program use the files under DIR, besides the current folder's. Repeatable.",
)
@options.reporting
@options.as_json
@click.option(
    "--extension",
    type=click.Choice(["gemmini"]),
    expose_value=False,
    help="Accepted so that Spike's command lines work. Gemmini is always present.",
)
@click.option(
    "--isa",
    default="rv64gc",
    metavar="ISA",
    help="The host's ISA, as in Spike. If this is not given: rv64gc with Zba, Zbb, Zbs and Zfh.",
)
def run(**given: Any) -> int:
    """Run a RISC-V binary, as `spike --extension=gemmini` does.

    Stdout and the exit status are the program's, unless the simulator stops it (status 2, 3 or
    130). The report and findings go to stderr. With `pk`, the program runs in user mode, with
    emulated system calls. Put `--` before program arguments that look like these options.
    """
    if (
        click.get_current_context().get_parameter_source("isa")
        is click.core.ParameterSource.DEFAULT
    ):
        del given["isa"]
    return run_program(**given)
