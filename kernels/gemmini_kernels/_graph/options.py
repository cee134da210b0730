"""The options for running a network, and the operators that its steps become."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from gemmini_kernels._graph.program import Layer, Program, Step
from gemmini_kernels._operators.arguments import check_int8
from gemmini_kernels._operators.conv.choices import Conv
from gemmini_kernels._operators.conv.operator import as_problem
from gemmini_kernels._operators.problem import DEFAULT_BUDGET, Problem
from gemmini_sim import Config, Costs, GemminiError, HazardError, Machine
from gemmini_sim._host import HazardMode
from gemmini_sim._report import checked_costs


@dataclass(frozen=True, kw_only=True)
class Options:
    config: Config
    values: bool = True
    budget: int = DEFAULT_BUDGET
    hazards: HazardMode = "raise"
    workers: int = 1
    trace: bool = False
    profile: bool = False
    costs: Costs = field(default_factory=lambda: checked_costs(None))

    def machine(self, **more: Any) -> Machine:
        return Machine(
            self.config,
            hazards=self.hazards,
            values=self.values,
            profile=self.profile,
            costs=self.costs,
            **more,
        )


def for_config(step: Step, config: Config) -> Problem[Any]:
    """The problem that is compiled for an operator's step on this configuration."""
    problem = step.work
    assert isinstance(problem, Problem)
    if step.result.dtype in ("int8", "int32"):
        check_int8(config, "a quantised network")
    return as_problem(problem, config) if type(problem) is Conv else problem


def problems_of(program: Program, config: Config) -> list[tuple[Layer, Problem[Any]]]:
    """Every step that is an operator, in order."""
    steps = ((layer, step) for layer in program.layers for step in layer.steps)
    return [(layer, for_config(s, config)) for layer, s in steps if isinstance(s.work, Problem)]


@contextmanager
def in_layer(name: str) -> Iterator[None]:
    """Prefix the layer's name to any error but a hazard."""
    try:
        yield
    except HazardError:
        raise
    except GemminiError as error:
        raise GemminiError(f"in layer {name!r}: {error}") from error
