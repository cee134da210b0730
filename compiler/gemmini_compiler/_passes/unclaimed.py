"""Fence the commands that touch local rows which the reservation station does not claim for them.

- A load with pixel repeats claims all but the last rows that it writes.
- A pooling store claims only its first row of the scratchpad, or the rest of one accumulator bank.
- A transposed right operand claims a row for each of its rows, but reads one for each column.

`assign_rows` avoids the cases that it can. Otherwise a fence follows the tile's loads. With two
buffers one fence for each tile is enough, and the next tile's loads still overlap the work.
"""

from contextlib import suppress
from dataclasses import replace

from gemmini_compiler._errors import CompileError
from gemmini_compiler._intrinsics.pattern import is_transposed
from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.expressions import Scope
from gemmini_compiler._ir.iterations import Unknown, points
from gemmini_compiler._ir.statements import Allocate, Block, Invoke
from gemmini_compiler._ir.traversal import find, rewrite, variables
from gemmini_compiler._passes.layouts import is_multiple
from gemmini_compiler._passes.residence import transfers_of
from gemmini_sim import Config
from gemmini_sim._isa import Funct

FENCE = s.Command(Funct.FENCE)
_LOADS = "mvin", "zero"


def repeats_pixels(call: Invoke) -> bool:
    return call.name in _LOADS and len(call.tiles[0].spans) > 2


def _pools_scratchpad(call: Invoke) -> bool:
    return call.name == "pool" and call.tiles[1].buffer.scope == Scope.SCRATCHPAD


def _reads_past_claim(call: Invoke) -> bool:
    if call.name not in ("matmul", "matmul_os") or not is_transposed(b := call.tiles[2]):
        return False
    return x.bounds(b.rows.count)[0] < x.bounds(b.columns.count)[1]


def has_unclaimed_rows(call: Invoke) -> bool:
    return repeats_pixels(call) or _pools_scratchpad(call) or _reads_past_claim(call)


def _calls_on(buffer: x.Buffer, block: Block) -> list[Invoke]:
    return [call for call in find(block, Invoke) if any(t.buffer is buffer for t in call.tiles)]


def boundary_of(alloc: Allocate, config: Config) -> int | None:
    """The row number whose multiples this tile should not straddle, if there is one."""
    calls = _calls_on(alloc.buffer, alloc.body)
    if alloc.buffer.scope == Scope.ACCUMULATOR:
        pools = any(call.name == "pool" for call in calls)
        return config.accumulator_bank_rows if pools else None
    return config.scratchpad_rows // 2 if any(map(repeats_pixels, calls)) else None


def fence_unclaimed_rows(function: s.Function, config: Config) -> s.Function:
    def rule(alloc: s.Stmt) -> Block | None:
        if not (isinstance(alloc, Allocate) and alloc.layout):
            return None
        boundary = boundary_of(alloc, config)
        if boundary and _may_cross(alloc, boundary):
            if alloc.buffer.scope == Scope.ACCUMULATOR:
                calls = _calls_on(alloc.buffer, alloc.body)
                pools = [call for call in calls if call.name == "pool"]
                return (replace(alloc, body=between_fences(pools, alloc.body)),)
            raise CompileError(
                f"{alloc.buffer.name} has pixel repeats and lies across row {boundary}, the middle "
                "of the scratchpad, where the hardware drops them; make its tile smaller"
            )
        return (_fence_loads(alloc),) if _exceeds_claims(alloc, config.dim) else None

    return replace(function, body=rewrite(function.body, rule))


def _may_cross(alloc: Allocate, boundary: int) -> bool:
    assert alloc.layout is not None
    assert alloc.row is not None
    loops = tuple(s.For(var, x.Const(var.extent), ()) for var in variables(alloc.row))
    with suppress(Unknown):
        starts = points(loops, alloc.row, {}).of(alloc.row)
        return bool((starts % boundary + alloc.layout.rows > boundary).any())
    return True


def _exceeds_claims(alloc: Allocate, dim: int) -> bool:
    assert alloc.layout is not None
    calls = _calls_on(alloc.buffer, alloc.body)
    if any(repeats_pixels(call) or _pools_scratchpad(call) for call in calls):
        return True
    read = [call.tiles[2] for call in calls if _reads_past_claim(call)]
    read = [tile for tile in read if tile.buffer is alloc.buffer]
    loaded = [call.tiles[0] for call in calls if call.name in _LOADS]
    # If all start on a block's first row, each claim overlaps the load of the unclaimed rows too.
    tops = (tile.origin[alloc.layout.row_dimension] for tile in read + loaded)
    return bool(read) and not all(is_multiple(top, dim) for top in tops)


def _fence_loads(alloc: Allocate) -> Allocate:
    """End the fill with a fence, which `schedule_buffers` keeps between the loads and the work."""
    fill, work, _ = transfers_of(alloc)
    if fill and not any(call.name in _LOADS for call in _calls_on(alloc.buffer, work)):
        return replace(alloc, body=(s.Transfer((*fill, FENCE)), *alloc.body[1:]))
    readers = [call for call in _calls_on(alloc.buffer, alloc.body) if call.name not in _LOADS]
    return replace(alloc, body=between_fences(readers, alloc.body))


def between_fences(calls: list[Invoke], block: Block) -> Block:
    chosen = set(map(id, calls))
    return rewrite(block, lambda each: (FENCE, each, FENCE) if id(each) in chosen else None)
