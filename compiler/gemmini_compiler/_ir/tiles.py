"""Find the tile that an access covers over some loops, and strip-mine loops."""

from collections.abc import Callable

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir.expressions import ZERO, Expr, Load, Var, linear
from gemmini_compiler._ir.statements import Block, For, Span, Tile
from gemmini_compiler._ir.traversal import substitute, uses


def tile_of(access: Load, *loops: For) -> Tile | None:
    """The tile that `access` covers. None unless its indices are affine and `loops` rectangular."""
    variables = [loop.var for loop in loops]
    forms = [linear(index)[0] for index in access.indices]
    irregular = tuple(term for form in forms for term in form if term not in variables)
    if uses((irregular, *(loop.extent for loop in loops)), *variables):
        return None
    spans = (Span(tuple(form.get(loop.var, 0) for form in forms), loop.extent) for loop in loops)
    origin = substitute(access.indices, dict.fromkeys(variables, ZERO))
    return Tile(access.buffer, origin, tuple(spans))


def cut(loop: For, size: int) -> tuple[Callable[[Block], Block], Expr, For]:
    """Strip-mine a loop into (outer-loop wrapper, a strip's first index, empty inner loop)."""
    count = -(-loop.var.extent // size)
    counter = Var(loop.var.name, count)
    start = counter * size if count > 1 else x.ZERO
    inner = Var(loop.var.name, min(size, loop.var.extent))

    def wrap(body: Block) -> Block:
        return (For(counter, x.ceil_div(loop.extent, size), body),) if count > 1 else body

    return wrap, start, For(inner, x.minimum(size, loop.extent - start), ())
