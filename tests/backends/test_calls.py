"""Modules in the simulator: host functions, external calls, constants and their time."""

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_sim import GemminiError, HazardError, Machine, replay


def roll(source, target):
    target[...] = np.roll(source, 1)


@pytest.mark.parametrize("optimize", [True, False])
def test_a_python_function_serves_as_well_as_c(programs, optimize):
    case = programs.chain()
    in_c = gc.build(case.module, enable_optimization_passes=optimize)
    gc.register_extern("roll", roll)
    for kernel in in_c, gc.build(case.module):
        np.testing.assert_array_equal(programs.call(kernel, case.inputs), case.expected)


def test_host_time_is_in_the_cycles_and_needs_no_values(programs):
    case, reports = programs.chain(), []
    for cycles, values in (1000, True), (1000, False), (51_000, False):
        gc.register_extern("roll", roll if values else pytest.fail, cycles=cycles)
        programs.call(gc.build(case.module), case.inputs, machine := Machine(values=values))
        reports.append(machine.report())
    full, timed, slower = reports
    assert (full.cycles, full.traffic) == (timed.cycles, timed.traffic)
    assert slower.cycles - timed.cycles == 50_000
    assert slower.host_function_cycles - timed.host_function_cycles == 50_000
    assert f"{slower.host_function_cycles:,} cycles" in str(slower)
    assert all(sum(spent.values()) == slower.cycles for spent in slower.units.values())


def test_a_module_of_host_work_alone_takes_time(programs):
    machine = Machine()
    programs.call(gc.build(*programs.softsign((8, 8))), [np.ones((8, 8), np.int32)], machine)
    assert machine.report().cycles == machine.report().host_function_cycles > 64


@pytest.mark.parametrize("values", [True, False])
def test_the_simulator_judges_a_host_function(programs, values):
    case = programs.chain()
    with pytest.raises(HazardError, match=r"(?s)host reads sums.*softsign"):
        programs.call(gc.build(case.module, fences="none"), case.inputs, Machine(values=values))


def test_constants_and_workspace_are_placed_once_for_a_machine(programs):
    case = programs.chain()
    kernel = gc.build(case.module)
    for machine in Machine(), Machine():
        first, second, third = (programs.call(kernel, case.inputs, machine) for _ in range(3))
        np.testing.assert_array_equal(third, case.expected)
        assert third.address - second.address < 4000 < second.address - first.address


def test_a_recording_keeps_host_work(programs, tmp_path):
    case, machine = programs.chain(), Machine(record=True)
    programs.call(gc.build(case.module), case.inputs, machine)
    machine.save_recording(tmp_path / "run.npz")
    again = replay(tmp_path / "run.npz")
    assert (again.mismatched_bytes, again.report.cycles) == (0, machine.report().cycles)


@pytest.mark.parametrize(
    ("definition", "error", "cause"),
    [
        ({"function": lambda source, target: source + 1}, GemminiError, "must fill"),
        ({"function": lambda source, target: source.fill(0)}, ValueError, "read-only"),
        ({"c": "int roll(void *a, int n) { return 5; }"}, GemminiError, "failed with status 5"),
        ({"c": "int other;"}, GemminiError, "defines no function"),
        ({"c": "not C"}, GemminiError, "failed:"),
    ],
)
def test_a_faulty_external_function(programs, definition, error, cause):
    case = programs.chain()
    gc.register_extern("roll", **definition)
    with pytest.raises(error, match=cause):
        programs.call(gc.build(case.module), case.inputs)
