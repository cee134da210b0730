"""From an element that some loops move over to the tile that they cover."""

from collections.abc import Callable

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.expressions import ZERO, Expr, Load, Var, linear
from gemmini_compiler._ir.statements import Block, For, Span, Tile
from gemmini_compiler._ir.traversal import substitute, uses


def tile_of(access: Load, *loops: For) -> Tile | None:
    """None if the elements do not form an array: the indices or the trip counts are irregular."""
    variables = [loop.var for loop in loops]
    forms = [linear(index)[0] for index in access.indices]
    irregular = tuple(term for form in forms for term in form if term not in variables)
    if uses((irregular, *(loop.extent for loop in loops)), *variables):
        return None
    spans = (Span(tuple(form.get(loop.var, 0) for form in forms), loop.extent) for loop in loops)
    origin = substitute(access.indices, dict.fromkeys(variables, ZERO))
    return Tile(access.buffer, origin, tuple(spans))


def cut(loop: For, size: int) -> tuple[Callable[[Block], Block], Expr, For]:
    """A loop in pieces: what repeats a body for each, where one starts, and the loop within it."""
    count = -(-loop.var.extent // size)
    counter = Var(loop.var.name, count)
    start = counter * size if count > 1 else x.ZERO
    within = For(
        Var(loop.var.name, min(size, loop.var.extent)), x.minimum(size, loop.extent - start), ()
    )

    def wrap(body: Block) -> Block:
        return (For(counter, x.ceil_div(loop.extent, size), body),) if count > 1 else body

    return wrap, start, within
