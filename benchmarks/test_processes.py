"""How long the command takes as a whole process, by the wall clock."""

import json
import subprocess
import sys
import time

import pytest

from gemmini_sim._files import cache_directory

SMALL = "matmul", "64", "64", "64"


@pytest.fixture(autouse=True)
def _keep_bytecode(monkeypatch):
    """An installed package has its bytecode."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


def _command(*arguments):
    started = time.perf_counter()
    command = [sys.executable, "-m", "gemmini_cli", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return done, time.perf_counter() - started


@pytest.mark.parametrize(
    ("arguments", "limit"), [(("--help",), 0.3), (SMALL, 1.2)], ids=["help", "warm"]
)
def test_start(benchmark, figures, arguments, limit):
    runs = []
    benchmark.pedantic(lambda: runs.append(_command(*arguments)), rounds=7, warmup_rounds=1)
    done, seconds = min(runs, key=lambda run: run[1])
    figures.time(f"gemmini-sim {' '.join(arguments)}", seconds)
    assert "matmul" in done.stdout
    assert seconds < limit


def test_first_run(benchmark, figures, tmp_path, monkeypatch):
    monkeypatch.setenv("GEMMINI_SIM_CACHE", str(tmp_path))
    done, seconds = benchmark.pedantic(_command, SMALL, rounds=1)
    figures.time("  with an empty cache", seconds)
    assert "ompiling" in done.stderr
    assert seconds < 45


def test_resnet50(benchmark, figures, tmp_path, monkeypatch):
    _command(*SMALL)
    (tmp_path / "native").symlink_to(cache_directory().resolve() / "native")
    monkeypatch.setenv("GEMMINI_SIM_CACHE", str(tmp_path))
    arguments = "net", "resnet50", "--json"
    runs = _command(*arguments), benchmark.pedantic(_command, arguments, rounds=1)
    (first, tuning), (second, tuned) = ((json.loads(done.stdout), time) for done, time in runs)
    figures.time("gemmini-sim net resnet50", tuned)
    figures.time("  with tuning", tuning)
    assert first["layers"] == second["layers"]
    assert second["verified"]
    assert tuning < 120
    assert tuned < 5
