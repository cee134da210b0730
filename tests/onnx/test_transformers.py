"""Small encoders and decoders, spelled in several ways, as floats and quantised."""

import numpy as np
import pytest

import gemmini_kernels as gk
from gemmini_sim import Config, GemminiError
from tests.onnx.models import Graph, cosine, reference, simulate

TOKENS, WIDTH, HEADS = 16, 64, 2
NORMALIZER = Config(has_normalizations=True)
MICROSOFT = {"domain": "com.microsoft"}


def dense(g, x, rows=WIDTH, columns=WIDTH):
    return g.Add(g.MatMul(x, g.normal(rows, columns, scale=rows**-0.5)), g.normal(columns) / 8)


def heads(g, x, order=(0, 2, 1, 3)):
    return g.Transpose(g.Reshape(x, [1, -1, HEADS, WIDTH // HEADS]), perm=order)


def merged(g, x):
    return g.Reshape(g.Transpose(x, perm=[0, 2, 1, 3]), [1, -1, WIDTH])


def norm(g, x, skip, style):
    gain, bias = 1 + g.normal(WIDTH) / 8, g.normal(WIDTH) / 8
    if style == "fused":
        return g.SkipLayerNormalization(x, skip, gain, bias, epsilon=1e-5, **MICROSOFT)
    x = g.Add(x, skip)
    if style == "single":
        return g.LayerNormalization(x, gain, bias)
    centred = g.Sub(x, g.ReduceMean(x, [-1]))
    deviation = g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), [-1]), 1e-5))
    return g.Add(g.Mul(g.Div(centred, deviation), gain), bias)


def gelu(g, x, style):
    if style == "spelled":
        return g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, 2**0.5)), 1.0)), 0.5)
    return g.Gelu(x, **MICROSOFT if style == "fused" else {})


def attend(g, x, mask, style):
    q, k, v = (dense(g, x) for _ in range(3))
    if style == "fused":
        return g.MultiHeadAttention(q, k, v, None, g.Cast(mask, to=6), num_heads=HEADS, **MICROSOFT)
    scores = g.Div(g.MatMul(heads(g, q), heads(g, k, (0, 2, 3, 1))), (WIDTH / HEADS) ** 0.5)
    scores = g.Add(scores, g.Mul(g.Sub(1.0, g.Cast(g.Unsqueeze(mask, [1, 2]), to=1)), -3e38))
    if style == "single":
        return merged(g, g.MatMul(g.Softmax(scores), heads(g, v)))
    powers = g.Exp(g.Sub(scores, g.ReduceMax(scores, [-1])))
    return merged(g, g.MatMul(g.Div(powers, g.ReduceSum(powers, [-1])), heads(g, v)))


def encoder(g, style, real=11):
    ids = g.input(g.random.integers(0, 50, (1, TOKENS)))
    mask = g.input(np.int64([np.arange(TOKENS) < real]))
    x = norm(g, g.Gather(g.normal(50, WIDTH), ids), g.normal(1, TOKENS, WIDTH), style)
    x = norm(g, dense(g, attend(g, x, mask, style)), x, style)
    return norm(g, dense(g, gelu(g, dense(g, x, WIDTH, 128), style), 128), x, style)


def decoder_step(g):
    """One token after seven, with rotary positions, RMS norms and a gated SiLU."""
    x, past = g.input(1, 1, WIDTH), [g.input(1, HEADS, 7, WIDTH // HEADS) for _ in range(2)]
    position, angles = g.input(np.int64([[7]])), g.normal(8, WIDTH // HEADS // 2)
    y = g.RMSNormalization(x, 1 + g.normal(WIDTH) / 8)
    q, k, v = (heads(g, dense(g, y)) for _ in range(3))
    q, k = (g.RotaryEmbedding(each, np.cos(angles), np.sin(angles), position) for each in (q, k))
    y, keys, values = g.Attention(q, k, v, None, *past, outputs=3)
    y = g.RMSNormalization(x := g.Add(x, dense(g, merged(g, y))), 1 + g.normal(WIDTH) / 8)
    gate = dense(g, y)
    return [g.Add(x, dense(g, g.Mul(g.Mul(gate, g.Sigmoid(gate)), dense(g, y)))), keys, values]


def quantised(path, feeds, config=None):
    result = gk.run_network(gk.load_network(path, calibrate=feeds), config, budget=0, inputs=feeds)
    assert not result.hazards
    assert result.accelerator_macs == result.macs
    return result


@pytest.mark.parametrize("style", ["single", "spelled", "fused"])
def test_an_encoder_is_recognised_however_it_is_spelled(style, tmp_path):
    g = Graph()
    path = g.save(output := encoder(g, style), tmp_path)
    exact = reference(path, g.feeds)[output]
    floats = simulate(path, g.feeds, Config.preset("fp32")).outputs[output]
    np.testing.assert_allclose(floats, exact, atol=1e-4)
    stock, normalised = (quantised(path, g.feeds, config) for config in (None, NORMALIZER))
    for result in stock, normalised:
        assert cosine(result.outputs[output][:, :11], exact[:, :11]) > 0.995
    assert normalised.report.host_function_cycles < stock.report.host_function_cycles / 2


@pytest.mark.parametrize("config", [Config(), NORMALIZER, Config.preset("lean")])
def test_padding_tokens_change_nothing(config, tmp_path):
    g = Graph()
    network = gk.load_network(g.save(output := encoder(g, "single"), tmp_path), calibrate=g.feeds)
    other = g.feeds | {"x0": np.where(g.feeds["x1"], g.feeds["x0"], 49 - g.feeds["x0"])}
    a, b = (gk.run_network(network, config, budget=0, inputs=x) for x in (g.feeds, other))
    np.testing.assert_array_equal(a.outputs[output][:, :11], b.outputs[output][:, :11])
    assert not np.array_equal(a.outputs[output], b.outputs[output])


def test_a_decoder_s_step_with_past_keys_and_values(tmp_path):
    g = Graph(opset=23)
    path = g.save(decoder_step(g), tmp_path)
    floats, rounded = simulate(path, g.feeds, Config.preset("fp32")), quantised(path, g.feeds)
    for name, exact in reference(path, g.feeds).items():
        np.testing.assert_allclose(floats.outputs[name], exact, atol=1e-4)
        assert cosine(rounded.outputs[name], exact) > 0.998


def test_a_model_for_the_stock_build_is_checked_but_not_one_for_the_normaliser(tmp_path):
    g = Graph()
    network = gk.load_network(g.save(encoder(g, "single"), tmp_path), calibrate=g.feeds)
    assert gk.run_network(network, budget=0, inputs=g.feeds, check=True).verified
    with pytest.raises(GemminiError, match="normaliser"):
        gk.run_network(network, NORMALIZER, budget=0, inputs=g.feeds, check=True)


def test_onnxruntime_s_other_fused_operators(tmp_path):
    g = Graph()
    ids, kinds = (g.input(g.random.integers(0, n, (1, TOKENS), np.int32)) for n in (50, 2))
    tables = (g.normal(n, WIDTH) for n in (50, TOKENS, 2))
    mask = g.input(np.int32([np.arange(TOKENS) < 11]))
    x, lengths = g.EmbedLayerNormalization(
        ids, kinds, *tables, g.normal(WIDTH), g.normal(WIDTH), mask, outputs=2, **MICROSOFT
    )
    weights = g.normal(WIDTH, 3 * WIDTH) / 8
    y = g.Attention(x, weights, g.normal(3 * WIDTH), lengths, num_heads=HEADS, **MICROSOFT)
    y = g.SkipSimplifiedLayerNormalization(y, x, g.normal(WIDTH), epsilon=1e-5, **MICROSOFT)
    y = g.FusedMatMul(y, g.normal(WIDTH, WIDTH), transB=1, alpha=0.125, **MICROSOFT)
    outputs = [g.BiasGelu(y, g.normal(WIDTH), **MICROSOFT), g.QuickGelu(y, **MICROSOFT)]
    path = g.save([*outputs, g.FastGelu(y, g.normal(WIDTH), **MICROSOFT)], tmp_path)
    found = simulate(path, g.feeds, Config.preset("fp32")).outputs
    for name, exact in reference(path, g.feeds).items():
        np.testing.assert_allclose(found[name], exact, atol=1e-4)
