"""Proves that a program waits for ever, as for a second hart, by following a few instructions.

A loop never ends if nothing that changes from one pass to the next reaches a branch or an address.
"""

from typing import NamedTuple

import numpy as np

from gemmini_sim._native import view
from gemmini_sim._region import Region
from gemmini_sim._riscv.core.instructions import Atomic, Op
from gemmini_sim._riscv.core.privileged import WFI
from gemmini_sim._riscv.core.state import DISCARD, F0, Hart, Instruction, slot_of
from gemmini_sim._values import Values

_FIRST_LOOK = 1 << 16
"""In cycles. Each later look comes after as many again, and is longer."""
_FEWEST_STEPS, _MOST_STEPS, _CYCLES_A_STEP = 64, 1 << 16, 1 << 18
_LOADS = Op.LOAD, Op.LOAD_UNSIGNED, Op.LOAD_FP, Op.ATOMIC
_STORES = Op.STORE, Op.STORE_FP, Op.ATOMIC
_CSRS = ~DISCARD
"""A place is a byte's address, or the complement of a register's number. This one always varies."""


class _Step(NamedTuple):
    steering: set[int]
    """The places that decide where it goes, or which address it touches."""
    sources: set[int]
    targets: set[int]


def _repeats(steps: list[_Step], varying: set[int]) -> bool:
    """Whether every later pass takes the same steps, if only `varying` differs after the first."""
    while True:
        reached = set(varying)
        for steering, sources, targets in steps:
            if not reached.isdisjoint(steering):
                return False
            if reached.isdisjoint(sources):
                reached -= targets
            else:
                reached |= targets
        if reached <= varying:
            return True
        varying = varying | reached


class SpinDetector:
    """Now and then it has the core run one instruction at a time."""

    polled: int | None = None
    """The address that the loop loads last, if it loads any."""

    def __init__(self, hart: Hart, memory: Values) -> None:
        self._hart, self._memory = hart, memory
        self._next_look, self._steps_left = _FIRST_LOOK, 0
        self._steps: list[_Step] = []
        self._expected = 0, False

    def horizon(self) -> int:
        """The cycle at which `look` is next due."""
        return self._hart.cycle + 1 if self._steps_left else self._next_look

    def forget(self) -> None:
        """Something outside the program has acted."""
        self._steps = []

    def look(self) -> bool:
        """Note the instruction that is about to run. True means that the program waits for ever."""
        hart = self._hart
        if self._steps_left == 0:
            if hart.cycle < self._next_look:
                return False
            self._next_look, self._steps = 2 * hart.cycle, []
            self._steps_left = min(_FEWEST_STEPS + hart.cycle // _CYCLES_A_STEP, _MOST_STEPS)
        self._steps_left -= 1
        this = view(Instruction, hart.decoded, slot_of(hart.pc))
        # A fetch, a trap or a fence that had to wait has come between.
        if this.pc != hart.pc or (hart.instructions, hart.unfenced) != self._expected:
            self.forget()
        if self._steps and (hart.pc, hart.reserved) == self._start and self._is_endless():
            return True
        if this.pc == hart.pc:
            self._note(this)
        return False

    def _registers(self) -> list[int]:
        hart = self._hart
        return [*np.asarray(hart.x)[:F0].tolist(), *np.asarray(hart.floats.f).tolist()]

    def _byte(self, address: int) -> int:
        return int(self._memory.read(Region.run(address, 1))[0])

    def _note(self, this: Instruction) -> None:
        hart, op = self._hart, this.op
        writes_csr = op == Op.CSR and (this.immediate >> 12 & 3 == 1 or this.immediate >> 15 & 31)
        is_wfi = op == Op.PRIVILEGED and this.immediate == WFI
        if op == Op.CUSTOM or writes_csr or (op == Op.PRIVILEGED and not is_wfi):
            self.forget()
            return
        if not self._steps:
            self._start, self._first_registers = (hart.pc, hart.reserved), self._registers()
            self._first_bytes: dict[int, int] = {}
            self.polled, self._sleeps = None, False
        self._expected = hart.instructions + 1, hart.unfenced
        self._sleeps |= is_wfi
        sources, targets = {~this.rs1, ~this.rs2, ~this.rs3}, {~this.rd} - {_CSRS}
        steering = set(sources) if Op.BEQ <= op <= Op.BGEU or op == Op.JALR else set()
        if Op.BEQ <= op <= Op.BGEU or op in (Op.FENCE, Op.FENCE_I):
            targets = set()
        elif op == Op.CSR:
            sources = {_CSRS}
        elif op in _LOADS or op in _STORES:
            address = (int(hart.x[this.rs1]) + (0 if op == Op.ATOMIC else this.immediate)) % 2**64
            touched, steering = set(range(address, address + this.size)), {~this.rs1}
            if op in _LOADS:
                sources, self.polled = sources | touched, address
            if op in _STORES and (op, this.immediate) != (Op.ATOMIC, Atomic.LR):
                targets |= touched
                for each in touched - self._first_bytes.keys():
                    self._first_bytes[each] = self._byte(each)
        self._steps.append(_Step(steering, sources, targets))

    def _is_endless(self) -> bool:
        # An empty loop waits for nothing, unless it is how a program parks the harts it has no
        # work for. So a program that ends in one can be stopped by Ctrl-C, as on Spike.
        if self.polled is None and not (self._sleeps or self._hart.knows_hart_id):
            return False
        pairs = enumerate(zip(self._first_registers, self._registers(), strict=True))
        varying = {_CSRS, *(~number for number, (old, new) in pairs if old != new)}
        return _repeats(self._steps, varying) and _repeats(
            self._steps,
            varying | {at for at, old in self._first_bytes.items() if self._byte(at) != old},
        )
