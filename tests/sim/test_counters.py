"""The performance counters agree with the RTL's, and with the timing model that feeds them."""

import pytest

from benchmarks.accuracy import counter_errors
from gemmini_sim import GemminiError, Machine, Program
from tests.sim.test_timing import loads, pairs

LOAD_ONLY, EXECUTE_ONLY, LOAD_AND_EXECUTE = 1, 3, 5
EXECUTE_ACTIVE, STATION_ACTIVE, LOAD_ENTRIES, BYTES_READ = 24, 42, 45, 48
BEATS = 4
"""The hardware counts a request's bytes for each of its beats."""


def counting(*events):
    program = Program()
    program.config_ex("ws")
    program.config_ld(64)
    for index, event in enumerate(events):
        program.counter_configure(index, event)
    return Machine(hazards="off"), program


def test_counters_match_the_report():
    events = (LOAD_ONLY, EXECUTE_ONLY, LOAD_AND_EXECUTE, EXECUTE_ACTIVE, STATION_ACTIVE, BYTES_READ)
    machine, program = counting(*events)
    loads(2, 64, stride=4096)(program)
    program.fence()
    loads(2, 64)(program)
    pairs(60)(program)
    program.fence()
    report = machine.run(program)
    load, execute, both, active, station, read = map(machine.counter_read, range(len(events)))
    assert min(load, execute, both) > 0
    assert load + both == pytest.approx(report.units["load"]["busy"], abs=4)
    assert load + execute + both == pytest.approx(station, abs=8)
    assert station == pytest.approx(report.cycles, abs=24)
    # The controller is in its compute state while it waits for a bank too.
    assert active == 61 * 15 + report.units["execute"]["bank_conflict"]
    assert read == 4 * 16 * 64 * BEATS


def test_a_read_does_not_wait_for_queued_work():
    machine, program = counting(LOAD_ENTRIES)
    loads(5, 64)(program)
    machine.run(program)
    assert machine.counter_read(0) == 5
    machine.fence()
    assert machine.counter_read(0) == 0


def test_a_snapshot_freezes_what_is_read_and_a_reset_clears_it():
    machine, program = counting(BYTES_READ)
    loads(1, 64)(program)
    program.fence()
    program.counter_snapshot_take()
    loads(1, 64)(program)
    program.fence()
    machine.run(program)
    readings = [machine.counter_read(0)]
    for step in (Program.counter_snapshot_reset, Program.counter_reset):
        step(program := Program())
        machine.run(program)
        readings.append(machine.counter_read(0))
    assert readings == [1024 * BEATS, 2048 * BEATS, 0]


def test_counters_need_timing():
    with pytest.raises(GemminiError, match="timing=False"):
        Machine(timing=False).counter_read(0)


def test_each_event_counts_as_on_the_rtl():
    limits = {8: 0.27, 16: 0.11, 17: 0.11, 19: 0.1, 20: 0.4, 23: 0.18, 31: 0.1}
    errors = counter_errors()
    assert len(errors) == 48
    assert {event: x for event, x in errors.items() if x > limits.get(event, 0.06)} == {}
