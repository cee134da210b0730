"""How long the command takes as a whole process, by the wall clock."""

import json
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest

from gemmini_sim._files import cache_directory
from gemmini_sim._native import image

ROOT = Path(__file__).parents[1]
SMALL = "matmul", "64", "64", "64"


def _timed(*command, **options):
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=True, **options)
    return done, time.perf_counter() - started


def _command(*arguments):
    return _timed(sys.executable, "-m", "gemmini_cli", *arguments)


def test_an_empty_program(benchmark, figures, build_elf):
    elf, rounds = build_elf("empty.c"), []

    def one_round():
        rounds.append((_command("run", elf)[1], _timed(sys.executable, "-c", "import numpy")[1]))

    benchmark.pedantic(one_round, rounds=15, warmup_rounds=1)
    ours, numpy = map(min, zip(*rounds, strict=True))
    figures.other(
        "gemmini-sim run, an empty program", f"{ours:.3f} s, {ours / numpy:.2f} of numpy's import"
    )
    assert ours < 1.2 * numpy


@pytest.mark.skipif(not image.IS_SUPPORTED, reason="only x86-64 Linux has a compiled wheel")
def test_first_runs_from_a_wheel(benchmark, figures, build_elf, tmp_path, monkeypatch):
    elf, programs = build_elf("empty.c"), tmp_path / "venv" / "bin"
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    venv.create(programs.parent, with_pip=True)
    _, seconds = benchmark.pedantic(_timed, (programs / "pip", "install", ROOT), rounds=1)
    figures.time("pip install, which builds a wheel", seconds)
    for arguments, limit in (("run", elf), 2), (SMALL, 5):
        monkeypatch.setenv("GEMMINI_SIM_CACHE", str(cache := tmp_path / arguments[0]))
        _, seconds = _timed(programs / "gemmini-sim", *arguments)
        figures.time(f"  then {arguments[0]}, with an empty cache", seconds)
        assert not (cache / "native").exists()
        assert seconds < limit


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
