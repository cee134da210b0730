"""`gemmini-sim sweep` on this computer: its rows, its plot, and how it resumes."""

import csv
import json
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from gemmini_cli import main

MATMUL = "matmul", "48", "32", "64", "--budget", "2"
GRID = "--set", "dim=8,12,16", "--set", "dram_latency=32,100"
ROWS = Path("sweep.csv")
ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(capsys):
    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return run


def rows():
    return list(csv.DictReader(ROWS.read_text().splitlines()))


@pytest.mark.parametrize(
    "workload",
    [
        MATMUL,
        ("conv", "--size", "8", "--cin", "8", "--cout", "16", "--kernel", "3", "--budget", "0"),
        ("net", str(ROOT / "tests/mlir/models/layer.mlir"), "--budget", "0"),
    ],
    ids=lambda each: each[0],
)
def test_a_row_has_the_cycles_of_a_run_on_that_config(command, workload):
    (row,) = json.loads(command("sweep", *workload, "--set", "dim=8", "--json").out)["points"]
    assert row["cycles"] == json.loads(command(*workload, "--set", "dim=8", "--json").out)["cycles"]


def test_users_arrays_stand_for_their_sizes(command):
    np.save("a.npy", np.ones((48, 64), np.int8))
    np.save("b.npy", np.ones((64, 32), np.int8))
    command("sweep", "matmul", "--a", "a.npy", "--b", "b.npy", *MATMUL[-2:], "--set", "dim=8")
    command("sweep", *MATMUL, "--set", "dim=8", "-o", "random.csv")
    assert ROWS.read_bytes() == Path("random.csv").read_bytes()


def test_rows_are_in_grid_order_with_reasons_and_the_front(command):
    command("sweep", *MATMUL, *GRID)
    assert [(row["dim"], row["dram_latency"], row["status"], row["pareto"]) for row in rows()] == [
        ("8", "32", "ok", "true"),
        ("8", "100", "ok", "false"),
        ("12", "32", "illegal", ""),
        ("12", "100", "illegal", ""),
        ("16", "32", "ok", "true"),
        ("16", "100", "ok", "false"),
    ]
    assert "power of two" in rows()[2]["reason"]
    assert (rows()[4]["pes"], rows()[4]["sram_bytes"]) == ("256", str((256 + 64) << 10))
    assert len(ElementTree.parse("sweep.svg").findall(".//{*}circle")) == 2 * 4


def test_a_config_that_cannot_run_the_workload_is_a_row_and_text_stays_text(command):
    Path("<a&b>.csv").write_text("name,M,N,K\nfc,16,16,16\n")
    command("sweep", "<a&b>.csv", "--budget", "0", "--set", "element=int8,fp32,=1+1")
    assert [row["status"] for row in rows()] == ["ok", "illegal", "illegal"]
    assert "int8" in rows()[1]["reason"]
    assert rows()[2]["element"] == "'=1+1"
    assert "<a&b>" in ElementTree.parse("sweep.svg").find("{*}text").text


def as_a_spreadsheet_saves(data):
    header, *lines = csv.reader(data.decode().splitlines())
    lines = [[f"{int(c):,}".replace(",", ".") if c.isdigit() else c for c in row] for row in lines]
    text = "".join('"' + '";"'.join(row[::-1]) + '"\r\n' for row in (header, *lines[::-1]))
    return text.replace("true", "WAHR").encode("utf-16")


@pytest.mark.parametrize(
    ("damage", "kept"),
    [
        (lambda data: data[:-2], 5),
        (lambda data: data[:-20], 5),
        (lambda data: data[: data.index(b"power of")], 4),
        (lambda data: data.replace(b",98304,", b",9.83E+04,", 1), 5),
        (as_a_spreadsheet_saves, 6),
    ],
)
def test_a_damaged_file_resumes_to_the_same_bytes(command, damage, kept):
    command("sweep", *MATMUL, *GRID)
    whole = ROWS.read_bytes()
    ROWS.write_bytes(damage(whole))
    assert f"already has {kept} of the 6" in command("sweep", *MATMUL, *GRID).err
    assert ROWS.read_bytes() == whole


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_sweep_resumes(command, monkeypatch, stop):
    arguments = "sweep", *MATMUL, "--set", f"dram_latency={','.join(map(str, range(1, 13)))}"
    monkeypatch.setenv("PYTHONPATH", f"{ROOT}:{ROOT}/compiler:{ROOT}/kernels")
    process = subprocess.Popen([sys.executable, "-m", "gemmini_cli", *arguments, "--workers", "1"])
    try:
        while process.poll() is None and not (ROWS.exists() and rows()):
            time.sleep(0.005)
    finally:
        process.send_signal(stop)
    assert process.wait(60) == (130 if stop == signal.SIGINT else -stop)
    assert 0 < len(rows()) < 12
    assert "already has" in command(*arguments).err
    command(*arguments, "-o", "whole.csv")
    assert ROWS.read_bytes() == Path("whole.csv").read_bytes()


@pytest.mark.parametrize(
    ("change", "arguments", "words"),
    [
        (str, ("--relu", "--bias"), "another workload"),
        (str, ("--config", "lean"), "another workload, grid"),
        (str, ("--budget", "0"), "another workload"),
        (lambda text: text.replace("check", "check,mine"), (), "a column 'mine'"),
        (lambda text: text + "my total,12\n", (), "not a point"),
        (lambda text: text.replace(",2,h", ",3,h"), (), "version 3"),
        (lambda text: "a,b\n1,2\n", (), "header of a sweep"),
    ],
)
def test_another_file_is_kept_unless_told(command, change, arguments, words):
    sweep = "sweep", *MATMUL, "--set", "dim=8"
    command(*sweep)
    ROWS.write_text(text := change(ROWS.read_text()))
    assert words in command(*sweep, *arguments, status=2).err
    assert ROWS.read_text() == text
    command(*sweep, *arguments, "--restart")
    assert len(rows()) == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "--set dim=8,16,32"),
        (("--set", "dims=8"), "did you mean dim"),
        (("--set", "dim=8,"), "empty value"),
        (("--set", "dim=8", "--set", "dim=16"), "twice"),
        (("--set", "dim=8", "--plot", "a.png"), "SVG"),
        (("--set", "dim=8", "-o", "mine.csv"), "mine.svg is not the plot of a sweep"),
        (("--set", "dim=8", "--scheduler", "x"), "pip install 'gemmini-sim[cluster]'"),
    ],
)
def test_a_bad_command_line_writes_nothing(command, monkeypatch, arguments, words):
    monkeypatch.setitem(sys.modules, "distributed", None)
    Path("mine.svg").write_text("<svg/>")
    assert words in command("sweep", *MATMUL, *arguments, status=2).err
    assert list(Path().iterdir()) == [Path("mine.svg")]


def test_a_config_that_was_never_measured_says_so_everywhere(command):
    table = command("sweep", *MATMUL, "--set", "dram_latency=4,32").out
    assert ["extrapolated dram_latency" in line for line in table.splitlines()[2:4]] == [
        True,
        False,
    ]
    assert [row["extrapolated"] for row in rows()] == ["true", "false"]
    assert [row["extrapolated_parameters"] for row in rows()] == ["dram_latency", ""]
    assert "Extrapolated" in ROWS.with_suffix(".svg").read_text()
