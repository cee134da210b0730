"""Loops and integer arithmetic as LLVM IR. A subclass says what a command and a call become."""

from abc import ABC, abstractmethod
from typing import Any

from llvmlite import ir

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s

WORD = ir.IntType(64)


def word(value: int) -> Any:
    """A constant with the low 64 bits of `value`."""
    return ir.Constant(WORD, (value + (1 << 63)) % (1 << 64) - (1 << 63))


class LoopEmitter(ABC):
    def __init__(self, builder: Any, addresses: dict[x.Buffer, Any]) -> None:
        self.builder = builder
        self._values: dict[x.Expr, Any] = {x.Address(b): value for b, value in addresses.items()}
        """What has been computed in the blocks that dominate the current one."""

    @abstractmethod
    def command(self, command: s.Command) -> None: ...

    @abstractmethod
    def call(self, call: s.Call) -> None: ...

    def iteration(self, loop: s.For) -> None:
        """Emit one iteration's work."""
        self.block(loop.body)

    def block(self, block: s.Block) -> None:
        outside = dict(self._values)
        for statement in block:
            match statement:
                case s.For():
                    self._loop(statement)
                case s.If(condition, body, otherwise):
                    taken = self.builder.icmp_signed("!=", self.value(condition), word(0))
                    with self.builder.if_else(taken) as arms:
                        for arm, statements in zip(arms, (body, otherwise), strict=True):
                            with arm:
                                self.block(statements)
                case s.Command():
                    self.command(statement)
                case s.Call():
                    self.call(statement)
                case _:
                    raise TypeError(statement)
        self._values = outside

    def _loop(self, loop: s.For) -> None:
        builder = self.builder
        extent, before = self.value(loop.extent), builder.block
        top, after = builder.append_basic_block("loop"), builder.append_basic_block("done")
        builder.branch(top)
        builder.position_at_end(top)
        counter = self._values[loop.var] = builder.phi(WORD)
        self.iteration(loop)
        following = builder.add(counter, word(1))
        counter.add_incoming(word(0), before)
        counter.add_incoming(following, builder.block)
        builder.cbranch(builder.icmp_signed("<", following, extent), top, after)
        builder.position_at_end(after)

    def value(self, index: x.Expr) -> Any:
        if index not in self._values:
            self._values[index] = self._compute(index)
        return self._values[index]

    def _compute(self, index: x.Expr) -> Any:
        builder = self.builder
        match index:
            case x.Const(value):
                return word(value)
            case x.Affine(terms, offset):
                total = word(offset)
                for term, weight in terms:
                    part = self.value(term)
                    total = builder.add(
                        total, part if weight == 1 else builder.mul(part, word(weight))
                    )
                return total
            case x.Binary(op, left, right):
                a, b = self.value(left), self.value(right)
                if op in ("*", "//", "%"):
                    return {"*": builder.mul, "//": builder.udiv, "%": builder.urem}[op](a, b)
                below = builder.icmp_signed("<", a, b)
                if op == "<":
                    return builder.zext(below, WORD)
                return builder.select(below, a, b) if op == "min" else builder.select(below, b, a)
        raise TypeError(index)
