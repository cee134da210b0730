"""From an element that some loops move over to the tile that they cover."""

from gemmini_compiler._ir.expressions import ZERO, Load, linear
from gemmini_compiler._ir.statements import For, Span, Tile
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
