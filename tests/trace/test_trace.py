"""A trace agrees with the timing model, whatever the run's length."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gemmini_compiler as gc
from gemmini_sim import GemminiError, Machine, Program
from gemmini_sim._host import simulator, simulator_of
from gemmini_sim._host.replay import replay_on
from gemmini_sim._recording import read_recording
from gemmini_sim._trace import tracer
from gemmini_sim._trace.chrome import write_trace
from gemmini_sim._trace.timeline import Layer, make_timeline

RECORDINGS = Path(__file__).parents[1] / "data" / "recordings"
UNITS = {"load": (1, 2, 14), "execute": (4, 5), "store": (3,)}


def replayed(name, times=1, **options):
    machine = Machine(**{"hazards": "warn", "trace": True} | options)
    for _ in range(times):
        result = replay_on(simulator_of(machine), read_recording(RECORDINGS / f"{name}.npz"), name)
    return machine, result


def count(events):
    return sum(
        int(e["args"]["detail"].split()[0].replace(",", "")) if "busy" in e["args"] else 1
        for e in events
    )


def covered(events):
    return len({cycle for e in events for cycle in range(e["ts"], e["ts"] + e["dur"])})


@pytest.fixture
def tracks_of(read_trace, tmp_path):
    def read(machine):
        machine.save_trace(tmp_path / "t.json")
        return read_trace(tmp_path / "t.json")

    return read


@pytest.mark.parametrize(
    "name",
    [
        "lib_mm_64x64x64_auto_os",
        "lib_conv_n1_d14_c64_o64_k3_s1_p1_auto",
        "fine_mm_64x64x64_t2.4.4_jit_ij_kji_w44_b22",
        "mvin_zero_c16",
        "random_03",
    ],
)
def test_each_command_is_where_timing_had_it(tracks_of, name):
    machine, result = replayed(name)
    tracks, log, report = tracks_of(machine), simulator_of(machine).timing.log(), result.report
    plain = replayed(name, trace=False)[1].report
    assert replace(report, sim_seconds=0, profile=None) == replace(plain, sim_seconds=0)
    for unit, functs in UNITS.items():
        shown = [e for e in tracks[unit] if not e["name"].startswith(("preload", "config"))]
        logged = log[np.isin(log["funct"], functs)]
        ends = np.maximum(logged["completed"], logged["landed"])
        expected = sorted(zip(logged["started"].tolist(), ends.tolist(), strict=True))
        assert sorted((e["ts"], e["ts"] + e["dur"]) for e in shown) == expected
    assert len(tracks["host"]) + len(tracks["fences"]) == report.commands
    assert sum(e["dur"] - 1 for e in tracks["host"]) == report.units["host"]["queue_full"]
    assert sum(e["dur"] for e in tracks["fences"]) == report.units["host"]["fence"]
    for event in tracks["fences"]:
        assert event["ts"] + event["dur"] == result.accepted[event["args"]["command"]]


def test_merging_keeps_every_command_and_busy_cycle(tracks_of, monkeypatch, tmp_path):
    exact = tracks_of(replayed("lib_mm_128x128x128_auto_lat8", times=12)[0])
    assert not exact["findings and notes"]
    monkeypatch.setattr(tracer, "TRACK_SLICES", 64)
    # The ring wraps round too.
    monkeypatch.setattr(simulator, "LOGGED_COMMANDS", 8192)
    merged = tracks_of(replayed("lib_mm_128x128x128_auto_lat8", times=12)[0])
    notes = json.loads((tmp_path / "t.json").read_text())["otherData"]["notes"]
    assert notes == [e["name"] for e in merged["findings and notes"]]
    for unit in (*UNITS, "host"):
        assert len(merged[unit]) <= 64 < count(merged[unit]) == len(exact[unit])
        assert sum(e["args"].get("busy", e["dur"]) for e in merged[unit]) == covered(exact[unit])
        assert any(note.startswith(f"{unit}: {len(exact[unit]):,} ") for note in notes)


def test_commands_that_the_ring_dropped_are_owned_up_to(tracks_of, monkeypatch):
    monkeypatch.setattr(simulator, "LOGGED_COMMANDS", 1024)
    tracks = tracks_of(replayed("lib_conv_n1_d14_c64_o64_k3_s1_p1_auto")[0])
    assert any("missing" in e["name"] for e in tracks["findings and notes"])


def test_saving_does_not_disturb_the_machine(tracks_of):
    ends = []
    for saves_midway in (False, True):
        machine, program = Machine(trace=True), Program()
        program.config_ld(16)
        program.mvin(0x9000_0000, 0, 16, 16)
        machine.run(program)
        if saves_midway:
            assert len(tracks_of(machine)["load"]) == 1
        machine.run(program)
        ends.append(tracks_of(machine))
    assert ends[0] == ends[1]


def test_findings_are_marked_where_they_arose(tracks_of):
    machine, program = Machine(hazards="warn", trace=True), Program()
    tile = machine.alloc((16, 16), np.int8, "tile")
    program.config_ld(tile)
    program.mvin(tile, 0)
    program.fence()
    program.mvout(tile, 0)
    program.config_ld(tile)
    machine.run(program)
    tile.numpy()
    tracks = tracks_of(machine)
    marks = {e["name"]: e["ts"] for e in tracks["findings and notes"]}
    *_, mvout, last = tracks["host"]
    assert (marks["unconfigured-store"], marks["host-read"]) == (mvout["ts"], last["ts"])


def run_host_function(name):
    x = gc.placeholder((8, 8), "float32", "x")
    y = gc.compute((8, 8), lambda i, j: x[i, j] * x[i, j], "y")
    machine = Machine(trace=True, values=False)
    buffers = [machine.alloc((8, 8), np.float32) for _ in "xy"]
    gc.build(gc.create_schedule(y), [x, y], name=name)(machine, *buffers)
    return machine


def test_chained_runs_follow_each_other(read_trace, tmp_path):
    racing = replayed("report_04_store_then_load_unfenced")[0]
    machines = [run_host_function("first"), racing, run_host_function("second")]
    reports = [machine.report() for machine in machines]
    traces = [pickle.loads(pickle.dumps(simulator_of(m).trace(m.report()))) for m in machines]
    starts = np.cumsum([0] + [report.cycles for report in reports]).tolist()
    layers = [Layer(name=f"n{n}", start=starts[n], cycles=reports[n].cycles) for n in range(3)]
    timeline = make_timeline(tracer.chain(traces), racing.config, reports[1], "all", layers)
    write_trace(tmp_path / "t.json", timeline)
    tracks = read_trace(tmp_path / "t.json")
    assert [e["ts"] for e in tracks["layers"]] == starts[:3]
    for event, n, name in zip(tracks["host functions"], (0, 2), ("first", "second"), strict=True):
        assert name in event["name"]
        assert event["dur"] == reports[n].host_function_cycles
        assert starts[n] <= event["ts"] <= starts[n + 1] - event["dur"]
    assert tracks["findings and notes"]
    for event in tracks["findings and notes"] + tracks["load"]:
        assert starts[1] <= event["ts"] < starts[2]


def test_refusals(tmp_path):
    with pytest.raises(GemminiError, match="timing=True"):
        Machine(trace=True, timing=False)
    for save in (Machine.save_trace, Machine.save_html):
        with pytest.raises(GemminiError, match="trace=True"):
            save(Machine(), tmp_path / "out")
        with pytest.raises(GemminiError, match="cannot write"):
            save(Machine(trace=True), tmp_path / "absent" / "out")
    assert not list(tmp_path.iterdir())
