"""Open a sweep's file, of any version, without running anything."""

import math
from collections import Counter
from os import PathLike
from pathlib import Path
from typing import Any

from gemmini_kernels._sweep import cells
from gemmini_kernels._sweep.result import Limits, Row, SweepResult, costs_of, result_of, utilization
from gemmini_kernels._sweep.workload import COUNTS
from gemmini_sim import GemminiError
from gemmini_sim._config import PARAMETERS
from gemmini_sim._report import nested

_TEXTS = "status", "reason", "sweep", "check", "name", "extrapolated_parameters"
_REALS = "seconds", "joules", "mm2"
_TRUTHS = {"true": True, "false": False}


def read_sweep(
    path: str | PathLike[str], *, max_area: float | None = None, max_energy: float | None = None
) -> SweepResult:
    """The points in a CSV file that `sweep` wrote, and the fastest within the limits."""
    limits, (columns, lines) = Limits.of(max_area, max_energy), cells.read_cells(Path(path))
    if limits and "area_mm2" not in columns:
        raise GemminiError(f"{path} is of version 1, which has no area or energy to limit")
    rows: dict[tuple[int, int], Row] = {}
    for line in lines:
        if (found := cells.intact(line)) is None or line["sweep"] != lines[0]["sweep"]:
            raise GemminiError(
                f"{path}: the row of point {line.get('point')} was changed or is from another "
                "sweep; the command that made the file runs it again"
            )
        point, workload, outcome = found
        row = {name: _value(name, line[name]) for name in columns} | dict(outcome.counts)
        row["status"] = "ok" if outcome.counts else "illegal" if outcome.reason else "skipped"
        row["extrapolated"] = bool(row.get("extrapolated_parameters")) if outcome.counts else None
        rows[point, workload] = nested(row | {"pareto": None})
    # An interrupted sweep may have only some of a point's workloads.
    counts = Counter(point for point, _ in rows)
    workloads = max(counts.values(), default=0)
    whole = [row for (point, _), row in sorted(rows.items()) if counts[point] == workloads]
    try:
        for row in (each for each in whole if each["status"] == "ok"):
            row["utilization"] = utilization(row, row["pes"])
            time, area, energy = costs_of(row)
            if time <= 0 or min(area, energy) < 0:
                raise ValueError
        return result_of(whole, [each for each in columns if each in PARAMETERS], limits)
    except (KeyError, TypeError, ValueError):
        raise GemminiError(
            f"{path} lacks some of a sweep's figures, or they are not numbers"
        ) from None


def _value(column: str, cell: str) -> Any:
    if column in _TEXTS:
        return cell
    if not column.endswith(_REALS):
        number = cells.integer(cell)
        is_word = number is None and column not in COUNTS
        return _TRUTHS.get(cell.lower(), cell or None) if is_word else number
    try:
        real = float(cell.replace(",", "."))
    except ValueError:
        return None
    return real if math.isfinite(real) else None
