"""Where caches live, how files are read within a limit, and how they are written whole."""

import math
import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

from gemmini_sim._errors import GemminiError

_CHUNK_BYTES = 16 << 20
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_path = cache(Path)


def cache_directory() -> Path:
    """`$GEMMINI_SIM_CACHE`, or the user's cache folder. It may not exist yet."""
    if chosen := os.environ.get("GEMMINI_SIM_CACHE"):
        return _path(chosen)
    if sys.platform == "linux":
        # As platformdirs has it, which takes 5 ms to import.
        folder = os.environ.get("XDG_CACHE_HOME", "").strip()
        if not folder.startswith("/"):
            folder = os.path.expanduser("~/.cache")  # noqa: PTH111
        if folder.startswith("/"):
            return _path(f"{folder}/gemmini-sim")
    import platformdirs

    try:
        return platformdirs.user_cache_path("gemmini-sim")
    except RuntimeError:
        # A user with no home gets no cache: others could put machine code in a shared folder.
        return Path(os.devnull)


def read_bytes(path: Path, most_bytes: int, magic: bytes = b"") -> bytes:
    """The bytes of a file or a pipe. If it does not begin with `magic`, only its first few."""
    try:
        with path.open("rb") as stream:
            parts, status = [stream.read(len(magic))], os.fstat(stream.fileno())
            size = len(parts[0])
            if parts[0] != magic:
                return parts[0]
            while max(size, status.st_size) <= most_bytes:
                if not (part := stream.read(min(_CHUNK_BYTES, most_bytes + 1 - size))):
                    return b"".join(parts)
                parts.append(part)
                size += len(part)
    except OSError as error:
        raise GemminiError(f"cannot read {path}: {error.strerror}") from error
    raise GemminiError(f"{path} is larger than the limit of {most_bytes:,} bytes")


def _is_source_text(text: str) -> bool:
    """Every text format here has ASCII syntax and no NUL. A blank file is text too."""
    return "\0" not in text and re.search(r"[\t-~]{2}|\A\s*[!-~]?\Z", text) is not None


def read_text(path: Path, most_bytes: int) -> str:
    """A file's text, with plain newlines and spaces. An empty or a binary file is refused."""
    from charset_normalizer import from_bytes

    # Code and tables do not look like prose, so no reading is rejected for being untidy.
    readings = from_bytes(read_bytes(path, most_bytes), cp_isolation=_ENCODINGS, threshold=math.inf)
    texts = (str(each) for reading in readings for each in (reading, *reading.submatch))
    text = next(filter(_is_source_text, texts), None)
    if text is None:
        known = "UTF-8, UTF-16, UTF-32 or Windows-1252"
        raise GemminiError(f"{path} is not a text file in {known}, or is cut short")
    text = re.sub("[\ufeff\u200b]", "", text).removesuffix("\x1a").replace("\xa0", " ")
    if not text.strip():
        raise GemminiError(f"{path} is empty")
    return re.sub(r"\r{1,2}\n|\r", "\n", text)


def check_archive(path: str | os.PathLike[str], most_bytes: int) -> int:
    """A zip archive's size. An archive is read from its end, so pipes and devices are refused."""
    status = Path(path).stat()
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        raise GemminiError("it is a pipe or a device, and a zip archive must be a plain file")
    if status.st_size > most_bytes:
        raise GemminiError(f"it is larger than the limit of {most_bytes:,} bytes")
    return status.st_size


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
    path = Path(os.path.realpath(path))
    draft = path.with_name(f".{path.name[:100]}.{os.urandom(6).hex()}")
    try:
        with draft.open("xb") as stream:
            with suppress(OSError):
                # A file that its owner made private stays so.
                draft.chmod(path.stat().st_mode & 0o777)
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
        raise GemminiError(f"cannot write {path}: {error.strerror or error}") from None
