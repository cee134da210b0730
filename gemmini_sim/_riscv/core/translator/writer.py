"""Writes one block's LLVM function, and follows its registers and its clock.

Results go to the hart at once, so that a block is cheap to leave at any instruction. The pc, the
cycle, the count of instructions and the branch history pass from block to block as the arguments
of a tail call.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from gemmini_sim._native import offset_of
from gemmini_sim._riscv import latencies
from gemmini_sim._riscv.core.state import DISCARD, F0, LONGEST_INSTRUCTION, Hart

Value = str | int
"""The name of an LLVM value, or a constant."""
Resource = int | str
"""A register's number in the scoreboard, or the name of a unit's field in the hart."""

PARAMETERS = "ptr %hart, i64 %pc, i64 %cycle, i64 %count, i64 %history"
DIVIDER, FLOAT_DIVIDER = "divider_free_at", "float_divider_free_at"
STORE_BUFFER, FLOAT_PORTS = "store_done_at", ("first float port", "second float port")
_PORT_AT = {name: offset_of(Hart, "float_port_at") + 8 * n for n, name in enumerate(FLOAT_PORTS)}
_BUSY_AT_MOST: dict[Resource, int] = {
    STORE_BUFFER: latencies.STORE_BUFFER - 1,
    **dict.fromkeys(FLOAT_PORTS, max(latencies.FLOAT_MULTIPLY_ADD_STAGES) - 1),
}
"""At the start of any block."""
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
    is_stored: bool = True
    """If not, the hart has an older time that has passed, and gets this one only if it must."""
    grown_from: str = ""
    """A base that the base of `time` cannot be below."""


_READY = _Pending(None, 0)


class Writer:
    """`prefix` keeps its names apart from those of other parts of the same function.

    `busy` bounds the cycles for which each register and unit may be busy at the start, and the
    rest are ready. Without it, nothing is known.
    """

    def __init__(self, prefix: str = "", busy: Mapping[Resource, int] | None = None) -> None:
        self.lines: list[str] = []
        self.label = self.start = f"{prefix}start"
        self.inputs = [f"%{prefix}{name}" for name in ("cycle", "count", "history")]
        cycle, self.count, self.history = self.inputs
        self.retired = 0
        self.now = Time(cycle, 0)
        """When the current instruction issues."""
        self.least = self.most = 0
        """Bounds on the cycles since the block began. `most` leaves out cache misses."""
        self.boxed: set[Value] = set()
        """The values that are known to be NaN-boxed singles."""
        self.stored: tuple[Value, Value] | None = None
        """`Hart.store_address` and `store_mask`, once the block has made a store."""
        self.divider_rd: int | None = None
        """`Hart.divider_rd`, while `pipeline.write_back` may hold its result back."""
        self._registers: dict[int, Value] = {0: 0}
        bounds = _BUSY_AT_MOST if busy is None else busy
        self._pending = {what: _Pending(None, cycles) for what, cycles in bounds.items()}
        self._unknown = _Pending(None, LONGEST_INSTRUCTION) if busy is None else _READY
        self._sums: dict[tuple[str, str], str] = {}
        self._prefix, self._names = prefix, 0

    def name(self) -> str:
        self._names += 1
        return f"{self._prefix}v{self._names}"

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

    def phi(self, sources: Iterable[tuple[Value, str]]) -> str:
        """The value that goes with the label that control came from."""
        return self.let("phi i64 " + ", ".join(f"[{value}, %{label}]" for value, label in sources))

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

    def retire(self, rd: int = DISCARD) -> None:
        if rd < DISCARD and self.may_hold_back():
            self._hold_back()
        self.retired += 1
        self.advance(1)

    def may_hold_back(self) -> bool:
        return self.divider_rd is not None and self.left(DIVIDER) >= latencies.WRITE_BACK

    def _hold_back(self) -> None:
        """`pipeline.write_back`."""
        (base, offset), old = self.time(DIVIDER), self._pending[DIVIDER]
        slot = self.cycle(Time(base, offset - latencies.WRITE_BACK - self.now.offset))
        delay = self.let(f"zext i1 {self.op('icmp eq', slot, self.now.base)} to i64")
        time = Time(self.op("add", base, delay), offset)
        for what in DIVIDER, self.divider_rd:
            if what is not None and what != DISCARD:
                self._pending[what] = old._replace(time=time, at_most=old.at_most + 1)

    def left(self, what: Resource) -> int:
        """The most cycles from now for which a register or a unit may be busy."""
        return self._pending.get(what, self._unknown).at_most - self.least

    def time(self, what: Resource) -> Time:
        """When one that may be busy is ready."""
        return self._pending.get(what, self._unknown).time or Time(self.load(_time_of(what)), 0)

    def gap(self, what: Resource) -> Value:
        """The cycles from now until then."""
        base, offset = self.time(what)
        if base == self.now.base:
            return offset - self.now.offset
        return self.op("sub", self.cycle(Time(base, offset - self.now.offset)), self.now.base)

    def compare(self, relation: str, value: Value, constant: int) -> Value:
        """`eq` or `sgt`, folded if the value is a constant too."""
        if isinstance(value, str):
            return self.op(f"icmp {relation}", value, constant)
        return str(value == constant if relation == "eq" else value > constant).lower()

    def stall_if(self, condition: Value, cycles: int) -> None:
        if condition == "true":
            self.advance(cycles)
        elif condition != "false":
            later = self.op("add", self.now.base, cycles)
            self.now = Time(self.select(condition, later, self.now.base), self.now.offset)
            self.most += cycles

    @contextmanager
    def rare_stall(self, unless: Value, longest: int) -> Iterator[list[Value]]:
        """Emit a rare path, which puts its cycles of stall in the list that this yields."""
        base, offset = self.now
        sources, stall = [(base, self.label)], list[Value]()
        with self.unless(unless) as rest:
            yield stall
            sources.append((self.op("add", base, stall[0]), self.label))
            self.do(f"br label %{rest}")
        self.now = Time(self.phi(sources), offset)
        self.most += longest

    def release(self, what: Resource) -> None:
        """Note that a unit is ready."""
        self._pending[what] = _READY

    def wait(self, *needed: Resource) -> None:
        """Stall until these registers and units are ready."""
        needed = tuple(each for each in needed if each not in (0, DISCARD))
        if self.divider_rd in needed:
            needed += (DIVIDER,)
        pending = {each: self._pending.get(each, self._unknown) for each in needed}
        for each, (time, at_most, _, grown_from) in pending.items():
            if time is None or self.now.base not in (time.base, grown_from):
                continue
            if time.offset >= self.now.offset:
                self.most += max(at_most - self.least, 0)
                self.least += time.offset - self.now.offset
                self.now, pending[each] = time, _READY
        (base, offset), seen = self.now, set()
        for each, (time, at_most, *_) in pending.items():
            if at_most > self.least and (time is None or time not in seen):
                seen.add(time)
                ready, later = time or (self.load(_time_of(each)), 0)
                base = self.intrinsic("smax", base, self.cycle(Time(ready, later - offset)))
                self.most += at_most - self.least
            self._pending[each] = _READY
        self.now = Time(base, offset)

    def occupy(self, what: Resource, latency: Value, extra: int = 0, longest: int = 0) -> None:
        """Make a register or a unit ready `latency + extra` cycles from now.

        A latency that is not a constant is from 0 to `longest`.
        """
        if what == DISCARD:
            return
        base, offset = self.now
        if isinstance(latency, int):
            time, longest = Time(base, offset + latency + extra), latency
        else:
            if (base, latency) not in self._sums:
                self._sums[base, latency] = self.op("add", base, latency)
            time = Time(self._sums[base, latency], offset + extra)
        old = self._pending.get(what, self._unknown)
        is_stored = old.is_stored and old.at_most > self.least
        self._pending[what] = _Pending(time, self.least + longest + extra, is_stored, base)
        if is_stored:
            self.store(self.cycle(time), _time_of(what))

    @property
    def busy(self) -> dict[Resource, int]:
        """Of the registers and units that the block has used, those that may not be ready now."""
        left = {what: each.at_most - self.least for what, each in self._pending.items()}
        return {what: cycles for what, cycles in left.items() if cycles > 0}

    def store_times(self) -> None:
        """Bring the hart's scoreboard up to date, on a path that leaves the block."""
        for what in self.busy:
            if not self._pending[what].is_stored:
                self.store(self.cycle(self._pending[what].time), _time_of(what))
        if self.stored is not None and self.left(STORE_BUFFER) > 0:
            for value, name in zip(self.stored, ("store_address", "store_mask"), strict=True):
                self.store(value, offset_of(Hart, name))
        if self.may_hold_back():
            slot = self.op("sub", self.cycle(self.time(DIVIDER)), latencies.WRITE_BACK)
            self.store(slot, offset_of(Hart, "divider_slot"))
            self.store(self.divider_rd or 0, offset_of(Hart, "divider_rd"))

    def go(self, code: str, pc: Value, cycle: Value, history: Value | None = None) -> None:
        """End with a tail call."""
        self.store_times()
        count = self.op("add", self.count, self.retired)
        arguments = f"ptr %hart, i64 {pc}, i64 {cycle}, i64 {count}, i64 {history or self.history}"
        self.do(f"ret i64 {self.let(f'musttail call preserve_nonecc i64 {code}({arguments})')}")


def place_of(register: int) -> int:
    """Where a register is in the hart."""
    return _X + 8 * register if register < F0 else _F + 8 * (register - F0)


def _time_of(what: Resource) -> int:
    if isinstance(what, int):
        return _READY_AT + 8 * what
    return _PORT_AT.get(what) or offset_of(Hart, what)
