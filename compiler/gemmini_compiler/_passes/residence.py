"""What each loop around a local tile does to it."""

from collections.abc import Sequence
from dataclasses import dataclass

from gemmini_compiler._ir.statements import Allocate, Block, For, Transfer
from gemmini_compiler._ir.traversal import uses


@dataclass(frozen=True)
class Residence:
    """The enclosing loops that can run more than once, each in one of three groups."""

    rotating: tuple[For, ...]
    """Outside `keep`: each step starts afresh, in the next copy."""
    distinct: tuple[For, ...]
    """Each step has a different tile, which has a place of its own."""
    repeating: tuple[For, ...]
    """Each step has the same tiles, so only the first loads them."""


def transfers_of(home: Allocate) -> tuple[Block, Block, Block]:
    """The moves that fill a tile, the work on it, and the moves that drain it."""
    first, last = home.body[0], home.body[-1]
    fill = first.body if isinstance(first, Transfer) and len(home.body) > 1 else ()
    drain = last.body if isinstance(last, Transfer) else ()
    return fill, home.body[bool(fill) : len(home.body) - bool(drain)], drain


def residence_of(home: Allocate, loops: Sequence[For]) -> Residence:
    depth = next((n for n, loop in enumerate(loops) if loop.var is home.keep), len(loops))
    rotating, kept = (
        [loop for loop in part if loop.var.extent > 1] for part in (loops[:depth], loops[depth:])
    )
    fill = transfers_of(home)[0]
    distinct: list[For] = []
    for loop in reversed(kept):
        # Once rows are assigned, a loop that tells places apart shows in the row.
        if uses((fill, home.row, *(each.extent for each in distinct)), loop.var):
            distinct.insert(0, loop)
    repeating = (loop for loop in kept if all(loop is not each for each in distinct))
    return Residence(tuple(rotating), tuple(distinct), tuple(repeating))
