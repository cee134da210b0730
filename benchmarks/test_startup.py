"""How long the command takes as a whole process."""

import os
import subprocess
import sys


def _command(*arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", "gemmini_cli", *arguments],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    )


def test_help(benchmark):
    assert "matmul" in benchmark(_command, "--help").stdout


def test_warm_run(benchmark):
    _command("matmul", "64", "64", "64")
    assert benchmark(_command, "matmul", "64", "64", "64").stderr == ""


def test_first_run(benchmark, tmp_path):
    arguments, cache = ("matmul", "64", "64", "64"), {"GEMMINI_SIM_CACHE": str(tmp_path)}
    assert "ompiling" in benchmark.pedantic(_command, arguments, cache, rounds=1).stderr
