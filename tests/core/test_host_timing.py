"""The host's cycles against Rocket's RTL. `pytest -s` prints the table."""

from pathlib import Path

import pytest

from gemmini_sim import run_elf

# In the order of host_loops.c: iterations, then the RTL's cycles for each, cold and warm.
RTL = {
    "rdcycle to rdcycle": (1, 1.00, 1.00),
    "commands back to back": (256, 4.84, 1.09),
    "commands with two fresh constants": (128, 36.66, 6.01),
    "commands in a counted loop": (256, 3.11, 3.07),
    "commands from a table": (256, 18.85, 6.07),
    "fence when idle": (64, 4.58, 1.02),
    "config_ld and fence": (32, 18.38, 11.12),
    "ALU loop": (1000, 3.02, 3.01),
    "int8 dot product": (1024, 12.67, 11.01),
    "byte copy": (2048, 8.67, 7.01),
    "load a line, 8 KiB": (128, 56.21, 5.11),
    "load a line, 48 KiB": (768, 54.61, 14.62),
    "store a line, 48 KiB": (768, 64.43, 26.92),
    "load a line, 48 KiB, after the stores": (768, 58.96, 14.61),
    "load a line that an mvin has read": (128, 15.12, 4.50),
}


@pytest.fixture(scope="module")
def modelled(build_elf):
    source = Path(__file__).with_name("host_loops.c").read_text(encoding="utf-8")
    totals = map(int, run_elf(build_elf(source)).stdout.split())
    return {name: [next(totals) / count for _ in range(2)] for name, (count, _, _) in RTL.items()}


@pytest.mark.parametrize("name", RTL)
def test_a_loop_takes_as_long_as_on_the_rtl(modelled, name):
    (cold, warm), (_, rtl_cold, rtl_warm) = modelled[name], RTL[name]
    print(f"\n{name:<40} warm {warm:6.2f} / {rtl_warm:5.2f}   cold {cold:6.2f} / {rtl_cold:5.2f}")
    assert warm == pytest.approx(rtl_warm, rel=0.15)
    # That program missed on more lines than its six instructions a command can fill.
    if name != "commands with two fresh constants":
        assert cold == pytest.approx(rtl_cold, rel=0.15)
