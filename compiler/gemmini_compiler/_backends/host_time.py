"""The cycles that an in-order, single-issue RISC-V core spends between commands.

The estimate is for optimised code with warm caches. Each value is computed once, in the outermost
loop that it can be hoisted to, and a multiple of a loop counter becomes a running sum. What depends
on a register is computed where it is used.
"""

from dataclasses import dataclass, field, replace

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.traversal import find, variables

# All in cycles, at one instruction a cycle.
COMMAND = 1
_CALL = 4
"""The jump, the return, and a register saved and restored. The callee's own work is not known."""
_LOOP = 2
"""An increment and a branch that is predicted."""
_BRANCH = 1
_ADD = _SHIFT = 1
_WIDE_CONSTANT = 3
"""A 64-bit constant, built from pieces."""
_MULTIPLY = 4
"""By a constant that is not a power of two. Dividing by one is a multiplication too."""
_DIVIDE = 10
_MIN_OR_MAX = 2
"""A branch and a move: RV64GC has no instruction for it."""


@dataclass
class Spend(s.Stmt):
    """The host works for so many cycles here."""

    cycles: int = 0


def with_host_time(body: s.Block) -> s.Block:
    """A Gemmini function's body, with its scalar work marked by `Spend`."""
    return _Estimate().block(body, None)


def _scaling(factor: int) -> int:
    return 0 if abs(factor) == 1 else _SHIFT if abs(factor).bit_count() == 1 else _MULTIPLY


@dataclass
class _Place:
    """A point at which work is done, and the values that are at hand from there on."""

    depth: int
    spend: Spend = field(default_factory=Spend)


class _Estimate:
    def __init__(self) -> None:
        self._top = self._here = _Place(0)
        self._homes: dict[x.Expr, _Place] = {}

    def block(self, block: s.Block, loop: x.Var | None, cycles: int = 0) -> s.Block:
        outside = self._here
        head = _Place(outside.depth + 1, Spend(cycles)) if cycles else outside
        if loop is not None:
            self._homes[loop] = head
        marked: list[s.Stmt] = [head.spend]
        for statement in block:
            self._here = here = _Place(head.depth + 1)
            marked += here.spend, self._statement(statement)
        self._here = outside
        return tuple(marked)

    def _statement(self, statement: s.Stmt) -> s.Stmt:
        spend = self._here.spend
        match statement:
            case s.For(var, extent, body):
                self._charge(extent)
                self._forget(statement)
                statement = replace(statement, body=self.block(body, var, _LOOP))
            case s.While(condition, body):
                self._forget(statement)
                self._charge(condition)
                spend.cycles += _BRANCH
                statement = s.While(condition, self.block(body, None, spend.cycles))
            case s.If(condition, body, otherwise):
                self._charge(condition)
                arms = [self.block(arm, None, _BRANCH) for arm in (body, otherwise)]
                statement = s.If(condition, *arms)
            case s.Assign(_, value):
                self._charge(value)
            case s.Command(_, rs1, rs2):
                self._charge(rs1)
                self._charge(rs2)
            case _:
                spend.cycles += _CALL
        self._forget(statement)
        return statement

    def _forget(self, statement: s.Stmt) -> None:
        if changed := {each.register for each in find(statement, s.Assign)}:
            self._homes = {k: v for k, v in self._homes.items() if changed.isdisjoint(variables(k))}

    def _charge(self, index: x.Expr) -> _Place:
        """Count an index's work, once. Returns the innermost place at which it changes."""
        if index not in self._homes:
            self._homes[index] = self._first_charge(index)
        return self._homes[index]

    def _first_charge(self, index: x.Expr) -> _Place:
        home, cycles = self._top, 0
        match index:
            case x.Register():
                home = self._here
            case x.Const(value) if value >> 31:
                cycles = _WIDE_CONSTANT
            case x.Affine(terms, offset):
                self._charge(x.Const(abs(offset)))
                for term, weight in terms:
                    is_counter = type(term) is x.Var
                    self._charge(term).spend.cycles += _ADD + (not is_counter) * _scaling(weight)
                home = self._innermost(*(term for term, _ in terms))
            case x.Binary("//" | "%", left, x.Const(divisor)):
                home, cycles = self._charge(left), _scaling(divisor)
            case x.Binary(op, left, right):
                costs = {"<": _ADD, "*": _MULTIPLY, "//": _DIVIDE, "%": _DIVIDE}
                home, cycles = self._innermost(left, right), costs.get(op, _MIN_OR_MAX)
            case x.Select(condition, chosen, otherwise):
                home, cycles = self._innermost(condition, chosen, otherwise), _MIN_OR_MAX
        home.spend.cycles += cycles
        return home

    def _innermost(self, *indices: x.Expr) -> _Place:
        return max(map(self._charge, indices), key=lambda place: place.depth)
