"""A tile's moves as a state machine, which other loops can advance one step at a time.

A clock ticks once in each iteration of the pipelined loop. A stream's next step is due at some
tick, and each step puts that off by an interval, so the steps spread evenly among the work.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.expressions import Expr, Register, Var
from gemmini_compiler._ir.statements import Assign, Block, Command, For, If, While
from gemmini_compiler._ir.traversal import find, perfect_nest, substitute, uses, variables, when
from gemmini_sim._isa import Funct

TICK = 1024
"""The clock's units in one iteration, so that several steps can be due in each."""
_IDLE = 1 << 62
_MOST_IN_A_STEP = 4
"""Moves. More would fill the station's queue, and hold up the products behind them."""
_NEAR = 1 << 10
"""Constants this close together are an addition's immediate apart."""


def timer(name: str) -> Register:
    return Register(name, _IDLE + 1)


class Stream:
    """Runs `moves`, with a register of its own in place of each variable in `outside`.

    It has `ticks` to do so. Where several moves would be due in each, one step makes them all.
    """

    def __init__(self, name: str, moves: Block, outside: Sequence[Var], ticks: float) -> None:
        loops, leaf = _nest(moves, ticks)
        self._loops = [loop for loop in loops if loop.var.extent > 1]
        counters = [*outside, *(loop.var for loop in loops)]
        self.registers = {
            var: Register(f"{name}_{var.name}", var.extent) for var in counters if var.extent > 1
        }
        self._values: dict[Var, Expr] = {var: self.registers.get(var, x.ZERO) for var in counters}
        self.steps = _count(self._loops)
        """The most that one tile takes."""
        self._due, self._interval = timer(f"{name}_due"), timer(f"{name}_interval")
        self._pace: Expr = self._interval

        step = (*substitute(leaf, self._values), *self.advance(self._loops, self.stop()))
        changing = [self.registers[loop.var] for loop in self._loops]
        invariants = _Invariants(name, [*changing, *(loop.var for loop in find(step, For))])
        self._step: Block = invariants.replaced(step) if self.steps > 1 else step
        self.prepare = invariants.assignments
        """What follows each change of the outside registers, if there are moves to make."""

    def pace(self, interval: Expr) -> Block:
        """Set the time from one step to the next. Call it once, before `poll` and `finish`."""
        if isinstance(interval, x.Const):
            self._pace = interval
            return ()
        return (Assign(self._interval, interval),)

    def stop(self) -> Block:
        return (Assign(self._due, x.Const(_IDLE)),)

    def start(self, due: Expr = x.ZERO) -> Block:
        return (Assign(self._due, due),)

    def if_started(self, body: Block) -> Block:
        return when(x.less(self._due, _IDLE), body)

    def poll(self, clock: Expr) -> Block:
        """Take the steps that are due."""
        put_off = Assign(self._due, self._due + self._pace)
        return (While(x.less(self._due, clock), (put_off, *self._step)),)

    def finish(self) -> Block:
        return (While(x.less(self._due, _IDLE), self._step),)

    def advance(
        self, loops: Sequence[For], wrapped: Block, carried: Callable[[For], Block] = lambda _: ()
    ) -> Block:
        """Move the loops' registers to the next iteration, or after the last to 0 and `wrapped`.

        `carried` gives what else happens when a loop steps.
        """
        body = wrapped
        for loop in loops:
            register = self.registers[loop.var]
            more = x.less(register + 1, substitute(loop.extent, self._values))
            step = (Assign(register, register + 1), *carried(loop))
            body = when(more, step, (Assign(register, x.ZERO), *body))
        return body


def _count(loops: list[For]) -> int:
    return math.prod(x.bounds(loop.extent)[1] for loop in loops)


def _nest(moves: Block, ticks: float) -> tuple[list[For], Block]:
    """The loops that count the steps, and one step."""
    if len(moves) > 1 or not isinstance(moves[0], For):
        return [], moves
    loops, leaf = perfect_nest(moves[0])
    *outer, inner = loops
    together = inner.var.extent
    is_plain = all(isinstance(each, Command) for each in leaf) and inner.extent == x.Const(together)
    if is_plain and together <= _MOST_IN_A_STEP and 2 * _count(loops) >= together * ticks:
        copies = (substitute(leaf, {inner.var: x.Const(n)}) for n in range(together))
        return outer, tuple(command for copy in copies for command in copy)
    return loops, leaf


class _Invariants:
    """Puts each value that is the same in all of a tile's steps in a register."""

    def __init__(self, name: str, changing: list[Var]) -> None:
        self._name, self._changing = name, changing
        self._held: dict[Expr, Expr] = {}
        self.assignments: list[Assign] = []

    def replaced(self, node: Any) -> Any:
        match node:
            case tuple():
                return tuple(map(self.replaced, node))
            case Command(Funct.CONFIG):
                # rs1 must still show what it sets, or no other setting can be hoisted.
                return replace(node, rs2=self._value(node.rs2))
            case Command():
                return replace(node, rs1=self._value(node.rs1), rs2=self._value(node.rs2))
            case For():
                return replace(node, extent=self._value(node.extent), body=self.replaced(node.body))
            case If(test, body, otherwise):
                return If(self._value(test), self.replaced(body), self.replaced(otherwise))
        return node

    def _value(self, index: Expr) -> Expr:
        if isinstance(index, Var) or not variables(index):
            return index
        if not uses(index, *self._changing) and not isinstance(index, x.Affine):
            return self._hold(index)
        if isinstance(index, x.Binary):
            return x.Binary(index.op, self._value(index.left), self._value(index.right))
        if not isinstance(index, x.Affine):
            return index
        steady = [item for item in index.terms if not uses(item[0], *self._changing)]
        moving = [(self._value(term), n) for term, n in index.terms if (term, n) not in steady]
        near = index.offset % _NEAR if index.offset >= 0 else -(-index.offset % _NEAR)
        start = x.affine(steady, index.offset - near)
        return x.affine([*moving, (self._hold(start) if steady else start, 1)], near)

    def _hold(self, value: Expr) -> Expr:
        if isinstance(value, Var):
            return value
        if value not in self._held:
            low, high = x.bounds(value)
            # A register counts from 0. An address has no useful bounds, and is never compared.
            low = 0 if any(True for _ in find(value, x.Address)) else min(low, 0)
            register = Register(f"{self._name}_part", min(high - low + 1, 1 << 63))
            self.assignments.append(Assign(register, value - low))
            self._held[value] = register + low
        return self._held[value]
