"""What a trace and a profile cost."""

import time
from functools import partial

import numpy as np
import pytest

import gemmini_kernels as gk
from gemmini_sim import Machine, run_elf


def test_a_long_run_is_not_much_slower_with_a_trace(fastest, figures, tmp_path):
    image, weights = np.ones((1, 56, 56, 64), np.int8), np.ones((3, 3, 64, 64), np.int8)

    def run(trace):
        machine = Machine(trace=trace)
        for _ in range(32):
            gk.conv2d(image, weights, padding=1, machine=machine, budget=0)
        return machine

    traced = run(True)
    saves = {tmp_path / save.__name__: save for save in (traced.save_trace, traced.save_html)}
    actions = [partial(save, path) for path, save in saves.items()]
    plain, tapped, *saving = fastest(partial(run, False), partial(run, True), *actions, rounds=2)
    name = f"a trace of {traced.report().commands / 1e6:.1f} million commands"
    figures.other(name, f"{tapped / plain:.2f} times the run without")
    for path, seconds in zip(saves, saving, strict=True):
        size = path.stat().st_size / 1e6
        figures.other(f"  {path.name}", f"{seconds / plain:.2f} times that run; {size:.1f} MB")
    assert tapped <= 1.5 * plain
    assert max(saving) <= plain


def test_a_profile_adds_little_to_a_kernel(fastest, figures):
    image, weights = np.ones((1, 56, 56, 64), np.int8), np.ones((3, 3, 64, 64), np.int8)

    def run(profile):
        for _ in range(16):
            gk.conv2d(image, weights, padding=1, machine=Machine(profile=profile), budget=0)

    plain, profiled = fastest(partial(run, False), partial(run, True), timer=time.perf_counter)
    figures.other("a profile of a convolution", f"{profiled / plain:.2f} times the run without")
    assert profiled <= 1.2 * plain


@pytest.mark.parametrize("source", ["scalar.c", "loop_matmul.c"])
def test_a_profile_adds_little_to_a_binary(fastest, figures, build_elf, source):
    runs = (
        partial(run_elf, build_elf(source, "-g", "-DKIND=mix"), profile=each)
        for each in (False, True)
    )
    plain, profiled = fastest(*runs, rounds=3, timer=time.perf_counter)
    figures.other(f"a profile of {source}", f"{profiled / plain:.2f} times the run without")
    assert profiled <= 1.2 * plain
