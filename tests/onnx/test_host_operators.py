"""The operators that run on the host, against onnxruntime, in models of many outputs."""

from itertools import product

import numpy as np
import pytest

from tests.onnx.models import Graph, reference, simulate


def unary(g):
    x, wide = g.input(2, 3, 5), g.input(np.float32([-200, -80, -9, -1e-3, 0, 1e-3, 2.5, 9, 80]))
    simple = "Abs Ceil Floor Round Neg Relu Reciprocal HardSwish HardSigmoid LeakyRelu Elu"
    yield from (getattr(g, name)(x) for name in simple.split())
    smooth = "Exp", "Sigmoid", "Tanh", "Erf", "Gelu", "Softplus", "Mish"
    yield from (getattr(g, name)(wide) for name in smooth)
    yield g.Gelu(x, approximate="tanh")
    yield g.BiasGelu(x, g.normal(5), domain="com.microsoft")
    yield g.Log(g.Abs(wide))
    yield g.Sqrt(g.Abs(x))
    yield g.Clip(x, -0.5, None)
    yield g.Clip(x, None, g.input(np.array(0.25, np.float32)))
    yield g.PRelu(x, g.normal(3, 1))


def binary(g):
    x, y, n = g.input(2, 3, 5), g.input(3, 1), g.input(np.int64([-7, 0, 7, 9, 3]))
    yield from (getattr(g, name)(x, y) for name in ("Add", "Sub", "Mul", "Div", "Min"))
    yield g.Max(x, y, 0.5)
    yield g.Sum(x, y, x)
    yield from (g.Pow(x, power) for power in (2.0, 3.0, -3.0, 0.0))
    yield g.Pow(g.Abs(x), y)
    yield g.Div(n, np.int64(2))
    test = g.Or(g.And(g.Less(x, y), g.Not(g.Equal(n, np.int64(7)))), g.GreaterOrEqual(x, 1.0))
    yield g.Where(test, x, y)
    yield g.Cast(g.Cast(n, to=9), to=1)
    yield g.Cast(g.Mul(x, 10.0), to=6)


def moves(g):
    x = g.input(2, 3, 4, 5)
    turned = g.Transpose(x, perm=[0, 2, 3, 1])
    yield from (turned, g.Transpose(x), g.Flatten(turned, axis=-2), g.Identity(x))
    yield from (g.Reshape(turned, shape) for shape in ([0, 20, -1], [5, 24], [2, 2, 2, 5, 1, 3]))
    yield g.Squeeze(g.Unsqueeze(turned, [-1, 1]), [1])
    yield g.Slice(x, [-1, 1], [-100, 1 << 62], [3, 2], [-2, 1])
    yield from g.Split(x, axis=3, num_outputs=2, outputs=2)
    yield from g.Split(x, [1, 2], axis=1, outputs=2)
    yield g.Concat(x, g.normal(2, 1, 4, 5), g.Neg(x), axis=1)
    yield g.Concat(*[turned] * 11, axis=-1)
    yield g.Pad(x, [0, 0, 1, -1, 0, 1, 2, 3], 1.5)
    yield from (g.Pad(x, [2, 1, 3, 2], None, [2, 3], mode=m) for m in ("edge", "reflect", "wrap"))
    yield g.Expand(g.input(3, 1), [2, 1, 4])
    yield g.Tile(x, [1, 2, 1, 3])
    yield g.Gather(x, np.int64(-1), axis=2)
    yield g.Gather(x, [[4, 0], [-2, 1]], axis=3)
    yield g.Gather(g.normal(50, 6), g.input(np.int64([[49, 0, -3]])))
    yield g.Gather(turned, [[2, 0], [1, 1]], axis=1)
    yield from (g.DepthToSpace(g.input(2, 8, 3, 2), blocksize=2, mode=m) for m in ("DCR", "CRD"))
    yield g.SpaceToDepth(g.input(1, 2, 6, 9), blocksize=3)


def resizing(g):
    """Small values: onnxruntime's cubic weights are float32, so are a few bits off."""
    x = g.input(g.normal(1, 2, 7, 10, scale=0.25))
    origins = "half_pixel half_pixel_symmetric pytorch_half_pixel asymmetric align_corners"
    for origin, mode in product(origins.split(), ("nearest", "linear", "cubic")):
        how = {"coordinate_transformation_mode": origin, "mode": mode}
        yield g.Resize(x, None, np.float32([1, 1, 1.7, 0.65]), **how)
        yield g.Resize(x, None, None, [1, 2, 14, 3], **how)
    for mode in "linear", "cubic":
        yield g.Resize(x, None, None, [1, 2, 3, 4], mode=mode, antialias=1)
    yield g.Resize(x, None, np.float32([1, 1, 2, 2]), mode="cubic", exclude_outside=1)
    yield g.Resize(x, None, None, [5, 5], axes=[2, 3], keep_aspect_ratio_policy="not_larger")
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    roi = np.float32([0, 0, 0.2, -0.3, 1, 1, 1.2, 0.8])
    yield g.Resize(x, roi, None, [1, 2, 4, 6], mode="linear", **crop)


def resizing_in_opset_10(g):
    g.opset, x = 10, g.input(1, 2, 7, 10)
    yield from (g.Resize(x, np.float32([1, 1, 1.7, 0.65]), mode=m) for m in ("nearest", "linear"))


def transposed_convolutions(g):
    x, w = g.input(2, 4, 3, 5), g.normal(4, 3, 3, 2)
    yield g.ConvTranspose(x, w)
    yield g.ConvTranspose(x, w, g.normal(6), group=2, strides=[2, 3], pads=[1, 0, 2, 1])
    yield g.ConvTranspose(x, w, strides=[3, 2], dilations=[2, 3], output_padding=[2, 1])
    yield g.ConvTranspose(x, w, strides=[2, 2], output_shape=[6, 9])
    for mode in "SAME_UPPER", "SAME_LOWER":
        yield g.ConvTranspose(x, w, strides=[2, 3], auto_pad=mode)
    yield g.ConvTranspose(x, g.input(4, 1, 3, 3), g.input(4), group=4, strides=[2, 2])
    yield g.ConvTranspose(g.input(1, 2, 5), g.normal(2, 3, 4), strides=[2], pads=[1, 1])
    yield g.ConvTranspose(g.input(1, 2, 2, 3, 2), g.normal(2, 1, 2, 3, 2), strides=[2, 1, 2])
    yield g.QuantizeLinear(x, 0.1)


def reductions(g):
    x = g.input(2, 3, 4, 5)
    for name in "Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare":
        yield getattr(g, f"Reduce{name}")(x, [1, -1], keepdims=len(name) % 2)
    yield g.ReduceSum(x, keepdims=0)
    yield g.ReduceMin(g.input(np.uint8([[0, 255], [200, 7]])), [0])
    yield g.ArgMax(g.Round(x), axis=2, keepdims=0)
    yield g.ArgMin(g.Round(x), axis=-1, select_last_index=1)
    yield from (g.Softmax(g.Mul(x, 30.0), axis=1), g.LogSoftmax(x))
    yield g.LayerNormalization(x, g.normal(4, 5), g.normal(4, 5), axis=2)
    yield g.InstanceNormalization(x, g.normal(3), g.normal(3))
    yield g.BatchNormalization(x, g.normal(3), g.normal(3), g.normal(3), g.normal(3) ** 2)
    yield g.LRN(g.input(1, 7, 2, 3), size=5, alpha=0.5)
    yield g.LRN(x, size=9, alpha=0.5, beta=0.6, bias=2.0)


def group_normalization(g):
    g.opset = 21
    yield g.GroupNormalization(g.input(2, 6, 3, 4), g.normal(6), g.normal(6), num_groups=3)


def pools(g):
    x = g.input(2, 3, 7, 8)
    window = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 0, 1]}
    yield from (g.GlobalAveragePool(x), g.GlobalMaxPool(x))
    yield g.MaxPool(x, **window, ceil_mode=1, dilations=[1, 2])
    yield g.AveragePool(x, **window, ceil_mode=1)
    yield g.AveragePool(x, **window, ceil_mode=1, count_include_pad=1)
    yield g.AveragePool(x, **window, ceil_mode=1, count_include_pad=1, dilations=[2, 2])
    yield g.MaxPool(g.input(1, 2, 3, 4, 5), kernel_shape=[2, 2, 2], auto_pad="SAME_LOWER")


def products_beside_quantised_ones(g):
    x, a = g.input(1, 4, 6, 5), g.input(3, 4)
    yield g.QuantizeLinear(x, 0.1)
    yield g.Conv(x, g.normal(6, 2, 3, 2), g.normal(6), group=2, auto_pad="SAME_UPPER")
    yield g.Conv(g.input(1, 2, 3, 4, 5), g.normal(3, 2, 2, 2, 2), strides=[1, 2, 1])
    yield g.Gemm(a, g.normal(5, 3), g.normal(4, 1), transA=1, transB=1, alpha=0.5, beta=2.0)
    yield from (g.MatMul(x, g.input(4, 5, 2)), g.MatMul(a, g.normal(4)))


def shape_arithmetic(g):
    x = g.input(2, 3, 4)
    first = g.Unsqueeze(g.Gather(g.Shape(x), np.int64(0)), [0])
    flat = g.Reshape(x, g.Concat(first, g.Constant(value_ints=[-1]), axis=0))
    ramp = g.Cast(g.Range(np.int64(0), g.Div(g.Size(x), np.int64(2)), np.int64(1)), to=1)
    yield g.Add(g.Add(flat, ramp), g.ConstantOfShape(g.Shape(flat, start=1)))


def old_opset(g):
    g.opset, x = 9, g.input(2, 3, 4)
    yield from (g.Softmax(x), g.Clip(x, min=-0.5, max=0.5), g.Unsqueeze(x, axes=[0]))
    yield from (g.Slice(x, starts=[1], ends=[3], axes=[2]), g.ReduceMean(x, axes=[1]))
    yield g.Pad(x, pads=[0, 1, 0, 0, 0, 2], value=3.0)
    scales = np.float32([1, 1, 2, 1.5])
    yield from (g.Upsample(g.input(1, 2, 3, 4), scales, mode=m) for m in ("nearest", "linear"))


GROUPS = unary, binary, moves, reductions, group_normalization, pools
GROUPS += resizing, resizing_in_opset_10, transposed_convolutions
GROUPS += products_beside_quantised_ones, shape_arithmetic, old_opset


@pytest.mark.parametrize("group", GROUPS)
def test_values(group, tmp_path):
    graph = Graph()
    path = graph.save(list(group(graph)), tmp_path)
    found = simulate(path, graph.feeds).outputs
    for name, expected in reference(path, graph.feeds).items():
        np.testing.assert_allclose(found[name], expected, 1e-5, 2e-6, err_msg=name, strict=True)


def test_a_chain_of_operators_is_one_loop(tmp_path):
    g = Graph()
    y = g.Relu(g.Transpose(g.Add(g.Mul(g.input(4, 6), 2.0), g.normal(6))))
    assert len(simulate(g.save(y, tmp_path), g.feeds).layers) == 1


def test_a_long_chain_stays_within_the_stack(tmp_path):
    g = Graph()
    y = g.input(2, 2)
    for _ in range(600):
        y = g.Transpose(g.Neg(y))
    assert (simulate(g.save(y, tmp_path), g.feeds).outputs[y] == g.feeds["x0"]).all()
