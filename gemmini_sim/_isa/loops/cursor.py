"""What the matmul and convolution generators share: loop nests, emitting and addressing."""

from gemmini_sim._isa.loops.state import Cursor, Generated
from gemmini_sim._isa.native_config import NativeConfig
from gemmini_sim._native import compiled


@compiled
def nest(cursor: Cursor, start: int, end: int, step: int) -> None:
    """Add `for at in range(start, end, step)` around the levels of the loop nest so far."""
    level = cursor.levels[cursor.depth]
    cursor.depth += 1
    level.at = level.start = start
    level.end = end
    level.step = step


@compiled
def advance(cursor: Cursor) -> int:
    """Go to the next iteration of the loop nest. Returns how many levels wrapped."""
    for place in range(cursor.depth):
        level = cursor.levels[place]
        level.at += level.step
        if level.at < level.end:
            return place
        level.at = level.start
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
    """The DRAM address of an element of a tensor. The hardware keeps 32 bits of the offset."""
    return base + (elements * element_bytes & 0xFFFF_FFFF)


@compiled
def widest_move(config: NativeConfig, element_bytes: int) -> int:
    """The most columns in one mvin or mvout."""
    return max(config.dma_max_bytes // element_bytes, config.dim)
