"""Running a binary from Python."""

import io
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from gemmini_sim._config import Config
from gemmini_sim._errors import GemminiError
from gemmini_sim._host import HazardMode
from gemmini_sim._report import Costs, Report


@dataclass(frozen=True, kw_only=True)
class Execution:
    """A program that ran until it exited."""

    exit_status: int
    """As the program gave it. A shell would see its low 8 bits."""
    stdout: bytes
    stderr: bytes
    """The program's standard error, and the simulator's warnings about the program."""
    instructions: int
    report: Report
    """The cycle count covers the whole program, host code included."""


def run_elf(
    path: str | PathLike[str],
    config: Config | None = None,
    *,
    hazards: HazardMode = "warn",
    args: Sequence[str] = (),
    stdin: bytes = b"",
    max_cycles: int | None = None,
    mounts: Sequence[str | PathLike[str]] = (),
    profile: bool = False,
    costs: Costs | None = None,
) -> Execution:
    """Run a static RV64 executable: bare metal with HTIF, or a Linux or pk program.

    It can use the files under the current folder, and under each folder of `mounts`.

    A bad file, a fault, a refused command, a race under `hazards="raise"` and a program that
    outlasts `max_cycles` raise a `GemminiError`, with the output so far as a note.
    """
    from gemmini_sim._riscv.elf import read_image
    from gemmini_sim._riscv.host import Console
    from gemmini_sim._riscv.runner import Runner

    if not isinstance(path, str | PathLike) or "\0" in str(path):
        raise GemminiError(f"path is {path!r}; it must be the name of a file")
    is_list = isinstance(args, Sequence) and not isinstance(args, str)
    if not is_list or not all(isinstance(each, str) and "\0" not in each for each in args):
        raise GemminiError(f"args is {args!r}; it must be a list of strings")
    is_list = isinstance(mounts, Sequence) and not isinstance(mounts, str)
    if not is_list or not all(isinstance(each, str | PathLike) for each in mounts):
        raise GemminiError(f"mounts is {mounts!r}; it must be a list of folders")
    if not isinstance(stdin, bytes):
        raise GemminiError(f"stdin is a {type(stdin).__name__}; it must be bytes")
    if max_cycles is not None and (
        not hasattr(max_cycles, "__index__") or operator.index(max_cycles) < 1
    ):
        raise GemminiError(f"max_cycles is {max_cycles!r}; it must be a positive integer or None")
    stdout, stderr = io.BytesIO(), io.BytesIO()
    console = Console(io.BytesIO(stdin), stdout, stderr)
    runner = Runner(
        read_image(Path(path)),
        config,
        console,
        hazards=hazards,
        args=args,
        mounts=mounts,
        profile=profile,
        costs=costs,
    )
    try:
        status = runner.run(max_cycles)
    except GemminiError as error:
        if output := stdout.getvalue() + stderr.getvalue():
            error.add_note(f"The program had printed:\n{output.decode(errors='replace')}")
        raise
    return Execution(
        exit_status=status,
        stdout=stdout.getvalue(),
        stderr=stderr.getvalue(),
        instructions=runner.core.instructions,
        report=runner.report(),
    )
