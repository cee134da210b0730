"""What is swept, in a form that a process with none of the user's files can time."""

import io
import pickle
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gemmini_compiler as gc
from gemmini_cli._conv import conv_job
from gemmini_cli._matmul import matmul_job
from gemmini_cli._net import read_network
from gemmini_compiler._driver import to_module
from gemmini_compiler._tuning.search import _source_stamp, compile_quickly
from gemmini_kernels import run_network
from gemmini_kernels._graph.network import Memory, Network
from gemmini_kernels._operators.matmul.schedule import Matmul
from gemmini_kernels._operators.problem import _SOURCES, DEFAULT_BUDGET, Problem, tune
from gemmini_kernels._runner.memory import run_on_nothing
from gemmini_sim import Config, GemminiError, Machine, Report

_JOBS: dict[str, Any] = {"matmul": matmul_job, "conv": conv_job}
_ONE_AT_A_TIME = threading.Lock()
"""A Dask worker may have several threads, and the JIT is made for one."""


@dataclass(frozen=True)
class Outcome:
    """The figures of a point, or else why it is illegal."""

    cycles: int | None = None
    macs: int | None = None
    dram_bytes: int | None = None
    reason: str = ""


@dataclass(frozen=True)
class Workload:
    title: str
    kind: str
    payload: Any
    """An operator's options, or a pickled network without its constants' data."""
    budget: int
    sources: str
    """Tells this version of the simulator and the compiler from any other."""


def _sources() -> str:
    return "".join(map(_source_stamp, _SOURCES))


def prepare(kind: str, given: dict[str, Any], base: Config) -> tuple[Workload, str, list[Path]]:
    """The workload, a text that differs if its cycles could, and the files of its weights."""
    budget = given.pop("budget")
    budget = DEFAULT_BUDGET if budget is None else budget
    payload: Any
    files: list[Path] = []
    if kind == "net":
        network = read_network(given["source"], given["shapes"])
        title, structure = network.name, _structure(network)
        stream = io.BytesIO()
        _WithoutData(stream).dump(network)
        payload, files = stream.getvalue(), network.files
    else:
        # The stock build runs every operator, so what it refuses is no fault of a point.
        job = _JOBS[kind](base if given.get("a") else Config(), **given)
        title, structure, payload = job.title, repr(job.problem.for_timing()), given
        if given.get("a") and isinstance(problem := job.problem, Matmul):
            sizes = tuple(map(str, (problem.m, problem.n, problem.k)))
            payload = given | {"a": None, "b": None, "sizes": sizes}
    workload = Workload(title, kind, payload, budget, _sources())
    return workload, f"{structure} {budget} {workload.sources}", files


class _WithoutData(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Memory):
            return Memory, (value.name, value.shape, value.dtype, value.is_constant)
        return NotImplemented


def _structure(network: Network) -> str:
    """The steps and how they are connected, however the file was saved or named."""
    numbers: dict[Memory, int] = {}
    lines = [f"{network.is_list}"]
    for step in (step for layer in network.layers for step in layer.steps):
        work: object = step.work
        if not isinstance(step.work, Problem):
            work = to_module(gc.create_schedule(step.work[-1]), step.work, "host").entry
        memories = [each.memory for each in (*step.operands, step.result)]
        wires = [(numbers.setdefault(each, len(numbers)), each.is_constant) for each in memories]
        lines.append(f"{work} {wires}")
    return "\n".join(lines)


def measure(workload: Workload, config: Config) -> Outcome:
    """Tune the workload for a build, and time it without values. This runs on a worker."""
    if workload.sources != _sources():
        raise RuntimeError("a worker has another version of gemmini-sim")
    try:
        with _ONE_AT_A_TIME:
            macs, report = _run(workload, config)
    except GemminiError as error:
        return Outcome(reason=str(error))
    traffic = report.traffic["dram_read_bytes"] + report.traffic["dram_written_bytes"]
    return Outcome(report.cycles, macs, traffic)


def _run(workload: Workload, config: Config) -> tuple[int, Report]:
    if workload.kind == "net":
        network = pickle.loads(workload.payload)
        result = run_network(network, config, values=False, budget=workload.budget, hazards="off")
        return result.accelerator_macs, result.report
    problem = _JOBS[workload.kind](config, **workload.payload).problem
    tuned = tune(problem, config, workload.budget, quiet=True)
    machine = Machine(config, hazards="off", values=False)
    run_on_nothing(compile_quickly(problem.define(tuned.choice, config), config), machine)
    return problem.macs, machine.report()
