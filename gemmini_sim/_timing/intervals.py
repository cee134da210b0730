"""The intervals of local rows that a queue's entries hold, laid out to be compared all at once."""

from typing import Annotated, Any

from gemmini_sim._native import Items, Record, compiled, i32, intrinsic
from gemmini_sim._timing.resources import POOL_SIZE

_LANES = 8


class Intervals(Record):
    """Indexed by slot. An interval that ends at 0 or before overlaps nothing."""

    firsts: Annotated[Items[i32], POOL_SIZE]
    ends: Annotated[Items[i32], POOL_SIZE]


def splat(builder: Any, value: Any, lanes: int) -> Any:
    """The IR for a vector with `value` in every lane."""
    from llvmlite import ir

    index = ir.IntType(32)
    lane = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, index(0))
    return builder.shuffle_vector(lane, lane, ir.VectorType(index, lanes)(None))


def _emit_meeting(_typing: Any, intervals: Any, _slot: Any, _first: Any, _end: Any) -> Any:
    from llvmlite import ir
    from numba.core import types

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        record, slot, first, end = arguments
        item = ir.IntType(32)
        vector = ir.VectorType(item, _LANES)

        def load(offset: int) -> Any:
            index = builder.add(slot, slot.type(offset))
            start = builder.gep(builder.bitcast(record, item.as_pointer()), [index])
            return builder.load(builder.bitcast(start, vector.as_pointer()), align=4)

        first, end = (splat(builder, builder.trunc(row, item), _LANES) for row in (first, end))
        starts_before = builder.icmp_signed("<", load(0), end)
        ends_after = builder.icmp_signed(">", load(POOL_SIZE), first)
        meets = builder.bitcast(builder.and_(starts_before, ends_after), ir.IntType(_LANES))
        return builder.zext(meets, slot.type)

    return types.int64(intervals, types.int64, types.int64, types.int64), emit


@intrinsic(_emit_meeting)
def _meeting_from(intervals: Intervals, slot: int, first: int, end: int) -> int:
    raise NotImplementedError


@compiled
def meeting(intervals: Intervals, slots: int, first: int, end: int) -> int:
    """A bit for each slot whose claim meets [first, end), as `claims.meet` defines it."""
    found = _meeting_from(intervals, 0, first, end)
    slot = _LANES
    while slot < slots:
        found |= _meeting_from(intervals, slot, first, end) << slot
        slot += _LANES
    return found


@compiled
def hold(intervals: Intervals, slot: int, first: int, end: int) -> None:
    intervals.firsts[slot] = first
    intervals.ends[slot] = end
