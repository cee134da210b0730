"""Cycles against the recordings of the RTL."""

import numpy as np
import pytest

from benchmarks.accuracy import by_family, regrets, simulate
from tests.conftest import available_recordings


@pytest.fixture(scope="module")
def runs():
    return [simulate(row["path"].parent, row) for row in available_recordings()]


def test_cycle_error(runs):
    errors = [run.error for run in by_family(runs)["all"]]
    assert np.mean(errors) <= 0.015
    assert np.percentile(errors, 95) <= 0.04


@pytest.mark.usefixtures("shared")
def test_no_family_is_far_off(runs):
    """The few bundled recordings of a family do not stand for it."""
    for name, members in by_family(runs).items():
        assert np.mean([run.error for run in members]) <= 0.06, name


def test_errors_do_not_cancel_between_phases(runs):
    assert np.mean([run.phase_error for run in by_family(runs)["all"]]) <= 0.015


@pytest.mark.usefixtures("shared")
def test_the_model_picks_the_best_schedule(runs):
    assert max(regrets(runs).values()) <= 0.02
