"""The interface that every operator implements, and how an operator is tuned, compiled and run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self

from numpy.typing import NDArray

import gemmini_compiler as gc
from gemmini_compiler import _tuning
from gemmini_compiler._driver import Executable, Pipeline, to_module
from gemmini_compiler._ir import CallKernel, Function, Module
from gemmini_compiler._tuning import Candidate, Choice, Found, checked_budget
from gemmini_sim import Config, Machine, Report
from gemmini_sim._host import Site

DEFAULT_BUDGET = 16
_SOURCES = "gemmini_sim", "gemmini_compiler", "gemmini_kernels"


class Problem(ABC, Generic[Choice]):
    """An operator with fixed shapes and options. A `Choice` selects one of its schedules.

    Subclasses are frozen dataclasses, because the tuner's cache is keyed by their `repr`.
    """

    name: ClassVar[str]
    choice_type: ClassVar[type]

    @property
    @abstractmethod
    def macs(self) -> int:
        """The MACs that the operator needs, without the array's work on padding or identities."""

    @abstractmethod
    def bound(self, config: Config) -> int:
        """A lower bound on the cycles, set by the array or by the memory port."""

    @abstractmethod
    def candidates(self, config: Config) -> list[Candidate[Choice]]:
        """The most promising first. The last is a fallback, which must compile if any can."""

    @abstractmethod
    def define(self, choice: Choice, config: Config) -> Module:
        """The module for one schedule. Its entry takes the arranged operands, then the result."""

    def arrange(self, operands: Sequence[NDArray[Any]], config: Config) -> list[NDArray[Any]]:
        """The kernel's input arrays. Constants may be repacked or added; the rest are unchanged."""
        return list(operands)

    def position(self, operand: int) -> int:
        """The index of an operand in the list that `arrange` returns."""
        return operand

    def for_timing(self) -> Self:
        """A copy with the options that do not affect cycles reset, so problems share a search."""
        return self


def chained(first: Function, second: Function) -> Module:
    """A module that calls `first`, and then `second` with that result as its only input."""
    *operands, between = first.parameters
    result = second.parameters[-1]
    calls = (
        CallKernel(first.name, first.parameters, Site(f"in {first.name}")),
        CallKernel(second.name, (between, result), Site(f"in {second.name}")),
    )
    return Module((first, second, Function("main", (*operands, result), (between,), calls)))


def search(
    problem: Problem[Choice], config: Config, budget: int, *, quiet: bool = False
) -> Found[Choice]:
    """Tune afresh: no cache is read or written."""
    # The tests check every schedule, and a problem is a quicker cache key than its code.
    tuned = gc.tune(
        lambda choice: problem.define(choice, config),
        problem.candidates(config),
        config,
        budget=budget,
        check=False,
        cache=False,
        progress=None if quiet else f"tuning {problem.name}",
    )
    return Found(tuned.choice, tuned.cycles, tuned.trials, tuned.candidates)


def tune(
    problem: Problem[Choice], config: Config, budget: int = DEFAULT_BUDGET, *, quiet: bool = False
) -> Found[Choice]:
    """`budget` is the most schedules to simulate. With 0 or 1 the estimate alone decides."""
    problem, budget = problem.for_timing(), checked_budget(budget)
    return _cached(problem, config, budget, lambda: search(problem, config, budget, quiet=quiet))


def is_tuned(problem: Problem[Any], config: Config, budget: int) -> bool:
    """Whether `tune` would find its result in the cache."""

    def miss() -> Found[Any]:
        raise LookupError

    try:
        _cached(problem.for_timing(), config, budget, miss)
    except LookupError:
        return False
    return True


def _cached(
    problem: Problem[Choice], config: Config, budget: int, find: Callable[[], Found[Choice]]
) -> Found[Choice]:
    key = f"{problem!r} {_tuning.config_key(config)} {budget}"
    return _tuning.cached(key, sources_stamp(), problem.choice_type, find)


def sources_stamp() -> str:
    """A hash of the sources of the simulator, the compiler and the operators."""
    return "".join(map(_tuning.source_stamp, _SOURCES))


@dataclass(frozen=True)
class Compiled(Generic[Choice]):
    tuned: Found[Choice]
    kernel: Executable


def run(
    problem: Problem[Any], kernel: Executable, machine: Machine, operands: Sequence[NDArray[Any]]
) -> NDArray[Any]:
    """Place the operands in DRAM, run the kernel, and read the result as the host."""
    arrays = zip(problem.arrange(operands, machine.config), kernel.parameters[:-1], strict=True)
    buffers = kernel.place(
        machine, dict(enumerate(array.reshape(each.shape) for array, each in arrays))
    )
    kernel.run(machine, buffers)
    return buffers[-1].numpy()


def compile_problem(
    problem: Problem[Choice], config: Config, budget: int = DEFAULT_BUDGET, fences: str = "auto"
) -> Compiled[Choice]:
    tuned = tune(problem, config, budget)
    module = problem.define(tuned.choice, config)
    return Compiled(tuned, Pipeline(config, fences).build_cached(to_module(module)))


def solve(
    problem: Problem[Any], operands: Sequence[NDArray[Any]], machine: Machine, budget: int
) -> tuple[NDArray[Any], Report]:
    kernel = compile_problem(problem, machine.config, budget).kernel
    return run(problem, kernel, machine, operands), machine.report()
