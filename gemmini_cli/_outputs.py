"""Check output paths before a run."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from gemmini_cli._options import input_files
from gemmini_sim import GemminiError


def _check_writable(path: Path) -> None:
    """Refuse an output that is bound to fail, before any time is spent on the run."""
    try:
        target = path if path.exists() else path.resolve().parent
        if path.is_dir():
            reason = "it is a directory"
        elif not path.exists() and not target.is_dir():
            reason = f"there is no directory {target}"
        elif not os.access(target, os.W_OK):
            reason = "permission denied"
        else:
            return
    except (OSError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or str(error)
    raise GemminiError(f"cannot write {path}: {reason}")


def _identity(path: Path) -> object:
    """A key that is equal for two names of one file, whether or not the file exists yet."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def check_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[Path] = ()) -> None:
    """Refuse outputs that cannot be written, or that would replace each other or an input.

    `outputs` is keyed by option. `inputs` adds to the input files that `input_files` finds.
    """
    files = filter(os.path.exists, (*input_files(), *inputs))
    taken = dict.fromkeys(map(_identity, files), "the input")
    for option, path in outputs.items():
        if path is None:
            continue
        _check_writable(path)
        owner = taken.setdefault(_identity(path), option)
        if owner != option and (path.is_file() or not path.exists()):
            raise GemminiError(f"{option} and {owner} are the same file, {path}")
