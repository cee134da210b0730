"""A load that misses L1 in a run of L2 hits, inline: a loop down a column does so on every turn.

This is `caches.touch_data` for a clean victim, and `Shortcut.REPEATED_HIT` of the timing model.
"""

from gemmini_sim._native import address_of, offset_of, size_of
from gemmini_sim._riscv.core import caches, open_lines, state
from gemmini_sim._riscv.core.reach import LONGEST_BLOCK
from gemmini_sim._riscv.core.state import LINE_BITS, PAGE_BITS, WAYS, Hart, RecentPage
from gemmini_sim._riscv.core.translator.writer import Value, Writer
from gemmini_sim._timing.state import State
from gemmini_sim._timing.state.memory import Cache

_LINES_PER_PAGE = 1 << PAGE_BITS - LINE_BITS
_DATA_LINES, _LFSR = offset_of(Hart, "data_lines"), offset_of(Hart, "lfsr")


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


def _bit(w: Writer, line: Value) -> str:
    return w.op("shl", 1, w.op("and", line, _LINES_PER_PAGE - 1))


def refill(w: Writer, timing: State, address: str, index: str, otherwise: str) -> str:
    """Bring in and open a line of a page in `Hart.pages`, and give the stall.

    In any other case, this changes nothing and goes to the label `otherwise`.
    """

    def require(condition: str) -> None:
        w.do(f"br i1 {condition}, label %{(rest := w.name())}, label %{otherwise}, !prof !0")
        w.begin(rest)

    def l2(field: str) -> tuple[int, str]:
        return offset_of(Cache, field), _pointer(address_of(timing.cache))

    openness = w.load(offset_of(Hart, "translations", "openness"), w.at(index), "i8")
    require(w.op("icmp eq", openness, open_lines.PLAIN, "i8"))
    hit_cycles, cycle = w.load(*l2("lone_hit_cycles")), w.cycle()
    require(w.op("icmp ne", hit_cycles, 0))
    require(w.op("icmp sge", cycle, w.load(*l2("host_answered"))))
    answered = w.op("add", cycle, hit_cycles)
    latest = w.op("add", answered, caches.DATA_REFILL + LONGEST_BLOCK)
    require(w.op("icmp slt", latest, w.load(offset_of(Hart, "pause_at"))))

    line = w.op("lshr", address, LINE_BITS)
    dirty_tag = w.op("add", w.op("shl", line, 1), 2 | caches.DIRTY)
    tags = w.at(_DATA_LINES, w.at(w.op("mul", w.op("and", line, state.SETS - 1), 8 * WAYS)))
    require(w.op("xor", _has(w, WAYS, tags, dirty_tag), "true", "i1"))
    ways, sets = 1 << timing.sizes.way_bits, _pointer(timing.cache.lines.address)
    l2_tags = w.at(w.op("mul", w.op("and", line, timing.sizes.set_mask), 8 * ways), sets)
    require(_has(w, ways, l2_tags, dirty_tag))
    # Both steps of the LFSR at once: no tap is low enough to affect the second.
    lfsr = w.load(_LFSR)
    feedback = w.op("mul", w.op("and", lfsr, 1), caches.LFSR_TAPS >> 1)
    feedback = w.op("xor", feedback, w.op("mul", w.op("and", lfsr, 2), caches.LFSR_TAPS >> 1))
    lfsr = w.op("xor", w.op("lshr", lfsr, 2), feedback)
    way = w.op("shl", w.op("and", lfsr, WAYS - 1), 3)
    evicted = w.load(way, tags)
    require(w.op("icmp eq", w.op("and", evicted, caches.DIRTY), 0))

    w.store(lfsr, _LFSR)
    w.store(w.op("sub", dirty_tag, caches.DIRTY), way, tags)
    w.store(w.op("add", w.load(*l2("repeats")), 1), *l2("repeats"))
    w.store(address, *l2("repeated_address"))
    w.store(cycle, *l2("repeated_at"))
    w.store(answered, *l2("host_answered"))
    # A clean line is not open for stores.
    old_line, loadable = w.op("sub", w.op("lshr", evicted, 1), 1), page_field("loadable")
    old_index = w.op("and", w.op("udiv", old_line, _LINES_PER_PAGE), state.RECENT_PAGES - 1)
    old_page, page = (w.at(w.op("mul", each, size_of(RecentPage))) for each in (old_index, index))
    others = w.op("xor", _bit(w, old_line), -1)
    w.store(w.op("and", w.load(loadable, old_page), others), loadable, old_page)
    w.store(w.op("or", w.load(loadable, page), _bit(w, line)), loadable, page)
    return w.op("add", hit_cycles, caches.DATA_REFILL)
