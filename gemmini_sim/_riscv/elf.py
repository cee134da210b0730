"""Reading an executable. Every size and offset in the file is checked before it is used."""

from __future__ import annotations

import itertools
import struct
from pathlib import Path

from gemmini_sim._errors import GemminiError
from gemmini_sim._files import read_bytes
from gemmini_sim._frozen import Frozen
from gemmini_sim._riscv.symbols import Symbols

MOST_FILE_BYTES = 1 << 30
MOST_SEGMENTS = 64
MOST_MEMORY_BYTES = 1 << 32
"""For all segments together. RISC-V's usual code models reach no further."""
ADDRESS_LIMIT = 1 << 37
"""Segments lie below it. A process's stack and mappings lie above."""

_MAGIC = b"\x7fELF"
_HEADER = struct.Struct("<16xH6xQQQ6xHHHHH")
_SEGMENT = struct.Struct("<I4xQQQQQ8x")
_SECTION = struct.Struct("<I12xQQQI20x")
_RISCV, _EXECUTABLE, _LOAD, _INTERPRETER = 243, 2, 1, 3
_IN_FIRST_SECTION = 0xFFFF
_OTHER_TYPES = {
    1: "an object file, not an executable; link it first",
    3: "a shared library or position-independent; link it with -static -no-pie",
    4: "a core dump, not an executable",
}


class _Header(Frozen):
    kind: int
    entry: int
    segments_at: int
    sections_at: int
    segment_bytes: int
    segments: int
    section_bytes: int
    sections: int
    names_section: int


class _Section(Frozen):
    name: int
    address: int
    offset: int
    size: int
    link: int


class Segment(Frozen):
    virtual: int
    physical: int
    size: int
    """The size in memory. Bytes beyond `data` are zero."""
    offset: int
    data: memoryview


class Image(Frozen, kw_only=True):
    """A static RV64 executable."""

    path: Path
    data: bytes
    program_headers: list[bytes]
    has_dwarf: bool
    entry: int
    segments: list[Segment]
    symbols: Symbols
    tohost: int | None
    fromhost: int | None


def read_image(path: Path) -> Image:
    """The executable in a file or a pipe, or an error that says why it cannot run."""
    data = read_bytes(path, MOST_FILE_BYTES, _MAGIC)
    if not data.startswith(_MAGIC):
        problem = "is not an ELF file; give a linked program" if data else "is empty"
        raise GemminiError(f"{path} {problem}")
    if len(data) < _HEADER.size and data[4:5] != b"\1":
        raise GemminiError(f"{path} is truncated: it ends inside the ELF header")
    _check_architecture(path, data)
    return _image(path, _Header(*_HEADER.unpack_from(data)), data)


def _check_extent(path: Path, data: bytes, what: str, end: int) -> None:
    if end > len(data):
        raise GemminiError(
            f"{path} is truncated: {what} ends at byte {end:,}, and it has {len(data):,}"
        )


def _check_architecture(path: Path, data: bytes) -> None:
    width, order = data[4], data[5:6]
    if width not in (1, 2) or order not in (b"\1", b"\2") or len(data) < 20:
        raise GemminiError(f"{path} is a damaged or truncated ELF file: its header is not valid")
    if (machine := int.from_bytes(data[18:20], "little" if order == b"\1" else "big")) != _RISCV:
        from elftools.elf.enums import ENUM_E_MACHINE

        names = (name for name, number in ENUM_E_MACHINE.items() if number == machine)
        name = next(names, str(machine)).removeprefix("EM_").lower()
        raise GemminiError(f"{path} is for another architecture ({name}), not 64-bit RISC-V")
    if (width, order) != (2, b"\1"):
        kind = "32-bit" if order == b"\1" else "big-endian"
        raise GemminiError(f"{path} is for {kind} RISC-V; build it with -march=rv64gc -mabi=lp64d")


def _table(
    path: Path, data: bytes, kind: str, start: int, count: int, size: int, least: int
) -> list[bytes]:
    """The entries of the segment or section table, which have `size` bytes and need `least`."""
    _check_extent(path, data, f"its {kind} table", start + count * size)
    if count and size < least:
        raise GemminiError(f"{path} is damaged: its {kind} headers have only {size} bytes")
    return [data[start + n * size : start + (n + 1) * size] for n in range(count)]


def _sections(path: Path, header: _Header, data: bytes) -> list[_Section]:
    def first(count: int) -> list[_Section]:
        shape = count, header.section_bytes, _SECTION.size
        entries = _table(path, data, "section", header.sections_at, *shape)
        return [_Section(*_SECTION.unpack_from(entry)) for entry in entries]

    # A count that is too large for the ELF header is in the first section's size.
    return first(header.sections or first(1)[0].size) if header.sections_at else []


def _program_headers(path: Path, header: _Header, data: bytes) -> list[bytes]:
    if (count := header.segments) > MOST_SEGMENTS:
        raise GemminiError(f"{path} has {count:,} segments; the limit is {MOST_SEGMENTS}")
    shape = count, header.segment_bytes, _SEGMENT.size
    return _table(path, data, "segment", header.segments_at, *shape)


def _segments(path: Path, kind: int, program_headers: list[bytes], data: bytes) -> list[Segment]:
    headers = list(map(_SEGMENT.unpack_from, program_headers))
    if any(use == _INTERPRETER for use, *_ in headers):
        raise GemminiError(f"{path} is dynamically linked; link it with -static")
    if kind != _EXECUTABLE:
        raise GemminiError(f"{path} is {_OTHER_TYPES.get(kind, 'not an executable')}")
    segments = []
    for use, offset, virtual, physical, stored, size in headers:
        if use != _LOAD or size == 0:
            continue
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


def _image(path: Path, header: _Header, data: bytes) -> Image:
    sections, program_headers = _sections(path, header, data), _program_headers(path, header, data)
    segments, entry = _segments(path, header.kind, program_headers, data), header.entry
    if not any(
        0 <= entry - start < len(segment.data)
        for segment in segments
        for start in (segment.virtual, segment.physical)
    ):
        raise GemminiError(f"{path} has no code at its entry point, {entry:#x}")

    def contents(index: int) -> bytes:
        if index >= len(sections):
            raise GemminiError(f"{path} is damaged: it has no section {index}")
        return data[sections[index].offset : sections[index].offset + sections[index].size]

    def find(name: bytes) -> int | None:
        found = (n for n, each in enumerate(sections) if names.startswith(name + b"\0", each.name))
        return next(found, None)

    names, symbols, index = b"", Symbols(b"", b""), header.names_section
    if sections:
        names = contents(sections[0].link if index == _IN_FIRST_SECTION else index)
    if (table := find(b".symtab")) is not None:
        symbols = Symbols(contents(table), contents(sections[table].link))
    tohost, fromhost = symbols.address_of("tohost"), symbols.address_of("fromhost")
    if tohost is None and (section := find(b".tohost")) is not None:
        # The file is stripped. The usual start-up code gives each of the two words a cache line.
        tohost = sections[section].address
        fromhost = tohost + 64 if sections[section].size > 64 else None
    for word in (tohost, fromhost):
        if word is not None and word + 8 > ADDRESS_LIMIT:
            raise GemminiError(f"{path} is damaged: tohost or fromhost is at {word:#x}")
    return Image(
        path=path,
        data=data,
        program_headers=program_headers,
        has_dwarf=b"debug_info" in names,
        entry=entry,
        segments=segments,
        symbols=symbols,
        tohost=tohost,
        fromhost=fromhost,
    )
