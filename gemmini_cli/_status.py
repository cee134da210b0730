"""How a command ends, and what it says on stderr."""

import os
import sys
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


def settle_stdout() -> None:
    """Drop what stdout cannot take, or Python fails again as it flushes it on exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
