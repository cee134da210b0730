"""The CLINT, interrupts and the UARTs."""

import subprocess
import sys

import pytest

from gemmini_sim import GemminiError, run_elf

INTERRUPT = -(2**63)
HEAD = r"""
#include "support.h"
#define msip (*(volatile int *)0x2000000)
#define mtimecmp (*(volatile uint64_t *)0x2004000)
#define mtime (*(volatile uint64_t *)0x200bff8)
#define uart ((volatile uint8_t *)0x10000000)
#define sifive ((volatile int *)0x10020000)
#define get(csr) ({ long v; __asm__ volatile("csrr %0, " #csr : "=r"(v) : : "memory"); v; })
#define csr(op, csr, v) __asm__ volatile(#op " " #csr ", %0" : : "r"((long)(v)) : "memory")
#define wfi() __asm__ volatile("wfi" : : : "memory")
#define show print_number
volatile long count, period, causes[8], taken_at;
__attribute__((interrupt, aligned(4), used)) void handler(void) {
  long cause = causes[count++ & 7] = get(mcause);
  taken_at = cycles();
  if ((cause & 63) == 3) msip = 0;
  else mtimecmp = period ? mtimecmp + period : -1;
}
#define enable(bits) csr(csrw, mtvec, handler); csr(csrw, mie, bits); csr(csrs, mstatus, 8)
"""
ECHO = """for (int c = 0; c != '.';) {
    while (!(uart[5] & 1));
    c = uart[0]; while (!(uart[5] & 0x20)); uart[0] = c == '.' ? '\\n' : c + 1;
  }"""


@pytest.fixture
def build(build_elf):
    return lambda body, more="", **options: build_elf(
        f"{HEAD}{more}\nint main(void) {{ {body} return 0; }}", **options
    )


@pytest.fixture
def numbers(build):
    def run(body, more=""):
        done = run_elf(build(body, more), max_cycles=10**12)
        assert (done.exit_status, done.stderr) == (0, b"")
        return [int(line) for line in done.stdout.split()]

    return run


def test_mtime_ticks_every_100_cycles_and_can_be_set(numbers):
    cycles, lag, later, pending, cleared = numbers("""
        while (mtime < 20000);
        show(cycles()); long before = mtime; show(get(time) - before);
        mtime = 1L << 40; show(mtime - (1L << 40));
        ((volatile int *)&mtimecmp)[1] = 256; show(get(mip));
        mtimecmp = -1; show(get(mip));""")
    assert 2_000_000 <= cycles < 2_000_200
    assert (lag <= 1, later <= 1, pending, cleared) == (True, True, 0x80, 0)


def test_time_is_cycles_until_the_clint_is_used_and_never_runs_backwards(numbers):
    body = "while (cycles() < 50000); long before = get(time), after = mtime;"
    before, after = numbers(f"{body} show(before); show(after);")
    assert 50_000 <= before <= after < 50_200


@pytest.mark.parametrize(
    ("wait", "ticks"), [("while (!count);", 30_000), ("while (!count) wfi();", 10**9)]
)
def test_the_timer_interrupts_on_time(numbers, wait, ticks):
    body = f"mtimecmp = {ticks}; enable(0x80); {wait} show(causes[0]); show(taken_at); show(count);"
    cause, taken_at, count = numbers(body)
    assert (cause, count) == (INTERRUPT + 7, 1)
    assert 0 < taken_at - 100 * ticks < 400


def test_interrupts_leave_a_long_computation_alone(numbers):
    work = "uint64_t x = 1; for (int i = 0; i < 3000000; i++) x = x * 5 + (x >> 9); show(x);"
    quiet = numbers(work)
    ticking = f"mtimecmp = period = 97; enable(0x80); {work} enable(0); show(count); show(mtime);"
    result, count, time = numbers(ticking)
    assert [result] == quiet
    assert 1000 < count == pytest.approx(time // 97, abs=1)


def test_an_interrupt_waits_until_it_is_enabled_and_software_comes_first(numbers):
    assert numbers("""
        csr(csrw, mtvec, handler); csr(csrw, mie, 0x88);
        mtimecmp = mtime + 5000; wfi(); msip = 1;
        show(get(mip)); show(msip); show(count);
        csr(csrs, mstatus, 8); long at_once = count;
        show(at_once); show(causes[0] & 63); show(causes[1] & 63);
        msip = 1; show(count);""") == [0x88, 1, 0, 2, 3, 7, 3]


def test_a_vectored_handler_and_a_delegated_one(numbers):
    more = r"""
        __asm__(".text\n .option push\n .option norvc\n .balign 64\n"
                "table: .rept 7\n unimp\n .endr\n j handler\n .option pop");
        extern char table[];
        __attribute__((interrupt("supervisor"), aligned(4))) void supervisor(void) {
          causes[count++] = get(scause); csr(csrc, sip, 2);
        }"""
    body = r"""
        csr(csrw, mtvec, table + 1); csr(csrw, stvec, supervisor); csr(csrw, mideleg, 2);
        mtimecmp = mtime + 300; csr(csrw, mie, 0x82); csr(csrs, mip, 2); csr(csrs, mstatus, 0x802);
        __asm__ volatile("lla t0, 1f; csrw mepc, t0; mret; 1:" : : : "t0", "memory");
        show(get(sie)); while (count < 2); show(causes[0]); show(causes[1]);"""
    assert numbers(body, more) == [2, INTERRUPT + 1, INTERRUPT + 7]


def test_the_timer_is_silent_until_it_is_set(numbers):
    assert numbers("enable(0x80); show(mtimecmp); show(get(mip)); show(count);") == [0, 0, 0]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "mtimecmp = 9; enable(0x80); csr(csrw, mtvec, 0); mtimecmp = 0;",
            "timer interrupt with no",
        ),
        ("mtimecmp = 9; enable(0x80); while (count < 2) wfi();", "loops for ever"),
        ("mtimecmp = 1L << 30; csr(csrw, mie, 0x80); while (!count);", "loops for ever"),
        ("*(volatile int *)0xc000004 = 1;", "PLIC, is not modelled"),
        ("*(volatile int *)uart = 1;", "store to the wild address 0x10000000"),
    ],
)
def test_what_cannot_go_on_is_named(build, body, message):
    with pytest.raises(GemminiError, match=message):
        run_elf(build(body), max_cycles=10**9)


def test_a_process_has_no_devices(program):
    with pytest.raises(GemminiError, match="wild address 0x200bff8"):
        run_elf(program("return *(volatile long *)0x200bff8;", user=True))


@pytest.mark.parametrize("setup", ["", "uart[3] = 0x80; uart[0] = 3; uart[3] = 3; uart[2] = 1;"])
def test_the_uart_sends_and_receives(build, setup):
    assert run_elf(build(setup + ECHO), stdin=b"HAL.").stdout == b"IBM\n"


def test_the_uart_waits_for_a_pipe_that_is_slow(build):
    command = [sys.executable, "-m", "gemmini_cli", "run", build(f"uart[0] = 10; {ECHO}")]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as child:
        try:
            assert child.stdout.readline() == b"\n"
            out, _ = child.communicate(b"HAL.", timeout=60)
        finally:
            child.kill()
    assert (child.returncode, out) == (0, b"IBM\n")


def test_a_wait_for_the_uart_is_not_called_endless(build):
    with pytest.raises(GemminiError, match="still running"):
        run_elf(build(ECHO), max_cycles=10**7)


def test_printing_on_the_uart_leaves_stdin_to_htif(build):
    body = """for (int i = 0; i < 5; i++) { while (!(uart[5] & 0x20)); uart[0] = '0' + i; }
        static char line[8]; host_call(63, 0L, line, 7L); print(line);"""
    assert run_elf(build(body), stdin=b"abc").stdout == b"01234abc"


def test_chipyards_uart(build):
    body = """sifive[2] = sifive[3] = 1; int c;
        for (int i = 0; i < 3; i++) {
          while ((c = sifive[1]) < 0);
          while (__atomic_fetch_or(sifive, c + 1, __ATOMIC_RELAXED) < 0);
        }
        return sifive[2] + 2 * (sifive[1] < 0);"""
    done = run_elf(build(body), stdin=b"HAL")
    assert (done.stdout, done.exit_status) == (b"IBM", 3)


def test_a_segment_at_a_devices_address_is_memory(build):
    more = 'volatile char low[8] __attribute__((section(".low"))) = {1};'
    flags = ["-mcmodel=medany", "-Wl,--section-start=.low=0x10000000"]
    done = run_elf(build("uart[0] += 64; return uart[0];", more, flags=flags))
    assert (done.exit_status, done.stdout) == (65, b"")
