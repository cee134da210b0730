"""`gemmini-sim config`."""

from pathlib import Path

import click

from gemmini_cli import _options as options
from gemmini_cli._command import SimulatorCommand
from gemmini_cli._configuration import load_config
from gemmini_cli._status import Status


@click.command(cls=SimulatorCommand)
@click.argument("source", required=False, metavar="[PRESET|FILE]")
@options.configuration
@click.option(
    "--emit",
    "--format",
    "form",
    type=click.Choice(["toml", "header", "chisel"]),
    help="The form to write.  [default: header for -o FILE.h, chisel for FILE.scala, or else toml]",
)
@click.option("-o", "--output", type=options.OUTPUT, metavar="FILE", help="Save it to a file.")
def config(
    source: str | None,
    preset: str,
    settings: tuple[str, ...],
    form: str | None,
    output: Path | None,
) -> Status:
    """Print a configuration as TOML, as a gemmini_params.h, or as Chisel for Chipyard."""
    from gemmini_cli._outputs import check_outputs
    from gemmini_sim._config import form_of, format_config
    from gemmini_sim._files import open_output

    given = click.get_current_context().get_parameter_source("preset")
    if source is not None and given is not click.core.ParameterSource.DEFAULT:
        raise click.UsageError(f"{source} and --config both name a configuration; give one")
    check_outputs({"-o": output})
    chosen = load_config(preset if source is None else source, settings)
    text = format_config(chosen, form or form_of(output or ""))
    if output is None:
        click.echo(text, nl=False)
    else:
        with open_output(output) as stream:
            stream.write(text.encode())
    return Status.FINE
