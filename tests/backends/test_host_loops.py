"""Host loops that are interleaved, split at edges or tabulated keep their results."""

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_compiler._driver import Example, Pipeline, emit_module, to_module
from gemmini_compiler._ir import Nearest
from gemmini_sim import Config, Machine

RANDOM = np.random.default_rng(0)


def module_of(source, shape, element):
    x = gc.placeholder(source.shape, source.dtype.name, "X")
    y = gc.compute(shape, lambda *index: element(x, *index), "Y")
    return to_module(gc.create_schedule(y), [x, y])


def padded_image():
    """Quantising from channels first to channels last, with a different padding on each side."""
    source = RANDOM.normal(0, 3, (3, 41, 53)).astype(np.float32)

    def element(x, i, j, c):
        inside = (i >= 1) & (i < 42) & (j >= 3) & (j < 56)
        return gc.select(inside, Nearest(x[c, i - 1, j - 3] * 20, -100, 90).astype("int8"), -7)

    image = np.rint(source * np.float32(20)).clip(-100, 90).astype(np.int8).transpose(1, 2, 0)
    expected = np.pad(image, [(1, 2), (3, 1), (0, 0)], constant_values=-7)
    return module_of(source, expected.shape, element), source, expected


def function_of_a_byte():
    source = RANDOM.integers(-128, 128, (67, 101), np.int8)

    def element(x, i, j):
        value = (x[i, j].astype("float32") - 3) * 0.25
        return value / gc.sqrt(value * value + 1)

    values = (source.astype(np.float32) - 3) * np.float32(0.25)
    return module_of(source, source.shape, element), source, values / np.sqrt(values * values + 1)


@pytest.mark.parametrize(("case", "most_cycles"), [(padded_image, 13), (function_of_a_byte, 11)])
def test_results_and_cycles(case, most_cycles, via, cli, tmp_path):
    module, source, expected = case()
    machine, pipeline = Machine(), Pipeline(Config())
    np.testing.assert_array_equal(pipeline.build(module).run_on(machine, {0: source})[1], expected)
    elf = emit_module(module, pipeline, "elf", via=via, example=Example({0: source}, {1: expected}))
    (tmp_path / "host.elf").write_bytes(elf)
    status, output, _ = cli("run", "host.elf")
    assert (status, output.splitlines()[1:]) == (0, ["verified"]), output
    cycles = int(output.split()[2])
    assert cycles < most_cycles * expected.size
    assert 0.6 * cycles < machine.report().cycles < 1.1 * cycles
