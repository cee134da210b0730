"""Every speed is a ratio to a yardstick that is measured in the same run."""

import timeit

import numpy as np
import pytest

_LINES = []


def _matmul_rate(dtype):
    """MACs a second of numpy's `@` on 512-cubed operands."""
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 512, 512)).astype(dtype)
    return 512**3 / min(timeit.repeat(lambda: a @ b, number=1, repeat=5))


@pytest.fixture(scope="session")
def report_rate():
    """Add a simulation's speed to the closing table, and return its ratio to numpy's int32 `@`."""
    int32 = _matmul_rate(np.int32)
    _LINES.append(f"{'numpy int32 @':<44}{int32 / 1e9:8.2f} GMAC/s")

    def report(name, macs, seconds):
        ratio = macs / seconds / int32
        _LINES.append(f"{name:<44}{macs / seconds / 1e9:8.2f} GMAC/s {ratio:6.1f}x int32 @")
        return ratio

    return report


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("ratios")
    for line in _LINES:
        terminalreporter.line(line)
