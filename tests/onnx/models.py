"""Small ONNX models, and what onnxruntime and the simulator make of them."""

import logging

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime import quantization

import gemmini_kernels as gk


class Graph:
    """`graph.Conv(x, weights, pads=...)` adds a node and gives its output's name.

    An operand is a name, an array or a list, which become constants, or None.
    """

    def __init__(self, opset=20, seed=0):
        self.opset, self.random = opset, np.random.default_rng(seed)
        self.nodes, self.constants, self.feeds = [], [], {}

    def normal(self, *shape, scale=1.0):
        return np.asarray(self.random.standard_normal(shape) * scale, np.float32)

    def integers(self, dtype, *shape):
        limits = np.iinfo(dtype)
        return self.random.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    def input(self, *shape):
        """Of random floats, or of the one array given."""
        name = f"x{len(self.feeds)}"
        self.feeds[name] = shape[0] if isinstance(shape[0], np.ndarray) else self.normal(*shape)
        return name

    def _name(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        array = np.asarray(np.float32(operand) if type(operand) is float else operand)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __getattr__(self, operator):
        def add(*operands, name=None, outputs=1, **attributes):
            name = name or f"{operator}{len(self.nodes)}"
            results = [f"{name}_{n}" for n in range(outputs)]
            inputs = [self._name(each) for each in operands]
            self.nodes.append(helper.make_node(operator, inputs, results, name, **attributes))
            return results[0] if outputs == 1 else results

        return add

    def model(self, outputs):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feeds.items()
        ]
        names = [outputs] if isinstance(outputs, str) else outputs
        results = [onnx.ValueInfoProto(name=name) for name in names]
        graph = helper.make_graph(self.nodes, "test", inputs, results, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def save(self, outputs, folder):
        onnx.save(onnx.shape_inference.infer_shapes(self.model(outputs)), folder / "model.onnx")
        return folder / "model.onnx"


def reference(path, feeds):
    """onnxruntime's outputs by name."""
    options = onnxruntime.SessionOptions()
    levels, nodes = onnxruntime.GraphOptimizationLevel, onnx.load(path).graph.node
    has_integers = any("QLinear" in each.op_type or "Integer" in each.op_type for each in nodes)
    options.graph_optimization_level = (
        levels.ORT_ENABLE_EXTENDED if has_integers else levels.ORT_DISABLE_ALL
    )
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    # Otherwise sums of uint8 x int8 saturate at 16 bits on AVX2. It needs the optimiser.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def simulate(path, feeds, config=None):
    result = gk.run_network(gk.load_network(path), config, budget=0, inputs=feeds)
    assert not result.hazards
    return result


def steps_apart(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    return np.abs(ours.astype(np.int64) - theirs)


class _Samples(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self._samples = iter(samples)

    def get_next(self):
        return next(self._samples, None)


def quantize(path, samples, form, activations="QUInt8", weights="QInt8", **options):
    """The model as onnxruntime's static quantiser writes it, in "QDQ" or "QOperator" form."""
    result = path.with_name("quantized.onnx")
    logging.disable(logging.WARNING)
    try:
        quantization.quantize_static(
            path,
            result,
            _Samples(samples),
            quant_format=quantization.QuantFormat[form],
            activation_type=quantization.QuantType[activations],
            weight_type=quantization.QuantType[weights],
            **options,
        )
    finally:
        logging.disable(logging.NOTSET)
    return result


def cut_into_layers(path, feeds):
    """A model in which every reader of a quantised tensor gets onnxruntime's, as an input.

    Gives its path, its inputs, and onnxruntime's value of each quantised tensor, which are also its
    outputs. So no layer inherits an error.
    """
    model = onnx.load(path)
    graph, cut = model.graph, path.with_name("layers.onnx")
    del graph.output[:], graph.value_info[:]
    graph.output.extend(onnx.ValueInfoProto(name=n) for each in graph.node for n in each.output)
    onnx.save(model, cut)
    expected = {n: x for n, x in reference(cut, feeds).items() if x.dtype in (np.int8, np.uint8)}
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in expected)
    given = {f"{name}_given": array for name, array in expected.items()}
    for node in graph.node:
        node.input[:] = [f"{name}_given" if name in expected else name for name in node.input]
    for name, array in given.items():
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(helper.make_tensor_value_info(name, kind, array.shape))
    onnx.save(model, cut)
    return cut, feeds | given, expected


def cosine(a, b):
    a, b = (each.ravel().astype(np.float64) for each in (a, b))
    return a @ b / np.sqrt((a @ a) * (b @ b))
