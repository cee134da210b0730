"""Corners of the operators, against onnxruntime: on the model's inputs, and on constants."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

import gemmini_kernels as gk
from gemmini_sim import GemminiError
from tests.onnx.models import Graph, reference, simulate

MICROSOFT = {"domain": "com.microsoft"}
NAN, INF = np.nan, np.inf


def signatures(g):
    """Whatever was an attribute in one opset and an input in another, or changed its meaning."""
    x, thin = g.input(2, 3, 4), g.input(1, 3, 1)

    def either(operator, operand, since, **given):
        if g.opset < since:
            return getattr(g, operator)(operand, **given)
        values = (np.float32(v) if isinstance(v, float) else v for v in given.values())
        return getattr(g, operator)(operand, *values)

    yield from (either("Squeeze", thin, 13, axes=[0]), g.Squeeze(thin))
    yield either("Unsqueeze", x, 13, axes=[3, 0])
    yield either("Clip", x, 11, min=-0.5, max=0.25)
    yield either("Slice", x, 10, starts=[1, -3], ends=[9, -1], axes=[0, 2])
    yield either("Pad", x, 11, pads=[0, 1, 0, 0, 0, 2], value=3.0)
    yield either("ReduceSum", x, 13, axes=[1])
    for name in "Mean", "Max", "Min", "L1", "L2", "SumSquare":
        yield either(f"Reduce{name}", x, 18, axes=[0, 2])
    parts = {"split": [1, 3]} if g.opset < 13 else {}
    yield from g.Split(x, *([] if parts else [[1, 3]]), axis=2, outputs=2, **parts)
    yield from (g.Softmax(x), g.Softmax(x, axis=0), g.LogSoftmax(x), g.LogSoftmax(x, axis=1))
    yield from (g.Dropout(x), g.Flatten(x, axis=3), g.ArgMax(x, axis=1), g.PRelu(x, g.input(3, 1)))
    moments = g.input(3), g.input(3), g.input(3), g.Abs(g.input(3))
    yield g.BatchNormalization(x, *moments, momentum=0.5, epsilon=0.25)
    yield g.InstanceNormalization(x, g.input(3), g.input(3), epsilon=0.25)
    flat = g.Constant(value=numpy_helper.from_array(np.int64([-1])))
    yield g.Reshape(
        x, g.Concat(either("Slice", g.Shape(x), 10, starts=[0], ends=[1]), flat, axis=0)
    )


def resizing(g):
    g.opset, x = 11, g.input(1, 1, 2, 4)
    for origin in "half_pixel", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn":
        for rounding in "round_prefer_floor", "round_prefer_ceil", "floor", "ceil":
            how = {"coordinate_transformation_mode": origin, "nearest_mode": rounding}
            for scales in [1, 1, 3, 2], [1, 1, 1, 4]:
                yield g.Resize(x, np.float32([]), np.float32(scales), **how)


def slicing(g):
    x = g.input(5)
    yield from (g.Slice(x, [start], [-100], [0], [-2]) for start in (100, -1, -5))
    yield g.Slice(g.Add(x, g.input(5)), [-100], [3], [0], [2])


def integers(g):
    yield g.Abs(g.input(np.uint8([0, 1, 5, 127, 200])))
    yield g.Abs(g.input(np.int8([-128, -5, 0, 127])))
    a, b = (g.integers(np.int64, 400) >> g.random.integers(0, 62, 400) for _ in "ab")
    b[b == 0] = 1
    near = b[:200] * (a[:200] // b[:200]) + g.random.integers(-1, 2, 200)
    yield g.Div(g.input(np.concatenate([near, a[200:]])), g.input(b))
    yield g.Div(g.input(np.int32([-7, 7, -(2**31), 2**31 - 1])), g.input(np.int32([2, -2, 3, 1])))
    yield g.Pow(g.input(np.int64([2, 10, -3, 0, 0, 1, -1])), np.int64([40, 12, 33, 0, 64, 99, 65]))
    yield g.Pow(g.input(np.int32([2, 9, 3, -2])), g.input(np.float32([1.5, 0.5, 19, 3])))
    yield g.ReduceMean(g.input(np.int32([[-7, 2], [5, 4]])), [1])
    wide = g.input(np.int64([-1, 70000, 2**32 + 5, -(2**40)]))
    for kind in TensorProto.UINT16, TensorProto.UINT32, TensorProto.INT8, TensorProto.BOOL:
        yield g.Cast(g.Cast(wide, to=kind), to=TensorProto.INT64)
    for dtype in np.uint16, np.uint32:
        x, y = g.input(g.integers(dtype, 9)), g.input(g.integers(dtype, 9) | 1)
        yield from (g.Div(getattr(g, name)(x, y), y) for name in ("Add", "Sub", "Mul"))


def special_floats(g):
    x = g.input(np.float32([NAN, INF, -INF, 0, -0.0, 1, -1, 1e-20, -3e-5, 0.01, -0.1, 30, -30]))
    for name in [
        "Exp",
        "Log",
        "Sqrt",
        "Abs",
        "Neg",
        "Relu",
        "Erf",
        "Tanh",
        "Softplus",
        "Floor",
        "Ceil",
        "Round",
        "LeakyRelu",
    ]:
        yield getattr(g, name)(x)
    yield from (g.Reciprocal(g.Abs(x)), g.Max(x, 0.5), g.Min(0.5, x), g.Clip(x, -2.0, 2.0))
    yield from (g.Pow(x, g.input(np.float32([n]))) for n in (0, -3, 2.5, -2, INF, -INF, NAN))
    yield from (g.QuantizeLinear(x, 0.3, zero) for zero in (np.uint8(7), np.int8(7)))
    rows = g.input(np.float32([[1, NAN, 2], [NAN, 1, 2], [NAN] * 3, [-INF, NAN, -INF]]))
    for last in 0, 1:
        yield from (f(rows, axis=1, select_last_index=last) for f in (g.ArgMax, g.ArgMin))
    yield g.Softmax(g.input(np.float32([[NAN, 1], [-INF, 1]])))


def doubles(g):
    x = g.input(np.float64([100, -700, 709, 800, -800, 1e-12, 0.3, -5e-3]))
    positive = g.input(np.float64([1e-300, 1e300, 1 + 1e-12, 0.995, 1.01, 2, INF, 0]))
    yield from (g.Exp(x), g.Tanh(x), g.Log(positive), g.Softmax(x))
    yield g.Pow(positive, np.float64(0.3))


def halves(g):
    ties = (np.arange(1024, 1100) + 0.5) * np.float64([[1], [2**-24], [2**-32], [-32]])
    edges = [65504, 65519.99, 65520, -7e4, INF, NAN, 2**-25, 1e-30, 1.0001]
    x = g.input(np.float32([*ties.ravel(), *edges, *g.normal(99)]))
    for kind in TensorProto.FLOAT16, TensorProto.BFLOAT16:
        yield g.Cast(g.Cast(x, to=kind), to=TensorProto.FLOAT)
    a, b = (g.input(g.normal(50, scale=200).astype(np.float16)) for _ in "ab")
    yield from (g.Add(a, b), g.Mul(a, b), g.Div(a, b))
    yield g.DequantizeLinear(g.input(g.integers(np.int8, 50)), np.float16(0.3), np.int8(3))


def quantising(g):
    for scale in np.float32([0.1, 0.3, 0.007]):
        yield g.QuantizeLinear(g.input((np.arange(255, dtype="f") + 0.5) * scale), scale)
    x, same = g.input(np.full((1, 2, 4, 4), 90, np.uint8)), (1.0, np.uint8(0)) * 2
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1, **MICROSOFT}
    yield from (g.QLinearAveragePool(x, *same, count_include_pad=n, **window) for n in (0, 1))
    yield g.QLinearSoftmax(x, 1.0, np.uint8(0), 1 / 256, np.uint8(0), opset=11, **MICROSOFT)


def _assert_as_onnxruntime(g, outputs, constant, folder):
    path = g.save(outputs, folder)
    expected, feeds = reference(path, g.feeds), g.feeds
    if constant:
        g.constants += [numpy_helper.from_array(x, name) for name, x in feeds.items()]
        g.feeds = feeds = {}
        path = g.save(outputs, folder)
    found = simulate(path, feeds).outputs
    for name, array in expected.items():
        assert found[name].shape == array.shape, name
        if array.dtype.kind == "f":
            tolerance = 1e-10 if array.dtype == np.float64 else 1e-5
            np.testing.assert_allclose(found[name], array, tolerance, err_msg=name)
        else:
            assert found[name].tolist() == array.tolist(), name


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("opset", [7, 9, 10, 11, 12, 13, 17, 18, 21])
def test_each_opset_has_its_own_meaning(opset, constant, tmp_path):
    g = Graph(opset)
    _assert_as_onnxruntime(g, list(signatures(g)), constant, tmp_path)


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(
    "group", [resizing, slicing, integers, special_floats, doubles, halves, quantising]
)
def test_corners(group, constant, tmp_path):
    g = Graph()
    _assert_as_onnxruntime(g, list(group(g)), constant, tmp_path)


def test_a_long_sum_keeps_its_later_terms(tmp_path):
    g = Graph()
    y = g.ReduceMean(g.input(np.full(1 << 20, 0.1, np.float32)))
    assert simulate(g.save(y, tmp_path), g.feeds).outputs[y] == pytest.approx(0.1, 1e-6)


def test_a_maximum_keeps_nan(tmp_path):
    g = Graph()
    x = g.input(np.float32([[[1, NAN, 2], [1, 2, NAN], [1, 3, 2]]]))
    outputs = [g.ReduceMax(x, [2]), g.GlobalMaxPool(x), g.MaxPool(x, kernel_shape=[3])]
    for found in simulate(g.save(outputs, tmp_path), g.feeds).outputs.values():
        np.testing.assert_array_equal(found.ravel(), [NAN, NAN, 3])


@pytest.mark.parametrize("index", [5, -6, 2**32])
def test_a_computed_index_outside_its_table_is_an_error(index, tmp_path):
    g = Graph()
    path = g.save(g.Gather(g.normal(5, 2), g.input(np.int64([0, index])), name="look"), tmp_path)
    with pytest.raises(GemminiError, match=r"index is outside.* 5 entries"):
        simulate(path, g.feeds)


def test_seeded_inputs_are_ones_that_the_model_takes(tmp_path):
    g = Graph()
    rows = g.Gather(np.float32([3, 4]), g.Cast(g.input(np.zeros(40, np.int32)), to=7))
    flipped = g.Not(g.input(np.zeros(40, bool)))
    found = simulate(g.save([rows, flipped], tmp_path), {}).outputs
    assert (set(found[rows]), set(found[flipped])) == ({3, 4}, {0, 1})


def test_an_input_must_fit_its_own_type(tmp_path):
    g = Graph()
    path = g.save(g.Not(g.input(np.zeros(2, bool))), tmp_path)
    with pytest.raises(GemminiError, match="holds 2, which is not a bool"):
        simulate(path, {"x0": np.uint8([1, 2])})


def _batch_norm(g, shape=(2,), **more):
    return g.BatchNormalization(g.input(1, 2, 3), *(g.normal(*shape) for _ in "1234"), **more)


@pytest.mark.parametrize(
    ("opset", "build", "words"),
    [
        (7, lambda g: _batch_norm(g, (2, 1), spatial=0), "attribute spatial=0"),
        (9, lambda g: _batch_norm(g, outputs=5)[0], "training mode"),
        (13, lambda g: g.Squeeze(g.input(1, 1), axes=[0]), "opset 13 has no attribute axes"),
        (11, lambda g: g.Squeeze(g.input(1, 1), [0]), "2 inputs"),
        (17, lambda g: g.Gelu(g.input(2)), "no Gelu of opset 17"),
        (20, lambda g: g.Gelu(g.input(2), approximate="fast"), "approximate, 'fast'"),
        (20, lambda g: g.FastGelu(g.input(2), gain=2, **MICROSOFT), "attribute gain=2"),
        (20, lambda g: g.Erf(g.input(np.ones(2))), "of float64"),
        (20, lambda g: g.Neg(g.input(np.uint64([1]))), "uint64"),
        (20, lambda g: g.Reshape(g.input(2, 3), [0, 3], allowzero=1), "cannot take the shape"),
        (20, lambda g: g.Split(g.input(5), [1, 2], outputs=2), "its split"),
        (20, lambda g: g.Flatten(g.input(5), axis=2), "axis 2"),
        (20, lambda g: g.Div(g.input(np.int32([1])), np.int32(0)), "by 0"),
        (20, lambda g: g.LayerNormalization(g.input(2), g.normal(2), stash_type=16), "stash_type"),
        (20, lambda g: g.Gemm(*[g.input(np.int32([[2]]))] * 2, alpha=0.5), "alpha"),
        (20, lambda g: g.Conv(g.input(1, 1, 4), g.normal(1, 1, 2), kernel_shape=[3]), "kernel_sh"),
        (20, lambda g: g.MaxPool(g.input(1, 1, 4), kernel_shape=[2], auto_pad="FULL"), "auto_pad"),
        (21, lambda g: g.QuantizeLinear(g.input(4), np.ones(2, "f"), block_size=2), "block_size"),
        (23, lambda g: g.QuantizeLinear(g.Neg(g.input(4)), 1.0, precision=10), "precision"),
        (999, lambda g: g.Neg(g.input(2)), "its opset is 999"),
    ],
)
def test_what_is_not_honoured_is_refused(opset, build, words, tmp_path):
    g = Graph(opset)
    onnx.save(g.model(build(g)), tmp_path / "model.onnx")
    with pytest.raises(GemminiError, match=words):
        gk.load_network(tmp_path / "model.onnx")


def test_a_float_model_without_data_is_only_timed(tmp_path):
    g = Graph()
    network = gk.load_network(g.save(g.MatMul(g.input(4, 4), g.normal(4, 4)), tmp_path))
    assert gk.run_network(network, budget=0).accelerator_macs == 64
    with pytest.raises(GemminiError, match="--calibrate"):
        network.check_compilable()


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_a_float_model_of_any_width_is_timed(dtype, tmp_path):
    g = Graph()
    x, y = (g.input(g.normal(4, 4).astype(dtype)) for _ in range(2))
    product = g.Mul(g.MatMul(x, g.normal(4, 4).astype(dtype)), y)
    network = gk.load_network(g.save(product, tmp_path))
    assert gk.run_network(network, budget=0).accelerator_macs == 64
