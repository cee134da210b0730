"""iGELU, layernorm and softmax: exactly against integer models, loosely against the real ones."""

import math

import numpy as np
import pytest

from gemmini_sim import Config, GemminiError, Machine, Program

acc = Program.acc
PASSES = {
    "igelu": [],
    "layernorm": [("sum", "mean"), ("variance", "inv_stddev")],
    "softmax": [("max", "max"), ("sum_exp", "inv_sum_exp")],
}
STEP = 0.02
"""The real value of an input of 1."""

every_dim = pytest.mark.parametrize("dim", [4, 8, 16, 32, 64])


def normalized(dim, x, activation, scale, **constants):
    """Two rows at a time, one for each id, with the passes that gather interleaved."""
    config = Config(dim=dim, has_normalizations=True)
    machine, program = Machine(config), Program(config)
    source, output = machine.array(x), machine.alloc(x.shape, np.int8)
    untouched = machine.array(np.full(x.shape, 77, np.int8))
    width, chunk = x.shape[1], min(2 * dim, 64)
    program.config_ld(source)
    program.config_st(output, activation=activation, scale=scale)
    program.config_norm(**constants)
    for top in range(0, len(x), 2):
        for column in range(0, width, dim):
            program.mvin(source.address_of(top, column), acc(column), min(dim, width - column), 2)
        for early, last in [*PASSES[activation], (None, None)]:
            pieces = [(row, column) for column in range(0, width, chunk) for row in range(2)]
            for row, column in pieces if last else sorted(pieces):
                local = acc(column + row, norm=last if column + chunk >= width else early)
                target = (untouched if last else output).address_of(top + row, column)
                program.config_norm(row)
                program.mvout(target, local, min(chunk, width - column), 1)
        program.fence()
    machine.run(program)
    assert (untouched.numpy() == 77).all()
    return output.numpy()


def inputs(dim, limit):
    random = np.random.default_rng([dim, limit])
    return random.integers(-limit, limit, (6, 3 * dim + 3), np.int32)


def scaled(values, scale):
    return np.clip(np.rint(values.astype(np.float32) * np.float32(scale)), -128, 127)


@every_dim
@pytest.mark.parametrize("limit", [200, 2**31])
def test_igelu(dim, limit):
    x = inputs(dim, limit)
    qb, qc = int(-1.769 * math.sqrt(2) / STEP), int(-2 / (0.2888 * STEP**2))
    scale = 30 * STEP / (2 * qc)
    output = normalized(dim, x, "igelu", scale, qb=qb, qc=qc)
    erf = np.where(x < 0, -1, 1).astype(np.int32) * ((np.minimum(abs(x), -qb) + qb) ** 2 + qc)
    np.testing.assert_array_equal(output, scaled(x * (erf + qc), scale))
    if limit == 200:
        real = x * STEP * (1 + np.vectorize(math.erf)(x * STEP / math.sqrt(2))) / 2
        np.testing.assert_allclose(output / 30, real, atol=0.04)


@every_dim
@pytest.mark.parametrize("limit", [1, 3000])
def test_layernorm(dim, limit):
    x = inputs(dim, limit) - 500
    output = normalized(dim, x, "layernorm", 40.0)
    centred = x - np.trunc(x.mean(1, keepdims=True))
    deviation = np.maximum(np.floor(np.sqrt(np.floor((centred**2).mean(1, keepdims=True)))), 1)
    np.testing.assert_array_equal(output, scaled(centred, 1 / deviation.astype(np.float32) * 40))
    if limit > 1:
        real = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        np.testing.assert_allclose(output / 40, real, atol=0.02)


@every_dim
@pytest.mark.parametrize("limit", [300, 5000, 10**8])
def test_softmax(dim, limit):
    x = inputs(dim, limit) - limit
    qln2, qb, qc = int(0.693147 / STEP), int(1.353 / STEP), int(0.344 / (0.3585 * STEP**2))
    output = normalized(dim, x, "softmax", 0.9, qb=qb, qc=qc, qln2=qln2, qln2_inv=65536 // qln2)
    q = (x - x.max(1, keepdims=True)).astype(np.int64)
    z = -q * (65536 // qln2) >> 16
    powers = np.where(z < 32, (q + z * qln2 + qb) ** 2 + qc >> np.minimum(z, 32), 0)
    inverse = 127 / powers.sum(1, keepdims=True).astype(np.float32)
    np.testing.assert_array_equal(output, scaled(powers, inverse * np.float32(0.9)))
    real = np.exp(q * STEP) / np.exp(q * STEP).sum(1, keepdims=True)
    np.testing.assert_allclose(output / (127 * 0.9), real, atol=0.02)


def test_raw_stores_skip_the_normaliser_and_a_store_config_ends_softmax():
    config = Config(has_normalizations=True)
    machine, program = Machine(config), Program(config)
    x = np.arange(-128, 128, dtype=np.int32).reshape(16, 16)
    source, raw, plain = (
        machine.array(x),
        machine.alloc(x.shape, np.int32),
        machine.alloc(x.shape, np.int8),
    )
    program.config_ld(source)
    program.mvin(source, acc(0))
    program.config_st(raw, activation="softmax")
    program.mvout(raw, acc(0, full=True))
    program.config_st(plain)
    program.mvout(plain, acc(0))
    program.fence()
    machine.run(program)
    np.testing.assert_array_equal([raw.numpy(), plain.numpy()], [x, x])


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda program: program.config_norm(2), "stat_id is 2"),
        (lambda program: program.config_norm(qln2=1, qln2_inv=2**31), "qln2_inv is 2147483648"),
        (lambda program: program.acc(0, norm="median"), "'inv_sum_exp' or None"),
        (lambda program: program.config_ex(activation="igelu"), "'relu' or None"),
    ],
)
def test_a_bad_argument_is_named_and_adds_no_command(mistake, words):
    program = Program()
    with pytest.raises(GemminiError, match=words):
        mistake(program)
    assert len(program) == 0
