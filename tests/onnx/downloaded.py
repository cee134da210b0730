"""Published models against onnxruntime. It downloads them, so `make test` leaves it out.

Run it with `make test-models`.
"""

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from skimage import data, transform
from tokenizers import Padding, Tokenizer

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

MACS = 1_814_073_344
CATS = range(281, 286)
"""ImageNet's classes of the domestic cat."""
MINILM = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "The ferry leaves the harbour at seven, unless the wind is too strong.",
    "How do I reset the password of my account?",
    "Prices rose by 3.2% in March, mostly because rents and fuel cost more than a year ago.",
    "Stir the onions over a low flame until they are soft, then add the rice and a cup of stock.",
    "A cache keeps recently used data close to the processor.",
    "She had never seen snow before that winter, and she stood outside for an hour to watch it.",
    "The committee will vote on the new bridge next week.",
    "Which planet has the most moons?",
    "Take one tablet twice a day with water, and see a doctor if the fever lasts.",
]


def photograph(pixels):
    """Its middle square, as the model was trained to see it."""
    side = min(pixels.shape[:2])
    top, left = ((size - side) // 2 for size in pixels.shape[:2])
    square = transform.resize(pixels[top : top + side, left : left + side], (224, 224))
    normal = (square - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return {"x0": np.ascontiguousarray(normal.transpose(2, 0, 1)[None], np.float32)}


def build(weights):
    g = Graph()

    def conv(x, name, norm, stride=1):
        """With its batch norm folded in, as exporters do."""
        kernel = weights[f"{name}.weight"]
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain
        pads, kernel = [kernel.shape[2] // 2] * 4, kernel * gain[:, None, None, None]
        return g.Conv(x, kernel, bias, name=name, strides=[stride] * 2, pads=pads)

    x = g.Relu(conv(g.input(1, 3, 224, 224), "conv1", "bn1", 2))
    x = g.MaxPool(x, name="maxpool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{stage}.{n}" for stage in range(1, 5) for n in range(2)):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = g.Relu(conv(x, f"{block}.conv1", f"{block}.bn1", 1 + shrinks))
        y = conv(y, f"{block}.conv2", f"{block}.bn2")
        x = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = g.Relu(g.Add(y, x, name=f"{block}.add"))
    x = g.Flatten(g.GlobalAveragePool(x, name="pool"))
    return g, g.Gemm(x, weights["fc.weight"], weights["fc.bias"], name="fc", transB=1)


@pytest.fixture(scope="module")
def float_model(tmp_path_factory):
    graph, logits = build(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return graph.save(logits, tmp_path_factory.mktemp("resnet18"))


@pytest.mark.parametrize(
    ("form", "activations", "per_channel"),
    [
        ("QDQ", "QInt8", False),
        ("QDQ", "QUInt8", True),
        ("QOperator", "QUInt8", False),
        ("QOperator", "QUInt8", True),
    ],
)
def test_resnet18(float_model, form, activations, per_channel):
    samples = data.astronaut(), data.coffee(), data.rocket(), data.immunohistochemistry()
    path = quantize(
        float_model, map(photograph, samples), form, activations, per_channel=per_channel
    )
    cat = photograph(data.chelsea())

    result = simulate(path, cat)
    ((name, logits),) = result.outputs.items()
    similarity = cosine(logits, reference(path, cat)[name])
    share = result.accelerator_macs / result.macs

    layers, feeds, expected = cut_into_layers(path, cat)
    found = simulate(layers, feeds).outputs
    apart = {name: steps_apart(found[name], array) for name, array in expected.items()}
    everything = np.concatenate([each.ravel() for each in apart.values()])
    print(
        f"\n{form}, {activations}, per {'channel' if per_channel else 'tensor'}: "
        f"{result.cycles:,} cycles, {result.report.host_function_cycles:,} on the host; "
        f"{share:.1%} of MACs on the accelerator; cosine {similarity:.4f}; "
        f"{len(apart)} tensors at most {everything.max()} apart, {everything.mean():.3%} differ"
    )
    assert result.macs == MACS
    assert share >= 0.95
    assert len(apart) >= 32
    assert [name for name, each in apart.items() if each.max() > 1] == []
    assert similarity >= 0.99
    assert logits.argmax() in CATS


def tokenized(sentences):
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json")).compile()
    ids = np.int64([tokenizer.encode(each, padding=Padding(length=128)).ids for each in sentences])
    return {"input_ids": ids, "attention_mask": np.int64(ids != 0), "token_type_ids": 0 * ids}


def test_minilm_runs_as_its_publisher_quantised_it():
    path, feeds = hf_hub_download(MINILM, "onnx/model_quantized.onnx"), tokenized(SENTENCES[:1])
    network = gk.load_network(path, {"input_ids": (1, 128)})
    result = gk.run_network(network, budget=0, inputs=feeds)
    ((name, states),) = result.outputs.items()
    similarity = cosine(states, reference(path, feeds)[name])
    print(f"\nMiniLM: {result.cycles:,} cycles; cosine {similarity:.4f}")
    assert not result.hazards
    assert result.cycles <= 450e6
    assert similarity >= 0.999


@pytest.mark.parametrize(
    ("has_normalizations", "most_cycles", "least_cosine"), [(False, 75e6, 0.97), (True, 30e6, 0.95)]
)
def test_minilm_quantised_here(has_normalizations, most_cycles, least_cosine):
    path = hf_hub_download(MINILM, "onnx/model.onnx")
    network = gk.load_network(path, calibrate=tokenized(SENTENCES[:6]))
    config, cosines = Config(has_normalizations=has_normalizations), []
    for sentence in SENTENCES[6:]:
        feeds = tokenized([sentence])
        result = gk.run_network(network, config, budget=0, inputs=feeds)
        ((name, states),) = result.outputs.items()
        real = feeds["attention_mask"] > 0
        cosines.append(cosine(states[real].mean(0), reference(path, feeds)[name][real].mean(0)))
        assert (result.hazards, result.accelerator_macs) == ([], result.macs)
    print(f"\nMiniLM: {result.cycles:,} cycles; cosines of embeddings {np.round(cosines, 4)}")
    assert result.cycles <= most_cycles
    assert min(cosines) >= least_cosine
