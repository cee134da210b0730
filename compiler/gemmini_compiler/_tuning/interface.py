"""`tune`: search a function's choices for its fastest schedule."""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice, product
from math import prod
from typing import Any

from gemmini_compiler._codegen.linkage import extern_calls
from gemmini_compiler._driver import Pipeline, to_module
from gemmini_compiler._errors import CompileError
from gemmini_compiler._externs import find_extern
from gemmini_compiler._ir.statements import Module
from gemmini_compiler._language.schedule import Schedule
from gemmini_compiler._language.tensors import Tensor
from gemmini_compiler._runtime.cache import cached_bytes, config_key
from gemmini_compiler._runtime.kernel import Executable, Kernel
from gemmini_compiler._tuning.progress import progress_bar
from gemmini_compiler._tuning.trials import Candidate, checked_budget, cycles_of, search
from gemmini_compiler._tuning.verify import verify
from gemmini_sim import Config

DEFAULT_BUDGET = 64
_MOST_CHOICES = 100_000
_SEED = 0
Definition = Module | tuple[Schedule, Sequence[Tensor]]


@dataclass(frozen=True, kw_only=True)
class Tuned:
    """The outcome of `tune`."""

    choice: Any
    cycles: int | None
    """Of one call on a new machine. None if the budget allowed no trial."""
    trials: int
    candidates: int
    _define: Callable[[], Definition] = field(repr=False, compare=False)
    _config: Config = field(repr=False)

    @cached_property
    def module(self) -> Module:
        """The winner, for `lower` and `export`."""
        return _module(self._define())

    @cached_property
    def kernel(self) -> Kernel:
        return Kernel(Pipeline(self._config).build(self.module))


class _Grid:
    """Every combination of some settings' values. A point's attributes are its values' places."""

    def __init__(self, choices: Mapping[str, Iterable[Any]]) -> None:
        for name, values in choices.items():
            if (
                not isinstance(name, str)
                or isinstance(values, str)
                or not isinstance(values, Iterable)
            ):
                raise CompileError(f"choices[{name!r}] is {values!r}; it must be a list of values")
        self._values = {name: [*islice(each, _MOST_CHOICES + 1)] for name, each in choices.items()}
        if not 0 < prod(map(len, self._values.values())) <= _MOST_CHOICES:
            raise CompileError(f"the choices must have from 1 to {_MOST_CHOICES:,} combinations")
        places = product(*(range(len(each)) for each in self._values.values()))
        self.points = {each: _Point(self, each) for each in places}

    def settings(self, point: "_Point") -> dict[str, Any]:
        return {
            name: each[n]
            for (name, each), n in zip(self._values.items(), point.places, strict=True)
        }


class _Point:
    __slots__ = "__dict__", "_grid", "places"

    def __init__(self, grid: _Grid, places: tuple[int, ...]) -> None:
        self._grid, self.places = grid, places
        vars(self).update({str(axis): place for axis, place in enumerate(places)})

    def variations(self, config: Config) -> Iterator["_Point"]:
        """The points with one setting moved to the value beside it."""
        for step, axis in product((1, -1), range(len(self.places))):
            moved = *self.places[:axis], self.places[axis] + step, *self.places[axis + 1 :]
            if moved in self._grid.points:
                yield self._grid.points[moved]


def _module(definition: Definition) -> Module:
    match definition:
        case Module():
            return definition
        case (Schedule() as schedule, arguments):
            return to_module(schedule, arguments)
    raise TypeError(f"define must return (schedule, arguments) or a module, not {definition!r}")


def _cached_trial(pipeline: Pipeline, module: Module) -> Callable[[], int]:
    commands = pipeline.to_commands(lowered := pipeline.lower(module))
    # Sites hold line numbers, which an edit elsewhere in the file would change.
    code = [line for line in str(commands).splitlines() if not line.startswith("site(")]
    externs = [(each.cycles, each.fences) for each in map(find_extern, extern_calls(commands))]
    question = repr((config_key(pipeline.config), code, externs)).encode()

    def simulate() -> bytes:
        return b"%d" % cycles_of(Executable(lowered, commands, pipeline.config))

    cycles = int(cached_bytes(b"trial" + question, simulate))
    return lambda: cycles


def tune(
    define: Callable[..., Definition],
    choices: Mapping[str, Iterable[Any]] | Sequence[Candidate[Any]],
    config: Config | None = None,
    *,
    budget: int = DEFAULT_BUDGET,
    check: bool = True,
    cache: bool = True,
    progress: str | None = "tuning",
) -> Tuned:
    """Find the choice for which `define` gives the fastest schedule, in at most `budget` trials.

    `choices` lists the values of each of its keyword arguments. It returns (schedule, arguments) or
    a module, and a choice that raises a `CompileError` is skipped. With `check`, the winner must
    give the values of the unscheduled computation. With `cache`, a trial's cycles are kept on disk
    under the commands that it lowers to. `progress` labels a bar on a terminal.

    The library's operators give ranked `Candidate`s, whose choice is the only argument of `define`.
    """
    if not isinstance(config, Config | None):
        raise CompileError(f"config is {config!r}; it must be a Config")
    config, budget = config or Config(), checked_budget(budget)
    pipeline = Pipeline(config, checks=False)
    grid = _Grid(choices) if isinstance(choices, Mapping) else None
    candidates = _shuffled(grid) if grid else choices
    if not (
        isinstance(candidates, Sequence) and candidates and isinstance(candidates[0], Candidate)
    ):
        raise CompileError('choices must list each argument\'s values, as in {"rows": [16, 32]}')

    def definition(choice: Any) -> Definition:
        return define(**grid.settings(choice)) if grid else define(choice)

    def prepare(choice: Any) -> Callable[[], int]:
        try:
            module = _module(definition(choice))
            if cache and budget > 1:
                return _cached_trial(pipeline, module)
            return partial(cycles_of, pipeline.build(module))
        except CompileError as error:
            if grid is None:
                raise
            raise CompileError(
                f"no choice compiles; for {grid.settings(choice)}, {error}"
            ) from error

    with progress_bar(progress) if progress else nullcontext(lambda *_: None) as show:
        found = search(
            candidates, prepare, config, budget, lambda n: show(progress or "", n / budget)
        )
    tuned = Tuned(
        choice=grid.settings(found.choice) if grid else found.choice,
        cycles=found.cycles,
        trials=found.trials,
        candidates=found.candidates,
        _define=partial(definition, found.choice),
        _config=config,
    )
    if check:
        verify(definition(found.choice), config, tuned.choice)
    return tuned


def _shuffled(grid: _Grid) -> list[Candidate[Any]]:
    """With no estimates, the first trials should be spread over the whole grid."""
    points = list(grid.points.values())
    random.Random(_SEED).shuffle(points)
    return [Candidate(each, 0) for each in points]
