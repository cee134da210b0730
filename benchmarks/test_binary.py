"""How fast a RISC-V binary runs, from loading to exit, with timing and checking on."""

import pytest

from gemmini_sim import run_elf

INT32_RATE = 0.74e9
"""numpy's int32 MACs a second, on the computer where Spike gave 280 MIPS and 0.22 GMAC/s."""


def _run(fastest, elf):
    done = run_elf(elf)
    assert (done.exit_status, done.report.hazards) == (0, [])
    return done, *fastest(lambda: run_elf(elf), rounds=5)


def test_loop_matmul(fastest, figures, build_elf):
    done, seconds = _run(fastest, build_elf("loop_matmul.c"))
    assert done.report.macs == 1024**3
    ratio = figures.speed("binary, LOOP_WS 1024x1024x1024", 1024**3, seconds)
    assert ratio >= 10 * 0.22e9 / INT32_RATE


@pytest.mark.parametrize("kind", ["int8_matmul", "sort", "float_matmul", "strided_matmul"])
def test_scalar_code(fastest, figures, build_elf, spike_seconds, kind):
    elf = build_elf("scalar.c", f"-DKIND={kind}")
    done, seconds = _run(fastest, elf)
    name = f"binary, scalar {kind.replace('_', ' ')}"
    ratio = figures.speed(name, done.instructions, seconds, "GIPS")
    if spike := spike_seconds(elf):
        figures.other(name, f"{spike / seconds:.2f} times as fast as Spike on the same ELF")
    # The target is for integer code that stays in L1.
    assert ratio >= 100e6 / INT32_RATE or kind in ("float_matmul", "strided_matmul")
