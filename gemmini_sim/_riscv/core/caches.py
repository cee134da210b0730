"""The blocking L1 caches: 64 sets each, with random replacement. They hold no data."""

from typing import Any

from gemmini_sim._native import (
    call,
    compiled,
    emitted_by,
    inlined,
    location,
    offset_of,
    outlined,
    trailing_zeros,
)
from gemmini_sim._riscv.core import blocks, open_lines
from gemmini_sim._riscv.core.state import EVICTED, LINE_BITS, SETS, WAYS, Hart, decoded_at
from gemmini_sim._riscv.core.words import shift_right
from gemmini_sim._riscv.latencies import CODE_REFILL, DIRTY_VICTIM
from gemmini_sim._timing.directory import next_lfsr
from gemmini_sim._timing.host import Access
from gemmini_sim._timing.intervals import splat

DATA_REFILL = 3
"""Cycles from a line's last beat to the end of the access that missed."""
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
def _victim(hart: Hart, address: int, lfsr: int) -> int:
    return _first_way(address) + (lfsr & (hart.ways - 1))


@inlined
def _ask_l2(hart: Hart, address: int, kind: int) -> None:
    if hart.l2.function != 0:
        hart.cycle = max(hart.cycle, call(hart.l2, address, kind, hart.cycle))
        if hart.was_probed[0] != 0:
            open_lines.close_all(hart)


@inlined
def _evict_data(hart: Hart, address: int) -> tuple[int, int]:
    """Empty a way for an address. Gives it, and the tag that it had."""
    way = _victim(hart, address, hart.data_lfsr)
    hart.data_lfsr = next_lfsr(hart.data_lfsr)
    evicted, hart.data_lines[way] = hart.data_lines[way], 0
    open_lines.close_line(hart, hart.data_owners[way])
    return way, evicted


@inlined
def touch_data(hart: Hart, address: int, is_store: bool) -> int:
    """Stall until the data cache has the line of a physical address. Gives its way."""
    ways = _data_ways(hart, address, DIRTY)
    way = _first_way(address) + trailing_zeros(ways)
    if ways == 0:
        way, evicted = _evict_data(hart, address)
        if evicted & DIRTY:
            _ask_l2(hart, _line_address(evicted), Access.WRITE_BACK)
            hart.cycle += DIRTY_VICTIM
        _ask_l2(hart, address, Access.STORE if is_store else Access.LOAD)
        hart.cycle += DATA_REFILL
        hart.data_lines[way] = _tag(address)
    elif is_store and hart.data_lines[way] & DIRTY == 0:
        hart.dirtied_at = hart.cycle
    hart.data_lines[way] |= int(is_store)
    return way


@compiled
def install_data(hart: Hart, address: int) -> None:
    """Put in a line that the cache lacks, with no stall and no word to L2."""
    hart.data_lines[_evict_data(hart, address)[0]] = _tag(address)


@compiled
def _disown(hart: Hart, way: int) -> None:
    if hart.code_owners[way] != 0:
        start, hart.code_owners[way] = hart.code_owners[way] - 1, 0
        for offset in range(0, 1 << LINE_BITS, 2):
            decoded_at(hart, start + offset).pc |= EVICTED
        blocks.disable(hart, start, 1 << LINE_BITS)


@outlined
def forget_code(hart: Hart, address: int, mask: int) -> None:
    """Have the instructions fetched again whose addresses match one in some bits."""
    for way in range(SETS * WAYS):
        if (hart.code_owners[way] ^ address) & mask == 0:
            _disown(hart, way)


@compiled
def claim_code(hart: Hart, address: int, physical: int) -> bool:
    """If the instruction cache has a line, let it be decoded under a virtual address."""
    ways = _ways(location(hart) + _CODE_LINES + 8 * _first_way(physical), _tag(physical), 0)
    way, owner = _first_way(physical) + trailing_zeros(ways), (address & -1 << LINE_BITS) + 1
    if ways != 0 and hart.code_owners[way] != owner:
        _disown(hart, way)
        hart.code_owners[way] = owner
    return ways != 0


@compiled
def touch_code(hart: Hart, address: int, physical: int) -> None:
    """Stall until the instruction cache has a line."""
    if not claim_code(hart, address, physical):
        way = _victim(hart, physical, hart.code_lfsr)
        hart.code_lfsr = next_lfsr(hart.code_lfsr)
        _ask_l2(hart, physical, Access.FETCH)
        hart.cycle += CODE_REFILL
        _disown(hart, way)
        hart.code_lines[way] = _tag(physical)
        claim_code(hart, address, physical)


@compiled
def flush_code(hart: Hart) -> None:
    forget_code(hart, 0, 0)
    for way in range(SETS * WAYS):
        hart.code_lines[way] = 0
