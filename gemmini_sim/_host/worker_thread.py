"""The thread behind the dispatch's `Worker`. It exists only while a long stream runs."""

import _thread
import ctypes
import os
import sys
import time
from typing import Any

from gemmini_sim._dispatch import Dispatch
from gemmini_sim._dispatch.port import settle
from gemmini_sim._dispatch.worker import Signal, serve
from gemmini_sim._host.second_core import local_cores
from gemmini_sim._native.layouts import CRASHED


def has_spare_core() -> bool:
    """False in a process that `multiprocessing` started, since its pool has filled the cores."""
    processes = sys.modules.get("multiprocessing")
    return local_cores() > 1 and (processes is None or processes.parent_process() is None)


def _address(name: str) -> int:
    return ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0


def _call(function: int, *words: int) -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * len(words))(function)(*words)


def _open(signal: Signal) -> None:
    if not (lock := _call(_address("PyThread_allocate_lock"))):
        raise MemoryError
    signal.acquire.function = _address("PyThread_acquire_lock_timed")
    signal.release.function = _address("PyThread_release_lock")
    signal.acquire.state = signal.release.state = lock
    _call(signal.acquire.function, lock, 0, 0)


def _send(signal: Signal) -> None:
    _call(signal.release.function, signal.release.state)


def _close(signal: Signal) -> None:
    _send(signal)
    _call(_address("PyThread_free_lock"), signal.release.state)


class WorkerThread:
    """A `with` block, inside which `start` may be called. The outermost block ends the thread."""

    def __init__(self, dispatch: Dispatch) -> None:
        self._dispatch, self._worker = dispatch, dispatch.worker
        self._depth = self._process = 0
        self._running = _thread.allocate_lock()

    def __enter__(self) -> None:
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if self._depth == 0 and self._worker.is_present:
            self._stop()

    def start(self) -> float:
        """Start the thread, unless it is running, there is no core for it or the system refuses.

        Returns the seconds spent in loading its code, for reports to leave out.
        """
        if self._worker.is_present or not has_spare_core():
            return 0
        started = time.perf_counter()
        loading = serve.address and time.perf_counter() - started
        self._start()
        return loading

    def _start(self) -> None:
        worker = self._worker
        # An interrupted start or stop leaves the lock held, and the machine on one core.
        if not self._running.acquire(blocking=False):
            return
        for signal in (worker.posted, worker.ended):
            _open(signal)
        try:
            _thread.start_new_thread(self._serve, ())
        except RuntimeError:
            self._running.release()
            self._close()
        else:
            self._process, worker.is_present = os.getpid(), True

    def catch_up(self) -> None:
        """Wait for the loop that runs behind a host core, if there is one."""
        if self._worker.is_busy:
            settle(self._dispatch)

    def _serve(self) -> None:
        try:
            serve(self._worker)
        except IndexError:
            # Only a bounds check raises this. The job's owner must not wait for ever.
            self._worker.result = CRASHED
            _send(self._worker.ended)
            raise
        finally:
            self._running.release()

    def _stop(self) -> None:
        self.catch_up()
        worker = self._worker
        worker.is_present, worker.job.function = False, 0
        # A forked child has no such thread, and has been taking each job back.
        if os.getpid() == self._process:
            _send(worker.posted)
            with self._running:
                self._close()

    def _close(self) -> None:
        for signal in (self._worker.posted, self._worker.ended):
            _close(signal)
