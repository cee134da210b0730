"""The blocking L1 caches: 64 sets each, with random replacement. They hold no data."""

from typing import Any

from gemmini_sim._native import (
    call,
    compiled,
    emitted_by,
    inlined,
    location,
    offset_of,
    trailing_zeros,
)
from gemmini_sim._riscv.core import blocks, open_lines
from gemmini_sim._riscv.core.state import EVICTED, LINE_BITS, SETS, WAYS, Hart, decoded_at
from gemmini_sim._riscv.core.words import shift_right
from gemmini_sim._riscv.latencies import CODE_REFILL
from gemmini_sim._timing.directory import next_lfsr
from gemmini_sim._timing.host import Access
from gemmini_sim._timing.intervals import splat

DATA_REFILL = 3
"""Cycles from a line's last beat to the end of the access that missed."""
_WRITE_BACK = 12
"""Cycles to release a dirty victim and hear L2's answer, before the miss goes out."""
DIRTY = 1
DATA_LINES, _CODE_LINES = offset_of(Hart, "data_lines"), offset_of(Hart, "code_lines")


@compiled
def _tag(address: int) -> int:
    return (shift_right(address, LINE_BITS) + 1) * 2


@compiled
def _line_address(tag: int) -> int:
    return ((tag >> 1) - 1) << LINE_BITS


@compiled
def _first_way(address: int) -> int:
    return ((address >> LINE_BITS) & (SETS - 1)) * WAYS


def _emit_ways(builder: Any, lines: Any, tag: Any, ignored: Any) -> Any:
    from llvmlite import ir

    vector = ir.VectorType(tag.type, WAYS)
    tags = builder.load(builder.inttoptr(lines, vector.as_pointer()), align=8)
    tags = builder.or_(tags, splat(builder, ignored, WAYS))
    equal = builder.icmp_signed("==", tags, splat(builder, tag, WAYS))
    return builder.zext(builder.bitcast(equal, ir.IntType(WAYS)), tag.type)


@emitted_by(_emit_ways)
def _ways(lines: int, tag: int, ignored: int) -> int:
    """A bit for each way of the set at a pointer that has a tag, once `ignored` is set in it."""
    raise NotImplementedError


@inlined
def _data_ways(hart: Hart, address: int, ignored: int) -> int:
    lines = location(hart) + DATA_LINES + 8 * _first_way(address)
    return _ways(lines, _tag(address) | DIRTY, ignored)


@compiled
def is_hit(hart: Hart, address: int, is_store: bool) -> bool:
    """Whether a load or store hits without changing the cache: a store needs a dirty line."""
    return _data_ways(hart, address, int(not is_store)) != 0


@compiled
def has_code(hart: Hart, address: int) -> bool:
    return _ways(location(hart) + _CODE_LINES + 8 * _first_way(address), _tag(address), 0) != 0


@compiled
def _victim(hart: Hart, address: int, lfsr: int) -> int:
    return _first_way(address) + (lfsr & (hart.ways - 1))


@inlined
def _ask_l2(hart: Hart, address: int, kind: int) -> None:
    if hart.l2.function != 0:
        hart.cycle = max(hart.cycle, call(hart.l2, address, kind, hart.cycle))
        if hart.was_probed[0] != 0:
            open_lines.close_all(hart)


@inlined
def touch_data(hart: Hart, address: int, is_store: bool) -> None:
    """Stall until the data cache has a line."""
    ways = _data_ways(hart, address, DIRTY)
    way = _first_way(address) + trailing_zeros(ways)
    if ways == 0:
        way = _victim(hart, address, hart.data_lfsr)
        hart.data_lfsr = next_lfsr(hart.data_lfsr)
        evicted, hart.data_lines[way] = hart.data_lines[way], 0
        open_lines.close_line(hart, _line_address(evicted))
        if evicted & DIRTY:
            _ask_l2(hart, _line_address(evicted), Access.WRITE_BACK)
            hart.cycle += _WRITE_BACK
        _ask_l2(hart, address, Access.STORE if is_store else Access.LOAD)
        hart.cycle += DATA_REFILL
        hart.data_lines[way] = _tag(address)
    elif is_store and hart.data_lines[way] & DIRTY == 0:
        hart.dirtied_at = hart.cycle
    hart.data_lines[way] |= int(is_store)


@compiled
def _evict_code(hart: Hart, way: int) -> None:
    if hart.code_lines[way] != 0:
        start = _line_address(hart.code_lines[way])
        for offset in range(0, 1 << LINE_BITS, 2):
            decoded_at(hart, start + offset).pc |= EVICTED
        blocks.disable(hart, start, 1 << LINE_BITS)
        hart.code_lines[way] = 0


@compiled
def touch_code(hart: Hart, address: int) -> None:
    """Stall until the instruction cache has a line."""
    if not has_code(hart, address):
        way = _victim(hart, address, hart.code_lfsr)
        hart.code_lfsr = next_lfsr(hart.code_lfsr)
        _evict_code(hart, way)
        _ask_l2(hart, address, Access.FETCH)
        hart.cycle += CODE_REFILL
        hart.code_lines[way] = _tag(address)


@compiled
def flush_code(hart: Hart) -> None:
    for way in range(SETS * WAYS):
        _evict_code(hart, way)
