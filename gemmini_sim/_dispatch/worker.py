"""A second thread that runs one job at a time.

Two locks serve as signals, so a thread that waits is asleep. A job that the worker has not started
can be taken back, so the owner never waits for a thread that has no core.
"""

from typing import Any

from gemmini_sim._native import Link, Record, call, compiled, copy, emitted_by, entry, location

FOREVER = -1
_ACQUIRED = 1
_C_INT = 0xFFFF_FFFF


class Signal(Record):
    """A lock of Python's C interface, which needs no GIL. It is held until the signal is sent."""

    acquire: Link
    release: Link


class Worker(Record):
    is_present: bool
    is_busy: bool
    """A job has been posted, and its result has not been collected."""
    posted: Signal
    ended: Signal
    job: Link
    """With function 0, it ends the thread."""
    argument: int
    result: int


class Shared(Record):
    """A number that one thread writes while another reads it."""

    value: int


def _word_at(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, address.type.as_pointer())


@emitted_by(lambda b, address: b.load_atomic(_word_at(b, address), "acquire", 8))
def _load_atomic(address: int) -> int:
    raise NotImplementedError


@emitted_by(lambda b, address, value: b.store_atomic(value, _word_at(b, address), "release", 8))
def _store_atomic(address: int, value: int) -> None:
    raise NotImplementedError


@compiled
def read(shared: Shared) -> int:
    return _load_atomic(location(shared))


@compiled
def write(shared: Shared, value: int) -> None:
    _store_atomic(location(shared), value)


@compiled
def _send(signal: Signal) -> None:
    call(signal.release, 0, 0, 0)


@compiled
def _receive(signal: Signal, microseconds: int) -> bool:
    return call(signal.acquire, microseconds, 0, 0) & _C_INT == _ACQUIRED


@compiled
def post(worker: Worker, job: Link, argument: int) -> None:
    """Have an idle worker run `call(job, argument)`."""
    copy(worker.job, job)
    worker.argument, worker.is_busy = argument, True
    _send(worker.posted)


@compiled
def withdraw(worker: Worker) -> bool:
    """Take the job back. False if it has started."""
    worker.is_busy = not _receive(worker.posted, 0)
    return not worker.is_busy


@compiled
def wait(worker: Worker, microseconds: int) -> bool:
    """Sleep until the job has ended, or at most this long. True if it has."""
    worker.is_busy = not _receive(worker.ended, microseconds)
    return not worker.is_busy


@compiled
def finish(worker: Worker) -> int:
    """The job's result. If the worker has not started the job, it runs on this thread."""
    if withdraw(worker):
        return call(worker.job, worker.argument, 0, 0)
    wait(worker, FOREVER)
    return worker.result


@entry
def serve(worker: Worker) -> None:
    """The body of the worker's thread."""
    while _receive(worker.posted, FOREVER) and worker.job.function != 0:
        worker.result = call(worker.job, worker.argument, 0, 0)
        _send(worker.ended)
