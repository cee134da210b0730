"""Where caches live, and how files are written so that a failure leaves no half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from gemmini_sim._errors import GemminiError


def cache_directory() -> Path:
    """`$GEMMINI_SIM_CACHE`, or the user's cache folder. It may not exist yet."""
    if chosen := os.environ.get("GEMMINI_SIM_CACHE"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("gemmini-sim")


def _standard_descriptor(path: Path) -> int | None:
    """1 or 2, if `path` is where this process's stdout or stderr goes."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only if the block ends without an error."""
    if (descriptor := _standard_descriptor(path)) is not None:
        # /dev/stdout may lead to a plain file. Replacing that would lose all other output.
        with os.fdopen(descriptor, "wb", closefd=False) as stream:
            yield stream
        return
    if path.exists() and not path.is_file():
        # A pipe or a device must be written to, not replaced.
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    draft = path.with_name(f".{path.name[:100]}.{os.urandom(6).hex()}")
    try:
        with draft.open("xb") as stream:
            yield stream
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def open_output(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """`write_atomically` for a file that the user named: a failure is a `GemminiError`."""
    try:
        with write_atomically(Path(path)) as stream:
            yield stream
    except OSError as error:
        raise GemminiError(f"cannot write {path}: {error.strerror}") from None
