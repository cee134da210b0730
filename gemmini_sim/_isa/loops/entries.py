"""The entry points that dispatch and the timing model reach through `Links`."""

from gemmini_sim._config import Config
from gemmini_sim._isa.decode import Op
from gemmini_sim._isa.encoding import Funct, signed
from gemmini_sim._isa.loops.conv import size_conv, start_conv, step_conv
from gemmini_sim._isa.loops.fields import CONV, MATMUL, WORDS, Parameter
from gemmini_sim._isa.loops.matmul import size_matmul, start_matmul, step_matmul
from gemmini_sim._isa.loops.rules import broken_loop_rule
from gemmini_sim._isa.loops.state import BATCH, SLOTS, Cursor, Links, Loop, Registers
from gemmini_sim._isa.native_config import NativeConfig, native_config
from gemmini_sim._native import (
    Record,
    Span,
    attach_rows,
    entry,
    items,
    link,
    location,
    new,
    offset_of,
    size_of,
)

_MOST_COMMANDS_PER_STEP = 2


class Placed(Record):
    """A `Parameter`, and the offset in words of its decoded value in `Loop`."""

    word: int
    low: int
    mask: int
    offset: int


class Generators(Record):
    config: NativeConfig
    matmul: Span[Placed]
    conv: Span[Placed]
    loop_words: Span[int]


@entry
def plan(generators: Generators, registers: Registers, loop: Loop, funct: int) -> None:
    config = generators.config
    loop.is_conv = funct == Funct.LOOP_CONV_WS
    generators.loop_words.address = location(loop)
    for placed in items(generators.conv) if loop.is_conv else items(generators.matmul):
        word = registers.words[registers.slot * WORDS + placed.word]
        items(generators.loop_words)[placed.offset] = word >> placed.low & placed.mask
    if loop.is_conv:
        size_conv(loop, config)
        a_id, b_id = loop.conv.a_spad_id, loop.conv.b_spad_id
    else:
        size_matmul(loop, config)
        a_id, b_id = loop.matmul.a_spad_id, loop.matmul.b_spad_id
    # A spad id of 0 means the scratchpad half of the loop's slot. A is at its start, B at its end.
    half = config.scratchpad_rows // SLOTS
    loop.a_row = (a_id - 1 if a_id else registers.slot) * half
    loop.b_row = (b_id if b_id else registers.slot + 1) * half - loop.b_rows
    by_slot = not loop.is_conv and loop.matmul.is_resadd != 0
    accumulator_half = registers.slot if by_slot else registers.accumulator_half
    loop.c_row = accumulator_half * (config.accumulator_rows // SLOTS)


@entry
def check(_generators: Generators, loop: Loop, op: Op) -> int:
    return broken_loop_rule(loop, op)


@entry
def generate(generators: Generators, loop: Loop, cursor: Cursor) -> None:
    """Replace a cursor's commands with the next batch."""
    config = generators.config
    cursor.taken = cursor.made = 0
    if not cursor.started:
        cursor.started = True
        cursor.depth = cursor.delay = 0
        if loop.is_conv:
            start_conv(config, loop, cursor)
        else:
            start_matmul(config, loop, cursor)
    while not cursor.finished and cursor.made + _MOST_COMMANDS_PER_STEP <= BATCH:
        if loop.is_conv:
            step_conv(config, loop, cursor)
        else:
            step_matmul(config, loop, cursor)


def _placed(part: str, parameters: dict[str, Parameter]) -> list[tuple[int, ...]]:
    return [
        (word, low, signed((1 << width) - 1), offset_of(Loop, part, name) // 8)
        for name, (word, low, width) in parameters.items()
    ]


def connect(links: Links, config: Config) -> None:
    generators = new(Generators)
    generators.config = native_config(config)
    generators.loop_words.length = size_of(Loop) // 8
    attach_rows(generators.matmul, _placed("matmul", MATMUL))
    attach_rows(generators.conv, _placed("conv", CONV))
    link(links.plan, plan, generators)
    link(links.check, check, generators)
    link(links.generate, generate, generators)
