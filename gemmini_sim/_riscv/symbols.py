"""An executable's symbol table, which is decoded only when a message needs it."""

import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from gemmini_sim._frozen import Frozen

if TYPE_CHECKING:
    import numpy as np

_ENTRY = struct.Struct("<IBxHQQ")
_LABEL, _OBJECT, _FUNCTION = 0, 1, 2
_UNDEFINED, _ABSOLUTE = 0, 0xFFF1
_LONGEST_NAME = 512


def printable(text: bytes) -> str:
    """A name from a file, safe to show on a terminal."""
    decoded = text[:_LONGEST_NAME].decode(errors="replace")
    return "".join(letter if letter.isprintable() else "?" for letter in decoded)


class _Entry(NamedTuple):
    name: int
    info: int
    section: int
    address: int
    size: int


class Symbol(Frozen):
    """A symbol. Findings treat it as an array with no shape, and so give byte offsets."""

    name: str
    address: int
    nbytes: int
    shape: tuple[int, ...] = ()

    @property
    def dtype(self) -> "np.dtype[Any]":
        import numpy as np

        return np.dtype(np.uint8)

    def offset(self, address: int) -> str:
        """An address, as `main+0x1c`."""
        return self.name if address == self.address else f"{self.name}+{address - self.address:#x}"


class Symbols:
    def __init__(self, table: bytes, strings: bytes) -> None:
        self._table, self._strings = table[: len(table) - len(table) % _ENTRY.size], strings
        self._sorted: dict[tuple[int, ...], list[_Entry]] = {}

    @cached_property
    def _entries(self) -> list[_Entry]:
        entries = map(_Entry._make, _ENTRY.iter_unpack(self._table))
        return [entry for entry in entries if entry.section != _UNDEFINED]

    @cached_property
    def _names(self) -> list[int]:
        return memoryview(self._table).cast("I")[:: _ENTRY.size // 4].tolist()

    def address_of(self, name: str) -> int | None:
        text, starts, start = name.encode() + b"\0", set(), -1
        while (start := self._strings.find(text, start + 1)) >= 0:
            starts.add(start)
        # Global symbols come last.
        for index in reversed(range(len(self._names) if starts else 0)):
            if self._names[index] in starts:
                entry = _Entry._make(_ENTRY.unpack_from(self._table, index * _ENTRY.size))
                if entry.section != _UNDEFINED:
                    return entry.address
        return None

    def _name(self, start: int) -> str:
        return printable(self._strings[start : start + _LONGEST_NAME].partition(b"\0")[0])

    def labels(self) -> dict[int, str]:
        """A name for each address that has a symbol: of several, the first in the alphabet."""
        places = {self._name(entry.name): entry.address for entry in self._entries}
        return {places[name]: name for name in sorted(places, reverse=True) if name}

    def code_of(self, name: str) -> list[range]:
        """A function's addresses, and those of the copies that gcc names as `name.part.0`."""
        pattern = re.escape(name).encode() + rb"(\.[\w.]+)?\0"
        starts = {at.start() for at in re.finditer(pattern, self._strings)}
        return [
            range(entry.address, entry.address + entry.size)
            for entry in self._entries
            if entry.name in starts and entry.info & 15 == _FUNCTION
        ]

    def _at_or_below(self, address: int, *kinds: int) -> Iterator[Symbol]:
        """Symbols of these kinds, the nearest first, and the largest first at one address."""
        if kinds not in self._sorted:
            placed = (each for each in self._entries if each.section != _ABSOLUTE)
            chosen = (each for each in placed if each.info & 15 in kinds)
            self._sorted[kinds] = sorted(chosen, key=lambda each: (each.address, each.size))
        entries = self._sorted[kinds]
        for index in reversed(range(bisect_right(entries, address, key=lambda each: each.address))):
            start, _, _, at, size = entries[index]
            name = self._name(start)
            if name and not name.startswith(("$", ".L")):
                yield Symbol(name, at, size)

    def code_at(self, pc: int) -> Symbol | None:
        """The function that holds `pc`, or in assembly the label before it."""
        symbol = next(self._at_or_below(pc, _FUNCTION, _LABEL, _OBJECT), None)
        return None if symbol is None or 0 < symbol.nbytes <= pc - symbol.address else symbol

    def boundaries(self) -> Iterator[int]:
        for entry in (each for each in self._entries if each.info & 15 == _OBJECT):
            yield from (entry.address, entry.address + entry.size)

    def object_at(self, address: int) -> Symbol | None:
        symbol = next(self._at_or_below(address, _OBJECT), None)
        if symbol is None or address - symbol.address >= symbol.nbytes:
            return None
        # gcc numbers a function's static variables.
        return Symbol(re.sub(r"\.\d+$", "", symbol.name), symbol.address, symbol.nbytes)
