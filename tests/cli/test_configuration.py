"""`--config` and `--set`."""

import json
from pathlib import Path

import pytest

from gemmini_cli._configuration import load_config
from gemmini_sim import Config
from tests.cli.test_commands import cli
from tests.sim.test_config_files import header

__all__ = ["cli"]


def test_set_takes_words_and_truth_values():
    settings = ("dataflow=WS", "has_d_operand = False", "element='bf16'", "dim=0x8")
    expected = Config(dataflow="ws", has_d_operand=False, element="bf16", dim=8)
    assert load_config("default", settings) == expected


def test_a_header_runs_and_its_defaults_go_to_stderr(cli):
    Path("gemmini_params.h").write_text(header())
    status, out, err = cli("matmul 20 9 30 --config gemmini_params.h --json")
    assert status == 0
    assert json.loads(out)["verified"]
    assert json.loads(out)["extrapolated"]
    assert "warning: gemmini_params.h: the header lacks these timing parameters" in err


def test_set_overrides_a_file(tmp_path):
    Config(dim=8, dram_latency=50).save(tmp_path / "a.toml")
    assert load_config(str(tmp_path / "a.toml"), ("dim=4",)) == Config(dim=4, dram_latency=50)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("leen", "the presets are default, chipyard, lean"),
        ("a.toml", "cannot read a.toml"),
        ("p.h", "uint8"),
    ],
)
def test_a_bad_config_gets_one_line(cli, name, cause):
    Path("p.h").write_text(header(types="typedef uint8_t elem_t;"))
    status, out, err = cli(f"matmul 4 4 4 --config {name}")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
