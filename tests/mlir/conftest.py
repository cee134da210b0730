import numpy as np
import pytest

import gemmini_kernels as gk


@pytest.fixture
def load(tmp_path):
    """From a file's text to its network."""

    def load(text, **shapes):
        path = tmp_path / "model.mlir"
        path.write_text(text, encoding="utf-8")
        return gk.load_network(path, shapes)

    return load


@pytest.fixture
def run(load):
    """From a file's text and its inputs to its outputs, and the MACs on the accelerator."""

    def run(text, *arrays, **shapes):
        network = load(text, **shapes)
        inputs = dict(zip(network.inputs, map(np.asarray, arrays), strict=True))
        result = gk.run_network(network, budget=0, inputs=inputs)
        assert not result.hazards
        return *result.outputs.values(), result.accelerator_macs

    return run
