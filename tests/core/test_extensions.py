"""Zba, Zbb, Zbs and Zfh, against their definitions in Python's integers and fractions."""

import math
import random
import struct
from fractions import Fraction

import pytest

from gemmini_sim import Machine
from gemmini_sim._host import simulator_of
from gemmini_sim._isa.encoding import signed
from gemmini_sim._native import new
from gemmini_sim._riscv.core import Core, Extensions, Stop
from gemmini_sim._riscv.core.floats import Effect, FloatUnit, execute

WORD, CODE, ECALL = 2**64 - 1, 0x10000, 0x73
JUMP = 0x0040006F
"""To the next instruction, which then begins a block."""
RD, RS1, RS2, RS3 = 10, 11, 12, 13


def extend(value, bits):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def rotate(value, left, bits):
    digits, left = f"{value % 2**bits:0{bits}b}", left % bits
    return extend(int(digits[left:] + digits[:left], 2), bits)


def zeros(value, bits, end):
    digits = f"{value % 2**bits:0{bits}b}"
    return bits - len(digits.lstrip("0") if end == "leading" else digits.rstrip("0"))


def bytewise(function):
    return lambda a, _: int.from_bytes(function(a.to_bytes(8, "little")), "little")


# Each name's encoding with its operands zero, what its second operand is, and its meaning.
REGISTER, SHIFT, WORD_SHIFT, NONE = "register", 64, 32, 1
BITS = {
    "add.uw": (0x0800003B, REGISTER, lambda a, b: a % 2**32 + b),
    "sh1add": (0x20002033, REGISTER, lambda a, b: 2 * a + b),
    "sh2add": (0x20004033, REGISTER, lambda a, b: 4 * a + b),
    "sh3add": (0x20006033, REGISTER, lambda a, b: 8 * a + b),
    "sh1add.uw": (0x2000203B, REGISTER, lambda a, b: a % 2**32 * 2 + b),
    "sh2add.uw": (0x2000403B, REGISTER, lambda a, b: a % 2**32 * 4 + b),
    "sh3add.uw": (0x2000603B, REGISTER, lambda a, b: a % 2**32 * 8 + b),
    "slli.uw": (0x0800101B, SHIFT, lambda a, b: a % 2**32 << b),
    "andn": (0x40007033, REGISTER, lambda a, b: a & ~b),
    "orn": (0x40006033, REGISTER, lambda a, b: a | ~b),
    "xnor": (0x40004033, REGISTER, lambda a, b: ~(a ^ b)),
    "min": (0x0A004033, REGISTER, lambda a, b: min(a, b, key=signed)),
    "minu": (0x0A005033, REGISTER, min),
    "max": (0x0A006033, REGISTER, lambda a, b: max(a, b, key=signed)),
    "maxu": (0x0A007033, REGISTER, max),
    "rol": (0x60001033, REGISTER, lambda a, b: rotate(a, b, 64)),
    "ror": (0x60005033, REGISTER, lambda a, b: rotate(a, -b, 64)),
    "rori": (0x60005013, SHIFT, lambda a, b: rotate(a, -b, 64)),
    "rolw": (0x6000103B, REGISTER, lambda a, b: rotate(a, b, 32)),
    "rorw": (0x6000503B, REGISTER, lambda a, b: rotate(a, -b, 32)),
    "roriw": (0x6000501B, WORD_SHIFT, lambda a, b: rotate(a, -b, 32)),
    "clz": (0x60001013, NONE, lambda a, _: zeros(a, 64, "leading")),
    "ctz": (0x60101013, NONE, lambda a, _: zeros(a, 64, "trailing")),
    "cpop": (0x60201013, NONE, lambda a, _: a.bit_count()),
    "clzw": (0x6000101B, NONE, lambda a, _: zeros(a, 32, "leading")),
    "ctzw": (0x6010101B, NONE, lambda a, _: zeros(a, 32, "trailing")),
    "cpopw": (0x6020101B, NONE, lambda a, _: (a % 2**32).bit_count()),
    "sext.b": (0x60401013, NONE, lambda a, _: extend(a, 8)),
    "sext.h": (0x60501013, NONE, lambda a, _: extend(a, 16)),
    "zext.h": (0x0800403B, NONE, lambda a, _: a % 2**16),
    "orc.b": (0x28705013, NONE, bytewise(lambda data: [255 * (byte > 0) for byte in data])),
    "rev8": (0x6B805013, NONE, bytewise(reversed)),
    "bclr": (0x48001033, REGISTER, lambda a, b: a & ~(1 << b % 64)),
    "bext": (0x48005033, REGISTER, lambda a, b: a >> b % 64 & 1),
    "binv": (0x68001033, REGISTER, lambda a, b: a ^ 1 << b % 64),
    "bset": (0x28001033, REGISTER, lambda a, b: a | 1 << b % 64),
}
BITS |= {f"{name}i": (BITS[name][0] - 0x20, SHIFT, BITS[name][2]) for name in list(BITS)[-4:]}


def pattern(rng, bits):
    ones, noise = (1 << rng.randint(0, bits)) - (1 << rng.randint(0, bits)), rng.getrandbits(bits)
    return rng.choice([0, -1, noise, noise, ones, ~ones, noise & ones]) % 2**bits


def core_with(words, extensions=None):
    core = Core(simulator_of(Machine()), extensions, user_mode=True)
    core.map(CODE, CODE + 0x2000)
    core.write(CODE, struct.pack(f"<{len(words)}I", *words))
    return core


def finish(core, pc=CODE):
    core.pc = pc
    while (stop := core.run()) == Stop.SLICE:
        pass
    return stop


@pytest.mark.parametrize("name", BITS)
@pytest.mark.parametrize("is_translated", [False, True], ids=["interpreted", "translated"])
def test_bit_manipulation(name, is_translated, monkeypatch):
    if is_translated:
        monkeypatch.setattr("gemmini_sim._riscv.core._HOT_RUNS", 1)
        monkeypatch.setattr("gemmini_sim._riscv.core._FIRST_TRANSLATION", 0)
    (encoding, second, meaning), rng = BITS[name], random.Random(name)
    fields = [RS2] if second == REGISTER else sorted({0, second - 1, second // 2, second // 3})
    words = [encoding | field << 20 | RS1 << 15 | RD << 7 for field in fields]
    core = core_with([each for word in words for each in (JUMP, word, ECALL)])
    for case in range(200):
        a, b, which = pattern(rng, 64), pattern(rng, 64), case % len(fields)
        core.x[RS1], core.x[RS2] = signed(a), signed(b)
        assert finish(core, CODE + 12 * which) == Stop.ECALL
        expected = meaning(a, b if second == REGISTER else fields[which])
        assert hex(int(core.x[RD]) & WORD) == hex(expected & WORD), f"{a:#x} {b:#x} {which}"
    assert (core._translator is not None) == is_translated


@pytest.mark.parametrize(
    "word",
    [
        0x0A001033,
        0x60301013,
        0x6040101B,
        0x0810403B,
        0x08004033,
        0x6200501B,
        0x69805013,
        0x28605013,
    ],
    ids=["clmul", "unary 3", "sext.bw", "packw", "pack", "roriw 32", "rv32's rev8", "gorci"],
)
def test_the_encodings_beside_them_are_illegal(word):
    assert finish(core_with([word, ECALL])) == Stop.TRAP


@pytest.mark.parametrize(
    "isa", ["rv64imafdcbzicsr_zifencei_zihpm_zfh_zba_zbb_zbs_xrocket", "rv64gcb_zfh_zihintpause"]
)
def test_chipyards_isa_has_the_default_extensions(isa):
    assert Extensions.parse(isa) == Extensions(letters="imafdcb")


def test_a_half_is_loaded_boxed_and_its_divisions_take_turns():
    flh, fsh, divide = 0x00059007, 0x00059127, 0x1C0070D3
    core = core_with([flh, fsh, ECALL, *[divide] * 10, ECALL])
    core.write(CODE + 0x1000, bytes([1, 0x3C, 0, 0, 9]))
    core.x[RS1] = CODE + 0x1000
    assert finish(core) == Stop.ECALL
    assert (core.f[0], core.read(CODE + 0x1002, 3)) == (-1 << 16 | 0x3C01, bytes([1, 0x3C, 9]))
    start = core.cycle
    assert finish(core, CODE + 12) == Stop.ECALL
    assert 9 * 14 <= core.cycle - start < 9 * 27


INEXACT, UNDERFLOW, OVERFLOW, DIVIDE_BY_ZERO, INVALID = 1, 2, 4, 8, 16
SINGLE, DOUBLE, HALF = range(3)
BOX, NAN, INFINITY, SIGN = -1 << 16, 0x7E00, 0x7C00, 0x8000
ROUNDINGS = [
    round,
    math.trunc,
    math.floor,
    math.ceil,
    lambda x: math.trunc(x + (x > 0) - Fraction(1, 2)),
]


def run(funct5, fmt, rs2, funct3, *registers, x=0, opcode=0x53):
    """The destination's bits, and the flags."""
    unit = new(FloatUnit)
    for number, bits in enumerate(registers, RS1):
        unit.f[number] = signed(bits & WORD)
    word = funct5 << 27 | fmt << 25 | rs2 << 20 | RS1 << 15 | funct3 << 12 | RD << 7 | opcode
    effect = execute(unit, word, signed(x & WORD))
    assert effect != Effect.ILLEGAL
    return int(unit.f[RD] if effect == Effect.FLOAT else unit.result), unit.fflags


def value_of(half):
    return Fraction(struct.unpack("<e", struct.pack("<H", half & 0xFFFF))[0])


def rounded(exact, mode):
    """A number other than 0 as a boxed half, with the flags."""
    exponent = next(n for n in range(70, -200, -1) if Fraction(2) ** n <= abs(exact))
    step, finer = (Fraction(2) ** (each - 10) for each in (max(exponent, -14), exponent))
    result, sign = ROUNDINGS[mode](exact / step) * step, SIGN * (exact < 0)
    if abs(result) > 65504:
        goes_up = abs(ROUNDINGS[mode](Fraction(-3 if sign else 3, 4)))
        return BOX | sign | INFINITY - 1 + goes_up, OVERFLOW | INEXACT
    is_tiny = abs(ROUNDINGS[mode](exact / finer) * finer) < 2**-14
    bits = struct.unpack("<H", struct.pack("<e", abs(result)))[0]
    return BOX | sign | bits, 0 if result == exact else INEXACT | UNDERFLOW * is_tiny


def finite_half(rng):
    exponent = rng.choice([0, 1, 2, 14, 15, 16, 30, rng.randrange(31)])
    return BOX | rng.getrandbits(1) << 15 | (exponent << 10 | pattern(rng, 10) or 1)


def root(value):
    """Exact, or nearer to the root than any rounding can tell."""
    whole = math.isqrt(int(value * 2**80))
    return Fraction(2 * whole + (whole**2 != value * 2**80), 2**41)


@pytest.mark.parametrize("mode", range(5))
def test_half_arithmetic_is_correctly_rounded(mode):
    rng = random.Random(mode)
    for _ in range(250):
        a, b, c = halves = [finite_half(rng) for _ in range(3)]
        x, y, z = map(value_of, halves)
        single = struct.unpack("<i", struct.pack("<f", x * y))[0] | -1 << 32
        double = struct.unpack("<q", struct.pack("<d", x * y + z / 1024))[0]
        integer = extend(pattern(rng, 18), 18)
        cases = [
            *(
                (exact, run(n, HALF, RS2, mode, a, b))
                for n, exact in enumerate([x + y, x - y, x * y, x / y])
            ),
            (x * y + z, run(RS3, HALF, RS2, mode, a, b, c, opcode=0x43)),
            (-x * y - z, run(RS3, HALF, RS2, mode, a, b, c, opcode=0x4F)),
            (root(abs(x)), run(11, HALF, 0, mode, a & ~SIGN)),
            (x * y, run(8, HALF, SINGLE, mode, single)),
            (Fraction(float(x * y + z / 1024)), run(8, HALF, DOUBLE, mode, double)),
            (Fraction(integer), run(26, HALF, 2, mode, x=integer)),
        ]
        for number, (exact, result) in enumerate(cases):
            assert exact == 0 or result == rounded(exact, mode), f"{number}: {x}, {y}, {z}"
        assert run(24, HALF, 0, mode, a) == (ROUNDINGS[mode](x), INEXACT * (x.denominator > 1))
        assert run(8, DOUBLE, HALF, mode, a) == (struct.unpack("<q", struct.pack("<d", x))[0], 0)
        assert run(20, HALF, RS2, 1, a, b) == (x < y, 0)
        assert run(5, HALF, RS2, 1, a, b) == (max(a, b, key=value_of), 0)


def test_halves_that_are_not_numbers():
    one, infinity, signaling, unboxed = (
        BOX | 0x3C00,
        BOX | INFINITY,
        BOX | 0x7C01,
        -1 << 32 | 0xBC00,
    )
    assert run(24, HALF, 0, 0, infinity) == (2**31 - 1, INVALID)
    assert run(24, HALF, 2, 0, infinity | SIGN) == (-(2**63), INVALID)
    assert run(24, HALF, 3, 0, BOX | NAN | SIGN) == (-1, INVALID)
    assert run(3, HALF, RS2, 0, one, BOX) == (infinity, DIVIDE_BY_ZERO)
    assert run(1, HALF, RS2, 0, infinity, infinity) == (BOX | NAN, INVALID)
    assert run(1, HALF, RS2, 2, one, one) == (BOX | SIGN, 0)
    assert run(0, HALF, RS2, 0, one, unboxed) == (BOX | NAN, 0)
    assert run(8, SINGLE, HALF, 0, signaling) == (-1 << 32 | 0x7FC00000, INVALID)
    assert [run(28, HALF, 0, 1, each)[0] for each in (BOX | 1, signaling, unboxed)] == [
        32,
        256,
        512,
    ]
    assert run(28, HALF, 0, 0, unboxed) == (BOX | 0xBC00, 0)
    assert run(30, HALF, 0, 0, x=0x12345) == (BOX | 0x2345, 0)
