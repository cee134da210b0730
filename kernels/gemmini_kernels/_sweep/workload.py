"""A sweep's workload, in a form that a worker can time without any of the user's files."""

import io
import pickle
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import gemmini_compiler as gc
from gemmini_compiler._driver import Pipeline, to_module
from gemmini_kernels._graph.network import Network, kind_of
from gemmini_kernels._graph.options import Options
from gemmini_kernels._graph.program import Memory, Program
from gemmini_kernels._operators.problem import Problem, sources_stamp, tune
from gemmini_kernels._runner.connected import run_connected
from gemmini_kernels._runner.lists import run_list
from gemmini_sim import Config, GemminiError, Machine, Report
from gemmini_sim._report import EVENTS

UNITS = "host", "load", "execute", "store"
COUNTS = (
    *("cycles", "macs", "dram_bytes", "budget"),
    *(f"{unit}_cycles" for unit in UNITS),
    *(f"count_{event}" for event in EVENTS),
)
"""The columns from which all of a row's others follow."""
_ONE_AT_A_TIME = threading.Lock()
"""A Dask worker may have several threads, and the JIT is not thread-safe."""


@dataclass(frozen=True)
class Outcome:
    """The figures of a workload at a point, or else why it has none."""

    counts: Mapping[str, int] = field(default_factory=dict)
    """A number for each of `COUNTS`."""
    reason: str = ""


@dataclass(frozen=True)
class Workload:
    title: str
    source: dict[object, bytes | str] | Callable[[Config], Problem[Any]]
    """A function that returns a problem; or for each kind of array, a network's pickled program
    without its constants' data, or why it has none."""
    structure: str
    """Text that differs between any two workloads whose cycles could differ."""
    version: str = field(default_factory=sources_stamp)


def operator_workload(
    title: str, example: Problem[Any], problem_for: Callable[[Config], Problem[Any]]
) -> Workload:
    """`problem_for` must pickle. `example` is its result for any one configuration."""
    return Workload(title, problem_for, repr(example.for_timing()))


def network_workload(network: Network, configs: Iterable[Config]) -> Workload:
    programs: dict[object, bytes | str] = {}
    structures = set()
    for kind, config in {kind_of(each): each for each in configs}.items():
        try:
            program = network.lowered(config).program
        except GemminiError as error:
            programs[kind] = str(error)
            continue
        _WithoutData(stream := io.BytesIO()).dump(program)
        programs[kind] = stream.getvalue()
        structures.add(_structure(program))
    if programs and not structures:
        raise GemminiError(str(programs.popitem()[1]))
    return Workload(network.name, programs, "\n".join(sorted(structures)))


class _WithoutData(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Memory):
            return Memory, (value.name, value.shape, value.dtype, value.is_constant)
        return NotImplemented


def _structure(program: Program) -> str:
    """The steps and their connections as text, independent of the file's name and encoding."""
    numbers: dict[Memory, int] = {}
    lines = [f"{program.is_list}"]
    for step in (step for layer in program.layers for step in layer.steps):
        work: object = step.work
        if not isinstance(step.work, Problem):
            work = to_module(gc.create_schedule(step.work[-1]), step.work, "host").entry
        memories = [each.memory for each in (*step.operands, step.result)]
        wires = [(numbers.setdefault(each, len(numbers)), each.is_constant) for each in memories]
        lines.append(f"{work} {wires}")
    return "\n".join(lines)


def measure(workload: Workload, config: Config, budget: int) -> Outcome:
    """Tune the workload for `config`, and time it without values. This runs on a worker."""
    if workload.version != sources_stamp():
        raise RuntimeError("a worker has another version of gemmini-sim")
    try:
        with _ONE_AT_A_TIME:
            macs, report = _run(workload, config, budget)
    except GemminiError as error:
        return Outcome(reason=str(error))
    traffic = report.traffic["dram_read_bytes"] + report.traffic["dram_written_bytes"]
    busy, events = (report.units[unit]["busy"] for unit in UNITS), map(report.events.get, EVENTS)
    counts: list[Any] = [report.cycles, macs, traffic, budget, *busy, *events]
    return Outcome(dict(zip(COUNTS, counts, strict=True)))


def _run(workload: Workload, config: Config, budget: int) -> tuple[int, Report]:
    if isinstance(workload.source, dict):
        if isinstance(pickled := workload.source[kind_of(config)], str):
            raise GemminiError(pickled)
        program = pickle.loads(pickled)
        options = Options(config=config, values=False, budget=budget, hazards="off")
        run = run_list if program.is_list else partial(run_connected, inputs={})
        result = run(program, (), options, progress=lambda stage, done: None)
        return result.accelerator_macs, result.report
    problem = workload.source(config)
    tuned = tune(problem, config, budget, quiet=True)
    machine = Machine(config, hazards="off", values=False)
    Pipeline(config, checks=False).build(problem.define(tuned.choice, config)).run(machine)
    return problem.macs, machine.report()
