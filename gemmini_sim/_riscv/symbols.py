"""An executable's symbol table, searched as an array: a static program has thousands."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

_ENTRY = np.dtype(
    {
        "names": ["name", "info", "other", "section", "address", "size"],
        "formats": ["<u4", "u1", "u1", "<u2", "<u8", "<u8"],
    }
)
_LABEL, _OBJECT, _FUNCTION = 0, 1, 2
_UNDEFINED, _ABSOLUTE = 0, 0xFFF1
_LONGEST_NAME = 512


def printable(text: bytes) -> str:
    """A name from a file, safe to show on a terminal."""
    decoded = text[:_LONGEST_NAME].decode(errors="replace")
    return "".join(letter if letter.isprintable() else "?" for letter in decoded)


@dataclass(frozen=True)
class Symbol:
    """A symbol. Findings treat it as an array with no shape, and so give byte offsets."""

    name: str
    address: int
    nbytes: int
    shape: tuple[int, ...] = ()

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8)

    def offset(self, address: int) -> str:
        """An address, as `main+0x1c`."""
        return self.name if address == self.address else f"{self.name}+{address - self.address:#x}"


class Symbols:
    def __init__(self, table: bytes, strings: bytes) -> None:
        entries = np.frombuffer(table, _ENTRY, len(table) // _ENTRY.itemsize)
        self._entries = entries[entries["section"] != _UNDEFINED]
        self._strings = strings

    def address_of(self, name: str) -> int | None:
        starts = [at.start() for at in re.finditer(re.escape(name).encode() + b"\0", self._strings)]
        matches = self._entries[np.isin(self._entries["name"], starts)]
        # Global symbols come last.
        return int(matches["address"][-1]) if len(matches) else None

    def code_of(self, name: str) -> list[range]:
        """A function's addresses, and those of the copies that gcc names as `name.part.0`."""
        pattern = re.escape(name).encode() + rb"(\.[\w.]+)?\0"
        starts = [at.start() for at in re.finditer(pattern, self._strings)]
        entries = self._entries[self._entries["info"] & 15 == _FUNCTION]
        places = entries[np.isin(entries["name"], starts)][["address", "size"]].tolist()
        return [range(address, address + size) for address, size in places]

    def _at_or_below(self, address: int, *kinds: int) -> Iterator[Symbol]:
        """Symbols of these kinds, the nearest first, and the largest first at one address."""
        entries = self._entries
        is_kind = np.isin(entries["info"] & 15, kinds) & (entries["section"] != _ABSOLUTE)
        entries = entries[is_kind & (entries["address"] <= address)]
        for entry in entries[np.lexsort((entries["size"], entries["address"]))[::-1]]:
            start = int(entry["name"])
            name = printable(self._strings[start : start + _LONGEST_NAME].partition(b"\0")[0])
            if name and not name.startswith(("$", ".L")):
                yield Symbol(name, int(entry["address"]), int(entry["size"]))

    def code_at(self, pc: int) -> Symbol | None:
        """The function that holds `pc`, or in assembly the label before it."""
        symbol = next(self._at_or_below(pc, _FUNCTION, _LABEL, _OBJECT), None)
        return None if symbol is None or 0 < symbol.nbytes <= pc - symbol.address else symbol

    def object_at(self, address: int) -> Symbol | None:
        symbol = next(self._at_or_below(address, _OBJECT), None)
        if symbol is None or address - symbol.address >= symbol.nbytes:
            return None
        # gcc numbers a function's static variables.
        return Symbol(re.sub(r"\.\d+$", "", symbol.name), symbol.address, symbol.nbytes)
