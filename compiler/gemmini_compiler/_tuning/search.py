"""Choose among schedules by running the most promising on the timing model.

Nothing here depends on a clock or on chance, so the same question always gets the same answer.
"""

import dataclasses
import hashlib
import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar, runtime_checkable

from gemmini_compiler._driver import command_passes, lowering_passes, run_passes
from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir.dtypes import storage
from gemmini_compiler._ir.statements import Module
from gemmini_compiler._runtime.kernel import Kernel
from gemmini_sim._config import Config
from gemmini_sim._files import cache_directory, write_atomically
from gemmini_sim._machine import Machine

Choice = TypeVar("Choice")
"""A frozen dataclass of numbers, strings and booleans."""

_FORMAT = 1
_MOST_PASSES = 2_000_000
"""How much of the array's work all trials together may simulate. A vast layer gets no trial."""
_MOST_REFUSALS = 200
_IN_ORDER, _VARIED = 0.4, 0.25
"""The shares of the budget for the first trials and for the last."""
_NOISE = 0.001
"""The RTL's own cycles move by more than this with the state of L2."""
_LIKENESS = 0.25
"""What a trial says about a candidate counts this much for each field in which the two differ."""
_DOUBT = 0.01
"""How much the estimate as it stands counts beside that."""


@runtime_checkable
class Varies(Protocol):
    def variations(self, config: Config) -> Iterable[Any]:
        """Choices that differ from this one only in what no estimate sees, the likeliest first."""


@dataclass(frozen=True)
class Candidate(Generic[Choice]):
    choice: Choice
    estimate: float
    """In cycles. Trials correct it, so it matters only that like choices have like errors."""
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
    """The fastest of `budget` trials. A choice that does not compile costs none."""
    budget = min(budget, int(_MOST_PASSES * config.dim // max(candidates[0].estimate, 1)))
    times: dict[Choice, int] = {}
    refusals: list[CompileError] = []
    for choice in _proposals(candidates, times, budget, config):
        try:
            kernel = compile_quickly(define(choice), config)
        except CompileError as refusal:
            refusals.append(refusal)
            continue
        if budget <= 1:
            return Tuned(choice, None, 0, len(candidates))
        times[choice] = cycles_of(kernel)
        on_trial()
        if len(times) == budget:
            break
    if not times:
        raise refusals[-1]
    best = _best(times)
    return Tuned(best, times[best], len(times), len(candidates))


def _best(times: dict[Choice, int]) -> Choice:
    """The first that is as fast as any, as far as the model can tell."""
    least = min(times.values())
    return next(choice for choice, cycles in times.items() if cycles <= least * (1 + _NOISE))


def _proposals(
    candidates: Sequence[Candidate[Choice]], times: dict[Choice, int], budget: int, config: Config
) -> Iterator[Choice]:
    """What to try next, each choice once. The caller adds to `times` as it goes."""
    *untried, modest = candidates
    untried = untried[: budget + _MOST_REFUSALS]
    estimates = {each.choice: each.estimate for each in untried}
    proposed: set[Choice] = set()
    while True:
        untried = [each for each in untried if each.choice not in proposed]
        others: list[Choice] = []
        if times:
            best = _best(times)
            untried = [each for each in untried if each.floor < times[best]]
            if isinstance(best, Varies) and (not untried or len(times) >= budget * (1 - _VARIED)):
                others = [each for each in best.variations(config) if each not in proposed]
        if others:
            choice = others[0]
        elif not untried:
            break
        elif len(times) < max(budget * _IN_ORDER, 1):
            choice = untried[0].choice
        else:
            errors = {
                c: math.log(n / max(estimates[c], 1)) for c, n in times.items() if c in estimates
            }
            choice = min(untried, key=lambda each: _corrected(each, errors)).choice
        proposed.add(choice)
        yield choice
    # The last candidate is the most modest, so it is tried however many others were refused.
    if not times or (modest.choice not in proposed and modest.floor < min(times.values())):
        yield modest.choice


def _corrected(candidate: Candidate[Choice], errors: dict[Choice, float]) -> float:
    """Its estimate, wrong by as much as those of the trials most like it, which are logarithms."""
    fields = vars(candidate.choice).items()
    weights = [_LIKENESS ** len(fields - vars(other).items()) for other in errors]
    error = sum(weight * each for weight, each in zip(weights, errors.values(), strict=True))
    error += _DOUBT * min(errors.values(), default=0)
    return candidate.estimate * math.exp(error / (sum(weights) + _DOUBT))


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
