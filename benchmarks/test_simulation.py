"""How fast the three readers run a stream."""

import numpy as np

import gemmini_kernels as gk


def test_matmul_512(benchmark, report_rate):
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 512, 512), np.int8)
    seconds = []
    benchmark(lambda: seconds.append(gk.matmul(a, b, scale=2**-12)[1].sim_seconds))
    assert report_rate("matmul 512x512x512", 512**3, min(seconds)) >= 5
