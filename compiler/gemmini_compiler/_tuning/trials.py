"""Choose among schedules by running the most promising on the timing model.

Nothing here depends on a clock or on chance, so the same search always has the same result.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Generic, Protocol, TypeVar, runtime_checkable

from gemmini_compiler._driver import Executable
from gemmini_compiler._errors import CompileError
from gemmini_sim import Config, GemminiError, Machine

Choice = TypeVar("Choice")
"""Hashable, with its settings as attributes."""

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
    """In cycles. Trials correct it, so it only matters that similar choices have similar errors.
    0 for every candidate means that there are no estimates.
    """
    floor: float = 0
    """A lower bound on its cycles. The candidate is skipped once a trial has reached that."""


@dataclass(frozen=True)
class Found(Generic[Choice]):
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


def checked_budget(budget: int) -> int:
    if isinstance(budget, bool) or not isinstance(budget, Integral) or budget < 0:
        raise GemminiError(f"the tuning budget is {budget!r}; it must be a whole number, or 0")
    return int(budget)


def search(
    candidates: Sequence[Candidate[Choice]],
    prepare: Callable[[Choice], Callable[[], int]],
    config: Config,
    budget: int,
    on_trial: Callable[[int], object],
) -> Found[Choice]:
    """The fastest of at most `budget` trials.

    `prepare` compiles a choice, and gives a function that times it. A choice that does not compile
    uses no trial.
    """
    budget = min(budget, int(_MOST_COMPUTES * config.dim // max(candidates[0].estimate, 1)))
    times: dict[Choice, int] = {}
    refusals: list[CompileError] = []
    for choice in _proposals(candidates, times, budget, config):
        try:
            trial = prepare(choice)
        except CompileError as refusal:
            refusals[:] = [refusal]
            continue
        if budget <= 1:
            return Found(choice, None, 0, len(candidates))
        times[choice] = trial()
        on_trial(len(times))
        if len(times) == budget:
            break
    if not times:
        raise refusals[-1]
    best = _best(times)
    return Found(best, times[best], len(times), len(candidates))


def _best(times: dict[Choice, int]) -> Choice:
    """The earliest trial within `_NOISE` of the fastest."""
    least = min(times.values())
    return next(choice for choice, cycles in times.items() if cycles <= least * (1 + _NOISE))


def _proposals(
    candidates: Sequence[Candidate[Choice]], times: dict[Choice, int], budget: int, config: Config
) -> Iterator[Choice]:
    """The choices to try, each once. The caller adds each trial's cycles to `times`."""
    *untried, fallback = candidates
    # Without estimates, the order says nothing about which are hopeless.
    is_ranked = candidates[0].estimate > 0
    untried = untried[: budget + _MOST_REFUSALS] if is_ranked else untried
    estimates = {each.choice: each.estimate for each in untried}
    proposed: set[Choice] = set()
    varies_from = 1 - _VARIED if is_ranked else _IN_ORDER
    while True:
        untried = [each for each in untried if each.choice not in proposed]
        others: list[Choice] = []
        if times:
            best = _best(times)
            untried = [each for each in untried if each.floor < times[best]]
            if isinstance(best, Varies) and (not untried or len(times) >= budget * varies_from):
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
    return max(candidate.estimate, 1) * math.exp(error / (sum(weights) + _PRIOR_WEIGHT))
