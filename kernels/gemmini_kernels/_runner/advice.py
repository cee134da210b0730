"""Why a network's host time is high, and what would lower it."""

from collections import defaultdict
from collections.abc import Sequence

from gemmini_compiler._ir import is_float
from gemmini_kernels._graph.program import Layer, Memory, Program
from gemmini_kernels._operators.problem import Problem

_NOTABLE = 0.1
"""The host's share of a run above which the report explains it."""
_NEGLIGIBLE = 0.01
_MOST_NAMES = 3


def _reason(layer: Layer, sums: set[Memory], floats: set[Memory]) -> str:
    own = [step for step in layer.steps if not isinstance(step.work, Problem)]
    read = {each.memory for step in own for each in step.operands}
    if layer.macs > layer.accelerator_macs:
        return "the array cannot take these products. Quantise both operands, as --calibrate does"
    if read & sums:
        return (
            "it works on the array's sums in floats. A store can rescale them only with static "
            "scales and constant, symmetric weights, and no norm or softmax after them"
        )
    if read & floats and any(step.result.dtype in ("int8", "uint8") for step in own):
        return "it quantises an input. Give the model an 8-bit input"
    if len(own) < len(layer.steps):
        return "it rearranges or clips the array's operands or results. Use fewer moves and clips"
    return "the array has no such operation. Use Relu, fewer or smaller ones, or a normaliser"


def host_advice(program: Program, host_cycles: Sequence[int], total: int) -> list[str]:
    """A note for each cause of host time, the costliest first. `host_cycles` is by layer."""
    if sum(host_cycles) <= _NOTABLE * total:
        return []
    steps = (step for layer in program.layers for step in layer.steps)
    results = (step.result for step in steps if isinstance(step.work, Problem))
    sums = {each.memory for each in results if each.dtype == "int32"}
    floats = {each.memory for each in program.inputs.values() if is_float(each.dtype)}
    causes: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for layer, cycles in zip(program.layers, host_cycles, strict=True):
        if cycles:
            causes[_reason(layer, sums, floats)].append((cycles, layer.name))
    shares = {reason: sum(n for n, _ in layers) / total for reason, layers in causes.items()}
    notes = []
    for reason in sorted(shares, key=shares.__getitem__, reverse=True):
        names = [name for _, name in sorted(causes[reason], key=lambda each: -each[0])]
        rest = f" and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)
        if shares[reason] >= _NEGLIGIBLE:
            where = ", ".join(names[:_MOST_NAMES]) + rest
            notes.append(f"the host takes {shares[reason]:.0%} of the run in {where}: {reason}")
    return notes
