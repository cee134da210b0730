"""HTIF, by which a bare-metal program makes requests through the words tohost and fromhost."""

from collections.abc import Sequence

from gemmini_sim._errors import GemminiError
from gemmini_sim._riscv.calls import NAMES, unsupported
from gemmini_sim._riscv.core import Core
from gemmini_sim._riscv.elf import Image
from gemmini_sim._riscv.files import PATH_CALLS, Files
from gemmini_sim._riscv.host import (
    CURRENT_FOLDER,
    KEEP_LINK,
    BadRequest,
    Console,
    Errno,
    Exit,
    Failure,
)

RAM = range(0x8000_0000, 0x1_0000_0000)
"""The same memory map as Spike's."""

_PAYLOAD_BITS = 48
# A request's top 16 bits: the device, then its command.
_SYSTEM_CALL, _GET_CHARACTER, _PUT_CHARACTER = 0x0000, 0x0100, 0x0101
_NEGATIVE = 0xFFFF
_CHARACTER_IS_VALID = 0x100
_LINUX_ARGUMENTS = {
    **dict.fromkeys(("openat", "newfstatat", "faccessat", "readlinkat"), (0, 1, 3, 4)),
    **dict.fromkeys(("mkdirat", "unlinkat"), (0, 1, 3)),
    **dict.fromkeys(("pread64", "pwrite64", "preadv", "pwritev"), (0, 1, 2, 3)),
    **dict.fromkeys(("getcwd", "chdir"), (0, 1, 2)),
    "statx": (0, 1, 3, 4, 5),
    "renameat": (0, 1, 3, 4),
    "linkat": (0, 1, 3, 4, 6),
}
"""Which of a request's arguments Linux's call takes: in HTIF, a path is followed by its length."""


class Htif:
    """Loads a program into a core in machine mode, and serves its requests."""

    def __init__(
        self,
        image: Image,
        core: Core,
        files: Files,
        console: Console,
        argv: Sequence[bytes],
        ram: Sequence[range] | None,
    ) -> None:
        """`ram` takes the place of `RAM`, and the program must fit in it."""
        memory = files.memory
        self._image, self._memory, self._console, self._argv = image, memory, console, argv
        self._files = files
        for region in ram or [RAM]:
            memory.map(region.start, region.stop)
        for segment in image.segments:
            if ram and memory.room(segment.physical) < segment.size:
                raise GemminiError(
                    f"{image.path} has a segment of {segment.size:,} bytes at "
                    f"{segment.physical:#x}, which is not within the memory that -m gives"
                )
            for start in (segment.virtual, segment.physical):
                memory.map(start, start + segment.size)
            memory.write(segment.physical, bytes(segment.data))
        if image.tohost is not None:
            core.watch(image.tohost)
        core.pc = image.entry
        self.has_unread_arguments = len(argv) > 1

    def serve(self) -> None:
        """Act on what the program has just stored in tohost."""
        tohost, memory = self._image.tohost, self._memory
        if tohost is None or (request := memory.words(tohost, 1)[0]) == 0:
            return
        memory.write_words(tohost, 0)
        target, payload = divmod(request, 1 << _PAYLOAD_BITS)
        if target in (_SYSTEM_CALL, _NEGATIVE) and payload & 1:
            raise Exit((request - (2**64 if target else 0)) >> 1)
        if target == _SYSTEM_CALL:
            try:
                result = self._call(payload)
            except Failure as failure:
                result = -failure.errno
            memory.write_words(payload, result)
            self._answer(target, 1)
        elif target == _PUT_CHARACTER:
            self._console.stdout.write(bytes([payload & 0xFF]))
            self._console.stdout.flush()
        elif target == _GET_CHARACTER:
            if character := self._console.stdin.read(1):
                self._answer(target, _CHARACTER_IS_VALID | character[0])
        else:
            raise BadRequest(
                f"unsupported HTIF request {request:#x} "
                f"(device {target >> 8}, command {target & 0xFF})"
            )

    def _answer(self, target: int, payload: int) -> None:
        if self._image.fromhost is not None:
            self._memory.write_words(self._image.fromhost, target << _PAYLOAD_BITS | payload)

    def _call(self, request: int) -> int:
        """Serve the proxied call whose number and arguments are at an address."""
        number, first, second, third = self._memory.words(request, 4)
        name, files, result = NAMES.get(number, ""), self._files, None
        if name == "exit":
            raise Exit((first + 2**31) % 2**32 - 2**31)
        if name == "getmainvars":
            result = self._pass_arguments(first, second)
        elif name == "lstat":
            result = files.call("newfstatat", CURRENT_FOLDER, first, third, KEEP_LINK)
        elif places := _LINUX_ARGUMENTS.get(name):
            arguments = self._memory.words(request + 8, places[-1] + 1)
            result = files.call(name, *(arguments[place] for place in places))
        elif name not in PATH_CALLS:
            result = files.call(name, first, second, third)
        return unsupported(number, files.warn) if result is None else result

    def _pass_arguments(self, address: int, room: int) -> int:
        """Store argc, argv and an empty environment, and then the strings."""
        self.has_unread_arguments = False
        strings_at = address + 8 * (len(self._argv) + 3)
        pointers, strings = [], b""
        for argument in self._argv:
            pointers.append(strings_at + len(strings))
            strings += argument + b"\0"
        if strings_at + len(strings) > address + room:
            return -Errno.ENOMEM
        self._memory.write_words(address, len(pointers), *pointers, 0, 0)
        self._memory.write(strings_at, strings)
        return 0
