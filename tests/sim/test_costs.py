"""Event counts worked out by hand, and the energy and area that follow from them."""

import json
from pathlib import Path

import numpy as np
import pytest

import gemmini_kernels as gk
from gemmini_sim import Config, Costs, GemminiError, Machine, Program, run_elf
from gemmini_sim._report import EVENTS
from tests.cli.test_commands import cli

__all__ = ["cli"]


def counts(write, config=None):
    """The nonzero counts that do not depend on time."""
    machine, program = Machine(config, hazards="off"), Program()
    program.config_ex("ws")
    program.config_ld(64)
    program.config_st(64)
    write(program, machine.alloc((64, 64), np.int8))
    program.fence()
    report = machine.run(program)
    assert tuple(report.events) == EVENTS
    assert report.events["busy_cycles"] + report.events["idle_cycles"] == report.cycles
    return {name: report.events[name] for name in EVENTS[:-3] if report.events[name]}


def test_a_load_of_ten_whole_lines_and_of_parts_of_them_again():
    def write(program, x):
        program.mvin(x, 0, cols=64, rows=10)
        program.mvin(x, 64, cols=16, rows=3)

    beats = 10 * 4 + 3
    expected = {"scratchpad_writes": 43, "bus_beats": beats, "l2_lines": 13, "dram_lines": 10}
    assert counts(write) == expected
    assert counts(write, Config(dma_bus_bytes=64)) == expected | {"bus_beats": 13}


def test_a_zero_fill_moves_nothing_and_an_addition_reads_the_accumulator():
    def write(program, x):
        program.mvin(0, Program.acc(0), cols=16, rows=7)
        program.mvin(x, Program.acc(0, add=True), cols=16, rows=5)

    moved = {"bus_beats": 20, "l2_lines": 5, "dram_lines": 5}
    assert counts(write) == {"accumulator_writes": 12, "accumulator_reads": 5} | moved


@pytest.mark.parametrize("transposed", [False, True])
def test_two_products_with_the_same_weights(transposed):
    def write(program, x):
        program.config_ex("ws", a_transpose=transposed)
        program.preload(4096, Program.acc(0))
        program.compute_preloaded(0)
        program.preload(Program.GARBAGE, Program.acc(0, add=True))
        program.compute_accumulated(16)

    rows = {"scratchpad_reads": 3 * 16, "accumulator_writes": 32, "accumulator_reads": 16}
    assert counts(write) == {"macs": 2 * 16**3} | rows


def test_a_store_of_parts_of_lines_reads_them_first_and_one_of_whole_lines_does_not():
    def store(address):
        return counts(lambda program, x: program.mvout(x, address, cols=16, rows=6))

    assert store(0) == {"scratchpad_reads": 6, "bus_beats": 6, "l2_lines": 6, "dram_lines": 6}
    whole = {"accumulator_reads": 6, "bus_beats": 24, "l2_lines": 6}
    assert store(Program.acc(0, full=True)) == whole


def test_idle_time_and_the_host_of_a_script():
    machine, program = Machine(), Program()
    program.config_ex("ws")
    program.preload(Program.GARBAGE, Program.acc(0))
    program.compute_preloaded(0)
    program.fence()
    report = machine.run(program)
    timed = {name: report.events[name] for name in EVENTS[-3:]}
    assert timed == {"host_instructions": 3, "busy_cycles": 16, "idle_cycles": report.cycles - 16}


def test_a_binary_counts_its_instructions_and_its_misses(build_elf):
    def events(lines):
        body = f"for (int i = 0; i < {lines}; i++) data[64 * i];"
        run = run_elf(build_elf(f"volatile char data[9999];\nint main() {{ {body} return 0; }}"))
        assert run.report.events["host_instructions"] == run.instructions
        return run.report.events

    few, more = events(20), events(30)
    added = {name: more[name] - few[name] for name in ("bus_beats", "l2_lines", "dram_lines")}
    assert added == {"bus_beats": 40, "l2_lines": 10, "dram_lines": 10}


def test_the_default_areas_are_the_paper_s():
    report = Machine(timing=False).report()
    paper = {"array": 0.116, "scratchpad": 0.544, "accumulator": 0.146, "host": 0.171}
    assert {name: report.area_by_component[name] for name in paper} == pytest.approx(
        paper, rel=0.01
    )
    assert report.area_mm2 - report.area_by_component["l2"] == pytest.approx(1.029, rel=0.02)
    assert (report.seconds, report.energy_joules) == (None, None)


@pytest.mark.parametrize(
    "change",
    [
        {"dma_bus_bytes": 64},
        {"dram_bus_bytes": 16},
        {"l2_kib": 1024},
        {"scratchpad_banks": 8, "scratchpad_kib": 256},
        {"l2_mshrs": 20},
        {"l1_ways": 8},
        {"execute_station_entries": 32},
    ],
)
def test_more_hardware_costs_area(change):
    assert Machine(Config(**change)).report().area_mm2 > Machine().report().area_mm2


def test_energy_rises_when_a_small_scratchpad_forces_reloads():
    a, b = np.ones((2, 512, 512), np.int8)
    roomy, small = (
        gk.matmul(a, b, machine=Machine(Config(scratchpad_kib=kib)), budget=0)[1]
        for kib in (256, 16)
    )
    assert small.traffic["loaded_bytes"] > 2 * roomy.traffic["loaded_bytes"]
    assert small.energy_by_component["scratchpad"] < roomy.energy_by_component["scratchpad"]
    assert small.energy_joules > roomy.energy_joules


def test_the_clock_and_a_user_s_table_reach_the_layers(cli):
    Path("n.csv").write_text("name,M,N,K\nfirst,40,32,64\nsecond,16,16,300\n")
    Path("mine.toml").write_text("process_nm = 7\n[energy_pj]\ndram_byte = 2\n", "utf-16")
    command = "net n.csv --budget 0 --set clock_mhz=250 --costs mine.toml"
    whole = json.loads(cli(f"{command} --json --csv layers.csv")[1])
    for row in (whole, *whole["layers"]):
        assert row["seconds"] == row["cycles"] / 250e6
        dram = row["events"]["dram_lines"] * 64 * 2e-12
        assert row["energy_by_component"]["dram"] == pytest.approx(dram, rel=1e-9, abs=0)
    total = sum(layer["energy_joules"] for layer in whole["layers"])
    assert whole["energy_joules"] == pytest.approx(total, rel=1e-9, abs=0)
    assert {"dram_joules", "l2_mm2", "count_macs"} < set(Path("layers.csv").read_text().split(","))
    assert "estimates at 7 nm, for comparing configurations, never checked" in cli(command)[1]


def test_the_printed_table_is_the_default(cli):
    Path("all.toml").write_text(cli("costs")[1])
    assert Machine(costs=Costs.load("all.toml")).report().area_mm2 == Machine().report().area_mm2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("version = 2", "its version is 2"),
        ("[energy_pj]\ndram_bytes = 1", "did you mean energy_pj.dram_byte"),
        ("[energy_pj]\ndram_byte = -1", "dram_byte must be a number from 0"),
        ("[energy_pj]\ndram_byte = nan", "must be a number"),
        ("[area_um2]\nhost = '1'", "must be a number"),
        ("[energy_pj", "not valid TOML"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, text, words):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(GemminiError, match=f"c.toml: .*{words}"):
        Costs.load(tmp_path / "c.toml")
