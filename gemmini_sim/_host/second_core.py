"""Share a first run's compilation with a second process, which fills the same cache.

The timing model takes about as long to compile as all else that a stream needs. This process
compiles the half that it meets first.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from gemmini_sim._files import cache_directory
from gemmini_sim._native import on_compile

if TYPE_CHECKING:
    from subprocess import Popen

HALVES = (
    {"offer": "gemmini_sim._timing.engine"},
    {
        "take_slice": "gemmini_sim._dispatch.batches",
        "generate": "gemmini_sim._isa.loops.entries",
        "execute": "gemmini_sim._values.model",
        "on_command": "gemmini_sim._visibility.model",
    },
)
"""Entry points, and their modules."""
BINARY_HALVES = (
    HALVES[0] | {"run": "gemmini_sim._riscv.core.interpreter"},
    {"execute": "gemmini_sim._values.model"},
)
"""A binary meets the values model first, and the interpreter last."""
_COMPILE = """
import pkgutil, sys
for entry in map(pkgutil.resolve_name, sys.argv[1:]):
    print(entry.address and entry.name, flush=True)
"""


def local_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _can_share() -> bool:
    folder = cache_directory() / "native"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return local_cores() > 1 and os.access(folder, os.W_OK)


def _start(half: Mapping[str, str]) -> Popen[bytes]:
    # Imported here, since only a first run needs it.
    import subprocess

    names = [f"{module}:{name}" for name, module in half.items()]
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _COMPILE, *names],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )


def _next_done(process: Popen[bytes]) -> str:
    """Wait for the name of the next entry point that it has compiled. It is empty at the end."""
    assert process.stdout is not None
    return process.stdout.readline().decode(errors="replace").strip()


@contextmanager
def shared_compilation(halves: Sequence[Mapping[str, str]] = HALVES) -> Iterator[None]:
    """On a cache miss, start compiling the other half elsewhere. If that fails, it is done here."""
    process: Popen[bytes] | None = None
    theirs: Mapping[str, str] = {}
    done: set[str] = set()

    def on_miss(entry: str) -> None:
        nonlocal process, theirs
        if process is not None:
            while entry in theirs and entry not in done and (line := _next_done(process)):
                done.add(line)
        elif any(entry in half for half in halves) and _can_share():
            (theirs,) = (half for half in halves if entry not in half)
            with suppress(OSError):
                process = _start(theirs)

    try:
        with on_compile(on_miss):
            yield
    finally:
        if process is not None:
            process.terminate()
            process.communicate()
