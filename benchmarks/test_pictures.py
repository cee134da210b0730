"""What a trace costs, on a run of two million commands."""

import time
from functools import partial

import numpy as np

import gemmini_kernels as gk
from gemmini_sim import Machine


def _cpu_seconds(action):
    started = time.process_time()
    action()
    return time.process_time() - started


def test_a_long_run_is_not_much_slower_with_a_trace(tmp_path):
    image, weights = np.ones((1, 56, 56, 64), np.int8), np.ones((3, 3, 64, 64), np.int8)

    def run(machine):
        for _ in range(32):
            gk.conv2d(image, weights, padding=1, machine=machine, budget=0)

    run(traced := Machine(trace=True))
    rounds = [
        [_cpu_seconds(partial(run, Machine(trace=trace))) for trace in (False, True)]
        for _ in range(3)
    ]
    plain, tapped = np.min(rounds, axis=0)
    print(f"\n{traced.report().commands:,} commands: {plain:.2f} s, {tapped / plain:.2f}x traced")
    assert tapped <= 1.5 * plain
    for save in (traced.save_trace, traced.save_html):
        path = tmp_path / save.__name__
        seconds = _cpu_seconds(partial(save, path))
        print(
            f"{save.__name__}: {seconds / plain:.2f}x the run, {path.stat().st_size / 1e6:.1f} MB"
        )
        assert seconds <= plain
