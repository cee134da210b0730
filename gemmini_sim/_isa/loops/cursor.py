"""The steps that every generator is written with."""

from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.encoding import put
from gemmini_sim._isa.loops.state import Cursor, Generated
from gemmini_sim._isa.native_config import NativeConfig
from gemmini_sim._native import compiled

IN_ACCUMULATOR = put(e.IN_ACCUMULATOR, 1)
ADDING = IN_ACCUMULATOR | put(e.ACCUMULATE, 1)


@compiled
def count(cursor: Cursor, start: int, end: int, step: int) -> None:
    """Put a digit outside those so far."""
    digit = cursor.digits[cursor.depth]
    cursor.depth += 1
    digit.at = digit.start = start
    digit.end = end
    digit.step = step


@compiled
def advance(cursor: Cursor) -> int:
    """Go to the next position. Returns how many digits wrapped."""
    for place in range(cursor.depth):
        digit = cursor.digits[place]
        digit.at += digit.step
        if digit.at < digit.end:
            return place
        digit.at = digit.start
    cursor.finished = True
    return cursor.depth


@compiled
def emit(cursor: Cursor, funct: int, rs1: int, rs2: int) -> Generated:
    command = cursor.commands[cursor.made]
    cursor.made += 1
    command.funct = funct
    command.rs1 = rs1
    command.rs2 = rs2
    command.spare_rows = 0
    command.delay = cursor.delay
    cursor.delay = 0
    return command


@compiled
def dram(base: int, elements: int, element_bytes: int) -> int:
    """An address in a tensor. The hardware keeps 32 bits of the offset."""
    return base + (elements * element_bytes & 0xFFFF_FFFF)


@compiled
def widest_move(config: NativeConfig, element_bytes: int) -> int:
    """In columns."""
    return max(config.dma_max_bytes // element_bytes, config.dim)
