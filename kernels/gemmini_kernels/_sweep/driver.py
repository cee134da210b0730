"""Run the points that are missing from a sweep's table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor, as_completed
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

from gemmini_compiler._ir import types_of
from gemmini_compiler._tuning import checked_budget, progress_bar
from gemmini_kernels._operators import DEFAULT_BUDGET, Problem, describe_matmul
from gemmini_kernels._runner import Network
from gemmini_kernels._runner.run import load_network
from gemmini_kernels._sweep.executors import Note, cluster, local
from gemmini_kernels._sweep.grid import label, points
from gemmini_kernels._sweep.plot import check_plot, write_plot
from gemmini_kernels._sweep.result import Limits, SweepResult, costs_of
from gemmini_kernels._sweep.table import Job, Table
from gemmini_kernels._sweep.workload import Workload, measure, network_workload, operator_workload
from gemmini_kernels._workers import WORKER_ENDED
from gemmini_sim import Config, Costs, GemminiError
from gemmini_sim._report import checked_costs

_MOST_TUNED = 16
_FINALISTS = 6
"""With limits, and more points within the area than the first of these, only so many are tuned."""
Source = Network | str | PathLike[str] | tuple[int, int, int]


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How a sweep runs. Only the budget changes its result."""

    budget: int | None = None
    restart: bool = False
    workers: int | None = None
    scheduler: str | None = None
    note: Note = lambda text: None

    def __post_init__(self) -> None:
        if self.workers is not None and (type(self.workers) is not int or self.workers < 1):
            raise GemminiError(f"workers is {self.workers!r}; it must be a positive integer")
        if self.workers and self.scheduler is not None:
            raise GemminiError(
                "--workers counts local processes, so it does not go with --scheduler"
            )

    @property
    def full_budget(self) -> int:
        return checked_budget(DEFAULT_BUDGET if self.budget is None else self.budget)


def sweep(
    workloads: Source | list[Source],
    settings: Mapping[str, Iterable[int | str]],
    config: Config | None = None,
    *,
    max_area: float | None = None,
    max_energy: float | None = None,
    budget: int | None = None,
    costs: Costs | None = None,
    output: str | PathLike[str] | None = None,
    plot: str | PathLike[str] | None = None,
    restart: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> SweepResult:
    """Tune and time workloads on `config`, changed by every combination of `settings`.

    A workload is a network, what `load_network` takes, or a matmul's (M, N, K). The other arguments
    are the options of `gemmini-sim sweep`, but no file is written unless it is named.
    """
    if not isinstance(config, Config | None):
        raise GemminiError(f"config is {config!r}; it must be a Config")
    plan = Plan(budget=budget, restart=restart, workers=workers, scheduler=scheduler)
    limits, grid = Limits.of(max_area, max_energy), points(config or Config(), settings)
    if plot is not None:
        check_plot(Path(plot))
    configs = [each.config for each in grid if each.config]
    sources = workloads if isinstance(workloads, list) and workloads else [workloads]
    jobs, path = (
        [_workload(each, configs) for each in sources],
        None if output is None else Path(output),
    )
    result = complete(Table(path, grid, jobs, plan.full_budget, checked_costs(costs), limits), plan)
    if plot is not None:
        write_plot(Path(plot), result, limits)
    return result


def _matmul(m: int, n: int, k: int, config: Config) -> Problem[Any]:
    options: dict[str, Any] = {"bias": None, "scale": 1.0, "relu": False}
    return describe_matmul((m, k), (k, n), config, dtype=types_of(config)[0], **options)[0]


def _workload(source: object, configs: Sequence[Config]) -> Workload:
    match source:
        case Network():
            return network_workload(source, configs)
        case str() | PathLike():
            return network_workload(load_network(source), configs)
        case (int(m), int(n), int(k)) if min(m, n, k) > 0:
            problem_for = partial(_matmul, m, n, k)
            return operator_workload(f"matmul {m}x{n}x{k}", problem_for(Config()), problem_for)
    raise GemminiError(f"a workload is a network, its name or file, or (M, N, K); not {source!r}")


def complete(table: Table, plan: Plan) -> SweepResult:
    """Run what `table` lacks, on local processes or on a Dask cluster, and save it."""
    if not plan.restart and (remark := table.resume()):
        plan.note(f"{table.path}: {remark}")
    if table.outcomes:
        plan.note(f"{table.path} already has {_progress(table)}")
    wanted = [n for n, each in enumerate(table.points) if each.config and not table.is_too_large(n)]
    screens = bool(table.limits) and plan.budget is None and len(wanted) > _MOST_TUNED
    with ExitStack() as stack:

        @cache
        def executor() -> Executor:
            jobs = len(wanted) * len(table.workloads)
            is_local = plan.scheduler is None
            pool = (
                local(plan.workers, jobs) if is_local else cluster(plan.scheduler or "", plan.note)
            )
            return stack.enter_context(pool)

        _run(
            executor, table, _lacking(table, wanted, 0 if screens else plan.full_budget), plan.note
        )
        while screens:
            allowed = sorted(filter(table.limits.allow, table.result().points), key=costs_of)
            finalists = [row["point"] - 1 for row in allowed[:_FINALISTS]]
            if not (jobs := _lacking(table, finalists, plan.full_budget)):
                break
            _run(executor, table, jobs, plan.note)
    table.save()
    return table.result()


def _progress(table: Table) -> str:
    unit = "points" if len(table.workloads) == 1 else "rows"
    rows = sum(len(each.get("workloads", [each])) for each in table.result().points)
    return f"{rows:,} of the {len(table.points) * len(table.workloads):,} {unit}"


def _lacking(table: Table, wanted: Iterable[int], budget: int) -> dict[Job, int]:
    """The jobs of these points that have not been run with this budget, which is their value."""
    jobs = (job for point in wanted for job in table.jobs(point))
    done = {
        job for job, each in table.outcomes.items() if each.counts.get("budget", budget) >= budget
    }
    return {job: budget for job in jobs if job not in done}


def _run(executor: Callable[[], Executor], table: Table, jobs: dict[Job, int], note: Note) -> None:
    """A job whose worker fails gets no row, so that resuming the sweep runs it again."""
    if not jobs:
        return
    pool, failures = executor(), dict[Job, str]()
    table.save()
    again = "the same command goes on from there"
    try:
        futures = {
            pool.submit(measure, table.workloads[k], config, budget): (n, k)
            for (n, k), budget in jobs.items()
            if (config := table.points[n].config)
        }
        with progress_bar("sweeping") as progress:
            for done, future in enumerate(as_completed(futures), 1):
                if future.cancelled():
                    failures[futures[future]] = "the cluster cancelled it, or was lost"
                elif isinstance(error := future.exception(), BrokenExecutor):
                    failures[futures[future]] = WORKER_ENDED
                elif error:
                    failures[futures[future]] = f"{type(error).__name__}: {error}"
                else:
                    table.add(futures[future], future.result())
                progress("sweeping", done / len(futures))
    except KeyboardInterrupt:
        note(f"{table.path} has {_progress(table)}; {again}")
        raise
    if failures:
        first = min(failures)
        raise GemminiError(
            f"{len(failures):,} of the points did not finish, the first at "
            f"{label(table.points[first[0]].settings)}: {failures[first]}"
            + (f". {table.path} has the rest, and {again}" if table.path else "")
        )
