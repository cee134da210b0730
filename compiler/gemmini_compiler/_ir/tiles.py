"""From an element that two loops move over to the tile that they cover."""

from gemmini_compiler._ir.expressions import ZERO, Load, linear
from gemmini_compiler._ir.statements import For, Tile
from gemmini_compiler._ir.traversal import substitute, uses


def tile_of(access: Load, rows: For, columns: For) -> Tile | None:
    """None if the elements do not form a matrix: the indices or the trip counts are irregular."""
    variables = rows.var, columns.var
    forms = [linear(index)[0] for index in access.indices]
    irregular = tuple(term for form in forms for term in form if term not in variables)
    if uses((irregular, rows.extent, columns.extent), *variables):
        return None
    down, across = (tuple(form.get(var, 0) for form in forms) for var in variables)
    origin = substitute(access.indices, dict.fromkeys(variables, ZERO))
    return Tile(access.buffer, origin, down, across, rows.extent, columns.extent)
