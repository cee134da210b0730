"""Float models: calibrating, saving and checking them."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import gemmini_kernels as gk
from gemmini_cli import main
from gemmini_kernels._graph.place import store
from gemmini_sim import Config, GemminiError
from tests.onnx.models import Graph, cosine, quantize, reference
from tests.onnx.test_quantized import attention, bottleneck, decoder, small_cnn


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command line beside model.onnx, whose batch is dynamic; x.npy; and samples.npy."""
    monkeypatch.chdir(tmp_path)
    g = Graph()
    model = g.model(small_cnn(g))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.save(onnx.shape_inference.infer_shapes(model), "model.onnx")
    np.save("x.npy", g.normal(2, 3, 12, 12))
    np.save("samples.npy", g.normal(7, 3, 12, 12).astype(np.float64))

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return stop.value.code, *capsys.readouterr()

    return run


def test_a_calibrated_model_gives_outputs_and_their_error(cli):
    code, out, _ = cli(
        "net model.onnx --budget 0 --calibrate samples.npy --input x.npy -o y.npy --json"
    )
    ((name, exact),) = reference("model.onnx", {"x0": np.load("x.npy")}).items()
    fields, found = json.loads(out), np.load("y.npy")
    assert (code, fields["accelerator_macs"]) == (0, fields["macs"])
    assert cosine(found, exact) > 0.999
    figures = fields["accuracy"]["outputs"][name]
    assert figures["largest_error"] == pytest.approx(np.abs(found - exact).max(), abs=1e-6)
    assert "stem" in [each["name"] for each in fields["accuracy"]["layers"]]


def test_an_input_alone_calibrates_and_says_so(cli):
    code, out, _ = cli("net model.onnx --budget 0 --input x.npy -o y.npy")
    assert (code, np.load("y.npy").shape) == (0, (2, 10))
    assert "calibrated on its input alone" in out


def test_the_saved_model_is_the_one_that_runs(cli):
    assert cli("quantize model.onnx --calibrate samples.npy -o q.onnx")[0] == 0
    onnx.checker.check_model("q.onnx", full_check=True)
    np.save("first.npy", np.load("samples.npy")[:1].astype(np.float32))
    ours = json.loads(cli("net model.onnx --budget 0 --calibrate samples.npy -o a.npy --json")[1])
    saved = json.loads(cli("net q.onnx --budget 0 --input first.npy -o b.npy --json --check")[1])
    np.testing.assert_array_equal(np.load("a.npy"), np.load("b.npy"))
    assert (saved["cycles"], saved["verified"]) == (ours["cycles"], True)
    swept = cli(
        "sweep model.onnx --budget 0 --calibrate samples.npy --set dim=16 --workers 1 --json"
    )
    assert json.loads(swept[1])["points"][0]["cycles"] == ours["cycles"]
    assert cli("compile model.onnx --budget 0 --calibrate samples.npy -o m.c")[0] == 0
    assert "float *out_" in Path("m.h").read_text()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("quantize model.onnx -o q.onnx", "--calibrate"),
        ("quantize model.onnx --calibrate samples.npy -o model.onnx", "same file"),
        ("quantize model.onnx --calibrate samples.npy -o samples.npy", "same file"),
        ("net model.onnx --shape 1x3x12x12 -o y.npy", "--calibrate"),
        ("net model.onnx --shape 1x3x12x12 --check", "--calibrate"),
        ("net model.onnx --calibrate samples.npy --config fp32", "needs no calibration"),
        ("net model.onnx --calibrate y=samples.npy", "no input 'y'"),
        ("net model.onnx --input x.npy --entry main", "not MLIR"),
        ("net resnet50 --calibrate samples.npy", "list of layers"),
        ("net resnet50 --check", "only an ONNX model"),
    ],
)
def test_bad_options(cli, line, words):
    code, _, error = cli(line)
    assert (code, words in error) == (2, True), error


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: x[..., 1:], "must be samples of"),
        (lambda x: x.astype(np.uint8), "holds uint8"),
        (lambda x: x * np.nan, "infinity or NaN"),
        (lambda x: x[:0], "empty"),
    ],
)
def test_bad_samples(change, words, tmp_path):
    g = Graph()
    path = g.save(small_cnn(g), tmp_path)
    with pytest.raises(GemminiError, match=words):
        gk.load_network(path, calibrate=change(g.normal(3, 3, 12, 12)))


@pytest.mark.parametrize("preset", ["default", "lean"])
@pytest.mark.parametrize("build", [bottleneck, decoder, attention])
def test_each_kind_of_model_is_calibrated_and_checked(build, preset, tmp_path):
    g = Graph()
    path = g.save(output := build(g), tmp_path)
    network = gk.load_network(path, calibrate=g.feeds)
    result = gk.run_network(network, Config.preset(preset), budget=0, check=True)
    assert (result.verified, result.accelerator_macs) == (True, result.macs), result.notes
    assert cosine(result.outputs[output], reference(path, g.feeds)[output]) > 0.995


def test_a_check_finds_the_layer_that_is_wrong(tmp_path, monkeypatch):
    g = Graph()
    path = quantize(g.save(small_cnn(g), tmp_path), [g.feeds], "QDQ", "QInt8")
    stored = store.Sums.stored

    def without_bias(sums, bias, paths=()):
        is_depthwise = getattr(sums.op, "groups", 1) > 1
        return stored(sums, None if is_depthwise else bias, paths)

    monkeypatch.setattr(store.Sums, "stored", without_bias)
    result = gk.run_network(gk.load_network(path), budget=0, inputs=g.feeds, check=True)
    assert result.verified is False
    assert [row["layer"] for row in result.checked if not row["agrees"]] == ["depthwise"]


def test_a_float_array_is_checked_too(tmp_path):
    g = Graph()
    network = gk.load_network(g.save(bottleneck(g), tmp_path))
    result = gk.run_network(network, Config.preset("fp32"), budget=0, check=True)
    assert (result.verified, result.accelerator_macs) == (True, result.macs)
    assert len(result.checked) == 8
