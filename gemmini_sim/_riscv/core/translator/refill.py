"""A load that misses L1 in a run of L2 hits, inline: a loop down a column does so on every turn.

This is `caches.touch_data` for a clean victim, and `Shortcut.REPEATED_HIT` of the timing model.
"""

from typing import NamedTuple

from gemmini_sim._native import address_of, offset_of, size_of
from gemmini_sim._riscv.core import caches, open_lines, state
from gemmini_sim._riscv.core.open_lines import LINES_PER_PAGE
from gemmini_sim._riscv.core.state import LINE_BITS, WAYS, Hart, RecentPage
from gemmini_sim._riscv.core.translator.writer import Value, Writer
from gemmini_sim._timing import latencies as l2
from gemmini_sim._timing.directory import LFSR_TAPS
from gemmini_sim._timing.state import State
from gemmini_sim._timing.state.memory import Cache

_LFSR = offset_of(Hart, "data_lfsr")


class Caches(NamedTuple):
    ways: int
    """Of L1."""
    timing: State


def page_field(name: str) -> int:
    """Where a field of the first of `Hart.pages` is."""
    return offset_of(Hart, "pages") + offset_of(RecentPage, name)


def _pointer(address: int) -> str:
    return f"inttoptr (i64 {address} to ptr)"


def _has(w: Writer, ways: int, tags: str, tag: Value) -> str:
    """Whether a set holds a tag, which is given as dirty, in either state."""
    kind = f"<{ways} x i64>"
    first = w.let(f"insertelement {kind} poison, i64 {tag}, i32 0")
    wanted = w.let(f"shufflevector {kind} {first}, {kind} poison, <{ways} x i32> zeroinitializer")
    held = w.op("or", w.let(f"load {kind}, ptr {tags}, align 8"), "splat (i64 1)", kind)
    equal = w.let(f"bitcast <{ways} x i1> {w.op('icmp eq', held, wanted, kind)} to i{ways}")
    return w.op("icmp ne", equal, 0, f"i{ways}")


def _hit_cycles(timing: State) -> int:
    """`Cache.lone_hit_cycles`, whenever it is not 0."""
    beats = l2.LINE_BYTES >> timing.sizes.beat_bits
    return l2.BUS_TO_L2 + l2.DIRECTORY_READ + beats - 1 + l2.L2_TO_BUS


def look_up(
    w: Writer, known: Caches, address: str, page: str, hit: str, otherwise: str
) -> tuple[str, int]:
    """Look in L1 for a line of a page in `Hart.pages`, and refill it if it is not there.

    A hit goes to the label `hit`, and any other kind of miss to `otherwise`, with nothing changed.
    Gives the label that a hit comes from, and a refill's stall.
    """

    timing = known.timing

    def require(condition: str) -> None:
        w.do(f"br i1 {condition}, label %{(rest := w.name())}, label %{otherwise}, !prof !0")
        w.begin(rest)

    def field(name: str) -> tuple[int, str]:
        return offset_of(Cache, name), _pointer(address_of(timing.cache))

    openness = w.load(page_field("openness"), page, "i8")
    require(w.op("icmp eq", openness, open_lines.PLAIN, "i8"))
    line = w.op("lshr", w.op("add", address, w.load(page_field("to_physical"), page)), LINE_BITS)
    dirty_tag = w.op("add", w.op("shl", line, 1), 2 | caches.DIRTY)
    tags = w.at(caches.DATA_LINES, w.at(w.op("mul", w.op("and", line, state.SETS - 1), 8 * WAYS)))
    looked_up, missed = w.label, w.name()
    w.do(f"br i1 {_has(w, known.ways, tags, dirty_tag)}, label %{hit}, label %{missed}")

    w.begin(missed)
    require(w.op("icmp ne", w.load(*field("lone_hit_cycles")), 0))
    ways, sets = 1 << timing.sizes.way_bits, _pointer(timing.cache.lines.address)
    l2_tags = w.at(w.op("mul", w.op("and", line, timing.sizes.set_mask), 8 * ways), sets)
    require(_has(w, ways, l2_tags, dirty_tag))
    lfsr = w.load(_LFSR)
    way = w.op("shl", w.op("and", lfsr, known.ways - 1), 3)
    evicted = w.load(way, tags)
    require(w.op("icmp eq", w.op("and", evicted, caches.DIRTY), 0))

    feedback = w.op("and", w.intrinsic("ctpop", w.op("and", lfsr, LFSR_TAPS)), 1)
    w.store(w.op("and", w.op("or", w.op("shl", lfsr, 1), feedback), 0xFFFF), _LFSR)
    w.store(w.op("sub", dirty_tag, caches.DIRTY), way, tags)
    w.store(w.op("add", w.load(*field("repeats")), 1), *field("repeats"))
    # Close the victim, which is clean, and so was not open for stores.
    owner = w.load(offset_of(Hart, "data_owners") - caches.DATA_LINES, w.at(way, tags))
    old_line, loadable = w.op("lshr", owner, LINE_BITS), page_field("loadable")
    old_index = w.op("and", w.op("udiv", old_line, LINES_PER_PAGE), state.RECENT_PAGES - 1)
    old_page = w.at(w.op("mul", old_index, size_of(RecentPage)))
    others = w.op("xor", w.op("shl", 1, w.op("and", old_line, LINES_PER_PAGE - 1)), -1)
    w.store(w.op("and", w.load(loadable, old_page), others), loadable, old_page)
    return looked_up, _hit_cycles(timing) + caches.DATA_REFILL
