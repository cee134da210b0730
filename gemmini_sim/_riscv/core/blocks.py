"""Where the interpreter counts hot blocks, and hands over to their translations.

A translation may run only while `Hart.decoded` holds the instructions that it was made from. So
it sees the instruction cache's misses, and code that changes, exactly as the interpreter does.
"""

from gemmini_sim._native import call, compiled, items, outlined
from gemmini_sim._riscv.core import state
from gemmini_sim._riscv.core.state import Hart, decoded_at, slot_of
from gemmini_sim._riscv.core.words import add

_LONGEST_BLOCK_BYTES = 4 * state.BLOCK_INSTRUCTIONS


@compiled
def is_hot(hart: Hart, slot: int) -> bool:
    """Count a block that begins at a slot. True means that `run_translated` is due."""
    translations = hart.translations
    translations.heat[slot] += 1
    return translations.heat[slot] >= translations.threshold


@outlined
def disable(hart: Hart, first: int, length: int) -> None:
    """Stop jumping to each block that may hold an instruction from the slots of these bytes."""
    translations = hart.translations
    if translations.entries.length != 0:
        entries, leave = items(translations.entries), translations.leave
        for offset in range(2 - _LONGEST_BLOCK_BYTES, length, 2):
            entries[slot_of(add(first, offset))] = leave


@compiled
def _report(hart: Hart) -> None:
    translations = hart.translations
    translations.heat[slot_of(hart.pc)] = 0
    if translations.hot_count < state.HOT_BLOCKS:
        translations.hot[translations.hot_count] = hart.pc
        translations.hot_count += 1


@compiled
def _enable(hart: Hart) -> bool:
    """Whether the block at pc has a translation that may run. One that has none is reported."""
    translations, pc, slot = hart.translations, hart.pc, slot_of(hart.pc)
    if translations.blocks.length == 0:
        _report(hart)
        return False
    block, entries = items(translations.blocks)[slot], items(translations.entries)
    if block.pc != pc or block.words.length == 0:
        _report(hart)
        return False
    translations.heat[slot] = translations.threshold
    if hart.divider_slot >= hart.cycle:
        return False
    if entries[slot] == translations.leave:
        for index in range(block.words.length):
            this = decoded_at(hart, pc)
            if this.pc != pc:
                return False
            if this.bits != items(block.words)[index]:
                block.words.length = translations.heat[slot] = 0
                return False
            pc = add(pc, this.length)
        entries[slot] = block.code
    return True


@outlined
def run_translated(hart: Hart) -> bool:
    """Run from a hot block for as long as there are translations.

    True means that they stopped at an instruction whose operands are ready, for the slow path.
    """
    while _enable(hart):
        before = hart.instructions
        if call(hart.translations.enter, items(hart.translations.entries)[slot_of(hart.pc)], 0, 0):
            return True
        if hart.instructions == before or not is_hot(hart, slot_of(hart.pc)):
            break
    return False
