"""Tuning is deterministic, and its cache only ever saves time."""

import shutil
from dataclasses import replace

import pytest

from gemmini_compiler._tuning import cache, interface
from gemmini_compiler._tuning import trials as _tuner
from gemmini_kernels._operators import problem
from gemmini_kernels._operators.matmul.schedule import Matmul
from gemmini_kernels._operators.problem import compile_problem, tune
from gemmini_sim import Config

PROBLEM, CONFIG, BUDGET = Matmul(m=70, n=90, k=50), Config(), 3


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "cache_directory", lambda: tmp_path)
    return tmp_path / "tuning"


@pytest.fixture
def searches(monkeypatch):
    """Grows by one with each search that the cache did not spare."""
    made, search = [], _tuner.search
    monkeypatch.setattr(interface, "search", lambda *given: made.append(1) or search(*given))
    return made


def test_two_searches_agree(folder, searches):
    first = tune(PROBLEM, CONFIG, BUDGET)
    shutil.rmtree(folder)
    assert tune(PROBLEM, CONFIG, BUDGET) == first
    assert (len(searches), first.trials) == (2, BUDGET)


def test_the_winner_takes_the_cycles_that_it_was_chosen_for():
    tuned, untuned = (compile_problem(PROBLEM, CONFIG, budget) for budget in (BUDGET, 0))
    assert tuned.tuned.cycles == _tuner.cycles_of(tuned.kernel) <= _tuner.cycles_of(untuned.kernel)
    assert untuned.tuned.trials == 0


def test_the_same_question_is_answered_from_disk(searches):
    first = tune(PROBLEM, CONFIG, BUDGET)
    assert tune(PROBLEM, CONFIG, BUDGET) == first
    assert tune(replace(PROBLEM, scale=0.5), CONFIG, BUDGET) == first
    assert len(searches) == 1


def test_another_shape_config_budget_or_version_is_another_question(searches, monkeypatch):
    tune(PROBLEM, CONFIG, 0)
    tune(replace(PROBLEM, k=51), CONFIG, 0)
    tune(PROBLEM, CONFIG.replace(dram_latency=100), 0)
    tune(PROBLEM, CONFIG, 2)
    monkeypatch.setattr(problem._tuning, "source_stamp", lambda package: "another")
    tune(PROBLEM, CONFIG, 0)
    assert len(searches) == 5


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: b"\xff\xfe\x00",
        lambda data: b"[]",
        lambda data: b"[" * 100_000,
        lambda data: data.replace(b'"computes": ', b'"computes": 9'),
    ],
)
def test_a_damaged_entry_is_replaced(folder, damage):
    first = tune(PROBLEM, CONFIG, 0)
    (entry,) = folder.iterdir()
    whole = entry.read_bytes()
    assert damage(whole) != whole
    entry.write_bytes(damage(whole))
    assert tune(PROBLEM, CONFIG, 0) == first
    assert entry.read_bytes() == whole


def test_a_read_only_cache_still_answers(folder, searches):
    first = tune(PROBLEM, CONFIG, 0)
    folder.chmod(0o555)
    assert tune(PROBLEM, CONFIG, 0) == first
    assert tune(PROBLEM, CONFIG, 2).trials == 2
    folder.chmod(0o755)
    assert len(searches) == 2


def test_a_cache_that_cannot_be_made_costs_only_searches(folder, searches):
    folder.write_text("in the way")
    assert tune(PROBLEM, CONFIG, 0) == tune(PROBLEM, CONFIG, 0)
    assert (len(searches), folder.read_text()) == (2, "in the way")
