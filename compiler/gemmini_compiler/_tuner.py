"""Choose among schedules by running the most promising on the timing model.

Nothing here depends on a clock or on chance, so the same question always gets the same answer.
"""

import dataclasses
import hashlib
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

from gemmini_compiler._backends.kernel import Kernel
from gemmini_compiler._driver import command_passes, lowering_passes, run_passes
from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir.dtypes import storage
from gemmini_compiler._ir.statements import Module
from gemmini_sim._config import Config
from gemmini_sim._files import cache_directory, write_atomically
from gemmini_sim._machine import Machine

Choice = TypeVar("Choice")
"""A frozen dataclass of numbers, strings and booleans."""

_FORMAT = 1
_MOST_PASSES = 2_000_000
"""How much of the array's work all trials together may simulate. A vast layer gets no trial."""
_MOST_REFUSALS = 200


@dataclass(frozen=True)
class Candidate(Generic[Choice]):
    choice: Choice
    estimate: float
    """In cycles. Trials are made in the order given, so this only stands in for a missing one."""
    floor: float = 0
    """It cannot take fewer cycles, so it is skipped once something else has."""


@dataclass(frozen=True)
class Tuned(Generic[Choice]):
    choice: Choice
    cycles: int | None
    """From cold caches. None if nothing was simulated."""
    trials: int
    candidates: int


def compile_quickly(module: Module, config: Config) -> Kernel:
    """For timing alone: no check between the passes."""
    lowered = run_passes(module, lowering_passes(), config, check=False)
    return Kernel(lowered, run_passes(lowered, command_passes(), config, check=False), config)


def cycles_of(kernel: Kernel) -> int:
    """The cycles of one call on a new machine."""
    machine = Machine(kernel.config, hazards="off", values=False)
    parameters = kernel._function.parameters
    kernel(machine, *(machine.alloc(each.shape, storage(each.dtype)) for each in parameters))
    cycles = machine.report().cycles
    assert cycles is not None
    return cycles


def search(
    candidates: Sequence[Candidate[Choice]],
    define: Callable[[Choice], Module],
    config: Config,
    budget: int,
    on_trial: Callable[[], object] = lambda: None,
) -> Tuned[Choice]:
    """The fastest of the first `budget` candidates that compile and could be the fastest."""
    budget = min(budget, int(_MOST_PASSES * config.dim // max(candidates[0].estimate, 1)))
    best: tuple[int, Choice] | None = None
    trials, refusals = 0, list[CompileError]()
    # The last candidate is the most modest, so it is tried however many others were refused.
    for candidate in (*candidates[: budget + _MOST_REFUSALS][:-1], candidates[-1]):
        if best and (trials >= budget or candidate.floor >= best[0]):
            continue
        try:
            kernel = compile_quickly(define(candidate.choice), config)
        except CompileError as refusal:
            refusals.append(refusal)
            continue
        if budget <= 1:
            return Tuned(candidate.choice, None, 0, len(candidates))
        cycles, trials = cycles_of(kernel), trials + 1
        if best is None or cycles < best[0]:
            best = cycles, candidate.choice
        on_trial()
    if best is None:
        raise refusals[-1]
    return Tuned(best[1], best[0], trials, len(candidates))


@contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[[], object]]:
    """On a terminal, a bar on stderr that vanishes at the end. Yields what advances it."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(escape(title), total=total)
        yield lambda: progress.advance(task)


def cached(
    key: str, packages: Iterable[str], kind: type[Choice], tune: Callable[[], Tuned[Choice]]
) -> Tuned[Choice]:
    """What `tune` gives, from disk if the same sources of `packages` have been asked `key` before.

    An entry that is damaged, or cannot be written, costs only another search.
    """
    stamp = "".join(map(_source_stamp, packages))
    name = _digest(f"{_FORMAT} {stamp} {key}")
    path = cache_directory() / "tuning" / f"{name[:32]}.json"
    with suppress(OSError, ValueError, TypeError, KeyError, RecursionError):
        stored = json.loads(path.read_bytes())
        if stored["digest"] == _digest(name + json.dumps(stored["tuned"])):
            return Tuned(**stored["tuned"] | {"choice": kind(**stored["tuned"]["choice"])})
    tuned = tune()
    fields: dict[str, Any] = dataclasses.asdict(tuned)
    entry = {"version": _FORMAT, "key": key, "tuned": fields}
    entry["digest"] = _digest(name + json.dumps(fields))
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as file:
            file.write(json.dumps(entry).encode())
    return tuned


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


@cache
def _source_stamp(package: str) -> str:
    """Tells apart any two versions of a package, released or not."""
    digest = hashlib.sha256()
    for path in sorted(Path(sys.modules[package].__path__[0]).rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
