"""Writes one block's LLVM function, and follows its registers and its clock.

Results go to the hart at once, so that leaving a block at any instruction needs only the pc, the
cycle, the count of instructions and the branch history. Those pass from block to block as the
arguments of a tail call.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gemmini_sim._native import offset_of
from gemmini_sim._riscv.core.state import DISCARD, F0, LONGEST_INSTRUCTION, Hart

Value = str | int
"""The name of an LLVM value, or a constant."""

PARAMETERS = "ptr %hart, i64 %pc, i64 %cycle, i64 %count, i64 %history"
DIVIDER, FLOAT_DIVIDER = "divider_free_at", "float_divider_free_at"
_X, _F = offset_of(Hart, "x"), offset_of(Hart, "floats", "f")
_READY_AT = offset_of(Hart, "ready_at")


class Time(NamedTuple):
    """A cycle: the sum of a value and a constant, so that most stalls are known in advance."""

    base: str
    offset: int


class _Pending(NamedTuple):
    """A register or a unit that may not be ready."""

    time: Time | None
    """None if it is only in the hart."""
    at_most: int
    """It is certainly ready once `Writer.least` has reached this."""


class Writer:
    def __init__(self, symbol: str, first_pc: int = 0) -> None:
        self.symbol, self.first_pc = symbol, first_pc
        self.lines: list[str] = []
        self.label = "start"
        self.retired = 0
        self.now = Time("%cycle", 0)
        """When the current instruction issues."""
        self.least = self.most = 0
        """Bounds on the cycles since the block began. `most` leaves out cache misses."""
        self._registers: dict[int, Value] = {0: 0}
        self._pending: dict[int | str, _Pending] = {}
        self._names = 0

    def name(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def do(self, text: str) -> None:
        self.lines.append(text)

    def let(self, text: str) -> str:
        """Emit an instruction, and give its result."""
        self.do(f"{(name := '%' + self.name())} = {text}")
        return name

    def op(self, name: str, first: Value, second: Value, kind: str = "i64") -> str:
        return self.let(f"{name} {kind} {first}, {second}")

    def intrinsic(self, name: str, *operands: Value, kind: str = "i64") -> str:
        """Call an intrinsic whose operands all have the type of its result."""
        arguments = ", ".join(f"{kind} {each}" for each in operands)
        return self.let(f"call {kind} @llvm.{name}({arguments})")

    def select(self, condition: Value, yes: Value, no: Value, kind: str = "i64") -> str:
        return self.let(f"select i1 {condition}, {kind} {yes}, {kind} {no}")

    def extend(self, value: Value, bits: int, how: str = "sext") -> Value:
        """A value's low bits, widened by `sext` or `zext`."""
        if bits == 64:
            return value
        return self.let(f"{how} i{bits} {self.let(f'trunc i64 {value} to i{bits}')} to i64")

    def leading_zeros(self, value: Value) -> str:
        return self.let(f"call i64 @llvm.ctlz(i64 {value}, i1 false)")

    def at(self, offset: Value, base: str = "%hart") -> str:
        return self.let(f"getelementptr i8, ptr {base}, i64 {offset}")

    def load(self, offset: Value, base: str = "%hart", kind: str = "i64") -> str:
        return self.let(f"load {kind}, ptr {self.at(offset, base)}")

    def store(self, value: Value, offset: Value, base: str = "%hart", kind: str = "i64") -> None:
        self.do(f"store {kind} {value}, ptr {self.at(offset, base)}")

    def begin(self, label: str) -> None:
        self.do(f"{label}:")
        self.label = label

    @contextmanager
    def unless(self, condition: Value) -> Iterator[str]:
        """Emit a rare path. It must leave the block, or jump to the label that this yields."""
        rare, rest = self.name(), self.name()
        self.do(f"br i1 {condition}, label %{rest}, label %{rare}, !prof !0")
        self.begin(rare)
        yield rest
        self.begin(rest)

    def read(self, register: int) -> Value:
        """An integer register, or the bits of a float one."""
        if register not in self._registers:
            self._registers[register] = self.load(place_of(register))
        return self._registers[register]

    def write(self, register: int, value: Value) -> None:
        if register != DISCARD:
            self._registers[register] = value
            self.store(value, place_of(register))

    def cycle(self, time: Time | None = None) -> str:
        base, offset = time or self.now
        return self.op("add", base, offset) if offset else base

    def advance(self, cycles: int) -> None:
        self.now = Time(self.now.base, self.now.offset + cycles)
        self.least += cycles
        self.most += cycles

    def retire(self) -> None:
        self.retired += 1
        self.advance(1)

    def wait(self, *needed: int | str) -> None:
        """Stall until these registers and units are ready."""
        pending = {each: self._pending.get(each, _BEFORE) for each in needed if each != 0}
        for time, _ in pending.values():
            if time is not None and time.base == self.now.base:
                self.advance(max(time.offset - self.now.offset, 0))
        base, offset = self.now
        for each, (time, at_most) in pending.items():
            if at_most > self.least:
                ready, later = time or (self.load(_time_of(each)), 0)
                base = self.intrinsic("smax", base, self.cycle(Time(ready, later - offset)))
                self.most += min(at_most - self.least, LONGEST_INSTRUCTION)
            self._pending[each] = _Pending(None, 0)
        self.now = Time(base, offset)

    def occupy(self, what: int | str, latency: Value, extra: int = 0, longest: int = 0) -> None:
        """Make a register or a unit ready `latency + extra` cycles from now.

        `longest` bounds a latency that is not a constant.
        """
        base, offset = self.now
        if isinstance(latency, int):
            time, longest = Time(base, offset + latency + extra), latency
        else:
            time = Time(self.op("add", base, latency), offset + extra)
        if what != DISCARD:
            self._pending[what] = _Pending(time, self.least + longest + extra)
            self.store(self.cycle(time), _time_of(what))

    def go(self, code: str, pc: Value, cycle: Value, history: Value = "%history") -> None:
        """End with a tail call."""
        count = self.op("add", "%count", self.retired)
        arguments = f"ptr %hart, i64 {pc}, i64 {cycle}, i64 {count}, i64 {history}"
        self.do(f"ret i64 {self.let(f'musttail call preserve_nonecc i64 {code}({arguments})')}")


_BEFORE = _Pending(None, LONGEST_INSTRUCTION)
"""What is known of a result from before the block."""


def place_of(register: int) -> int:
    """Where a register is in the hart."""
    return _X + 8 * register if register < F0 else _F + 8 * (register - F0)


def _time_of(what: int | str) -> int:
    return offset_of(Hart, what) if isinstance(what, str) else _READY_AT + 8 * what
