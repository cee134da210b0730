"""Run a sweep for `gemmini-sim sweep`, and print its rows."""

import json
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

import click

from gemmini_cli._configuration import load_config, parse_setting
from gemmini_cli._conv import conv_job
from gemmini_cli._matmul import matmul_job
from gemmini_cli._network_file import NetworkFiles
from gemmini_cli._outputs import check_outputs
from gemmini_cli._status import Status, note
from gemmini_kernels import _sweep as sweeps
from gemmini_kernels._operators import DEFAULT_BUDGET, Problem
from gemmini_kernels._sweep import Row, Table, Workload, spelled
from gemmini_sim import Config, GemminiError

_JOBS: dict[str, Any] = {"matmul": matmul_job, "conv": conv_job}
_MOST_PRINTED = 100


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


def run(kind: str, given: dict[str, Any]) -> Status:
    request = Request(**{each.name: given.pop(each.name) for each in fields(Request)})
    if request.workers and request.scheduler is not None:
        raise GemminiError("--workers counts local processes, so it does not go with --scheduler")
    plot = _check_files(request)
    base = load_config(request.preset, ())
    grid = sweeps.points(base, _axes(base, request.settings))
    workload, files = _workload(kind, given, base, [p.config for p in grid if p.config])
    check_outputs({"-o": request.output, "--plot": plot}, files)
    table = Table(request.output, grid, workload.identity)
    rows = sweeps.sweep(
        workload,
        table,
        plot,
        restart=request.restart,
        workers=request.workers,
        scheduler=request.scheduler,
        note=note,
    )
    click.echo(json.dumps({"points": rows}) if request.as_json else _summary(workload, table, rows))
    note(f"wrote {table.path} and {plot}")
    return Status.FINE


def _axes(base: Config, settings: tuple[str, ...]) -> dict[str, list[int | str]]:
    """The values that `--set` lists for each parameter."""
    if not settings:
        raise GemminiError("a sweep needs values to try, such as --set dim=8,16,32")
    axes: dict[str, list[int | str]] = {}
    for text in settings:
        key, _ = parse_setting(text)
        if key not in (each.name for each in fields(base)):
            base.replace(**{key: None})  # Raises, naming the nearest parameter.
        if key in axes:
            raise GemminiError(f"--set {key} is given twice; list its values with commas")
        words = text.partition("=")[2].split(",")
        if not all(map(str.strip, words)):
            raise GemminiError(f"--set {text} has an empty value")
        values = (parse_setting(f"{key}={word}")[1] for word in words)
        axes[key] = list({spelled(value): value for value in values}.values())
    return axes


def _workload(
    kind: str, given: dict[str, Any], base: Config, configs: list[Config]
) -> tuple[Workload, list[Path]]:
    """The workload, and the files that hold its weights."""
    budget = given.pop("budget")
    budget = DEFAULT_BUDGET if budget is None else budget
    if kind == "net":
        read = NetworkFiles(given)
        return sweeps.network_workload(read.network, configs, budget), read.paths
    # The default configuration runs every operator, so an error here is in the user's arguments.
    job = _JOBS[kind](base if given.get("a") else Config(), **given)
    if given.get("a"):
        # Workers may not have the user's files, and only the sizes affect cycles.
        sizes = tuple(map(str, (job.problem.m, job.problem.n, job.problem.k)))
        given = given | {"a": None, "b": None, "sizes": sizes}
    problem_for = partial(_problem, kind, given)
    return sweeps.operator_workload(job.title, job.problem, problem_for, budget), []


def _problem(kind: str, given: dict[str, Any], config: Config) -> Problem[Any]:
    problem: Problem[Any] = _JOBS[kind](config, **given).problem
    return problem


def _check_files(request: Request) -> Path:
    """Check the outputs, and return the plot's path. A default path may replace only a plot."""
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
            if (head := stream.read(200)) and sweeps.MARK.encode() not in head:
                raise GemminiError(f"{plot} is not the plot of a sweep; name another with --plot")
    return plot


def _summary(workload: Workload, table: Table, rows: list[Row]) -> str:
    """A table of every point, or for a long sweep of only the Pareto-optimal ones."""
    shown = rows if len(rows) <= _MOST_PRINTED else [row for row in rows if row["pareto"]]
    keys = list(table.points[0].settings)
    lines, tails = [[*keys, "cycles", "utilisation", "PEs", "SRAM KiB"]], [""]
    for row in shown:
        figures = ["-"] * 4
        if row["status"] == "ok":
            figures = [f"{row['cycles']:,}", f"{row['utilization'] or 0:.1%}", f"{row['pes']:,}"]
            figures.append(f"{row['sram_bytes'] / 1024:,.10g}")
        lines.append([*(spelled(row[key]) for key in keys), *figures])
        remarks = ["Pareto-optimal"] if row["pareto"] else []
        remarks += [f"extrapolated {name}" for name in row["extrapolated_parameters"].split()]
        tails.append(", ".join(remarks) or row["reason"])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    text = [
        "  ".join([*map(str.rjust, line, widths), tail]).rstrip()
        for line, tail in zip(lines, tails, strict=True)
    ]
    caveat = [sweeps.EXTRAPOLATED] if any(row["extrapolated"] for row in shown) else []
    return "\n".join([workload.title, *text, *caveat])
