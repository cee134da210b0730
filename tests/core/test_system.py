"""CSRs, traps, code that changes, and the host's stalls."""

import pytest

from gemmini_sim import run_elf

MACHINE_ECALL, USER_ECALL, ILLEGAL = 11, 8, 2
MIE, MPIE, MPP, FS = 1 << 3, 1 << 7, 3 << 11, 3 << 13

HEAD = r"""
#include "support.h"
#define run(text) __asm__ volatile(text : : : "t0", "t1", "t2", "ft0", "memory")
/* Prints what the instructions leave in t0. */
#define show(text) ({ long t0; \
  __asm__ volatile(text "\n mv %0, t0" : "=r"(t0) : : "t0", "t1", "t2", "ft0", "memory"); \
  print_number(t0); })

/* The handler goes on at the address in mscratch, in machine mode, and leaves mstatus in t2. */
__asm__(".text\n .balign 4\n handler: csrr t2, mstatus\n csrr t1, mscratch\n jr t1");
#define trap(text) run("lla t1, handler\n csrw mtvec, t1\n lla t1, 9f\n csrw mscratch, t1\n" \
                       "csrw mcause, zero\n" text "\n 9:")
#define AS_USER "li t1, 3 << 11\n csrc mstatus, t1\n lla t1, 8f\n csrw mepc, t1\n mret\n 8:"
int8_t tiles[64][DIM][DIM];
"""


@pytest.fixture
def numbers(build_elf):
    """What a `main` with this body prints."""

    def run(body):
        done = run_elf(build_elf(f"{HEAD}int main(void) {{ {body} return 0; }}"), max_cycles=10**6)
        assert done.exit_status == 0
        return [int(line) for line in done.stdout.split()]

    return run


def test_a_csr_instruction_gives_the_old_value_and_then_updates_it(numbers):
    assert numbers(r"""
        run("csrwi mscratch, 12");
        show("li t0, -256\n csrrs t0, mscratch, t0");
        show("li t0, -508\n csrrc t0, mscratch, t0");
        show("csrrsi t0, mscratch, 3");
        show("csrrci t0, mscratch, 9");
        show("li t0, 7\n csrrw t0, mscratch, t0");
        show("csrr t0, mscratch");
    """) == [12, -244, 264, 267, 258, 7]


def test_a_write_keeps_only_the_bits_that_a_csr_has(numbers):
    fcsr, frm, fflags, mepc, misa = numbers(r"""
        show("li t0, -1\n csrw fcsr, t0\n csrr t0, fcsr");
        show("csrwi frm, 10\n csrr t0, frm");
        show("csrr t0, fflags");
        show("li t0, -1\n csrw mepc, t0\n csrr t0, mepc");
        show("csrw misa, zero\n csrr t0, misa");
    """)
    assert (fcsr, frm, fflags, mepc) == (255, 2, 31, -2)
    assert misa >> 62 & 3 == 2
    assert all(misa >> ord(letter) - ord("A") & 1 for letter in "IMAFDC")


TRAPS = {
    "ecall": ("7: ecall", MACHINE_ECALL, 0),
    "zeros": ("7: .half 0", ILLEGAL, 0),
    "another custom opcode": ("7: .word 0x0b", ILLEGAL, 0x0B),
    "missing CSR": ("7: csrr zero, 0x7ff", ILLEGAL, 0x7FF02073),
    "read-only CSR": ("7: csrw 0xc00, t0", ILLEGAL, 0xC0029073),
    "reserved rounding": (r"fmv.d.x ft0, t0\n 7: .word 0x5053", ILLEGAL, 0x5053),
    "floats off": (r"li t0, 3 << 13\n csrc mstatus, t0\n 7: fmv.w.x ft0, x0", ILLEGAL, 0xF0000053),
    "wild load": ("7: ld t0, 24(zero)", 5, 24),
    "wild store": ("7: sd t0, -8(zero)", 7, -8),
    "accelerator off": (
        r"li t0, 3 << 15\n csrc mstatus, t0\n 7: .word 0xe00307b",
        ILLEGAL,
        0xE00307B,
    ),
    "misaligned load": (r"li t0, 0x80000002\n 7: lw t0, (t0)", 4, 0x80000002),
    "misaligned store": (r"li t0, 0x80000004\n 7: sd t0, (t0)", 6, 0x80000004),
    "misaligned and wild": ("7: lh t0, 1(zero)", 4, 1),
    "misaligned lr": (r"li t0, 0x80000002\n 7: lr.w t0, (t0)", 4, 0x80000002),
    "misaligned amo": (r"li t0, 0x80000004\n 7: amoor.d t0, t0, (t0)", 6, 0x80000004),
    "user ecall": ('" AS_USER "7: ecall', USER_ECALL, 0),
    "user mret": ('" AS_USER "7: mret', ILLEGAL, 0x30200073),
    "user CSR": ('" AS_USER "7: csrr zero, mstatus', ILLEGAL, 0x30002073),
    "user counter": ('" AS_USER "7: rdcycle zero', ILLEGAL, 0xC0002073),
}


@pytest.mark.parametrize(("text", "cause", "value"), TRAPS.values(), ids=TRAPS)
def test_a_trap_gives_its_cause_value_and_place(numbers, text, cause, value):
    assert numbers(rf"""
        trap("{text}");
        show("csrr t0, mcause");
        show("csrr t0, mtval");
        show("csrr t0, mepc\n lla t1, 7b\n sub t0, t0, t1");
    """) == [cause, value, 0]


def test_a_wild_jump_traps_at_its_target(numbers):
    body = r'trap("jr 64(zero)"); show("csrr t0, mcause"); show("csrr t0, mepc");'
    assert numbers(body) == [1, 64]


def test_a_trap_stacks_the_mode_and_interrupt_enable_and_mret_pops_them(numbers):
    statuses = numbers(r"""
        trap("csrsi mstatus, 8\n ecall");
        show("csrr t0, mstatus");
        show("lla t1, 1f\n csrw mepc, t1\n mret\n 1: csrr t0, mstatus");
        trap(AS_USER "ecall");
        show("csrr t0, mstatus");
    """)
    assert [status & (MIE | MPIE | MPP) for status in statuses] == [MPP | MPIE, MIE | MPIE, MPIE]


def test_a_float_instruction_marks_the_unit_dirty(numbers):
    before, after = numbers(r"""
        show("li t0, 2 << 13\n csrc mstatus, t0\n csrr t0, mstatus");
        show("fld ft0, 0(sp)\n csrr t0, mstatus");
    """)
    assert (before & FS, after & FS) == (1 << 13, FS)


@pytest.mark.parametrize("offset", [0, 31], ids=["in a line", "across two"])
def test_changed_code_runs_after_fence_i(numbers, offset):
    assert numbers(rf"""
        static volatile uint16_t space[64] __attribute__((aligned(64)));
        volatile uint16_t *code = space + {offset};
        code[0] = 0x0513;  /* li a0 */
        code[2] = 0x8082;  /* ret */
        for (int value = 1; value < 4; value++) {{
          code[1] = value << 4;
          run("fence.i");
          print_number(((long (*)(void))code)());
        }}
    """) == [1, 2, 3]


def test_code_larger_than_every_cache_runs_twice(numbers):
    assert numbers(r"""
        show("li t0, 0\n li t1, 2\n 1: .rept 16384\n addi t0, t0, 100\n .endr\n"
             ".rept 16384\n addi t0, t0, 1000\n .endr\n addi t1, t1, -1\n beqz t1, 2f\n j 1b\n 2:");
    """) == [2 * 16384 * 1100]


STALLS = {
    "nop": 1,
    r"ld t0, 0(sp)\n addi t0, t0, 1": 3,
    r"lb t0, 0(sp)\n addi t0, t0, 1": 4,
    r"ld t0, 0(sp)\n nop\n addi t0, t0, 1": 3,
    r"fadd.s ft0, ft0, ft0\n fadd.s ft0, ft0, ft0": 5,
}


@pytest.mark.parametrize("text", STALLS)
def test_rdcycle_counts_stalls_and_rdinstret_does_not(numbers, text):
    *_, cycles, instructions = numbers(rf"""
        for (volatile int pass = 0; pass < 2; pass++) {{
          show("rdcycle t1\n {text}\n rdcycle t0\n sub t0, t0, t1");
          show("rdinstret t1\n {text}\n rdinstret t0\n sub t0, t0, t1");
        }}
    """)
    assert (cycles - 1, instructions - 1) == (STALLS[text], len(text.split(r"\n")))


def test_the_counters_can_be_set(numbers):
    cycle, retired = numbers(r"""
        show("li t0, 1 << 40\n csrw mcycle, t0\n rdcycle t0");
        show("csrwi minstret, 7\n nop\n rdinstret t0");
    """)
    assert 0 < cycle - 2**40 < 100
    assert retired == 8


def test_the_host_waits_for_a_full_queue_and_a_fence_for_the_rest(numbers):
    *_, few, few_fence, many, many_fence, idle_fence = numbers("""
        config_ld(DIM);
        for (volatile int pass = 0; pass < 2; pass++) {
          for (volatile int count = 4; count <= 64; count *= 16) {
            long start = cycles();
            for (long i = count - 1; i >= 0; i--) mvin(tiles[i], i * DIM);
            long sent = cycles();
            fence();
            long done = cycles();
            print_number(sent - start);
            print_number(done - sent);
          }
          show("rdcycle t1\\n fence\\n rdcycle t0\\n sub t0, t0, t1");
        }
    """)
    # A load moves a row a cycle at best, and under 20 commands fit in the queues.
    assert few < 4 * 16 < few + few_fence
    assert many > (64 - 20) * 16
    assert many_fence > 8 * 16
    assert idle_fence == 2
