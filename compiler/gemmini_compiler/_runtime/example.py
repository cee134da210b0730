"""Arguments for a compiled module, and what it makes of them."""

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
"""Of a wide integer, so that it does not drown the sums that it is added to."""


def seeded_inputs(kernel: Executable) -> dict[int, NDArray[Any]]:
    """Random contents for each argument that the kernel reads."""
    random, read = np.random.default_rng(_SEED), kernel.effects.reads
    parameters = enumerate(kernel.parameters)
    picks = [pick for each in kernel.lowered.functions for pick in find(each.body, Pick)]
    # Any integer input of a type that indices are made from may be one, so it fits every table.
    types = {"int32", "int64", *(load.dtype for pick in picks for load in find(pick, Load))}
    entries = dict.fromkeys(types, min(pick.size for pick in picks)) if picks else {}
    return {
        n: _random_array(each, random, entries.get(each.dtype))
        for n, each in parameters
        if each in read
    }


def simulated_example(kernel: Executable, may_race: bool) -> Example:
    """Seeded inputs, and the JIT's outputs in program order."""
    parameters = enumerate(kernel.parameters)
    given = {n: _unwritten(each.shape, storage(each.dtype)) for n, each in parameters}
    given |= seeded_inputs(kernel)
    machine = Machine(kernel.config, hazards="off" if may_race else "raise", timing=False)
    return Example(given, kernel.run_on(machine, given))


def _unwritten(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """What an output starts as. From zeros, a result of zeros would pass with nothing stored."""
    return np.full(shape, np.frombuffer(b"\xa5" * dtype.itemsize, dtype)[0])


def _random_array(buffer: Buffer, random: np.random.Generator, entries: int | None) -> NDArray[Any]:
    dtype = storage(buffer.dtype)
    if not is_float(buffer.dtype):
        low, high = max(np.iinfo(dtype).min, -_LARGEST), min(np.iinfo(dtype).max, _LARGEST)
        if entries is not None:
            low, high = 0, min(high, entries - 1)
        return random.integers(low, high, buffer.shape, dtype, endpoint=True)
    values = random.standard_normal(buffer.shape, np.float32)
    return (values.view(np.uint32) >> 16 if buffer.dtype == "bfloat16" else values).astype(dtype)
