"""Several elements' stores, computed an operation at a time to fill each other's stalls."""

from __future__ import annotations

from dataclasses import dataclass, replace

from gemmini_compiler._codegen import elements
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import INDEX
from gemmini_compiler._ir.wellformed import operands


@dataclass(frozen=True)
class Lanes(s.Stmt):
    """Stores of different elements, none of which reads what another writes."""

    stores: tuple[s.Store, ...]

    @classmethod
    def of(cls, stores: list[s.Store]) -> Lanes:
        values = elements.expanded_together([each.value for each in stores])
        return cls(tuple(replace(each, value=v) for each, v in zip(stores, values, strict=True)))

    def steps(self) -> list[list[x.Expr]]:
        """Each store's first operation, then each one's second, and so on. None comes twice."""
        lanes, seen = [operations(store.value) for store in self.stores], set[int]()
        steps = []
        for n in range(max(map(len, lanes))):
            step = {id(each[n]): each[n] for each in lanes if each[n:] and id(each[n]) not in seen}
            seen.update(step)
            steps += [[*step.values()]] if step else []
        return steps


def operations(value: x.Expr) -> list[x.Expr]:
    """The operations on elements that always run, each after its operands."""
    found: dict[int, x.Expr] = {}

    def visit(node: x.Expr) -> None:
        if id(node) in found or isinstance(node, x.Const | x.Real | x.Var):
            return
        inner = [node.value] if isinstance(node, elements.Whole) else operands(node)
        for operand in (node.condition,) if isinstance(node, x.Select) else inner:
            visit(operand)
        is_held = isinstance(node, x.Load) and isinstance(node.buffer, elements.Held)
        if node.dtype != INDEX and not is_held:
            found[id(node)] = node

    visit(value)
    return list(found.values())
