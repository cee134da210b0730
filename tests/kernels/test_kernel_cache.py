"""The cache of compiled kernels only ever saves time."""

import os
import subprocess
import sys

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_compiler._driver import Pipeline, to_module
from gemmini_kernels._operators.matmul.schedule import Matmul
from gemmini_kernels._operators.problem import compile_problem, run
from gemmini_sim import Config, Machine
from gemmini_sim._cache import read_sealed, write_sealed

PROBLEM = Matmul(m=20, n=24, k=40)
OPERANDS = [
    np.random.default_rng(0).integers(-3, 3, each, np.int8) for each in ((20, 40), (40, 24))
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    Machine()
    (tmp_path / "native").symlink_to(f"{os.environ['GEMMINI_SIM_CACHE']}/native")
    monkeypatch.setenv("GEMMINI_SIM_CACHE", str(tmp_path))
    return tmp_path / "kernels"


@pytest.fixture
def builds(monkeypatch):
    """Grows by one with each kernel that the cache did not spare."""
    made, lower = [], Pipeline.lower

    def counted(self, module):
        made.extend([1] * self.checks)
        return lower(self, module)

    monkeypatch.setattr(Pipeline, "lower", counted)
    return made


def outcome(config=None, fences="auto"):
    machine = Machine(config, hazards="warn")
    kernel = compile_problem(PROBLEM, machine.config, 0, fences).kernel
    result = run(PROBLEM, kernel, machine, OPERANDS).reshape(20, 24)
    assert (result == (OPERANDS[0].astype(int) @ OPERANDS[1]).clip(-128, 127)).all()
    report = machine.report()
    return report.cycles, report.hazards, str(kernel.lowered)


def test_a_cached_kernel_does_the_same(builds):
    settings = (), (Config(dim=8),), (None, "none")
    first = [outcome(*each) for each in settings]
    assert [outcome(*each) for each in settings] == first
    assert len(builds) == len({each[0] for each in first}) == 3
    assert first[2][1]


def test_other_constants_are_another_kernel(builds):
    def total(values):
        table, given = gc.constant(np.array(values, np.int32)), gc.placeholder((2,), "int32")
        result = gc.compute((2,), lambda i: table[i] + given[i])
        kernel = Pipeline(Config()).build_cached(
            to_module(gc.create_schedule(result), [given, result])
        )
        return kernel.run_on(Machine(), {0: np.array([10, 20], np.int32)})[1].tolist()

    assert [total([1, 2]), total([1, 3]), total([1, 2])] == [[11, 22], [11, 23], [11, 22]]
    assert len(builds) == 2


def test_a_damaged_or_unwritable_cache_only_costs_time(folder, builds):
    first = outcome()
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:-9] + bytes(9))
    assert outcome() == outcome() == first
    assert len(builds) == 2
    entry.unlink()
    folder.rmdir()
    folder.write_text("a file, where the folder should be")
    assert outcome() == first


def test_a_second_process_finds_the_first_one_s_kernel(folder):
    line = "conv --size 8 --cin 4 --cout 8 --kernel 3 --budget 2"
    command = [sys.executable, "-m", "gemmini_cli", *line.split()]
    for _ in range(2):
        assert "verified" in subprocess.check_output(command, text=True)
    assert len(list(folder.iterdir())) == 1


def test_a_folder_drops_its_oldest_files_at_its_limit(folder):
    for number in range(30):
        write_sealed(folder / str(number), bytes(996), most_bytes=10_000)
        os.utime(folder / str(number), (number, number))
    assert sorted(int(each.name) for each in folder.iterdir()) == list(range(19, 30))
    assert read_sealed(folder / "29") == bytes(996)
