"""Bytes and findings against the recordings of the RTL."""

import pytest

from gemmini_sim import Config, replay
from tests.conftest import BUNDLED_RECORDINGS, available_recordings, recordings_in


@pytest.mark.parametrize("row", available_recordings(), ids=lambda row: row["name"])
def test_replay_gives_the_bytes_and_findings_of_the_rtl(row):
    result = replay(row["path"], Config(dram_latency=int(row["dram_latency"])))
    assert result.mismatched_bytes == 0
    hazards = result.report.hazards
    errors = {hazard.kind for hazard in hazards if hazard.severity == "error"}
    assert row["error"] in errors if row["error"] else not errors
    if row["load_after_load"]:
        is_reported = any(hazard.kind == "load-after-load" for hazard in hazards)
        assert is_reported == (row["load_after_load"] == "yes")


def test_the_bundled_recordings_are_copies_of_the_full_set(shared):
    for row in recordings_in(BUNDLED_RECORDINGS):
        original = shared / "recordings" / row["path"].name
        assert row["path"].read_bytes() == original.read_bytes()
