"""Cycles against the recordings of the RTL. Each limit is just above the measured error."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks.accuracy import (
    by_family,
    print_builds,
    print_tables,
    regrets,
    score_all,
    simulate_all,
)

MANUAL = Path(__file__).parents[2] / "docs/accuracy.md"


@pytest.fixture(scope="module")
def runs():
    return simulate_all()


def test_cycle_error(runs):
    errors = [run.error for run in by_family(runs)["all"]]
    assert np.mean(errors) <= 0.0063
    assert np.percentile(errors, 95) <= 0.026
    assert max(errors) <= 0.16


def test_no_family_is_far_off(runs):
    for name, members in by_family(runs).items():
        assert np.mean([run.error for run in members]) <= 0.037, name


def test_errors_do_not_cancel_between_phases(runs):
    assert np.mean([run.phase_error for run in by_family(runs)["all"]]) <= 0.0064


def test_the_model_picks_the_best_schedule(runs):
    assert max(regrets(runs).values()) <= 0.001


def test_the_manual_has_the_current_table(runs, capsys):
    print_tables(runs)
    table = capsys.readouterr().out.partition("\n\n")[0]
    assert table in MANUAL.read_text(encoding="utf-8")


def test_every_build_is_close_on_the_recordings_that_were_held_out(capsys):
    scores = score_all()
    for name, score in scores.items():
        assert np.mean(score.errors) <= 0.014, name
        assert np.percentile(score.errors, 95) <= 0.053, name
    print_builds(scores)
    assert capsys.readouterr().out in MANUAL.read_text(encoding="utf-8")
