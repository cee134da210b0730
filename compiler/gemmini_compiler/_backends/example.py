"""Arguments for a compiled module, and what it makes of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmini_compiler._backends.kernel import Kernel
from gemmini_compiler._ir.dtypes import is_float, storage
from gemmini_compiler._ir.expressions import Buffer
from gemmini_sim import Machine

_SEED = 0
_LARGEST = 1000
"""Of a wide integer, so that it does not drown the sums that it is added to."""


@dataclass(frozen=True)
class Example:
    """Contents by position among the entry's parameters. One that is not given starts as zeros."""

    given: dict[int, NDArray[Any]]
    expected: dict[int, NDArray[Any]]


def seeded_inputs(kernel: Kernel) -> dict[int, NDArray[Any]]:
    """Random contents for each argument that the kernel reads."""
    random, read = np.random.default_rng(_SEED), kernel._entry_effects.reads
    parameters = enumerate(kernel._function.parameters)
    return {n: _random_array(each, random) for n, each in parameters if each in read}


def run_on(
    kernel: Kernel, machine: Machine, given: dict[int, NDArray[Any]]
) -> dict[int, NDArray[Any]]:
    """Call a kernel, and read each argument that it writes."""
    parameters = list(enumerate(kernel._function.parameters))
    buffers = [
        machine.array(given[n], each.name)
        if n in given
        else machine.alloc(each.shape, storage(each.dtype), each.name)
        for n, each in parameters
    ]
    kernel(machine, *buffers)
    return {n: buffers[n].numpy() for n, each in parameters if each in kernel._entry_effects.writes}


def simulated_example(kernel: Kernel) -> Example:
    """Seeded inputs, and the JIT's outputs in program order."""
    given = seeded_inputs(kernel)
    return Example(
        given, run_on(kernel, Machine(kernel.config, hazards="off", timing=False), given)
    )


def _random_array(buffer: Buffer, random: np.random.Generator) -> NDArray[Any]:
    dtype = storage(buffer.dtype)
    if not is_float(buffer.dtype):
        low, high = max(np.iinfo(dtype).min, -_LARGEST), min(np.iinfo(dtype).max, _LARGEST)
        return random.integers(low, high, buffer.shape, dtype, endpoint=True)
    values = random.standard_normal(buffer.shape, np.float32)
    return (values.view(np.uint32) >> 16 if buffer.dtype == "bfloat16" else values).astype(dtype)
