"""Files in the cache folder. One that is damaged or cannot be written costs only time."""

import os
import zlib
from contextlib import suppress
from pathlib import Path

from gemmini_sim._files import write_atomically

_CHECK_BYTES = 4


def sealed(contents: bytes) -> bytes:
    """The contents after their checksum, as `read_sealed` expects them."""
    return zlib.crc32(contents).to_bytes(_CHECK_BYTES) + contents


def read_sealed(path: str | Path) -> bytes | None:
    """A file's contents, or None if it is missing or damaged."""
    try:
        with open(path, "rb", buffering=0) as stream:  # noqa: PTH123
            stored = stream.readall()
    except OSError:
        return None
    check, contents = int.from_bytes(stored[:_CHECK_BYTES]), stored[_CHECK_BYTES:]
    return contents if contents and zlib.crc32(contents) == check else None


def write_sealed(path: Path, contents: bytes, most_bytes: int) -> None:
    """Write a file whole or not at all, and keep its folder within about `most_bytes`."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        # Listing the folder at every write would cost more than the write. By this chance it is
        # listed about once for each sixteenth of its limit.
        if int.from_bytes(os.urandom(8)) % most_bytes < 16 * len(contents):
            _trim(path.parent, most_bytes)
        with write_atomically(path) as stream:
            stream.write(sealed(contents))


def _trim(folder: Path, most_bytes: int) -> None:
    """Delete the files that have gone unused for longest."""
    files = []
    for path in folder.iterdir():
        with suppress(OSError):
            status = path.stat()
            files.append((max(status.st_atime, status.st_mtime), status.st_size, path))
    for _, size, path in sorted(files, reverse=True):
        most_bytes -= size
        if most_bytes < 0:
            with suppress(OSError):
                path.unlink()
