"""`gemmini-sim costs`."""

import click

from gemmini_cli._command import SimulatorCommand
from gemmini_cli._status import Status


@click.command(cls=SimulatorCommand)
def costs() -> Status:
    """Print the table of energies and areas, with its sources, to edit for --costs."""
    from gemmini_sim._report import DEFAULT_TABLE

    click.echo(DEFAULT_TABLE.read_text("utf-8"), nl=False)
    return Status.FINE
