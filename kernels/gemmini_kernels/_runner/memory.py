"""Refuse a run that needs more memory than this computer has, before it starts."""

from collections.abc import Sequence
from math import prod

from gemmini_compiler._ir import ELEMENT_BYTES
from gemmini_kernels._graph.options import Options
from gemmini_kernels._graph.program import Layer, Program
from gemmini_sim import GemminiError
from gemmini_sim._host import memory_limit

_COPIES = 4
"""Copies of each array: the host's, the simulated DRAM's, and two temporary or for checking."""


def memory_needed(layers: Sequence[Layer]) -> int:
    """The bytes of memory that these layers need in a run with values."""
    steps = (step for layer in layers for step in layer.steps)
    arrays = {each.memory for step in steps for each in (*step.operands, step.result)}
    return _COPIES * sum(prod(each.shape) * ELEMENT_BYTES[each.dtype] for each in arrays)


def check_memory(program: Program, options: Options, as_one_program: bool) -> None:
    """A list runs one layer at a time, so unless `as_one_program` only the largest must fit."""
    is_list = program.is_list and not as_one_program
    parts = [[each] for each in program.layers] if is_list else [program.layers]
    largest = max(parts, key=memory_needed)
    if options.values and (needed := memory_needed(largest)) > memory_limit():
        what = f"layer {largest[0].name!r}" if is_list else program.name
        raise GemminiError(
            f"{what} needs about {needed >> 20:,} MiB of memory, and this computer can give "
            f"{memory_limit() >> 20:,}; --timing-only (values=False) needs none"
        )
