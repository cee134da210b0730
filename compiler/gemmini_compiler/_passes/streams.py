"""A tile's moves as a state machine, which other loops can advance one step at a time.

A clock ticks once in each iteration of the pipelined loop. A stream's next step is due at some
time, which each step advances by an interval, so the steps are spread evenly among the computes.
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
"""The clock's increment in each iteration. Above 1, so that several steps can be due in one."""
_IDLE = 1 << 62
_MOST_MOVES_IN_A_STEP = 4
"""More would fill the reservation station's queue, and hold up the computes behind them."""
_MOST_ROWS_IN_A_STEP = 8
"""Of one-row stores, which leave the queue sooner."""
_SMALL_OFFSET = 1 << 10
"""Offsets are split at multiples of this, so that the remainder fits `addi`."""


def timer(name: str) -> Register:
    return Register(name, _IDLE + 1)


class Stream:
    """Runs `moves` in steps, with a register of its own for each variable in `outside`.

    The steps must fit in `ticks` iterations. If several moves fall in each, one step makes them.
    """

    def __init__(self, name: str, moves: Block, outside: Sequence[Var], ticks: float) -> None:
        loops, leaf = _nest(moves, ticks)
        self._loops = [loop for loop in loops if loop.var.extent > 1]
        counters = [*outside, *(loop.var for loop in loops)]
        self.registers = {
            var: Register(f"{name}_{var.name}", var.extent) for var in counters if var.extent > 1
        }
        self.capture = tuple(Assign(self.registers[v], v) for v in outside if v in self.registers)
        """Run this to make the current tile the stream's."""
        self._values: dict[Var, Expr] = {var: self.registers.get(var, x.ZERO) for var in counters}
        self.steps = _count(self._loops)
        """The most steps that one tile takes."""
        self._due, self._interval = timer(f"{name}_due"), timer(f"{name}_interval")
        self._pace: Expr = self._interval

        step = (*substitute(leaf, self._values), *self.advance(self._loops, self.stop()))
        changing = [self.registers[loop.var] for loop in self._loops]
        invariants = _Invariants(name, [*changing, *(loop.var for loop in find(step, For))])
        self._step: Block = invariants.replaced(step) if self.steps > 1 else step
        self.prepare = invariants.assignments
        """Run this after changing the registers for `outside`, if there are moves to make."""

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
        """Run the steps that are due."""
        put_off = Assign(self._due, self._due + self._pace)
        return (While(x.less(self._due, clock), (put_off, *self._step)),)

    def finish(self) -> Block:
        return (While(x.less(self._due, _IDLE), self._step),)

    def advance(
        self, loops: Sequence[For], on_wrap: Block, on_step: Callable[[For], Block] = lambda _: ()
    ) -> Block:
        """Step the loops' registers to the next iteration. `on_step(loop)` runs when a loop steps.

        After the last iteration they all return to 0, and `on_wrap` runs.
        """
        body = on_wrap
        for loop in loops:
            register = self.registers[loop.var]
            more = x.less(register + 1, substitute(loop.extent, self._values))
            step = (Assign(register, register + 1), *on_step(loop))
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
    count = inner.var.extent
    if inner.extent != x.Const(count) or not all(isinstance(each, Command) for each in leaf):
        return loops, leaf
    has_scales = any(True for _ in find(leaf, x.Bits))
    most = _MOST_ROWS_IN_A_STEP if has_scales else _MOST_MOVES_IN_A_STEP
    sizes = (n for n in range(most, 1, -1) if count % n == 0 and 2 * _count(loops) >= n * ticks)
    if (together := next(sizes, 1)) == 1:
        return loops, leaf
    turn = Var(inner.var.name, count // together)
    first = turn * together if turn.extent > 1 else x.ZERO
    copies = (substitute(leaf, {inner.var: first + n}) for n in range(together))
    step = tuple(command for copy in copies for command in copy)
    return [*outer, For(turn, x.Const(turn.extent), step)], step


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
                # Leave rs1, so that `hoist_configuration` can tell which register this sets.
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
        fixed = [item for item in index.terms if not uses(item[0], *self._changing)]
        moving = [(self._value(term), n) for term, n in index.terms if (term, n) not in fixed]
        small = abs(index.offset) % _SMALL_OFFSET * (1 if index.offset >= 0 else -1)
        start = x.affine(fixed, index.offset - small)
        return x.affine([*moving, (self._hold(start) if fixed else start, 1)], small)

    def _hold(self, value: Expr) -> Expr:
        if isinstance(value, Var):
            return value
        if value not in self._held:
            low, high = x.bounds(value)
            # A register is never negative. An address has no useful bounds, and is never compared.
            low = 0 if any(True for _ in find(value, x.Address)) else min(low, 0)
            register = Register(f"{self._name}_part", min(high - low + 1, 1 << 63))
            self.assignments.append(Assign(register, value - low))
            self._held[value] = register + low
        return self._held[value]
