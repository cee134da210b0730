"""What a trace costs, on a run of two million commands."""

from functools import partial

import numpy as np

import gemmini_kernels as gk
from gemmini_sim import Machine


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
