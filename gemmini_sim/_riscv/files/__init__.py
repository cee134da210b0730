"""A program's descriptors, and the system calls on files that a process and HTIF share.

Most programs only print, so what deals with the computer's files is imported on first use.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from gemmini_sim._errors import GemminiError
from gemmini_sim._isa.encoding import signed
from gemmini_sim._riscv.files.streams import Stream, Terminal, pack_stat
from gemmini_sim._riscv.host import BadAddress, Console, Errno, Failure, Memory

if TYPE_CHECKING:
    from gemmini_sim._riscv.files.paths import Paths

MOST_DESCRIPTORS = 128
"""As in pk. It also leaves the simulator some of the computer's own."""
_CHUNK_BYTES = 1 << 20
_MOST_VECTORS = 1024
_DUPLICATE, _GET_CLOSE_ON_EXEC, _SET_CLOSE_ON_EXEC, _GET_FLAGS, _SET_FLAGS = range(5)
_DUPLICATE_CLOSING_ON_EXEC = 1030
PATH_CALLS = frozenset({
    "openat", "newfstatat", "statx", "faccessat", "faccessat2", "readlinkat", "mkdirat",
    "unlinkat", "renameat", "renameat2", "linkat", "truncate", "getcwd", "chdir", "fchdir",
})  # fmt: skip


class Files:
    """What a program has open: at first the console, as descriptors 0 to 2.

    Its paths reach the current folder and `mounts`. Nothing that it writes is buffered.
    """

    def __init__(
        self,
        memory: Memory,
        console: Console,
        mounts: Sequence[str | os.PathLike[str]],
        warn: Callable[[str], None],
    ) -> None:
        self.memory, self.warn = memory, warn
        self.streams: dict[int, Stream] = {
            number: Terminal(stream, is_output=number > 0) for number, stream in enumerate(console)
        }
        self._mounts = [os.fspath(mount) for mount in mounts]
        for mount in self._mounts:
            if not os.path.isdir(mount):  # noqa: PTH112
                raise GemminiError(f"cannot mount {mount!r}: it is not a folder")

    @cached_property
    def _paths(self) -> Paths:
        from gemmini_sim._riscv.files.paths import Paths

        return Paths(self, self._mounts)

    def close_all(self) -> None:
        while self.streams:
            self.streams.popitem()[1].close()

    def stream(self, descriptor: int) -> Stream:
        if (stream := self.streams.get(descriptor % 2**32)) is None:
            raise Failure(Errno.EBADF)
        return stream

    def free_descriptor(self, lowest: int = 0) -> int:
        for descriptor in range(lowest, MOST_DESCRIPTORS):
            if descriptor not in self.streams:
                return descriptor
        raise Failure(Errno.EMFILE)

    def call(self, name: str, a: int, b: int, c: int, d: int = 0, e: int = 0) -> int | None:
        """The result of a call with Linux's arguments, or None if it is not one on files."""
        match name:
            case "write":
                return self._write(self.stream(a), b, c, None)
            case "read":
                return self.read(self.stream(a), b, c, None)
            case "pwrite64":
                return self._write(self.stream(a), b, c, signed(d))
            case "pread64":
                return self.read(self.stream(a), b, c, signed(d))
            case "writev" | "readv" | "pwritev" | "preadv":
                move = self._write if "write" in name else self.read
                offset = signed(d) if name.startswith("p") else None
                return self._vectored(move, self.stream(a), b, c, offset)
            case "lseek":
                return self.stream(a).seek(signed(b), c % 2**32)
            case "fstat":
                self.memory.write(b, pack_stat(self.stream(a).stat()))
            case "ftruncate":
                self.stream(a).truncate(signed(b))
            case "getdents64":
                stream = self.stream(a)
                self.memory.write(b, entries := stream.entries(c % 2**32))
                return len(entries)
            case "fsync" | "fdatasync":
                self.stream(a).sync()
            case "ioctl":
                self.stream(a)
                return -Errno.ENOTTY
            case "close":
                self.stream(a).close()
                del self.streams[a % 2**32]
            case "dup":
                return self._duplicate(self.stream(a), self.free_descriptor())
            case "dup3" if a % 2**32 == b % 2**32:
                return -Errno.EINVAL
            case "dup3":
                return self._duplicate(self.stream(a), b % 2**32)
            case "fcntl":
                return self._control(self.stream(a), b % 2**32, c % 2**32)
            case _:
                return self._paths.call(name, a, b, c, d, e) if name in PATH_CALLS else None
        return 0

    def _write(self, stream: Stream, address: int, length: int, offset: int | None) -> int:
        self.memory.check(address, length)
        done = 0
        while True:
            chunk = self.memory.read(address + done, min(length - done, _CHUNK_BYTES))
            written = stream.write(chunk, None if offset is None else offset + done)
            done += written
            if done == length or written < len(chunk):
                return done

    def read(self, stream: Stream, address: int, length: int, offset: int | None) -> int:
        """Read into memory, at an offset or at the stream's own. Gives the bytes read."""
        # A program may ask for more than its buffer holds, if it knows that the file is shorter.
        if length and not (length := min(length, self.memory.room(address))):
            raise BadAddress(address)
        done = 0
        while True:
            count = min(length - done, _CHUNK_BYTES)
            chunk = stream.read(count, None if offset is None else offset + done)
            self.memory.write(address + done, chunk)
            done += len(chunk)
            if done == length or len(chunk) < count:
                return done

    def _vectored(
        self,
        move: Callable[[Stream, int, int, int | None], int],
        stream: Stream,
        table: int,
        count: int,
        offset: int | None,
    ) -> int:
        if count > _MOST_VECTORS:
            return -Errno.EINVAL
        words, total = self.memory.words(table, 2 * count), 0
        for address, length in zip(words[::2], words[1::2], strict=True):
            moved = move(stream, address, length, None if offset is None else offset + total)
            total += moved
            if moved < length:
                break
        return total

    def _duplicate(self, stream: Stream, descriptor: int) -> int:
        if descriptor >= MOST_DESCRIPTORS:
            return -Errno.EBADF
        replaced, self.streams[descriptor] = self.streams.get(descriptor), stream.duplicate()
        if replaced is not None:
            replaced.close()
        return descriptor

    def _control(self, stream: Stream, command: int, argument: int) -> int:
        if command in (_DUPLICATE, _DUPLICATE_CLOSING_ON_EXEC):
            return self._duplicate(stream, self.free_descriptor(argument))
        if command == _GET_FLAGS:
            return stream.flags
        if command == _SET_FLAGS:
            stream.set_flags(argument)
        elif command not in (_GET_CLOSE_ON_EXEC, _SET_CLOSE_ON_EXEC):
            self.warn(f"fcntl's command {command} is not modelled, so it returns EINVAL")
            return -Errno.EINVAL
        return 0
