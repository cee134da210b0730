"""Files that cannot run, and programs that go wrong."""

import contextlib
import random
import signal
import struct
import subprocess
import sys

import pytest

from gemmini_sim import CommandError, GemminiError, run_elf
from gemmini_sim._riscv.elf import read_image


def patched(data, offset, layout, *values):
    data = bytearray(data)
    struct.pack_into(layout, data, offset, *values)
    return bytes(data)


def last_segment(data):
    (start,), (count,) = struct.unpack_from("<Q", data, 32), struct.unpack_from("<H", data, 56)
    headers = [
        at for at in range(start, start + 56 * count, 56) if data[at : at + 4] == b"\1\0\0\0"
    ]
    return headers[-1]


DAMAGE = {
    "is empty": lambda data: b"",
    "not an ELF file": lambda data: b"#!/bin/sh\n",
    "inside the ELF header": lambda data: data[:30],
    "is truncated": lambda data: data[: len(data) // 2],
    r"another architecture \(x86_64\)": lambda data: patched(data, 18, "<H", 62),
    "32-bit RISC-V": lambda data: data[:4] + b"\1" + data[5:24] + bytes(40),
    "an object file": lambda data: patched(data, 16, "<H", 1),
    "position-independent": lambda data: patched(data, 16, "<H", 3),
    "dynamically linked": lambda data: patched(data, last_segment(data), "<I", 3),
    "no code at its entry point": lambda data: patched(data, 24, "<Q", 64),
    "segments; the limit": lambda data: patched(data, 56, "<H", 60000),
    "truncated: the segment": lambda data: patched(data, last_segment(data) + 32, "<Q", 2**40),
    "beyond the limit": lambda data: patched(data, last_segment(data) + 40, "<Q", 2**62),
    "bytes of memory; the limit": lambda data: patched(data, last_segment(data) + 40, "<Q", 2**32),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_bad_file_is_named_for_what_it_is(program, message):
    path = program("")
    path.write_bytes(DAMAGE[message](path.read_bytes()))
    with pytest.raises(GemminiError, match=message):
        run_elf(path)


def test_what_is_not_a_file_exits_2(run, tmp_path):
    for path in (tmp_path, tmp_path / "absent"):
        status, out, err = run(path)
        assert (status, out) == (2, "")
        assert err.startswith(f"error: cannot read {path}")


def test_a_huge_empty_segment_costs_nothing(program):
    path = program("return 5;")
    data = path.read_bytes()
    path.write_bytes(patched(data, last_segment(data) + 40, "<Q", 2**31))
    assert run_elf(path).exit_status == 5


def test_random_damage_runs_or_is_refused(program):
    path = program("static volatile char C[256]; config_st(16); mvout(C, 0); return C[0];")
    data, choice, ran = path.read_bytes(), random.Random(1), 0
    for _ in range(100):
        damaged = bytearray(data)
        for _ in range(3):
            damaged[choice.randrange(-3000, 300)] = choice.randrange(256)
        path.write_bytes(damaged)
        with contextlib.suppress(GemminiError):
            ran += run_elf(path, max_cycles=10_000).exit_status == 0
    assert 0 < ran < 100


@pytest.mark.parametrize("user", [False, True])
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('__asm__(".word 0xffffffff");', "illegal instruction 0xffffffff in main"),
        ("*(volatile int *)0x1230 = 1;", r"store to the wild address 0x1230 in main \(program.c:3"),
        (
            "return *(volatile int *)-64;",
            r"load from the wild address 0xf+c0 in main \(program.c:3",
        ),
        ("((void (*)(void))0x500)();", r"wild address 0x500; the latest call .*program.c:3"),
        ("for (;;);", r"still running after 100,000 cycles, in main"),
    ],
)
def test_a_fault_is_located(program, body, message, user):
    with pytest.raises(GemminiError, match=message):
        run_elf(program(body, user=user), max_cycles=100_000)


def test_a_refused_command_is_located_and_the_output_is_kept(program, run):
    path = program('print("so far\\n"); config_ld(16);\ncommand(60, 0, 0);')
    with pytest.raises(CommandError, match=r"in main \(program\.c:4\) at pc") as raised:
        run_elf(path)
    assert "so far" in raised.value.__notes__[0]
    assert run(path)[:2] == (2, "so far\n")


def test_a_trap_handler_that_only_exits_does_not_hide_the_cause(program, run):
    status, _, err = run(
        program(
            '__asm__ volatile("lla t0, 1f; csrw mtvec, t0; j 2f; .balign 4;'
            '1: li a0, 1337; tail exit; 2:" : : : "t0", "memory");\n*(volatile int *)0x1230 = 1;'
        )
    )
    assert status == 1337 % 256
    assert "wild address 0x1230 in main (program.c:4)" in err
    assert "*** FAILED *** (tohost = 1337)" in err


def test_a_wild_request_to_the_host(program):
    with pytest.raises(GemminiError, match="wild address 0x10 in host_call"):
        run_elf(program("host_call(64, 1L, 16L, 1L << 60);"))


def test_ctrl_c_says_where_the_program_was(program):
    command = [sys.executable, "-m", "gemmini_cli", "run", program('print("up\\n"); for (;;);')]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == b"up\n"
            child.send_signal(signal.SIGINT)
            _, err = child.communicate(timeout=30)
        finally:
            child.kill()
    assert child.returncode == 130
    assert b"error: interrupted in " in err


def test_a_ctrl_c_that_start_up_swallows_still_stops_the_run(program, run, monkeypatch):
    def read_and_swallow(path):
        with contextlib.suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        return read_image(path)

    monkeypatch.setattr("gemmini_sim._riscv.runner.read_image", read_and_swallow)
    assert run(program(""))[0] == 130
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize(
    "option", [{"args": "ab"}, {"args": [1]}, {"max_cycles": 0}, {"stdin": ""}]
)
def test_bad_arguments(program, option):
    with pytest.raises(GemminiError, match=f"^{next(iter(option))} is"):
        run_elf(program(""), **option)
