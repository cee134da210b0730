"""Bytes and findings against the recordings of the RTL."""

import re

import numpy as np
import pytest

from gemmini_sim import CommandError, Config, replay
from gemmini_sim._recording import read_recording
from tests.conftest import BUNDLED_RECORDINGS, TIMED_RECORDINGS, available_recordings, recordings_in

STATION, HAZARDS = map(BUNDLED_RECORDINGS.with_name, ("station", "hazards"))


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


def test_the_timed_recordings_hold_the_commands_and_cycles_of_the_full_set(shared):
    rows = recordings_in(shared / "recordings")
    originals = [row["path"] for row in rows if row["family"] not in ("exo", "upstream_test")]
    assert [row["path"].name for row in recordings_in(TIMED_RECORDINGS)] == [
        path.name for path in originals
    ]
    for path in originals:
        ours, theirs = read_recording(TIMED_RECORDINGS / path.name), read_recording(path)
        assert np.array_equal(ours.commands, theirs.commands), path.name
        assert np.array_equal(ours.accepted, theirs.accepted), path.name
        # Stores before the first command only fill DRAM.
        accesses = (
            [(run.at, run.region) for run in (*each.loads, *each.stores) if run.at]
            for each in (ours, theirs)
        )
        assert next(accesses) == next(accesses), path.name


def test_the_bundled_station_recordings_are_the_full_set(shared):
    for original in (shared / "station").rglob("*.npz"):
        copy = STATION / original.relative_to(shared / "station")
        assert copy.read_bytes() == original.read_bytes()


@pytest.mark.parametrize("row", recordings_in(STATION), ids=lambda row: row["name"])
def test_the_station_orders_what_the_rtl_does(row):
    try:
        result = replay(row["path"], Config(dram_latency=int(row["dram_latency"])))
    except CommandError:
        found = "error"
    else:
        severities = {each.severity for each in result.report.hazards}
        warned = any(each.kind == "load-after-load" for each in result.report.hazards)
        found = (
            "error"
            if "error" in severities
            else "load-after-load" * (warned and bool(row["must_report"]))
        )
        assert found == "error" or result.mismatched_bytes == 0
    assert found == row["must_report"]


@pytest.mark.parametrize("path", sorted(STATION.glob("asserts/*.npz")), ids=lambda path: path.stem)
def test_what_the_rtl_asserts_on_is_refused(path):
    with pytest.raises(CommandError):
        replay(path)


def test_a_margin_is_that_of_the_two_moves():
    """The RTL's is 13,479 cycles."""
    hazards = replay(TIMED_RECORDINGS / "lib072_conv_input_dilated.npz").report.hazards
    (margin,) = re.findall(r"missed each other by ([\d,]+)", hazards[0].message)
    assert int(margin.replace(",", "")) == pytest.approx(13_479, rel=0.05)


def test_two_zero_fills_do_not_race():
    path = TIMED_RECORDINGS / "lib072_conv_n1_d56_c3_o64_k7_s2_p3_auto.npz"
    for hazard in replay(path).report.hazards:
        assert hazard.message.count("zero fill") < 2


def test_a_race_within_one_loop_is_a_warning_of_one_line():
    path = BUNDLED_RECORDINGS / "lib072_conv_n1_d28_c8_o8_k3_s2_p1_dw1_auto.npz"
    report = replay(path, hazards="raise").report
    assert {each.severity for each in report.hazards} == {"warning"}
    brief, full = (report.text(verbose=each).partition("\n\n")[2] for each in (False, True))
    assert len(brief.splitlines()) == len(report.hazards)
    assert "  fix " in full


@pytest.mark.parametrize("row", recordings_in(HAZARDS), ids=lambda row: row["name"])
def test_what_random_streams_showed_on_the_rtl(row):
    try:
        result = replay(row["path"], Config(dram_latency=int(row["dram_latency"])))
    except CommandError:
        found = "refused"
    else:
        found = " ".join(each.kind for each in result.report.hazards)
        assert result.mismatched_bytes == 0
    assert found == row["finding"]
    assert bool(found) == (row["rtl_wrong_bytes"] != "0")
