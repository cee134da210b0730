"""Run a sweep for `gemmini-sim sweep`, and print its rows."""

import json
from collections import Counter
from collections.abc import Sequence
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
from gemmini_kernels._operators import Problem
from gemmini_kernels._sweep import Limits, Plan, SweepResult, Table, Workload
from gemmini_sim import Config, Costs, GemminiError
from gemmini_sim._report import checked_costs

_JOBS: dict[str, Any] = {"matmul": matmul_job, "conv": conv_job}
_MOST_PRINTED = 100


@dataclass(frozen=True, kw_only=True)
class Request:
    preset: str
    settings: tuple[str, ...]
    output: Path
    plots: tuple[Path, ...]
    save: tuple[Path, ...]
    costs: Path | None
    max_area: float | None
    max_energy: float | None
    as_json: bool


def run(kind: str, given: dict[str, Any]) -> Status:
    request = Request(**{each.name: given.pop(each.name) for each in fields(Request)})
    plan = Plan(
        note=note, **{x: given.pop(x) for x in ("budget", "restart", "workers", "scheduler")}
    )
    limits, plots = Limits.of(request.max_area, request.max_energy), _plots(request, plan.restart)
    outputs = {"-o": request.output} | _named("--plot", plots) | _named("--save", request.save)
    check_outputs(outputs)
    base = load_config(request.preset, ())
    costs = checked_costs(Costs.load(request.costs) if request.costs else None)
    grid = sweeps.points(base, _axes(request.settings))
    workloads, files = _workloads(kind, given, base, [p.config for p in grid if p.config])
    check_outputs(outputs, files)
    table = Table(request.output, grid, workloads, plan.full_budget, costs, limits)
    result = sweeps.complete(table, plan)
    _show(result, limits, plots, request.as_json)
    note(f"wrote {', '.join(map(str, (request.output, *plots)))}")
    if result.best_config is None and (limits or request.save):
        raise GemminiError(f"no point runs the workload{' within the limits' * bool(limits)}")
    for path in request.save:
        assert result.best_config is not None
        result.best_config.save(path)
        note(f"wrote the best configuration to {path}")
    return Status.FINE


def show(
    file: Path,
    max_area: float | None,
    max_energy: float | None,
    plots: tuple[Path, ...],
    as_json: bool,
) -> Status:
    for path in plots:
        sweeps.check_plot(path)
    check_outputs(_named("--plot", plots))
    limits = Limits.of(max_area, max_energy)
    result = sweeps.read_sweep(file, max_area=max_area, max_energy=max_energy)
    _show(result, limits, plots, as_json)
    if limits and result.best is None:
        raise GemminiError("no point runs the workload within the limits")
    return Status.FINE


def _named(option: str, paths: Sequence[Path]) -> dict[str, Path]:
    return {f"{option} {path}": path for path in paths}


def _show(result: SweepResult, limits: Limits, plots: Sequence[Path], as_json: bool) -> None:
    for path in plots:
        sweeps.write_plot(path, result, limits)
    click.echo(json.dumps(result.to_dict()) if as_json else _summary(result))


def _axes(settings: tuple[str, ...]) -> dict[str, list[int | str]]:
    """The values that `--set` lists for each parameter."""
    axes: dict[str, list[int | str]] = {}
    for text in settings:
        key, _ = parse_setting(text)
        if key in axes:
            raise GemminiError(f"--set {key} is given twice; list its values with commas")
        words = text.partition("=")[2].split(",")
        if not all(map(str.strip, words)):
            raise GemminiError(f"--set {text} has an empty value")
        axes[key] = [parse_setting(f"{key}={word}")[1] for word in words]
    return axes


def _workloads(
    kind: str, given: dict[str, Any], base: Config, configs: list[Config]
) -> tuple[list[Workload], list[Path]]:
    """The workloads, and the files that hold their weights."""
    if kind == "net":
        if given["others"] and (given["shapes"] or given["samples"] or given["entry"]):
            raise GemminiError(
                "--shape, --calibrate and --entry describe one model; for several, give each "
                "to gemmini_kernels.load_network, and the list to gemmini_kernels.sweep"
            )
        read = [NetworkFiles(given | {"source": x}) for x in (given["source"], *given["others"])]
        networks = [sweeps.network_workload(each.network, configs) for each in read]
        return networks, [path for each in read for path in each.paths]
    # The default configuration runs every operator, so an error here is in the user's arguments.
    job = _JOBS[kind](base if given.get("a") else Config(), **given)
    if given.get("a"):
        # Workers may not have the user's files, and only the sizes affect cycles.
        sizes = tuple(map(str, (job.problem.m, job.problem.n, job.problem.k)))
        given = given | {"a": None, "b": None, "sizes": sizes}
    problem_for = partial(_problem, kind, given)
    return [sweeps.operator_workload(job.title, job.problem, problem_for)], []


def _problem(kind: str, given: dict[str, Any], config: Config) -> Problem[Any]:
    problem: Problem[Any] = _JOBS[kind](config, **given).problem
    return problem


def _plots(request: Request, restart: bool) -> Sequence[Path]:
    """The paths of the pictures. A default one may replace only a sweep's picture."""
    output = request.output
    check_outputs({"-o": output})
    if output.exists() and not output.is_file():
        raise GemminiError(f"{output} must be a plain file, since a sweep resumes from it")
    plots = request.plots or [output.with_suffix(suffix) for suffix in (".html", ".svg")]
    for plot in plots:
        sweeps.check_plot(plot)
        if not (request.plots or restart) and plot.is_file():
            with suppress(OSError), plot.open("rb") as stream:
                if (head := stream.read(200)) and sweeps.MARK.encode() not in head:
                    raise GemminiError(
                        f"{plot} is not the plot of a sweep; name another with --plot"
                    )
    return plots


def _summary(result: SweepResult) -> str:
    """A table of every point, or for a long sweep of only the Pareto-optimal ones."""
    rows = result.points
    shown = rows if len(rows) <= _MOST_PRINTED else [row for row in rows if row["pareto"]]
    lines = list(sweeps.cells_of(result, shown))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)][:-1]
    text = ["  ".join([*map(str.rjust, line, widths), line[-1]]).rstrip() for line in lines]
    statuses = Counter(row["status"] for row in rows)
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
    ending = [f"best: {sweeps.settings_of(result, result.best)}"] if result.best else []
    return "\n".join(
        [result.title, *text, *sweeps.caveats(result, shown), f"points: {counts}", *ending]
    )
