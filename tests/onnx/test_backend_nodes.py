"""ONNX's own node tests. Each gives its expected outputs, or is refused by name."""

import warnings
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

import gemmini_kernels as gk
from gemmini_sim import Config, GemminiError
from tests.onnx.models import reference

TWO_STEPS = {"bfloat16": 2**-6, "float16": 2**-9}
"""The cases' own tolerance is finer than these types."""


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        return collect_testcases(None)


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def run(case, constants, path):
    """With the inputs whose numbers are in `constants` built into the model."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    given = dict(zip((each.name for each in model.graph.input), case.data_sets[0][0], strict=False))
    feeds = {}
    for number, (name, value) in enumerate(given.items()):
        array = as_array(value)
        if number in constants and isinstance(array, np.ndarray | np.generic):
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        else:
            feeds[name] = np.asarray(array) if isinstance(array, np.generic) else array
    onnx.save(model, path)
    network = gk.load_network(path)
    # A float model is exact on a float array. On the default one it would be quantised.
    config = Config.preset("fp32" if network.needs_samples(Config()) else "default")
    feeds = {name: array for name, array in feeds.items() if name in network.inputs}
    result = gk.run_network(network, config, budget=0, inputs=feeds)
    assert not result.hazards
    return [result.outputs[each.name] for each in model.graph.output]


def difference(case, outputs, expected):
    for ours, theirs in zip(outputs, map(as_array, expected), strict=True):
        theirs = np.asarray(theirs)
        if ours.shape != theirs.shape:
            return f"shape {ours.shape}, not {theirs.shape}"
        if theirs.dtype.kind in "iub":
            is_same = np.array_equal(ours, theirs)
        else:
            rtol = max(case.rtol, TWO_STEPS.get(theirs.dtype.name, 0))
            wide = ours.astype(np.float64), theirs.astype(np.float64)
            is_same = np.allclose(*wide, rtol, case.atol, equal_nan=True)
        if not is_same:
            return f"{ours.ravel()[:6]}, not {theirs.ravel()[:6]}"
    return None


def expected_of(case, path):
    inputs, outputs = case.data_sets[0]
    if "resize_downsample_scales" in case.name and "align_corners" in case.name:
        # These align the corner of a fractional size. onnxruntime and torch align the last pixel.
        onnx.save(case.model, path)
        names = (each.name for each in case.model.graph.input)
        return reference(path, dict(zip(names, inputs, strict=True))).values()
    if "small_log_probability" not in case.name or "expanded" not in case.name:
        return outputs
    # These expect more digits than their own graph keeps: it takes the logarithm of a rounded 1.
    return ReferenceEvaluator(case.model).run(None, {case.model.graph.input[0].name: inputs[0]})


@pytest.mark.long
@pytest.mark.parametrize(
    ("constants", "least"),
    [(range(0), 1000), (range(1, 99), 400), (range(99), 1000)],
    ids=["computed", "first computed", "constant"],
)
def test_each_passes_or_is_refused_by_name(cases, constants, least, tmp_path):
    outcomes = defaultdict(dict)
    for case in cases:
        graph = case.model.graph
        if constants.start and len(graph.input) < 2:
            continue
        try:
            outputs = run(case, constants, tmp_path / "model.onnx")
        except GemminiError as error:
            names = ["opset", *(each.op_type for each in graph.node)]
            names += [repr(each.name) for each in graph.input]
            is_named = any(name in str(error) for name in names)
            outcomes["refused" if is_named else "vague"][case.name] = str(error)
        else:
            fault = difference(case, outputs, expected_of(case, tmp_path / "case.onnx"))
            outcomes["wrong" if fault else "passed"][case.name] = fault
    print({outcome: len(found) for outcome, found in outcomes.items()})
    assert not outcomes["wrong"]
    assert not outcomes["vague"]
    assert len(outcomes["passed"]) >= least
