"""Choose among schedules by running the most promising on the timing model.

Nothing here depends on a clock or on chance, so the same question always gets the same answer.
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
    """The fastest of `budget` trials. A choice that does not compile costs none."""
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
