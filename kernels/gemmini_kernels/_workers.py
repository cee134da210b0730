"""Run independent jobs on several cores, and report their combined progress."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, MutableSequence, Sequence
from concurrent.futures import FIRST_EXCEPTION, BrokenExecutor, Executor, ProcessPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from gemmini_sim import GemminiError

Result = TypeVar("Result")
Advance = Callable[[float], object]
"""A progress callback, which takes the fraction that is done."""
Job = Callable[[Advance], Result]

WORKER_ENDED = "a worker process was ended, perhaps for lack of memory"
_POLL_SECONDS = 0.2
_CONTEXT = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
"""A fork starts with the simulator and the compiler loaded, which saves most of a second."""
_shared: list[MutableSequence[float]] = []
"""In a worker, holds the shared array of every job's progress."""


def run_jobs(
    jobs: Sequence[Job[Result]], weights: Sequence[float], workers: int, advance: Advance
) -> list[Result]:
    """Return each job's result, in order. With several workers, jobs and results must pickle."""
    total = sum(weights) or 1
    advance(0)
    if min(workers, len(jobs)) > 1:
        return _in_processes(jobs, [each / total for each in weights], workers, advance)
    results, done = [], 0.0

    def advance_job(weight: float, fraction: float) -> None:
        advance((done + weight * fraction) / total)

    for job, weight in zip(jobs, weights, strict=True):
        results.append(job(partial(advance_job, weight)))
        advance_job(weight, 1)
        done += weight
    return results


def _in_processes(
    jobs: Sequence[Job[Result]], shares: list[float], workers: int, advance: Advance
) -> list[Result]:
    fractions: Any = _CONTEXT.RawArray("d", len(jobs))
    with process_pool(min(workers, len(jobs)), fractions) as pool:
        longest_first = sorted(range(len(jobs)), key=lambda n: -shares[n])
        futures = {n: pool.submit(_run_job, jobs[n], n) for n in longest_first}
        pending = set(futures.values())
        while pending:
            finished, pending = wait(pending, _POLL_SECONDS, FIRST_EXCEPTION)
            for each in finished:
                each.result()
            advance(sum(share * done for share, done in zip(shares, fractions, strict=True)))
        return [futures[n].result() for n in range(len(jobs))]


@contextmanager
def process_pool(workers: int, *shared: MutableSequence[float]) -> Iterator[Executor]:
    """A pool whose workers end at once if the `with` block raises or this process is killed."""
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(workers, _CONTEXT, _start_worker, shared) as pool:
        try:
            yield pool
        except BaseException as error:
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            if isinstance(error, BrokenExecutor):
                raise GemminiError(WORKER_ENDED) from error
            raise


def _start_worker(*shared: MutableSequence[float]) -> None:
    _shared.extend(shared)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A parent that is killed cannot stop its workers, which might run for hours."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_job(job: Job[Result], number: int) -> Result:
    advance = partial(_shared[0].__setitem__, number)
    result = job(advance)
    advance(1.0)
    return result
