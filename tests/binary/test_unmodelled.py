"""What the hardware stops at, and what the core does not model, stops the run by name."""

import re

import pytest

from gemmini_sim import Config, GemminiError, run_elf

HANDLER = """__asm__ volatile("lla t0, 1f; csrw mtvec, t0; j 2f; .balign 4;"
    "1: li a0, 1337; tail exit; 2:" : : : "t0", "memory");"""
MOVES = "static char A[4096]; config_ex(); config_ld(16); config_st(16); mvin(A, 0);"
LOOP = """command(9, 0, 1ul << 32 | 1 << 16 | 1); command(10, {a}, A); command(11, 0, {c});
    command(12, 16, 16); command(13, 0, 16); command(8, 0, 0);"""
POOL = "command(0, 2 | 1 << 4 | 1 << 6 | 2ul << 24 | 0x02020202ul << 32, FLOAT_ONE | 16);"


def asm(text):
    return f'__asm__ volatile("{text}" : : : "t0", "t1", "memory");'


@pytest.mark.parametrize("user", [False, True])
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("mvin(0x1230, 0);", "mvin from the wild address 0x1230, by command 4"),
        ("mvout(0, 0);", "mvout to the wild address 0x0, by command 4"),
        ("mvin(-8, 0);", "mvin from the wild address 0xf+8"),
        ("config_ld(1ul << 39); mvin(A, 0);", "mvin from the wild address 0x80"),
        ("config_ld(-(1l << 40)); mvin(A, 0);", "mvin from the wild address 0xffffff"),
        (LOOP.format(a=0x1230, c="A + 256"), "mvin from the wild address 0x1230, by command 9"),
        (LOOP.format(a="A", c=0x1230), "mvout to the wild address 0x1230, by command 9"),
    ],
)
def test_a_move_where_no_memory_is(program, body, message, user):
    with pytest.raises(GemminiError, match=rf"^{message}.* in main \(program.c:"):
        run_elf(program(MOVES + body, user=user))


@pytest.mark.parametrize(("setup", "size"), [("", 256), (POOL, 64)], ids=["plain", "pooled"])
def test_a_move_may_end_at_the_last_byte_of_memory(program, run, setup, size):
    assert run(program(f"{MOVES} {setup} mvout((1ul << 32) - {size}, 0); mvin(0, 16);"))[0] == 0
    status, _, err = run(program(f"{MOVES} {setup} mvout((1ul << 32) - {size} + 1, 0);"))
    assert status == 2
    assert "mvout to the wild address 0x100000000," in err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "li t0, 9 << 60; csrw satp, t0",
            "turns on Sv48 in satp in main.*paging other than Sv39 is not modelled",
        ),
        ("li t0, 9 << 60; csrs satp, t0", "turns on Sv48"),
        ("li t0, 0x191f; csrw pmpcfg0, t0", "memory protection is not modelled"),
    ],
)
def test_a_csr_that_turns_on_what_is_not_modelled(program, text, message):
    with pytest.raises(GemminiError, match=message):
        run_elf(program(HANDLER + asm(text)))


def test_the_usual_start_up_writes_are_harmless(program):
    body = asm("csrwi satp, 0; csrwi mip, 0; li t0, -1; csrw pmpaddr0, t0; csrwi pmpcfg0, 0x1f")
    assert run_elf(program(HANDLER + body)).exit_status == 0


@pytest.mark.parametrize("access", ["lh t0", "ld t0", "flw ft0", "sw t0", "fsd ft0"])
def test_a_misaligned_access_traps_on_bare_metal_alone(program, run, access):
    body = asm(f"{access}, -15(sp)")
    with pytest.raises(GemminiError, match="the misaligned address"):
        run_elf(program(body))
    assert run("--isa=rv64gc_zicclsm", program(body))[0] == 0
    assert run_elf(program(body, user=True)).exit_status == 0


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (asm("li t0, 3 << 15; csrc mstatus, t0") + "config_ld(16);", "XS"),
        (asm("li t0, 3 << 13; csrc mstatus, t0; fld fs0, 0(sp)"), "FS"),
        (asm("li t0, 3 << 13; csrc mstatus, t0; frcsr t0"), "FS"),
    ],
)
def test_a_unit_that_is_off_is_named(program, body, field):
    with pytest.raises(GemminiError, match=f"illegal instruction .* mstatus.{field} is off"):
        run_elf(program(body))
    handled = run_elf(program(HANDLER + body))
    assert (handled.exit_status, handled.report.commands) == (1337, 0)
    assert f"mstatus.{field} is off" in handled.stderr.decode()


@pytest.mark.parametrize(("number", "opcode"), [(0, 0x0B), (1, 0x2B), (2, 0x5B), (3, 0x7B)])
def test_gemmini_is_on_the_configured_opcode_alone(program, number, opcode):
    path = program(asm(f".insn r {opcode}, 3, 7, x0, x0, x0"))
    assert run_elf(path, Config(custom_opcode=number)).report.commands == 1
    with pytest.raises(GemminiError, match=f"illegal instruction .* set custom_opcode={number}"):
        run_elf(path, Config(custom_opcode=(number + 1) % 4))


@pytest.mark.parametrize("text", [".word 0x0c0072d7", ".word 0x02010007", "csrr t0, 0xc22"])
def test_a_vector_instruction_is_named(program, text):
    with pytest.raises(GemminiError, match="vector extension, V, is not modelled"):
        run_elf(program(asm(text)))


@pytest.mark.parametrize(
    ("isa", "lacking"),
    [("rv64gcv_zvl128b", "V, Zvl128b;"), ("RV64GC_Zba_Zbc", "Zbc;"), ("rv64i_zmmul", "Zmmul;")],
)
def test_an_extension_that_is_not_modelled_is_refused(program, run, isa, lacking):
    status, out, err = run(f"--isa={isa}", program('print("ran");'))
    assert (status, out) == (2, "")
    assert f"not modelled: {lacking}" in err


@pytest.mark.parametrize(
    ("isa", "text"),
    [
        ("rv64iafdc", "mul t0, t0, t0"),
        ("rv64imfdc", "lr.d t0, (sp)"),
        ("rv64i2p1_m2p0_a2p1_c2p0_zicsr2p0", "fmv.w.x ft0, t0"),
        ("rv64imafc", "fcvt.s.d ft0, ft0"),
        ("rv64imafc", "fld ft0, 0(sp)"),
        ("rv64g", "c.nop"),
        ("rv64gc", ".word 0x2052a2b3"),  # sh1add
        ("rv64gc_zba_zbs", ".word 0x60029293"),  # clz
        ("rv64gc_zba_zbb", ".word 0x28129293"),  # bseti
        ("rv64gcb", ".word 0x00011007"),  # flh
        ("rv64gc_zfhmin", ".word 0x04007053"),  # fadd.h
        ("rv64imafc_zfh", ".word 0x44107053"),  # fcvt.h.d
    ],
)
def test_an_extension_that_is_left_out_is_illegal(program, run, isa, text):
    status, _, err = run(f"--isa={isa}", program(asm(text)))
    assert status == 2
    assert re.search("illegal instruction .* the host only RV64I", err)
    assert (
        run(f"--isa={isa}", program("return 7;", flags=["-march=rv64i_zicsr", "-mabi=lp64"]))[0]
        == 7
    )


def test_one_hart_is_all_that_can_be_asked_for(program, run):
    path = program("print(argv[1]);", user=True)
    assert run("-p1", "pk", path, "-p2")[:2] == run("-p", "1", path, "-p2")[:2] == (0, "-p2")
    for option in (["-p2"], ["-p", "4"]):
        status, _, err = run(*option, path)
        assert status == 2
        assert "only one hart is modelled" in err


WAITS = {
    "a flag": "while (!flag);",
    "a count of the passes": "while (!flag) passes++;",
    "a barrier": "__sync_fetch_and_add(&flag, 1); while (flag != 2) fence();",
    "a lock": "flag = 1; while (__sync_lock_test_and_set(&flag, 1));",
    "a compare and swap": "while (!__sync_bool_compare_and_swap(&flag, 1, 2));",
    "a pause between looks": "while (!flag) for (volatile int i = 0; i < 20; i++);",
    "the time of each look": "config_ld(16); while (!flag) passes = cycles();",
    "an interrupt": f"for (;;) {asm('wfi')}",
    "a parked hart": asm("csrr t0, mhartid; 1: beqz t0, 1b"),
}
ENDS = {
    "a count in memory": "while (!flag && passes++ < 200000);",
    "a time limit": "while (!flag && cycles() < 1000000);",
    "a float": "for (float x = 0; !flag && x < 2e5f; x++);",
    "a carry": "while (!flag) flag = ++passes >> 17;",
    "a search": "volatile char *at = (char *)0x90000000; at[300000] = 1; while (!*at) at++;",
    "commands": "for (int i = 0; i < 30000 && !flag; i++) config_ld(16);",
}


@pytest.mark.parametrize("body", WAITS.values(), ids=WAITS)
def test_a_wait_that_nothing_can_end_is_stopped(program, body):
    with pytest.raises(GemminiError, match=r"loops for ever in .*second hart"):
        run_elf(program(f"static volatile int flag, passes; {body}"), max_cycles=10**9)


@pytest.mark.parametrize("body", ENDS.values(), ids=ENDS)
def test_a_wait_that_ends_is_left_alone(program, body):
    assert run_elf(program(f"static volatile int flag, passes; {body}")).exit_status == 0


def test_arguments_that_bare_metal_never_reads_get_a_warning(program, run):
    assert "never asked for its arguments: --max-cycle 5" in run(program(""), "--max-cycle", 5)[2]


def test_a_signal_follows_its_action(program):
    def build(handler):
        action = f"long action[3] = {{(long){handler}}}; host_call(134, 10L, action, 0L);"
        return program(f"{action} host_call(129, 1000L, 10L);", user=True)

    assert [run_elf(build(handler)).exit_status for handler in (0, 1)] == [138, 0]
    with pytest.raises(GemminiError, match="signal handlers are not modelled"):
        run_elf(build("main"))
