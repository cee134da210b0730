"""Kernels that are slow on purpose, and what their profiles say to change."""

import inspect
import json

import numpy as np
import pytest

import gemmini_compiler as gc
import gemmini_kernels as gk
from gemmini_sim import Config, GemminiError, Machine, Program, replay, run_elf
from gemmini_sim._host import read_recording, replay_on, simulator_of
from tests.cli.test_commands import cli
from tests.conftest import BUNDLED_RECORDINGS

__all__ = ["cli"]
N = 128


def matmul(n=N):
    A, B = gc.placeholder((n, n), "int8", "A"), gc.placeholder((n, n), "int8", "B")
    k = gc.reduce_axis(n, "k")

    def element(y, x):
        return gc.requantize(gc.sum(A[y, k].astype("int32") * B[k, x].astype("int32"), k), 0.01)

    return A, B, gc.compute((n, n), element, "C")


def tiled(rows=64, keep_a=True, block=(16, 16, 16), fence=False, pipeline=True):
    A, B, C = matmul(256)
    s = gc.create_schedule(C)
    y, x, k = s[C].axes
    yo, xo, y, x = s[C].tile(y, x, rows, 64 if keep_a else 16)
    ko, k = s[C].split(k, 64)
    (ym, yi), (xm, xi), (km, ki) = map(s[C].split, (y, x, k), block)
    s[C].reorder(ko, km, xm, ym, yi, xi, ki)
    s[C].stage(A, at=ko, keep=xo if keep_a else None)
    s[C].stage(B, at=ko, keep=yo)
    s[C].accumulate(at=xo, buffers=2)
    s[C].tensorize(yi)
    if fence:
        s[C].pragma(ko, "epilogue", "gemmini_fence")
    elif pipeline:
        s[C].pipeline(xm)
    return s, [A, B, C]


def run(schedule, arguments, **options):
    machine = Machine(**{"profile": True} | options)
    buffers = (machine.alloc(each.shape, each.dtype, each.name) for each in arguments)
    gc.build(schedule, arguments)(machine, *buffers)
    return machine.report()


def first_line(report):
    assert sum(place.cycles for place in report.profile.places) == report.cycles
    assert min(place.cycles for place in report.profile.places) > 0
    return str(report.profile).splitlines()[0]


def line_of(text):
    lines, first = inspect.getsourcelines(tiled)
    return first + next(n for n, line in enumerate(lines) if text in line)


def test_a_tensor_that_is_not_kept():
    report = run(*tiled(keep_a=False, pipeline=False))
    where = f"in loop ko (test_profile.py:{line_of('stage(A')})"
    assert first_line(report).startswith(f"A is loaded 16 times {where}; keep it across xo")
    moved = {x.name: (x.size_bytes, x.loaded_bytes, x.stored_bytes) for x in report.profile.tensors}
    size = 256 * 256
    assert moved == {"A": (size, 16 * size, 0), "B": (size, size, 0), "C": (size, 0, size)}


def test_two_tiles_in_one_bank():
    report = run(*one_bank())
    assert first_line(report).startswith("A_tile and B_tile share bank 0")
    conflicts = sum(x.cycles for x in report.profile.places if x.activity == "bank conflict")
    assert conflicts == report.units["execute"]["bank_conflict"]


def one_bank():
    A, B, C = matmul()
    s = gc.create_schedule(C)
    (yo, yi), (xo, xi), (ko, ki) = (s[C].split(axis, 16) for axis in s[C].axes)
    s[C].reorder(yo, xo, ko, yi, xi, ki)
    s[C].stage(A, at=xo, keep=yo, banks=[0])
    s[C].stage(B, at=xo, keep=yo, banks=[0])
    s[C].accumulate(at=xo, buffers=2)
    s[C].tensorize(yi)
    return s, [A, B, C]


def test_a_fence_in_a_loop():
    line = first_line(run(*tiled(rows=16, fence=True)))
    assert line.startswith(f"the fence after loop ko (test_profile.py:{line_of('pragma')}) empties")


def test_products_that_fill_a_quarter_of_the_array():
    line = first_line(run(*tiled(block=(16, 16, 4))))
    assert f"into C_sum in loop yii (test_profile.py:{line_of('tensorize')}) use 25%" in line


def test_products_with_few_rows_for_their_weights():
    assert "wait for preloads of B_tile" in first_line(run(*tiled(rows=4, block=(4, 16, 16))))


def test_a_stage_that_was_left_on_the_host():
    A, B, C = matmul(32)
    assert first_line(run(gc.create_schedule(C), [A, B, C])).startswith("the host computes C in")


def test_a_good_kernel_loses_little_and_a_profile_changes_no_cycle():
    report, plain = run(*tiled()), run(*tiled(), profile=False)
    assert report.profile.advice[0].cycles < 0.05 * report.cycles
    assert (plain.profile, plain.to_dict()["profile"]) == (None, None)
    assert (report.cycles, report.units, report.events) == (plain.cycles, plain.units, plain.events)


SOURCE = """#include "support.h"
static int8_t A[128][128] __attribute__((aligned(64))), B[16][16], C[128][16];
__attribute__((noinline)) void fill(int rounds) {
  for (int round = 0; round < rounds; round++)
    for (int i = 0; i < 128 * 128; i++) ((volatile int8_t *)A)[i] = i % 7;
}
int main(void) {
  fill(ROUNDS);
  config_ex(); config_st(16); config_ld(16); mvin(B, 4096); config_ld(128);
  for (int again = 0; again < 17; again++)
    for (int i = 0; i < 64; i++) {
      mvin(&A[i / 8 * 16][i % 8 * 16], 0);
      preload(4096, ACC(0)); compute(0);
    }
  mvout(C, ACC(0));
  fence();
  return 0;
}
"""


def test_a_binary_that_spends_its_time_filling_its_inputs(build_elf):
    path = build_elf(SOURCE, flags=["-DROUNDS=2"])
    report, plain = run_elf(path, profile=True).report, run_elf(path).report
    assert "the host's own code in fill (program.c:5)" in first_line(report)
    empty = run_elf(build_elf(SOURCE, flags=["-DROUNDS=0"])).report
    assert report.profile.functions["fill"] == pytest.approx(report.cycles - empty.cycles, rel=0.05)
    assert (report.cycles, report.events) == (plain.cycles, plain.events)


def test_without_lines_a_function_s_own_code_is_told_from_its_commands(build_elf):
    inlined = SOURCE.replace("__attribute__((noinline))", "static inline")
    report = run_elf(build_elf(inlined, flags=["-DROUNDS=2", "-g0"]), profile=True).report
    assert first_line(report).startswith("the array waits for the host's own code in main;")


def test_a_binary_that_reloads(build_elf, cli, tmp_path):
    path = build_elf(SOURCE, flags=["-DROUNDS=0"])
    line = first_line(run_elf(path, profile=True).report)
    assert line.startswith("A is loaded 17 times in main (program.c:12)")
    _, out, _ = cli(f"run --json --html {tmp_path / 'page.html'} {path}")
    assert line.startswith(json.loads(out)["profile"]["advice"][0]["text"])
    assert line in (tmp_path / "page.html").read_text()


def test_a_script_s_buffers_are_told_apart_on_one_line_and_a_report_changes_nothing():
    machine, program = Machine(profile=True), Program()
    buffers = [machine.alloc((16, 16), np.int8, name) for name in ("<one>", "two")]
    program.config_ld(16)
    for n, buffer in enumerate([*buffers, *[buffers[1]] * 2]):
        program.mvin(buffer, 16 * n)
    first = machine.run(program).profile
    assert [(x.name, x.loaded_bytes) for x in first.tensors] == [("two", 768), ("<one>", 256)]
    assert machine.report().profile == first
    assert "&lt;one&gt;" in machine.report()._repr_html_()


@pytest.mark.parametrize(
    "path", sorted(BUNDLED_RECORDINGS.glob("*.npz"))[::4], ids=lambda x: x.stem
)
def test_every_cycle_and_byte_of_a_recording_is_given_out_once(path):
    recording = read_recording(path)
    machine = Machine(recording.config, hazards="off", profile=True)
    report = replay_on(simulator_of(machine), recording, "").report
    first_line(report)
    assert report.cycles == replay(path, hazards="off").report.cycles
    assert sum(x.loaded_bytes for x in report.profile.tensors) == report.traffic["loaded_bytes"]
    assert sum(x.stored_bytes for x in report.profile.tensors) == report.traffic["stored_bytes"]


def test_a_list_s_profile_has_a_function_for_each_layer(tmp_path):
    (tmp_path / "n.csv").write_text("name,M,N,K\nfirst,40,32,64\nsecond,16,16,300\n")
    result = gk.run_network(gk.load_network(tmp_path / "n.csv"), Config(), budget=0, profile=True)
    assert result.report.profile.functions == {x.name: x.cycles for x in result.layers}


def test_a_profile_needs_timing():
    with pytest.raises(GemminiError, match="needs timing=True"):
        Machine(profile=True, timing=False)
