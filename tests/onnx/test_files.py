"""What the ONNX reader refuses, and how it says so."""

import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import pytest

import gemmini_kernels as gk
from gemmini_sim import GemminiError
from tests.onnx.models import Graph, quantize, simulate
from tests.onnx.test_quantized import small_cnn


def refusal(path, shapes=None):
    with pytest.raises(GemminiError) as caught:
        gk.load_network(path, shapes)
    assert path.name in str(caught.value)
    return str(caught.value)


def saved(model, folder):
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_unsupported_operators_are_all_listed(tmp_path):
    g = Graph()
    x = g.input(4)
    g.Atan(x, name="unused")
    y = g.Mystery(g.Tan(g.Add(x, g.Sin(1.0, name="folded")), name="wave"), name="own", domain="my")
    message = refusal(saved(g.model(y), tmp_path))
    assert message.endswith("not supported:\n  wave: Tan\n  own: my.Mystery")


def test_dynamic_dimensions(tmp_path):
    g = Graph()
    y = g.MatMul(g.Add(g.input(1, 4), g.input(1, 4)), g.normal(4, 5))
    model = g.model(y)
    for each in model.graph.input:
        each.type.tensor_type.shape.dim[0].dim_param = "batch"
    path = saved(model, tmp_path)
    assert "'x0' is [batch, 4]" in refusal(path)
    assert "--shape x0=1x4 --shape x1=1x4" in refusal(path)
    assert "the inputs are 'x0', 'x1'" in refusal(path, {"z": (3, 4)})
    assert "it is [batch, 4]" in refusal(path, {"x0": (3, 5)})
    assert gk.load_network(path, {"x0": (3, 4)}).macs == 3 * 4 * 5


def test_a_dimension_with_two_sizes_is_not_guessed(tmp_path):
    g = Graph()
    model = g.model([g.Relu(g.input(1, 4)) for _ in range(3)])
    for each in model.graph.input:
        each.type.tensor_type.shape.dim[0].dim_param = "length"
    path, shapes = saved(model, tmp_path), {"x0": (2, 4), "x1": (3, 4)}
    assert "'x2' is [length, 4]" in refusal(path, shapes)
    network = gk.load_network(path, shapes | {"x2": (5, 4)})
    assert [each.shape[0] for each in network.outputs.values()] == [2, 3, 5]


def _claims_a_huge_constant(g):
    y = g.Add(g.input(1), g.normal(1))
    g.constants[0].dims[:] = [1 << 29]
    return y


def _makes_many_constants(g):
    return g.Add(g.input(1), g.Expand(1.0, [1 << 29]))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (_claims_a_huge_constant, "its data is of another size"),
        (_makes_many_constants, "computed constants pass the limit"),
        (
            lambda g: g.ConvTranspose(
                g.input(1, 1, 2, 2), g.normal(1, 1, 2, 2), strides=[9999] * 2
            ),
            "spread its weights past 16,777,216 elements",
        ),
        (lambda g: g.DepthToSpace(g.input(1, 3, 2, 2), blocksize=2), "3 channels do not make"),
        (lambda g: g.ConstantOfShape([1 << 20, 1 << 20]), "the limit is 1,073,741,824 elements"),
        (lambda g: g.Range(0.0, 1e9, 1.0), "limit"),
        (lambda g: g.Tile(g.input(2), [1 << 40]), "the limit is"),
        (lambda g: g.Reshape(g.input(1), [1] * 17), "17 dimensions"),
        (lambda g: g.AveragePool(g.input(1, 1, 2), kernel_shape=[1], pads=[1 << 28] * 2), "pad"),
        (lambda g: g.Add(g.input(2), g.input(3), name="sum"), "node 'sum' (Add): shapes"),
        (lambda g: g.Add(g.input(2), "nowhere"), "'nowhere' is used, but nothing defines it"),
        (lambda g: g.Add(g.input(2), "loop_0", name="loop"), "depends on its own result"),
        (lambda g: g.Reshape(g.input(2), g.input(np.int64([2]))), "shape must be constant"),
        (lambda g: g.QuantizeLinear(g.input(2), 0.0), "a scale is 0"),
        (lambda g: g.MaxPool(g.input(1, 1, 4), kernel_shape=[2], outputs=2), "output 1"),
        (lambda g: g.Dropout(g.input(2), 0.5, True), "training mode"),
        (lambda g: g.Pad(g.input(4), [-1, 2], mode="wrap"), "negative pads"),
        (lambda g: g.Transpose(g.input(2), perm=1.5), "not valid"),
    ],
)
def test_refusals_allocate_nothing(build, words, tmp_path):
    # The first folded node imports the evaluator, which takes memory of its own.
    g = Graph()
    gk.load_network(saved(g.model(g.Neg(1.0)), tmp_path))
    g = Graph()
    path = saved(g.model(build(g)), tmp_path)
    tracemalloc.start()
    try:
        assert words in refusal(path)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_external_data_comes_only_from_beside_the_model(tmp_path):
    g, folder = Graph(), tmp_path / "model"
    folder.mkdir()
    weights, path = g.normal(600), folder / "model.onnx"
    y = g.Add(g.input(600), weights)
    onnx.save(g.model(y), path, save_as_external_data=True, location="weights")
    assert (simulate(path, g.feeds).outputs[y] == g.feeds["x0"] + weights).all()

    model = onnx.load(path, load_external_data=False)
    (tmp_path / "outside").write_bytes(weights.tobytes())
    (folder / "link").symlink_to(tmp_path / "outside")
    (folder / "short").write_bytes(b"1234")
    outside = dict.fromkeys(("../outside", str(tmp_path / "outside"), "link"), "outside the model")
    for location, words in (outside | {"gone": "not beside", "short": "does not hold"}).items():
        model.graph.initializer[0].external_data[0].value = location
        assert words in refusal(saved(model, folder))


def test_files_that_are_not_models(tmp_path):
    path, g = tmp_path / "model.onnx", Graph()
    assert "cannot read" in refusal(path)
    whole = g.model(g.Neg(g.input(2))).SerializeToString()
    for data in b"", b"hello, world", whole[: len(whole) // 2]:
        path.write_bytes(data)
        assert "not an ONNX model" in refusal(path)
    path.write_bytes(b"version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refusal(path)


def test_deep_nesting_is_refused(tmp_path):
    g = Graph()
    model = g.model(g.Neg(g.input(2)))
    graph = model.graph
    for _ in range(40):
        graph = graph.node.add().attribute.add().g
    graph.name = "innermost"
    assert "nested" in refusal(saved(model, tmp_path))


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_a_damaged_file_is_read_or_refused(form, tmp_path):
    g = Graph()
    path = quantize(g.save(small_cnn(g), tmp_path), [g.feeds], form)
    whole, read = np.frombuffer(path.read_bytes(), np.uint8), 0
    for _ in range(60):
        damaged = whole.copy()
        damaged[g.random.integers(len(whole))] ^= 1 << g.random.integers(8)
        path.write_bytes(damaged.tobytes())
        with suppress(GemminiError):
            read += gk.load_network(path).macs > 0
    assert 0 < read < 60


def test_the_models_in_the_onnx_package_load():
    paths = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))
    assert len(paths) == 9
    assert all(gk.load_network(path).macs > 100e6 for path in paths)
