"""Problems that are large, or near an edge of the hardware, against their real values."""

import numpy as np
import pytest

import gemmini_compiler as gc
import gemmini_kernels as gk
from gemmini_compiler._driver import Pipeline
from gemmini_kernels._operators import reference
from gemmini_kernels._operators.conv import operator as _conv
from gemmini_kernels._operators.windows import Window
from gemmini_sim import Config, GemminiError, Machine
from tests.kernels.cases import Case, Draw, check_kernel


def layer(size, cin, cout, window, pool, config):
    draw, store = Draw(size), {"scale": 0.001, "relu": True}
    image, weights = draw.int8(1, size, size, cin), draw.int8(*window.size, cin, cout)
    conv = _conv.describe_conv(image.shape, weights.shape, window, config, pool=pool, **store)
    expected = reference.conv2d(image, weights, window, pool=conv.pool, **store)
    return Case(config, _conv.as_problem(conv, config), [image, weights], expected)


@pytest.mark.parametrize(
    ("size", "cin", "cout", "window", "pool", "bank_rows"),
    [
        pytest.param(224, 3, 64, (11, 4, 2), (3, 2, 0), 4096, id="alexnet"),
        pytest.param(224, 3, 64, (7, 2, 3), (3, 2, 1), 4096, id="resnet"),
        pytest.param(16, 3, 16, (3, 1, 1), None, 128, id="small scratchpad"),
        pytest.param(12, 16, 64, (1, 1, 0), (3, 2, 1), 4096, id="pool after 1x1"),
    ],
)
def test_the_candidates_of_a_layer(size, cin, cout, window, pool, bank_rows):
    config = Config(scratchpad_bank_rows=bank_rows)
    case = layer(size, cin, cout, Window.of(*window), pool, config)
    choices, built = [each.choice for each in case.problem.candidates(config)], 0
    for choice in choices[:4] + choices[4 :: max(len(choices) // 6, 1)]:
        try:
            kernel = Pipeline(config).build(case.problem.define(choice, config))
        except gc.CompileError:
            continue
        check_kernel(case, kernel, choice, timing=False)
        built += 1
    assert built >= min(len(choices), 4)


def test_an_average_on_a_small_scratchpad():
    image, machine = Draw(0).int8(1, 24, 24, 3), Machine(Config(scratchpad_bank_rows=128))
    found, report = gk.average_pool2d(image, 3, stride=1, padding=1, machine=machine)
    np.testing.assert_array_equal(found, reference.average_pool2d(image, Window.of(3, 1, 1)))
    assert not report.hazards


def test_a_sum_too_wide_for_the_array_is_an_error():
    a = np.full((64, 64), 100, np.int8)
    how = {"dtype": "int32", "transpose_a": True, "transpose_b": True, "dataflow": "ws"}
    with pytest.raises(
        GemminiError, match=r"does not fit the array's 20 bits.*array_output_bits = 22"
    ):
        gk.matmul(a, a, machine=Machine(Config(dim=64)), budget=0, **how)
    wide = Machine(Config(dim=64, array_output_bits=22))
    assert (gk.matmul(a, a, machine=wide, budget=0, **how)[0] == 640_000).all()


@pytest.mark.parametrize("scale", [0.35, 2**-10, 0.003, 0.02, 0.1, 0.2, 0.3, 0.5])
def test_softmax_is_within_two_steps_at_every_scale(scale):
    x = np.int32([[0, -2, -4, -6], [0, -300, -700, 5]])
    powers = np.exp((x - x.max(1, keepdims=True)) * scale)
    found, _ = gk.softmax(x, input_scale=scale, budget=0)
    assert np.abs(found - np.rint(127 * powers / powers.sum(1, keepdims=True))).max() <= 2


def test_the_normaliser_does_not_wrap():
    found, _ = gk.igelu(np.int32([4096]), input_scale=2**-10, output_scale=1 / 25, budget=0)
    assert found.tolist() == [100]
    found, _ = gk.layernorm(np.int32([2000, -2000] * 384), budget=0)
    assert found.tolist() == [32, -32] * 384


@pytest.mark.parametrize(
    "feature",
    [
        "has_load_scale",
        "has_store_scale",
        "has_max_pool",
        "has_nonlinear_activations",
        "has_first_layer_optimizations",
    ],
)
def test_an_operator_does_without_a_feature_or_names_it(feature):
    draw, ran = Draw(1), 0
    image, weights, other = draw.int8(1, 9, 9, 3), draw.int8(3, 3, 3, 8), draw.int8(1, 9, 9, 3)
    for operator, arguments, options in [
        (gk.conv2d, (image, weights), {"dtype": "int32"}),
        (gk.conv2d, (image, weights), {"scale": 0.01, "relu": True, "pool": (2, 2, 0)}),
        (gk.matmul, (image[0, 0], weights[0, 0]), {}),
        (gk.add, (image, other), {"a_scale": 0.5}),
        (gk.max_pool2d, (image, 2), {}),
    ]:
        expected, _ = operator(*arguments, budget=0, **options)
        try:
            machine = Machine(Config(**{feature: False}))
            found, report = operator(*arguments, machine=machine, budget=0, **options)
        except GemminiError as error:
            refusal = str(error)
        else:
            np.testing.assert_array_equal(found, expected)
            assert not report.hazards
            refusal, ran = feature, ran + 1
        assert feature in refusal
    assert ran >= 4


def test_a_budget_may_be_a_numpy_integer():
    a = np.ones((3, 3), np.int8)
    assert (gk.matmul(a, a, budget=np.int64(2))[0] == 3).all()
