"""Hardware loops that run behind the core give what they give on one core."""

import pytest

from gemmini_sim import GemminiError, run_elf
from gemmini_sim._host import worker_thread
from gemmini_sim._timing import Timing

SOURCE = """
#include "support.h"
enum { N = 160, T = N / DIM };
int8_t a[N][N] __attribute__((aligned(64))), b[N][N], c[16][N][N];
static void multiply(void *left, void *right, void *result) {
  command(9, 0, (uint64_t)T << 32 | 5 << 16 | 5);
  command(10, left, right);
  command(11, 0, result);
  command(12, N, N);
  command(13, 0, N);
  command(8, 0, 0);
}
static volatile int8_t *at(void *address) { return address; }
int main(void) {
  long sum = 0;
  for (int i = 0; i < N; i++) a[i][i] = 1, b[i][i * 7 %% N] = i, b[i][0] = 3;
  config_ex();
  config_st(N);
  for (uint64_t slot = 0; slot < 2; slot++)
    command(0, FLOAT_ONE | DIM << 16 | 1 << 8 | slot << 3 | 1, N);
  for (int round = 0; round < 6; round++) {
    for (int n = 0; n < 16; n++) {
      multiply(a, b, c[n]);
      if (round >= 4 && n %% 4 == 1) { %s }
    }
    fence();
  }
  for (int n = 0; n < 16; n++)
    for (int i = 0; i < 80; i++) sum = 3 * sum + c[n][i][0] + c[n][i][i * 7 %% 80];
  print_number(sum);
  return 0;
}
"""
BETWEEN_LOOPS = {
    "nothing": "",
    "reads_a_result": "sum += *at(c[n][79]);",
    "writes_an_operand": "*at(b[79]) = n;",
    "writes_beside_a_result": "*at(&c[n][79][80]) = n;",
    "prints": "print_number(n);",
    "loads_a_result": "multiply(c[n], b, c[15]);",
    "stores_over_an_operand": "multiply(a, b, a);",
    "moves": "mvout(c[n], ACC(0)); mvin(a, 0);",
    "touches_a_new_page": "*at(c[15] + 1000 * n) = 1;",
    "strays": "multiply(a, b, (void *)4096);",
    "is_refused": "command(9, 0, 0); command(8, 0, 0);",
}


def ending(elf, hazards):
    try:
        run = run_elf(elf, hazards=hazards)
    except GemminiError as error:
        return str(error)
    return run.exit_status, run.stdout, run.instructions, run.report.to_dict() | {"sim_seconds": 0}


@pytest.mark.parametrize("between", BETWEEN_LOOPS.values(), ids=BETWEEN_LOOPS)
def test_two_cores_give_the_results_of_one(build_elf, monkeypatch, between):
    elf, saves, save = build_elf(SOURCE % between), [], Timing.save
    monkeypatch.setattr(Timing, "save", lambda timing: saves.append(save(timing)))
    for hazards in ("raise", "off", "stale", "warn"):
        saves.clear()
        monkeypatch.setattr(worker_thread, "has_spare_core", lambda: False)
        expected = ending(elf, hazards)
        assert not saves
        monkeypatch.setattr(worker_thread, "has_spare_core", lambda: True)
        assert ending(elf, hazards) == expected
        # Timing is saved only when a slice ends with a loop still running.
        assert bool(saves) == (hazards in ("stale", "warn"))
