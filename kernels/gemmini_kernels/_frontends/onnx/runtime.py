"""Running a model in onnxruntime, for comparison."""

from collections.abc import Mapping
from pathlib import Path

import onnx
import onnxruntime
from onnx import helper

from gemmini_kernels._graph.ir import Array
from gemmini_sim import GemminiError


def run_in_layers(
    path: Path, inputs: Mapping[str, Array], given: Mapping[str, Array]
) -> dict[str, Array]:
    """The outputs, and the tensors in `given`. Whatever reads one of those gets the given array."""
    model = onnx.load(path)
    graph, feeds = model.graph, {}
    kinds = {each.name: each.type.tensor_type.elem_type for each in graph.input}
    for name, array in inputs.items():
        feeds[name] = array.astype(helper.tensor_dtype_to_np_dtype(kinds[name]))
    for node in graph.node:
        node.input[:] = [f"{name} as given" if name in given else name for name in node.input]
    for name, array in given.items():
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(helper.make_tensor_value_info(f"{name} as given", kind, array.shape))
        feeds[f"{name} as given"] = array
    names = [*dict.fromkeys([*(each.name for each in graph.output), *given])]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names[len(graph.output) :])
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    # On AVX2, sums of uint8 x int8 saturate at 16 bits unless the optimiser applies this entry.
    options.add_session_config_entry("session.x64quantprecision", "1")
    parts = "QLinear", "Integer", "QGemm", "QuantizeMatMul"
    has_integers = any(part in node.op_type for node in graph.node for part in parts)
    options.graph_optimization_level = (
        levels.ORT_ENABLE_EXTENDED if has_integers else levels.ORT_DISABLE_ALL
    )
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        return dict(zip(names, session.run(names, feeds), strict=True))
    except Exception as error:  # Its errors have no other base class.
        raise GemminiError(f"onnxruntime cannot run the model: {error}") from error
