import csv
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_kernels import load_network, run_network
from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.assemble import assemble
from gemmini_kernels._graph.network import Model
from gemmini_kernels._graph.options import Options
from gemmini_kernels._graph.program import Program
from gemmini_kernels._operators import reference
from gemmini_kernels._operators.add import Add
from gemmini_kernels._operators.average_pool import AveragePool, GlobalAveragePool
from gemmini_kernels._operators.conv.choices import Conv
from gemmini_kernels._operators.matmul.schedule import Matmul
from gemmini_kernels._operators.windows import Window
from gemmini_kernels._runner.connected import run_connected
from gemmini_kernels._runner.result import shares_between
from gemmini_sim import Config, GemminiError, Machine
from tests.conftest import TIMED_RECORDINGS

RANDOM = np.random.default_rng(5)
SHAPE, SAME = (1, 6, 6, 20), Window.of(3, 1, 1)
X, W, FC = (RANDOM.integers(-99, 99, s, np.int8) for s in (SHAPE, (3, 3, 20, 20), (20, 10)))


def run(program, values=True, **inputs):
    options = Options(config=Config(), values=values, budget=0)
    return run_connected(program, (), options, inputs, lambda *_: None)


def residual_network():
    network = Program("small")
    x = y = network.input("x", SHAPE)
    conv = Conv(size=(6, 6), cin=20, cout=20, window=SAME, scale=0.002)
    for name in "first", "second":
        network.layer(name, "conv2d")
        y = network.operator(conv, [y, network.constant("w", W.shape, load=lambda: W)], SHAPE)
    network.layer("add", "add")
    y = network.operator(Add(shape=SHAPE), [x, y], SHAPE)
    network.layer("pools", "pool")
    y = network.operator(AveragePool.of(SHAPE, SAME), [y], SHAPE)
    y = network.operator(GlobalAveragePool.of(SHAPE), [y], (1, 1, 1, 20))
    network.layer("flatten", "reshape")
    network.layer("fc", "matmul")
    dense = Matmul(m=1, n=10, k=20, dtype="int32")
    y = network.operator(
        dense,
        [y.reshape((1, 20)), network.constant("fc", FC.shape, load=lambda: FC)],
        (1, 10),
        "int32",
    )
    network.layer("to float", "cast")
    y = network.host(
        lambda a: gc.compute((2, 5), lambda i, j: a[i, j].astype("float32") * 0.5, "half"),
        [y.reshape((2, 5))],
    )
    network.output("y", y)
    network.output("x again", x.reshape((720,)))
    return network


@pytest.fixture(scope="module")
def result():
    return run(residual_network(), x=X)


def test_a_connected_network_gives_numpys_values(result):
    y = reference.conv2d(reference.conv2d(X, W, SAME, scale=0.002), W, SAME, scale=0.002)
    y = reference.global_average_pool2d(reference.average_pool2d(reference.add(X, y), SAME))
    expected = reference.matmul(y, FC, dtype="int32").reshape(2, 5) * 0.5
    assert expected.any()
    assert (result.outputs["y"] == expected).all()
    assert (result.outputs["x again"] == X.ravel()).all()
    assert result.hazards == []


def test_the_layers_add_up(result):
    assert sum(each.cycles for each in result.layers) == result.cycles
    assert sum(e.loaded_bytes for e in result.layers) == result.report.traffic["loaded_bytes"]
    places = [each.runs_on for each in result.layers]
    assert places == ["accelerator"] * 4 + ["none", "accelerator", "host"]
    assert [each.cycles > 0 for each in result.layers] == [each != "none" for each in places]
    assert result.layers[0].stored_bytes == 720


def test_timing_alone_gives_the_same_layers(result):
    assert run(residual_network(), values=False).layers == result.layers


def test_layers_of_one_shape_share_a_function():
    options = Options(config=Config(), budget=0)
    first, second, *_ = assemble(residual_network(), options, lambda *_: None).module.entry.body
    assert first.name == second.name


@pytest.mark.parametrize("groups", [1, 4, 20])
def test_weights_that_are_inputs_are_packed_by_the_host(groups):
    network, weights = Program("packed"), W[:, :, : 20 // groups]
    network.layer("conv", "conv2d")
    conv = Conv(size=(6, 6), cin=20, cout=20, window=SAME, groups=groups, scale=0.004)
    operands = network.input("x", SHAPE), network.input("w", weights.shape)
    network.output("y", network.operator(conv, operands, SHAPE))
    result = run(network, x=X, w=weights)
    assert (result.outputs["y"] == reference.conv2d(X, weights, SAME, scale=0.004)).all()
    assert result.layers[0].runs_on == "both"


@pytest.mark.parametrize(
    ("inputs", "message"),
    [({"z": X}, "no input 'z'"), ({"x": X[0]}, "must be .1, 6"), ({"x": X * 1.0}, "hold int8")],
)
def test_a_wrong_input_is_named(inputs, message):
    x = g.placeholder("x", SHAPE, "int8")
    with pytest.raises(GemminiError, match=message):
        run_network(Model(name="copy", graph=g.Graph({"x": x}, {"y": x})), inputs=inputs)


@pytest.mark.parametrize(
    ("name", "count", "macs"),
    [
        ("resnet50", 54, 4_089_184_256),
        ("mobilenetv2", 53, 300_774_272),
        ("bert-base", 96, 12 * 128 * 768 * (12 * 768 + 2 * 128)),
    ],
)
def test_the_built_in_lists(name, count, macs):
    network = load_network(name)
    assert (len(network.layers), network.macs) == (count, macs)


def test_resnet50_has_the_layers_that_were_run_on_the_rtl():
    expected = Counter()
    for row in csv.DictReader((TIMED_RECORDINGS / "vendor-layers.csv").read_text().splitlines()):
        if row["network"] == "resnet50":
            expected[row["arguments"].partition(" --bias")[0].partition(" --pad")[0]] += int(
                row["count"]
            )

    def words(p):
        if isinstance(p, Matmul):
            return f"matmul {p.m} {p.n} {p.k}"
        sizes = f"--size {p.size[0]} --cin {p.cin} --cout {p.cout}"
        return f"conv {sizes} --kernel {p.window.size[0]} --stride {p.window.stride[0]}"

    assert Counter(words(e.steps[0].work) for e in load_network("resnet50").layers) == expected


def test_no_layer_has_negative_cycles():
    """Later traffic can make earlier commands end sooner than they would have alone."""
    start = Machine().report()
    marks = [replace(start, cycles=cycles) for cycles in (0, 116, 100, 130)]
    assert [each.cycles for each in shares_between(Options(config=Config()), marks)] == [100, 0, 30]
