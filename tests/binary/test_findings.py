"""Races in C programs, named by their source lines."""

import re

import pytest

from gemmini_sim import HazardError, run_elf
from gemmini_sim._riscv.source import Source

HEAD = """#include "support.h"
volatile int8_t A[16][16], B[16][16], C[16][16];
static inline __attribute__((always_inline)) void store_tile(volatile void *to) {
  mvout(to, 0);
}
int main(void) {
  config_ld(16); config_st(16); mvin(A, 0); fence();
"""
# The two accesses, on lines 8 and 10, and what the finding calls their bytes.
RACES = {
    "host-read": ("mvout(C, 0);", "(void)C[15][3];", "byte 243 of C"),
    "host-write": ("mvin(B, 0);", "B[2][1] = 5;", "byte 33 of B"),
    "load-after-store": ("mvout(C, 0);", "mvin(C, 16);", "byte 0 of C"),
    "store-after-load": ("mvin(B, 16);", "mvout(B, 0);", "byte 0 of B"),
    "load-after-load": ("mvin(A, 16);", "mvin(B, 16); fence(); mvout(C, 16);", "byte 0 of B"),
}


def source(first, between, second):
    return f"{HEAD}{first}\n{between}\n{second}\nfence(); return 0; }}\n"


def only_finding(path):
    (finding,) = run_elf(path).report.hazards
    return finding.message.splitlines()


@pytest.mark.parametrize("user", [False, True])
@pytest.mark.parametrize("kind", RACES)
def test_a_missing_fence_is_reported_with_both_lines(build_elf, kind, user):
    first, second, place = RACES[kind]
    result = run_elf(build_elf(source(first, "", second), user=user))
    (finding,) = result.report.hazards
    _, earlier, later, *_ = finding.message.splitlines()
    assert (finding.kind, result.exit_status) == (kind, 0)
    assert "in main (program.c:8)" in earlier
    assert "in main (program.c:10)" in later
    assert place in later
    assert re.search(r"overlapped in this run|by [\d,]+ cycles? in this run", finding.message)
    assert "after program.c:8," in finding.message


@pytest.mark.parametrize("kind", RACES)
def test_with_the_fence_it_is_silent(build_elf, kind):
    first, second, _ = RACES[kind]
    assert run_elf(build_elf(source(first, "fence();", second))).report.hazards == []


@pytest.mark.parametrize("version", [4, 5])
def test_an_inlined_access_also_shows_its_caller(build_elf, version):
    path = build_elf(source("store_tile(C);", "", "(void)C[0][0];"), flags=[f"-gdwarf-{version}"])
    assert "in store_tile (program.c:4), inlined in main (program.c:8)" in only_finding(path)[1]


def test_the_fence_goes_in_the_function_that_holds_both_accesses(build_elf):
    path = build_elf(source("store_tile(C);", "", "(void)C[0][0];"))
    assert "after program.c:8," in only_finding(path)[-1]


def test_the_instructions_of_one_line_give_one_finding(build_elf):
    unrolled = "(void)C[0][0]; (void)C[1][0]; (void)C[2][0];"
    findings = run_elf(build_elf(source("mvout(C, 0);", unrolled, "(void)C[3][0];"))).report.hazards
    assert [finding.count for finding in findings] == [3, 1]


def test_two_loads_are_both_called_writes(build_elf):
    first, second, _ = RACES["load-after-load"]
    assert "the earlier write lands" in only_finding(build_elf(source(first, "", second)))[2]


def test_without_dwarf_there_is_the_symbol_and_without_symbols_the_pc(build_elf):
    text = source("mvout(C, 0);", "", "(void)C[0][0];")
    assert re.search(
        r"C.* in main\+0x\w+ at pc 0x8", only_finding(build_elf(text, flags=["-g0"]))[2]
    )
    assert re.search(r"at 0x8\w+, at pc 0x8", only_finding(build_elf(text, flags=["-s"]))[2])


def test_a_finding_says_how_close_the_two_came(build_elf):
    def timing(pause):
        wait = f"for (long end = cycles() + {pause}; cycles() < end;);"
        # Timing has forgotten the first move by the end of the run.
        later = "(void)C[0][0]; fence(); for (int i = 0; i < 140000; i++) { mvin(A, 0); fence(); }"
        return only_finding(build_elf(source("mvout(C, 0);", wait, later)))[3]

    assert "overlapped in this run" in timing(0)
    assert 4500 < int(re.search(r"by ([\d,]+) cycles", timing(5000))[1].replace(",", "")) < 5100


@pytest.mark.parametrize(("moves", "bound"), [(5000, ""), (140_000, "more than ")])
def test_the_margin_outlives_many_other_moves(build_elf, moves, bound):
    between = f"for (int i = 0; i < {moves}; i++) mvin(A, 16 + i % 64 * 16);"
    lines = only_finding(build_elf(source("mvout(C, 0);", between, "(void)C[0][0];")))
    now = int(re.search(r"at cycle (\d+);", lines[2])[1])
    margin = re.search(rf"missed each other by {bound}([\d,]+) cycles", lines[3])[1]
    assert 0.9 * now < int(margin.replace(",", "")) < now


def test_a_zero_fill_has_a_margin_too(build_elf):
    _, second, _ = RACES["load-after-load"]
    assert "in this run" in only_finding(build_elf(source("mvin(0, 16);", "", second)))[4]


def test_no_fence_is_proposed_inside_a_hardware_loop(build_elf):
    residual_add = """command(0, FLOAT_ONE | DIM << 16 | 1 << 8 | 5, 16);
        command(0, FLOAT_ONE | DIM << 16 | 1 << 8 | 1 << 3 | 5, 16);
        command(9, 0, 1 << 16 | 1); command(10, A, B); command(11, 0, C);
        command(12, 16, 16); command(13, 0, 16); command(8, 0, 4);"""
    assert "no fence fits" in only_finding(build_elf(source(residual_add, "", "")))[-1]


def test_the_hazard_modes(build_elf, run):
    path = build_elf(source("A[0][0] = 7; mvin(A, 0); mvout(C, 0);", "", "print_number(C[0][0]);"))
    assert run_elf(path).stdout == b"7\n"
    assert run_elf(path, hazards="stale").stdout == b"0\n"
    assert run_elf(path, hazards="off").report.hazards == []
    with pytest.raises(HazardError, match=r"program\.c:10"):
        run_elf(path, hazards="raise")
    for options, expected in (((), (0, "7\n")), (("--hazards", "raise"), (3, ""))):
        status, out, err = run(*options, path)
        assert (status, out) == expected
        assert "host reads C" in err


def test_a_clean_run_reads_no_dwarf(build_elf, monkeypatch):
    monkeypatch.delattr(Source, "frames")
    assert run_elf(build_elf(source("mvout(C, 0);", "fence();", "(void)C[0][0];"))).exit_status == 0


def test_findings_can_be_dropped_by_function(build_elf, run):
    path = build_elf(
        """#include "support.h"
        static volatile char C[256];
        __attribute__((noinline)) int judged(void) { mvout(C, 0); return C[0]; }
        __attribute__((noinline)) int other(void) { mvout(C, 0); return C[1]; }
        int main(void) { config_st(16); judged(); fence(); other(); fence(); return 0; }"""
    )
    assert run(path)[2].count("host reads") == 2
    assert run("--ignore", "host-read", "--hazards", "raise", path)[0] == 0
    err = run("--ignore", "host-read:judged", path)[2]
    assert (err.count("host reads"), "in other" in err) == (1, True)
    status, _, err = run("--ignore", "host-read:absent", path)
    assert (status, "absent" in err) == (2, True)
