"""What a descriptor refers to, and the console as such a thing."""

import os
import struct
from typing import BinaryIO

from gemmini_sim._riscv.host import Errno, Failure

_READ_AND_WRITE = 2
_TERMINAL = os.stat_result(
    (0o020620, 0, 0, 1, 0, 0, 0, 0, 0, 0),
    {"st_rdev": 136 << 8, "st_blksize": 1024, "st_blocks": 0}
    | {"st_atime_ns": 0, "st_mtime_ns": 0, "st_ctime_ns": 0},
)


def times_of(status: os.stat_result) -> list[tuple[int, int]]:
    """The seconds and nanoseconds of a file's last access, modification and change."""
    times = status.st_atime_ns, status.st_mtime_ns, status.st_ctime_ns
    return [divmod(time, 10**9) for time in times]


def pack_stat(status: os.stat_result) -> bytes:
    """RISC-V's `struct stat`."""
    return struct.pack(
        "<2Q4IQ8xqi4x7q8x",
        *(status.st_dev, status.st_ino, status.st_mode, status.st_nlink),
        *(status.st_uid, status.st_gid, status.st_rdev),
        *(status.st_size, status.st_blksize, status.st_blocks),
        *(part for time in times_of(status) for part in time),
    )


class Stream:
    """Something open. What it cannot do raises `Failure`. An offset of None is its own."""

    flags = _READ_AND_WRITE
    """As Linux's `open` takes them."""

    def read(self, count: int, offset: int | None) -> bytes:
        raise Failure(Errno.EBADF if offset is None else Errno.ESPIPE)

    def write(self, data: bytes, offset: int | None) -> int:
        raise Failure(Errno.EBADF if offset is None else Errno.ESPIPE)

    def seek(self, offset: int, whence: int) -> int:
        raise Failure(Errno.ESPIPE)

    def truncate(self, length: int) -> None:
        raise Failure(Errno.EINVAL)

    def entries(self, room: int) -> bytes:
        """As many of a folder's next entries as fit, each a `struct linux_dirent64`."""
        raise Failure(Errno.ENOTDIR)

    def stat(self) -> os.stat_result:
        """A terminal's, so that the C library flushes its output at each newline."""
        return _TERMINAL

    def set_flags(self, flags: int) -> None:
        pass

    def sync(self) -> None:
        pass

    def duplicate(self) -> "Stream":
        """This stream, which must now be closed once more."""
        return self

    def close(self) -> None:
        pass


class Terminal(Stream):
    """One of the three standard streams. Its errors end the run, and it is never really closed."""

    def __init__(self, stream: BinaryIO, *, is_output: bool) -> None:
        self._stream, self._is_output = stream, is_output

    def read(self, count: int, offset: int | None) -> bytes:
        if self._is_output or offset is not None:
            return super().read(count, offset)
        return self._stream.readline(count)

    def write(self, data: bytes, offset: int | None) -> int:
        if not self._is_output or offset is not None:
            return super().write(data, offset)
        self._stream.write(data)
        self._stream.flush()
        return len(data)
