"""The environment of a static Linux or pk program: its initial stack and its system calls."""

import random
import stat
import struct
from collections.abc import Sequence

from gemmini_sim._errors import GemminiError
from gemmini_sim._riscv.calls import NAMES, unsupported
from gemmini_sim._riscv.core import Core
from gemmini_sim._riscv.core.extensions import LETTER_BITS
from gemmini_sim._riscv.core.state import PAGE_BYTES
from gemmini_sim._riscv.elf import Image
from gemmini_sim._riscv.files import Files
from gemmini_sim._riscv.heap import ANONYMOUS, MOST_BYTES, SHARED, Heap, page_up
from gemmini_sim._riscv.host import (
    CURRENT_FOLDER,
    EMPTY_PATH,
    KEEP_LINK,
    BadAddress,
    BadRequest,
    Errno,
    Exit,
    Failure,
)

STACK_BYTES = 1 << 30
"""Gemmini's programs keep whole matrices on the stack."""
STACK_TOP = 1 << 38
_CYCLES_PER_SECOND = 10**9
_MOST_ARGUMENT_BYTES = 1 << 21
_SP, _A0, _A7 = 2, 10, 17
_STACK_LIMIT = 3
_FUTEX_WAITS, _FUTEX_WAKE, _FUTEX_OPERATION = (0, 9), 1, 0x7F
_PROCESSOR_CLOCKS, _ABSOLUTE_TIME = (2, 3), 1
_WRITABLE, _WRITE_ONLY = 2, 1
_PID = 1000
_ABORT = 6
_HARMLESS_SIGNALS = 0, 17, 18, 23, 28
_DEFAULT_ACTION, _IGNORE, _NO_SIGNAL_STACK = (0, 0, 0), 1, 2

_FIXED_RESULTS = {
    **dict.fromkeys(("mlock", "munlock", "mlockall", "munlockall", "mprotect", "msync"), 0),
    **dict.fromkeys(("set_robust_list", "sched_setaffinity", "sched_yield", "setrlimit"), 0),
    **dict.fromkeys(("getuid", "geteuid", "getgid", "getegid"), 0),
    **dict.fromkeys(("getpid", "gettid", "set_tid_address"), _PID),
    # The C library tries these, and falls back when they fail.
    **dict.fromkeys(("rseq", "riscv_hwprobe"), -Errno.ENOSYS),
    "mremap": -Errno.ENOMEM,
    "getppid": 1,
}
"""Calls whose result is fixed for a single thread whose pages are all in memory."""


class Process:
    """Loads a program into a core in user mode, and serves its calls deterministically."""

    def __init__(
        self, image: Image, core: Core, files: Files, argv: Sequence[bytes], most_bytes: int | None
    ) -> None:
        """`most_bytes` limits the break and the mappings together."""
        memory = files.memory
        self._core, self._memory, self._files, self._warn = core, memory, files, files.warn
        self._random = random.Random(0)
        self._total_bytes = most_bytes or MOST_BYTES
        self._actions: dict[int, tuple[int, ...]] = {}
        end = 0
        for segment in image.segments:
            end = segment.virtual + segment.size
            memory.map(segment.virtual - segment.virtual % PAGE_BYTES, page_up(end))
            memory.write(segment.virtual, bytes(segment.data))
        memory.map(STACK_TOP - STACK_BYTES, STACK_TOP)
        self._heap = Heap(memory, end, most_bytes)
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
            (16, self._core.extensions.mask & LETTER_BITS),  # AT_HWCAP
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
            result = self._call(NAMES.get(number, ""), *arguments)
        except BadAddress:
            result = -Errno.EFAULT
        except Failure as failure:
            result = -failure.errno
        registers[_A0] = unsupported(number, self._warn) if result is None else result

    def _call(self, name: str, a: int, b: int, c: int, d: int, e: int, f: int) -> int | None:
        memory, heap = self._memory, self._heap
        if (result := self._file_call(name, a, b, c, d, e)) is not None:
            return result
        match name:
            case "exit" | "exit_group":
                raise Exit(a & 0xFF)
            case "kill" | "tkill" | "tgkill":
                return self._signal(c if name == "tgkill" else b)
            case "rt_sigaction":
                new, old = memory.words(b, 3) if b else None, self._actions.get(a, _DEFAULT_ACTION)
                self._actions[a] = new or old
                return self._store(c, *old)
            case "brk":
                return heap.brk(a)
            case "mmap":
                return heap.mmap(a, b, d) if d & ANONYMOUS else self._map_file(a, b, c, d, e, f)
            case "munmap":
                return heap.munmap(a, b)
            case "madvise":
                return heap.madvise(a, b, c)
            case "futex" if b & _FUTEX_OPERATION == _FUTEX_WAKE:
                return 0
            case "futex" if b & _FUTEX_OPERATION in _FUTEX_WAITS and d == 0:
                raise BadRequest("threads are not modelled, and the program waits for one")
            case "nanosleep":
                return self._sleep(a, since=self._core.cycle)
            case "clock_nanosleep":
                return self._sleep(c, since=0 if b & _ABSOLUTE_TIME else self._core.cycle)
            case "riscv_flush_icache":
                memory.forget_code()
                return 0
            case "getrandom":
                memory.write(a, data := self._random.randbytes(min(b, PAGE_BYTES)))
                return len(data)
        return _FIXED_RESULTS[name] if name in _FIXED_RESULTS else self._query(name, a, b, c, d)

    def _file_call(self, name: str, a: int, b: int, c: int, d: int, e: int) -> int | None:
        """The calls on files, with pk's older ones whose paths start from the current folder."""
        files, here = self._files, CURRENT_FOLDER
        match name:
            case "open" | "mkdir" | "unlink" | "access":
                newer = "faccessat" if name == "access" else f"{name}at"
                return files.call(newer, here, a, 0 if name == "unlink" else b, c)
            case "stat" | "lstat":
                return files.call("newfstatat", here, a, b, KEEP_LINK if name == "lstat" else 0)
            case "link":
                return files.call("linkat", here, a, here, b)
            # The C library makes these two at start-up, so they are answered without a path's cost.
            case "newfstatat" if d & EMPTY_PATH and a < 3 and not self._memory.string(b):
                return files.call("fstat", a, c, 0)
            case "readlinkat" if self._memory.string(b) == b"/proc/self/exe":
                return -Errno.ENOENT
        return files.call(name, a, b, c, d, e)

    def _map_file(
        self, address: int, length: int, protection: int, flags: int, descriptor: int, offset: int
    ) -> int:
        """Map a copy of a file's bytes."""
        stream = self._files.stream(descriptor)
        if offset % PAGE_BYTES or offset + length >= 2**63:
            return -Errno.EINVAL
        if stream.flags & _WRITE_ONLY:
            return -Errno.EACCES
        if not stat.S_ISREG(stream.stat().st_mode):
            return -Errno.ENODEV
        if flags & SHARED and protection & _WRITABLE:
            self._warn("a shared, writable mmap of a file is not modelled, so it returns ENODEV")
            return -Errno.ENODEV
        if (address := self._heap.mmap(address, length, flags)) >= 0:
            self._files.read(stream, address, page_up(length), offset)
        return address

    def _sleep(self, address: int, since: int) -> int:
        """Move the clock on to a time after the cycle `since`."""
        seconds, nanoseconds = self._memory.words(address, 2)
        if seconds >= 2**63 or nanoseconds >= 10**9:
            return -Errno.EINVAL
        self._core.sleep_until(since + seconds * _CYCLES_PER_SECOND + nanoseconds)
        return 0

    def _query(self, name: str, a: int, b: int, c: int, d: int) -> int | None:
        """The calls that store facts about the time and the system."""
        seconds, nanoseconds = divmod(self._core.cycle, _CYCLES_PER_SECOND)
        worked = divmod(self._core.cycle - self._core.slept, _CYCLES_PER_SECOND)
        match name:
            case "clock_gettime" if a in _PROCESSOR_CLOCKS:
                return self._store(b, *worked)
            case "clock_gettime":
                return self._store(b, seconds, nanoseconds)
            case "clock_getres":
                return self._store(b, 0, 1)
            case "gettimeofday":
                return self._store(a, seconds, nanoseconds // 1000)
            case "time":
                return self._store(a, seconds) + seconds
            case "getrusage":
                return self._store(b, worked[0], worked[1] // 1000, *[0] * 16)
            case "times":
                self._store(a, worked[0] * 100 + worked[1] // 10**7, 0, 0, 0)
                return seconds * 100 + nanoseconds // 10**7
            case "getcpu":
                for address in filter(None, (a, b)):
                    self._memory.write(address, bytes(4))
                return 0
            case "getrlimit" | "prlimit64":
                resource, address = (a, b) if name == "getrlimit" else (b, d)
                limit = STACK_BYTES if resource == _STACK_LIMIT else -1
                return self._store(address, limit, limit)
            case "sysinfo":
                total = free = self._total_bytes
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

    def _signal(self, number: int) -> int:
        """There are no other processes, so a signal is for this one."""
        handler = self._actions.get(number, _DEFAULT_ACTION)[0]
        if handler > _IGNORE:
            raise BadRequest(f"signal handlers are not modelled, and signal {number} has one")
        if number in _HARMLESS_SIGNALS or handler == _IGNORE:
            return 0
        self._warn(f"the program {'aborted' if number == _ABORT else f'raised signal {number}'}")
        raise Exit(128 + number % 128)
