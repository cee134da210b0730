"""Fixtures, and the recordings of the RTL."""

import csv
import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"
BUNDLED_RECORDINGS = Path(__file__).parent / "data" / "recordings"


def shared_folder():
    """The full reference data, beside the checkout. Without it a test skips, or in CI fails."""
    if not SHARED.is_dir():
        reason = "the reference data is not at ../shared"
        if os.environ.get("CI") == "true":
            pytest.fail(reason)
        pytest.skip(reason)
    return SHARED


@pytest.fixture(scope="session")
def shared():
    return shared_folder()


def recordings_in(folder):
    """The rows of a folder's index.csv, each with its recording's `path` added."""
    with (folder / "index.csv").open(newline="", encoding="utf-8") as index:
        return [row | {"path": folder / f"{row['name']}.npz"} for row in csv.DictReader(index)]


def available_recordings():
    """Every recording if ../shared is there, and otherwise those in the repository."""
    return recordings_in(SHARED / "recordings" if SHARED.is_dir() else BUNDLED_RECORDINGS)
