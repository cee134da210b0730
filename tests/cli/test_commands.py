import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gemmini_cli import main
from gemmini_kernels._operators import DEFAULT_BUDGET
from gemmini_sim._native import functions

RANDOM = np.random.default_rng(3)
A, B = (RANDOM.integers(-9, 9, shape, np.int8) for shape in ((20, 33), (33, 7)))


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command line beside a.npy and b.npy, and gives its status, stdout and stderr."""
    from gemmini_sim import Machine

    Machine().report()
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", A)
    np.save("b.npy", B)

    def run(line):
        with pytest.raises(SystemExit) as end:
            main(line.split())
        return end.value.code, *capsys.readouterr()

    return run


def test_matmul_prints_a_report(cli):
    status, out, _ = cli("matmul 33 20 70 --bias --relu")
    assert status == 0
    assert "verified against numpy" in out
    assert "cycles" in out


def test_json_has_the_promised_keys(cli):
    status, out, _ = cli("matmul 33 20 70 --json")
    result = json.loads(out)
    assert status == 0
    assert {"cycles", "utilization", "sim_seconds", "compile_seconds"} <= result.keys()
    promised = {"macs": 33 * 20 * 70, "verified": True, "fences": 1, "hazards": []}
    assert promised.items() <= result.items()


def test_settings_reach_the_machine(cli):
    near, far = (cli(f"matmul 40 40 40 --json --set dram_latency={n}")[1] for n in (8, 200))
    assert json.loads(near)["cycles"] < json.loads(far)["cycles"]


@pytest.mark.parametrize("k", [1, 64, 5000])
def test_random_results_are_neither_saturated_nor_zero(cli, k):
    assert cli(f"matmul 32 32 {k} -o c.npy")[0] == 0
    assert 20 < np.load("c.npy").std() < 60


@pytest.mark.parametrize(
    ("mode", "status", "verified", "kinds"),
    [
        ("raise", 3, False, ["host-read"]),
        ("stale", 1, False, ["host-read"]),
        ("warn", 0, True, ["host-read"]),
        ("off", 0, True, []),
    ],
)
def test_no_fence(cli, mode, status, verified, kinds):
    code, out, _ = cli(f"matmul 64 64 64 --no-fence --json --hazards {mode}")
    result = json.loads(out)
    assert (code, result["verified"], result["fences"]) == (status, verified, 0)
    assert [hazard["kind"] for hazard in result["hazards"]] == kinds


def test_no_fence_stops_by_default_and_says_what_to_do(cli):
    status, out, err = cli("matmul 64 64 64 --no-fence -o c.npy")
    assert status == 3
    assert "host-read" in err
    assert '"epilogue", "gemmini_fence")' in out
    assert not Path("c.npy").exists()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("option", ["", "--full", "--scale 0.25"])
def test_own_arrays(cli, order, option):
    np.save("a.npy", np.asarray(A, order=order))
    assert cli(f"matmul --a a.npy --b b.npy -o c {option}")[0] == 0
    expected = A.astype(np.int32) @ B
    if option != "--full":
        expected = np.clip(np.rint(expected / (4 if option else 1)), -128, 127).astype(np.int8)
    np.testing.assert_array_equal(np.load("c"), expected, strict=True)


def assert_refused(outcome, cause):
    status, out, err = outcome
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("0 4 4", "positive"),
        ("4 -4 4", "positive"),
        ("4 4 4.5", "positive"),
        ("4 4", "three sizes"),
        ("4 4 4 --jsno", "--jsno"),
        ("4 4 4 --a a.npy", "three sizes"),
        ("99999999 99999999 99999999", "memory"),
        ("4 4 4 --full --relu", "raw sum"),
        ("4 4 4 --scale nan", "scale"),
        ("4 4 4 --set dim", "KEY=VALUE"),
        ("4 4 4 --set dim=big", "integer"),
        ("4 4 4 --set dram_latncy=4", "dram_latency"),
        ("4 4 4 --config huge", "preset"),
        ("4 4 4 --hazards maybe", "--hazards"),
        ("4 4 4 -o absent/c.npy", "no directory"),
        ("4 4 4 --record .", "directory"),
        ("4 4 4 --record x -o x", "same file"),
        ("--a a.npy --b a.npy", "A is 20x33 and B is 20x33"),
        ("--a absent.npy --b b.npy", "cannot read absent.npy"),
        ("--a . --b b.npy", "cannot read"),
    ],
)
def test_bad_arguments(cli, arguments, cause):
    assert_refused(cli(f"matmul {arguments}"), cause)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (A.astype(np.float32), "a.npy holds float32"),
        (A.astype(np.uint8), "a.npy holds uint8"),
        (A.astype(object), "a.npy holds object"),
        (A[0], "shape (33,)"),
        (A[0, 0], "shape ()"),
        (A[:0], "empty"),
    ],
)
def test_wrong_arrays(cli, array, cause):
    np.save("a.npy", array)
    assert_refused(cli("matmul --a a.npy --b b.npy"), cause)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "not a .npy"),
        (lambda data: b"1,2\n3,4\n", "not a .npy"),
        (lambda data: data[:40], "header"),
        (lambda data: data[:-1], "truncated"),
        (
            lambda data: data.replace(b"(20, 33), }" + b" " * 12, b"(20000000000000, 33), }"),
            "truncated",
        ),
    ],
)
def test_damaged_files(cli, damage, cause):
    Path("a.npy").write_bytes(damage(Path("a.npy").read_bytes()))
    assert_refused(cli("matmul --a a.npy --b b.npy"), cause)


def test_a_recording_replays_the_same(cli):
    first = json.loads(cli("matmul 40 50 60 --json --record run.npz")[1])
    status, out, _ = cli("replay run.npz --json")
    promised = {"name": "run", "cycles": first["cycles"], "mismatched_bytes": 0, "hazards": []}
    assert status == 0
    assert promised.items() <= json.loads(out).items()


def test_replay_records_its_own_cycles(cli):
    cli("matmul 40 50 60 --record run.npz")
    slow = json.loads(cli("replay run.npz --set dram_latency=200 --record slow.npz --json")[1])
    assert (
        np.load("run.npz")["accepted"][-1] < np.load("slow.npz")["accepted"][-1] == slow["cycles"]
    )
    assert cli("replay slow.npz")[0] == 0
    assert_refused(cli("replay run.npz slow.npz --record both.npz"), "one run")


def test_a_recorded_race_replays_as_one(cli):
    assert cli("matmul 64 64 64 --no-fence --record race.npz")[0] == 3
    for option, status in (("", 0), ("--hazards raise", 3)):
        code, out, _ = cli(f"replay race.npz --json {option}")
        assert (code, json.loads(out)["hazards"][0]["kind"]) == (status, "host-read")


def test_replay_reports_wrong_bytes_and_goes_past_a_bad_file(cli):
    cli("matmul 16 16 16 --record run.npz")
    arrays = dict(np.load("run.npz"))
    arrays["expect_data"][:3] ^= 1
    np.savez("wrong.npz", **arrays)
    assert cli("replay wrong.npz")[0] == 1
    status, out, err = cli("replay a.npy wrong.npz --json")
    refused, wrong = map(json.loads, out.splitlines())
    assert (status, refused.keys(), wrong["mismatched_bytes"]) == (2, {"name", "error"}, 3)
    assert err.count("\n") == 1


def test_compiling_is_announced_once(cli, monkeypatch):
    def compile_twice(preset, settings):
        functions._announce("one")
        functions._announce("two")

    monkeypatch.setattr("gemmini_cli._replay.load_config", compile_twice)
    assert cli("replay absent.npz --config lean")[2].count("compiling") == 1


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "gemmini_cli", "matmul", "--help"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
    assert "--no-fence" in done.stdout
    assert "numpy" not in done.stderr
    assert "llvmlite" not in done.stderr


CONV = "conv --size 9x12 --cin 6 --kernel 3 --budget 2"


@pytest.mark.parametrize(
    ("options", "shape", "macs"),
    [
        ("--cout 5 --stride 2 --pad 1 --batch 2 --bias", (2, 5, 6, 5), 2 * 30 * 9 * 6 * 5),
        ("--depthwise --relu --pool 3,2,1", (1, 4, 5, 6), 70 * 9 * 6),
        ("--cout 4 --groups 2 --dilation 1x2 --full", (1, 7, 8, 4), 56 * 9 * 3 * 4),
        ("--cout 4 --kernel 1", (1, 9, 12, 4), 108 * 6 * 4),
        ("--cout 4 --pool 4,4,1", (1, 2, 3, 4), 70 * 9 * 6 * 4),
    ],
)
def test_conv(cli, options, shape, macs):
    status, out, err = cli(f"{CONV} {options} --json --explain -o out.npy")
    result = json.loads(out)
    assert (status, result["verified"], result["hazards"], result["macs"]) == (0, True, [], macs)
    assert np.load("out.npy").shape == shape
    assert "times that" in err


def test_conv_without_its_fence_races(cli):
    status, out, _ = cli(f"{CONV} --cout 4 --no-fence --json")
    assert (status, json.loads(out)["hazards"][0]["kind"]) == (3, "host-read")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "--cout"),
        ("--cout 0", "--cout"),
        ("--cout 4 --size 3x", "not H[xW]"),
        ("--cout 4 --kernel 11", "does not fit"),
        ("--cout 4 --pool 3,2", "not SIZE,STRIDE,PAD"),
        ("--cout 4 --pool 3,0,1", "stride is 0"),
        ("--cout 4 --depthwise", "must divide"),
        ("--depthwise --groups 2", "--groups says 2"),
        ("--cout 4 --size 9999999", "memory"),
        ("--cout 4 --pad 9999999", "memory"),
        ("--cout 4 --config fp32", "int8"),
        ("--cout 4 --budget -1", "--budget"),
    ],
)
def test_conv_refuses(cli, options, cause):
    status, out, err = cli(f"{CONV} {options}")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


@pytest.mark.parametrize(
    "options",
    [*(f"--config {name}" for name in ("fp32", "bf16", "fp16", "chipyard")), "--set dataflow=os"],
)
def test_matmul_explains_itself_on_other_configs(cli, options):
    status, out, _ = cli(f"matmul 20 9 30 --bias --budget 2 --explain {options}")
    assert status == 0
    assert all(f"\n{label} " in out for label in ("schedule", "tile", "search", "bound", "limit"))


def test_a_convolutions_elf_checks_itself(cli, build_elf):
    assert cli(f"compile {CONV} --depthwise --bias --relu --pool 2,2,0 -o conv.elf")[0] == 0
    assert cli("run conv.elf")[0] == 0


@pytest.mark.parametrize(
    "line",
    [
        "matmul --a a.npy --b b.npy -o a.npy",
        "matmul --a a.npy --b b.npy --record link.npy",
        "matmul 4 4 4 --config config.toml --html config.toml",
        "conv --size 4 --cin 1 --cout 1 --kernel 1 --config config.toml -o ./config.toml",
        "compile matmul 4 4 4 --config config.toml --emit c -o config.toml",
        "compile matmul --a a.npy --b b.npy --emit c -o b.npy",
        "replay run.npz --record run.npz",
        "sweep matmul 4 4 4 --config config.toml --set dim=8 -o config.toml --restart",
        "net bert-base --config config.toml --csv config.toml",
        "run a.npy --config config.toml --report config.toml",
    ],
)
def test_no_output_replaces_an_input(cli, line):
    Path("config.toml").write_text("dim = 8")
    os.link("b.npy", "link.npy")
    assert cli("matmul 4 4 4 --budget 0 --record run.npz")[0] == 0
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, err = cli(line)
    assert (status, "same file" in err) == (2, True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_suffix_that_compile_does_not_write_is_refused(cli):
    status, _, err = cli("compile matmul 4 4 4 -o model.h")
    assert (status, "writes no .h file" in err, Path("model.h").exists()) == (2, True, False)


@pytest.mark.parametrize("form", ["c", "llvm"])
def test_emitted_code_starts_with_a_flush_on_the_configs_opcode(cli, form):
    _, out, _ = cli(f"compile matmul 4 4 4 --budget 0 --set custom_opcode=2 --emit {form}")
    assert "0x7b" not in out
    assert ".insn r 0x5b" in out
    assert re.search(r"(?:^ +GS_COMMAND\(|0x5b, 3, )(\d+)", out, re.MULTILINE)[1] == "7"


def test_without_numbas_compiler_the_error_names_the_variable(tmp_path):
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "GEMMINI_SIM_CACHE": str(tmp_path)}
    command = sys.executable, "-m", "gemmini_cli", "matmul", "4", "4", "4"
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (result.returncode, "NUMBA_DISABLE_JIT" in result.stderr) == (2, True)


def test_the_help_gives_the_tuners_default_budget(cli):
    """The command line spells the number out, so that --help imports no numpy."""
    assert f"[default: {DEFAULT_BUDGET}]" in " ".join(cli("matmul --help")[1].split())
