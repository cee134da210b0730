"""Exit statuses, and messages on stderr."""

import os
import sys
from enum import IntEnum


class Status(IntEnum):
    FINE = 0
    WRONG_RESULT = 1
    BAD_INPUT = 2
    HAZARD = 3
    INTERRUPTED = 130


def usage_error(message: str) -> Exception:
    from click import UsageError

    return UsageError(message)


def complain(problem: object) -> None:
    note(f"error: {problem}")


def note(text: str) -> None:
    if sys.stderr and text.isascii() and "\x1b" not in text:
        print(text, file=sys.stderr, flush=True)
        return
    # click deals with a missing stream, its encoding and a terminal's escapes.
    from click import echo

    echo(text, err=True)


def settle_stdout() -> None:
    """Flush stdout, or discard its buffer if that fails, so Python's flush at exit cannot fail."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
