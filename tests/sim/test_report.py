"""The report's accounts and its verdict."""

import json

import pytest

from gemmini_sim import Machine, Program
from tests.sim.test_timing import loads, pairs


def report_of(*builders, **options):
    program = Program()
    program.config_ex("ws")
    program.config_ld(64)
    for build in builders:
        build(program)
    program.fence()
    return Machine(hazards="off", **options).run(program)


def test_each_unit_accounts_for_every_cycle():
    report = report_of(loads(8, 64), pairs(40, b=16), loads(8, 16), pairs(3))
    assert set(report.units) == {"host", "load", "execute", "store"}
    for spent in report.units.values():
        assert sum(spent.values()) == report.cycles
        assert min(spent.values()) >= 0
    assert report.units["execute"]["busy"] == 43 * 16
    assert report.macs == 43 * 16**3
    assert report.utilization == report.macs / 256 / report.cycles
    assert report.traffic["loaded_bytes"] == 8 * 16 * (64 + 16)


@pytest.mark.parametrize(
    ("build", "bound"),
    [
        (pairs(100), "compute-bound"),
        (pairs(100, b=16), "bank-bound"),
        (pairs(100, rows=2), "weight-bound"),
        (pairs(1), "latency-bound"),
        (loads(50, 64), "DRAM-bound"),
    ],
)
def test_the_verdict_names_the_bound(build, bound):
    report = report_of(build)
    assert report.verdict.startswith(bound)
    assert report.verdict in str(report)


def test_without_timing_there_are_no_cycles():
    report = report_of(pairs(1), timing=False)
    assert json.loads(json.dumps(report.to_dict()))["cycles"] is None
    assert "cycles" not in str(report)
    assert (report.commands, report.fences) == (5, 1)


def test_a_machine_that_has_run_nothing_reports_that():
    assert "nothing has run" in str(Machine().report())
