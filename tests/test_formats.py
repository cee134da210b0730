"""Files that each version of each format wrote, in tests/data/formats. Never write them again.

A new version of a format gets a fixture of its own, beside the old one.
"""

import csv
import json
import shutil
import tomllib
import zipfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import gemmini_compiler as gc
import gemmini_kernels as gk
from gemmini_cli import main
from gemmini_sim import Config, GemminiError, Machine, replay
from gemmini_sim._recording import read_recording

FORMATS = Path(__file__).parent / "data" / "formats"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gc.register_extern("reverse_rows", lambda source, result: np.copyto(result, source[::-1]))


def command(line):
    with pytest.raises(SystemExit) as stop:
        main(line.split())
    return stop.value.code


def edited(name, old, new):
    text = (FORMATS / name).read_text(encoding="utf-8")
    assert old in text
    Path(name).write_text(text.replace(old, new), encoding="utf-8")
    return name


def test_configuration():
    config = Config.load(FORMATS / "config.toml")
    assert (config.dim, config.dataflow, config.dram_latency) == (8, "ws", 100)
    written = tomllib.loads((FORMATS / "config.toml").read_text())
    assert written.items() <= (asdict(config) | {"version": 1}).items()


def test_later_configuration():
    with pytest.raises(GemminiError, match="its version is 2; this release reads `version = 1`"):
        Config.load(edited("config.toml", "version = 1", "version = 2\nnew_parameter = 1"))


def test_recording():
    """Two products of A and its transpose. Between them the host reads C and sets A's first row."""
    a = np.arange(256).reshape(16, 16) % 7 - 3
    changed = np.vstack([np.ones(16, int), a[1:]])
    recording = read_recording(FORMATS / "recording.npz")
    expected = np.concatenate([run.data for run in recording.expected]).view("<i4")
    assert (expected.reshape(2, 16, 16) == [a @ a.T, changed @ a.T]).all()
    assert [run.at for run in recording.stores] == [0, 0, 9]
    assert [(run.at, run.region.nbytes) for run in recording.loads] == [(9, 1024)]
    assert len(recording.accepted) == 18

    result = replay(FORMATS / "recording.npz")
    assert (result.mismatched_bytes, result.report.hazards) == (0, [])
    assert (result.report.commands, result.report.fences) == (18, 2)


def test_recording_of_version_2():
    """A row of eight bytes through the scratchpad, on DIM 8."""
    path = FORMATS / "recording_2.npz"
    recording = read_recording(path)
    assert recording.config == Config.preset("chipyard").replace(dim=8)
    assert [run.data.tolist() for run in recording.expected] == [list(range(8))]
    assert replay(path).mismatched_bytes == 0
    assert replay(path).report.cycles < replay(path, Config()).report.cycles
    for options, config in (
        ("", recording.config),
        ("--set dram_latency=9", recording.config.replace(dram_latency=9)),
        ("--config default", Config()),
    ):
        assert command(f"replay {shutil.copy(path, 'in.npz')} --record out.npz {options}") == 0
        assert read_recording("out.npz").config == config


def test_a_recording_of_version_1_has_the_default_configuration():
    assert read_recording(FORMATS / "recording.npz").config == Config()


def test_later_recording():
    np.savez("later.npz", version=3, something_else=[1])
    with pytest.raises(GemminiError, match="is version 3; this release reads 1 to 2"):
        replay("later.npz")


def check_module(kernel):
    """It doubles on the array, halves on the host, reverses externally, and doubles again."""
    machine, x = Machine(kernel.config), np.random.default_rng(0).integers(-60, 60, (20, 16))
    y = machine.alloc((20, 16), np.int8)
    kernel(machine, machine.array(x.astype(np.int8)), y)
    assert (y.numpy() == 2 * x[::-1]).all()
    assert (machine.report().macs, machine.report().hazards) == (2 * 20 * 16 * 16, [])


@pytest.mark.parametrize("name", ["scheduled.ir", "lowered.ir"])
def test_module(name):
    module = gc.load_module(FORMATS / name)
    assert str(module).strip() == (FORMATS / name).read_text(encoding="utf-8").strip()
    check_module(gc.build(module))


def test_later_module():
    with pytest.raises(GemminiError, match="this release reads version 1, not 2"):
        gc.load_module(edited("lowered.ir", "module(version=1)", "module(version=2)\nnews()"))


def test_bundle():
    kernel = gc.load_bundle(FORMATS / "module.bundle")
    assert kernel.config == Config()
    check_module(kernel)


def test_the_bundle_needs_no_particular_processor_and_no_c_compiler():
    with zipfile.ZipFile(FORMATS / "module.bundle") as bundle:
        code, manifest = bundle.read("host.ll").decode(), json.loads(bundle.read("bundle.json"))
    assert "define" in code
    assert "target" not in code
    assert manifest["externs"]["reverse_rows"]["c"] == []


def test_later_bundle():
    with zipfile.ZipFile("later.bundle", "w") as bundle:
        bundle.writestr("bundle.json", '{"version": 2}')
    with pytest.raises(GemminiError, match="its version is 2; this release reads version 1"):
        gc.load_bundle("later.bundle")


def test_sweep(capfd):
    path = Path(shutil.copy(FORMATS / "sweep.csv", "."))
    points = gk.read_sweep(path).points
    for point, row in zip(points, csv.DictReader(path.read_text().splitlines()), strict=True):
        assert {key: "" if point[key] is None else str(point[key]).lower() for key in row} == row
    assert command("sweep show sweep.csv --plot old.html") == 0
    assert "1,043" in capfd.readouterr().out
    assert "dim=16: 1,043, 256, 320 KiB" in Path("old.html").read_text()

    assert command("sweep matmul 32 32 32 --budget 0 --set dim=8,12,16") == 0
    assert Path("sweep.v1.csv").read_bytes() == (FORMATS / "sweep.csv").read_bytes()
    assert [point["macs"] for point in gk.read_sweep(path).points] == [32768, None, 32768]


def test_later_sweep(capfd):
    before = Path(edited("sweep.csv", ",1,h", ",3,h")).read_bytes()
    assert command("sweep matmul 32 32 32 --budget 0 --set dim=8,12,16") == 2
    assert "is in version 3 of the format, not 1 or 2" in capfd.readouterr().err
    assert Path("sweep.csv").read_bytes() == before


def test_plugin():
    module = gc.load_module(FORMATS / "scheduled.ir")
    gc.export(module, "calls.txt", "c", plugins=[FORMATS / "plugin.py"])
    assert Path("calls.txt").read_text() == "mark dense mark halve mark dense"
    gc.export(module, "declined.ir", "ir", plugins=[FORMATS / "plugin.py"])
    check_module(gc.build(gc.load_module("declined.ir")))


def test_later_plugin():
    later = edited("plugin.py", "API_VERSION = 1", "API_VERSION = 2")
    with pytest.raises(GemminiError, match="API_VERSION = 2; this release needs API_VERSION = 1"):
        gc.export(gc.load_module(FORMATS / "lowered.ir"), "out.ir", "ir", plugins=[later])


def outline(value, path=""):
    """Each path through some JSON, with the type at its end."""
    if isinstance(value, dict):
        return set().union(*(outline(each, f"{path}.{key}") for key, each in value.items()))
    if isinstance(value, list):
        return set().union(*(outline(each, f"{path}[]") for each in value))
    return {(path, value if path.endswith(".version") else type(value))}


def test_the_formats_that_are_only_written_keep_all_that_they_had(build_elf):
    shutil.copy(build_elf((FORMATS / "program.S").read_text(), "program.S"), "program.elf")
    line = "run program.elf --report report.json --trace trace.json --log commands.log"
    assert command(line) == 0
    for name in ("report.json", "trace.json"):
        old, new = (json.loads((folder / name).read_text()) for folder in (FORMATS, Path()))
        assert outline(old) <= outline(new)
    old, new = (
        [line.split() for line in (folder / "commands.log").read_text().splitlines()]
        for folder in (FORMATS, Path())
    )
    assert new[:2] == old[:2]
    assert [(row[0], row[6]) for row in new[2:]] == [(row[0], row[6]) for row in old[2:]]
