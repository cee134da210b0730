"""The data that a model runs on, and that it is calibrated on."""

from collections.abc import Mapping

import numpy as np

from gemmini_compiler._ir import storage
from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.network import Model, Network
from gemmini_kernels._graph.program import carrier, seeded
from gemmini_kernels._graph.quantize.calibrate import Sample
from gemmini_kernels._operators.arguments import shape_of
from gemmini_sim import GemminiError


def _input(model: Model, name: str) -> g.Node:
    if name not in model.inputs:
        known = ", ".join(map(repr, model.inputs)) or "none"
        raise GemminiError(f"{model.name} has no input {name!r}; it has {known}")
    return model.inputs[name]


def checked_inputs(network: Network, inputs: Mapping[str, g.Array]) -> dict[str, g.Array]:
    """The user's arrays, in the types of the graph's inputs. Each may also come in its carrier."""
    if not inputs:
        return {}
    if not isinstance(network, Model):
        raise GemminiError(f"{network.name} is a list of separate layers, so it takes no input")
    if reason := network.why_no_values:
        raise GemminiError(f"{network.name} is only timed, so takes no input: {reason}")
    return {name: _checked(network, name, array) for name, array in inputs.items()}


def _checked(model: Model, name: str, array: g.Array) -> g.Array:
    node = _input(model, name)
    own = model.input_types.get(name, storage(node.dtype).name)
    given = array.reshape(1) if isinstance(array, np.ndarray) and not array.ndim else array
    is_own = isinstance(given, np.ndarray) and given.dtype.name == own
    shape = given.shape if is_own else shape_of(f"input {name!r}", given, carrier(node.dtype))
    if shape != (node.shape or (1,)):
        raise GemminiError(f"input {name!r} has shape {array.shape}; it must be {node.shape}")
    data = given.astype(storage(node.dtype), copy=False)
    if "float" not in own and (outside := given[data != given]).size:
        raise GemminiError(f"input {name!r} holds {outside[0]}, which is not a {own}")
    return data.reshape(node.shape)


def seeded_inputs(model: Model, given: Mapping[str, g.Array]) -> dict[str, g.Array]:
    """Random data for the other inputs. An index stays within the tables that it reaches."""
    sizes: dict[g.Node, int] = {}
    for node in reversed(model.graph.nodes):
        limits = [(each, sizes[node]) for each in node.inputs if node in sizes]
        if limits and node.applies("mul") and (pitch := node.inputs[1].number or 0) > 1:
            # A row's index, on its way to a position in a flattened table.
            limits = [(node.inputs[0], max(sizes[node] // int(pitch), 1))]
        if isinstance(node.op, g.Gather):
            limits.append((node.inputs[1], node.inputs[0].shape[node.op.axis]))
        for each, size in limits:
            sizes[each] = min(size, sizes.get(each, size))
    found = {}
    for seed, (name, node) in enumerate(model.inputs.items()):
        if name not in given:
            found[name] = data = seeded(node.shape, node.dtype, seed)
            if node in sizes and "int" in node.dtype:
                found[name] = (data.astype(np.int64) % sizes[node]).astype(node.dtype)
    return found


def samples_of(model: Model, stacks: Mapping[str, g.Array]) -> list[Sample]:
    """Each stack has samples along its first axis: whole inputs, or rows of an input's batch."""
    split = {name: _split(model, name, stack) for name, stack in stacks.items()}
    if missing := [name for name in model.inputs if name not in split]:
        raise GemminiError(f"calibration needs data for each input, and {missing[0]!r} has none")
    if len(counts := {len(each) for each in split.values()}) != 1:
        listed = ", ".join(f"{name!r} has {len(each)}" for name, each in split.items())
        raise GemminiError(
            f"each input needs the same number of samples: {listed or 'it has none'}"
        )
    return [{name: each[n] for name, each in split.items()} for n in range(counts.pop())]


def _split(model: Model, name: str, stack: g.Array) -> g.Array:
    node, what = _input(model, name), f"the calibration data for {name!r}"
    if not isinstance(stack, np.ndarray) or not stack.size:
        raise GemminiError(f"{what} must be a numpy array that is not empty")
    if stack.dtype.kind not in ("f" if "float" in node.dtype else "iub"):
        raise GemminiError(f"{what} holds {stack.dtype}; the input is {node.dtype}")
    if not np.isfinite(stack).all():
        raise GemminiError(f"{what} holds infinity or NaN")
    if node.rank and stack.ndim == node.rank and stack.shape[1:] == node.shape[1:]:
        # Earlier samples fill the last batch.
        stack = np.resize(stack, (-(-len(stack) // node.shape[0]), *node.shape))
    if not stack.ndim or stack.shape[1:] != node.shape:
        raise GemminiError(
            f"{what} has shape {stack.shape}; it must be samples of {node.shape} along a first axis"
        )
    return g.converted(stack, stack.dtype.name, node.dtype)
