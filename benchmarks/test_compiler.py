"""How long the compiler takes, from a problem to a kernel that can be called."""

import pytest

from gemmini_cli._conv import conv_job
from gemmini_cli._matmul import matmul_job
from gemmini_compiler._driver import Pipeline
from gemmini_kernels._operators.problem import DEFAULT_BUDGET, search
from gemmini_sim import Config

CONFIG = Config()
JOBS = {
    "matmul": lambda: matmul_job(CONFIG, ("1024",) * 3),
    "convolution": lambda: conv_job(
        CONFIG, size=(56, 56), cin=64, cout=64, kernel=(3, 3), pad=(1, 1)
    ),
}


@pytest.mark.parametrize("name", JOBS)
def test_compilation(fastest, figures, name, monkeypatch):
    monkeypatch.setattr(Pipeline, "build_cached", Pipeline.build)
    job = JOBS[name]()
    tuning, compiling = fastest(
        lambda: search(job.problem, CONFIG, DEFAULT_BUDGET), job.compile, rounds=2
    )
    figures.time(f"tune the {name}", tuning)
    figures.time(f"compile the {name}, once tuned", compiling)
