"""Sv39 in the core, and the accelerator's moves under it."""

import csv
import re
import shutil
import statistics
import subprocess

import pytest

from gemmini_sim import Config, GemminiError, HazardError, run_elf

LOAD_FAULT, STORE_FAULT, FETCH_FAULT = 13, 15, 12
SUPERVISOR = "turn_on_paging(), become_supervisor();"


def source(body, start=SUPERVISOR):
    head = '#include "paging.h"\nPAGES(first, 8); PAGES(second, 8); PAGES(out, 1);\n'
    return f"{head}int main(void) {{ {start} config_ld(DIM); config_st(DIM);\n{body}\nreturn 0; }}"


@pytest.fixture
def paged(build_elf):
    """The numbers that a body prints, and its errors."""

    def run(body, start=SUPERVISOR, **options):
        done = run_elf(build_elf(source(body, start)), max_cycles=10**7, **options)
        errors = [each for each in done.report.hazards if each.severity == "error"]
        return [int(each) for each in done.stdout.split()], errors

    return run


@pytest.mark.parametrize(
    ("flags", "status", "causes"),
    [
        ("ALL", "", [0, 0, 0]),
        ("ALL & ~V", "", [LOAD_FAULT, STORE_FAULT, FETCH_FAULT]),
        ("ALL & ~A", "", [LOAD_FAULT, STORE_FAULT, FETCH_FAULT]),
        ("ALL & ~D", "", [0, STORE_FAULT, 0]),
        ("ALL & ~W", "", [0, STORE_FAULT, 0]),
        ("ALL & ~X", "", [0, 0, FETCH_FAULT]),
        ("ALL & ~R", "", [LOAD_FAULT, STORE_FAULT, FETCH_FAULT]),
        ("V | X | A", "", [LOAD_FAULT, STORE_FAULT, 0]),
        ("V | X | A", "set_status(1 << 19);", [0, STORE_FAULT, 0]),
        ("ALL | U", "", [0, 0, FETCH_FAULT]),
        ("ALL | U", "set_csr(sstatus, 0xa000);", [LOAD_FAULT, STORE_FAULT, FETCH_FAULT]),
    ],
)
def test_a_pages_permissions(paged, flags, status, causes):
    body = f"""
    *(volatile int *)first = 0x8067; /* ret */
    __asm__ volatile(".insn i 0x0f, 1, x0, x0, 0");
    map(0, first, {flags}); sfence(); {status}
    cause = 0, (void)WINDOW[8], print_number(cause);
    cause = 0, WINDOW[8] = 1, print_number(cause);
    cause = 0, ((void (*)(void))WINDOW)(), print_number(cause);"""
    assert paged(body) == (causes, [])


def test_superpages_and_addresses_that_are_too_wide(paged):
    body = """
    first[5] = 7;
    middle[1] = entry((void *)0x80000000, ALL), middle[2] = entry((void *)0x80001000, ALL);
    root[511] = root[2];
    sfence();
    long offset = (long)first + 5 - 0x80000000;
    print_number(WINDOW[(1 << 21) + offset]);
    print_number(*(volatile int8_t *)(offset - (1l << 30)));
    (void)WINDOW[2 << 21], print_number(cause), print_number(address);
    cause = 0, (void)first[1l << 39], print_number(cause);"""
    assert paged(body)[0] == [7, 7, LOAD_FAULT, 0x4040_0000, LOAD_FAULT]


def test_the_core_keeps_an_entry_until_a_fence_names_it(paged):
    body = """
    first[0] = 1, second[0] = 2;
    map(0, first, ALL); sfence();
    print_number(WINDOW[0]);
    map(0, second, ALL);
    __asm__ volatile("sfence.vma %0" : : "r"(WINDOW + PAGE) : "memory");
    print_number(WINDOW[0]);
    __asm__ volatile("sfence.vma %0" : : "r"(WINDOW) : "memory");
    print_number(WINDOW[0]);"""
    assert paged(body)[0] == [1, 1, 2]


def test_machine_mode_is_translated_only_under_mprv_but_its_moves_always(paged):
    body = """
    first[0] = 5;
    map(0, first, ALL | U), map(4, out, ALL | U); sfence();
    mvin(WINDOW, 0); mvout(WINDOW + 4 * PAGE, 0); fence();
    print_number(out[0]);
    long byte, bits = 1 << 17 | 1 << 18 | 1 << 11;
    __asm__ volatile("csrc mstatus, %3; csrs mstatus, %1; lb %0, 0(%2); csrc mstatus, %1"
                     : "=&r"(byte) : "r"(bits), "r"(WINDOW), "r"(3 << 11) : "memory");
    print_number(byte);"""
    assert paged(body, "turn_on_paging();") == ([5, 5], [])


def test_a_page_fault_with_no_handler_stops_the_run(paged):
    with pytest.raises(GemminiError, match="page fault on a store to 0x40000003 in main"):
        paged("WINDOW[3] = 1;", "turn_on_paging(); set_csr(mtvec, 0); become_supervisor();")


def test_a_loop_that_counts_in_mapped_memory_is_not_endless(paged):
    body = """map(0, first, ALL); sfence();
    __asm__ volatile("1: lw t0, 0(%0); addi t0, t0, 1; sw t0, 0(%0); slt t0, t0, %1; bnez t0, 1b"
                     : : "r"(WINDOW), "r"(100000) : "t0", "memory");
    print_number(*(volatile int *)first);"""
    assert paged(body)[0] == [100_000]


@pytest.mark.parametrize("hazards", ["warn", "stale", "off"])
def test_rows_that_straddle_scattered_pages(paged, hazards):
    body = """
    for (int i = 0; i < 8; i++) {
      map(i, first + (i * 3 & 7) * PAGE, ALL | U);
      map(8 + i, second + (7 - i) * PAGE, ALL | U);
    }
    sfence();
    volatile int8_t *from = WINDOW + PAGE - 7, *to = WINDOW + 9 * PAGE - 3;
    for (int i = 0; i < 256; i++) from[i / 16 * 1024 + i % 16] = i + 1;
    config_ld(1024); config_st(1024);
    mvin(from, 0); mvout(to, 0); fence();
    int wrong = 0;
    for (int i = 0; i < 256; i++) wrong += to[i / 16 * 1024 + i % 16] != (int8_t)(i + 1);
    print_number(wrong), print_number(second[6 * PAGE]);"""
    assert paged(body, hazards=hazards) == ([0, 4], [])


ALIASES = "map(0, first, ALL | U), map(9, first, ALL | U), map(1, second, ALL | U); sfence();"


@pytest.mark.parametrize(
    ("accesses", "kinds"),
    [
        ("mvout(WINDOW, 0); (void)WINDOW[9 * PAGE + 20];", ["host-read"]),
        ("mvout(WINDOW, 0); (void)first[20];", ["host-read"]),
        ("mvin(WINDOW, 0); WINDOW[9 * PAGE] = 1;", ["host-write"]),
        ("mvout(WINDOW, 0); mvin(WINDOW + 9 * PAGE, 64);", ["load-after-store"]),
        ("mvin(WINDOW, 0); mvout(WINDOW + 9 * PAGE, 64);", ["store-after-load"]),
        ("mvout(WINDOW, 0); (void)WINDOW[9 * PAGE + 256], (void)WINDOW[PAGE];", []),
        ("mvout(WINDOW + PAGE - 16, 0); (void)first[PAGE];", []),
    ],
)
def test_races_are_between_physical_bytes(paged, accesses, kinds):
    _, errors = paged(f"{ALIASES} {accesses} fence();")
    assert [each.kind for each in errors] == kinds
    assert all(" first " in each.message.splitlines()[0] for each in errors)


def test_changing_the_entry_of_a_move_under_way_is_a_race(paged):
    _, (error,) = paged(f"{ALIASES} mvout(WINDOW, 0); map(0, second, ALL | U); fence();")
    assert error.kind == "host-write"
    assert re.search(r"read +mvout, command 2, the page-table entry at", error.message)


def remapping(before, between):
    return f"""
    first[0] = 1, second[0] = 2;
    map(0, first, ALL | U), map(1, first, ALL | U), map(8, out, ALL | U), map(12, out, ALL | U);
    sfence();
    {before} fence();
    map(0, second, ALL | U); sfence();
    {between}
    mvin(WINDOW, 0); fence(); mvout(WINDOW + 8 * PAGE, 0); fence();
    print_number(out[0]);"""


LOAD, NEIGHBOUR = "mvin(WINDOW, 0);", "mvin(WINDOW + PAGE, 32);"
FAR_LOAD, FAR_STORE = "mvin(WINDOW + 12 * PAGE, 32);", "mvout(WINDOW + 12 * PAGE, 64);"


@pytest.mark.parametrize(
    ("before", "between", "byte", "is_found"),
    [
        (LOAD, "", 1, True),
        (LOAD, NEIGHBOUR, 1, True),
        (LOAD, f"{FAR_STORE} fence();", 1, True),
        (LOAD, "flush();", 2, False),
        (LOAD, FAR_LOAD, 2, False),
        (LOAD + NEIGHBOUR, f"{FAR_STORE} fence();", 2, False),
        # In these the bytes are right only if the engines happen to run in program order.
        (LOAD + NEIGHBOUR, FAR_STORE, 2, True),
        (LOAD + NEIGHBOUR + FAR_STORE, "", 2, True),
        (f"{LOAD} flush();", "", 2, True),
    ],
)
def test_a_stale_translation(paged, before, between, byte, is_found):
    printed, errors = paged(remapping(before, between))
    assert printed == [byte]
    assert [each.kind for each in errors] == ["stale-translation"] * is_found


def test_a_larger_tlb_keeps_a_stale_entry_for_longer(paged):
    printed, errors = paged(remapping(LOAD, FAR_LOAD), config=Config(tlb_entries=16))
    assert (printed, [each.kind for each in errors]) == ([1], ["stale-translation"])


FAULT = "map(0, first, ALL & ~W | U); sfence(); mvin(WINDOW, 0); fence(); mvout(WINDOW, 0);"


@pytest.mark.parametrize(
    ("body", "kind", "fix"),
    [(FAULT, "page-fault", "W to write"), (remapping(LOAD, ""), "stale-translation", "FLUSH")],
    ids=["fault", "stale"],
)
def test_the_findings_obey_the_options(build_elf, run, body, kind, fix):
    path = build_elf(source(body))
    with pytest.raises(HazardError, match=f"(?s)in main .*fix .*{fix}") as error:
        run_elf(path, hazards="raise")
    assert error.value.hazard.kind == kind
    assert "error:" in run(path)[2]
    for option in ("--hazards=off", f"--ignore={kind}", f"--ignore={kind}:main"):
        assert "error:" not in run(option, path)[2]


def test_a_fault_can_interrupt_the_core(paged):
    start = "turn_on_paging(); set_csr(mtvec, 0); set_csr(mie, 1 << 13); become_supervisor();"
    with pytest.raises(GemminiError, match="accelerator interrupt with no trap handler"):
        paged(FAULT, start)


@pytest.mark.parametrize(("between", "kinds"), [("", ["stale-translation"]), ("FLUSH", [])])
def test_a_process_that_maps_a_page_again(program, between, kinds):
    body = f"""
    #define FLUSH command(7, 0, 0)
    config_ld(4096);
    for (int round = 0; round < 2; round++) {{
      char *pages = (char *)host_call(222, 0, 16 * 4096, 3, 0x22, -1, 0);
      mvin(pages, 0); fence();
      host_call(215, pages + 15 * 4096, 4096);
      host_call(222, pages + 15 * 4096, 4096, 3, 0x32, -1, 0);
      {between};
      command(2, pages + 15 * 4096, 1ul << 48 | 16ul << 32); fence();
    }}"""
    hazards = run_elf(program(body, user=True)).report.hazards
    assert [each.kind for each in hazards] == kinds


def test_a_process_pays_for_its_tlb_misses(program):
    """The RTL takes 11 cycles for the core's, and 2,349 against 320 for these moves."""
    body = """
    static volatile char pages[65 * 4096] __attribute__((aligned(4096)));
    long start, middle;
    config_ld(4096);
    for (int pass = 0; pass < 3; pass++) {
      start = cycles();
      for (int i = 0; i < 640; i++) (void)pages[i % 64 * (4096 + 64)];
      middle = cycles();
      for (int i = 0; i < 16; i++) mvin(pages + i % 4 * 16 * 4096 + 64 * i, 64 * i);
      fence();
    }
    long end = cycles();
    print_number(middle - start), print_number(end - middle);"""
    bare, process = (
        [int(each) for each in run_elf(program(body, user=user)).stdout.split()]
        for user in (False, True)
    )
    assert (process[0] - bare[0]) / 640 == pytest.approx(11, abs=1)
    assert process[1] - bare[1] == pytest.approx(2349 - 320, rel=0.1)


@pytest.fixture
def measured(shared, tmp_path):
    """For each row of a table of the RTL's: its flags, phase and value, and ours."""
    folder = shared / "paging"
    if (gcc := shutil.which("riscv64-unknown-elf-gcc")) is None:
        pytest.skip("this needs the compiler that built the RTL's programs")
    options = "-O2 -march=rv64imafdc -mabi=lp64d -mcmodel=medany -ffreestanding -nostdlib -T"

    def rows(name):
        runs, path = {}, tmp_path / "paging.elf"
        for flags, phase, value in list(csv.reader((folder / name).read_text().splitlines()))[1:]:
            if flags not in runs:
                words = [gcc, *options.split(), folder / "paging.ld", *flags.split()]
                subprocess.run([*words, folder / "paging.c", "-o", path], check=True)
                runs[flags] = dict(map(str.split, run_elf(path).stdout.decode().splitlines()))
            if phase != "bus_monitor_assertion":
                yield flags, phase, int(value), int(runs[flags][phase])

    return rows


def test_faults_and_stale_entries_give_the_rtls_bytes(measured):
    rows = list(measured("faults.csv"))
    assert len(rows) == 68
    assert [row for row in rows if row[2] != row[3]] == []


def test_paged_phases_take_as_long_as_on_the_rtl(measured):
    errors = {}
    for flags, _, rtl, ours in measured("paging.csv"):
        errors.setdefault(flags.split()[1], []).append(abs(ours / rtl - 1))
    for name, each in errors.items():
        print(
            f"\n{name}: {len(each)} phases, mean {statistics.mean(each):.1%}, worst {max(each):.1%}"
        )
    assert statistics.mean(error for each in errors.values() for error in each) < 0.04
    assert max(errors["-DSET=4"] + errors["-DSET=5"]) < 0.04


def test_counters_count_as_on_the_rtl(measured):
    rows = list(measured("counters.csv"))
    assert len(rows) == 120
    assert [row for row in rows if abs(row[2] - row[3]) > max(0.06 * row[2], 20)] == []
