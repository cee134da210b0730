"""Leave the weights in the array while successive products use the same ones."""

from dataclasses import replace

from gemmini_compiler._ir.expressions import affine, less
from gemmini_compiler._ir.statements import Allocate, Block, Call, For, Function, Invoke, Stmt, Tile
from gemmini_compiler._ir.traversal import find, rewrite, uses
from gemmini_sim._config import Config


def keep_weights(function: Function, config: Config) -> Function:
    """Give a matmul the option `keeps`, which is 1 when the array already holds its weights."""

    def rule(loop: Stmt) -> Block | None:
        if not isinstance(loop, For):
            return None
        products = [call for call in find(loop, Invoke) if call.name == "matmul"]
        if len(products) != 1 or not _is_invariant(products[0].tiles[2], loop):
            return None
        (product,) = products
        around = (each for each in find(loop, For) if any(c is product for c in find(each, Invoke)))
        keeps = less(0, affine((each.var, 1) for each in around))
        marked = replace(product, options=tuple({**dict(product.options), "keeps": keeps}.items()))
        return rewrite((loop,), lambda statement: (marked,) if statement is product else None)

    return replace(function, body=rewrite(function.body, rule))


def _is_invariant(weights: Tile, loop: For) -> bool:
    return not (
        uses(weights, *(each.var for each in find(loop, For) if each.var.extent > 1))
        or any(each.buffer is weights.buffer for each in find(loop, Allocate))
        # A user's function may use the array itself.
        or any(find(loop, Call))
    )
