"""Links one position-independent x86-64 ELF object into an image."""

import io
import struct
from typing import Any

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from gemmini_sim._native.image import Pointer, address_in_c, pack

_ABSOLUTE = 1  # R_X86_64_64
_RELATIVE = 2, 4  # PC32 and PLT32
_TO_POINTER = 9, 41, 42  # GOTPCREL, GOTPCRELX and REX_GOTPCRELX
_STUB = bytes.fromhex("ff25 02000000 cccc")
"""`jmp *2(%rip)`, and padding: a jump through the pointer that follows."""


class Unlinkable(Exception):
    """The object needs more than an image can hold, so LLVM must load it."""


class _Linker:
    def __init__(self, elf: Any) -> None:
        self.code, self.pointers = bytearray(), list[Pointer]()
        self._stubs: dict[tuple[str, int], int] = {}
        self._starts: dict[int, int] = {}
        self.symbols = list(elf.get_section_by_name(".symtab").iter_symbols())
        for index, section in enumerate(elf.iter_sections()):
            flags = section["sh_flags"]
            if flags & SH_FLAGS.SHF_ALLOC and section.name != ".eh_frame" and section["sh_size"]:
                if flags & SH_FLAGS.SHF_WRITE and not section.name.startswith(".data.rel.ro"):
                    raise Unlinkable(f"it writes to {section.name}")
                self._starts[index] = self._append(section.data(), section["sh_addralign"])
        for table in elf.iter_sections("SHT_RELA"):
            if (start := self._starts.get(table["sh_info"])) is not None:
                for relocation in table.iter_relocations():
                    self._relocate(start + relocation["r_offset"], relocation)

    def _append(self, data: bytes, alignment: int) -> int:
        self.code += bytes(-len(self.code) % max(alignment, 1)) + data
        return len(self.code) - len(data)

    def target(self, symbol: Any) -> tuple[str, int]:
        """A symbol as a name in the C library, or else as an offset in the image."""
        if symbol["st_shndx"] in self._starts:
            return "", self._starts[symbol["st_shndx"]] + symbol["st_value"]
        try:
            address_in_c(symbol.name)
        except OSError as error:
            raise Unlinkable(str(error)) from None
        return symbol.name, 0

    def _stub(self, name: str, offset: int) -> int:
        if (name, offset) not in self._stubs:
            self._stubs[name, offset] = stub = self._append(_STUB + bytes(8), 16)
            self.pointers.append((stub + len(_STUB), name, offset))
        return self._stubs[name, offset]

    def _relocate(self, place: int, relocation: Any) -> None:
        kind, addend = relocation["r_info_type"], relocation["r_addend"]
        name, offset = self.target(self.symbols[relocation["r_info_sym"]])
        if kind == _ABSOLUTE:
            self.pointers.append((place, name, offset + addend))
            return
        if kind in _TO_POINTER:
            offset = self._stub(name, offset) + len(_STUB)
        elif kind not in _RELATIVE:
            raise Unlinkable(f"it has a relocation of type {kind}")
        elif name:
            offset = self._stub(name, offset)
        struct.pack_into("<i", self.code, place, offset + addend - place)


def link_image(code: bytes, symbol: str) -> bytes:
    """The image of an object file, to be entered at `symbol`."""
    linker = _Linker(ELFFile(io.BytesIO(code)))
    _, start = linker.target(next(each for each in linker.symbols if each.name == symbol))
    return pack(bytes(linker.code), start, linker.pointers)
