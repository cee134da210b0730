"""The start and the end of the process."""

import gc
import sys
from collections.abc import Sequence
from typing import NoReturn

_OBJECTS_OF_IMPORTS = 400_000


def _put_off_collection() -> None:
    """Imports make many objects and no garbage, so collecting among them only takes time."""
    usual = gc.get_threshold()

    def resume(_phase: str, _counts: object) -> None:
        gc.set_threshold(*usual)
        gc.callbacks.remove(resume)

    gc.set_threshold(_OBJECTS_OF_IMPORTS)
    gc.callbacks.append(resume)


def _status_of(arguments: Sequence[str] | None) -> int:
    from gemmini_cli._plain_run import plain_options

    if (options := plain_options(sys.argv[1:] if arguments is None else arguments)) is None:
        from gemmini_cli._group import invoke

        return invoke(arguments)
    try:
        from gemmini_cli._run_program import run_program
        from gemmini_cli._simulating import simulating

        return simulating(lambda: run_program(**options), runs_binary=True)
    except (Exception, KeyboardInterrupt) as error:  # noqa: BLE001
        from gemmini_cli._group import ending

        return ending(error)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command line, by default this process's, and exit with its status."""
    if arguments is None:
        _put_off_collection()
    status = _status_of(arguments)
    if arguments is None:
        # Python's last collections would take a fifth of a short run, to free what exit frees.
        gc.freeze()
    sys.exit(int(status))
