"""`gemmini-sim run` imports only what it needs, and reads its options as click does."""

import os
import random
import subprocess
import sys

import numpy as np
import pytest

from gemmini_cli import _run, _run_program
from gemmini_cli._plain_run import plain_options
from gemmini_sim._isa.disassembler import float_text

HEAVY = """
    numpy llvmlite numba elftools rich click platformdirs charset_normalizer dataclasses inspect
    json tomllib subprocess tempfile shutil zipfile gemmini_compiler gemmini_kernels
    gemmini_sim._values.model gemmini_sim._timing.engine gemmini_sim._riscv.core.interpreter
"""
RACE = """#include "support.h"
volatile int8_t C[16][16];
int main(void) { config_st(16); mvout(C, 0); (void)C[0][0]; fence(); return 0; }
"""
SCRIPT = """
import sys
from gemmini_cli import main
try:
    main()
finally:
    print(*sys.modules)
"""
WORDS = """
    a.elf pk -s -m2048 -p1 -l - -- -h -x=1 --help --json --json=1 --verbose --config lean --config=
    --config=lean --isa --isa=rv64gc --set --set=dim=8 --ignore --ignore=host-read --mount --mount=.
    --hazards --hazards=off --hazards=no raise --extension --extension=gemmini gemmini --other --iso
"""


def test_a_small_program_imports_nothing_heavy(build_elf):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    line = "run", "--extension=gemmini", "--set", "dram_latency=50", build_elf(RACE, flags=["-g0"])
    for _ in range(2):  # The first run may compile the simulator.
        command = [sys.executable, "-c", SCRIPT, *line]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert "host reads" in done.stderr
    assert "gemmini_sim._riscv.htif" in done.stdout
    assert set(done.stdout.split()).isdisjoint(HEAVY.split())


def test_a_plain_command_line_means_what_it_does_to_click(monkeypatch):
    monkeypatch.setattr(_run, "run_program", lambda **options: options)
    defaults, choice, plain = _run_program._run.__kwdefaults__, random.Random(0), 0
    for _ in range(3000):
        words = choice.choices(WORDS.split(), k=choice.randrange(6))
        if (options := plain_options(["run", *words])) is not None:
            with _run.run.make_context("run", list(words)) as context:
                assert defaults | _run.run.callback(**context.params) == defaults | options, words
            plain += 1
    assert plain > 1000


@pytest.mark.parametrize("numbers", [np.arange(-300, 300) / 49, 2.0 ** np.arange(-40, 40)])
def test_a_scale_is_printed_as_numpy_prints_it(numbers):
    patterns = np.random.default_rng(0).integers(0, 2**32, 20_000, np.uint32)
    for bits in (*numbers.astype(np.float32).view(np.uint32), *patterns):
        assert float_text(int(bits)) == str(bits.view(np.float32))
