"""A sweep's rows, and the CSV file from which an interrupted sweep also resumes."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from gemmini_kernels._sweep import cells
from gemmini_kernels._sweep.grid import Point, spelled
from gemmini_kernels._sweep.result import Limits, Row, SweepResult, result_of, utilization
from gemmini_kernels._sweep.workload import COUNTS, UNITS, Outcome, Workload
from gemmini_sim import Config, Costs, GemminiError
from gemmini_sim._config import extrapolated_parameters
from gemmini_sim._files import open_output
from gemmini_sim._report import EVENTS, area_of, columns_of, cost_fields

Job = tuple[int, int]
"""A point and a workload, by their places."""


class Table:
    """With no `path`, the rows are only kept in memory."""

    def __init__(
        self,
        path: Path | None,
        points: list[Point],
        workloads: Sequence[Workload],
        budget: int,
        costs: Costs,
        limits: Limits,
    ) -> None:
        self.path, self.points, self.workloads = path, points, workloads
        self.costs, self.limits = costs, limits
        self.outcomes: dict[Job, Outcome] = {}
        grid = [(each.settings, each.config) for each in points]
        self._name = cells.digest(
            f"{[(x.structure, x.version) for x in workloads]} {budget} {grid}"
        )
        sample = self._figures(Config(), dict.fromkeys(COUNTS, 1))
        self._columns = [*columns_of(self._row((0, 0), Outcome()) | sample)]

    def jobs(self, point: int) -> Iterator[Job]:
        return ((point, workload) for workload in range(len(self.workloads)))

    def is_too_large(self, point: int) -> bool:
        config = self.points[point].config
        return config is not None and self._area(config) > self.limits.area

    def _area(self, config: Config) -> float:
        return math.fsum(area_of(config, self.costs).values())

    def resume(self) -> str:
        """Load an earlier run's rows, and return a note on the unusable. Refuse other files."""
        if not (self.path and self.path.is_file() and self.path.stat().st_size):
            return ""
        try:
            columns, rows = cells.read_cells(self.path)
        except GemminiError as error:
            raise GemminiError(f"{error}; give another -o, or --restart to replace it") from None
        if added := [each for each in columns if each not in self._columns]:
            raise self._refusal(f"has a column {added[0]!r}, which this sweep does not")
        if rows and all(cells.integer(row["version"]) == 1 and self._has(row) for row in rows):
            return self._set_aside(self.path)
        if any(row["sweep"].lower() != self._name for row in rows):
            raise self._refusal("is from another workload, grid or version of gemmini-sim")
        taken = [found for row in rows if (found := cells.intact(row))]
        self.outcomes = {(n, k): each for n, k, each in taken if each.counts or each.reason}
        changed = len(rows) - len(taken)
        return f"{changed:,} of its rows were changed or cut, and will be run again" * bool(changed)

    def _has(self, row: cells.Cells) -> bool:
        """Whether a row has the settings of the point with its number."""
        number = (cells.integer(row.get("point", "")) or 0) - 1
        return 0 <= number < len(self.points) and all(
            row.get(name, "").lower() == spelled(value) or cells.integer(row.get(name, "")) == value
            for name, value in self.points[number].settings.items()
        )

    def _set_aside(self, path: Path) -> str:
        """Version 1 has no counts of events, so its points are run again."""
        kept = path.with_stem(f"{path.stem}.v1")
        if not kept.exists():
            with open_output(kept) as stream:
                stream.write(path.read_bytes())
        elif not kept.is_file() or kept.read_bytes() != path.read_bytes():
            raise self._refusal(f"is of version 1, and would be kept as {kept}, which exists")
        return f"version 1 has no energies, so it is kept as {kept}, and its points are run again"

    def _refusal(self, fault: str) -> GemminiError:
        return GemminiError(f"{self.path} {fault}; give another -o, or --restart to replace it")

    def _figures(self, config: Config, counts: Row) -> Row:
        busy = {unit: counts[f"{unit}_cycles"] for unit in UNITS}
        events = {event: counts[f"count_{event}"] for event in EVENTS}
        outside = extrapolated_parameters(config)
        return {
            **{name: count for name, count in counts.items() if not name.startswith("count_")},
            "utilization": utilization(counts, config.dim**2),
            "extrapolated": bool(outside),
            "extrapolated_parameters": " ".join(outside),
            **cost_fields(config, self.costs, counts["cycles"], busy, events),
        }

    def _row(self, job: Job, outcome: Outcome) -> Row:
        """An empty outcome is that of a point that was skipped."""
        point, status = self.points[job[0]], "illegal" if outcome.reason else "skipped"
        row: Row = {
            "point": job[0] + 1,
            **point.settings,
            "status": "ok" if outcome.counts else status,
        }
        row |= dict.fromkeys(("cycles", "macs", "utilization", "dram_bytes", "pes", "sram_bytes"))
        row |= {"pareto": None, "reason": cells.as_text(outcome.reason), "version": cells.VERSION}
        row |= {"sweep": self._name, "check": cells.checksum(self._name, *job, outcome)}
        row |= {"extrapolated": None, "extrapolated_parameters": "", "best": None}
        row |= {"workload": job[1] + 1, "name": self.workloads[job[1]].title}
        row |= dict.fromkeys(("seconds", "energy_joules", "area_mm2"))
        if (config := point.config) is not None:
            sram = round(1024 * (config.scratchpad_kib + config.accumulator_kib))
            row |= {"pes": config.dim**2, "sram_bytes": sram, "area_mm2": self._area(config)}
            row |= self._figures(config, dict(outcome.counts)) if outcome.counts else {}
        return row

    def _rows(self) -> Iterator[Row]:
        for number, point in enumerate(self.points):
            for job in self.jobs(number):
                if job in self.outcomes or not point.config or self.is_too_large(number):
                    yield self._row(job, self.outcomes.get(job, Outcome(reason=point.reason)))

    def result(self) -> SweepResult:
        """The result so far. It has a front and a best point only once every point has its rows."""
        rows = list(self._rows())
        is_whole = len(rows) == len(self.points) * len(self.workloads)
        configs = [each.config for each in self.points]
        return result_of(rows, [*self.points[0].settings], self.limits, configs, is_whole=is_whole)

    def save(self) -> None:
        if self.path is not None:
            rows = (row for each in self.result().points for row in each.get("workloads", [each]))
            header = dict(zip(self._columns, self._columns, strict=True))
            with open_output(self.path) as stream:
                stream.write(cells.csv_lines([header, *map(columns_of, rows)], self._columns))

    def add(self, job: Job, outcome: Outcome) -> None:
        """Keep an outcome, and append it to the file that `save` wrote."""
        self.outcomes[job] = outcome
        if self.path is None:
            return
        try:
            with self.path.open("ab") as stream:
                stream.write(cells.csv_lines([columns_of(self._row(job, outcome))], self._columns))
        except OSError as error:
            raise GemminiError(f"cannot write {self.path}: {error.strerror}") from error
