"""Run the points that a sweep's file lacks, and report them all."""

import json
from concurrent.futures import BrokenExecutor, Executor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from gemmini_cli._arrays import check_outputs
from gemmini_cli._options import load_config
from gemmini_cli._status import Status, note
from gemmini_compiler._tuning.search import progress_bar
from gemmini_kernels._runner.workers import WORKER_ENDED
from gemmini_kernels._sweep import executors, grid
from gemmini_kernels._sweep.plot import EXTRAPOLATED, MARK, pareto_plot
from gemmini_kernels._sweep.table import Row, Table
from gemmini_kernels._sweep.workload import Outcome, Workload, measure, prepare
from gemmini_sim import Config, GemminiError
from gemmini_sim._files import open_output

_MOST_PRINTED = 100
_REMARKS = {"pareto": "Pareto-optimal", "extrapolated": "extrapolated"}


@dataclass(frozen=True, kw_only=True)
class Request:
    preset: str
    settings: tuple[str, ...]
    output: Path
    plot: Path | None
    restart: bool
    workers: int | None
    scheduler: str | None
    as_json: bool


def run(kind: str, given: dict[str, Any], request: Request) -> Status:
    if request.workers and request.scheduler is not None:
        raise GemminiError("--workers counts local processes, so it does not go with --scheduler")
    plot = _check_files(request)
    base = load_config(request.preset, ())
    points = grid.points(base, request.settings)
    workload, identity, files = prepare(kind, given, base)
    check_outputs({"-o": request.output, "--plot": plot}, files)
    table = Table(request.output, points, identity)
    if not request.restart:
        table.resume()
    if table.outcomes:
        note(f"{table.path} already has {len(table.outcomes):,} of the {len(points):,} points")
    table.outcomes |= {n: Outcome(reason=p.reason) for n, p in enumerate(points) if not p.config}
    missing = {n: p.config for n, p in enumerate(points) if p.config and n not in table.outcomes}
    if missing:
        with (
            executors.local(request.workers, len(missing))
            if request.scheduler is None
            else executors.cluster(request.scheduler)
        ) as executor:
            table.save()
            _run_points(executor, workload, missing, table)
    table.save()

    rows = table.rows()
    legal = [row for row in rows if row["status"] == "ok"]
    labels = [points[row["point"] - 1].label for row in legal]
    with open_output(plot) as stream:
        stream.write(pareto_plot(workload.title, legal, labels).encode(errors="replace"))
    click.echo(json.dumps({"points": rows}) if request.as_json else _summary(workload, table, rows))
    note(f"wrote {table.path} and {plot}")
    return Status.FINE


def _check_files(request: Request) -> Path:
    """Gives the plot's path. One that the user did not name may replace only another plot."""
    output = request.output
    check_outputs({"-o": output})
    if output.exists() and not output.is_file():
        raise GemminiError(f"{output} must be a plain file, since a sweep resumes from it")
    plot = request.plot or output.with_suffix(".svg")
    if plot.suffix.lower() not in (".svg", ""):
        raise GemminiError(f"the plot is SVG, so it cannot be called {plot}")
    check_outputs({"-o": output, "--plot": plot})
    if not (request.plot or request.restart):
        with suppress(OSError), plot.open("rb") as stream:
            if (head := stream.read(200)) and MARK.encode() not in head:
                raise GemminiError(f"{plot} is not the plot of a sweep; name another with --plot")
    return plot


def _run_points(
    executor: Executor, workload: Workload, configs: dict[int, Config], table: Table
) -> None:
    """A point that fails for any reason but its own gets no row, so that it is tried again."""
    failures: dict[int, str] = {}
    again = "the same command goes on from there"
    try:
        futures = {executor.submit(measure, workload, each): n for n, each in configs.items()}
        with progress_bar("sweeping", len(futures)) as advance:
            for future in as_completed(futures):
                if future.cancelled():
                    failures[futures[future]] = "the cluster cancelled it, or was lost"
                elif error := future.exception():
                    failures[futures[future]] = _cause(error)
                else:
                    table.add(futures[future], future.result())
                advance()
    except KeyboardInterrupt:
        note(f"{table.path} has {len(table.outcomes):,} of {len(table.points):,} points; {again}")
        raise
    if failures:
        first = min(failures)
        raise GemminiError(
            f"{len(failures):,} of the points did not finish, the first at "
            f"{table.points[first].label}: {failures[first]}. "
            f"{table.path} has the rest, and {again}"
        )


def _cause(error: BaseException) -> str:
    if isinstance(error, BrokenExecutor):
        return WORKER_ENDED
    return f"{type(error).__name__}: {error}"


def _summary(workload: Workload, table: Table, rows: list[Row]) -> str:
    """Every point, or of a long sweep the optimal ones."""
    shown = rows if len(rows) <= _MOST_PRINTED else [row for row in rows if row["pareto"]]
    keys = list(table.points[0].settings)
    lines, tails = [[*keys, "cycles", "utilisation", "PEs", "SRAM KiB"]], [""]
    for row in shown:
        figures = ["-"] * 4
        if row["status"] == "ok":
            figures = [f"{row['cycles']:,}", f"{row['utilization'] or 0:.1%}", f"{row['pes']:,}"]
            figures.append(f"{row['sram_bytes'] / 1024:,.10g}")
        lines.append([*(grid.spelled(row[key]) for key in keys), *figures])
        remarks = [word for key, word in _REMARKS.items() if row[key]]
        tails.append(", ".join(remarks) or row["reason"])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    text = [
        "  ".join([*map(str.rjust, line, widths), tail]).rstrip()
        for line, tail in zip(lines, tails, strict=True)
    ]
    caveat = [EXTRAPOLATED] if any(row["extrapolated"] for row in shown) else []
    return "\n".join([workload.title, *text, *caveat])
