"""Rows and whole numbers from a table in text, however a spreadsheet or a person saved it."""

import csv
import io
import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from gemmini_sim import GemminiError
from gemmini_sim._files import read_text

MOST_BYTES = 8 << 20
MOST_COLUMNS = 1024
LARGEST = 2**31 - 1
_SEPARATORS = ";|,\t"
_SAMPLED_CHARACTERS = 4096
_COMMENT = re.compile(r"^\s*(#|//)")
_NUMBER = re.compile(r"[+-]?\d[\d.,' _]{0,30}(e[+-]?\d{1,2})?", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    cells: tuple[str, ...]
    """Stripped of white space, of a trailing comment and of trailing empty cells."""
    separator: str
    is_comment: bool

    def __getitem__(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def error(self, column: int, problem: str) -> GemminiError:
        """The column counts from 0 here, and from 1 in the message."""
        return GemminiError(f"{self.path}, line {self.line}: {problem}, in column {column + 1}")

    def is_number(self, column: int) -> bool:
        return _is_number(self[column])

    def size(self, column: int, name: str, least: int = 1) -> int:
        """A cell as a whole number."""
        cell = self[column]
        if not cell:
            raise self.error(column, f"a size is missing: {name}")
        text = _plain(cell, self.separator) if _is_number(cell) else None
        if text is None:
            raise self.error(column, f"a size is not a number: {name} is {shown(cell)}")
        if self.separator != "," and re.fullmatch(r"\d{1,3}[.,]\d{3}", cell):
            raise self.error(column, f"{cell} may be thousands or a fraction; write only digits")
        if self.separator == "," and re.fullmatch(r"0\d\d", cell) and self[column - 1].isdigit():
            joined = f"{self[column - 1]},{cell}"
            raise self.error(column, f"{joined} may be one number or two; write only its digits")
        value = Decimal(text)
        if not least <= value <= LARGEST or value % 1:
            limits = f"a whole number from {least} to {LARGEST:,}"
            raise self.error(column, f"a size must be {limits}: {name} is {cell}")
        return int(value)


def shown(text: str) -> str:
    """`text` quoted for a message, and cut to 40 characters."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _plain(cell: str, separator: str) -> str | None:
    """The number with no thousands separators and a point for a decimal comma; None if invalid."""
    marks = "[,' _]" if separator == "," else "[' _]"
    if re.fullmatch(rf"\d{{1,3}}({marks}\d{{3}})+(\.\d*)?", cell):
        cell = re.sub(marks, "", cell)
    elif separator != ",":
        cell = cell.replace(",", ".")
    return cell if re.fullmatch(r"[+-]?\d+(\.\d*)?([eE][+-]?\d+)?", cell) else None


def read_rows(path: Path) -> list[Row]:
    """The file's non-empty rows."""
    text = read_text(path, MOST_BYTES)
    separator = _separator(text)
    # The csv module sees a quote only at the start of a cell, or after spaces.
    text = text if separator == "\t" else text.replace('\t"', ' "')
    lines = io.StringIO(text).readlines()
    rows, position = [], 0
    while position < len(lines):
        is_comment = bool(_COMMENT.match(lines[position]))
        where = f"{path}, line {position + 1}"
        cells, count = _record(lines, position, separator, is_comment, where)
        if len(cells) > MOST_COLUMNS:
            raise GemminiError(f"{where}: more than the limit of {MOST_COLUMNS:,} columns")
        if cleaned := _without_comment(cells):
            rows.append(Row(path, position + 1, cleaned, separator, is_comment))
        position += count
    return rows


def _record(
    lines: list[str], first: int, separator: str, is_comment: bool, where: str
) -> tuple[list[str], int]:
    """The cells of the record at line `first`, and how many lines it spans. A comment spans one."""
    if is_comment or '"' not in lines[first]:
        return lines[first].rstrip(f"\n{separator}").split(separator), 1
    rest = (lines[n] for n in range(first, len(lines)))
    reader = csv.reader(rest, delimiter=separator, skipinitialspace=True)
    try:
        cells = next(reader)
    except csv.Error:
        raise GemminiError(f"{where}: a cell is too long; close its quote") from None
    for column, cell in enumerate(cells, 1):
        if any(_numbers_in(part, separator) >= 3 for part in cell.split("\n")) and "\n" in cell:
            raise GemminiError(f"{where}: a quote spans a layer; close it, in column {column}")
    return cells, reader.line_num


def _without_comment(cells: list[str]) -> tuple[str, ...]:
    kept = [each.strip() for each in cells[:1]]
    for cell in cells[1:]:
        text, *comment = re.split("#|//", unicodedata.normalize("NFKC", cell), maxsplit=1)
        # In a header, "#" may stand for "number of".
        is_in_words = not any(map(_is_number, (*kept[1:], text.strip())))
        if comment and is_in_words and not (text.strip() and comment[0].strip()):
            text, comment = cell, []
        kept.append(text.strip())
        if comment:
            break
    while kept and not kept[-1]:
        kept.pop()
    return tuple(kept)


def _numbers_in(line: str, separator: str) -> int:
    return sum(_is_number(cell.strip(' \t"')) for cell in line.split(separator)[1:])


def _separator(text: str) -> str:
    """The delimiter of the first line that could be a header or a layer (4+ cells)."""
    sniffer = csv.Sniffer()
    # Some files pad their commas with tabs, and some write a decimal comma.
    sniffer.preferred = list(_SEPARATORS)
    for line in text.split("\n"):
        sample = line[:_SAMPLED_CHARACTERS].replace('"', "").replace("'", "")
        possible = "".join(each for each in _SEPARATORS if sample.count(each) >= 3)
        if possible and not _COMMENT.match(line):
            return sniffer.sniff(sample, possible).delimiter
    return ","
