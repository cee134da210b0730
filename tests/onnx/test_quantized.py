"""Quantised models, as onnxruntime's quantiser writes them and as written here."""

import re

import numpy as np
import pytest
from onnxruntime import quantization

import gemmini_kernels as gk
from gemmini_sim import Config
from tests.onnx.models import (
    Graph,
    cosine,
    cut_into_layers,
    quantize,
    reference,
    simulate,
    steps_apart,
)


def small_cnn(g):
    def conv(x, *shape, **attributes):
        weights = g.normal(*shape, scale=0.2) * g.random.uniform(0.3, 1, (shape[0], 1, 1, 1))
        return g.Conv(x, np.float32(weights + 0.02), g.normal(shape[0]), **attributes)

    x = g.Relu(conv(g.input(1, 3, 12, 12), 8, 3, 3, 3, pads=[1] * 4, name="stem"))
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, name="max")
    y = g.Clip(conv(x, 8, 1, 3, 3, group=8, pads=[1] * 4, name="depthwise"), 0.0, 6.0)
    x = g.Add(conv(y, 8, 8, 1, 1, name="pointwise"), x, name="residual")
    x = g.Concat(g.Mul(x, g.Sigmoid(x)), g.LeakyRelu(x), axis=1)
    x = g.AveragePool(x, kernel_shape=[2, 2], strides=[2, 2], name="average")
    x = g.Flatten(g.GlobalAveragePool(x, name="global"))
    x = g.Gemm(x, g.normal(12, 16), g.normal(12), transB=1, name="gemm")
    return g.Softmax(g.MatMul(x, g.normal(12, 10, scale=0.1), name="matmul"))


def decoder(g):
    w = g.normal(8, 6, 3, 3, scale=0.2) * np.float32(np.linspace(0.3, 1, 6))[:, None, None]
    window = {"strides": [2, 2], "pads": [1] * 4, "output_padding": [1, 1]}
    x = g.Relu(g.ConvTranspose(g.input(1, 8, 5, 6), w, g.normal(6), **window))
    x = g.Resize(x, None, np.float32([1, 1, 1.5, 0.7]), mode="linear")
    x = g.ConvTranspose(x, g.normal(6, 4, 2, 2), strides=[2, 2])
    return g.DepthToSpace(g.Resize(x, None, None, [1, 4, 7, 9]), blocksize=2)


def attention(g):
    x = g.Gather(g.normal(40, 16), g.input(np.int64([[3, 39, 0, 17, 8, 21]])))

    def heads(order):
        y = g.Add(g.MatMul(x, g.normal(16, 16, scale=0.3)), g.normal(16))
        return g.Transpose(g.Reshape(y, [1, 6, 2, 8]), perm=order)

    scores = g.Softmax(g.Div(g.MatMul(heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), 3.0))
    y = g.Reshape(g.Transpose(g.MatMul(scores, heads([0, 2, 1, 3])), perm=[0, 2, 1, 3]), [1, 6, 16])
    return g.LayerNormalization(g.Add(g.Gelu(y), x), g.normal(16), g.normal(16))


SYMMETRIC = {"extra_options": {"ActivationSymmetric": True}}
LOPSIDED = {"extra_options": {"WeightSymmetric": False}}


@pytest.mark.parametrize(
    ("build", "form", "activations", "weights", "options"),
    [
        (small_cnn, "QDQ", "QInt8", "QInt8", {}),
        (small_cnn, "QDQ", "QInt8", "QInt8", SYMMETRIC),
        (small_cnn, "QDQ", "QUInt8", "QUInt8", {"per_channel": True} | LOPSIDED),
        (small_cnn, "QOperator", "QUInt8", "QInt8", {"per_channel": True}),
        (small_cnn, "QOperator", "QUInt8", "QUInt8", {}),
        (small_cnn, "QDQ", "QInt8", "QInt8", {"per_channel": True} | SYMMETRIC),
        (decoder, "QDQ", "QInt8", "QInt8", {}),
        (decoder, "QDQ", "QUInt8", "QInt8", {"per_channel": True}),
        (decoder, "QDQ", "QUInt8", "QUInt8", {"per_channel": True} | LOPSIDED),
        (attention, "QDQ", "QInt8", "QInt8", {}),
        (attention, "QOperator", "QUInt8", "QInt8", {"per_channel": True}),
    ],
)
def test_each_layer_is_within_one_step(build, form, activations, weights, options, tmp_path):
    g = Graph()
    path = quantize(g.save(build(g), tmp_path), [g.feeds], form, activations, weights, **options)
    layers, feeds, expected = cut_into_layers(path, g.feeds)
    result = simulate(layers, feeds)
    assert result.accelerator_macs == result.macs > 0
    for name, array in expected.items():
        assert steps_apart(result.outputs[name], array).max() <= 1, name


@pytest.mark.parametrize(("form", "dim"), [("QDQ", 8), ("QOperator", 16)])
def test_a_whole_network_stays_on_the_accelerator(form, dim, tmp_path):
    g = Graph()
    output = small_cnn(g)
    path = quantize(g.save(output, tmp_path), [g.feeds], form)
    result = simulate(path, g.feeds, Config(dim=dim))
    assert cosine(result.outputs[output], reference(path, g.feeds)[output]) > 0.999
    places = {layer.name.removesuffix("_quant"): layer.runs_on for layer in result.layers}
    for name in [
        "stem",
        "max",
        "depthwise",
        "pointwise",
        "residual",
        "average",
        "global",
        "gemm",
        "matmul",
    ]:
        assert places[name] == "accelerator", name


def bottleneck(g):
    """Each kind of convolution after each layout. Every fifth filter has nearly died."""

    def conv(x, name, *shape, **attributes):
        gains = g.random.uniform(0.3, 1, shape[0]) * np.resize([1, 1, 1, 1, 1e-7], shape[0])
        weights = np.float32(g.normal(*shape, scale=0.2) * gains[:, None, None, None])
        return g.Conv(x, weights, g.normal(shape[0]), name=name, **attributes)

    x = g.Relu(conv(g.input(2, 3, 23, 23), "stem", 32, 3, 5, 5, pads=[2] * 4, strides=[2, 2]))
    y = g.Relu(conv(x, "reduce", 20, 32, 1, 1))
    y = g.Relu(conv(y, "spatial", 32, 20, 3, 3, pads=[1] * 4, strides=[2, 2]))
    y = conv(y, "depthwise", 32, 1, 3, 3, group=32, pads=[1] * 4)
    y = conv(conv(y, "project", 24, 32, 1, 1), "expand", 40, 24, 1, 1)
    x = g.Relu(g.Add(y, conv(x, "shortcut", 40, 32, 1, 1, strides=[2, 2]), name="residual"))
    x = g.Flatten(g.GlobalAveragePool(x, name="global"))
    return g.Gemm(x, g.normal(10, 40), g.normal(10), transB=1, name="gemm")


@pytest.mark.parametrize(
    "config",
    [Config(), Config.preset("lean"), Config(dim=8, dataflow="os")],
    ids=["default", "lean", "os"],
)
def test_a_scale_for_each_channel_stays_on_the_accelerator(config, tmp_path):
    g = Graph()
    output = bottleneck(g)
    path = quantize(g.save(output, tmp_path), [g.feeds], "QDQ", "QInt8", per_channel=True)
    result = simulate(path, g.feeds, config)
    assert cosine(result.outputs[output], reference(path, g.feeds)[output]) > 0.999
    places = [layer.runs_on for layer in result.layers if layer.macs]
    assert places[1:7] == ["accelerator"] * 6
    assert result.report.host_function_cycles < 40 * g.feeds["x0"].size
    layers, feeds, expected = cut_into_layers(path, g.feeds)
    result = simulate(layers, feeds, config)
    for name, array in expected.items():
        assert steps_apart(result.outputs[name], array).max() <= 1, name


def test_a_dead_filter_beside_one_whose_bias_may_wrap(tmp_path):
    g = Graph()
    x, w = g.input(g.integers(np.uint8, 1, 8, 4, 4)), g.integers(np.int8, 3, 8, 1, 1)
    w[0], scales = 0, np.float32([1e-8, 1e-8, 0.002])
    bias, zero = np.int32([-(2**31) + 1000, -(2**31) + 1000, 50]), np.uint8(100)
    y = g.QLinearConv(x, 0.1, np.uint8(0), w, scales, np.int8([0] * 3), 0.1, zero, bias)
    path = g.save(y, tmp_path)
    assert steps_apart(simulate(path, g.feeds).outputs[y], reference(path, g.feeds)[y]).max() <= 1


@pytest.mark.parametrize(("build", "weights"), [(small_cnn, "QUInt8"), (attention, "QInt8")])
def test_dynamic_quantisation(build, weights, tmp_path):
    g = Graph()
    output, path = build(g), tmp_path / "dynamic.onnx"
    kind = quantization.QuantType[weights]
    quantization.quantize_dynamic(g.save(output, tmp_path), path, weight_type=kind)
    result = simulate(path, g.feeds)
    assert result.accelerator_macs > 0.75 * result.macs
    np.testing.assert_allclose(result.outputs[output], reference(path, g.feeds)[output], atol=1e-4)


def test_integer_products_are_exact(tmp_path):
    g = Graph()
    a, image = g.input(g.integers("uint8", 2, 1, 5, 20)), g.input(g.integers("uint8", 2, 4, 7, 6))
    zero, kernel = g.input(np.array(9, np.uint8)), g.integers("uint8", 6, 2, 3, 2)
    window = {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1], "dilations": [1, 2]}
    outputs = [
        g.MatMulInteger(a, g.integers("int8", 20, 7)),
        g.MatMulInteger(a, g.integers("uint8", 20, 7), np.uint8(3), g.integers("uint8", 7)),
        g.MatMulInteger(a, g.input(g.integers("uint8", 3, 20, 4)), zero, zero),
        g.ConvInteger(image, kernel, np.uint8(200), np.uint8(17), **window),
        g.ConvInteger(image, g.input(kernel), zero, **window),
        g.ConvInteger(g.input(g.integers("uint8", 1, 2, 9)), kernel[..., 0], zero, pads=[1, 1]),
    ]
    path = g.save(outputs, tmp_path)
    result = simulate(path, g.feeds)
    assert result.accelerator_macs == result.macs
    for name, expected in reference(path, g.feeds).items():
        np.testing.assert_array_equal(result.outputs[name], expected, name, strict=True)


def test_the_edges_of_the_store_path(tmp_path):
    g = Graph()

    def real(scale, zero, *shape):
        return g.DequantizeLinear(g.input(g.integers("int8", *shape)), scale, np.int8(zero))

    a, b, image = real(0.1, 5, 9, 7), real(0.0997, -100, 9, 7), real(0.1, -7, 1, 3, 6, 7)
    product = g.DequantizeLinear(np.eye(7, dtype=np.int8), 1.0)
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}
    cases = [
        # A scale over 1 leaves steps too coarse to carry a zero point.
        (g.MatMul(a, product), 0.013, 11),
        (g.Clip(g.MatMul(a, product), -2.0, 3.0), 0.11, 11),
        (g.Relu(g.MatMul(a, product)), 0.11, 0),
        (g.Gemm(a, product, g.normal(9, 7), alpha=0.5), 0.11, -3),
        (g.Gemm(a, product, np.full(7, 1e12, np.float32)), 0.11, -3),
        (g.Add(a, b), 0.2, 40),
        (g.Add(a, b), 0.002, 0),
        (g.Relu(g.Sub(a, b)), 0.15, -20),
        (g.Add(a, real(0.0001, 0, 9, 7)), 0.1, 0),
        (g.Add(a, real(0.1, 0, 7)), 0.2, 0),
        (g.Relu(a), 0.07, 0),
        (g.AveragePool(image, **window), 0.05, 3),
        (g.AveragePool(image, **window, count_include_pad=1), 0.05, 3),
        (g.MaxPool(image, **window), 0.2, 3),
        (g.ReduceMean(image, [2, 3], keepdims=0), 0.02, 3),
        (g.Pad(image, [0, 0, 1, 1] * 2), 0.1, -7),
    ]
    path = g.save([g.QuantizeLinear(x, scale, np.int8(zero)) for x, scale, zero in cases], tmp_path)
    found = simulate(path, g.feeds).outputs
    for n, (name, expected) in enumerate(reference(path, g.feeds).items()):
        assert steps_apart(found[name], expected).max() <= 1, cases[n]


def test_an_integer_bias_wraps_with_its_sums(tmp_path):
    g, zero = Graph(), np.uint8(0)
    x, bias = g.input(g.integers("uint8", 1, 4, 3, 3)), np.int32([2**31 - 9, -(2**31), 5])
    y = g.QLinearConv(
        x, 1.0, zero, g.integers("int8", 3, 4, 1, 1), 1e-8, np.int8(0), 1.0, zero, bias
    )
    path = g.save(y, tmp_path)
    expected = reference(path, g.feeds)[y]
    assert set(expected[0, :2].flat) == {0, 21}
    assert (simulate(path, g.feeds).outputs[y] == expected).all()


def test_quantisation_rounds_ties_to_even_and_saturates(tmp_path):
    g = Graph(opset=21)
    x = g.input(np.float32([-1e30, -3e7, -301, -3, -1, 1, 3, 5, 251, 257, 1.4e5, 3e7, 1e30]))
    zeros = np.int8(-3), np.uint8(131), np.int16(7), np.uint16(9)
    path = g.save([g.QuantizeLinear(x, 2.0, zero) for zero in zeros], tmp_path)
    found = simulate(path, g.feeds).outputs
    for name, expected in reference(path, g.feeds).items():
        assert found[name].tolist() == expected.tolist()


def test_a_float_model_is_timed_as_int8(tmp_path):
    g = Graph()
    x = g.Conv(g.input(1, 3, 12, 12), g.normal(8, 3, 3, 3), pads=[1] * 4)
    x = g.Relu(g.BatchNormalization(x, *np.ones((4, 8), np.float32)))
    x = g.Relu(g.Add(g.Conv(x, g.normal(8, 8, 1, 1)), x))
    x = g.Flatten(g.GlobalAveragePool(g.MaxPool(x, kernel_shape=[2, 2])))
    network = gk.load_network(g.save(g.Add(g.MatMul(x, g.normal(8, 5)), g.normal(5)), tmp_path))
    result = gk.run_network(network, budget=0)
    assert "timed by its shapes as int8" in result.notes[0]
    assert not result.outputs
    assert result.accelerator_macs == result.macs == 144 * 8 * (27 + 8) + 40
    kinds = [layer.kind for layer in result.layers if layer.runs_on != "host"]
    assert kinds == ["Conv", "Conv", "Add", "MaxPool", "GlobalAveragePool", "MatMul"]


def test_high_host_time_is_explained(tmp_path):
    g = Graph()
    x = g.QuantizeLinear(g.input(64, 64), 0.05, np.int8(0), name="start")
    y = g.MatMul(g.DequantizeLinear(x, 0.05), g.DequantizeLinear(g.integers(np.int8, 64, 64), 0.01))
    y = g.DequantizeLinear(g.QuantizeLinear(y, 0.5, np.int8(0)), 0.5)
    y = g.MatMul(g.Softmax(y, name="soft"), g.normal(64, 8), name="floats")
    notes = "\n".join(simulate(g.save(y, tmp_path), g.feeds).notes)
    assert "in start: it quantises an input" in notes
    assert re.search("in soft[^:]*: the array has no such operation", notes)
    assert "in floats: the array cannot take these products" in notes


def test_low_host_time_is_not_explained(tmp_path):
    g = Graph()
    a, b = g.input(g.integers(np.int8, 64, 64)), g.integers(np.int8, 64, 64)
    assert not simulate(g.save(g.MatMulInteger(a, b), tmp_path), g.feeds).notes
