"""What the HTIF and Linux environments share: memory access, a console, and exit."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import BinaryIO

from gemmini_sim._riscv.core import Core
from gemmini_sim._riscv.core.state import PAGE_BITS, PAGE_BYTES

_CHUNK_BYTES = 1 << 20
_STAT = struct.Struct("<2Q4I2Qq2i7q8x")
_TERMINAL_MODE, _TERMINAL_DEVICE = 0o020620, 136 << 8


class Errno(IntEnum):
    """Linux's error numbers, which may differ from those of the computer that runs Python."""

    ENOENT = 2
    EBADF = 9
    ENOMEM = 12
    EFAULT = 14
    EEXIST = 17
    ENODEV = 19
    EINVAL = 22
    EMFILE = 24
    ENOTTY = 25
    ESPIPE = 29
    ENOSYS = 38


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

    def map(self, start: int, end: int) -> None:
        self._core.map(start, end)

    def zero(self, start: int, end: int) -> None:
        for low, high in self.within(start, end):
            self._core.check_for_races(low, high - low, is_store=True)
            self._clear(low, high - low)

    def unmap(self, start: int, end: int) -> None:
        self.zero(start, end)
        self._core.unmap(start, end)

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
        self.write(address, b"".join((word % 2**64).to_bytes(8, "little") for word in words))


@dataclass(frozen=True)
class Console:
    """A program's three standard streams. Each method returns its system call's result."""

    stdin: BinaryIO
    stdout: BinaryIO
    stderr: BinaryIO

    def write(self, memory: Memory, descriptor: int, address: int, length: int) -> int:
        if descriptor not in (1, 2):
            return -Errno.EBADF
        memory.check(address, length)
        stream = self.stdout if descriptor == 1 else self.stderr
        for done in range(0, length, _CHUNK_BYTES):
            stream.write(memory.read(address + done, min(length - done, _CHUNK_BYTES)))
        stream.flush()
        return length

    def read(self, memory: Memory, descriptor: int, address: int, length: int) -> int:
        if descriptor != 0:
            return -Errno.EBADF
        memory.check(address, length)
        memory.write(address, line := self.stdin.readline(min(length, _CHUNK_BYTES)))
        return len(line)

    def stat(self, memory: Memory, descriptor: int, address: int) -> int:
        """Report a terminal, so that the C library flushes its output at each newline."""
        if descriptor > 2:
            return -Errno.EBADF
        fields = (0, 0, _TERMINAL_MODE, 1, 0, 0, _TERMINAL_DEVICE, 0, 0, 1024, 0, *[0] * 7)
        memory.write(address, _STAT.pack(*fields))
        return 0
