"""ResNet-50 with values, as a whole process: with tuning, and once tuned."""

import json
import subprocess
import sys
import time

from gemmini_sim._files import cache_directory


def _run(*arguments):
    started = time.perf_counter()
    command = [sys.executable, "-m", "gemmini_cli", *arguments, "--json"]
    done = subprocess.run(command, capture_output=True, check=True)
    return json.loads(done.stdout), time.perf_counter() - started


def test_resnet50(report_rate, tmp_path, monkeypatch):
    _run("matmul", "64", "64", "64")
    (tmp_path / "native").symlink_to(cache_directory().resolve() / "native")
    monkeypatch.setenv("GEMMINI_SIM_CACHE", str(tmp_path))
    (first, tuning), (second, tuned) = _run("net", "resnet50"), _run("net", "resnet50")
    assert first["layers"] == second["layers"]
    assert second["verified"]
    # At numpy's usual 0.74 GMAC/s, these ratios are 2 minutes and 5 s.
    assert report_rate("net resnet50, the first time", first["macs"], tuning) > 0.046
    assert report_rate("net resnet50, once tuned", second["macs"], tuned) > 1.1
