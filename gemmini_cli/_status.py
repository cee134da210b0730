"""Exit statuses, and messages on stderr."""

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
    """Flush stdout, or discard its buffer if that fails, so Python's flush at exit cannot fail."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
