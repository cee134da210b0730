"""The cycles that Rocket spends between commands, from counting the instructions after `tighten`.

A value is computed once in straight-line code. A `While` runs seldom, so entering it is
mispredicted, and it reads its variables from the stack. The caches start cold: each line of
instructions, of wide constants and of the stack comes from DRAM when it is first used.
"""

from dataclasses import dataclass, replace

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.traversal import find
from gemmini_compiler._passes.tighten import IMMEDIATE, Hoisted
from gemmini_sim._isa import Funct
from gemmini_sim._riscv import latencies

COMMAND = latencies.ALU
"""The cycles of the instruction that sends a command."""
# Sizes, from the code that gcc 12 makes at -O2.
_INSTRUCTIONS_IN_A_LINE = 22
"""About half are compressed."""
_CONSTANTS_IN_A_LINE = 13
"""Eight are loaded, and the compiler makes the others with shifts."""
_WORDS_IN_A_LINE = 8
_FREE_REGISTERS = _SAVED_REGISTERS = 13
"""Each variable beyond the free registers takes a word of the stack."""
_OPERATIONS = {
    "<": latencies.ALU,
    "*": latencies.SHORTEST_MULTIPLY,
    "//": latencies.DIVIDE,
    "%": latencies.DIVIDE,
}


@dataclass(frozen=True)
class Spend(s.Stmt):
    """The host works for `cycles` here."""

    cycles: int


@dataclass(frozen=True)
class Miss(s.Stmt):
    """The host uses a cache line here, and stalls for it if this is the first use."""

    line: int


def with_host_time(block: s.Block) -> s.Block:
    """A tightened body, with `Spend` and `Miss` statements for the host's work.

    A machine's clock starts at its first command, so the call's cost goes after a leading FLUSH.
    Only the entry has one, and the entry also pays for its caller's cache line.
    """
    counters = {loop.var for loop in find(block, s.For) if loop.var.extent > 1}
    variables = counters | {each.register for each in find(block, s.Assign)}
    words, lines = max(len(variables) - _FREE_REGISTERS, 0), _Lines()
    saves = min(words, _SAVED_REGISTERS)
    stack = [lines.new() for _ in range(0, words, _WORDS_IN_A_LINE)]
    start = int(block[:1] == (s.Command(Funct.FLUSH),))
    caller = [lines.new() for _ in range(start)]
    entry = *caller, *lines.code(latencies.CALL + saves), *stack, Spend(latencies.CALL + 2 * saves)
    body = _Run(set(), lines, is_seldom=False).block(block[start:], 0)
    return *block[:start], *entry, *body


class _Lines:
    """Assigns a function's instructions and constants to cache lines, in program order."""

    def __init__(self) -> None:
        self._count = 0
        # On average a function starts in the middle of a line.
        self._code, self._room = self.new(), _INSTRUCTIONS_IN_A_LINE // 2
        self._pool: dict[int, Miss] = {}
        self.used: dict[Miss, None] = {}
        """The lines of constants that the current statement loads from."""

    def new(self) -> Miss:
        self._count += 1
        return Miss(self._count)

    def code(self, instructions: int) -> list[Miss]:
        """The lines of the next instructions."""
        lines, self._room = [self._code], self._room - instructions
        while self._room < 0:
            self._code, self._room = self.new(), self._room + _INSTRUCTIONS_IN_A_LINE
            lines.append(self._code)
        return lines

    def constant(self, value: int) -> None:
        if value not in self._pool:
            is_full = len(self._pool) % _CONSTANTS_IN_A_LINE == 0
            self._pool[value] = self.new() if is_full else next(reversed(self._pool.values()))
        self.used[self._pool[value]] = None


def _scaling(factor: int) -> int:
    """The cycles to multiply by a constant, with shifts and additions if those are quicker."""
    shifts = 0 if abs(factor) == 1 else 2 * abs(factor).bit_count() - 1
    return min(shifts, latencies.SHORTEST_MULTIPLY)


@dataclass
class _Run:
    """Costs straight-line code. The values in `known` are already in registers."""

    known: set[x.Expr]
    lines: _Lines
    is_seldom: bool

    def block(self, block: s.Block, entry: int) -> s.Block:
        marked: list[s.Stmt] = []
        pending, fetched = entry, set[Miss]()
        for statement in block:
            cycles = self._before(statement)
            pending += cycles
            code = self.lines.code(cycles + isinstance(statement, s.Command))
            for line in (*code, *self.lines.used):
                marked += [line] * (line not in fetched)
                fetched.add(line)
            self.lines.used.clear()
            if not isinstance(statement, s.Assign):
                marked.append(Spend(pending))
                pending = 0
            marked.append(self._inside(statement, cycles))
        return *marked, Spend(pending)

    def _inner(self, block: s.Block, entry: int, is_seldom: bool = False) -> s.Block:
        return _Run(set(self.known), self.lines, self.is_seldom or is_seldom).block(block, entry)

    def _before(self, statement: s.Stmt) -> int:
        """The cycles of a statement, apart from those of its blocks."""
        match statement:
            case s.For(_, extent):
                return self._value(extent) + latencies.ALU
            case s.While(test):
                self.known.clear()
                return self._branch(test)
            case s.If(test):
                return self._branch(test)
            case s.Assign(register, value):
                return 0 if value is register else max(self._value(value), latencies.ALU)
            case s.Command(_, rs1, rs2):
                return self._value(rs1) + self._value(rs2)
        return latencies.CALL

    def _inside(self, statement: s.Stmt, cycles: int) -> s.Stmt:
        match statement:
            case s.For(_, _, body):
                self.known.clear()
                statement = replace(statement, body=self._inner(body, latencies.LOOP))
            case s.While(test, body):
                statement = s.While(test, self._inner(body, cycles + latencies.MISPREDICTION, True))
            case s.If(test, body, otherwise):
                body, otherwise = self._inner(body, 0), otherwise and self._inner(otherwise, 0)
                statement = s.If(test, body, otherwise)
            case s.Assign():
                pass
            case _:
                return statement
        self.known.clear()
        return statement

    def _constant(self, value: int) -> int:
        if abs(value) < 1 << 31:
            return latencies.ALU * (abs(value) >= IMMEDIATE)
        self.lines.constant(value)
        return latencies.WIDE_CONSTANT

    def _branch(self, test: x.Expr) -> int:
        if isinstance(test, x.Binary) and test.op == "<":
            return self._value(test.left) + self._value(test.right) + latencies.ALU
        return self._value(test) + latencies.ALU

    def _value(self, index: x.Expr) -> int:
        if type(index) is Hoisted or index in self.known:
            return 0
        self.known.add(index)
        match index:
            case x.Const(value):
                return value and max(self._constant(value), latencies.ALU)
            case x.Affine(terms, offset) if offset:
                return self._value(x.affine(terms)) + self._constant(offset) + latencies.ALU
            case x.Affine(((term, weight),)):
                return self._value(term) + _scaling(weight)
            case x.Affine(terms):
                parts = sum(self._value(x.affine([each])) for each in terms)
                return parts + latencies.ALU * (len(terms) - 1)
            case x.Binary("//" | "%", left, x.Const(divisor)):
                division = 2 * latencies.SHORTEST_MULTIPLY
                return self._value(left) + (latencies.ALU if divisor.bit_count() == 1 else division)
            case x.Binary(op, left, right):
                operation = _OPERATIONS.get(op, latencies.MIN_OR_MAX)
                return self._value(left) + self._value(right) + operation
            case x.Bits(table, position):
                row = x.affine(x.linear(position)[0].items())
                return self._value(x.Address(table) + 4 * row) + latencies.LOAD
            case x.Select(test, chosen, otherwise):
                branch = self._branch(test)
                return branch + max(self._value(chosen), self._value(otherwise), latencies.ALU)
        return self.is_seldom * latencies.ALU
