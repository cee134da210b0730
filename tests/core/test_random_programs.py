"""Seeded random programs, on the core and on QEMU (the unicorn package)."""

import random

import numpy as np
import pytest
import unicorn
from unicorn import riscv_const as riscv

from gemmini_sim import Machine
from gemmini_sim._host import simulator_of
from gemmini_sim._riscv.core import Core, Stop

CODE, DATA, BYTES = 0x10000, 0x40000, 0x10000
SP, SUM, S0 = 2, 3, 8
"""These point into the data, so nothing writes them."""
FREE = [register for register in range(32) if register not in (SP, SUM, S0)]
ROUNDS = 2
"""The second finds its code decoded and its data cached."""
ECALL = 0x73
EDGES = [0, 1, -1, 2**7, 2**15, 2**31 - 1, 2**31, -(2**31), 2**32 - 1, 2**63 - 1, 2**63, 31, 32, 63]
BOX = 0xFFFFFFFF << 32
FFLAGS, FRM, FCSR = 1, 2, 3


def word(opcode, rd=0, funct3=0, rs1=0, top=0):
    """`top` is the twelve bits of an immediate, or of funct7 and rs2."""
    return (top % 4096 << 20 | rs1 << 15 | funct3 << 12 | rd << 7 | opcode).to_bytes(4, "little")


def half(quadrant, funct3, middle):
    return (funct3 << 13 | middle << 2 | quadrant).to_bytes(2, "little")


def scatter(number, places):
    """The bits of a number at these places, the first one highest."""
    return sum((number >> place & 1) << at for at, place in enumerate(reversed(places)))


def register_operation(rng):
    is_word = rng.getrandbits(1)
    funct7, funct3s = rng.choice(
        [(0, [0, 1, 5]), (32, [0, 5]), (1, [0, 4, 5, 6, 7])]
        if is_word
        else [(0, range(8)), (32, [0, 5]), (1, range(8))]
    )
    top = funct7 << 5 | rng.randrange(32)
    return word(0x33 + 8 * is_word, rng.choice(FREE), rng.choice(funct3s), rng.randrange(32), top)


def immediate_operation(rng):
    opcode = rng.choice([0x13, 0x13, 0x13, 0x1B, 0x1B, 0x17, 0x37])
    funct3, top = rng.choice([0, 1, 5] if opcode == 0x1B else range(8)), rng.getrandbits(12)
    if opcode in (0x13, 0x1B) and funct3 in (1, 5):
        top &= (63 if opcode == 0x13 else 31) | (0x400 if funct3 == 5 else 0)
    return word(opcode, rng.choice(FREE), funct3, rng.randrange(32), top)


def load_or_store(rng):
    """Aligned or not, and often across the page boundary that s0 points at."""
    offset = rng.choice([rng.getrandbits(12), rng.randint(-8, 8) % 4096, 8 * rng.getrandbits(9)])
    if rng.getrandbits(1):
        return word(0x03, rng.choice(FREE), rng.randrange(7), S0, offset)
    return word(0x23, offset & 31, rng.randrange(4), S0, offset & ~31 | rng.randrange(32))


def atomic(rng):
    width = rng.choice([2, 3])

    def one(funct5, rs2):
        return word(0x2F, rng.choice(FREE), width, S0, funct5 << 7 | rng.getrandbits(2) << 5 | rs2)

    if rng.random() < 0.2:
        # The second store-conditional has no reservation.
        return one(2, 0) + one(3, rng.randrange(32)) + one(3, rng.randrange(32))
    return one(rng.choice([1, *range(0, 32, 4)]), rng.randrange(32))


def compressed(rng):
    rd, short = rng.choice(FREE[1:]), rng.randrange(1, 8)
    top, low, any_of_8 = rng.getrandbits(1) << 10, rng.randrange(1, 32), rng.randrange(8)
    choices = [
        half(0, 0, rng.randrange(1, 256) << 3 | short),  # c.addi4spn
        half(0, rng.choice([2, 3, 6, 7]), any_of_8 << 8 | low & 24 | short),  # through s0
        half(1, rng.randrange(4), top | rd << 5 | low),  # c.addi, c.addiw, c.li, c.lui
        half(1, 4, top | rng.randrange(3) << 8 | short << 5 | low),  # c.srli, c.srai, c.andi
        half(1, 4, top | 3 << 8 | short << 5 | low & (15 if top else 31)),  # c.sub to c.addw
        half(2, rng.choice([0, 2, 3, 4, 6, 7]), top | rd << 5 | low),  # c.slli, c.mv, through sp
        # c.addi16sp, seen in rd and undone.
        half(1, 3, top | SP << 5 | low) + word(0x13, rd, 0, SP) + word(0x13, SP, 0, S0),
    ]
    return rng.choice(choices)


def jump(rng):
    """Forwards, over a few instructions."""
    skipped = b"".join(compressed(rng) for _ in range(rng.choice([1, 2, 3, 30])))
    far, near, rd = len(skipped) + 4, len(skipped) + 2, rng.choice(FREE[1:])
    top = far & ~31 | rng.randrange(32)
    short_offset = scatter(near, [8, 4, 3]) << 8 | scatter(near, [7, 6, 2, 1, 5])
    choices = [
        word(0x63, far & 31, rng.choice([0, 1, 4, 5, 6, 7]), rng.randrange(32), top),
        word(0x6F, rng.choice(FREE), top=far),
        word(0x17, rd) + word(0x67, rng.choice([rd, *FREE]), 0, rd, far + 4 + rng.getrandbits(1)),
        half(1, 5, scatter(near, [11, 4, 9, 8, 10, 6, 7, 3, 2, 1, 5])),
        half(1, rng.choice([6, 7]), short_offset | rng.randrange(8) << 5),
        word(0x17, rd)
        + word(0x13, rd, 0, rd, near + 8)
        + half(2, 4, rng.getrandbits(1) << 10 | rd << 5),
    ]
    return rng.choice(choices) + skipped


def float_operation(rng):
    """Singles live in f0 to f7 and doubles in the rest, as this QEMU does not NaN-box."""
    width = rng.getrandbits(1)
    banks = range(8), range(8, 32)
    rd, rs1, rs2, rs3 = (rng.choice(banks[width]) for _ in range(4))
    mode, x, offset = rng.choice([0, 1, 2, 3, 4, 7, 7]), rng.choice(FREE), 8 * rng.getrandbits(9)

    def one(funct5, rd, funct3, rs1, rs2, opcode=0x53):
        return word(opcode, rd, funct3, rs1, funct5 << 7 | width << 5 | rs2)

    choices = [
        one(rng.randrange(4), rd, mode, rs1, rs2),
        one(rs3, rd, mode, rs1, rs2, rng.choice([0x43, 0x47, 0x4B, 0x4F])),
        one(11, rd, mode, rs1, 0),
        one(4, rd, rng.randrange(3), rs1, rs2),
        one(8, rd, mode, rng.choice(banks[1 - width]), 1 - width),
        one(20, x, rng.randrange(3), rs1, rs2),
        one(24, x, mode, rs1, rng.randrange(4)),
        one(26, rd, mode, x, rng.randrange(4)),
        one(28, x, rng.randrange(2), rs1, 0),
        one(30, rd, 0, x, 0),
        word(0x07, rd, 2 + width, S0, offset),
        word(0x27, offset & 31, 2 + width, S0, offset & ~31 | rs2),
        half(0, rng.choice([1, 5]), rng.getrandbits(11) & ~0xE0),
        half(2, 1, rng.getrandbits(11) | 8 << 5),
        half(2, 5, rng.getrandbits(11) | 8),
        word(0x73, x, 5, rng.randrange(5), FRM),
        word(0x73, x, rng.choice([5, 6, 7]), rng.randrange(32), FFLAGS),
        word(0x73, x, 2, 0, FCSR),
    ]
    return rng.choice(choices)


INTEGER = [register_operation, immediate_operation, load_or_store, atomic, compressed, jump]


def value(rng):
    return rng.choice([*EDGES, *(rng.getrandbits(64) for _ in range(10))]) % 2**64


def random_program(rng, makers):
    """Each step ends by adding a register to a sum in memory, and loading an edge case into it."""
    code = b""
    for _ in range(300):
        code += rng.choice(makers)(rng)
        register = rng.choice(FREE)
        code += word(0x2F, 0, 3, SUM, register)
        code += word(0x03, register, 3, SUM, 8 * rng.randrange(1, 256))
    return code + word(ECALL)


def on_core(code, data, x, f):
    core = Core(simulator_of(Machine()), user_mode=True)
    for address, content in (CODE, code), (DATA, data):
        core.map(address, address + BYTES)
        core.write(address, content)
    np.frombuffer(core.x, np.uint64)[:], np.frombuffer(core.f, np.uint64)[:] = x, f
    for _ in range(ROUNDS):
        core.pc = CODE
        while (stop := core.run()) == Stop.SLICE:
            pass
        assert stop == Stop.ECALL, core.trap
    return (
        np.frombuffer(core.x, np.uint64).tolist(),
        np.frombuffer(core.f, np.uint64).tolist(),
        core.read(DATA, BYTES),
    )


def on_qemu(code, data, x, f):
    cpu = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV64)
    for address, content in (CODE, code), (DATA, data):
        cpu.mem_map(address, BYTES)
        cpu.mem_write(address, content)
    cpu.reg_write(riscv.UC_RISCV_REG_MSTATUS, 0x6000)
    banks = riscv.UC_RISCV_REG_X0, riscv.UC_RISCV_REG_F0
    for bank, values in zip(banks, (x, f), strict=True):
        for number, bits in enumerate(values):
            cpu.reg_write(bank + number, bits)
    for _ in range(ROUNDS):
        cpu.emu_start(CODE, CODE + len(code) - 4)
    x, f = ([cpu.reg_read(bank + number) for number in range(32)] for bank in banks)
    f[:8] = [bits | BOX for bits in f[:8]]
    return x, f, bytes(cpu.mem_read(DATA, BYTES))


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("makers", [INTEGER, INTEGER + 6 * [float_operation]], ids=["imac", "gc"])
def test_agrees_with_qemu(makers, seed):
    rng = random.Random(seed)
    code = random_program(rng, makers)
    data = np.array([value(rng) for _ in range(1024)], "<u8").tobytes()
    x, f = ([value(rng) for _ in range(32)] for _ in range(2))
    x[0], x[SUM], x[SP], x[S0] = 0, DATA, DATA + 4096, DATA + 4096
    f[:8] = [bits | BOX for bits in f[:8]]
    assert on_core(code, data, x, f) == on_qemu(code, data, x, f)
