"""The environment of a static Linux or pk program: its initial stack and its system calls."""

import random
import struct
from collections.abc import Callable, Sequence

from gemmini_sim._errors import GemminiError
from gemmini_sim._riscv.calls import NAMES, unsupported
from gemmini_sim._riscv.core import Core
from gemmini_sim._riscv.core.state import PAGE_BYTES
from gemmini_sim._riscv.elf import Image
from gemmini_sim._riscv.heap import MOST_BYTES, Heap, page_up
from gemmini_sim._riscv.host import BadAddress, BadRequest, Console, Errno, Exit, Memory
from gemmini_sim._riscv.symbols import printable

STACK_BYTES = 1 << 30
"""Gemmini's programs keep whole matrices on the stack."""
STACK_TOP = 1 << 38
_CYCLES_PER_SECOND = 10**9
_MOST_ARGUMENT_BYTES = 1 << 21
_MOST_VECTORS = 1024
_SP, _A0, _A7 = 2, 10, 17
_STACK_LIMIT = 3
_FUTEX_WAKE, _FUTEX_OPERATION = 1, 0x7F
_PID = 1000
_ABORT = 6
_HARMLESS_SIGNALS = 0, 17, 18, 23, 28
_DEFAULT_ACTION, _IGNORE, _NO_SIGNAL_STACK = (0, 0, 0), 1, 2

_FIXED_RESULTS = {
    **dict.fromkeys(("mlock", "munlock", "mlockall", "munlockall", "mprotect"), 0),
    **dict.fromkeys(("set_robust_list", "sched_setaffinity", "sched_yield", "setrlimit"), 0),
    **dict.fromkeys(("getuid", "geteuid", "getgid", "getegid"), 0),
    **dict.fromkeys(("getpid", "gettid", "set_tid_address"), _PID),
    # The C library tries these, and falls back when they fail.
    **dict.fromkeys(("rseq", "riscv_hwprobe", "statx"), -Errno.ENOSYS),
    **dict.fromkeys(("readlinkat", "faccessat"), -Errno.ENOENT),
    "mremap": -Errno.ENOMEM,
    "dup": -Errno.EMFILE,
    "ioctl": -Errno.ENOTTY,
    "lseek": -Errno.ESPIPE,
}
"""Calls whose result is fixed for a single thread with no paging and no files."""


class Process:
    """Loads a program into a core in user mode, and serves its calls deterministically."""

    def __init__(
        self,
        image: Image,
        core: Core,
        memory: Memory,
        console: Console,
        argv: Sequence[bytes],
        warn: Callable[[str], None],
    ) -> None:
        self._core, self._memory, self._console, self._warn = core, memory, console, warn
        self._random = random.Random(0)
        self._actions: dict[int, tuple[int, ...]] = {}
        end = 0
        for segment in image.segments:
            end = segment.virtual + segment.size
            memory.map(segment.virtual - segment.virtual % PAGE_BYTES, page_up(end))
            memory.write(segment.virtual, bytes(segment.data))
        self._heap = Heap(memory, end)
        memory.map(STACK_TOP - STACK_BYTES, STACK_TOP)
        core.x[_SP] = self._fill_stack(image, argv)
        core.pc = image.entry

    def _fill_stack(self, image: Image, argv: Sequence[bytes]) -> int:
        """Lay out argc, argv, an empty environment and the auxiliary vector; give their address."""
        if sum(len(argument) + 9 for argument in argv) > _MOST_ARGUMENT_BYTES:
            raise GemminiError(f"the arguments exceed the limit of {_MOST_ARGUMENT_BYTES:,} bytes")
        top = STACK_TOP

        def push(data: bytes) -> int:
            nonlocal top
            top = (top - len(data)) & -16
            self._memory.write(top, data)
            return top

        pointers = [push(argument + b"\0") for argument in argv]
        # The C library finds thread-local data by the program headers, which may be in no segment.
        headers = push(b"".join(image.program_headers))
        auxiliary = [
            (3, headers),  # AT_PHDR
            (4, len(image.program_headers[0])),  # AT_PHENT
            (5, len(image.program_headers)),  # AT_PHNUM
            (6, PAGE_BYTES),  # AT_PAGESZ
            (9, image.entry),  # AT_ENTRY
            *((identity, 0) for identity in range(11, 15)),  # AT_UID to AT_EGID
            (16, self._core.extensions.mask),  # AT_HWCAP
            (17, 100),  # AT_CLKTCK
            (23, 0),  # AT_SECURE
            (25, push(self._random.randbytes(16))),  # AT_RANDOM
            (31, pointers[0]),  # AT_EXECFN
            (0, 0),
        ]
        words = [len(argv), *pointers, 0, 0, *(word for pair in auxiliary for word in pair)]
        return push(struct.pack(f"<{len(words)}Q", *words))

    def serve(self) -> None:
        """Carry out the `ecall` that the program has just made."""
        registers = self._core.x
        *arguments, _, number = (int(word) % 2**64 for word in registers[_A0 : _A7 + 1])
        try:
            result = self._call(NAMES.get(number, ""), *arguments[:4])
        except BadAddress:
            result = -Errno.EFAULT
        if result is None:
            raise unsupported(number)
        registers[_A0] = result

    def _call(self, name: str, a: int, b: int, c: int, d: int) -> int | None:
        memory, console, heap = self._memory, self._console, self._heap
        match name:
            case "exit" | "exit_group":
                raise Exit(a & 0xFF)
            case "kill" | "tkill" | "tgkill":
                return self._signal(c if name == "tgkill" else b)
            case "rt_sigaction":
                new, old = memory.words(b, 3) if b else None, self._actions.get(a, _DEFAULT_ACTION)
                self._actions[a] = new or old
                return self._store(c, *old)
            case "write":
                return console.write(memory, a, b, c)
            case "read":
                return console.read(memory, a, b, c)
            case "writev" | "readv":
                return self._vectored(console.write if name == "writev" else console.read, a, b, c)
            case "fstat":
                return console.stat(memory, a, b)
            case "newfstatat":
                return -Errno.ENOENT if memory.string(b) else console.stat(memory, a, c)
            case "close" | "fcntl" | "fsync":
                return 0 if a <= 2 else -Errno.EBADF
            case "openat" | "open":
                path = printable(memory.string(b if name == "openat" else a))
                self._warn(f"the program could not open {path}: it has no host files")
                return -Errno.ENOENT
            case "brk":
                return heap.brk(a)
            case "mmap":
                return heap.mmap(a, b, d)
            case "munmap":
                return heap.munmap(a, b)
            case "madvise":
                return heap.madvise(a, b, c)
            case "futex" if b & _FUTEX_OPERATION == _FUTEX_WAKE:
                return 0
            case "getrandom":
                memory.write(a, data := self._random.randbytes(min(b, PAGE_BYTES)))
                return len(data)
        return _FIXED_RESULTS[name] if name in _FIXED_RESULTS else self._query(name, a, b, c, d)

    def _query(self, name: str, a: int, b: int, c: int, d: int) -> int | None:
        """The calls that store facts about the time and the system."""
        seconds, nanoseconds = divmod(self._core.cycle, _CYCLES_PER_SECOND)
        match name:
            case "clock_gettime":
                return self._store(b, seconds, nanoseconds)
            case "clock_getres":
                return self._store(b, 0, 1)
            case "gettimeofday":
                return self._store(a, seconds, nanoseconds // 1000)
            case "getrusage":
                return self._store(b, seconds, nanoseconds // 1000, *[0] * 16)
            case "times":
                ticks = self._core.cycle * 100 // _CYCLES_PER_SECOND
                return self._store(a, ticks, 0, 0, 0) + ticks
            case "getrlimit" | "prlimit64":
                resource, address = (a, b) if name == "getrlimit" else (b, d)
                limit = STACK_BYTES if resource == _STACK_LIMIT else -1
                return self._store(address, limit, limit)
            case "sysinfo":
                total = free = MOST_BYTES
                return self._store(a, seconds, 0, 0, 0, total, free, *[0] * 4, 1, 0, 0, 1)
            case "sched_getaffinity":
                return self._store(c, 1) + 8 if b >= 8 else -Errno.EINVAL
            case "rt_sigprocmask":
                return self._store(c, 0)
            case "sigaltstack":
                return self._store(b, 0, _NO_SIGNAL_STACK, 0)
            case "uname":
                fields = b"Linux", b"gemmini-sim", b"6.6.0", b"#1", b"riscv64", b""
                self._memory.write(a, struct.pack("65s" * len(fields), *fields))
                return 0
        return None

    def _store(self, address: int, *words: int) -> int:
        if address:
            self._memory.write_words(address, *words)
        return 0

    def _vectored(
        self, move: Callable[[Memory, int, int, int], int], descriptor: int, table: int, count: int
    ) -> int:
        if count > _MOST_VECTORS:
            return -Errno.EINVAL
        words, total = self._memory.words(table, 2 * count), 0
        for address, length in zip(words[::2], words[1::2], strict=True):
            if (moved := move(self._memory, descriptor, address, length)) < 0:
                return moved
            total += moved
            if moved < length:
                break
        return total

    def _signal(self, number: int) -> int:
        """There are no other processes, so a signal is for this one."""
        handler = self._actions.get(number, _DEFAULT_ACTION)[0]
        if handler > _IGNORE:
            raise BadRequest(f"signal handlers are not modelled, and signal {number} has one")
        if number in _HARMLESS_SIGNALS or handler == _IGNORE:
            return 0
        self._warn(f"the program {'aborted' if number == _ABORT else f'raised signal {number}'}")
        raise Exit(128 + number % 128)
