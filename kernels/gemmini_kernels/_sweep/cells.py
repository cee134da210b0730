"""The text of a sweep's CSV file, as it is written and as a spreadsheet may save it."""

import csv
import hashlib
import io
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from gemmini_kernels._sweep.grid import spelled
from gemmini_kernels._sweep.workload import COUNTS, Outcome
from gemmini_sim import GemminiError
from gemmini_sim._files import read_text

VERSION = 2
_FIRST_COUNTS = 3
"""Version 1 has only these."""
_MOST_BYTES = 256 << 20
_MOST_HEADER = 4096
_MOST_REASON = 1000
Cells = dict[str, str]


def digest(text: str) -> str:
    """A short hash. It begins with a letter, so that no spreadsheet takes it for a number."""
    return "h" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:10]


def as_text(text: str) -> str:
    """Reduce `text` to one line that a spreadsheet will not run as a formula."""
    line = " ".join(text.split())[:_MOST_REASON].rstrip()
    return f"'{line}" if line.startswith(("=", "+", "-", "@")) else line


def integer(cell: str) -> int | None:
    """Parse an integer as a spreadsheet may write it. The row's checksum catches a misreading."""
    digits = re.sub(r"[\s,.']", "", re.sub(r"[.,]0{1,2}$", "", cell))
    return int(digits) if digits.isdecimal() and len(digits) < 30 else None


def checksum(
    sweep: str, point: int, workload: int, outcome: Outcome, version: int = VERSION
) -> str:
    """`point` and `workload` count from 0."""
    counts = tuple(map(outcome.counts.get, COUNTS))
    measured = counts[:_FIRST_COUNTS] if version == 1 else (workload, *counts)
    return digest(f"{sweep} {point} {measured} {as_text(outcome.reason)}")


def intact(cells: Cells) -> tuple[int, int, Outcome] | None:
    """A row's point, workload and outcome, unless its checksum shows that it was changed."""
    point, workload = ((integer(cells.get(key, "1")) or 0) - 1 for key in ("point", "workload"))
    counts = {key: count for key in COUNTS if (count := integer(cells.get(key, ""))) is not None}
    outcome, version = Outcome(counts, cells.get("reason", "")), integer(cells["version"]) or 0
    expected = checksum(cells["sweep"].lower(), point, workload, outcome, version)
    return (point, workload, outcome) if cells["check"].lower() == expected else None


def read_cells(path: Path) -> tuple[list[str], list[Cells]]:
    """The columns, and the rows. A last row that was cut off is left out."""
    text = re.sub(r"(?i)\Asep=.\n", "", read_text(path, _MOST_BYTES).lstrip())
    try:
        delimiter = csv.Sniffer().sniff(text.partition("\n")[0][:_MOST_HEADER], ",;\t").delimiter
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        stripped = [[cell.strip() for cell in row] for row in reader]
    except csv.Error as error:
        raise GemminiError(f"{path} is not a CSV ({error})") from None
    header, *lines = [row for row in stripped if any(row)] or [[]]
    columns = [cell.lower() for cell in header]
    if not {"version", "sweep", "check"} <= set(columns):
        raise GemminiError(f"{path} does not begin with the header of a sweep")
    if lines and not text.endswith("\n") and len(lines[-1]) < len(columns):
        lines.pop()
    rows = [dict.fromkeys(columns, "") | dict(zip(columns, each, strict=False)) for each in lines]
    for cells, row in zip(lines, rows, strict=True):
        if (version := integer(row["version"])) not in (1, VERSION, None):
            raise GemminiError(f"{path} is in version {version} of the format, not 1 or {VERSION}")
        if not row["sweep"]:
            raise GemminiError(f"{path} has a row that is not a point")
        if any(cell for n, cell in enumerate(cells) if not "".join(columns[n : n + 1])):
            raise GemminiError(f"{path} has cells outside its columns")
    return [each for each in columns if each], rows


def csv_lines(rows: Iterable[Mapping[str, object]], columns: list[str]) -> bytes:
    def cell(value: object) -> str:
        return "" if value is None else as_text(value) if isinstance(value, str) else spelled(value)

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([cell(x.get(n)) for n in columns] for x in rows)
    return text.getvalue().encode(errors="replace")
