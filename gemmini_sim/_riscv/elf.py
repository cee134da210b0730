"""Reading an executable. Every size and offset in the file is checked before it is used."""

from __future__ import annotations

import io
import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gemmini_sim._errors import GemminiError
from gemmini_sim._files import read_bytes
from gemmini_sim._riscv.symbols import Symbols

if TYPE_CHECKING:
    from elftools.elf.elffile import ELFFile

MOST_FILE_BYTES = 1 << 30
MOST_SEGMENTS = 64
MOST_MEMORY_BYTES = 1 << 32
"""For all segments together. RISC-V's usual code models reach no further."""
ADDRESS_LIMIT = 1 << 37
"""Segments lie below it. A process's stack and mappings lie above."""

_MAGIC = b"\x7fELF"
_HEADER_BYTES = 64
_OTHER_TYPES = {
    "ET_REL": "an object file, not an executable; link it first",
    "ET_DYN": "a shared library or position-independent; link it with -static -no-pie",
    "ET_CORE": "a core dump, not an executable",
}


class Segment(NamedTuple):
    virtual: int
    physical: int
    size: int
    """The size in memory. Bytes beyond `data` are zero."""
    offset: int
    data: memoryview


@dataclass(frozen=True, kw_only=True)
class Image:
    """A static RV64 executable."""

    path: Path
    elf: ELFFile
    entry: int
    segments: list[Segment]
    symbols: Symbols
    tohost: int | None
    fromhost: int | None


def read_image(path: Path) -> Image:
    """The executable in a file or a pipe, or an error that says why it cannot run."""
    from elftools.elf.elffile import ELFFile

    data = read_bytes(path, MOST_FILE_BYTES, _MAGIC)
    if not data.startswith(_MAGIC):
        problem = "is not an ELF file; give a linked program" if data else "is empty"
        raise GemminiError(f"{path} {problem}")
    if len(data) < _HEADER_BYTES and data[4:5] != b"\1":
        raise GemminiError(f"{path} is truncated: it ends inside the ELF header")
    try:
        # Check this first: pyelftools follows the header's offsets as soon as it has read them.
        if data[4:6] == b"\2\1":
            sections_at = int.from_bytes(data[40:48], "little")
            sections = int.from_bytes(data[60:62], "little")
            _check_extent(path, data, "its section table", sections_at + 64 * sections)
        elf = ELFFile(io.BytesIO(data))
        _check_architecture(path, elf)
        return _image(path, elf, data)
    except (GemminiError, MemoryError):
        raise
    except Exception as error:
        # pyelftools raises all kinds of exception on a damaged file.
        raise GemminiError(f"{path} is a damaged or truncated ELF file: {error}") from error


def _check_extent(path: Path, data: bytes, what: str, end: int) -> None:
    if end > len(data):
        raise GemminiError(
            f"{path} is truncated: {what} ends at byte {end:,}, and it has {len(data):,}"
        )


def _check_architecture(path: Path, elf: ELFFile) -> None:
    if elf["e_machine"] != "EM_RISCV":
        name = str(elf["e_machine"]).removeprefix("EM_").lower()
        raise GemminiError(f"{path} is for another architecture ({name}), not 64-bit RISC-V")
    if elf.elfclass != 64 or not elf.little_endian:
        kind = "32-bit" if elf.little_endian else "big-endian"
        raise GemminiError(f"{path} is for {kind} RISC-V; build it with -march=rv64gc -mabi=lp64d")


def _segments(path: Path, elf: ELFFile, data: bytes) -> list[Segment]:
    if (count := elf["e_phnum"]) > MOST_SEGMENTS:
        raise GemminiError(f"{path} has {count:,} segments; the limit is {MOST_SEGMENTS}")
    _check_extent(path, data, "its segment table", elf["e_phoff"] + count * elf["e_phentsize"])
    headers = [segment.header for segment in elf.iter_segments()]
    if any(header["p_type"] == "PT_INTERP" for header in headers):
        raise GemminiError(f"{path} is dynamically linked; link it with -static")
    if elf["e_type"] != "ET_EXEC":
        raise GemminiError(f"{path} is {_OTHER_TYPES.get(elf['e_type'], 'not an executable')}")
    segments = []
    for header in headers:
        if header["p_type"] != "PT_LOAD" or header["p_memsz"] == 0:
            continue
        virtual, physical, size = header["p_vaddr"], header["p_paddr"], header["p_memsz"]
        offset, stored = header["p_offset"], header["p_filesz"]
        name = f"the segment at {virtual:#x}"
        _check_extent(path, data, name, offset + stored if stored else 0)
        if stored > size:
            raise GemminiError(f"{path} is damaged: {name} holds more bytes than its size")
        if max(virtual, physical) + size > ADDRESS_LIMIT:
            raise GemminiError(
                f"{path}: {name}, of {size:,} bytes, ends beyond the limit of {ADDRESS_LIMIT:#x}"
            )
        segments.append(
            Segment(virtual, physical, size, offset, memoryview(data)[offset:][:stored])
        )
    if (total := sum(segment.size for segment in segments)) > MOST_MEMORY_BYTES:
        raise GemminiError(
            f"{path} asks for {total:,} bytes of memory; the limit is {MOST_MEMORY_BYTES:,}"
        )
    if sum(len(segment.data) for segment in segments) > 2 * len(data):
        raise GemminiError(f"{path} is damaged: its segments repeat the same bytes of the file")
    segments.sort(key=lambda segment: segment.virtual)
    for low, high in itertools.pairwise(segments):
        if low.virtual + low.size > high.virtual:
            raise GemminiError(f"{path} is damaged: two segments overlap at {high.virtual:#x}")
    return segments


def _image(path: Path, elf: ELFFile, data: bytes) -> Image:
    segments, entry = _segments(path, elf, data), elf["e_entry"]
    if not any(
        0 <= entry - start < len(segment.data)
        for segment in segments
        for start in (segment.virtual, segment.physical)
    ):
        raise GemminiError(f"{path} has no code at its entry point, {entry:#x}")

    def contents(index: int) -> bytes:
        section = elf.get_section(index)
        return data[section["sh_offset"] : section["sh_offset"] + section["sh_size"]]

    symbols = Symbols(b"", b"")
    if (table := elf.get_section_index(".symtab")) is not None:
        symbols = Symbols(contents(table), contents(elf.get_section(table)["sh_link"]))
    tohost, fromhost = symbols.address_of("tohost"), symbols.address_of("fromhost")
    if tohost is None and (section := elf.get_section_by_name(".tohost")) is not None:
        # The file is stripped. The usual start-up code gives each of the two words a cache line.
        tohost = section["sh_addr"]
        fromhost = tohost + 64 if section["sh_size"] > 64 else None
    for word in (tohost, fromhost):
        if word is not None and word + 8 > ADDRESS_LIMIT:
            raise GemminiError(f"{path} is damaged: tohost or fromhost is at {word:#x}")
    return Image(
        path=path,
        elf=elf,
        entry=entry,
        segments=segments,
        symbols=symbols,
        tohost=tohost,
        fromhost=fromhost,
    )
