import csv
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import gemmini_kernels._runner
from gemmini_cli import main
from gemmini_compiler import _driver
from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.network import Model
from gemmini_kernels._operators import reference as _reference

NAMES = ["=cmd|1", 'a "b",\n<i>c\x1b', "x_DP", "again"]
SIZES = [7, 40, 1, 40, 1, 9, 1], [10, 10, 3, 3, 5, 20, 2], [9, 9, 3, 3, 20, 2, 1]


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command line beside a topology, t.csv."""
    monkeypatch.chdir(tmp_path)
    with Path("t.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([name, *SIZES[n % 3]] for n, name in enumerate(NAMES))

    def run(line):
        with pytest.raises(SystemExit) as end:
            main(line.split())
        return end.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def connected(monkeypatch):
    """Any file is then a matmul of two inputs, and a transpose on the host."""
    inputs = {"a": g.placeholder("a", (4, 8), "int8"), "b": g.placeholder("b", (8, 3), "int8")}
    with g.labelled(g.Label("product", "matmul")):
        c = g.matmul(*(each.astype("int32") for each in inputs.values()))
    network = Model(name="two", graph=g.Graph(inputs, {"c": c, "t": g.transposed(c, (1, 0))}))
    monkeypatch.setattr(gemmini_kernels._runner, "load_with", lambda *_: network)


def test_a_list_is_the_same_with_any_workers_and_without_values(cli):
    ways = "--workers 1", "--workers 2", "--timing-only"
    first, second, timed = (json.loads(cli(f"net t.csv --budget 2 --json {w}")[1]) for w in ways)
    assert first["layers"] == second["layers"] == timed["layers"]
    assert (first["verified"], second["verified"], timed["verified"]) == (True, True, None)
    assert [each["name"] for each in first["layers"]] == NAMES
    assert first["cycles"] == sum(each["cycles"] for each in first["layers"])
    assert first["hazards"] == []


def test_names_stay_text(cli):
    status, out, _ = cli("net t.csv --budget 0 --csv o.csv --html o.html --trace o.json")
    assert status == 0
    assert r"\n<i>c\x1b" in out
    with Path("o.csv").open(newline="") as stream:
        assert [row["name"] for row in csv.DictReader(stream)] == ["'=cmd|1", *NAMES[1:]]
    assert "<i>c" not in Path("o.html").read_text()
    events = json.loads(Path("o.json").read_text())["traceEvents"]
    assert set(NAMES) <= {each["name"] for each in events}


def test_listing_runs_nothing(cli):
    status, out, _ = cli("net bert-base --list --csv")
    assert (status, out.splitlines()[1]) == (0, "encoder0.query,matmul,75497472")


def test_a_wrong_value_is_status_1(cli, monkeypatch):
    monkeypatch.setattr(_reference, "requantize", lambda sums, *_: np.zeros(sums.shape, np.int8))
    status, out, _ = cli("net t.csv --budget 0 --workers 1 --json")
    assert (status, json.loads(out)["verified"]) == (1, False)


@pytest.mark.usefixtures("connected")
def test_a_race_is_status_3(cli, monkeypatch):
    monkeypatch.setattr(_driver.Pipeline, "build_cached", _driver.Pipeline.build)
    monkeypatch.setattr(_driver, "place_fences", lambda module, mode: module)
    status, out, _ = cli("net m --budget 0 --json -o c.npy")
    assert (status, json.loads(out)["hazards"][0]["kind"]) == (3, "host-read")
    assert not Path("c.npy").exists()


@pytest.mark.usefixtures("connected")
def test_inputs_and_outputs_go_by_name_or_in_order(cli):
    a, b = np.arange(32, dtype=np.int8).reshape(4, 8), np.arange(24, dtype=np.int8).reshape(8, 3)
    np.save("a.npy", a)
    np.save("b.npy", b)
    line = "net m --budget 0 --input b=b.npy --input a.npy -o t=t.npy -o c.npy --record r.npz"
    assert cli(line)[0] == 0
    assert (np.load("c.npy") == a.astype(int) @ b).all()
    assert (np.load("t.npy") == np.load("c.npy").T).all()
    assert cli("replay r.npz")[0] == 0


@pytest.mark.usefixtures("connected")
def test_a_network_compiles_to_a_bundle(cli):
    assert cli("compile net m --budget 0 -o m.bundle")[0] == 0
    np.save("a.npy", np.ones(32, np.int8))
    np.save("b.npy", np.ones(24, np.int8))
    assert cli("call m.bundle --input a=a.npy --input b=b.npy -o t=t.npy")[0] == 0
    assert np.load("t.npy").tolist() == [8] * 12


def test_timing_alone_allocates_no_data(cli):
    Path("big.csv").write_text("sparse,40000,40000,1,1,16,16,5000\n")
    tracemalloc.start()
    status, _, _ = cli("net big.csv --timing-only --budget 0")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert status == 0
    assert peak < 100 << 20


def test_a_run_that_cannot_fit_in_memory_is_refused(cli):
    Path("long.csv").write_text("vast,4000000,40000,40000\n")
    status, _, err = cli("net long.csv")
    assert status == 2
    assert "--timing-only" in err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("resnet51", "built-in networks are resnet50"),
        ("t.csv --csv t.csv", "same file"),
        ("t.csv --json --csv", "needs a file"),
        ("t.csv -o y.npy", "no output"),
        ("t.csv --timing-only --input x.npy", "cannot go with"),
        ("t.csv --shape x=1x0", "--shape takes"),
        ("t.csv --shape x=1x2", "fixed"),
        ("t.csv --config fp32", "int8"),
    ],
)
def test_bad_input(cli, line, message):
    status, out, err = cli(f"net {line}")
    assert (status, out) == (2, "")
    assert message in err
