"""Each pass against the evaluator, on seeded random graphs; and the simulator against the last."""

from dataclasses import replace

import numpy as np
import pytest

import gemmini_kernels as gk
from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph import pipeline
from gemmini_kernels._graph.network import Model
from gemmini_sim import Config
from tests.graph.random_graphs import Maker
from tests.onnx.models import cosine

PASSES = pipeline.SIMPLIFYING + pipeline.placing("int8")
SEEDS = range(12)


def in_layers(maker):
    """A graph in which each layer reads the evaluator's results, so that it inherits no error."""
    arrays = g.evaluate(maker.quantized, {maker.x: maker.data})
    given = {x: g.placeholder(f"q{n}", x.shape, x.dtype) for n, x in enumerate(maker.quantized)}
    new = {}
    for node in g.ordered(maker.quantized):
        inputs = tuple(given.get(each) or new[each] for each in node.inputs)
        new[node] = replace(node, inputs=inputs) if inputs else node
    inputs = {"x": maker.x} | {each.op.name: each for each in given.values()}
    outputs = {f"y{n}": new[x] for n, x in enumerate(maker.quantized)}
    data = dict(zip(inputs, [maker.data, *arrays], strict=True))
    return g.Graph(inputs, outputs), data, dict(zip(outputs, arrays, strict=True))


@pytest.mark.parametrize("seed", range(60))
def test_after_every_pass_each_layer_is_within_one_step(seed):
    maker = Maker(seed, quantizes=True)
    maker.graph(6)
    graph, data, expected = in_layers(maker)
    for each in PASSES:
        graph = each(graph)
        for name, found in graph.evaluate(data).items():
            assert (found.shape, found.dtype) == (expected[name].shape, expected[name].dtype)
            assert np.abs(found.astype(int) - expected[name]).max() <= 1, f"{name} of\n{graph}"
    assert any(isinstance(node.op, g.OnArray) for node in graph.nodes)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_simulator_gives_the_placed_graphs_values(seed):
    maker = Maker(seed, quantizes=True)
    graph, data = maker.graph(5), {"x": maker.data}
    config = Config(dim=maker.pick(8, 16))
    result = gk.run_network(Model(name="random", graph=graph), config, budget=0, inputs=data)
    np.testing.assert_array_equal(
        result.outputs["y"], pipeline.run(graph, PASSES).evaluate(data)["y"]
    )
    assert cosine(result.outputs["y"], graph.evaluate(data)["y"]) > 0.99


@pytest.mark.parametrize("seed", SEEDS)
def test_a_float_graph_keeps_its_values_until_it_is_quantised(seed, tmp_path):
    maker = Maker(seed, quantizes=False)
    graph, data = maker.graph(4), {"x": maker.data}
    expected = graph.evaluate(data)["y"]
    for count in range(1, len(PASSES) + 1):
        found = pipeline.run(graph, PASSES[:count]).evaluate(data)["y"]
        np.testing.assert_allclose(found, expected, atol=1e-5)
    model = Model(name="random", graph=graph, samples=[data])
    result = gk.run_network(model, budget=0, inputs=data)
    assert result.accelerator_macs == result.macs
    assert cosine(result.outputs["y"], expected) == pytest.approx(
        result.accuracy.outputs["y"]["cosine"]
    )
    assert cosine(result.outputs["y"], expected) > 0.995
    gk.save_quantized(model, tmp_path / "saved.onnx")
    saved = gk.load_network(tmp_path / "saved.onnx")
    again = gk.run_network(saved, budget=0, inputs=data, check=True)
    np.testing.assert_array_equal(again.outputs["y"], result.outputs["y"])
    assert (again.cycles, again.verified) == (result.cycles, True)


@pytest.mark.parametrize(("preset", "error"), [("fp32", 1e-5), ("fp16", 0.01), ("bf16", 0.05)])
@pytest.mark.parametrize("seed", range(4))
def test_a_float_array_runs_a_float_graph(seed, preset, error):
    maker = Maker(seed, quantizes=False)
    graph, data = maker.graph(4), {"x": maker.data}
    model, expected = Model(name="random", graph=graph), graph.evaluate(data)["y"]
    result = gk.run_network(model, Config.preset(preset), budget=0, inputs=data)
    assert result.accelerator_macs == result.macs > 0
    assert np.linalg.norm(result.outputs["y"] - expected) <= error * np.linalg.norm(expected)
    assert (result.accuracy is None) == (preset == "fp32")


def test_a_graph_prints_after_each_pass():
    x = g.placeholder("x", (4, 8), "int8")
    with g.labelled(g.Label("fc", "MatMul")):
        sums = g.matmul(x.astype("int32"), g.constant(np.ones((8, 2)), "int8").astype("int32"))
        y = g.clip(g.apply("round", sums.astype("float32") * 0.25), 0, 127).astype("int8")
    assert str(pipeline.run(g.Graph({"x": x}, {"y": y}), PASSES)).splitlines() == [
        "%0: int8[4, 8] = Input(name='x')",
        "%1: int8[8, 2] = Constant",
        "%2: int8[4, 2] = OnArray(op=MatMul(), scales=(0.25,), relu=True, pool=None) %0 %1 0  # fc",
        "y = %2",
    ]
