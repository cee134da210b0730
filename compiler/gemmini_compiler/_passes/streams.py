"""A tile's moves as a state machine, which other loops can advance one step at a time.

A clock ticks once in each iteration of the pipelined loop. A stream's next step is due at some
tick, and each step puts that off by an interval, so the steps spread evenly among the work.
"""

import math
from collections.abc import Callable, Sequence

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.expressions import Expr, Register, Var
from gemmini_compiler._ir.statements import Assign, Block, For, While
from gemmini_compiler._ir.traversal import perfect_nest, substitute, when

TICK = 1024
"""The clock's units in one iteration, so that several steps can be due in each."""
_IDLE = 1 << 62


def timer(name: str) -> Register:
    return Register(name, _IDLE + 1)


class Stream:
    """Runs `moves`, with a register of its own in place of each variable in `outside`."""

    def __init__(self, name: str, moves: Block, outside: Sequence[Var]) -> None:
        first = moves[0]
        loops, leaf = (
            perfect_nest(first) if len(moves) == 1 and isinstance(first, For) else ([], moves)
        )
        self._loops = [loop for loop in loops if loop.var.extent > 1]
        variables = [*outside, *(loop.var for loop in loops)]
        self.registers = {
            var: Register(f"{name}_{var.name}", var.extent) for var in variables if var.extent > 1
        }
        self._values: dict[Var, Expr] = {var: self.registers.get(var, x.ZERO) for var in variables}
        self._leaf = substitute(leaf, self._values)
        self.steps = math.prod(x.bounds(loop.extent)[1] for loop in self._loops)
        """The most that one tile takes."""
        self._due, self._interval = timer(f"{name}_due"), timer(f"{name}_interval")
        self._pace: Expr = self._interval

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

    def delay(self, due: Expr) -> Block:
        """Put off the first step, if it has been started."""
        return when(x.less(self._due, _IDLE), self.start(due))

    def poll(self, clock: Expr) -> Block:
        """Take the steps that are due."""
        put_off = Assign(self._due, self._due + self._pace)
        return (While(x.less(self._due, clock), (put_off, *self._step())),)

    def finish(self) -> Block:
        return (While(x.less(self._due, _IDLE), self._step()),)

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

    def _step(self) -> Block:
        return *self._leaf, *self.advance(self._loops, self.stop())
