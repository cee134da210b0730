"""The public functions: what their arguments mean, and what they refuse."""

import math
from functools import partial

import numpy as np
import pytest

import gemmini_kernels as gk
from gemmini_kernels._operators import reference
from gemmini_kernels._operators.windows import Window
from gemmini_sim import Config, GemminiError, Machine
from tests.kernels.cases import Draw

int8 = Draw(0).int8
IMAGE, WEIGHTS, ROWS = int8(2, 9, 11, 6), int8(3, 2, 6, 8), int8(5, 70)


def result(operator, *operands, **options):
    array, report = operator(*operands, budget=0, **options)
    assert report.hazards == []
    return array


def test_depthwise_ones_keep_the_channels_apart():
    image = np.ones((1, 4, 4, 2), np.int8) * np.int8([1, 2])
    found = result(gk.conv2d, image, np.ones((3, 3, 1, 2), np.int8), groups=2)
    np.testing.assert_array_equal(found, np.int8([[[[9, 18]] * 2] * 2]), strict=True)


def test_convolution_is_its_definition():
    weights, bias = WEIGHTS[:, :, :3], np.arange(8, dtype=np.int32)
    window = {"stride": (2, 1), "padding": (1, 0, 2, 3), "dilation": (1, 2)}
    padded = np.pad(IMAGE.astype(np.int32), [(0, 0), (1, 2), (0, 3), (0, 0)])
    expected = np.empty((2, 5, 12, 8), np.int32)
    for n, y, x, f in np.ndindex(expected.shape):
        pixels = padded[n, 2 * y : 2 * y + 3, x : x + 3 : 2, f // 4 * 3 :][..., :3]
        expected[n, y, x, f] = (pixels * weights[..., f]).sum() + f
    found = result(gk.conv2d, IMAGE, weights, bias=bias, groups=2, dtype=np.int32, **window)
    np.testing.assert_array_equal(found, expected, strict=True)
    exact = reference.conv2d(IMAGE, weights, Window.of((3, 2), **window), bias=bias, dtype="int32")
    np.testing.assert_array_equal(exact, expected, strict=True)


def test_a_pointwise_convolution_is_a_matmul():
    found, report = gk.conv2d(IMAGE, WEIGHTS[:1, :1], dtype="int32", budget=0)
    product, other = gk.matmul(IMAGE, WEIGHTS[0, 0], dtype="int32", budget=0)
    np.testing.assert_array_equal(found, product, strict=True)
    assert report.cycles == other.cycles


@pytest.mark.parametrize(
    ("pool", "relu", "fused"),
    [((3, 2, 1), True, True), ((2, 2, 0), False, True), ((3, 2, 1), False, False)],
)
def test_a_pooled_convolution_is_the_pool_of_the_convolution(pool, relu, fused):
    store = {"scale": 0.002, "relu": relu, "budget": 0}
    found, report = gk.conv2d(IMAGE, WEIGHTS, pool=pool, **store)
    apart = gk.conv2d(IMAGE, WEIGHTS, **store)[0]
    expected = result(gk.max_pool2d, apart, pool[0], stride=pool[1], padding=pool[2])
    np.testing.assert_array_equal(found, expected, strict=True)
    assert (report.fences == 1) == fused


@pytest.mark.parametrize(
    ("size", "stride", "on_host"),
    [(3, 2, False), (5, 1, False), (4, 4, False), (7, 2, False), (5, 5, True), ((2, 3), 1, True)],
)
def test_padding_never_wins_a_maximum(size, stride, on_host):
    image = np.full((1, 9, 9, 3), -100, np.int8)
    found, report = gk.max_pool2d(image, size, stride=stride, padding=1, budget=0)
    assert (found == -100).all()
    assert (report.traffic["stored_bytes"] == 0) == on_host


def test_averages_are_rounded_means():
    means = IMAGE[:, :8, :10].reshape(2, 4, 2, 5, 2, 6).mean((2, 4))
    np.testing.assert_array_equal(
        result(gk.average_pool2d, IMAGE, np.array([2, 2])), np.rint(means)
    )
    found = result(gk.global_average_pool2d, IMAGE)
    np.testing.assert_array_equal(found, np.rint(IMAGE.mean((1, 2))))


def test_add_scales_each_operand_and_saturates():
    a, b = np.int8([100, -100, 5, 127]), np.int8([100, 20, 2, -128])
    assert result(gk.add, a, b).tolist() == [127, -80, 7, -1]
    found = result(gk.add, a, b, a_scale=0.5, b_scale=2, scale=0.5, relu=True)
    assert found.tolist() == [88, 0, 3, 0]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((7,), (7,)),
        ((7,), (7, 5)),
        ((3, 7), (7,)),
        ((2, 3, 7), (7,)),
        ((7,), (2, 7, 5)),
        ((1, 1, 3, 7), (2, 7, 5)),
        ((2, 3, 7), (1, 1, 7, 5)),
    ],
)
def test_matmul_takes_numpys_shapes(a, b):
    left, right = int8(*a), int8(*b)
    found = result(gk.matmul, left, right, dtype="int32")
    np.testing.assert_array_equal(found, left.astype(np.int32) @ right, strict=True)


@pytest.mark.parametrize("dataflow", ["ws", "os"])
def test_a_float_matmul_of_transposed_operands(dataflow):
    a, b = (np.float32(each / 7) for each in (ROWS.T, ROWS[:3]))
    options = {"transpose_a": True, "transpose_b": True, "dataflow": dataflow}
    found = result(gk.matmul, a, b, machine=Machine(Config.preset("fp32")), **options)
    np.testing.assert_allclose(found, a.T @ b.T, atol=0.01)


def test_the_normalisers_are_near_the_real_functions():
    real = ROWS * 0.05
    gelu = real * (1 + np.vectorize(math.erf)(real / math.sqrt(2))) / 2
    np.testing.assert_allclose(result(gk.igelu, ROWS, input_scale=0.05) * 0.05, gelu, atol=0.06)
    normal = (real - real.mean(1, keepdims=True)) / real.std(1, keepdims=True)
    np.testing.assert_allclose(result(gk.layernorm, ROWS) / 32, normal, atol=0.06)
    shares = np.exp(real) / np.exp(real).sum(1, keepdims=True)
    np.testing.assert_allclose(result(gk.softmax, ROWS, input_scale=0.05) / 127, shares, atol=0.03)


conv = partial(gk.conv2d, IMAGE, WEIGHTS)
square = partial(gk.matmul, ROWS, ROWS.T)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: gk.conv2d(IMAGE[0], WEIGHTS), "batch, height, width, channels"),
        (lambda: gk.conv2d(IMAGE, WEIGHTS[0]), "height, width, channels, filters"),
        (lambda: gk.conv2d(IMAGE / 2, WEIGHTS), "image holds float64"),
        (lambda: conv(groups=2), "third dimension must be 3"),
        (lambda: conv(groups=4), "must divide both"),
        (lambda: conv(groups=0), "groups is 0"),
        (lambda: conv(stride=0), "stride is 0"),
        (lambda: conv(padding="same"), "padding is 'same'"),
        (lambda: gk.conv2d(IMAGE[:, :1], WEIGHTS[:1], padding=1, stride=3), "wholly in"),
        (lambda: conv(dilation=9), "does not fit"),
        (lambda: conv(bias=np.zeros(6, np.int32)), "bias has shape"),
        (lambda: conv(pool=2), r"\(size, stride, padding\)"),
        (lambda: conv(pool=(2, 2, 0), dtype="int32"), "only an int8"),
        (lambda: conv(pool=(9, 1, 0)), "does not fit"),
        (lambda: conv(scale=math.nan), "scale is nan"),
        (lambda: conv(budget=-1), "budget is -1"),
        (lambda: conv(machine=Config()), "must be a Machine"),
        (lambda: conv(machine=Machine(Config.preset("fp32"))), "int8 elements"),
        (lambda: square(dtype="int32", machine=Machine(Config.preset("lean"))), "full_width"),
        (lambda: square(dataflow="os", machine=Machine(Config.preset("lean"))), "only 'ws'"),
        (lambda: square(dataflow="is"), "'ws' or 'os'"),
        (lambda: gk.matmul(int8(2, 3, 4), int8(3, 4, 5)), "stack"),
        (lambda: gk.add(ROWS, ROWS.T), "must be the same"),
        (lambda: gk.add(ROWS, ROWS, b_scale=0), "b_scale is 0"),
        (lambda: gk.max_pool2d(IMAGE, 2, padding=2), "less than the size"),
        (lambda: gk.max_pool2d(IMAGE, 12), "does not fit"),
        (lambda: gk.average_pool2d(IMAGE, 12), "does not fit"),
        (lambda: gk.average_pool2d(IMAGE, 1.5), "size is 1.5"),
        (lambda: gk.layernorm(ROWS, machine=Machine()), "has_normalizations"),
        (lambda: gk.layernorm(int8(1, 20_000)), "20000 elements"),
        (lambda: gk.softmax(ROWS, input_scale=2), "input_scale is 2"),
        (lambda: gk.igelu(ROWS / 2, input_scale=0.1), "int8 or int32"),
    ],
)
def test_bad_arguments(call, cause):
    with pytest.raises(GemminiError, match=cause):
        call()
