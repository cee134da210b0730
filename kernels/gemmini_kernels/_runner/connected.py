"""Run a network as one program, and attribute its cost to the layers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from math import prod
from pathlib import Path

import numpy as np

from gemmini_compiler._driver import Pipeline
from gemmini_compiler._ir import check_module, storage
from gemmini_compiler._tuning import Progress
from gemmini_kernels._graph.assemble import assemble, contents
from gemmini_kernels._graph.ir import Array
from gemmini_kernels._graph.options import Options
from gemmini_kernels._graph.program import Memory, Program
from gemmini_kernels._runner import result as results
from gemmini_sim import Buffer, GemminiError, Machine, Report
from gemmini_sim._host import simulator_of


def run_connected(
    program: Program,
    notes: Sequence[str],
    options: Options,
    inputs: Mapping[str, Array],
    progress: Progress,
    record: Path | None = None,
) -> results.NetworkResult:
    """A layer's cycles are how much it delays the completion of all commands issued so far."""
    config, layers = options.config, program.layers
    machine = options.machine(record=record is not None, trace=options.trace)
    assembled = assemble(program, options, progress)
    check_module(assembled.module)
    pipeline = Pipeline(config, checks=False, on_pass=partial(progress, "compiling"))
    kernel = pipeline.build_cached(assembled.module)
    buffers = _place(program, assembled.arguments, inputs, machine, options.values)
    before = list(accumulate((layer.macs + 1 for layer in layers), initial=0))
    starts: list[Report] = []

    def reach(layer: int) -> None:
        if layer >= len(starts):
            starts.extend([simulator_of(machine).totals()] * (layer + 1 - len(starts)))
            progress("simulating", before[layer] / max(before[-1], 1))

    reach(0)
    try:
        kernel.run(machine, [*buffers.values()], lambda at: reach(assembled.layer_at.get(at, 0)))
    except GemminiError as error:
        # An assertion is compiled as an index into a table of one entry.
        if layers and (layer := layers[len(starts) - 1]).kind == "assert" and "table" in str(error):
            raise GemminiError(f"an assertion failed: {layer.name}") from None
        raise
    reach(len(layers))
    outputs = _outputs(program, buffers) if options.values else {}
    if record:
        machine.save_recording(record)
    shares = results.shares_between(options, starts)
    if program.is_list:
        notes = [*notes, "the layers run as one program, so they overlap and share the caches"]
    trace = simulator_of(machine).trace(starts[-1]) if options.trace else None
    total = simulator_of(machine).profiled(starts[-1])
    result = results.network_result(program, config, total, shares, notes, trace)
    return replace(result, outputs=outputs)


def _place(
    program: Program,
    arguments: list[Memory],
    inputs: Mapping[str, Array],
    machine: Machine,
    values: bool,
) -> dict[Memory, Buffer]:
    names = {value.memory: name for name, value in program.inputs.items()}
    buffers = {}
    for seed, each in enumerate(arguments):
        if values and each in names:
            data = inputs[names[each]] if names[each] in inputs else contents(each, seed)
            buffers[each] = machine.array(np.asarray(data, storage(each.dtype)).ravel(), each.name)
        else:
            buffers[each] = machine.alloc(prod(each.shape), storage(each.dtype), each.name)
    return buffers


def _outputs(program: Program, buffers: dict[Memory, Buffer]) -> dict[str, Array]:
    outputs = {}
    for name, value in program.outputs.items():
        memory = value.memory
        data = contents(memory, 0) if memory.is_constant else buffers[memory].numpy()
        outputs[name] = data.reshape(value.shape)
    return outputs
