"""The blocking L1 caches: 16 KiB and four ways each, with random replacement. They hold no data."""

from gemmini_sim._native import Items, call, compiled, inlined
from gemmini_sim._riscv.core import blocks, open_lines
from gemmini_sim._riscv.core.state import LINE_BITS, NOWHERE, SETS, WAYS, Hart, decoded_at
from gemmini_sim._riscv.core.words import shift_right
from gemmini_sim._riscv.latencies import CODE_REFILL
from gemmini_sim._timing.host import Access

_DATA_REFILL = 3
"""Cycles from a line's last beat to the end of the access that missed."""
_WRITE_BACK = 13
"""Cycles to release a dirty victim and hear L2's answer, before the miss goes out."""
_DIRTY = 1
_LFSR_TAPS = 0xB400


@compiled
def _tag(address: int) -> int:
    return (shift_right(address, LINE_BITS) + 1) * 2


@compiled
def _line_address(tag: int) -> int:
    return ((tag >> 1) - 1) << LINE_BITS


@compiled
def _first_way(address: int) -> int:
    return ((address >> LINE_BITS) & (SETS - 1)) * WAYS


@compiled
def is_hit(hart: Hart, address: int, is_store: bool) -> bool:
    """Whether a load or store hits without changing the cache: a store needs a dirty line."""
    first, wanted, ignored = _first_way(address), _tag(address) | _DIRTY, int(not is_store)
    # Branch-free: with random replacement, a branch on each way would often be mispredicted.
    closest = wanted
    for way in range(WAYS):
        closest = min(closest, (hart.data_lines[first + way] | ignored) ^ wanted)
    return closest == 0


@compiled
def _find(lines: Items[int], address: int) -> int:
    first = _first_way(address)
    for way in range(first, first + WAYS):
        if lines[way] & ~_DIRTY == _tag(address):
            return way
    return NOWHERE


@compiled
def _victim(hart: Hart, address: int) -> int:
    # Two steps, so that successive choices share no bit.
    for _ in range(2):
        hart.lfsr = hart.lfsr >> 1 ^ (hart.lfsr & 1) * _LFSR_TAPS
    return _first_way(address) + (hart.lfsr & (WAYS - 1))


@inlined
def _ask_l2(hart: Hart, address: int, kind: int) -> None:
    if hart.l2.function != 0:
        hart.cycle = max(hart.cycle, call(hart.l2, address, kind, hart.cycle))
        if hart.was_probed[0] != 0:
            open_lines.close_all(hart)


@compiled
def touch_data(hart: Hart, address: int, is_store: bool) -> None:
    """Stall until the data cache has a line."""
    way = _find(hart.data_lines, address)
    if way == NOWHERE:
        way = _victim(hart, address)
        evicted, hart.data_lines[way] = hart.data_lines[way], 0
        open_lines.close_line(hart, _line_address(evicted))
        if evicted & _DIRTY:
            _ask_l2(hart, _line_address(evicted), Access.WRITE_BACK)
            hart.cycle += _WRITE_BACK
        _ask_l2(hart, address, Access.STORE if is_store else Access.LOAD)
        hart.cycle += _DATA_REFILL
        hart.data_lines[way] = _tag(address)
    hart.data_lines[way] |= int(is_store)


@compiled
def _evict_code(hart: Hart, way: int) -> None:
    if hart.code_lines[way] != 0:
        start = _line_address(hart.code_lines[way])
        for offset in range(0, 1 << LINE_BITS, 2):
            decoded_at(hart, start + offset).pc = NOWHERE
        blocks.disable(hart, start, 1 << LINE_BITS)
        hart.code_lines[way] = 0


@compiled
def touch_code(hart: Hart, address: int) -> None:
    """Stall until the instruction cache has a line."""
    if _find(hart.code_lines, address) == NOWHERE:
        way = _victim(hart, address)
        _evict_code(hart, way)
        _ask_l2(hart, address, Access.FETCH)
        hart.cycle += CODE_REFILL
        hart.code_lines[way] = _tag(address)


@compiled
def flush_code(hart: Hart) -> None:
    for way in range(SETS * WAYS):
        _evict_code(hart, way)
