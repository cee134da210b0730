"""A process's heap: brk and mmap. Each method returns its system call's result."""

from gemmini_sim._riscv.core.state import PAGE_BYTES
from gemmini_sim._riscv.elf import ADDRESS_LIMIT
from gemmini_sim._riscv.host import Errno, Memory

MOST_BYTES = 1 << 35
"""The limit on the brk heap, and separately on the mappings."""

SHARED, ANONYMOUS = 0x01, 0x20
_FIXED, _FIXED_NOREPLACE = 0x10, 0x10_0000
_DONT_NEED = 4


def page_up(address: int) -> int:
    return address + -address % PAGE_BYTES


class Heap:
    def __init__(self, memory: Memory, end_of_program: int, most_bytes: int | None) -> None:
        """`most_bytes` limits what can be added to the memory that is mapped now."""
        self._memory = memory
        self._ceiling = None if most_bytes is None else self._mapped(0, 2**64) + most_bytes
        self._start = self._break = page_up(end_of_program)
        self._copies: list[tuple[int, int]] = []
        """The starts and ends of the mappings that hold a copy of a file."""

    def _mapped(self, start: int, end: int) -> int:
        return sum(high - low for low, high in self._memory.within(start, end))

    def _fits(self, start: int, end: int) -> bool:
        return (
            self._ceiling is None
            or self._mapped(0, start) + end - start + self._mapped(end, 2**64) <= self._ceiling
        )

    def brk(self, address: int) -> int:
        old, new = page_up(self._break), page_up(address)
        is_possible = self._start <= address <= min(self._start + MOST_BYTES, ADDRESS_LIMIT)
        if is_possible and not self._memory.within(old, new) and self._fits(old, max(old, new)):
            if new > old:
                self._memory.map(old, new)
            elif new < old:
                self._memory.unmap(new, old)
            self._break = address
        return self._break

    def mmap(self, address: int, length: int, flags: int) -> int:
        """Map zeros. The caller fills a mapping that is not anonymous."""
        length, is_fixed = page_up(length), flags & (_FIXED | _FIXED_NOREPLACE)
        if length == 0 or (is_fixed and address % PAGE_BYTES):
            return -Errno.EINVAL
        if not is_fixed:
            address = self._first_gap(length)
        if length > MOST_BYTES or address + length > ADDRESS_LIMIT + MOST_BYTES:
            return -Errno.ENOMEM
        if not self._fits(address, address + length):
            return -Errno.ENOMEM
        if flags & _FIXED_NOREPLACE and self._memory.within(address, address + length):
            return -Errno.EEXIST
        self._memory.zero(address, address + length)
        self._memory.map(address, address + length)
        self._forget_copies(address, address + length)
        if not flags & ANONYMOUS:
            self._copies = sorted([*self._copies, (address, address + length)])
        return address

    def _forget_copies(self, start: int, end: int) -> None:
        below = [(low, min(high, start)) for low, high in self._copies if low < start]
        self._copies = below + [(max(low, end), high) for low, high in self._copies if high > end]

    def _first_gap(self, length: int) -> int:
        address = ADDRESS_LIMIT
        for start, end in self._memory.ranges:
            if start < address + length:
                address = max(address, end)
        return address

    def munmap(self, address: int, length: int) -> int:
        if address % PAGE_BYTES or length == 0:
            return -Errno.EINVAL
        self._memory.unmap(address, address + page_up(length))
        self._forget_copies(address, address + page_up(length))
        return 0

    def madvise(self, address: int, length: int, advice: int) -> int:
        if advice == _DONT_NEED and address >= self._start:
            # Linux would read a file's pages again, so they keep their bytes.
            end = address + page_up(length)
            for low, high in [*self._copies, (end, end)]:
                self._memory.zero(address, min(low, end))
                address = max(address, high)
        return 0
