"""Bytes and findings against the RTL of other builds than the default SoC."""

from pathlib import Path

import numpy as np
import pytest

import gemmini_kernels as gk
from benchmarks.accuracy import BUILDS
from gemmini_kernels._operators import reference
from gemmini_kernels._operators.windows import Window
from gemmini_sim import Config, HazardError, Machine, Program, replay
from gemmini_sim._config import extrapolated_parameters
from gemmini_sim._config.measured import MEASURED
from gemmini_sim._recording import read_recording
from tests.conftest import recordings_in
from tests.kernels import cases

ASSERTING = sorted((Path(__file__).parents[1] / "data" / "single_ported").glob("*.npz"))
SINGLE_PORTED = Config(accumulator_single_ported=True, dataflow="ws")
acc = Program.acc


@pytest.mark.parametrize("build", sorted(BUILDS.iterdir()), ids=lambda path: path.name)
def test_replay_gives_the_bytes_and_findings_of_the_rtl(build):
    checked = 0
    for row in recordings_in(build):
        result = replay(row["path"])
        kinds = {hazard.kind for hazard in result.report.hazards}
        assert (result.mismatched_bytes, kinds) == (0, set(row["findings"].split())), row["name"]
        checked += bool(read_recording(row["path"]).expected)
    assert checked >= 10


def test_the_measured_values_are_those_of_the_recordings():
    configs = {read_recording(path).config for path in BUILDS.glob("*/*.npz")}
    assert not any(map(extrapolated_parameters, configs))
    for name, ends in MEASURED.items():
        assert set(ends) <= {getattr(config, name) for config in configs}, name


@pytest.mark.parametrize("path", ASSERTING, ids=lambda path: path.stem)
def test_what_overflows_a_single_ported_accumulator_is_an_error(path):
    with pytest.raises(HazardError) as caught:
        replay(path, hazards="raise")
    assert caught.value.hazard.kind == "accumulator-port"
    replay(
        path, read_recording(path).config.replace(accumulator_single_ported=False), hazards="raise"
    )


@pytest.mark.parametrize(("side", "channels", "groups"), [(15, 16, 1), (7, 32, 1), (7, 32, 32)])
def test_the_compiler_spares_a_single_ported_accumulator(side, channels, groups):
    draw = cases.Draw(side)
    image, weights = (
        draw.int8(1, side, side, channels),
        draw.int8(3, 3, channels // groups, channels),
    )
    machine = Machine(SINGLE_PORTED)
    result, report = gk.conv2d(
        image, weights, padding=1, groups=groups, dtype="int32", machine=machine, budget=8
    )
    expected = reference.conv2d(image, weights, Window.of(3, 1, 1), dtype="int32")
    np.testing.assert_array_equal(result, expected)
    assert report.hazards == []


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("operator", ["matmul", "conv2d", "first_layer", "add", "normalize"])
@pytest.mark.parametrize(
    "settings",
    [{"hardware_version": "master"}, {"accumulator_single_ported": True, "tile_rows": 4}],
    ids=["master", "single_ported"],
)
def test_random_operators_are_right(settings, operator, seed):
    class Draw(cases.Draw):
        LARGEST = 40

        def config(self, dim, **more):
            return super().config(dim, **more).replace(**settings)

    assert cases.check(operator, 16, seed, Draw).report().hazards == []


@pytest.mark.parametrize("input_scale", [2**-10, 0.01, 0.5])
def test_softmax_on_master_equals_the_normaliser_of_the_earlier_version(input_scale):
    x = cases.Draw(0).int32(5, 70, limit=int(30 / input_scale))
    results = [
        gk.softmax(x, input_scale=input_scale, machine=Machine(config))[0]
        for config in (
            Config(has_normalizations=True, hardware_version=version)
            for version in ("v0.7.2", "master")
        )
    ]
    np.testing.assert_array_equal(*results)
    assert results[0].any()


@pytest.mark.parametrize(
    ("sets", "between", "is_race"),
    [
        ((1, 0), lambda _: None, True),
        ((0, 1), lambda _: None, False),
        ((1, 1), lambda _: None, False),
        ((1, 0), Program.fence, False),
        ((1, 0), lambda p: p.mvout(1 << 32, acc(0, norm="max"), rows=1), False),
    ],
)
def test_a_row_of_the_first_set_can_overtake_one_of_the_second(sets, between, is_race):
    config = Config(has_normalizations=True)
    program = Program(config)
    program.config_ld(0)
    program.config_st(16)
    program.mvin(0, acc(0))
    for row, number in enumerate(sets):
        program.config_norm(number)
        program.mvout((1 << 32) + 16 * row, acc(row), rows=1)
        between(program)
    hazards = Machine(config, hazards="warn").run(program).hazards
    assert [hazard.kind for hazard in hazards] == ["normalizer-order"] * is_race
