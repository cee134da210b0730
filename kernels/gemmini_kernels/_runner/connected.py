"""Run a network as one program, and attribute its cost to the layers."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import accumulate
from math import prod
from pathlib import Path

import numpy as np

from gemmini_compiler._driver import Pipeline
from gemmini_compiler._ir import check_module, is_float, storage
from gemmini_compiler._tuning import Progress
from gemmini_kernels._graph.assemble import assemble, contents
from gemmini_kernels._graph.network import Array, Memory, Network
from gemmini_kernels._graph.options import Options
from gemmini_kernels._operators.arguments import shape_of
from gemmini_kernels._runner import result as results
from gemmini_sim import Buffer, GemminiError, Machine, Report
from gemmini_sim._host import simulator_of


def run_connected(
    network: Network,
    options: Options,
    inputs: Mapping[str, Array],
    progress: Progress,
    record: Path | None = None,
) -> results.NetworkResult:
    """A layer's cycles are how much it delays the completion of all commands issued so far."""
    config, layers = options.config, network.layers
    machine = options.machine(record=record is not None, trace=options.trace)
    assembled = assemble(network, options, progress)
    check_module(assembled.module)
    pipeline = Pipeline(config, checks=False, on_pass=partial(progress, "compiling"))
    kernel = pipeline.build_cached(assembled.module)
    buffers = _place(network, assembled.arguments, inputs, machine, options.values)
    before = list(accumulate((layer.macs + 1 for layer in layers), initial=0))
    starts: list[Report] = []

    def reach(layer: int) -> None:
        if layer >= len(starts):
            starts.extend([machine.report()] * (layer + 1 - len(starts)))
            progress("simulating", before[layer] / max(before[-1], 1))

    reach(0)
    kernel.run(machine, list(buffers.values()), lambda site: reach(assembled.layer_at.get(site, 0)))
    reach(len(layers))
    outputs = _outputs(network, buffers) if options.values else {}
    if record:
        machine.save_recording(record)
    shares = results.shares_between(config, starts)
    notes = list(network.notes)
    seeded = [name for name in network.inputs if name not in inputs]
    if network.is_list:
        notes.append("the layers run as one program, so they overlap and share the caches")
    elif seeded and options.values:
        notes.append(f"no data was given for {', '.join(seeded)}, so it is seeded and random")
    trace = simulator_of(machine).trace(starts[-1]) if options.trace else None
    result = results.network_result(network, config, starts[-1], shares, notes, trace)
    return replace(result, outputs=outputs)


def check_inputs(network: Network, inputs: Mapping[str, Array]) -> None:
    if network.is_list and inputs:
        raise GemminiError(f"{network.name} is a list of separate layers, so it takes no input")
    if network.why_no_values and inputs:
        reason = network.why_no_values
        raise GemminiError(f"{network.name} is only timed, so takes no input: {reason}")
    for name, array in inputs.items():
        if name not in network.inputs:
            known = ", ".join(map(repr, network.inputs)) or "none"
            raise GemminiError(f"{network.name} has no input {name!r}; it has {known}")
        value = network.inputs[name]
        given = array.reshape(1) if isinstance(array, np.ndarray) and not array.ndim else array
        own = network.input_types.get(name)
        if isinstance(given, np.ndarray) and given.dtype.name == own:
            given = given.astype(value.dtype)
        if shape_of(f"input {name!r}", given, value.dtype) != (value.shape or (1,)):
            raise GemminiError(f"input {name!r} has shape {array.shape}; it must be {value.shape}")
        if own and not is_float(own) and (outside := given[given.astype(own) != given]).size:
            raise GemminiError(f"input {name!r} holds {outside[0]}, which is not a {own}")


def as_argument(network: Network, name: str, data: Array) -> Array:
    """An input that `check_inputs` passed, as the compiled entry takes it."""
    data = data.astype(network.input_types.get(name, data.dtype), copy=False)
    return np.asarray(data, storage(network.inputs[name].dtype)).reshape(-1)


def _place(
    network: Network,
    arguments: list[Memory],
    inputs: Mapping[str, Array],
    machine: Machine,
    values: bool,
) -> dict[Memory, Buffer]:
    names = {value.memory: name for name, value in network.inputs.items()}
    buffers = {}
    for seed, each in enumerate(arguments):
        if values and each in names:
            name = names[each]
            data = inputs[name] if name in inputs else _seeded(network, name, seed)
            buffers[each] = machine.array(as_argument(network, name, data), each.name)
        else:
            buffers[each] = machine.alloc(prod(each.shape), storage(each.dtype), each.name)
    return buffers


def _seeded(network: Network, name: str, seed: int) -> Array:
    """Seeded random data within the input's valid range."""
    data = contents(network.inputs[name].memory, seed)
    size = 2 if network.input_types.get(name) == "bool" else network.table_sizes.get(name)
    return data if size is None else (data.astype(np.int64) % size).astype(data.dtype)


def _outputs(network: Network, buffers: dict[Memory, Buffer]) -> dict[str, Array]:
    outputs = {}
    for name, value in network.outputs.items():
        memory = value.memory
        data = contents(memory, 0) if memory.is_constant else buffers[memory].numpy()
        outputs[name] = data.reshape(value.shape)
    return outputs
