"""The output-stationary sum's width, and configurations with one dataflow."""

from types import SimpleNamespace

import numpy as np
import pytest

from gemmini_sim import Config, Machine, Program
from gemmini_sim._host import simulator_of
from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.decode import selects_weight_stationary
from gemmini_sim._isa.native_config import native_config
from gemmini_sim._site import Site

GARBAGE, acc = Program.GARBAGE, Program.acc


def loaded(config, *values):
    machine, program = Machine(config, hazards="off", timing=False), Program(config)
    program.config_ld(config.dim)
    for index, value in enumerate(values):
        tile = np.full((config.dim, config.dim), value, np.int8)
        program.mvin(machine.array(tile), index * config.dim)
    program.config_ex("os")
    return machine, program


def test_threes_times_threes_plus_ones_on_dim_4():
    machine, program = loaded(Config(dim=4), 3, 3, 1)
    program.preload(8, 12)
    program.compute_preloaded(0, 4)
    machine.run(program)
    assert (machine.scratchpad[12:16] == 37).all()


@pytest.mark.parametrize(
    ("last_columns", "expected", "counts"), [(15, 507904, []), (16, -(2**19), [2])]
)
def test_a_sum_that_wraps_is_a_warning(last_columns, expected, counts):
    machine, program = loaded(Config(), -128)
    for _ in range(2):
        program.preload(GARBAGE, GARBAGE)
        program.compute_preloaded(0, 0)
        program.preload(GARBAGE, acc(0))
        program.compute_accumulated(0, 0, last_columns)
    machine.run(program)
    assert (machine.accumulator[:16] == expected).all()
    warnings = simulator_of(machine).data.warnings(
        SimpleNamespace(site=lambda _: Site("in loop k"))
    )
    assert [warning.count for warning in warnings] == counts
    for warning in warnings:
        assert (warning.kind, warning.severity) == ("os-sum-wraps", "warning")
        assert "compute_accumulated, command 6, in loop k" in warning.message


@pytest.mark.parametrize(
    ("dataflow", "expected"),
    [("both", [False, True]), ("ws", [True, True]), ("os", [False, False])],
)
def test_a_config_with_one_dataflow_ignores_the_bit(dataflow, expected):
    config = native_config(Config(dataflow=dataflow))
    words = [e.put(e.WEIGHT_STATIONARY, bit) for bit in (0, 1)]
    assert [selects_weight_stationary(config, word) for word in words] == expected


@pytest.mark.parametrize(("bits", "value"), [(20, -16_320), (21, 1_032_256)])
def test_a_ws_sum_wraps_at_the_arrays_width(bits, value):
    machine = Machine(config := Config(dim=64, array_output_bits=bits), hazards="warn")
    tile, program = machine.array(np.full((64, 64), 127, np.int8)), Program(config)
    program.config_ex("ws")
    program.config_ld(tile)
    program.mvin(tile, 0)
    program.preload(0, Program.acc(0))
    program.compute_preloaded(0)
    kinds = [each.kind for each in machine.run(program).hazards]
    assert (machine.accumulator[:64] == value).all()
    assert kinds == ["ws-sum-wraps"] * (value < 0)


@pytest.mark.parametrize("feature", ["has_load_scale", "has_store_scale"])
def test_without_a_scaler_values_pass_unscaled(feature):
    """Such a configuration's header gives 0 as the identity."""
    machine, program = Machine(Config(**{feature: False})), Program()
    data = np.arange(-128, 128).reshape(16, 16).astype(np.int8)
    source, result = machine.array(data), machine.alloc((16, 16), np.int8)
    program.config_ld(source, shrunk=True, scale=float(feature != "has_load_scale"))
    program.config_st(result, scale=float(feature != "has_store_scale"))
    program.mvin(source, Program.acc(0))
    program.mvout(result, Program.acc(0))
    program.fence()
    assert not machine.run(program).hazards
    np.testing.assert_array_equal(result.numpy(), data)
