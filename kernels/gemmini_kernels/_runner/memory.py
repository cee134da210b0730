"""The time and the memory that a run will take, before it starts."""

import time
from collections import Counter
from collections.abc import Sequence
from math import prod

from gemmini_compiler._ir.dtypes import ELEMENT_BYTES, storage
from gemmini_compiler._runtime.kernel import Kernel
from gemmini_compiler._tuning.search import _MOST_PASSES, compile_quickly
from gemmini_kernels._graph.network import Layer, Network
from gemmini_kernels._graph.options import Options, problems_of
from gemmini_kernels._operators.matmul.schedule import Matmul
from gemmini_kernels._operators.problem import is_tuned, tune
from gemmini_sim import GemminiError, Machine
from gemmini_sim._values import memory_limit

_COPIES = 4
"""Of each array: the host's, the simulated DRAM's, and two in passing or for checking."""
_PROBE = Matmul(m=256, n=1024, k=1024)
"""A layer whose times on this computer stand for those of all."""
_QUICK_CYCLES = 30_000_000
"""A tuned network with fewer takes seconds on any computer, so the probe is not worth its time."""
_VALUES_FACTOR = 1.5
"""Making the data and checking the result add about half to a simulation with values."""


def memory_needed(layers: Sequence[Layer]) -> int:
    """In bytes, for a run with values."""
    steps = (step for layer in layers for step in layer.steps)
    arrays = {each.memory for step in steps for each in (*step.operands, step.result)}
    return _COPIES * sum(prod(each.shape) * ELEMENT_BYTES[each.dtype] for each in arrays)


def check_memory(network: Network, options: Options, as_one_program: bool) -> None:
    """Separate layers need room only one at a time."""
    is_list = network.is_list and not as_one_program
    parts = [[each] for each in network.layers] if is_list else [network.layers]
    largest = max(parts, key=memory_needed)
    if options.values and (needed := memory_needed(largest)) > memory_limit():
        what = f"layer {largest[0].name!r}" if is_list else network.name
        raise GemminiError(
            f"{what} needs about {needed >> 20:,} MiB of memory, and this computer can give "
            f"{memory_limit() >> 20:,}; --timing-only (values=False) needs none"
        )


def run_on_nothing(kernel: Kernel, machine: Machine) -> None:
    """Call a kernel on buffers that are only reserved."""
    parameters = kernel._function.parameters
    kernel(machine, *(machine.alloc(p.shape, storage(p.dtype), p.name) for p in parameters))


def estimate_seconds(network: Network, options: Options) -> tuple[float, float]:
    """For tuning and for simulation, from the times of one small layer; or 0 for a quick run."""
    config = options.config
    counts = Counter(each.for_timing() for _, each in problems_of(network, config))
    repeats_run = options.values or not network.is_list
    cycles = [each.bound(config) * (n if repeats_run else 1) for each, n in counts.items()]
    new = [each.bound(config) for each in counts if not is_tuned(each, config, options.budget)]
    trials = max(options.budget, 1)
    if sum(cycles) + trials * sum(new) < _QUICK_CYCLES and trials * len(new) < 50:
        return 0, 0
    compiling, per_trial_cycle, per_cycle = _probe(options)
    searches = [
        _search_seconds(each, trials, compiling, per_trial_cycle, config.dim) for each in new
    ]
    runs = [each * per_cycle for each in cycles]
    return _shared(searches, options.workers), _shared(
        runs, options.workers if network.is_list else 1
    )


def _search_seconds(
    cycles: int, trials: int, compiling: float, per_cycle: float, dim: int
) -> float:
    trials = min(trials, _MOST_PASSES * dim // max(cycles, 1))
    return compiling + (trials > 1) * trials * (compiling + cycles * per_cycle)


def _shared(seconds: list[float], workers: int) -> float:
    return max([sum(seconds) / workers, *seconds])


def _probe(options: Options) -> tuple[float, float, float]:
    """Seconds to compile a kernel, and for a cycle of its bound: in a trial, and in the run."""
    config = options.config
    choice = tune(_PROBE, config, 0, quiet=True).choice
    started = time.perf_counter()
    kernel = compile_quickly(_PROBE.define(choice, config), config)
    compiling, rates = time.perf_counter() - started, []
    trial = Machine(config, hazards="off", values=False)
    for machine in trial, Machine(config, hazards=options.hazards, values=options.values):
        run_on_nothing(kernel, machine)
        rates.append(machine.report().sim_seconds / _PROBE.bound(config))
    return compiling, rates[0], rates[1] * (_VALUES_FACTOR if options.values else 1)
