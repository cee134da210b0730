"""Run a list of separate layers, and check each against numpy."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from gemmini_compiler._driver import Pipeline
from gemmini_compiler._tuning import Progress
from gemmini_kernels._graph.ir import Array
from gemmini_kernels._graph.options import Options, for_config, in_layer
from gemmini_kernels._graph.program import Layer, Program, Step
from gemmini_kernels._operators import reference
from gemmini_kernels._operators.conv.choices import Conv
from gemmini_kernels._operators.matmul.schedule import Matmul
from gemmini_kernels._operators.problem import is_tuned, run, tune
from gemmini_kernels._operators.seeded import random_operands
from gemmini_kernels._runner import result as results
from gemmini_kernels._runner.memory import memory_needed
from gemmini_kernels._workers import Advance, run_jobs
from gemmini_sim import Report
from gemmini_sim._host import memory_limit, simulator_of
from gemmini_sim._report import combine_reports
from gemmini_sim._trace import Trace, chain, join_profiles

_TUNING_CYCLES = 20_000_000
"""Roughly the cycles that could be simulated in the time of one search. Only weights progress."""


def _expected(problem: object, a: Array, b: Array, bias: Array | None = None) -> Array:
    assert isinstance(problem, Conv | Matmul)
    store: dict[str, Any] = {"bias": bias, "scale": problem.scale, "relu": problem.relu}
    if isinstance(problem, Matmul):
        return np.stack([reference.matmul(*pair, **store) for pair in zip(a, b, strict=True)])
    return reference.conv2d(a, b, problem.window, pool=problem.pool, **store)


@dataclass(frozen=True)
class _Outcome:
    report: Report
    wrong: int = 0
    """The number of elements that differ from numpy's."""
    trace: Trace | None = None


def run_list(
    program: Program, notes: Sequence[str], options: Options, progress: Progress
) -> results.NetworkResult:
    """Each layer runs on a new machine. Layers of one shape share a kernel."""
    layers, workers = program.layers, options.workers
    if options.values:
        largest = max(memory_needed([layer]) for layer in layers)
        workers = min(workers, memory_limit() // largest)
    groups: dict[Any, list[int]] = defaultdict(list)
    for number, layer in enumerate(layers):
        groups[layer.steps[0].work].append(number)
    jobs = [
        partial(_run_group, layers[numbers[0]], numbers, options, 1 / len(layers))
        for numbers in groups.values()
    ]
    weights = [_weight(layers[each[0]].steps[0], len(each), options) for each in groups.values()]
    # Load the simulator's machine code before forking, so that workers do not each compile it.
    options.machine()
    found = run_jobs(jobs, weights, workers, partial(progress, "running"))
    outcomes = {
        number: outcome
        for numbers, group in zip(groups.values(), found, strict=True)
        for number, outcome in zip(numbers, group, strict=True)
    }
    return _result(program, notes, [outcomes[n] for n in range(len(layers))], options)


def _weight(step: Step, repeats: int, options: Options) -> float:
    problem = for_config(step, options.config)
    tuning = 0 if is_tuned(problem, options.config, options.budget) else _TUNING_CYCLES
    return tuning + problem.bound(options.config) * (repeats if options.values else 1)


def _run_group(
    layer: Layer,
    numbers: Sequence[int],
    options: Options,
    share: float,
    advance: Advance,
) -> list[_Outcome]:
    """Run layers of one shape. Cycles do not depend on data, so timing alone needs one run.

    `share` is the fraction of a trace's capacity that each layer may use.
    """
    (step,) = layer.steps
    config, problem = options.config, for_config(step, options.config)
    runs = numbers if options.values else numbers[:1]
    outcomes: list[_Outcome] = []
    with in_layer(layer.name):
        tuned = tune(problem, config, options.budget, quiet=True)
        module = problem.define(tuned.choice, config)
        kernel = Pipeline(config, checks=False).build_cached(module)
        cycles = tuned.cycles or problem.bound(config) + 1
        for number in runs:
            machine = options.machine(trace=options.trace)
            simulator_of(machine).on_progress = lambda now: advance(
                (len(outcomes) + min(now / cycles, 1)) / len(runs)
            )
            wrong = 0
            if options.values:
                shapes = [each.shape for each in step.operands[:2]]
                depth, bias = (
                    prod(shapes[1][isinstance(step.work, Matmul) : -1]),
                    shapes[1][-1] * len(step.operands[2:]),
                )
                operands = random_operands(shapes, "int8", depth, bias, seed=number)
                result = run(problem, kernel, machine, operands)
                expected = _expected(step.work, *operands)
                wrong = int(np.count_nonzero(result.reshape(expected.shape) != expected))
            else:
                kernel.run(machine)
            report = machine.report()
            trace = simulator_of(machine).trace(report, share) if options.trace else None
            outcomes.append(_Outcome(report, wrong, trace))
    repeat = replace(outcomes[0], report=replace(outcomes[0].report, sim_seconds=0.0))
    return outcomes + [repeat] * (len(numbers) - len(runs))


def _result(
    program: Program, notes: Sequence[str], outcomes: list[_Outcome], options: Options
) -> results.NetworkResult:
    config, pairs = options.config, list(zip(program.layers, outcomes, strict=True))
    total = combine_reports(config, options.costs, [(1, each.report) for each in outcomes])
    if profiles := [(layer.name, x.report.profile) for layer, x in pairs if x.report.profile]:
        total = replace(total, profile=join_profiles(profiles))
    hazards = [
        replace(hazard, message=f"in layer {layer.name!r}: {hazard.message}")
        for layer, each in pairs
        for hazard in each.report.hazards
    ]
    wrong = [
        f"layer {layer.name!r} is WRONG: {each.wrong:,} elements differ from numpy"
        for layer, each in pairs
        if each.wrong
    ]
    notes = [*notes, "the layers run one at a time, each from cold caches", *wrong]
    trace = chain(each.trace for each in outcomes if each.trace) if options.trace else None
    total, shares = replace(total, hazards=hazards), [each.report for each in outcomes]
    result = results.network_result(program, config, total, shares, notes, trace)
    return replace(result, verified=not wrong if options.values else None)
