"""Translated code against the interpreter: the same results, cycles and findings."""

import io
import random
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

from gemmini_sim import Config, GemminiError, Machine, run_elf
from gemmini_sim._host import simulator_of
from gemmini_sim._riscv import core as core_module
from gemmini_sim._riscv.core import Core, Stop
from gemmini_sim._riscv.core.instructions import Op
from gemmini_sim._riscv.core.translator import Translator, module
from gemmini_sim._riscv.runner import Console, Runner, read_image
from tests.core import test_random_programs as programs
from tests.core.test_random_programs import BYTES, CODE, DATA, ECALL, FREE, S0, SP, SUM, word

NEVER = 2**62
ROUNDS = 40
NUMBERS = [0, -0.0, 1, -1, 2, 3, 0.5, -2.5, 0.1, 1e-3, 2**24 + 1, 2**31, -(2**31), 2**32, 2**63]
NUMBERS += [1e19, 3e38, 1.2e-38, 1e-40, 1e-20, float("inf"), float("nan")]
DOUBLES = [*NUMBERS, 1.7e308, 2.3e-308, 1e-310, 1e-160, 2**53 + 2, 2**31 - 0.5, -0.75]


@pytest.fixture
def both(monkeypatch):
    """Call an action with no translation, and then with it from a block's third run."""
    translated, add = [], Translator._add
    monkeypatch.setattr(core_module, "_HOT_RUNS", 3)
    monkeypatch.setattr(core_module, "_SLICE_CYCLES", 20_000)
    monkeypatch.setattr(Translator, "_add", lambda *new: (translated.append(new), add(*new)))

    def call(action):
        monkeypatch.setattr(core_module, "_FIRST_TRANSLATION", NEVER)
        interpreted = action()
        assert not translated
        monkeypatch.setattr(core_module, "_FIRST_TRANSLATION", 0)
        assert action() == interpreted
        assert translated
        return interpreted

    return call


def plain_float_operation(rng):
    """Of either width on any register, mostly in the usual rounding mode."""
    code = programs.float_operation(rng)
    if len(code) == 4 and code[0] & 0x7F != 0x73 and code[0] & 0x40 and rng.random() < 0.7:
        bits = int.from_bytes(code, "little")
        is_rounded = bits & 0x7F != 0x53 or bits >> 27 in (0, 1, 2, 3, 8, 11, 26)
        bits |= is_rounded * 7 << 12
        return (bits ^ (rng.random() < 0.05) << 15 + 3).to_bytes(4, "little")
    return code if code[0] != 0x73 else word(0x73, 0, 5, 0, programs.FCSR) * (rng.random() < 0.3)


def any_operation(rng):
    """Any encoding of the integer opcodes that has a meaning in some extension, or none."""
    opcode = rng.choice([0x13, 0x1B, 0x33, 0x3B])
    funct7 = rng.choice([0, 1, 4, 5, 0x10, 0x14, 0x20, 0x24, 0x30, 0x34, 0x35])
    top = funct7 << 5 | rng.choice([0, 1, 2, 4, 5, 7, 24, rng.randrange(32)])
    # A block begins after the jump, even if the instruction before it was illegal.
    operation = word(opcode, rng.choice(FREE), rng.randrange(8), rng.randrange(32), top)
    return word(0x6F, top=4) + operation


def scattered_access(rng):
    """To one of many lines in a few sets, so that it often misses."""
    rd, offset = rng.choice(FREE[1:]), 8 * rng.randrange(24)
    address = (DATA + 4096 * rng.randrange(16) | rd << 7 | 0x37).to_bytes(4, "little")
    load = word(0x03, rng.choice(FREE), rng.randrange(7), rd, offset)
    store = word(0x23, offset & 31, rng.randrange(4), rd, offset & ~31 | rng.randrange(32))
    return address + rng.choice([load, store])


def division_among_sums(rng):
    """So long a run with no branch is cut into blocks, with the divider's result still to come."""
    rd, rs1, rs2 = rng.choice(FREE), rng.randrange(32), rng.randrange(32)
    if rng.random() < 0.9:
        return word(0x13, rd, 0, rs1, rs2)
    return word(rng.choice([0x33, 0x3B]), rd, rng.choice([0, 0, 4, 5, 6, 7]), rs1, 1 << 5 | rs2)


def registers(rng):
    x = [programs.value(rng) if rng.random() < 0.7 else rng.randrange(-9, 9) for _ in range(32)]
    x[0], x[SUM], x[SP], x[S0] = 0, DATA, DATA + 4096, DATA + 4096
    numbers = NUMBERS[: rng.choice([6, 10, None])]
    singles = [struct.pack("<fi", rng.choice(numbers), -1) for _ in range(8)]
    doubles = [
        struct.pack("<d", rng.choice(numbers + DOUBLES[len(numbers) :] * (len(numbers) > 10)))
        for _ in range(24)
    ]
    return np.array([each % 2**64 for each in x], "u8"), np.frombuffer(
        b"".join(singles + doubles), "u8"
    )


def states_of(code, seed):
    """The hart after each slice of many runs of a program. Slices end at random cycles."""
    rng, machine = random.Random(seed), Machine(Config(l2_sets=16, l2_ways=4))
    core, states = Core(simulator_of(machine), user_mode=True), []
    for address, content in (CODE, code), (DATA, rng.randbytes(BYTES)):
        core.map(address, address + BYTES)
        core.write(address, content)
    hart = core._hart
    for _ in range(ROUNDS):
        core.pc, stop, hart.floats.fflags = CODE, None, rng.choice([0, 0, 1])
        np.asarray(core.x).view("u8")[:], np.asarray(core.f).view("u8")[:] = registers(rng)
        while stop != Stop.ECALL:
            stop = core.run(core.cycle + rng.choice([rng.randrange(1, 6000), 10**6, 10**6]))
            states.append((stop, core.pc, core.cycle, core.instructions, core.trap))
            states.append((list(core.x), list(core.f), hart.floats.fflags))
            if stop == Stop.TRAP:
                core.pc += 4
    return states, core.read(DATA, BYTES), bytes(hart.predictor), bytes(hart.data_lines)


KINDS = {
    "integers": [*programs.INTEGER, scattered_access, programs.register_operation],
    "extensions": [any_operation, any_operation, any_operation, programs.compressed],
    "floats": [scattered_access, programs.jump, *12 * [plain_float_operation]],
    "long blocks": [programs.jump, *60 * [division_among_sums]],
    "float modes": [programs.register_operation, *3 * [programs.float_operation]],
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("makers", KINDS.values(), ids=KINDS)
def test_random_programs(both, makers, seed):
    rng = random.Random(seed)
    code = b"".join(rng.choice(makers)(rng) for _ in range(200)) + word(ECALL)
    both(lambda: states_of(code, seed))


def float_encodings(width):
    """Every operation, in the modes that matter. f1 to f3 and x5 go in, and f4 or x6 comes out."""

    def one(funct5, funct3, rs2=2, rd=4, rs1=1, opcode=0x53):
        return word(opcode, rd, funct3, rs1, funct5 << 7 | width << 5 | rs2)

    for mode in (0, 1, 7):
        yield from (one(funct5, mode) for funct5 in range(4))
        yield from (one(3, mode, opcode=opcode) for opcode in range(0x43, 0x50, 4))
        yield from (one(11, mode, 0), one(8, mode, 1 - width))
        yield from (one(26, mode, kind, rs1=5) for kind in range(4))
    yield from (one(24, mode, kind, 6) for mode in (0, 1, 2, 3, 4, 7) for kind in range(4))
    yield from (one(funct5, funct3) for funct5, funct3 in [(4, 0), (4, 1), (4, 2), (5, 0), (5, 1)])
    yield from (one(20, funct3, rd=6) for funct3 in range(3))
    yield from (one(28, 0, 0, 6), one(28, 1, 0, 6), one(30, 0, 0, rs1=5))


def float_operand(rng, width):
    form, bits, precision = (("<f", 32, 24), ("<d", 64, 53))[width]
    highest, fraction = (1 << bits - precision) - 1, precision - 1
    if rng.random() < 0.4:
        value = int.from_bytes(struct.pack(form, rng.choice([NUMBERS, DOUBLES][width])), "little")
    else:
        middle = highest // 2
        near = rng.choice([0, precision, middle // 2, middle, middle + 31, middle + 63, highest])
        kept = rng.choice([1, 2, fraction // 2, fraction])
        value = min(max(near + rng.randint(-2, 2), 0), highest) << fraction
        value |= rng.choice([rng.getrandbits(kept) << fraction - kept, (1 << fraction) - 1])
    value ^= rng.getrandbits(1) << bits - 1
    return value | (programs.BOX if bits == 32 and rng.random() < 0.98 else 0)


@pytest.mark.parametrize("is_exact_so_far", [False, True])
@pytest.mark.parametrize("width", [0, 1], ids=["single", "double"])
def test_each_float_result_and_flag(both, monkeypatch, width, is_exact_so_far):
    facts, rng, cases = module.Facts, random.Random(width), 4000
    monkeypatch.setattr(module, "Facts", lambda caches, _: facts(caches, is_exact_so_far))
    rows = [
        [float_operand(rng, width ^ (rng.random() < 0.1)) for _ in range(3)]
        + [rng.choice([programs.value(rng), rng.randint(-(2**26), 2**26) % 2**64])]
        + [rng.choice([0, 0, 0, 1, 1, 1, 1 << 5, 3 << 5 | 1])]
        for _ in range(cases)
    ]
    # x8 points at a row, x7 holds its fcsr, and x9 points at the results.
    code = b"".join(word(0x07, 1 + n, 3, 8, 8 * n) for n in range(3))
    code += word(0x03, 5, 3, 8, 24) + word(0x03, 7, 3, 8, 32)
    for operation in (operations := list(float_encodings(width))):
        code += word(0x73, 0, 1, 7, programs.FCSR) + operation + word(0x73, 10, 2, 0, programs.FCSR)
        code += word(0x27, 0, 3, 9, 4) + word(0x23, 8, 3, 9, 6) + word(0x23, 16, 3, 9, 10)
        code += word(0x13, 9, 0, 9, 24)
    code += word(0x13, 8, 0, 8, 40) + word(0x63, 8, 0, 8, 11) + word(0x67, 0, 0, 12) + word(ECALL)
    results, size = 1 << 20, 24 * cases * len(operations)

    def run():
        core = Core(simulator_of(Machine()), user_mode=True)
        core.map(CODE, results + size)
        core.write(CODE, code)
        core.write(DATA, np.array(rows, "<u8").tobytes())
        core.pc, core.x[8], core.x[9] = CODE, DATA, results
        core.x[11], core.x[12] = DATA + 40 * cases, CODE
        while (stop := core.run()) == Stop.SLICE:
            pass
        assert stop == Stop.ECALL
        words = np.frombuffer(core.read(results, size), "<u8").reshape(cases, -1, 3)
        return {each.hex(): zlib.crc32(words[:, n].tobytes()) for n, each in enumerate(operations)}

    both(run)


def test_every_common_operation_has_a_translation():
    assert [op for op in Op if module.is_translatable(op) != (op < Op.ATOMIC)] == []


def outcome(path, **options):
    done = run_elf(path, **options)
    report = done.report.to_dict() | {"sim_seconds": 0}
    return done.exit_status, done.stdout, done.stderr, done.instructions, report


def c_program(declarations, body):
    return f'#include "support.h"\n{declarations}\nint main(void) {{\n{body}\nreturn 0; }}\n'


def test_code_that_changes_itself(both, build_elf):
    """With and without fence.i, by a store and by an mvout."""
    declarations = "uint32_t code[64] __attribute__((aligned(64))), source[64]; long sum;"
    body = """
    long (*add)(long) = (void *)code;
    config_ld(DIM);
    config_st(DIM);
    for (int round = 1; round <= 12; round++) {
      volatile uint32_t *target = round % 4 ? code : source;
      target[0] = target[17] = round << 20 | 0x50513; /* addi a0, a0, round */
      for (int i = 1; i < 17; i++) target[i] = 0x13;
      target[18] = 0x8067;
      if (round % 4 == 0) { mvin(source, 0); fence(); mvout(code, 0); }
      else if (round % 4 != 3) __asm__ volatile(".insn i 0x0f, 1, x0, x0, 0" : : : "memory");
      for (int i = 0; i < 2000; i++) sum = add(sum);
      print_number(sum);
      fence();
    }"""
    path = build_elf(c_program(declarations, body))
    _, printed, *_, report = both(lambda: outcome(path))
    # The third round has no fence.i, and so runs the second's code.
    assert printed.split()[:4] == [b"4000", b"12000", b"20000", b"36000"]
    assert {each["kind"] for each in report["hazards"]} == {"host-read"}


def test_traps_within_hot_loops(both, build_elf):
    declarations = """
    long traps, causes; char bytes[64] __attribute__((aligned(8)));
    __attribute__((interrupt, aligned(4))) void handler(void) {
      long pc, cause;
      __asm__ volatile("csrr %0, mepc; csrr %1, mcause" : "=r"(pc), "=r"(cause));
      __asm__ volatile("csrw mepc, %0" : : "r"(pc + 4));
      traps++, causes += cause;
    }"""
    body = r"""
    __asm__ volatile("csrw mtvec, %0" : : "r"(handler));
    long sum = 0;
    for (long i = 0; i < 30000; i++) {
      char *address = i % 1000 == 999 ? (char *)0x40 : bytes + (i % 500 == 7);
      if (i % 3000 == 2000) __asm__ volatile("csrc mstatus, %0" : : "r"(3 << 13));
      __asm__ volatile(".option push; .option norvc; ld t0, 0(%1); sd %2, 0(%1); divu t0, %2, %3;"
                       "add %0, %0, t0; fcvt.d.l ft0, %2; .option pop"
                       : "+r"(sum) : "r"(address), "r"(i), "r"(i % 7) : "t0", "ft0", "memory");
      if (i % 3000 == 2000) __asm__ volatile("csrs mstatus, %0" : : "r"(1 << 13));
    }
    print_number(traps), print_number(causes), print_number(sum);"""
    path = build_elf(c_program(declarations, body))
    assert both(lambda: outcome(path))[1].split()[0] == b"%d" % (2 * 30 + 2 * 60 + 10)


RACES = c_program(
    "volatile int8_t a[64][DIM][DIM], c[64][DIM][DIM]; long sum;",
    """
    config_ld(DIM);
    config_st(DIM);
    for (int tile = 0; tile < 64; tile++) {
      mvin(a[tile], 0);
      fence();
      mvout(c[tile], 0);
      mvin(a[tile], DIM);
      for (int other = 0; other < 64; other++)
        for (int row = 0; row < DIM && (other != tile || tile > 40); row++)
          sum += c[other][row][row], a[other][row][tile % DIM] = sum + row;
      fence();
    }
    print_number(sum);""",
)


@pytest.mark.parametrize("hazards", ["warn", "stale", "off"])
def test_races_and_probes_within_hot_loops(both, build_elf, hazards):
    path = build_elf(RACES)
    report = both(lambda: outcome(path, hazards=hazards))[-1]
    kinds = {each["kind"] for each in report["hazards"]}
    assert kinds == (set() if hazards == "off" else {"host-read", "host-write"})


@pytest.mark.parametrize("options", [{"hazards": "raise"}, {"max_cycles": 300_007}], ids=str)
def test_stops_at_the_same_instruction(both, build_elf, options):
    path = build_elf(RACES)

    def message():
        with pytest.raises(GemminiError) as error:
            run_elf(path, **options)
        return str(error.value)

    both(message)


COLUMNS = c_program(
    "int8_t b[96][256] __attribute__((aligned(4096))); long wide[96 * 8] = {1, 2, 3};",
    """
    config_ld(256);
    config_st(256);
    for (int i = 0; i < 96 * 256; i++) b[i / 256][i % 256] = i * 7;
    long sum = 0;
    for (int j = 0; j < 200; j++) {
      if (j % 50 == 20) mvout(&b[80][64 * (j / 50)], 0);
      if (j % 50 == 40) fence();
      for (int k = 0; k < 96; k++) sum += b[k][j] * wide[k * (j % 8)];
      for (int k = 0; k < 64; k++) sum += b[j % 7][k + (j & 192)];
      if (j % 10 == 9) for (int k = 0; k < 90; k++) b[k][j + 1] += sum;
    }
    print_number(sum);""",
)


@pytest.mark.parametrize("l2", [{}, {"l2_sets": 64, "l2_ways": 4}, {"l2_ways": 32}], ids=str)
def test_loops_down_columns(both, build_elf, l2):
    """Their loads keep missing L1: beside stores, with a move under way, and in L2 too."""
    path = build_elf(COLUMNS)
    report = both(lambda: outcome(path, config=Config(**l2)))[-1]
    assert {each["kind"] for each in report["hazards"]} >= {"host-read"}


def test_slices_end_exactly_in_a_loop_that_misses(both, build_elf):
    image, console = read_image(build_elf(COLUMNS)), Console(*(io.BytesIO() for _ in range(3)))

    def ends():
        core, rng, found = Runner(image, None, console, hazards="warn").core, random.Random(0), []
        while core.run(core.cycle + rng.randrange(4000, 6000)) != Stop.WATCH:
            found.append((core.pc, core.cycle))
        return found

    assert len(both(ends)) > 50


def test_code_larger_than_the_instruction_cache(both, build_elf):
    """The functions evict one another, and two of them share their slots of decoded code."""
    functions = "".join(
        f"__attribute__((noinline, aligned(4096))) long f{n}(long x) {{ "
        f"for (int i = 0; i < {n % 5 + 3}; i++) x = x * {2 * n + 3} ^ x >> 7; return x; }}\n"
        for n in range(18)
    )
    calls = "".join(f"x = f{n}(x); " for n in range(18))
    body = f"long x = 1; for (int i = 0; i < 300; i++) {{ {calls} }} print_number(x);"
    path = build_elf(c_program(functions, body))
    both(lambda: outcome(path))


def test_translated_code_faults_once_it_is_unmapped(both):
    def run():
        core = Core(simulator_of(Machine()), user_mode=True)
        core.map(CODE, CODE + 8192)
        core.write(CODE, word(0x13, 5, 0, 5, 1) + word(0x6F, 0, 1, 0, 0))
        core.write(CODE + 4100, word(0x67, 0, 0, 6))
        core.pc, core.x[6] = CODE, CODE
        for _ in range(3):
            core.run()
        core.unmap(CODE + 4096, CODE + 8192)
        return core.run(), core.trap, core.cycle, core.x[5]

    assert both(run)[0] == Stop.TRAP


def test_interrupts_arrive_at_the_same_instructions(both, build_elf):
    declarations = """
    volatile long *const mtimecmp = (long *)0x2004000; long taken, places; int data[1 << 14];
    __attribute__((interrupt, aligned(4))) void handler(void) {
      long pc;
      __asm__ volatile("csrr %0, mepc" : "=r"(pc));
      places = places * 31 + pc + cycles(), *mtimecmp += 40 + ++taken % 23;
    }"""
    body = """
    *mtimecmp = 50;
    __asm__ volatile("csrw mtvec, %0; csrw mie, %1; csrsi mstatus, 8" : : "r"(handler), "r"(0x80));
    for (unsigned i = 1; i < 60000; i++)
      data[i * 17 % (1 << 14)] += 99999 / i + (i % 900 ? 0 : *mtimecmp);
    __asm__ volatile("csrci mstatus, 8" : : : "memory");
    print_number(taken), print_number(places);"""
    path = build_elf(c_program(declarations, body))
    assert int(both(lambda: outcome(path))[1].split()[0]) > 100


PAGED = """
#include "paging.h"
PAGES(frames, 48);
#define STEP(n) __attribute__((noipa, aligned(PAGE))) long f##n(long x) { return x * 3 + n; }
STEP(1) STEP(2)
int main(void) {
  turn_on_paging(), become_supervisor();
  for (int i = 0; i < 96; i++) map(i, frames + i * 7 % 48 * PAGE, i % 13 ? ALL | U : V | R | A | U);
  for (int i = 0; i < 12; i++) map(128 + 4 * i, i % 2 ? (void *)f1 : (void *)f2, ALL);
  sfence();
  config_ld(PAGE);
  long sum = 0;
  for (int round = 0; round < 60; round++) {
    for (int i = 0; i < 96; i++) sum += WINDOW[i * PAGE + round] + WINDOW[i];
    for (int i = 0; i < 300; i++) WINDOW[(sum + i * i) % 40 * PAGE + i % 70] += i, sum += cause;
    for (int i = 0; i < 40; i++) {
      long (*step)(long) = (void *)(WINDOW + (128 + i % (round % 12 + 1) * 4) * PAGE);
      sum = step(sum) & 0xffffff;
    }
    fence();
    if (round % 9 == 0) map(round, frames, ALL | U), ({ sfence(); flush(); });
    if (round % 5 == 0) mvin(WINDOW + 60 * PAGE, 0);
  }
  print_number(sum);
  return 0;
}"""


@pytest.mark.parametrize("ways", [4, 8])
def test_paged_code_and_data_with_aliases_and_faults(both, build_elf, ways):
    path = build_elf(PAGED)
    status, printed, *_ = both(lambda: outcome(path, config=Config(l1_ways=ways)))
    assert (status, printed.strip().isdigit()) == (0, True)


@pytest.mark.parametrize("name", ["softmax", "normalise", "doubles", "histogram", "hashes"])
def test_replays_and_a_result_that_is_held_back(both, build_elf, name):
    source = Path(__file__).with_name("host_programs.c").read_text(encoding="utf-8")
    path = build_elf(source, flags=[f"-DPROGRAM={name}", "-funroll-loops"], user=True)
    both(lambda: outcome(path))
