"""Which lines L2 holds, and which of them a host's L1 has too."""

from typing import Any

from gemmini_sim._native import (
    Span,
    compiled,
    count_ones,
    inlined,
    intrinsic,
    items,
    outlined,
    trailing_zeros,
)
from gemmini_sim._timing.intervals import splat
from gemmini_sim._timing.latencies import HOST_PROBE, HOST_WAYS, LINE_BITS
from gemmini_sim._timing.state import State
from gemmini_sim._timing.state.memory import Cache

DIRTY = 1
HIT = -1
ABSENT = -1
TAG_LANES = 8
"""How many tags are compared at once. The tag array has this many spare at its end."""
LFSR_TAPS = 1 << 15 | 1 << 13 | 1 << 12 | 1 << 10


def _matcher(lanes: int) -> Any:
    def typer(_typing: Any, span: Any, _first: Any, _tag: Any) -> Any:
        from llvmlite import ir
        from numba.core import types

        def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            record, first, tag = arguments
            word = tag.type
            vector = ir.VectorType(word, lanes)
            lines = builder.load(builder.bitcast(record, word.as_pointer()))
            start = builder.gep(builder.inttoptr(lines, word.as_pointer()), [first])
            tags = builder.load(builder.bitcast(start, vector.as_pointer()), align=8)
            tags = builder.and_(tags, vector([~DIRTY] * lanes))
            equal = builder.icmp_signed("==", tags, splat(builder, tag, lanes))
            return builder.zext(builder.bitcast(equal, ir.IntType(lanes)), word)

        return types.int64(span, types.int64, types.int64), emit

    return typer


@intrinsic(_matcher(TAG_LANES))
def _matches(lines: Span[int], first: int, tag: int) -> int:
    """A bit for each way from `first` that has the tag. Another set's way never has it."""
    raise NotImplementedError


@intrinsic(_matcher(HOST_WAYS))
def _host_matches(lines: Span[int], first: int, tag: int) -> int:
    raise NotImplementedError


@compiled
def line_of(address: int) -> int:
    return (address >> LINE_BITS) & ((1 << (64 - LINE_BITS)) - 1)


@inlined
def find(state: State, line: int) -> int:
    """Where a line is in `Cache.lines`, or ABSENT."""
    way_bits = state.sizes.way_bits
    way = first = (line & state.sizes.set_mask) << way_bits
    while True:
        found = _matches(state.cache.lines, way, (line + 1) << 1)
        if found != 0:
            return way + trailing_zeros(found)
        way += TAG_LANES
        if (way - first) >> way_bits != 0:
            return ABSENT


@compiled
def next_lfsr(lfsr: int) -> int:
    return (lfsr << 1 | count_ones(lfsr & LFSR_TAPS) & 1) & 0xFFFF


@compiled
def step_lfsr(cache: Cache) -> None:
    """Advance the LFSR that picks victims, as every look-up does."""
    cache.lfsr = next_lfsr(cache.lfsr)


@inlined
def look_up(state: State, line: int, writes: bool) -> int:
    """Bring a line into the directory. Returns HIT, or what it replaced (0 for an empty way).

    The victim comes from a 16-bit LFSR that ignores empty ways, so a footprint far smaller than the
    cache already loses lines.
    """
    cache, way_bits = state.cache, state.sizes.way_bits
    step_lfsr(cache)
    lines, way = items(cache.lines), find(state, line)
    if way != ABSENT:
        lines[way] |= writes
        return HIT
    victim = (line & state.sizes.set_mask) << way_bits | (cache.lfsr & 0x3FF) >> (10 - way_bits)
    replaced = lines[victim]
    lines[victim] = (line + 1) << 1 | writes
    return replaced


@inlined
def is_with_host(cache: Cache, line: int) -> bool:
    """Whether there is a host's L1, and it has the line."""
    lines = cache.host_lines
    first = line * HOST_WAYS & (lines.length - 1)
    return lines.length != 0 and _host_matches(lines, first, (line + 1) << 1) != 0


@outlined
def probe_host(cache: Cache, line: int, invalidates: bool, cycle: int) -> int:
    """Have the host's L1 invalidate a line, or only write it back. Returns when it is done."""
    lines = items(cache.host_lines)
    first = line * HOST_WAYS & (cache.host_lines.length - 1)
    for way in range(first, first + HOST_WAYS):
        if lines[way] >> 1 == line + 1 and (invalidates or lines[way] & DIRTY):
            lines[way] = 0 if invalidates else lines[way] & ~DIRTY
            items(cache.host_probed)[0] = 1
            cache.probe_free_at = max(cycle, cache.probe_free_at) + HOST_PROBE
            return cache.probe_free_at
    return cycle
