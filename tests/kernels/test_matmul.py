import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemmini_kernels import matmul
from gemmini_kernels._operators import reference as _reference
from gemmini_sim import Config, GemminiError, Machine


def operands(m, n, k):
    random = np.random.default_rng([m, n, k])
    return [random.integers(-128, 128, shape, np.int8) for shape in ((m, k), (k, n))]


@st.composite
def configs(draw):
    dim = draw(st.sampled_from([4, 8, 16, 32, 64]))
    return Config(
        dim=dim,
        scratchpad_banks=draw(st.sampled_from([2, 4, 8])),
        scratchpad_bank_rows=dim * draw(st.sampled_from([1, 2, 8, 256])),
        accumulator_banks=draw(st.sampled_from([1, 2])),
        accumulator_bank_rows=dim * draw(st.sampled_from([1, 2, 8, 32])),
        dma_max_bytes=draw(st.sampled_from([16, 64, 256])),
    )


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    shape=st.tuples(*[st.integers(1, 200)] * 3),
    config=st.just(Config()) | configs(),
    bias_rank=st.integers(0, 2),
    store=st.sampled_from(
        [{"dtype": "int32"}, {}, {"scale": 0.002}, {"scale": 0.01, "relu": True}]
    ),
)
def test_any_shape_on_any_config(shape, config, bias_rank, store):
    a, b = operands(*shape)
    bias = np.random.default_rng(0).integers(-9999, 9999, shape[2 - bias_rank : 2], np.int32)
    bias = bias if bias_rank else None
    result, report = matmul(a, b, bias=bias, machine=Machine(config), budget=0, **store)

    expected = a.astype(np.int32) @ b + (bias if bias_rank else 0)
    if "dtype" not in store:
        expected = np.maximum(expected, 0) if "relu" in store else expected
        scaled = expected.astype(np.float32) * np.float32(store.get("scale", 1))
        expected = np.clip(np.rint(scaled), -128, 127).astype(np.int8)
    np.testing.assert_array_equal(result, expected, strict=True)
    np.testing.assert_array_equal(_reference.matmul(a, b, bias=bias, **store), expected)
    assert (report.hazards, report.fences) == ([], 1)


@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (1, 3000, 70), (3000, 1, 70), (3, 5, 40_001), (300, 130, 2100)]
)
def test_extreme_shapes(shape):
    a, b = operands(*shape)
    result, report = matmul(a, b, dtype=np.int32)
    np.testing.assert_array_equal(result, a.astype(float) @ b.astype(float))
    np.testing.assert_array_equal(result, _reference.matmul(a, b, dtype="int32"))
    assert report.hazards == []


def test_sums_wrap_at_32_bits():
    a = np.full((1, (1 << 17) + 1), -128, np.int8)
    assert matmul(a, a.T, dtype="int32")[0] == -(1 << 31) + 128 * 128
    assert _reference.matmul(a, a.T, dtype="int32") == -(1 << 31) + 128 * 128


def test_the_default_schedule_keeps_the_array_busy():
    assert matmul(*operands(512, 512, 512))[1].utilization > 0.8


A, B = operands(4, 5, 6)


@pytest.mark.parametrize(
    ("a", "b", "options", "cause"),
    [
        (A.astype(np.uint8), B, {}, "A holds uint8"),
        (A.tolist(), B, {}, "numpy array"),
        (A, B[0], {}, "B is 5x1"),
        (A[:0], B, {}, "non-empty"),
        (A, A, {}, "A is 4x6 and B is 4x6"),
        (A, B, {"bias": np.zeros(4, np.int32)}, "bias has shape"),
        (A, B, {"bias": np.zeros(5)}, "float64"),
        (A, B, {"dtype": "int32", "relu": True}, "raw sum"),
        (A, B, {"dtype": float}, "int8 or int32"),
        (A, B, {"scale": 0}, "scale"),
    ],
)
def test_bad_operands(a, b, options, cause):
    with pytest.raises(GemminiError, match=cause):
        matmul(a, b, **options)
