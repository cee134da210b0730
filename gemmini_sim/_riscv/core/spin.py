"""Detects a program that spins for ever, such as one that waits for a second hart.

It single-steps an iteration and follows the data flow. The loop never ends if nothing that changes
from one iteration to the next reaches a branch or an address.
"""

from typing import NamedTuple

from gemmini_sim._riscv.core.formats import WFI, writes_csr
from gemmini_sim._riscv.core.instructions import Atomic, Op
from gemmini_sim._riscv.core.state import (
    DISCARD,
    F0,
    PAGE_BYTES,
    UNPAGED,
    Hart,
    Instruction,
    page_index,
    slot_of,
)
from gemmini_sim._values import Values

_FIRST_CHECK = 1 << 16
"""The cycle of the first check. Each later one comes at twice the cycle, and takes more steps."""
_FEWEST_STEPS, _MOST_STEPS, _CYCLES_PER_STEP = 64, 1 << 16, 1 << 22
_LOADS = Op.LOAD, Op.LOAD_UNSIGNED, Op.LOAD_FP, Op.ATOMIC
_STORES = Op.STORE, Op.STORE_FP, Op.ATOMIC
_CSRS = ~DISCARD
"""The location of all CSRs, which always varies. A location is an address, or ~register."""


class _Step(NamedTuple):
    control: set[int]
    """The locations that decide the instruction's next pc, or the address that it accesses."""
    sources: set[int]
    targets: set[int]


def _repeats(steps: list[_Step], varying: set[int]) -> bool:
    """Whether every later iteration takes the same steps, if the first changed only `varying`."""
    while True:
        reached = set(varying)
        for control, sources, targets in steps:
            if not reached.isdisjoint(control):
                return False
            if reached.isdisjoint(sources):
                reached -= targets
            else:
                reached |= targets
        if reached <= varying:
            return True
        varying = varying | reached


class SpinDetector:
    """Makes the core single-step now and then, and checks those steps for an endless loop."""

    polled: int | None = None
    """The address that the loop loads last, if it loads any."""

    def __init__(self, hart: Hart, memory: Values) -> None:
        self._hart, self._memory = hart, memory
        self._check_at, self._steps_left = _FIRST_CHECK, 0
        self._steps: list[_Step] = []
        self._expected = 0, False

    def next_check(self) -> int:
        """The cycle at which `check` is next due."""
        return self._hart.cycle + 1 if self._steps_left else self._check_at

    def reset(self) -> None:
        """Drop the recorded steps, because something that they do not show has happened."""
        self._steps = []

    def check(self) -> bool:
        """Record the instruction that is about to run. True means an endless loop."""
        hart = self._hart
        if self._steps_left == 0:
            if hart.cycle < self._check_at:
                return False
            self._check_at, self._steps = 2 * hart.cycle, []
            worked = hart.cycle - hart.slept
            self._steps_left = min(_FEWEST_STEPS + worked // _CYCLES_PER_STEP, _MOST_STEPS)
        self._steps_left -= 1
        this = hart.decoded[slot_of(hart.pc)]
        # A fetch, a trap or a waiting fence has come between, or a device may end the loop.
        is_next = this.pc == hart.pc and (hart.instructions, hart.unfenced) == self._expected
        if not is_next or hart.heeds_devices:
            self.reset()
        if self._steps and (hart.pc, hart.reserved) == self._start and self._is_endless():
            return True
        if this.pc == hart.pc:
            self._record(this)
        return False

    def _registers(self) -> list[int]:
        hart = self._hart
        return [*list(hart.x)[:F0], *hart.floats.f]

    def _byte(self, address: int) -> int:
        return self._memory.read_bytes(address, 1)[0]

    def _record(self, this: Instruction) -> None:
        hart, op = self._hart, this.op
        changes_csr = op == Op.CSR and writes_csr(this.immediate)
        is_wfi = op == Op.PRIVILEGED and this.immediate == WFI
        if op == Op.CUSTOM or changes_csr or (op == Op.PRIVILEGED and not is_wfi):
            self.reset()
            return
        if not self._steps:
            self._start, self._first_registers = (hart.pc, hart.reserved), self._registers()
            self._first_bytes: dict[int, int] = {}
            self.polled, self._sleeps = None, False
        self._expected = hart.instructions + 1, hart.unfenced
        self._sleeps |= is_wfi
        sources, targets = {~this.rs1, ~this.rs2, ~this.rs3}, {~this.rd} - {_CSRS}
        control = set(sources) if Op.BEQ <= op <= Op.BGEU or op == Op.JALR else set()
        if Op.BEQ <= op <= Op.BGEU or op in (Op.FENCE, Op.FENCE_I):
            targets = set()
        elif op == Op.CSR:
            sources = {_CSRS}
        elif op in _LOADS or op in _STORES:
            address = (int(hart.x[this.rs1]) + (0 if op == Op.ATOMIC else this.immediate)) % 2**64
            physical, page = address, hart.pages[page_index(address)]
            if hart.data_tlb.privilege != UNPAGED:
                if (page.address ^ address) % 2**64 >= PAGE_BYTES:
                    self.reset()
                    return
                physical = (address + page.to_physical) % 2**64
            touched, control = set(range(physical, physical + this.size)), {~this.rs1}
            if op in _LOADS:
                sources, self.polled = sources | touched, address
            if op in _STORES and (op, this.immediate) != (Op.ATOMIC, Atomic.LR):
                targets |= touched
                for each in touched - self._first_bytes.keys():
                    self._first_bytes[each] = self._byte(each)
        self._steps.append(_Step(control, sources, targets))

    def _is_endless(self) -> bool:
        # A loop with no load is reported only if it seems to park a spare hart: it has a WFI, or
        # the program has read mhartid. Any other runs until Ctrl-C, as on Spike.
        if self.polled is None and not (self._sleeps or self._hart.has_read_hart_id):
            return False
        pairs = enumerate(zip(self._first_registers, self._registers(), strict=True))
        varying = {_CSRS, *(~number for number, (old, new) in pairs if old != new)}
        return _repeats(self._steps, varying) and _repeats(
            self._steps,
            varying | {at for at, old in self._first_bytes.items() if self._byte(at) != old},
        )
