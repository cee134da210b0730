"""The public classes that are built on `Frozen` remain dataclasses to their users."""

import copy
import dataclasses
import inspect
import pickle

import pytest

from gemmini_sim import Config, GemminiError, Hazard, Machine


def test_the_functions_of_dataclasses_work():
    config = dataclasses.replace(Config(), dim=8)
    assert dataclasses.asdict(config)["dim"] == 8
    assert config == Config(dim=8) == pickle.loads(pickle.dumps(config)) == copy.deepcopy(config)
    assert len({config, Config(dim=8), Config()}) == 2
    assert inspect.signature(Config).parameters["dim"].default == 16
    assert dataclasses.asdict(Machine().report())["cycles"] == 0
    with pytest.raises(GemminiError, match="power of two"):
        dataclasses.replace(config, dim=12)
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.dim = 4


def test_a_hidden_field_is_neither_shown_nor_compared():
    hazard = Hazard("kind", "error", "text", _command=3)
    assert repr(hazard) == "Hazard(kind='kind', severity='error', message='text', count=1)"
    assert hazard == Hazard("kind", "error", "text") != Hazard("kind", "error", "text", 2)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Config(16), "positional"),
        (lambda: Config(dims=16), "unexpected keyword argument 'dims'"),
        (lambda: Hazard("kind", "error"), "missing 1 required positional argument: 'message'"),
        (lambda: Hazard("kind", "error", "text", kind="other"), "multiple values"),
    ],
)
def test_wrong_arguments_are_refused(make, message):
    with pytest.raises(TypeError, match=message):
        make()
