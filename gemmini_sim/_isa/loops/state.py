"""What a loop unit holds, and the cursor that walks one phase of a loop."""

from enum import IntEnum
from typing import Annotated

from gemmini_sim._isa.encoding import Funct
from gemmini_sim._isa.loops.fields import WORDS, Conv, Matmul
from gemmini_sim._native import Items, Link, Record, call, compiled, location

SLOTS = 2
"""Loops that a unit can hold. Each has half of the scratchpad and of the accumulator."""
BATCH = 32
"""The most commands that a cursor generates at a time."""
PIXEL_LEVELS = 3
"""A convolution reuses weights over its innermost levels: column, row and batch."""
_DEPTH = 7


class Phase(IntEnum):
    """The parts of a loop, in program order. Each has its own generator in hardware."""

    BIAS = 0
    A = 1
    B = 2
    EXECUTE = 3
    STORE = 4


PHASES = len(Phase)
ALL_PHASES = (1 << PHASES) - 1


class Registers(Record):
    """A unit's registers, one set per slot.

    So a setup command that a loop leaves out keeps its value from two loops back.
    """

    words: Annotated[Items[int], SLOTS * WORDS]
    slot: int
    second_halves: int
    """A bit for each `Phase` that uses the accumulator's second half next."""
    placed: int
    """A bit for each slot whose scratchpad rows have been set, in the last two of its words."""


class Loop(Record):
    """A loop that has been started, and its place in the local memories."""

    is_conv: bool
    matmul: Matmul
    conv: Conv
    a_row: int
    a_rows: int
    b_row: int
    b_rows: int
    c_row: int
    c_rows: int
    # Only master's matmul loops can make the next four differ from `a_row`, `b_row` and `c_row`.
    a_read_row: int
    b_read_row: int
    bias_row: int
    stored_row: int
    is_placed: bool
    """Whether the program chose the scratchpad rows."""
    skipped: int
    switches: int
    """A bit for each `Phase` that is skipped, and for each that then takes the other half."""
    # A convolution's input tile: the pixels that it spans, and those that are not padding.
    input_rows: int
    input_columns: int
    real_rows: int
    real_columns: int


class Generated(Record):
    """A command that a loop expands to."""

    funct: int
    rs1: int
    rs2: int
    spare_rows: int
    """Rows that it reads past the end of B. They take time, but are not accesses."""
    delay: int
    """Cycles that the hardware's generator spends on skipped iterations before this command."""
    i: int
    j: int
    k: int
    """A matmul's tile, by which one phase waits for another."""


class Level(Record):
    at: int
    start: int
    end: int
    step: int


class Cursor(Record):
    """A phase's loop nest, innermost level first, and a batch of its generated commands."""

    phase: int
    started: bool
    finished: bool
    """The loop nest has ended. The batch may still hold commands."""
    new_weights: bool
    delay: int
    depth: int
    levels: Annotated[Items[Level], _DEPTH]
    taken: int
    made: int
    commands: Annotated[Items[Generated], BATCH]


class Links(Record):
    """The entry points of `entries`, which are compiled only once a program has a loop."""

    plan: Link
    check: Link
    generate: Link


@compiled
def is_placing_command(funct: int) -> bool:
    return Funct.LOOP_WS_SPAD_AB <= funct <= Funct.LOOP_WS_SPAD_C


@compiled
def is_matmul_command(funct: int) -> bool:
    return Funct.LOOP_WS <= funct <= Funct.LOOP_WS_STRIDES_DC or is_placing_command(funct)


@compiled
def is_conv_command(funct: int) -> bool:
    return Funct.LOOP_CONV_WS <= funct <= Funct.LOOP_CONV_WS_CONFIG_6


@compiled
def is_loop_command(funct: int) -> bool:
    return is_matmul_command(funct) or is_conv_command(funct)


@compiled
def starts_loop(funct: int) -> bool:
    return funct == Funct.LOOP_WS or funct == Funct.LOOP_CONV_WS


@compiled
def write_registers(registers: Registers, funct: int, rs1: int, rs2: int) -> None:
    first = Funct.LOOP_CONV_WS if is_conv_command(funct) else Funct.LOOP_WS
    word = registers.slot * WORDS + 2 * (funct - first)
    if funct == Funct.LOOP_WS_SPAD_C:
        return
    if funct == Funct.LOOP_WS_SPAD_AB:
        word = (registers.slot + 1) * WORDS - 2
        registers.placed |= 1 << registers.slot
    registers.words[word] = rs1
    registers.words[word + 1] = rs2


@compiled
def plan_loop(links: Links, registers: Registers, loop: Loop, funct: int) -> None:
    """Decode the registers into `loop`, and place its operands in the local memories."""
    call(links.plan, location(registers), location(loop), funct)


@compiled
def launch(registers: Registers, loop: Loop) -> None:
    """Move on to the other slot. Partial sums stay put until a loop stores them."""
    registers.slot ^= 1
    registers.second_halves ^= loop.switches


@compiled
def begin(cursor: Cursor, phase: int) -> None:
    cursor.phase = phase
    cursor.started = cursor.finished = False
    cursor.taken = cursor.made = 0


@compiled
def has_next(links: Links, loop: Loop, cursor: Cursor) -> bool:
    """Whether the phase has another command, which is then `commands[taken]`."""
    while cursor.taken == cursor.made and not cursor.finished:
        call(links.generate, location(loop), location(cursor), 0)
    return cursor.taken < cursor.made


@compiled
def skips_iterations(loop: Loop) -> bool:
    """Whether some iterations of the execute phase emit nothing. Otherwise each emits a pair."""
    return loop.is_conv and loop.conv.input_dilated != 0


@compiled
def _last_step(level: Level) -> int:
    return (level.end - level.start - 1) // level.step


@compiled
def iterations(cursor: Cursor) -> int:
    """The iterations in all of an execute phase that has started, and skips none."""
    count = 1
    for place in range(cursor.depth):
        count *= _last_step(cursor.levels[place]) + 1
    return count


@compiled
def go_to_last_iteration(cursor: Cursor) -> None:
    """Leave only the last pair of an execute phase that has started, and skips none."""
    cursor.taken = cursor.made = 0
    cursor.finished, cursor.new_weights = False, True
    for place in range(cursor.depth):
        level = cursor.levels[place]
        level.at = level.start + _last_step(level) * level.step
        cursor.new_weights &= place >= PIXEL_LEVELS or level.at == level.start
