"""Run the points that are missing from a sweep's CSV, and draw the plot."""

from concurrent.futures import BrokenExecutor, Executor, as_completed
from pathlib import Path

from gemmini_compiler._tuning import progress_bar
from gemmini_kernels._sweep.executors import Note, cluster, local
from gemmini_kernels._sweep.plot import pareto_plot
from gemmini_kernels._sweep.table import Row, Table
from gemmini_kernels._sweep.workload import Outcome, Workload, measure
from gemmini_kernels._workers import WORKER_ENDED
from gemmini_sim import Config, GemminiError
from gemmini_sim._files import open_output


def sweep(
    workload: Workload,
    table: Table,
    plot: Path,
    *,
    restart: bool,
    workers: int | None,
    scheduler: str | None,
    note: Note,
) -> list[Row]:
    """Complete `table`, on local processes or on the Dask cluster at `scheduler`."""
    points = table.points
    if not restart and (changed := table.resume()):
        note(f"{table.path}: {changed:,} of its rows were changed or cut, and will be run again")
    if table.outcomes:
        note(f"{table.path} already has {len(table.outcomes):,} of the {len(points):,} points")
    table.outcomes |= {n: Outcome(reason=p.reason) for n, p in enumerate(points) if not p.config}
    missing = {n: p.config for n, p in enumerate(points) if p.config and n not in table.outcomes}
    if missing:
        pool = local(workers, len(missing)) if scheduler is None else cluster(scheduler, note)
        with pool as executor:
            table.save()
            _run_points(executor, workload, missing, table, note)
    table.save()

    rows = table.rows()
    legal = [row for row in rows if row["status"] == "ok"]
    labels = [points[row["point"] - 1].label for row in legal]
    with open_output(plot) as stream:
        stream.write(pareto_plot(workload.title, legal, labels).encode(errors="replace"))
    return rows


def _run_points(
    executor: Executor, workload: Workload, configs: dict[int, Config], table: Table, note: Note
) -> None:
    """A point whose worker fails gets no row, so that resuming the sweep runs it again."""
    failures: dict[int, str] = {}
    again = "the same command goes on from there"
    try:
        futures = {executor.submit(measure, workload, each): n for n, each in configs.items()}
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
        note(f"{table.path} has {len(table.outcomes):,} of {len(table.points):,} points; {again}")
        raise
    if failures:
        first = min(failures)
        raise GemminiError(
            f"{len(failures):,} of the points did not finish, the first at "
            f"{table.points[first].label}: {failures[first]}. "
            f"{table.path} has the rest, and {again}"
        )
