"""The entry points that dispatch and the timing model reach through `Links`."""

from gemmini_sim._config import Config
from gemmini_sim._isa.decode import Op
from gemmini_sim._isa.encoding import Funct, signed
from gemmini_sim._isa.loops.conv import size_conv, start_conv, step_conv
from gemmini_sim._isa.loops.fields import CONV, MATMUL, WORDS, Parameter
from gemmini_sim._isa.loops.matmul import size_matmul, start_matmul, step_matmul
from gemmini_sim._isa.loops.rules import broken_loop_rule
from gemmini_sim._isa.loops.state import (
    ALL_PHASES,
    BATCH,
    SLOTS,
    Cursor,
    Links,
    Loop,
    Phase,
    Registers,
)
from gemmini_sim._isa.native_config import NativeConfig, native_config
from gemmini_sim._native import (
    Record,
    Span,
    attach_rows,
    compiled,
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


@compiled
def _place_operands(
    loop: Loop, registers: Registers, config: NativeConfig, a_id: int, b_id: int
) -> None:
    """A is at the start of a half and B at its end. An id of 0 means the rows of the slot."""
    slot, rows = registers.slot, config.scratchpad_rows
    half = rows // SLOTS
    start, end = slot * half, (slot + 1) * half
    loop.is_placed = registers.placed >> slot & 1 != 0
    if loop.is_placed:
        start = registers.words[(slot + 1) * WORDS - 2] & (rows - 1)
        end = registers.words[(slot + 1) * WORDS - 1] & (2 * rows - 1)
    loop.a_row = (a_id - 1) * half if a_id else start
    loop.b_row = (b_id * half if b_id else end) - loop.b_rows
    ignores_ids = not loop.is_conv and loop.matmul.spad_only != 0
    loop.a_read_row = start if ignores_ids else loop.a_row
    loop.b_read_row = end - loop.b_rows if ignores_ids else loop.b_row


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
    _place_operands(loop, registers, config, a_id, b_id)
    halves, half = registers.second_halves, config.accumulator_rows // SLOTS
    if not loop.is_conv and loop.matmul.is_resadd != 0:
        halves = ALL_PHASES * registers.slot
    loop.bias_row = (halves >> Phase.BIAS & 1) * half
    loop.c_row = (halves >> Phase.EXECUTE & 1) * half
    loop.stored_row = (halves >> Phase.STORE & 1) * half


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
