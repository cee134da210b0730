"""Classify the loops around a local tile by whether each of their iterations reloads it."""

from collections.abc import Sequence
from dataclasses import dataclass

from gemmini_compiler._ir.statements import Allocate, Block, For, Transfer
from gemmini_compiler._ir.traversal import uses


@dataclass(frozen=True)
class Residence:
    """The enclosing loops that can run more than once, in three groups."""

    rotating: tuple[For, ...]
    """The loops outside `keep`. Each iteration loads the tile again, into the next copy."""
    distinct: tuple[For, ...]
    """Each iteration has a different tile, which is kept in rows of its own."""
    repeating: tuple[For, ...]
    """Each iteration has the same tiles, so only the first loads them."""


def transfers_of(alloc: Allocate) -> tuple[Block, Block, Block]:
    """The moves that fill a tile, the work on it, and the moves that drain it."""
    first, last = alloc.body[0], alloc.body[-1]
    fill = first.body if isinstance(first, Transfer) and len(alloc.body) > 1 else ()
    drain = last.body if isinstance(last, Transfer) else ()
    return fill, alloc.body[bool(fill) : len(alloc.body) - bool(drain)], drain


def residence_of(alloc: Allocate, loops: Sequence[For]) -> Residence:
    depth = next((n for n, loop in enumerate(loops) if loop.var is alloc.keep), len(loops))
    rotating, kept = (
        [loop for loop in part if loop.var.extent > 1] for part in (loops[:depth], loops[depth:])
    )
    fill = transfers_of(alloc)[0]
    distinct: list[For] = []
    for loop in reversed(kept):
        # After `assign_rows`, the variable of a distinct loop also appears in the tile's row.
        if uses((fill, alloc.row, *(each.extent for each in distinct)), loop.var):
            distinct.insert(0, loop)
    repeating = (loop for loop in kept if loop not in distinct)
    return Residence(tuple(rotating), tuple(distinct), tuple(repeating))
