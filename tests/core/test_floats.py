"""The float unit against QEMU's (the unicorn package), and against the specification where that
version of QEMU predates it: NaN-boxing, signaling NaNs in FMIN and FMAX, and 0 * inf + NaN."""

import math
import random
import struct

import pytest
import unicorn
from unicorn import riscv_const as riscv

from gemmini_sim._native import new
from gemmini_sim._riscv.core.floats import Effect, FloatUnit, execute

CASES = 1500
WORD = 2**64 - 1
BOX = WORD ^ (2**32 - 1)
INEXACT, UNDERFLOW, INVALID = 1, 2, 16
RD, RS1, RS2, RS3 = 10, 11, 12, 13
DYNAMIC = 7
S, D = 0, 1
EXPONENT_BITS, FRACTION_BITS = (8, 11), (23, 52)


def encode(funct5, width, rs2=RS2, funct3=DYNAMIC, opcode=0x53):
    return funct5 << 27 | width << 25 | rs2 << 20 | RS1 << 15 | funct3 << 12 | RD << 7 | opcode


def instructions(width):
    """Each instruction of one width, by name."""
    table = {name: encode(i, width) for i, name in enumerate(["fadd", "fsub", "fmul", "fdiv"])}
    for i, name in enumerate(["fmadd", "fmsub", "fnmsub", "fnmadd"]):
        table[name] = encode(RS3, width, opcode=0x43 + 4 * i)
    for funct5, rs2, names in [
        (4, RS2, ["fsgnj", "fsgnjn", "fsgnjx"]),
        (5, RS2, ["fmin", "fmax"]),
        (20, RS2, ["fle", "flt", "feq"]),
        (28, 0, ["fmv.x", "fclass"]),
        (30, 0, ["fmv.f"]),
    ]:
        table |= {name: encode(funct5, width, rs2, i) for i, name in enumerate(names)}
    for i, kind in enumerate(["w", "wu", "l", "lu"]):
        table |= {f"to.{kind}": encode(24, width, i), f"from.{kind}": encode(26, width, i)}
    return table | {"fsqrt": encode(11, width, 0), "fcvt": encode(8, width, 1 - width)}


def signed(bits):
    return bits - (bits >> 63 << 64)


def run(instruction, a=0, b=0, c=0, x=0, frm=0, fflags=0, unit=None):
    """The effect, the destination's bits and the flags."""
    unit = unit or new(FloatUnit)
    unit.f[RS1 : RS3 + 1] = signed(a), signed(b), signed(c)
    unit.frm, unit.fflags = frm, fflags
    effect = execute(unit, instruction, signed(x))
    return effect, int(unit.f[RD] if effect == Effect.FLOAT else unit.result) & WORD, unit.fflags


class Reference:
    """One instruction in QEMU, between a write of fcsr and a read of fflags."""

    START = 0x1000

    def __init__(self, instruction):
        code = struct.pack("<3I", 0x00329073, instruction, 0x00102373)  # fscsr t0; frflags t1
        self.end = self.START + len(code)
        self.cpu = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV64)
        self.cpu.mem_map(self.START, 0x1000)
        self.cpu.mem_write(self.START, code)
        self.cpu.reg_write(riscv.UC_RISCV_REG_MSTATUS, 0x6000)

    def run(self, effect, a, b, c, x, frm):
        for register, bits in zip((RS1, RS2, RS3), (a, b, c), strict=True):
            self.cpu.reg_write(riscv.UC_RISCV_REG_F0 + register, bits)
        self.cpu.reg_write(riscv.UC_RISCV_REG_X0 + RS1, x)
        self.cpu.reg_write(riscv.UC_RISCV_REG_T0, frm << 5)
        self.cpu.emu_start(self.START, self.end)
        bank = riscv.UC_RISCV_REG_F0 if effect == Effect.FLOAT else riscv.UC_RISCV_REG_X0
        return self.cpu.reg_read(bank + RD), self.cpu.reg_read(riscv.UC_RISCV_REG_T1)


def pattern(rng, bits):
    """Random bits, often in the runs that make ties and long carries."""
    run_of_ones = (1 << rng.randint(0, bits)) - (1 << rng.randint(0, bits))
    noise = rng.getrandbits(bits)
    choices = [0, 1, -1, noise, noise, run_of_ones, ~run_of_ones, noise & run_of_ones]
    return rng.choice(choices) % 2**bits


def operand(rng, width):
    """A register: mostly near 1, the integer limits, or the ends of either format's range."""
    exponent_bits, fraction_bits = EXPONENT_BITS[width], FRACTION_BITS[width]
    top = 2**exponent_bits - 1
    offset = rng.choice([0, 0, 0, fraction_bits, -fraction_bits, 31, 63, -126, -149, 127])
    near = min(max(top // 2 + offset + rng.randint(-2, 2), 0), top)
    exponent = rng.choice([0, 1, top - 1, top, rng.randint(0, top), near, near, near, near])
    head = rng.getrandbits(1) << exponent_bits | exponent
    return head << fraction_bits | pattern(rng, fraction_bits) | (0 if width else BOX)


def operands(rng, name, width, unit):
    source = 1 - width if name == "fcvt" else width
    a, b, c = (operand(rng, source) for _ in range(3))
    if rng.random() < 0.3:
        # Terms that all but cancel.
        nudge = rng.randrange(4) | rng.getrandbits(1) << (63 if source else 31)
        c = run(encode(2, source), a, b, unit=unit)[1] ^ nudge
        b = b if name.endswith(("madd", "msub")) else a ^ nudge
    return a, b, c, pattern(rng, 64)


def qemu_is_outdated(name, width, *registers):
    a, b, c = (struct.unpack_from("fd"[width], struct.pack("Q", bits))[0] for bits in registers)
    if name in ("fmin", "fmax"):
        return math.isnan(a) != math.isnan(b)
    return name.endswith(("madd", "msub")) and math.isnan(c) and {abs(a), abs(b)} == {0, math.inf}


@pytest.mark.parametrize("width", [S, D], ids=["s", "d"])
@pytest.mark.parametrize("name", instructions(S))
def test_agrees_with_qemu(name, width):
    instruction = instructions(width)[name]
    rng, unit, reference = random.Random(instruction), new(FloatUnit), Reference(instruction)
    for case in range(CASES):
        a, b, c, x = operands(rng, name, width, unit)
        if qemu_is_outdated(name, width, a, b, c):
            continue
        frm = case % 5
        effect, result, flags = run(instruction, a, b, c, x, frm, unit=unit)
        expected, expected_flags = reference.run(effect, a, b, c, x, frm)
        if effect == Effect.FLOAT and width == S:
            expected |= BOX
        assert effect != Effect.ILLEGAL
        assert (hex(result), flags) == (hex(expected), expected_flags), (
            f"{a:#x} {b:#x} {c:#x} {x:#x} in mode {frm}"
        )
        # With the inexact flag set, the host's arithmetic may stand in.
        again = run(instruction, a, b, c, x, frm, INEXACT, unit)
        assert again == (effect, result, flags | INEXACT)


def register(number, width):
    return int.from_bytes(struct.pack("<" + "fd"[width], number), "little") | (0 if width else BOX)


QUIET = (BOX | 0x7FC00000, 0x7FF8 << 48)
SIGNALING = (BOX | 0xFF800001, 0xFFF0 << 48 | 1)


@pytest.mark.parametrize("width", [S, D])
@pytest.mark.parametrize("name", ["fmin", "fmax"])
def test_a_number_wins_over_any_nan(name, width):
    instruction, number = instructions(width)[name], register(-2.5, width)
    for nan, flags in [(QUIET[width], 0), (SIGNALING[width], INVALID)]:
        assert run(instruction, nan, number) == (Effect.FLOAT, number, flags)
        assert run(instruction, number, nan) == (Effect.FLOAT, number, flags)


@pytest.mark.parametrize("width", [S, D])
def test_zero_times_infinity_is_invalid_even_with_a_quiet_addend(width):
    terms = register(0.0, width), register(math.inf, width), QUIET[width]
    assert run(instructions(width)["fmadd"], *terms) == (Effect.FLOAT, QUIET[width], INVALID)


def test_an_unboxed_single_is_a_quiet_nan_to_all_but_a_move():
    one, unboxed = register(1.0, S), 0xFFFFFFFE_BF800000
    single = instructions(S)
    assert run(single["fadd"], one, unboxed) == (Effect.FLOAT, QUIET[S], 0)
    assert run(single["fmadd"], one, one, unboxed) == (Effect.FLOAT, QUIET[S], 0)
    assert run(single["fsgnjn"], unboxed, one) == (Effect.FLOAT, QUIET[S] | 1 << 31, 0)
    assert run(single["fclass"], unboxed) == (Effect.INTEGER, 1 << 9, 0)
    assert run(instructions(D)["fcvt"], unboxed) == (Effect.FLOAT, QUIET[D], 0)
    assert run(single["fmv.x"], unboxed) == (Effect.INTEGER, BOX | 0xBF800000, 0)


def test_tininess_is_judged_after_rounding():
    narrow, smallest = instructions(S)["fcvt"], register(2.0**-126, S)
    assert run(narrow, register(2.0**-126 - 2.0**-151, D))[1:] == (smallest, INEXACT)
    assert run(narrow, register(2.0**-126 - 2.0**-150, D))[1:] == (smallest, INEXACT | UNDERFLOW)


def test_a_fused_single_is_not_rounded_twice():
    # The product is a tie between two singles, and the addend is too small to show in a double.
    factor, tiny = register(1 + 2.0**-12, S), 2.0**-100
    for addend, expected in [(tiny, 1 + 2.0**-11 + 2.0**-23), (-tiny, 1 + 2.0**-11)]:
        terms = factor, factor, register(addend, S)
        assert run(instructions(S)["fmadd"], *terms, fflags=INEXACT)[1] == register(expected, S)


def test_a_static_mode_overrides_frm_and_flags_accumulate():
    results = [
        run(encode(24, D, 0, mode), register(2.5, D), frm=6, fflags=INVALID)[1:]
        for mode in range(5)
    ]
    assert results == [(rounded, INVALID | INEXACT) for rounded in (2, 2, 2, 3, 3)]


ILLEGAL = {
    "reserved mode": (encode(0, S, funct3=5), 0),
    "reserved frm": (encode(0, S), 5),
    "dynamic frm": (encode(RS3, D, opcode=0x43), DYNAMIC),
    "reserved mode, exact conversion": (encode(8, D, 0, funct3=6), 0),
    "conversion from a quad": (encode(8, S, 3), 0),
    "quad": (encode(RS3, 3, opcode=0x4F), 0),
    "unknown operation": (encode(6, D), 0),
    "root with rs2": (encode(11, D, 1), 0),
    "conversion to itself": (encode(8, D, 1), 0),
    "conversion to an unknown integer": (encode(24, S, 4), 0),
    "conversion from an unknown integer": (encode(26, S, 4), 0),
    "fourth sign injection": (encode(4, S, funct3=3), 0),
    "third extremum": (encode(5, S, funct3=2), 0),
    "fourth comparison": (encode(20, S, funct3=3), 0),
    "move with rs2": (encode(28, D, 1, 0), 0),
    "move with funct3": (encode(30, D, 0, 1), 0),
    "another opcode": (encode(0, S, opcode=0x33), 0),
}


@pytest.mark.parametrize(("instruction", "frm"), ILLEGAL.values(), ids=ILLEGAL)
def test_an_illegal_instruction_changes_nothing(instruction, frm):
    unit = new(FloatUnit)
    assert run(instruction, *SIGNALING, x=1, frm=frm, unit=unit) == (Effect.ILLEGAL, 0, 0)
    assert unit.f[RD] == 0
