"""Seeded inputs for a compiled module, and the outputs that the simulator computes from them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmini_compiler._codegen.elf import Example
from gemmini_compiler._ir.dtypes import is_float, storage
from gemmini_compiler._ir.expressions import Buffer, Load, Pick
from gemmini_compiler._ir.traversal import find
from gemmini_compiler._runtime.kernel import Executable
from gemmini_sim import Machine

_SEED = 0
_LARGEST = 1000
"""The bound on random wide integers, so that they do not swamp the sums they are added to."""


def seeded_inputs(kernel: Executable) -> dict[int, NDArray[Any]]:
    """Random contents for each argument that the kernel reads."""
    random, read = np.random.default_rng(_SEED), kernel.effects.reads
    picks = [pick for each in kernel.lowered.functions for pick in find(each.body, Pick)]
    # An input of a type that is used for table indices may be one, so it must fit every table.
    types = {"int32", "int64", *(load.dtype for pick in picks for load in find(pick, Load))}
    entries = dict.fromkeys(types, min(pick.size for pick in picks)) if picks else {}
    inputs = ((n, each) for n, each in enumerate(kernel.parameters) if each in read)
    return {n: _random_array(each, random, entries.get(each.dtype)) for n, each in inputs}


def simulated_example(
    kernel: Executable, inputs: dict[int, NDArray[Any]], may_race: bool
) -> Example:
    """`inputs`, the others seeded, and the JIT's outputs in program order."""
    given = dict(enumerate(map(_unwritten, kernel.parameters))) | seeded_inputs(kernel) | inputs
    machine = Machine(kernel.config, hazards="off" if may_race else "raise", timing=False)
    return Example(given, kernel.run_on(machine, given))


def _unwritten(buffer: Buffer) -> NDArray[Any]:
    """An output's initial contents. With zeros, a result of zeros would pass without any store."""
    dtype = storage(buffer.dtype)
    return np.full(buffer.shape, np.frombuffer(b"\xa5" * dtype.itemsize, dtype)[0])


def _random_array(buffer: Buffer, random: np.random.Generator, entries: int | None) -> NDArray[Any]:
    dtype = storage(buffer.dtype)
    if not is_float(buffer.dtype):
        low, high = max(np.iinfo(dtype).min, -_LARGEST), min(np.iinfo(dtype).max, _LARGEST)
        if entries is not None:
            low, high = 0, min(high, entries - 1)
        return random.integers(low, high, buffer.shape, dtype, endpoint=True)
    values = random.standard_normal(buffer.shape, np.float32)
    return (values.view(np.uint32) >> 16 if buffer.dtype == "bfloat16" else values).astype(dtype)
