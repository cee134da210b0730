"""iGELU, layernorm and softmax: the simulator, each intrinsic's meaning and real numbers agree."""

import math

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_compiler._intrinsics import meaning
from gemmini_compiler._intrinsics.finish import igelu
from gemmini_sim import Config, Machine

STEP = 0.05
GELU = {"qb": int(-1.769 * math.sqrt(2) / STEP), "qc": int(-2 / (0.2888 * STEP**2))}
GELU_SCALE = 0.5 / GELU["qc"]
SOFTMAX = {
    "qb": int(1.353 / STEP),
    "qc": int(0.344 / (0.3585 * STEP**2)),
    "qln2": int(0.693147 / STEP),
    "qln2_inv": 65536 // int(0.693147 / STEP),
}
CASES = [
    (16, (1, 1), "int8"),
    (16, (37, 100), "int32"),
    (16, (20, 768), "int8"),
    (16, (9, 3001), "int32"),
    (8, (19, 70), "int8"),
    (32, (70, 33), "int32"),
]


def run(source, tensors, dim, shape, dtype):
    machine = Machine(Config(dim=dim, has_normalizations=True))
    data = np.random.default_rng(dim).integers(-100, 128, shape).astype(dtype)
    result = machine.alloc(shape, np.int8)
    gc.build(source, tensors, machine.config)(machine, machine.array(data), result)
    values = result.numpy()
    assert machine.report().hazards == []
    return data, values


def normalized(name, shape, dtype, argument, tensorized=True):
    x = gc.placeholder(shape, dtype, "X")
    y = getattr(gc, name)(x, argument)
    s = gc.create_schedule(y)
    if tensorized:
        s[y].tensorize(s[y].axes[0], name)
    return s, [x, y]


def by_meaning(name, arrays, shape, **options):
    result = np.zeros(shape, np.int8)
    meaning(name)([result, *arrays], options)
    return result


def activated(value):
    return gc.requantize(igelu(value, **GELU), GELU_SCALE)


@pytest.mark.parametrize(("dim", "shape", "dtype"), CASES)
def test_igelu(dim, shape, dtype):
    x = gc.placeholder(shape, dtype, "X")
    y = gc.compute(shape, lambda i, j: activated(x[i, j].astype("int32")), "Y")
    s = gc.create_schedule(y)
    s[y].tensorize(s[y].axes[0], "igelu")
    data, result = run(s, [x, y], dim, shape, dtype)
    np.testing.assert_array_equal(
        result, by_meaning("igelu", [data], shape, scale=GELU_SCALE, **GELU)
    )
    gelu = data * (1 + np.vectorize(math.erf)(data * STEP / math.sqrt(2))) / 2
    np.testing.assert_allclose(result, gelu, atol=1.5)


def test_igelu_of_a_hardware_loop_s_sums(kit):
    a, b = gc.placeholder((40, 3), "int8", "A"), gc.placeholder((3, 50), "int8", "B")
    c = kit.product(a, b, finish=lambda total, y, x: activated(total))
    s = gc.create_schedule(c)
    loops = kit.split_and_order(s[c], 32)
    s[c].accumulate(loops.xo)
    s[c].tensorize(loops.yi, "loop_ws")
    with pytest.raises(gc.CompileError, match="has_normalizations"):
        gc.lower(s, [a, b, c])
    left, right, result = kit.run(s, [a, b, c], Machine(Config(has_normalizations=True)))
    wanted = by_meaning("igelu", [left @ right], c.shape, scale=GELU_SCALE, **GELU)
    np.testing.assert_array_equal(result, wanted)


@pytest.mark.parametrize(("dim", "shape", "dtype"), CASES)
@pytest.mark.parametrize("tensorized", [True, False])
def test_layernorm(dim, shape, dtype, tensorized):
    data, result = run(
        *normalized("layernorm", shape, dtype, 1 / 32, tensorized), dim, shape, dtype
    )
    np.testing.assert_array_equal(result, by_meaning("layernorm", [data], shape, scale=32.0))
    centred = data - data.mean(1, keepdims=True)
    np.testing.assert_allclose(
        result, 32 * centred / np.maximum(data.std(1, keepdims=True), 1), atol=2.5
    )


@pytest.mark.parametrize(("dim", "shape", "dtype"), CASES)
@pytest.mark.parametrize("tensorized", [True, False])
def test_softmax(dim, shape, dtype, tensorized):
    data, result = run(*normalized("softmax", shape, dtype, STEP, tensorized), dim, shape, dtype)
    np.testing.assert_array_equal(
        result, by_meaning("softmax", [data], shape, scale=1.0, **SOFTMAX)
    )
    powers = np.exp(data * STEP)
    np.testing.assert_allclose(result, 127 * powers / powers.sum(1, keepdims=True), atol=4)


@pytest.mark.parametrize(
    ("columns", "config", "cause"),
    [(16, Config(), "has_normalizations"), (16385, Config(has_normalizations=True), "takes 16384")],
)
def test_what_the_normaliser_cannot_do_is_refused(columns, config, cause):
    with pytest.raises(gc.CompileError, match=cause):
        gc.build(*normalized("layernorm", (2, columns), "int8", 1.0), config)
