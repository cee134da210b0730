"""The cycles that an in-order, single-issue RISC-V core spends between commands.

The estimate is for optimised code with warm caches. Each value is computed once, in the outermost
loop that it can be hoisted to, and a multiple of a loop counter becomes a running sum.
"""

from collections import Counter

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s

# All in cycles, at one instruction a cycle.
COMMAND = 1
CALL = 4
"""The jump, the return, and a register saved and restored. The callee's own work is not known."""
_LOOP = 2
"""An increment and a branch that is predicted."""
_BRANCH = 1
_ADD = _SHIFT = 1
_WIDE_CONSTANT = 3
"""A 64-bit constant, built from pieces."""
_MULTIPLY = 4
"""By a constant that is not a power of two. Dividing by one is a multiplication too."""
_MIN_OR_MAX = 2
"""A branch and a move: RV64GC has no instruction for it."""


def scalar_cycles(function: s.Function) -> Counter[x.Var | None]:
    """The arithmetic and control of one iteration of each loop; under None, that outside them."""
    estimate = _Estimate()
    estimate.block(function.body, None)
    return estimate.cycles


def _scaling(factor: int) -> int:
    return 0 if abs(factor) == 1 else _SHIFT if abs(factor).bit_count() == 1 else _MULTIPLY


class _Estimate:
    def __init__(self) -> None:
        self.cycles: Counter[x.Var | None] = Counter()
        self._depths: dict[x.Var | None, int] = {None: 0}
        self._homes: dict[x.Expr, x.Var | None] = {}

    def block(self, block: s.Block, loop: x.Var | None) -> None:
        for statement in block:
            match statement:
                case s.For(var, extent, body):
                    self._charge(extent)
                    self._depths[var] = self._depths[loop] + 1
                    self.cycles[var] += _LOOP
                    self.block(body, var)
                case s.If(condition, body, otherwise):
                    self._charge(condition)
                    self.cycles[loop] += _BRANCH
                    self.block(body + otherwise, loop)
                case s.Command(_, rs1, rs2):
                    self._charge(rs1)
                    self._charge(rs2)

    def _charge(self, index: x.Expr) -> x.Var | None:
        """Count an index's work, once. Returns the innermost loop in which it changes."""
        if index not in self._homes:
            self._homes[index] = self._first_charge(index)
        return self._homes[index]

    def _first_charge(self, index: x.Expr) -> x.Var | None:
        match index:
            case x.Var():
                return index
            case x.Const(value) if value >> 31:
                self.cycles[None] += _WIDE_CONSTANT
            case x.Affine(terms, offset):
                self._charge(x.Const(abs(offset)))
                for term, weight in terms:
                    scaling = 0 if isinstance(term, x.Var) else _scaling(weight)
                    self.cycles[self._charge(term)] += _ADD + scaling
                return self._innermost(*(term for term, _ in terms))
            case x.Binary(op, left, right):
                home = self._innermost(left, right)
                if op in ("//", "%") and isinstance(right, x.Const):
                    self.cycles[home] += _scaling(right.value)
                else:
                    self.cycles[home] += {"<": _ADD, "*": _MULTIPLY}.get(op, _MIN_OR_MAX)
                return home
        return None

    def _innermost(self, *indices: x.Expr) -> x.Var | None:
        return max(map(self._charge, indices), key=self._depths.__getitem__)
