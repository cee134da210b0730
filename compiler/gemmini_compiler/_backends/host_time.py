"""The cycles that Rocket spends between commands: a count of the instructions in tightened code.

A value is computed once in a straight run of code. A `While` runs seldom, so entering it is
mispredicted, and it reads its variables from the stack. Code is cold when it first runs.
"""

from dataclasses import dataclass, replace

from gemmini_compiler._backends.tighten import IMMEDIATE, Hoisted
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s

# All in cycles. docs/host.md has the core's latencies.
COMMAND = 1
_ALU = _BRANCH = _STACK = 1
_LOOP = 2
"""An increment, and a branch that is predicted."""
_MISPREDICTION = 3
_CALL = 4
"""The jump, the return, and a register saved and restored. The callee's own work is not known."""
_WIDE_CONSTANT = 3
_MULTIPLY = 4
_DIVIDE = 10
_MIN_OR_MAX = 3
"""A move, a branch and a move: RV64GC has no instruction for it."""
_COLD = 4
"""For each instruction: its share of a line's fetch from DRAM, which waits behind the DMA's."""


@dataclass(frozen=True)
class Spend(s.Stmt):
    """The host works for so many cycles here, and for `cold` more the first time."""

    cycles: int
    cold: int = 0


def with_host_time(block: s.Block) -> s.Block:
    """A tightened body, with its scalar work marked."""
    return _Run(set(), is_seldom=False).block(block, 0)


def _constant(value: int) -> int:
    return 0 if abs(value) < IMMEDIATE else _ALU if abs(value) < 1 << 31 else _WIDE_CONSTANT


def _scaling(factor: int) -> int:
    """By shifts and additions, or else by a multiplication."""
    return 0 if abs(factor) == 1 else min(2 * abs(factor).bit_count() - 1, _MULTIPLY)


@dataclass
class _Run:
    known: set[x.Expr]
    is_seldom: bool

    def block(self, block: s.Block, entry: int) -> s.Block:
        marked: list[s.Stmt] = []
        pending, instructions = entry, 0
        for statement in block:
            cycles, statement = self._statement(statement)
            pending += cycles
            instructions += cycles + isinstance(statement, s.Command)
            if not isinstance(statement, s.Assign):
                marked.append(Spend(pending))
                pending = 0
            marked.append(statement)
        return Spend(0, _COLD * instructions), *marked, Spend(pending)

    def _inner(self, block: s.Block, entry: int, is_seldom: bool = False) -> s.Block:
        return _Run(set(self.known), self.is_seldom or is_seldom).block(block, entry)

    def _statement(self, statement: s.Stmt) -> tuple[int, s.Stmt]:
        match statement:
            case s.For(_, extent, body):
                cycles = self._value(extent) + _ALU
                self.known.clear()
                statement = replace(statement, body=self._inner(body, _LOOP))
            case s.While(test, body):
                self.known.clear()
                cycles = self._branch(test)
                body = self._inner(body, cycles + _MISPREDICTION, is_seldom=True)
                statement = s.While(test, body)
            case s.If(test, body, otherwise):
                cycles = self._branch(test)
                statement = s.If(
                    test, self._inner(body, 0), otherwise and self._inner(otherwise, 0)
                )
            case s.Assign(register, value):
                cycles = 0 if value is register else max(self._value(value), _ALU)
            case s.Command(_, rs1, rs2):
                return self._value(rs1) + self._value(rs2), statement
            case _:
                return _CALL, statement
        self.known.clear()
        return cycles, statement

    def _branch(self, test: x.Expr) -> int:
        if isinstance(test, x.Binary) and test.op == "<":
            return self._value(test.left) + self._value(test.right) + _BRANCH
        return self._value(test) + _BRANCH

    def _value(self, index: x.Expr) -> int:
        if type(index) is Hoisted or index in self.known:
            return 0
        self.known.add(index)
        match index:
            case x.Const(value):
                return value and max(_constant(value), _ALU)
            case x.Affine(terms, offset):
                parts = sum(self._value(term) + _scaling(weight) for term, weight in terms)
                return parts + _constant(offset) + _ALU * (len(terms) - (offset == 0))
            case x.Binary("//" | "%", left, x.Const(divisor)):
                return self._value(left) + (_ALU if divisor.bit_count() == 1 else 2 * _MULTIPLY)
            case x.Binary(op, left, right):
                costs = {"<": _ALU, "*": _MULTIPLY, "//": _DIVIDE, "%": _DIVIDE}
                return self._value(left) + self._value(right) + costs.get(op, _MIN_OR_MAX)
            case x.Select(test, chosen, otherwise):
                return self._branch(test) + max(self._value(chosen), self._value(otherwise), _ALU)
        return self.is_seldom * _STACK
