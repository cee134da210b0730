"""Choose among schedules by running the most promising on the timing model.

Nothing here depends on a clock or on chance, so the same search always has the same result.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar, runtime_checkable

from gemmini_compiler._driver import Executable, Pipeline
from gemmini_compiler._errors import CompileError
from gemmini_compiler._ir.statements import Module
from gemmini_sim import Config, Machine

Choice = TypeVar("Choice")
"""A frozen dataclass of numbers, strings and booleans."""

_MOST_COMPUTES = 2_000_000
"""The most computes that all trials together may simulate. A huge layer gets no trial."""
_MOST_REFUSALS = 200
_IN_ORDER, _VARIED = 0.4, 0.25
"""The shares of the budget for candidates in their given order, and for variations of the best."""
_NOISE = 0.001
"""Trials within this fraction are tied. The RTL's cycles vary by more with the state of L2."""
_LIKENESS = 0.25
"""A trial's weight is multiplied by this for each field in which it differs from a candidate."""
_PRIOR_WEIGHT = 0.01
"""The weight of the prior that a candidate's log-error is the lowest of any trial's."""


@runtime_checkable
class Varies(Protocol):
    def variations(self, config: Config) -> Iterable[Any]:
        """Choices that differ only in details which no estimate covers, the likeliest first."""


@dataclass(frozen=True)
class Candidate(Generic[Choice]):
    choice: Choice
    estimate: float
    """In cycles. Trials correct it, so it only matters that similar choices have similar errors."""
    floor: float = 0
    """A lower bound on its cycles. The candidate is skipped once a trial has reached that."""


@dataclass(frozen=True)
class Tuned(Generic[Choice]):
    choice: Choice
    cycles: int | None
    """From cold caches. None if nothing was simulated."""
    trials: int
    candidates: int


def cycles_of(kernel: Executable) -> int:
    """The cycles of one call on a new machine."""
    machine = Machine(kernel.config, hazards="off", values=False)
    kernel.run(machine)
    cycles = machine.report().cycles
    assert cycles is not None
    return cycles


def search(
    candidates: Sequence[Candidate[Choice]],
    define: Callable[[Choice], Module],
    config: Config,
    budget: int,
    on_trial: Callable[[int], object] = lambda trials: None,
) -> Tuned[Choice]:
    """The fastest of at most `budget` trials. A choice that does not compile uses no trial."""
    budget = min(budget, int(_MOST_COMPUTES * config.dim // max(candidates[0].estimate, 1)))
    times: dict[Choice, int] = {}
    refusals: list[CompileError] = []
    for choice in _proposals(candidates, times, budget, config):
        try:
            kernel = Pipeline(config, checks=False).build(define(choice))
        except CompileError as refusal:
            refusals.append(refusal)
            continue
        if budget <= 1:
            return Tuned(choice, None, 0, len(candidates))
        times[choice] = cycles_of(kernel)
        on_trial(len(times))
        if len(times) == budget:
            break
    if not times:
        raise refusals[-1]
    best = _best(times)
    return Tuned(best, times[best], len(times), len(candidates))


def _best(times: dict[Choice, int]) -> Choice:
    """The earliest trial within `_NOISE` of the fastest."""
    least = min(times.values())
    return next(choice for choice, cycles in times.items() if cycles <= least * (1 + _NOISE))


def _proposals(
    candidates: Sequence[Candidate[Choice]], times: dict[Choice, int], budget: int, config: Config
) -> Iterator[Choice]:
    """The choices to try, each once. The caller adds each trial's cycles to `times`."""
    *untried, fallback = candidates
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
            tried = (each for each in times if each in estimates)
            errors = {each: math.log(times[each] / max(estimates[each], 1)) for each in tried}
            choice = min(untried, key=lambda each: _corrected(each, errors)).choice
        proposed.add(choice)
        yield choice
    # The last candidate is the likeliest to fit, so it is tried however many others were refused.
    if not times or (fallback.choice not in proposed and fallback.floor < min(times.values())):
        yield fallback.choice


def _corrected(candidate: Candidate[Choice], errors: dict[Choice, float]) -> float:
    """The estimate, corrected by the mean log-error of the trials, weighted by similarity."""
    fields = vars(candidate.choice).items()
    weights = [_LIKENESS ** len(fields - vars(other).items()) for other in errors]
    error = sum(weight * each for weight, each in zip(weights, errors.values(), strict=True))
    error += _PRIOR_WEIGHT * min(errors.values(), default=0)
    return candidate.estimate * math.exp(error / (sum(weights) + _PRIOR_WEIGHT))
