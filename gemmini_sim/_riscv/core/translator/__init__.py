"""Translates hot blocks of RISC-V code to machine code, with their timing, through llvmlite.

The interpreter is the definition: a translation changes no result, cycle or finding, and leaves to
the interpreter whatever is rare.
"""

from collections.abc import Iterable
from typing import Any

import llvmlite.binding as llvm

from gemmini_sim._native import address_of, attach_zeros, host, i32, zeros
from gemmini_sim._riscv.core import state
from gemmini_sim._riscv.core.floats.unit import INEXACT
from gemmini_sim._riscv.core.reach import reach
from gemmini_sim._riscv.core.state import Hart, Instruction, slot_of
from gemmini_sim._riscv.core.translator import module
from gemmini_sim._riscv.core.translator.refill import Caches
from gemmini_sim._timing import Timing

_MOST_BLOCKS = 20_000
"""Machine code is never freed, so a program that keeps making new code is interpreted at last."""


class Translator:
    """Owns the machine code of one hart."""

    def __init__(self, hart: Hart, timing: Timing | None) -> None:
        self._caches = None if timing is None else Caches(hart.ways, timing.state)
        self._hart, self._machine = hart, host.target_machine(1)
        self._known: dict[tuple[int, ...], tuple[int, Any]] = {}
        """The code and the words of each block, by its pc and the bits of its instructions."""
        self._engine = host.load_object(self._compile(module.gates()))
        names = "enter", "leave", "step"
        self._addresses = {name: self._engine.get_function_address(name) for name in names}
        translations = hart.translations
        translations.enter.function = self._addresses.pop("enter")
        translations.enter.state, translations.leave = address_of(hart), self._addresses["leave"]
        self._blocks = attach_zeros(translations.blocks, state.DECODED)
        self._entries: Any = attach_zeros(translations.entries, state.DECODED)
        self.disable_all()
        self._addresses |= {
            "entries": address_of(self._entries),
            "reach": reach.address,
            "float_unit": hart.float_unit.function,
        }

    def disable_all(self) -> None:
        """Make every block check its instructions before it runs again."""
        self._entries[:] = [self._hart.translations.leave] * state.DECODED

    def translate(self, hot: Iterable[int]) -> None:
        """Give a translation to each block that begins at one of these addresses."""
        found = {}
        for pc in (pcs := list(dict.fromkeys(hot))):
            if block := self._read(pc):
                found[pc, *(this.bits for this in block)] = block
                if module.stops_early(block):
                    pcs.append(block[-1].pc)
                elif len(block) == state.BLOCK_INSTRUCTIONS and not module.ends_block(block[-1].op):
                    pcs.append(block[-1].pc + block[-1].length)
        new = [key for key in found if key not in self._known][: _MOST_BLOCKS - len(self._known)]
        if new:
            self._add({key: found[key] for key in new})
        translations = self._hart.translations
        for key in found.keys() & self._known.keys():
            slot = slot_of(key[0])
            placed = self._blocks[slot]
            placed.pc, (placed.code, words) = key[0], self._known[key]
            placed.words.address, placed.words.length = address_of(words), len(words)
            self._entries[slot], translations.heat[slot] = (
                translations.leave,
                translations.threshold,
            )

    def _read(self, pc: int) -> list[Instruction]:
        """The block at an address. It is empty if the instruction cache has lost part of it."""
        block: list[Instruction] = []
        while len(block) < state.BLOCK_INSTRUCTIONS:
            this = self._hart.decoded[slot_of(pc)]
            if this.pc != pc:
                return []
            if not module.is_translatable(this.op):
                return block
            block.append(this)
            if module.ends_block(this.op):
                return block
            pc += this.length
        cuts = [end for end in range(2, len(block) + 1) if module.uses_divider(block[end - 1].op)]
        return block[: max(cuts, default=None)]

    def _add(self, blocks: dict[tuple[int, ...], list[Instruction]]) -> None:
        symbols = [f"block{len(self._known) + number}" for number in range(len(blocks))]
        named = dict(zip(symbols, blocks.values(), strict=True))
        facts = module.Facts(self._caches, not self._hart.floats.fflags & INEXACT)
        text = module.blocks(named, self._addresses, facts)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(self._compile(text)))
        self._engine.finalize_object()
        for symbol, key in zip(symbols, blocks, strict=True):
            words: Any = zeros(i32, len(key) - 1)
            words[:] = key[1:]
            self._known[key] = self._engine.get_function_address(symbol), words

    def _compile(self, text: str) -> bytes:
        parsed = llvm.parse_assembly(text)
        parsed.verify()
        return bytes(self._machine.emit_object(parsed))
