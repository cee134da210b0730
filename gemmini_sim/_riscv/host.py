"""What the HTIF and Linux environments share: memory access, a console, and exit."""

import struct
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

from gemmini_sim._riscv.core import Core
from gemmini_sim._riscv.core.state import PAGE_BITS, PAGE_BYTES

CURRENT_FOLDER, KEEP_LINK, EMPTY_PATH = -100, 0x100, 0x1000
"""Linux's AT_FDCWD, AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH."""


class Errno:
    """Linux's error numbers, which may differ from those of the computer that runs Python."""

    EPERM, ENOENT, EIO, ENXIO, EBADF, EAGAIN, ENOMEM, EACCES = 1, 2, 5, 6, 9, 11, 12, 13
    EFAULT, EBUSY, EEXIST, EXDEV, ENODEV, ENOTDIR, EISDIR, EINVAL = 14, *range(16, 23)
    ENFILE, EMFILE, ENOTTY, ETXTBSY, EFBIG, ENOSPC, ESPIPE, EROFS, EMLINK, EPIPE = range(23, 33)
    ERANGE, ENAMETOOLONG, ENOSYS, ENOTEMPTY, ELOOP = 34, 36, 38, 39, 40
    EOVERFLOW, EOPNOTSUPP, EDQUOT = 75, 95, 122


class Failure(Exception):
    """A system call fails, and returns the negative of this `Errno`."""

    def __init__(self, errno: int) -> None:
        self.errno = errno


class Exit(Exception):
    """The program has ended."""

    def __init__(self, status: int) -> None:
        self.status = status


class BadRequest(Exception):
    """A system call or HTIF request that cannot be served. The runner adds the location."""


class BadAddress(BadRequest):
    def __init__(self, address: int) -> None:
        super().__init__(f"a request to the host points at the wild address {address:#x}")


class Memory:
    """A core's address space, as system calls see it: only mapped pages can be reached.

    Every byte that is read or changed goes through the check for races.
    """

    def __init__(self, core: Core, clear: Callable[[int, int], None]) -> None:
        self._core, self._clear = core, clear

    @property
    def ranges(self) -> list[tuple[int, int]]:
        """The starts and ends of what is mapped, in order."""
        return [(first << PAGE_BITS, end << PAGE_BITS) for first, end in self._core.mapped]

    def within(self, start: int, end: int) -> list[tuple[int, int]]:
        """The mapped parts of a range."""
        parts = ((max(low, start), min(high, end)) for low, high in self.ranges)
        return [(low, high) for low, high in parts if low < high]

    def room(self, address: int) -> int:
        """How many bytes are mapped from an address on."""
        return next((end - address for start, end in self.ranges if start <= address < end), 0)

    def map(self, start: int, end: int) -> None:
        self._core.map(start, end)

    def zero(self, start: int, end: int) -> None:
        for low, high in self.within(start, end):
            self._core.check_for_races(low, high - low, is_store=True)
            self._clear(low, high - low)
            self._core.free_frames(low, high)

    def unmap(self, start: int, end: int) -> None:
        self.zero(start, end)
        self._core.unmap(start, end)

    def forget_code(self) -> None:
        """Make the core decode every instruction again."""
        for start, end in self.ranges:
            self._core.unmap(start, end)
            self._core.map(start, end)

    def check(self, address: int, length: int) -> None:
        if not self._core.is_mapped(address, address + length):
            raise BadAddress(address)

    def read(self, address: int, length: int) -> bytes:
        self.check(address, length)
        self._core.check_for_races(address, length, is_store=False)
        return self._core.read(address, length) if length else b""

    def string(self, address: int) -> bytes:
        """The C string at an address. The search for its end stops after about a page."""
        text = b""
        while len(text) < PAGE_BYTES and b"\0" not in text:
            start = address + len(text)
            self.check(start, 1)
            text += self._core.read(start, PAGE_BYTES - start % PAGE_BYTES)
        text, end, _ = text.partition(b"\0")
        self._core.check_for_races(address, len(text + end), is_store=False)
        return text

    def write(self, address: int, data: bytes) -> None:
        self.check(address, len(data))
        if data:
            self._core.check_for_races(address, len(data), is_store=True)
            self._core.write(address, data)

    def words(self, address: int, count: int) -> tuple[int, ...]:
        return struct.unpack(f"<{count}Q", self.read(address, 8 * count))

    def write_words(self, address: int, *words: int) -> None:
        self.write(address, struct.pack(f"<{len(words)}Q", *[word % 2**64 for word in words]))


class Console(NamedTuple):
    """A program's three standard streams."""

    stdin: BinaryIO
    stdout: BinaryIO
    stderr: BinaryIO
