"""Files that are too large or never end, and outputs and caches that cannot be written."""

import os
import resource
import subprocess
import sys
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import platformdirs
import pytest

from gemmini_cli import main
from gemmini_sim import Config, GemminiError, Machine, Program, replay
from gemmini_sim._files import cache_directory, open_output, read_bytes
from gemmini_sim._recording import MAX_RUNS

READERS = {
    "x.npz": "replay {}",
    "x.elf": "run {}",
    "x.toml": "matmul 8 8 8 --config {}",
    "x.h": "matmul 8 8 8 --config {}",
    "x.npy": "matmul --a {0} --b {0}",
    "x.csv": "net {}",
    "x.onnx": "net {}",
    "x.mlir": "net {}",
    "x.ir": "compile {}",
    "x.bundle": "call {}",
    "sweep.csv": "sweep matmul 8 8 8 --set dim=8 -o {}",
}
MATMUL = "matmul 40 40 40 --budget 0"


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Gives a command line's status and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as end:
            main(line.split())
        return end.value.code, capsys.readouterr().err

    return run


@contextmanager
def allocating_at_most(size):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < size
    finally:
        tracemalloc.stop()


@contextmanager
def full_disk():
    """No file may grow beyond 100 bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("name", READERS)
def test_a_file_beyond_its_limit_is_refused_unread(cli, name):
    Path(name).write_bytes({"x.elf": b"\x7fELF", "x.npy": b"\x93NUMPY"}.get(name, b"a"))
    os.truncate(name, 9 << 30)
    status, errors = cli(READERS[name].format(name))
    assert (status, "limit" in errors) == (2, True), errors
    with allocating_at_most(4 << 20):
        cli(READERS[name].format(name))


@pytest.mark.parametrize("name", ["x.npz", "x.bundle", "x.elf", "x.npy", "x.toml", "x.csv"])
def test_a_file_that_never_ends_is_refused(cli, name):
    Path(name).symlink_to("/dev/zero")
    status, errors = cli(READERS[name].format(name))
    assert (status, name in errors) == (2, True)


def test_a_limit_is_the_last_size_that_is_read(tmp_path):
    (path := tmp_path / "file").write_bytes(b"abcd")
    assert read_bytes(path, 4, b"ab") == b"abcd"
    with pytest.raises(GemminiError, match="limit of 3 bytes"):
        read_bytes(path, 3)


def test_a_small_recording_of_countless_runs_is_refused(tmp_path):
    ones, commands = np.ones(MAX_RUNS + 1, np.int8), np.array([[128, 0, 0]], np.uint64)
    runs = {"read_at": ones, "read_addr": ones, "read_len": ones}
    np.savez_compressed(tmp_path / "r.npz", version=1, commands=commands, gap=[0], **runs)
    with allocating_at_most(1 << 20), pytest.raises(GemminiError, match="runs; the limit"):
        replay(tmp_path / "r.npz")


def test_a_loop_that_would_run_for_hours_is_refused():
    config = Config(dim=4, scratchpad_bank_rows=1 << 18, accumulator_bank_rows=1 << 18)
    program = Program(config)
    program.config_ex()
    ones = dict.fromkeys(("batches", "pochs", "kchs", "stride", "kernel_dilation", "no_pool"), 1)
    program.loop_conv_ws(orows=300, ocols=300, krows=300, kcols=300, **ones)
    with pytest.raises(GemminiError, match="at most 67,108,864 rows"):
        Machine(config).run(program)


@pytest.mark.parametrize(
    "line",
    [
        "matmul 1000000 1000000 1000000",
        f"matmul {10**30} 1 1",
        "conv --size 8 --cin 3 --cout 4 --kernel 1000000",
        "conv --size 8 --cin 3 --cout 4 --kernel 3 --pad 1000000000",
        "conv --size 8 --cin 3 --cout 4 --kernel 3 --pool 1000000,1,500000",
        "conv --size 8 --cin 3 --cout 4 --kernel 3 --batch 99999999999999",
        f"matmul 8 8 8 --set dram_latency={10**30}",
        "matmul 8 8 8 --set scratchpad_banks=16 --set scratchpad_bank_rows=1048576",
    ],
)
def test_absurd_sizes_are_refused(cli, line):
    status, errors = cli(line)
    assert status == 2
    assert any(words in errors for words in ("MiB", "it must be from")), errors


@pytest.mark.parametrize(
    "line",
    [
        f"{MATMUL} -o out",
        f"{MATMUL} --record out",
        f"{MATMUL} --trace out",
        f"{MATMUL} --html out",
        f"compile {MATMUL} --emit c -o out",
        f"compile {MATMUL} --emit bundle -o out",
        f"sweep {MATMUL} --set dim=16 --restart -o out",
    ],
)
def test_a_full_disk_leaves_the_old_file(cli, tmp_path, line):
    assert cli(line)[0] == 0
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with full_disk():
        status, errors = cli(line)
    assert (status, "cannot write out" in errors) == (2, True), errors
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_a_full_disk_only_costs_the_tuner_its_cache(cli):
    cli(MATMUL)
    with full_disk():
        assert cli("matmul 41 39 43 --budget 0")[0] == 0
    tuning = Path(os.environ["GEMMINI_SIM_CACHE"], "tuning")
    assert all(path.stat().st_size > 100 for path in tuning.iterdir())


def test_a_full_disk_under_stdout_is_an_error_and_no_wrong_result(tmp_path):
    root = Path(__file__).parents[2]
    command = [sys.executable, "-m", "gemmini_cli", "disasm", "tests/data/recordings/dep_waw.npz"]
    with (tmp_path / "out").open("wb") as out, full_disk():
        result = subprocess.run(command, cwd=root, stdout=out, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr


def test_a_user_with_no_home_runs_without_a_cache(cli, monkeypatch):
    def homeless(_name):
        raise RuntimeError("could not determine the home directory")

    cli(MATMUL)
    monkeypatch.delenv("GEMMINI_SIM_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setattr(os.path, "expanduser", str)
    monkeypatch.setattr(platformdirs, "user_cache_path", homeless)
    assert cli(MATMUL)[0] == 0
    assert not cache_directory().is_dir()


def test_an_interrupted_write_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), open_output(tmp_path / "out"):
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path):
    (private := tmp_path / "private").touch(0o600)
    (tmp_path / "link").symlink_to(private)
    Config(dim=8).save(tmp_path / "link")
    assert (Config.load(private).dim, private.stat().st_mode & 0o777) == (8, 0o600)
