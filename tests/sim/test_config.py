"""Presets, the configurations that are refused, and that the others run."""

import random
from dataclasses import fields

import numpy as np
import pytest

from gemmini_sim import Config, ConfigWarning, GemminiError, Machine, Program


@pytest.mark.parametrize(
    ("name", "dim", "element_bytes"),
    [
        ("default", 16, 1),
        ("chipyard", 16, 1),
        ("lean", 16, 1),
        ("fp32", 4, 4),
        ("bf16", 4, 2),
        ("fp16", 4, 2),
    ],
)
def test_presets_have_upstreams_capacities(name, dim, element_bytes):
    config = Config.preset(name)
    assert config.dim == dim
    assert config.scratchpad_rows * dim * element_bytes == 256 * 1024
    assert config.accumulator_rows * dim * 4 == 64 * 1024


@pytest.mark.parametrize(
    ("settings", "rule"),
    [
        ({"scratchpad_bank_rows": 6144}, "rows per bank must be a power of two"),
        ({"dim": 12}, "power of two"),
        ({"dim": 10**5000}, "from 4 to 64"),
        ({"accumulator_bank_rows": 8}, "at least dim rows"),
        ({"dma_max_bytes": 16, "dma_bus_bytes": 32}, "cannot exceed"),
        ({"element": "uint8"}, "'uint8'; it must be int8 or fp32 or bf16"),
        ({"has_normalizations": 1}, "true or false"),
        ({"has_normalizations": True, "element": "fp32"}, "needs int8"),
        ({"dim": 4, "tile_rows": 8}, "cannot exceed dim"),
        ({"element": "fp32", "dataflow": "ws", "tile_rows": 2}, "adds in a tree"),
        ({"has_d_operand": False}, "one dataflow"),
        ({"scratchpad_bank_rows": 1 << 20}, "the simulator holds"),
        ({"dim": 64, "element": "fp32", "scratchpad_bank_rows": 1 << 18}, "256 MiB"),
    ],
)
def test_an_impossible_config_is_refused_with_its_rule(settings, rule):
    with pytest.raises(GemminiError, match=rule):
        Config(**settings)


@pytest.mark.parametrize("element", ["bf16", "fp16"])
def test_an_array_that_upstream_builds_wrongly_is_warned_of(element):
    with pytest.warns(ConfigWarning, match="computes garbage"):
        Config.preset(element).replace(dataflow="both")


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ({}, []),
        ({"dram_latency": 8, "dim": 8, "has_max_pool": False}, []),
        ({"dram_latency": 100, "hardware_version": "master"}, []),
        ({"dram_latency": 7}, ["dram_latency"]),
        ({"dram_latency": 101, "dim": 64}, ["dim", "dram_latency"]),
        ({"dataflow": "os"}, ["dataflow"]),
        ({"store_queue_entries": 4}, ["store_queue_entries"]),
    ],
)
def test_a_report_names_the_parameters_that_are_extrapolated(settings, names):
    report = Machine(Config(**settings)).report()
    assert report.to_dict()["extrapolated"] is bool(names)
    assert report.to_dict()["extrapolated_parameters"] == names
    assert ("extrapolated" in str(report)) is bool(names)
    assert all(name in str(report) for name in names)
    assert Machine(Config(**settings), timing=False).report().extrapolated is None


def random_config(pick):
    """A legal int8 configuration, with each quantity at one of its limits half of the time."""
    while True:
        settings = {}
        for setting in fields(Config):
            if "range" in setting.metadata:
                least, most = setting.metadata["range"]
                powers = [n for n in (1 << bits for bits in range(21)) if least <= n <= most]
                between = pick.choice(powers)
                if not setting.metadata["power_of_two"]:
                    between = pick.randint(least, between)
                settings[setting.name] = pick.choice([least, most, between, between])
        settings["hardware_version"] = pick.choice(["v0.7.2", "master"])
        try:
            config = Config(**settings | {"array_output_bits": pick.randint(14, 32)})
        except GemminiError:
            continue
        if config.scratchpad_rows >= 2 * config.dim:
            return config


def check_tile_products(config, pick, tiles=12):
    """Multiply pairs of tiles at random local rows and DRAM alignments, with no fence between."""
    machine, program, dim = Machine(config), Program(config), config.dim
    skew, dataflow = pick.choice([0, 0, 5]), pick.choice(["ws", "os"])
    a, b = np.random.default_rng(0).integers(-9, 9, (2, tiles, dim, dim + skew), np.int8)
    left, right = machine.array(a), machine.array(b)
    out = machine.alloc((tiles, dim, dim), np.int32)
    program.config_ex(dataflow)
    program.config_ld(left)
    program.config_st(out)
    for tile in range(tiles):
        a_row, b_row = pick.sample(range(0, config.scratchpad_rows, dim), 2)
        c_row, offset = pick.randrange(0, config.accumulator_rows, dim), tile * a[0].size + skew
        program.mvin(left.address + offset, a_row)
        program.mvin(right.address + offset, b_row)
        weights, streamed = (b_row, 0xFFFF_FFFF)[:: 1 if dataflow == "ws" else -1]
        program.preload(weights, Program.acc(c_row))
        program.compute_preloaded(a_row, streamed)
        program.mvout(out.address + tile * 4 * dim**2, Program.acc(c_row, full=True))
    program.fence()
    report = machine.run(program)
    assert np.array_equal(out[:], a[..., skew:].astype(np.int32) @ b[..., skew:])
    assert report.macs == tiles * dim**3
    assert report.traffic["loaded_bytes"] == 2 * tiles * dim**2
    assert report.traffic["dram_read_bytes"] >= 2 * tiles * dim**2
    for spent in report.units.values():
        assert sum(spent.values()) == report.cycles
        assert min(spent.values()) >= 0
    port = report.traffic["dram_read_bytes"] // config.dram_bus_bytes
    bus = report.traffic["stored_bytes"] // config.dma_bus_bytes
    assert report.cycles >= max(tiles * dim, config.dram_latency, port, bus)
    requests = report.traffic["l2_hits"] + report.traffic["l2_misses"]
    assert report.cycles <= requests * (2 * config.dram_latency + 100)


@pytest.mark.parametrize("seed", range(40))
def test_a_legal_config_runs(seed):
    pick = random.Random(seed)
    check_tile_products(random_config(pick), pick)
