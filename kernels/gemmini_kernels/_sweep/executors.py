"""Where points run: local processes or a Dask cluster, both as an `Executor`."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from importlib import import_module

from gemmini_kernels._workers import process_pool
from gemmini_sim import GemminiError, Machine
from gemmini_sim._host import local_cores

Note = Callable[[str], object]
"""Prints a message for the user."""
_CONNECTING_SECONDS = 10


@contextmanager
def local(workers: int | None, points: int) -> Iterator[Executor]:
    # Load the simulator's machine code before forking, so that workers do not each compile it.
    Machine(hazards="off", values=False)
    with process_pool(min(workers or local_cores(), points)) as pool:
        yield pool


@contextmanager
def cluster(address: str, note: Note) -> Iterator[Executor]:
    """Connect to a Dask scheduler, which reassigns a lost worker's points to the others."""
    try:
        dask = import_module("distributed")
    except ImportError:
        raise GemminiError("--scheduler needs Dask: pip install 'gemmini-sim[cluster]'") from None
    if not address.strip():
        # Dask would start a cluster of its own.
        raise GemminiError("--scheduler needs an address")
    # The sweep reports a lost scheduler itself, without the client's tracebacks.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        client = dask.Client(address, timeout=_CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise GemminiError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        if not client.nthreads():
            note("the cluster has no worker yet; waiting for one")
        yield client.get_executor(pure=False)
