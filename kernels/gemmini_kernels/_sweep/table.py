"""A sweep's CSV file, from which an interrupted sweep also resumes."""

import csv
import hashlib
import io
import re
from collections.abc import Iterable
from dataclasses import astuple
from pathlib import Path
from typing import Any

from gemmini_kernels._sweep.grid import Point, spelled, sram_bytes
from gemmini_kernels._sweep.workload import Outcome
from gemmini_sim import GemminiError
from gemmini_sim._config import extrapolated_parameters
from gemmini_sim._files import open_output, read_text

VERSION = 1
_MOST_BYTES = 256 << 20
_MOST_HEADER = 4096
_MOST_REASON = 1000
_MEASURED = "cycles", "macs", "dram_bytes"
Row = dict[str, Any]


def _digest(text: str) -> str:
    """A short hash. It begins with a letter, so that no spreadsheet takes it for a number."""
    return "h" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:10]


def _as_text(text: str) -> str:
    """Reduce `text` to one line that a spreadsheet will not run as a formula."""
    line = " ".join(text.split())[:_MOST_REASON].rstrip()
    return f"'{line}" if line.startswith(("=", "+", "-", "@")) else line


def _integer(cell: str) -> int | None:
    """Parse an integer as a spreadsheet may write it. The row's checksum catches a misreading."""
    digits = re.sub(r"[\s,.']", "", re.sub(r"[.,]0{1,2}$", "", cell))
    return int(digits) if digits.isdecimal() and len(digits) < 30 else None


class Table:
    def __init__(self, path: Path, points: list[Point], workload: str) -> None:
        """`workload` is text that identifies the workload, such as `Workload.identity`."""
        self.path, self.points = path, points
        self.outcomes: dict[int, Outcome] = {}
        self._name = _digest(f"{workload} {[(each.settings, each.config) for each in points]}")
        self._columns = list(self._row(0, Outcome()))

    def resume(self) -> int:
        """Load an earlier run's rows and return how many are damaged. Refuse any other file."""
        if not (self.path.is_file() and self.path.stat().st_size):
            return 0
        text = read_text(self.path, _MOST_BYTES)
        header, *lines = self._split(text)
        columns = [cell.lower() for cell in header]
        if not {"version", "sweep", "check"} <= set(columns):
            raise self._refusal("does not begin with the header of a sweep")
        if added := [each for each in columns if each and each not in self._columns]:
            raise self._refusal(f"has a column {added[0]!r}, which this sweep does not")
        changed = 0
        for cells in lines:
            row = dict.fromkeys(self._columns, "") | dict(zip(columns, cells, strict=False))
            if cells is lines[-1] and not text.endswith("\n") and len(cells) < len(columns):
                break  # It was being written when the sweep was stopped.
            self._check_origin(row)
            if any(cell for n, cell in enumerate(cells) if not "".join(columns[n : n + 1])):
                raise self._refusal("has cells outside its columns")
            changed += not self._take(row)
        return changed

    def _split(self, text: str) -> list[list[str]]:
        text = re.sub(r"(?i)\Asep=.\n", "", text.lstrip())
        header = text.partition("\n")[0][:_MOST_HEADER]
        try:
            delimiter = csv.Sniffer().sniff(header, ",;\t").delimiter
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = [[cell.strip() for cell in row] for row in reader]
        except csv.Error as error:
            raise self._refusal(f"is not a CSV ({error})") from None
        return [row for row in rows if any(row)] or [[]]

    def _check_origin(self, row: Row) -> None:
        if (version := _integer(row["version"])) not in (VERSION, None):
            raise self._refusal(f"is in version {version} of the format, not {VERSION}")
        if not row["sweep"]:
            raise self._refusal("has a row that is not a point")
        if row["sweep"].lower() != self._name:
            raise self._refusal("is from another workload, grid or version of gemmini-sim")

    def _take(self, row: Row) -> bool:
        number = (_integer(row["point"]) or 0) - 1
        cycles, macs, dram_bytes = (_integer(row[key]) for key in _MEASURED)
        outcome = Outcome(cycles, macs, dram_bytes, row["reason"])
        is_intact = str(row["check"]).lower() == self._checksum(number, outcome)
        if is_intact:
            self.outcomes[number] = outcome
        return is_intact

    def _refusal(self, fault: str) -> GemminiError:
        return GemminiError(f"{self.path} {fault}; give another -o, or --restart to replace it")

    def _checksum(self, number: int, outcome: Outcome) -> str:
        return _digest(f"{self._name} {number} {astuple(outcome)[:-1]} {_as_text(outcome.reason)}")

    def _row(self, number: int, outcome: Outcome) -> Row:
        point, (cycles, macs, dram_bytes, reason) = self.points[number], astuple(outcome)
        pes = point.config.dim**2 if point.config else None
        outside = extrapolated_parameters(point.config) if cycles and point.config else None
        return {
            "point": number + 1,
            **{k: _as_text(v) if isinstance(v, str) else v for k, v in point.settings.items()},
            "status": "illegal" if cycles is None else "ok",
            "cycles": cycles,
            "macs": macs,
            "utilization": round(macs / (cycles * pes), 4) if cycles else None,
            "dram_bytes": dram_bytes,
            "pes": pes,
            "sram_bytes": sram_bytes(point.config) if point.config else None,
            "pareto": None,
            "reason": _as_text(reason),
            "version": VERSION,
            "sweep": self._name,
            "check": self._checksum(number, outcome),
            "extrapolated": None if outside is None else bool(outside),
            "extrapolated_parameters": " ".join(outside or ()),
        }

    def rows(self) -> list[Row]:
        """The rows in the grid's order. `pareto` is filled in only once every point has a row."""
        rows = [self._row(*each) for each in sorted(self.outcomes.items())]
        if len(rows) == len(self.points):
            _mark_pareto([row for row in rows if row["status"] == "ok"])
        return rows

    def save(self) -> None:
        with open_output(self.path) as stream:
            stream.write(_lines([self._columns, *(row.values() for row in self.rows())]))

    def add(self, number: int, outcome: Outcome) -> None:
        """Keep a point, and append it to the file that `save` wrote."""
        self.outcomes[number] = outcome
        try:
            with self.path.open("ab") as stream:
                stream.write(_lines([self._row(number, outcome).values()]))
        except OSError as error:
            raise GemminiError(f"cannot write {self.path}: {error.strerror}") from error


def _lines(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    cells = (["" if cell is None else spelled(cell) for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue().encode(errors="replace")


def _mark_pareto(rows: list[Row]) -> None:
    """A row is optimal if no other is as good in cycles, PEs and SRAM, and better in one."""
    costs = [(row["cycles"], row["pes"], row["sram_bytes"]) for row in rows]
    front: set[tuple[int, int, int]] = set()
    for cost in sorted(set(costs)):
        if not any(pes <= cost[1] and sram <= cost[2] for _, pes, sram in front):
            front.add(cost)
    for row, cost in zip(rows, costs, strict=True):
        row["pareto"] = cost in front
