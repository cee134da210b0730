"""A file or folder of the computer that a program has open."""

import errno
import fcntl
import os
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gemmini_sim._riscv.files.streams import Stream
from gemmini_sim._riscv.host import Errno, Failure

# The flags of RISC-V Linux's `open`, which need not be this computer's.
CREATE, EXCLUSIVE, NO_FOLLOW = 0o100, 0o200, 0o400000
_ACCESS, _TRUNCATE, _APPEND, _NON_BLOCKING = 3, 0o1000, 0o2000, 0o4000
_SYNCHRONOUS, _DIRECTORY, _NAMELESS = 0o10000, 0o200000, 0o20000000
_HOST_FLAGS = {
    CREATE: os.O_CREAT,
    EXCLUSIVE: os.O_EXCL,
    _TRUNCATE: os.O_TRUNC,
    _APPEND: os.O_APPEND,
    _NON_BLOCKING: os.O_NONBLOCK,
    _SYNCHRONOUS: os.O_SYNC,
    _DIRECTORY: os.O_DIRECTORY,
}
_CHANGEABLE = _APPEND | _NON_BLOCKING
_ENTRY_HEAD = struct.Struct("<QqHB")


@contextmanager
def as_failures() -> Iterator[None]:
    """Turn this computer's errors into the program's."""
    try:
        yield
    except OSError as error:
        raise Failure(
            getattr(Errno, errno.errorcode.get(error.errno or 0, ""), Errno.EIO)
        ) from None
    except OverflowError:
        raise Failure(Errno.EINVAL) from None


def _host_flags(flags: int) -> int:
    return flags & _ACCESS | sum(theirs for ours, theirs in _HOST_FLAGS.items() if flags & ours)


class OpenFile(Stream):
    def __init__(self, path: Path, flags: int, mode: int) -> None:
        """Open a path that has been checked, and has no link in it."""
        if flags & _NAMELESS:
            raise Failure(Errno.EOPNOTSUPP)
        self.path, self.flags = path, flags & ~(CREATE | EXCLUSIVE | _TRUNCATE)
        self._descriptor = os.open(path, _host_flags(flags) | os.O_NOFOLLOW | os.O_NOCTTY, mode)
        self._users = 1
        self.is_folder = stat.S_ISDIR(self.stat().st_mode)
        self._names: list[str] = []
        self._next_name = 0

    @as_failures()
    def read(self, count: int, offset: int | None) -> bytes:
        if offset is None:
            return os.read(self._descriptor, count)
        return os.pread(self._descriptor, count, offset)

    @as_failures()
    def write(self, data: bytes, offset: int | None) -> int:
        if offset is None:
            return os.write(self._descriptor, data)
        return os.pwrite(self._descriptor, data, offset)

    @as_failures()
    def seek(self, offset: int, whence: int) -> int:
        if not self.is_folder:
            return os.lseek(self._descriptor, offset, whence)
        offset += self._next_name if whence == os.SEEK_CUR else 0
        if offset < 0 or whence > os.SEEK_CUR:
            raise Failure(Errno.EINVAL)
        self._next_name = offset
        return offset

    @as_failures()
    def truncate(self, length: int) -> None:
        os.ftruncate(self._descriptor, length)

    @as_failures()
    def entries(self, room: int) -> bytes:
        if self._next_name == 0 or not self._names:
            # In order, so that a run does not depend on the file system's.
            self._names = [".", "..", *sorted(os.listdir(self._descriptor))]  # noqa: PTH208
        entries = bytearray()
        while self._next_name < len(self._names):
            entry = self._entry(self._names[self._next_name])
            if len(entries) + len(entry) > room:
                if not entries:
                    raise Failure(Errno.EINVAL)
                break
            entries += entry
            self._next_name += 1
        return bytes(entries)

    def _entry(self, name: str) -> bytes:
        """Nothing, if the file has gone since the folder was listed."""
        try:
            # The parent may be out of bounds, so the folder itself stands in for it.
            status = os.lstat("." if name == ".." else name, dir_fd=self._descriptor)
        except FileNotFoundError:
            return b""
        text = os.fsencode(name)
        length = (_ENTRY_HEAD.size + len(text) + 8) & -8
        head = _ENTRY_HEAD.pack(status.st_ino, self._next_name + 1, length, status.st_mode >> 12)
        return (head + text).ljust(length, b"\0")

    @as_failures()
    def stat(self) -> os.stat_result:
        return os.fstat(self._descriptor)

    @as_failures()
    def set_flags(self, flags: int) -> None:
        self.flags = self.flags & ~_CHANGEABLE | flags & _CHANGEABLE
        fcntl.fcntl(self._descriptor, fcntl.F_SETFL, _host_flags(self.flags))

    @as_failures()
    def sync(self) -> None:
        os.fsync(self._descriptor)

    def duplicate(self) -> Stream:
        self._users += 1
        return self

    def close(self) -> None:
        self._users -= 1
        if self._users == 0:
            # The descriptor is released even if this fails.
            with suppress(OSError):
                os.close(self._descriptor)
