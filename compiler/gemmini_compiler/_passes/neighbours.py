"""Put a fence between two loop nests that could race on the chip.

Every nest allocates from all of the local memories, and relies on the reservation station to order
it after the previous nest. That fails when:

- a command touches rows that it does not claim;
- a load's rows are never read, so nothing keeps a later load to them from landing first;
- a zero fill of the accumulator coincides with a load to another bank, and goes to the wrong rows;
- a config_ex follows a short compute, which then runs with the old weights.
"""

from dataclasses import replace
from enum import Flag, auto
from functools import reduce
from operator import or_

from gemmini_compiler._externs import is_fence
from gemmini_compiler._intrinsics import INTRINSICS
from gemmini_compiler._intrinsics.conv_loop import leaves_rows_unread, pixels_per_row
from gemmini_compiler._intrinsics.pattern import is_transposed, row_step
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.expressions import Scope, bounds
from gemmini_compiler._ir.statements import Block, Invoke
from gemmini_compiler._ir.traversal import find
from gemmini_compiler._passes.unclaimed import FENCE, between_fences, has_unclaimed_rows
from gemmini_sim import Config

_MOST_SHORT_ROWS = 5
_ROWS_OF_A_COMPUTE = {"matmul": 0, "loop_ws": 0, "loop_conv_ws": 2}
"""For each weight-stationary intrinsic, the span of its result that gives a compute's rows."""


class _Activity(Flag):
    NOTHING = 0
    MOVES = auto()
    COMPUTES = auto()
    ENDS_SHORT = auto()
    NEEDS_ISOLATION = auto()


def _fills_accumulator(call: Invoke) -> bool:
    if call.name == "loop_conv_ws":
        return len(call.tiles) <= 3  # It has no bias.
    return call.name == "zero" and call.tiles[0].buffer.scope == Scope.ACCUMULATOR


def _may_end_short(call: Invoke) -> bool:
    """With more rows, the last compute either keeps the weights or is not short."""
    span = _ROWS_OF_A_COMPUTE.get(call.name)
    return span is not None and bounds(call.tiles[0].spans[span].count)[0] <= _MOST_SHORT_ROWS


def _of_call(call: Invoke, config: Config) -> _Activity:
    does = _Activity.MOVES | _Activity.COMPUTES if call.name in INTRINSICS else _Activity.MOVES
    if _may_end_short(call):
        does |= _Activity.ENDS_SHORT
    repeats = call.name == "loop_conv_ws" and pixels_per_row(call, config) > 1
    if repeats or has_unclaimed_rows(call) or leaves_rows_unread(call) or _fills_accumulator(call):
        does |= _Activity.NEEDS_ISOLATION
    return does


def _clash(earlier: _Activity, later: _Activity) -> bool:
    if _Activity.ENDS_SHORT in earlier and _Activity.COMPUTES in later:
        return True
    return bool(earlier and later) and _Activity.NEEDS_ISOLATION in earlier | later


def _settings(call: Invoke) -> object:
    """A key that two calls share only if they need no CONFIG between them."""
    if call.name == "matmul":
        return tuple((is_transposed(tile), row_step(tile)) for tile in call.tiles)
    return id(call)


def _within_nest(nest: s.Stmt) -> Block:
    """Fence the races within a nest. Only a module's text, never a schedule, can have these."""
    calls = list(find(nest, Invoke))
    computes = [call for call in calls if call.name in INTRINSICS]
    risky: list[Invoke] = []
    if len(set(map(_settings, computes))) > 1:
        risky += (call for call in computes if _may_end_short(call) or call.name == "loop_conv_ws")
    if any(c.name == "mvin" and c.tiles[0].buffer.scope == Scope.ACCUMULATOR for c in calls):
        risky += filter(_fills_accumulator, calls)
    return between_fences(risky, (nest,))


class _Separator:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._callees: dict[str, tuple[_Activity, _Activity]] = {}
        """What each function does in all, and what it may have done since its last fence."""

    def function(self, function: s.Function) -> s.Function:
        body, pending = self._block(function.body, _Activity.NOTHING)
        self._callees[function.name] = self._all(body), pending
        return replace(function, body=body)

    def _all(self, node: object) -> _Activity:
        own = (_of_call(call, self._config) for call in find(node, Invoke))
        called = (self._callees[call.name][0] for call in find(node, s.CallKernel))
        return reduce(or_, (*own, *called), _Activity.NOTHING)

    def _block(self, block: Block, pending: _Activity) -> tuple[Block, _Activity]:
        result: list[s.Stmt] = []
        for statement in block:
            does = self._all(statement)
            has_calls = any(self._all(call) for call in find(statement, s.CallKernel))
            if has_calls and isinstance(statement, s.For | s.While | s.If):
                statement, pending = self._around_calls(statement, pending)
                result.append(statement)
                continue
            if _clash(pending, does):
                result.append(FENCE)
                pending = _Activity.NOTHING
            result += _within_nest(statement)
            if isinstance(statement, s.CallKernel):
                # A callee that does something but leaves nothing pending has ended with a fence.
                left = self._callees[statement.name][1]
                pending = pending | left if left or not does else left
            elif isinstance(statement, s.Call) and is_fence(statement.name):
                pending = _Activity.NOTHING
            else:
                pending |= does
        return tuple(result), pending

    def _around_calls(
        self, statement: s.For | s.While | s.If, pending: _Activity
    ) -> tuple[s.Stmt, _Activity]:
        if isinstance(statement, s.If):
            body, one = self._block(statement.body, pending)
            otherwise, other = self._block(statement.otherwise, pending)
            return s.If(statement.condition, body, otherwise), one | other
        pending |= self._block(statement.body, pending)[1]
        body, left = self._block(statement.body, pending)
        return replace(statement, body=body), pending | left


def separate_nests(module: s.Module, config: Config) -> s.Module:
    """The accelerator is assumed to be idle when the module starts."""
    return s.Module(tuple(map(_Separator(config).function, module.functions)))
