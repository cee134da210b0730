"""How a command ends, and what it says on stderr."""

from enum import IntEnum

import click


class Status(IntEnum):
    FINE = 0
    WRONG_RESULT = 1
    BAD_INPUT = 2
    HAZARD = 3
    INTERRUPTED = 130


def complain(problem: object) -> None:
    click.echo(f"error: {problem}", err=True)


def note(text: str) -> None:
    click.echo(text, err=True)
