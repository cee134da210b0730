"""Compare a model's run with onnxruntime's, layer by layer."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from gemmini_kernels._frontends import onnx as front_end
from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.network import Model, Network
from gemmini_kernels._runner.accuracy import compare, described
from gemmini_kernels._runner.result import NetworkResult
from gemmini_kernels._runner.saving import quantized_file
from gemmini_sim import Config, GemminiError

_TOLERANCES = {"bf16": 2.0**-4, "fp16": 2.0**-7}
_TOLERANCE = 1e-3
"""The relative error that a float tensor may have."""
_MOST_NAMED = 10


def require_checkable(network: Network) -> None:
    if not (isinstance(network, Model) and network.source):
        raise GemminiError(f"only an ONNX model can be checked, and {network.name} is not one")
    if find_spec("onnxruntime") is None:
        raise GemminiError("--check needs onnxruntime: pip install onnxruntime")


def checked(
    model: Model,
    config: Config,
    inputs: Mapping[str, g.Array],
    result: NetworkResult,
    run: Callable[[Model], Mapping[str, g.Array]],
) -> NetworkResult:
    """`result`, with the verdict. `run` gives the outputs of a model on the same inputs.

    A second run also gives every layer's result. onnxruntime computes each layer from our results
    before it, so that no layer inherits an error.
    """
    from gemmini_kernels._frontends.onnx.runtime import run_in_layers

    with TemporaryDirectory() as folder:
        if model.samples:
            (path := Path(folder) / "quantized.onnx").write_bytes(quantized_file(model, config))
            model = front_end.read(path, {}, lambda *_: {})
        assert model.source
        layers = {name: x for name, x in model.tensors.items() if _ends_a_layer(x)}
        outputs = {**layers, **model.outputs}
        ours = run(replace(model, graph=replace(model.graph, outputs=outputs)))
        theirs = run_in_layers(model.source, inputs, {name: ours[name] for name in layers})
        whole = run_in_layers(model.source, inputs, {})
    tolerance = _TOLERANCES.get(config.element, _TOLERANCE)
    rows = [_row(name, x, ours[name], theirs[name], tolerance) for name, x in outputs.items()]
    wrong = [row for row in rows if not row["agrees"]]
    steps = max((row["steps"] or 0 for row in rows), default=0)
    notes = [
        f"{len(rows) - len(wrong)} of {len(rows)} tensors agree with onnxruntime, layer by layer; "
        f"the quantised ones are at most {steps} apart",
        *(f"layer {row['layer']!r} is WRONG in {row['tensor']}" for row in wrong[:_MOST_NAMED]),
        *(
            f"against onnxruntime's whole run, {name} has {described(compare(array, whole[name]))}"
            for name, array in result.outputs.items()
        ),
    ]
    return replace(result, verified=not wrong, checked=rows, notes=[*result.notes, *notes])


def _ends_a_layer(node: g.Node) -> bool:
    """Whether this is a quantised tensor, or a product that is not quantised."""
    if node.is_constant or isinstance(node.op, g.Input):
        return False
    is_float = node.dtype == "float32" and not any(map(g.origin, node.inputs[:1]))
    return node.dtype in ("int8", "uint8") or (isinstance(node.op, g.Product) and is_float)


def _row(name: str, node: g.Node, ours: g.Array, theirs: g.Array, most: float) -> dict[str, Any]:
    figures, producer = compare(ours, theirs), node
    while isinstance(producer.op, g.Quantize | g.Clip):
        producer = producer.inputs[0]
    row = {"layer": producer.label.name, "tensor": name, "steps": None}
    if ours.dtype.kind == "f":
        error = figures["relative_error"]
        return row | {"relative_error": error, "agrees": error is not None and error <= most}
    steps = int(np.abs(ours.astype(np.int64) - theirs).max())
    agrees = steps <= (node.dtype in ("int8", "uint8"))
    return row | {"steps": steps, "relative_error": figures["relative_error"], "agrees": agrees}
