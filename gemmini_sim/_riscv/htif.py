"""HTIF, by which a bare-metal program makes requests through the words tohost and fromhost."""

from collections.abc import Sequence

from gemmini_sim._riscv.calls import NAMES, unsupported
from gemmini_sim._riscv.core import Core
from gemmini_sim._riscv.elf import Image
from gemmini_sim._riscv.host import BadRequest, Console, Errno, Exit, Memory

RAM = range(0x8000_0000, 0x1_0000_0000)
"""The same memory map as Spike's."""

_PAYLOAD_BITS = 48
# A request's top 16 bits: the device, then its command.
_SYSTEM_CALL, _GET_CHARACTER, _PUT_CHARACTER = 0x0000, 0x0100, 0x0101
_NEGATIVE = 0xFFFF
_CHARACTER_IS_VALID = 0x100


class Htif:
    """Loads a program into a core in machine mode, and serves its requests."""

    def __init__(
        self, image: Image, core: Core, memory: Memory, console: Console, argv: Sequence[bytes]
    ) -> None:
        self._image, self._memory, self._console, self._argv = image, memory, console, argv
        memory.map(RAM.start, RAM.stop)
        for segment in image.segments:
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
            memory.write_words(payload, self._call(*memory.words(payload, 4)))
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

    def _call(self, number: int, first: int, second: int, third: int) -> int:
        match NAMES.get(number):
            case "write":
                return self._console.write(self._memory, first, second, third)
            case "read":
                return self._console.read(self._memory, first, second, third)
            case "fstat":
                return self._console.stat(self._memory, first, second)
            case "close":
                return 0 if first <= 2 else -Errno.EBADF
            case "lseek":
                return -Errno.ESPIPE
            case "getmainvars":
                return self._pass_arguments(first, second)
            case "exit":
                raise Exit((first + 2**31) % 2**32 - 2**31)
        raise unsupported(number)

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
