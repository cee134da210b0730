"""Replace each marked loop by its intrinsic, after checking that the two compute the same."""

from dataclasses import replace

from gemmini_compiler._errors import CompileError
from gemmini_compiler._intrinsics import lookup, works_from_dram
from gemmini_compiler._ir.expressions import Scope
from gemmini_compiler._ir.statements import Allocate, Block, For, Function, Invoke, Stmt
from gemmini_compiler._ir.traversal import find, rewrite
from gemmini_sim import Config


def tensorize(function: Function, config: Config) -> Function:
    def rule(statement: Stmt) -> Block | None:
        match statement:
            case For(tensorize=str(name)) if not lookup(name).takes_sums:
                return (_replace(statement, statement, config),)
            case Allocate(buffer) if buffer.scope == Scope.ACCUMULATOR:
                for loop in _marked(statement):
                    return (_replace(loop, statement, config),)
        return None

    body = rewrite(function.body, rule)
    for loop in _marked(body):  # No rule matched these, so raise the reason.
        _replace(loop, loop, config)
    for nest in body:
        _check_memories(nest)
    return replace(function, body=body)


def _marked(node: object) -> list[For]:
    return [loop for loop in find(node, For) if loop.tensorize]


def _replace(loop: For, whole: Stmt, config: Config) -> Invoke:
    assert loop.tensorize is not None
    try:
        return lookup(loop.tensorize).match(whole, config)
    except CompileError as reason:
        raise CompileError(
            f"loop {loop.var.name} is not the intrinsic {loop.tensorize}: {reason}"
        ) from None


def _check_memories(nest: Stmt) -> None:
    """A hardware loop uses the local memories itself, so its nest can allocate no tile."""
    for call in find(nest, Invoke):
        if works_from_dram(call):
            for alloc in find(nest, Allocate):
                raise CompileError(
                    f"{call.name} loads its own operands and takes the local memories for itself, "
                    f"so its nest cannot keep the tile {alloc.buffer.name} there"
                )
