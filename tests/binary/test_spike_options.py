"""The options of Spike and pk."""

import json
import re

import pytest

TOUCH = "*(volatile char *){:#x} = 1;"


@pytest.mark.parametrize(
    ("option", "inside", "outside"),
    [
        ("-m16", 0x80FF_FFFF, 0x8100_0000),
        ("-m0x2000", 0x2_7FFF_FFFF, 0x2_8000_0000),
        ("-m0x80000000:0x200000,0x10000010:1", 0x1000_0FFF, 0x1000_1000),
    ],
)
def test_m_gives_the_memory_of_bare_metal(program, run, option, inside, outside):
    status, out, err = run(option, program(TOUCH.format(inside) + TOUCH.format(outside)))
    assert (status, out) == (2, "")
    assert f"store to the wild address {outside:#x}" in err


def test_a_program_must_fit_the_memory(program, run):
    path = program("static volatile char big[3 << 20]; return big[argc & 0];")
    assert run("-m8", path)[0] == 0
    assert "not within the memory that -m gives" in run("-m2", path)[2]


def test_m_limits_the_heap_of_a_process(program, run):
    body = """char *heap = (char *)host_call(214, 0L); int blocks = 0;
        host_call(214, heap + (4 << 20));
        while (blocks < 99 && host_call(222, 0L, 1L << 20, 3L, 0x22L, -1L, 0L) > 0) blocks++;
        return blocks + 100 * ((char *)host_call(214, heap + (5 << 20)) > heap + (4 << 20));"""
    path = program(body, user=True)
    assert (run("-m16", "pk", path)[0], run("pk", path)[0]) == (12, 199)


def test_options_come_in_any_order_and_end_at_the_program(program, run):
    path = program('for (int i = 1; i < argc; i++) print(argv[i]), print(" ");', user=True)
    options = "-m64 --priv MSU --extlib=/lib/libgemmini.so -p1 --isa=rv64gc --hartids=0".split()  # noqa: SIM905
    words = "-l", "-m1", "--log-commits", "-s", "+x"
    assert run(*options, "/riscv/bin/pk", "-p", path, *words)[:2] == (0, " ".join(words) + " ")


def test_pk_s_prints_the_statistics_last(program, run):
    path = program('print("hi\\n"); while (cycles() < 5000); return 3;', user=True)
    status, out, _ = run("--json", "pk", "-s", path)
    report = json.loads(out)
    cycles, instructions = report["cycles"], report["instructions"]
    assert status == 3
    assert report["stdout"].splitlines() == [
        "hi",
        f"{cycles // 100} ticks",
        f"{cycles} cycles",
        f"{instructions} instructions",
        f"{cycles / instructions:.9f}"[:4] + " CPI",
    ]


def test_misaligned_and_pc(build_elf, run):
    text = "_start: ebreak\n .balign 16\n lw a0, 1(gp)\n li a0, 11\n sd a0, tohost, t0"
    text = text.replace("lw", "auipc gp, 0\n lw")
    path = build_elf(f".globl _start\n{text}\n.data\ntohost: .dword 0", "a.S", startup=False)
    assert "misaligned" in run("--pc=0x80000010", path)[2]
    assert run("--misaligned", "--pc", "0x80000010", path)[0] == 5


@pytest.mark.parametrize(
    "words",
    [
        *("-d", "-g", "--halted", "--ic=64:4:64", "--dm-auth", "--pmpregions=0", "--kernel x"),
        *("--priv=m", "--hartids=1", "--extlib=x.so", "--instructions=5", "+signature=x"),
        *("-m0", "-m2G", "-m0x80000000:", "-m99999999999999", "--pc=3", "--pc=2 pk", "-lx"),
        *("pk --zicfilp", "pk -l"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(program, run, words):
    status, out, err = run(*words.split(), program('print("ran");', user=True))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert re.match(r"-m|[-+\w]+", words.removeprefix("pk "))[0] in err


LOGGED = """
    .option norvc
    .globl _start
_start:
    lla t0, handler
    csrw mtvec, t0
    lui t0, 2
    csrs mstatus, t0
    lla a0, data
    .option rvc
    c.li a1, -3
    c.sw a1, 4(a0)
    .option norvc
    lbu a0, 5(a0)
    fcvt.s.w fa0, a0
    fsqrt.s fa1, fa0
    fsqrt.s fa1, fa0
    .word 0x20b52633
    ld a2, 8(zero)
handler:
    lla a0, data
    amoadd.w a1, a1, (a0)
    beqz a1, 1f
    nop
1:  li t0, 1
    sd t0, 8(a0)
    .data
data: .word 0, 0
tohost: .dword 0
"""


# Spike logs these lines, among others, for that program.
EXPECTED = """
>>>>  handler
0x0000000080000008 (0x30529073) csrw    mtvec, t0
3 0x0000000080000008 (0x30529073) c773_mtvec 0x0000000080000038
0x000000008000000c (0x000022b7) lui     t0, 0x2
3 0x000000008000000c (0x000022b7) x5  0x0000000000002000
0x000000008000001c (0x000055f5) c.li    a1, -3
0x000000008000001e (0x0000c14c) c.sw    a1, 4(a0)
3 0x000000008000001e (0xc14c) mem 0x0000000080001004 0xfffffffd
0x0000000080000020 (0x00554503) lbu     a0, 5(a0)
3 0x0000000080000020 (0x00554503) x10 0x00000000000000ff mem 0x0000000080001005
0x0000000080000024 (0xd0057553) fcvt.s.w fa0, a0
3 0x0000000080000024 (0xd0057553) f10 0xffffffff437f0000 c768_mstatus 0x8000000a00006000
3 0x000000008000002c (0x580575d3) c1_fflags 0x0000000000000001 f11 0xffffffff417f7fe0
0x0000000080000030 (0x20b52633) sh1add  a2, a0, a1
exception trap_load_access_fault, epc 0x0000000080000034
          tval 0x0000000000000008
0x0000000080000040 (0x00b525af) amoadd.w a1, a1, (a0)
3 0x0000000080000040 (0x00b525af) x11 0x0000000000000000 mem 0x0000000080001000 mem 0x0000000080001000 0xfffffffd
0x0000000080000044 (0x00058463) beqz    a1, pc + 8
3 0x0000000080000044 (0x00058463)
0x000000008000004c (0x00100293) li      t0, 1
"""  # noqa: E501


def test_the_logs_are_in_spikes_format(build_elf, run, tmp_path):
    path = build_elf(LOGGED, "a.S", startup=False)
    assert run("-l", f"--log={tmp_path / 'log'}", "--log-commits", path)[0] == 0
    lines = (tmp_path / "log").read_text().splitlines()
    for line in EXPECTED.strip().splitlines():
        assert f"core   0: {line}" in lines
    commits = [line for line in lines if line.startswith("core   0: 3 ")]
    for option, expected in (
        ("--log-commits", commits),
        ("-l", [each for each in lines if each not in commits]),
    ):
        logged = [line for line in run(option, path)[2].splitlines() if line.startswith("core")]
        assert logged == expected


def test_logging_changes_nothing_and_shows_every_instruction(program, run, tmp_path):
    body = """static volatile char C[256]; config_st(16); long sum = 0;
        for (int i = 0; i < 40; i++) {
          mvout(C, 0); sum += C[i]; fence();
          for (int j = 1; j < 300; j++) sum += cycles() / j;
        }
        print_number(sum);"""
    path, log = program(body), tmp_path / "log"
    plain, logged = (
        json.loads(run("--json", *more, path)[1]) for more in ([], ["--log-commits", "--log", log])
    )
    for key in ("stdout", "cycles", "instructions", "hazards"):
        assert plain[key] == logged[key]
    assert plain["hazards"]
    assert log.read_text().count("\n") == plain["instructions"]
