"""Fixtures for every test."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of RTL measurements beside the checkout. CI must have it."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "recordings").is_dir():
        reason = "../shared, which holds the RTL's recordings, is absent"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    return folder
