"""What a sweep found: each point's totals, the Pareto front, and the best within the limits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from numbers import Real
from typing import Any

from gemmini_kernels._sweep.grid import label
from gemmini_kernels._sweep.workload import COUNTS
from gemmini_sim import Config, GemminiError

Row = dict[str, Any]
_ADDED = *(name for name in COUNTS if name != "budget"), "seconds", "energy_joules"
_ADDED_BY_KEY = "seconds_by_component", "energy_by_component", "events"


@dataclass(frozen=True)
class Limits:
    area: float = math.inf
    energy: float = math.inf

    @classmethod
    def of(cls, max_area: float | None, max_energy: float | None) -> "Limits":
        """From a user's arguments, which it checks."""
        for name, value in (("area", max_area), ("energy", max_energy)):
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise GemminiError(f"the most {name} is {value!r}; it must be a positive number")
        return cls(max_area or math.inf, max_energy or math.inf)

    def __bool__(self) -> bool:
        return min(self.area, self.energy) < math.inf

    def allow(self, row: Row) -> bool:
        area, energy = row.get("area_mm2") or 0, row.get("energy_joules") or 0
        return row["status"] == "ok" and area <= self.area and energy <= self.energy


@dataclass(frozen=True, kw_only=True)
class SweepResult:
    """docs/formats.md lists the keys of a point."""

    title: str
    parameters: Sequence[str]
    points: Sequence[Row] = field(repr=False)
    """In the grid's order. With several workloads, each has their sums, and a list `workloads`."""
    best: Row | None = field(repr=False)
    """The fastest point within the limits, if there is one."""
    best_config: Config | None = None
    """Its configuration. A file does not hold that."""

    def to_dict(self) -> dict[str, Any]:
        """The result as `--json` prints it."""
        return {"points": list(self.points), "best": self.best}


def settings_of(result: SweepResult, row: Row) -> str:
    return label({name: row[name] for name in result.parameters})


def costs_of(row: Row) -> tuple[float, ...]:
    """Time, area and energy. A file of version 1 has cycles, PEs and SRAM in their place."""
    names = (
        ("seconds", "area_mm2", "energy_joules")
        if "seconds" in row
        else ("cycles", "pes", "sram_bytes")
    )
    return tuple(row[name] for name in names)


def utilization(counts: Mapping[str, int], pes: int) -> float:
    return round(counts["macs"] / max(counts["cycles"] * pes, 1), 4)


def _total(rows: list[Row]) -> Row:
    """One point, from a row for each workload."""
    if len(rows) == 1:
        return rows[0]
    total: Row = next((row for row in rows if row["status"] != "ok"), rows[0]).copy()
    total["workloads"] = rows
    total |= {"workload": None, "check": None, "name": " + ".join(row["name"] for row in rows)}
    if total["status"] == "ok":
        total |= {name: sum(row[name] for row in rows) for name in _ADDED if name in total}
        for name in _ADDED_BY_KEY:
            total[name] = {key: sum(row[name][key] for row in rows) for key in total[name]}
        total["utilization"] = utilization(total, total["pes"])
        total["budget"] = min(row["budget"] for row in rows)
    return total


def _mark(points: Sequence[Row], best: Row | None) -> None:
    """A point is optimal if no other is as good in all three costs, and better in one."""
    timed, front = [row for row in points if row["status"] == "ok"], set[tuple[float, ...]]()
    for cost in sorted(set(map(costs_of, timed))):
        if not any(second <= cost[1] and third <= cost[2] for _, second, third in front):
            front.add(cost)
    for point in timed:
        for row in (point, *point.get("workloads", ())):
            row |= {"pareto": costs_of(point) in front, "best": point is best}


def result_of(
    rows: Sequence[Row],
    parameters: Sequence[str],
    limits: Limits,
    configs: Sequence[Config | None] = (),
    *,
    is_whole: bool = True,
) -> SweepResult:
    """`rows` are in the order of their points, and then of their workloads."""
    points = [_total(list(group)) for _, group in groupby(rows, lambda row: row["point"])]
    best = min(filter(limits.allow, points), key=costs_of, default=None) if is_whole else None
    if is_whole:
        _mark(points, best)
    first: Mapping[str, Any] = points[0] if points else {}
    return SweepResult(
        title=first.get("name", "a sweep"),
        parameters=parameters,
        points=points,
        best=best,
        best_config=configs[best["point"] - 1] if best and configs else None,
    )
