"""Keep order where a command touches local rows that the reservation station does not claim for it.

- A load with pixel repeats claims all but the last rows that it writes.
- A pooling store claims only its first row of the scratchpad, or the rest of one accumulator bank.
- A transposed right operand claims a row for each of its rows, but reads one for each column.

Placement avoids what it can. Otherwise a fence ends the tile's loads. With two buffers one fence a
tile is enough, and the next tile's loads still overlap the work.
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


def boundary_of(home: Allocate, config: Config) -> int | None:
    """If a tile should not lie across the multiples of some row number, that number."""
    calls = _calls_on(home.buffer, home.body)
    if home.buffer.scope == Scope.ACCUMULATOR:
        pools = any(call.name == "pool" for call in calls)
        return config.accumulator_bank_rows if pools else None
    return config.scratchpad_rows // 2 if any(map(repeats_pixels, calls)) else None


def fence_unclaimed_rows(function: s.Function, config: Config) -> s.Function:
    def rule(home: s.Stmt) -> Block | None:
        if not (isinstance(home, Allocate) and home.layout):
            return None
        boundary = boundary_of(home, config)
        if boundary and _may_cross(home, boundary):
            if home.buffer.scope == Scope.ACCUMULATOR:
                return (_fence_stores(home),)
            raise CompileError(
                f"{home.buffer.name} has pixel repeats and lies across row {boundary}, the middle "
                "of the scratchpad, where the hardware drops them; make its tile smaller"
            )
        return (_fence_loads(home),) if _outruns_claims(home, config.dim) else None

    return replace(function, body=rewrite(function.body, rule))


def _may_cross(home: Allocate, boundary: int) -> bool:
    assert home.layout is not None
    assert home.row is not None
    loops = tuple(s.For(var, x.Const(var.extent), ()) for var in variables(home.row))
    with suppress(Unknown):
        starts = points(loops, home.row, {}).of(home.row)
        return bool((starts % boundary + home.layout.rows > boundary).any())
    return True


def _outruns_claims(home: Allocate, dim: int) -> bool:
    assert home.layout is not None
    calls = _calls_on(home.buffer, home.body)
    if any(repeats_pixels(call) or _pools_scratchpad(call) for call in calls):
        return True
    read = [call.tiles[2] for call in calls if _reads_past_claim(call)]
    read = [tile for tile in read if tile.buffer is home.buffer]
    loaded = [call.tiles[0] for call in calls if call.name in _LOADS]
    # If all start on a block's first row, each claim meets the one load that has the other rows.
    tops = (tile.origin[home.layout.row_dimension] for tile in read + loaded)
    return bool(read) and not all(is_multiple(top, dim) for top in tops)


def _fence_loads(home: Allocate) -> Allocate:
    """End the fill with a fence. `schedule_buffers` then parts the loads from all work on them."""
    fill, work, _ = transfers_of(home)
    if fill and not any(call.name in _LOADS for call in _calls_on(home.buffer, work)):
        return replace(home, body=(s.Transfer((*fill, FENCE)), *home.body[1:]))
    readers = [call for call in _calls_on(home.buffer, home.body) if call.name not in _LOADS]
    return replace(home, body=between_fences(readers, home.body))


def _fence_stores(home: Allocate) -> Allocate:
    pools = [call for call in _calls_on(home.buffer, home.body) if call.name == "pool"]
    return replace(home, body=between_fences(pools, home.body))


def between_fences(calls: list[Invoke], block: Block) -> Block:
    chosen = set(map(id, calls))
    return rewrite(block, lambda each: (FENCE, each, FENCE) if id(each) in chosen else None)
