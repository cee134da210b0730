"""Runs a hart one instruction at a time, and records what each did.

It drives the interpreter from outside, which therefore pays nothing for it.
"""

import struct
from collections.abc import Callable, Iterable
from typing import Annotated

from gemmini_sim._native import (
    Items,
    Link,
    Record,
    Span,
    attach,
    attach_zeros,
    bytes_of,
    call,
    compiled,
    copy,
    entry,
    fields_of,
    items,
    link,
    new,
)
from gemmini_sim._riscv.core import floats, interpreter
from gemmini_sim._riscv.core.csrs import FFLAGS, MSTATUS
from gemmini_sim._riscv.core.floats import FloatUnit
from gemmini_sim._riscv.core.formats import expand, writes_csr
from gemmini_sim._riscv.core.instructions import Op, combine
from gemmini_sim._riscv.core.privileged import held_in, read_csr
from gemmini_sim._riscv.core.state import F0, Hart, Instruction, Stop, decoded_at
from gemmini_sim._riscv.core.words import add, field, sign_extend, zero_extend

_EVENTS = 4096


class Event(Record):
    """An instruction that retired, or a trap. A field that does not apply to it means nothing."""

    pc: int
    bits: int
    privilege: int
    word: int
    """`bits`, expanded if they are compressed."""
    op: int
    rd: int
    cause: int
    """0 if it retired."""
    result: int
    """What it left in rd, or the value of its trap."""
    address: int
    stored: int
    csr: int
    """The one that it wrote, or 0. A write to sstatus, sie or sip goes to the machine's."""
    csr_value: int
    status: int
    """mstatus, if the instruction changed it or is a privileged one; otherwise 0."""


class Journal(Record):
    hart: Span[Hart]
    run: Link
    events: Span[Event]
    count: int
    x: Annotated[Items[int], 32]
    floats: FloatUnit
    """With `x`, the registers before the latest instruction."""
    float_unit: Link
    """Runs an instruction on `floats`."""


@compiled
def _note_access(journal: Journal, hart: Hart, this: Instruction, event: Event) -> None:
    base = journal.x[this.rs1]
    source = journal.floats.f[this.rs2 - F0] if this.rs2 >= F0 else journal.x[this.rs2]
    event.address = base if this.op == Op.ATOMIC else add(base, this.immediate)
    if this.op == Op.ATOMIC:
        source = combine(this.immediate, hart.x[this.rd], sign_extend(source, 8 * this.size))
    event.stored = zero_extend(source, 8 * this.size)


@compiled
def _raises_flags(journal: Journal, this: Instruction) -> bool:
    """Flags accumulate, so only a second run from clear ones can tell."""
    journal.floats.fflags = 0
    call(journal.float_unit, this.bits & 0xFFFF_FFFF, journal.x[this.rs1 & 31], 0)
    return journal.floats.fflags != 0


@compiled
def _note_effects(journal: Journal, hart: Hart, this: Instruction, event: Event) -> None:
    op = this.op
    event.result = hart.floats.f[this.rd - F0] if this.rd >= F0 else hart.x[this.rd]
    if Op.LOAD <= op <= Op.STORE or op == Op.LOAD_FP or op == Op.STORE_FP or op == Op.ATOMIC:
        _note_access(journal, hart, this, event)
    elif op == Op.CSR and writes_csr(event.word):
        event.csr = held_in(field(event.word, 31, 20))
    elif op == Op.OP_FP and _raises_flags(journal, this):
        event.csr = FFLAGS
    if event.csr != 0:
        event.csr_value = read_csr(hart, event.csr)


@compiled
def _step(journal: Journal, hart: Hart, log_length: int) -> int:
    """Run for one cycle, in which at most one instruction retires or traps."""
    event, this = items(journal.events)[journal.count], decoded_at(hart, hart.pc)
    event.pc, event.privilege, event.csr = hart.pc, hart.privilege, 0
    for number in range(32):
        journal.x[number] = hart.x[number]
    copy(journal.floats, hart.floats)
    retired, status, last_cause = hart.instructions, read_csr(hart, MSTATUS), hart.trap.cause
    hart.trap.cause = 0
    stop = call(journal.run, hart.cycle + 1, log_length, 0)
    event.cause, event.result = hart.trap.cause, hart.trap.value
    hart.trap.cause = event.cause or last_cause
    if event.cause != 0 or hart.instructions != retired:
        # The slot still holds the instruction, even if it is no longer marked as decoded.
        event.bits, event.op, event.rd = this.bits & 0xFFFF_FFFF, this.op, this.rd
        event.word = event.bits if event.bits & 3 == 3 else expand(event.bits)
        is_changed = read_csr(hart, MSTATUS) != status or this.op == Op.PRIVILEGED
        event.status = read_csr(hart, MSTATUS) if is_changed else 0
        if event.cause == 0:
            _note_effects(journal, hart, this, event)
        journal.count += 1
    return stop


@entry
def record(journal: Journal, until_cycle: int, log_length: int) -> int:
    """As `interpreter.run`, but it also stops after a command, and when the journal is full."""
    hart, journal.count = items(journal.hart)[0], 0
    commands = items(hart.dispatch)[0].taken
    hart.logged = 0
    while hart.cycle < until_cycle and journal.count < journal.events.length:
        stop = _step(journal, hart, log_length)
        if stop != Stop.SLICE or items(hart.dispatch)[0].taken != commands:
            return stop
    return Stop.SLICE.value


class Recorder:
    def __init__(self, hart: Hart, listener: Callable[[Iterable[tuple[int, ...]]], None]) -> None:
        self._listener, self._layout = listener, struct.Struct(f"{len(fields_of(Event))}Q")
        self._journal = journal = new(Journal)
        self._events = bytes_of(attach_zeros(journal.events, _EVENTS))
        attach(journal.hart, hart)
        link(journal.run, interpreter.run, hart)
        link(journal.float_unit, floats.execute, journal.floats)

    def run(self, until_cycle: int, log_length: int) -> int:
        """Stands in for `interpreter.run`."""
        stop = record(self._journal, until_cycle, log_length)
        size = self._journal.count * self._layout.size
        self._listener(self._layout.iter_unpack(self._events[:size]))
        return stop
