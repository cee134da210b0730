"""Memories in KiB, and a configuration written as a header or as Chisel."""

import pickle
import random
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from gemmini_sim import Config, GemminiError, run_elf
from gemmini_sim._config import format_config
from gemmini_sim._config.presets import PRESETS
from gemmini_sim._frozen import fields_of
from tests.cli.test_commands import cli

__all__ = ["cli"]


def test_a_memory_in_kib_keeps_its_size():
    stated = Config(scratchpad_kib=256, accumulator_kib=64, l2_kib=512)
    assert stated == Config() == pickle.loads(pickle.dumps(stated))
    wide = stated.replace(dim=32, l2_ways=16, scratchpad_banks=8)
    assert (wide.scratchpad_bank_rows, wide.accumulator_bank_rows, wide.l2_sets) == (1024, 256, 512)
    assert Config().replace(dim=32).scratchpad_kib == 512
    assert stated.replace(scratchpad_bank_rows=1024).replace(dim=8).scratchpad_kib == 32


def test_a_file_s_kib_hold_under_set(cli):
    Path("mine.toml").write_text("scratchpad_kib = 128\n")
    assert "scratchpad_bank_rows = 1024\n" in cli("config mine.toml --set dim=32")[1]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"scratchpad_kib": 96}, "scratchpad_kib is 96; .* power of two from 1 to 65536"),
        ({"accumulator_kib": 4, "dim": 32}, "power of two from 8 to"),
        ({"l2_kib": 0}, "l2_kib is 0"),
        ({"l2_kib": "big"}, "must be an integer"),
        ({"l2_kib": 256, "l2_sets": 1024}, "so l2_sets is 512, not 1024"),
    ],
)
def test_a_bad_size_is_refused(settings, words):
    with pytest.raises(GemminiError, match=words):
        Config().replace(**settings)


def random_config(seed):
    draw = random.Random(seed)
    config = Config.preset(draw.choice(list(PRESETS)))
    for name, field in fields_of(Config).items():
        low, high = field.metadata.get("range", (1, 1))
        values = [n for n in (low, 2 * low, 4 * low, high) if n <= high]
        value = draw.choice(
            values if "range" in field.metadata else field.metadata.get("choices", (True, False))
        )
        with suppress(GemminiError):
            config = config.replace(**{name: value})
    return config


@pytest.mark.parametrize("seed", range(40))
def test_a_header_reads_back_as_the_same_configuration(tmp_path, seed):
    config = random_config(seed)
    config.save(tmp_path / "gemmini_params.h")
    with warnings.catch_warnings(record=True, action="always") as remarks:
        assert Config.load(tmp_path / "gemmini_params.h") == config
    assert all("garbage" in str(each.message) for each in remarks)


def test_the_header_s_macros_round_as_the_hardware_does(build_elf):
    values = [-1000, -257, -255, -5, -3, -1, 0, 1, 3, 5, 6, 7, 253, 255, 1000]
    body = "".join(
        f"print_number(ACC_SCALE({n}, 0.5f)); print_number(ROUNDING_RIGHT_SHIFT({n}, 2));"
        for n in values
    )
    header = format_config(Config(), "header")
    path = build_elf(f'{header}\n#include "support.h"\nint main() {{ {body} return 0; }}')
    halves, quarters = np.rint(np.array(values) / [[2], [4]])
    expected = np.stack([np.clip(halves, -128, 127), quarters], 1).ravel()
    assert [*map(int, run_elf(path).stdout.split())] == expected.tolist()


def test_chisel_has_upstream_s_names_and_units(cli):
    sizes = "--set dim=32 --set scratchpad_kib=128 --set accumulator_kib=32 --set tile_rows=2"
    cli(f"config chipyard {sizes} -o Mine.scala")
    text = Path("Mine.scala").read_text()
    for words in (
        "meshRows = 16,",
        "meshColumns = 32,",
        "sp_capacity = CapacityInMatrices(128)",
        "WithNHugeCores(1)",
        "capacityKB = 512, outerLatencyCycles = 40",
    ):
        assert words in text


def test_what_upstream_cannot_generate_has_no_chisel():
    with pytest.raises(GemminiError, match="two more matrices of scratchpad"):
        format_config(Config(scratchpad_kib=16), "chisel")
