"""Where caches live, and how files are written so that a failure leaves no half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def cache_directory() -> Path:
    """`$GEMMINI_SIM_CACHE`, or the user's cache folder. It may not exist yet."""
    if chosen := os.environ.get("GEMMINI_SIM_CACHE"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("gemmini-sim")


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only if the block ends without an error."""
    if path.exists() and not path.is_file():
        # A pipe or a device such as /dev/stdout must be written to, not replaced.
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
