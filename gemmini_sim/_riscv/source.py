"""From a PC to functions, files and lines, through DWARF 2 to 5."""

import io
import itertools
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from gemmini_sim._riscv.elf import MOST_FILE_BYTES, Image
from gemmini_sim._riscv.symbols import printable

_FUNCTIONS = ("DW_TAG_subprogram", "DW_TAG_inlined_subroutine")
_REFERENCES = ("DW_AT_abstract_origin", "DW_AT_specification")
_MOST_REFERENCES = 8
"""The most links followed from an inlined call to its name. A damaged file can have a cycle."""
_MOST_ZLIB_RATIO = 1032


class Frame(NamedTuple):
    function: str | None
    line: str
    """As `matmul.c:23`."""


class Source:
    """An executable's debugging information, which is read only when it is asked for."""

    def __init__(self, image: Image) -> None:
        self._image = image
        self._rows: dict[int, list[tuple[int, int, int, int]]] = {}
        self._runs: dict[int, list[range]] = {}

    @cached_property
    def _dwarf(self) -> Any:
        if not self._image.has_dwarf:
            return None
        from elftools.elf.elffile import ELFFile

        elf = ELFFile(io.BytesIO(self._image.data))
        # A compressed section may claim any size.
        sections = (each for each in elf.iter_sections() if "debug" in each.name)
        if sum(map(_most_bytes, sections)) > MOST_FILE_BYTES:
            return None
        return elf.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)

    def frames(self, pc: int) -> list[Frame]:
        """The function at `pc`, then each that it was inlined in. Empty if the file cannot say."""
        try:
            for unit in self._dwarf.iter_CUs() if self._dwarf else ():
                # After linker relaxation, a unit's range may cover the start of the next unit.
                if self._covers(unit.get_top_DIE(), pc) and (frames := self._frames_in(unit, pc)):
                    return frames
        except Exception:  # noqa: BLE001
            # pyelftools raises all kinds of exception on damaged DWARF. The symbol and PC remain.
            return []
        return []

    def _frames_in(self, unit: Any, pc: int) -> list[Frame]:
        program = self._dwarf.line_program_for_CU(unit)
        if unit.cu_offset not in self._rows:
            states = [entry.state for entry in program.get_entries() if entry.state is not None]
            self._rows[unit.cu_offset] = sorted(
                (row.address, following.address, row.file, row.line)
                for row, following in itertools.pairwise(states)
                if not row.end_sequence and row.address < following.address
            )
        rows = self._rows[unit.cu_offset]
        found = bisect_right(rows, pc, key=lambda row: row[0]) - 1
        if found < 0 or rows[found][1] <= pc:
            return []

        def place(file: int, line: int) -> str:
            name = program["file_entry"][file - (program["version"] < 5)].name
            return f"{printable(name.rpartition(b'/')[2])}:{line}"

        frames, line = [], place(*rows[found][2:])
        for scope in reversed(list(self._functions(unit.get_top_DIE(), pc))):
            frames.append(Frame(_name(scope), line))
            if "DW_AT_call_line" not in (attributes := scope.attributes):
                break
            line = place(attributes["DW_AT_call_file"].value, attributes["DW_AT_call_line"].value)
        return frames or [Frame(None, line)]

    def _functions(self, scope: Any, pc: int) -> Iterator[Any]:
        """The functions within `scope` that hold `pc`, outermost first."""
        for child in scope.iter_children():
            if child.tag in _FUNCTIONS:
                if self._covers(child, pc):
                    yield child
                    yield from self._functions(child, pc)
                    return
            elif child.tag in ("DW_TAG_lexical_block", "DW_TAG_namespace"):
                yield from self._functions(child, pc)

    def code_of(self, function: str) -> list[range]:
        """The addresses of a function, wherever it was inlined."""
        try:
            units = self._dwarf.iter_CUs() if self._dwarf else ()
            scopes = (each for unit in units for each in unit.iter_DIEs() if each.tag in _FUNCTIONS)
            return [run for each in scopes if _name(each) == function for run in self._code(each)]
        except Exception:  # noqa: BLE001
            return []

    def _covers(self, scope: Any, pc: int) -> bool:
        if scope.offset not in self._runs:
            self._runs[scope.offset] = list(self._code(scope))
        return any(pc in run for run in self._runs[scope.offset])

    def _code(self, scope: Any) -> Iterator[range]:
        attributes = scope.attributes
        if "DW_AT_high_pc" in attributes:
            low, high = attributes["DW_AT_low_pc"].value, attributes["DW_AT_high_pc"]
            yield range(low, high.value + (0 if "addr" in high.form else low))
        elif "DW_AT_ranges" in attributes:
            start = scope.cu.get_top_DIE().attributes.get("DW_AT_low_pc")
            base, lists = start.value if start else 0, self._dwarf.range_lists()
            for entry in lists.get_range_list_at_offset(attributes["DW_AT_ranges"].value, scope.cu):
                if hasattr(entry, "base_address"):
                    base = entry.base_address
                else:
                    origin = 0 if entry.is_absolute else base
                    yield range(origin + entry.begin_offset, origin + entry.end_offset)


def _most_bytes(section: Any) -> int:
    """A bound on the decompressed size. pyelftools ignores the size that `.zdebug` declares."""
    return int(section.data_size) * (_MOST_ZLIB_RATIO if section.name.startswith(".z") else 1)


def _name(function: Any) -> str | None:
    for _ in range(_MOST_REFERENCES):
        if "DW_AT_name" in (attributes := function.attributes):
            return printable(attributes["DW_AT_name"].value)
        links = [key for key in _REFERENCES if key in attributes]
        if not links:
            break
        function = function.get_DIE_from_attribute(links[0])
    return None
